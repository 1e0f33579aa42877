//! The real binary over TLS, standalone: bad input, limits, certificates from files, and shutdown.

use std::sync::Arc;
use std::time::Instant;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tenure::server::{ADMIN_LIMITS, MAX_BODY_BYTES, WEBHOOK_LIMITS};

use crate::support::http::Endpoint;
use crate::support::server::Standalone;
use crate::support::*;

fn good_review() -> Vec<u8> {
    review(&deployment("elsewhere", "d", json!({})), None)
        .to_string()
        .into_bytes()
}

fn is_serving(endpoint: &Endpoint) -> bool {
    endpoint
        .post("/validate", &good_review())
        .is_ok_and(|response| response.json()["response"]["allowed"] == true)
}

/// An admissible review of about `size` bytes, with its `uid` first, as an API server sends it.
pub fn padded(size: usize) -> Vec<u8> {
    let review = String::from_utf8(good_review()).unwrap();
    review
        .replace(
            "\"request\":{",
            &format!(
                "\"request\":{{\"uid\":\"the-uid\",\"padding\":\"{}\",",
                "x".repeat(size)
            ),
        )
        .into_bytes()
}

#[test]
fn only_a_post_to_a_webhooks_path_is_judged() {
    let tenure = Standalone::start("", &[]);
    let status = |path: &str| tenure.https.post(path, &good_review()).unwrap().status;
    for path in [
        "/mutate",
        "/validate?timeout=10s",
        "/mutate/warn",
        "/validate/warn",
        "/probe",
    ] {
        assert_eq!(status(path), 200, "{path}");
        let refused = tenure.https.get(path).unwrap();
        assert_eq!(
            (refused.status, refused.header("allow")),
            (405, Some("POST"))
        );
    }
    for path in ["/", "/validate/", "/validate/other", "/metrics"] {
        assert_eq!(status(path), 404, "{path}");
    }
}

#[test]
fn bad_input_gets_a_clear_answer_and_is_never_admitted() {
    let tenure = Standalone::start("", &[]);
    let with = |pointer: &str, value: Value| {
        let mut review = review(&pod("app", "p", privileged()), None);
        *review.pointer_mut(pointer).unwrap() = value;
        review.to_string().into_bytes()
    };
    let with_uid = [
        (
            with("/request/object", Value::Null),
            "the request has no object",
        ),
        (with("/request/object", json!([])), "expected a mapping"),
        (
            with("/request/object/spec", Value::Null),
            "a pod needs a container",
        ),
        (
            with(
                "/request/object/spec/containers/0/securityContext",
                json!([]),
            ),
            "containers[0].securityContext: invalid type",
        ),
        (
            with(
                "/request/object/spec/containers/0/securityContext/privileged",
                json!("true"),
            ),
            "expected a boolean",
        ),
        (
            with("/request/operation", json!("UPDATE")),
            "the request has no oldObject",
        ),
        (
            with("/request/operation", json!("create")),
            "is no operation",
        ),
        (with("/request/kind", json!({})), "missing field `kind`"),
        (
            with("/apiVersion", json!("admission.k8s.io/v1beta1")),
            "expected admission.k8s.io/v1",
        ),
        (padded(100)[..150].to_vec(), "EOF"),
        (padded(MAX_BODY_BYTES), "limit of 8 MiB"),
    ];
    let without_uid = [
        (b"not JSON".to_vec(), 400, "expected"),
        (Vec::new(), 400, "EOF"),
        (b"{}".to_vec(), 400, "no request"),
        (b"\xff".to_vec(), 400, "not UTF-8"),
        (with("/request/uid", json!(7)), 400, "expected a string"),
        (b"[".repeat(1 << 20), 400, "expected a mapping"),
        (vec![b' '; MAX_BODY_BYTES + 1], 413, "limit of 8 MiB"),
    ];
    for path in ["/mutate", "/validate"] {
        for (body, words) in &with_uid {
            let response = &tenure.https.post(path, body).unwrap().json()["response"];
            assert_eq!(
                (
                    &response["uid"],
                    &response["allowed"],
                    &response["status"]["code"]
                ),
                (&json!("the-uid"), &json!(false), &json!(400)),
                "{words}"
            );
            assert_contains(text(&response["status"]["message"]), &[words]);
        }
        for (body, status, words) in &without_uid {
            let response = tenure.https.post(path, body).unwrap();
            assert_eq!(response.status, *status);
            assert_contains(&response.text(), &[words]);
        }
    }
    assert!(is_serving(&tenure.https));
}

