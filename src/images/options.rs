//! What reading images depends on, besides the references.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;

use super::Limits;
use crate::text::quote;

/// The default takes everything from the environment, as Docker and Podman do.
#[derive(Clone)]
pub struct Options {
    /// Which image to take from an index.
    pub platform: Platform,
    pub cache: Option<PathBuf>,
    /// Files in the form of Docker's `config.json`. The first that knows a registry is used.
    pub credential_files: Vec<PathBuf>,
    /// Folders in which `HOST/*.crt` are further CAs for that registry.
    pub ca_folders: Vec<PathBuf>,
    pub https_proxy: Option<String>,
    pub no_proxy: String,
    pub limits: Limits,
}

impl Options {
    /// With no cache, credentials or proxy, and only the system's CAs.
    pub fn bare() -> Self {
        Self {
            platform: Platform::default(),
            cache: None,
            credential_files: Vec::new(),
            ca_folders: Vec::new(),
            https_proxy: None,
            no_proxy: String::new(),
            limits: Limits::default(),
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        let variable = |name: &&str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let first = |names: &[&str]| names.iter().find_map(variable);
        let path = |name| variable(&name).map(PathBuf::from);
        let under = |folder: Option<PathBuf>, name| folder.map(|folder| folder.join(name));
        let in_home = |name| under(std::env::home_dir(), name);

        let docker = path("DOCKER_CONFIG").or_else(|| in_home(".docker"));
        let cache = path("XDG_CACHE_HOME").filter(|folder| folder.is_absolute());
        let credential_files = [
            path("REGISTRY_AUTH_FILE"),
            under(docker.clone(), "config.json"),
            under(path("XDG_RUNTIME_DIR"), "containers/auth.json"),
            in_home(".config/containers/auth.json"),
        ];
        let ca_folders = [
            under(docker, "certs.d"),
            in_home(".config/containers/certs.d"),
            Some("/etc/docker/certs.d".into()),
            Some("/etc/containers/certs.d".into()),
        ];
        Self {
            cache: under(cache.or_else(|| in_home(".cache")), "tenure/images"),
            credential_files: credential_files.into_iter().flatten().collect(),
            ca_folders: ca_folders.into_iter().flatten().collect(),
            https_proxy: first(&["HTTPS_PROXY", "https_proxy"]),
            no_proxy: first(&["NO_PROXY", "no_proxy"]).unwrap_or_default(),
            ..Self::bare()
        }
    }
}

/// Such as `linux/amd64`, the default, or `linux/arm/v7`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    variant: Option<String>,
}

impl Platform {
    /// Its architecture, if that doesn't run an image that is labelled with this one.
    pub fn other_than(&self, architecture: &str) -> Option<&str> {
        let own = self.architecture.as_str();
        let runs = matches!((own, architecture), (_, "") | ("amd64", "386"));
        (own != architecture && !runs).then_some(own)
    }

    /// Whether the two are the same, once the usual variant stands for a missing one.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.os == other.os
            && self.architecture == other.architecture
            && self.variant() == other.variant()
    }

    fn variant(&self) -> &str {
        match (self.variant.as_deref(), self.architecture.as_str()) {
            (Some(variant), _) if !variant.is_empty() => variant,
            (_, "amd64") => "v1",
            (_, "arm64") => "v8",
            (_, "arm") => "v7",
            _ => "",
        }
    }
}

impl Default for Platform {
    fn default() -> Self {
        Self {
            os: "linux".to_owned(),
            architecture: "amd64".to_owned(),
            variant: None,
        }
    }
}

impl FromStr for Platform {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_word =
            |part: &&str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric());
        let parts: Vec<&str> = text.split('/').collect();
        match parts.as_slice() {
            ["linux", architecture, variant @ ..]
                if variant.len() < 2 && parts.iter().all(is_word) =>
            {
                Ok(Self {
                    architecture: (*architecture).to_owned(),
                    variant: variant.first().map(|&variant| variant.to_owned()),
                    ..Self::default()
                })
            }
            _ => Err(format!(
                "{} is not a platform such as linux/amd64 or linux/arm/v7",
                quote(text)
            )),
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.os, self.architecture)?;
        (self.variant.iter()).try_for_each(|variant| write!(formatter, "/{variant}"))
    }
}
