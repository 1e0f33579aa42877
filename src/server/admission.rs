//! `POST /mutate` and `POST /validate`.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tokio::time::Instant;

use super::body::Reason;
use super::engine::{Call, Judged};
use super::{State, envelope, reply};
use crate::policy::{Decision, Finding, Phase, catalog};

pub(super) fn routes(state: &Arc<State>) -> Router {
    let route = |phase| {
        let state = state.clone();
        post(move |request| admit(state, phase, request))
    };
    // Given its state once, a router doesn't rebuild the route for each request.
    Router::new().route("/mutate", route(Phase::Mutate)).route("/validate", route(Phase::Validate)).with_state(())
}

async fn admit(state: Arc<State>, phase: Phase, request: Request) -> Response {
    let started = Instant::now();
    let (parts, body) = request.into_parts();
    let call = Call { phase, started, timeout: parts.uri.query().and_then(timeout) };
    let judged = match (state.budget.read(body).await, state.engine.get()) {
        (Ok(body), Some(engine)) => engine.judge(call, &body.bytes).await.or_else(|invalid| {
            refuse(
                &body.bytes,
                Decision::invalid(&invalid),
                (StatusCode::BAD_REQUEST, format!("not a JSON AdmissionReview: {invalid}")),
            )
        }),
        (Ok(_), None) => Err((StatusCode::SERVICE_UNAVAILABLE, "not ready".to_owned())),
        (Err(refused), _) => {
            let (reason, message) = (refused.reason, refused.reason.message());
            let rule = if reason == Reason::TooLarge { catalog::INVALID } else { catalog::UNAVAILABLE };
            refuse(&refused.start, Decision::refusal(Finding::error(rule, "", &message)), (reason.status(), message))
        }
    };
    state.metrics.observe(phase, judged.as_ref().ok().map(|judged| &judged.decision), started.elapsed());
    let mut response = match judged {
        Ok(Judged { uid, decision }) => {
            let mut response = Response::new(Body::from(reply::encode(&uid, &decision)));
            response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            response
        }
        Err((status, message)) => (status, message + "\n").into_response(),
    };
    if state.is_stopping() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// An HTTP error hands the decision to `failurePolicy`, so it is only for a request with no `uid`.
fn refuse<E>(body: &[u8], decision: Decision, otherwise: E) -> Result<Judged, E> {
    let uid = envelope::salvage_uid(body);
    tracing::warn!(
        uid = uid.as_deref().map(|uid| crate::text::shorten(uid, 64)).as_deref(),
        "refused a request that can't be read"
    );
    uid.map(|uid| Judged { uid, decision }).ok_or(otherwise)
}

fn timeout(query: &str) -> Option<Duration> {
    humantime::parse_duration(query.split('&').find_map(|pair| pair.strip_prefix("timeout="))?).ok()
}
