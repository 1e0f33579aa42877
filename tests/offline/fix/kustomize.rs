//! `fix` among kustomizations, whose builds it doesn't see.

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
        &tenure_in(directory.path(), "fix .").exits(1).stderr,
        &["runAsUser was left", "Kustomize patch"],
    );
}

#[test]
fn a_base_is_fixed_unless_an_overlay_clashes_with_the_edit() {
    let (pinned, fixed) = (
        web(json!({"runAsUser": 1000})),
        web(json!({"runAsNonRoot": true})),
    );
    let allows_root = web(json!({"runAsNonRoot": false}));
    let claim = json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]});
    let share = json!({"volumes": [{"name": "v", "nfs": {"server": "s", "path": "/"}}]});
    let by_path = "[{op: replace, path: /spec/template/spec/containers/0/securityContext/runAsUser, value: 7}]";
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
            ("base/kustomization.yaml", "resources: [web.yaml]"),
            ("base/web.yaml", &pinned),
            (
                "component/kustomization.yaml",
                "{kind: Component, patches: [{path: p.yaml}]}",
            ),
            ("component/p.yaml", &patch),
            (
                "overlays/prod/kustomization.yaml",
                &format!("resources: [../../base, .]\n{overlay}"),
            ),
            ("overlays/prod/p.yaml", &patch),
        ]);
        tenure_in(directory.path(), "fix base").exits(i32::from(*expected == pinned));
        assert_eq!(
            read(&directory, "base/web.yaml"),
            *expected,
            "{overlay}: {patch}"
        );
    }
}
