//! Runs the example in each rule's doc, which is the rule's failing and passing fixture.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::catalog;
use super::ownership::data_rules;
use super::pod_security::checks;
use crate::engine::{Offline, Survey};
use crate::model::grant::Clock;
use crate::model::{Example, Finding, Input, Phase, Request, Rule, RuleId, User};
use crate::object::{Item, Kind, Object, parse};
use crate::settings::{Config, Origin, Settings};
use crate::yaml::{self, SourceFile};

/// Where the examples take place, unless they show another namespace of this name.
const NAMESPACE: &str = "
apiVersion: v1
kind: Namespace
metadata:
  name: app
  labels: {tenure.dev/mode: enforce}
  annotations:
    openshift.io/sa.scc.uid-range: 1000650000/10000
    openshift.io/sa.scc.mcs: s0:c26,c0
";

/// The day on which the examples take place.
const TEST_CLOCK: Clock = || "2027-05-25T00:00:00Z".parse().unwrap();

fn parse_config(text: &str) -> Config {
    Config::parse(&SourceFile::new("tenure.yaml", text.to_owned())).unwrap()
}

fn to_value(text: &str) -> Value {
    if text.is_empty() {
        return json!({});
    }
    let root = yaml::split(text).unwrap()[0].parse().unwrap().root;
    serde_json::from_str(&root.to_json()).unwrap()
}

/// Makes a whole object of the fields that an example shows.
fn complete(input: Input, fields: Value) -> Value {
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web"},
        "spec": {"containers": [{"name": "app", "image": "app"}]},
    });
    match input {
        Input::Container => json_patch::merge(&mut pod["spec"]["containers"][0], &fields),
        Input::Pod | Input::Audit => json_patch::merge(&mut pod, &fields),
        _ => return fields,
    }
    pod
}

fn with_item<T>(object: &Value, read: impl FnOnce(Item) -> T) -> T {
    let text = |field: &str| object[field].as_str().unwrap();
    let kind = Kind::of(text("apiVersion"), text("kind"));
    let json = object.to_string();
    let parsed = Object::parse(kind, &json).unwrap();
    let mut item = Item::new(kind, &parsed);
    if item.namespace.is_empty() && kind != Kind::NAMESPACE && kind != Kind::SCC {
        item.namespace = "app";
    }
    read(item)
}

/// Mutates, patches and validates, as an API server does.
fn create(cluster: &Offline, mut object: Value, user: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    for phase in [Phase::Mutate, Phase::Validate] {
        let decision = with_item(&object, |item| {
            let json = object.to_string();
            let request = Request {
                group: item.kind.group.into(),
                kind: item.kind.name.into(),
                namespace: item.namespace.into(),
                user: parse::<User>(user, "").unwrap(),
                object: Some(Object::parse(item.kind, &json).unwrap()),
                ..Request::default()
            };
            cluster.decide(phase, &request)
        });
        json_patch::patch(&mut object, decision.patch.operations()).unwrap();
        findings.extend(decision.findings);
    }
    findings
}

fn audit(cluster: &Offline, pod: &Value) -> Vec<Finding> {
    with_item(pod, |item| {
        let namespace = cluster.namespace("app");
        let mut survey = Survey::default();
        let assessment = survey.assess(item, &namespace, &cluster.facts).unwrap();
        let changes = survey.id_changes(&namespace).into_iter().map(|own| own.1);
        assessment
            .warning(item)
            .into_iter()
            .chain(changes)
            .collect()
    })
}

