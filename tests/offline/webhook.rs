//! The webhook's path from a review's bytes to its answer's, without the network.

use std::sync::Arc;

use tenure::engine::Offline;
use tenure::model::Phase;
use tenure::object::{Item, Kind, Object};
use tenure::server::{envelope, reply};
use tenure::settings::Settings;
use tenure::settings::{Config, Origin};
use tenure::yaml::SourceFile;

use crate::support::*;

pub struct Webhook(pub Offline);

#[derive(Debug)]
pub struct Answer {
    /// After any patch.
    pub object: Value,
    pub code: u64,
    pub message: String,
    pub warnings: String,
    /// The rules that denied it.
    pub rules: Vec<String>,
}

pub fn config(text: &str) -> Config {
    Config::parse(&SourceFile::new("tenure.yaml", text.to_owned())).unwrap()
}

pub fn settings(config_text: &str, origin: Origin) -> Arc<Settings> {
    Settings::resolve(config(config_text), origin)
}

impl Webhook {
    /// It knows the namespace `app`, and these facts.
    pub fn new(config_text: &str, facts: &[Value]) -> Self {
        let settings = settings(config_text, Origin::Standalone);
        let mut webhook = Self(Offline::new(settings, jiff::Timestamp::now));
        for fact in [app_namespace()].iter().chain(facts) {
            webhook.learn(fact);
        }
        webhook
    }

    pub fn learn(&mut self, fact: &Value) {
        let kind = Kind::of(text(&fact["apiVersion"]), text(&fact["kind"]));
        let json = fact.to_string();
        let object = Object::parse(kind, &json).unwrap();
        self.0.add(Item::new(kind, &object)).unwrap();
    }

    pub fn plain() -> Self {
        Self::new("", &[])
    }

    pub fn call(&self, phase: Phase, review: &Value) -> Answer {
        let body = review.to_string();
        let request = envelope::parse(body.as_bytes()).unwrap();
        let answer: Value = serde_json::from_slice(&reply::encode(
            &request.uid,
            phase,
            &self.0.decide(phase, &request),
        ))
        .unwrap();
        let response = &answer["response"];
        Answer {
            object: patched(&review["request"]["object"], response),
            code: response["status"]["code"].as_u64().unwrap_or(200),
            message: response["status"]["message"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
            warnings: items(&response["warnings"])
                .iter()
                .map(|warning| text(warning).to_owned() + "\n")
                .collect(),
            rules: response["auditAnnotations"]["denied"]
                .as_str()
                .into_iter()
                .flat_map(|rules| rules.split(','))
                .map(str::to_owned)
                .collect(),
        }
    }

    /// Both phases, as an API server runs them.
    pub fn send(&self, mut review: Value) -> Answer {
        let mutated = self.call(Phase::Mutate, &review);
        if mutated.code != 200 {
            return mutated;
        }
        review["request"]["object"] = mutated.object;
        let validated = self.call(Phase::Validate, &review);
        Answer {
            warnings: mutated.warnings + &validated.warnings,
            ..validated
        }
    }

    pub fn create(&self, object: &Value) -> Answer {
        self.send(review(object, None))
    }

    pub fn update(&self, old: &Value, new: &Value) -> Answer {
        self.send(review(new, Some(old)))
    }

    pub fn validate(&self, object: &Value) -> Answer {
        self.call(Phase::Validate, &review(object, None))
    }
}

impl Answer {
    #[track_caller]
    pub fn admitted(self) -> Value {
        assert_eq!(self.code, 200, "{}", self.message);
        self.object
    }

    #[track_caller]
    pub fn silently_admitted(self) -> Value {
        assert_eq!(self.warnings, "");
        self.admitted()
    }

    #[track_caller]
    pub fn warned(self, words: &[&str]) -> Value {
        assert_contains(&self.warnings, words);
        self.admitted()
    }

    /// Asserts that exactly these rules denied it, and gives the message.
    #[track_caller]
    pub fn denied(self, rules: &[&str]) -> String {
        assert_eq!(self.rules, rules, "{self:#?}");
        self.message
    }
}

pub fn with_request(review: Value, changes: impl Into<Value>) -> Value {
    merged(review, json!({"request": changes.into()}))
}
