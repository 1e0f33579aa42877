//! Takes one reference to its image, through the cache where it can.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;

use super::cache::Cache;
use super::digest::Digest;
use super::download::{Download, Failure};
use super::limits::Usage;
use super::manifest::{self, Descriptor, Manifest};
use super::parallel::{self, PerKey};
use super::progress::Progress;
use super::reference::Reference;
use super::registry::Registry;
use super::{Layer, Options, apply, http};
use crate::model::image::Image;

const LAYERS_AT_ONCE: usize = 3;
const MAX_NESTED_INDEXES: usize = 4;
const MAX_DOWNLOAD_TRIES: usize = 3;

pub struct Reader<'a> {
    options: &'a Options,
    progress: &'a Progress,
    cache: Cache<'a>,
    registries: Mutex<HashMap<String, Arc<Registry<'a>>>>,
    /// Held while a layer is read, so that an image that shares it finds it in the cache.
    layer_locks: PerKey<Mutex<()>>,
}

/// One image on its way.
struct Pull<'a, 'r> {
    reader: &'a Reader<'r>,
    registry: &'a Registry<'r>,
    repository: &'a str,
    /// Set once a layer has failed, to stop the others.
    is_abandoned: AtomicBool,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a Options, progress: &'a Progress) -> Self {
        Self {
            options,
            progress,
            cache: Cache::new(options.cache.as_deref()),
            registries: Mutex::default(),
            layer_locks: PerKey::default(),
        }
    }

    pub fn read(&self, reference: &str) -> anyhow::Result<Image> {
        let reference = Reference::parse(reference)?;
        let registry = (self.registries.lock())
            .entry(reference.registry.clone())
            .or_insert_with_key(|name| Arc::new(Registry::new(name, self.options, self.progress)))
            .clone();
        let pull = Pull {
            reader: self,
            registry: &registry,
            repository: &reference.repository,
            is_abandoned: AtomicBool::new(false),
        };
        pull.image(&reference)
    }
}

impl Pull<'_, '_> {
    fn image(&self, reference: &Reference) -> anyhow::Result<Image> {
        let Reader { cache, options, .. } = self.reader;
        let key = |digest: &Digest| format!("image {digest} {}", options.platform);
        let known = match &reference.digest {
            Some(digest) => Some(digest.clone()),
            None => self.registry.resolve(self.repository, &reference.tag)?,
        };
        if let Some(image) = known.as_ref().and_then(|digest| cache.load(&key(digest))) {
            return Ok(image);
        }
        let (digest, manifest) = if let Some(digest) = &reference.digest {
            (digest.clone(), self.manifest(digest)?)
        } else {
            let bytes = self.registry.manifest(self.repository, &reference.tag)?;
            (Digest::of(&bytes), Manifest::parse(&bytes)?)
        };
        // The registry may have named no digest, or the tag may have moved since.
        if known.as_ref() != Some(&digest)
            && let Some(image) = cache.load(&key(&digest))
        {
            return Ok(image);
        }
        let image = self.for_platform(digest.clone(), manifest)?;
        cache.store(&key(&digest), &image);
        Ok(image)
    }

    fn manifest(&self, digest: &Digest) -> anyhow::Result<Manifest> {
        let bytes = self.registry.manifest(self.repository, digest.as_str())?;
        digest.verify(&bytes)?;
        Manifest::parse(&bytes)
    }

    fn for_platform(&self, mut digest: Digest, mut manifest: Manifest) -> anyhow::Result<Image> {
        for _ in 0..=MAX_NESTED_INDEXES {
            match manifest {
                Manifest::Image { config, layers } => return self.build(&digest, &config, &layers),
                Manifest::Index(index) => {
                    let chosen = manifest::choose(&index, &self.reader.options.platform)?;
                    digest = chosen.digest.clone();
                    manifest = self.manifest(&digest)?;
                }
            }
        }
        bail!("its indexes are nested deeper than the limit of {MAX_NESTED_INDEXES}")
    }

    fn build(
        &self,
        digest: &Digest,
        config: &Descriptor,
        layers: &[Descriptor],
    ) -> anyhow::Result<Image> {
        let limits = &self.reader.options.limits;
        ensure!(
            layers.len() <= limits.layers,
            "it has {} layers, and the limit is {}",
            layers.len(),
            limits.layers
        );
        let stored = Usage {
            bytes: (layers.iter()).fold(0, |sum, layer| layer.size.saturating_add(sum)),
            ..Usage::default()
        };
        Usage::default().add(stored, limits)?;

        let response = self.registry.blob(self.repository, &config.digest)?;
        let bytes = http::document(response).context("its config can't be read")?;
        config.digest.verify(&bytes)?;
        Ok(Image {
            digest: digest.to_string(),
            config: manifest::parse_config(&bytes)?,
            root: apply(self.layers(layers)?, limits)?,
        })
    }

    fn layers(&self, descriptors: &[Descriptor]) -> anyhow::Result<Vec<Layer>> {
        let total = Mutex::new(Usage::default());
        let numbered: Vec<(&Descriptor, usize)> = descriptors.iter().zip(1..).collect();
        let results = parallel::map(&numbered, LAYERS_AT_ONCE, |(descriptor, number)| {
            if self.is_abandoned.load(Ordering::Relaxed) {
                return None;
            }
            let result = (self.layer(descriptor))
                .with_context(|| format!("layer {number}"))
                .and_then(|layer| {
                    total.lock().add(layer.usage, &self.reader.options.limits)?;
                    Ok(layer)
                });
            // Only the first failure is reported, as it causes the others.
            let is_consequence = result.is_err() && self.is_abandoned.swap(true, Ordering::Relaxed);
            (!is_consequence).then_some(result)
        });
        results.into_iter().flatten().collect()
    }

    fn layer(&self, descriptor: &Descriptor) -> anyhow::Result<Layer> {
        let key = format!("layer {}", descriptor.digest);
        let lock = self.reader.layer_locks.get(&key);
        let _held = lock.lock();
        if let Some(layer) = self.reader.cache.load(&key) {
            return Ok(layer);
        }
        let layer = self.download(descriptor)?;
        self.reader.cache.store(&key, &layer);
        Ok(layer)
    }

    fn download(&self, descriptor: &Descriptor) -> anyhow::Result<Layer> {
        let mut tries = 1;
        loop {
            let response = self.registry.blob(self.repository, &descriptor.digest)?;
            let download = Download::start(
                response.into_body().into_reader(),
                descriptor.digest.clone(),
                descriptor.size,
                self.reader.progress,
                &self.is_abandoned,
            )?;
            match download.read_with(|blob| Layer::read(blob, &self.reader.options.limits)) {
                Ok(layer) => return Ok(layer),
                Err(Failure::Interrupted(_)) if tries < MAX_DOWNLOAD_TRIES => tries += 1,
                Err(Failure::Interrupted(error) | Failure::Invalid(error)) => return Err(error),
            }
        }
    }
}
