//! The pure rotation step, driven by replicas that take turns at random on a fake clock.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use tenure::certs::Certificate;
use tenure::certs::rotation::{Change, Rotation, State, Step};

const START: Duration = Duration::from_hours(500_000);
/// How far behind a replica's leaf, or an API server's bundle, may be: a little under `settleTime`.
const LAG: Duration = Duration::from_millis(950);

fn rotation() -> Rotation {
    let config =
        crate::webhook::config("certs: {caLifetime: 15s, leafLifetime: 6s, settleTime: 1s}");
    Rotation {
        settings: config.certs.clone(),
        names: vec!["tenure.tenure.svc".to_owned()],
    }
}

/// A value, and those before it that someone may still be using.
struct Lagging<T>(VecDeque<(Duration, T)>);

impl<T: PartialEq> Lagging<T> {
    fn set(&mut self, now: Duration, value: T) {
        if self.0.back().is_none_or(|(_, last)| *last != value) {
            self.0.push_back((now, value));
        }
    }

    fn latest(&self) -> &T {
        &self.0.back().unwrap().1
    }

    fn in_use(&mut self, now: Duration) -> impl Iterator<Item = &T> {
        while self
            .0
            .get(1)
            .is_some_and(|(replaced, _)| *replaced + LAG < now)
        {
            self.0.pop_front();
        }
        self.0.iter().map(|(_, value)| value)
    }
}

#[test]
fn every_leaf_that_may_be_served_is_trusted_by_every_bundle_that_may_be_in_use() {
    let rotation = rotation();
    let trusted = |state: &State| state.trusted().cloned().collect::<Vec<Certificate>>();
    let (mut switches, mut recoveries) = (0, 0);
    let seeds = crate::support::rounds(6, 60);
    for seed in (0..).take(seeds) {
        let (mut rng, mut now) = (Rng::with_seed(seed), START);
        let mut state = rotation.recover(None, Vec::new(), now).unwrap();
        let mut bundles = [(); 2].map(|()| Lagging([(now, trusted(&state))].into()));
        let mut leaves = Lagging([(now, state.leaf.certificate.clone())].into());
        for _ in 0..600 {
            now += Duration::from_millis(rng.u64(..250));
            let behind = bundles
                .iter()
                .position(|bundle| *bundle.latest() != trusted(&state));
            match rotation.next_step(&state, behind.is_none(), now) {
                Step::Publish => bundles[behind.unwrap()].set(now, trusted(&state)),
                Step::Change(change) => {
                    assert_ne!(change, Change::StartOver, "seed {seed}: the CA ran out");
                    switches += usize::from(change == Change::SwitchCa);
                    state = rotation.apply(state, change, now).unwrap();
                }
                // Someone deletes the Secret.
                Step::WaitUntil(_) if rng.u8(..100) == 0 => {
                    state = rotation
                        .recover(Some(state), bundles[0].latest().clone(), now)
                        .unwrap();
                    recoveries += 1;
                }
                Step::WaitUntil(time) => assert!(time > now),
            }
            assert!(state.leaf.certificate.expires <= state.ca.certificate.expires);
            leaves.set(now, state.leaf.certificate.clone());
            for leaf in leaves.in_use(now) {
                for bundle in bundles.iter_mut().flat_map(|bundle| bundle.in_use(now)) {
                    assert!(
                        leaf.expires > now && bundle.iter().any(|ca| leaf.is_signed_by(ca)),
                        "seed {seed} at {:?}",
                        now.checked_sub(START)
                    );
                }
            }
        }
    }
    assert!(
        switches > 7 * seeds && recoveries > 2 * seeds,
        "{switches} switches, {recoveries} recoveries"
    );
}

#[test]
fn a_wiped_bundle_restarts_the_wait_and_expiry_skips_it() {
    let (rotation, at) = (rotation(), |seconds| START + Duration::from_secs(seconds));
    let mut state = rotation.recover(None, Vec::new(), START).unwrap();
    for change in [Change::RenewLeaf, Change::IntroduceCa, Change::StartWait] {
        state = rotation.apply(state, change, at(8)).unwrap();
    }
    assert_eq!(
        rotation.next_step(&state, true, at(9)),
        Step::Change(Change::SwitchCa)
    );
    assert_eq!(
        rotation.next_step(&state, false, at(9)),
        Step::Change(Change::RestartWait)
    );
    assert_eq!(
        rotation.next_step(&state, false, at(15)),
        Step::Change(Change::SwitchCa)
    );
    assert_eq!(
        rotation.next_step(&state, false, at(100)),
        Step::Change(Change::StartOver)
    );
}

#[test]
fn keys_are_p256() {
    let state = rotation().recover(None, Vec::new(), START).unwrap();
    for pair in [state.ca, state.leaf] {
        assert!(
            rcgen::KeyPair::from_pem(pair.key_pem())
                .unwrap()
                .is_compatible(&rcgen::PKCS_ECDSA_P256_SHA256)
        );
    }
}
