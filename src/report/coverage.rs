//! What a check covered, and what it saw but couldn't judge.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::text::{count, printable};
use crate::yaml::SourceFile;

/// The text report names this many places for each reason. JSON has them all.
const MAX_PLACES_SHOWN: usize = 3;

#[derive(Default)]
pub struct Coverage<'a> {
    /// The pods and pod templates that were judged.
    pub pods: usize,
    pub not_judged: Vec<NotJudged<'a>>,
}

pub struct NotJudged<'a> {
    pub reason: Reason,
    pub file: &'a SourceFile,
    pub offset: usize,
}

/// Why some or all of an object's pods were not judged.
#[derive(Clone)]
pub struct Gap {
    pub reason: Reason,
    /// A JSON pointer to the field that shows it.
    pub pointer: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    HelmRelease,
    Application,
    Encrypted,
    Variable,
    Unreadable,
    UnknownKind,
    UnreadSetting,
    UnusedComponent,
    FailedRender,
    DisabledSubchart,
    DisabledTemplate,
    ExemptNamespace,
    NoManifest,
    Generator,
    InText,
    DanglingLink,
    Ignored,
    UnreadImage,
    UnknownStart,
}

impl Reason {
    fn describe(self) -> &'static str {
        match self {
            Self::HelmRelease => "a Helm release, whose chart another tool fetches",
            Self::Application => "an application, whose manifests a controller fetches",
            Self::Encrypted => "encrypted",
            Self::Variable => "a ${VAR} in a field that a rule reads",
            Self::Unreadable => "a pod inside another kind that can't be read",
            Self::UnusedComponent => "in a Kustomize component that nothing here uses",
            Self::FailedRender => "in a chart or Kustomization that can't be rendered",
            Self::DisabledSubchart => "in a subchart that these values turn off",
            Self::DisabledTemplate => "a pod that its template leaves out with these values",
            Self::UnknownKind => {
                "pod settings in an unknown kind (add its group, kind, resource and template under workloads in the config)"
            }
            Self::UnreadSetting => "a pod's setting in a field that no PodSpec has",
            Self::ExemptNamespace => "in a namespace that is exempt or off",
            Self::NoManifest => "containers in a file that is no manifest",
            Self::Generator => "containers in a template or program that Tenure doesn't run",
            Self::InText => "containers in a field that holds text",
            Self::DanglingLink => "a link that leads nowhere",
            Self::Ignored => "matched by a .gitignore, with no Git to say whether it is tracked",
            Self::UnreadImage => "an image that can't be read",
            Self::UnknownStart => {
                "the start of a pod that no SCC admits, that an operator completes, or that is for Windows"
            }
        }
    }

    /// Whether it stands for pods that a cluster would judge, and might refuse.
    pub fn hides_pods(self) -> bool {
        !matches!(
            self,
            Self::DisabledSubchart
                | Self::DisabledTemplate
                | Self::ExemptNamespace
                | Self::NoManifest
                | Self::InText
                | Self::DanglingLink
        )
    }
}

impl Coverage<'_> {
    /// Whether the input makes pods, and not one was judged. Passing it would say nothing.
    pub fn is_blind(&self) -> bool {
        self.pods == 0 && self.not_judged.iter().any(|one| one.reason.hides_pods())
    }

    /// Whether an image that was asked for couldn't be read.
    pub fn lacks_images(&self) -> bool {
        self.not_judged
            .iter()
            .any(|one| one.reason == Reason::UnreadImage)
    }

    pub(super) fn by_reason(&self) -> BTreeMap<Reason, Vec<&NotJudged<'_>>> {
        let mut by_reason: BTreeMap<Reason, Vec<_>> = BTreeMap::new();
        for one in &self.not_judged {
            by_reason.entry(one.reason).or_default().push(one);
        }
        by_reason
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("judged {}", count(self.pods, "pod"))];
        for (reason, all) in self.by_reason() {
            let place = |one: &&NotJudged| {
                let (line, _) = one.file.line(one.offset);
                format!("{}:{line}", printable(&one.file.name))
            };
            // Several overlays may deploy one base.
            let all: BTreeSet<String> = all.iter().map(place).collect();
            let mut places: Vec<String> = all.iter().take(MAX_PLACES_SHOWN).cloned().collect();
            if all.len() > MAX_PLACES_SHOWN {
                places.push(format!("and {} more", all.len() - MAX_PLACES_SHOWN));
            }
            let reason = reason.describe();
            lines.push(format!("not judged, {reason}: {}", places.join(", ")));
        }
        if self.is_blind() {
            lines.push("error: the input makes pods, but none could be judged".to_owned());
        } else if self.lacks_images() {
            lines.push("error: not every image could be read".to_owned());
        }
        lines
    }
}
