//! Reads container images from registries, into an index of their files. Nothing is unpacked or run.
//!
//! `reader` takes a reference through `registry` to its `manifest`. Each layer is streamed from
//! `download` through `archive` into a `layer` of changes, and `apply` stacks those.

mod apply;
mod archive;
mod auth;
mod cache;
mod digest;
mod download;
mod elf;
mod facts;
mod http;
mod layer;
mod limits;
mod manifest;
mod options;
mod parallel;
mod progress;
mod reader;
mod reference;
mod registry;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use apply::apply;
pub use layer::Layer;
pub use limits::Limits;
pub use manifest::{Manifest, parse_config};
pub use options::{Options, Platform};

use crate::model::image::ImageResult;
use crate::text::{printable, shorten};

const IMAGES_AT_ONCE: usize = 4;
const MAX_REASON_CHARACTERS: usize = 600;

/// Reads each image, as a pod would name it. It blocks, and needs no runtime.
///
/// `show` is given a line about the progress a few times a second.
pub fn read(
    references: &BTreeSet<String>,
    options: &Options,
    show: impl Fn(&str),
) -> BTreeMap<String, ImageResult> {
    let progress = progress::Progress::new(references.len());
    let reader = reader::Reader::new(options, &progress);
    let read_one = |reference: &&String| {
        let result = reader.read(reference).map(Arc::new).map_err(|error| {
            printable(&shorten(&format!("{error:#}"), MAX_REASON_CHARACTERS)).into_owned()
        });
        progress.finish_image();
        ((*reference).clone(), result)
    };
    let references: Vec<&String> = references.iter().collect();
    let read_all = || parallel::map(&references, IMAGES_AT_ONCE, read_one);
    progress.show_during(read_all, show).into_iter().collect()
}
