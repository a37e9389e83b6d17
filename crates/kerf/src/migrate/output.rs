//! The objects for standard output, and the words for standard error.

use kerf_api::FieldError;
use kerf_api::legacy::{Level, Migration, Note};
use kerf_api::manifest;
use kerf_sim::text::printable;
use serde_json::{Value, json};

/// How many of the objects that share a plain note are named.
const MOST_NAMED: usize = 5;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// One document for each object
    Yaml,
    /// One List
    Json,
    /// One line for each object, as kubectl names it
    Name,
}

pub fn objects(objects: &[Value], format: Format) -> anyhow::Result<String> {
    Ok(match format {
        Format::Yaml => objects.iter().map(yaml).collect::<anyhow::Result<Vec<_>>>()?.join("---\n"),
        Format::Json => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
        Format::Name => objects.iter().map(name).collect(),
    })
}

/// User data must come out byte for byte. Where the YAML writer's choice of style would not read back
/// the same, the object is written in JSON's notation, which is YAML too.
fn yaml(object: &Value) -> anyhow::Result<String> {
    let mut text = serde_saphyr::to_string(object)?;
    if !text.ends_with('\n') {
        text.push('\n');
    }
    let is_faithful =
        manifest::parse("", text.as_bytes()).is_ok_and(|read| matches!(&read[..], [(_, it)] if it == object));
    Ok(if is_faithful { text } else { format!("# In flow style, to keep its text exact.\n{object:#}\n") })
}

fn name(object: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_lowercase();
    let group = text(&object["apiVersion"]).split_once('/').map(|(group, _)| format!(".{group}"));
    format!("{}{}/{}\n", text(&object["kind"]), group.unwrap_or_default(), text(&object["metadata"]["name"]))
}

/// What several objects have in common is said once. Actions come last, where they stay in view.
pub fn notes(notes: &[Note]) -> String {
    let mut groups: Vec<(Level, &FieldError, Vec<&Note>)> = Vec::new();
    for note in notes {
        match groups.iter_mut().find(|(level, remark, _)| (*level, *remark) == (note.level, &note.remark)) {
            Some((.., members)) => members.push(note),
            None => groups.push((note.level, &note.remark, vec![note])),
        }
    }
    groups.sort_by_key(|(level, ..)| *level);
    let mut text = String::new();
    let mut last_heading = String::new();
    for (level, remark, members) in groups {
        let (word, mut subjects): (_, Vec<_>) = match level {
            Level::Note => ("note", members.iter().take(MOST_NAMED).map(|it| it.object.clone()).collect()),
            Level::Action => (
                "to do",
                members.iter().map(|it| format!("{} ({})", it.object, printable(&it.place))).collect(),
            ),
        };
        if subjects.len() < members.len() {
            subjects.push(format!("and {} more", members.len() - subjects.len()));
        }
        let heading = format!("{word}: {}\n", subjects.join(", "));
        if heading != last_heading {
            text += &heading;
            last_heading = heading;
        }
        text += &format!("  {remark}\n");
    }
    text
}

pub fn summary(migration: &Migration) -> String {
    let count = |kind: &str| migration.objects.iter().filter(|object| object["kind"] == kind).count();
    let mut text =
        format!("Written: {} NodePool, {} EC2NodeClass.", count("NodePool"), count("EC2NodeClass"));
    let skipped: Vec<_> = migration.skipped.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    if !skipped.is_empty() {
        text += &format!(" Read but not written: {}.", skipped.join(", "));
    }
    match migration.notes.iter().filter(|note| note.level == Level::Action).count() {
        0 => text + "\n",
        actions => format!("{text} Left to do: {actions}.\n"),
    }
}
