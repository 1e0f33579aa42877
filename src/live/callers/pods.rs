//! Asks the API server whose address a caller has.

use std::net::IpAddr;

use crate::k8s::Selection;
use crate::live::Cluster;
use crate::object::{Kind, List, Text, parse, view};
use crate::settings::Resource;

const LIVE: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Of two pods that list one address, the later in this order counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    Nobody,
    Tenant,
    Exempt,
}

view! {
    struct Pod<'a> {
        metadata: Placed<'a>,
        spec: Spec<'a>,
        status: Status<'a>,
    }
}

view! {
    struct Placed<'a> {
        namespace: Text<'a>,
    }
}

view! {
    struct Spec<'a> {
        node_name: Text<'a>,
        host_network: bool,
    }
}

view! {
    struct Status<'a> {
        #[serde(rename = "podIPs")]
        pod_ips: List<PodIp<'a>>,
    }
}

view! {
    struct PodIp<'a> {
        ip: Text<'a>,
    }
}

view! {
    struct EndpointSlice<'a> {
        endpoints: List<Endpoint<'a>>,
    }
}

view! {
    struct Endpoint<'a> {
        addresses: List<Text<'a>>,
    }
}

/// A selector sees only a pod's first address, so the other of a dual-stack pod takes a look at all.
pub(super) async fn holder_of(
    cluster: &Cluster,
    ip: IpAddr,
    is_second_family: bool,
) -> anyhow::Result<Holder> {
    let fields = if is_second_family {
        LIVE.to_owned()
    } else {
        format!("status.podIP={ip},{LIVE}")
    };
    let mut holder = Holder::Nobody;
    each_pod(cluster, fields, |pod| {
        if !pod
            .status
            .pod_ips
            .iter()
            .any(|own| own.ip.parse() == Ok(ip))
        {
            return;
        }
        // A pod on the host's network has its node's address, which an API server may call from too.
        if cluster.settings.is_exempt(&pod.metadata.namespace) {
            holder = Holder::Exempt;
        } else if !pod.spec.host_network {
            holder = holder.max(Holder::Tenant);
        }
    })
    .await?;
    Ok(holder)
}

/// Whether some tenant's pod is on a node, and has yet to show an address.
pub(super) async fn any_is_starting(cluster: &Cluster) -> anyhow::Result<bool> {
    let mut is_starting = false;
    each_pod(
        cluster,
        format!("status.podIP=,spec.nodeName!=,{LIVE}"),
        |pod| {
            let is_tenants =
                !cluster.settings.is_exempt(&pod.metadata.namespace) && !pod.spec.host_network;
            is_starting |= is_tenants && !pod.spec.node_name.is_empty();
        },
    )
    .await?;
    Ok(is_starting)
}

/// Whether the Service `kubernetes` leads to this address. A scoped install may not look.
pub(super) async fn is_api_server_endpoint(cluster: &Cluster, ip: IpAddr) -> anyhow::Result<bool> {
    if cluster.settings.profile.is_scoped() {
        return Ok(false);
    }
    let resource = Resource::builtin(Kind::new("discovery.k8s.io", "EndpointSlice"));
    let Some(json) = cluster.api.get(&resource, "default", "kubernetes").await? else {
        return Ok(false);
    };
    let slice: EndpointSlice = parse(&json, "")?;
    Ok(slice
        .endpoints
        .iter()
        .flat_map(|endpoint| endpoint.addresses.iter())
        .any(|listed| listed.parse() == Ok(ip)))
}

async fn each_pod(
    cluster: &Cluster,
    fields: String,
    mut each: impl FnMut(&Pod),
) -> anyhow::Result<()> {
    let everywhere = [String::new()];
    let scopes = if cluster.settings.profile.is_scoped() {
        &cluster.settings.namespaces[..]
    } else {
        &everywhere
    };
    let pods = Selection {
        fields: Some(fields),
        ..Selection::all(Resource::builtin(Kind::POD))
    };
    let mut result = Ok(());
    for scope in scopes {
        let read = |json: &str| match parse(json, "") {
            Ok(pod) => each(&pod),
            Err(invalid) => result = Err(invalid),
        };
        cluster
            .api
            .list_json(&pods.clone().within(scope), read)
            .await?;
    }
    Ok(result?)
}
