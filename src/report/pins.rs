//! What `pin` wrote into templates, or would write.

use serde_json::{Value, json};

use super::adoption::Format;
use crate::engine::Pin;
use crate::text::printable;
use crate::yaml::emit;

pub fn write(pins: &[Pin], format: Format, is_dry_run: bool) -> String {
    if format == Format::Json {
        let workloads: Value = pins.iter().map(to_json).collect();
        return emit::json(&json!({"dryRun": is_dry_run, "workloads": workloads})) + "\n";
    }
    let mut text = String::new();
    for pin in pins {
        let outcome = match (&pin.patch, is_dry_run) {
            (None, _) => "not pinned",
            (Some(_), true) => "would be pinned",
            (Some(_), false) => "pinned",
        };
        let lines = [format!("{}: {outcome}", pin.object)]
            .into_iter()
            .chain(pin.ids.iter().map(|id| format!("  {id}")))
            .chain(
                pin.problem
                    .iter()
                    .map(|problem| format!("  error: {problem}")),
            );
        for line in lines {
            text.extend([&printable(&line), "\n"]);
        }
    }
    text
}

fn to_json(pin: &Pin) -> Value {
    // The tests in a patch hold whole templates, with any secret in their variables.
    let operations = pin.patch.iter().filter_map(Value::as_array).flatten();
    let changes = operations.filter(|own| own.get("op").is_some_and(|op| op != "test"));
    json!({
        "kind": pin.object.kind().name,
        "namespace": pin.object.namespace(),
        "name": pin.object.name(),
        "pinned": pin.patch.is_some(),
        "patch": changes.collect::<Vec<_>>(),
        "problem": pin.problem,
    })
}
