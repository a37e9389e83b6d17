//! The result, which is also the form of `-o json`.

use std::collections::BTreeSet;

use serde::Serialize;

use super::gap::{Gap, Seen};
use super::settings::Setting;

#[derive(Debug, Serialize)]
pub struct Report {
    pub settings: Vec<Setting>,
    pub checks: Vec<Check>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    /// There was nothing to check.
    Skip,
    /// Neither a pass nor a failure: something that the check needs could not be read.
    Unknown,
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    /// What was found to be in order, or why there was nothing to check. Empty for any other status.
    pub summary: String,
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Gap>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Finding {
    /// `Warn` or `Fail`.
    pub severity: Status,
    pub message: String,
    pub fix: String,
    /// For a POSIX shell, in order.
    pub commands: Vec<String>,
}

impl Check {
    /// `judge` returns the summary, or the gap that stopped it.
    pub fn run(name: &'static str, judge: impl FnOnce(&mut Self) -> Seen<String>) -> Self {
        let (findings, unchecked) = (Vec::new(), Vec::new());
        let mut check = Self { name, status: Status::Pass, summary: String::new(), findings, unchecked };
        match judge(&mut check) {
            Ok(summary) if check.status <= Status::Skip => check.summary = summary,
            Ok(_) => {}
            Err(gap) => check.lack(&gap),
        }
        check
    }

    pub fn skip(&mut self, why: &str) -> Seen<String> {
        self.status = self.status.max(Status::Skip);
        Ok(why.into())
    }

    pub fn fail(
        &mut self,
        message: impl Into<String>,
        fix: impl Into<String>,
        commands: impl Into<Vec<String>>,
    ) {
        self.find(Status::Fail, message, fix, commands);
    }

    pub fn warn(
        &mut self,
        message: impl Into<String>,
        fix: impl Into<String>,
        commands: impl Into<Vec<String>>,
    ) {
        self.find(Status::Warn, message, fix, commands);
    }

    pub fn find(
        &mut self,
        severity: Status,
        message: impl Into<String>,
        fix: impl Into<String>,
        commands: impl Into<Vec<String>>,
    ) {
        // One command may mend several parts of a finding, as when a rule carries every kind of notice.
        let (mut commands, mut given) = (commands.into(), BTreeSet::new());
        commands.retain(|command: &String| given.insert(command.clone()));
        let finding = Finding { severity, message: message.into(), fix: fix.into(), commands };
        self.status = self.status.max(severity);
        // Classes often share a role or subnets.
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    pub fn lack(&mut self, gap: &Gap) {
        self.status = self.status.max(Status::Unknown);
        if !self.unchecked.contains(gap) {
            self.unchecked.push(gap.clone());
        }
    }

    /// For a fact without which the rest of the check can go on.
    pub fn seen<'a, T>(&mut self, fact: &'a Seen<T>) -> Option<&'a T> {
        fact.as_ref().inspect_err(|gap| self.lack(gap)).ok()
    }
}

impl Status {
    pub fn fail_if(is_failure: bool) -> Self {
        if is_failure { Self::Fail } else { Self::Warn }
    }
}
