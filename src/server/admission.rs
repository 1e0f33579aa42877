//! The webhook's routes.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use tokio::time::Instant;

use super::backend::{Backend, Call, Judged};
use super::body::Reason;
use super::peers::Connection;
use super::{State, envelope, reply};
use crate::live::callers::{Caller, answer_to_probe};
use crate::model::{Decision, Finding, Phase, Webhook};
use crate::rules::catalog;

/// The chart gives the webhooks that fail open paths of their own.
const ROUTES: [(&str, Phase, Webhook); 4] = [
    ("/mutate", Phase::Mutate, Webhook::Enforcing),
    ("/validate", Phase::Validate, Webhook::Enforcing),
    ("/mutate/warn", Phase::Mutate, Webhook::Warning),
    ("/validate/warn", Phase::Validate, Webhook::Warning),
];
const MAX_PROBE_BYTES: usize = 16 << 10;

pub(super) fn routes(state: &Arc<State>) -> Router {
    let mut router = Router::new().route("/probe", post(probe));
    for (path, phase, webhook) in ROUTES {
        let state = state.clone();
        router = router.route(
            path,
            post(move |request| admit(state, phase, webhook, request)),
        );
    }
    // Given its state once, a router doesn't rebuild the route for each request.
    router.with_state(())
}

/// Anyone may call this, as it tells them only their own address.
async fn probe(Extension(connection): Extension<Arc<Connection>>, body: Body) -> Response {
    let body = axum::body::to_bytes(body, MAX_PROBE_BYTES)
        .await
        .unwrap_or_default();
    let Some(uid) = envelope::salvage_uid(&body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let refusal = Decision::refusal(Finding::error(
        catalog::UNAVAILABLE,
        "",
        answer_to_probe(connection.ip),
    ));
    // The next probe then takes a new connection, which may lead to another replica.
    closing(json(reply::encode(&uid, Phase::Validate, &refusal).into()))
}

async fn admit(state: Arc<State>, phase: Phase, webhook: Webhook, request: Request) -> Response {
    let started = Instant::now();
    let (parts, body) = request.into_parts();
    let (Some(backend), Some(connection)) = (
        state.backend.get(),
        parts.extensions.get::<Arc<Connection>>(),
    ) else {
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
    let call = Call {
        phase,
        webhook,
        started,
        timeout: parts.uri.query().and_then(timeout),
    };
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
    let caller = callers.identify(connection.ip).await;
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
