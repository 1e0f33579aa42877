//! `fsGroup` and `supplementalGroups`.

use super::user_namespace::{can_map, granted_ids};
use super::{Check, Evaluation, Explanation, Place, only};
use crate::model::grant::Allowance;
use crate::model::scc::{GroupStrategy, Strategy};
use crate::model::{Class, Example, IdRange, Input, Rule, Strippable};
use crate::text::list;

pub const FS_GROUP: Check = Check {
    rule: &Rule {
        id: "scc/fsGroup",
        class: Class::PodSecurity,
        what: "An `fsGroup` outside the ranges",
        why: "The kubelet gives a volume's files to this group, and the pod can use whatever \
              else the group owns. By default Tenure strips the field and warns.",
        fix: "Remove `fsGroup`, and an allowed group is assigned. If a share needs the group, \
              list it in `supplementalGroups`, or a Grant can allow `{fsGroup: [999]}`.",
        example: Example {
            input: Input::Pod,
            config: &["  strip: []"],
            diff: &[
                "- spec: {securityContext: {fsGroup: 999}}",
                "+ spec: {securityContext: {supplementalGroups: [999]}}",
            ],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/group/mustrunas.go",
        ),
    },
    apply: fs_group,
};

pub const SUPPLEMENTAL_GROUPS: Check = Check {
    rule: &Rule {
        id: "scc/supplementalGroups",
        class: Class::PodSecurity,
        what: "A supplemental group outside the ranges",
        why: "A group opens its files on shared storage to the pod. `restricted-v2` allows any \
              group, but some SCCs don't.",
        fix: "Remove the group, or use one from the ranges.",
        example: Example {
            input: Input::Pod,
            config: &["  grants: [{scc: hostnetwork-v2, namespace: app}]"],
            diff: &[
                "  metadata: {annotations: {openshift.io/required-scc: hostnetwork-v2}}",
                "- spec: {securityContext: {supplementalGroups: [999]}}",
                "+ spec: {securityContext: {supplementalGroups: [1000650001]}}",
            ],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/group/mustrunas.go",
        ),
    },
    apply: supplemental_groups,
};

fn fs_group(evaluation: &mut Evaluation) {
    // Of the namespace's groups, only the very first may own volumes.
    let first = evaluation
        .ranges
        .groups
        .first()
        .map(|range| IdRange::only(range.min));
    let ranges = allowed(&evaluation.scc.fs_group, first.as_slice());
    let granted = granted_ids(evaluation.pod, evaluation.allow, Allowance::FsGroup).next();
    let Some(default) = granted.or_else(|| Some(ranges?.first()?.min)) else {
        return;
    };
    let Some(group) = evaluation
        .pod
        .context(Place::Pod)
        .and_then(|context| context.fs_group)
    else {
        return evaluation.set(Place::Pod, "fsGroup", default);
    };
    let Some(ranges) = ranges else { return };
    if contains(ranges, group) || evaluation.allow.covers(&Allowance::FsGroup(group)) {
        return;
    }
    if evaluation
        .old_ids()
        .is_some_and(|old| old.has_fs_group(group))
    {
        evaluation.replace(Place::Pod, "fsGroup", &group.to_string(), default);
    } else if evaluation.strip(Place::Pod, Strippable::FsGroup, || group.to_string()) {
        evaluation.set(Place::Pod, "fsGroup", default);
    } else if evaluation.is_granted(Allowance::FsGroup(group)) {
        return;
    } else {
        return evaluation.refuse(Place::Pod, || {
            let fix = "remove fsGroup, and an allowed group is assigned";
            Explanation::new(
                "securityContext/fsGroup",
                group,
                format!("sets fsGroup: {group}"),
                only(ranges),
                fix,
            )
        });
    }
    keep_as_supplemental_group(evaluation, group);
}

/// The group may be how the pod reaches a share, whose files no kubelet re-owns. Root's is not kept.
fn keep_as_supplemental_group(evaluation: &mut Evaluation, group: i64) {
    let pod = evaluation.pod;
    let is_listed = pod
        .context(Place::Pod)
        .is_some_and(|context| context.supplemental_groups.contains(&group));
    let ranges = allowed(
        &evaluation.scc.supplemental_groups,
        &evaluation.ranges.groups,
    );
    let is_allowed = ranges.is_none_or(|ranges| contains(ranges, group));
    let is_usable = evaluation.has_linux_defaults() && can_map(pod, group);
    if group > 0 && is_allowed && is_usable && !is_listed && pod.has_persistent_volume() {
        evaluation.move_group(group);
    }
}

fn supplemental_groups(evaluation: &mut Evaluation) {
    let Some(ranges) = allowed(
        &evaluation.scc.supplemental_groups,
        &evaluation.ranges.groups,
    ) else {
        return;
    };
    let allow = evaluation.allow;
    let granted = granted_ids(evaluation.pod, allow, Allowance::SupplementalGroup).next();
    let Some(default) = granted.or_else(|| Some(ranges.first()?.min)) else {
        return;
    };
    let is_allowed =
        |group: i64| contains(ranges, group) || allow.covers(&Allowance::SupplementalGroup(group));
    let groups: &[i64] = evaluation
        .pod
        .context(Place::Pod)
        .map_or(&[], |context| &context.supplemental_groups);
    if groups.is_empty() && evaluation.moved_group().is_none() {
        evaluation.set(Place::Pod, "supplementalGroups", [default]);
    }
    let mut old_groups = Vec::new();
    for (index, &group) in groups
        .iter()
        .enumerate()
        .filter(|(_, group)| !is_allowed(**group))
    {
        if evaluation
            .old_ids()
            .is_some_and(|old| old.has_supplemental_group(group))
        {
            old_groups.push(group);
            continue;
        }
        if evaluation.is_granted(Allowance::SupplementalGroup(group)) {
            continue;
        }
        evaluation.refuse(Place::Pod, || {
            let field = format!("securityContext/supplementalGroups/{index}");
            Explanation::new(
                field,
                group,
                format!("has {group} in supplementalGroups"),
                only(ranges),
                "remove that group",
            )
        });
    }
    if !old_groups.is_empty() {
        let kept = groups
            .iter()
            .copied()
            .filter(|group| is_allowed(*group) && *group != default);
        let new_groups: Vec<i64> = std::iter::once(default).chain(kept).collect();
        evaluation.replace(
            Place::Pod,
            "supplementalGroups",
            &list(old_groups),
            new_groups,
        );
    }
}

/// `None` where any group will do. The ranges are never empty, as a namespace's groups aren't.
pub(super) fn allowed<'a>(
    strategy: &'a GroupStrategy,
    namespace: &'a [IdRange],
) -> Option<&'a [IdRange]> {
    let ranges = if strategy.ranges.is_empty() {
        namespace
    } else {
        &strategy.ranges
    };
    (strategy.r#type == Some(Strategy::MustRunAs)).then_some(ranges)
}

fn contains(ranges: &[IdRange], group: i64) -> bool {
    ranges.iter().any(|range| range.contains(group))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn only_the_first_group_of_the_range_may_own_volumes() {
        let example = Example {
            input: Input::Pod,
            config: &["  strip: []"],
            diff: &[
                "- spec: {securityContext: {fsGroup: 1000650001}}",
                "+ spec: {securityContext: {fsGroup: 1000650000}}",
            ],
        };
        assert_example(FS_GROUP.rule, &example);
    }
}
