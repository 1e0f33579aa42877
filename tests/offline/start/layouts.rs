//! Images that are laid out as popular ones are, and the pods that charts make of them.

use super::*;

/// It starts as root, and has a user and a cache of its own name.
pub const ROOT_SERVER: &str = "COPY --chmod=755 server /bin/server
RUN install -d -o 0 -g 0 -m 755 /var/cache/server /run
CMD [\"server\"]";
pub const ACCOUNTS: &str = "root:x:0:0::/root:\nserver:x:101:101::/var/lib/home:";

fn folder(owner: u32, path: &str) -> String {
    format!("RUN install -d -o {owner} -g {owner} -m 755 {path}\n")
}

/// A container with these mounts, each a volume's name and a path.
fn mounting(mounts: &[(&str, &str)], container: Value) -> Value {
    let mounts = mounts
        .iter()
        .map(|(name, path)| json!({"name": name, "mountPath": path}));
    json!({
        "container": merged(json!({"volumeMounts": mounts.collect::<Vec<_>>()}), container),
        "volumes": [
            {"name": "empty", "emptyDir": {}},
            {"name": "map", "configMap": {"name": "a"}},
            {"name": "claim", "persistentVolumeClaim": {"claimName": "a"}},
        ],
    })
}

fn with_accounts(containerfile: &str, fields: Value) -> Vec<String> {
    let mut image = Containerfile::parse(containerfile).image();
    let accounts = Image::builder().accounts(ACCOUNTS, "").build();
    let etc = accounts.get("/etc").unwrap().clone();
    image.root.entries_mut().unwrap().insert("etc", etc);
    findings_with("", Ok(Arc::new(image)), fields)
}

#[test]
fn a_server_that_starts_as_root_needs_its_cache_and_its_pid_file() {
    let (cache, run, tmp) = (
        ("empty", "/var/cache/server"),
        ("empty", "/run"),
        ("empty", "/tmp"),
    );
    let config = ("map", "/etc/server/server.conf");
    let read_only = json!({"securityContext": {"readOnlyRootFilesystem": true}});
    let data = json!({"env": [{"name": "DATA_DIR", "value": "/tmp"}]});
    let cases = [
        (mounting(&[], json!({})), 2),
        (mounting(&[cache], json!({})), 1),
        (mounting(&[cache, run], read_only.clone()), 0),
        (mounting(&[tmp], read_only), 2),
        (mounting(&[tmp], data), 2),
        (mounting(&[config], json!({})), 2),
        (mounting(&[config, tmp], json!({})), 0),
        (
            mounting(
                &[],
                json!({"command": ["/bin/server", "-g", "pid /tmp/a;"]}),
            ),
            1,
        ),
    ];
    for (fields, count) in cases {
        assert_eq!(
            with_accounts(ROOT_SERVER, fields.clone()),
            UNWRITABLE.repeat(count),
            "{fields}"
        );
    }
}

#[test]
fn a_folder_that_is_not_written_gets_no_warning() {
    let store = folder(101, "/data/db") + "VOLUME /data/db\n";
    let saves = |args: &[&str]| mounting(&[], json!({"args": args}));
    let in_store = || mounting(&[("empty", "/data/db")], json!({}));
    let own_config = || mounting(&[("map", "/etc/server")], json!({}));
    let in_group = || mounting(&[], json!({"securityContext": {"runAsGroup": 101}}));
    let home_and_logs = folder(101, "/var/lib/home /var/log/server") + "USER 101\n";
    let cases = [
        // The volume alone, and not the folder above it.
        (store.clone(), mounting(&[], json!({})), 1),
        (
            store.clone() + &folder(0, "/var/cache/server"),
            in_store(),
            0,
        ),
        (store.clone() + &folder(101, "/run/server"), in_store(), 1),
        (store.clone(), saves(&["server", "--save", ""]), 0),
        (
            store,
            saves(&["server", "--save", "", "--appendonly", "yes"]),
            1,
        ),
        (home_and_logs.clone(), own_config(), 0),
        (home_and_logs, mounting(&[], json!({})), 2),
        (
            "RUN install -d -o 101 -g 0 -m 775 /var/cache/server\nUSER 101\n".into(),
            in_group(),
            0,
        ),
        (
            "RUN install -d -o 0 -g 0 -m 775 /initdb.d\nVOLUME /initdb.d\nUSER 7\n".into(),
            in_group(),
            0,
        ),
        (
            "RUN install -d -o 0 -g 0 -m 775 /store\nVOLUME /store\nUSER 7\n".into(),
            in_group(),
            1,
        ),
    ];
    for (steps, fields, count) in cases {
        let image = format!("{SERVER}{steps}CMD [\"server\"]");
        assert_eq!(
            with_accounts(&image, fields.clone()),
            UNWRITABLE.repeat(count),
            "{steps}{fields}"
        );
    }
}

fn with_entry(script: &str, container: Value) -> Vec<String> {
    let start = format!("COPY --chmod=755 <<END /start\n#!/bin/sh -e\n{script}\nEND");
    let image = format!("{SERVER}{start}\nENTRYPOINT [\"/start\"]");
    findings("", &image, mounting(&[], container))
}

#[test]
fn the_first_argument_picks_a_scripts_branch() {
    let write = "date >/etc/web.conf";
    let followed = [
        format!("if [ \"$1\" = web ]; then {write}; fi"),
        format!(
            "ROLE=$1\nif (( $# < 1 )); then exit 1\nelif [[ ${{ROLE}} == job ]]; then :\nelif [[ ${{ROLE}} == \"web\" ]]; then\n{write}\nelse :\nfi"
        ),
        format!("case \"$1\" in\njob) ;;\nui|web)\n{write};;\n*) exit 1;;\nesac"),
    ];
    for script in followed {
        assert_eq!(
            with_entry(&script, json!({"args": ["web"]})),
            UNWRITABLE,
            "{script}"
        );
        assert_eq!(
            with_entry(&script, json!({"args": ["job"]})),
            NOTHING,
            "{script}"
        );
        assert_eq!(
            with_entry(&script, json!({"args": ["${ROLE}"]})),
            NOTHING,
            "{script}"
        );
    }
    let in_doubt = [
        format!("shift\nif [ \"$1\" = web ]; then {write}; fi"),
        format!("f() {{\nif [ \"$1\" = web ]; then {write}; fi\n}}"),
        format!("if [ \"$1\" = web ] && [ -f /a ]; then {write}; fi"),
        format!("if [ -f /a ]; then :; elif [ \"$1\" = web ]; then {write}; fi"),
        format!("if [ \"$1\" = web ]; then :; else {write}; fi"),
        format!("case $1 in web) ;; *) {write};; esac"),
    ];
    for script in in_doubt {
        assert_eq!(
            with_entry(&script, json!({"args": ["web"]})),
            NOTHING,
            "{script}"
        );
    }
}

#[test]
fn a_variable_of_the_pods_turns_a_line_off() {
    let scripts = [
        "if [ -z \"$SKIP\" ]; then chown app /data; fi",
        "[ -z \"${SKIP:-}\" ] && chown app /data",
        "if [ \"$SKIP\" != yes ]; then chown app /data; fi",
    ];
    let skip = |value| json!({"env": [{"name": "SKIP", "value": value}]});
    for script in scripts {
        assert_eq!(with_entry(script, skip("yes")), NOTHING, "{script}");
        assert_eq!(
            with_entry(script, skip("")),
            ["warning start/chown"],
            "{script}"
        );
    }
}

#[test]
fn a_line_counts_only_if_the_pod_gets_to_it() {
    let chown = &["warning start/chown"][..];
    let (plain, skips) = (
        json!({}),
        json!({"env": [{"name": "SKIP", "value": "yes"}]}),
    );
    let (web, job) = (json!({"args": ["web"]}), json!({"args": ["job"]}));
    // The first pod gets there, and the second doesn't.
    let cases = [
        ("[ -n \"$SKIP\" ] || chown app /a", &plain, &skips),
        ("[ \"$SKIP\" = yes ] || chown app /a", &plain, &skips),
        (
            "if [ -n \"$SKIP\" ]; then :; else chown app /a; fi",
            &plain,
            &skips,
        ),
        (
            "if ! [ -n \"$SKIP\" ]; then chown app /a; fi",
            &plain,
            &skips,
        ),
        (
            "if true && [ \"$SKIP\" = '' ]; then chown app /a; fi",
            &plain,
            &skips,
        ),
        ("[ \"$1\" = web ] && chown app /a", &web, &job),
        ("[ \"$1\" = web ] || exec server\nchown app /a", &web, &job),
        (
            "if [ \"$1\" != web ]; then exec server; fi\nchown app /a",
            &web,
            &job,
        ),
        (
            "if [ \"$1\" = job ]; then exec server; fi\nchown app /a",
            &web,
            &job,
        ),
        ("case $1 in web|ui) chown app /a;; esac", &web, &job),
    ];
    for (script, reaching, other) in cases {
        assert_eq!(with_entry(script, reaching.clone()), chown, "{script}");
        assert_eq!(with_entry(script, other.clone()), NOTHING, "{script}");
    }
    let optional = [
        "if [ \"$PUID\" != \"\" ]; then chown app /a; fi",
        "if [ -z \"$PUID\" ]; then :; else chown app /a; fi",
        "[ -z \"$PUID\" ] || chown app /a",
    ];
    for script in optional {
        assert_eq!(with_entry(script, json!({})), NOTHING, "{script}");
    }
    let if_there = "if [ -d /a ]; then chown app /a; fi";
    let mounted = json!({"volumeMounts": [{"name": "empty", "mountPath": "/a/b"}]});
    assert_eq!(with_entry(if_there, json!({})), NOTHING);
    assert_eq!(with_entry(if_there, mounted), chown);
    assert_eq!(with_entry(&if_there.replace("/a", "/bin"), plain), chown);
}

#[test]
fn a_script_writes_only_where_a_mount_lets_it() {
    let writing = |mount: &str, container| {
        let command = json!({"command": ["sh", "-c", "date >/a/b"]});
        let fields = mounting(&[(mount, "/a")], merged(command, container));
        findings("", SERVER, fields)
    };
    assert_eq!(writing("empty", json!({})), NOTHING);
    assert_eq!(writing("map", json!({})), UNWRITABLE);
    let message = json!({"terminationMessagePath": "/a/b"});
    assert_eq!(writing("map", message), NOTHING);
}

#[test]
fn a_config_file_and_a_claim_move_the_data() {
    let store = folder(101, "/vault/file");
    let image = format!("{SERVER}{store}VOLUME /vault/file\nCMD [\"server\"]");
    let (config, data) = (("map", "/vault/config"), ("claim", "/vault/data"));
    let copies = "cp /vault/config/own.hcl /dev/shm/own.hcl;\nserver -config=/dev/shm/own.hcl";
    let cases = [
        (&[config, data][..], copies, NOTHING),
        (&[config, ("empty", "/vault/data")], copies, UNWRITABLE),
        (&[config, data], "server", UNWRITABLE),
        (&[data], "server -config=/vault/config/own.hcl", UNWRITABLE),
    ];
    for (mounts, script, expected) in cases {
        let fields = mounting(mounts, json!({"command": ["sh", "-c", script]}));
        assert_eq!(findings("", &image, fields.clone()), expected, "{fields}");
    }
}

#[test]
fn a_program_behind_a_wrapper_or_an_entry_script_is_looked_for() {
    let gone = || json!({"args": ["gone"]});
    assert_eq!(with_entry("exec \"$@\"", gone()), DOUBT);
    assert_eq!(
        with_entry("exec \"$@\"", json!({"args": ["server"]})),
        NOTHING
    );
    for before in [
        "set -- server \"$@\"",
        "shift",
        "PATH=/opt",
        ". /lib.sh",
        "[ -f /a ] || exec server",
    ] {
        assert_eq!(
            with_entry(&format!("{before}\nexec \"$@\""), gone()),
            NOTHING,
            "{before}"
        );
    }
    let image = format!("{SERVER}COPY --chmod=755 tini /bin/tini");
    let run = |command: &[&str]| findings("", &image, json!({"container": {"command": command}}));
    assert_eq!(run(&["tini", "--", "gone"]), DOUBT);
    assert_eq!(run(&["tini", "-p", "SIGTERM", "--", "server"]), NOTHING);
}

#[test]
fn a_projected_script_needs_a_mode_that_the_pods_user_can_execute() {
    let map = |mode: u32| json!({"configMap": {"name": "a", "defaultMode": mode}});
    let projected =
        |items| json!({"projected": {"sources": [{"configMap": {"name": "a", "items": items}}]}});
    let (direct, in_shell) = (&["/s/run"][..], &["sh", "-c", "/s/run"][..]);
    let cases = [
        (map(0o744), direct, COMMAND),
        (map(0o700), direct, COMMAND),
        // The files are in the pod's fsGroup.
        (map(0o550), direct, NOTHING),
        (projected(json!([])), direct, COMMAND),
        (
            projected(json!([{"key": "a", "path": "run", "mode": 0o555}])),
            direct,
            NOTHING,
        ),
        (map(0o644), in_shell, DOUBT),
        (map(0o644), &["sh", "/s/run"], NOTHING),
    ];
    for (volume, command, expected) in cases {
        let mut fields = mounting(&[("s", "/s")], json!({"command": command}));
        fields["volumes"] = json!([merged(json!({"name": "s"}), volume)]);
        assert_eq!(findings("", SERVER, fields.clone()), expected, "{fields}");
    }
}

#[test]
fn a_claim_must_be_writable_and_its_top_is_roots() {
    let data = folder(101, "/pg");
    let image = format!("{SERVER}{data}ENV PGDATA=/pg\nVOLUME /pg\nCMD [\"server\"]");
    let on_claim = |container| mounting(&[("claim", "/pg")], container);
    let below = json!({"env": [{"name": "PGDATA", "value": "/pg/own"}]});
    assert_eq!(findings("", &image, on_claim(json!({}))), UNWRITABLE);
    assert_eq!(findings("", &image, on_claim(below)), NOTHING);

    let image = image.replace("PGDATA", "DATA_DIR");
    let mut fields = on_claim(json!({}));
    assert_eq!(findings("", &image, fields.clone()), NOTHING);
    fields["container"]["volumeMounts"][0]["readOnly"] = json!(true);
    assert_eq!(findings("", &image, fields), UNWRITABLE);
}
