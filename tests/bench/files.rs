//! `check` and `fix` beside conftest, as whole commands.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::*;
use crate::{median, ms, row, time};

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
        let yaml = |value: &Value| block_yaml(value).join("\n") + "\n";
        match self {
            Self::YamlStream => pods.iter().map(yaml).collect::<Vec<_>>().join("---\n"),
            Self::YamlList => yaml(&list()),
            Self::JsonList => format!("{:#}", list()),
            Self::OneLineJson => list().to_string(),
        }
    }
}

/// The lines of a value, laid out as by `kubectl get -o yaml`.
fn block_yaml(value: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, value) in value.as_object().unwrap() {
        match value {
            Value::Object(_) => {
                lines.push(format!("{key}:"));
                lines.extend(block_yaml(value).iter().map(|line| format!("  {line}")));
            }
            Value::Array(items) => {
                lines.push(format!("{key}:"));
                for (index, line) in items
                    .iter()
                    .flat_map(|item| block_yaml(item).into_iter().enumerate())
                {
                    lines.push(format!("{} {line}", if index == 0 { '-' } else { ' ' }));
                }
            }
            scalar => lines.push(format!("{key}: {scalar}")),
        }
    }
    lines
}

/// A small pod that pins a UID, and whose text is not all ASCII.
fn denied_pod(index: usize) -> Value {
    let env: Vec<Value> = (0..4)
        .map(|index| json!({"name": format!("SETTING_{index}"), "value": "on"}))
        .collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": format!("web-{index}"), "namespace": "shop",
            "labels": {"app": "web", "tier": "front"}, "annotations": {"note": "café"}},
        "spec": {"containers": [{"name": "app", "image": "example.test/web:1", "env": env,
            "ports": [{"containerPort": 8080}], "securityContext": {"runAsUser": 1001}}]},
    })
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
    ];
    for (shape, commands) in [
        (Shape::YamlStream, EVERY_COMMAND),
        (Shape::YamlList, &["check", "fix"]),
        (Shape::JsonList, &["check"]),
        (Shape::OneLineJson, &["check", "fix"]),
    ] {
        let [small, large] = [10_000, 100_000].map(|count| {
            let text = shape.text(&(0..count).map(denied_pod).collect::<Vec<_>>());
            write(scratch, &format!("pods-{count}"), text)
        });
        let bytes = u32::try_from(large.metadata().unwrap().len()).unwrap();
        let size = f64::from(bytes) / f64::from(1 << 20);
        for words in commands {
            let case = format!("`{words}`, 100,000 denied pods as {}", shape.name());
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
