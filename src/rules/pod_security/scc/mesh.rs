//! The containers that Istio and Linkerd inject.
//!
//! A mesh redirects all of a pod's traffic to its proxy, except what comes from the proxy's UID.
//! If the proxy and the app were given one UID, the app's traffic would skip the mesh, or the
//! proxy's would loop. So these containers' UIDs are never stripped. The name allows nothing.

use super::{Place, Subject};

/// The UID that Istio uses in a namespace without a range. In one with a range it takes the last.
pub const ISTIO_UID: i64 = 1337;

/// <https://github.com/istio/istio/blob/master/manifests/charts/istio-control/istio-discovery/files/injection-template.yaml>
const ISTIO: [&str; 3] = ["istio-proxy", "istio-init", "istio-validation"];

/// <https://github.com/linkerd/linkerd2/tree/main/charts/partials/templates>
const LINKERD: [&str; 4] = [
    "linkerd-proxy",
    "linkerd-init",
    "linkerd-network-validator",
    "linkerd-debug",
];

/// What to do about a refused UID of a mesh.
pub const FIX: &str = "have this UID allowed, as the mesh knows its own traffic by it";

pub fn is_istio(container: &str) -> bool {
    ISTIO.contains(&container)
}

fn is_mesh(container: &str) -> bool {
    is_istio(container) || LINKERD.contains(&container)
}

/// Whether the `runAsUser` at a place is a mesh's. The pod's is if no other container inherits it.
pub fn owns_uid_at(pod: &Subject, place: Place) -> bool {
    match pod.container(place) {
        Some(container) => is_mesh(&container.name),
        None => pod.is_pod_uid_only_for(|container| is_mesh(&container.name)),
    }
}
