//! Accepts connections, within limits on their number and on slow or idle clients.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;

pub const MAX_CONNECTIONS: u32 = 1_024;
/// For the handshake, and then again for the first request's headers.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server's 90 s, so that it never sends on a connection that we are closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(100);
/// A connection that was used more lately than this may have its next request on the way.
const QUIET: Duration = Duration::from_millis(500);
/// The longest that an API server waits for a webhook.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 64 << 10;

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

/// What open connections are asked to do.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// Close if quiet, since no new connection can be accepted.
    MakeRoom,
    Drain,
}

impl Listener {
    pub fn new(socket: TcpListener, tls: Option<rustls::ServerConfig>) -> Self {
        Self { socket, tls: tls.map(|config| Arc::new(config).into()) }
    }

    /// Serves until `stop`, and then until the requests under way are answered.
    pub async fn serve(self, routes: Router, stop: impl Future<Output = ()>) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
        let orders = watch::Sender::new(Order::MakeRoom);
        let mut stop = std::pin::pin!(stop);
        loop {
            let accepted =
                tokio::select! { biased; () = &mut stop => break, accepted = self.socket.accept() => accepted };
            let (Ok((stream, _)), Ok(slot)) = (accepted, slots.clone().try_acquire_owned()) else {
                orders.send_replace(Order::MakeRoom);
                // If it is file descriptors that have run out, accepting fails again at once.
                sleep(Duration::from_millis(1)).await;
                continue;
            };
            let (tls, routes, orders) = (self.tls.clone(), routes.clone(), orders.subscribe());
            tokio::spawn(async move {
                open(stream, tls, routes, orders).await;
                drop(slot);
            });
        }
        drop(self.socket);
        orders.send_replace(Order::Drain);
        let _ = timeout(DRAIN_TIMEOUT, slots.acquire_many(MAX_CONNECTIONS)).await;
    }
}

async fn open(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Router, orders: watch::Receiver<Order>) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(stream, routes, orders).await };
    // rustls asks for 4 KiB at a time, which would be a system call each.
    let stream = BufReader::with_capacity(BUFFER_BYTES / 2, stream);
    let (opened, mut evictions) = (Instant::now(), orders.clone());
    let evicted = async { while evictions.changed().await.is_ok() && opened.elapsed() < 4 * QUIET {} };
    let handshake = tokio::select! { handshake = timeout(OPENING_TIMEOUT, tls.accept(stream)) => handshake, () = evicted => return };
    match handshake {
        Ok(Ok(stream)) => converse(stream, routes, orders).await,
        Ok(Err(error)) => tracing::debug!(%error, "a handshake failed"),
        Err(_) => tracing::debug!("a handshake timed out"),
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    mut orders: watch::Receiver<Order>,
) {
    let (opened, last_request) = (Instant::now(), Mutex::new(None));
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|request| {
        *last_request.lock() = Some(Instant::now());
        routes.call(request)
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .max_buf_size(BUFFER_BYTES)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);

    let last_used = || last_request.lock().unwrap_or(opened);
    let expiry = || last_request.lock().map_or(opened + OPENING_TIMEOUT, |last| last + IDLE_TIMEOUT);
    let expired = async {
        while Instant::now() < expiry() {
            sleep_until(expiry()).await;
        }
    };
    let dismissed = async {
        while orders.changed().await.is_ok() && *orders.borrow() == Order::MakeRoom && last_used().elapsed() < QUIET {}
        sleep_until(last_used() + QUIET).await;
    };
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = expired => return,
        () = dismissed => connection.as_mut().graceful_shutdown(),
    }
    let limit = if last_request.lock().is_some() { DRAIN_TIMEOUT } else { QUIET };
    let _ = timeout(limit, connection).await;
}
