//! Random layers, against a model that keeps a flat list of paths and follows the OCI spec's words:
//! first a layer's whiteouts remove what is below, and then its entries are written.

use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::properties::for_any;
use crate::support::rounds;

type Path = Vec<&'static str>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Folder,
    File,
    Symlink,
    /// A folder, and its marker.
    Opaque,
    Whiteout,
}

/// In the archive's order, with the owner of each.
type Changes = Vec<(Path, (Kind, u32))>;

fn any_layer() -> impl Strategy<Value = Changes> {
    use Kind::*;
    let path = vec(select(&["a", "b", "c"][..]), 1..4);
    let kind = select(&[Folder, Folder, File, File, Symlink, Opaque, Whiteout][..]);
    let changes = btree_map(path, (kind, 1..100_u32), 0..10).prop_map(|all| {
        let kind = |path: Path| all.get(&path).map(|(kind, _)| *kind);
        let may_be_parent = |path| matches!(kind(path), None | Some(Folder | Opaque));
        let is_possible =
            |path: &Path| (1..path.len()).all(|end| may_be_parent(path[..end].to_vec()));
        all.clone()
            .into_iter()
            .filter(|(path, _)| is_possible(path))
            .collect::<Changes>()
    });
    changes.prop_shuffle()
}

fn archive(changes: &Changes) -> Tarball {
    changes
        .iter()
        .fold(Tarball::new(), |layer, (names, (kind, uid))| {
            let (layer, path) = (layer.owner(*uid, 0), names.join("/"));
            let (name, parents) = names.split_last().unwrap();
            match kind {
                Kind::Folder => layer.directory(&path, 0o755),
                Kind::File => layer.file(&path, 0o755, ""),
                Kind::Symlink => layer.symlink(&path, "/a"),
                Kind::Opaque => {
                    layer
                        .directory(&path, 0o755)
                        .file(&format!("{path}/.wh..wh..opq"), 0, "")
                }
                Kind::Whiteout => layer.file(&format!("{}/.wh.{name}", parents.join("/")), 0, ""),
            }
        })
}

fn expected(layers: &[Changes]) -> Vec<String> {
    let mut all: BTreeMap<Path, (Kind, u32)> = BTreeMap::new();
    let is_folder = |kind| matches!(kind, Kind::Folder | Kind::Opaque);
    for changes in layers {
        let below = all.clone();
        for (path, _) in changes
            .iter()
            .filter(|(_, (kind, _))| *kind != Kind::Folder)
        {
            all.retain(|other, _| !other.starts_with(path));
        }
        for parent in changes
            .iter()
            .flat_map(|(path, _)| (1..path.len()).map(|end| &path[..end]))
        {
            let folder = below.get(parent).filter(|(kind, _)| is_folder(*kind));
            all.insert(parent.to_vec(), *folder.unwrap_or(&(Kind::Folder, 0)));
        }
        all.extend(
            changes
                .iter()
                .filter(|(_, (kind, _))| *kind != Kind::Whiteout)
                .cloned(),
        );
    }
    let line = |(path, (kind, uid)): (Path, (Kind, u32))| match kind {
        Kind::File => format!("/{} {uid}:0 755", path.join("/")),
        Kind::Symlink => format!("/{} -> /a", path.join("/")),
        _ => format!("/{}/ {uid}:0 755", path.join("/")),
    };
    all.into_iter().map(line).collect()
}

#[test]
fn any_layers_stack_as_in_the_model() {
    for_any(rounds(300, 30_000), &vec(any_layer(), 1..5), |layers| {
        assert_eq!(
            listing(&stack(layers.iter().map(archive))),
            expected(&layers)
        );
    });
}
