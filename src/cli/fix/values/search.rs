//! Finds the values behind the refused fields, and the least that removes each.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Chart;
use super::tree::{Key, Settings, child};
use crate::cli::fix::caution::Left;
use crate::cli::fix::proof::{Field, Harm, Original, value_of};
use crate::cli::fix::rendered::Object;
use crate::text::count;

/// Markers count up from here. They fit a schema's 16 bits, and Helm prints them with no exponent.
const FIRST_MARKER: u64 = 47_101;

pub struct Search<'a> {
    chart: &'a Chart<'a>,
    original: &'a Original,
    /// Each addition to them was rendered and compared.
    pub settings: Settings,
    /// The refused fields that are rendered in spite of `settings`.
    pub remaining: BTreeSet<Field>,
    /// Why the value behind a field couldn't be removed.
    obstacles: BTreeMap<Field, String>,
}

/// A value, and the refused fields that it may be the source of.
struct Source {
    key: Key,
    fields: BTreeSet<Field>,
    /// A marker has shown that it is.
    is_certain: bool,
}

impl<'a> Search<'a> {
    pub fn run(chart: &'a Chart<'a>, original: &'a Original) -> Self {
        let mut search = Self {
            chart,
            original,
            settings: Settings::new(),
            remaining: original.refused().map(|(field, _)| field).collect(),
            obstacles: BTreeMap::new(),
        };
        let mut sources = search.sources();
        // A pod's fields come first, as one `runAsNonRoot` there serves all of its containers.
        sources.sort_by_key(|source| source.fields.iter().map(|field| field.1.len()).min());
        for source in &sources {
            if !source.fields.is_disjoint(&search.remaining) {
                search.remove(source);
            }
        }
        search
    }

    /// Why each remaining field is still there.
    pub fn left(&self) -> Vec<(usize, Left)> {
        let explain = |field: &Field| {
            let object = self.original.objects.get(field.0);
            let template = object.map_or("", |object| &object.template);
            let reason = self.obstacles.get(field).cloned();
            let reason = reason.unwrap_or_else(|| {
                format!("it is fixed in the template {template}, or comes from text in a value")
            });
            let left = Left {
                pointer: field.1.clone(),
                reason: reason.into(),
                help: "change the chart, or install it with tenure as Helm's post-renderer".into(),
            };
            (field.0, left)
        };
        self.remaining.iter().map(explain).collect()
    }

    /// Tells of the pods with volumes whose `fsGroup` couldn't move to `supplementalGroups`.
    pub fn note_on_groups(&self, render: &[Object]) -> Option<String> {
        let has_lost_group = |(field, _): &(Field, &Value)| {
            !self.remaining.contains(field) && !self.keeps_group(field, render)
        };
        let lost = self.original.refused().filter(has_lost_group).count();
        (lost > 0).then(|| {
            format!(
                "the chart has no value for supplementalGroups in {} with a persistent volume, so files that the old fsGroup owns may be out of reach",
                count(lost, "pod")
            )
        })
    }

    /// Gives each value that equals a refused ID a number of its own, and sees where those turn up.
    fn sources(&self) -> Vec<Source> {
        let refused: Vec<(Field, &Value)> = self.original.refused().collect();
        let mut sources = Vec::new();
        let mut markers = Settings::new();
        for (key, value) in self.chart.values.all() {
            let is_equal = |(field, refused): &&(Field, &Value)| match refused.as_u64() {
                Some(id) => as_id(value) == Some(id),
                None => value == *refused && key.last().is_some_and(|last| field.1.ends_with(last)),
            };
            let equal = refused.iter().filter(is_equal);
            let fields: BTreeSet<Field> = equal.map(|(field, _)| field.clone()).collect();
            if fields.is_empty() {
                continue;
            }
            let marker = FIRST_MARKER + markers.len() as u64;
            match value {
                Value::Number(_) => markers.insert(key.clone(), json!(marker)),
                Value::String(_) => markers.insert(key.clone(), json!(marker.to_string())),
                _ => None,
            };
            sources.push(Source {
                key,
                fields,
                is_certain: false,
            });
        }
        if markers.is_empty() {
            return sources;
        }
        // A schema may refuse a marker, or a template may act on it. Then every value gets a try.
        if let Ok(render) = self.chart.objects(&markers)
            && render.len() == self.original.objects.len()
        {
            for source in &mut sources {
                if let Some(marker) = markers.get(&source.key) {
                    let has_marker =
                        |field: &Field| as_id(value_of(&render, field)) == as_id(marker);
                    source.fields.retain(has_marker);
                    source.is_certain = true;
                }
            }
        }
        sources
    }

