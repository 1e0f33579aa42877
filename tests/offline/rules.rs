//! The examples in the rules' docs that the unit tests in `src/rules/tests.rs` can't run.

use std::collections::BTreeSet;

use tenure::engine::Offline;
use tenure::model::{Input, Rule};
use tenure::rules::catalog;
use tenure::settings::{Origin, Settings};

use crate::support::server::Standalone;
use crate::support::*;
use crate::webhook::{Webhook, config};

#[test]
fn every_example_breaks_its_rule_until_it_is_fixed() {
    for rule in catalog::documented() {
        match (rule.example.input, rule.id) {
            (Input::Command(arguments), _) => run_command(rule, arguments),
            (Input::Image, _) => build_image(rule),
            (Input::Situation, "scc/none-usable") => use_no_scc(rule),
            (Input::Situation, "start/unread-image") => crate::start::log_in_late(),
            (Input::Situation, "tenure/unavailable") => break_off_a_review(rule),
            (Input::Situation, id) => panic!("nothing brings about the example of {id}"),
            _ => {}
        }
    }
}

/// A rule that is in no list would have its example neither run nor shown.
#[test]
fn the_catalog_lists_every_rule_in_the_source() {
    let mut defined = BTreeSet::new();
    for entry in walkdir::WalkDir::new(repository("src")) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let source = std::fs::read_to_string(path).unwrap();
            defined.extend(source.split("Rule {").skip(1).filter_map(|rest| {
                let id = rest.trim_start().strip_prefix("id: \"")?;
                id.split('"').next().map(str::to_owned)
            }));
        }
    }
    let listed = catalog::documented().map(|rule| rule.id.to_owned());
    assert_eq!(defined, listed.collect());
}

fn run_command(rule: &Rule, arguments: &str) {
    // The heading of each finding, such as `error[input/invalid]`.
    let headings = |(config, yaml): (String, String)| -> Vec<String> {
        assert_eq!(config, "", "{}: a command gets no config", rule.id);
        let output = tenure(arguments, yaml);
        assert_ne!(output.code, 2, "{}: {}", rule.id, output.stderr);
        (output.stdout + &output.stderr)
            .lines()
            .filter(|line| line.starts_with("error[") || line.starts_with("warning["))
            .filter_map(|line| line.split(':').next().map(str::to_owned))
            .collect()
    };
    let is_warning = rule.what.ends_with("(warning)");
    let severity = if is_warning { "warning" } else { "error" };
    let failing = headings(rule.example.failing());
    let expected = format!("{severity}[{}]", rule.id);
    assert!(failing.contains(&expected), "{expected}: {failing:?}");
    assert_eq!(headings(rule.example.passing()), [""; 0], "{}", rule.id);
}

fn build_image(rule: &Rule) {
    let findings = |(config, containerfile): (String, String)| {
        crate::start::findings(&config, &containerfile, json!({}))
    };
    let is_warning = rule.what.ends_with("(warning)");
    let severity = if is_warning { "warning" } else { "error" };
    let failing = findings(rule.example.failing());
    assert_eq!(failing, [format!("{severity} {}", rule.id)]);
    assert_eq!(findings(rule.example.passing()), [""; 0], "{}", rule.id);
}

fn use_no_scc(rule: &Rule) {
    let create_pod = |config_text: &str| {
        let mut config = config(config_text);
        config.sccs.retain(|scc| &*scc.name == "nonroot-v2");
        let settings = Settings::resolve(config, Origin::Standalone);
        Webhook(Offline::new(settings, jiff::Timestamp::now)).create(&pod("app", "web", json!({})))
    };
    create_pod("").denied(&[rule.id]);
    create_pod("grants: [{scc: nonroot-v2, namespace: app}]").silently_admitted();
}

fn break_off_a_review(rule: &Rule) {
    let tenure = Standalone::start("", &[]);
    let body = review(&deployment("app", "web", json!({})), None).to_string();
    let send = |ending: &str| {
        let head = "POST /validate HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked";
        let request = format!("{head}\r\n\r\n{:x}\r\n{body}\r\n{ending}", body.len());
        let mut connection = tenure.https.connect().unwrap();
        connection.send(request.as_bytes()).unwrap().json()["response"].take()
    };
    assert_eq!(send("broken\r\n")["auditAnnotations"]["denied"], rule.id);
    assert_eq!(send("0\r\n\r\n")["allowed"], true);
}
