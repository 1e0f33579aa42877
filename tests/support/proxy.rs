//! Proxies on loopback: one stands for a Service, and one lets a test break a replica's API access.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use super::http::Endpoint;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap()
});

pub struct Listening {
    pub port: u16,
    task: tokio::task::JoinHandle<()>,
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn listen<F: Future<Output = Option<()>> + Send + 'static>(
    handle: impl Fn(TcpStream) -> F + Send + 'static,
) -> Listening {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    let task = RUNTIME.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let _ = client.set_nodelay(true);
            tokio::spawn(handle(client));
        }
    });
    Listening { port, task }
}

async fn dial(port: u16) -> Option<TcpStream> {
    TcpStream::connect(("127.0.0.1", port))
        .await
        .ok()
        .filter(|stream| stream.set_nodelay(true).is_ok())
}

pub fn dial_from(source: &str, port: u16) -> std::io::Result<std::net::TcpStream> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(format!("{source}:0").parse().unwrap())?;
    let stream = RUNTIME
        .block_on(socket.connect(([127, 0, 0, 1], port).into()))?
        .into_std()?;
    stream.set_nonblocking(false)?;
    Ok(stream)
}

/// An HTTP proxy that takes every `CONNECT` to one port of this machine, whatever host it names.
pub fn tunnel_to(port: u16) -> Listening {
    listen(move |mut client| async move {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await.ok()?);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
        tokio::io::copy_bidirectional(&mut client, &mut dial(port).await?)
            .await
            .ok()
            .map(drop)
    })
}

/// Sends each new connection to the next of its backends.
pub struct RoundRobin {
    pub listening: Listening,
    pub backends: Arc<Mutex<Vec<u16>>>,
}

impl RoundRobin {
    pub fn start() -> Self {
        let (backends, turn) = (Arc::new(Mutex::new(Vec::<u16>::new())), AtomicUsize::new(0));
        let known = backends.clone();
        let listening = listen(move |mut client| {
            let known = known.lock().unwrap();
            let port = known
                .get(turn.fetch_add(1, Ordering::Relaxed) % known.len().max(1))
                .copied();
            async move {
                tokio::io::copy_bidirectional(&mut client, &mut dial(port?).await?)
                    .await
                    .ok()
                    .map(drop)
            }
        });
        Self {
            listening,
            backends,
        }
    }
}

/// The answers that a [`Wire`] holds back. Requests still get through.
#[derive(Clone, Copy, PartialEq)]
pub enum Stall {
    Nothing,
    Watches,
    LedgerWrites,
    Everything,
}

/// Given a call's method and path, the status and body to answer with in the API server's place.
type Answer = Arc<Mutex<Option<Box<dyn FnMut(&str) -> Option<(u16, String)> + Send>>>>;

/// Takes a replica's calls in plain HTTP, notes them, and passes them on to the API server.
pub struct Wire {
    pub listening: Listening,
    stall: watch::Sender<Stall>,
    calls: Arc<Mutex<Vec<String>>>,
    answer: Answer,
}

impl Wire {
    pub fn start(api_server: &Endpoint) -> Self {
        let (stall, calls) = (
            watch::Sender::new(Stall::Nothing),
            Arc::new(Mutex::new(Vec::new())),
        );
        let (api_server, stalls, noted) = (api_server.clone(), stall.subscribe(), calls.clone());
        let answer = Answer::default();
        let shared = answer.clone();
        let listening = listen(move |client| {
            Self::relay(
                client,
                api_server.clone(),
                stalls.clone(),
                noted.clone(),
                shared.clone(),
            )
        });
        Self {
            listening,
            stall,
            calls,
            answer,
        }
    }

    async fn relay(
        mut client: TcpStream,
        api_server: Endpoint,
        mut stalls: watch::Receiver<Stall>,
        calls: Arc<Mutex<Vec<String>>>,
        answer: Answer,
    ) -> Option<()> {
        let (config, name) = api_server.tls?;
        let mut server = tokio_rustls::TlsConnector::from(config)
            .connect(name.try_into().ok()?, dial(api_server.port).await?)
            .await
            .ok()?;
        let (mut up, mut down, mut call) = (vec![0; 64 << 10], vec![0; 64 << 10], String::new());
        loop {
            tokio::select! {
                read = client.read(&mut up) => {
                    let bytes = &up[..read.ok().filter(|length| *length > 0)?];
                    let first_line = String::from_utf8_lossy(bytes.split(|byte| *byte == b'\r').next()?);
                    if let Some(line) = first_line.strip_suffix(" HTTP/1.1") {
                        line.clone_into(&mut call);
                        calls.lock().unwrap().push(call.clone());
                        let canned = answer.lock().unwrap().as_mut().and_then(|answer| answer(&call));
                        if let Some((status, body)) = canned {
                            let head = format!("HTTP/1.1 {status} Canned\r\nConnection: close\r\nContent-Length: {}", body.len());
                            return client.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.ok();
                        }
                    }
                    server.write_all(bytes).await.ok()?;
                    server.flush().await.ok()?;
                }
                read = server.read(&mut down) => {
                    let bytes = &down[..read.ok().filter(|length| *length > 0)?];
                    let flows = |stall: &Stall| match stall {
                        Stall::Nothing => true,
                        Stall::Watches => !call.contains("watch=true"),
                        Stall::LedgerWrites => call.starts_with("GET") || !call.contains("/configmaps"),
                        Stall::Everything => false,
                    };
                    stalls.wait_for(flows).await.ok()?;
                    client.write_all(bytes).await.ok()?;
                }
            }
        }
    }

    pub fn answer(&self, answer: impl FnMut(&str) -> Option<(u16, String)> + Send + 'static) {
        *self.answer.lock().unwrap() = Some(Box::new(answer));
    }

    pub fn stall(&self, stall: Stall) {
        self.stall.send_replace(stall);
    }

    /// The method and path of each call since the last look.
    pub fn take_calls(&self) -> Vec<String> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }
}
