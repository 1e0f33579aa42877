use super::{Breach, Place, Rule, Trial, only};
use crate::config::Strippable;
use crate::policy::scc::IdRange;
use crate::policy::scc::constraints::{GroupStrategy, Strategy};

pub const FS_GROUP: Rule = Rule { id: "scc/fsGroup", summary: "An `fsGroup` outside the ranges", apply: fs_group };

pub const SUPPLEMENTAL_GROUPS: Rule = Rule {
    id: "scc/supplementalGroups",
    summary: "A supplemental group outside the ranges",
    apply: supplemental_groups,
};

fn fs_group(trial: &mut Trial) {
    // Of the namespace's groups, only the very first may own volumes.
    let first = trial.ranges.groups.first().map(|range| IdRange::only(range.min));
    let Some(ranges) = allowed(trial, &trial.scc.fs_group, first.as_slice()) else { return };
    if let Some(group) = trial.pod.context(Place::Pod).and_then(|context| context.fs_group) {
        if contains(ranges, group) {
            return;
        }
        if !trial.strip(Place::Pod, Strippable::FsGroup, || group.to_string()) {
            return trial.refuse(Place::Pod, || {
                let fix = "remove fsGroup, and an allowed group is assigned";
                Breach::new("securityContext/fsGroup", format!("sets fsGroup: {group}"), only(ranges), fix)
            });
        }
        keep_as_supplemental_group(trial, group);
    }
    if let Some(range) = ranges.first() {
        trial.set(Place::Pod, "fsGroup", range.min);
    }
}

/// The group may be how the pod reaches a share, whose files no kubelet re-owns. Root's is not kept.
fn keep_as_supplemental_group(trial: &mut Trial, group: i64) {
    let is_listed = trial.pod.context(Place::Pod).is_some_and(|context| context.supplemental_groups.contains(&group));
    let ranges = allowed(trial, &trial.scc.supplemental_groups, &trial.ranges.groups);
    let is_allowed = ranges.is_none_or(|ranges| contains(ranges, group));
    if group > 0 && is_allowed && !is_listed && trial.pod.has_persistent_volume() {
        trial.move_group(group);
    }
}

fn supplemental_groups(trial: &mut Trial) {
    let Some(ranges) = allowed(trial, &trial.scc.supplemental_groups, &trial.ranges.groups) else {
        return;
    };
    let groups: &[i64] = trial.pod.context(Place::Pod).map_or(&[], |context| &context.supplemental_groups);
    if let (true, Some(range)) = (groups.is_empty() && trial.moved_group().is_none(), ranges.first()) {
        trial.set(Place::Pod, "supplementalGroups", [range.min]);
    }
    for (index, group) in groups.iter().enumerate().filter(|(_, group)| !contains(ranges, **group)) {
        trial.refuse(Place::Pod, || {
            let field = format!("securityContext/supplementalGroups/{index}");
            Breach::new(field, format!("has {group} in supplementalGroups"), only(ranges), "remove that group")
        });
    }
}

/// `None` where any group will do, or the pod's are already fixed.
fn allowed<'a>(trial: &Trial, strategy: &'a GroupStrategy, namespace: &'a [IdRange]) -> Option<&'a [IdRange]> {
    let ranges = if strategy.ranges.is_empty() { namespace } else { &strategy.ranges };
    (trial.pod.is_whole && strategy.r#type == Some(Strategy::MustRunAs)).then_some(ranges)
}

fn contains(ranges: &[IdRange], group: i64) -> bool {
    ranges.iter().any(|range| range.contains(group))
}
