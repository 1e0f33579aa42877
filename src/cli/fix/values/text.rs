//! The text of a values file.

use super::tree::Settings;
use crate::yaml::emit::{json, word};

/// Starts every file, and so tells it from one that a person wrote.
pub const HEADER: &str =
    "## Written by tenure fix. Pass it to Helm after your other values files.\n";
const ABOUT_OFFERS: &str = "## The lines that start with one # turn off what still fails. Uncomment them if you can do without it.\n";

/// `offers` are comments. Each stands where it belongs, so that uncommenting it repeats no key.
pub fn write(settings: &Settings, offers: &Settings) -> String {
    let mut text = HEADER.to_owned();
    if !offers.is_empty() {
        text.push_str(ABOUT_OFFERS);
    }
    let mut all = offers.clone();
    all.extend(settings.clone());
    let mut previous: &[String] = &[];
    for (key, value) in &all {
        let shared = key.iter().zip(previous).take_while(|(a, b)| a == b).count();
        for (depth, name) in key.iter().enumerate().skip(shared) {
            let (so_far, below) = key.split_at(depth + 1);
            if !settings.keys().any(|set| set.starts_with(so_far)) {
                text.push_str("# ");
            }
            text.extend([&"  ".repeat(depth), &word(name), ":"]);
            if below.is_empty() {
                text.extend([" ", &json(value)]);
            }
            text.push('\n');
        }
        previous = key;
    }
    text
}
