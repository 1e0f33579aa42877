//! What the rules need to know of a namespace.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::{Facts, Origin};
use crate::config::Mode;
use crate::names;
use crate::policy::scc::Ranges;
use crate::policy::tenancy::sources;
use crate::policy::view::Metadata;

#[derive(Debug)]
pub struct Namespace {
    pub name: Arc<str>,
    pub mode: Mode,
    pub ranges: Result<Ranges, String>,
    pub strip: Option<Box<str>>,
    /// The value of each managed label, or how the tenant's sources disagree.
    pub labels: Result<Vec<Option<Box<str>>>, String>,
    pub created: Option<Timestamp>,
    /// OpenShift writes the range a moment after it creates the namespace.
    pub awaits_range: bool,
    /// HNC or Capsule may be about to label it.
    pub may_get_tenant: bool,
    /// HNC created it, and is sure to label it.
    pub awaits_tree: bool,
}

/// A value that is no mode is never a way out of the rules.
pub fn mode_of(label: Option<&str>, unlabelled: Mode) -> Mode {
    label.map_or(unlabelled, |word| Mode::parse(word).unwrap_or(Mode::Enforce))
}

impl Namespace {
    pub fn new(meta: &Metadata, facts: &Facts) -> Self {
        let (config, assumptions) = (&facts.config, facts.assumptions);
        let is_enforced_by_default = config.is_scoped() || assumptions.origin == Origin::Files;
        let mode = mode_of(meta.label(names::MODE), if is_enforced_by_default { Mode::Enforce } else { Mode::Warn });
        let has_range = meta.annotation(names::UID_RANGE).is_some() && meta.annotation(names::LEVEL).is_some();
        let awaits_range = facts.is_live() && config.is_openshift() && !has_range;
        let labels = sources::managed_values(meta, &config.tenancy);
        let has_tenant = labels.as_ref().is_ok_and(|values| values.first().is_some_and(Option::is_some));
        let has_hnc = config.tenancy.hnc_root.is_some();
        Self {
            name: meta.name.as_str().into(),
            mode: if assumptions.is_stock { Mode::Enforce } else { mode },
            ranges: if awaits_range {
                Err("OpenShift has yet to give it a range; retry in a moment".to_owned())
            } else {
                Ranges::read(meta, assumptions.uid_range)
            },
            strip: meta.annotation(names::STRIP).map(Box::from),
            labels,
            created: meta.creation_timestamp.parse().ok(),
            awaits_range,
            may_get_tenant: !has_tenant && (has_hnc || config.tenancy.capsule),
            awaits_tree: has_hnc
                && meta.annotation(names::HNC_PARENT).is_some()
                && !meta.label_keys().any(|key| key.ends_with(names::HNC_DEPTH_SUFFIX)),
        }
    }

    /// A namespace of which only the name is known. Unknown never means exempt.
    pub fn unknown(name: &str, facts: &Facts) -> Self {
        let meta = Metadata::named(name);
        Self { mode: Mode::Enforce, ..Self::new(&meta, facts) }
    }

    /// If not, this copy may be out of date.
    pub fn has(&self, expected: Expected) -> bool {
        !(expected.range && self.awaits_range) && (!expected.enforce || self.mode == Mode::Enforce)
    }
}

/// What a request gives reason to expect of its namespace.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub range: bool,
    pub enforce: bool,
}
