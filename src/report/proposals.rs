//! Proposed Grants, as text to read and then apply.

use serde_json::{Value, json};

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
    if profile.grants_by_config_only() {
        return as_config(proposals, format);
    }
    match format {
        Format::Yaml => proposals.iter().map(as_yaml).collect(),
        Format::Json => {
            let items: Vec<Value> = proposals.iter().flat_map(Proposal::objects).collect();
            emit::json(&json!({"apiVersion": "v1", "kind": "List", "items": items})) + "\n"
        }
    }
}

/// A scoped install reads no Grant objects.
fn as_config(proposals: &[Proposal], format: Format) -> String {
    let entries = proposals.iter().map(|proposal| json!(proposal.grant.spec));
    if format == Format::Json {
        return emit::json(&json!({"grants": entries.collect::<Value>()})) + "\n";
    }
    if proposals.is_empty() {
        return String::new();
    }
    let lines = entries.map(|entry| format!("- {}\n", emit::inline(&entry)));
    ["# For Tenure's config.\ngrants:\n".to_owned()]
        .into_iter()
        .chain(lines)
        .collect()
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
