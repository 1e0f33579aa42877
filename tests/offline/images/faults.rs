//! Registries that are busy, break off, or serve the wrong bytes.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::*;
use crate::support::registry::Auth;
use crate::support::stub::{Stub, response};
use crate::support::tarball::digest;
use crate::support::*;

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn what_does_not_match_its_digest_is_refused_and_not_cached() {
    let (registry, cache) = (Registry::start(Auth::None), tempfile::tempdir().unwrap());
    let options = Options {
        cache: Some(cache.path().into()),
        ..Options::bare()
    };
    // Larger than what is held back, and changed past the archive's end, where only the digest shows it.
    let mut layer = app_layer().plain();
    layer.bytes.resize(1 << 20, 0);
    let pushed = registry.push("app", &json!({"Cmd": ["/app"]}), &[layer.clone()]);
    let manifest: Value =
        serde_json::from_slice(&std::fs::read(registry.stored(pushed.digest())).unwrap()).unwrap();

    let change_last: fn(&mut Vec<u8>) = |bytes| *bytes.last_mut().unwrap() = 1;
    let add_space: fn(&mut Vec<u8>) = |bytes| bytes.push(b' ');
    let mismatch = "doesn't match the digest";
    for (digest, spoil, expected) in [
        (pushed.digest(), add_space, mismatch),
        (text(&manifest["config"]["digest"]), add_space, mismatch),
        (&digest(&layer.bytes), change_last, mismatch),
        (
            &digest(&layer.bytes),
            |bytes| bytes.truncate(2048),
            "shorter than its manifest says",
        ),
    ] {
        let path = registry.stored(digest);
        let whole = std::fs::read(&path).unwrap();
        let mut spoiled = whole.clone();
        spoil(&mut spoiled);
        std::fs::write(&path, spoiled).unwrap();
        assert_contains(&refusal(&pushed.by_digest(), &options), &[expected]);
        assert_eq!(cache.path().read_dir().unwrap().count(), 0);
        std::fs::write(&path, whole).unwrap();
    }
    assert_reads_app(&pushed.by_digest(), &options);
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn a_download_that_breaks_off_is_tried_three_times() {
    let registry = Registry::start(Auth::None);
    push_app(&registry, "app");
    let (real, layer) = (registry.endpoint.clone(), digest(&app_layer().gzip().bytes));
    let mut breaks = 0..5;
    let front = Stub::start(move |call| {
        let mut answer = call.pass_to(&real);
        if call.path.ends_with(&layer) && breaks.next().is_some() {
            answer.body.truncate(20);
        }
        answer
    });
    let image = format!("{}/app:1", front.host());
    assert_contains(
        &refusal(&image, &Options::bare()),
        &["layer 1: the download broke off"],
    );
    assert_reads_app(&image, &Options::bare());
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn a_busy_registry_is_asked_again_no_sooner_than_it_says() {
    let registry = Registry::start(Auth::None);
    push_app(&registry, "app");
    let (real, mut refused_at) = (registry.endpoint.clone(), None);
    let front = Stub::start(
        move |call| match refused_at.map(|at: Instant| at.elapsed()) {
            None if call.path.contains("blobs") => {
                refused_at = Some(Instant::now());
                response(429, &[("retry-after", "1")], "")
            }
            Some(waited) if waited < Duration::from_secs(1) => response(403, &[], ""),
            _ => call.pass_to(&real),
        },
    );
    let (image, shown) = (format!("{}/app:1", front.host()), Mutex::new(String::new()));
    let show = |line: &str| shown.lock().unwrap().push_str(line);
    let images = tenure::images::read(&[image.clone()].into(), &Options::bare(), show);
    assert_eq!(listing(images[&image].as_ref().unwrap()), ["/app 0:0 755"]);
    assert_contains(
        &shown.lock().unwrap(),
        &["Read 0 of 1 images, 0 MiB; a registry is busy"],
    );
}

#[test]
fn a_registry_that_never_serves_is_given_up() {
    for (status, header, requests, expected) in [
        (429, ("retry-after", "0"), 5, "429 Too Many Requests"),
        (429, ("retry-after", "3600"), 1, "try again in 3600 s"),
        (
            503,
            ("retry-after", "18446744073709551615"),
            1,
            "503 Service Unavailable",
        ),
        (307, ("location", "again"), 11, "more than 10 redirects"),
    ] {
        let registry = Stub::start(move |call| match call.path.as_str() {
            "/v2/" => response(200, &[], ""),
            _ => response(status, &[header], ""),
        });
        assert_contains(
            &refusal(&format!("{}/app", registry.host()), &Options::bare()),
            &[expected],
        );
        assert_eq!(registry.take_calls().len(), 1 + requests, "{expected}");
    }
}
