//! A file's text, and places in it.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::secrets::{Part, Secrets};

/// In a longer line, columns come from a table, so that many findings in one line stay cheap.
const BLOCK_BYTES: usize = 1024;

#[derive(Debug)]
pub struct SourceFile {
    /// As the user gave it, or `-` for standard input.
    pub name: String,
    pub text: String,
    /// The encoding that a byte order mark named.
    marked: Option<&'static Encoding>,
    /// Kept where some bytes were no text, so that encoding it again would change them.
    undecodable: Option<Vec<u8>>,
    line_starts: OnceLock<Vec<usize>>,
    /// How many characters come before each block of [`BLOCK_BYTES`].
    block_starts: OnceLock<Vec<usize>>,
    secrets: OnceLock<Vec<Part>>,
}

/// Why some text is no manifest, and the byte at which that shows.
#[derive(Clone, Debug)]
pub struct Problem {
    pub offset: usize,
    pub message: String,
}

impl Problem {
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        Self {
            offset,
            message: message.into(),
        }
    }
}

/// A [`Problem`] with its file and line.
#[derive(Debug)]
pub struct ReadError(String);

impl fmt::Display for ReadError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for ReadError {}

impl SourceFile {
    pub fn new(name: &str, text: String) -> Self {
        Self {
            name: name.to_owned(),
            text,
            marked: None,
            undecodable: None,
            line_starts: OnceLock::new(),
            block_starts: OnceLock::new(),
            secrets: OnceLock::new(),
        }
    }

    pub fn decode(name: &str, bytes: &[u8]) -> Self {
        let (text, _, is_lossy) = UTF_8.decode(bytes);
        let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        Self {
            marked,
            undecodable: is_lossy.then(|| bytes.to_vec()),
            ..Self::new(name, text.into_owned())
        }
    }

    /// The same, with no copy of plain UTF-8.
    pub fn decode_owned(name: &str, bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) if text.starts_with('\u{feff}') => Self::decode(name, text.as_bytes()),
            Ok(text) => Self::new(name, text),
            Err(error) => Self::decode(name, error.as_bytes()),
        }
    }

    pub fn is_lossy(&self) -> bool {
        self.undecodable.is_some()
    }

    pub fn original_bytes(&self) -> Vec<u8> {
        self.undecodable
            .clone()
            .unwrap_or_else(|| self.encode(&self.text))
    }

    /// Other text, saved the way that this file was.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        match self.marked {
            Some(encoding) if encoding == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => units().flat_map(u16::to_be_bytes).collect(),
            Some(_) => ["\u{feff}", text].concat().into_bytes(),
            None => text.as_bytes().to_vec(),
        }
    }

    pub fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    /// The parts that no report may show.
    pub fn secrets(&self) -> Secrets<'_> {
        let text = &self.text;
        let parts = self.secrets.get_or_init(|| Part::all(text));
        Secrets { text, parts }
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let bytes = self.text.as_bytes();
            let is_break = |at: &usize| bytes.get(*at..at + 2) != Some(b"\r\n");
            let breaks = memchr::memchr2_iter(b'\n', b'\r', bytes)
                .filter(is_break)
                .map(|at| at + 1);
            std::iter::once(0).chain(breaks).collect()
        })
    }

    /// The number of the line that holds a byte, from 1, and its bytes with the line break.
    pub fn line(&self, offset: usize) -> (usize, Range<usize>) {
        let number = self.line_starts().partition_point(|start| *start <= offset);
        (number, self.line_at(number.saturating_sub(1)))
    }

    /// The bytes of a line, counted from 0, with the line break.
    pub fn line_at(&self, index: usize) -> Range<usize> {
        let start_of = |index: usize| {
            self.line_starts()
                .get(index)
                .copied()
                .unwrap_or(self.text.len())
        };
        start_of(index)..start_of(index + 1)
    }

    /// The line and column of a byte, both from 1. Columns count characters.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let (number, line) = self.line(offset);
        let before = self.slice(line.start..offset);
        let characters = if before.len() <= BLOCK_BYTES {
            before.chars().count()
        } else {
            self.characters_before(offset) - self.characters_before(line.start)
        };
        (number, 1 + characters)
    }

    fn characters_before(&self, offset: usize) -> usize {
        // A character that straddles two blocks counts in the later one.
        let start_of = |block: usize| self.text.floor_char_boundary(block * BLOCK_BYTES);
        let count = |range| self.slice(range).chars().count();
        let block_starts = self.block_starts.get_or_init(|| {
            let mut starts = vec![0];
            let mut total = 0;
            for block in 0..self.text.len() / BLOCK_BYTES {
                total += count(start_of(block)..start_of(block + 1));
                starts.push(total);
            }
            starts
        });
        let block = offset / BLOCK_BYTES;
        block_starts.get(block).copied().unwrap_or_default() + count(start_of(block)..offset)
    }

    pub fn locate(&self, problem: &Problem) -> ReadError {
        let (line, column) = self.position(problem.offset);
        ReadError(format!(
            "{}:{line}:{column}: {}",
            self.name, problem.message
        ))
    }
}
