//! Holds what `check --images` predicts against what a real kubelet and runtime do.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use serde::Deserialize;

use crate::harness::{Node, eventually, prepared, require, shared_node};
use crate::support::containerfile::Containerfile;
use crate::support::registry::{Auth, Registry};
use crate::support::tarball::{Blob, digest};
use crate::support::*;

const NAMESPACE: &str = "starts";
const NGINX_CONFIG: &str = "daemon off; pid /tmp/pid; events {}
http {
  client_body_temp_path /tmp/a; proxy_temp_path /tmp/b; fastcgi_temp_path /tmp/c;
  uwsgi_temp_path /tmp/d; scgi_temp_path /tmp/e;
  access_log off; server { listen 8080; return 200 hello; }
}";

/// An entry of `workloads/starts.yaml`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    what: String,
    image: String,
    account: Option<String>,
    container: Option<Value>,
    pod: Option<Value>,
    port: Option<u16>,
    work: String,
    follow: Vec<String>,
}

impl Case {
    fn all() -> Vec<Self> {
        let list = std::fs::read_to_string(repository("tests/node/workloads/starts.yaml")).unwrap();
        let holder =
            format!("apiVersion: v1\nkind: Cases\nmetadata: {{name: all}}\ncases:\n{list}");
        serde_json::from_value(read_objects(&holder).unwrap()[0]["cases"].take()).unwrap()
    }

    fn pod(&self, image: &str) -> Value {
        let account = self.account.as_deref().unwrap_or("default");
        let probe = self
            .port
            .map(|port| json!({"tcpSocket": {"port": port}, "periodSeconds": 1}));
        let container = json!({"name": "app", "image": image, "readinessProbe": probe});
        let fields = json!({
            "containers": [merged(container, self.container.clone().unwrap_or(json!({})))],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "serviceAccountName": account,
            "automountServiceAccountToken": false,
            "imagePullSecrets": [{"name": "login"}],
            "volumes": [
                {"name": "a", "emptyDir": {}},
                {"name": "b", "emptyDir": {}},
                {"name": "files", "configMap": {"name": "files"}},
            ],
        });
        let mut fields = merged(fields, self.pod.clone().unwrap_or(json!({})));
        let init = fields
            .get_mut("initContainers")
            .and_then(Value::as_array_mut);
        for container in init.into_iter().flatten() {
            container["image"] = json!(image);
        }
        merged(
            pod(NAMESPACE, &self.name, fields),
            labels(json!({"app": self.name, "account": account})),
        )
    }
}

/// One with a password and one without. Each is also served inside the node, at the same address.
struct Registries {
    both: [Registry; 2],
    _in_node: Vec<Process>,
    pushed: usize,
    login: tempfile::TempDir,
}

impl Registries {
    fn start(node: &Node) -> Self {
        let both = [Auth::None, Auth::Basic].map(Registry::start);
        let login = tempfile::tempdir().unwrap();
        let config = std::fs::read_to_string(both[1].log_in(login.path())).unwrap();
        let fields = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": config}});
        node.api
            .create(&merged(object("v1", "Secret", NAMESPACE, "login"), fields))
            .ok();
        let serve = |registry: &Registry| {
            let program = process::find_tool("docker-registry").unwrap();
            let blob = registry.stored(&digest(b""));
            let mut beside_storage = blob.ancestors().map(|folder| folder.join("config.yaml"));
            let config = beside_storage.find(|path| path.exists()).unwrap();
            let process = Process::spawn(node.command(program).arg("serve").arg(config));
            let mut connect = node.command(prepared("tools/bin/busybox"));
            connect.args([
                "nc",
                "127.0.0.1",
                &registry.endpoint.port.to_string(),
                "-e",
                "/bin/true",
            ]);
            eventually("the registry", || {
                require(run(&mut connect, "").code == 0, process.log())
            });
            process
        };
        Self {
            _in_node: both.iter().map(serve).collect(),
            both,
            pushed: 0,
            login,
        }
    }

    /// Gives the image's name, which says nothing of what is in it.
    fn push(&mut self, containerfile: &Containerfile) -> String {
        let (mut layers, mut variables) = base(&containerfile.base);
        let program = std::fs::read(prepared("tools/bin/busybox")).unwrap();
        layers.push(containerfile.layer(&program).plain());
        let mut config = containerfile.config();
        variables.extend(items(&config["Env"]).iter().cloned());
        config["Env"] = json!(variables);
        self.pushed += 1;
        let repository = format!("image{}", self.pushed);
        self.both[self.pushed % 2]
            .push(&repository, &config, &layers)
            .reference
    }

