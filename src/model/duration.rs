//! How the config writes a duration: as humantime reads it, within limits that a schema can state.

/// The words that humantime knows.
#[rustfmt::skip]
pub const UNITS: [&str; 40] = [
    "nanos", "nsec", "ns", "usec", "us", "µs", "millis", "msec", "ms",
    "seconds", "second", "secs", "sec", "s", "minutes", "minute", "mins", "min", "m",
    "hours", "hour", "hrs", "hr", "h", "days", "day", "d", "weeks", "week", "wks", "wk", "w",
    "months", "month", "M", "years", "year", "yrs", "yr", "y",
];

// These keep every sum below 2^64 seconds, at which humantime can panic.
pub const MAX_LENGTH: usize = 64;
const MAX_DIGITS: usize = 11;
const MAX_DECIMALS: usize = 6;

pub fn pattern() -> String {
    let number = format!(r"[0-9]{{1,{MAX_DIGITS}}}(\.[0-9]{{1,{MAX_DECIMALS}}})?");
    format!("^(0| *({number} *({}) *)+)$", UNITS.join("|"))
}

pub fn is_valid(text: &str) -> bool {
    let is_digits =
        |text: &str, most: usize| text.len() <= most && text.bytes().all(|b| b.is_ascii_digit());
    let is_number = |number: &str| {
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        is_digits(whole, MAX_DIGITS) && is_digits(decimals, MAX_DECIMALS)
    };
    let mut numbers = text
        .split(char::is_alphabetic)
        .map(|number| number.trim_matches(' '));
    text.chars().count() <= MAX_LENGTH
        && numbers.all(is_number)
        && humantime::parse_duration(text).is_ok()
}
