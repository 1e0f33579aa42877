//! Whether an admitted pod will start. `tests/node/starts.rs` holds these rules against a real runtime.

mod advice;
mod layouts;

use std::sync::Arc;

use tenure::engine::{Offline, predict_start};
use tenure::model::image::{Image, ImageResult};
use tenure::object::{Item, Kind, Object};
use tenure::rules::start::Images;
use tenure::settings::{Origin, Settings};

use crate::support::containerfile::Containerfile;
use crate::support::registry::{Auth, Registry};
use crate::support::*;
use crate::webhook::config;

/// The severity and the rule of each finding about a pod with one container, `app`.
pub fn findings(config_text: &str, containerfile: &str, fields: Value) -> Vec<String> {
    let image = Containerfile::parse(containerfile).image();
    findings_with(config_text, Ok(Arc::new(image)), fields)
}

fn findings_with(config_text: &str, image: ImageResult, mut fields: Value) -> Vec<String> {
    let container = json!({"name": "app", "image": "app"});
    let own = fields.as_object_mut().unwrap().remove("container");
    fields["containers"] = json!([merged(container, own.unwrap_or(json!({})))]);
    let pod = merged(pod("app", "web", fields), labels(json!({"app": "web"}))).to_string();
    let settings = Settings::resolve(config(config_text), Origin::Cluster);
    let mut offline = Offline::new(settings, jiff::Timestamp::now);
    let namespace = merged(app_namespace(), mode("enforce")).to_string();
    let namespace = Object::parse(Kind::NAMESPACE, &namespace).unwrap();
    offline.add(Item::new(Kind::NAMESPACE, &namespace)).unwrap();
    let judged = usize::from(image.is_ok());
    let images = Images::from([("app".to_owned(), image)]);
    let pod = Object::parse(Kind::POD, &pod).unwrap();
    let item = Item::new(Kind::POD, &pod);
    let start = predict_start(
        item,
        &offline.namespace("app"),
        &offline.facts,
        Some(&images),
    )
    .unwrap();
    assert_eq!(start.pods, judged, "no SCC admits it");
    let severity = |is_error| if is_error { "error" } else { "warning" };
    (start.findings.iter())
        .map(|finding| format!("{} {}", severity(finding.is_error()), finding.rule))
        .collect()
}

/// The example of `start/unread-image`.
pub fn log_in_late() {
    let refused = findings_with("", Err("401 Unauthorized".to_owned()), json!({}));
    assert_eq!(refused, ["warning start/unread-image"]);
    assert_eq!(
        findings("", &format!("{SERVER}CMD [\"server\"]"), json!({})),
        NOTHING
    );
}

const SERVER: &str = "COPY --chmod=755 server /bin/server\nCOPY --chmod=755 sh /bin/sh\n";
const UNWRITABLE: &[&str] = &["warning start/unwritable"];
const COMMAND: &[&str] = &["error start/command"];
const DOUBT: &[&str] = &["warning start/command"];
const NOTHING: &[&str] = &[];

