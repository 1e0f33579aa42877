//! What the tests, the benchmarks and the demo share.
#![allow(dead_code, unused_imports, reason = "each of those uses a part")]

pub mod api;
pub mod containerfile;
pub mod control_plane;
pub mod http;
pub mod install;
pub mod objects;
pub mod process;
pub mod proxy;
pub mod registry;
pub mod server;
pub mod shared_cluster;
pub mod steady;
pub mod stub;
pub mod tarball;
mod tools;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use api::{Api, Reply};
pub use control_plane::ControlPlane;
pub use install::Install;
pub use objects::*;
pub use process::{Output, Process, run, tenure, tenure_in, tenure_with_tools};
pub use serde_json::{Value, json};
pub use server::Server;
pub use shared_cluster::{SharedCluster, shared_cluster};

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path in the folder of other projects' data, which a plain clone doesn't have. A test that calls
/// this carries `#[cfg_attr(no_shared, ignore = "needs ../shared")]`.
#[track_caller]
pub fn shared(path: &str) -> PathBuf {
    find_shared(path).unwrap_or_else(|| {
        panic!(
            "../shared/{path} is missing. TENURE_WITHOUT_SHARED=1 ignores the tests that need it"
        )
    })
}

/// The rendered charts of other projects, in the order of their names.
pub fn real_charts() -> Vec<PathBuf> {
    let files = std::fs::read_dir(shared("upstream/charts")).unwrap();
    let mut paths: Vec<PathBuf> = files.map(|file| file.unwrap().path()).collect();
    paths.sort();
    paths
}

/// For the benchmarks, which have stand-ins.
pub fn find_shared(path: &str) -> Option<PathBuf> {
    Some(repository("../shared").join(path)).filter(|path| path.exists())
}

/// The shell block that follows a heading in the docs.
pub fn documented(page: &str, heading: &str) -> String {
    let page = std::fs::read_to_string(repository(&format!("docs/{page}"))).unwrap();
    let section = page
        .split_once(&format!("# {heading}\n"))
        .unwrap_or_else(|| panic!("no heading {heading}"))
        .1;
    section
        .split_once("```sh\n")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0
        .to_owned()
}

pub fn json_lines(path: &Path) -> Vec<Value> {
    std::fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn write(directory: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

/// Objects as a stream of YAML documents, one to a line.
pub fn stream<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects
        .into_iter()
        .flat_map(|object| ["---\n".to_owned(), format!("{object}\n")])
        .collect()
}

/// The objects in a text, as Tenure reads them.
pub fn read_objects(text: &str) -> Result<Vec<Value>, String> {
    let mut objects = Vec::new();
    for document in tenure::yaml::split(text).map_err(|problem| problem.message)? {
        let found = document
            .parse()
            .and_then(|parsed| tenure::sources::objects(parsed.root));
        for manifest in found.map_err(|problem| problem.message)? {
            let mut object = serde_json::to_value(&manifest.node).unwrap();
            (object["apiVersion"], object["kind"]) =
                (json!(manifest.api_version), json!(manifest.kind_name));
            objects.push(object);
        }
    }
    Ok(objects)
}

/// How often to repeat a race or a rotation: briefly, unless `make soak` asks for the long run.
pub fn rounds(short: usize, long: usize) -> usize {
    if is_soak() { long } else { short }
}

/// Every so many of a long list of cases, unless `make soak` asks for them all.
pub fn sample<T>(cases: impl IntoIterator<Item = T>, every: usize) -> Vec<T> {
    cases.into_iter().step_by(rounds(every, 1)).collect()
}

pub fn is_soak() -> bool {
    std::env::var_os("TENURE_SOAK").is_some()
}

/// Polls until there is a value. The limit is only there to end a test that has failed.
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(
            started.elapsed() < Duration::from_mins(3),
            "gave up waiting for {what}"
        );
        // Each poll takes CPU from what it waits for, so a long wait polls less often.
        let pause = started.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(10), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Runs `work` on `count` threads that all start at the same moment.
pub fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let barrier = std::sync::Barrier::new(count);
    std::thread::scope(|scope| {
        let (barrier, work) = (&barrier, &work);
        let start = |index| {
            scope.spawn(move || {
                barrier.wait();
                work(index)
            })
        };
        (0..count)
            .map(start)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("expected a string, not {value}"))
}

pub fn merged(mut object: Value, changes: impl Into<Value>) -> Value {
    json_patch::merge(&mut object, &changes.into());
    object
}
