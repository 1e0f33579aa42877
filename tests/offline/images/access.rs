//! Credentials, CAs, proxies and redirects.

use std::path::Path;

use super::*;
use crate::support::registry::{Auth, PASSWORD, PROXIED_NAME, PUBLIC, REFRESH_TOKEN, USER, login};
use crate::support::stub::{Stub, response};
use crate::support::*;

/// `entry` is what `config.json` holds for the host.
fn logged_in(folder: &Path, host: &str, entry: &Value) -> Options {
    let config = json!({"auths": {host: entry}}).to_string();
    Options {
        credential_files: vec![
            folder.join("missing.json"),
            write(folder, "config.json", config),
        ],
        ..Options::bare()
    }
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn a_password_opens_a_registry_and_is_in_no_message() {
    for auth in [Auth::Basic, Auth::Token] {
        let (registry, folder) = (Registry::start(auth), tempfile::tempdir().unwrap());
        let (host, image) = (registry.host(), push_app(&registry, "app").reference);
        let with = |host: &str, entry: Value| logged_in(folder.path(), host, &entry);
        let right = json!({"auth": login(PASSWORD)});
        assert_reads_app(&image, &with(&host, right.clone()));
        assert_reads_app(
            &image,
            &with(
                &format!("https://{host}/v2/"),
                json!({"username": USER, "password": PASSWORD}),
            ),
        );

        for (host, entry, advice) in [
            ("127.0.0.1", right, "run `docker login 127.0.0.1:"),
            (&host, json!({"auth": login("wrong-sesame")}), "were sent"),
            (
                &host,
                json!({"auth": "raw-sesame!"}),
                "config.json is malformed",
            ),
        ] {
            let secret = text(&entry["auth"]).to_owned();
            let reason = refusal(&image, &with(host, entry));
            assert_contains(&reason, &["401 Unauthorized", advice]);
            assert!(
                !reason.contains("sesame") && !reason.contains(&secret),
                "{reason}"
            );
        }
    }
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn one_token_serves_a_pull_with_or_without_a_login() {
    let (registry, folder) = (Registry::start(Auth::Token), tempfile::tempdir().unwrap());
    let methods = || {
        let calls = registry.token_server.as_ref().unwrap().take_calls();
        calls
            .into_iter()
            .map(|call| call.method)
            .collect::<Vec<_>>()
    };
    assert_reads_app(
        &push_app(&registry, &format!("{PUBLIC}app")).reference,
        &Options::bare(),
    );
    assert_eq!(methods(), ["GET"]);

    let options = logged_in(
        folder.path(),
        &registry.host(),
        &json!({"identitytoken": REFRESH_TOKEN}),
    );
    assert_reads_app(&push_app(&registry, "app").reference, &options);
    assert_eq!(methods(), ["POST"]);
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn a_token_that_has_expired_is_replaced() {
    let registry = Registry::start(Auth::Token);
    push_app(&registry, "public/app");
    let (real, mut expired) = (registry.endpoint.clone(), None);
    let front = Stub::start(move |call| {
        let mut call = call.clone();
        let token = call.header("authorization").map(str::to_owned);
        if call.path.contains("blobs") && *expired.get_or_insert(token.clone()) == token {
            call.headers.clear();
        }
        call.pass_to(&real)
    });
    assert_reads_app(&format!("{}/public/app:1", front.host()), &Options::bare());
    assert_eq!(
        registry.token_server.as_ref().unwrap().take_calls().len(),
        2
    );
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn a_private_ca_is_trusted_for_its_own_registry_and_through_a_proxy() {
    let (registry, folder) = (
        Registry::start_with_tls(Auth::Basic),
        tempfile::tempdir().unwrap(),
    );
    let image = push_app(&registry, "app").reference;
    let proxy = proxy::tunnel_to(registry.endpoint.port);
    let options = |host: &str| Options {
        ca_folders: vec![folder.path().into()],
        https_proxy: Some(format!("http://me:proxy-sesame@127.0.0.1:{}", proxy.port)),
        ..logged_in(folder.path(), host, &json!({"auth": login(PASSWORD)}))
    };
    for (host, image) in [
        (registry.host(), image),
        (PROXIED_NAME.into(), format!("{PROXIED_NAME}/app:1")),
    ] {
        let reason = refusal(&image, &options(&host));
        assert_contains(
            &reason,
            &["its CA is unknown", &format!("certs.d/{host}/ca.crt")],
        );
        assert_eq!(reason.contains("through the proxy"), host == PROXIED_NAME);
        assert!(!reason.contains("sesame"), "{reason}");
        write(folder.path(), &format!("{host}/ca.crt"), registry.ca());
        assert_reads_app(&image, &options(&host));
    }
}

#[test]
fn a_proxy_gets_its_password_and_no_message_does() {
    let proxy = Stub::start(|_| response(407, &[], ""));
    for (scheme, expected) in [("http", "407"), ("socks5", "HTTPS_PROXY is not")] {
        let options = Options {
            https_proxy: Some(format!("{scheme}://{USER}:{PASSWORD}@{}", proxy.host())),
            ..Options::bare()
        };
        let reason = refusal(&format!("{PROXIED_NAME}/app"), &options);
        assert_contains(&reason, &[expected]);
        assert!(!reason.contains(PASSWORD), "{reason}");
    }
    let call = proxy.take_calls().remove(0);
    assert_eq!(call.path, format!("{PROXIED_NAME}:443"));
    assert_eq!(
        call.header("proxy-authorization"),
        Some(&*format!("Basic {}", login(PASSWORD)))
    );
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn credentials_do_not_follow_a_redirect_to_another_server() {
    let (private, open) = (Registry::start(Auth::Basic), Registry::start(Auth::None));
    for (registry, name) in [(&private, "app"), (&private, "locked"), (&open, "app")] {
        push_app(registry, name);
    }
    let token_server = Stub::start(|_| response(200, &[], r#"{"token": "t"}"#));
    let challenge = format!(r#"Bearer realm="http://{}/""#, token_server.host());
    let blobs = open.endpoint.clone();
    let storage = Stub::start(move |call| {
        if call.path.contains("locked") {
            let echo = json!({"errors": [{"code": call.path, "message": call.path}]});
            return response(401, &[("www-authenticate", &challenge)], echo.to_string());
        }
        call.pass_to(&blobs)
    });
    let (real, elsewhere) = (private.endpoint.clone(), storage.host());
    let front = Stub::start(move |call| {
        let location = match &call.path {
            path if path.contains("blobs") => format!("http://{elsewhere}{path}?signature=sesame"),
            path if path.ends_with("/1") => format!("{path}?moved"),
            _ => return call.pass_to(&real),
        };
        response(307, &[("location", &location)], "")
    });
    let folder = tempfile::tempdir().unwrap();
    let options = logged_in(
        folder.path(),
        &front.host(),
        &json!({"auth": login(PASSWORD)}),
    );

    assert_reads_app(&format!("{}/app:1", front.host()), &options);
    let reason = refusal(&format!("{}/locked:1", front.host()), &options);
    assert!(
        reason.contains("401") && !reason.contains("sesame"),
        "{reason}"
    );
    let calls = storage.take_calls();
    assert_eq!(calls.len(), 3);
    assert!(
        calls
            .iter()
            .all(|call| call.header("authorization").is_none())
    );
    assert!(token_server.take_calls().is_empty());
}
