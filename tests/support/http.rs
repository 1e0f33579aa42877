//! A small blocking HTTP/1.1 client for loopback, which can also send what a proper one wouldn't.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::Value;

#[derive(Clone)]
pub struct Endpoint {
    pub port: u16,
    /// With the name that the certificate must have. `None` is plain HTTP.
    pub tls: Option<(Arc<ClientConfig>, String)>,
}

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub struct Connection(pub BufReader<Box<dyn Stream>>);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub fn client_trusting(
    pem: &[u8],
) -> rustls::ConfigBuilder<ClientConfig, rustls::client::WantsClientCert> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    let builder = ClientConfig::builder_with_provider(tenure::certs::provider());
    builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
}

impl Endpoint {
    pub fn plain(port: u16) -> Self {
        Self { port, tls: None }
    }

    pub fn trusting(port: u16, ca: &[u8], name: &str) -> Self {
        let mut config = client_trusting(ca).with_no_client_auth();
        // A resumed session would skip the certificate, and API servers never resume.
        config.resumption = rustls::client::Resumption::disabled();
        Self {
            port,
            tls: Some((Arc::new(config), name.to_owned())),
        }
    }

    pub fn connect(&self) -> io::Result<Connection> {
        self.open(TcpStream::connect(("127.0.0.1", self.port))?)
    }

    /// Connects from another address of the loopback range, as another peer would.
    pub fn connect_from(&self, source: &str) -> io::Result<Connection> {
        self.open(super::proxy::dial_from(source, self.port)?)
    }

    fn open(&self, socket: TcpStream) -> io::Result<Connection> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(90)))?;
        let stream: Box<dyn Stream> = match &self.tls {
            None => Box::new(socket),
            Some((config, name)) => {
                let session =
                    ClientConnection::new(config.clone(), name.clone().try_into().unwrap())
                        .unwrap();
                Box::new(StreamOwned::new(session, socket))
            }
        };
        Ok(Connection(BufReader::new(stream)))
    }

    pub fn get(&self, path: &str) -> io::Result<Response> {
        self.connect()?.send(&request("GET", path, &[], b""))
    }

    pub fn post(&self, path: &str, body: &[u8]) -> io::Result<Response> {
        self.connect()?.send(&post(path, body))
    }
}

pub fn request(method: &str, path: &str, headers: &[String], body: &[u8]) -> Vec<u8> {
    let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
    let head = format!(
        "{method} {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

pub fn post(path: &str, body: &[u8]) -> Vec<u8> {
    request(
        "POST",
        path,
        &["Content-Type: application/json".to_owned()],
        body,
    )
}

impl Connection {
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)?;
        self.0.get_mut().flush()
    }

    pub fn send(&mut self, request: &[u8]) -> io::Result<Response> {
        self.write(request)?;
        self.receive()
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        if self.0.read_line(&mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        line.truncate(line.trim_end().len());
        Ok(line)
    }

    pub fn receive(&mut self) -> io::Result<Response> {
        let status = self.line()?.split(' ').nth(1).unwrap().parse().unwrap();
        let mut response = Response {
            status,
            headers: Vec::new(),
            body: Vec::new(),
        };
        while let Some((name, value)) = self.line()?.split_once(':') {
            response
                .headers
                .push((name.to_lowercase(), value.trim().to_owned()));
        }
        if response.header("transfer-encoding").is_none() {
            response.body.resize(
                response
                    .header("content-length")
                    .map_or(0, |length| length.parse().unwrap()),
                0,
            );
            self.0.read_exact(&mut response.body)?;
            return Ok(response);
        }
        loop {
            let size = u64::from_str_radix(&self.line()?, 16).unwrap();
            (&mut self.0).take(size).read_to_end(&mut response.body)?;
            self.line()?;
            if size == 0 {
                return Ok(response);
            }
        }
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| self.text().into())
    }
}
