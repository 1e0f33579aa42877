//! Closed-loop load on 32 connections, from core 1. Servers run on core 0.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::process::Command;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::http::Endpoint;
use crate::support::{process, run};

const CONNECTIONS: usize = 32;
const WARM_UP: Duration = Duration::from_millis(300);
const PERIOD: Duration = Duration::from_millis(1_500);

#[derive(Clone, Copy)]
pub struct Measured {
    pub per_second: f64,
    pub p99_ms: f64,
}

pub fn pinned(program: impl AsRef<OsStr>) -> Command {
    let mut command = process::command("taskset");
    command.args(["-c", "0"]).arg(program);
    command
}

/// Every answer must hold `expected`. With `reconnects`, each request has a TLS connection of its own.
pub fn measure(endpoint: &Endpoint, request: &[u8], expected: &str, reconnects: bool) -> Measured {
    let work = || {
        let thread = std::fs::read_link("/proc/thread-self").unwrap();
        run(
            process::command("taskset")
                .args(["-pc", "1"])
                .arg(thread.file_name().unwrap()),
            "",
        )
        .exits(0);
        let (start, latencies) = (Instant::now() + WARM_UP, RefCell::new(Vec::new()));
        let client = async |_| {
            let (mut stream, mut buffer) = (None, Vec::with_capacity(1 << 16));
            while Instant::now() < start + PERIOD {
                let sent = Instant::now();
                if reconnects || stream.is_none() {
                    stream = Some(connect(endpoint).await);
                }
                exchange(stream.as_mut().unwrap(), request, &mut buffer).await;
                assert!(
                    memchr::memmem::find(&buffer, expected.as_bytes()).is_some(),
                    "{}",
                    String::from_utf8_lossy(&buffer)
                );
                if (start..start + PERIOD).contains(&Instant::now()) {
                    latencies.borrow_mut().push(sent.elapsed());
                }
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(futures_util::future::join_all((0..CONNECTIONS).map(client)));
        let mut latencies = latencies.into_inner();
        latencies.sort_unstable();
        let count = f64::from(u32::try_from(latencies.len()).unwrap());
        Measured {
            per_second: count / PERIOD.as_secs_f64(),
            p99_ms: crate::milliseconds(latencies[latencies.len() * 99 / 100]),
        }
    };
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

type Stream = tokio_rustls::client::TlsStream<tokio::net::TcpStream>;

async fn connect(endpoint: &Endpoint) -> Stream {
    let (config, name) = endpoint.tls.clone().unwrap();
    let socket = tokio::net::TcpStream::connect(("127.0.0.1", endpoint.port))
        .await
        .unwrap();
    socket.set_nodelay(true).unwrap();
    tokio_rustls::TlsConnector::from(config)
        .connect(name.try_into().unwrap(), socket)
        .await
        .unwrap()
}

async fn exchange(stream: &mut Stream, request: &[u8], buffer: &mut Vec<u8>) {
    stream.write_all(request).await.unwrap();
    stream.flush().await.unwrap();
    buffer.clear();
    while whole_length(buffer).is_none_or(|length| buffer.len() < length) {
        assert!(
            stream.read_buf(buffer).await.unwrap() > 0,
            "the server closed the connection"
        );
    }
}

fn whole_length(response: &[u8]) -> Option<usize> {
    let head =
        std::str::from_utf8(&response[..memchr::memmem::find(response, b"\r\n\r\n")?]).ok()?;
    let (_, length) = head
        .lines()
        .filter_map(|line| line.split_once(": "))
        .find(|(name, _)| name.eq_ignore_ascii_case("content-length"))?;
    Some(head.len() + 4 + length.parse::<usize>().ok()?)
}
