//! How permissive an SCC is. Among those of one priority, the lowest score is tried first.

use super::{Names, Spec, Strategy};

const HARMLESS_VOLUMES: [&str; 5] = [
    "secret",
    "configMap",
    "emptyDir",
    "downwardAPI",
    "projected",
];

pub fn of(spec: &Spec) -> i64 {
    let points = |applies: bool, points: i64| i64::from(applies) * points;
    points(*spec.allow_privileged_container, 1_600_000)
        + points(*spec.allow_host_ports, 800_000)
        + points(*spec.allow_host_network, 400_000)
        + volumes(spec)
        + strategy(spec.run_as_user.r#type)
        + strategy(spec.se_linux_context.r#type)
        + capabilities(spec)
}

fn volumes(spec: &Spec) -> i64 {
    if spec.lists_volume("hostPath") {
        200_000
    } else if spec
        .volume_types()
        .all(|name| HARMLESS_VOLUMES.contains(&name))
    {
        0
    } else {
        100_000
    }
}

fn strategy(strategy: Option<Strategy>) -> i64 {
    match strategy {
        Some(Strategy::RunAsAny) | None => 40_000,
        Some(Strategy::MustRunAsNonRoot) => 30_000,
        Some(Strategy::MustRunAsRange) => 20_000,
        Some(Strategy::MustRunAs) => 10_000,
    }
}

fn capabilities(spec: &Spec) -> i64 {
    let each = |names: &Names, points: i64| names.iter().map(|_| points).sum::<i64>();
    let allowed = &spec.allowed_capabilities;
    let dropped = &spec.required_drop_capabilities;
    let allowed = if allowed.has("*") || allowed.has("ALL") {
        4_000
    } else {
        each(allowed, 10)
    };
    let dropped = if dropped.has("ALL") {
        3_000
    } else {
        each(dropped, 50)
    };
    (5_000 + each(&spec.default_add_capabilities, 300) + allowed - dropped).clamp(0, 9_999)
}
