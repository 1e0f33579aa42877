//! Boils what `helm` or `kustomize` wrote on failing down to its cause, without anything of a Secret.

use crate::text::shorten;
use crate::yaml::secrets::HIDDEN;

const MAX_CHARACTERS: usize = 1_000;
/// kubectl logs its error after the first of these. Helm and kustomize print the second.
const STARTS_OF_ERROR: [&str; 3] = ["\"command failed\" err=", "Error: ", "error: "];
/// After any of these a tool quotes its input: a patch, a line of an env file, or a value.
const STARTS_OF_QUOTATION: [&str; 7] = [
    "with config:",
    "line [",
    "literal source",
    "unknown anchor",
    "cannot unmarshal !!",
    "unable to parse SM or JSON patch from",
    "map[",
];
/// These start one only in a message about a Secret.
const STARTS_OF_DATA: [&str; 4] = ["data:", "data\"", "data/", "literals"];

/// What Kustomize says when a build needs something that is off, and what that means.
const TURNED_OFF: [(&str, &str); 3] = [
    (
        "must specify --enable-helm",
        "it uses helmCharts, which is off; build it yourself with --enable-helm",
    ),
    (
        "external plugins disabled",
        "it uses a plugin or a function, and those are off; build it yourself with --enable-alpha-plugins",
    ),
    (
        "' is not in or below '",
        "a kustomization names a file outside its own folder, which the load restrictor forbids; build it yourself with --load-restrictor=LoadRestrictionsNone",
    ),
];

/// [`cause`] for Kustomize, which names what is off only after it has quoted its input.
pub fn cause_of_build(stderr: &str) -> Option<String> {
    // On its way to a base that fails, Kustomize tries each folder as a file, and quotes that error too.
    let last = stderr.rsplit("accumulating resources from ").next()?;
    let mut known = TURNED_OFF.into_iter();
    let Some((before, meaning)) =
        known.find_map(|(words, meaning)| Some((last.split_once(words)?.0, meaning)))
    else {
        return cause(stderr);
    };
    let file = before.rsplit_once("security; file '");
    let file = file.map(|(_, file)| format!(" (the file is {})", shorten(file, MAX_CHARACTERS)));
    Some(format!(
        "{meaning}, and pipe that into `tenure check -`{}",
        file.unwrap_or_default()
    ))
}

/// One line. `None` if the tool said nothing.
pub fn cause(stderr: &str) -> Option<String> {
    let error = STARTS_OF_ERROR
        .into_iter()
        .find_map(|start| Some(stderr.split_once(start)?.1));
    let lines: Vec<String> = error
        .unwrap_or(stderr)
        .lines()
        .take_while(|line| !line.starts_with("Use --debug"))
        .map(without_refused_value)
        .collect();
    let words: Vec<&str> = lines
        .iter()
        .flat_map(|line| line.split_whitespace())
        .collect();
    let mut message = words.join(" ");
    // Kustomize names every base on the way down, and only the last one is at fault.
    if let Some(last) = message.rfind("accumulating resources from ") {
        message.replace_range(..last, "");
    }

    let lower = message.to_ascii_lowercase();
    let of_data: &[&str] = if lower.contains("secret") {
        &STARTS_OF_DATA
    } else {
        &[]
    };
    let ends = STARTS_OF_QUOTATION
        .iter()
        .chain(of_data)
        .filter_map(|start| {
            let found = lower.find(&start.to_ascii_lowercase())?;
            Some(found + start.len())
        });
    if let Some(end) = ends.min() {
        message.replace_range(
            end..,
            &format!(" {HIDDEN}; run the tool itself for the rest"),
        );
    }
    (!message.is_empty()).then(|| shorten(&message, MAX_CHARACTERS).into_owned())
}

/// Helm reports a value that its schema refuses as `- at '/password': 'VALUE' does not match`.
fn without_refused_value(line: &str) -> String {
    match line.split_once("': '") {
        Some((place, _)) if place.contains("at '") => format!("{place}': {HIDDEN} is refused"),
        _ => line.to_owned(),
    }
}
