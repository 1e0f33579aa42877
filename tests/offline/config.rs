//! The config file's errors, which name the place.

use tenure::model::Scc;
use tenure::settings::{Config, Mistakes};
use tenure::yaml::SourceFile;

use crate::support::*;

#[test]
fn mistakes_are_refused_with_their_line_and_key() {
    let rule = |source: &str| {
        format!(
            "ownership:\n  rules:\n  - name: mine\n    sources:\n    - {{group: a.io, kind: A, resource: as, {source}}}"
        )
    };
    let cases = [
        ("strip: [fsGroup]\nstirp: []".to_owned(), "tenure.yaml:2:1: stirp: unknown field"),
        ("strip: [privileged]".to_owned(), "\"privileged\" is not fsGroup"),
        ("strip: []\nstrip: []".to_owned(), "tenure.yaml:2:1: this key stands twice"),
        ("newNamespaces: strict".to_owned(), "newNamespaces: expected enforce, warn or off"),
        ("shutdownDelay: soon".to_owned(), "shutdownDelay: invalid value"),
        ("certs: {leafLifetime: 2m}".to_owned(), "certs.leafLifetime: must be at least 4m"),
        ("certs: {caLifetime: 30d}".to_owned(), "certs.caLifetime: must be at least 60d"),
        ("certs: {settleTime: 0s}".to_owned(), "certs.settleTime: must be at least 1s"),
        ("sidecars: [{name: proxy, uid: 0}]".to_owned(), "sidecars[0].uid: a sidecar can't be root"),
        ("grants: [{scc: anyuid, namespace: '*'}]".to_owned(), "grants[0].namespace: \"*\" is no name"),
        ("exemptNamespaces: ['*-system']".to_owned(), "exemptNamespaces[0]: \"*-system\" is no name"),
        ("tenancy: {copyLabels: [bad label]}".to_owned(), "can't be a copied label"),
        ("grants: [{scc: anyid, namespace: a}]".to_owned(), "grants[0].scc: there is no SCC \"anyid\""),
        ("sccs: [{metadata: {name: s}}]".to_owned(), "sccs[0]: runAsUser is required"),
        (
            "sccs: [{metadata: {name: s}, runAsUser: {type: RunAsAny}, seLinuxContext: {type: RunAsAny}, volume: []}]"
                .to_owned(),
            "sccs[0].volume: unknown field; did you mean volumes?",
        ),
        (rule("keys: ['{.spec.a']"), "tenure.yaml:5:51: ownership.rules[0].sources[0].keys[0]: a { is never closed"),
        (rule("keys: ['{.metadata.annotations.a/b}']"), "['example.com/name']"),
        (rule("keys: ['{..a}']"), "must start with a field"),
        (rule("keys: [constant]"), "expected a placeholder"),
        (rule("keys: []"), "sources[0].keys: a source needs a key"),
        (rule("keys: ['{.a}']").replace("mine", "tapms-xname"), "rules[0].name: another rule is named"),
    ];
    for (text, expected) in cases {
        let error = Config::parse(&SourceFile::new("tenure.yaml", text)).unwrap_err();
        assert_contains(&error.to_string(), &[expected]);
    }
}

#[test]
fn one_run_reports_each_typo_in_an_scc() {
    let arguments = "check --config tests/faults/scc-typo.config.yaml docs/examples/pod.yaml";
    let errors = process::tenure_in(&repository(""), arguments)
        .exits(2)
        .stderr;
    assert_contains(
        &errors,
        &[
            "config.yaml:4:23: sccs[0].userNamespaceLevel: unknown value \"RequirePodlevel\"",
            "config.yaml:7:19: sccs[0].fsGroup.Type: unknown field; did you mean type?",
        ],
    );
}

#[test]
fn mistakes_of_every_sort_are_reported_together_in_the_files_order() {
    let text = "\
certs: {caLifetime: 1d}
grants: [{scc: mien, namespace: shop}]
sccs:
- metadata: {name: mine}
  runAsUser: {type: MustRunAsRange, uidRangeMin: 0}
  seLinuxContext: {type: MustRunAs}
  volume:
ownership: {requestLimit: 2h}";
    let error = Config::parse(&SourceFile::new("f", text.to_owned())).unwrap_err();
    let Mistakes(mistakes) = error.downcast().unwrap();
    let expected = [
        "f:1:21: certs.caLifetime: must be at least 60d",
        "f:2:16: grants[0].scc: there is no SCC",
        "f:5:50: sccs[0].runAsUser.uidRangeMin: has no effect without uidRangeMax",
        "f:7:3: sccs[0].volume: unknown field",
        "f:8:27: ownership.requestLimit: must be from 1s to 1h",
    ];
    assert_eq!(mistakes.len(), expected.len(), "{mistakes:?}");
    for (mistake, expected) in mistakes.iter().zip(expected) {
        assert_contains(&mistake.to_string(), &[expected]);
    }
}

#[test]
fn a_live_scc_may_be_newer_but_an_unknown_level_still_needs_a_user_namespace() {
    let level_after_reading = |level: &str| {
        let scc = json!({
            "metadata": {"name": "newer"},
            "runAsUser": {"type": "RunAsAny", "newer": 1},
            "seLinuxContext": {"type": "RunAsAny"},
            "volumes": ["newer"],
            "newer": true,
            "userNamespaceLevel": level,
        });
        serde_json::from_value::<Scc>(scc)
            .unwrap()
            .spec
            .user_namespace_level
            .unwrap()
    };
    assert_eq!(level_after_reading("AllowHostLevel"), "AllowHostLevel");
    assert_eq!(
        level_after_reading("RequireContainerLevel"),
        "RequirePodLevel"
    );
}

#[test]
fn a_bare_off_and_an_empty_section_mean_what_they_say() {
    let config = crate::webhook::config(
        "newNamespaces: off\ntenancy:\nownership:\n  hive: off\n  # tapms: warn\n  rules:\n",
    );
    assert_eq!(config.new_namespaces.as_str(), "off");
    assert!(
        config
            .ownership
            .rules
            .iter()
            .all(|rule| rule.name.starts_with("tapms-"))
    );
}

#[test]
fn serve_never_falls_back_to_standalone() {
    let output = tenure("serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0", "").exits(2);
    assert_contains(&output.stderr, &["can't find a cluster", "--standalone"]);
}
