//! What a folder holds, by name.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Entry;

/// Past this, a change to a sorted list costs more than one to a tree.
const MAX_LIST_TO_CHANGE: usize = 64;

/// Most folders hold a few entries, for which a tree would take ten times the memory of a list.
#[derive(Clone, Debug)]
pub struct Entries(Store);

#[derive(Clone, Debug)]
enum Store {
    /// Sorted by name.
    List(Vec<(Box<str>, Entry)>),
    Tree(BTreeMap<Box<str>, Entry>),
}

fn position(list: &[(Box<str>, Entry)], name: &str) -> Result<usize, usize> {
    list.binary_search_by(|(own, _)| (**own).cmp(name))
}

impl Entries {
    pub fn get(&self, name: &str) -> Option<&Entry> {
        match &self.0 {
            Store::List(list) => Some(&list.get(position(list, name).ok()?)?.1),
            Store::Tree(tree) => tree.get(name),
        }
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Entry> {
        match &mut self.0 {
            Store::List(list) => {
                let at = position(list, name).ok()?;
                Some(&mut list.get_mut(at)?.1)
            }
            Store::Tree(tree) => tree.get_mut(name),
        }
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let (list, tree) = match &self.0 {
            Store::List(list) => (list.as_slice(), None),
            Store::Tree(tree) => (&[][..], Some(tree)),
        };
        let list = list.iter().map(|(name, entry)| (name, entry));
        (list.chain(tree.into_iter().flatten())).map(|(name, entry)| (&**name, entry))
    }

    /// Replaces any entry of that name.
    pub fn insert(&mut self, name: &str, entry: Entry) {
        match self.store_to_change() {
            Store::List(list) => {
                // A `Vec` would start with room for four.
                list.reserve_exact(usize::from(list.is_empty()));
                match position(list, name) {
                    Ok(at) => drop(list.splice(at..=at, [(name.into(), entry)])),
                    Err(at) => list.insert(at, (name.into(), entry)),
                }
            }
            Store::Tree(tree) => drop(tree.insert(name.into(), entry)),
        }
    }

    pub fn remove(&mut self, name: &str) {
        match self.store_to_change() {
            Store::List(list) => list.retain(|(own, _)| **own != *name),
            Store::Tree(tree) => drop(tree.remove(name)),
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut Entry) -> bool) {
        match &mut self.0 {
            Store::List(list) => list.retain_mut(|(_, entry)| keep(entry)),
            Store::Tree(tree) => tree.retain(|_, entry| keep(entry)),
        }
    }

    fn store_to_change(&mut self) -> &mut Store {
        if let Store::List(list) = &mut self.0
            && list.len() >= MAX_LIST_TO_CHANGE
        {
            self.0 = Store::Tree(std::mem::take(list).into_iter().collect());
        }
        &mut self.0
    }
}

impl Default for Entries {
    fn default() -> Self {
        Self(Store::List(Vec::new()))
    }
}

impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Entries {}

impl Serialize for Entries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Store::List(list) => list.serialize(serializer),
            Store::Tree(tree) => serializer.collect_seq(tree),
        }
    }
}

/// They were written in order, so nothing needs sorting.
impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|list| Self(Store::List(list)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_acts_as_a_map_at_any_size() -> postcard::Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut entries, mut map) = (Entries::default(), BTreeMap::new());
        for uid in 0..1_000 {
            let name = random.u8(..).to_string();
            if random.u8(..4) == 0 {
                entries.remove(&name);
                map.remove(&name);
            } else {
                let entry = Entry {
                    uid,
                    ..Entry::directory()
                };
                entries.insert(&name, entry.clone());
                map.insert(name.clone(), entry);
            }
            if uid % 250 == 0 {
                entries = postcard::from_bytes(&postcard::to_allocvec(&entries)?)?;
            } else if uid % 333 == 0 {
                entries.retain(|entry| entry.uid % 5 > 0);
                map.retain(|_, entry| entry.uid % 5 > 0);
            }
            assert_eq!(entries.get(&name), map.get(&name));
            assert_eq!(entries.get_mut("7"), map.get_mut("7"));
            assert!(
                entries
                    .iter()
                    .eq(map.iter().map(|(name, entry)| (&**name, entry)))
            );
        }
        assert!(matches!(entries.0, Store::Tree(_)));
        Ok(())
    }
}
