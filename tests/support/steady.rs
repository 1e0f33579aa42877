//! Steady load, for showing that something causes no failed request.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::http::Endpoint;
use super::install::{MUTATING, published_bundle};
use super::{Api, Install, Value, is_soak, json, namespace, pod, review};

/// A new CA every 12 s. A busy machine has 3 s to spread each bundle, and 5 s to renew each leaf.
pub fn quick_rotation() -> Value {
    json!({"certs": {"caLifetime": "24s", "leafLifetime": "12s", "settleTime": "3s"}})
}

/// Runs `work` while pods are created through the API server, and new TLS connections are made to
/// the Service with the published bundle. Asserts that not one of those failed.
pub fn under_load(api: &Api, tenure: &mut Install, work: impl FnOnce(&mut Install)) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    api.create(&namespace("load"));
    let (is_done, failures, port) = (
        AtomicBool::new(false),
        Mutex::new(Vec::new()),
        tenure.service.listening.port,
    );
    let pause = Duration::from_millis(if is_soak() { 10 } else { 150 });
    let probe = pod("load", "p", json!({}));
    let through_api_server = || {
        Some(api.dry().create(&probe))
            .filter(|reply| !reply.is_ok())
            .map(|reply| reply.message().to_owned())
    };
    let direct = || {
        let endpoint =
            Endpoint::trusting(port, &published_bundle(api, MUTATING), "tenure.tenure.svc");
        endpoint
            .post("/mutate", review(&probe, None).to_string().as_bytes())
            .err()
            .map(|error| error.to_string())
    };
    let clients: [&(dyn Fn() -> Option<String> + Sync); 3] =
        [&through_api_server, &through_api_server, &direct];
    std::thread::scope(|scope| {
        let _stop = Stop(&is_done);
        for client in clients {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    let failure = client();
                    failures.lock().unwrap().extend(failure);
                    // This paces the load, and waits for nothing.
                    std::thread::sleep(pause);
                }
            });
        }
        work(tenure);
    });
    assert_eq!(failures.into_inner().unwrap(), [""; 0]);
}
