//! Reads a `Grant` object as strictly as an entry of the config.

use std::sync::LazyLock;

use serde_json::Value;

use super::{schema, validate};
use crate::model::grant::GrantSpec;
use crate::object::{Invalid, parse};

static SCHEMA: LazyLock<Value> = LazyLock::new(schema::of_grant);

/// A key that isn't known is an error: were it a misspelt `podSelector`, the Grant would be wider than meant.
pub fn read_grant_spec(mut spec: Value) -> Result<GrantSpec, Invalid> {
    check_grant_spec(&spec)?;
    drop_nulls(&mut spec);
    parse(&spec.to_string(), "/spec")
}

/// Finds what the CRD's schema would refuse.
pub fn check_grant_spec(spec: &Value) -> Result<(), Invalid> {
    let mut mistakes = Vec::new();
    validate::check(&SCHEMA, spec, "/spec", &mut mistakes);
    mistakes.into_iter().next().map_or(Ok(()), Err)
}

/// As the API server does.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(entries) => {
            entries.retain(|_, value| !value.is_null());
            entries.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
