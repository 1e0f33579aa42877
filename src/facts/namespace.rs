//! What the rules need to know of a namespace.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Facts, Grants, tenant};
use crate::model::grant::Clock;
use crate::model::{Mode, Ranges, Standard, names};
use crate::object::Metadata;
use crate::settings::Profile;

/// Beside `default`, the namespaces that OpenShift starts from, by name.
const RUN_LEVEL_NAMESPACES: [&str; 5] = [
    "kube-system",
    "kube-public",
    "openshift",
    "openshift-infra",
    "openshift-node",
];

/// For this long around a namespace's adoption, a watch may lack its Grants. The time is from another clock.
const ADOPTION_WINDOW: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug)]
#[allow(clippy::struct_excessive_bools, reason = "these are independent facts")]
pub struct Namespace {
    pub name: Arc<str>,
    pub mode: Mode,
    /// False where OpenShift applies no SCC.
    pub has_sccs: bool,
    /// What SCCs take from it. On Kubernetes that is never ID 0, whatever the annotations hold.
    pub ranges: Result<Ranges, String>,
    /// What Pod Security Admission enforces there.
    pub standard: Option<Standard>,
    /// As its label has it, valid or not.
    pub fs_group_change_policy: Option<Box<str>>,
    pub strip: Option<Box<str>>,
    /// The value of each managed label, or how the tenant's sources disagree.
    pub labels: Result<Vec<Option<Box<str>>>, String>,
    pub created: Option<Timestamp>,
    pub adopted: Option<Timestamp>,
    pub adopted_grants: Option<u32>,
    /// Its annotations hold a range. Tenure writes one when it first enforces a namespace.
    pub has_range: bool,
    /// OpenShift writes the range a moment after it creates the namespace.
    pub awaits_range: bool,
    /// HNC or Capsule may be about to label it.
    pub may_get_tenant: bool,
    /// HNC created it, and is sure to label it.
    pub awaits_tree: bool,
}

/// A value that is no mode is never a way out of the rules.
pub fn mode_of(label: Option<&str>, unlabelled: Mode) -> Mode {
    label.map_or(unlabelled, |word| {
        Mode::parse(word).unwrap_or(Mode::Enforce)
    })
}

/// Whether OpenShift skips SCC admission in a namespace, after
/// <https://github.com/openshift/kubernetes/tree/master/openshift-kube-apiserver/admission/namespaceconditions>.
fn is_run_level(meta: &Metadata, profile: &Profile) -> bool {
    // In files, `default` stands for a namespace that has yet to be chosen, as in `helm template`.
    (meta.name == "default" && !profile.is_from_files())
        || RUN_LEVEL_NAMESPACES.contains(&meta.name.as_str())
        || matches!(meta.label(names::RUN_LEVEL), Some("0" | "1"))
}

impl Namespace {
    pub fn new(meta: &Metadata, facts: &Facts) -> Self {
        let settings = &facts.settings;
        let profile = &settings.profile;
        let mode = mode_of(meta.label(names::MODE), profile.mode_when_unlabelled());
        let has_range =
            meta.annotation(names::UID_RANGE).is_some() && meta.annotation(names::LEVEL).is_some();
        let has_sccs = !(profile.skips_run_levels() && is_run_level(meta, profile));
        let awaits_range = profile.awaits_ranges() && has_sccs && !has_range;
        let labels = tenant::managed_values(meta, &settings.tenancy);
        let has_tenant = labels
            .as_ref()
            .is_ok_and(|values| values.first().is_some_and(Option::is_some));
        let has_hnc = settings.tenancy.hnc_root.is_some();
        let ranges = if profile.derives_ranges() {
            Ranges::read(meta, profile.assumed_range())
        } else {
            Ranges::read_or_unknown(meta, profile.assumed_range())
        };
        Self {
            name: meta.name.as_str().into(),
            mode: if profile.has_webhook() {
                mode
            } else {
                Mode::Enforce
            },
            has_sccs,
            ranges: if awaits_range {
                Err("OpenShift has yet to give it a range; retry in a moment".to_owned())
            } else if profile.extends_sccs() {
                ranges.and_then(Ranges::without_root)
            } else {
                ranges
            },
            standard: Standard::read(meta, profile.kubernetes_minor()),
            fs_group_change_policy: meta.label(names::FS_GROUP_CHANGE_POLICY).map(Box::from),
            strip: meta.annotation(names::STRIP).map(Box::from),
            labels,
            created: meta.creation_timestamp.parse().ok(),
            adopted: meta
                .annotation(names::ADOPTED)
                .and_then(|time| time.parse().ok()),
            adopted_grants: meta
                .annotation(names::ADOPTED_GRANTS)
                .and_then(|digest| digest.parse().ok()),
            has_range,
            awaits_range,
            may_get_tenant: !has_tenant && (has_hnc || settings.tenancy.capsule),
            awaits_tree: has_hnc
                && meta.annotation(names::HNC_PARENT).is_some()
                && !meta
                    .label_keys()
                    .any(|key| key.ends_with(names::HNC_DEPTH_SUFFIX)),
        }
    }

    /// A namespace of which only the name is known. Unknown never means exempt.
    pub fn unknown(name: &str, facts: &Facts) -> Self {
        let meta = Metadata::named(name);
        Self {
            mode: Mode::Enforce,
            ..Self::new(&meta, facts)
        }
    }

    /// `None` if it has none, or if its sources disagree.
    pub fn tenant(&self) -> Option<&str> {
        self.labels.as_ref().ok()?.first()?.as_deref()
    }

    pub fn is_newly_adopted(&self, clock: Clock) -> bool {
        self.adopted
            .is_some_and(|time| clock().duration_since(time).abs() < ADOPTION_WINDOW)
    }

    /// Whether these facts may lack a Grant that `adopt` made for it a moment ago.
    pub fn awaits_grants(&self, facts: &Facts) -> bool {
        self.adopted_grants.is_some_and(|digest| {
            self.is_newly_adopted(facts.clock)
                && digest != Grants::digest(facts.grants.in_namespace(&self.name))
        })
    }

    /// If not, this copy may be out of date.
    pub fn has(&self, expected: Expected) -> bool {
        !(expected.range && self.awaits_range) && expected.mode.is_none_or(|mode| mode == self.mode)
    }
}

/// What a request gives reason to expect of its namespace.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub range: bool,
    /// The mode that the API server chose the webhook by.
    pub mode: Option<Mode>,
}
