//! The commands that read files, each timed as a whole, and beside conftest.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::inputs::{denied_pod, operators_object, rendered_chart, yaml};
use crate::support::*;
use crate::{median, ms, row, time};

const CHARTS: u64 = 100;

pub fn timed(command: &mut Command, runs: usize) -> f64 {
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

fn beside_conftest(case: &str, path: &Path, commands: &[(&str, &str)]) {
    let policy = repository("tests/bench/conftest.rego");
    let mut conftest = process::tool("conftest");
    let conftest = timed(conftest.args(["test", "-p"]).arg(policy).arg(path), 5);
    for (words, target) in commands {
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

pub fn run() {
    let scratch = tempfile::tempdir().unwrap();
    let texts: Vec<String> = (0..CHARTS).map(rendered_chart).collect();
    for (index, text) in texts.iter().enumerate() {
        write(scratch.path(), &format!("charts/{index}.yaml"), text);
    }
    let all = scratch.path().join("charts");
    let kilobytes = texts.iter().map(String::len).sum::<usize>() / 1_000;
    let commands = [
        ("check", "20x"),
        ("check --format json", ""),
        ("fix --diff", ""),
        ("grant", ""),
    ];
    beside_conftest(
        &format!("{CHARTS} charts ({kilobytes} KB)"),
        &all,
        &commands,
    );
    let one = format!("one chart ({} KB)", texts[0].len() / 1_000);
    beside_conftest(&one, &all.join("0.yaml"), &[("check", "10x")]);
    if let Some(charts) = find_shared("upstream/charts") {
        beside_conftest("87 public charts", &charts, &commands[..1]);
    }
    let explain = timed(
        process::command(process::TENURE).args(["explain", "scc/runAsUser"]),
        15,
    );
    row("`explain`, a rule", &ms(explain), "", None, "");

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
    large_inputs(scratch.path());
}

/// The ways that one file can hold many objects.
#[derive(Clone, Copy, Debug)]
enum Shape {
    YamlStream,
    YamlList,
    JsonList,
    OneLineJson,
}

impl Shape {
    fn name(self) -> &'static str {
        match self {
            Self::YamlStream => "a YAML stream",
            Self::YamlList => "a YAML List",
            Self::JsonList => "a JSON List",
            Self::OneLineJson => "one line of JSON",
        }
    }

    fn text(self, pods: &[Value]) -> String {
        let list = || json!({"apiVersion": "v1", "kind": "List", "items": pods});
        match self {
            Self::YamlStream => pods.iter().map(yaml).collect::<Vec<_>>().join("---\n"),
            Self::YamlList => yaml(&list()),
            Self::JsonList => format!("{:#}", list()),
            Self::OneLineJson => list().to_string(),
        }
    }
}

/// One run of Tenure: its milliseconds, and its peak memory in MiB as GNU time reports it.
pub fn timed_with_memory(prepare: impl FnOnce(&mut Command) -> &mut Command) -> (f64, f64) {
    let measured = tempfile::NamedTempFile::new().unwrap();
    let mut command = process::tool("time");
    command
        .args(["--quiet", "--format=%M", "--output"])
        .arg(measured.path())
        .arg(process::TENURE);
    let milliseconds = timed(prepare(&mut command), 1);
    let kibibytes: f64 = std::fs::read_to_string(measured)
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    (milliseconds, kibibytes / 1024.0)
}

fn time_and_memory(words: &str, input: &Path) -> (f64, f64) {
    let input = std::fs::File::open(input).unwrap();
    timed_with_memory(|command| command.args(words.split(' ')).arg("-").stdin(input))
}

fn large_inputs(scratch: &Path) {
    const EVERY_COMMAND: &[&str] = &[
        "check",
        "check --format json",
        "check --format sarif",
        "check --format junit",
        "check --format github",
        "fix",
        "fix --diff",
        "grant",
    ];
    type Sort = (&'static str, fn(usize) -> Value);
    const PODS: Sort = ("denied pods", denied_pod);
    const OPERATORS: Sort = ("operators' objects", operators_object);
    const CLAIMS: Sort = ("ClusterClaims", |index| {
        claim("shop", &format!("c-{index}"), &format!("cluster-{index}"))
    });
    for (shape, (what, make), commands) in [
        (Shape::YamlStream, PODS, EVERY_COMMAND),
        (Shape::YamlList, PODS, &["check", "fix"]),
        (Shape::JsonList, PODS, &["check"]),
        (Shape::OneLineJson, PODS, &["check", "fix"]),
        (Shape::YamlStream, OPERATORS, &["check"]),
        (Shape::YamlStream, CLAIMS, &["owners --facts"]),
    ] {
        let [small, large] = [10_000, 100_000].map(|count| {
            let text = shape.text(&(0..count).map(make).collect::<Vec<_>>());
            write(scratch, &format!("pods-{count}"), text)
        });
        let bytes = u32::try_from(large.metadata().unwrap().len()).unwrap();
        let size = f64::from(bytes) / f64::from(1 << 20);
        for words in commands {
            let case = format!("`{words}`, 100,000 {what} as {}", shape.name());
            let (tenth, _) = time_and_memory(words, &small);
            let (whole, peak) = time_and_memory(words, &large);
            row(
                &case,
                &ms(whole),
                &format!("a tenth {}", ms(tenth)),
                Some(whole / tenth),
                "about 10x",
            );
            row(
                "Its peak memory",
                &format!("{peak:.0} MiB"),
                &format!("input {size:.0} MiB"),
                Some(peak / size),
                "under 10x",
            );
        }
    }
}
