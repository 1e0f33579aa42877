//! Reading images: from archives, and from a real registry.

mod access;
mod cache;
#[cfg(unix)]
mod environment;
mod faults;
mod files;
mod layers;
mod limits;
mod manifests;
mod model;

use std::sync::Arc;

use tenure::images::{Layer, Limits, Options, apply};
use tenure::model::image::{Content, Entry, Image, ImageResult};

use crate::support::json;
use crate::support::registry::{Pushed, Registry};
use crate::support::tarball::Tarball;

fn try_read(reference: &str, options: &Options) -> ImageResult {
    let mut images = tenure::images::read(&[reference.to_owned()].into(), options, |_| {});
    images.remove(reference).unwrap()
}

#[track_caller]
fn read(reference: &str, options: &Options) -> Arc<Image> {
    try_read(reference, options).unwrap()
}

/// Why an image can't be read.
#[track_caller]
fn refusal(reference: &str, options: &Options) -> String {
    try_read(reference, options).map(drop).unwrap_err()
}

fn app_layer() -> Tarball {
    Tarball::new().file("app", 0o755, "#!/bin/sh\n")
}

fn push_app(registry: &Registry, repository: &str) -> Pushed {
    registry.push(repository, &json!({"Cmd": ["/app"]}), &[app_layer().gzip()])
}

#[track_caller]
fn assert_reads_app(reference: &str, options: &Options) {
    let image = read(reference, options);
    assert_eq!(image.config.cmd, ["/app"]);
    assert_eq!(listing(&image), ["/app 0:0 755"]);
}

/// The image that these archives make, with no registry.
fn try_stack(
    archives: impl IntoIterator<Item = Vec<u8>>,
    limits: &Limits,
) -> Result<Image, String> {
    let layers = archives
        .into_iter()
        .map(|archive| Layer::read(archive.as_slice(), limits));
    let root = (layers.collect::<Result<Vec<_>, _>>()).and_then(|layers| apply(layers, limits));
    Ok(Image {
        root: root.map_err(|error| format!("{error:#}"))?,
        ..Image::builder().build()
    })
}

#[track_caller]
fn stack(layers: impl IntoIterator<Item = Tarball>) -> Image {
    try_stack(layers.into_iter().map(Tarball::finish), &Limits::default()).unwrap()
}

/// Why an archive can't be read.
#[track_caller]
fn archive_refusal(archive: Vec<u8>) -> String {
    try_stack([archive], &Limits::default())
        .map(drop)
        .unwrap_err()
}

/// A line for each entry, such as `/etc/ 0:0 755` or `/bin -> usr/bin`.
fn listing(image: &Image) -> Vec<String> {
    fn add(path: &str, folder: &Entry, lines: &mut Vec<String>) {
        for (name, entry) in folder.children() {
            let path = format!("{path}/{name}");
            let access = format!("{}:{} {:o}", entry.uid, entry.gid, entry.mode);
            lines.push(match &entry.content {
                Content::Directory(_) => format!("{path}/ {access}"),
                Content::Symlink(target) => format!("{path} -> {target}"),
                Content::File(_) | Content::Special => format!("{path} {access}"),
            });
            add(&path, entry, lines);
        }
    }
    let mut lines = Vec::new();
    add("", &image.root, &mut lines);
    lines
}
