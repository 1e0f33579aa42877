//! The webhook server: start-up, the two ports, and shutdown.

mod admin;
mod admission;
mod backend;
mod body;
mod connections;
pub mod envelope;
mod metrics;
mod peers;
mod probe;
pub mod reply;
mod signals;
pub mod tasks;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::net::TcpListener;

pub use body::MAX_BODY_BYTES;
pub use connections::{ADMIN_LIMITS, WEBHOOK_LIMITS};

use crate::certs::reconciler::Reconciler;
use crate::certs::{Resolver, files};
use crate::engine::Offline;
use crate::k8s::Api;
use crate::model::Platform;
use crate::server::tasks::Tasks;
use crate::settings::{Config, Origin, Settings};
use backend::Backend;
use connections::Listener;

/// The chart sets this variable where it had no cluster to ask for the platform.
const GUESSED_PLATFORM: &str = "TENURE_PLATFORM_IS_GUESSED";

pub enum Backing {
    Cluster(Box<Config>),
    Standalone(Box<Offline>),
}

pub struct Options {
    pub backing: Backing,
    /// For `tenure status` to compare with the installed config's.
    pub config_digest: String,
    pub listen: String,
    pub admin_listen: String,
    /// Absent means that Tenure keeps its own certificates in the cluster.
    pub cert_dir: Option<PathBuf>,
}

/// What the handlers share.
struct State {
    /// Set once the platform is known.
    backend: OnceLock<Backend>,
    /// Why it isn't yet.
    discovery: Mutex<String>,
    resolver: Arc<Resolver>,
    metrics: metrics::Metrics,
    probing: probe::Probing,
    budget: body::Budget,
    tasks: Tasks,
    is_stopping: AtomicBool,
}

impl State {
    /// Why this replica should get no requests.
    fn pending(&self) -> Vec<String> {
        let mut reasons = self.backend.get().map_or_else(
            || vec![format!("platform: {}", self.discovery.lock())],
            Backend::pending,
        );
        reasons.extend(self.resolver.pending());
        reasons.extend(self.is_stopping().then(|| "shutting down".to_owned()));
        reasons
    }

    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }
}

pub async fn serve(options: Options) -> anyhow::Result<()> {
    let (certs, shutdown_delay) = match &options.backing {
        Backing::Cluster(config) => (config.certs.clone(), config.shutdown_delay),
        Backing::Standalone(offline) => (
            offline.facts.settings.certs.clone(),
            offline.facts.settings.shutdown_delay,
        ),
    };
    let mut terminate = signals::terminate()?;
    let mut interrupt = signals::interrupt()?;
    let state = Arc::new(State {
        backend: OnceLock::new(),
        discovery: Mutex::new("asking the API server".to_owned()),
        resolver: Arc::default(),
        metrics: metrics::Metrics::new(),
        probing: probe::Probing::new(options.config_digest),
        budget: body::Budget::new(),
        tasks: Tasks::default(),
        is_stopping: AtomicBool::new(false),
    });
    let tls = state
        .resolver
        .clone()
        .into_server_config(certs.client_ca.as_deref())?;
    let https = bind(&options.listen).await?;
    let admin = bind(&options.admin_listen).await?;
    tracing::info!(https = %https.local_addr()?, admin = %admin.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    let https = Listener::new(https, Some(tls), WEBHOOK_LIMITS);
    let admin = Listener::new(admin, None, ADMIN_LIMITS);
    tokio::spawn(admin.serve(
        admin::routes(state.clone()),
        |_| false,
        std::future::pending(),
    ));

    let stop = async {
        // A pod is taken out of its Service only after the signal, so requests keep coming for a while.
        let delay = tokio::select! { _ = terminate.recv() => shutdown_delay, _ = interrupt.recv() => Duration::ZERO };
        state.is_stopping.store(true, Ordering::Relaxed);
        tracing::info!(?delay, "shutting down");
        tokio::select! { () = tokio::time::sleep(delay) => {}, _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let mut stop = std::pin::pin!(stop);
    tokio::select! {
        started = start(&state, options.backing, options.cert_dir) => started?,
        () = &mut stop => return Ok(()),
    }
    tracing::info!("ready");
    let callers = state.backend.get().and_then(Backend::callers);
    let is_trusted = |ip| callers.is_some_and(|callers| callers.was_trusted(ip));
    https.serve(state.clone(), is_trusted, stop).await;
    Ok(())
}

/// Returns once the certificate and the facts are loaded. No connection is accepted before that.
async fn start(state: &State, backing: Backing, cert_dir: Option<PathBuf>) -> anyhow::Result<()> {
    let issues_own = cert_dir.is_none();
    if let Some(directory) = cert_dir {
        state.tasks.spawn(
            "the reader of the certificate files",
            files::follow(directory, state.resolver.clone()),
        );
    }
    let backend = match backing {
        Backing::Standalone(offline) => Backend::Standalone(offline),
        Backing::Cluster(mut config) => {
            anyhow::ensure!(
                !issues_own || config.namespaces.is_empty(),
                "a scoped install can't publish its own CA, so it needs certs.dir"
            );
            let api = Api::connect_for_server()
                .await
                .context("can't find a cluster; to run without one, pass --standalone")?;
            if issues_own {
                state.tasks.spawn_all(
                    Reconciler::new(api.clone(), &config, state.resolver.clone()).tasks(),
                );
            }
            discover_platform(state, &api, &mut config).await?;
            config.exempt(api.own_namespace());
            Backend::live(
                api,
                Settings::resolve(*config, Origin::Cluster),
                &state.metrics,
                &state.tasks,
            )
        }
    };
    state.backend.get_or_init(|| backend);
    while state
        .backend
        .get()
        .is_some_and(|backend| !backend.pending().is_empty())
        || state.resolver.pending().is_some()
    {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    state
        .backend
        .get()
        .iter()
        .for_each(|backend| backend.start_sweeping(&state.tasks));
    Ok(())
}

async fn discover_platform(state: &State, api: &Api, config: &mut Config) -> anyhow::Result<()> {
    config.platform = loop {
        match api.platform(config.platform).await {
            Ok(platform) => break platform,
            Err(error) => {
                let problem = error.root_cause().to_string();
                tracing::warn!(problem, "can't find out the platform");
                *state.discovery.lock() = problem;
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    };
    tracing::info!(platform = ?config.platform, "connected");
    if config.platform == Platform::Kubernetes
        && api
            .platform(Platform::Auto)
            .await
            .is_ok_and(|found| found == Platform::OpenShift)
    {
        // Otherwise the signs came later than the install, and pod security must not go off for them.
        anyhow::ensure!(
            std::env::var_os(GUESSED_PLATFORM).is_none(),
            "this cluster is OpenShift, but the chart was rendered without it; set config.platform"
        );
        tracing::error!(
            "this cluster looks like OpenShift, but the config says kubernetes; set config.platform"
        );
    }
    Ok(())
}

/// `:PORT` means every address, of IPv6 too where the pod has it.
async fn bind(address: &str) -> anyhow::Result<TcpListener> {
    let bound = match address.strip_prefix(':').map(str::parse::<u16>) {
        Some(Ok(port)) => {
            let everywhere = [
                (std::net::Ipv6Addr::UNSPECIFIED, port).into(),
                (std::net::Ipv4Addr::UNSPECIFIED, port).into(),
            ];
            TcpListener::bind::<&[std::net::SocketAddr]>(&everywhere).await
        }
        _ => TcpListener::bind(address).await,
    };
    bound.with_context(|| format!("can't listen on {address}"))
}
