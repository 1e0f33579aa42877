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
