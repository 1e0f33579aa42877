//! The requests of a pull.
//!
//! <https://github.com/opencontainers/distribution-spec/blob/main/spec.md#pull>

use std::sync::OnceLock;

use anyhow::{Context, anyhow, bail};
use parking_lot::Mutex;
use ureq::http::{Method, StatusCode};

use super::Options;
use super::auth::{self, Credentials};
use super::digest::Digest;
use super::http::{self, Client, Request, Response};
use super::manifest::MEDIA_TYPES;
use super::parallel::PerKey;
use super::progress::Progress;
use super::reference::DOCKER_HUB;

pub struct Registry<'a> {
    name: String,
    options: &'a Options,
    client: Client<'a>,
    /// The API's URL, or why it can't be reached, so that only one image waits to find that out.
    base: OnceLock<Result<String, String>>,
    /// Looked up only once the registry asks.
    credentials: OnceLock<Credentials>,
    /// The latest `Authorization` header for each repository.
    authorizations: PerKey<Mutex<Option<String>>>,
}

impl<'a> Registry<'a> {
    pub fn new(name: &str, options: &'a Options, progress: &'a Progress) -> Self {
        Self {
            name: name.to_owned(),
            options,
            client: Client::new(name, options, progress),
            base: OnceLock::new(),
            credentials: OnceLock::new(),
            authorizations: PerKey::default(),
        }
    }

    /// What a tag stands for now, if the registry says so without sending the manifest.
    /// Docker Hub doesn't count this as a pull.
    pub fn resolve(&self, repository: &str, tag: &str) -> anyhow::Result<Option<Digest>> {
        let path = format!("manifests/{tag}");
        let response = self.send(&Method::HEAD, repository, &path, MEDIA_TYPES)?;
        let digest = http::header(&response, "docker-content-digest");
        let digest = digest.filter(|_| response.status().is_success());
        Ok(digest.and_then(|digest| digest.to_owned().try_into().ok()))
    }

    pub fn manifest(&self, repository: &str, tag_or_digest: &str) -> anyhow::Result<Vec<u8>> {
        let path = format!("manifests/{tag_or_digest}");
        let response = self.get(repository, &path, MEDIA_TYPES)?;
        http::document(response).context("its manifest can't be read")
    }

    /// The caller verifies it.
    pub fn blob(&self, repository: &str, digest: &Digest) -> anyhow::Result<Response> {
        self.get(repository, &format!("blobs/{digest}"), "*/*")
    }

    fn get(&self, repository: &str, path: &str, accept: &str) -> anyhow::Result<Response> {
        let response = self.send(&Method::GET, repository, path, accept)?;
        let advice = match (response.status().as_u16(), self.credentials.get()) {
            (200, _) => return Ok(response),
            (401 | 403, Some(credentials)) => format!("; {}", credentials.advice(&self.name)),
            _ => String::new(),
        };
        bail!("{} {}{advice}", self.name, http::refusal(response))
    }

    /// Sends again after a 401, which is also how a token that has expired is replaced.
    fn send(
        &self,
        method: &Method,
        repository: &str,
        path: &str,
        accept: &str,
    ) -> anyhow::Result<Response> {
        let url = format!("{}{repository}/{path}", self.base()?);
        let send = |authorization: Option<&str>| {
            self.client.send(Request {
                method: method.clone(),
                accept,
                authorization,
                ..Request::get(url.parse()?)
            })
        };
        let shared = self.authorizations.get(repository);
        let used = shared.lock().clone();
        let answer = send(used.as_deref())?;
        // A host that the registry redirects to can't ask for the registry's credentials.
        if answer.response.status() != StatusCode::UNAUTHORIZED || answer.is_from_elsewhere {
            return Ok(answer.response);
        }
        let renewed = {
            let mut latest = shared.lock();
            // Another thread may have renewed it since.
            if *latest == used {
                let find = || Credentials::find(&self.name, &self.options.credential_files);
                let credentials = self.credentials.get_or_init(find);
                *latest = auth::authorize(&self.client, &answer.response, repository, credentials)?;
            }
            latest.clone()
        };
        match renewed {
            Some(authorization) => Ok(send(Some(&authorization))?.response),
            None => Ok(answer.response),
        }
    }

    fn base(&self) -> anyhow::Result<&str> {
        let find = || self.find_base().map_err(|error| format!("{error:#}"));
        let base = self.base.get_or_init(find);
        base.as_deref().map_err(|problem| anyhow!("{problem}"))
    }

    fn find_base(&self) -> anyhow::Result<String> {
        let host = match self.name.as_str() {
            DOCKER_HUB => "registry-1.docker.io",
            name => name,
        };
        let ping = |url: &str| -> anyhow::Result<StatusCode> {
            let answer = self.client.send(Request::get(url.parse()?))?;
            Ok(answer.response.status())
        };
        // A server that wants TLS answers 400, or hangs up.
        let plain = format!("http://{host}/v2/");
        if self.client.is_local() && ping(&plain).is_ok_and(|it| it != StatusCode::BAD_REQUEST) {
            return Ok(plain);
        }
        let secure = format!("https://{host}/v2/");
        ping(&secure)?;
        Ok(secure)
    }
}
