//! `tenure check` and `tenure grant` on folders that Flux's Kustomizations deploy.

use crate::repositories::{DEPLOYMENT, check, folder_with, harmless, places};
use crate::support::*;

const MAKE_PRIVILEGED: &str = "- {op: replace, value: true, \
    path: /spec/template/spec/containers/0/securityContext/privileged}";

fn flux(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}}}\n\
        spec: {{sourceRef: {{kind: GitRepository, name: flux-system}}, {spec}}}\n"
    )
}

/// Each Deployment as `NAMESPACE/NAME ALLOWED`.
fn deployments(report: &Value) -> Vec<String> {
    let describe = |one: &Value| {
        let namespace = text(&one["namespace"]);
        format!("{namespace}/{} {}", text(&one["name"]), one["allowed"])
    };
    let results = items(&report["results"]).iter();
    let deployments = results.filter(|result| result["kind"] == "Deployment");
    let mut all: Vec<String> = deployments.map(describe).collect();
    all.sort();
    all
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_root_is_judged_once_for_each_kustomization_that_deploys_it() {
    let patch = format!("patches: [{{target: {{kind: Deployment}}, patch: '{MAKE_PRIVILEGED}'}}]");
    let kustomizations = [
        flux("a", "path: ./app, targetNamespace: a, namePrefix: a-"),
        flux("b", &format!("path: app, targetNamespace: b, {patch}")),
        flux(
            "c",
            "path: /app, components: [../risky, ../absent], ignoreMissingComponents: true",
        ),
    ];
    let own = "Namespace: own\nnamePrefix: own-\nresources: [../shared/web.yaml]";
    let component = "kind: Component\npatches: [{path: patch.yaml}]";
    let folder = folder_with(&[
        ("clusters/all.yaml", &kustomizations.concat()),
        ("app/kustomization.yaml", own),
        ("shared/web.yaml", &harmless()),
        ("risky/kustomization.yaml", component),
        ("risky/patch.yaml", DEPLOYMENT),
    ]);
    let at = folder.path();
    let report = check(at, ".", 1);
    assert_eq!(
        deployments(&report),
        ["a/a-web true", "b/own-web false", "own/own-web false"]
    );
    assert!(places(&report).contains(&"scc/privileged risky/patch.yaml:10".to_owned()));
    assert_eq!(report["summary"]["notJudged"], json!({}));
    let grants = tenure_with_tools(at, "grant .").exits(0).stdout;
    assert_contains(&grants, &["namespace: b\n", "namespace: own\n"]);
    assert!(!grants.contains("namespace: default"), "{grants}");
    assert_eq!(at.join("app").read_dir().unwrap().count(), 1);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_kustomization_may_patch_another_and_deploy_itself_and_plain_files() {
    let move_to_shop = "patches: [{target: {name: app}, \
        patch: '- {op: add, path: /spec/targetNamespace, value: shop}'}]";
    let label = "commonMetadata: {labels: {tenure.dev/mode: 'off'}, annotations: {a: b}}";
    let namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: quiet}\n---\n";
    let folder = folder_with(&[
        (".git/HEAD", ""),
        (
            "cluster/sync.yaml",
            &flux("sync", &format!("path: ./cluster, {move_to_shop}")),
        ),
        (
            "cluster/app.yaml",
            &(flux("app", "path: ./app")
                + &flux(
                    "quiet",
                    &format!("path: ./quiet, targetNamespace: quiet, {label}"),
                )),
        ),
        ("app/web.yaml", DEPLOYMENT),
        ("app/more/kustomization.yaml", "resources: [more.yaml]"),
        (
            "app/more/more.yaml",
            &harmless().replace("{name: web}", "{name: more}"),
        ),
        ("quiet/all.yaml", &format!("{namespace}{DEPLOYMENT}")),
    ]);
    let report = check(folder.path(), ".", 1);
    assert_eq!(
        deployments(&report),
        ["quiet/web true", "shop/more true", "shop/web false"]
    );
    assert_eq!(places(&report), ["scc/privileged app/web.yaml:10"]);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_kustomization_whose_manifests_may_be_elsewhere_is_reported() {
    let foreign = |name, spec| flux(name, spec).replace("flux-system", "other");
    let kustomizations = [
        foreign("top", "path: ./, targetNamespace: top"),
        foreign("app", "path: ./app, targetNamespace: shop"),
        flux("absent", "path: ./absent"),
    ];
    let folder = folder_with(&[
        ("all.yaml", &kustomizations.concat()),
        ("app/web.yaml", &harmless()),
    ]);
    let report = check(folder.path(), ".", 0);
    assert_eq!(deployments(&report), ["shop/web true"]);
    assert_eq!(report["summary"]["notJudged"], json!({"application": 3}));
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_build_for_flux_reads_nothing_outside_the_repository() {
    let folder = folder_with(&[
        ("outside.yaml", &harmless()),
        ("repository/.git/config", "a=b"),
        (
            "repository/flux.yaml",
            &flux("app", "path: ./app, targetNamespace: shop"),
        ),
    ]);
    let at = folder.path().join("repository");
    let outside = folder.path().join("outside.yaml");
    write(&at, "app/kustomization.yaml", "");
    std::os::unix::fs::symlink(&outside, at.join("app/link")).unwrap();
    let generator = "{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: a}, \
        files: [../../outside.yaml]}";
    for kustomization in [
        "resources: [../../outside.yaml]".to_owned(),
        "resources: [link]".to_owned(),
        format!("resources: ['{}']", outside.display()),
        "configMapGenerator: [{name: a, files: [key=../.git/config]}]".to_owned(),
        format!("generators: ['{generator}']"),
    ] {
        write(&at, "app/kustomization.yaml", kustomization);
        assert_contains(
            &tenure_with_tools(&at, "check .").exits(2).stdout,
            &["Flux's Kustomization app", "outside the repository"],
        );
    }
}
