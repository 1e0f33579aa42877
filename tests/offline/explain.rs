//! What `tenure explain` says with no cluster.

use crate::support::*;

#[test]
fn every_rule_is_listed_and_explained() {
    let listed = tenure("explain --format json", "").exits(0).json();
    assert_eq!(
        items(&listed["rules"]).len(),
        tenure::rules::catalog::documented().count()
    );
    assert_contains(
        &tenure("explain rules", "").exits(0).stdout,
        &["\nscc/hostPID ", "\ngrant/expiring "],
    );
    for name in ["scc/hostPID", "[scc/hostPID]", "hostpid"] {
        let doc = tenure(&format!("explain {name}"), "").exits(0).stdout;
        assert_contains(
            &doc,
            &[
                "scc/hostPID\n",
                "It can read the command lines",
                "Fix: ",
                "- spec: {hostPID: true}",
            ],
        );
    }
    let configured = tenure("explain ownership/my-hosts --format json", "")
        .exits(0)
        .json();
    assert_eq!(
        configured["id"],
        tenure::rules::catalog::doc_of("ownership/my-hosts").id
    );
    for name in ["scc/hostPIDs", "tenancy/nothing", "nothing"] {
        assert_contains(
            &tenure(&format!("explain {name}"), "").exits(2).stderr,
            &["there is no rule"],
        );
    }
}

#[test]
fn sccs_are_listed_in_their_order_and_shown_as_the_config_would_take_them() {
    let listed = tenure("explain sccs", "").exits(0);
    assert_contains(&listed.stderr, &["no cluster was read"]);
    let names: Vec<&str> = listed
        .stdout
        .lines()
        .skip(1)
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert_eq!(
        (names.len(), names[0], names[12]),
        (13, "anyuid", "privileged")
    );
    for name in names {
        let shown = read_objects(&tenure(&format!("explain sccs/{name}"), "").exits(0).stdout)
            .unwrap()
            .remove(0);
        let config = crate::webhook::config(&json!({"sccs": [shown]}).to_string());
        let both: Vec<_> = config
            .sccs
            .iter()
            .filter(|scc| &*scc.name == name)
            .collect();
        assert_eq!(
            (both[0].score, both[0].to_object()),
            (both[1].score, both[1].to_object())
        );
    }
    assert_contains(
        &tenure("explain scc/nonroot-v2", "").exits(0).stdout,
        &["type: MustRunAsNonRoot"],
    );
}
