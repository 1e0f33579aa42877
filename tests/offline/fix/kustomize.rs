//! `fix` on the files of kustomizations, and beside charts.

use crate::support::process::tenure_in;
use crate::support::*;

/// A repository, so that the search for kustomizations stays inside it.
fn repository_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    write(directory.path(), ".git/HEAD", "");
    for (name, content) in files {
        write(directory.path(), name, content);
    }
    directory
}

fn web(context: Value) -> String {
    deployment("app", "web", container(context)).to_string()
}

fn read(directory: &tempfile::TempDir, name: &str) -> String {
    std::fs::read_to_string(directory.path().join(name)).unwrap()
}

#[test]
fn a_patch_over_a_root_base_is_left() {
    let output = tenure_in(
        &repository("tests/faults"),
        "fix --diff overlay-over-root/prod",
    )
    .exits(1);
    assert_eq!(output.stdout, "");
    assert_contains(
        &output.stderr,
        &[
            "Kustomize patch",
            "tenure fix ./overlay-over-root/prod --component-out DIR",
        ],
    );
}

#[test]
fn a_patch_is_left_wherever_its_kustomization_lies_and_however_it_is_reached() {
    let pinned = web(json!({"runAsUser": 1000}));
    let cases = [
        (
            "app/patches/kustomization.yaml",
            "patches: [{path: p.yaml}]",
        ),
        (
            "app/patches/kustomization.yml",
            "patchesStrategicMerge: [./p.yaml]",
        ),
        ("app/patches/Kustomization", "patches: [p.yaml]"),
        (
            "app/kustomization.yaml",
            "{kind: Component, patches: [{path: patches/p.yaml}]}",
        ),
        (
            "kustomization.yaml",
            "transformers: ['{kind: PatchTransformer, path: app/patches/p.yaml}']",
        ),
        (
            "app/prod/kustomization.yaml",
            "patches: [{path: ../patches/p.yaml}]",
        ),
        (
            "clusters/eu/west/prod/kustomization.yaml",
            "patches: [{path: ../../../../app/patches/p.yaml}]",
        ),
        ("app/kustomization.yaml", "patches: [{path: "),
    ];
    for kustomization in cases {
        let directory = repository_with(&[kustomization, ("app/patches/p.yaml", &pinned)]);
        std::os::unix::fs::symlink("app/patches/p.yaml", directory.path().join("link")).unwrap();
        for (folder, path) in [
            ("", "."),
            ("", "app/patches"),
            ("", "link"),
            ("app/patches", "p.yaml"),
        ] {
            let output = tenure_in(
                &directory.path().join(folder),
                &format!("fix -n app {path}"),
            );
            assert_ne!(output.code, 0);
            assert_contains(&output.stderr, &["input/unsafe-edit", "--component-out"]);
            assert_eq!(
                read(&directory, "app/patches/p.yaml"),
                pinned,
                "{kustomization:?}"
            );
        }
    }
}

#[test]
fn a_sibling_is_found_outside_a_repository() {
    let directory = tempfile::tempdir().unwrap();
    write(
        directory.path(),
        "a/b/c/d/overlays/prod/kustomization.yaml",
        "patches: [{path: ../../shared/p.yaml}]",
    );
    write(
        directory.path(),
        "a/b/c/d/shared/p.yaml",
        web(json!({"runAsUser": 1000})),
    );
    assert_contains(
        &tenure_in(directory.path(), "fix a/b/c/d/shared")
            .exits(1)
            .stderr,
        &["Kustomize patch"],
    );
}

