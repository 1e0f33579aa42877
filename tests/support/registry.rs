//! Debian's `docker-registry` on loopback. A test that starts one carries
//! `#[cfg_attr(no_registry, ignore = "needs docker-registry")]`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::percent_decode_str;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::http::{self, Endpoint, Response};
use super::process::{Process, free_port, tool};
use super::stub::{Call, Stub, response};
use super::tarball::{Blob, digest};
use super::{Value, json, merged, text, wait_until, write};

pub const USER: &str = "reader";
pub const PASSWORD: &str = "open-sesame";
/// What the token server takes in the password's place.
pub const REFRESH_TOKEN: &str = "refresh-sesame";
/// With token auth, anyone may pull the repositories whose names start with this.
pub const PUBLIC: &str = "public/";
/// The certificate is also for this name, which only a test's proxy can lead to.
pub const PROXIED_NAME: &str = "registry.test";

const PASSWORD_IN_BCRYPT: &str = "$2b$04$4G0Q6i9l1.vEAnQ0D6.SQOeN79K9NAC1RypP.OSu7PhSASaK/GOOu";
const SERVICE: &str = "test-registry";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Auth {
    None,
    Basic,
    Token,
}

pub struct Registry {
    pub process: Process,
    pub endpoint: Endpoint,
    pub token_server: Option<Stub>,
    auth: Auth,
    authority: Arc<Authority>,
    folder: tempfile::TempDir,
}

/// An image or an index in a registry.
pub struct Pushed {
    /// With the tag `1`.
    pub reference: String,
    /// As an index would list it.
    pub descriptor: Value,
}

impl Pushed {
    pub fn digest(&self) -> &str {
        text(&self.descriptor["digest"])
    }

    pub fn by_digest(&self) -> String {
        format!("{}@{}", self.reference, self.digest())
    }
}

impl Registry {
    /// In plain HTTP.
    pub fn start(auth: Auth) -> Self {
        Self::launch(auth, false)
    }

    /// Under a CA of its own.
    pub fn start_with_tls(auth: Auth) -> Self {
        Self::launch(auth, true)
    }

    fn launch(auth: Auth, has_tls: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = |name, content: &str| write(folder.path(), name, content);
        let authority = Arc::new(Authority::new());
        let ca = authority.0.pem();
        let port = free_port();
        let mut config = json!({
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": folder.path()}},
            "http": {"addr": format!("127.0.0.1:{port}"), "relativeurls": true},
        });
        let mut token_server = None;
        match auth {
            Auth::None => {}
            Auth::Basic => {
                let path = file("htpasswd", &format!("{USER}:{PASSWORD_IN_BCRYPT}\n"));
                config["auth"] = json!({"htpasswd": {"realm": SERVICE, "path": path}});
            }
            Auth::Token => {
                let authority = authority.clone();
                let server = token_server.insert(Stub::start(move |call| authority.grant(call)));
                config["auth"] = json!({"token": {
                    "realm": format!("http://{}/token", server.host()),
                    "service": SERVICE,
                    "issuer": SERVICE,
                    "rootcertbundle": file("ca.crt", &ca),
                }});
            }
        }
        let mut endpoint = Endpoint::plain(port);
        if has_tls {
            let key = KeyPair::generate().unwrap();
            let names = ["127.0.0.1", PROXIED_NAME].map(String::from);
            let certificate = CertificateParams::new(names)
                .unwrap()
                .signed_by(&key, &authority.0)
                .unwrap();
            config["http"]["tls"] = json!({
                "certificate": file("tls.crt", &certificate.pem()),
                "key": file("tls.key", &key.serialize_pem()),
            });
            endpoint = Endpoint::trusting(port, ca.as_bytes(), PROXIED_NAME);
        }
        let config = file("config.yaml", &config.to_string());
        // It would take any `REGISTRY_` variable for a setting.
        let mut process =
            Process::spawn(tool("docker-registry").env_clear().arg("serve").arg(config));
        wait_until("the registry", || {
            assert_eq!(process.exit_code(), None, "{}", process.log());
            endpoint.get("/v2/").is_ok()
        });
        Self {
            process,
            endpoint,
            token_server,
            auth,
            authority,
            folder,
        }
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.endpoint.port)
    }

    /// In PEM.
    pub fn ca(&self) -> String {
        self.authority.0.pem()
    }

    /// Writes the `config.json` that `docker login` would. `DOCKER_CONFIG` can then name the folder.
    pub fn log_in(&self, folder: &Path) -> PathBuf {
        let config = json!({"auths": {self.host(): {"auth": login(PASSWORD)}}});
        write(folder, "config.json", config.to_string())
    }

    /// The file in which it keeps a blob or a manifest. It serves whatever is in there.
    pub fn stored(&self, digest: &str) -> PathBuf {
        let hex = digest.strip_prefix("sha256:").unwrap();
        let path = format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]);
        self.folder.path().join(path)
    }

    /// An image for `linux/amd64`. `config` has such keys as `User` and `Cmd`.
    pub fn push(&self, repository: &str, config: &Value, layers: &[Blob]) -> Pushed {
        self.push_with(repository, json!({"config": config}), layers)
    }

    /// `changes` are merged into the whole config file, so they can also set `architecture`.
    pub fn push_with(&self, repository: &str, changes: Value, layers: &[Blob]) -> Pushed {
        let diff_ids: Vec<&String> = layers.iter().map(|layer| &layer.diff_id).collect();
        let usual = json!({"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": diff_ids}});
        let config = merged(usual, changes).to_string();
        let layers: Vec<Value> = (layers.iter())
            .map(|layer| self.upload(repository, layer.media_type, &layer.bytes))
            .collect();
        let config = self.upload(
            repository,
            "application/vnd.oci.image.config.v1+json",
            config.as_bytes(),
        );
        self.push_manifest(
            repository,
            json!({"mediaType": MANIFEST, "config": config, "layers": layers}),
        )
    }

    /// Each entry is a descriptor of something in the same repository.
    pub fn push_index(&self, repository: &str, entries: &[Value]) -> Pushed {
        self.push_manifest(
            repository,
            json!({"mediaType": INDEX, "manifests": entries}),
        )
    }

    pub fn push_manifest(&self, repository: &str, mut manifest: Value) -> Pushed {
        manifest["schemaVersion"] = json!(2);
        let (media_type, body) = (text(&manifest["mediaType"]), manifest.to_string());
        let path = format!("/v2/{repository}/manifests/1");
        self.send("PUT", repository, &path, media_type, body.as_bytes());
        Pushed {
            reference: format!("{}/{repository}:1", self.host()),
            descriptor: descriptor(media_type, body.as_bytes()),
        }
    }

    /// Gives the blob's descriptor.
    pub fn upload(&self, repository: &str, media_type: &str, bytes: &[u8]) -> Value {
        let post = |method, path: &str, body| {
            self.send(method, repository, path, "application/octet-stream", body)
        };
        let descriptor = descriptor(media_type, bytes);
        let started = post("POST", &format!("/v2/{repository}/blobs/uploads/"), &[]);
        let location = started.header("location").unwrap();
        post(
            "PUT",
            &format!("{location}&digest={}", text(&descriptor["digest"])),
            bytes,
        );
        descriptor
    }

    fn send(
        &self,
        method: &str,
        repository: &str,
        path: &str,
        media_type: &str,
        body: &[u8],
    ) -> Response {
        let mut headers = vec![format!("Content-Type: {media_type}")];
        match self.auth {
            Auth::None => {}
            Auth::Basic => headers.push(format!("Authorization: Basic {}", login(PASSWORD))),
            Auth::Token => {
                let token = self.authority.token(repository, &["pull", "push"]);
                headers.push(format!("Authorization: Bearer {token}"));
            }
        }
        let request = http::request(method, path, &headers, body);
        let response = self.endpoint.connect().unwrap().send(&request).unwrap();
        assert!(
            response.status < 300,
            "{method} {path}: {}",
            response.text()
        );
        response
    }
}

