//! The Grants that denials and `tenure grant` propose.

use std::collections::HashMap;

use crate::conformance;
use crate::grants::app_grant;
use crate::support::*;
use crate::webhook::Webhook;

fn proposed(words: &str, input: &[Value], status: i32) -> Vec<Value> {
    let output = tenure(&format!("grant {words} -"), stream(input)).exits(status);
    read_objects(&output.stdout).unwrap()
}

/// The objects that the commands in a denial would apply.
pub fn in_denial(message: &str) -> Vec<Value> {
    let commands = message
        .lines()
        .filter_map(|line| line.trim().strip_suffix(" | kubectl apply -f -"));
    let print = |command: &str| {
        run(process::command("sh").args(["-c", command]), "")
            .exits(0)
            .stdout
    };
    commands
        .flat_map(|command| read_objects(&print(command)).unwrap())
        .collect()
}

/// The Grant without each of its allowances in turn.
fn narrower(grant: &Value) -> Vec<Value> {
    let mut all = Vec::new();
    for (key, value) in grant["spec"]["allow"].as_object().into_iter().flatten() {
        let with = |value: Value| merged(grant.clone(), spec(json!({"allow": {key: value}})));
        let Some(list) = value.as_array() else {
            all.push(with(Value::Null));
            continue;
        };
        for index in 0..list.len() {
            let mut rest = list.clone();
            let removed = rest.remove(index);
            all.push(with(json!(rest)));
            if key == "hostPath" && removed["readOnly"] != true {
                rest.push(merged(removed, json!({"readOnly": true})));
                all.push(with(json!(rest)));
            }
        }
    }
    all
}

