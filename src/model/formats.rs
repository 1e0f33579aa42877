//! The forms that a string in the config may have.
//!
//! Each format says the same thing twice: as schema keywords, which Helm evaluates, and as a
//! function, which spares the binary from compiling regular expressions at every start.
//! `tests/offline/chart_checks.rs` holds the two together.

use std::borrow::Cow;

use json_patch::jsonptr::Pointer;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{KeyTemplate, duration};
use crate::text::quote;

/// The schema keyword that names a string's format. Helm ignores it.
pub const KEYWORD: &str = "x-format";

/// Declares a type for each format, to be named in `#[schemars(with = "...")]`, and [`check`].
macro_rules! formats {
    ($($(#[$doc:meta])* $name:ident { schema: {$($keywords:tt)*}, check: $check:expr, })*) => {
        $(
            $(#[$doc])*
            pub struct $name;

            impl JsonSchema for $name {
                fn schema_name() -> Cow<'static, str> {
                    stringify!($name).into()
                }

                fn json_schema(_: &mut SchemaGenerator) -> Schema {
                    json_schema!({"type": "string", KEYWORD: stringify!($name), $($keywords)*})
                }
            }
        )*

        /// Says what is wrong with `text`, unless it has the format.
        pub fn check(format: &str, text: &str) -> Result<(), String> {
            let check: fn(&str) -> Result<(), String> = match format {
                $(stringify!($name) => $check,)*
                _ => return Err(format!("this build is broken: it has no format {format}")),
            };
            check(text)
        }
    };
}

const LABEL: &str = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";
const SUBDOMAIN: &str = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
const LABEL_VALUE: &str = "[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?";
const MAX_LABEL_LENGTH: usize = 63;
const MAX_SUBDOMAIN_LENGTH: usize = 253;
const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount";
const STRIP_FIELDS: &str = r"[\s,]*((fsGroup|runAsUser|seLinuxOptions)\s*(,[\s,]*|$))*";
const SELINUX_LEVEL: &str = "s[0-9]+(:c[0-9]+([.,]c[0-9]+)*)?";
/// The folders of `/proc/sys`.
const SYSCTL_ROOTS: [&str; 10] = [
    "abi", "crypto", "debug", "dev", "fs", "kernel", "net", "sunrpc", "user", "vm",
];

formats! {
    /// The name of a namespace, a container or a Service.
    DnsLabel {
        schema: {"pattern": format!("^{LABEL}$")},
        check: |text| require(is_dns_label(text), text, "is no name that Kubernetes allows"),
    }
    /// The name of most other objects.
    DnsSubdomain {
        schema: {"pattern": format!("^{SUBDOMAIN}$"), "maxLength": MAX_SUBDOMAIN_LENGTH},
        check: |text| require(is_dns_subdomain(text), text, "is no name that Kubernetes allows"),
    }
    NamespaceOrPrefix {
        schema: {"pattern": format!("^({LABEL}|[a-z0-9][-a-z0-9]{{0,62}}[*])$")},
        check: |text| require(is_namespace_or_prefix(text), text, "is no name of a namespace, nor a prefix and a *"),
    }
    CopiedLabel {
        schema: {
            "pattern": format!("^({SUBDOMAIN}/)?{LABEL_VALUE}$"),
            "not": {"type": "string", "pattern": r"^(tenure\.dev|[^/]{254,})/"},
        },
        check: |text| require(is_label_key(text) && !text.starts_with("tenure.dev/"), text, "can't be a copied label"),
    }
    LabelKey {
        schema: {"pattern": format!("^({SUBDOMAIN}/)?{LABEL_VALUE}$"), "maxLength": MAX_SUBDOMAIN_LENGTH + 1 + MAX_LABEL_LENGTH},
        check: |text| require(is_label_key(text), text, "is no key of a label"),
    }
    LabelValue {
        schema: {"pattern": format!("^({LABEL_VALUE})?$")},
        check: |text| require(text.is_empty() || is_label_value(text), text, "is no value of a label"),
    }
    /// A kind and a name. The name may be a prefix and a `*`.
    WorkloadName {
        schema: {"pattern": "^[A-Z][-A-Za-z0-9]*/[-.a-z0-9]+[*]?$"},
        check: |text| require(is_workload_name(text), text, "is no kind and name, such as CronJob/backup"),
    }
    AbsolutePath {
        schema: {"pattern": "^/", "not": {"pattern": r"/\.\.(/|$)"}},
        check: |text| require(text.starts_with('/') && !text.split('/').any(|step| step == ".."), text, "is no absolute path without .."),
    }
    /// RFC 3339, as Kubernetes writes it.
    TimeText {
        schema: {"pattern": r"^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$"},
        check: |text| require(is_time(text), text, "is no time such as 2027-06-01T00:00:00Z"),
    }
    ApiGroup {
        schema: {
            "pattern": format!("^({SUBDOMAIN})?$"),
            "maxLength": MAX_SUBDOMAIN_LENGTH,
            "not": {"type": "string", "pattern": "^v[0-9][a-z0-9]*$"},
        },
        check: |text| require(is_api_group(text), text, "is no API group without a version, such as apps or \"\""),
    }
    ApiVersion {
        schema: {"pattern": format!("^{LABEL}$")},
        check: |text| require(is_dns_label(text), text, "is no version, such as v1"),
    }
    KindName {
        schema: {"pattern": "^[A-Z][-A-Za-z0-9]*$"},
        check: |text| require(is_kind(text), text, "is no kind, such as ClusterClaim"),
    }
    ResourceName {
        schema: {"pattern": format!("^{LABEL}$")},
        check: |text| require(is_dns_label(text), text, "is no lower-case plural, such as clusterclaims"),
    }
    RuleName {
        schema: {"pattern": "^[-a-z0-9]{1,63}$"},
        check: |text| require(is_rule_name(text), text, "is not up to 63 lower-case letters, digits and dashes"),
    }
    UserName {
        schema: {
            "pattern": r"^\S(.*\S)?$",
            "if": {"pattern": format!("^{SERVICE_ACCOUNT_PREFIX}")},
            "then": {"pattern": format!("^{SERVICE_ACCOUNT_PREFIX}:{LABEL}:{SUBDOMAIN}$")},
        },
        check: |text| require(is_user(text), text, "is no user, such as system:serviceaccount:NAMESPACE:NAME"),
    }
    /// Any text of one line, with no space around it.
    Line {
        schema: {"pattern": r"^\S(.*\S)?$"},
        check: |text| require(is_line(text), text, "is empty, or has stray white space"),
    }
    TemplatePointer {
        schema: {"pattern": "^(/([^/~]|~[01])*)+$"},
        check: |text| {
            let is_pointer = Pointer::parse(text).is_ok_and(|pointer| !pointer.is_root());
            require(is_pointer, text, "is no JSON pointer, such as /spec/template")
        },
    }
    /// No pattern can hold JSONPath, so the chart's `_checks.tpl` parses these.
    KeyTemplateText {
        schema: {},
        check: |text| KeyTemplate::try_from(text.to_owned()).map(drop),
    }
    DurationText {
        schema: {"pattern": duration::pattern(), "maxLength": duration::MAX_LENGTH},
        check: |text| {
            if duration::is_valid(text) {
                return Ok(());
            }
            Err(format!("invalid value {}, expected a duration such as 20s, 1h30m or 30d", quote(text)))
        },
    }
    /// Fields with commas between them, or `none`.
    StripText {
        schema: {"pattern": format!(r"^(\s*none\s*|{STRIP_FIELDS})$")},
        check: |text| text.parse::<super::Strip>().map(drop),
    }
    SeccompProfile {
        schema: {"pattern": r"^([*]|runtime/default|docker/default|unconfined|localhost/\S(.*\S)?)$"},
        check: |text| {
            let is_profile = matches!(text, "*" | "runtime/default" | "docker/default" | "unconfined")
                || text.strip_prefix("localhost/").is_some_and(is_line);
            require(is_profile, text, "is not runtime/default, unconfined, localhost/PATH or *")
        },
    }
    SysctlOrPrefix {
        schema: {"pattern": format!("^([*]|({})([./][-_./a-z0-9]+|([./][-_./a-z0-9]*)?[*]))$", SYSCTL_ROOTS.join("|"))},
        check: |text| require(is_sysctl_or_prefix(text), text, "is no sysctl, such as kernel.msgmax or net.*"),
    }
    /// An SELinux user, role or type. Empty means that there is none.
    SeLinuxName {
        schema: {"pattern": "^[-_.A-Za-z0-9]*$"},
        check: |text| require(is_alphanumeric_or(text, "-_."), text, "is no SELinux name, such as container_t"),
    }
    /// Empty means the namespace's level.
    SeLinuxLevel {
        schema: {"pattern": format!("^({SELINUX_LEVEL}(-{SELINUX_LEVEL})?)?$")},
        check: |text| {
            let is_level = text.is_empty() || text.splitn(2, '-').all(is_selinux_level);
            require(is_level, text, "is no SELinux level, such as s0:c26,c0")
        },
    }
}

fn require(is_met: bool, text: &str, problem: &str) -> Result<(), String> {
    if is_met {
        Ok(())
    } else {
        Err(format!("{} {problem}", quote(text)))
    }
}

fn is_alphanumeric_or(text: &str, punctuation: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn is_lowercase_or(text: &str, punctuation: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || punctuation.contains(c))
}

fn has_alphanumeric_ends(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.ends_with(|c: char| c.is_ascii_alphanumeric())
}

fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_LABEL_LENGTH && is_lowercase_or(text, "-") && has_alphanumeric_ends(text)
}

fn is_dotted_name(text: &str) -> bool {
    is_lowercase_or(text, "-.") && text.split('.').all(has_alphanumeric_ends)
}

pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN_LENGTH && is_dotted_name(text)
}

