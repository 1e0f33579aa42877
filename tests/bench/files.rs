//! `check` and `fix` beside conftest, as whole commands.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::*;
use crate::{median, ms, row, time};

fn timed(command: &mut Command, runs: usize) -> f64 {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    median((0..runs).map(|_| {
        time(|| {
            assert!(
                matches!(command.status().unwrap().code(), Some(0 | 1)),
                "{command:?}"
            )
        })
    }))
}

fn own(words: &str, path: &Path) -> f64 {
    timed(
        process::command(process::TENURE)
            .args(words.split(' '))
            .arg(path),
        15,
    )
}

/// Rendered charts where they are at hand, and else copies of our own with a UID pinned.
fn corpus(scratch: &Path) -> (PathBuf, PathBuf) {
    if let Some(charts) = find_shared("upstream/charts") {
        return (charts.clone(), charts.join("clearml--clearml.yaml"));
    }
    let chart = crate::support::run(
        process::tool("helm")
            .arg("template")
            .arg(repository("charts/tenure")),
        "",
    )
    .exits(0)
    .stdout;
    let pinned = chart.replace("runAsNonRoot: true", "runAsUser: 1001");
    let files: Vec<PathBuf> = (0..87)
        .map(|index| write(scratch, &format!("corpus/{index}.yaml"), &pinned))
        .collect();
    (scratch.join("corpus"), files[0].clone())
}

pub fn run() {
    let scratch = tempfile::tempdir().unwrap();
    let (all, one) = corpus(scratch.path());
    let texts: Vec<String> = std::fs::read_dir(&all)
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    let size = format!(
        "{} charts, {} KB",
        texts.len(),
        texts.iter().map(String::len).sum::<usize>() / 1_000
    );
    for (case, path, target) in [(size.as_str(), &all, "20x"), ("one chart", &one, "10x")] {
        let conftest = timed(
            process::tool("conftest")
                .args(["test", "-p"])
                .arg(repository("tests/bench/conftest.rego"))
                .arg(path),
            5,
        );
        for (words, target) in [
            ("check", target),
            ("check --format json", ""),
            ("fix --diff", ""),
        ] {
            let own = own(words, path);
            row(
                &format!("`{words}`, {case}"),
                &ms(own),
                &format!("conftest {}", ms(conftest)),
                Some(conftest / own),
                target,
            );
        }
    }

    for (index, text) in texts.iter().cycle().take(10 * texts.len()).enumerate() {
        write(scratch.path(), &format!("tenfold/{index}.yaml"), text);
    }
    let stream = |times: usize| {
        write(
            scratch.path(),
            &format!("stream-{times}.yaml"),
            (texts.join("\n---\n") + "\n---\n").repeat(times),
        )
    };
    for (case, small, large) in [
        ("as many files", all.clone(), scratch.path().join("tenfold")),
        ("as one stream", stream(1), stream(10)),
    ] {
        for words in ["check", "fix --diff"] {
            let (small, large) = (own(words, &small), own(words, &large));
            row(
                &format!("`{words}`, ten times those charts {case}"),
                &ms(large),
                &format!("once {}", ms(small)),
                Some(large / small),
                "about 10x",
            );
        }
    }
}
