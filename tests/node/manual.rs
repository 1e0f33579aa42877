//! What the manual shows is what a new user gets.

use std::fs;
use std::os::unix::fs::symlink;

use crate::harness::{BUSYBOX, Node, eventually, pod_of, require, shared_node};
use crate::support::*;

/// The images that the manual names, and what a node has in their place.
const IMAGES: [(&str, &str); 4] = [
    (
        "registry.example.com/tenure",
        "localhost/tenure,image.tag=current",
    ),
    ("busybox:1.37", BUSYBOX),
    ("nginx:1.28", "localhost/nginx:1"),
    ("redis:7", "localhost/redis:1"),
];

fn read_with_local_images(path: &str) -> String {
    let text = fs::read_to_string(repository(path)).unwrap();
    IMAGES
        .iter()
        .fold(text, |text, (public, local)| text.replace(public, local))
}

/// A command in a `console` block, and the output that is shown under it.
struct Step {
    command: String,
    shown: String,
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    for rest in page.split("```console").skip(1) {
        let block = rest.split("```").next().unwrap().replace("\\\n", "");
        for step in block.split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            steps.push(Step {
                command: command.to_owned(),
                shown: shown.to_owned(),
            });
        }
    }
    steps
}

/// Whether the output has the shown lines in their order. Spacing doesn't count, and `...` stands for anything.
fn has_shown(output: &str, shown: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let output = squeeze(output);
    let mut rest = output.as_str();
    for part in shown.lines().flat_map(|line| line.split("...")) {
        match rest.split_once(&squeeze(part)) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

#[test]
fn the_first_hour_goes_as_the_page_shows() {
    let clone = tempfile::tempdir().unwrap();
    symlink(repository("charts"), clone.path().join("charts")).unwrap();
    for path in ["docs/examples/web.yaml", "docs/examples/cache.yaml"] {
        write(clone.path(), path, read_with_local_images(path));
    }
    let steps = steps(&read_with_local_images("docs/first-hour.md"));
    assert!(!steps.is_empty());
    let node = Node::boot();

    for Step { command, shown } in steps {
        let directory = clone.path().display();
        let output = node.shell(&format!("cd '{directory}'; exec 2>&1; {command}"));
        println!("$ {command}\n{}", output.stdout);

        let is_refused = shown.starts_with("Error");
        assert!(
            output.code == i32::from(is_refused) && has_shown(&output.stdout, &shown),
            "`{command}` exited with {}, and the page shows:\n{shown}\n{}",
            output.code,
            node.describe()
        );
    }
}

#[test]
fn pods_crash_with_the_messages_that_troubleshooting_quotes() {
    let page = fs::read_to_string(repository("docs/troubleshooting.md")).unwrap();
    let node = shared_node();
    let home = "crashes";
    node.create_namespace(home);
    let grant = spec(json!({
        "namespace": home,
        "podSelector": {"matchLabels": {"user": "image"}},
        "allow": {"unset": ["runAsUser"]},
    }));
    let grant = merged(object("tenure.dev/v1alpha1", "Grant", "", home), grant);
    node.api.create(&grant).ok();
    let keeps_user = json!({"user": "image"});
    let cases = [
        ("named", "touch /home/app/file", "Permission denied"),
        ("named", "whoami", "unknown uid"),
        ("named", "chown 999 /tmp", "Operation not permitted"),
        ("users", "", "has runAsNonRoot and image will run as root"),
        ("named", "", "image has non-numeric user"),
    ];

    for (index, (image, script, message)) in cases.into_iter().enumerate() {
        let image = format!("localhost/{image}:1");
        let container = json!({"name": "app", "image": image, "command": ["sh", "-c", script]});
        let mut pod = pod_of(home, &format!("case-{index}"), &[container]);
        if script.is_empty() {
            pod = merged(pod, labels(keeps_user.clone()));
            eventually("Tenure to see the Grant", || {
                let annotations = &node.api.dry().create(&pod).ok()["metadata"]["annotations"];
                require(annotations["tenure.dev/grant"] == home, annotations)
            });
        }
        node.api.create(&pod).ok();

        eventually(message, || {
            let seen = node.log(&pod, "app") + &node.api.get(&pod)["status"].to_string();
            require(seen.contains(message), seen)
        });
        assert_contains(&page, &[message]);
    }
    node.api.delete(&grant).ok();
    node.api.delete(&namespace(home)).ok();
}
