//! A file that a command writes, whole or not at all.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::file;

pub struct Destination {
    path: PathBuf,
    /// A pipe or a device, such as /dev/stdout, which must not be replaced.
    is_stream: bool,
}

impl Destination {
    /// Fails before the work is done, where it can. A file is overwritten only if `is_older` knows it for
    /// an earlier `noun`: one slip in the arguments would otherwise cost the user an input.
    pub fn new(path: &Path, noun: &str, is_older: impl FnOnce(&[u8]) -> bool) -> Result<Self> {
        let name = path.display();
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => bail!("{name} is a folder; name a file for the {noun}"),
            Ok(found) if found.is_file() => {
                let old = file::contents(path).with_context(|| format!("cannot replace {name}"))?;
                ensure!(
                    old.is_empty() || is_older(&old),
                    "{name} exists and is not a {noun}; remove it, or name another file"
                );
                Ok(Self { path: fs::canonicalize(path)?, is_stream: false })
            }
            Ok(_) => Ok(Self { path: path.into(), is_stream: true }),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
                ensure!(folder.is_dir(), "cannot write {name}: there is no folder {}", folder.display());
                Ok(Self { path: path.into(), is_stream: false })
            }
            Err(error) => Err(error).with_context(|| format!("cannot write {name}")),
        }
    }

    pub fn write(&self, text: &str) -> Result<()> {
        let written = if self.is_stream { fs::write(&self.path, text) } else { self.replace(text) };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn replace(&self, text: &str) -> std::io::Result<()> {
        let draft = self.path.with_added_extension(format!("{}.tmp", std::process::id()));
        let mut file = fs::File::create_new(&draft)?;
        let mut finish = || {
            if let Ok(old) = fs::metadata(&self.path) {
                file.set_permissions(old.permissions())?;
            }
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &self.path)
        };
        finish().inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_older_file_of_its_own_kind_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let open =
            |name: &str| Destination::new(&folder.path().join(name), "report", |old| old.starts_with(b"<"));
        open("a.html").unwrap().write("<first>").unwrap();
        open("a.html").unwrap().write("<second>").unwrap();
        assert_eq!(fs::read_to_string(folder.path().join("a.html")).unwrap(), "<second>");

        fs::write(folder.path().join("pool.yaml"), "kind: NodePool").unwrap();
        for (name, problem) in
            [("pool.yaml", "is not a report"), ("", "is a folder"), ("no/a.html", "no folder")]
        {
            assert!(open(name).err().unwrap().to_string().contains(problem), "{name}");
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
