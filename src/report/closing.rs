//! The lines that end a report: its notes, what it covered, and its totals.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Report, Unlisted, Verdict};
use crate::text::{count, printable};

pub fn render(report: &Report) -> String {
    let summary = report.summary();
    let grants = report.results.iter().flat_map(notes_on_grants);
    let mut lines: Vec<String> = grants
        .chain(report.notes.iter().cloned())
        .map(|note| format!("note: {}", printable(&note)))
        .collect();
    lines.extend(unlisted(report));
    lines.extend(by_rule(&summary.rules));
    if let Some(coverage) = &report.coverage {
        lines.extend(coverage.lines());
    }

    let mut counts = vec![
        format!("{} denied", summary.denied),
        count(summary.warnings, "warning"),
    ];
    if let Some(objects) = summary.unable_to_start {
        counts.insert(1, format!("{objects} unable to start"));
    }
    if let Some(baselined) = report.baselined {
        counts.push(format!("{} in the baseline", count(baselined, "finding")));
    }
    if !report.broken.is_empty() {
        let documents = count(report.broken.len(), "document");
        counts.push(format!("{documents} unreadable"));
    }
    if report.skipped > 0 {
        let files = count(report.skipped, "file");
        counts.push(format!("{files} skipped as no manifest"));
    }
    let objects = count(summary.objects, "object");
    lines.push(format!("checked {objects}: {}", counts.join(", ")));
    lines.join("\n") + "\n"
}

/// One line for each reason.
fn unlisted(report: &Report) -> impl Iterator<Item = String> {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for Unlisted { resource, reason } in &report.unlisted {
        by_reason.entry(reason).or_default().push(resource);
    }
    by_reason.into_iter().map(|(reason, resources)| {
        let line = format!("error: couldn't list {}: {reason}", resources.join("; "));
        printable(&line).into_owned()
    })
}

fn notes_on_grants(verdict: &Verdict) -> impl Iterator<Item = String> {
    verdict.grants.iter().map(|grant| {
        let place = match grant.place {
            Some((file, offset)) => format!(" at {}:{}", file.name, file.line(offset).0),
            None => String::new(),
        };
        format!(
            "{} needs its grant of {}, from {}{place}",
            verdict.full_title(),
            grant.scc,
            grant.by
        )
    })
}

/// The commonest first. One finding needs no summary.
fn by_rule(rules: &BTreeMap<&str, usize>) -> Option<String> {
    if rules.values().sum::<usize>() < 2 {
        return None;
    }
    let mut rules: Vec<(&&str, &usize)> = rules.iter().collect();
    rules.sort_by_key(|(_, findings)| Reverse(**findings));
    let counts: Vec<String> = rules
        .into_iter()
        .map(|(rule, findings)| format!("{findings} {rule}"))
        .collect();
    Some(format!("by rule: {}", counts.join(", ")))
}
