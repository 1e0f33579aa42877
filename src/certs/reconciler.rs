//! Carries out the rotation. Every replica runs this, and every write is a compare-and-swap.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::rotation::{Rotation, State, Step};
use super::{Certificate, Resolver, secret, service_names};
use crate::k8s::{self, Api, Selection, Task, WebhookConfiguration, now, watch};
use crate::object::Kind;
use crate::settings::{Config, Resource};

/// How long a new replica lets running ones restore a wiped Secret, before it starts over.
const RESTORE_GRACE: Duration = Duration::from_secs(2);
/// So many in a row are no race, but something like an immutable Secret.
const MAX_CONFLICTS: u64 = 10;
const RETRY: Duration = Duration::from_millis(500);
/// In case a watch has gone silent.
const LONGEST_SLEEP: Duration = Duration::from_secs(20);

pub struct Reconciler {
    api: Api,
    instance: String,
    secret_name: String,
    rotation: Rotation,
    resolver: Arc<Resolver>,
    /// The last state read back from the Secret.
    remembered: Option<State>,
    wiped_since: Option<Instant>,
}

impl Reconciler {
    pub fn new(api: Api, config: &Config, resolver: Arc<Resolver>) -> Self {
        Self {
            rotation: Rotation {
                settings: config.certs.clone(),
                names: service_names(&config.instance, api.own_namespace()),
            },
            api,
            instance: config.instance.clone(),
            secret_name: format!("{}-certs", config.instance),
            resolver,
            remembered: None,
            wiped_since: None,
        }
    }

    pub fn tasks(self) -> Vec<Task> {
        let mut tasks: Vec<Task> = Vec::new();
        let changed = Arc::new(Notify::new());
        let secret = Selection::all(Resource::builtin(Kind::SECRET))
            .within(self.api.own_namespace())
            .named(&self.secret_name);
        for selection in WebhookConfiguration::selections(&self.instance)
            .into_iter()
            .chain([secret])
        {
            let api = self.api.clone();
            let changed = changed.clone();
            tasks.push((
                format!("the watch of {selection}"),
                Box::pin(async move {
                    watch::follow(&api, &selection, &Arc::default(), |_| changed.notify_one())
                        .await;
                }),
            ));
        }
        tasks.push((
            "the certificates' reconciler".to_owned(),
            Box::pin(self.run(changed)),
        ));
        tasks
    }

    async fn run(mut self, changed: Arc<Notify>) {
        let mut conflicts = 0;
        loop {
            let result = self.reconcile().await;
            let is_conflict = result.as_ref().is_err_and(Error::is_lost_race);
            conflicts = if is_conflict { conflicts + 1 } else { 0 };
            let pause = match result {
                Ok(pause) => pause
                    .min(LONGEST_SLEEP)
                    .min(self.rotation.settings.settle_time / 2),
                // Another replica took the step first.
                Err(_) if (1..MAX_CONFLICTS).contains(&conflicts) => {
                    Duration::from_millis(fastrand::u64(10..50))
                }
                Err(error) => {
                    self.resolver.report(error.to_string());
                    RETRY
                }
            };
            let _ = tokio::time::timeout(pause, changed.notified()).await;
        }
    }

    /// Takes one step, and says how long until the next.
    async fn reconcile(&mut self) -> Result<Duration, Error> {
        // The configurations come first. The other way round, a stale replica could write an old bundle back.
        let configurations = WebhookConfiguration::read_all(&self.api, &self.instance).await;
        if let Ok(configurations) = &configurations {
            self.resolver
                .set_published(configurations.iter().map(cas_in).collect());
        }
        let stored = Api::timed(self.secrets().get_opt(&self.secret_name)).await?;
        let data = stored
            .as_ref()
            .and_then(|stored| stored.data.clone())
            .unwrap_or_default();
        if secret::is_from_newer_release(&data) {
            return Err(Error::NewerFormat(self.secret_name.clone()));
        }
        let state = match secret::decode(&data) {
            Ok(state) if self.is_foreign(&state).await? => {
                return self.recover(stored, "API servers don't trust its CA").await;
            }
            Ok(state) => state,
            Err(problem) => return self.recover(stored, &problem.to_string()).await,
        };
        self.wiped_since = None;
        let is_published = configurations
            .as_ref()
            .is_ok_and(|all| all.iter().all(|one| one.has_bundle(&state.bundle())));
        // A new replica is not ready until API servers can trust it. One that is, stays so.
        if (is_published || self.resolver.expires().is_some())
            && state.leaf.certificate.expires > now()
        {
            self.resolver.serve(&state.leaf)?;
        }
        self.remembered = Some(state.clone());

        let configurations = configurations?;
        match self.rotation.next_step(&state, is_published, now()) {
            Step::WaitUntil(time) => return Ok(time.saturating_sub(now())),
            Step::Publish => {
                let bundle = state.bundle();
                for configuration in configurations.iter().filter(|one| !one.has_bundle(&bundle)) {
                    configuration.write_bundle(&self.api, &bundle).await?;
                }
                tracing::info!(cas = state.trusted().count(), "published the CA bundle");
            }
            Step::Change(change) => {
                self.store(stored, &self.rotation.apply(state, change, now())?)
                    .await?;
                tracing::info!(?change, "took a step of the rotation");
            }
        }
        Ok(Duration::ZERO)
    }

