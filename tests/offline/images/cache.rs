//! What the cache saves, and what it must not hold.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::*;
use crate::support::registry::Auth;
use crate::support::stub::Stub;
use crate::support::*;

fn cached_in(folder: &Path) -> Options {
    Options {
        cache: Some(folder.into()),
        ..Options::bare()
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    folder
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect()
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn only_what_is_new_is_downloaded() {
    let (registry, cache) = (Registry::start(Auth::None), tempfile::tempdir().unwrap());
    let (real, options) = (registry.endpoint.clone(), cached_in(cache.path()));
    let front = Stub::start(move |call| call.pass_to(&real));
    let image = format!("{}/app:1", front.host());
    let first = push_app(&registry, "app");
    let fresh = read(&image, &options);
    front.take_calls();

    assert_eq!(
        read(&format!("{image}@{}", first.digest()), &options),
        fresh
    );
    assert!(front.take_calls().is_empty());
    assert_eq!(read(&image, &options), fresh);
    let calls: Vec<String> = (front.take_calls().iter())
        .map(|call| format!("{} {}", call.method, call.path))
        .collect();
    assert_eq!(calls, ["GET /v2/", "HEAD /v2/app/manifests/1"]);

    // The tag moves to an image with one more layer.
    let layers = [
        app_layer().gzip(),
        Tarball::new().file("new", 0o644, "").gzip(),
    ];
    registry.push("app", &json!({}), &layers);
    assert_eq!(
        listing(&read(&image, &options)),
        ["/app 0:0 755", "/new 0:0 644"]
    );
    let calls = front.take_calls();
    let downloads = layers.map(|layer| {
        calls
            .iter()
            .any(|call| call.path.ends_with(&tarball::digest(&layer.bytes)))
    });
    assert_eq!(downloads, [false, true]);

    // What a tag stood for is no answer while its registry is down.
    let image = first.reference;
    read(&image, &options);
    drop(registry);
    assert_contains(&refusal(&image, &options), &["can't reach"]);
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn a_cache_that_is_corrupt_or_cannot_be_written_changes_no_answer() {
    let (registry, cache) = (Registry::start(Auth::None), tempfile::tempdir().unwrap());
    let (image, options) = (
        push_app(&registry, "app").reference,
        cached_in(cache.path()),
    );
    let fresh = read(&image, &options);
    let rename_app: fn(&mut Vec<u8>) = |bytes| {
        let at = bytes.windows(3).rposition(|name| name == b"app").unwrap();
        bytes[at] = b'o';
    };
    for spoil in [
        rename_app,
        |bytes| bytes.truncate(bytes.len() / 2),
        Vec::clear,
    ] {
        assert_eq!(files(cache.path()).len(), 2);
        for path in files(cache.path()) {
            let mut bytes = std::fs::read(&path).unwrap();
            spoil(&mut bytes);
            std::fs::write(path, bytes).unwrap();
        }
        assert_eq!(read(&image, &options), fresh);
    }
    let not_a_folder = write(cache.path(), "file", "");
    assert_eq!(read(&image, &cached_in(&not_a_folder)), fresh);
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn the_cache_holds_no_secret_and_nothing_long_unused() {
    let (registry, folder) = (Registry::start(Auth::Token), tempfile::tempdir().unwrap());
    let cache = folder.path().join("cache");
    let [old, foreign] = ["index-old", "not-ours"].map(|name| {
        let path = write(&cache, name, "");
        let file = std::fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_hours(31 * 24))
            .unwrap();
        path
    });
    let layer = Tarball::new()
        .file("etc/passwd", 0o644, "app:hash-sesame:1:1:note-sesame:/:\n")
        .file("etc/key", 0o600, "key-sesame")
        .file(
            "entry",
            0o755,
            "#!/bin/sh\nKEY=sesame gosu app login sesame\n",
        );
    let config = json!({"Env": ["URL=db://app:sesame@db", "DB_PASSWORD=/sesame", "HOME=/home"], "Labels": {"a": "sesame"}});
    let image = registry.push("app", &config, &[layer.gzip()]).reference;
    let options = Options {
        credential_files: vec![registry.log_in(folder.path())],
        ..cached_in(&cache)
    };
    assert_eq!(read(&image, &options).config.env, ["HOME=/home"]);

    assert!(!old.exists() && foreign.exists());
    std::fs::remove_file(foreign).unwrap();
    for path in files(&cache) {
        let content = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        assert_contains(&content, &["gosu"]);
        // The last is how a token starts.
        for secret in ["sesame", &registry::login(registry::PASSWORD), "eyJ"] {
            assert!(!content.contains(secret), "{secret} in {content}");
        }
        #[cfg(unix)]
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777,
            0o600
        );
    }
}
