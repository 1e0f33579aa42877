//! Ports that only a capable process may open.

use super::pod::AdmittedContainer;
use super::process::{Bounding, Process};
use crate::model::image::Image;
use crate::model::{Class, Example, Finding, Input, Rule};

const FIRST_OPEN_PORT: i64 = 1024;
/// `NET_BIND_SERVICE`, in a set of capabilities.
const BIND_BIT: u64 = 1 << 10;
const SYSCTL: &str = "net.ipv4.ip_unprivileged_port_start";

pub const LOW_PORT: &Rule = &Rule {
    id: "start/low-port",
    class: Class::Start,
    what: "On OpenShift, a port below 1024 in a container that can't open one (warning)",
    why: "CRI-O keeps those ports for processes with `NET_BIND_SERVICE`. containerd 2 opens them \
          to all, so the same pod works elsewhere.",
    fix: "Listen on a higher port, and have the Service map the low one to it. Or set the pod's \
          sysctl `net.ipv4.ip_unprivileged_port_start`.",
    example: Example {
        input: Input::Command("check --stock -"),
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Pod",
            "  metadata: {name: web}",
            "  spec:",
            "-   containers: [{name: app, image: app, ports: [{containerPort: 80}]}]",
            "+   containers: [{name: app, image: app, ports: [{containerPort: 8080}]}]",
        ],
    },
    upstream: None,
};

/// False only if an object has no port that [`check`] could warn of.
pub(super) fn may_be_in(json: &str) -> bool {
    json.split("\"containerPort\"").skip(1).any(|rest| {
        let mut numbers = rest.split(|c: char| !c.is_ascii_digit());
        let port = numbers.find(|digits| !digits.is_empty());
        port.is_some_and(|port| port.parse().is_ok_and(|port: i64| port < FIRST_OPEN_PORT))
    })
}

pub(super) fn check(container: AdmittedContainer, image: Option<&Image>) -> Option<Finding> {
    if !container.pod.is_on_openshift {
        return None;
    }
    let mut sysctls = container.pod.context().sysctls.iter();
    let first_open = sysctls
        .find(|sysctl| sysctl.name.replace('/', ".") == SYSCTL)
        .and_then(|sysctl| sysctl.value.parse().ok())
        .unwrap_or(FIRST_OPEN_PORT);
    let ports = container.spec.ports.iter().map(|port| port.container_port);
    let (index, port) = ports
        .enumerate()
        .find(|(_, port)| (1..first_open).contains(port))?;
    // With the capability in reach, root has it, and so has a program with that file capability.
    let reason = if Bounding::of(container).has("NET_BIND_SERVICE") {
        if Process::of(container, image)?.uid == 0 || has_binding_program(image?) {
            return None;
        }
        "NET_BIND_SERVICE goes only to root and to programs with that file capability, of which \
         the image has none, so"
    } else {
        "without NET_BIND_SERVICE"
    };
    let message = format!(
        "{} has the port {port}, but {reason} it can't listen below {first_open} on OpenShift",
        container.title()
    );
    let help = format!(
        "listen on a port from {first_open} up, or set the pod's sysctl {SYSCTL} to \"{port}\""
    );
    let pointer = container.pointer(&format!("ports/{index}/containerPort"));
    let finding = Finding::warning(LOW_PORT, pointer, message).help(help);
    Some(finding.about(Some(&container.spec.name), "ports", &port.to_string()))
}

/// Any of them may be the one that a script comes to run.
fn has_binding_program(image: &Image) -> bool {
    let mut pending = vec![&image.root];
    while let Some(entry) = pending.pop() {
        if (entry.capabilities()).is_some_and(|set| set.permitted & BIND_BIT != 0) {
            return true;
        }
        pending.extend(entry.children().map(|(_, child)| child));
    }
    false
}