    /// Runs Tenure against the node's cluster.
    fn tenure(&self, node: &Node, words: &str, input: &str) -> Output {
        let mut command = node.command(process::TENURE);
        run(
            command
                .env("DOCKER_CONFIG", self.login.path())
                .args(words.split(' ')),
            input,
        )
    }
}

/// The layers and the variables of an image that `scripts/images.sh` builds.
fn base(name: &str) -> (Vec<Blob>, Vec<Value>) {
    if name.is_empty() {
        return Default::default();
    }
    let archive = std::fs::File::open(prepared(&format!("images/{name}-1.tar"))).unwrap();
    let mut files = HashMap::new();
    for entry in tar::Archive::new(archive).entries().unwrap() {
        let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        files.insert(entry.path().unwrap().display().to_string(), bytes);
    }
    let parse = |name: &str| serde_json::from_slice::<Value>(&files[name]).unwrap();
    let manifest = parse("manifest.json")[0].take();
    let blob = |name: &Value| Blob {
        bytes: files[text(name)].clone(),
        media_type: "application/vnd.oci.image.layer.v1.tar",
        diff_id: digest(&files[text(name)]),
    };
    let config = parse(text(&manifest["Config"]));
    (
        items(&manifest["Layers"]).iter().map(blob).collect(),
        items(&config["config"]["Env"]).to_vec(),
    )
}

/// By the pod's name.
fn findings(report: &Value) -> BTreeMap<String, Vec<Value>> {
    let of_pod = |result: &Value| {
        let all = items(&result["findings"]).iter();
        let own = all.filter(|finding| text(&finding["rule"]).starts_with("start/"));
        (text(&result["name"]).to_owned(), own.cloned().collect())
    };
    items(&report["results"]).iter().map(of_pod).collect()
}

/// Whether a pod did its work. If not, the error says how it failed.
fn outcome(node: &Node, case: &Case, pod: &Value) -> Result<(), String> {
    eventually(&format!("the pod {} to end or to serve", case.name), || {
        let status = node.api.get(pod)["status"].take();
        let container = &status["containerStatuses"][0];
        let state = &container["state"];
        match (text(&status["phase"]), state["waiting"]["reason"].as_str()) {
            ("Succeeded", _) => Ok(Ok(())),
            ("Failed", _) | (_, Some("CreateContainerConfigError")) => {
                Ok(Err(format!("{state} {}", node.log(pod, "app"))))
            }
            _ if case.port.is_some() && container["ready"] == true => {
                let arguments = [
                    "exec", "-n", NAMESPACE, &case.name, "--", "timeout", "60", "sh", "-c",
                    &case.work,
                ];
                let work = node.run("kubectl", &arguments, "");
                Ok(require(work.code == 0, work.stdout + &work.stderr))
            }
            _ => Err(status.to_string()),
        }
    })
}

fn prepare(node: &Node) {
    node.create_namespace(NAMESPACE);
    let data = json!({"data": {"run": "#!/bin/sh\n", "nginx.conf": NGINX_CONFIG}});
    let selector = json!({"matchLabels": {"account": "keeper"}});
    let keeper = json!({
        "namespace": NAMESPACE, "serviceAccount": "keeper", "podSelector": selector,
        "allow": {"unset": ["runAsUser"]},
    });
    for object in [
        merged(object("v1", "ConfigMap", NAMESPACE, "files"), data),
        object("v1", "ServiceAccount", NAMESPACE, "keeper"),
        grant("starts-keeper", keeper),
    ] {
        node.api.create(&object).ok();
    }
}

/// The text between two others in a finding's help.
fn advised<'a>(finding: &'a Value, before: &str, after: char) -> &'a str {
    let help = text(&finding["help"]);
    let (_, rest) = help
        .split_once(before)
        .unwrap_or_else(|| panic!("no `{before}` in: {help}"));
    rest.split(after).next().unwrap()
}

