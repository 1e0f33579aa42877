//! Who each container of an object runs as.

use std::collections::BTreeMap;

use serde_json::Value;

use super::proof::at;

/// A pod's pointer and a container's name. The name is empty for a container that an operator adds.
type Container<'a> = (String, &'a str);

#[derive(Clone, Copy, Default)]
struct User {
    uid: Option<i64>,
    forbids_root: bool,
}

impl User {
    /// Of a pod or a container, which inherits what it doesn't set.
    fn of(owner: &Value, inherited: Self) -> Self {
        let context = &owner["securityContext"];
        Self {
            uid: context["runAsUser"].as_i64().or(inherited.uid),
            forbids_root: context["runAsNonRoot"]
                .as_bool()
                .unwrap_or(inherited.forbids_root),
        }
    }

    /// With no UID, the image decides.
    fn may_be_root(self) -> bool {
        self.uid.map_or(!self.forbids_root, |uid| uid == 0)
    }

    /// The kubelet refuses such a container.
    fn is_contradictory(self) -> bool {
        self.uid == Some(0) && self.forbids_root
    }
}

/// Whether a container could newly run as root, or could no longer start.
pub fn gets_worse(before: &Value, after: &Value) -> bool {
    let new_users = users(after);
    users(before).iter().any(|(container, old)| {
        let new = match new_users.get(container) {
            Some(new) => *new,
            None if container.1.is_empty() => User::default(),
            None => return false,
        };
        (new.may_be_root() && !old.may_be_root())
            || (new.is_contradictory() && !old.is_contradictory())
    })
}

fn users(object: &Value) -> BTreeMap<Container<'_>, User> {
    let mut found = BTreeMap::new();
    let is_bare_pod = object["kind"] == "Pod";
    collect(object, "", User::default(), is_bare_pod, &mut found);
    found
}

fn collect<'a>(
    value: &'a Value,
    pointer: &str,
    inherited: User,
    is_bare_pod: bool,
    found: &mut BTreeMap<Container<'a>, User>,
) {
    // Windows ignores UIDs.
    if at(value, "/os/name") == "windows"
        || at(value, "/nodeSelector/kubernetes.io~1os") == "windows"
    {
        return;
    }
    // An operator's `spec.containers` lists only the containers beyond its own.
    let lists_all = value["containers"].is_array() && (is_bare_pod || pointer != "/spec");
    // In a kind such as Argo's Workflow, a security context serves the containers further down.
    let pod = User::of(
        value,
        if lists_all {
            User::default()
        } else {
            inherited
        },
    );
    if value["securityContext"].is_object() && !lists_all {
        found.insert((pointer.to_owned(), ""), pod);
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        if matches!(key.as_str(), "containers" | "initContainers") {
            for container in inner.as_array().into_iter().flatten() {
                let name = container["name"].as_str().unwrap_or_default();
                found.insert((pointer.to_owned(), name), User::of(container, pod));
            }
        } else {
            collect(inner, &format!("{pointer}/{key}"), pod, is_bare_pod, found);
        }
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        collect(item, &format!("{pointer}/{index}"), pod, is_bare_pod, found);
    }
}
