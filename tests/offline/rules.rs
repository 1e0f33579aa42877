//! A pod that passes and a pod that fails, for each pod security rule.

use tenure::rules::pod_security::checks::{BASELINE, SCC};

use crate::support::*;
use crate::webhook::Webhook;

/// Everything that an SCC can forbid.
const STRICT: &str = "
strip: []
grants: [{scc: strict, namespace: app}]
sccs:
- metadata: {name: strict}
  runAsUser: {type: MustRunAsRange}
  seLinuxContext: {type: MustRunAs}
  fsGroup: {type: MustRunAs}
  supplementalGroups: {type: MustRunAs}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  allowedCapabilities: [CHOWN]
  seccompProfiles: [runtime/default]
  volumes: [emptyDir]
";

fn fixtures() -> Vec<(&'static str, Value, Value)> {
    let on_pod = |field: &str, value: Value| json!({"securityContext": {field: value}});
    let on_container = |field: &str, value: Value| container(json!({field: value}));
    let with = |fields: Value| json!({"containers": [merged(json!({"name": "app", "image": "app"}), fields)]});
    let switch = |rule, field: &str| (rule, json!({field: false}), json!({field: true}));
    let setting = |rule, field, passes, fails| {
        (
            rule,
            on_container(field, passes),
            on_container(field, fails),
        )
    };
    let pod_setting =
        |rule, field, passes, fails| (rule, on_pod(field, passes), on_pod(field, fails));
    vec![
        switch("scc/hostNetwork", "hostNetwork"),
        switch("scc/hostPID", "hostPID"),
        switch("scc/hostIPC", "hostIPC"),
        (
            "scc/hostUsers",
            json!({"hostUsers": false}),
            json!({"hostUsers": true}),
        ),
        (
            "scc/hostPort",
            with(json!({"ports": [{"containerPort": 80}]})),
            with(json!({"ports": [{"containerPort": 80, "hostPort": 80}]})),
        ),
        (
            "scc/volumes",
            json!({"volumes": [{"name": "v"}]}),
            json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}),
        ),
        setting("scc/privileged", "privileged", json!(false), json!(true)),
        setting(
            "scc/runAsUser",
            "runAsUser",
            json!(1_000_659_999),
            json!(1_000_660_000),
        ),
        setting(
            "scc/allowPrivilegeEscalation",
            "allowPrivilegeEscalation",
            json!(false),
            json!(true),
        ),
        setting(
            "scc/readOnlyRootFilesystem",
            "readOnlyRootFilesystem",
            json!(true),
            json!(false),
        ),
        setting(
            "scc/capabilities",
            "capabilities",
            json!({"add": ["CHOWN"]}),
            json!({"add": ["chown"]}),
        ),
        setting(
            "scc/seLinuxOptions",
            "seLinuxOptions",
            json!({"level": "s0:c0,c26"}),
            json!({}),
        ),
        setting(
            "scc/seccompProfile",
            "seccompProfile",
            json!({"type": "RuntimeDefault"}),
            json!({"type": "Unconfined"}),
        ),
        pod_setting(
            "scc/fsGroup",
            "fsGroup",
            json!(1_000_650_000),
            json!(1_000_650_001),
        ),
        pod_setting(
            "scc/supplementalGroups",
            "supplementalGroups",
            json!([1_000_650_001]),
            json!([1_000_650_001, 0]),
        ),
        pod_setting(
            "scc/sysctls",
            "sysctls",
            json!([{"name": "net.ipv4.tcp_rmem"}]),
            json!([{"name": "kernel.msgmax"}]),
        ),
        setting(
            "baseline/appArmorProfile",
            "appArmorProfile",
            json!({"type": "Localhost"}),
            json!({"type": "Unconfined"}),
        ),
        setting(
            "baseline/procMount",
            "procMount",
            json!("Default"),
            json!("Unmasked"),
        ),
        pod_setting(
            "baseline/hostProcess",
            "windowsOptions",
            json!({"hostProcess": false}),
            json!({"hostProcess": true}),
        ),
        (
            "baseline/probeHost",
            with(json!({"livenessProbe": {"httpGet": {"port": 80, "host": ""}}})),
            with(
                json!({"lifecycle": {"preStop": {"tcpSocket": {"port": 80, "host": "example.com"}}}}),
            ),
        ),
    ]
}

#[test]
fn every_rule_has_a_pod_that_passes_and_one_that_fails() {
    let (webhook, fixtures) = (Webhook::new(STRICT, &[]), fixtures());
    for rule in SCC.iter().chain(BASELINE) {
        let (_, passes, fails) = fixtures
            .iter()
            .find(|(id, ..)| *id == rule.rule.id)
            .unwrap_or_else(|| panic!("{} has no fixture", rule.rule.id));
        let scc = if rule.rule.id == "scc/hostUsers" {
            "restricted-v3"
        } else {
            "strict"
        };
        let under = |changes: &Value| {
            merged(
                pod("app", "p", changes.clone()),
                annotations(json!({"openshift.io/required-scc": scc})),
            )
        };
        webhook.create(&under(passes)).silently_admitted();
        assert_contains(
            &webhook.create(&under(fails)).denied(&[rule.rule.id]),
            &[scc, "Fix: "],
        );
    }
}
