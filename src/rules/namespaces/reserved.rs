//! Some names give power to whoever has the namespace, so taking one needs the guard's permission.

use super::{GUARD, GUARD_HELP, creator};
use crate::facts::Account;
use crate::model::{Action, Decision, Finding};
use crate::rules::{Access, Asked, Review};
use crate::text::quote;

pub(super) fn check_name(review: &Review, decision: &mut Decision) -> Asked<()> {
    let name = &review.new.meta().name;
    let Some(power) = power_of(review, name) else {
        return Ok(());
    };
    let mut message = format!(
        "the name {} {power}, so only a cluster administrator may take it",
        quote(name)
    );
    let mut help = GUARD_HELP;
    if let Some(mark) = creator::acts_for_tenant(review) {
        message = format!("{message}, and {mark} shows that it was asked for on a tenant's behalf");
        help = "choose another name, or have an administrator run `kubectl create namespace`";
    } else if review.requester_may(Access::ManageNamespaces)? {
        return Ok(());
    }
    decision
        .findings
        .push(Finding::error(GUARD, "/metadata/name", message).help(help));
    Ok(())
}

fn power_of(review: &Review, name: &str) -> Option<&'static str> {
    let settings = review.settings;
    let has_account = |user: &String| Account::namespace_of(user) == Some(name);
    let mut trusted_users = settings
        .ownership
        .rules
        .iter()
        .flat_map(|rule| &rule.warn_users)
        .chain(&settings.restore_users);
    let is_tapms =
        settings.ownership.tapms != Action::Off && name == settings.ownership.tapms_namespace;
    if settings.is_exempt(name) {
        Some("is exempt from Tenure's rules")
    } else if settings.profile.is_from_files() {
        // Files don't say what comes first, and their namespace may well be older than its grants.
        None
    } else if trusted_users.any(has_account) {
        Some("has a service account that Tenure's config trusts")
    } else if is_tapms || settings.tenancy.hnc_root.as_deref() == Some(name) {
        Some("is where tenants are defined")
    } else if review.facts.empowers(name) {
        Some("has been granted an SCC or the guard's permission")
    } else {
        None
    }
}
