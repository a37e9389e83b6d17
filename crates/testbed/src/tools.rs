//! Finds the programs that `scripts/tools.py` installs.

use std::env;
use std::path::{self, PathBuf};

use anyhow::{Context, Result, ensure};

/// The path of an installed program, such as `kubectl` or `moto_server`.
pub fn tool(name: &str) -> Result<PathBuf> {
    let path = cache_folder()?.join("tools/bin").join(name);
    ensure!(path.exists(), "{} is missing; run scripts/tools.py to install it", path.display());
    Ok(path::absolute(path)?)
}

fn cache_folder() -> Result<PathBuf> {
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    folder("KERF_CACHE")
        .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("kerf")))
        .or_else(|| Some(env::home_dir()?.join(".cache/kerf")))
        .context("there is no home folder; set KERF_CACHE")
}