#[test]
fn logs_and_metrics_tell_of_a_denial_without_the_objects_content() {
    let tenure = Standalone::start("", &[]);
    let containers = json!({"containers": [{"name": "hunter2", "env": [{"name": "A", "value": "hunter2"}], "securityContext": {"privileged": "hunter2"}}]});
    for (path, changes) in [
        ("/validate", privileged()),
        ("/validate", containers),
        ("/mutate", fs_group(1)),
    ] {
        tenure
            .https
            .post(
                path,
                review(&pod("app", "p\n", changes), None)
                    .to_string()
                    .as_bytes(),
            )
            .unwrap();
    }
    let (server, log) = (&tenure.server, tenure.server.process.log());
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines.iter().any(|line| line["message"] == "denied"
            && line["rules"] == "scc/privileged"
            && line["name"] == "p\n"),
        "{log}"
    );
    assert!(!log.contains("hunter2"));
    assert_eq!(
        server.count("tenure_requests_total{phase=\"validate\",result=\"denied\"}"),
        2
    );
    assert_eq!(
        server.count("tenure_denials_total{rule=\"scc/privileged\"}"),
        1
    );
    assert_eq!(server.count("tenure_strips_total"), 1);
    assert_eq!(server.count("tenure_request_duration_seconds_count"), 3);
}

#[test]
fn a_hundred_huge_reviews_at_once_fit_in_the_charts_memory_limit() {
    let values = std::fs::read_to_string(repository("charts/tenure/values.yaml")).unwrap();
    let limit: u32 = values
        .split("limits:\n    memory: ")
        .nth(1)
        .unwrap()
        .split("Mi")
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let mut capped = process::command("sh");
    capped.args([
        "-c",
        &format!("ulimit -d {} && exec \"$0\" \"$@\"", limit * 1024),
        process::TENURE,
    ]);
    let (tenure, request) = (
        Standalone::start_with(capped, "", &[]),
        http::post("/validate", &padded(7 << 20)),
    );
    let send = || tenure.https.connect().unwrap().send(&request);
    at_once(100, |_| {
        let started = Instant::now();
        let answer = send().map(|response| response.json()["response"].take());
        let is_clear = answer.as_ref().is_ok_and(|answer| {
            answer["allowed"] == true || answer["status"]["message"].to_string().contains("retry")
        });
        // The server drops a client that takes 10 s to send, as one may on a busy machine.
        assert!(is_clear || started.elapsed().as_secs() >= 10, "{answer:?}");
    });
    assert!(tenure.server.process.memory("VmHWM") < f64::from(limit) / 2.0);
    assert_eq!(send().unwrap().json()["response"]["allowed"], true);
}

#[test]
fn no_peer_or_crowd_of_peers_can_shut_another_out_of_either_port() {
    let tenure = Standalone::start("", &[]);
    let probe = http::request("GET", "/livez", &[], b"");
    let flood = |port: u16, peers: usize, each: usize| -> Vec<http::Connection> {
        let open = |index: usize| {
            Endpoint::plain(port)
                .connect_from(&format!("127.0.1.{}", 1 + index % peers))
                .unwrap()
        };
        (0..peers * each).map(open).collect()
    };
    let admin = &tenure.server.admin;
    for (peers, each) in [(1, 2 * ADMIN_LIMITS.connections), (64, 8)] {
        let mut oldest = admin.connect_from("127.0.1.1").unwrap();
        oldest.send(&probe).unwrap();
        let _held = flood(admin.port, peers, each);
        for source in ["127.0.0.1", "127.0.1.1"] {
            let answer = admin.connect_from(source).unwrap().send(&probe);
            assert_eq!(answer.unwrap().status, 200);
        }
        // A connection that is in use never times out, so only its eviction ends this.
        wait_until("the eviction", || oldest.send(&probe).is_err());
    }
    let _held = flood(tenure.server.port, 4, WEBHOOK_LIMITS.connections / 4 + 1);
    assert!(is_serving(&tenure.https));
}

#[test]
fn one_peers_slow_bodies_leave_room_for_anothers() {
    let tenure = Standalone::start("", &[]);
    let request = http::post("/validate", &padded(7 << 20));
    let start_sending = |_| {
        let mut connection = tenure.https.connect_from("127.0.0.2").unwrap();
        connection.write(&request[..100 << 10]).unwrap();
        connection
    };
    let _slow: Vec<http::Connection> = (0..12).map(start_sending).collect();
    assert_eq!(
        tenure
            .https
            .connect()
            .unwrap()
            .send(&request)
            .unwrap()
            .json()["response"]["allowed"],
        true
    );
}

