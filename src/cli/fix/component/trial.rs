//! Builds an overlay with a component in a temporary folder, so that the user's files stay as they are.

use std::path::{Component, Path, PathBuf};

use anyhow::Context;
use serde_json::{Value, json};

use super::FILE_NAME;
use crate::sources::{paths, render, walk};
use crate::yaml::SourceFile;
use crate::yaml::emit;

/// As if the overlay listed the component last. `overlay` is its canonical folder.
pub fn inside(
    overlay: &Path,
    kustomization: &Value,
    component: &str,
) -> anyhow::Result<SourceFile> {
    let scratch = tempfile::tempdir()?;
    let component = write(&scratch.path().join("component"), component)?;
    let copy = mirror(overlay, &scratch.path().join("tree"))?;
    let mut components = kustomization["components"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    components.push(json!(relative(&component, &copy)?));
    let mut changed = kustomization.as_object().cloned().unwrap_or_default();
    changed.insert("components".to_owned(), components.into());
    write(&copy, &emit::json(&changed.into()))?;
    Ok(render::kustomization_of_links(&copy)?)
}

/// As if a new kustomization listed the overlay and the component.
pub fn above(overlay: &Path, component: &str) -> anyhow::Result<SourceFile> {
    let scratch = tempfile::tempdir()?;
    let top = paths::canonical(scratch.path())?;
    write(&top.join("component"), component)?;
    let both = json!({"resources": [relative(overlay, &top)?], "components": ["component"]});
    Ok(render::kustomization(&write(&top, &emit::json(&both))?)?)
}

/// Kustomize takes no absolute path for a folder.
pub fn relative(folder: &Path, from: &Path) -> anyhow::Result<String> {
    let path = pathdiff::diff_paths(folder, from).context("no relative path leads to it")?;
    Ok(paths::name(&path))
}

/// Never through a link, which would lead to the user's own file.
fn write(folder: &Path, kustomization: &str) -> anyhow::Result<PathBuf> {
    std::fs::create_dir_all(folder)?;
    let mut file = std::fs::File::create_new(folder.join(FILE_NAME))?;
    std::io::Write::write_all(&mut file, kustomization.as_bytes())?;
    Ok(folder.to_owned())
}

/// Makes the folders that lead to `overlay` again under `top`, with links to all else that they
/// hold, so that every relative path finds what it did. Gives the overlay's new folder.
fn mirror(overlay: &Path, top: &Path) -> anyhow::Result<PathBuf> {
    // Joining a path that still had its root or its drive would give that path itself.
    let copy_of = |path: &Path| {
        let is_name = |part: &Component| matches!(part, Component::Normal(_));
        top.join(path.components().filter(is_name).collect::<PathBuf>())
    };
    std::fs::create_dir_all(copy_of(overlay))?;
    for folder in overlay.ancestors() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            let is_replaced = folder == overlay && walk::is_kustomization_file(&path);
            if !is_replaced && !overlay.starts_with(&path) {
                paths::link(&path, &copy_of(&path))?;
            }
        }
    }
    Ok(copy_of(overlay))
}
