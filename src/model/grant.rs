//! Which pods may use an SCC, by the config.

use schemars::JsonSchema;
use serde::Deserialize;

use super::formats::{DnsLabel, DnsSubdomain};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Grant {
    pub scc: String,
    #[schemars(with = "DnsLabel")]
    pub namespace: String,
    /// Absent means every service account of the namespace.
    #[schemars(with = "Option<DnsSubdomain>")]
    pub service_account: Option<String>,
}