/// Keeps a command from the user's logins, proxy and cache. It finds its own under `home`.
pub fn at_home<'a>(command: &'a mut Command, home: &Path) -> &'a mut Command {
    command.env_clear().env("HOME", home)
}

/// A pod that is admitted, and runs the image's own command.
pub fn pod_of(image: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "app", "namespace": "shop"},
        "spec": {"containers": [{"name": "app", "image": image}]},
    })
}

/// The user and a password, as Basic auth and Docker's config encode them.
pub fn login(password: &str) -> String {
    BASE64_STANDARD.encode(format!("{USER}:{password}"))
}

fn descriptor(media_type: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": digest(bytes), "size": bytes.len()})
}

/// Signs the registry's certificate, and its tokens.
struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "Registry CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self(CertifiedIssuer::self_signed(params, key).unwrap())
    }

    /// Like Docker Hub's, it refuses wrong credentials, and gives a token for nothing to a stranger.
    fn grant(&self, call: &Call) -> Response {
        let query = call
            .path
            .split_once('?')
            .map_or(call.body.as_str(), |(_, query)| query);
        let parameter = |name| {
            let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
            let (_, value) = pairs.find(|(own, _)| *own == name)?;
            Some(
                percent_decode_str(value)
                    .decode_utf8()
                    .unwrap()
                    .into_owned(),
            )
        };
        assert_eq!(parameter("service").as_deref(), Some(SERVICE));
        let scope = parameter("scope").unwrap();
        let repository = scope.split(':').nth(1).unwrap();
        let may_pull = match (call.header("authorization"), parameter("refresh_token")) {
            (None, None) => repository.starts_with(PUBLIC),
            (Some(basic), None) if basic == format!("Basic {}", login(PASSWORD)) => true,
            (None, Some(token)) if token == REFRESH_TOKEN => true,
            _ => return response(401, &[], ""),
        };
        let token = self.token(repository, if may_pull { &["pull"] } else { &[] });
        let key = if call.method == "POST" {
            "access_token"
        } else {
            "token"
        };
        response(200, &[], json!({key: token}).to_string())
    }

    /// <https://distribution.github.io/distribution/spec/auth/jwt/>
    fn token(&self, repository: &str, actions: &[&str]) -> String {
        let now = jiff::Timestamp::now().as_second();
        let header =
            json!({"typ": "JWT", "alg": "ES256", "x5c": [BASE64_STANDARD.encode(self.0.der())]});
        let claims = json!({
            "iss": SERVICE, "aud": SERVICE, "sub": USER, "nbf": now - 60, "iat": now, "exp": now + 600,
            "access": [{"type": "repository", "name": repository, "actions": actions}],
        });
        let signed = [header, claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let key = EcdsaKeyPair::from_pkcs8(
            &ECDSA_P256_SHA256_FIXED_SIGNING,
            self.0.key().serialized_der(),
        );
        let signature = key
            .unwrap()
            .sign(&aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes());
        format!(
            "{signed}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(signature.unwrap())
        )
    }
}