/// What Tenure says of one side of an example.
fn findings(input: Input, (config, yaml): (String, String)) -> Vec<Finding> {
    let mut cluster = Offline::new(
        Settings::resolve(parse_config(&config), Origin::Cluster),
        TEST_CLOCK,
    );
    let mut existing: Vec<Value> = yaml.split("---\n").map(to_value).collect();
    let object = complete(input, existing.pop().unwrap());
    for existing in [to_value(NAMESPACE)].iter().chain(&existing) {
        with_item(existing, |item| cluster.add(item)).unwrap();
    }
    match input {
        Input::Audit => audit(&cluster, &object),
        Input::ObjectFromTenant => create(&cluster, object, r#"{"username": "alice"}"#),
        _ => create(&cluster, object, r#"{"groups": ["system:masters"]}"#),
    }
}

/// What is untrue about an example of the rule.
fn fault(rule: &Rule, example: &Example) -> Option<String> {
    let id = rule.id;
    let failing = findings(example.input, example.failing());
    let is_own = |finding: &Finding| catalog::doc_of(&finding.rule).id == id;
    if failing.is_empty() || !failing.iter().all(is_own) {
        return Some(format!("{id}: the failing side gives {failing:#?}"));
    }
    if failing.iter().any(Finding::is_error) == rule.what.ends_with("(warning)") {
        return Some(format!("{id}: the doc has the wrong severity"));
    }
    let passing = findings(example.input, example.passing());
    (!passing.is_empty()).then(|| format!("{id}: the passing side gives {passing:#?}"))
}

/// For a rule's own tests, of cases that its doc has no room for.
#[track_caller]
pub(super) fn assert_example(rule: &Rule, example: &Example) {
    if let Some(fault) = fault(rule, example) {
        panic!("{fault}");
    }
}

#[test]
fn every_example_breaks_its_rule_until_it_is_fixed() {
    // `tests/offline/rules.rs` runs the others.
    let faults: Vec<String> = catalog::documented()
        .filter(|rule| {
            !matches!(
                rule.example.input,
                Input::Command(_) | Input::Image | Input::Situation
            )
        })
        .filter_map(|rule| fault(rule, &rule.example))
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_rule_id_has_one_doc() {
    let built_in = parse_config("").ownership.rules;
    let mut ids: Vec<RuleId> = built_in
        .iter()
        .map(|rule| RuleId::of_keys(&rule.name))
        .collect();
    ids.extend(
        catalog::all()
            .chain([data_rules::CONFIGURED])
            .map(RuleId::from),
    );
    ids.sort();
    let documented: BTreeSet<RuleId> = catalog::documented().map(RuleId::from).collect();
    assert_eq!(
        ids.iter().map(|id| &**id).collect::<Vec<_>>(),
        documented.iter().map(|id| &**id).collect::<Vec<_>>()
    );
}

#[test]
fn every_line_of_an_example_is_on_some_side() {
    for rule in catalog::documented() {
        for line in rule.example.config.iter().chain(rule.example.diff) {
            let has_sign = matches!(line.get(..2), Some("- " | "+ " | "  "));
            assert!(has_sign, "{}: {line}", rule.id);
        }
    }
}

#[test]
fn a_grant_that_a_fix_advises_admits_the_failing_example() {
    let advised: Vec<(&Rule, &str)> = catalog::documented()
        .filter_map(|rule| {
            Some((
                rule,
                rule.fix
                    .split_once("Grant can allow `")?
                    .1
                    .split_once('`')?
                    .0,
            ))
        })
        .collect();
    assert!(!advised.is_empty());
    for (rule, allow) in advised {
        let (config, yaml) = rule.example.failing();
        let config = format!("{config}grants: [{{allow: {allow}, namespace: app}}]");
        assert_eq!(
            findings(rule.example.input, (config, yaml)),
            [],
            "{}",
            rule.id
        );
    }
}

#[test]
fn every_check_names_the_scc_and_says_what_to_do() {
    for check in checks::SCC.iter().chain(checks::BASELINE) {
        let example = &check.rule.example;
        for finding in findings(example.input, example.failing()) {
            let names_scc = ["restricted-v", "hostnetwork-v2"]
                .iter()
                .any(|scc| finding.message.contains(scc));
            assert!(names_scc && finding.help.is_some(), "{finding:#?}");
        }
    }
}
