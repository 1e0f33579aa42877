//! Makes an [`Image`] by hand, for the rules' examples and tests.

use std::sync::Arc;

use super::{Accounts, Config, Content, Entry, FileCapabilities, FileFacts, Format, Image, Script};

/// Paths are taken as they are written. Missing parents become root's, with the mode 755.
#[must_use]
pub struct Builder(Image);

impl Default for Builder {
    fn default() -> Self {
        Self(Image {
            digest: format!("sha256:{:064}", 0),
            config: Config {
                os: "linux".to_owned(),
                architecture: "amd64".to_owned(),
                ..Config::default()
            },
            root: Entry::directory(),
        })
    }
}

impl Builder {
    pub fn config(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.0.config);
        self
    }

    pub fn user(self, user: &str) -> Self {
        self.config(|config| user.clone_into(&mut config.user))
    }

    pub fn entrypoint(self, words: &[&str]) -> Self {
        self.config(|config| config.entrypoint = words.iter().map(|&word| word.into()).collect())
    }

    pub fn volume(self, path: &str) -> Self {
        self.config(|config| config.volumes.push(path.to_owned()))
    }

    /// Keeps what the folder holds already.
    pub fn directory(mut self, path: &str, uid: u32, gid: u32, mode: u16) -> Self {
        if let Some(entry) = self.entry(path) {
            (entry.uid, entry.gid, entry.mode) = (uid, gid, mode);
        }
        self
    }

    pub fn file(self, path: &str, uid: u32, gid: u32, mode: u16) -> Self {
        self.directory(path, uid, gid, mode)
            .content(path, Content::File(None))
    }

    /// A compiled, static program.
    pub fn program(self, path: &str, uid: u32, gid: u32, mode: u16) -> Self {
        self.file(path, uid, gid, mode).facts(path, |facts| {
            facts.format = Some(Format::Elf { loader: None })
        })
    }

    /// Makes a program that is there already a dynamically linked one.
    pub fn loader(self, path: &str, loader: &str) -> Self {
        let loader = Some(loader.to_owned());
        self.facts(path, |facts| facts.format = Some(Format::Elf { loader }))
    }

    pub fn script(self, path: &str, uid: u32, gid: u32, mode: u16, text: &str) -> Self {
        self.file(path, uid, gid, mode).facts(path, |facts| {
            facts.format = Some(Format::Script(Script::read(text)))
        })
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.directory(path, 0, 0, 0o777)
            .content(path, Content::Symlink(target.into()))
    }

    /// For a file that is there already.
    pub fn capabilities(self, path: &str, capabilities: FileCapabilities) -> Self {
        self.facts(path, |facts| facts.capabilities = Some(capabilities))
    }

    /// Writes `/etc/passwd` and `/etc/group`.
    pub fn accounts(mut self, passwd: &str, group: &str) -> Self {
        for (path, text) in [("/etc/passwd", passwd), ("/etc/group", group)] {
            self = self.file(path, 0, 0, 0o644).facts(path, |facts| {
                facts.accounts = Some(Accounts::read(path, text))
            });
        }
        self
    }

    pub fn build(self) -> Image {
        self.0
    }

    fn entry(&mut self, path: &str) -> Option<&mut Entry> {
        let mut names = path.split('/').filter(|name| !name.is_empty());
        names.try_fold(&mut self.0.root, |folder, name| {
            let entries = folder.entries_mut()?;
            if entries.get(name).is_none() {
                entries.insert(name, Entry::directory());
            }
            entries.get_mut(name)
        })
    }

    fn content(mut self, path: &str, content: Content) -> Self {
        if let Some(entry) = self.entry(path) {
            entry.content = content;
        }
        self
    }

    fn facts(mut self, path: &str, change: impl FnOnce(&mut FileFacts)) -> Self {
        if let Some(Content::File(facts)) = self.entry(path).map(|entry| &mut entry.content) {
            change(Arc::make_mut(facts.get_or_insert_default()));
        }
        self
    }
}
