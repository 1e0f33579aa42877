//! Programs in a ConfigMap, a Secret or a projected volume, whose modes the manifest gives.

use super::launch::{Launch, Scope};
use super::obstacle::{Obstacle, shown_program};
use super::process::{EXECUTE, Process};
use super::words::Word;
use crate::model::image::{Content, Entry};
use crate::text::quote;

const DEFAULT_MODE: i64 = 0o644;

impl Launch<'_> {
    /// The files belong to root, and to the pod's `fsGroup`, which the kubelet lets read but not execute.
    pub fn check_projected(&self, word: &Word, caller: &Process) -> Option<Obstacle> {
        if !word.is_known || !word.text.contains('/') || self.scope == Scope::ForGrant {
            return None;
        }
        let volume = self.files.mount_over(&word.text)?.volume?;
        let projection = volume.projection()?;
        let sources = projection
            .sources
            .iter()
            .flat_map(|own| own.values().flatten());
        let items = sources.chain([projection]).flat_map(|own| &own.items);
        let default_mode = projection.default_mode.unwrap_or(DEFAULT_MODE);
        // Every process is in the fsGroup, so group 0 can stand for it.
        let mut member = caller.clone();
        member
            .groups
            .extend(self.container.pod.context().fs_group.map(|_| 0));
        let may_execute = |mode: i64| {
            let mut file = Entry::directory();
            file.content = Content::File(None);
            file.mode = u16::try_from(mode & 0o777).unwrap_or_default();
            member.may(EXECUTE, &file)
        };
        if items
            .filter_map(|item| item.mode)
            .chain([default_mode])
            .any(may_execute)
        {
            return None;
        }
        let shown = shown_program(&word.text);
        let (command, volume) = (quote(&shown), quote(&volume.name));
        Some(Obstacle::new(
            &shown,
            format!("{command} is in the volume {volume}, whose files {caller} may not execute"),
            "set the volume's defaultMode, and any mode of that file, to 0555",
        ))
    }
}
