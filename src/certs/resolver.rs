//! Hands rustls the current certificate, which can change between any two handshakes.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::{Mutex, RwLock};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;

use super::{Certificate, Pair, provider};
use crate::k8s::now;

#[derive(Debug, Default)]
pub struct Resolver {
    current: RwLock<Option<(Pair, Arc<CertifiedKey>)>>,
    problem: Mutex<Option<String>>,
    /// The CAs in each of our webhook configurations. Empty where an outside issuer sees to those.
    published: Mutex<Vec<Vec<Certificate>>>,
}

impl Resolver {
    pub fn serve(&self, pair: &Pair) -> anyhow::Result<()> {
        if self
            .current
            .read()
            .as_ref()
            .is_none_or(|(current, _)| current != pair)
        {
            *self.current.write() = Some((pair.clone(), Arc::new(pair.certified()?)));
            let expires = std::time::UNIX_EPOCH + pair.certificate.expires;
            tracing::info!(expires = %humantime::format_rfc3339(expires), "serving a new certificate");
            *self.problem.lock() = None;
        }
        Ok(())
    }

    /// Notes why there is no newer certificate. The last good one stays.
    pub fn report(&self, problem: String) {
        let mut known = self.problem.lock();
        if known.as_ref() != Some(&problem) {
            tracing::warn!(problem, "can't update the certificate");
            *known = Some(problem);
        }
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    /// When the current certificate was issued, and when it expires.
    pub fn validity(&self) -> Option<(Duration, Duration)> {
        let current = self.current.read();
        let (pair, _) = current.as_ref()?;
        Some((pair.certificate.issued, pair.certificate.expires))
    }

    pub fn expires(&self) -> Option<Duration> {
        self.validity().map(|(_, expires)| expires)
    }

    pub fn set_published(&self, cas_of_each_configuration: Vec<Vec<Certificate>>) {
        *self.published.lock() = cas_of_each_configuration;
    }

    /// A fault in one configuration's bundle leaves the other's calls to be served.
    fn is_trusted(&self) -> bool {
        let published = self.published.lock();
        let is_trusted = |pair: &Pair| {
            published
                .iter()
                .flatten()
                .any(|ca| pair.certificate.is_signed_by(ca))
        };
        published.is_empty()
            || self
                .current
                .read()
                .as_ref()
                .is_some_and(|(pair, _)| is_trusted(pair))
    }

    /// Why no caller could complete a handshake.
    pub fn pending(&self) -> Option<String> {
        let state = match self.expires() {
            Some(expires) if expires <= now() => "expired",
            Some(_) if self.is_trusted() => return None,
            Some(_) => "no caBundle trusts it",
            None => "not loaded",
        };
        Some(format!(
            "certificate: {state}{}",
            self.problem
                .lock()
                .as_ref()
                .map(|why| format!(": {why}"))
                .unwrap_or_default()
        ))
    }

    pub fn into_server_config(
        self: Arc<Self>,
        client_ca: Option<&Path>,
    ) -> anyhow::Result<rustls::ServerConfig> {
        let verifier = match client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => {
                let read = || {
                    let mut roots = rustls::RootCertStore::empty();
                    for certificate in CertificateDer::pem_file_iter(path)? {
                        roots.add(certificate?)?;
                    }
                    anyhow::Ok(
                        WebPkiClientVerifier::builder_with_provider(roots.into(), provider())
                            .build()?,
                    )
                };
                read().with_context(|| format!("can't read the client CA {}", path.display()))?
            }
        };
        let builder = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        let mut config = builder
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        // API servers never resume a session.
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.current.read().as_ref().map(|(_, key)| key.clone())
    }
}
