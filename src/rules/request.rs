//! The rules about a request that gets no verdict on its object.

use crate::model::{Class, Example, Finding, Input, Rule};
use crate::settings::Resource;
use crate::text::quote;

pub(super) const RULES: &[&Rule] = &[ALREADY_EXISTS, UNAVAILABLE];

const ALREADY_EXISTS: &Rule = &Rule {
    id: "tenure/already-exists",
    class: Class::AlreadyExists,
    what: "The creation of an object that exists, which reserves nothing",
    why: "The API server would refuse it anyway, and keys that were reserved for it would be \
          withheld from others meanwhile.",
    fix: "Update the object, as `kubectl apply` does, or choose another name.",
    example: Example {
        input: Input::Object,
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            "  metadata: {name: shop}",
            "  ---",
            "  apiVersion: v1",
            "  kind: Namespace",
            "- metadata: {name: shop}",
            "+ metadata: {name: shop-test}",
        ],
    },
    upstream: None,
};

pub const UNAVAILABLE: &Rule = &Rule {
    id: "tenure/unavailable",
    class: Class::Unavailable,
    what: "A request that can't be judged just now, and should be retried",
    why: "Tenure is overloaded, didn't get the whole request, or can't get an answer from the \
          API server in time. It doesn't guess.",
    fix: "Retry. If it lasts, look in Tenure's log for the cause.",
    example: Example {
        input: Input::Situation,
        config: &[],
        diff: &[
            "- a review whose body breaks off",
            "+ the same review, sent again in full",
        ],
    },
    upstream: None,
};

/// For a creation that the API server would refuse anyway, in its words, which scripts look for.
pub fn already_exists(resource: &Resource, name: &str) -> Finding {
    Finding::error(
        ALREADY_EXISTS,
        "",
        format!("{resource} {} already exists", quote(name)),
    )
}
