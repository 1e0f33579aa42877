//! `tenure check` on whole repositories: charts, Kustomizations, and what can't be judged.

use std::path::Path;

use tempfile::TempDir;

use crate::support::*;

pub const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
      - name: web
        securityContext:
          privileged: true
";
const GRANT: &str = "\
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: scc}
roleRef: {kind: ClusterRole, name: 'system:openshift:scc:privileged'}
subjects: [{kind: ServiceAccount, name: default}]
";
pub const CHART: &str = "apiVersion: v2\nname: shop\nversion: 1.0.0\n";
pub const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n";

pub fn harmless() -> String {
    DEPLOYMENT.replace("true", "false")
}

pub fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        write(folder.path(), name, content);
    }
    folder
}

/// The first finding's rule, file and line, for each object that has one.
pub fn places(report: &Value) -> Vec<String> {
    let place = |result: &Value| {
        let finding = items(&result["findings"]).first()?;
        let source = finding.get("source").unwrap_or(&result["source"]);
        let rule = text(&finding["rule"]);
        Some(format!("{rule} {}:{}", text(source), finding["line"]))
    };
    items(&report["results"]).iter().filter_map(place).collect()
}

pub fn check(at: &Path, words: &str, code: i32) -> Value {
    let words = format!("check --format json {words}");
    tenure_with_tools(at, &words).exits(code).json()
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_chart_is_rendered_with_its_values_and_its_findings_point_at_the_template() {
    let template = DEPLOYMENT.replace("true", "{{ .Values.privileged }}");
    let folder = folder_with(&[
        ("shop/Chart.yaml", CHART),
        ("shop/values.yaml", "privileged: true"),
        ("shop/crds/map.yaml", CONFIG_MAP),
        (
            "shop/templates/web.yaml",
            &format!("{{{{/* A */}}}}\n\n{template}"),
        ),
        ("library/Chart.yaml", &format!("{CHART}type: library")),
        ("safe,\"values\".txt", "privileged: false"),
    ]);
    let at = folder.path();
    let report = check(at, "shop", 1);
    assert_eq!(
        places(&report),
        ["scc/privileged shop/templates/web.yaml:12"]
    );
    assert_eq!(report["summary"]["pods"], 1);
    assert_eq!(report["summary"]["objects"], 2);
    assert_eq!(report["results"][1]["root"], "shop");
    check(at, ". --values safe,\"values\".txt", 0);

    for (format, place) in [
        ("text", "shop/templates/web.yaml:12:11"),
        (
            "short",
            "shop/templates/web.yaml:12:11: error[scc/privileged]",
        ),
        ("github", "file=shop/templates/web.yaml,line=12"),
        ("sarif", "\"uri\": \"shop/templates/web.yaml\""),
        ("junit", "file=\"shop/templates/web.yaml\""),
    ] {
        let output = tenure_with_tools(at, &format!("check shop --format {format}"));
        assert_contains(&output.exits(1).stdout, &[place]);
    }

    // As an archive, and as a packaged subchart.
    let package = ["package", "shop", "--destination", "top/charts"];
    run(process::tool("helm").current_dir(at).args(package), "").exits(0);
    let elsewhere = tempfile::tempdir().unwrap();
    let renamed = elsewhere.path().join("shop.tar.gz");
    std::fs::copy(at.join("top/charts/shop-1.0.0.tgz"), renamed).unwrap();
    assert_eq!(check(elsewhere.path(), ".", 1)["summary"]["pods"], 1);
    write(at, "top/Chart.yaml", CHART.replace("shop", "top"));
    for path in ["top", "top/charts/shop-1.0.0.tgz", "top/charts"] {
        assert_eq!(
            places(&check(at, path, 1)),
            ["scc/privileged top/charts/shop-1.0.0.tgz/shop/templates/web.yaml:12"]
        );
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_chart_is_told_its_namespace_its_version_and_its_platform() {
    let name = "'{{ .Release.Namespace }}-{{ .Capabilities.KubeVersion.Minor }}-\
        {{ .Capabilities.APIVersions.Has \"security.openshift.io/v1\" }}'";
    let folder = folder_with(&[
        ("Chart.yaml", CHART),
        ("templates/map.yaml", &CONFIG_MAP.replace("settings", name)),
    ]);
    for (flags, expected) in [
        ("", "default-34-false"),
        ("-n shop --stock --kube-version 1.31.2", "shop-31-true"),
    ] {
        let report = check(folder.path(), &format!(". {flags}"), 0);
        assert_eq!(report["results"][0]["name"], expected);
    }
    let older = format!("{CHART}kubeVersion: '< 1.33.0-0'");
    write(folder.path(), "Chart.yaml", older);
    let report = check(folder.path(), ".", 0);
    assert_eq!(report["results"][0]["name"], "default-32-false");
    let refused = tenure_with_tools(folder.path(), "check . --kube-version 1.33").exits(2);
    assert_contains(&refused.stdout, &["with --kube-version"]);
    for (allowed, minor) in [(">=1.35.0-0", 35), ("~1.30.3", 30)] {
        let chart = format!("{CHART}kubeVersion: '{allowed}'");
        write(folder.path(), "Chart.yaml", chart);
        let name = &check(folder.path(), ".", 0)["results"][0]["name"];
        assert_eq!(text(name), format!("default-{minor}-false"));
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_failed_render_or_a_missing_tool_is_named_and_stops_nothing_else() {
    let folder = folder_with(&[
        ("chart/Chart.yaml", CHART),
        (
            "chart/templates/a.yaml",
            "containers: {{ fail \"set a password\" }}",
        ),
        ("loop/a/kustomization.yaml", "resources: [../b]"),
        ("loop/b/kustomization.yaml", "resources: [../a]"),
        (
            "leak/kustomization.yaml",
            "secretGenerator: [{name: s, literals: [hunter2]}]",
        ),
        ("web.yaml", DEPLOYMENT),
    ]);
    let output = tenure_with_tools(folder.path(), "check .").exits(2);
    assert_contains(
        &output.stdout,
        &[
            "set a password",
            "chart/Chart.yaml:1",
            "can't be rendered: ./chart/templates/a.yaml:1",
            "cycle",
            "leak/kustomization.yaml",
            "1 denied",
        ],
    );
    assert!(!format!("{output:?}").contains("hunter2"), "{output:?}");

    let mut bare = process::command(process::TENURE);
    bare.current_dir(&folder).env("PATH", "/nonexistent");
    assert_contains(
        &run(bare.args(["check", "."]), "").exits(2).stderr,
        &["takes helm, which is not", "takes kustomize or kubectl"],
    );
    let no_chart = tenure_with_tools(folder.path(), "check web.yaml --values web.yaml");
    assert_contains(&no_chart.exits(2).stderr, &["--values is for charts"]);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn each_overlay_is_judged_alone_and_a_grant_is_named_with_its_file() {
    let folder = folder_with(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", DEPLOYMENT),
        (
            "dev/kustomization.yaml",
            "namespace: shop\nresources: [../base, scc.yaml]",
        ),
        ("dev/scc.yaml", GRANT),
        (
            "prod/kustomization.yaml",
            "namespace: shop\nnamePrefix: p-\nresources: [../base]",
        ),
    ]);
    let at = folder.path();
    let report = check(at, "--stock .", 1);
    assert_eq!(places(&report), ["scc/privileged base/web.yaml:10"]);
    assert_eq!(report["summary"]["pods"], 2);
    let results = items(&report["results"]);
    let dev = results
        .iter()
        .find(|result| result["name"] == "web")
        .unwrap();
    assert_eq!(
        dev["grants"],
        json!([{"scc": "privileged", "by": "RoleBinding shop/scc", "source": "dev/scc.yaml", "line": 1}])
    );
    assert_contains(
        &tenure_with_tools(at, "check --stock dev").exits(0).stdout,
        &[
            "Deployment shop/web of dev needs its grant of privileged",
            "dev/scc.yaml:1",
        ],
    );
    let required = check(at, "--stock dev --require-scc restricted-v2", 1);
    assert_eq!(places(&required), ["scc/privileged base/web.yaml:10"]);
    check(at, "--stock dev --require-scc privileged", 0);
    let typo = tenure_with_tools(at, "check --stock dev --require-scc restricted-2");
    assert_contains(&typo.exits(2).stderr, &["no SCC \"restricted-2\""]);
}

#[test]
fn a_pod_that_merely_gets_a_granted_scc_needs_no_grant() {
    let input = format!(
        "{}---\n{}",
        harmless(),
        GRANT.replace("privileged", "anyuid")
    );
    let words = "check --stock --format json --require-scc restricted-v2 -";
    let report = tenure(words, input).exits(0).json();
    assert_eq!(report["results"][0]["scc"], "anyuid");
    assert_eq!(report["results"][0].get("grants"), None);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_finding_points_at_the_patch_that_causes_it_and_no_patch_is_judged_alone() {
    let two = harmless().replace("      - name", "      - {name: first}\n      - name");
    let component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n\
        patches: [{path: patch.yaml}]";
    let folder = folder_with(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", &two),
        (
            "base/stray.yaml",
            &DEPLOYMENT.replace("{name: web}", "{name: stray}"),
        ),
        (
            "prod/kustomization.yaml",
            "resources: [../base]\npatches: [{path: patch.yaml}]",
        ),
        ("prod/patch.yaml", DEPLOYMENT),
        ("unused/kustomization.yaml", component),
        ("unused/patch.yaml", DEPLOYMENT),
    ]);
    let report = check(folder.path(), ".", 1);
    assert_eq!(
        places(&report),
        [
            "scc/privileged ./base/stray.yaml:10",
            "scc/privileged prod/patch.yaml:10"
        ]
    );
    assert_eq!(
        report["summary"]["notJudged"],
        json!({"unusedComponent": 1})
    );
}

#[test]
fn what_makes_pods_but_cant_be_judged_is_counted_and_alone_is_no_pass() {
    let sealed = "ENC[AES256_GCM,data:AA==,type:str]";
    let cases = [
        (
            "helmRelease",
            "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: a}"
                .to_owned(),
        ),
        (
            "application",
            "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: a}".to_owned(),
        ),
        (
            "encrypted",
            format!("apiVersion: {sealed}\nkind: {sealed}\nsops: {{}}"),
        ),
        (
            "encrypted",
            format!("{{\"data\": \"{sealed}\", \"sops\": {{}}}}"),
        ),
        ("variable", DEPLOYMENT.replace("true", "${PRIVILEGED}")),
    ];
    for (reason, content) in cases {
        let folder = folder_with(&[("a.yaml", &content), ("map.yaml", CONFIG_MAP)]);
        let alone = check(folder.path(), ".", 2);
        assert_eq!(alone["summary"]["notJudged"], json!({reason: 1}));
        assert_eq!(alone["notJudged"][0]["source"], "./a.yaml");

        write(folder.path(), "web.yaml", harmless());
        let beside_a_pod = check(folder.path(), ".", 0);
        assert_eq!(beside_a_pod["summary"]["pods"], 1);
        assert_eq!(beside_a_pod["summary"]["notJudged"], json!({reason: 1}));
    }
}

#[test]
fn a_variable_hides_no_other_finding_and_counts_only_where_a_rule_reads_it() {
    let with_uid = format!("{DEPLOYMENT}          runAsUser: ${{UID}}\n");
    let report = tenure("check --format json -", with_uid).exits(2).json();
    assert_eq!(places(&report), ["scc/privileged -:10"]);
    assert_eq!(report["notJudged"][0]["line"], 11);

    let with_image = format!("{}        image: ${{IMAGE}}\n", harmless());
    let report = tenure("check --format json -", with_image).exits(0).json();
    assert_eq!(report["summary"]["notJudged"], json!({}));
}

#[test]
fn a_variable_counts_wherever_it_stands_in_its_string() {
    for field in [
        "seLinuxOptions: {level: 's0: ${LEVEL}'}",
        "runAsUser: 1 ${UID}",
        "seLinuxOptions: {type: 'a\"${TYPE}'}",
    ] {
        let manifest = format!("{}          {field}\n", DEPLOYMENT.replace("true", "false"));
        let report = tenure("check --format json -", manifest).exits(2).json();
        assert_eq!(report["summary"]["notJudged"], json!({"variable": 1}));
        assert_eq!(report["summary"]["denied"], 0, "{field}");
    }
}

#[test]
fn a_variable_takes_only_its_own_pods_out_of_the_count() {
    let pods_of = |spec: Value, code| {
        let workflow = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow",
            "metadata": {"name": "w"}, "spec": spec});
        let report = tenure("check --format json -", workflow.to_string());
        let summary = &report.exits(code).json()["summary"];
        assert_eq!(summary["notJudged"], json!({"variable": 1}));
        summary["pods"].clone()
    };
    let unknown = json!({"runAsUser": "${UID}"});
    let plain = json!({"container": {}});
    let own = json!({"container": {}, "securityContext": {"runAsNonRoot": true}});
    let with_variable = json!({"container": {"securityContext": unknown}});
    let beside = json!({"templates": [plain, with_variable, plain]});
    assert_eq!(pods_of(beside, 0), 2);
    let inherited = json!({"securityContext": unknown, "templates": [plain, own]});
    assert_eq!(pods_of(inherited, 0), 1);
    let for_all = json!({"hostNetwork": "${HOST}", "templates": [plain, own]});
    assert_eq!(pods_of(for_all, 2), 0);
}

#[test]
fn a_walk_honours_gitignore_and_follows_each_linked_folder_once() {
    let folder = folder_with(&[
        ("repo/.git/HEAD", ""),
        ("repo/.gitignore", "build/\n*.tmp.yaml"),
        ("repo/build/web.yaml", DEPLOYMENT),
        ("repo/app/web.tmp.yaml", DEPLOYMENT),
        ("repo/app/web.yaml", &harmless()),
        ("outside/web.yaml", &harmless()),
        (".gitignore", "*"),
    ]);
    let repo = folder.path().join("repo");
    for (link, target) in [
        ("again", "app"),
        ("app/up", ".."),
        ("one", "../outside"),
        ("two", "../outside"),
        ("gone", "nowhere"),
    ] {
        std::os::unix::fs::symlink(target, repo.join(link)).unwrap();
    }
    let report = check(&repo, ".", 0);
    let sources: Vec<&str> = items(&report["results"])
        .iter()
        .map(|result| text(&result["source"]))
        .collect();
    assert_eq!(sources, ["./app/web.yaml", "./one/web.yaml"]);
    assert_eq!(
        report["summary"]["notJudged"],
        json!({"danglingLink": 1, "ignored": 2})
    );
    check(&repo, "app", 0);
    check(&repo, "build", 1);
}

#[test]
fn the_config_is_found_up_to_the_top_of_the_repository() {
    let config = "grants: [{scc: privileged, namespace: default}]";
    let folder = folder_with(&[
        (".tenure.yaml", config),
        ("repo/.git/HEAD", ""),
        ("repo/app/web.yaml", DEPLOYMENT),
    ]);
    let app = folder.path().join("repo/app");
    tenure_in(&app, "check .").exits(1);
    write(folder.path(), "repo/.tenure.yaml", config);
    assert_contains(
        &tenure_in(&app, "check .").exits(0).stdout,
        &["used the config file", "from Tenure's config"],
    );
}

#[test]
fn gitignore_hides_no_tracked_file_no_named_folder_and_no_links_target() {
    let folder = folder_with(&[
        (".gitignore", "build/\nout/*\n.cache/"),
        ("app/web.yaml", &harmless()),
        ("app/build/web.yaml", DEPLOYMENT),
        ("out/web.yaml", DEPLOYMENT),
        (".cache/up/web.yaml", DEPLOYMENT),
    ]);
    let at = folder.path();
    let git =
        |words: &[&str]| run(process::command("git").current_dir(at).args(words), "").exits(0);
    git(&["init", "--quiet"]);
    check(at, ".", 0);
    check(at, "app out", 1);

    git(&["add", "--force", "app/build/web.yaml"]);
    for path in [".", "app"] {
        check(at, path, 1);
    }
    let mut as_stranger = process::command(process::TENURE);
    as_stranger.env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    run(as_stranger.current_dir(at).args(["check", "."]), "").exits(1);
    check(at, ". --exclude build", 0);

    std::os::unix::fs::symlink("../.cache/up", at.join("app/up")).unwrap();
    check(at, ". --exclude build", 1);
}

#[test]
fn an_ignored_file_is_judged_if_any_repository_tracks_it_and_reported_if_none_can_say() {
    let folder = folder_with(&[
        ("web.yaml", &harmless()),
        ("inner/.gitignore", "build/"),
        ("inner/build/web.yaml", DEPLOYMENT),
        ("inner/build/package.json", "{}"),
    ]);
    let (top, inner) = (folder.path(), &folder.path().join("inner"));
    let git = |at: &Path, words: &str| {
        run(
            process::command("git")
                .current_dir(at)
                .args(words.split(' ')),
            "",
        )
        .exits(0)
    };
    let not_judged = |words| check(top, words, 0)["summary"]["notJudged"].take();
    assert_eq!(not_judged("."), json!({"ignored": 1}));
    assert_eq!(not_judged(". --exclude build"), json!({}));
    git(inner, "init --quiet");
    assert_eq!(not_judged("."), json!({}));

    git(inner, "add --force build/web.yaml");
    check(top, ".", 1);
    git(top, "init --quiet");
    check(top, ".", 1);

    let mut without_git = process::command(process::TENURE);
    without_git.env("PATH", top.join("absent")).current_dir(top);
    assert_contains(
        &run(without_git.args(["check", "."]), "").exits(0).stdout,
        &["whether it is tracked: ./inner/build/web.yaml"],
    );
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_template_that_renders_nothing_is_reported() {
    let optional = ["{{- if .Values.agent }}\n", DEPLOYMENT, "\n{{- end }}"].concat();
    let folder = folder_with(&[
        ("chart/Chart.yaml", CHART),
        ("chart/templates/web.yaml", &harmless()),
        ("chart/templates/agent.yaml", &optional),
        ("chart/templates/_pod.tpl", "{{/* containers: */}}"),
        ("on.yaml", "agent: true"),
    ]);
    let not_judged = |words, code| check(folder.path(), words, code)["summary"]["notJudged"].take();
    assert_eq!(not_judged("chart", 0), json!({"disabledTemplate": 1}));
    assert_eq!(not_judged("chart --values on.yaml", 1), json!({}));
}

#[test]
fn pods_in_another_language_are_reported_and_alone_are_no_pass() {
    let terraform = "resource \"kubernetes_pod_v1\" \"web\" {\n  spec {\n    container {\n";
    let helmfile = "releases:\n- {name: web, chart: shop/web}\n";
    for (name, content, reason) in [
        ("web.yaml.j2", DEPLOYMENT, "generator"),
        ("web.jsonnet", "base { containers+: [web] }", "generator"),
        ("main.tf", terraform, "generator"),
        ("helmfile.yaml", helmfile, "helmRelease"),
        ("helmfile.d/web.yaml.gotmpl", helmfile, "helmRelease"),
    ] {
        let folder = folder_with(&[
            (name, content),
            ("settings.yaml", CONFIG_MAP),
            ("motd.j2", "Our containers run on {{ host }}."),
        ]);
        let not_judged = |code| check(folder.path(), ".", code)["summary"]["notJudged"].take();
        assert_eq!(not_judged(2), json!({reason: 1}), "{name}");
        write(folder.path(), "api.yaml", harmless());
        assert_eq!(not_judged(0), json!({reason: 1}), "{name}");
    }
}

#[test]
fn a_pod_in_a_string_is_reported() {
    let inner = pod("app", "job", privileged());
    let block = "spec:\n  containers:\n  - {name: job, image: job}\n";
    let step = json!({"name": "apply", "resource": {"action": "create", "manifest": block}});
    let holder = |version: &str, kind: &str, rest: Value| {
        let head = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "holder"}});
        merged(head, rest).to_string()
    };
    let config_map = |rest| holder("v1", "ConfigMap", rest);
    let copy = json!({"kubectl.kubernetes.io/last-applied-configuration": inner.to_string()});
    let workflow = json!({"spec": {"templates": [step]}});
    for (manifest, count) in [
        (config_map(json!({"data": {"pod.yaml": block}})), json!(1)),
        (
            config_map(json!({"data": {"a/b": inner.to_string()}})),
            json!(1),
        ),
        (
            holder("argoproj.io/v1alpha1", "Workflow", workflow),
            json!(1),
        ),
        (
            config_map(json!({"metadata": {"annotations": copy}})),
            Value::Null,
        ),
        (
            config_map(json!({"data": {"a": "Most containers have an image."}})),
            Value::Null,
        ),
    ] {
        let folder = folder_with(&[("holder.json", &manifest)]);
        let report = check(folder.path(), ".", 0);
        assert_eq!(
            report["summary"]["notJudged"]["inText"], count,
            "{manifest}"
        );
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn values_from_a_pipe_reach_every_chart() {
    let template = DEPLOYMENT.replace("true", "{{ .Values.privileged | default false }}");
    let folder = folder_with(&[
        ("a/Chart.yaml", CHART),
        ("a/templates/web.yaml", &template),
        ("b/Chart.yaml", CHART),
        ("b/templates/web.yaml", &template),
    ]);
    for name in ["-", "/dev/stdin"] {
        let mut tenure = process::tenure_command(folder.path());
        let output = run(
            tenure.args(["check", ".", "--values", name]),
            "privileged: true",
        );
        assert_contains(&output.exits(1).stdout, &["2 denied"]);
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_subchart_that_nothing_renders_is_reported_or_judged_alone() {
    let dependency = "dependencies: [{name: agent, version: 1.0.0, condition: agent.enabled}]";
    let folder = folder_with(&[
        ("Chart.yaml", &format!("{CHART}{dependency}")),
        ("values.yaml", "agent: {enabled: false}"),
        ("templates/web.yaml", &harmless()),
        ("charts/agent/Chart.yaml", &CHART.replace("shop", "agent")),
        ("charts/agent/templates/web.yaml", DEPLOYMENT),
    ]);
    let at = folder.path();
    let report = check(at, ".", 0);
    assert_eq!(
        report["summary"]["notJudged"],
        json!({"disabledSubchart": 1})
    );
    assert_eq!(check(at, "./ ./charts/agent", 1)["summary"]["denied"], 1);
    write(at, "Chart.yaml", format!("{CHART}type: library"));
    check(at, ".", 1);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn no_tools_error_shows_a_secret() {
    let schema = r#"{"properties": {"password": {"pattern": "^[a-z]+$"}}}"#;
    let patch = "patches:\n- target: {kind: Secret}\n  patch: |-\n    - op: add\n     path: /stringData/a\n      value: HUNTER2";
    let folder = folder_with(&[
        ("schema/Chart.yaml", CHART),
        ("schema/values.schema.json", schema),
        ("schema/values.yaml", "password: HUNTER2"),
        ("anchor/Chart.yaml", CHART),
        ("anchor/values.yaml", "password: *HUNTER2"),
        ("patch/kustomization.yaml", patch),
        (
            "env/kustomization.yaml",
            "secretGenerator: [{name: s, envs: [a.env]}]",
        ),
    ]);
    write(folder.path(), "env/a.env", b"A=HUNTER2\xff");
    let output = tenure_with_tools(folder.path(), "check .").exits(2);
    assert_contains(&output.stdout, &["4 documents unreadable", "/password"]);
    let all = format!("{output:?}");
    assert!(
        !all.contains("HUNTER2") && !all.contains("72 85 78"),
        "{all}"
    );
}