/// Each repeats a few bytes of JSON that take far more in memory.
fn bodies_that_swell() -> Vec<String> {
    let filled = |object: &Value, filling: &dyn Fn(usize) -> String, bytes: usize| {
        let (mut items, mut index) = (filling(0), 0);
        if filling(1) == items {
            items += &format!(",{items}").repeat(bytes / (items.len() + 1));
        }
        while items.len() < bytes {
            index += 1;
            items.extend([",", &filling(index)]);
        }
        let body = review(object, None).to_string();
        body.replace("\"FILL\":0", "\"FILL\"")
            .replace("\"FILL\"", &items)
    };
    let (fill, map) = (json!(["FILL"]), json!({"FILL": 0}));
    let (mapping, number) = (|_| r#"{"a":{}}"#.to_owned(), |_| "0".to_owned());
    let (entry, word) = (
        |index| format!("\"{index:x}\":\"\""),
        |index| format!("\"{index:x}\""),
    );
    let ports = |_| format!("{{\"ports\":[{}{{}}]}}", "{},".repeat(9_000));
    let with_keys = |changes: Value| merged(tapms_tenant("t", &["x"]), spec(changes));
    let huge = 7_800_000;
    vec![
        filled(
            &merged(claim("app", "c", "c1"), spec(json!({"padding": fill}))),
            &mapping,
            huge,
        ),
        filled(
            &merged(claim("app", "c", "c1"), spec(json!({"namespace": fill}))),
            &number,
            huge,
        ),
        filled(
            &merged(claim("app", "c", "c1"), spec(map.clone())),
            &entry,
            huge,
        ),
        filled(&with_keys(json!({"tenantresources": fill})), &mapping, huge),
        filled(
            &with_keys(json!({"tenantname": "t".repeat(500), "childnamespaces": fill})),
            &word,
            130_000,
        ),
        filled(&with_keys(json!({"childnamespaces": fill})), &word, 900_000),
        filled(
            &merged(pod("app", "p", json!({})), labels(map)),
            &entry,
            huge,
        ),
        filled(&pod("app", "p", json!({"containers": fill})), &ports, huge),
        filled(
            &pod("app", "p", json!({"containers": fill})),
            &|_| "{}".to_owned(),
            29_000,
        ),
        filled(
            &pod(
                "app",
                "p",
                json!({"volumes": [{"projected": {"sources": fill}}]}),
            ),
            &mapping,
            huge,
        ),
        filled(
            &deployment("app", "d", json!({"containers": fill})),
            &ports,
            huge,
        ),
        filled(
            &merged(eck_operator_for("app", "a"), spec(json!({"padding": fill}))),
            &mapping,
            huge,
        ),
    ]
}

/// The same for the YAML in an ECK operator's ConfigMap.
fn configs_that_swell() -> [String; 2] {
    let many_lists = format!("a: [{}]", "[],".repeat(330_000));
    let many_aliases = format!(
        "a: &a [{}]\nb: [{}]",
        "0,".repeat(15_000),
        "*a,".repeat(10_000)
    );
    [many_lists, many_aliases].map(|config| review(&eck_config("app", &config), None).to_string())
}

#[test]
fn no_one_request_takes_a_replica_past_96_mib() {
    let bodies = bodies_that_swell().into_iter().chain(configs_that_swell());
    for (index, body) in bodies.enumerate() {
        let tenure = Standalone::start("", &[]);
        for path in ["/mutate", "/validate"] {
            assert_eq!(
                tenure.https.post(path, body.as_bytes()).unwrap().json()["response"]["uid"],
                "the-uid"
            );
        }
        let peak = tenure.server.process.memory("VmHWM");
        assert!(peak < 96.0, "body {index} took {peak} MiB");
    }
}

#[test]
fn the_two_phases_share_no_audit_annotation() {
    let tenure = Standalone::start("", &[app_namespace()]);
    let call = |path, object: &Value| {
        tenure
            .https
            .post(path, review(object, None).to_string().as_bytes())
            .unwrap()
            .json()["response"]
            .take()
    };
    let written = merged(
        pod("app", "p", fs_group(1)),
        annotations(json!({"tenure.dev/strip": "typo"})),
    );
    let mutated = call("/mutate", &written);
    assert_eq!(
        mutated["auditAnnotations"],
        json!({"mutate-warned": "scc/fsGroup", "stripped": "1"})
    );
    let validated = call("/validate", &patched(&written, &mutated));
    assert_eq!(
        validated["auditAnnotations"],
        json!({"scc": "restricted-v2", "warned": "scc/strip"})
    );
}

#[test]
fn new_certificate_files_are_served_and_bad_ones_keep_the_last_good_pair() {
    let tenure = Standalone::start("", &[]);
    let at = tenure.directory.path();
    process::tenure_in(at, "certs").exits(2);
    process::tenure_in(at, "certs --cert-dir new --host a,b").exits(2);
    process::tenure_in(at, "certs --cert-dir new").exits(0);
    let new = |name: &str| std::fs::read(at.join("new").join(name)).unwrap();
    let steps = [
        (
            "tls.crt",
            new("tls.crt")[..200].to_vec(),
            "can't read the certificate",
        ),
        ("tls.crt", new("tls.crt"), "not the certificate's"),
    ];
    for (name, content, complaint) in steps {
        write(&at.join("certs"), name, content);
        wait_until(complaint, || {
            tenure.server.process.log().contains(complaint)
        });
        assert!(is_serving(&tenure.https) && tenure.server.is_ready());
    }
    write(&at.join("certs"), "tls.key", new("tls.key"));
    wait_until("the new certificate", || {
        is_serving(&Endpoint::trusting(
            tenure.server.port,
            &new("ca.crt"),
            "tenure.tenure.svc",
        ))
    });
    assert!(!is_serving(&tenure.https));
}

#[test]
fn a_client_ca_keeps_other_callers_out() {
    let (ca_key, client_key) = (
        rcgen::KeyPair::generate().unwrap(),
        rcgen::KeyPair::generate().unwrap(),
    );
    let mut parameters = rcgen::CertificateParams::default();
    parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let ca = rcgen::CertifiedIssuer::self_signed(parameters, ca_key).unwrap();
    let client = rcgen::CertificateParams::new(["kube-apiserver".to_owned()])
        .unwrap()
        .signed_by(&client_key, &ca)
        .unwrap();
    let directory = tempfile::tempdir().unwrap();
    let tenure = Standalone::start(
        &format!(
            "certs: {{clientCa: {}}}",
            write(directory.path(), "ca.crt", ca.pem()).display()
        ),
        &[],
    );
    assert!(!is_serving(&tenure.https));

    let builder = http::client_trusting(
        &std::fs::read(tenure.directory.path().join("certs/ca.crt")).unwrap(),
    );
    let (chain, key): (Vec<CertificateDer>, _) = (
        vec![client.into()],
        PrivateKeyDer::from_pem_slice(client_key.serialize_pem().as_bytes()).unwrap(),
    );
    let config = builder.with_client_auth_cert(chain, key).unwrap();
    assert!(is_serving(&Endpoint {
        port: tenure.server.port,
        tls: Some((Arc::new(config), "localhost".to_owned()))
    }));
}

#[test]
fn on_sigterm_it_fails_readiness_serves_on_and_then_drains() {
    let mut tenure = Standalone::start("shutdownDelay: 1h", &[]);
    let request = http::post("/validate", &good_review());
    let mut connection = tenure.https.connect().unwrap();
    assert_eq!(
        connection.send(&request).unwrap().header("connection"),
        None
    );
    tenure.server.process.signal("TERM");
    wait_until("readiness to fail", || {
        tenure
            .server
            .admin
            .get("/readyz")
            .unwrap()
            .text()
            .contains("shutting down")
    });
    assert_eq!(
        connection.send(&request).unwrap().header("connection"),
        Some("close")
    );

    let (start, end) = request.split_at(request.len() - 1);
    let mut under_way = tenure.https.connect().unwrap();
    under_way.write(start).unwrap();
    // The second signal ends the delay.
    tenure.server.process.signal("TERM");
    wait_until("the port to close", || tenure.https.connect().is_err());
    assert_eq!(
        under_way.send(end).unwrap().json()["response"]["allowed"],
        true
    );
    assert_eq!(tenure.server.process.wait(), 0);
}

#[test]
fn a_handshake_is_post_quantum_and_takes_one_round_trip() {
    let tenure = Standalone::start("", &[]);
    let (config, name) = tenure.https.tls.clone().unwrap();
    let mut session = rustls::ClientConnection::new(config, name.try_into().unwrap()).unwrap();
    session
        .complete_io(&mut std::net::TcpStream::connect(("127.0.0.1", tenure.server.port)).unwrap())
        .unwrap();
    assert_eq!(session.handshake_kind(), Some(rustls::HandshakeKind::Full));
    assert_eq!(
        session.negotiated_key_exchange_group().unwrap().name(),
        rustls::NamedGroup::X25519MLKEM768
    );
}
