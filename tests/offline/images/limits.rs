//! Each limit that `docs/registries.md` states.

use std::io::{BufReader, Read};

use super::*;
use crate::support::registry::Auth;
use crate::support::stub::{Stub, response};
use crate::support::*;

#[test]
fn an_archive_is_read_up_to_each_limit_and_no_further() {
    let links = |count: usize| {
        let link =
            |layer: Tarball, at: usize| layer.symlink(&at.to_string(), &(at + 1).to_string());
        (0..count).fold(Tarball::new(), link).file("0/file", 0, "")
    };
    let depth = |count: usize| Tarball::new().file(&"d/".repeat(count), 0, "");
    let length = |count: usize| Tarball::new().file(&"n".repeat(count), 0, "");
    let header = |count: usize| {
        Tarball::new()
            .extended(&[("comment", &vec![b'c'; count << 10])])
            .file("a", 0, "")
    };
    for (layer, most, expected) in [
        (links as fn(usize) -> Tarball, 40, "limit of 40 symlinks"),
        (depth, 128, "limit of 128 folders"),
        (length, 4096, "limit of 4096 bytes"),
        (header, 1023, "limit of 1 MiB"),
    ] {
        stack([layer(most)]);
        assert_contains(&archive_refusal(layer(most + 1).finish()), &[expected]);
    }
}

#[test]
fn a_huge_file_is_refused_by_its_header() {
    let mut header = Tarball::new()
        .extended(&[("size", b"70000000000")])
        .file("huge", 0, "")
        .finish();
    header.truncate(header.len() - 1024);
    let mut zeros = std::io::repeat(0).take(1 << 30);
    let stream = BufReader::new(header.as_slice().chain(&mut zeros));
    let error = Layer::read(stream, &Limits::default())
        .map(drop)
        .unwrap_err();
    assert_contains(&error.to_string(), &["limit of 64 GiB"]);
    assert!(zeros.limit() > 1023 << 20);
}

#[test]
fn entries_and_the_index_are_counted_over_all_layers() {
    let entries = Limits {
        entries: 10,
        ..Limits::default()
    };
    let index = Limits {
        index_bytes: 1 << 20,
        ..Limits::default()
    };
    let files = |count: usize, length: usize| {
        let add = |layer: Tarball, at| layer.file(&format!("{at:0length$}"), 0, "");
        (0..count).fold(Tarball::new(), add).finish()
    };
    for (layer, limits, expected) in [
        (files(6, 1), entries, "limit of 10 entries"),
        (files(150, 4000), index, "limit of 1 MiB"),
    ] {
        try_stack([layer.clone()], &limits).unwrap();
        assert_contains(
            &try_stack([layer.clone(), layer], &limits).unwrap_err(),
            &[expected],
        );
    }
    let implied = Tarball::new().file(&"d/".repeat(11), 0, "").finish();
    assert_contains(
        &try_stack([implied], &entries).unwrap_err(),
        &["limit of 10 entries"],
    );

    // What follows the limit is not looked at.
    let mut endless = files(11, 1);
    endless.truncate(11 * 512);
    endless.extend([1; 512]);
    assert_contains(
        &try_stack([endless], &entries).unwrap_err(),
        &["limit of 10 entries"],
    );
}

#[test]
fn a_zstd_window_is_refused_by_its_header() {
    // A frame's magic number, flags and window of 2 ^ power bytes, and one empty block.
    let frame = |power: u8| vec![0x28, 0xb5, 0x2f, 0xfd, 0, (power - 10) << 3, 1, 0, 0];
    try_stack([frame(27)], &Limits::default()).unwrap();
    assert_contains(&archive_refusal(frame(28)), &["too much memory"]);
}

#[test]
fn links_cannot_make_an_archive_slow() {
    let base = Tarball::new().symlink("far", &"/".repeat(4000));
    let layer = (0..300).fold(base, |layer, _| layer.file("far/file", 0, ""));
    assert_contains(
        &archive_refusal(layer.finish()),
        &["more steps than the limit"],
    );
}

#[test]
fn a_manifest_past_a_limit_is_refused_before_any_download() {
    let descriptor = |size: u64| {
        let media_type = "application/vnd.oci.image.config.v1+json";
        json!({"mediaType": media_type, "digest": tarball::digest(b""), "size": size})
    };
    let manifest =
        |layers: Vec<Value>| json!({"config": descriptor(0), "layers": layers}).to_string();
    for (body, expected) in [
        (
            manifest(vec![descriptor(1); 257]),
            "257 layers, and the limit is 256",
        ),
        (manifest(vec![descriptor(33 << 30); 2]), "limit of 64 GiB"),
        (manifest(vec![descriptor(u64::MAX); 2]), "limit of 64 GiB"),
        (" ".repeat((4 << 20) + 1), "limit of 4 MiB"),
    ] {
        let registry = Stub::start(move |call| {
            let is_manifest = call.method == "GET" && call.path.contains("manifests");
            response(200, &[], if is_manifest { body.as_str() } else { "" })
        });
        let reason = refusal(&format!("{}/app", registry.host()), &Options::bare());
        assert_contains(&reason, &[expected]);
        assert!(
            registry
                .take_calls()
                .iter()
                .all(|call| !call.path.contains("blobs"))
        );
    }
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn indexes_nest_four_deep() {
    let registry = Registry::start(Auth::None);
    let wrap = |inner: Pushed, _| registry.push_index("app", &[inner.descriptor]);
    let deepest = (0..4).fold(push_app(&registry, "app"), wrap);
    assert_reads_app(&deepest.reference, &Options::bare());
    let reason = refusal(&wrap(deepest, 0).reference, &Options::bare());
    assert_contains(&reason, &["nested deeper than the limit of 4"]);
}
