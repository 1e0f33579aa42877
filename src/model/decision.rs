//! What the rules say about a request.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use json_patch::jsonptr::Token;

use super::{Mode, NewClaim};
use crate::object::{Invalid, ObjectRef, Patch};
use crate::rules::catalog;
use crate::rules::pod_security::scc::GrantNeeded;
use crate::text::{printable, shorten};

#[derive(Debug, Default)]
pub struct Decision {
    pub findings: Vec<Finding>,
    pub patch: Patch,
    /// The keys that the write adds. It stands only if no other holder has them.
    pub claims: Vec<NewClaim>,
    /// The SCC that admits the pod, or the workload's pods.
    pub scc: Option<Arc<str>>,
    pub advice: Option<Advice>,
    /// How many fields the patch strips.
    pub stripped: usize,
}

impl Decision {
    pub fn refusal(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }

    pub fn invalid(invalid: &Invalid) -> Self {
        Self::refusal(invalid.into())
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
    pub rule: Cow<'static, str>,
    pub severity: Severity,
    /// A JSON pointer into the object.
    pub path: String,
    pub message: String,
    pub help: Option<Cow<'static, str>>,
}

impl From<&Invalid> for Finding {
    fn from(invalid: &Invalid) -> Self {
        Self::error(catalog::INVALID, invalid.path.clone(), invalid.to_string())
    }
}

impl Finding {
    pub fn error(rule: impl Into<Cow<'static, str>>, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { rule: rule.into(), severity: Severity::Error, path: path.into(), message: message.into(), help: None }
    }

    pub fn warning(rule: impl Into<Cow<'static, str>>, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self::error(rule, path, message).error_if(false)
    }

    /// For a creation that the API server would refuse anyway, so that no other reason stands in its place.
    pub fn already_exists(object: &ObjectRef) -> Self {
        Self::error(catalog::ALREADY_EXISTS, "", format!("{object} already exists"))
    }

    #[must_use]
    pub fn help(self, help: impl Into<Cow<'static, str>>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    #[must_use]
    pub fn error_if(self, is_error: bool) -> Self {
        Self { severity: if is_error { Severity::Error } else { Severity::Warning }, ..self }
    }

    /// Outside `enforce`, an error is only a warning of what would happen there.
    #[must_use]
    pub fn in_mode(self, mode: Mode) -> Self {
        if mode == Mode::Enforce || !self.is_error() {
            return self;
        }
        Self { message: format!("enforce mode would refuse this: {}", self.message), ..self.error_if(false) }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// The way out of a refusal, beyond mending each field.
#[derive(Clone, Debug)]
pub struct Advice {
    pub text: String,
    pub command: Option<String>,
    pub grant: Option<GrantNeeded>,
}

impl std::fmt::Display for Advice {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.text)?;
        self.command.iter().try_for_each(|command| write!(formatter, " {command}"))
    }
}

/// A JSON pointer as Kubernetes spells a field: `spec.containers[0].name`.
pub fn field_name(pointer: &str) -> String {
    let mut name = String::with_capacity(pointer.len());
    for encoded in pointer.split('/').skip(1) {
        if encoded.starts_with(|c: char| c.is_ascii_alphabetic()) && encoded.bytes().all(|b| b.is_ascii_alphanumeric())
        {
            name.extend([if name.is_empty() { "" } else { "." }, encoded]);
        } else if let Ok(token) = Token::from_encoded(encoded) {
            // Writing to a String can't fail.
            let _ = write!(name, "[{}]", printable(&shorten(&token.decoded(), 320)));
        }
    }
    name
}
