//! A first install.

use crate::harness::{Node, Release, first_uid, uid_pod};
use crate::support::json;

#[test]
fn tenure_serves_as_soon_as_helm_returns() {
    let node = Node::boot();
    node.install(Release::Current, &json!({}));

    let shop = node.create_namespace("shop");

    assert_eq!(node.run_pod(&uid_pod("shop", "first")), first_uid(&shop));
}
