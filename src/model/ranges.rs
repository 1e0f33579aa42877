//! A namespace's UIDs, groups and SELinux level, and the pool that they come from.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::names;
use crate::object::Metadata;
use crate::text::{quote, stable_hash};

/// IDs from `min` to `max`, both included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(default)]
pub struct IdRange {
    pub min: i64,
    pub max: i64,
}

impl IdRange {
    /// Stands in for a range that `check` wasn't given. Kubernetes refuses IDs above 2^31, so no ID
    /// in a valid manifest is in it. Its numbers must never be shown.
    pub const UNKNOWN: Self = Self {
        min: 1 << 50,
        max: (1 << 50) + Block::SIZE - 1,
    };

    /// Whether this is [`Self::UNKNOWN`], or a part of it.
    pub fn is_unknown(self) -> bool {
        Self::UNKNOWN.contains(self.min)
    }

    pub fn only(id: i64) -> Self {
        Self { min: id, max: id }
    }

    pub fn contains(self, id: i64) -> bool {
        (self.min..=self.max).contains(&id)
    }

    /// The `start/size` form of the annotations.
    pub fn annotation(self) -> String {
        format!("{}/{}", self.min, self.max - self.min + 1)
    }
}

impl FromStr for IdRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |digits: &str| digits.trim().parse::<u32>().ok().map(i64::from);
        let parse = || {
            let (first, second) = text.split_once(['/', '-'])?;
            let min = number(first)?;
            let second = number(second)?;
            let max = if text.contains('/') {
                min + second - 1
            } else {
                second
            };
            (min <= max).then_some(Self { min, max })
        };
        parse().ok_or_else(|| format!("{} is neither start/size nor first-last", quote(text)))
    }
}

impl fmt::Display for IdRange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if *self == Self::UNKNOWN {
            return formatter.write_str("the namespace's range");
        }
        if self.is_unknown() {
            return formatter.write_str("the first ID of the namespace's range");
        }
        if self.min == self.max {
            return write!(formatter, "{}", self.min);
        }
        write!(formatter, "{}-{}", self.min, self.max)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranges {
    pub uids: IdRange,
    /// Never empty.
    pub groups: Vec<IdRange>,
    pub level: String,
}

impl Ranges {
    /// Stands in for a level, as [`IdRange::UNKNOWN`] does for IDs. No SELinux label holds a NUL.
    pub const UNKNOWN_LEVEL: &str = "\0unknown";

    /// Reads the annotations. What is missing comes from `fallback`, or else is derived from the
    /// namespace's name.
    pub fn read(namespace: &Metadata, fallback: Option<IdRange>) -> Result<Self, String> {
        let derived = Block::for_name(&namespace.name);
        Self::read_or(namespace, fallback.unwrap_or(derived.uids()), || {
            derived.level()
        })
    }

    /// The same, but it derives nothing from the name: what is still missing is unknown.
    pub fn read_or_unknown(
        namespace: &Metadata,
        fallback: Option<IdRange>,
    ) -> Result<Self, String> {
        Self::read_or(namespace, fallback.unwrap_or(IdRange::UNKNOWN), || {
            Self::UNKNOWN_LEVEL.to_owned()
        })
    }

    fn read_or(
        namespace: &Metadata,
        default_uids: IdRange,
        default_level: impl FnOnce() -> String,
    ) -> Result<Self, String> {
        let named =
            |key: &'static str| move |problem: String| format!("annotation {key}: {problem}");
        let uids = match namespace.annotation(names::UID_RANGE) {
            Some(range) => range.parse().map_err(named(names::UID_RANGE))?,
            None => default_uids,
        };
        let groups = match namespace.annotation(names::GROUP_RANGE) {
            Some(blocks) => blocks
                .split(',')
                .map(str::parse)
                .collect::<Result<_, _>>()
                .map_err(named(names::GROUP_RANGE))?,
            None => vec![uids],
        };
        let level = match namespace.annotation(names::LEVEL) {
            Some(level) if level.starts_with('s') => level.to_owned(),
            Some(other) => {
                return Err(named(names::LEVEL)(format!(
                    "{} is no level such as s0:c26,c0",
                    quote(other)
                )));
            }
            None => Block::containing(uids.min).map_or_else(default_level, Block::level),
        };
        Ok(Self {
            uids,
            groups,
            level,
        })
    }

