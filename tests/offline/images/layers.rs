//! How layers stack.

use tar::EntryType;
use tenure::model::image::Unresolved;

use super::*;
use crate::support::*;

fn lower() -> Tarball {
    (Tarball::new().owner(7, 8).directory("a/", 0o770))
        .directory("a/b/", 0o700)
        .file("a/b/old", 0o600, "")
        .file("a/other", 0o600, "")
}

#[test]
fn a_whiteout_hides_only_what_lower_layers_hold() {
    let upper = (Tarball::new().file("a/.wh.b", 0, ""))
        .file("a/new", 0o644, "")
        .file("a/.wh.new", 0, "")
        .file(".wh.never-there", 0, "");
    assert_eq!(
        listing(&stack([lower(), upper])),
        ["/a/ 7:8 770", "/a/new 0:0 644", "/a/other 7:8 600"]
    );
}

#[test]
fn an_opaque_folder_hides_lower_layers_wherever_its_marker_stands() {
    let marker = |layer: Tarball| layer.file("a/.wh..wh..opq", 0, "");
    let entries = |layer: Tarball| layer.directory("a/b", 0o711).file("a/b/new", 0o644, "");
    for upper in [
        marker(entries(Tarball::new())),
        entries(marker(Tarball::new())),
    ] {
        assert_eq!(
            listing(&stack([lower(), upper])),
            ["/a/ 7:8 770", "/a/b/ 0:0 711", "/a/b/new 0:0 644"]
        );
    }
}

#[test]
fn markers_keep_the_owners_of_implied_parents_and_do_nothing_in_the_root() {
    let upper = (Tarball::new().file(".wh..wh..opq", 0, ""))
        .file("a/.wh..wh..opq", 0, "")
        .file("a/b/new", 0o644, "");
    assert_eq!(
        listing(&stack([lower().file("top", 0o644, ""), upper])),
        [
            "/a/ 7:8 770",
            "/a/b/ 7:8 700",
            "/a/b/new 0:0 644",
            "/top 7:8 644"
        ]
    );
}

#[test]
fn a_hard_link_cannot_reach_a_lower_layer() {
    let layers = [lower(), Tarball::new().hard_link("link", 0o600, "a/other")];
    let reason = try_stack(layers.map(Tarball::finish), &Limits::default()).unwrap_err();
    assert_contains(&reason, &["layer 2", "not a file of that layer"]);
}

#[test]
fn a_folder_over_a_folder_keeps_its_entries_and_anything_else_replaces() {
    let upper = (Tarball::new().owner(1, 0).directory("./a/", 0o2775))
        .file("a/b", 0o4755, "")
        .directory("a/other", 0o1777)
        .entry(EntryType::Fifo, "/implied/pipe", 0o600, "", b"");
    assert_eq!(
        listing(&stack([lower(), upper])),
        [
            "/a/ 1:0 2775",
            "/a/b 1:0 4755",
            "/a/other/ 1:0 1777",
            "/implied/ 0:0 755",
            "/implied/pipe 1:0 600"
        ]
    );
}

#[test]
fn a_path_follows_the_symlinks_of_its_own_layer_alone() {
    let base = (Tarball::new().symlink("bin", "../usr/bin")).file("bin/sh", 0o755, "");
    let usr = ["/usr/ 0:0 755", "/usr/bin/ 0:0 755", "/usr/bin/sh 0:0 755"];
    assert_eq!(
        listing(&stack([base.clone()])),
        [&["/bin -> ../usr/bin"], &usr[..]].concat()
    );
    assert_eq!(
        listing(&stack([base, Tarball::new().file("bin/app", 0o755, "")])),
        [&["/bin/ 0:0 755", "/bin/app 0:0 755"], &usr[..]].concat()
    );
}

#[test]
fn no_name_leaves_the_root_or_changes_it() {
    let layer = (Tarball::new().owner(1, 1).directory("./", 0o700)).file("../../up", 0o644, "");
    let image = stack([layer]);
    assert_eq!(listing(&image), ["/up 1:1 644"]);
    assert_eq!((image.root.uid, image.root.mode), (0, 0o755));
}

#[test]
fn a_hard_link_shares_its_file_and_outlives_it() {
    let base = (Tarball::new().capabilities(1 << 13, true))
        .file("first", 0o700, "#!/bin/sh\n")
        .owner(5, 6)
        .capabilities(1 << 13, true)
        .hard_link("second", 0o750, "./first");
    assert_eq!(
        listing(&stack([base.clone()])),
        ["/first 5:6 750", "/second 5:6 750"]
    );

    let image = stack([base, Tarball::new().file(".wh.first", 0, "")]);
    assert_eq!(listing(&image), ["/second 5:6 750"]);
    let link = image.get("/second").unwrap();
    assert_eq!(
        link.script().unwrap().interpreter.as_deref(),
        Some("/bin/sh")
    );
    assert_eq!(link.capabilities().unwrap().permitted, 1 << 13);
}

#[test]
fn a_loop_of_symlinks_spoils_only_the_paths_through_it() {
    let looped = Tarball::new().symlink("a", "b").symlink("b", "/a");
    let image = stack([looped.clone()]);
    assert_eq!(
        image.resolve("/a/x").target.unwrap_err(),
        Unresolved::TooManyLinks
    );
    let through = looped.file("a/x", 0o644, "");
    assert_contains(
        &archive_refusal(through.finish()),
        &["\"a/x\"", "limit of 40 symlinks"],
    );
}

#[test]
fn long_names_and_large_ids_are_read_in_both_formats() {
    let name = "n".repeat(200);
    let pax = (Tarball::new().extended(&[("uid", b"1000650000"), ("gid", b"4000000000")]))
        .file(&name, 0o644, "");

    let mut header = tar::Header::new_gnu();
    header.set_uid(1_000_650_000);
    header.set_gid(4_000_000_000);
    header.set_mode(0o100_644);
    header.set_size(0);
    let mut gnu = tar::Builder::new(Vec::new());
    gnu.append_data(&mut header, &name, &[][..]).unwrap();

    for archive in [pax.finish(), gnu.into_inner().unwrap()] {
        let image = try_stack([archive], &Limits::default()).unwrap();
        assert_eq!(
            listing(&image),
            [format!("/{name} 1000650000:4000000000 644")]
        );
    }
}

#[test]
fn what_a_runtime_cannot_unpack_is_refused() {
    let file = || Tarball::new().file("file", 0o644, [1; 2000]);
    let cut = |mut bytes: Vec<u8>, length| {
        bytes.truncate(length);
        bytes
    };
    let too_large = Tarball::new().extended(&[("uid", b"4294967296")]);
    let malformed = Tarball::new().entry(EntryType::XHeader, "x", 0, "", b"99 path=a\n");
    for (archive, expected) in [
        (
            file().hard_link("a", 0, "missing").finish(),
            "which is not a file",
        ),
        (file().file("file/a", 0, "").finish(), "is not a folder"),
        (file().file(".wh...", 0, "").finish(), "hides no name"),
        (
            file().entry(EntryType::new(b'Z'), "a", 0, "", b"").finish(),
            "can't unpack",
        ),
        (too_large.file("a", 0, "").finish(), "out of range"),
        (malformed.finish(), "header is malformed"),
        (cut(file().finish(), 100), "ends too early"),
        (cut(file().finish(), 1500), "ends too early"),
        (cut(file().gzip().bytes, 30), "ends too early"),
        (cut(file().zstd().bytes, 30), "ends too early"),
        (vec![b'x'; 2000], "not a tar archive"),
    ] {
        assert_contains(&archive_refusal(archive), &[expected]);
    }
}
