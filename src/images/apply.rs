//! Stacks layers into one index, as containerd does on overlayfs.
//!
//! There each layer is unpacked into a folder of its own. So it can't follow a lower layer's
//! symlink or link to its file, and a parent that it implies hides a lower layer's file or
//! symlink of that name.
//!
//! <https://github.com/opencontainers/image-spec/blob/main/layer.md#applying-changesets>
//! <https://github.com/containerd/containerd/blob/main/pkg/archive/tar.go>

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, ensure};

use super::layer::{Change, Kind, Layer};
use super::limits::{Limits, MAX_DEPTH, Usage};
use crate::model::image::{Content, Entries, Entry, FileCapabilities, FileFacts, MAX_LINKS};
use crate::text::quote;

const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";
/// Links and opaque folders can make an entry cost thousands of steps. A real one takes about ten,
/// so an image gets this many for each entry, and a few more for a start.
const STEPS_PER_ENTRY: u64 = 200;
const FREE_STEPS: u64 = 1_000_000;

/// The root folder that the layers make, the lowest first.
pub fn apply(layers: impl IntoIterator<Item = Layer>, limits: &Limits) -> anyhow::Result<Entry> {
    let mut tree = Tree {
        root: Entry::directory(),
        layer: 0,
        opaque: BTreeSet::new(),
        usage: Usage::default(),
        steps: Steps(FREE_STEPS),
        limits,
    };
    for layer in layers {
        tree.layer = tree.layer.saturating_add(1);
        tree.usage.add(layer.usage, limits)?;
        layer.each_change(|change| {
            let (path, number) = (change.path, tree.layer);
            (tree.apply(change)).with_context(|| format!("layer {number}: {}", quote(path)))
        })?;
        tree.clear_opaque_folders()?;
    }
    Ok(tree.root)
}

struct Tree<'a> {
    root: Entry,
    layer: u16,
    /// The folders that this layer has marked so far.
    opaque: BTreeSet<String>,
    usage: Usage,
    steps: Steps,
    limits: &'a Limits,
}

/// How much work is still allowed.
struct Steps(u64);

impl Steps {
    fn take(&mut self, steps: usize) -> anyhow::Result<()> {
        self.0 = (self.0.checked_sub(steps as u64))
            .context("its links and opaque folders take more steps than the limit")?;
        Ok(())
    }
}

