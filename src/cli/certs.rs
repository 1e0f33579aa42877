//! `tenure certs`.

use std::path::PathBuf;
use std::time::Duration;

use super::{Status, output};
use crate::certs::{files, service_names};

/// For `serve --standalone`, where nobody is there to renew it.
pub const LOCAL_LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);

/// Make a CA and a serving certificate as static files
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tenure certs --cert-dir certs --namespace team-a
  kubectl create secret tls tenure-tls -n team-a --cert certs/tls.crt --key certs/tls.key")]
pub struct Arguments {
    /// Where to write ca.crt, tls.crt and tls.key
    #[arg(long, value_name = "DIR", default_value = "certs")]
    cert_dir: PathBuf,
    /// The namespace that Tenure runs in
    #[arg(short, long, default_value = "tenure")]
    namespace: String,
    /// The name of its Service
    #[arg(long, value_name = "NAME", default_value = "tenure")]
    service: String,
    /// Another DNS name or IP address to be valid for; can be repeated
    #[arg(long, value_name = "NAME", value_parser = host)]
    host: Vec<String>,
    /// How long they are valid; nothing renews them
    #[arg(long, value_name = "DURATION", default_value = "3650d", value_parser = lifetime)]
    lifetime: Duration,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    let lifetime = humantime::parse_duration(text)?;
    anyhow::ensure!(
        (Duration::from_secs(1)..=10 * LOCAL_LIFETIME).contains(&lifetime),
        "must be from 1s to 100 years"
    );
    Ok(lifetime)
}

fn host(name: &str) -> anyhow::Result<String> {
    rustls::pki_types::ServerName::try_from(name)?;
    Ok(name.to_owned())
}

pub fn names(service: &str, namespace: &str, hosts: &[String]) -> Vec<String> {
    let loopback = ["localhost", "127.0.0.1", "::1"].map(str::to_owned);
    [&service_names(service, namespace), &loopback[..], hosts].concat()
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Arguments {
        cert_dir,
        namespace,
        service,
        host,
        lifetime,
        force,
    } = arguments;
    anyhow::ensure!(
        *force || !files::any_exists(cert_dir),
        "{} has certificates already; --force replaces them",
        cert_dir.display()
    );
    files::create(cert_dir, &names(service, namespace, host), *lifetime)?;
    output::tell(&format!(
        "wrote {} to {}, for {service}.{namespace}.svc",
        files::NAMES.join(", "),
        cert_dir.display()
    ));
    Ok(Status::Admitted)
}
