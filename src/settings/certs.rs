//! The `certs` section.

use std::path::PathBuf;
use std::time::Duration;

use humantime::format_duration;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::formats::{DurationText, Line};
use crate::object::Invalid;

const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Certs {
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationText")]
    pub ca_lifetime: Duration,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationText")]
    pub leaf_lifetime: Duration,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationText")]
    pub settle_time: Duration,
    /// Where an outside issuer puts `tls.crt` and `tls.key`. Absent means that Tenure issues them.
    #[schemars(with = "Option<Line>")]
    pub dir: Option<PathBuf>,
    /// The CAs, one of which must have signed each caller's certificate.
    #[schemars(with = "Option<Line>")]
    pub client_ca: Option<PathBuf>,
}

impl Default for Certs {
    fn default() -> Self {
        Self {
            ca_lifetime: 365 * DAY,
            leaf_lifetime: 30 * DAY,
            settle_time: Duration::from_mins(1),
            dir: None,
            client_ca: None,
        }
    }
}

impl Certs {
    /// Renewal starts at half of a lifetime, and the other half must hold the waits.
    pub(super) fn check(&self) -> Result<(), Invalid> {
        let require = |key: &str, value: Duration, least: Duration, reason: &str| {
            let problem = if value < least {
                // humantime would give whole days as uneven months and years.
                let days = Some(least.as_secs() / DAY.as_secs())
                    .filter(|days| *days > 0 && least.as_secs().is_multiple_of(DAY.as_secs()));
                let least = days.map_or_else(
                    || format_duration(least).to_string(),
                    |days| format!("{days}d"),
                );
                format!("must be at least {least}, {reason}")
            } else if value > 36_500 * DAY {
                "must be at most 100 years".to_owned()
            } else {
                return Ok(());
            };
            Err(Invalid::new(format!("/certs/{key}"), problem))
        };
        let reason = "so that API servers can see a new CA";
        require(
            "settleTime",
            self.settle_time,
            Duration::from_secs(1),
            reason,
        )?;
        let reason = "four times settleTime, so that every replica has a new leaf in time";
        require(
            "leafLifetime",
            self.leaf_lifetime,
            4 * self.settle_time,
            reason,
        )?;
        let reason =
            "twice leafLifetime, so that a CA can be replaced while its last leaf is valid";
        require(
            "caLifetime",
            self.ca_lifetime,
            2 * self.leaf_lifetime,
            reason,
        )
    }
}
