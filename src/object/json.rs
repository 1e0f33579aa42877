//! Whole JSON trees, for the few rules that read one.

use serde_json::Value;

use super::{Invalid, budget, parse};

/// Parses `json`, which stands at the pointer `path`, unless its tree would be too large.
pub fn tree(json: &str, path: &str) -> Result<Value, Invalid> {
    if tree_bytes(json) > budget::MAX_PARSED_BYTES {
        return Err(Invalid::new(path, budget::past_the_limit()));
    }
    parse(json, path)
}

/// An upper estimate of a tree's size in memory, from its punctuation.
fn tree_bytes(json: &str) -> usize {
    // With room for a JSONPath query's note of where the value was found.
    const VALUE_BYTES: usize = 128;
    // The first node of a `BTreeMap`.
    const MAPPING_BYTES: usize = 640;
    let mut total = json.len();
    let mut is_in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'{' => total += MAPPING_BYTES,
            b'[' | b',' => total += VALUE_BYTES,
            _ => {}
        }
    }
    total
}

pub fn text<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str()
}

pub fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value
        .pointer(pointer)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}