fn is_namespace_or_prefix(text: &str) -> bool {
    match text.strip_suffix('*') {
        Some(prefix) => {
            prefix.len() <= MAX_LABEL_LENGTH && is_dns_label(prefix.trim_end_matches('-'))
        }
        None => is_dns_label(text),
    }
}

fn is_label_value(text: &str) -> bool {
    text.len() <= MAX_LABEL_LENGTH && is_alphanumeric_or(text, "-_.") && has_alphanumeric_ends(text)
}

fn is_label_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_label_value(name),
        None => is_label_value(text),
    }
}

fn is_workload_name(text: &str) -> bool {
    text.split_once('/').is_some_and(|(kind, name)| {
        let name = name.strip_suffix('*').unwrap_or(name);
        is_kind(kind) && !name.is_empty() && is_lowercase_or(name, "-.")
    })
}

/// jiff alone would also take ISO 8601's other forms, which the API server refuses.
fn is_time(text: &str) -> bool {
    let has = |index: usize, byte: u8| text.as_bytes().get(index) == Some(&byte);
    let has_offset = text.ends_with('Z') || has(text.len().saturating_sub(3), b':');
    has(10, b'T') && has(16, b':') && has_offset && text.parse::<jiff::Timestamp>().is_ok()
}

/// The core group is empty. Its `apiVersion`, `v1`, is a version with no group.
fn is_api_group(text: &str) -> bool {
    let is_version = text.strip_prefix('v').is_some_and(|rest| {
        rest.starts_with(|c: char| c.is_ascii_digit()) && is_lowercase_or(rest, "")
    });
    text.is_empty() || (is_dns_subdomain(text) && !is_version)
}

