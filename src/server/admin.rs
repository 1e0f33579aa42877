//! The plain HTTP port: probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::extract::State as Shared;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::State;
use super::engine::Engine;

pub(super) fn routes(state: Arc<State>) -> Router {
    let probes = Router::new().route("/livez", get(async || "ok\n")).route("/readyz", get(readiness));
    probes.route("/metrics", get(metrics)).with_state(state)
}

/// A watch that breaks later is told but leaves us ready: with no replica, no pod could start.
async fn readiness(Shared(state): Shared<Arc<State>>) -> impl IntoResponse {
    let pending = state.pending();
    if !pending.is_empty() {
        return (StatusCode::SERVICE_UNAVAILABLE, format!("not ready\n{}\n", pending.join("\n")));
    }
    let watches = state.engine.get().map_or(&[][..], Engine::watches);
    let broken = watches
        .iter()
        .filter_map(|(feed, health)| Some(format!("degraded: {}: {}\n", feed.selection, health.problem()?)));
    (StatusCode::OK, std::iter::once("ok\n".to_owned()).chain(broken).collect())
}

async fn metrics(Shared(state): Shared<Arc<State>>) -> impl IntoResponse {
    let text = state.metrics.render(&state.resolver, state.engine.get());
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
