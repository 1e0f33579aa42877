//! An object together with its kind and namespace.

use super::{Kind, Metadata, Object, ObjectRef};

/// An object, with what it may not say of itself: lists leave out the kind, and files the namespace.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub kind: Kind<'a>,
    pub namespace: &'a str,
    pub object: &'a Object<'a>,
}

impl<'a> Item<'a> {
    pub fn new(kind: Kind<'a>, object: &'a Object<'a>) -> Self {
        let namespace = if kind == Kind::NAMESPACE {
            ""
        } else {
            &object.meta().namespace
        };
        Self {
            kind,
            namespace,
            object,
        }
    }

    pub fn meta(self) -> &'a Metadata<'a> {
        self.object.meta()
    }

    pub fn reference(self) -> ObjectRef {
        ObjectRef::new(self.kind, self.namespace, self.meta().display_name())
    }

    /// Whether this is a ReplicaSet or ReplicationController that something else manages.
    pub fn is_managed_replica_set(self) -> bool {
        [Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER].contains(&self.kind)
            && self.meta().controller().is_some()
    }
}
