//! The rotation's state as the data of a Secret.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::ByteString;

use super::rotation::State;
use super::{Certificate, Pair};

pub type Data = BTreeMap<String, ByteString>;

const FORMAT: u32 = 1;

pub fn encode(state: &State) -> Data {
    let pairs = [("ca", &state.ca), ("tls", &state.leaf)]
        .into_iter()
        .chain(state.next.iter().map(|next| ("next", next)));
    let mut data = vec![("format".to_owned(), FORMAT.to_string())];
    for (name, pair) in pairs {
        data.extend([
            (format!("{name}.crt"), pair.certificate.to_pem()),
            (format!("{name}.key"), pair.key_pem().to_owned()),
        ]);
    }
    if !state.retired.is_empty() {
        data.push((
            "retired.crt".to_owned(),
            state.retired.iter().map(Certificate::to_pem).collect(),
        ));
    }
    data.extend(
        state
            .since
            .map(|since| ("since".to_owned(), since.as_millis().to_string())),
    );
    data.into_iter()
        .map(|(key, value)| (key, ByteString(value.into_bytes())))
        .collect()
}

/// Such a Secret is not corrupt, and must not be written over.
pub fn is_from_newer_release(data: &Data) -> bool {
    number(data, "format").is_some_and(|format| format > u64::from(FORMAT))
}

pub fn decode(data: &Data) -> anyhow::Result<State> {
    let bytes = |key: String| {
        data.get(&key)
            .map(|value| value.0.as_slice())
            .with_context(|| format!("it has no {key}"))
    };
    let pair =
        |name: &str| Pair::from_pem(bytes(format!("{name}.crt"))?, bytes(format!("{name}.key"))?);
    let ca = pair("ca")?;
    let leaf = pair("tls")?;
    ensure!(
        leaf.certificate.is_signed_by(&ca.certificate),
        "tls.crt is not from ca.crt"
    );
    Ok(State {
        ca,
        leaf,
        next: data
            .contains_key("next.crt")
            .then(|| pair("next"))
            .transpose()?,
        retired: data
            .get("retired.crt")
            .map(|pem| Certificate::all_in(&pem.0))
            .transpose()?
            .unwrap_or_default(),
        since: number(data, "since").map(Duration::from_millis),
    })
}

fn number(data: &Data, key: &str) -> Option<u64> {
    std::str::from_utf8(&data.get(key)?.0).ok()?.parse().ok()
}