    /// Replaces each unknown ID and level in a value with null.
    pub fn hide_unknown(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(Self::hide_unknown),
            Value::Object(fields) => fields.values_mut().for_each(Self::hide_unknown),
            Value::String(level) if level == Self::UNKNOWN_LEVEL => *value = Value::Null,
            Value::Number(id) if id.as_i64().is_some_and(|id| IdRange::UNKNOWN.contains(id)) => {
                *value = Value::Null;
            }
            _ => {}
        }
    }

    /// Whether UID 0 or group 0 is among these IDs.
    pub fn holds_root(&self) -> bool {
        self.uids.contains(0) || self.groups.iter().any(|range| range.contains(0))
    }

    /// These IDs without 0, so that an SCC that takes them from the namespace never gives or allows root.
    pub fn without_root(self) -> Result<Self, String> {
        if !self.holds_root() {
            return Ok(self);
        }
        let from_one = |range: IdRange| {
            (range.max > 0).then(|| IdRange {
                min: range.min.max(1),
                ..range
            })
        };
        let groups: Vec<IdRange> = self.groups.into_iter().filter_map(from_one).collect();
        match from_one(self.uids) {
            Some(uids) if !groups.is_empty() => Ok(Self {
                uids,
                groups,
                level: self.level,
            }),
            _ => Err("its range holds no ID but 0, which is root's".to_owned()),
        }
    }

    /// The blocks of the pool that these IDs or this level take up.
    pub fn blocks(&self) -> Vec<Block> {
        // A range over most of the pool must not leave the other namespaces without a block.
        const MAX_BLOCKS: usize = 1_000;
        let touched = |range: &IdRange| {
            let first = Block::containing(range.min.max(Block::POOL_START));
            let last = range.max;
            first
                .into_iter()
                .flat_map(|first| (first.0..Block::COUNT).map(Block))
                .take_while(move |block| block.uids().min <= last)
        };
        let ids = std::iter::once(&self.uids)
            .chain(&self.groups)
            .flat_map(touched)
            .take(MAX_BLOCKS);
        let mut blocks: Vec<Block> = ids.chain(Block::with_level(&self.level)).collect();
        blocks.sort_unstable();
        blocks.dedup();
        blocks
    }
}

/// One of the pool's 100,000 blocks of 10,000 IDs, each with the level that OpenShift pairs it with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block(u32);

impl Block {
    const COUNT: u32 = 100_000;
    const POOL_START: i64 = 1_000_000_000;
    const SIZE: i64 = 10_000;
    /// Of all category pairs in order, each block takes the first of five.
    const PAIRS_APART: u32 = 5;

    pub fn for_name(name: &str) -> Self {
        Self(stable_hash(name) % Self::COUNT)
    }

    pub fn containing(id: i64) -> Option<Self> {
        let index = id.checked_sub(Self::POOL_START)?.div_euclid(Self::SIZE);
        u32::try_from(index)
            .ok()
            .filter(|index| *index < Self::COUNT)
            .map(Self)
    }

    fn with_level(level: &str) -> Option<Self> {
        let (one, other) = level.strip_prefix("s0:c")?.split_once(",c")?;
        let one = one.parse::<u16>().ok()?;
        let other = other.parse::<u16>().ok()?;
        let high = u32::from(one.max(other));
        let low = u32::from(one.min(other));
        let pair = high * high.checked_sub(1)? / 2 + low;
        let index = pair / Self::PAIRS_APART;
        (low < high && pair % Self::PAIRS_APART == 0 && index < Self::COUNT).then_some(Self(index))
    }

    /// Every block, starting with this one.
    pub fn onwards(self) -> impl Iterator<Item = Self> {
        (self.0..Self::COUNT).chain(0..self.0).map(Self)
    }

    pub fn uids(self) -> IdRange {
        let min = Self::POOL_START + i64::from(self.0) * Self::SIZE;
        IdRange {
            min,
            max: min + Self::SIZE - 1,
        }
    }

    pub fn level(self) -> String {
        let pair = self.0 * Self::PAIRS_APART;
        let high = u32::midpoint(1, (8 * pair + 1).isqrt());
        format!("s0:c{high},c{}", pair - high * (high - 1) / 2)
    }

    pub fn ranges(self) -> Ranges {
        Ranges {
            uids: self.uids(),
            groups: vec![self.uids()],
            level: self.level(),
        }
    }
}
