//! What the rules say about a request.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Advice, Mode, NewClaim, RuleId, Violation};
use crate::object::Patch;

#[derive(Debug, Default)]
pub struct Decision {
    pub findings: Vec<Finding>,
    pub patch: Patch,
    /// The keys that the write adds. It stands only if no other holder has them.
    pub claims: Vec<NewClaim>,
    /// The SCC that admits the pod, or the workload's pods.
    pub scc: Option<Arc<str>>,
    /// The name of the Grant that makes that SCC usable, if one does.
    pub grant: Option<Arc<str>>,
    pub advice: Option<Advice>,
    /// How many fields the patch strips.
    pub stripped: usize,
    /// How many pods or pod templates were judged. For manifests only.
    pub pods: usize,
    /// How many errors became warnings, as their pods in an operator's kind may yet be admitted.
    pub doubted_errors: usize,
    /// A JSON pointer into the first pod of an operator's kind that can't be read.
    pub unread_pod: Option<String>,
    /// The SCCs that admit those and that not everyone may use. For manifests only.
    pub granted_sccs: Vec<GrantedScc>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GrantedScc {
    pub scc: Arc<str>,
    /// The service account that may use it.
    pub account: String,
    /// The name of the Grant that lets it, unless RBAC does.
    pub grant: Option<Arc<str>>,
}

impl Decision {
    pub fn refusal(finding: Finding) -> Self {
        Self {
            findings: vec![finding],
            ..Self::default()
        }
    }

    pub fn is_allowed(&self) -> bool {
        self.errors().next().is_none()
    }

    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_error())
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| !finding.is_error())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: RuleId,
    pub severity: Severity,
    /// A JSON pointer into the object.
    pub path: String,
    pub message: String,
    pub help: Option<Cow<'static, str>>,
    /// Set where it may have to be found again in another version of the pod.
    pub violation: Option<Box<Violation>>,
}

impl Finding {
    pub fn error(
        rule: impl Into<RuleId>,
        path: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            rule: rule.into(),
            severity: Severity::Error,
            path: path.into(),
            message: message.into(),
            help: None,
            violation: None,
        }
    }

    pub fn warning(
        rule: impl Into<RuleId>,
        path: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self::error(rule, path, message).error_if(false)
    }

    #[must_use]
    pub fn help(self, help: impl Into<Cow<'static, str>>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    /// Says which value the finding is about.
    #[must_use]
    pub fn about(self, container: Option<&str>, field: &str, value: &str) -> Self {
        Self {
            violation: Some(Box::new(Violation::new(
                self.rule.clone(),
                container,
                field,
                value,
            ))),
            ..self
        }
    }

    #[must_use]
    pub fn error_if(self, is_error: bool) -> Self {
        Self {
            severity: if is_error {
                Severity::Error
            } else {
                Severity::Warning
            },
            ..self
        }
    }

    /// Outside `enforce`, an error is only a warning of what would happen there.
    #[must_use]
    pub fn in_mode(self, mode: Mode) -> Self {
        if mode == Mode::Enforce || !self.is_error() {
            return self;
        }
        Self {
            message: format!("enforce mode would refuse this: {}", self.message),
            ..self.error_if(false)
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}
