//! Reads Flux's Kustomizations, and makes their changes to a kustomization as Flux does.
//!
//! Flux edits the kustomization in `spec.path`, and doesn't wrap it: its namespace and its prefix
//! replace those of the file. See `GenerateManifest` in fluxcd/pkg's `kustomize_generator.go`.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::object::Kind;
use crate::sources::kustomize::FLUX_GROUP;
use crate::sources::kustomize::syntax::entry;
use crate::yaml::{self, List, Node};

pub const KIND: Kind = Kind::new(FLUX_GROUP, "Kustomization");
/// How each of its `apiVersion`s starts. The group alone is also in the labels of all that Flux applies.
const VERSIONS: &str = "kustomize.toolkit.fluxcd.io/v1";
/// The source that `flux bootstrap` makes for the repository that it syncs.
const OWN_SOURCE: &str = "flux-system";
/// The fields of `spec` that change what is built.
const CHANGES: [&str; 10] = [
    "commonMetadata",
    "components",
    "ignoreMissingComponents",
    "images",
    "namePrefix",
    "nameSuffix",
    "patches",
    "patchesJson6902",
    "patchesStrategicMerge",
    "targetNamespace",
];

/// One of Flux's Kustomizations.
pub struct Spec {
    /// The whole object, which tells it from any other.
    pub json: String,
    pub name: String,
    /// From the top of its source.
    pub path: String,
    /// Whether its source is known to be the repository that it stands in.
    pub has_own_source: bool,
    pub changes: Map<String, Value>,
}

impl Spec {
    /// Those in some YAML. What can't be read is reported when it is judged.
    pub fn all_in(text: &str) -> Vec<Self> {
        if !text.contains(VERSIONS) {
            return Vec::new();
        }
        let documents = yaml::split(text).unwrap_or_default().into_iter();
        // A large List can be parsed only one item at a time.
        let items = |document| List::cut(document).map_or(vec![document], |list| list.items);
        documents
            .flat_map(items)
            .filter(|document| document.text.contains(VERSIONS))
            .filter_map(|document| crate::sources::objects(document.parse().ok()?.root).ok())
            .flatten()
            .filter(|manifest| manifest.kind() == KIND)
            .filter_map(|manifest| Self::read(&manifest.node))
            .collect()
    }

    fn read(object: &Node) -> Option<Self> {
        let spec = object.get("spec")?;
        let source = spec.get("sourceRef").and_then(|source| source.text("name"));
        let changes = serde_json::to_value(spec.with_only(&CHANGES)).ok()?;
        let mut changes = changes.as_object()?.clone();
        changes.retain(|_, value| !value.is_null() && *value != "");
        let path = spec.text("path").map_or("", |path| path);
        Some(Self {
            json: object.to_json(),
            name: object.get("metadata")?.text("name")?.to_string(),
            path: path.trim_start_matches('/').to_owned(),
            has_own_source: source.is_some_and(|name| name == OWN_SOURCE),
            changes,
        })
    }
}

/// Makes a Kustomization's `changes` to the kustomization of `folder`.
pub fn apply(changes: &Value, folder: &Path, kustomization: &mut Map<String, Value>) {
    for (from, to) in [
        ("targetNamespace", "namespace"),
        ("namePrefix", "namePrefix"),
        ("nameSuffix", "nameSuffix"),
    ] {
        if let Some(value) = changes.get(from) {
            *entry(kustomization, to) = value.clone();
        }
    }
    let listed = |key: &str| changes[key].as_array().into_iter().flatten();
    let mut append = |key, item| list(kustomization, key, |items| items.push(item));
    for patch in listed("patches") {
        let patch = json!({"patch": patch["patch"], "target": patch["target"]});
        append("patches", patch);
    }
    for component in listed("components") {
        let exists = component.as_str().is_some_and(|c| folder.join(c).exists());
        if exists || changes["ignoreMissingComponents"] != true {
            append("components", component.clone());
        }
    }
    for patch in listed("patchesStrategicMerge") {
        append("patchesStrategicMerge", patch.to_string().into());
    }
    for patch in listed("patchesJson6902") {
        let patch = json!({"patch": patch["patch"].to_string(), "target": patch["target"]});
        append("patchesJson6902", patch);
    }
    // Flux sets these after the build, and on no template. Transformers come last in a build.
    for (key, kind) in [
        ("labels", "LabelTransformer"),
        ("annotations", "AnnotationsTransformer"),
    ] {
        if let Some(pairs) = changes["commonMetadata"].get(key) {
            let settings = json!({
                "apiVersion": "builtin", "kind": kind, "metadata": {"name": "flux-common-metadata"},
                key: pairs, "fieldSpecs": [{"path": format!("metadata/{key}"), "create": true}],
            });
            append("transformers", settings.to_string().into());
        }
    }
    for image in listed("images").filter_map(Value::as_object) {
        list(kustomization, "images", |images| set_image(images, image));
    }
}

fn list(fields: &mut Map<String, Value>, key: &str, change: impl FnOnce(&mut Vec<Value>)) {
    let value = entry(fields, key);
    if value.is_null() {
        *value = json!([]);
    }
    // Kustomize refuses anything else.
    if let Value::Array(items) = value {
        change(items);
    }
}

fn set_image(images: &mut Vec<Value>, image: &Map<String, Value>) {
    let mut known = images.iter_mut().filter_map(Value::as_object_mut);
    let Some(known) = known.find(|known| known.get("name") == image.get("name")) else {
        images.push(image.clone().into());
        return;
    };
    // A tag and a digest both pick the version, so either replaces both.
    if image.contains_key("newTag") || image.contains_key("digest") {
        known.retain(|key, _| key != "newTag" && key != "digest");
    }
    known.extend(image.clone());
}
