//! What Tenure knows of a container image: its config, its accounts and an index of its files.
//!
//! `images::read` makes an [`Image`] from a registry, and [`Builder`] makes one by hand.

mod accounts;
mod builder;
mod entries;
mod files;
mod script;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use accounts::{Account, Accounts, Group};
pub use builder::Builder;
pub use entries::Entries;
pub use files::{
    Content, Entry, FileCapabilities, FileFacts, Format, Located, MAX_LINKS, Resolution, Unresolved,
};
pub use script::{Condition, OWNER_COMMANDS, Script, ScriptAction, ScriptLine};

/// An image, or why it can't be read. The reason is one printable line.
pub type ImageResult = Result<Arc<Image>, String>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// The digest of the manifest for this platform.
    pub digest: String,
    pub config: Config,
    /// The folder `/`, once every layer is applied.
    pub root: Entry,
}

/// The parts of an image's config that decide how it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    /// `user`, `uid`, `user:group` and so on. Empty means root.
    pub user: String,
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    /// Each is `NAME=value`. Only `PATH` and absolute paths are kept, as the rest may be secrets.
    pub env: Vec<String>,
    pub working_dir: String,
    pub volumes: Vec<String>,
    /// Such as `80/tcp`.
    pub exposed_ports: Vec<String>,
    pub os: String,
    pub architecture: String,
    /// The architecture that was asked for, if the image is only for another.
    #[serde(skip)]
    pub lacks_architecture: Option<String>,
}

impl Config {
    /// The value of an environment variable. The last one wins.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env
            .iter()
            .rev()
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

impl Image {
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Looks a path up as the kernel would, following every symlink inside the image.
    /// A relative path starts at `/`.
    pub fn resolve(&self, path: &str) -> Resolution<'_> {
        self.root.resolve(path)
    }

    /// What a path leads to.
    pub fn get(&self, path: &str) -> Option<&Entry> {
        self.resolve(path).target.ok().map(|found| found.entry)
    }

    /// The lines of `/etc/passwd`, which are none if there is no such file.
    /// `None` means that there is one, and Tenure couldn't read it.
    pub fn users(&self) -> Option<&[Account]> {
        match self.get("/etc/passwd") {
            Some(file) => Some(&file.accounts()?.users),
            None => Some(&[]),
        }
    }

    /// The same for `/etc/group`.
    pub fn groups(&self) -> Option<&[Group]> {
        match self.get("/etc/group") {
            Some(file) => Some(&file.accounts()?.groups),
            None => Some(&[]),
        }
    }
}
