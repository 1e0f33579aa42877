//! Holds `src/` to its layers, which `docs/architecture.md` shows.

use std::path::Path;

use crate::support::*;

/// From the top. A module may use only those on later lines.
const LAYERS: [&[&str]; 12] = [
    &["cli"],
    &["report", "server"],
    &["sources", "images", "live", "certs"],
    &["ledger"],
    &["k8s"],
    &["engine"],
    &["rules"],
    &["facts"],
    &["settings"],
    &["model"],
    &["yaml", "object"],
    &["text", "raw_json"],
];

/// What nothing from `engine` down may use: no runtime, client, arguments, files, clock or sockets.
const IMPURE: [&str; 14] = [
    "tokio",
    "kube::",
    "k8s_openapi",
    "clap",
    "std::fs",
    "std::io",
    "std::net",
    "std::env",
    "std::process",
    "std::thread",
    "SystemTime",
    "Instant",
    "::now()",
    "tracing",
];

fn level(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// What is wrong with one file, given its path under `src/`.
fn faults(path: &Path, source: &str) -> Vec<String> {
    let module = path
        .iter()
        .next()
        .unwrap()
        .to_str()
        .unwrap()
        .trim_end_matches(".rs");
    let Some(own) = level(module) else {
        return vec![format!("{module} is in no layer")];
    };
    // Unit tests may reach up for the means to run a rule.
    let code = source.split("#[cfg(test)]\nmod tests").next().unwrap();
    let code: String = code
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect::<Vec<_>>()
        .join("\n");
    // So many `super`s lead to the crate's root.
    let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
    let code = code.replace(&"super::".repeat(depth), "crate::");

    let mut faults = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let used: String = rest
            .chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect();
        if used != module && level(&used).is_none_or(|level| level <= own) {
            faults.push(format!("{} uses crate::{used}", path.display()));
        }
    }
    if Some(own) >= level("engine") {
        faults.extend(
            IMPURE
                .iter()
                .filter(|name| code.contains(**name))
                .map(|name| format!("{} uses {name}", path.display())),
        );
    }
    faults
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let root = repository("src");
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(&root) {
        let file = entry.unwrap().into_path();
        let path = file.strip_prefix(&root).unwrap();
        let is_test = path
            .iter()
            .any(|part| part == "tests" || part == "tests.rs");
        if file.extension().is_some_and(|extension| extension == "rs")
            && !is_test
            && !matches!(path.to_str(), Some("lib.rs" | "main.rs"))
        {
            found.extend(faults(path, &std::fs::read_to_string(&file).unwrap()));
        }
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn the_check_sees_each_way_of_breaking_them() {
    for (path, source) in [
        ("facts/mod.rs", "use crate::rules::Review;"),
        ("facts/mod.rs", "use super::rules::Review;"),
        (
            "facts/grants.rs",
            "fn f() { super::super::engine::decide() }",
        ),
        ("facts/grants.rs", "use crate::{model, rules};"),
        ("yaml/node.rs", "use crate::object::Kind;"),
        ("engine/survey.rs", "use std::fs::File;"),
        ("plugins/mod.rs", ""),
    ] {
        assert_eq!(faults(Path::new(path), source).len(), 1, "{path}: {source}");
    }
    assert_eq!(
        faults(
            Path::new("facts/grants.rs"),
            "use super::Facts; use crate::model::Scc;"
        ),
        [""; 0]
    );
}
