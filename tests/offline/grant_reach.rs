//! Which releases and overlays a printed Grant is for.

use crate::repositories::folder_with;
use crate::support::*;

const INSTANCE: &str = "app.kubernetes.io/instance";
const BOUND: &str = "only for a release named release-name";

/// A Deployment that needs a Grant.
fn pinned(name: &str, account: &str, labels: &Value) -> Value {
    let spec = json!({"serviceAccountName": account, "securityContext": {"runAsUser": 999}});
    let mut object = deployment("shop", name, spec);
    object["spec"]["selector"] = json!({"matchLabels": labels});
    object["spec"]["template"]["metadata"] = json!({"labels": labels});
    object
}

fn is_admitted(grants: &str, object: &Value, release: &str) -> bool {
    let object = object.to_string().replace("release-name", release);
    tenure("check -", format!("{grants}---\n{object}")).code == 0
}

#[test]
fn a_grant_does_without_helms_placeholder_where_the_rest_picks_out_the_pods() {
    let labels = json!({INSTANCE: "release-name", "app": "web"});
    for account in ["default", "release-name-web"] {
        let web = pinned("release-name-web", account, &labels);
        let more_labels = merged(labels.clone(), json!({"role": "jobs"}));
        let neighbour = pinned("release-name-jobs", "default", &more_labels);
        let mut harmless = neighbour.clone();
        harmless["spec"]["template"]["spec"]["securityContext"] = json!({});
        let output = tenure("grant -", stream(&[web.clone(), harmless])).exits(0);
        assert!(!output.stderr.contains(BOUND));
        for release in ["release-name", "shop"] {
            assert!(is_admitted(&output.stdout, &web, release));
            assert!(!is_admitted(&output.stdout, &neighbour, release));
        }
    }
}

#[test]
fn a_grant_that_needs_the_placeholder_says_so_in_every_format() {
    let only = |labels: Value| vec![pinned("release-name-web", "default", &labels)];
    let twin = |name| pinned(name, name, &json!({"app": "web", INSTANCE: name}));
    let cases = [
        ("", only(json!({INSTANCE: "release-name"}))),
        ("", only(json!({"app": "RELEASE-NAME", "heritage": "Helm"}))),
        ("--format json", only(json!({"release-name-client": "a"}))),
        ("", vec![twin("release-name-a"), twin("release-name-b")]),
        ("--stock", vec![twin("release-name-a")]),
    ];
    for (flags, objects) in cases {
        let output = tenure(&format!("grant {flags} -"), stream(&objects)).exits(0);
        assert_contains(&output.stdout, &[BOUND, "--release-name"]);
        assert_contains(&output.stderr, &[BOUND]);
    }
    // An SCC's binding goes by the account alone.
    let output = tenure(
        "grant --stock -",
        stream(&only(json!({"a": "release-name"}))),
    );
    assert!(!output.exits(0).stdout.contains(BOUND));
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_chart_is_rendered_under_the_name_of_its_release() {
    let name = "{{ .Release.Name }}";
    let web = pinned(name, name, &json!({INSTANCE: name})).to_string();
    let folder = folder_with(&[
        (
            "chart/Chart.yaml",
            "{apiVersion: v2, name: web, version: 1.0.0}",
        ),
        ("chart/templates/web.yaml", &web),
    ]);
    let at = folder.path();
    for (own, other) in [("", "--release-name a"), ("--release-name a", "")] {
        let output = tenure_with_tools(at, &format!("grant chart {own}")).exits(0);
        assert_eq!(output.stdout.contains("release-name"), own.is_empty());
        write(at, "grants.yaml", output.stdout);
        tenure_with_tools(at, &format!("check chart --facts grants.yaml {own}")).exits(0);
        tenure_with_tools(at, &format!("check chart --facts grants.yaml {other}")).exits(1);
    }
    tenure_with_tools(at, "grant chart --release-name=--help").exits(2);
    tenure("grant - --release-name a", web).exits(2);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn each_grant_names_its_overlays_and_warns_of_the_others() {
    let patch = json!([{"op": "add", "path": "/spec/template/spec/hostPID", "value": true}]);
    let dev =
        format!("resources: [../base]\npatches: [{{target: {{name: web}}, patch: '{patch}'}}]");
    let web = pinned("web", "default", &json!({"app": "web"}));
    let folder = folder_with(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", &web.to_string()),
        ("dev/kustomization.yaml", &dev),
        ("prod/kustomization.yaml", "resources: [../base]"),
        ("test/kustomization.yaml", "resources: [../base]"),
    ]);
    let output = tenure_with_tools(folder.path(), "grant .").exits(0);
    let grant = |has_host_pid| {
        let mut all = output.stdout.split("---\n").skip(1);
        all.find(|text| text.contains("hostPID") == has_host_pid)
            .unwrap()
    };
    assert_contains(
        grant(true),
        &["Needed by ./dev.", "not for ./prod", "./test"],
    );
    assert_contains(grant(false), &["Needed by ./prod, ./test."]);
    assert_contains(&output.stderr, &["not for ./prod"]);

    let output = tenure_with_tools(folder.path(), "grant --stock prod").exits(0);
    assert_contains(&output.stdout, &["namePrefix"]);
    assert_contains(&output.stderr, &["namePrefix"]);
}
