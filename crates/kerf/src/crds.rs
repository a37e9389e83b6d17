//! `kerf crds`: the CustomResourceDefinitions, for `kubectl apply -f -`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One document for each definition
    Yaml,
    /// One List
    Json,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    crate::io::output::print(&render(args.output)?)?;
    Ok(ExitCode::SUCCESS)
}

fn render(format: Format) -> anyhow::Result<String> {
    let definitions = kerf_api::crds();
    Ok(match format {
        Format::Yaml => serde_saphyr::to_string_multiple(&definitions)?,
        Format::Json => {
            format!("{:#}\n", serde_json::json!({"apiVersion": "v1", "kind": "List", "items": definitions}))
        }
    })
}

#[cfg(test)]
mod tests {
    use kerf_api::manifest;

    use super::*;

    #[test]
    fn both_formats_read_back_as_the_definitions() {
        for format in [Format::Yaml, Format::Json] {
            let parsed = manifest::parse("crds", render(format).unwrap().as_bytes()).unwrap().into_iter();
            let documents =
                parsed.flat_map(|(line, value)| manifest::read_value("crds", line, value).unwrap());
            let values: Vec<_> = documents.map(|document| document.value).collect();
            assert_eq!(values, kerf_api::crds());
        }
    }
}