/// Leaves the Grant with nothing to give.
#[track_caller]
fn assert_smallest(webhook: &mut Webhook, grant: &Value, object: &Value, neighbours: &[&Value]) {
    let outcomes = |webhook: &Webhook| -> Vec<_> {
        let answers = neighbours.iter().map(|neighbour| webhook.create(neighbour));
        answers
            .map(|answer| (answer.code, answer.warnings, answer.object))
            .collect()
    };
    let before = outcomes(webhook);
    webhook.learn(grant);
    let answer = webhook.create(object);
    assert_eq!(answer.code, 200, "{grant}\n{}", answer.message);
    assert_eq!(outcomes(webhook), before, "{grant}");
    for narrower in narrower(grant) {
        webhook.learn(&narrower);
        assert_eq!(
            webhook.create(object).code,
            403,
            "{grant}\n{narrower}\n{object}"
        );
    }
    if grant["spec"]["allow"]["privileged"] == true {
        assert_contains(&object.to_string(), &[r#""privileged":true"#]);
    }
    webhook.learn(&merged(
        grant.clone(),
        spec(json!({"namespace": "elsewhere"})),
    ));
}

#[test]
fn each_refused_conformance_pod_gets_the_smallest_grant() {
    let cases = sample(conformance::cases(), 7);
    let mut count = 0;
    // In parts, as each pod is held against every SCC that is known.
    for cases in cases.chunks(100) {
        let facts: Vec<Value> = cases.iter().copied().flat_map(conformance::facts).collect();
        let pods: Vec<Value> = cases.iter().copied().map(conformance::pod_of).collect();
        let grants = proposed("--strip none", &[&facts[..], &pods].concat(), 0);
        let by_namespace: HashMap<&str, &Value> = grants
            .iter()
            .map(|grant| (text(&grant["spec"]["namespace"]), grant))
            .collect();
        let mut webhook = Webhook::new("strip: []", &facts);
        for (case, pod) in cases.iter().zip(&pods) {
            let Some(grant) = by_namespace.get(text(&case["id"])) else {
                assert_eq!(case["expected"]["allowed"], true, "{case}");
                continue;
            };
            let twin = merged(pod.clone(), json!({"metadata": {"name": "twin"}}));
            assert_smallest(&mut webhook, grant, pod, &[&twin]);
            let required = &pod["metadata"]["annotations"]["openshift.io/required-scc"];
            let scc = &grant["spec"]["scc"];
            assert!(
                scc.is_null() || scc == "restricted-v3" || scc == required,
                "{grant}"
            );
            count += 1;
        }
    }
    assert!(count >= rounds(150, 1_294), "{count}");
}

#[test]
fn on_openshift_each_gets_an_scc_that_admits_it_and_leaves_a_plain_neighbour_alone() {
    let cases: Vec<Value> = conformance::cases()
        .iter()
        .step_by(rounds(13, 4))
        .cloned()
        .collect();
    let facts = stream(
        &cases
            .iter()
            .flat_map(conformance::facts)
            .collect::<Vec<_>>(),
    );
    let facts = facts.replace("tenure:scc:", "system:openshift:scc:");
    let mut pods: Vec<Value> = cases.iter().map(conformance::pod_of).collect();
    let printed = tenure(
        "grant --stock -",
        facts.clone() + "\n---\n" + &stream(&pods),
    )
    .exits(0)
    .stdout;
    for scc in read_objects(&printed)
        .unwrap()
        .iter()
        .filter(|object| object["kind"] == "SecurityContextConstraints")
    {
        let name = text(&scc["metadata"]["name"]);
        assert_contains(&printed, &[&format!("openshift.io/required-scc: {name}\n")]);
        let pod = pods
            .iter_mut()
            .find(|pod| name.split('.').nth(1) == pod["metadata"]["namespace"].as_str())
            .unwrap();
        *pod = merged(
            pod.clone(),
            annotations(json!({"openshift.io/required-scc": name})),
        );
    }
    let neighbours = stream(
        &cases
            .iter()
            .map(|case| pod(text(&case["id"]), "neighbour", json!({})))
            .collect::<Vec<_>>(),
    );
    let sccs = |parts: &[&str]| -> Vec<Value> {
        let report = tenure("check --stock --format json -", parts.join("\n---\n"))
            .exits(0)
            .json();
        let results = items(&report["results"])
            .iter()
            .filter(|result| result["name"] == "neighbour");
        results.map(|result| result["scc"].clone()).collect()
    };
    assert_eq!(
        sccs(&[&facts, &printed, &stream(&pods), &neighbours]),
        sccs(&[&facts, &neighbours])
    );
}

#[test]
#[cfg_attr(no_shared, ignore = "needs ../shared")]
fn each_refused_workload_of_real_charts_gets_the_smallest_grant() {
    let mut webhook = Webhook::plain();
    let mut count = 0;
    for file in sample(real_charts(), 4) {
        let mut objects = read_objects(&std::fs::read_to_string(&file).unwrap()).unwrap();
        let kinds = [
            "Pod",
            "Deployment",
            "StatefulSet",
            "DaemonSet",
            "Job",
            "CronJob",
        ];
        objects.retain(|object| kinds.contains(&text(&object["kind"])));
        for object in &mut objects {
            object["metadata"]["namespace"] = json!("app");
        }
        let refused: Vec<&Value> = objects
            .iter()
            .filter(|object| webhook.create(object).code != 200)
            .collect();
        if refused.is_empty() {
            continue;
        }
        let grants = proposed("", &objects, 0);
        assert_eq!(grants.len(), refused.len(), "{}", file.display());
        for object in refused {
            let name = format!(
                "app.{}.{}",
                text(&object["kind"]).to_lowercase(),
                text(&object["metadata"]["name"])
            );
            let grant = grants
                .iter()
                .find(|grant| grant["metadata"]["name"] == name.as_str())
                .unwrap();
            let neighbours: Vec<&Value> = objects.iter().filter(|other| *other != object).collect();
            assert_smallest(&mut webhook, grant, object, &neighbours);
            count += 1;
        }
    }
    assert!(count > rounds(10, 50), "{count}");
}

#[test]
fn every_other_rule_has_an_allowance_too() {
    let context = json!({
        "procMount": "Unmasked",
        "appArmorProfile": {"type": "Unconfined"},
        "seccompProfile": {"type": "Localhost", "localhostProfile": "it's \"odd\" $(true)\\n.json"},
        "windowsOptions": {"hostProcess": true, "runAsUserName": "NT AUTHORITY\\SYSTEM"},
    });
    let probe = json!({"httpGet": {"host": "127.0.0.1", "port": 80}});
    let container =
        json!({"name": "app", "image": "app", "securityContext": context, "livenessProbe": probe});
    let object = deployment("app", "agent", json!({"containers": [container]}));
    let mut webhook = Webhook::plain();
    let [grant] = &in_denial(&webhook.create(&object).message)[..] else {
        panic!()
    };
    assert_eq!(
        grant["spec"]["allow"].as_object().unwrap().len(),
        6,
        "{grant}"
    );
    assert_eq!(&proposed("", std::slice::from_ref(&object), 0)[0], grant);
    assert_smallest(&mut webhook, grant, &object, &[]);
}

#[test]
fn a_selector_is_narrowed_until_it_has_no_neighbour() {
    let in_shop = || json!({"key": "app", "operator": "In", "values": ["shop"]});
    let with_labels = |name: &str, own: Value, changes: Value| {
        let template =
            json!({"metadata": {"labels": merged(json!({"app": "shop", "version": name}), own)}});
        let mut object = deployment("app", name, changes);
        object["spec"]["selector"] = json!({"matchExpressions": [in_shop()]});
        object["spec"]["template"]["metadata"] = template["metadata"].clone();
        object
    };
    let host_pid = || json!({"hostPID": true});
    let selector = |own: Value, theirs: Value| {
        let objects = [
            with_labels("a", own, host_pid()),
            with_labels("b", theirs, json!({})),
        ];
        let grant = proposed("", &objects, 0).remove(0);
        let twin = merged(
            objects[1].clone(),
            spec(json!({"template": spec(host_pid())})),
        );
        assert_smallest(
            &mut Webhook::plain(),
            &grant,
            &objects[0],
            &[&objects[1], &twin],
        );
        (
            grant["spec"]["podSelector"].clone(),
            grant["spec"]["workload"].clone(),
        )
    };
    let role = |name: &str| json!({"role": name});
    assert_eq!(
        selector(role("a"), role("b")),
        (
            json!({"matchLabels": {"role": "a"}, "matchExpressions": [in_shop()]}),
            Value::Null
        )
    );
    let (absent, _) = selector(json!({}), role("b"));
    assert_eq!(
        absent["matchExpressions"],
        json!([in_shop(), {"key": "role", "operator": "DoesNotExist"}])
    );
    assert_eq!(selector(json!({}), json!({})).1, "Deployment/a");
}

#[test]
fn a_denial_offers_a_strip_a_grant_or_both_and_each_works() {
    let pinned = json!({"runAsUser": 1001});
    let allows = |message: &str| -> Vec<Value> {
        in_denial(message)
            .iter()
            .map(|grant| grant["spec"]["allow"].clone())
            .collect()
    };
    let only_uid = deployment("app", "web", container(pinned.clone()));
    let message = Webhook::plain().create(&only_uid).message;
    assert_contains(
        &message,
        &["A wider strip would admit it", "Or, to keep what it has"],
    );
    assert_eq!(allows(&message), [json!({"runAsUser": [1001]})]);

    let and_more = deployment(
        "app",
        "web",
        container(merged(
            pinned,
            json!({"capabilities": {"add": ["NET_ADMIN"]}}),
        )),
    );
    let message = Webhook::plain().create(&and_more).message;
    let less = json!({"capabilities": ["NET_ADMIN"]});
    assert_eq!(
        allows(&message),
        [merged(less.clone(), json!({"runAsUser": [1001]})), less]
    );
    assert_contains(&message, &["tenure.dev/strip=fsGroup,runAsUser"]);
    let stripping = merged(
        app_namespace(),
        annotations(json!({"tenure.dev/strip": "fsGroup,runAsUser"})),
    );
    Webhook::new("", &[stripping, in_denial(&message).remove(1)])
        .create(&and_more)
        .admitted();
}

#[test]
fn a_proposal_keeps_what_the_present_grant_gives() {
    let object = deployment("app", "db", json!({"hostIPC": true}));
    let terms = json!({"podSelector": {}, "allow": {"runAsUser": [999], "unset": ["fsGroup"]}, "reason": "data", "expires": "2999-01-01T00:00:00Z"});
    let own = app_grant("app.deployment.db", terms.clone());
    let message = Webhook::new("", std::slice::from_ref(&own))
        .create(&object)
        .message;
    assert_eq!(
        in_denial(&message),
        [merged(own, spec(json!({"allow": {"hostIPC": true}})))]
    );

    // One that may be for other pods too is left as it is, and what is temporary stays so.
    let wide = merged(terms, json!({"allow": {"privileged": true}}));
    let proposal = |name, terms| {
        in_denial(
            &Webhook::new("", &[app_grant(name, terms)])
                .create(&object)
                .message,
        )
        .remove(0)
    };
    let new = proposal("shared", wide.clone());
    let kept = json!({"hostIPC": true, "runAsUser": [999], "unset": ["fsGroup"]});
    assert_eq!(new["metadata"]["name"], "app.deployment.db");
    assert_eq!(
        (&new["spec"]["allow"], &new["spec"]["expires"]),
        (&kept, &wide["expires"])
    );

    let renewed = proposal(
        "app.deployment.db",
        merged(wide, json!({"expires": "2020-01-01T00:00:00Z"})),
    );
    assert_eq!(
        renewed["spec"],
        merged(new["spec"].clone(), json!({"expires": null}))
    );
}

#[test]
fn a_printed_uid_is_no_default_for_other_containers_now_or_later() {
    let plain = deployment("app", "web", json!({}));
    for (name, uid) in [("init", 0), ("istio-proxy", 1337), ("exporter", 100)] {
        let extra = json!({"initContainers": [{"name": name, "image": "app", "securityContext": {"runAsUser": uid}}]});
        let grants = proposed("", &[deployment("app", "web", extra)], 0);
        let before_injection = merged(
            pod("app", "p", json!({})),
            plain["spec"]["template"].clone(),
        );
        let admitted = Webhook::new("", &grants)
            .create(&before_injection)
            .admitted();
        assert_eq!(
            admitted["metadata"]["annotations"]["tenure.dev/grant"],
            "app.deployment.web"
        );
        assert_eq!(
            admitted["spec"]["containers"][0]["securityContext"]["runAsUser"],
            1_000_650_000
        );
    }
}

#[test]
fn a_pods_grant_goes_by_what_the_next_pod_will_have_too() {
    let selection = |own: Value, kind: &str, name: &str| {
        let owner =
            json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": "1", "controller": true});
        let metadata = json!({"metadata": {"labels": own, "ownerReferences": [owner]}});
        let message = Webhook::plain()
            .create(&merged(pod("app", "p", privileged()), metadata))
            .message;
        let spec = &in_denial(&message)[0]["spec"];
        (
            spec["podSelector"]["matchLabels"].clone(),
            spec["workload"].clone(),
        )
    };
    let meshed = json!({"app": "web", "version": "v1", "pod-template-hash": "5d", "service.istio.io/canonical-revision": "v1", "security.istio.io/tlsMode": "istio"});
    assert_eq!(
        selection(meshed, "ReplicaSet", "web-5d").0,
        json!({"app": "web"})
    );
    let run = json!({"tekton.dev/task": "build", "tekton.dev/taskRun": "build-x7k2p"});
    assert_eq!(
        selection(run, "TaskRun", "build-x7k2p").0,
        json!({"tekton.dev/task": "build"})
    );
    assert_eq!(
        selection(json!({"job-name": "migrate-7"}), "Job", "migrate-7").1,
        "Job/migrate-7"
    );
    assert_eq!(
        selection(json!({}), "Job", "backup-29000000").1,
        "CronJob/backup"
    );

    // Its pods belong to a ReplicaSet whose name says nothing of it.
    let template =
        json!({"template": spec(merged(privileged(), json!({"serviceAccountName": "own"})))});
    let knative = merged(
        object("serving.knative.dev/v1", "Service", "app", "hello"),
        spec(template),
    );
    assert_eq!(
        proposed("", &[knative], 0)[0]["spec"]["workload"],
        Value::Null
    );
}

#[test]
fn on_openshift_a_printed_scc_is_printed_again_when_the_pod_needs_more() {
    let required = annotations(json!({"openshift.io/required-scc": "tenure.app.pod.web"}));
    let with = |context| merged(pod("app", "web", container(context)), required.clone());
    let first = proposed("--stock", &[with(json!({"runAsUser": 999}))], 0);
    let needs_more = [with(
        json!({"runAsUser": 999, "capabilities": {"add": ["CHOWN"]}}),
    )];
    let second = proposed("--stock", &[&first[..], &needs_more].concat(), 0);
    tenure("check --stock -", stream(first.iter().chain(&needs_more))).exits(1);
    tenure("check --stock -", stream(second.iter().chain(&needs_more))).exits(0);
}

#[test]
fn on_openshift_a_printed_scc_has_no_slash_in_a_sysctl() {
    let names = ["net/core/somaxconn", "net/ipv4/tcp_mem", "kernel.msgmax"];
    let sysctls = names.map(|name| json!({"name": name, "value": "1"}));
    let pods = [pod(
        "app",
        "web",
        json!({"securityContext": {"sysctls": sysctls}}),
    )];
    let printed = tenure("grant --stock -", stream(&pods)).exits(0).stdout;
    assert_contains(
        &printed,
        &["can't name net/core/somaxconn, so it allows net*"],
    );
    let objects = read_objects(&printed).unwrap();
    let mut allowed: Vec<&str> = items(&objects[0]["allowedUnsafeSysctls"])
        .iter()
        .map(text)
        .collect();
    allowed.sort_unstable();
    assert_eq!(allowed, ["kernel.msgmax", "net*"]);
    tenure("check --stock -", stream(objects.iter().chain(&pods))).exits(0);
}

#[test]
fn a_pod_that_is_never_stripped_gets_its_grant_too() {
    let template = merged(
        object("template.openshift.io/v1", "Template", "app", "tools"),
        json!({"objects": [pod("app", "shell", privileged())]}),
    );
    let step = |account: &str| json!({"name": account, "serviceAccountName": account, "container": {"image": "app"}});
    let sharing = merged(
        object("argoproj.io/v1alpha1", "Workflow", "app", "nightly"),
        spec(json!({"securityContext": {"runAsUser": 0}, "templates": [step("one"), step("two")]})),
    );
    for input in [[template], [sharing]] {
        tenure("check -", stream(&input)).exits(1);
        let grants = proposed("", &input, 0);
        tenure("check -", stream(grants.iter().chain(&input))).exits(0);
    }
}

#[test]
fn grant_says_that_none_is_needed_only_where_it_knows() {
    let steps = json!({"steps": [{"name": "build", "securityContext": {"privileged": true}}]});
    let task = merged(object("tekton.dev/v1", "Task", "app", "build"), spec(steps));
    let told = tenure("grant -", task.to_string()).exits(0).stderr;
    assert_contains(&told, &["Task app/build gets no Grant", "may need one"]);
    let exempt = pod("kube-system", "agent", privileged());
    let told = tenure("grant -", exempt.to_string()).exits(0).stderr;
    assert_contains(&told, &["no pod needs a Grant"]);
}

#[test]
fn a_pod_that_cannot_start_even_so_is_pointed_out() {
    for fields in [
        container(json!({"runAsUser": 0, "runAsNonRoot": true})),
        container(json!({"privileged": true, "allowPrivilegeEscalation": false})),
        merged(
            container(json!({"runAsUser": 100_000})),
            json!({"hostUsers": false}),
        ),
    ] {
        let printed = tenure("grant -", pod("app", "web", fields).to_string()).exits(0);
        assert_contains(&printed.stdout, &["# It will never start"]);
        assert_contains(&printed.stderr, &["Pod/web: It will never start"]);
    }
}

#[test]
fn advice_says_when_pod_security_admission_would_still_refuse() {
    let at = |level: &str| {
        merged(
            app_namespace(),
            labels(json!({"pod-security.kubernetes.io/enforce": level})),
        )
    };
    let warns = |level, context| {
        let object = deployment("app", "web", container(context));
        let message = Webhook::new("", &[at(level)]).create(&object).message;
        let is_warned = message.contains("Pod Security Admission would still refuse it");
        proposed("", &[at(level), object], i32::from(is_warned));
        is_warned
    };
    let adding = |name: &str| json!({"capabilities": {"add": [name]}});
    assert!(!warns("restricted", json!({"runAsUser": 999})));
    assert!(
        warns("restricted", json!({"runAsUser": 0})) && !warns("baseline", json!({"runAsUser": 0}))
    );
    assert!(warns("restricted", adding("CHOWN")) && !warns("baseline", adding("CHOWN")));
    assert!(warns("baseline", adding("NET_ADMIN")));
}

#[test]
fn grant_takes_its_terms_and_says_what_it_cannot_admit() {
    let root = deployment("app", "web", container(json!({"runAsUser": 0})));
    let input = std::slice::from_ref(&root);
    let grant = proposed("--reason yes --expires 2999-06-01", input, 0).remove(0);
    assert_eq!(
        (&grant["spec"]["reason"], &grant["spec"]["expires"]),
        (&json!("yes"), &json!("2999-06-01T00:00:00Z"))
    );
    let end: jiff::Timestamp = text(&proposed("--expires 90d", input, 0)[0]["spec"]["expires"])
        .parse()
        .unwrap();
    assert!((89 * 24..=90 * 24).contains(&jiff::Timestamp::now().duration_until(end).as_hours()));
    assert_eq!(proposed("--format json", input, 0), proposed("", input, 0));
    assert_eq!(proposed("", &[root.clone(), grant], 0), [] as [Value; 0]);
    for words in [
        "--expires 2020-01-01",
        "--expires soon",
        "--stock --expires 90d",
    ] {
        proposed(words, input, 2);
    }
    tenure("grant -", "").exits(2);
    tenure("grant -", stream(input) + "\n---\nkind: [").exits(2);
    let typo = deployment(
        "app",
        "typo",
        container(json!({"capabilities": {"add": ["CHWON"]}})),
    );
    let output = tenure("grant -", stream([&root, &typo])).exits(1);
    assert_contains(&output.stderr, &["typo stays refused"]);
    assert_eq!(read_objects(&output.stdout).unwrap().len(), 1);
}
