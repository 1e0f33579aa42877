//! The connections made for one registry: TLS, the proxy, redirects and backing off.
//!
//! OCI client libraries follow redirects and token servers to any scheme, and hide `Retry-After`.
//! So Tenure makes the few requests of a pull itself.

use std::io::Read;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::http::{Method, StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::Options;
use super::limits::{MAX_DOCUMENT_BYTES, size};
use super::progress::Progress;

pub type Response = ureq::http::Response<ureq::Body>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
const MAX_RETRIES: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_WAIT: Duration = Duration::from_mins(1);
/// Those of the distribution spec that say more than the status does.
const ERROR_CODES: [&str; 6] = [
    "BLOB_UNKNOWN",
    "DENIED",
    "MANIFEST_UNKNOWN",
    "NAME_INVALID",
    "NAME_UNKNOWN",
    "UNSUPPORTED",
];

#[derive(Clone)]
pub struct Request<'a> {
    pub method: Method,
    pub url: Uri,
    pub accept: &'a str,
    pub authorization: Option<&'a str>,
    /// The body of a POST.
    pub form: Option<&'a str>,
}

impl Request<'_> {
    pub fn get(url: Uri) -> Self {
        Self {
            method: Method::GET,
            url,
            accept: "*/*",
            authorization: None,
            form: None,
        }
    }
}

pub struct Answer {
    pub response: Response,
    /// Whether a redirect led to another scheme, host or port.
    pub is_from_elsewhere: bool,
}

pub struct Client<'a> {
    registry: String,
    /// Whether the registry is on loopback. No other may send Tenure to plain HTTP.
    is_local: bool,
    options: &'a Options,
    progress: &'a Progress,
    plain: OnceLock<Agent>,
    direct: OnceLock<Agent>,
    proxied: OnceLock<Agent>,
    /// Every request waits for this, once one has been told to slow down.
    not_before: Mutex<Instant>,
    /// Once one request has waited in vain, the others don't.
    has_given_up: AtomicBool,
}

impl<'a> Client<'a> {
    pub fn new(registry: &str, options: &'a Options, progress: &'a Progress) -> Self {
        Self {
            registry: registry.to_owned(),
            is_local: registry.parse().is_ok_and(|url| is_loopback(&url)),
            options,
            progress,
            plain: OnceLock::new(),
            direct: OnceLock::new(),
            proxied: OnceLock::new(),
            not_before: Mutex::new(Instant::now()),
            has_given_up: AtomicBool::new(false),
        }
    }

    pub fn is_local(&self) -> bool {
        self.is_local
    }

