//! Finds the user's credentials for a registry, and answers its challenge.
//!
//! <https://distribution.github.io/distribution/spec/auth/token/>

use std::path::PathBuf;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use docker_credential::{CredentialRetrievalError as LookupError, DockerCredential};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use ureq::http::Method;

use super::http::{self, Client, Request, Response};
use super::manifest;
use super::reference::DOCKER_HUB;

pub enum Credentials {
    /// The value of an `Authorization` header.
    Basic(String),
    RefreshToken(String),
    /// With what went wrong, if anything did. A public image can be read all the same.
    None(Option<String>),
}

impl Credentials {
    /// This may run a credential helper.
    pub fn find(registry: &str, files: &[PathBuf]) -> Self {
        let keys = match registry {
            DOCKER_HUB => vec!["https://index.docker.io/v1/", DOCKER_HUB],
            other => vec![other],
        };
        let mut problem = None;
        for file in files {
            let Ok(text) = std::fs::read(file) else {
                continue;
            };
            for key in &keys {
                match docker_credential::get_credential_from_reader(text.as_slice(), key) {
                    Ok(DockerCredential::IdentityToken(token)) => return Self::RefreshToken(token),
                    Ok(DockerCredential::UsernamePassword(user, password)) => {
                        let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
                        return Self::Basic(format!("Basic {pair}"));
                    }
                    Err(error) => {
                        let fault = fault(&error);
                        problem = problem.or(fault.map(|it| format!("{} {it}", file.display())));
                    }
                }
            }
        }
        Self::None(problem)
    }

    /// What to add to a refusal.
    pub fn advice(&self, registry: &str) -> String {
        match self {
            Self::None(None) => format!("if the image exists, run `docker login {registry}`"),
            Self::None(Some(problem)) => problem.clone(),
            _ => format!("your credentials for {registry} were sent"),
        }
    }

    fn basic(&self) -> Option<&str> {
        match self {
            Self::Basic(header) => Some(header),
            _ => None,
        }
    }
}

/// A helper's output is left out, as it may hold a secret.
fn fault(error: &LookupError) -> Option<&'static str> {
    match error {
        LookupError::NoCredentialConfigured | LookupError::ConfigNotFound => None,
        LookupError::HelperFailure { stdout, .. } if stdout.contains("not found") => None,
        LookupError::HelperCommunicationError => Some("names a helper that can't be run"),
        LookupError::HelperFailure { .. } | LookupError::MalformedHelperResponse => {
            Some("names a helper that failed")
        }
        _ => Some("is malformed"),
    }
}

/// The `Authorization` header that a 401 asks for, if there is a way to make one.
pub fn authorize(
    client: &Client,
    refused: &Response,
    repository: &str,
    credentials: &Credentials,
) -> anyhow::Result<Option<String>> {
    let headers = refused.headers().get_all("www-authenticate").iter();
    let challenges: Vec<_> = headers
        .filter_map(|value| http_auth::parse_challenges(value.to_str().ok()?).ok())
        .flatten()
        .collect();
    let offered = |scheme| (challenges.iter()).find(|it| it.scheme.eq_ignore_ascii_case(scheme));
    let Some(bearer) = offered("bearer") else {
        return Ok(offered("basic").and(credentials.basic()).map(str::to_owned));
    };
    let parameter = |wanted| {
        let mut parameters = bearer.params.iter();
        let (_, value) = parameters.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some(value.to_unescaped())
    };
    let realm = parameter("realm").context("the registry names no token server")?;
    let mut query = pair("scope", &format!("repository:{repository}:pull"));
    if let Some(service) = parameter("service") {
        query = format!("{}&{query}", pair("service", &service));
    }
    let token = fetch_token(client, &realm, &query, credentials)?;
    Ok(token.map(|token| format!("Bearer {token}")))
}

fn pair(name: &str, value: &str) -> String {
    format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
}

/// `None` if the token server turns the credentials down.
fn fetch_token(
    client: &Client,
    realm: &str,
    query: &str,
    credentials: &Credentials,
) -> anyhow::Result<Option<String>> {
    #[derive(Deserialize)]
    struct Grant {
        token: Option<String>,
        access_token: Option<String>,
    }
    let url = |text: &str| text.parse().context("the token server's URL is malformed");
    let answer = if let Credentials::RefreshToken(token) = credentials {
        let token = pair("refresh_token", token);
        client.send(Request {
            method: Method::POST,
            form: Some(&format!(
                "grant_type=refresh_token&client_id=tenure&{query}&{token}"
            )),
            ..Request::get(url(realm)?)
        })?
    } else {
        let separator = if realm.contains('?') { '&' } else { '?' };
        client.send(Request {
            authorization: credentials.basic(),
            ..Request::get(url(&format!("{realm}{separator}{query}"))?)
        })?
    };
    match answer.response.status().as_u16() {
        200 => {}
        401 | 403 => return Ok(None),
        _ => bail!("the token server {}", http::refusal(answer.response)),
    }
    let grant: Grant = http::document(answer.response)
        .and_then(|body| manifest::parse(&body))
        .context("the token server's answer is malformed")?;
    let mut tokens = grant.token.into_iter().chain(grant.access_token);
    let token = tokens.find(|token| !token.is_empty());
    token.map(Some).context("the token server sent no token")
}
