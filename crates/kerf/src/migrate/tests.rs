use kerf_api::FieldError;
use kerf_api::legacy::Note;
use serde_json::{Value, json};

use super::*;

fn read_back(text: &str) -> Vec<Value> {
    let parsed = manifest::parse("out", text.as_bytes()).unwrap().into_iter();
    let documents = parsed.flat_map(|(line, value)| manifest::read_value("out", line, value).unwrap());
    documents.map(|document| document.value).collect()
}

#[test]
fn awkward_text_reads_back_from_both_formats() {
    let long = "word ".repeat(60);
    let texts = [
        "yes",
        "On",
        "n",
        "0644",
        "099720109477",
        "1e3",
        "1_000",
        "null",
        "~",
        "*",
        "a: b",
        "a #b",
        "",
        " a",
        &long,
        "a\r\nb\r\n",
        "  indented\nless\n",
        "a\n---\nb",
        "a \n\n\n",
        "\ta\n",
        "\u{1b}[2J",
        "\u{feff}a",
        "<<",
    ];
    let objects: Vec<_> = (texts.iter())
        .map(|text| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"value": text, *text: "key"}}))
        .collect();
    for format in [Format::Yaml, Format::Json] {
        let text = output::objects(&objects, format).unwrap();
        assert_eq!(read_back(&text), objects);
        assert!(!text.contains('\u{1b}'));
    }
}

#[test]
fn nothing_to_write_is_an_empty_list() {
    let list: Value = serde_json::from_str(&output::objects(&[], Format::Json).unwrap()).unwrap();
    assert_eq!(list, json!({"apiVersion": "v1", "kind": "List", "items": []}));
    assert_eq!(output::objects(&[], Format::Yaml).unwrap(), "");
}

#[test]
fn a_note_is_said_once_and_every_object_with_an_action_is_named() {
    let note = |level, index: usize| Note {
        level,
        object: format!("P {index}"),
        place: "a\u{1b}.yaml:1".into(),
        remark: FieldError::new("spec", "text"),
    };
    let notes: Vec<_> =
        (0..7).flat_map(|index| [note(Level::Action, index), note(Level::Note, index)]).collect();
    let text = output::notes(&notes);
    assert!(
        text.starts_with("note: P 0, P 1, P 2, P 3, P 4, and 2 more\n  spec: text\nto do: P 0 (a"),
        "{text}"
    );
    assert!(text.ends_with("P 6 (a\\u{1b}.yaml:1)\n  spec: text\n"), "{text}");
}

#[test]
fn a_folder_and_a_windows_file_are_read_together() {
    let folder = tempfile::tempdir().unwrap();
    let pool = "apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\nmetadata: {name: a}\nspec: {providerRef: {name: b}}";
    let template = "\u{feff}apiVersion: v1\r\nkind: List\r\nitems:\r\n- apiVersion: karpenter.k8s.aws/v1alpha1\r\n  \
        kind: AWSNodeTemplate\r\n  metadata: {name: b}\r\n  spec: {subnetSelector: {a: b}, securityGroupSelector: {a: b}}";
    let windows = folder.path().join("template.txt");
    std::fs::write(folder.path().join("pool.yaml"), pool).unwrap();
    std::fs::write(&windows, template.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    let args = Args {
        files: vec![folder.path().into(), windows],
        output: Format::Name,
        instance_profile: None,
        role: Some("nodes".into()),
        script: false,
        stand_ins: false,
    };
    let objects = convert(&args).unwrap().objects;
    assert_eq!(objects[0]["spec"]["role"], "nodes");
    assert_eq!(
        output::objects(&objects, args.output).unwrap(),
        "ec2nodeclass.karpenter.k8s.aws/b\nnodepool.karpenter.sh/a\n"
    );
}

#[test]
fn the_manual_shows_the_commands_that_are_printed() {
    let manual = include_str!("../../../../docs/migrate.md");
    let commands: Vec<_> = STEPS.lines().filter_map(|line| line.trim().strip_prefix("$ ")).collect();
    assert_eq!(commands.len(), 9);
    for command in commands {
        assert!(manual.contains(command), "docs/migrate.md lacks {command}");
    }
}
