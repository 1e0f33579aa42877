//! Accepts connections, and drops slow or idle clients.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::response::Response;
use hyper::Request;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;

use super::peers::{Connection, Limits, Peers};

/// An API server opens one connection for each request in flight.
pub const WEBHOOK_LIMITS: Limits = Limits {
    connections: 1_024,
    connections_of_stranger: 512,
    quiet: Some(QUIET),
};
/// A new connection always gets in, so that no flood can fail a kubelet's probe.
pub const ADMIN_LIMITS: Limits = Limits {
    connections: 256,
    connections_of_stranger: 32,
    quiet: None,
};

/// For the handshake, and then again for the first request's headers.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server's 90 s, so that it never sends on a connection that we are closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(100);
/// A connection that was used more lately than this may have its next request on the way.
const QUIET: Duration = Duration::from_millis(500);
/// The longest that an API server waits for a webhook.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 64 << 10;

/// What a port answers.
pub trait Routes: Send + Sync + 'static {
    fn answer(
        &self,
        request: Request<Incoming>,
        connection: &Connection,
    ) -> impl Future<Output = Response> + Send;
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    peers: Arc<Peers>,
}

impl Listener {
    pub fn new(socket: TcpListener, tls: Option<rustls::ServerConfig>, limits: Limits) -> Self {
        Self {
            socket,
            tls: tls.map(|settings| Arc::new(settings).into()),
            peers: Arc::new(Peers::new(limits)),
        }
    }

    /// Serves until `stop`, and then until the requests under way are answered.
    pub async fn serve(
        self,
        routes: impl Routes,
        is_trusted: impl Fn(IpAddr) -> bool,
        stop: impl Future<Output = ()>,
    ) {
        let routes = Arc::new(routes);
        let draining = watch::Sender::new(());
        let mut stop = std::pin::pin!(stop);
        loop {
            let accepted = tokio::select! { biased; () = &mut stop => break, accepted = self.socket.accept() => accepted };
            let Ok((stream, address)) = accepted else {
                // If it is file descriptors that have run out, accepting fails again at once.
                sleep(Duration::from_millis(1)).await;
                continue;
            };
            let ip = address.ip().to_canonical();
            let Some(connection) = self.peers.admit(ip, is_trusted(ip)) else {
                continue;
            };
            let tls = self.tls.clone();
            let routes = routes.clone();
            let peers = self.peers.clone();
            let draining = draining.subscribe();
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    () = open(stream, tls, &*routes, &connection, draining) => peers.release(&connection),
                    () = connection.evicted.notified() => {}
                }
            });
        }
        drop(self.socket);
        draining.send_replace(());
        // Each connection holds a receiver.
        let _ = timeout(DRAIN_TIMEOUT, draining.closed()).await;
    }
}

async fn open(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    routes: &impl Routes,
    connection: &Connection,
    draining: watch::Receiver<()>,
) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else {
        return converse(stream, routes, connection, draining).await;
    };
    // rustls asks for 4 KiB at a time, which would be a system call each.
    let stream = BufReader::with_capacity(BUFFER_BYTES / 2, stream);
    match timeout(OPENING_TIMEOUT, tls.accept(stream)).await {
        Ok(Ok(stream)) => converse(stream, routes, connection, draining).await,
        Ok(Err(error)) => tracing::debug!(%error, "a handshake failed"),
        Err(_) => tracing::debug!("a handshake timed out"),
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: &impl Routes,
    connection: &Connection,
    mut draining: watch::Receiver<()>,
) {
    let service = service_fn(|request| {
        *connection.last_request.lock() = Some(Instant::now());
        connection.is_busy.store(true, Ordering::Relaxed);
        async move {
            let response = routes.answer(request, connection).await;
            connection.is_busy.store(false, Ordering::Relaxed);
            Ok::<_, Infallible>(response)
        }
    });
    let http = hyper::server::conn::http1::Builder::new()
        .max_buf_size(BUFFER_BYTES)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    let mut http = std::pin::pin!(http);

    let first_request_due = Instant::now() + OPENING_TIMEOUT;
    let expiry = || {
        connection
            .last_request
            .lock()
            .map_or(first_request_due, |last| last + IDLE_TIMEOUT)
    };
    let expired = async {
        while Instant::now() < expiry() {
            sleep_until(expiry()).await;
        }
    };
    let dismissed = async {
        let _ = draining.changed().await;
        sleep_until(connection.last_used() + QUIET).await;
    };
    tokio::select! {
        biased;
        _ = &mut http => return,
        () = expired => return,
        () = dismissed => http.as_mut().graceful_shutdown(),
    }
    let limit = if connection.last_request.lock().is_some() {
        DRAIN_TIMEOUT
    } else {
        QUIET
    };
    let _ = timeout(limit, http).await;
}
