//! `tenure owners`, on files.

use crate::support::process::tenure;
use crate::support::*;

#[test]
fn owners_lists_the_keys_in_files_by_rule() {
    let input = stream(&[
        claim("app", "first", "c1"),
        claim("other", "second", "c1"),
        tapms_tenant("red", &["x1", "x2\u{1b}[2J"]),
    ]);
    let owners = |words: &str| tenure(&format!("owners --facts - {words}"), &input);
    assert_contains(
        &owners("").exits(1).stdout,
        &[
            "ownership/hive-claimed-cluster\n  c1  ClusterClaim app/first  (duplicate)\n  c1  ClusterClaim other/second  (duplicate)\n",
            "ownership/tapms-xname\n  x1 ",
            "x2\\u{1b}[2j",
        ],
    );
    let keys =
        |words: &str| owners(&format!("--format json {words}")).exits(0).json()["keys"].take();
    // The rule folds its keys to lower case.
    assert_eq!(keys("X1")[0]["object"]["name"], "red");
    assert_eq!(keys("C1"), json!([]));
    assert_eq!(items(&keys("--rule ownership/tapms-xname")).len(), 2);
    assert_contains(
        &owners("--rule xname").exits(2).stderr,
        &["no ownership rule"],
    );
    tenure("owners --facts -", "kind: [").exits(2);
}

#[test]
fn a_range_that_two_namespaces_share_is_marked_and_fails_nothing() {
    let range = annotations(json!({"openshift.io/sa.scc.uid-range": "1000650000/10000"}));
    let sharing = ["app", "other"].map(|name| merged(namespace(name), range.clone()));
    assert_contains(
        &tenure("owners --facts -", stream(&sharing)).exits(0).stdout,
        &[
            "(duplicate)",
            "only a warning under tenancy/namespace-range",
        ],
    );
}
