//! Logs in Karpenter's form: one JSON object a line.

use std::fmt::{self, Write as _};
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Set by whoever builds a release.
pub const COMMIT: &str = match option_env!("KERF_COMMIT") {
    Some(commit) => commit,
    None => "unknown",
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub level: Level,
    pub outputs: Vec<String>,
    pub error_outputs: Vec<String>,
}

/// Sends this process's logs, and its panics, to the outputs.
pub fn start(settings: &Settings) -> Result<()> {
    let outputs = Outputs { logs: open(&settings.outputs)?, errors: open(&settings.error_outputs)? };
    let layer = JsonLines { level: settings.level, outputs: Mutex::new(outputs) };
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?;
    std::panic::set_hook(Box::new(|panic| {
        let stacktrace = std::backtrace::Backtrace::capture();
        tracing::error!(error = %panic, %stacktrace, "panicked");
    }));
    Ok(())
}

type Output = Box<dyn Write + Send>;

fn open(paths: &[String]) -> Result<Vec<Output>> {
    let open_one = |path: &String| -> Result<Output> {
        Ok(match path.as_str() {
            "stdout" => Box::new(io::stdout()),
            "stderr" => Box::new(io::stderr()),
            _ => {
                let file = OpenOptions::new().create(true).append(true).open(path);
                Box::new(file.with_context(|| format!("opening the log {path}"))?)
            }
        })
    };
    paths.iter().map(open_one).collect()
}

struct Outputs {
    logs: Vec<Output>,
    errors: Vec<Output>,
}

struct JsonLines {
    level: Level,
    outputs: Mutex<Outputs>,
}

impl<S: Subscriber> Layer<S> for JsonLines {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        // The libraries' errors come back to kerf, which logs them with their context. Their details
        // stay out at every level, since they can hold credentials and user data.
        let wanted = if metadata.target().starts_with("kerf") {
            *metadata.level() <= self.level
        } else {
            self.level == Level::DEBUG && *metadata.level() <= Level::WARN
        };
        wanted && metadata.is_event()
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let line = self.line(event);
        let Outputs { logs, errors } = &mut *self.outputs.lock().unwrap_or_else(PoisonError::into_inner);
        for failure in logs.iter_mut().filter_map(|log| log.write_all(line.as_bytes()).err()) {
            for output in &mut *errors {
                // There is nowhere left to report a failure of this.
                let _ = writeln!(output, "could not write a log line: {failure}");
            }
        }
    }
}

impl JsonLines {
    fn line(&self, event: &Event<'_>) -> String {
        let metadata = event.metadata();
        let mut fields = Fields(Map::new());
        event.record(&mut fields);
        let Fields(mut fields) = fields;
        if let (Level::DEBUG, Some(file), Some(number)) = (self.level, metadata.file(), metadata.line()) {
            fields.insert("caller".to_owned(), format!("{file}:{number}").into());
        }

        // Written by hand so that the fields which people read come first.
        let mut line = format!(
            r#"{{"level":"{}","time":"{:.3}","logger":"controller","message":{},"commit":{}"#,
            metadata.level(),
            Timestamp::now(),
            fields.remove("message").unwrap_or_else(|| "".into()),
            Value::from(COMMIT),
        );
        for (name, value) in fields {
            let _ = write!(line, ",{}:{value}", Value::from(name));
        }
        line + "}\n"
    }
}

/// A field `NodeClaim.name` becomes `"NodeClaim":{"name":…}`. Empty text is left out.
struct Fields(Map<String, Value>);

impl Fields {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        let value = value.into();
        match field.name().split_once('.') {
            _ if value == "" => {}
            Some((outer, inner)) => {
                if let Value::Object(object) = self.0.entry(outer).or_insert_with(|| Map::new().into()) {
                    object.insert(inner.to_owned(), value);
                }
            }
            None => drop(self.0.insert(field.name().to_owned(), value)),
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field, value);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tracing::{debug, info};

    use super::*;

    #[test]
    fn an_event_is_one_line_with_objects_nested_and_text_escaped() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let logs = open(&[file.path().display().to_string()]).unwrap();
        let layer =
            JsonLines { level: Level::INFO, outputs: Mutex::new(Outputs { logs, errors: Vec::new() }) };
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
            debug!("below the level");
            info!(target: "aws_config", "of a library");
            info!(
                NodeClaim.name = "a",
                Node.name = "",
                pods = 2,
                error = "\"two\"\nlines",
                "created nodeclaim"
            );
        });

        let text = std::fs::read_to_string(file.path()).unwrap();
        assert_eq!(text.lines().count(), 1);
        let mut line: Map<String, Value> = serde_json::from_str(&text).unwrap();
        assert_eq!(line.remove("time").unwrap().as_str().unwrap().len(), "2025-01-01T00:00:00.000Z".len());
        let expected = json!({
            "level": "INFO", "logger": "controller", "message": "created nodeclaim", "commit": COMMIT,
            "NodeClaim": {"name": "a"}, "pods": 2, "error": "\"two\"\nlines",
        });
        assert_eq!(Value::from(line), expected);
    }
}