#[test]
fn a_patch_with_no_container_doesnt_pass_with_a_uid() {
    let patch = deployment(
        "app",
        "web",
        json!({"containers": null, "securityContext": {"runAsUser": 1000}}),
    );
    let directory = repository_with(&[
        ("kustomization.yaml", "patches: [{path: p.yaml}]"),
        ("p.yaml", &patch.to_string()),
    ]);
    assert_contains(
        &tenure_in(directory.path(), "fix p.yaml").exits(1).stderr,
        &["runAsUser was left", "Kustomize patch"],
    );
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_base_is_fixed_unless_an_overlay_clashes_with_the_edit() {
    let (pinned, fixed) = (
        web(json!({"runAsUser": 1000})),
        web(json!({"runAsNonRoot": true})),
    );
    let allows_root = web(json!({"runAsNonRoot": false}));
    let claim = json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]});
    let share = json!({"volumes": [{"name": "v", "nfs": {"server": "s", "path": "/"}}]});
    let by_path = r#"[{"op": "replace", "path": "/spec/template/spec/containers/0/securityContext/runAsUser", "value": 7}]"#;
    let cases = [
        (
            "patches: [{path: p.yaml}]",
            web(json!({"runAsUser": 2000})),
            &fixed,
        ),
        (
            "patches: [{path: p.yaml}]",
            allows_root.replace("web", "other"),
            &fixed,
        ),
        ("patches: [{path: p.yaml}]", allows_root.clone(), &pinned),
        (
            "patches: [{path: p.yaml}]",
            web(json!({"runAsUser": 0})),
            &pinned,
        ),
        (
            "patches: [{path: p.yaml}]",
            deployment("app", "web", claim).to_string(),
            &pinned,
        ),
        (
            "patches: [{path: p.yaml}]",
            deployment("app", "web", share).to_string(),
            &pinned,
        ),
        (
            "patches: [{path: p.yaml, target: {kind: Deployment}}]",
            allows_root.replace("web", "any"),
            &pinned,
        ),
        (
            "patchesJson6902: [{path: p.yaml, target: {name: web}}]",
            by_path.to_owned(),
            &pinned,
        ),
        (
            &format!("patches: [{{patch: '{by_path}', target: {{name: w.*}}}}]"),
            String::new(),
            &pinned,
        ),
        (
            "components: [../../component]",
            allows_root.clone(),
            &pinned,
        ),
    ];
    for (overlay, patch, expected) in cases {
        let directory = repository_with(&[
            ("base/kustomization.yaml", "resources: [web.yaml, o.yaml]"),
            ("base/o.yaml", &web(json!({})).replace("web", "other")),
            ("base/web.yaml", &pinned),
            (
                "component/kustomization.yaml",
                "{kind: Component, patches: [{path: p.yaml}]}",
            ),
            ("component/p.yaml", &patch),
            (
                "overlays/prod/kustomization.yaml",
                &format!("resources: [../../base]\n{overlay}"),
            ),
            ("overlays/prod/p.yaml", &patch),
        ]);
        tenure_with_tools(directory.path(), "fix base").exits(i32::from(*expected == pinned));
        assert_eq!(
            read(&directory, "base/web.yaml"),
            *expected,
            "{overlay}: {patch}"
        );
    }
}

/// With no namespace of its own.
fn unplaced(spec: Value) -> String {
    let mut object = deployment("app", "web", spec);
    object["metadata"] = json!({"name": "web"});
    object.to_string()
}

fn pinned_web() -> String {
    unplaced(container(json!({"runAsUser": 999})))
}

