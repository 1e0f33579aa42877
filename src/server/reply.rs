//! Words a decision as an AdmissionReview.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use crate::model::{Class, Decision, Finding, Phase};
use crate::object::field_name;
use crate::rules::catalog;
use crate::text::{count, printable, shorten};

/// With these, a pod of a thousand containers still gets a message that can be read.
const MAX_FINDINGS_PER_RULE: usize = 3;
const MAX_WARNINGS: usize = 16;
const MAX_LINE_CHARACTERS: usize = 1_500;

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

/// The API server files these under the webhook's name, which the two phases share. So they have no key
/// in common but `denied`, after which nothing else is called.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Audit<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    scc: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    denied: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warned: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mutate_warned: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stripped: Option<String>,
}

/// serde_json looks at each byte that it writes for one to escape. The envelope and base64 have none.
pub fn encode(uid: &str, phase: Phase, decision: &Decision) -> Vec<u8> {
    let mut json = Vec::with_capacity(1_024);
    json.extend(br#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"#);
    append(&mut json, r#""uid":"#, uid);
    append(&mut json, r#","allowed":"#, decision.is_allowed());
    let operations = decision.patch.operations();
    if !decision.is_allowed() {
        append(&mut json, r#","status":"#, status(decision));
    } else if !operations.is_empty() {
        let mut patch = Vec::with_capacity(1_024);
        append(&mut patch, "", operations);
        json.extend(br#","patchType":"JSONPatch","patch":""#);
        json.extend_from_slice(BASE64_STANDARD.encode(patch).as_bytes());
        json.push(b'"');
    }
    let warnings = warnings(decision);
    if !warnings.is_empty() {
        append(&mut json, r#","warnings":"#, warnings);
    }
    append(&mut json, r#","auditAnnotations":"#, audit(phase, decision));
    json.extend(b"}}");
    json
}

fn append(json: &mut Vec<u8>, lead: &str, value: impl Serialize) {
    json.extend_from_slice(lead.as_bytes());
    // Writing these types to memory can't fail.
    let _ = serde_json::to_writer(json, &value);
}

fn audit(phase: Phase, decision: &Decision) -> Audit<'_> {
    let rules = |rules: Vec<&str>| (!rules.is_empty()).then(|| rules.join(","));
    let warned = rules(rule_ids(decision.warnings()));
    let (scc, warned, mutate_warned) = match phase {
        Phase::Mutate => (None, None, warned),
        Phase::Validate => (decision.scc.as_deref(), warned, None),
    };
    Audit {
        scc,
        denied: rules(rule_ids(decision.errors())),
        warned,
        mutate_warned,
        stripped: (decision.stripped > 0).then(|| decision.stripped.to_string()),
    }
}

/// The distinct rules of some findings.
pub fn rule_ids<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<&'a str> {
    let mut rules: Vec<&str> = findings.map(|finding| &*finding.rule).collect();
    rules.sort_unstable();
    rules.dedup();
    rules
}

fn status(decision: &Decision) -> Status {
    // Never Conflict or Invalid. On either, `kubectl apply --force`, Flux and some operators delete the object
    // and create it again.
    let code = |finding: &Finding| match finding.rule.class() {
        Class::Input => (400, "BadRequest"),
        Class::Unavailable => (503, "ServiceUnavailable"),
        // What the API server itself would say. It is for creations only, and no client deletes on it.
        Class::AlreadyExists => (409, "AlreadyExists"),
        Class::PodSecurity | Class::Start | Class::Tenancy | Class::Ownership => (403, "Forbidden"),
    };
    let (code, reason) = decision
        .errors()
        .map(code)
        .min()
        .unwrap_or((403, "Forbidden"));
    let lines = lines(decision.errors(), MAX_FINDINGS_PER_RULE);
    let mut message = match lines.as_slice() {
        [only] => only.clone(),
        _ => format!(
            "{}:\n- {}",
            count(decision.errors().count(), "problem"),
            lines.join("\n- ")
        ),
    };
    for step in decision.advice.iter().flat_map(|advice| &advice.steps) {
        message.extend(["\n", &printable(&step.text)]);
        message.extend(step.command.iter().flat_map(|command| ["\n  ", command]));
    }
    Status {
        code,
        reason,
        message,
    }
}

fn warnings(decision: &Decision) -> Vec<String> {
    let mut warnings = lines(decision.warnings(), MAX_WARNINGS);
    if warnings.len() > MAX_WARNINGS {
        warnings = lines(decision.warnings(), MAX_FINDINGS_PER_RULE);
    }
    // A denial has the advice in its message.
    if decision.is_allowed()
        && let Some(advice) = &decision.advice
    {
        let steps = advice.steps.iter();
        warnings.extend(steps.map(|step| printable(&step.to_string()).into_owned()));
    }
    warnings
}

/// A line for each finding, up to `most` for a rule, and then a count of that rule's others.
fn lines<'a>(findings: impl Iterator<Item = &'a Finding>, most: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut counts = BTreeMap::<&str, usize>::new();
    for finding in findings {
        let count = counts.entry(&finding.rule).or_default();
        *count += 1;
        if *count <= most {
            lines.push(line(finding));
        }
    }
    let cut = counts.into_iter().filter(|(_, count)| *count > most);
    lines.extend(cut.map(|(rule, count)| format!("[{rule}] and {} more", count - most)));
    lines
}

fn line(finding: &Finding) -> String {
    let mut line = String::with_capacity(256);
    line.extend(["[", &finding.rule, "] "]);
    // Such a message starts with its field already.
    if !finding.path.is_empty() && finding.rule != catalog::INVALID {
        line.extend([&field_name(&finding.path), ": "]);
    }
    line.push_str(&printable(&shorten(&finding.message, MAX_LINE_CHARACTERS)));
    line.extend(finding.help.iter().flat_map(|help| [". Fix: ", help]));
    line
}
