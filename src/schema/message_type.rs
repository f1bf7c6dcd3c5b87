//! One input, component or event. Its operations are in the files named after them.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use prost_reflect::MessageDescriptor;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Delivery, Kind, fingerprint,
    layout::{Layout, LayoutId, Layouts},
    leaves::Leaves,
    options::{Audience, MessageOptions},
};
use crate::ids::Entity;

/// A type's index in `Schema::types`, and so the same on peers whose fingerprints agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TypeId(pub u16);

/// Which version of a value a client gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Form {
    /// OWNER fields are included. SERVER fields never are.
    pub owner: bool,
    /// Quanta are ignored.
    pub exact: bool,
}

impl Form {
    pub(super) fn admits(self, audience: Audience) -> bool {
        audience
            <= if self.owner {
                Audience::Owner
            } else {
                Audience::Everyone
            }
    }
}

/// An entry of an export table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Export {
    Name(Bytes),
    Object(Entity),
}

/// A message that has a kind.
pub(crate) struct Type {
    pub id: TypeId,
    /// The full protobuf name.
    pub name: String,
    /// The hash of that name, which stands for the type whatever else a schema has.
    pub key: u64,
    pub kind: Kind,
    pub delivery: Delivery,
    /// The events a second that one client may send.
    pub rate: Option<u32>,
    pub descriptor: MessageDescriptor,
    pub(super) fingerprint: u64,
    pub(super) layouts: Arc<Layouts>,
    pub(super) leaves: Leaves,
    /// The narrowest audience of any field, at any depth.
    pub(super) narrowest: Audience,
    /// Whether any field has a quantum, at any depth.
    pub(super) quantised: bool,
    root: LayoutId,
}

impl Type {
    pub(super) fn new(
        id: TypeId,
        kind: Kind,
        descriptor: MessageDescriptor,
        layouts: Arc<Layouts>,
        root: LayoutId,
    ) -> Self {
        let fields = layouts.fields_under(root, |_| true);
        Self {
            id,
            name: descriptor.full_name().to_owned(),
            key: xxh3_64(descriptor.full_name().as_bytes()),
            kind,
            delivery: MessageOptions::of(&descriptor).delivery.unwrap_or_default(),
            rate: MessageOptions::of(&descriptor).rate,
            fingerprint: fingerprint::of(&descriptor),
            leaves: Leaves::new(&layouts, root),
            narrowest: fields
                .iter()
                .map(|field| field.audience)
                .max()
                .unwrap_or_default(),
            quantised: fields.iter().any(|field| field.value.is_quantised()),
            descriptor,
            layouts,
            root,
        }
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.layouts[self.root]
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Form {
    /// What any client sees of an entity that it does not predict.
    pub const PUBLIC: Self = Self {
        owner: false,
        exact: false,
    };
}
