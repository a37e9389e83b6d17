//! A child process that cannot outlive its owner.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::{wait_for, wait_until};

/// A running program whose output goes to a log file. Dropping it kills and reaps it.
#[derive(Debug)]
pub struct Process {
    name: String,
    log: PathBuf,
    child: Child,
    /// Leads the child's process group, and kills that group when its input closes. So the child
    /// ends even if the owner is killed and runs no destructor.
    watchdog: Child,
}

impl Process {
    /// Starts `command`, with its output in `<folder>/<name>.log`.
    pub fn spawn(name: &str, mut command: Command, folder: &Path) -> Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let output = File::create(&log).with_context(|| format!("creating {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);

        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", "read -r _; kill -s KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("starting /bin/sh")?;
        match command.process_group(watchdog.id().cast_signed()).spawn() {
            Ok(child) => Ok(Self { name: name.to_owned(), log, child, watchdog }),
            Err(error) => {
                watchdog.wait()?;
                Err(error).with_context(|| format!("starting {}", command.get_program().display()))
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// Everything that it has written so far.
    pub fn output(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log)?).into_owned())
    }

    /// Fails, with the end of its log, if it has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} ended ({status}); its log ends:\n{}", self.name, tail(&self.log, 15)),
            None => Ok(()),
        }
    }

    /// Waits for `ready`, and fails at once if the process ends first.
    pub fn wait_until_ready(&mut self, mut ready: impl FnMut() -> bool) -> Result<()> {
        wait_until(&format!("{} to be ready", self.name), || {
            self.ensure_running()?;
            Ok(ready())
        })
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once a child is reaped, its id may be another process's.
        ensure!(self.child.try_wait()?.is_none(), "{} has already ended", self.name);
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        wait_for(&format!("{} to exit", self.name), || Ok(self.child.try_wait()?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Errors mean that it is gone already. Waiting closes the watchdog's input.
        let _ = self.child.kill();
        let _ = self.watchdog.wait();
        let _ = self.child.wait();
    }
}

/// The last `count` lines of a log.
pub(crate) fn tail(log: &Path, count: usize) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn shell(script: &str, folder: &Path) -> Process {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        Process::spawn("shell", command, folder).unwrap()
    }

    #[test]
    fn a_program_that_ends_before_it_is_ready_is_reported_with_its_log() {
        let folder = tempfile::tempdir().unwrap();
        let error = shell("echo no such flag >&2; exit 3", folder.path()).wait_until_ready(|| false);
        assert!(format!("{:#}", error.unwrap_err()).ends_with("its log ends:\nno such flag"));
    }

    #[test]
    fn a_program_is_killed_when_its_owner_vanishes() {
        let folder = tempfile::tempdir().unwrap();
        let mut process = shell("exec sleep 600", folder.path());
        drop(process.watchdog.stdin.take());
        assert_eq!(process.wait_for_exit().unwrap().signal(), Some(Signal::KILL.as_raw()));
    }
}