    /// Whether the Secret is from an old backup, say, so that switching to it would fail requests.
    async fn is_foreign(&self, state: &State) -> k8s::Result<bool> {
        let ca = &state.ca.certificate;
        if self
            .remembered
            .as_ref()
            .is_none_or(|known| known.trusted().any(|trusted| trusted == ca))
        {
            return Ok(false);
        }
        let published = self.published_cas().await?;
        Ok(!published.is_empty() && !published.contains(ca) && self.can_carry_on(&published))
    }

    fn can_carry_on(&self, published: &[Certificate]) -> bool {
        self.remembered
            .as_ref()
            .is_some_and(|state| Rotation::can_carry_on(state, published, now()))
    }

    async fn published_cas(&self) -> k8s::Result<Vec<Certificate>> {
        let mut cas = Vec::new();
        for configuration in WebhookConfiguration::read_all(&self.api, &self.instance).await? {
            for ca in cas_in(&configuration) {
                if !cas.contains(&ca) {
                    cas.push(ca);
                }
            }
        }
        Ok(cas)
    }

    async fn recover(&mut self, stored: Option<Secret>, reason: &str) -> Result<Duration, Error> {
        let published = self.published_cas().await?;
        let waited = self.wiped_since.get_or_insert_with(Instant::now).elapsed();
        if !self.can_carry_on(&published)
            && waited < RESTORE_GRACE
            && published.iter().any(|ca| ca.expires > now())
        {
            return Ok(RESTORE_GRACE.saturating_sub(waited));
        }
        self.store(
            stored,
            &self
                .rotation
                .recover(self.remembered.clone(), published, now())?,
        )
        .await?;
        tracing::info!(reason, "wrote a new CA to the Secret");
        Ok(Duration::ZERO)
    }

    async fn store(&self, stored: Option<Secret>, state: &State) -> k8s::Result<Secret> {
        let data = Some(secret::encode(state));
        let parameters = PostParams::default();
        if let Some(stored) = stored {
            return Api::timed(self.secrets().replace(
                &self.secret_name,
                &parameters,
                &Secret { data, ..stored },
            ))
            .await;
        }
        let metadata = ObjectMeta {
            name: Some(self.secret_name.clone()),
            ..ObjectMeta::default()
        };
        Api::timed(self.secrets().create(
            &parameters,
            &Secret {
                metadata,
                data,
                ..Secret::default()
            },
        ))
        .await
    }

    fn secrets(&self) -> kube::Api<Secret> {
        kube::Api::default_namespaced(self.api.client.clone())
    }
}

/// Why a step failed.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] k8s::Error),
    #[error("the Secret {0} takes a newer Tenure")]
    NewerFormat(String),
    /// A certificate couldn't be made or served.
    #[error("{}", .0.root_cause())]
    Certificate(#[from] anyhow::Error),
}

impl Error {
    /// Whether another replica wrote first. A JSON patch whose `test` fails gets 422, not 409.
    fn is_lost_race(&self) -> bool {
        matches!(self, Self::Api(error) if error.is_conflict() || error.status() == Some(422))
    }
}

/// The CAs that any of its webhooks trusts.
fn cas_in(configuration: &WebhookConfiguration) -> Vec<Certificate> {
    let bundles: BTreeSet<&[u8]> = configuration.bundles().collect();
    bundles
        .into_iter()
        .flat_map(|pem| Certificate::all_in(pem).unwrap_or_default())
        .collect()
}