const BASE: (&str, &str) = ("base/kustomization.yaml", "resources: [web.yaml]");
const GRANT: &str = "\
apiVersion: tenure.dev/v1alpha1
kind: Grant
metadata: {name: web}
spec: {namespace: shop, podSelector: {matchLabels: {stage: prod}}, allow: {runAsUser: [999]}}
";
const GRANTED: &str = "\
namespace: shop
namePrefix: prod-
labels: [{pairs: {stage: prod}, includeTemplates: true}]
resources: [../base, grant.yaml]
";

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_pod_that_is_admitted_as_it_is_deployed_is_left() {
    for overlay in [GRANTED, "{namespace: kube-system, resources: [../base]}"] {
        let directory = repository_with(&[
            BASE,
            ("base/web.yaml", &pinned_web()),
            ("prod/kustomization.yaml", overlay),
            ("prod/grant.yaml", GRANT),
        ]);
        let fix = |path| tenure_with_tools(directory.path(), &format!("fix {path}"));
        fix(".").exits(0);
        // Alone, these are refused, as they are by `check`.
        for path in ["base", "base/web.yaml"] {
            assert_contains(&fix(path).exits(1).stderr, &["prod deploys it in"]);
        }
        write(
            directory.path(),
            "dev/kustomization.yaml",
            "resources: [../base]",
        );
        assert_contains(
            &fix(".").exits(1).stderr,
            &["tenure fix ./dev --component-out", "1 denied"],
        );
        assert_eq!(read(&directory, "base/web.yaml"), pinned_web());
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_file_loses_what_its_builds_refuse_and_no_more() {
    let granted = GRANT.replace("stage: prod", "app: web");
    let directory = repository_with(&[
        BASE,
        (
            "base/web.yaml",
            &unplaced(json!({"securityContext": {"runAsUser": 999, "fsGroup": 5}})),
        ),
        ("prod/kustomization.yaml", GRANTED),
        ("prod/grant.yaml", &granted),
    ]);
    let output = tenure_with_tools(directory.path(), "fix --diff .").exits(1);
    assert_contains(&output.stderr, &["would remove 1 field"]);
    tenure_with_tools(directory.path(), "fix .").exits(0);
    let kept = unplaced(json!({"securityContext": {"runAsUser": 999}}));
    assert_eq!(read(&directory, "base/web.yaml"), kept);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_file_is_left_if_its_build_is_unknown_or_its_volume_is_elsewhere() {
    let claim = json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]});
    let with_claim = unplaced(merged(claim, container(json!({"runAsUser": 999}))));
    for (overlay, web, code, reason) in [
        (
            "resources: [../base, missing.yaml]",
            pinned_web(),
            2,
            "make it build",
        ),
        (
            "{namespace: shop, resources: [../base]}",
            with_claim,
            1,
            "--namespace=shop",
        ),
    ] {
        let directory = repository_with(&[
            BASE,
            ("base/web.yaml", &web),
            ("prod/kustomization.yaml", overlay),
        ]);
        let output = tenure_with_tools(directory.path(), "fix -n app .").exits(code);
        assert_contains(&output.stderr, &[reason]);
        assert_eq!(read(&directory, "base/web.yaml"), web);
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn what_no_edit_in_place_reaches_fails_and_is_pointed_on() {
    let patch = json!([{"op": "add", "path": "/spec/template/spec/securityContext", "value": {"runAsUser": 9}}]);
    let patching =
        format!("resources: [web.yaml]\npatches: [{{target: {{name: web}}, patch: '{patch}'}}]");
    let directory = repository_with(&[
        BASE,
        ("base/web.yaml", &pinned_web()),
        ("prod/kustomization.yaml", "resources: [../base]"),
        ("inline/kustomization.yaml", &patching),
        ("inline/web.yaml", &unplaced(json!({}))),
        (
            "apps/chart/Chart.yaml",
            "{apiVersion: v2, name: web, version: 1.0.0}",
        ),
        ("apps/chart/templates/web.yaml", &pinned_web()),
        ("apps/web.yaml", &pinned_web()),
    ]);
    for (path, advice) in [
        ("prod", "tenure fix prod --component-out"),
        ("prod/kustomization.yaml", "tenure fix prod --component-out"),
        ("--diff inline", "tenure fix inline --component-out"),
        ("apps", "tenure fix apps/chart --values-out"),
    ] {
        let output = tenure_with_tools(directory.path(), &format!("fix {path}")).exits(1);
        assert_contains(&output.stderr, &[advice, "1 denied"]);
    }
    assert_ne!(read(&directory, "apps/web.yaml"), pinned_web());
    for name in ["base/web.yaml", "apps/chart/templates/web.yaml"] {
        assert_eq!(read(&directory, name), pinned_web());
    }
}

fn flux(spec: Value) -> String {
    let own =
        json!({"path": "./base", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
    let kustomization = object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        "flux-system",
        "web",
    );
    merged(kustomization, json!({"spec": merged(own, spec)})).to_string()
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_field_that_flux_patches_is_left() {
    let pointer = "/spec/template/spec/containers/0/securityContext/runAsUser";
    let web = pinned_web();
    for (operation, has_kustomization) in [("remove", true), ("replace", true), ("replace", false)]
    {
        let patch = json!([{"op": operation, "path": pointer, "value": 7}]).to_string();
        let flux = flux(json!({"patches": [{"target": {"kind": "Deployment"}, "patch": patch}]}));
        let directory = repository_with(&[("base/web.yaml", &web), ("clusters/web.yaml", &flux)]);
        if has_kustomization {
            write(directory.path(), BASE.0, BASE.1);
        }
        tenure_with_tools(directory.path(), "fix .");
        let output = tenure_with_tools(directory.path(), "fix base").exits(1);
        assert_contains(&output.stderr, &["the patch in ./clusters/web.yaml"]);
        assert_eq!(read(&directory, "base/web.yaml"), web);
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_pod_that_flux_deploys_beside_its_grant_is_left() {
    let web = pinned_web();
    let directory = repository_with(&[
        ("base/web.yaml", &web),
        ("base/grant.yaml", &GRANT.replace("stage: prod", "app: web")),
        (
            "clusters/web.yaml",
            &flux(json!({"targetNamespace": "shop"})),
        ),
    ]);
    tenure_with_tools(directory.path(), "fix .").exits(0);
    let output = tenure_with_tools(directory.path(), "fix base").exits(1);
    assert_contains(&output.stderr, &["deploys it in shop"]);
    assert_eq!(read(&directory, "base/web.yaml"), web);
}
