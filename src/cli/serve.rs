//! `tenure serve`.

use std::path::PathBuf;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{Status, certs};
use crate::certs::files;
use crate::engine::Offline;
use crate::live::probe::config_digest;
use crate::server::{self, Backing, Options};
use crate::settings::{Config, Origin, Settings};
use crate::sources::inputs;

/// One core serves tens of thousands of reviews a second, and each thread may be working on a
/// huge one. The chart's memory limit has room for two.
const MAX_THREADS: usize = 2;

/// Run the admission webhook
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenure serve --config tenure.yaml          In a cluster, or with KUBECONFIG
  tenure serve --standalone --facts facts/   With no cluster, on loopback")]
pub struct Arguments {
    /// The config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to serve /mutate and /validate [default: :10250, or 127.0.0.1:8443 if standalone]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Where to serve /livez, /readyz and /metrics [default: :8080, or 127.0.0.1:8080 if standalone]
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<String>,
    /// Run without a cluster
    #[arg(long)]
    standalone: bool,
    /// Manifests of what exists already: namespaces, SCCs, RBAC and owners
    #[arg(long, value_name = "PATH", requires = "standalone")]
    facts: Vec<PathBuf>,
    /// Serve tls.crt and tls.key from here; standalone creates them [default if standalone: certs]
    #[arg(long, value_name = "DIR")]
    cert_dir: Option<PathBuf>,
    /// error, warn, info or debug; debug also logs the requests that are allowed
    #[arg(long, value_name = "LEVEL", env = "TENURE_LOG", default_value = "info")]
    log_level: LevelFilter,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    // Libraries stay silent, as some of them log the bodies of objects.
    let json = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(json.log_internal_errors(false))
        .with(Targets::new().with_target("tenure", arguments.log_level))
        .init();

    let config_file = super::read_config(arguments.config.as_deref())?;
    let config = Config::parse(&config_file)?;
    let mut cert_dir = arguments.cert_dir.or_else(|| config.certs.dir.clone());
    let (backing, listen, admin_listen) = if arguments.standalone {
        let directory = cert_dir.get_or_insert_with(|| "certs".into());
        if !files::any_exists(directory) {
            files::create(
                directory,
                &certs::names(&config.instance, "tenure", &[]),
                certs::LOCAL_LIFETIME,
            )?;
        }
        let is_valid = files::read(directory)?.certificate.expires > crate::k8s::now();
        anyhow::ensure!(
            is_valid,
            "the certificate in {} has expired; `tenure certs --force` makes another",
            directory.display()
        );
        let mut offline = Offline::new(
            Settings::resolve(config, Origin::Standalone),
            jiff::Timestamp::now,
        );
        inputs::load_facts(&arguments.facts, "default", &mut offline)?;
        (
            Backing::Standalone(Box::new(offline)),
            "127.0.0.1:8443",
            "127.0.0.1:8080",
        )
    } else {
        (Backing::Cluster(Box::new(config)), ":10250", ":8080")
    };
    let listen = arguments.listen.unwrap_or_else(|| listen.to_owned());
    let admin_listen = arguments
        .admin_listen
        .unwrap_or_else(|| admin_listen.to_owned());

    let mut runtime = match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => tokio::runtime::Builder::new_current_thread(),
        cores => {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            builder.worker_threads(cores.min(MAX_THREADS));
            builder
        }
    };
    runtime
        .enable_all()
        .build()?
        .block_on(server::serve(Options {
            backing,
            config_digest: config_digest(&config_file.text),
            listen,
            admin_listen,
            cert_dir,
        }))?;
    Ok(Status::Admitted)
}