#[test]
fn the_command_is_found_as_the_kubelet_and_the_runtime_would() {
    let image = "COPY --chmod=755 server /usr/bin/server
COPY --chmod=644 server /usr/local/bin/server
COPY --chmod=755 server /opt/tool
COPY --chmod=755 sh /usr/bin/sh
RUN ln -s usr/bin /bin
RUN ln -s /plugins/new/run /usr/bin/plugin
RUN install -d -o 1000 -g 1000 -m 700 /home/app
RUN install -d -o 0 -g 0 -m 755 /home/app/src
COPY --chmod=755 server /home/app/src/own
CMD [\"server\"]";
    let variable = |name, value| json!([{"name": name, "value": value}]);
    let from_secret =
        json!([{"name": "X", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}]);
    let from_map = json!([{"configMapRef": {"name": "a"}}]);
    let mount = |name, path| json!([{"name": name, "mountPath": path}]);
    let cases = [
        (json!({}), NOTHING),
        (json!({"args": ["tool"]}), COMMAND),
        (
            json!({"args": ["tool"], "env": variable("PATH", "/opt")}),
            NOTHING,
        ),
        // The image's own PATH is not there to be expanded.
        (json!({"env": variable("PATH", "/opt:$(PATH)")}), COMMAND),
        (
            json!({"command": ["$(X)/tool"], "env": variable("X", "/opt")}),
            NOTHING,
        ),
        (
            json!({"command": ["$$(X)/tool"], "env": variable("X", "/opt")}),
            COMMAND,
        ),
        (json!({"command": ["$(X)/tool"]}), COMMAND),
        (
            json!({"command": ["$(X)/tool"], "env": from_secret}),
            NOTHING,
        ),
        (
            json!({"command": ["$(X)/tool"], "envFrom": from_map}),
            NOTHING,
        ),
        (json!({"command": ["tool"], "envFrom": from_map}), DOUBT),
        (
            json!({"command": ["/usr/bin/new"], "volumeMounts": mount("empty", "/bin")}),
            NOTHING,
        ),
        (
            json!({"command": ["plugin"], "volumeMounts": mount("empty", "/plugins/new")}),
            NOTHING,
        ),
        (
            json!({"command": ["/other/x"], "volumeMounts": mount("empty", "/other/y")}),
            COMMAND,
        ),
        (
            json!({"command": ["/s/run"], "volumeMounts": mount("map", "/s")}),
            COMMAND,
        ),
        (
            json!({"command": ["/s/run"], "volumeMounts": mount("scripts", "/s")}),
            NOTHING,
        ),
        (json!({"workingDir": "/home/app"}), NOTHING),
        (json!({"workingDir": "/new"}), NOTHING),
        (json!({"command": ["sh", "-c", "exec /gone --fast"]}), DOUBT),
        (json!({"command": ["sh", "-c", "/gone || true"]}), NOTHING),
        (json!({"command": ["sh", "-c", "/opt/$NAME"]}), NOTHING),
        (json!({"command": ["sh", "/gone.sh"]}), DOUBT),
        (json!({"workingDir": "/opt/tool"}), COMMAND),
        (
            json!({"workingDir": "/home/app/src", "command": ["./own"]}),
            NOTHING,
        ),
        (json!({"command": ["/home/app/src/own"]}), COMMAND),
    ];
    let volumes = json!([
        {"name": "empty", "emptyDir": {}},
        {"name": "map", "configMap": {"name": "a"}},
        {"name": "scripts", "configMap": {"name": "a", "defaultMode": 0o555}},
    ]);
    for (container, expected) in cases {
        let fields = json!({"container": container, "volumes": volumes});
        assert_eq!(findings("", image, fields), expected, "{container}");
    }
}

#[test]
fn a_missing_command_is_no_error_if_the_node_may_bring_it() {
    let image = "CMD [\"nvidia-smi\"]";
    let with_gpu = json!({"container": {"resources": {"limits": {"nvidia.com/gpu": 1}}}});
    assert_eq!(findings("", image, json!({})), COMMAND);
    for fields in [with_gpu, json!({"runtimeClassName": "nvidia"})] {
        assert_eq!(findings("", image, fields), DOUBT);
    }
}

#[test]
fn a_program_needs_its_loader() {
    let image = |present| {
        let image = Image::builder()
            .program("/server", 0, 0, 0o755)
            .program(present, 0, 0, 0o755);
        let image = image
            .loader("/server", "/lib64/ld-linux-x86-64.so.2")
            .symlink("/lib64", "usr/lib64");
        findings_with(
            "",
            Ok(Arc::new(image.entrypoint(&["/server"]).build())),
            json!({}),
        )
    };
    assert_eq!(image("/usr/lib64/ld-linux-x86-64.so.2"), NOTHING);
    assert_eq!(image("/lib/ld-musl-x86_64.so.1"), COMMAND);
}

#[test]
fn a_folder_is_warned_of_only_if_something_shows_that_it_is_written() {
    let owned = |path: &str| format!("RUN install -d -o 1000 -g 1000 -m 755 {path}\n");
    let roots = |path: &str| format!("RUN install -d -o 0 -g 0 -m 755 {path}\n");
    let as_app = |path: &str| owned(path) + "USER app\n";
    let volume = as_app("/srv/x") + "VOLUME /srv/x\n";
    let mounted = |path| json!({"volumeMounts": [{"name": "empty", "mountPath": path}]});
    let cases = [
        (as_app("/srv/anything"), json!({}), UNWRITABLE),
        (
            as_app("/var/lib/app") + "COPY seed /var/lib/app/seed\n",
            json!({}),
            UNWRITABLE,
        ),
        (
            as_app("/home/app /etc/app /opt/plugins"),
            json!({}),
            NOTHING,
        ),
        (
            as_app("/app /app/data") + "COPY list /app/data/list\n",
            json!({}),
            NOTHING,
        ),
        (roots("/var/cache/server"), json!({}), UNWRITABLE),
        (roots("/var/cache/apt /var/lib/misc"), json!({}), NOTHING),
        (
            roots("/var/cache/server") + "USER app\n",
            json!({}),
            NOTHING,
        ),
        // As MySQL's image has it.
        (
            owned("/var/lib/server /var/lib/server-files") + "VOLUME /var/lib/server\n",
            mounted("/var/lib/server"),
            NOTHING,
        ),
        (
            roots("/etc/server") + "VOLUME /etc/server\n",
            json!({}),
            NOTHING,
        ),
        (
            roots("/srv/x"),
            json!({"args": ["server", "--data-dir", "/srv/x"]}),
            UNWRITABLE,
        ),
        (volume.clone(), mounted("/tmp"), UNWRITABLE),
        (volume.clone(), mounted("/srv/x"), NOTHING),
        (volume.clone(), mounted("/srv"), UNWRITABLE),
        (as_app("/srv/x"), mounted("/srv"), NOTHING),
        (
            volume.clone(),
            json!({"command": ["sh", "-c", "sleep 9"]}),
            NOTHING,
        ),
        (
            volume.clone(),
            json!({"command": ["sh", "-c", "sleep 9; exec server"]}),
            UNWRITABLE,
        ),
        (
            volume.clone(),
            merged(mounted("/mnt"), json!({"args": ["server", "--dir=/mnt"]})),
            NOTHING,
        ),
        (
            String::new(),
            json!({"command": ["sh", "-c", "date >/started && server"]}),
            UNWRITABLE,
        ),
        (
            String::new(),
            json!({"command": ["sh", "-c", "date >/started; server"]}),
            NOTHING,
        ),
        (
            String::new(),
            merged(
                mounted("/a"),
                json!({"command": ["sh", "-c", "mkdir /a/b"]}),
            ),
            NOTHING,
        ),
    ];
    for (steps, container, expected) in cases {
        let image = format!("{SERVER}{steps}CMD [\"server\"]");
        let fields =
            json!({"container": container, "volumes": [{"name": "empty", "emptyDir": {}}]});
        assert_eq!(findings("", &image, fields), expected, "{steps}{container}");
    }
}

#[test]
fn the_groups_are_those_of_the_pod_and_of_the_image() {
    let image = "COPY --chown=0:50 --chmod=750 server /bin/server\nUSER 1000\nCMD [\"server\"]";
    let granted = |allow| {
        format!(
            "grants: [{{allow: {allow}, namespace: app, podSelector: {{matchLabels: {{app: web}}}}}}]"
        )
    };
    let context = |context| json!({"securityContext": context});
    let strict = json!({"runAsUser": 1000, "supplementalGroupsPolicy": "Strict"});
    let cases = [
        (String::new(), json!({}), COMMAND),
        (
            String::new(),
            context(json!({"supplementalGroups": [50]})),
            NOTHING,
        ),
        (String::new(), context(json!({"runAsGroup": 50})), NOTHING),
        // It is stripped.
        (String::new(), context(json!({"fsGroup": 50})), COMMAND),
        (
            granted("{fsGroup: [50]}"),
            context(json!({"fsGroup": 50})),
            NOTHING,
        ),
        (granted("{unset: [runAsUser]}"), json!({}), NOTHING),
        (granted("{runAsUser: [1000]}"), context(strict), COMMAND),
        (
            String::new(),
            json!({"hostUsers": false, "securityContext": {"runAsUser": 1000}}),
            NOTHING,
        ),
    ];
    for (config, fields, expected) in cases {
        assert_eq!(
            findings(&config, image, fields.clone()),
            expected,
            "{config} {fields}"
        );
    }
}

#[test]
fn a_guarded_script_fails_only_as_root_without_capabilities() {
    let image = "COPY --chmod=755 sh /bin/sh
COPY --chmod=755 <<END /start
#!/bin/sh -e
if [ \"$(id -u)\" = 0 ]; then chown app /data; exec gosu app server; fi
END
CMD [\"/start\"]";
    let as_root = |unset| {
        let allow = format!("{{runAsNonRoot: false, unset: {unset}}}");
        let config = format!(
            "grants: [{{allow: {allow}, namespace: app, podSelector: {{matchLabels: {{app: web}}}}}}]"
        );
        findings(&config, image, json!({}))
    };
    assert_eq!(findings("", image, json!({})), NOTHING);
    assert_eq!(
        as_root("[runAsUser]"),
        ["warning start/chown", "warning start/switch-user"]
    );
    assert_eq!(as_root("[runAsUser, capabilities]"), NOTHING);
}

#[test]
fn a_test_of_the_user_guards_only_what_it_can_skip() {
    let chown = &["warning start/chown"][..];
    let cases = [
        ("id -u\nchown app /data", chown),
        (
            "if [ $(id -u) = 0 ]; then exec gosu app $0; fi\nchown app /data",
            chown,
        ),
        (
            "if [ $(id -u) = 0 ]; then exec gosu app $0; fi\ntouch /started",
            UNWRITABLE,
        ),
        (
            "if [ $(id -u) != 0 ]; then exec server; fi\nchown app /data",
            NOTHING,
        ),
        ("me=$(id -u)\nchown $me /data", NOTHING),
    ];
    for (script, expected) in cases {
        let start = format!("COPY --chmod=755 <<END /start\n#!/bin/sh -e\n{script}\nEND");
        let image = format!("{SERVER}{start}\nCMD [\"/start\"]");
        assert_eq!(findings("", &image, json!({})), expected, "{script}");
    }
}

/// The rules that `check` reports for a Deployment's pods.
fn checked(arguments: &str, before: &[Value], fields: &Value) -> Vec<String> {
    let workload = deployment("app", "web", fields.clone());
    let input = stream(before.iter().chain([&workload]));
    let report = tenure(&format!("check --format json {arguments} -"), input)
        .exits(0)
        .json();
    let all = items(&report["results"])
        .iter()
        .flat_map(|result| items(&result["findings"]));
    let rules = all.map(|finding| text(&finding["rule"]).to_owned());
    rules.filter(|rule| rule.starts_with("start/")).collect()
}

#[test]
fn a_low_port_is_warned_of_only_where_it_cannot_be_opened() {
    let on = |port: u16, context: Value| {
        let ports = json!([{"containerPort": 8080}, {"containerPort": port}]);
        json!({"containers": [{"name": "app", "image": "app", "ports": ports, "securityContext": context}]})
    };
    let opened_from = |first: &str| {
        let sysctls = json!([{"name": "net.ipv4.ip_unprivileged_port_start", "value": first}]);
        merged(
            on(80, json!({})),
            json!({"securityContext": {"sysctls": sysctls}}),
        )
    };
    let low = &["start/low-port"][..];
    let cases = [
        ("--stock", on(1023, json!({})), low),
        ("--stock", on(1024, json!({})), NOTHING),
        ("", on(80, json!({})), NOTHING),
        (
            "--stock",
            on(80, json!({"capabilities": {"add": ["NET_BIND_SERVICE"]}})),
            NOTHING,
        ),
        ("--stock", opened_from("80"), NOTHING),
        ("--stock", opened_from("443"), low),
    ];
    for (arguments, fields, expected) in cases {
        assert_eq!(checked(arguments, &[], &fields), expected, "{fields}");
    }
    let anyuid = binding("system:openshift:scc:anyuid", &account("app"), Some("app"));
    assert_eq!(checked("--stock", &[anyuid], &on(80, json!({}))), NOTHING);
}

#[test]
fn an_init_container_is_warned_of_only_if_its_chown_fails() {
    let init = |script: &str, context: Value| {
        let container = json!({"name": "own", "image": "busybox", "command": ["sh", "-ec", script], "securityContext": context});
        json!({"initContainers": [container]})
    };
    let chown = &["start/chown"][..];
    let scripts = [
        ("mkdir -p /data/a\nchown -R 1001:1001 /data", chown),
        ("find /data | xargs -r chown postgres", chown),
        ("chgrp -R 1001 /data", chown),
        ("chgrp -R 0 /data", NOTHING),
        ("chown 1001 /data || true", NOTHING),
        ("chown \"$(id -u)\" /data/a", NOTHING),
        ("echo no chown needed", NOTHING),
    ];
    for (script, expected) in scripts {
        assert_eq!(
            checked("", &[], &init(script, json!({}))),
            expected,
            "{script}"
        );
    }
    let as_root = init("chown 1001 /data", json!({"runAsUser": 0}));
    let allow = |allow| [grant("root", json!({"allow": allow, "namespace": "app"}))];
    assert_eq!(
        checked("", &allow(json!({"runAsUser": [0]})), &as_root),
        chown
    );
    let capable = json!({"runAsUser": [0], "unset": ["capabilities"]});
    assert_eq!(checked("", &allow(capable), &as_root), NOTHING);
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn the_commands_keep_the_user_that_an_image_needs() {
    let registry = Registry::start(Auth::None);
    let cache = tempfile::tempdir().unwrap();
    let push = |name, group, mode| {
        let steps =
            format!("RUN install -d -o 999 -g {group} -m {mode} /data\nVOLUME /data\nUSER 999");
        let file = Containerfile::parse(&format!("{SERVER}{steps}\nCMD [\"server\"]"));
        registry
            .push(name, &file.config(), &[file.layer(b"\0").gzip()])
            .reference
    };
    let workload = |name, image: &str| {
        let container =
            json!({"name": "app", "image": image, "securityContext": {"runAsUser": 999}});
        stream([&deployment("app", name, json!({"containers": [container]}))])
    };
    let run_tenure = |words: &str, input: &str| {
        let mut command = process::tenure_command(cache.path());
        run(
            command
                .env("XDG_CACHE_HOME", cache.path())
                .args(words.split(' ')),
            input,
        )
    };
    let needy = workload("needy", &push("needy", 999, 755));
    let modest = workload("modest", &push("modest", 0, 775));
    let both = format!("{needy}{modest}");

    let checked = run_tenure("check --images --strip runAsUser -", &both)
        .exits(0)
        .stdout;
    let evidence = "may not write to \"/data\" (owner 999:999, mode 755)";
    assert_contains(
        &checked,
        &[
            evidence,
            "emptyDir",
            "chmod -R g=u /data",
            "as UID 999",
            "1 start/unwritable",
        ],
    );

    let fixed = run_tenure("fix --images -", &both).exits(1);
    let has_uid = |object: &Value| object.to_string().contains("runAsUser");
    let kept: Vec<bool> = read_objects(&fixed.stdout)
        .unwrap()
        .iter()
        .map(has_uid)
        .collect();
    assert_eq!(kept, [true, false]);
    assert_contains(&fixed.stderr, &[evidence, "tenure grant --images"]);

    for platform in ["", " --stock"] {
        let grants = run_tenure(&format!("grant --images{platform} -"), &fixed.stdout)
            .exits(0)
            .stdout;
        assert!(
            grants.contains("999") && !grants.contains("modest"),
            "{grants}"
        );
        let input = format!("{grants}{}", fixed.stdout);
        run_tenure(
            &format!("check --images --deny-warnings{platform} -"),
            &input,
        )
        .exits(0);
    }

    let misspelt = needy.replace(
        "\"name\":\"app\"",
        "\"name\":\"app\",\"command\":[\"sevrer\"]",
    );
    let report = run_tenure(
        "check --images --strip runAsUser --format json -",
        &misspelt,
    )
    .exits(1)
    .json();
    assert_eq!(report["results"][0]["allowed"], true);
    assert_eq!(report["summary"]["unableToStart"], 1);

    // One image that can't be read spoils the pass, and keeps its UID.
    let input = modest + &workload("gone", &format!("{}/gone:1", registry.host()));
    let report = run_tenure("check --images --format json -", &input)
        .exits(2)
        .json();
    assert_eq!(report["summary"]["pods"], 1);
    assert_eq!(report["summary"]["notJudged"], json!({"unreadImage": 1}));
    let fixed = run_tenure("fix --images -", &input).exits(2);
    assert_eq!(fixed.stdout.matches("runAsUser").count(), 1);
    run_tenure("grant --images -", &input).exits(2);
}
