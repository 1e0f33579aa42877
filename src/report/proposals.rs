//! Proposed Grants, as text to read and then apply.

use std::iter::once;

use serde_json::json;

use crate::model::grant::Allowance;
use crate::model::names;
use crate::rules::pod_security::scc::{Proposal, Reach, Releases};
use crate::settings::Profile;
use crate::text::{list, printable};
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
            (Format::Yaml, true) => {
                let comments = as_comments(&remarks_on_reach(proposal));
                format!("{comments}- {}\n", emit::inline(&spec()))
            }
            (Format::Yaml, false) => as_yaml(proposal),
            (Format::Json, true) => emit::json(&spec()),
            (Format::Json, false) => as_json(proposal).join(separator),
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

/// What to know of where a proposal may be applied, if a mistake there would do harm.
pub fn cautions_on_reach(proposal: &Proposal) -> Vec<String> {
    let Reach {
        other_roots,
        releases,
        ..
    } = &proposal.reach;
    let mut cautions = Vec::new();
    if !other_roots.is_empty() {
        cautions.push(format!(
            "It is not for {}, whose pods would get it too. Keep it off the clusters that run those.",
            list(other_roots)
        ));
    }
    if *releases == Some(Releases::OnlyPlaceholder) {
        cautions.push(
            "It is only for a release named release-name, Helm's placeholder. Give the real name to --release-name, or to `helm template`."
                .to_owned(),
        );
    }
    cautions
}

fn remarks_on_reach(proposal: &Proposal) -> Vec<String> {
    let Reach {
        roots, releases, ..
    } = &proposal.reach;
    let mut remarks = Vec::new();
    if !roots.is_empty() {
        let roots: Vec<&str> = roots.iter().map(|root| &**root).collect();
        remarks.push(format!("Needed by {}.", roots.join(", ")));
    }
    if *releases == Some(Releases::Any) {
        remarks.push(
            "It holds for every release of the chart in that namespace, whatever its name."
                .to_owned(),
        );
    }
    remarks.extend(cautions_on_reach(proposal));
    remarks
}

/// JSON has no comments, so the remarks go into an annotation.
fn as_json(proposal: &Proposal) -> Vec<String> {
    let remarks = remarks_on_reach(proposal).join(" ");
    let annotation = json!({"metadata": {"annotations": {names::NOTE: remarks}}});
    let write = |mut object| {
        if !remarks.is_empty() {
            json_patch::merge(&mut object, &annotation);
        }
        emit::json(&object)
    };
    proposal.objects().into_iter().map(write).collect()
}

fn as_comments(lines: &[String]) -> String {
    let comment = |line: &String| format!("# {}\n", printable(line));
    lines.iter().map(comment).collect()
}

fn as_yaml(proposal: &Proposal) -> String {
    let Proposal { target, grant, .. } = proposal;
    let mut comments = vec![format!("For {} in {}.", target.workload, target.namespace)];
    comments.extend(remarks_on_reach(proposal));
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
    let documents: Vec<String> = proposal.objects().iter().map(emit::document).collect();
    format!("---\n{}{}", as_comments(&comments), documents.join("---\n"))
}
