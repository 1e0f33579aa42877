//! The plain HTTP port: probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::extract::State as Shared;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::Request;
use hyper::body::Incoming;
use tower::ServiceExt;

use super::State;
use super::backend::Backend;
use super::connections::Routes;
use super::peers::Connection;
use super::tasks::Tasks;

pub(super) fn routes(state: Arc<State>) -> Router {
    let probes = Router::new()
        .route("/livez", get(liveness))
        .route("/readyz", get(readiness));
    probes.route("/metrics", get(metrics)).with_state(state)
}

impl Routes for Router {
    async fn answer(&self, request: Request<Incoming>, _: &Connection) -> Response {
        self.clone().oneshot(request).await.into_response()
    }
}

/// Without one of its tasks, a replica would go stale in silence. A restart brings it back.
async fn liveness(Shared(state): Shared<Arc<State>>) -> impl IntoResponse {
    health_of(&state.tasks)
}

fn health_of(tasks: &Tasks) -> (StatusCode, String) {
    match tasks.dead().as_slice() {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        dead => (
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("stopped: {}\n", dead.join(", ")),
        ),
    }
}

/// A watch that breaks later is told but leaves us ready: with no replica, no pod could start.
async fn readiness(Shared(state): Shared<Arc<State>>) -> impl IntoResponse {
    let pending = state.pending();
    if !pending.is_empty() {
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("not ready\n{}\n", pending.join("\n")),
        );
    }
    let degraded = state
        .backend
        .get()
        .into_iter()
        .flat_map(Backend::degraded_watches);
    let broken = degraded.map(|watch| format!("degraded: {watch}\n"));
    (
        StatusCode::OK,
        std::iter::once("ok\n".to_owned()).chain(broken).collect(),
    )
}

async fn metrics(Shared(state): Shared<Arc<State>>) -> impl IntoResponse {
    super::probe::refresh(&state).await;
    state.metrics.ready.set(state.pending().is_empty().into());
    let text = state.metrics.render(&state.resolver, state.backend.get());
    (
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_dies_fails_liveness() {
        let tasks = Tasks::default();
        let (alive, dying) = tokio::sync::oneshot::channel::<()>();
        tasks.spawn("the steady one", std::future::pending());
        tasks.spawn("the crashing one", async { assert!(dying.await.is_ok()) });
        assert_eq!(health_of(&tasks).0, StatusCode::OK);

        drop(alive);
        while tasks.dead().is_empty() {
            tokio::task::yield_now().await;
        }
        assert_eq!(
            health_of(&tasks),
            (
                StatusCode::INTERNAL_SERVER_ERROR,
                "stopped: the crashing one\n".to_owned()
            )
        );
    }
}