fn is_kind(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_uppercase()) && is_alphanumeric_or(text, "-")
}

fn is_rule_name(text: &str) -> bool {
    (1..=MAX_LABEL_LENGTH).contains(&text.len()) && is_lowercase_or(text, "-")
}

fn is_line(text: &str) -> bool {
    !text.is_empty() && text.trim_ascii() == text && !text.contains('\n')
}

/// A user's name is free text, unless it starts like a service account's.
fn is_user(text: &str) -> bool {
    let Some(rest) = text.strip_prefix(SERVICE_ACCOUNT_PREFIX) else {
        return is_line(text);
    };
    let account = rest
        .strip_prefix(':')
        .and_then(|account| account.split_once(':'));
    account.is_some_and(|(namespace, name)| is_dns_label(namespace) && is_dotted_name(name))
}

fn is_sysctl_or_prefix(text: &str) -> bool {
    let is_prefix = text.ends_with('*');
    let name = text.strip_suffix('*').unwrap_or(text);
    let (root, rest) = name.split_once(['.', '/']).unwrap_or((name, ""));
    text == "*"
        || (SYSCTL_ROOTS.contains(&root)
            && is_lowercase_or(rest, "-_./")
            && (is_prefix || !rest.is_empty()))
}

fn is_selinux_level(text: &str) -> bool {
    let is_numbered = |part: &str, letter: char| {
        part.strip_prefix(letter)
            .is_some_and(|digits| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit()))
    };
    match text.split_once(':') {
        Some((sensitivity, categories)) => {
            is_numbered(sensitivity, 's')
                && categories
                    .split(['.', ','])
                    .all(|category| is_numbered(category, 'c'))
        }
        None => is_numbered(text, 's'),
    }
}
