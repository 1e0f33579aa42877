//! The index of an image's files, and how a path is looked up in it.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer, Serialize};

use super::{Accounts, Entries, Script};

/// The most symlinks that Linux follows for one path.
pub const MAX_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub uid: u32,
    pub gid: u32,
    /// The permission bits, with setuid, setgid and sticky.
    pub mode: u16,
    /// The last layer that wrote it, or something in it, from 1.
    pub layer: u16,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Directory(Entries),
    /// Most files have no facts.
    File(#[serde(deserialize_with = "shared_facts")] Option<Arc<FileFacts>>),
    Symlink(Box<str>),
    /// A device or a pipe.
    Special,
}

/// The little that is kept of a file, in place of its content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileFacts {
    /// Known for executable files, and for those that end in `.sh` or start with `#!`.
    pub format: Option<Format>,
    pub capabilities: Option<FileCapabilities>,
    pub accounts: Option<Accounts>,
    /// A POSIX ACL may give or deny access that the mode doesn't show.
    pub has_acl: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Elf {
        /// The dynamic loader that it names, without which Linux won't run it. `None` for a static
        /// program, or one that doesn't name it near its start.
        loader: Option<String>,
    },
    /// Any text, with or without a `#!` line. An empty file counts.
    Script(Script),
    Other,
}

/// The `security.capability` attribute. Bit N of a set is the capability with the number N.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileCapabilities {
    pub permitted: u64,
    pub inheritable: u64,
    /// If set, the kernel refuses to run the file unless it can grant all of `permitted`.
    pub effective: bool,
}

/// An entry and its path, which is absolute and has no symlinks.
#[derive(Clone, Debug)]
pub struct Located<'a> {
    pub path: String,
    pub entry: &'a Entry,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unresolved {
    /// The first path that isn't there.
    Missing(String),
    /// A path that has to be a folder, and isn't.
    NotADirectory(String),
    TooManyLinks,
}

#[derive(Clone, Debug)]
pub struct Resolution<'a> {
    /// Each folder in which a name was looked up, in order. A process needs to search them all.
    pub passed: Vec<Located<'a>>,
    /// Never a symlink.
    pub target: Result<Located<'a>, Unresolved>,
}

impl FileFacts {
    /// After `chmod -R +x`, nearly every file has one of two values, so all share those.
    pub fn shared(self) -> Arc<Self> {
        static USUAL: LazyLock<[Arc<FileFacts>; 2]> = LazyLock::new(|| {
            [Format::Script(Script::default()), Format::Other].map(|format| {
                Arc::new(FileFacts {
                    format: Some(format),
                    ..FileFacts::default()
                })
            })
        });
        let usual = USUAL.iter().find(|usual| ***usual == self);
        usual.cloned().unwrap_or_else(|| Arc::new(self))
    }
}

fn shared_facts<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Arc<FileFacts>>, D::Error> {
    Ok(Option::deserialize(from)?.map(FileFacts::shared))
}

impl Entry {
    /// An empty folder as a runtime makes one: root's, with the mode 755.
    pub fn directory() -> Self {
        Self {
            uid: 0,
            gid: 0,
            mode: 0o755,
            layer: 0,
            content: Content::Directory(Entries::default()),
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.content, Content::Directory(_))
    }

    pub fn is_file(&self) -> bool {
        matches!(self.content, Content::File(_))
    }

    pub fn link_target(&self) -> Option<&str> {
        match &self.content {
            Content::Symlink(target) => Some(target),
            _ => None,
        }
    }

    pub fn child(&self, name: &str) -> Option<&Entry> {
        self.entries()?.get(name)
    }

    /// A folder's entries, by name. Anything else has none.
    pub fn children(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries().into_iter().flat_map(Entries::iter)
    }

