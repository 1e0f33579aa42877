//! A plain HTTP server on loopback, whose answers a test writes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::http::{self, Endpoint, Response};

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// With its query.
    pub path: String,
    /// Their names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// It answers one call on each connection, and ends when this is dropped.
pub struct Stub {
    pub port: u16,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Stub {
    pub fn start(mut answer: impl FnMut(&Call) -> Response + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let calls = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::downgrade(&calls);
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let Some(calls) = noted.upgrade() else { return };
                if let Some(call) = Call::read(&client) {
                    calls.lock().unwrap().push(call.clone());
                    let _ = client.write_all(&encode(&answer(&call)));
                }
            }
        });
        Self { port, calls }
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Those since the last look.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }
}

impl Drop for Stub {
    /// Wakes the thread, which then finds its list gone.
    fn drop(&mut self) {
        self.calls = Arc::default();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Call {
    fn read(client: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(client);
        let mut lines = (&mut reader).lines().map_while(Result::ok);
        let first = lines.next()?;
        let (method, path) = first.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
        let headers = lines.map_while(|line| {
            let (name, value) = line.split_once(':')?;
            Some((name.to_lowercase(), value.trim().to_owned()))
        });
        let mut call = Self {
            method: method.to_owned(),
            path: path.to_owned(),
            headers: headers.collect(),
            body: String::new(),
        };
        let length = call.header("content-length").unwrap_or("0").parse().ok()?;
        reader.take(length).read_to_string(&mut call.body).ok()?;
        Some(call)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(own, _)| own == name)?;
        Some(value)
    }

    /// What another server answers to this call. A `HEAD` is passed on as a `GET`.
    pub fn pass_to(&self, server: &Endpoint) -> Response {
        let headers: Vec<String> = (["accept", "authorization"].iter())
            .filter_map(|name| Some(format!("{name}: {}", self.header(name)?)))
            .collect();
        let request = http::request("GET", &self.path, &headers, b"");
        let mut response = server.connect().unwrap().send(&request).unwrap();
        response
            .headers
            .retain(|(name, _)| name != "transfer-encoding");
        if self.method == "HEAD" {
            response.body.clear();
        }
        response
    }
}

pub fn response(status: u16, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Response {
    let headers = headers
        .iter()
        .map(|&(name, value)| (name.into(), value.into()));
    Response {
        status,
        headers: headers.collect(),
        body: body.into(),
    }
}

/// A `content-length` that is there already stays, so that a body can be cut short.
fn encode(response: &Response) -> Vec<u8> {
    let mut lines = vec![
        format!("HTTP/1.1 {} Stub", response.status),
        "connection: close".to_owned(),
    ];
    lines.extend(
        response
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}")),
    );
    if response.header("content-length").is_none() {
        lines.push(format!("content-length: {}", response.body.len()));
    }
    [lines.join("\r\n").as_bytes(), b"\r\n\r\n", &response.body].concat()
}
