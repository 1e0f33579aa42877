//! Walks well-formed JSON one value at a time, so that a pod deep in an object is scanned only once.
//!
//! serde can give a value either parsed or as text. This gives both, as it knows where each one ends.

use serde::Deserialize;

use super::{Invalid, parse};
use crate::raw_json::RawJson;

pub(super) struct Reader<'a> {
    /// Starts at a key, a value or a closing bracket.
    rest: &'a str,
}

impl<'a> Reader<'a> {
    pub fn new(json: RawJson<'a>) -> Self {
        Self { rest: json.get() }
    }

    pub fn is_at_mapping(&self) -> bool {
        self.rest.starts_with('{')
    }

    pub fn is_at_list(&self) -> bool {
        self.rest.starts_with('[')
    }

    pub fn is_at_null(&self) -> bool {
        self.rest.starts_with("null")
    }

    /// Steps into the mapping or list that comes next.
    pub fn enter(&mut self) {
        self.advance(1);
    }

    /// Steps out of a mapping or list if it has no more entries, and says whether it did.
    pub fn leave(&mut self) -> bool {
        let is_at_end = self.rest.is_empty() || self.rest.starts_with(['}', ']']);
        if is_at_end {
            self.advance(1);
        }
        is_at_end
    }

    /// The next key or value, and its text. It stands at the pointer `path`.
    pub fn next<T: Deserialize<'a>>(&mut self, path: &str) -> Result<(T, &'a str), Invalid> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        let Some(Ok(value)) = values.next() else {
            return Err(self.fault::<T>(path));
        };
        let json = self.rest.get(..values.byte_offset()).unwrap_or_default();
        self.advance(json.len());
        Ok((value, json))
    }

    pub fn skip(&mut self) -> Result<RawJson<'a>, Invalid> {
        Ok(self.next("")?.0)
    }

    /// Why the next value is no `T`, with the field's name.
    pub fn fault<T: Deserialize<'a>>(&self, path: &str) -> Invalid {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<RawJson>();
        let json = values.next().and_then(Result::ok).map_or("", RawJson::get);
        let fault = parse::<T>(json, path).err();
        fault.unwrap_or_else(|| Invalid::new(path, "it can't be read"))
    }

    fn advance(&mut self, bytes: usize) {
        let rest = self.rest.get(bytes..).unwrap_or_default();
        self.rest = rest.trim_start_matches([',', ':', ' ', '\n', '\r', '\t']);
    }
}