    /// Follows redirects. The credentials stay behind with the first host.
    pub fn send(&self, mut request: Request) -> anyhow::Result<Answer> {
        let mut is_from_elsewhere = false;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_patiently(&request)?;
            let is_redirect = response.status().is_redirection() && request.form.is_none();
            let Some(location) = header(&response, "location").filter(|_| is_redirect) else {
                return Ok(Answer {
                    response,
                    is_from_elsewhere,
                });
            };
            let url = join(&request.url, location).context("a redirect is malformed")?;
            if origin(&url) != origin(&request.url) {
                is_from_elsewhere = true;
                request.authorization = None;
            }
            request.url = url;
        }
        bail!("there are more than {MAX_REDIRECTS} redirects")
    }

    fn send_patiently(&self, request: &Request) -> anyhow::Result<Response> {
        let mut waited = Duration::ZERO;
        let mut retries = 0;
        loop {
            let pause = (self.not_before.lock()).saturating_duration_since(Instant::now());
            if !pause.is_zero() {
                self.progress.wait(pause);
            }
            let response = self.send_once(request)?;
            if !matches!(response.status().as_u16(), 429 | 502..=504) {
                return Ok(response);
            }
            let asked = header(&response, "retry-after").and_then(retry_after);
            let wait = asked.unwrap_or(FIRST_BACKOFF * 2_u32.pow(retries));
            waited = waited.saturating_add(wait);
            if retries == MAX_RETRIES
                || waited > MAX_WAIT
                || self.has_given_up.load(Ordering::Relaxed)
            {
                self.has_given_up.store(true, Ordering::Relaxed);
                let again = asked.map(|wait| format!("; try again in {} s", wait.as_secs()));
                let host = host(&request.url);
                bail!("{host} {}{}", refusal(response), again.unwrap_or_default());
            }
            retries += 1;
            let mut not_before = self.not_before.lock();
            *not_before = (Instant::now() + wait).max(*not_before);
        }
    }

    fn send_once(&self, request: &Request) -> anyhow::Result<Response> {
        let agent = self.agent(&request.url)?;
        let attempt = || {
            let mut builder = ureq::http::Request::builder()
                .method(&request.method)
                .uri(&request.url)
                .header("accept", request.accept);
            if let Some(authorization) = request.authorization {
                builder = builder.header("authorization", authorization);
            }
            match request.form {
                Some(form) => {
                    let kind = "application/x-www-form-urlencoded";
                    agent.run(builder.header("content-type", kind).body(form)?)
                }
                None => agent.run(builder.body(())?),
            }
        };
        let result = match attempt() {
            // The server may just have closed a connection that was kept open.
            Err(ureq::Error::Io(_)) => attempt(),
            result => result,
        };
        result.map_err(|error| {
            let mut problem = error.into_io().to_string();
            if problem.contains("UnknownIssuer") {
                let folder = format!("~/.docker/certs.d/{}", self.ca_folder());
                problem = format!("its CA is unknown; put it in {folder}/ca.crt");
            }
            let route = self.proxy_for(&request.url).map(|_| " through the proxy");
            let host = host(&request.url);
            anyhow!("can't reach {host}{}: {problem}", route.unwrap_or(""))
        })
    }

    fn agent(&self, url: &Uri) -> anyhow::Result<&Agent> {
        if url.scheme_str() != Some("https") {
            ensure!(
                url.scheme_str() == Some("http") && self.is_local && is_loopback(url),
                "the registry leads to {} without HTTPS, which Tenure allows only on loopback",
                host(url)
            );
            return Ok(self.plain.get_or_init(|| agent(None, &[])));
        }
        let Some(proxy) = self.proxy_for(url) else {
            return Ok(self.direct.get_or_init(|| agent(None, &self.cas())));
        };
        // The message leaves the value out, as it may hold a password.
        let proxy = (Proxy::new(proxy).ok())
            .filter(|_| !proxy.to_ascii_lowercase().starts_with("socks"))
            .context("HTTPS_PROXY is not the URL of an HTTP or HTTPS proxy")?;
        Ok(self.proxied.get_or_init(|| agent(Some(proxy), &self.cas())))
    }

    fn proxy_for(&self, url: &Uri) -> Option<&str> {
        let proxy = self.options.https_proxy.as_deref()?;
        // The matcher is asked only about NO_PROXY. It would take a malformed proxy for none.
        let matcher = Matcher::builder()
            .https("http://proxy")
            .no(self.options.no_proxy.clone())
            .build_lossy();
        (!is_loopback(url) && matcher.intercept(url).is_some()).then_some(proxy)
    }

    /// Windows allows no colon in a name, so Docker leaves it out there.
    fn ca_folder(&self) -> String {
        if cfg!(windows) {
            self.registry.replace(':', "")
        } else {
            self.registry.clone()
        }
    }

    /// The system's, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`, and the registry's own.
    fn cas(&self) -> Vec<Certificate<'static>> {
        let folders = self.options.ca_folders.iter();
        let own = folders
            .filter_map(|folder| folder.join(self.ca_folder()).read_dir().ok())
            .flatten()
            .filter_map(|file| Some(file.ok()?.path()))
            .filter(|path| path.extension().is_some_and(|extension| extension == "crt"))
            .filter_map(|path| CertificateDer::pem_file_iter(path).ok())
            .flat_map(|file| file.map_while(Result::ok));
        let system = rustls_native_certs::load_native_certs().certs;
        own.chain(system)
            .map(|der| Certificate::from_der(&der).to_owned())
            .collect()
    }
}