    fn entries(&self) -> Option<&Entries> {
        match &self.content {
            Content::Directory(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn entries_mut(&mut self) -> Option<&mut Entries> {
        match &mut self.content {
            Content::Directory(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn facts(&self) -> Option<&FileFacts> {
        match &self.content {
            Content::File(facts) => facts.as_deref(),
            _ => None,
        }
    }

    pub fn format(&self) -> Option<&Format> {
        self.facts()?.format.as_ref()
    }

    pub fn script(&self) -> Option<&Script> {
        match self.format()? {
            Format::Script(script) => Some(script),
            _ => None,
        }
    }

    pub fn loader(&self) -> Option<&str> {
        match self.format()? {
            Format::Elf { loader } => loader.as_deref(),
            _ => None,
        }
    }

    pub fn capabilities(&self) -> Option<FileCapabilities> {
        self.facts()?.capabilities
    }

    pub(super) fn accounts(&self) -> Option<&Accounts> {
        self.facts()?.accounts.as_ref()
    }

    /// Looks a path up with this folder as the root.
    pub(super) fn resolve(&self, path: &str) -> Resolution<'_> {
        let mut passed = Vec::new();
        let target = self.walk(path, &mut passed);
        Resolution { passed, target }
    }

    fn walk<'a>(
        &'a self,
        path: &str,
        passed: &mut Vec<Located<'a>>,
    ) -> Result<Located<'a>, Unresolved> {
        let root = Located {
            path: "/".to_owned(),
            entry: self,
        };
        let mut current = root.clone();
        let mut parents = Vec::new();
        let mut pending: Vec<&str> = path.rsplit('/').collect();
        let mut seen = BTreeSet::new();
        let mut links = 0;
        while let Some(name) = pending.pop() {
            if !current.entry.is_directory() {
                return Err(Unresolved::NotADirectory(current.path));
            }
            if name.is_empty() {
                continue;
            }
            if seen.insert(std::ptr::from_ref(current.entry)) {
                passed.push(current.clone());
            }
            if name == "." {
                continue;
            }
            if name == ".." {
                current = parents.pop().unwrap_or(current);
                continue;
            }
            let path = format!("{}/{name}", current.path.trim_end_matches('/'));
            let Some(entry) = current.entry.child(name) else {
                return Err(Unresolved::Missing(path));
            };
            let Some(target) = entry.link_target() else {
                parents.push(std::mem::replace(&mut current, Located { path, entry }));
                continue;
            };
            links += 1;
            if links > MAX_LINKS {
                return Err(Unresolved::TooManyLinks);
            }
            if target.starts_with('/') {
                parents.clear();
                current = root.clone();
            }
            pending.extend(target.rsplit('/'));
        }
        Ok(current)
    }
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used)]

    use super::super::Image;
    use super::*;

    #[test]
    fn a_path_follows_links_and_stays_inside_the_image() {
        let image = Image::builder()
            .program("/usr/bin/dash", 0, 0, 0o755)
            .symlink("/usr/bin/sh", "dash")
            .symlink("/bin", "usr/bin")
            .symlink("/opt/up", "../../../bin/../bin/sh")
            .symlink("/opt/absolute", "/bin")
            .symlink("/loop", "loop")
            .build();
        let target = |path| image.resolve(path).target.map(|found| found.path);
        for path in ["/bin/sh", "opt/up", "/opt/absolute/./sh"] {
            assert_eq!(target(path).unwrap(), "/usr/bin/dash");
        }
        assert_eq!(target("/bin/..").unwrap(), "/usr");
        assert_eq!(target("/loop"), Err(Unresolved::TooManyLinks));
        assert_eq!(
            target("/bin/a/b"),
            Err(Unresolved::Missing("/usr/bin/a".into()))
        );
        assert_eq!(
            target("/bin/sh/"),
            Err(Unresolved::NotADirectory("/usr/bin/dash".into()))
        );
        let passed = image.resolve("/opt/up").passed;
        let passed: Vec<_> = passed.iter().map(|folder| &folder.path).collect();
        assert_eq!(passed, ["/", "/opt", "/usr", "/usr/bin"]);
    }
}
