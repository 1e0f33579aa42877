//! The pod security rules. Each file fills in its field's default and refuses what the SCC forbids.

mod user_namespace;

pub use app_armor_profile::ANNOTATION as APP_ARMOR_ANNOTATION;
pub use app_armor_profile::is_annotation as is_app_armor_annotation;
pub use host_port::host_ports;
pub use probe_host::probe_hosts;
pub use run_as_user::refuses_uid;
pub use seccomp_profile::CONTAINER_ANNOTATION as SECCOMP_CONTAINER_ANNOTATION;
pub use seccomp_profile::POD_ANNOTATION as SECCOMP_POD_ANNOTATION;
pub use seccomp_profile::is_annotation as is_seccomp_annotation;
pub use sysctls::SAFE as SAFE_SYSCTLS;
pub use user_namespace::CHECK as MAPPABLE_IDS;
pub use user_namespace::{MAX_MAPPED_ID, unmappable_id, unmappable_written_id};
pub use volumes::sources as volume_sources;

use super::scc::Place;
use super::scc::evaluation::{Evaluation, Explanation};
use crate::model::Rule;

pub struct Check {
    pub rule: &'static Rule,
    pub apply: fn(&mut Evaluation),
}

/// Makes a list of checks from lines of `file: CONSTANT, ...;`, and declares each file as a module.
macro_rules! checks {
    ($(#[$doc:meta])* $list:ident { $($file:ident: $($check:ident),+;)+ }) => {
        $(mod $file;)+

        $(#[$doc])*
        pub const $list: &[Check] = &[$($($file::$check),+),+];
    };
}

checks! {
    /// OpenShift's rules. The cheap ones come first, as an evaluation can stop at its first violation.
    SCC {
        privileged: CHECK;
        host_namespaces: NETWORK, PID, IPC, USERS;
        host_port: CHECK;
        run_as_user: CHECK;
        groups: FS_GROUP, SUPPLEMENTAL_GROUPS;
        volumes: CHECK;
        sysctls: CHECK;
        allow_privilege_escalation: CHECK;
        read_only_root_filesystem: CHECK;
        capabilities: CHECK;
        se_linux_options: CHECK;
        seccomp_profile: CHECK;
    }
}

checks! {
    /// What SCCs overlook and Pod Security `baseline` forbids.
    BASELINE {
        app_armor_profile: CHECK;
        proc_mount: CHECK;
        host_process: CHECK;
        probe_host: CHECK;
    }
}

pub const HOST_USERS: &Rule = host_namespaces::USERS.rule;
pub const RUN_AS_USER: &Rule = run_as_user::CHECK.rule;

/// The wording for a switch that is on and may not be.
fn forbidden(field: &str) -> Explanation {
    let name = field.rsplit('/').next().unwrap_or(field);
    Explanation::new(
        field,
        true,
        format!("sets {name}: true"),
        "allows only false",
        "remove it, or set it to false",
    )
}

/// The wording for a list of what is allowed.
fn only(allowed: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let mut allowed = allowed.into_iter().peekable();
    if allowed.peek().is_none() {
        "allows none".to_owned()
    } else {
        format!("allows only {}", crate::text::list(allowed))
    }
}
