//! The flags that name manifests, snapshots and catalogs, and the reading of those.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use jiff::Timestamp;
use kerf_api::manifest;
use kerf_aws::catalog::Catalog;
use kerf_sim::text::printable;
use kerf_sim::{InputError, Manifest, Options, Snapshot};

use super::file::read;
use crate::snapshot;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(clap::Args)]
pub struct Input {
    /// Manifests or a snapshot: a file, a folder, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// The namespace of manifests that name none
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Instance types and prices as CSV, instead of the built-in ones
    #[arg(long, value_name = "FILE")]
    pub catalog: Option<PathBuf>,
    /// The time, such as 2026-01-05T12:00:00Z
    #[arg(long, value_name = "TIME")]
    pub now: Option<Timestamp>,
}

/// What some paths hold.
#[derive(Default)]
struct Loaded {
    manifests: Vec<Manifest>,
    /// With the name of its file.
    snapshot: Option<(String, Snapshot)>,
}

impl Input {
    /// If the options have a snapshot, the manifests are changes to it, in whatever order they were given.
    pub fn read(&self) -> anyhow::Result<(Vec<Manifest>, Options)> {
        let mut loaded = Loaded::default();
        self.files.iter().try_for_each(|path| self.load_into(&mut loaded, path))?;
        if loaded.manifests.is_empty() && loaded.snapshot.is_none() && !self.files.is_empty() {
            return Err(InputError::new("-f", "holds no objects; did the command that wrote it fail?").into());
        }
        let mut options = Options { now: self.now, ..Options::default() };
        if let Some((name, snapshot)) = loaded.snapshot {
            if self.catalog.is_some() {
                return Err(InputError::new(
                    &name,
                    "is a snapshot, which has its own prices; leave out --catalog",
                )
                .into());
            }
            options.snapshot = Some(snapshot.into());
        }
        if let Some(path) = &self.catalog {
            let (name, bytes) = read(path)?;
            options.catalog = parse_catalog(&name, &bytes)?;
            options.catalog_file = Some(name);
        }
        Ok((loaded.manifests, options))
    }

    /// The manifests that a scenario's step names.
    pub fn load(&self, path: &Path) -> Result<Vec<Manifest>, InputError> {
        let mut loaded = Loaded::default();
        self.load_into(&mut loaded, path)?;
        match loaded.snapshot {
            Some((name, _)) => {
                Err(InputError::new(&name, "is a snapshot, which cannot be applied; start from it with -f"))
            }
            None => Ok(loaded.manifests),
        }
    }

    fn load_into(&self, loaded: &mut Loaded, path: &Path) -> Result<(), InputError> {
        for (name, mut documents) in parse_all(path)? {
            for (_, document) in documents.extract_if(.., |(_, document)| snapshot::is_one(document)) {
                if let Some((first, _)) = &loaded.snapshot {
                    return Err(InputError::new(
                        &name,
                        format_args!("is a second snapshot, after {first}; give only one"),
                    ));
                }
                loaded.snapshot = Some((name.clone(), snapshot::read(&name, document)?));
            }
            for mut manifest in Manifest::of_documents(&name, documents)? {
                self.namespace.iter().for_each(|namespace| manifest.default_namespace(namespace));
                loaded.manifests.push(manifest);
            }
        }
        Ok(())
    }
}

/// What to call a file in messages, and its documents with their first lines.
type Parsed = (String, Vec<(usize, serde_json::Value)>);

/// As with kubectl, a folder stands for the manifests directly in it.
pub fn parse_all(path: &Path) -> Result<Vec<Parsed>, InputError> {
    let (is_folder, mut files) = (path.is_dir(), Vec::new());
    for file in if is_folder { manifests_in(path)? } else { vec![path.to_owned()] } {
        let (name, bytes) = read(&file)?;
        let documents = manifest::parse(&name, &bytes)?;
        // A scenario is usually kept beside the manifests that it applies.
        if !(is_folder && documents.iter().any(|(_, document)| document["kind"] == "Scenario")) {
            files.push((name, documents));
        }
    }
    Ok(files)
}

fn manifests_in(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    let fail = |problem: String| InputError::new(&folder.display().to_string(), problem);
    let paths: Result<Vec<_>, _> =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths = paths.map_err(|error| fail(format!("cannot be read: {error}")))?;
    paths.retain(|path| {
        let is_known = |extension: &std::ffi::OsStr| {
            EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        };
        path.is_file() && path.extension().is_some_and(is_known)
    });
    paths.sort();
    if paths.is_empty() { Err(fail("holds no .yaml, .yml or .json file".into())) } else { Ok(paths) }
}

/// Spreadsheets may save a legacy encoding, whose odd letters can only be in columns that are not read.
pub fn parse_catalog(name: &str, bytes: &[u8]) -> anyhow::Result<Catalog> {
    Catalog::from_csv(name, &manifest::decode_lossy(bytes))
        .map_err(|error| anyhow!("{}", printable(&error.to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catalog_reads_the_same_however_it_was_saved() {
        let clean =
            "name,arch,vcpu,memory_mib,enis,ipv4_per_eni,price,note\nm5.large,amd64,2,8192,3,10,0.096,";
        let windows = format!("\u{feff}{clean}é\n").replace('\n', "\r\n");
        let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let legacy = [clean.as_bytes(), b"\xe9"].concat();
        let read = |bytes: &[u8]| {
            let catalog = parse_catalog("f", bytes).unwrap();
            Vec::from_iter(catalog.entries().iter().map(|entry| (entry.info.clone(), entry.price)))
        };
        for bytes in [windows.as_bytes(), &little, &big, &legacy] {
            assert_eq!(read(bytes), read(clean.as_bytes()));
        }
    }
}