    /// Tries the ways to be rid of a value, from the smallest, and keeps the first that is proved.
    fn remove(&mut self, source: &Source) {
        let Some((_, parent)) = source.key.split_last() else {
            return;
        };
        let mut ways = vec![(source.key.clone(), Value::Null)];
        let switch = child(parent, "enabled");
        if self.chart.values.get(&switch) == true {
            ways.push((switch, json!(false)));
        }
        // A schema may require the value, yet allow it to be empty or its mapping to be absent.
        ways.push((source.key.clone(), json!("")));
        if !parent.is_empty() {
            ways.push((parent.to_vec(), Value::Null));
        }
        let mut obstacle = None;
        for (key, value) in ways {
            let mut settings = self.settings.clone();
            settings.retain(|set, _| !set.starts_with(&key));
            settings.insert(key, value);
            match self.attempt(source, settings) {
                Ok(()) => return,
                Err(why) => obstacle = obstacle.or(Some(why)),
            }
        }
        if let Some(obstacle) = obstacle
            && (source.is_certain || looks_like_id(&source.key))
        {
            let reason = format!("removing the value {} {obstacle}", source.key.join("."));
            let fields = source.fields.iter();
            (self.obstacles).extend(fields.map(|field| (field.clone(), reason.clone())));
        }
    }

    /// Adopts `settings`, with what must stand in for the removed value. Else says what went wrong.
    fn attempt(&mut self, source: &Source, mut settings: Settings) -> Result<(), String> {
        let render = self.chart.objects(&settings);
        let render = render.map_err(|error| format!("fails, as {error}"))?;
        let remaining = match self.original.compare(&render) {
            Err(harm @ Harm::Root(_)) => self
                .add_beside(source, &mut settings, "runAsNonRoot", &json!(true), |_| {
                    true
                })
                .ok_or_else(|| harm.to_string())?,
            compared => compared.map_err(|harm| harm.to_string())?,
        };
        if remaining.len() >= self.remaining.len() {
            return Err("makes the template use a default of its own".to_owned());
        }
        let mut removed = self.remaining.difference(&remaining);
        if let Some(field) = removed.find(|field| !self.keeps_group(field, &render)) {
            let groups = value_of(&self.original.objects, &groups_beside(field)).as_array();
            let mut groups = groups.cloned().unwrap_or_default();
            groups.push(value_of(&self.original.objects, field).clone());
            let is_enough = |render: &[Object]| self.keeps_group(field, render);
            let name = "supplementalGroups";
            self.add_beside(source, &mut settings, name, &json!(groups), is_enough);
        }
        self.settings = settings;
        self.remaining = remaining;
        Ok(())
    }

    /// Adds a field beside a value, or in a security context nearby, if that is proved to work.
    /// Gives the refused fields that remain.
    fn add_beside(
        &self,
        source: &Source,
        settings: &mut Settings,
        name: &str,
        value: &Value,
        is_enough: impl Fn(&[Object]) -> bool,
    ) -> Option<BTreeSet<Field>> {
        let (_, parent) = source.key.split_last()?;
        let grandparent = parent.split_last().map(|(_, above)| above);
        let mut places = vec![parent.to_vec()];
        for above in std::iter::once(parent).chain(grandparent) {
            let entries = self.chart.values.get(above).as_object().into_iter();
            let names = entries.flat_map(serde_json::Map::keys);
            let contexts = names.filter(|name| name.ends_with("ecurityContext"));
            let contexts = contexts.map(|name| child(above, name));
            places.extend(contexts.filter(|key| key != parent));
        }
        places.retain(|place| !settings.contains_key(place));
        places.into_iter().find_map(|place| {
            let mut extended = settings.clone();
            extended.insert(child(&place, name), value.clone());
            let render = self.chart.objects(&extended).ok()?;
            let remaining = self.original.compare(&render).ok()?;
            is_enough(&render).then(|| {
                *settings = extended;
                remaining
            })
        })
    }

    /// False if `field` is an `fsGroup` that should move to `supplementalGroups`, and hasn't.
    fn keeps_group(&self, field: &Field, render: &[Object]) -> bool {
        let groups = groups_beside(field);
        let object = self.original.objects.get(field.0);
        let repair = object.and_then(|object| object.repair.as_ref());
        let mut additions = repair.into_iter().flat_map(|repair| &repair.additions);
        let should_move = additions.any(|addition| addition.pointer == groups.1);
        let group = value_of(&self.original.objects, field);
        let now = value_of(render, &groups).as_array();
        !field.1.ends_with("/fsGroup") || !should_move || now.is_some_and(|now| now.contains(group))
    }
}

fn groups_beside((index, pointer): &Field) -> Field {
    let context = pointer.rsplit_once('/').map_or("", |(context, _)| context);
    (*index, format!("{context}/supplementalGroups"))
}

fn as_id(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn looks_like_id(key: &[String]) -> bool {
    let names = ["runAsUser", "fsGroup", "seLinuxOptions"];
    key.last().is_some_and(|last| names.contains(&&**last))
}
