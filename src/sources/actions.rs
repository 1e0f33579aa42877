//! Tells how many pods a Helm template can write, from its text and the named templates that it uses.

use std::collections::{HashMap, HashSet};

/// The part of a file that is printed, or one `define`.
#[derive(Default)]
pub struct Body<'a> {
    /// The lists of containers in its own text.
    lists: usize,
    /// The strings in its actions. Libraries pass the names of templates around, so any may be one.
    strings: Vec<&'a str>,
}

/// A template file, with its `define`s set apart.
pub struct Parsed<'a> {
    pub printed: Body<'a>,
    named: Vec<(&'a str, Body<'a>)>,
}

/// The named templates that write a list of containers, or use one that does.
pub struct PodWriters<'a>(HashSet<&'a str>);

impl<'a> Parsed<'a> {
    pub fn of(mut rest: &'a str) -> Self {
        let mut printed = Body::default();
        let mut named: Vec<(&str, Body)> = Vec::new();
        // How many blocks are open, from a `define` inwards. Go allows one only at the top level.
        let mut depth = 0_usize;
        while !rest.is_empty() {
            let (text, action, after) = next_action(rest);
            rest = after;
            let body = match named.last_mut() {
                Some((_, body)) if depth > 0 => body,
                _ => &mut printed,
            };
            body.lists += container_lists(text);
            let mut strings = action.split(['"', '`']).skip(1).step_by(2);
            match action.split(|c: char| !c.is_alphabetic()).next() {
                Some("define") => {
                    named.push((strings.next().unwrap_or_default(), Body::default()));
                    depth = 1;
                    continue;
                }
                Some("if" | "range" | "with" | "block") if depth > 0 => depth += 1,
                Some("end") => depth = depth.saturating_sub(1),
                _ => {}
            }
            body.strings.extend(strings);
        }
        Self { printed, named }
    }
}

impl<'a> PodWriters<'a> {
    /// A chart and all its subcharts share one set of names.
    pub fn among(files: &[Parsed<'a>]) -> Self {
        let mut users: HashMap<&str, Vec<&str>> = HashMap::new();
        let mut pending = Vec::new();
        for (name, body) in files.iter().flat_map(|file| &file.named) {
            for string in &body.strings {
                users.entry(string).or_default().push(name);
            }
            if body.lists > 0 {
                pending.push(*name);
            }
        }
        let mut writers = HashSet::new();
        while let Some(name) = pending.pop() {
            writers.insert(name);
            pending.extend(users.remove(name).unwrap_or_default());
        }
        Self(writers)
    }

    /// How many pods a body can write at least, over all values.
    pub fn pods_in(&self, body: &Body) -> usize {
        let uses_writer = body.strings.iter().any(|string| self.0.contains(string));
        body.lists.max(usize::from(uses_writer))
    }
}

/// The text before the next action, that action, and what follows it. A comment is an empty action.
fn next_action(template: &str) -> (&str, &str, &str) {
    let (text, rest) = template.split_once("{{").unwrap_or((template, ""));
    let rest = rest.trim_start_matches('-').trim_start();
    let rest = match rest.strip_prefix("/*") {
        Some(comment) => comment.split_once("*/").map_or("", |(_, after)| after),
        None => rest,
    };
    let (action, after) = rest.split_once("}}").unwrap_or((rest, ""));
    (text, action, after)
}

/// How often YAML or JSON text has the key `containers`, outside comments.
pub fn container_lists(text: &str) -> usize {
    let lines = text.lines().filter(|line| line.contains("containers"));
    lines
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split([' ', '{', ',']))
        .filter(|word| *word == "containers:" || word.starts_with("\"containers\":"))
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIBRARY: &str = r#"
{{- define "pod" }}{{ if .a }}{{ end }}
containers: []
{{- end }}
{{- define "job" }}{{ include "merge" (list . "pod") }}{{ include "job" . }}{{ end }}
{{- define "name" }}{{/* As in {{ include "pod" . }}, above containers: */}}{{ end }}
"#;

    #[test]
    fn pods_are_counted_through_named_templates_and_not_in_comments() {
        let library = [Parsed::of(LIBRARY)];
        let writers = PodWriters::among(&library);
        for (template, pods) in [
            (LIBRARY, 0),
            ("{{ template \"job\" . }}", 1),
            ("{{ include \"name\" . }}\n# containers: none", 0),
            ("spec: {containers: []}\n---\n{\"containers\":[]}", 2),
            ("{{ end }}{{ /* ", 0),
        ] {
            let found = writers.pods_in(&Parsed::of(template).printed);
            assert_eq!(found, pods, "{template}");
        }
    }
}
