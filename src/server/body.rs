//! Reads a request's body, within limits on its size, its time and the bytes of all in flight.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::http::StatusCode;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// An update carries two objects of up to 3 MiB each.
pub const MAX_BODY_BYTES: usize = 8 << 20;
/// For large bodies together. Small ones are bounded by the number of connections, and never wait.
const MAX_BYTES_IN_FLIGHT: usize = 64 << 20;
const SMALL_BYTES: usize = 64 << 10;
const BUDGET_WAIT: Duration = Duration::from_secs(1);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that is still sending would not see our answer, so this much more is read and dropped.
const MAX_DISCARDED_BYTES: usize = 64 << 20;

pub struct Budget(Arc<Semaphore>);

/// Bytes that count against the budget until they are dropped.
pub struct Received {
    pub bytes: Bytes,
    _shares: Vec<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Received {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub struct Refused {
    /// As much as was kept, which may hold the request's `uid`.
    pub start: Vec<u8>,
    pub reason: Reason,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    TooLarge,
    Busy,
    Incomplete,
}

impl Reason {
    pub fn status(self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Busy => StatusCode::SERVICE_UNAVAILABLE,
            Self::Incomplete => StatusCode::REQUEST_TIMEOUT,
        }
    }

    pub fn message(self) -> String {
        match self {
            Self::TooLarge => {
                format!(
                    "the request is past the limit of {} MiB",
                    MAX_BODY_BYTES >> 20
                )
            }
            Self::Busy => "too many large requests are in flight; retry in a moment".to_owned(),
            Self::Incomplete => {
                format!(
                    "the request's body didn't arrive within {} s",
                    READ_TIMEOUT.as_secs()
                )
            }
        }
    }
}

impl Budget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_BYTES_IN_FLIGHT)))
    }

    /// A small request can have a large answer, which stays in memory until its caller has read it.
    /// `None` if there is no room for it.
    pub fn hold(&self, answer: Vec<u8>, peer: Option<&Arc<Semaphore>>) -> Option<Bytes> {
        if answer.len() <= SMALL_BYTES {
            return Some(answer.into());
        }
        let bytes = u32::try_from(answer.capacity()).ok()?;
        let shares = peer
            .into_iter()
            .chain([&self.0])
            .map(|pool| pool.clone().try_acquire_many_owned(bytes).ok());
        Some(Bytes::from_owner(Received {
            _shares: shares.collect::<Option<_>>()?,
            bytes: answer.into(),
        }))
    }

    /// `peer` is the caller's own share, unless it may have all.
    pub async fn read(
        &self,
        mut body: Incoming,
        peer: Option<&Arc<Semaphore>>,
    ) -> Result<Received, Refused> {
        let mut start = Vec::new();
        let read = {
            let mut reading = std::pin::pin!(self.read_into(&mut body, &mut start, peer));
            // Most bodies are here already, and need no timer.
            match (&mut reading).now_or_never() {
                Some(read) => read,
                None => timeout(READ_TIMEOUT, reading)
                    .await
                    .unwrap_or(Err(Reason::Incomplete)),
            }
        };
        let reason = match read {
            Ok(received) => return Ok(received),
            Err(reason) => reason,
        };
        start.truncate(SMALL_BYTES);
        start.shrink_to_fit();
        if reason != Reason::Incomplete {
            let _ = timeout(READ_TIMEOUT, discard(body)).await;
        }
        Err(Refused { start, reason })
    }

    async fn read_into(
        &self,
        body: &mut Incoming,
        buffer: &mut Vec<u8>,
        peer: Option<&Arc<Semaphore>>,
    ) -> Result<Received, Reason> {
        let declared = body
            .size_hint()
            .exact()
            .map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let mut shares = Vec::new();
        while let Some(frame) = body.frame().await {
            let chunk = frame
                .map_err(|_| Reason::Incomplete)?
                .into_data()
                .unwrap_or_default();
            if buffer.is_empty() && declared == Some(chunk.len()) {
                return Ok(Received {
                    bytes: chunk,
                    _shares: shares,
                });
            }
            buffer.reserve(
                declared
                    .unwrap_or(0)
                    .min(SMALL_BYTES)
                    .saturating_sub(buffer.len()),
            );
            buffer.extend_from_slice(&chunk);
            let expected = declared.unwrap_or(buffer.len());
            if expected > MAX_BODY_BYTES {
                return Err(Reason::TooLarge);
            }
            if expected > SMALL_BYTES && shares.is_empty() {
                let bytes = declared.unwrap_or(MAX_BODY_BYTES);
                for pool in peer.into_iter().chain([&self.0]) {
                    let share = pool
                        .clone()
                        .acquire_many_owned(u32::try_from(bytes).unwrap_or(u32::MAX));
                    shares.push(
                        timeout(BUDGET_WAIT, share)
                            .await
                            .ok()
                            .and_then(Result::ok)
                            .ok_or(Reason::Busy)?,
                    );
                }
                buffer.reserve_exact(bytes.saturating_sub(buffer.len()));
            }
        }
        Ok(Received {
            bytes: std::mem::take(buffer).into(),
            _shares: shares,
        })
    }
}

async fn discard(mut body: Incoming) {
    let mut discarded = 0;
    while discarded < MAX_DISCARDED_BYTES
        && let Some(Ok(frame)) = body.frame().await
    {
        discarded += frame.data_ref().map_or(0, Bytes::len);
    }
}