impl Tree<'_> {
    fn apply(&mut self, change: Change) -> anyhow::Result<()> {
        self.steps.0 += STEPS_PER_ENTRY;
        // An entry for the root itself is ignored.
        let Some((parent, name)) = self.locate(&clean(change.path))? else {
            return Ok(());
        };
        let layer = self.layer;
        if name == OPAQUE {
            self.folder(&parent)?;
            // The path is kept, and a symlink can make it far longer than the entry's own.
            self.count_bytes(parent.len())?;
            self.opaque.insert(parent);
            return Ok(());
        }
        if let Some(hidden) = name.strip_prefix(WHITEOUT) {
            ensure!(!matches!(hidden, "" | "." | ".."), "it hides no name");
            return self.hide(&parent, hidden);
        }
        let mut entry = Entry {
            uid: change.uid,
            gid: change.gid,
            mode: change.mode,
            layer,
            ..Entry::directory()
        };
        match change.kind {
            Kind::Directory => {}
            Kind::File(facts) => entry.content = Content::File(facts.map(FileFacts::shared)),
            Kind::Symlink(target) => entry.content = Content::Symlink(target.into()),
            Kind::HardLink(target, capabilities) => self.link(&mut entry, target, capabilities)?,
            Kind::Special => entry.content = Content::Special,
        }
        if entry.link_target().is_some() {
            entry.mode = 0o777;
        }
        let folder = self.folder(&parent)?;
        match folder.get_mut(name) {
            // A folder over a folder keeps what is in it. Anything else replaces what was there.
            Some(old) if old.is_directory() && entry.is_directory() => {
                (old.uid, old.gid, old.mode, old.layer) = (entry.uid, entry.gid, entry.mode, layer)
            }
            _ => folder.insert(name, entry),
        }
        Ok(())
    }

    /// This waits for the layer's end, as a parent that the layer implies takes its owner and mode
    /// from below even in an opaque folder. overlayfs ignores a marker in the root.
    fn clear_opaque_folders(&mut self) -> anyhow::Result<()> {
        for path in std::mem::take(&mut self.opaque) {
            let folder = find(&mut self.root, path.split_terminator('/'));
            if let Some(entries) = folder.and_then(Entry::entries_mut)
                && !path.is_empty()
            {
                self.steps.take(keep_only(self.layer, entries))?;
            }
        }
        Ok(())
    }

    /// A whiteout hides only what lower layers put there.
    fn hide(&mut self, parent: &str, name: &str) -> anyhow::Result<()> {
        let layer = self.layer;
        let folder = self.folder(parent)?;
        let Some(own) = folder.get_mut(name).filter(|entry| entry.layer == layer) else {
            folder.remove(name);
            return Ok(());
        };
        let visited = own
            .entries_mut()
            .map_or(0, |entries| keep_only(layer, entries));
        self.steps.take(visited)
    }

    /// A hard link shares its target's inode, so its header sets the owner and mode of both. Setting
    /// the owner clears the capabilities, and only those in the link's header come back.
    fn link(
        &mut self,
        entry: &mut Entry,
        target: &str,
        capabilities: Option<FileCapabilities>,
    ) -> anyhow::Result<()> {
        let missing = || {
            format!(
                "it links to {}, which is not a file of that layer",
                quote(target)
            )
        };
        let names: Vec<&str> = target.split('/').collect();
        let (parent, name) = self.locate(&names)?.with_context(missing)?;
        let original = find(&mut self.root, parent.split_terminator('/').chain([name]))
            .filter(|original| original.layer == self.layer && !original.is_directory())
            .with_context(missing)?;
        (original.uid, original.gid) = (entry.uid, entry.gid);
        if original.link_target().is_none() {
            original.mode = entry.mode;
        }
        if original.capabilities() != capabilities
            && let Content::File(facts) = &mut original.content
        {
            Arc::make_mut(facts.get_or_insert_default()).capabilities = capabilities;
        }
        entry.content = original.content.clone();
        // The copy counts, or a few links to one long list of accounts would fill the cache.
        self.count_bytes(postcard::to_allocvec(&entry.content)?.len())
    }

    fn count_bytes(&mut self, bytes: usize) -> anyhow::Result<()> {
        let usage = Usage {
            index_bytes: bytes as u64,
            ..Usage::default()
        };
        self.usage.add(usage, self.limits)
    }

    /// Splits off the last name, and follows this layer's symlinks among the others, within the root.
    /// The parent has a slash after each of its names, and need not exist.
    fn locate<'n>(&mut self, names: &[&'n str]) -> anyhow::Result<Option<(String, &'n str)>> {
        let Some((&last, parents)) = names.split_last() else {
            return Ok(None);
        };
        let mut pending: Vec<&str> = parents.iter().rev().copied().collect();
        let mut passed: Vec<(&str, Option<&Entry>)> = Vec::with_capacity(parents.len());
        let mut links = 0;
        while let Some(name) = pending.pop() {
            self.steps.take(1)?;
            let folder = passed.last().map_or(Some(&self.root), |(_, entry)| *entry);
            let entry = folder.and_then(|folder| folder.child(name));
            let own = entry.filter(|entry| entry.layer == self.layer);
            match (name, own.and_then(Entry::link_target)) {
                ("" | ".", _) => {}
                ("..", _) => drop(passed.pop()),
                (_, None) => passed.push((name, entry)),
                (_, Some(target)) => {
                    links += 1;
                    ensure!(
                        links <= MAX_LINKS,
                        "it lies behind more than the limit of {MAX_LINKS} symlinks"
                    );
                    if target.starts_with('/') {
                        passed.clear();
                    }
                    pending.extend(target.rsplit('/'));
                }
            }
        }
        ensure!(
            passed.len() < MAX_DEPTH,
            "it lies deeper than the limit of {MAX_DEPTH} folders"
        );
        let mut parent = String::with_capacity(passed.iter().map(|(name, _)| name.len() + 1).sum());
        parent.extend(passed.iter().flat_map(|(name, _)| [name, "/"]));
        Ok(Some((parent, last)))
    }

    /// Makes the folders that are missing, and marks each on the way as this layer's.
    fn folder(&mut self, path: &str) -> anyhow::Result<&mut Entries> {
        let not_a_folder = "one of its parents is not a folder";
        let mut entries = self.root.entries_mut().context(not_a_folder)?;
        for name in path.split_terminator('/') {
            let stays = |entry: &Entry| entry.is_directory() || entry.layer == self.layer;
            if !entries.get(name).is_some_and(stays) {
                let usage = Usage {
                    entries: 1,
                    bytes: 0,
                    index_bytes: name.len() as u64,
                };
                self.usage.add(usage, self.limits)?;
                entries.insert(name, Entry::directory());
            }
            let folder = entries.get_mut(name).context(not_a_folder)?;
            folder.layer = self.layer;
            entries = folder.entries_mut().context(not_a_folder)?;
        }
        Ok(entries)
    }
}

/// The names of a path, without `.` and `..`.
fn clean(path: &str) -> Vec<&str> {
    let mut names = Vec::with_capacity(16);
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names
}

/// Follows no symlink.
fn find<'t, 'n>(
    root: &'t mut Entry,
    mut names: impl Iterator<Item = &'n str>,
) -> Option<&'t mut Entry> {
    names.try_fold(root, |folder, name| folder.entries_mut()?.get_mut(name))
}

/// Removes what lower layers put here, at any depth, and counts what stays.
fn keep_only(layer: u16, entries: &mut Entries) -> usize {
    let mut kept = 0;
    entries.retain(|entry| {
        let stays = entry.layer == layer;
        if stays {
            kept += 1 + (entry.entries_mut()).map_or(0, |within| keep_only(layer, within));
        }
        stays
    });
    kept
}
