//! Manifests, indexes and configs, in OCI's form or Docker's.
//!
//! <https://github.com/opencontainers/image-spec/blob/main/spec.md>

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Platform;
use super::digest::Digest;
use crate::model::image::Config;
use crate::text::{list, quote};

pub const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

const CONFIG_TYPES: [&str; 3] = [
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
    "application/octet-stream",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    media_type: String,
    pub digest: Digest,
    pub size: u64,
    platform: Option<Platform>,
}

pub enum Manifest {
    Index(Vec<Descriptor>),
    Image {
        config: Descriptor,
        layers: Vec<Descriptor>,
    },
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Either {
            manifests: Option<Vec<Descriptor>>,
            config: Option<Descriptor>,
            layers: Option<Vec<Descriptor>>,
        }
        let either: Either = parse(bytes).context("its manifest is malformed")?;
        match (either.manifests, either.config) {
            (Some(manifests), None) => Ok(Self::Index(manifests)),
            (None, Some(config)) => {
                ensure!(
                    CONFIG_TYPES.contains(&config.media_type.as_str()),
                    "it is not a container image, but {}",
                    quote(&config.media_type)
                );
                let layers = either.layers.unwrap_or_default();
                Ok(Self::Image { config, layers })
            }
            _ => bail!("its manifest is neither an image's nor an index, in schema 2"),
        }
    }
}

/// The entry of an index for this platform, or else one that names none.
pub fn choose<'a>(index: &'a [Descriptor], wanted: &Platform) -> anyhow::Result<&'a Descriptor> {
    let fits = |entry: &&Descriptor| entry.platform.as_ref().is_some_and(|own| own.is(wanted));
    let any = || index.iter().find(|entry| entry.platform.is_none());
    index.iter().find(fits).or_else(any).ok_or_else(|| {
        let platforms = index.iter().flat_map(|entry| &entry.platform);
        // Attestations are listed under this one.
        let names = (platforms.map(Platform::to_string)).filter(|name| name != "unknown/unknown");
        anyhow!("it has no image for {wanted}, only for {}", list(names))
    })
}

#[expect(
    clippy::zero_sized_map_values,
    reason = "a config writes its sets as objects"
)]
pub fn parse_config(bytes: &[u8]) -> anyhow::Result<Config> {
    #[derive(Deserialize)]
    struct File {
        os: Option<String>,
        architecture: Option<String>,
        config: Option<Runtime>,
    }
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Runtime {
        user: Option<String>,
        entrypoint: Option<Vec<String>>,
        cmd: Option<Vec<String>>,
        env: Option<Vec<String>>,
        working_dir: Option<String>,
        volumes: Option<BTreeMap<String, IgnoredAny>>,
        exposed_ports: Option<BTreeMap<String, IgnoredAny>>,
    }
    let file: File = parse(bytes).context("its config is malformed")?;
    let os = file.os.unwrap_or_default();
    ensure!(
        matches!(os.as_str(), "linux" | ""),
        "it is for {}, and Tenure reads only images for Linux",
        quote(&os)
    );
    let runtime = file.config.unwrap_or_default();
    let keys = |set: Option<BTreeMap<String, _>>| set.unwrap_or_default().into_keys().collect();
    let env = runtime.env.into_iter().flatten();
    Ok(Config {
        user: runtime.user.unwrap_or_default(),
        entrypoint: runtime.entrypoint.unwrap_or_default(),
        cmd: runtime.cmd.unwrap_or_default(),
        env: env.filter(|pair| names_a_path(pair)).collect(),
        working_dir: runtime.working_dir.unwrap_or_default(),
        volumes: keys(runtime.volumes),
        exposed_ports: keys(runtime.exposed_ports),
        os,
        architecture: file.architecture.unwrap_or_default(),
        lacks_architecture: None,
    })
}

/// The rules need only paths, and the other variables may be secrets that the cache must not hold.
fn names_a_path(pair: &str) -> bool {
    let Some((name, value)) = pair.split_once('=') else {
        return false;
    };
    let name = name.to_ascii_uppercase();
    // A secret in base64 may start with a slash too.
    let is_secret = ["PASS", "PWD", "SECRET", "TOKEN", "_KEY", "APIKEY"]
        .iter()
        .any(|word| name.contains(word));
    name == "PATH" || (value.starts_with('/') && !is_secret)
}

/// serde's own message may quote a value, which may be a secret, so this names only the place.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    let mut json = serde_json::Deserializer::from_slice(bytes);
    serde_path_to_error::deserialize(&mut json).map_err(|error| {
        if error.inner().is_data() {
            anyhow!("{} is not as expected", quote(&error.path().to_string()))
        } else {
            anyhow!("it is not JSON")
        }
    })
}
