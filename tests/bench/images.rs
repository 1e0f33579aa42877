//! `check --images` on a large image in a real registry, beside only decompressing its layer.

use std::io::{self, BufReader, Read};
use std::path::Path;
use std::process::Command;

use crate::files::{timed, timed_with_memory};
use crate::support::registry::{Auth, Registry};
use crate::support::tarball::{Blob, Tarball};
use crate::support::*;
use crate::{median, ms, row, time};

/// A debug build only shows that this works.
const FILES: usize = if cfg!(debug_assertions) {
    5_000
} else {
    200_000
};
const MEAN_FILE_BYTES: usize = 5_000;

/// Random words, which gzip shrinks to about a third.
fn prose(random: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    let word = |random: &mut fastrand::Rng| {
        (0..random.usize(2..14))
            .map(|_| random.u8(b'a'..=b'z'))
            .collect()
    };
    let words: Vec<Vec<u8>> = (0..1_000).map(|_| word(random)).collect();
    let mut text = Vec::new();
    while text.len() < length {
        text.extend(&words[random.usize(..words.len())]);
        text.push(if random.u8(..8) == 0 { b'\n' } else { b' ' });
    }
    text
}

/// Ten files to a folder, as in `node_modules`. One in a hundred is a program, and one a script.
fn layer() -> Tarball {
    let mut random = fastrand::Rng::with_seed(1);
    let text = prose(&mut random, FILES * MEAN_FILE_BYTES / 10);
    let mut layer = Tarball::new().file("server", 0o755, b"\x7fELF\0");
    for index in 0..FILES {
        let folder = format!(
            "usr/lib/modules/package-{}/part-{}",
            index / 200,
            index / 10 % 20
        );
        if index % 10 == 0 {
            layer = layer.directory(&folder, 0o755);
        }
        let (start, mode): (&[u8], u16) = match index % 100 {
            0 => (b"\x7fELF\0", 0o755),
            1 => (b"#!/bin/sh\n", 0o755),
            _ => (b"", 0o644),
        };
        let at = random.usize(..text.len() - 2 * MEAN_FILE_BYTES);
        let content = [start, &text[at..][..random.usize(..2 * MEAN_FILE_BYTES)]].concat();
        layer = layer.file(&format!("{folder}/module-{index}.js"), mode, content);
    }
    layer
}

/// From memory to nowhere, with the library that Tenure uses.
fn decompress(blob: &Blob) {
    let bytes = blob.bytes.as_slice();
    let stream: Box<dyn Read> = if blob.media_type.ends_with("gzip") {
        Box::new(flate2::bufread::GzDecoder::new(bytes))
    } else {
        Box::new(zstd::Decoder::with_buffer(bytes).unwrap())
    };
    io::copy(
        &mut BufReader::with_capacity(256 << 10, stream),
        &mut io::sink(),
    )
    .unwrap();
}

/// Makes a command that ends in Tenure's binary check the pod, with this folder's cache.
fn check<'a>(command: &'a mut Command, pod: &Path, home: &Path) -> &'a mut Command {
    registry::at_home(command, home)
        .args(["check", "--images", "--format", "json"])
        .arg(pod)
}

pub fn run() {
    let registry = Registry::start(Auth::None);
    for (format, compress) in [
        ("gzip", Tarball::gzip as fn(_) -> _),
        ("zstd", Tarball::zstd),
    ] {
        let layers = [compress(layer())];
        let image = registry.push(format, &json!({"Cmd": ["/server"]}), &layers);
        let scratch = tempfile::tempdir().unwrap();
        let pod = write(
            scratch.path(),
            "pod.json",
            registry::pod_of(&image.reference).to_string(),
        );

        let home = |round: usize| scratch.path().join(round.to_string());
        let rounds = [0, 1, 2].map(|round| {
            let (own, peak) = timed_with_memory(|command| check(command, &pod, &home(round)));
            [own, peak, time(|| decompress(&layers[0]))]
        });
        let [own, peak, plain] = [0, 1, 2].map(|figure| median(rounds.map(|round| round[figure])));
        let mut again = process::command(process::TENURE);
        let report = crate::support::run(check(&mut again, &pod, &home(0)), "")
            .exits(0)
            .json();
        assert_eq!(report["summary"]["pods"], 1, "{report}");
        let cached = timed(&mut again, 15);

        let megabytes = |bytes: usize| bytes / 1_000_000;
        let (whole, stored) = (
            megabytes(FILES * MEAN_FILE_BYTES),
            megabytes(layers[0].bytes.len()),
        );
        let case =
            format!("`check --images`, {FILES} files of {whole} MB in {stored} MB of {format}");
        row(
            &case,
            &ms(own),
            &format!("decompressing {}", ms(plain)),
            Some(own / plain),
            "little over 1x",
        );
        row(
            "Its peak memory",
            &format!("{peak:.0} MiB"),
            "",
            None,
            "128 MiB",
        );
        row("The same from the cache", &ms(cached), "", None, "100 ms");
    }
}