#[test]
fn what_is_predicted_of_an_image_is_what_the_node_does() {
    let node = shared_node();
    prepare(&node);
    let mut registries = Registries::start(&node);
    let cases = Case::all();
    let mut images = HashMap::new();
    for case in &cases {
        let push = || registries.push(&Containerfile::parse(&case.image));
        images.entry(&case.image).or_insert_with(push);
    }
    let pods: Vec<Value> = cases
        .iter()
        .map(|case| case.pod(&images[&case.image]))
        .collect();
    let check = "check --cluster --images --format json -";
    let report = registries
        .tenure(&node, check, &stream(&pods))
        .exits(1)
        .json();
    assert_eq!(report["summary"]["pods"], cases.len());
    let predicted = findings(&report);

    // Each piece of advice is followed to the letter, in a pod of its own.
    let (mut mended, mut granted) = (Vec::new(), Vec::new());
    for (case, way) in cases
        .iter()
        .flat_map(|case| case.follow.iter().map(move |way| (case, way)))
    {
        let finding = &predicted[&case.name][0];
        let mut copy = Case {
            name: format!("{}-by-{way}", case.name),
            ..case.clone()
        };
        let mut image = images[&case.image].clone();
        if way == "mount" {
            let path = advised(finding, "mount an emptyDir or a claim at \"", '"');
            let mounts = json!({"volumeMounts": [{"name": "b", "mountPath": path}]});
            let mut container = merged(copy.container.unwrap_or(json!({})), mounts);
            if text(&finding["help"]).contains("PGDATA") {
                let value = advised(finding, "set PGDATA to \"", '"');
                container["env"] = json!([{"name": "PGDATA", "value": value}]);
            }
            copy.container = Some(container);
        } else if way == "rebuild" {
            let step = advised(finding, "in the image, run: ", ';');
            image = registries.push(&Containerfile::parse(&format!("{}RUN {step}", case.image)));
        } else {
            assert_contains(text(&finding["help"]), &["tenure grant --images"]);
            granted.push(copy.pod(&image));
        }
        mended.push((copy.pod(&image), copy));
    }
    let grants = registries.tenure(&node, "grant --cluster --images -", &stream(&granted));
    node.run("kubectl", &["create", "-f", "-"], &grants.exits(0).stdout)
        .exits(0);
    let mended_pods = stream(mended.iter().map(|(pod, _)| pod));
    let left = findings(
        &registries
            .tenure(&node, check, &mended_pods)
            .exits(0)
            .json(),
    );
    assert!(left.values().all(Vec::is_empty), "{left:#?}");

    eventually("Tenure to see the Grants", || {
        let is_granted = |pod| {
            node.api.dry().create(pod).body["metadata"]["annotations"]["tenure.dev/grant"]
                .is_string()
        };
        require(granted.iter().all(is_granted), "a pod has none")
    });
    for pod in pods.iter().chain(mended.iter().map(|(pod, _)| pod)) {
        node.api.create(pod).ok();
    }

    // By whether the pod works, and then by the worst finding.
    let mut table: BTreeMap<(bool, &str), Vec<&str>> = BTreeMap::new();
    for (case, pod) in cases.iter().zip(&pods) {
        let outcome = outcome(&node, case, pod);
        let own = &predicted[&case.name];
        let has = |severity: &&str| own.iter().any(|finding| finding["severity"] == **severity);
        let worst = ["error", "warning"]
            .into_iter()
            .find(has)
            .unwrap_or("nothing");
        let messages: Vec<&str> = own
            .iter()
            .map(|finding| text(&finding["message"]))
            .collect();
        println!(
            "{}: {}\n  predicted {worst}: {messages:?}\n  {outcome:?}",
            case.name, case.what
        );
        table
            .entry((outcome.is_ok(), worst))
            .or_default()
            .push(&case.name);
    }
    for (pod, case) in &mended {
        assert_eq!(outcome(&node, case, pod), Ok(()), "{}", case.name);
    }

    // The kubelet never ends a pod whose user it refuses, so an audit still finds those.
    let audit = registries.tenure(&node, "audit -n starts --images --format json", "");
    let audited = findings(&audit.exits(1).json());
    assert_eq!(
        audited["named-user"][0]["message"],
        predicted["named-user"][0]["message"]
    );
    node.run(
        "kubectl",
        &["delete", "namespace", NAMESPACE, "--wait=false"],
        "",
    )
    .exits(0);

    let row = |works| {
        ["error", "warning", "nothing"].map(|worst| table.get(&(works, worst)).map_or(0, Vec::len))
    };
    let ([errors, warnings, missed], [false_errors, false_warnings, clean]) =
        (row(false), row(true));
    let (failing, working) = (
        errors + warnings + missed,
        false_errors + false_warnings + clean,
    );
    assert!(images.len() >= 30);
    assert_eq!(false_errors, 0, "{table:?}");
    assert!(missed * 10 <= failing, "{table:?}");
    assert!(false_warnings * 10 <= working, "{table:?}");
    let documented = [
        format!("{} pods of {} images", cases.len(), images.len()),
        format!("| Fails | {failing} | {errors} | {warnings} | {missed} |"),
        format!("| Works | {working} | {false_errors} | {false_warnings} | {clean} |"),
    ];
    let page = std::fs::read_to_string(repository("docs/images.md")).unwrap();
    assert!(
        documented.iter().all(|line| page.contains(line)),
        "docs/images.md should say: {documented:#?}"
    );
}
