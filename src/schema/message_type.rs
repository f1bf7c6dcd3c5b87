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
    /// What any client sees of an entity that it does not predict.
    pub const PUBLIC: Self = Self {
        owner: false,
        exact: false,
    };

    /// Whether this form has the fields of that audience.
    pub(super) fn admits(self, audience: Audience) -> bool {
        let narrowest = if self.owner {
            Audience::Owner
        } else {
            Audience::Everyone
        };
        audience <= narrowest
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
    /// This is the full protobuf name.
    pub name: String,
    /// This is the hash of that name, which stands for the type whatever else a schema has.
    pub key: u64,
    pub kind: Kind,
    /// This is how the type travels, if it is an event.
    pub delivery: Delivery,
    /// One client may send this many of the event a second.
    pub rate: Option<u32>,
    pub descriptor: MessageDescriptor,
    /// This is a hash of all that peers must agree on to exchange the type.
    pub(super) fingerprint: u64,
    /// These are the layouts of the whole schema.
    pub(super) layouts: Arc<Layouts>,
    pub(super) leaves: Leaves,
    /// This is the narrowest audience of any field, at any depth.
    pub(super) narrowest: Audience,
    /// Some field has a quantum, at any depth.
    pub(super) quantised: bool,
    /// This is the type's own layout among `layouts`.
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
        let options = MessageOptions::of(&descriptor);
        let fields = layouts.fields_under(root, |_| true);
        Self {
            id,
            name: descriptor.full_name().to_owned(),
            key: xxh3_64(descriptor.full_name().as_bytes()),
            kind,
            delivery: options.delivery.unwrap_or_default(),
            rate: options.rate,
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
