//! A client of the API server that takes and gives JSON.

use std::sync::{Arc, Mutex};

use super::http::{self, Connection, Endpoint};
use super::{Value, items, text, wait_for, wait_until};

#[derive(Clone)]
pub struct Api {
    endpoint: Endpoint,
    headers: Vec<String>,
    query: &'static str,
    idle: Arc<Mutex<Vec<Connection>>>,
}

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub body: Value,
    pub warnings: String,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{}: {}", self.code, self.message());
        self.body
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    /// Whether Tenure ran out of time, or the API server did while it waited for Tenure.
    fn is_late(&self) -> bool {
        let says = |words| self.message().contains(words);
        (self.code == 503 && says("tenure/unavailable"))
            || (says("failed calling webhook") && says("deadline exceeded"))
    }

    /// Asserts that it was Tenure that refused, with this code and these words.
    #[track_caller]
    pub fn refused(self, code: u16, words: &[&str]) -> String {
        assert_eq!(self.code, code, "{self:?}");
        super::assert_contains(self.message(), &[&["tenure.dev\" denied"], words].concat());
        self.message().to_owned()
    }

    /// Asserts that it was admitted with these words in a warning.
    #[track_caller]
    pub fn warned(self, words: &[&str]) -> Value {
        let warnings = self.warnings.clone();
        let body = self.ok();
        super::assert_contains(&warnings, words);
        body
    }
}

pub fn collection(object: &Value) -> String {
    let (version, kind) = (
        text(&object["apiVersion"]),
        text(&object["kind"]).to_lowercase(),
    );
    let plural = match kind.as_str() {
        "securitycontextconstraints" => kind,
        _ if kind.ends_with("ss") => kind + "es",
        _ if kind.ends_with('y') => kind.trim_end_matches('y').to_owned() + "ies",
        _ => kind + "s",
    };
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|name| format!("/namespaces/{name}"))
        .unwrap_or_default();
    format!(
        "/{}/{version}{scope}/{plural}",
        if version == "v1" { "api" } else { "apis" }
    )
}

pub fn path(object: &Value) -> String {
    format!(
        "{}/{}",
        collection(object),
        text(&object["metadata"]["name"])
    )
}

impl Api {
    pub fn new(endpoint: Endpoint, token: &str) -> Self {
        Self {
            endpoint,
            headers: vec![format!("Authorization: Bearer {token}")],
            query: "",
            idle: Arc::default(),
        }
    }

    pub fn as_user(&self, name: &str, groups: &[&str]) -> Self {
        let mut api = self.clone();
        api.headers.push(format!("Impersonate-User: {name}"));
        api.headers.extend(
            groups
                .iter()
                .map(|group| format!("Impersonate-Group: {group}")),
        );
        api
    }

    pub fn dry(&self) -> Self {
        Self {
            query: "dryRun=All",
            ..self.clone()
        }
    }

    pub fn call(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        let headers = [
            &self.headers[..],
            &[format!("Content-Type: application/{content_type}")],
        ]
        .concat();
        let path = format!(
            "{path}{}{}",
            if path.contains('?') { "&" } else { "?" },
            self.query
        );
        let request = http::request(
            method,
            &path,
            &headers,
            if body.is_null() {
                String::new()
            } else {
                body.to_string()
            }
            .as_bytes(),
        );
        let send = |mut connection: Connection| {
            Ok::<_, std::io::Error>((connection.send(&request)?, connection))
        };
        let pooled = self.idle.lock().unwrap().pop();
        // A pooled connection may be from before a restart.
        match pooled
            .and_then(|connection| send(connection).ok())
            .map_or_else(|| send(self.endpoint.connect()?), Ok)
        {
            Err(error) => Reply {
                code: 0,
                body: super::json!({"message": error.to_string()}),
                warnings: String::new(),
            },
            Ok((response, connection)) => {
                self.idle.lock().unwrap().push(connection);
                let warnings = response
                    .headers
                    .iter()
                    .filter(|(name, _)| name == "warning");
                let warnings = warnings
                    .map(|(_, value)| value.replace("\\\"", "\"") + "\n")
                    .collect();
                Reply {
                    code: response.status,
                    body: response.json(),
                    warnings,
                }
            }
        }
    }

    pub fn read(&self, path: &str) -> Reply {
        self.call("GET", path, "json", &Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.read(path).ok()["items"]).to_vec()
    }

    #[track_caller]
    pub fn get(&self, object: &Value) -> Value {
        self.read(&path(object)).ok()
    }

    pub fn create(&self, object: &Value) -> Reply {
        self.call("POST", &collection(object), "json", object)
    }

    /// Tries again whenever time runs out. For a test that is about the verdict on a request which
    /// has to queue behind others, and not about how soon that comes.
    #[track_caller]
    pub fn create_patiently(&self, object: &Value) -> Reply {
        wait_for("a verdict", || {
            let reply = self.create(object);
            if reply.is_late() {
                eprintln!("trying again after: {}", reply.message());
                return None;
            }
            Some(reply)
        })
    }

    pub fn replace(&self, object: &Value) -> Reply {
        self.call("PUT", &path(object), "json", object)
    }

    pub fn patch(&self, object: &Value, changes: impl Into<Value>) -> Reply {
        self.patch_at(object, "", changes)
    }

    pub fn patch_at(&self, object: &Value, subresource: &str, changes: impl Into<Value>) -> Reply {
        self.call(
            "PATCH",
            &(path(object) + subresource),
            "merge-patch+json",
            &changes.into(),
        )
    }

    pub fn delete(&self, object: &Value) -> Reply {
        self.call(
            "DELETE",
            &path(object),
            "json",
            &super::json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0}),
        )
    }

    /// Creates a CRD and waits until it is served and listed.
    pub fn define(&self, crd: &Value) {
        self.create(crd).ok();
        let spec = &crd["spec"];
        self.wait_until_served(
            text(&spec["group"]),
            text(&spec["versions"][0]["name"]),
            text(&spec["names"]["plural"]),
        );
    }

    pub fn wait_until_served(&self, group: &str, version: &str, plural: &str) {
        let version = format!("/apis/{group}/{version}");
        let lists = |path: &str, key: &str, name: &str| {
            items(&self.read(path).body[key])
                .iter()
                .any(|listed| listed["name"] == name)
        };
        wait_until("the CRD", || {
            self.read(&format!("{version}/{plural}")).is_ok()
                && lists(&version, "resources", plural)
                && lists("/apis", "groups", group)
        });
    }

    /// Creates a binding and waits until the API server's authorizer knows of it.
    pub fn bind(&self, role: &str, user: &str, namespace: Option<&str>) {
        self.grant_with(user, namespace, || {
            self.create(&super::binding(role, user, namespace)).ok();
        });
    }

    /// Runs `grant`, which gives the user more rights, and waits until the authorizer knows of that.
    pub fn grant_with(&self, user: &str, namespace: Option<&str>, grant: impl FnOnce()) {
        let granted = || {
            let review = super::json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": {"namespace": namespace.unwrap_or("default")}});
            items(&self.as_user(user, &[]).create(&review).ok()["status"]["resourceRules"]).len()
        };
        let before = granted();
        grant();
        wait_until("the binding", || granted() > before);
    }
}
