//! Streams a blob and verifies it. A thread of its own receives and hashes, beside the one that
//! decompresses.

use std::io::{self, BufRead, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::anyhow;

use super::digest::Digest;
use super::progress::Progress;

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 4;

enum Message {
    Chunk(Vec<u8>),
    Verified,
    Failed(Failure),
}

pub enum Failure {
    /// The connection broke, so another try may work.
    Interrupted(anyhow::Error),
    Invalid(anyhow::Error),
}

pub struct Download<'a> {
    messages: Receiver<Message>,
    chunk: io::Cursor<Vec<u8>>,
    outcome: Option<Result<(), Failure>>,
    progress: &'a Progress,
    is_abandoned: &'a AtomicBool,
}

impl<'a> Download<'a> {
    pub fn start(
        body: impl Read + Send + 'static,
        digest: Digest,
        size: u64,
        progress: &'a Progress,
        is_abandoned: &'a AtomicBool,
    ) -> io::Result<Self> {
        let (sender, messages) = sync_channel(CHUNKS_AHEAD);
        // It ends once nobody listens.
        std::thread::Builder::new().spawn(move || {
            let outcome = receive(body.take(size), &digest, &sender);
            let _ = sender.send(outcome.map_or_else(Message::Failed, |()| Message::Verified));
        })?;
        Ok(Self {
            messages,
            chunk: io::Cursor::default(),
            outcome: None,
            progress,
            is_abandoned,
        })
    }

    /// Lets `read` have the blob. Its result counts only if the whole blob matches the digest.
    pub fn read_with<T>(
        mut self,
        read: impl FnOnce(&mut Self) -> anyhow::Result<T>,
    ) -> Result<T, Failure> {
        let result = read(&mut self).and_then(|value| {
            io::copy(&mut self, &mut io::sink())?;
            Ok(value)
        });
        match self.outcome {
            Some(Err(failure)) => Err(failure),
            _ => result.map_err(Failure::Invalid),
        }
    }
}

fn receive(
    mut body: io::Take<impl Read>,
    digest: &Digest,
    sender: &SyncSender<Message>,
) -> Result<(), Failure> {
    let interrupted = |why: String| Failure::Interrupted(anyhow!("the download broke off: {why}"));
    let mut hash = digest.start();
    while body.limit() > 0 {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let length = (body.by_ref().take(CHUNK_BYTES as u64))
            .read_to_end(&mut chunk)
            .map_err(|error| interrupted(error.to_string()))?;
        if length == 0 {
            return Err(interrupted("it is shorter than its manifest says".into()));
        }
        hash.update(&chunk);
        // The last chunk is held back if it is wrong, so that the reason given is the digest.
        if body.limit() == 0 {
            digest.verify_hash(hash).map_err(Failure::Invalid)?;
            let _ = sender.send(Message::Chunk(chunk));
            return Ok(());
        }
        (sender.send(Message::Chunk(chunk))).map_err(|error| interrupted(error.to_string()))?;
    }
    digest.verify_hash(hash).map_err(Failure::Invalid)
}

impl BufRead for Download<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.outcome.is_none() && self.chunk.fill_buf()?.is_empty() {
            if self.is_abandoned.load(Ordering::Relaxed) {
                return Err(io::Error::other("another layer can't be read"));
            }
            match self.messages.recv().map_err(io::Error::other)? {
                Message::Chunk(chunk) => {
                    self.progress.receive(chunk.len() as u64);
                    self.chunk = io::Cursor::new(chunk);
                }
                Message::Verified => self.outcome = Some(Ok(())),
                Message::Failed(failure) => self.outcome = Some(Err(failure)),
            }
        }
        if matches!(self.outcome, Some(Err(_))) {
            return Err(io::Error::other("the download failed"));
        }
        self.chunk.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.chunk.consume(amount);
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
