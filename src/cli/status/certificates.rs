//! How long a certificate has left.

use std::time::Duration;

use crate::certs::Certificate;
use crate::k8s::now;
use crate::report::status::{Check, Topic};

/// Tenure renews at half of a lifetime, and cert-manager at two thirds. So one in its last quarter is overdue.
const OVERDUE_FRACTION: u32 = 4;
/// A static certificate has years in its last quarter.
const LONGEST_NOTICE: Duration = Duration::from_hours(30 * 24);

pub(super) fn check(what: &str, issued: Duration, expires: Duration) -> Check {
    let seconds = i64::try_from(expires.as_secs()).unwrap_or(i64::MAX);
    let when = jiff::Timestamp::from_second(seconds).unwrap_or(jiff::Timestamp::MAX);
    let notice = LONGEST_NOTICE.min(expires.saturating_sub(issued) / OVERDUE_FRACTION);
    let fix = "renew it, as in docs/certificates.md";
    match expires.checked_sub(now()) {
        None => Topic::Certificates
            .failed(format!("{what} expired at {when}"))
            .fix(fix),
        Some(left) if left < notice => Topic::Certificates
            .warning(format!(
                "{what} expires at {when}, and is overdue for renewal"
            ))
            .fix(fix),
        Some(_) => Topic::Certificates.ok(format!("{what} is valid until {when}")),
    }
}

/// A bundle lasts as long as its newest CA.
pub(super) fn check_bundle(bundle: &[u8]) -> Check {
    let authorities = Certificate::all_in(bundle).unwrap_or_default();
    match authorities.iter().max_by_key(|ca| ca.expires) {
        Some(ca) => check("the CA in the caBundle", ca.issued, ca.expires),
        None => Topic::Certificates
            .failed("a webhook's caBundle holds no certificate")
            .fix("see that the issuer is running, as in docs/certificates.md"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::status::Level;

    #[test]
    fn a_certificate_is_overdue_in_its_last_quarter_and_last_month() {
        let day = Duration::from_hours(24);
        let level = |age: u32, lifetime: u32| {
            let issued = now().saturating_sub(age * day);
            check("it", issued, issued + lifetime * day).level
        };
        assert_eq!(level(16, 30), Level::Ok);
        assert_eq!(level(24, 30), Level::Warning);
        assert_eq!(level(31, 30), Level::Failed);
        assert_eq!(level(3_500, 3_650), Level::Ok);
        assert_eq!(level(3_630, 3_650), Level::Warning);
    }
}
