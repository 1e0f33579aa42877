//! What `tenure status` found.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::Status;
use crate::text::{count, printable};

/// What a check is about, in the order of the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Install,
    Webhooks,
    Probe,
    Service,
    DryRuns,
    Replicas,
    Config,
    Watches,
    Certificates,
    Ledger,
    Namespaces,
    Grants,
    Deadlocks,
}

impl Topic {
    fn as_str(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Webhooks => "webhooks",
            Self::Probe => "probe",
            Self::Service => "service",
            Self::DryRuns => "dry-runs",
            Self::Replicas => "replicas",
            Self::Config => "config",
            Self::Watches => "watches",
            Self::Certificates => "certificates",
            Self::Ledger => "ledger",
            Self::Namespaces => "namespaces",
            Self::Grants => "grants",
            Self::Deadlocks => "deadlocks",
        }
    }

    /// Whether a failure means that requests are not judged as they should be, right now.
    fn bears_on_protection(self) -> bool {
        !matches!(self, Self::Config | Self::Grants | Self::Deadlocks)
    }
}

impl Serialize for Topic {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    /// It couldn't be found out, which is never a pass.
    Unknown,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    #[serde(rename = "check")]
    pub topic: Topic,
    #[serde(rename = "result")]
    pub level: Level,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// A shell command that mends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl Topic {
    pub fn check(self, level: Level, message: impl Into<String>) -> Check {
        Check {
            topic: self,
            level,
            message: message.into(),
            fix: None,
            command: None,
        }
    }

    pub fn ok(self, message: impl Into<String>) -> Check {
        self.check(Level::Ok, message)
    }

    pub fn warning(self, message: impl Into<String>) -> Check {
        self.check(Level::Warning, message)
    }

    pub fn unknown(self, message: impl Into<String>) -> Check {
        self.check(Level::Unknown, message)
    }

    pub fn failed(self, message: impl Into<String>) -> Check {
        self.check(Level::Failed, message)
    }
}

impl Check {
    #[must_use]
    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }

    #[must_use]
    pub fn command(mut self, command: String) -> Self {
        self.command = Some(command);
        self
    }
}

/// How many namespaces have each mode, or are exempt.
pub type Modes = BTreeMap<&'static str, usize>;

#[derive(Serialize)]
pub struct Checkup {
    /// `None` if that couldn't be told.
    protected: Option<bool>,
    checks: Vec<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespaces: Option<Modes>,
    /// Only the probe was run, which shows less than that the cluster is protected.
    #[serde(skip)]
    is_probe_only: bool,
}

impl Checkup {
    pub fn new(mut checks: Vec<Check>, namespaces: Option<Modes>) -> Self {
        checks.sort_by_key(|check| check.topic);
        checks.dedup();
        let any = |level| {
            let mut checks = checks.iter();
            checks.any(|check| check.level == level && check.topic.bears_on_protection())
        };
        let protected = match (any(Level::Failed), any(Level::Unknown)) {
            (true, _) => Some(false),
            (false, true) => None,
            (false, false) => Some(true),
        };
        Self {
            protected,
            checks,
            namespaces,
            is_probe_only: false,
        }
    }

    pub fn of_probe(checks: Vec<Check>) -> Self {
        let mut checkup = Self::new(checks, None);
        checkup.is_probe_only = true;
        if checkup.protected == Some(true) {
            checkup.protected = None;
        }
        checkup
    }

    fn count(&self, level: Level) -> usize {
        let checks = self.checks.iter();
        checks.filter(|check| check.level == level).count()
    }

    /// A failure is certain, whatever else is unknown.
    pub fn status(&self, denies_warnings: bool) -> Status {
        if self.count(Level::Failed) > 0 {
            Status::Denied
        } else if self.count(Level::Unknown) > 0 {
            Status::CouldNotCheck
        } else if denies_warnings && self.count(Level::Warning) > 0 {
            Status::Denied
        } else {
            Status::Admitted
        }
    }
}

impl fmt::Display for Checkup {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for check in &self.checks {
            let level = match check.level {
                Level::Ok => "ok",
                Level::Warning => "warning",
                Level::Unknown => "UNKNOWN",
                Level::Failed => "FAILED",
            };
            let topic = check.topic.as_str();
            writeln!(out, "{level:8} {topic:13} {}", printable(&check.message))?;
            if let Some(fix) = &check.fix {
                writeln!(out, "{:22} fix: {}", "", printable(fix))?;
            }
            if let Some(command) = &check.command {
                writeln!(out, "{:24} {}", "", printable(command))?;
            }
        }
        let verdict = match self.protected {
            Some(true) => "protected",
            Some(false) => "NOT PROTECTED as configured",
            None if self.is_probe_only && self.count(Level::Unknown) == 0 => "the probe passed",
            None => "could not tell whether the cluster is protected",
        };
        write!(out, "\n{verdict}")?;
        for (level, noun) in [
            (Level::Failed, "failure"),
            (Level::Unknown, "unknown"),
            (Level::Warning, "warning"),
        ] {
            if self.count(level) > 0 {
                write!(out, "; {}", count(self.count(level), noun))?;
            }
        }
        writeln!(out)
    }
}
