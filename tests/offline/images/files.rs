//! What is kept of a file.

use std::io::Read;

use tenure::model::image::{FileCapabilities, Format};

use super::*;

const CAPABILITY: &str = "SCHILY.xattr.security.capability";

#[test]
fn capabilities_are_read_in_each_revision() {
    let of = |words: &[u32]| {
        let value: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let layer = Tarball::new().extended(&[(CAPABILITY, &value)]);
        let image = stack([layer.file("ping", 0o755, "").file("next", 0o755, "")]);
        assert_eq!(image.get("/next").unwrap().capabilities(), None);
        image.get("/ping").unwrap().capabilities()
    };
    let set = |permitted, inheritable, effective| {
        Some(FileCapabilities {
            permitted,
            inheritable,
            effective,
        })
    };
    // Ten is also a newline, which ends a PAX record.
    assert_eq!(of(&[0x100_0001, 10, 2]), set(10, 2, true));
    assert_eq!(of(&[0x200_0000, 10, 0, 1, 0]), set(1 << 32 | 0xa, 0, false));
    assert_eq!(of(&[0x300_0001, 1024, 0, 0, 0, 0]), set(1024, 0, true));
    // These count only in a user namespace whose root is 100000.
    assert_eq!(of(&[0x300_0001, 1024, 0, 0, 0, 100_000]), None);
    assert_eq!(of(&[0x200_0001, 1024]), None);
}

#[test]
fn a_file_that_is_written_again_loses_its_capabilities() {
    let base = Tarball::new()
        .capabilities(1024, true)
        .file("app", 0o755, "");
    assert_eq!(
        stack([base, app_layer()])
            .get("/app")
            .unwrap()
            .capabilities(),
        None
    );
}

#[test]
fn programs_and_scripts_are_told_apart() {
    let late = format!("#!/bin/bash -e\n{}chown app /data\n", "true\n".repeat(1000));
    let image = stack([Tarball::new()
        .file("entry", 0o644, late)
        .file("tool", 0o755, "#!/usr/bin/python3\nchown = 1\n")
        .file("binary", 0o755, b"MZ\0\0")
        .file("notes", 0o644, "chown app /data\n")]);
    let entry = |path| image.get(path).unwrap();
    let script = entry("/entry").script().unwrap();
    assert_eq!(
        (script.lines[0].number, &*script.lines[0].operand),
        (1002, "app")
    );
    assert_eq!(entry("/tool").script().unwrap().lines, []);
    assert_eq!(entry("/binary").format(), Some(&Format::Other));
    assert_eq!(entry("/notes").facts(), None);
}

#[test]
#[cfg(all(target_os = "linux", not(target_feature = "crt-static")))]
fn the_loader_of_a_real_program_is_found() {
    let mut start = Vec::new();
    let program = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
    program.take(8192).read_to_end(&mut start).unwrap();
    let image =
        stack([Tarball::new()
            .file("whole", 0o755, &start)
            .file("cut", 0o755, &start[..70])]);

    let loader = std::fs::canonicalize(image.get("/whole").unwrap().loader().unwrap()).unwrap();
    let mapped = std::fs::read_to_string("/proc/self/maps").unwrap();
    crate::support::assert_contains(&mapped, &[loader.to_str().unwrap()]);
    assert_eq!(
        image.get("/cut").unwrap().format(),
        Some(&Format::Elf { loader: None })
    );
}

#[test]
fn the_loader_is_found_in_each_layout() {
    for name in ["elf64", "elf32-big-endian"] {
        let path = crate::support::repository("tests/fuzz/inputs/programs").join(name);
        let image = stack([Tarball::new().file("app", 0o755, std::fs::read(path).unwrap())]);
        assert_eq!(image.get("/app").unwrap().loader(), Some("/lib/ld.so"));
    }
}

#[test]
fn accounts_are_read_through_links_and_are_unknown_if_too_long() {
    let image = stack([Tarball::new()
        .file(
            "usr/etc/passwd",
            0o644,
            "# note\nbroken\napp:x:1000:50::/home/app:/bin/sh\n",
        )
        .symlink("etc/passwd", "../usr/etc/passwd")
        .file("etc/group", 0o644, "staff:x:50:app,web\n")]);
    let [user] = image.users().unwrap() else {
        panic!("{:?}", image.users())
    };
    assert_eq!(
        (&*user.name, user.uid, user.gid, &*user.home),
        ("app", 1000, 50, "/home/app")
    );
    assert_eq!(image.groups().unwrap()[0].members, ["app", "web"]);

    let image = stack([Tarball::new().file("etc/passwd", 0o644, vec![b'\n'; (1 << 20) + 1])]);
    assert_eq!(image.users(), None);
    assert_eq!(image.groups(), Some(&[][..]));
}
