//! Clients that stop halfway. Tests start in the order of their names, so this one's wait for the real
//! timeout overlaps with the others' work.

use std::io::Read;

use crate::server::padded;
use crate::support::http::Endpoint;
use crate::support::server::Standalone;
use crate::support::*;

#[test]
fn slow_clients_are_dropped() {
    let tenure = Standalone::start("", &[]);
    let request = http::post("/validate", &padded(100));
    let (mut silent, mut in_headers, mut in_body) = (
        Endpoint::plain(tenure.server.port).connect().unwrap(),
        tenure.https.connect().unwrap(),
        tenure.https.connect().unwrap(),
    );
    in_headers.write(&request[..20]).unwrap();
    in_body.write(&request[..request.len() - 1]).unwrap();
    assert_contains(
        &in_body.receive().unwrap().text(),
        &["\"allowed\":false", "didn't arrive within 10 s"],
    );
    assert_eq!(
        in_headers.receive().unwrap_err().kind(),
        std::io::ErrorKind::UnexpectedEof
    );
    assert_eq!(silent.0.read(&mut [0]).unwrap(), 0);
}
