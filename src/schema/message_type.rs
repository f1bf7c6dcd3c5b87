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
    /// The narrowest audience whose fields are included. It is never `Server`.
    pub audience: Audience,
    /// Quanta are ignored.
    pub exact: bool,
}

impl Form {
    /// What any client sees of an entity that it does not predict.
    pub const PUBLIC: Self = Self {
        audience: Audience::Everyone,
        exact: false,
    };

    /// Whether this form has the fields of that audience.
    #[inline]
    pub fn admits(self, audience: Audience) -> bool {
        audience <= self.audience
    }
}

/// An entry of an export table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Export {
    Name(Bytes),
    Object(Entity),
}

/// A message that has a kind, or is a method's request or reply.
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
    /// A client that predicts an entity predicts this component of it.
    pub is_predicted: bool,
    /// A server remembers it for lag compensation.
    pub is_rewound: bool,
    /// The event waits for a player who is loading or has dropped.
    pub is_durable: bool,
    /// Some field is drawn between its values.
    pub is_interpolated: bool,
    /// Some field is for the owner's group, at any depth.
    pub has_group_fields: bool,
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
    pub(super) root: LayoutId,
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
            is_predicted: options.predicted.unwrap_or(true),
            is_rewound: options.rewound.unwrap_or(false),
            is_durable: options.durable.unwrap_or(false),
            is_interpolated: fields.iter().any(|field| field.way.is_some()),
            has_group_fields: fields.iter().any(|field| field.audience == Audience::Group),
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
