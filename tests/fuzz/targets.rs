//! What must hold for any bytes. The fuzzers and the tests of their findings both run these.

use std::sync::{Arc, LazyLock};

use serde_json::Value;
use tenure::engine::Offline;
use tenure::model::Phase;
use tenure::server::{envelope, reply};
use tenure::settings::{Config, Origin, Settings};
use tenure::yaml::SourceFile;

fn both_platforms(origin: Origin) -> [Arc<Settings>; 2] {
    let wide = "strip: [fsGroup, runAsUser, seLinuxOptions]\ntenancy: {capsule: true, hncRoot: t}";
    let config = |text: &str| Config::parse(&SourceFile::new("config", text.to_owned())).unwrap();
    [wide, "platform: openshift"].map(|text| Settings::resolve(config(text), origin))
}

static CONFIGS: LazyLock<[Arc<Settings>; 2]> = LazyLock::new(|| both_platforms(Origin::Files));
static CLUSTERS: LazyLock<[Offline; 2]> = LazyLock::new(|| {
    both_platforms(Origin::Standalone).map(|settings| Offline::new(settings, jiff::Timestamp::now))
});

/// Nothing panics, the answer is JSON, and its patch applies.
pub fn review(bytes: &[u8]) {
    let Ok(request) = envelope::parse(bytes) else {
        envelope::salvage_uid(bytes);
        return;
    };
    for (cluster, phase) in CLUSTERS
        .iter()
        .flat_map(|cluster| [(cluster, Phase::Mutate), (cluster, Phase::Validate)])
    {
        let decision = cluster.decide(phase, &request);
        let answer: Value =
            serde_json::from_slice(&reply::encode(&request.uid, phase, &decision)).unwrap();
        assert_eq!(answer["response"]["allowed"], decision.is_allowed());
        let operations = decision.patch.operations();
        if let (false, Ok(mut review)) = (
            operations.is_empty(),
            serde_json::from_slice::<Value>(bytes),
        ) {
            json_patch::patch(&mut review["request"]["object"], operations).unwrap();
        }
    }
}

/// Nothing panics, a fix adds only what it is meant to, and a second fix changes nothing.
pub fn manifest(bytes: &[u8]) {
    let fix = |source| tenure::cli::check_and_fix(source, CONFIGS[0].clone());
    let source = SourceFile::decode("-", bytes);
    let before = source.text.clone();
    if let Some(after) = fix(source) {
        assert!(adds_only_safeguards(&before, &after));
        assert_eq!(fix(SourceFile::new("-", after)), None);
    }
}

/// Whether `after` is `before` less some text, but for the words, numbers and punctuation that `fix` writes.
fn adds_only_safeguards(before: &str, after: &str) -> bool {
    let words = [
        "securityContext",
        "runAsNonRoot",
        "true",
        "supplementalGroups",
    ];
    let rest = words
        .into_iter()
        .fold(after.to_owned(), |text, word| text.replace(word, ""));
    let may_be_added = |byte: &u8| byte.is_ascii_digit() || b"{}[]\":,- \t\r\n".contains(byte);
    let mut remaining = before.bytes();
    rest.bytes()
        .filter(|byte| !may_be_added(byte))
        .all(|byte| remaining.any(|kept| kept == byte))
}
