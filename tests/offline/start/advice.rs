//! What `check`, `fix` and `grant` advise with `--images`, and whether following it works.

use super::layouts::{ACCOUNTS, ROOT_SERVER};
use super::*;

/// A registry, and a folder to work in.
struct Site {
    registry: Registry,
    folder: tempfile::TempDir,
}

/// A store that only UID 999 can write, in an image that starts as root.
const STORE: &str = "COPY --chmod=755 server /bin/server
RUN install -d -o 999 -g 999 -m 755 /data/db
VOLUME /data/db
CMD [\"server\"]";

impl Site {
    fn new() -> Self {
        Self {
            registry: Registry::start(Auth::None),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn push_for(&self, name: &str, architecture: &str, containerfile: &str) -> String {
        let file = Containerfile::parse(containerfile);
        let config = json!({"config": file.config(), "architecture": architecture});
        let layers = [file.layer(b"\0").gzip()];
        self.registry.push_with(name, config, &layers).reference
    }

    fn push(&self, name: &str, containerfile: &str) -> String {
        self.push_for(name, "amd64", containerfile)
    }

    fn run(&self, words: &str, input: &str) -> Output {
        let mut command = process::tenure_command(self.folder.path());
        command.env("XDG_CACHE_HOME", self.folder.path().join("cache"));
        run(command.args(words.split(' ')), input)
    }
}

fn manifest(image: &str, container: Value) -> String {
    let container = merged(json!({"name": "app", "image": image}), container);
    stream([&deployment(
        "app",
        "web",
        json!({"containers": [container]}),
    )])
}

fn as_999() -> Value {
    json!({"securityContext": {"runAsUser": 999}})
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn root_is_granted_only_with_what_it_needs_to_hand_over() {
    let site = Site::new();
    let image = site.push(
        "web",
        &format!("{ROOT_SERVER}\nCOPY <<END /etc/passwd\n{ACCOUNTS}\nEND"),
    );
    let plain = manifest(&image, json!({}));
    let scc = site.run("grant --images --stock -", &plain).exits(0).stdout;
    let dropped = &read_objects(&scc).unwrap()[0]["requiredDropCapabilities"];
    assert!(
        scc.contains("RunAsAny") && !dropped.to_string().contains("ALL"),
        "{scc}"
    );

    let adding = |names: &[&str]| {
        let capabilities = json!({"drop": ["ALL"], "add": names});
        manifest(
            &image,
            json!({"securityContext": {"capabilities": capabilities}}),
        )
    };
    let refused = site.run("grant --images -", &adding(&[])).exits(1);
    assert_eq!(refused.stdout, "");
    assert_contains(&refused.stderr, &["CHOWN", "SETUID", "run this again"]);
    let as_root = site.run("grant --images -", &plain).exits(0).stdout;
    let checked = site.run("check --images -", &(as_root + &adding(&[])));
    assert_contains(&checked.stdout, &["start/switch-user"]);
    let capable = adding(&["CHOWN", "SETGID", "SETUID"]);
    let grant = site.run("grant --images -", &capable).exits(0).stdout;
    site.run("check --images --deny-warnings -", &(grant + &capable))
        .exits(0);

    // The config may have moved its folders.
    let mounts = json!([{"name": "a", "mountPath": "/etc/server"}]);
    let fields = json!({
        "containers": [{"name": "app", "image": image, "volumeMounts": mounts}],
        "volumes": [{"name": "a", "configMap": {"name": "a"}}],
    });
    let guessed = site.run(
        "grant --images -",
        &stream([&deployment("app", "web", fields)]),
    );
    assert_eq!(guessed.exits(0).stdout, "");
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn a_needed_uid_is_asked_for_and_kept() {
    let site = Site::new();
    let image = site.push("store", STORE);
    let (plain, pinned) = (manifest(&image, json!({})), manifest(&image, as_999()));
    let grant = site.run("grant --images -", &plain).exits(0).stdout;
    assert!(
        grant.contains("999") && !grant.contains("runAsNonRoot"),
        "{grant}"
    );
    let on_openshift = site.run("grant --images --stock -", &plain).exits(1);
    assert_contains(
        &on_openshift.stderr,
        &["set runAsUser: 999", "run this again"],
    );
    assert_contains(
        &site.run("fix --images -", &pinned).exits(1).stdout,
        &["runAsUser"],
    );

    let checked = site.run("check --images -", &pinned).exits(1).stdout;
    assert_contains(
        &checked,
        &["the image needs this UID", "/data/db", "grant --images"],
    );
    for contradiction in ["remove runAsUser", "wider strip", "`tenure grant`"] {
        assert!(!checked.contains(contradiction), "{checked}");
    }
    let misspelt = manifest(&image, merged(as_999(), json!({"command": ["sevrer"]})));
    assert_contains(
        &site.run("check --images -", &misspelt).stdout,
        &["error[start/command]"],
    );

    // It has one fault either way, but not the same one.
    let other = "RUN install -d -o 0 -g 0 -m 775 /store\nVOLUME /store";
    let account = "COPY <<END /etc/passwd\ndb:x:999:999::/:\nEND";
    let image = site.push("both", &format!("{STORE}\n{other}\n{account}"));
    let fixed = site.run("fix --images -", &manifest(&image, as_999()));
    assert_contains(&fixed.exits(1).stdout, &["runAsUser"]);

    // On a new claim it would fail either way, but this one may be 999's.
    let image = site.push("database", &format!("{STORE}\nENV PGDATA=/data/db"));
    let mounts = json!([{"name": "data", "mountPath": "/data/db"}]);
    let own = json!({"name": "app", "image": image, "volumeMounts": mounts, "securityContext": {"runAsUser": 999}});
    let claim = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let stored = pod(
        "app",
        "db",
        json!({"containers": [own], "volumes": [claim]}),
    );
    let mut set = workload("StatefulSet", "app", "db", json!({"containers": [own]}));
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
    for stored in [stored, set] {
        let checked = site.run("check --images -", &stored.to_string()).exits(1);
        assert_contains(&checked.stdout, &["the image needs this UID"]);
        let fixed = site.run("fix --images -n app -", &stored.to_string());
        assert_contains(&fixed.exits(1).stdout, &["runAsUser"]);
    }
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn a_grant_for_an_image_replaces_only_its_own_workloads() {
    let site = Site::new();
    let context = json!({"securityContext": {"capabilities": {"add": ["KILL"]}}});
    let needy = manifest(&site.push("store", STORE), context.clone());
    let modest = manifest(
        &site.push("modest", &format!("{SERVER}CMD [\"server\"]")),
        context,
    );
    // Their pods have the same labels, so at first they are given the same spec.
    let mut twin = read_objects(&modest).unwrap().remove(0);
    twin["metadata"]["name"] = json!("twin");
    let input = stream([&twin]) + &needy;
    let grants = site.run("grant --images -", &input).exits(0).stdout;
    assert_eq!(read_objects(&grants).unwrap().len(), 2, "{grants}");
    site.run("check --images --deny-warnings -", &(grants + &input))
        .exits(0);
}

#[test]
#[cfg_attr(
    any(no_registry, no_helm),
    ignore = "needs docker-registry, Helm and kubectl"
)]
fn charts_and_kustomizations_keep_a_uid_that_the_rendered_image_needs() {
    let site = Site::new();
    let top = site.folder.path();
    let modest = site.push("modest", &format!("{SERVER}CMD [\"server\"]"));
    let needy = site.push("needy", STORE);
    let name = |reference: &str| reference.rsplit_once(':').unwrap().0.to_owned();
    let base = manifest(&modest, as_999());
    write(top, "k/web.yaml", &base);
    write(
        top,
        "chart/Chart.yaml",
        "{apiVersion: v2, name: web, version: 1.0.0}",
    );
    let template = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:
  containers: [{name: app, image: '{{ .Values.image }}', securityContext: {{ toJson .Values.context }} }]";
    write(top, "chart/templates/pod.yaml", template);
    for (image, code) in [(&needy, 1), (&modest, 0)] {
        let images = json!([{"name": name(&modest), "newName": name(image)}]);
        let kustomization = json!({"resources": ["web.yaml"], "images": images});
        write(top, "k/kustomization.yaml", kustomization.to_string());
        let values = json!({"image": image, "context": {"runAsUser": 999}});
        write(top, "chart/values.yaml", values.to_string());
        for (words, file) in [
            ("chart --values-out out.yaml", "out.yaml"),
            ("k --component-out ids", "ids/kustomization.yaml"),
        ] {
            let output = site.run(&format!("fix --images {words}"), "").exits(code);
            let written = std::fs::read_to_string(top.join(file)).unwrap_or_default();
            assert_eq!(
                output.stderr.contains("/data/db"),
                code == 1,
                "{}",
                output.stderr
            );
            assert_eq!(written.contains("runAsUser"), code == 0, "{written}");
        }
    }
    let in_place = site.run("fix --images k", "").exits(1);
    assert_contains(&in_place.stderr, &["replaces its image", "--component-out"]);
    assert_eq!(
        std::fs::read_to_string(top.join("k/web.yaml")).unwrap(),
        base
    );
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn an_image_for_other_nodes_is_no_pass() {
    let site = Site::new();
    let image = site.push_for("arm", "arm64", &format!("{SERVER}CMD [\"server\"]"));
    let with = |fields| {
        let containers = json!({"containers": [{"name": "app", "image": image}]});
        stream([&deployment("app", "web", merged(containers, fields))])
    };
    let among = |values: &[&str]| {
        let expression = json!({"key": "kubernetes.io/arch", "operator": "In", "values": values});
        let required = json!({"nodeSelectorTerms": [{"matchExpressions": [expression]}]});
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
    };
    let cases = [
        ("", json!({}), 2),
        (" --image-platform linux/arm64", json!({}), 0),
        (
            "",
            json!({"nodeSelector": {"kubernetes.io/arch": "arm64"}}),
            0,
        ),
        ("", among(&["arm64"]), 0),
        ("", among(&["arm64", "amd64"]), 2),
    ];
    for (flags, fields, code) in cases {
        site.run(&format!("check --images{flags} -"), &with(fields))
            .exits(code);
    }
    let junit = site.run("check --images --format junit -", &with(json!({})));
    assert_contains(
        &junit.stdout,
        &["errors=\"1\"", "<error message=", "only for"],
    );
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn findings_show_no_password_and_advise_only_what_works() {
    let site = Site::new();
    let plain = format!("{SERVER}COPY a /etc/a\nCMD [\"server\"]");
    let image = site.push("plain", &plain);
    let check = |flags: &str, image: &str, container| {
        let words = format!("check --images --format json{flags} -");
        site.run(&words, &manifest(image, container)).stdout
    };
    let in_one_word = check("", &image, json!({"command": ["PGPASSWORD=hunter2 psql"]}));
    assert!(in_one_word.contains("PGPASSWORD...") && !in_one_word.contains("hunter2"));
    let commands = [
        json!(["sh", "-c", "sudo -S hunter2 psql"]),
        json!(["sh", "-c", "su -phunter2 app -c 'login hunter2'"]),
        json!(["psql", "--password=hunter2"]),
        json!(["db://app:hunter2@db"]),
    ];
    for command in commands {
        let input = manifest(&image, json!({"command": command}));
        let report = site.run("check --images -", &input).stdout;
        assert!(
            report.contains("[start/") && !report.contains("hunter2"),
            "{report}"
        );
    }
    // The namespace's fsGroup is unknown here.
    let mounts = json!([{"name": "a", "mountPath": "/s"}]);
    let fields = json!({
        "containers": [{"name": "app", "image": image, "command": ["/s/run"], "volumeMounts": mounts}],
        "volumes": [{"name": "a", "configMap": {"name": "a", "defaultMode": 0o744}}],
    });
    let closed = site
        .run(
            "check --images -",
            &stream([&deployment("app", "web", fields)]),
        )
        .exits(1);
    assert!(
        closed.stdout.contains("0555") && !closed.stdout.contains("as root"),
        "{}",
        closed.stdout
    );
    let new_file = check("", &image, json!({"command": ["sh", "-c", "date >/etc/b"]}));
    assert!(
        new_file.contains("/dev/null /etc/b") && !new_file.contains("a claim at"),
        "{new_file}"
    );

    let context = json!({"capabilities": {"add": ["NET_BIND_SERVICE"]}});
    let low = || json!({"ports": [{"containerPort": 80}], "securityContext": context});
    let binds = site.push(
        "binds",
        &format!("{plain}\nRUN setcap cap_net_bind_service=+ep /bin/server"),
    );
    assert!(check(" --stock", &image, low()).contains("start/low-port"));
    let capable = check(" --stock", &binds, low());
    assert!(
        capable.contains("results") && !capable.contains("start/"),
        "{capable}"
    );
}
