//! Proposed Grants, as text to read and then apply.

use std::iter::once;

use serde_json::json;

use crate::model::grant::Allowance;
use crate::model::names;
use crate::rules::pod_security::scc::Proposal;
use crate::settings::Profile;
use crate::text::printable;
use crate::yaml::emit;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

pub fn write(proposals: &[Proposal], format: Format, profile: &Profile) -> String {
    pieces(proposals, format, profile).collect()
}

/// The text, one proposal at a time, as there may be very many.
pub fn pieces<'a>(
    proposals: &'a [Proposal],
    format: Format,
    profile: &Profile,
) -> impl Iterator<Item = String> + 'a {
    // A scoped install reads no Grant objects.
    let is_config = profile.grants_by_config_only();
    let (start, separator, end) = match (format, is_config) {
        (Format::Yaml, true) if !proposals.is_empty() => {
            ("# For Tenure's config.\ngrants:\n", "", "")
        }
        (Format::Yaml, _) => ("", "", ""),
        (Format::Json, true) => (r#"{"grants":["#, ",", "]}\n"),
        (Format::Json, false) => (r#"{"apiVersion":"v1","kind":"List","items":["#, ",", "]}\n"),
    };
    let entries = proposals.iter().enumerate().map(move |(index, proposal)| {
        let spec = || json!(proposal.grant.spec);
        let entry = match (format, is_config) {
            (Format::Yaml, true) => format!("- {}\n", emit::inline(&spec())),
            (Format::Yaml, false) => as_yaml(proposal),
            (Format::Json, true) => emit::json(&spec()),
            (Format::Json, false) => {
                let objects: Vec<String> = proposal.objects().iter().map(emit::json).collect();
                objects.join(separator)
            }
        };
        if index == 0 {
            entry
        } else {
            [separator, &entry].concat()
        }
    });
    once(start.to_owned())
        .chain(entries)
        .chain(once(end.to_owned()))
}

fn as_yaml(proposal: &Proposal) -> String {
    let Proposal { target, grant, .. } = proposal;
    let mut comments = vec![format!("For {} in {}.", target.workload, target.namespace)];
    if grant
        .spec
        .allow
        .iter()
        .any(Allowance::is_root_or_host_access)
    {
        comments.push("It gives root, or access to the node.".to_owned());
    }
    if let Some(scc) = proposal.scc_to_require() {
        comments.push(format!(
            "Annotate its pods with {}: {scc}",
            names::REQUIRED_SCC
        ));
    } else if proposal.scc.is_none() && !grant.spec.is_targeted() {
        comments
            .push("Its pods have no labels, so this is for the whole service account.".to_owned());
    }
    comments.extend(proposal.cautions.iter().cloned());
    let comments = comments
        .iter()
        .map(|line| format!("# {}\n", printable(line)));
    let documents: Vec<String> = proposal.objects().iter().map(emit::document).collect();
    format!(
        "---\n{}{}",
        comments.collect::<String>(),
        documents.join("---\n")
    )
}
