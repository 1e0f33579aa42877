//! An axum TLS server that reads each body and gives a fixed answer: the limit for any webhook.

use std::path::Path;
use std::sync::Arc;

use axum::body::Bytes;
use axum::routing::post;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;

use crate::support::{Process, wait_for};

/// `directory` holds the certificate, and the answers `mutate` and `validate` to a review of `the-uid`.
/// If it also holds `mutate-pod` and `validate-pod`, those answer the reviews of pods.
pub fn start(mut command: std::process::Command, directory: &Path) -> (Process, u16) {
    let process = Process::spawn(command.arg("canned").arg(directory));
    let port = wait_for("the canned server", || {
        process.log().strip_suffix('\n')?.parse().ok()
    });
    (process, port)
}

/// An API server writes a review's kind right after its uid.
fn is_of_pod(review: &[u8]) -> bool {
    memchr::memmem::find(&review[..review.len().min(200)], br#""kind":"Pod""#).is_some()
}

pub fn serve(directory: &Path) {
    let resolver = Arc::new(tenure::certs::Resolver::default());
    resolver
        .serve(&tenure::certs::files::read(directory).unwrap())
        .unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(resolver.into_server_config(None).unwrap()));
    let read = |name: &str| {
        let answer: &'static str = std::fs::read_to_string(directory.join(name)).ok()?.leak();
        answer.split_once("the-uid")
    };
    let route = |name: &str| {
        let usual = read(name).unwrap();
        let for_pods = read(&format!("{name}-pod"));
        post(move |body: Bytes| async move {
            let (before, after) = match for_pods {
                Some(answer) if is_of_pod(&body) => answer,
                _ => usual,
            };
            let uid = memchr::memmem::find(&body[..body.len().min(100)], b"\"uid\":\"")
                .map_or(&[][..], |at| &body[at + 7..at + 43]);
            (
                [("content-type", "application/json")],
                [before.as_bytes(), uid, after.as_bytes()].concat(),
            )
        })
    };
    let routes = axum::Router::new()
        .route("/mutate", route("mutate"))
        .route("/validate", route("validate"))
        .with_state(());
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            println!("{}", listener.local_addr().unwrap().port());
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let (handshake, service) =
                    (tls.accept(socket), TowerToHyperService::new(routes.clone()));
                tokio::spawn(async {
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(handshake.await.ok()?), service)
                        .await
                        .ok()
                });
            }
        });
}
