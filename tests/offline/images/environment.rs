//! What the real binary takes from its environment.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::support::registry::{
    Auth, PASSWORD, PROXIED_NAME, REFRESH_TOKEN, USER, at_home, pod_of,
};
use crate::support::*;

fn check(home: &Path, image: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Output {
    let mut command = process::command(process::TENURE);
    at_home(&mut command, home).args(["check", "--images", "-"]);
    run(prepare(&mut command), pod_of(image).to_string())
}

fn push_server(registry: &Registry) -> String {
    let layer = Tarball::new().file("server", 0o755, b"\x7fELF\0").gzip();
    registry
        .push("app", &json!({"Cmd": ["/server"]}), &[layer])
        .reference
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn credential_helpers_are_asked_and_never_quoted() {
    let (registry, home) = (Registry::start(Auth::Token), tempfile::tempdir().unwrap());
    let (host, image) = (registry.host(), push_server(&registry));
    let answer = |user, secret| format!("echo '{}'", json!({"Username": user, "Secret": secret}));
    for (name, body) in [
        ("password", answer(USER, PASSWORD)),
        ("token", answer("<token>", REFRESH_TOKEN)),
        (
            "empty",
            "echo credentials not found in native keychain; exit 1".to_owned(),
        ),
        ("failing", "echo sesame; echo sesame >&2; exit 1".to_owned()),
        ("garbled", "echo sesame".to_owned()),
    ] {
        let script =
            format!("#!/bin/sh\nread -r host\n[ \"$1 $host\" = 'get {host}' ] || exit 2\n{body}\n");
        let path = write(home.path(), &format!("docker-credential-{name}"), script);
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    for (config, code, expected) in [
        (
            json!({"credsStore": "password", "auths": {&host: {}}}),
            0,
            "",
        ),
        (
            json!({"credsStore": "failing", "credHelpers": {&host: "token"}}),
            0,
            "",
        ),
        (json!({"credsStore": "empty"}), 2, "docker login"),
        (json!({"credsStore": "failing"}), 2, "a helper that failed"),
        (json!({"credsStore": "garbled"}), 2, "a helper that failed"),
        (
            json!({"credsStore": "absent"}),
            2,
            "a helper that can't be run",
        ),
    ] {
        write(home.path(), ".docker/config.json", config.to_string());
        let output = check(home.path(), &image, |it| it.env("PATH", home.path())).exits(code);
        let said = output.stdout + &output.stderr;
        assert_contains(&said, &[expected]);
        assert!(!said.contains("sesame"), "{said}");
    }
    assert_eq!(
        home.path()
            .join(".cache/tenure/images")
            .read_dir()
            .unwrap()
            .count(),
        2
    );
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn the_proxy_the_cas_and_the_login_come_from_the_usual_places() {
    let (registry, folder) = (
        Registry::start_with_tls(Auth::Basic),
        tempfile::tempdir().unwrap(),
    );
    push_server(&registry);
    let proxy = proxy::tunnel_to(registry.endpoint.port);
    let login = json!({"auths": {PROXIED_NAME: {"auth": registry::login(PASSWORD)}}}).to_string();
    let in_certs = |folder| format!("{folder}/certs.d/{PROXIED_NAME}/ca.crt");
    for (name, config, ca, variables) in [
        (
            "docker",
            "d/config.json",
            in_certs("d"),
            &[("DOCKER_CONFIG", "d")][..],
        ),
        (
            "podman",
            ".config/containers/auth.json",
            in_certs(".config/containers"),
            &[],
        ),
        (
            "files",
            "auth",
            "ca".to_owned(),
            &[("REGISTRY_AUTH_FILE", "auth"), ("SSL_CERT_FILE", "ca")],
        ),
    ] {
        let home = folder.path().join(name);
        write(&home, config, &login);
        write(&home, &ca, registry.ca());
        let variables = variables.iter().map(|(name, path)| (name, home.join(path)));
        let proxy = format!("127.0.0.1:{}", proxy.port);
        check(&home, &format!("{PROXIED_NAME}/app:1"), |it| {
            it.envs(variables).env("HTTPS_PROXY", proxy)
        })
        .exits(0);
    }
}
