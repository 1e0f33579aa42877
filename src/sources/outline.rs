//! Matches the lines of a rendered document to those of its Helm template.
//!
//! A template is no YAML, so both are read by their indentation alone.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// A template's lines, ready to be searched.
pub struct Template<'a> {
    outline: Outline<'a>,
    /// The indexes of the lines, by their object's name and their keys. A name that is rendered is empty.
    by_place: HashMap<(&'a str, Vec<&'a str>), Vec<usize>>,
    names: HashSet<&'a str>,
}

/// The lines of a text that start with a key.
pub struct Outline<'a> {
    lines: Vec<Line<'a>>,
}

struct Line<'a> {
    /// From the key to the end of the line.
    text: &'a str,
    start: usize,
    indent: usize,
    key: &'a str,
    /// The index of the line whose block it is in.
    parent: Option<usize>,
    /// The first line of the list item that it is in, such as `name: web`.
    item: &'a str,
    /// It is the first after a `---`.
    starts_document: bool,
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut lines: Vec<Line> = Vec::new();
        let mut end = 0;
        let mut starts_document = false;
        for whole in text.split_inclusive('\n') {
            end += whole.len();
            starts_document |= whole.starts_with("---");
            let content = whole.trim_start_matches([' ', '-']);
            let indent = whole.len() - content.len();
            let is_plain = |key: &&str| !key.contains([' ', '{', '#']);
            let Some(key) = content.split_once(':').map(|(key, _)| key).filter(is_plain) else {
                continue;
            };
            let text = content.trim_end();
            // The nearest line above that is no deeper is its sibling or its parent.
            let mut above = lines.len().checked_sub(1);
            while let Some(line) = above.and_then(|index| lines.get(index))
                && line.indent > indent
            {
                above = line.parent;
            }
            let nearest = above.and_then(|index| lines.get(index));
            let parent = match nearest {
                Some(sibling) if sibling.indent == indent => sibling.parent,
                _ => above,
            };
            let item = if whole.trim_start().starts_with('-') {
                text
            } else {
                nearest.map_or("", |line| line.item)
            };
            lines.push(Line {
                text,
                start: end - content.len(),
                indent,
                key,
                parent,
                item,
                starts_document: std::mem::take(&mut starts_document),
            });
        }
        Self { lines }
    }

    /// The line that names the object among these lines, such as `name: web`.
    fn name_in(&self, lines: &[Line<'a>]) -> Option<&'a str> {
        let is_name = |line: &&Line<'a>| self.keys(line) == ["name", "metadata"];
        lines.iter().find(is_name).map(|line| line.text)
    }

    fn keys(&self, line: &Line<'a>) -> Vec<&'a str> {
        self.upwards(line).map(|line| line.key).collect()
    }

    /// A line, and the lines whose blocks it is in.
    fn upwards<'o>(&'o self, line: &'o Line<'a>) -> impl Iterator<Item = &'o Line<'a>> {
        std::iter::successors(Some(line), |line| self.lines.get(line.parent?))
    }
}

impl<'a> Template<'a> {
    pub fn of(text: &'a str) -> Self {
        let outline = Outline::of(text);
        let mut by_place: HashMap<_, Vec<usize>> = HashMap::new();
        let mut names = HashSet::new();
        let mut index = 0;
        let is_same_object = |_: &Line, next: &Line| !next.starts_document;
        for lines in outline.lines.chunk_by(is_same_object) {
            let name = outline.name_in(lines).filter(|name| !name.contains("{{"));
            let name = name.unwrap_or("");
            names.insert(name);
            for line in lines {
                by_place
                    .entry((name, outline.keys(line)))
                    .or_default()
                    .push(index);
                index += 1;
            }
        }
        Self {
            outline,
            by_place,
            names,
        }
    }

    /// The bytes of the line that most likely wrote `rendered` at `offset`. A block that comes from
    /// the values or from a helper is found by the key above it.
    pub fn source_of(&self, rendered: &Outline<'a>, offset: usize) -> Option<Range<usize>> {
        let name = rendered.name_in(&rendered.lines);
        let name = name.filter(|name| self.names.contains(name)).unwrap_or("");
        let index = rendered.lines.partition_point(|line| line.start <= offset);
        let line = rendered.lines.get(index.saturating_sub(1))?;
        let found = rendered.upwards(line).find_map(|output| {
            let could_be = |written: &str, text: &str| written == text || written.contains("{{");
            let indexes = self.by_place.get(&(name, rendered.keys(output)))?;
            indexes
                .iter()
                .filter_map(|index| self.outline.lines.get(*index))
                .filter(|line| could_be(line.text, output.text) && could_be(line.item, output.item))
                .min_by_key(|line| (line.item != output.item, line.text != output.text))
        })?;
        Some(found.start..found.start + found.text.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEMPLATE: &str = "\
spec:
  {{- if .Values.secure }}
  securityContext: {{- toYaml .Values.pod | nindent 4 }}
  {{- end }}
  containers:
  - name: chown
    securityContext:
      runAsUser: 0
  - name: {{ .Chart.Name }}
    securityContext:
      {{- toYaml .Values.container | nindent 6 }}
";
    const RENDERED: &str = "\
spec:
  securityContext:
    runAsUser: 1
  containers:
  - name: chown
    securityContext:
      runAsUser: 0
  - name: web
    securityContext:
      runAsUser: 2
";

    #[test]
    fn of_several_objects_in_a_template_the_one_with_that_name_is_taken() {
        let object = |name| format!("---\nmetadata:\n  name: {name}\nspec:\n  hostPID: true\n");
        let template = object("a") + &object("b");
        let rendered = object("b");
        let source = Template::of(&template).source_of(&Outline::of(&rendered), rendered.len());
        assert_eq!(source.map(|span| span.end + 1), Some(template.len()));
    }

    #[test]
    fn each_field_is_found_at_its_own_level_and_in_its_own_container() {
        for (uid, line) in [("1", 3), ("0", 8), ("2", 10)] {
            let source = RENDERED
                .find(uid)
                .and_then(|at| Template::of(TEMPLATE).source_of(&Outline::of(RENDERED), at))
                .and_then(|span| TEMPLATE.get(..span.end));
            assert_eq!(source.map(|text| text.lines().count()), Some(line));
        }
    }
}
