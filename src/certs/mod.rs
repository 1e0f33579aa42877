//! The serving certificate: issued and rotated by Tenure, or read from an outside issuer's files.

pub mod files;
mod material;
pub mod reconciler;
mod resolver;
pub mod rotation;
mod secret;

pub use material::{Certificate, Pair};
pub use resolver::Resolver;

/// The names under which an API server calls a Service.
pub fn service_names(service: &str, namespace: &str) -> Vec<String> {
    let short = format!("{service}.{namespace}");
    vec![
        format!("{short}.svc"),
        format!("{short}.svc.cluster.local"),
        short,
        service.to_owned(),
    ]
}

/// The cryptography for serving. Its first choice of key exchange is post-quantum.
pub fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, X25519, X25519MLKEM768};
    // Given P-384, rustls always picks it, which is slow and costs most clients a second round trip.
    let kx_groups = vec![X25519MLKEM768, X25519, SECP256R1];
    let mut provider = rustls::crypto::CryptoProvider {
        kx_groups,
        ..rustls::crypto::aws_lc_rs::default_provider()
    };
    // First as in Go, and so in the API server. It is also the quickest.
    let is_preferred = |suite| suite == rustls::CipherSuite::TLS13_AES_128_GCM_SHA256;
    (provider.cipher_suites).sort_by_key(|own| !is_preferred(own.suite()));
    provider.into()
}
