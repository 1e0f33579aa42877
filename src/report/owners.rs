//! What `tenure owners` found.

use std::fmt;

use serde::Serialize;

use crate::text::{count, printable};

#[derive(Serialize)]
pub struct Owners {
    /// By rule, and then by key.
    pub keys: Vec<Holding>,
    /// What was assumed, and what couldn't be seen.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holding {
    pub rule: String,
    pub key: String,
    /// In words. It differs from the object where a rule names a holder.
    pub holder: String,
    pub object: Object,
    pub state: State,
    /// Whether a second holder is an error. An administrator may give two namespaces one range.
    pub denies: bool,
    /// For a pending reservation, how long it lasts at most if its object is never stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<u64>,
}

#[derive(Serialize)]
pub struct Object {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Held,
    /// Another holder has the key too.
    Duplicate,
    /// A write has been admitted with the key, and no stored object shows it.
    Pending,
}

impl Owners {
    pub fn count(&self, state: State) -> usize {
        self.keys.iter().filter(|key| key.state == state).count()
    }
}

impl fmt::Display for Owners {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        /// One long key must not push every holder off the screen.
        const MAX_KEY_WIDTH: usize = 40;
        for of_rule in self.keys.chunk_by(|one, next| one.rule == next.rule) {
            let widths = of_rule.iter().map(|holding| holding.key.chars().count());
            let width = widths.max().unwrap_or(0).min(MAX_KEY_WIDTH);
            if let Some(first) = of_rule.first() {
                writeln!(out, "{}", printable(&first.rule))?;
            }
            for holding in of_rule {
                let key = printable(&holding.key);
                write!(out, "  {key:width$}  {}", printable(&holding.holder))?;
                match holding.seconds_left {
                    Some(seconds) => writeln!(out, "  (pending, for {seconds} s at most)")?,
                    None if holding.state == State::Duplicate => writeln!(out, "  (duplicate)")?,
                    None => writeln!(out)?,
                }
            }
            writeln!(out)?;
        }
        for note in &self.notes {
            writeln!(out, "note: {}", printable(note))?;
        }
        writeln!(
            out,
            "{}: {} duplicate, {} pending",
            count(self.keys.len(), "claim"),
            self.count(State::Duplicate),
            self.count(State::Pending)
        )
    }
}