fn agent(proxy: Option<Proxy>, cas: &[Certificate<'static>]) -> Agent {
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(aws_lc_rs::default_provider()))
        .root_certs(RootCerts::new_with_certs(cas));
    Agent::config_builder()
        .user_agent(concat!("tenure/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls.build())
        .proxy(proxy)
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_recv_response(Some(SILENCE_TIMEOUT))
        .timeout_per_read(Some(SILENCE_TIMEOUT))
        .timeout_per_write(Some(SILENCE_TIMEOUT))
        .build()
        .new_agent()
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// A body that is held whole.
pub fn document(response: Response) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let body = response.into_body().into_reader();
    body.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_DOCUMENT_BYTES,
        "it is larger than the limit of {}",
        size(MAX_DOCUMENT_BYTES)
    );
    Ok(bytes)
}

/// Such as `answers 404 Not Found (MANIFEST_UNKNOWN)`. The server's own words are left out, as they
/// may repeat the credentials or a signed URL.
pub fn refusal(response: Response) -> String {
    let status: StatusCode = response.status();
    let code = document(response).ok().and_then(|body| {
        let body: serde_json::Value = serde_json::from_slice(&body).ok()?;
        let code = body.pointer("/errors/0/code")?.as_str()?;
        ERROR_CODES.contains(&code).then(|| format!(" ({code})"))
    });
    format!("answers {status}{}", code.unwrap_or_default())
}

/// Messages name no more of a URL than this, as the rest may be signed.
pub fn host(url: &Uri) -> String {
    let port = url.port().map(|port| format!(":{port}"));
    format!("{}{}", url.host().unwrap_or(""), port.unwrap_or_default())
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or("");
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

fn origin(url: &Uri) -> (bool, Option<String>, u16) {
    let is_https = url.scheme_str() == Some("https");
    let port = url.port_u16().unwrap_or(if is_https { 443 } else { 80 });
    (is_https, url.host().map(str::to_ascii_lowercase), port)
}

/// Where a `Location` leads.
fn join(base: &Uri, location: &str) -> Option<Uri> {
    let scheme = base.scheme_str()?;
    let authority = base.authority()?;
    let start = location.split(['/', '?']).next()?;
    let url = if start.ends_with(':') {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else if location.starts_with('?') {
        format!("{scheme}://{authority}{}{location}", base.path())
    } else {
        let (folder, _) = base.path().rsplit_once('/')?;
        format!("{scheme}://{authority}{folder}/{location}")
    };
    url.parse().ok()
}

/// Seconds, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = (jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value)).ok()?;
    let left = date.duration_since(jiff::Timestamp::now());
    Some(left.try_into().unwrap_or(Duration::ZERO))
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used)]

    use super::*;

    /// This picks an agent, and connects to nothing.
    #[test]
    fn plain_http_is_for_loopback_alone() {
        let (options, progress) = (Options::bare(), Progress::default());
        for (registry, url, is_allowed) in [
            ("localhost:5000", "http://localhost:5000/v2/", true),
            ("[::1]:5000", "http://127.0.0.2/blob", true),
            ("localhost:5000", "http://storage.example/blob", false),
            ("localhost:5000", "http://localhost.example/", false),
            ("localhost:5000", "http://localhost@storage.example/", false),
            ("localhost:5000", "ftp://localhost/blob", false),
            ("registry.example", "http://registry.example/v2/", false),
            ("registry.example", "http://127.0.0.1/blob", false),
        ] {
            let client = Client::new(registry, &options, &progress);
            let agent = client.agent(&url.parse().unwrap());
            assert_eq!(agent.is_ok(), is_allowed, "{registry} to {url}");
        }
    }

    #[test]
    fn the_proxy_is_skipped_for_loopback_and_no_proxy() {
        let options = Options {
            https_proxy: Some("proxy.example:3128".into()),
            no_proxy: "corp.example, 192.0.2.0/24".into(),
            ..Options::bare()
        };
        let none = Options {
            no_proxy: "*".into(),
            ..options.clone()
        };
        let progress = Progress::default();
        let client = Client::new("registry.example", &options, &progress);
        for (host, is_proxied) in [
            ("registry.example", true),
            ("notcorp.example", true),
            ("images.corp.example", false),
            ("192.0.2.7:5000", false),
            ("localhost", false),
        ] {
            let url = format!("https://{host}/").parse().unwrap();
            assert_eq!(client.proxy_for(&url).is_some(), is_proxied, "{host}");
            assert_eq!(Client::new(host, &none, &progress).proxy_for(&url), None);
        }
    }

    #[test]
    fn locations_and_dates_take_each_of_their_forms() {
        let base = "https://a.example/v2/blob?old".parse().unwrap();
        for (location, expected) in [
            ("https://b.example/x?y", "https://b.example/x?y"),
            ("//b.example/x", "https://b.example/x"),
            ("/x?to=https://b", "https://a.example/x?to=https://b"),
            ("x", "https://a.example/v2/x"),
            ("?new", "https://a.example/v2/blob?new"),
        ] {
            assert_eq!(join(&base, location).unwrap(), expected);
        }
        assert_eq!(retry_after("7"), Some(Duration::from_secs(7)));
        assert!(
            retry_after("Sun, 06 Nov 1994 08:49:37 GMT")
                .unwrap()
                .is_zero()
        );
        assert!(retry_after("Fri, 31 Dec 2100 23:59:59 GMT").unwrap() > MAX_WAIT);
        assert_eq!(retry_after("soon"), None);
    }
}
