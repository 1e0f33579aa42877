//! Builds a changed kustomization in a temporary copy of the files that it leads to.
//!
//! Flux lets a kustomization name any file in its repository. Turning Kustomize's load restrictor
//! off would let it name any file on this machine. So the restrictor stays on, and such a file is
//! copied into the folder of the kustomization that names it.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::sources::kustomize::names;
use crate::sources::kustomize::syntax::{read_kustomization, resolve};
use crate::sources::render::{self, Error};
use crate::sources::{paths, walk};
use crate::yaml::{SourceFile, emit};

/// In the copy of a kustomization's folder, this holds the files that it names outside that.
const BORROWED: &str = ".tenure-borrowed";

/// The canonical files and folders that a build may read.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bounds(pub Vec<PathBuf>);

impl Bounds {
    pub fn contains(&self, path: &Path) -> bool {
        let mut below = self.0.iter().filter_map(|top| path.strip_prefix(top).ok());
        below.any(|rest| rest.iter().all(|name| name != ".git"))
    }
}

/// Builds the canonical `folder` as if it had this kustomization.
pub fn build(folder: &Path, kustomization: Value, bounds: &Bounds) -> Result<SourceFile, Error> {
    let scratch = tempfile::tempdir()?;
    let mut copy = Scratch {
        top: paths::canonical(scratch.path())?,
        bounds,
        seen: BTreeSet::from([folder.to_owned()]),
        pending: Vec::new(),
    };
    copy.kustomization(folder, kustomization)?;
    while let Some(base) = copy.pending.pop() {
        let unreadable = || Error::Unreadable(shown(&base));
        if let Some(file) = walk::kustomization_in(&base) {
            copy.ensure_within(&paths::canonical(&file)?)?;
        }
        copy.kustomization(&base, read_kustomization(&base).ok_or_else(unreadable)?)?;
    }
    render::kustomization(&copy.place_of(folder)).map_err(|error| match error {
        Error::Refused { tool, message } => Error::Refused {
            tool,
            message: message.replace(&*copy.top.to_string_lossy(), ""),
        },
        other => other,
    })
}

struct Scratch<'a> {
    top: PathBuf,
    bounds: &'a Bounds,
    seen: BTreeSet<PathBuf>,
    /// The folders whose kustomizations are still to be copied.
    pending: Vec<PathBuf>,
}

impl Scratch<'_> {
    fn kustomization(&mut self, folder: &Path, mut kustomization: Value) -> Result<(), Error> {
        std::fs::create_dir_all(self.place_of(folder))?;
        // Settings are copied as they are, so their paths can lead only below the folder.
        for (_, written) in names::in_settings(folder, &mut kustomization) {
            self.bring(folder, &written)?;
        }
        let mut failure = None;
        names::visit(&mut kustomization, &mut |_, written| {
            let brought = self.bring(folder, written);
            brought.map_err(|error| failure = Some(error)).ok()?
        });
        if let Some(error) = failure {
            return Err(error);
        }
        let file = walk::kustomization_in(folder).unwrap_or_else(|| "kustomization.yaml".into());
        let name = file.file_name().unwrap_or_default();
        let text = emit::json(&kustomization);
        Ok(std::fs::write(self.place_of(folder).join(name), text)?)
    }

    /// Copies what a kustomization in `folder` names. Gives the path to write instead, if any.
    fn bring(&mut self, folder: &Path, written: &str) -> Result<Option<String>, Error> {
        let steps = || Path::new(written).components();
        let Some(real) = resolve(folder, written) else {
            // It is a URL, a patch or a mistake. It must lead nowhere in the copy either.
            let steps_up = steps().filter(|step| *step == Component::ParentDir).count();
            if steps_up > names_in(folder).count() || written.contains(BORROWED) {
                return Err(Error::Outside("a path that doesn't exist".to_owned()));
            }
            return Ok(None);
        };
        self.ensure_within(&real)?;
        if real.is_dir() {
            let relative = pathdiff::diff_paths(&real, folder);
            if self.seen.insert(real.clone()) {
                self.pending.push(real);
            }
            return Ok(relative.map(|path| paths::name(&Path::new(".").join(path))));
        }
        let is_below = steps().all(|step| matches!(step, Component::Normal(_) | Component::CurDir));
        let place = if is_below {
            PathBuf::from(written)
        } else {
            // A generator takes the last name as its key.
            let name = Path::new(written).file_name().unwrap_or_default();
            let borrowed = Path::new(BORROWED).join(names_in(&real).collect::<PathBuf>());
            borrowed.join(name)
        };
        let target = self.place_of(folder).join(&place);
        // Opening a named pipe would block.
        if real.is_file() && !target.exists() {
            std::fs::create_dir_all(walk::folder_of(&target))?;
            // This leaves the original's permissions behind, which may forbid writing.
            std::io::copy(
                &mut std::fs::File::open(&real)?,
                &mut std::fs::File::create(&target)?,
            )?;
        }
        Ok(Some(paths::name(&place)))
    }

    fn ensure_within(&self, real: &Path) -> Result<(), Error> {
        if self.bounds.contains(real) {
            Ok(())
        } else {
            Err(Error::Outside(shown(real)))
        }
    }

    fn place_of(&self, folder: &Path) -> PathBuf {
        self.top.join(names_in(folder).collect::<PathBuf>())
    }
}

/// A path without its root and its drive.
fn names_in(path: &Path) -> impl Iterator<Item = Component<'_>> {
    let steps = path.components();
    steps.filter(|step| matches!(step, Component::Normal(_)))
}

fn shown(path: &Path) -> String {
    paths::name(&walk::from_here(path))
}
