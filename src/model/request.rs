//! An admission request, whichever front door it came through.

use crate::object::{Invalid, Item, Kind, List, Object, Text, view};
use crate::raw_json::RawJson;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        if self == Self::Mutate {
            "mutate"
        } else {
            "validate"
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    #[default]
    Create,
    Update,
    /// DELETE or CONNECT, which Tenure never refuses.
    Other,
}

/// The sort of webhook that the API server called, which tells what it takes the namespace's mode to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Webhook {
    /// One that fails closed: the one for `enforce`, or one that ignores the mode.
    Enforcing,
    /// One for a namespace that is `warn` or has no mode.
    Warning,
}

view! {
    pub struct User<'a> {
        pub username: Text<'a>,
        pub uid: Text<'a>,
        pub groups: List<Text<'a>>,
        pub extra: Option<RawJson<'a>>,
    }
}

impl User<'_> {
    /// The API server lets this group do anything, without asking an authorizer.
    pub fn is_superuser(&self) -> bool {
        self.groups.has("system:masters")
    }
}

#[derive(Debug, Default)]
pub struct Request<'a> {
    pub uid: Text<'a>,
    pub group: Text<'a>,
    pub kind: Text<'a>,
    pub sub_resource: Text<'a>,
    pub namespace: Text<'a>,
    pub operation: Operation,
    pub user: User<'a>,
    pub is_dry_run: bool,
    /// `None` where no API server chose one.
    pub webhook: Option<Webhook>,
    pub object: Option<Object<'a>>,
    pub old_object: Option<Object<'a>>,
}

impl<'a> Request<'a> {
    pub fn kind(&self) -> Kind<'_> {
        Kind::new(&self.group, &self.kind)
    }

    pub fn item(
        &'a self,
        object: Option<&'a Object<'a>>,
        field: &str,
    ) -> Result<Item<'a>, Invalid> {
        let object =
            object.ok_or_else(|| Invalid::new("", format!("the request has no {field}")))?;
        let item = Item::new(self.kind(), object);
        // The request for a Namespace gives that namespace's own name.
        if self.namespace.is_empty() || item.kind == Kind::NAMESPACE {
            return Ok(item);
        }
        Ok(Item {
            namespace: &self.namespace,
            ..item
        })
    }
}
