//! Looks for the switches that turn off what no removal can mend, such as a privileged container.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde_json::json;

use super::Chart;
use super::tree::{Key, Settings};
use crate::cli::fix::rendered::Object;
use crate::cli::fix::users;

/// An error's template and message, which stay the same when other objects and containers go.
type Error = (String, String);

/// What turning off one switch does.
struct Effect {
    key: Key,
    remaining: BTreeSet<Error>,
    rendered_bytes: usize,
}

/// `render` is what `settings` give. Of several switches, the one that turns off least is offered.
pub fn offers(chart: &Chart, settings: &Settings, render: &[Object]) -> Settings {
    let all_errors = errors(render);
    // A pod that was left for its volumes needs a namespace, and not a switch.
    let mut wanted = errors(render.iter().filter(|object| object.left.is_none()));
    let try_switch = |key: Key| {
        let mut settings = settings.clone();
        settings.insert(key.clone(), json!(false));
        let after = chart.objects(&settings).ok()?;
        let remaining = errors(&after);
        (remaining.is_subset(&all_errors) && is_harmless(render, &after)).then(|| Effect {
            key,
            remaining,
            rendered_bytes: after.iter().map(|new| new.value.to_string().len()).sum(),
        })
    };
    let switches = switches(chart, settings, render).into_par_iter();
    let mut effects: Vec<Effect> = switches.filter_map(try_switch).collect();
    effects.sort_by_key(|effect| std::cmp::Reverse(effect.rendered_bytes));
    let mut chosen: Vec<(Key, BTreeSet<Error>)> = Vec::new();
    for effect in effects {
        if !wanted.is_subset(&effect.remaining) {
            wanted.retain(|error| effect.remaining.contains(error));
            // A switch for a whole workload makes those for its parts needless.
            chosen.retain(|(_, remaining)| !effect.remaining.is_subset(remaining));
            chosen.push((effect.key, effect.remaining));
        }
    }
    let keys = chosen.into_iter().map(|(key, _)| key);
    keys.map(|key| (key, json!(false))).collect()
}

/// The switches that are on, in the charts that have an object with an error.
fn switches(chart: &Chart, settings: &Settings, render: &[Object]) -> Vec<Key> {
    let failing = render.iter().filter(|object| object.left.is_none());
    let failing: Vec<&Object> = failing.filter(|old| !old.errors.is_empty()).collect();
    let is_switch = |key: &Key| {
        let name = key.last().map_or("", String::as_str);
        let is_for = |object: &&Object| {
            let mut paths = object.errors.iter().map(|error| &error.path);
            key.starts_with(&subchart_of(&object.template))
                && (name.to_ascii_lowercase().contains("enable")
                    || paths.any(|path| path.rsplit('/').next() == Some(name)))
        };
        // A comment can't change one item of a list, or a part of what is set already.
        let is_in_list = key.iter().any(|step| step.parse::<usize>().is_ok());
        let is_set = settings.keys().any(|set| key.starts_with(set));
        !is_in_list && !is_set && failing.iter().any(is_for)
    };
    let values = chart.values.all().into_iter();
    let on = values.filter(|(_, value)| **value == true);
    on.map(|(key, _)| key).filter(is_switch).collect()
}

/// `shop/charts/redis/templates/master.yaml` takes its values from under `redis`.
fn subchart_of(template: &str) -> Key {
    let folder = template.split("/templates/").next().unwrap_or_default();
    let names = folder.split('/').step_by(2).skip(1);
    names.map(str::to_owned).collect()
}

/// A switch for a whole security context would let its pod run as root. One for all pods is no help.
fn is_harmless(before: &[Object], after: &[Object]) -> bool {
    let keeps_users = |new: &Object| {
        let is_alike = |old: &&Object| old.template == new.template && old.kind() == new.kind();
        let alike = || before.iter().filter(is_alike);
        // A name may be random.
        let old = alike().find(|old| old.name() == new.name());
        old.or_else(|| alike().next())
            .is_none_or(|old| !users::gets_worse(&old.value, &new.value))
    };
    after.iter().any(|new| new.pods > 0) && after.iter().all(keeps_users)
}

fn errors<'a>(objects: impl IntoIterator<Item = &'a Object>) -> BTreeSet<Error> {
    let of_object = |object: &'a Object| {
        let errors = object.errors.iter();
        errors.map(|error| (object.template.clone(), error.message.clone()))
    };
    objects.into_iter().flat_map(of_object).collect()
}
