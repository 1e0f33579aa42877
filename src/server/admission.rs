//! The webhook's routes.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::Request;
use hyper::body::Incoming;
use tokio::time::Instant;

use super::backend::{Backend, Call, Judged};
use super::body::Reason;
use super::connections::Routes;
use super::peers::Connection;
use super::{State, envelope, reply};
use crate::live::callers::Caller;
use crate::model::{Decision, Finding, Phase, Webhook};
use crate::rules::catalog;

const MAX_PROBE_BYTES: usize = 16 << 10;

/// A `match` and not a router, which would box, copy and allocate for every review.
impl Routes for Arc<State> {
    async fn answer(&self, request: Request<Incoming>, connection: &Connection) -> Response {
        // The chart gives the webhooks that fail open paths of their own.
        let review = match request.uri().path() {
            "/mutate" => Some((Phase::Mutate, Webhook::Enforcing)),
            "/validate" => Some((Phase::Validate, Webhook::Enforcing)),
            "/mutate/warn" => Some((Phase::Mutate, Webhook::Warning)),
            "/validate/warn" => Some((Phase::Validate, Webhook::Warning)),
            "/probe" => None,
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        if request.method() != Method::POST {
            return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response();
        }
        let timeout = request.uri().query().and_then(timeout);
        let body = request.into_body();
        let Some((phase, webhook)) = review else {
            return probe(self, body, connection).await;
        };
        let call = Call {
            phase,
            webhook,
            started: Instant::now(),
            timeout,
        };
        admit(self, call, body, connection).await
    }
}

/// Anyone may call this, as it tells them only their own address and how this replica is doing.
async fn probe(state: &State, body: Incoming, connection: &Connection) -> Response {
    let body = axum::body::to_bytes(Body::new(body), MAX_PROBE_BYTES)
        .await
        .unwrap_or_default();
    let Some(uid) = envelope::salvage_uid(&body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let review = super::probe::review(state, &uid, connection.ip);
    // The next probe then takes a new connection, which may lead to another replica.
    closing(json(review.into()))
}

async fn admit(state: &State, call: Call, body: Incoming, connection: &Connection) -> Response {
    let Call { phase, started, .. } = call;
    let Some(backend) = state.backend.get() else {
        return (StatusCode::SERVICE_UNAVAILABLE, "not ready\n").into_response();
    };
    let caller = identify(backend, connection).await;
    if caller == Caller::TenantPod {
        state.metrics.refused_callers.inc();
        return closing(
            (
                StatusCode::FORBIDDEN,
                "only the API server may post reviews\n",
            )
                .into_response(),
        );
    }
    let share = (caller != Caller::Trusted).then_some(&connection.body_bytes);
    let judged = match state.budget.read(body, share).await {
        Ok(body) => backend.judge(call, &body.bytes).await.or_else(|invalid| {
            let otherwise = (
                StatusCode::BAD_REQUEST,
                format!("not a JSON AdmissionReview: {invalid}"),
            );
            refuse(
                &body.bytes,
                Decision::refusal(catalog::invalid(&invalid)),
                otherwise,
            )
        }),
        Err(refused) => refuse(
            &refused.start,
            refusal(refused.reason),
            (refused.reason.status(), refused.reason.message()),
        ),
    };
    state.metrics.observe(
        phase,
        judged.as_ref().ok().map(|judged| &judged.decision),
        started.elapsed(),
    );
    let response = match judged {
        Ok(Judged { uid, decision }) => {
            let answer = state
                .budget
                .hold(reply::encode(&uid, phase, &decision), share);
            json(
                answer.unwrap_or_else(|| reply::encode(&uid, phase, &refusal(Reason::Busy)).into()),
            )
        }
        Err((status, message)) => (status, message + "\n").into_response(),
    };
    if state.is_stopping() {
        closing(response)
    } else {
        response
    }
}

async fn identify(backend: &Backend, connection: &Connection) -> Caller {
    if connection.is_trusted.load(Ordering::Relaxed) {
        return Caller::Trusted;
    }
    let Some(callers) = backend.callers() else {
        return Caller::Unknown;
    };
    // Boxed, as each review would otherwise carry the state of this rare lookup.
    let caller = Box::pin(callers.identify(connection.ip)).await;
    connection
        .is_trusted
        .store(caller == Caller::Trusted, Ordering::Relaxed);
    caller
}

fn refusal(reason: Reason) -> Decision {
    let rule = if reason == Reason::TooLarge {
        catalog::INVALID
    } else {
        catalog::UNAVAILABLE
    };
    Decision::refusal(Finding::error(rule, "", reason.message()))
}

/// An HTTP error hands the decision to `failurePolicy`, so it is only for a request with no `uid`.
fn refuse<E>(body: &[u8], decision: Decision, otherwise: E) -> Result<Judged, E> {
    let uid = envelope::salvage_uid(body);
    tracing::warn!(
        uid = uid
            .as_deref()
            .map(|uid| crate::text::shorten(uid, 64))
            .as_deref(),
        "refused a request that can't be read"
    );
    uid.map(|uid| Judged { uid, decision }).ok_or(otherwise)
}

fn json(body: Bytes) -> Response {
    let mut response = Response::new(Body::from(body));
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    response
}

fn closing(mut response: Response) -> Response {
    response
        .headers_mut()
        .insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

fn timeout(query: &str) -> Option<Duration> {
    humantime::parse_duration(
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix("timeout="))?,
    )
    .ok()
}
