//! Rules' IDs and docs.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// A rule that is part of the program.
#[derive(Debug)]
pub struct Rule {
    pub id: &'static str,
    pub class: Class,
    /// What it reports, in one line.
    pub what: &'static str,
}

/// What a rule is about. The HTTP status of a denial follows from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A wider `strip` or a grant may answer it.
    PodSecurity,
    Tenancy,
    Ownership,
    /// The input can't be read as it is.
    Input,
    /// The API server would refuse the creation itself.
    AlreadyExists,
    /// A retry may get a verdict.
    Unavailable,
}

#[derive(Clone, Debug)]
pub enum RuleId {
    Fixed(&'static Rule),
    /// An ownership rule that is data, in the config or in `builtin.yaml`.
    Keys(Arc<str>),
}

impl RuleId {
    pub fn of_keys(name: &str) -> Self {
        Self::Keys(format!("ownership/{name}").into())
    }

    pub fn class(&self) -> Class {
        match self {
            Self::Fixed(rule) => rule.class,
            Self::Keys(_) => Class::Ownership,
        }
    }
}

impl From<&'static Rule> for RuleId {
    fn from(rule: &'static Rule) -> Self {
        Self::Fixed(rule)
    }
}

impl Deref for RuleId {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Fixed(rule) => rule.id,
            Self::Keys(id) => id,
        }
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self)
    }
}

impl PartialEq for RuleId {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for RuleId {}

impl PartialEq<&Rule> for RuleId {
    fn eq(&self, other: &&Rule) -> bool {
        **self == *other.id
    }
}

impl Ord for RuleId {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(&**other)
    }
}

impl PartialOrd for RuleId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
