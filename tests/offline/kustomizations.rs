//! `tenure check` on the files around a Kustomization: its data, and what stands beside it.

use crate::repositories::{DEPLOYMENT, check, folder_with, harmless};
use crate::support::*;

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_file_that_a_kustomization_takes_as_data_is_no_manifest() {
    let kustomization = "\
resources: [web.yaml]
configMapGenerator: [{name: a, files: [template.yaml, key=pod.yaml], envs: [env.yaml]}]
SecretGenerator: [{name: b, files: [secret.yaml]}]
generators: [generator.yaml]
transformers: [settings]
";
    let builtin = |kind: &str, rest: &str| {
        format!("apiVersion: builtin\nkind: {kind}\nmetadata: {{name: c}}\n{rest}")
    };
    let other = DEPLOYMENT.replace("{name: web}", "{name: other}");
    let folder = folder_with(&[
        ("kustomization.yaml", kustomization),
        ("web.yaml", &harmless()),
        ("template.yaml", "apiVersion: v1\nkind: Pod\n{% if a %}"),
        ("pod.yaml", DEPLOYMENT),
        ("env.yaml", "A=apiVersion: a: b\nB=kind: a: b"),
        ("secret.yaml", DEPLOYMENT),
        (
            "generator.yaml",
            &builtin("ConfigMapGenerator", "files: [generated.yaml]"),
        ),
        ("generated.yaml", DEPLOYMENT),
        ("settings/kustomization.yaml", "resources: [patcher.yaml]"),
        (
            "settings/patcher.yaml",
            &builtin("PatchTransformer", "path: patch.yaml\ntarget: {kind: Job}"),
        ),
        ("patch.yaml", &other),
    ]);
    assert_eq!(check(folder.path(), ".", 0)["summary"]["pods"], 1);
    check(folder.path(), ". pod.yaml", 1);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_namespace_or_a_grant_outside_a_root_is_noted_where_it_would_change_the_verdict() {
    let namespace = |name: &str, level: &str| {
        format!(
            "apiVersion: v1\nkind: Namespace\n\
            metadata: {{name: {name}, labels: {{pod-security.kubernetes.io/enforce: {level}}}}}\n"
        )
    };
    let grant = |name: &str, allow: &str| {
        format!(
            "apiVersion: tenure.dev/v1alpha1\nkind: Grant\nmetadata: {{name: {name}}}\n\
            spec: {{namespace: shop, allow: {{{allow}}}}}\n"
        )
    };
    let folder = folder_with(&[
        ("app/kustomization.yaml", "resources: [web.yaml]"),
        ("app/web.yaml", DEPLOYMENT),
        ("grant.yaml", &grant("enough", "privileged: true")),
        ("idle-grant.yaml", &grant("idle", "runAsUser: [7]")),
        ("idle-namespace.yaml", &namespace("other", "baseline")),
        ("namespace.yaml", &namespace("shop", "baseline")),
    ]);
    let notes = |flags: &str, code| {
        let output = tenure_with_tools(folder.path(), &format!("check -n shop . {flags}"));
        let stdout = output.exits(code).stdout;
        let notes = stdout.lines().filter(|line| line.contains("judged alone"));
        notes.map(str::to_owned).collect::<Vec<_>>()
    };
    let only = |notes: Vec<String>, words: &[&str]| {
        assert_eq!(notes.len(), 1, "{notes:?}");
        assert_contains(&notes[0], words);
    };
    // Pod Security refuses the pod with or without the Grant, and so the Namespace changes nothing yet.
    only(
        notes("", 1),
        &["would admit pods of ./app", "--facts ./grant.yaml"],
    );
    only(
        notes("--facts grant.yaml", 0),
        &["would refuse pods of ./app", "--facts ./namespace.yaml"],
    );
    assert_eq!(
        notes("--facts grant.yaml --facts namespace.yaml", 1),
        [""; 0]
    );
    assert_eq!(notes("--require-scc restricted-v2", 1), [""; 0]);

    write(
        folder.path(),
        "kustomization.yaml",
        "resources: [grant.yaml]",
    );
    only(notes("", 1), &["would admit", "save what it renders"]);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_build_that_needs_what_is_off_says_so() {
    let function = "apiVersion: example.com/v1\nkind: Maker\nmetadata:\n  name: a\n  annotations:\n    \
        config.kubernetes.io/function: 'exec: {path: ./make}'";
    let folder = folder_with(&[
        ("helm/kustomization.yaml", "helmCharts: [{name: web}]"),
        ("above/kustomization.yaml", "resources: [../helm]"),
        ("exec/kustomization.yaml", "generators: [maker.yaml]"),
        ("exec/maker.yaml", function),
        ("far/kustomization.yaml", "resources: [../web.yaml]"),
        ("web.yaml", DEPLOYMENT),
    ]);
    for (root, cause) in [
        ("above", "helmCharts, which is off"),
        ("exec", "--enable-alpha-plugins"),
        ("far", "web.yaml)"),
    ] {
        let output = tenure_with_tools(folder.path(), &format!("check {root}"));
        assert_contains(&output.exits(2).stdout, &[cause, "`tenure check -`"]);
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn objects_in_a_file_with_a_kustomizations_name_are_judged_as_objects() {
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n\
        metadata: {name: a}\nspec: {path: ./elsewhere}\n";
    let folder = folder_with(&[
        (
            "kustomization.yaml",
            "resources: [listed/kustomization.yaml]",
        ),
        ("listed/kustomization.yaml", flux),
        (
            "loose/kustomization.yaml",
            &format!("{flux}---\n{}", harmless()),
        ),
    ]);
    let summary = &check(folder.path(), ".", 0)["summary"];
    assert_eq!(summary["objects"], 3);
    assert_eq!(summary["notJudged"], json!({"application": 2}));
}
