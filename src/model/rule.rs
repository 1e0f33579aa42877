//! Rules' IDs and docs.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// A rule and its doc, which `docs/rules.md` and SARIF show. The texts are Markdown.
#[derive(Debug)]
pub struct Rule {
    pub id: &'static str,
    pub class: Class,
    /// What it reports, in one line.
    pub what: &'static str,
    /// The harm that it prevents.
    pub why: &'static str,
    /// Where this says "a Grant can allow `...`", a test checks that this admits the failing example.
    pub fix: &'static str,
    pub example: Example,
    /// The code in OpenShift or Kubernetes that it is ported from.
    pub upstream: Option<&'static str>,
}

/// A change that mends a finding. Tests run both sides: the old one must break its rule and no
/// other, and the new one must break none.
///
/// Each line starts as in a diff: with `- `, `+ ` or two spaces.
#[derive(Debug)]
pub struct Example {
    pub input: Input,
    /// Tenure's config, if the default won't do.
    pub config: &'static [&'static str],
    /// YAML. Unless a command reads it, the documents before the last are objects that exist.
    pub diff: &'static [&'static str],
}

/// What an example shows, and how that reaches Tenure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// Fields of a new pod's container.
    Container,
    /// Fields of a new pod.
    Pod,
    /// An object that an administrator creates.
    Object,
    /// An object that `alice` creates, who has no cluster-wide permissions.
    ObjectFromTenant,
    /// Fields of a running pod, whose namespace is about to be enforced.
    Audit,
    /// The standard input of `tenure` with these arguments.
    Command(&'static str),
    /// The Containerfile of a new pod's image, which `tests/offline/rules.rs` must build.
    Image,
    /// A situation in words, which `tests/offline/rules.rs` must bring about.
    Situation,
}

impl Rule {
    /// The whole doc but for its heading.
    pub fn markdown(&self) -> String {
        let Self { what, why, fix, .. } = self;
        let link = self.upstream.map(|url| format!(" [Upstream]({url})."));
        let link = link.unwrap_or_default();
        format!(
            "{what}. {why}{link}\n\n**Fix:** {fix}\n\n```diff\n{}```\n",
            self.example
        )
    }

    /// The same, for where Markdown isn't rendered.
    pub fn text(&self) -> String {
        let Self { what, why, fix, .. } = self;
        let link = self.upstream.map(|url| format!("\nUpstream: {url}\n"));
        let link = link.unwrap_or_default();
        format!("{what}. {why}\n\nFix: {fix}\n\n{}{link}", self.example)
    }

    /// The anchor of its heading in `docs/rules.md`.
    pub fn anchor(&self) -> String {
        self.id.replace('/', "").to_lowercase()
    }
}

impl Example {
    /// The config and the YAML before the change.
    pub fn failing(&self) -> (String, String) {
        self.side("- ")
    }

    /// The config and the YAML after the change.
    pub fn passing(&self) -> (String, String) {
        self.side("+ ")
    }

    fn side(&self, sign: &str) -> (String, String) {
        let text = |lines: &[&str]| {
            lines
                .iter()
                .filter_map(|line| line.strip_prefix(sign).or(line.strip_prefix("  ")))
                .flat_map(|line| [line, "\n"])
                .collect()
        };
        (text(self.config), text(self.diff))
    }
}

/// One diff, with a comment before each part that says what it is.
impl fmt::Display for Example {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut part = |title: &str, lines: &[&str]| {
            if lines.is_empty() {
                return Ok(());
            }
            writeln!(formatter, "  # {title}\n{}", lines.join("\n"))
        };
        let title = match self.input {
            Input::Container => "In a container",
            Input::Pod => "In a pod",
            Input::Object => "Created",
            Input::ObjectFromTenant => "Created by alice, who is no administrator",
            Input::Audit => "In a running pod",
            Input::Command(arguments) => return part(&format!("tenure {arguments}"), self.diff),
            Input::Image => "In the image's Containerfile",
            Input::Situation => "At the webhook",
        };
        part("In Tenure's config", self.config)?;
        let mut documents = self.diff.split(|line| *line == "  ---");
        let last = documents.next_back().unwrap_or_default();
        documents.try_for_each(|lines| part("In the cluster", lines))?;
        part(title, last)
    }
}

/// What a rule is about. The HTTP status of a denial follows from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A wider `strip` or a grant may answer it.
    PodSecurity,
    /// The pod is admitted, and won't start. No webhook reports it.
    Start,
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
