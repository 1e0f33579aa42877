//! Rotation, recovery and rollouts, under steady load.

use tenure::certs::Certificate;

use crate::control_plane;
use crate::support::install::{MUTATING, VALIDATING, decode, published_bundle};
use crate::support::steady::{quick_rotation, under_load};
use crate::support::*;

fn stored(api: &Api, tenure: &Install, key: &str) -> Vec<u8> {
    decode(&api.read(&api::path(&tenure.secret())).body["data"][key])
}

fn wait_for_new_ca(api: &Api, tenure: &Install, old: &[u8]) {
    wait_until("a new CA to settle", || {
        let ca = stored(api, tenure, "ca.crt");
        !ca.is_empty() && ca != old && published_bundle(api, VALIDATING) == ca
    });
}

/// Waits until one CA has signed two leaves, and gives that CA.
fn wait_for_renewed_leaf(api: &Api, tenure: &Install) -> Vec<u8> {
    let read = || api.get(&tenure.secret())["data"].take();
    let mut last = read();
    wait_for("a leaf to be renewed between CAs", || {
        let before = std::mem::replace(&mut last, read());
        let is_renewed = last["ca.crt"] == before["ca.crt"] && last["tls.crt"] != before["tls.crt"];
        is_renewed.then(|| decode(&last["ca.crt"]))
    })
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn no_request_fails_across_ca_rotations() {
    let plane = control_plane!();
    let (mut tenure, api) = (Install::running(&plane, quick_rotation(), 3), &plane.api);
    under_load(api, &mut tenure, |tenure| {
        for _ in 0..rounds(1, 20) {
            let ca = wait_for_renewed_leaf(api, tenure);
            wait_for_new_ca(api, tenure, &ca);
        }
    });
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn no_request_fails_in_a_rolling_restart_or_when_the_secret_is_wiped() {
    let plane = control_plane!();
    let config = json!({"shutdownDelay": "3s", "certs": {"settleTime": "2s"}});
    let (mut tenure, api) = (Install::running(&plane, config, 3), &plane.api);
    let secret = tenure.secret();
    under_load(api, &mut tenure, |tenure| {
        for _ in 0..3 {
            tenure.start(1);
            // As in a cluster, the Service goes on sending to a pod for a moment after the signal.
            tenure.replicas[0].process.signal("TERM");
            wait_until("readiness to fail", || !tenure.replicas[0].is_ready());
            assert_eq!(tenure.remove(0).process.wait(), 0);
        }
        let backup = json!({"data": api.get(&secret)["data"]});
        // `None` deletes it, and the last is an old backup.
        let damages = [
            None,
            Some(json!({"data": null})),
            Some(json!({"stringData": {"tls.key": "corrupt"}})),
            Some(backup),
        ];
        for damage in damages {
            let old = stored(api, tenure, "ca.crt");
            damage
                .map_or_else(
                    || api.delete(&secret),
                    |changes| api.patch(&secret, changes),
                )
                .ok();
            wait_for_new_ca(api, tenure, &old);
        }
    });
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn the_others_finish_a_rotation_whichever_step_a_replica_is_killed_at() {
    let plane = control_plane!();
    let (mut tenure, api) = (Install::running(&plane, quick_rotation(), 3), &plane.api);
    // The short run takes the first two.
    let steps = [
        "IntroduceCa",
        "SwitchCa",
        "RenewLeaf",
        "published the CA bundle",
        "StartWait",
        "DropRetired",
    ];
    for &step in &steps[..rounds(2, steps.len())] {
        let times = |tenure: &Install| {
            tenure
                .replicas
                .iter()
                .map(|replica| replica.process.log().matches(step).count())
                .collect::<Vec<_>>()
        };
        let old = stored(api, &tenure, "ca.crt");
        let before = times(&tenure);
        let actor = wait_for(step, || {
            times(&tenure)
                .iter()
                .zip(&before)
                .position(|(now, before)| now > before)
        });
        drop(tenure.remove(actor));
        // What was on its way to the killed replica is lost, but nothing after that.
        tenure.wait_until_called();
        under_load(api, &mut tenure, |tenure| {
            wait_for_new_ca(api, tenure, &old)
        });
        tenure.start(1);
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn replicas_agree_on_one_ca_and_recover_from_a_wiped_bundle_and_a_restarted_api_server() {
    let mut plane = control_plane!();
    let (tenure, api) = (Install::running(&plane, json!({}), 3), plane.api.clone());
    let ca = stored(&api, &tenure, "ca.crt");
    assert_eq!(
        (
            Certificate::all_in(&ca).unwrap().len(),
            published_bundle(&api, VALIDATING)
        ),
        (1, ca.clone())
    );
    assert_eq!(
        tenure
            .replicas
            .iter()
            .filter(|replica| replica.process.log().contains("wrote a new CA"))
            .count(),
        1
    );

    let wipe_and_wait = || {
        let patch = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
        for configuration in [MUTATING, VALIDATING] {
            api.call("PATCH", configuration, "json-patch+json", &patch)
                .ok();
            wait_until("the bundle", || published_bundle(&api, configuration) == ca);
        }
        tenure.wait_until_called();
    };
    let home = api.create(&namespace("shop")).ok();
    wipe_and_wait();
    plane.restart_api_server();
    wipe_and_wait();

    // Only a watch can tell a replica of this. The API server may be a wipe behind at first.
    wait_until("the label to be admitted", || {
        api.patch(&home, tenant("retail")).is_ok()
    });
    let probe = review(&pod("shop", "p", json!({})), None);
    for index in 0..3 {
        wait_until("the watch to recover", || {
            let response = tenure
                .endpoint(index)
                .post("/mutate", probe.to_string().as_bytes())
                .unwrap()
                .json();
            patched(&probe["request"]["object"], &response["response"])["metadata"]["labels"]["tenure.dev/tenant"]
                == "retail"
        });
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn after_everything_has_expired_a_restart_recovers() {
    let plane = control_plane!();
    let config = json!({"certs": {"caLifetime": "8s", "leafLifetime": "4s", "settleTime": "1s"}});
    let (mut tenure, api) = (Install::running(&plane, config, 1), &plane.api);
    tenure.stop();
    let cas = Certificate::all_in(&published_bundle(api, VALIDATING)).unwrap();
    wait_until("every CA to expire", || {
        cas.iter().all(|ca| ca.expires < tenure::k8s::now())
    });
    tenure.start(3);
    tenure.wait_until_called();
}
