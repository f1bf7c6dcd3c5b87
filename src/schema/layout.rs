//! What the byte walkers need to know about each message, read once from its descriptor.

use std::{ops::Index, sync::Arc};

use prost_reflect::{FieldDescriptor, Kind as Proto, MessageDescriptor, Syntax};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    blend::Way,
    malformed::Result,
    numbers::{Int, Real},
    options::{Audience, ENTITY, FieldOptions, MAP_VALUE, QUAT, Sampling, VEC3, oneof_of},
    rotation::Grid,
};

/// How deep messages may nest, counting a map's entries as messages. prost decodes 100 levels.
const MAX_DEPTH: usize = 64;

/// The depth of a message within one at `depth`.
pub(super) fn deeper(depth: usize) -> Result<usize> {
    if depth < MAX_DEPTH {
        Ok(depth + 1)
    } else {
        Err("is nested more than 64 levels deep".into())
    }
}

/// The type of one value of a field.
#[derive(Clone, Copy)]
pub(super) enum Value {
    Int(Int),
    Real(Real),
    /// A string or bytes.
    Text {
        /// This is true for a string, and false for bytes.
        utf8: bool,
        /// The value may travel as an index into the export table.
        exported: bool,
    },
    Vec3(Real),
    /// A rotation, with the grid that it is rounded to if it has a quantum.
    Quat(Option<Grid>),
    Entity,
    Message(LayoutId),
}

impl Value {
    pub fn is_quantised(self) -> bool {
        match self {
            Self::Real(real) | Self::Vec3(real) => real.step.is_some(),
            Self::Quat(grid) => grid.is_some(),
            _ => false,
        }
    }
}

/// How many values a field has, and how prost writes them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// One value, left out when it is the default.
    Implicit,
    /// One value or none.
    Optional,
    /// A record for each value.
    Repeated,
    /// One record for all values.
    Packed,
    /// A record for each entry, sorted by key. An entry is a message of two implicit fields.
    Map,
}

impl Shape {
    pub fn of(field: &FieldDescriptor) -> Self {
        if field.parent_message().is_map_entry() {
            Self::Implicit
        } else if field.is_map() {
            Self::Map
        } else if field.is_list() {
            if is_packed(field) {
                Self::Packed
            } else {
                Self::Repeated
            }
        } else if field.supports_presence() {
            Self::Optional
        } else {
            Self::Implicit
        }
    }

    pub fn is_singular(self) -> bool {
        matches!(self, Self::Implicit | Self::Optional)
    }
}

/// Whether prost packs this list. The rule is prost-build's own, which decides the stored bytes.
fn is_packed(field: &FieldDescriptor) -> bool {
    let options = field.field_descriptor_proto().options.as_ref();
    let declared = options.and_then(|options| options.packed);
    let is_number = !matches!(
        field.kind(),
        Proto::String | Proto::Bytes | Proto::Message(_)
    );
    let is_proto3 = field.parent_file().syntax() == Syntax::Proto3;
    is_number && declared.unwrap_or(is_proto3)
}

/// One field of a message, with its options.
#[derive(Clone)]
pub(super) struct Field {
    /// This is the full protobuf name.
    pub name: Arc<str>,
    pub number: u32,
    /// prost writes fields in the order of this: their own number, or the lowest of their oneof. A
    /// slot holds one field at a time.
    pub slot: u32,
    /// The field is a member of a declared oneof. A proto3 `optional` does not count.
    pub in_oneof: bool,
    /// This is the type of each value. For a map, it is the message of an entry.
    pub value: Value,
    pub shape: Shape,
    pub audience: Audience,
    pub sampling: Sampling,
    /// This is how the field is drawn between two values, unless it jumps.
    pub way: Option<Way>,
}

/// The fields of one message.
#[derive(Default)]
pub(super) struct Layout {
    /// This is the message's full protobuf name.
    pub name: Arc<str>,
    /// The fields are in the order in which prost writes them.
    pub fields: Vec<Field>,
    /// This finds a field by its number, and is sorted by that.
    by_number: Vec<FieldIndex>,
}

/// Where in `Layout::fields` the field with a number is.
struct FieldIndex {
    number: u32,
    index: usize,
}

impl Layout {
    pub fn field(&self, number: u32) -> Result<&Field> {
        match self
            .by_number
            .binary_search_by_key(&number, |entry| entry.number)
        {
            Ok(found) => Ok(&self.fields[self.by_number[found].index]),
            Err(_) => Err("has a field that the schema does not declare".into()),
        }
    }

    /// The fields in the order of their numbers.
    pub fn by_number(&self) -> impl Iterator<Item = &Field> {
        self.by_number.iter().map(|entry| &self.fields[entry.index])
    }
}

/// A layout's index in its `Layouts`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LayoutId(usize);

impl LayoutId {
    /// A message with no fields.
    pub const EMPTY: Self = Self(0);
}

/// The layouts of a schema. They refer to each other by id, as messages can be recursive.
pub(super) struct Layouts {
    /// A `LayoutId` indexes this. The first is `LayoutId::EMPTY`.
    layouts: Vec<Layout>,
    /// This has every message that has been added, by its full name.
    by_name: FxHashMap<String, LayoutId>,
}

impl Layouts {
    pub fn new() -> Self {
        Self {
            layouts: vec![Layout::default()],
            by_name: FxHashMap::default(),
        }
    }

    /// Adds a message and all those in it.
    pub fn add(&mut self, message: &MessageDescriptor) -> LayoutId {
        self.add_with(message, FieldOptions::of)
    }

    /// Like `add`, with `options` saying what options each of the message's own fields has.
    fn add_with(
        &mut self,
        message: &MessageDescriptor,
        options: impl Fn(&FieldDescriptor) -> FieldOptions,
    ) -> LayoutId {
        if let Some(&id) = self.by_name.get(message.full_name()) {
            return id;
        }
        // The id is taken before the fields are read, so that a recursive message finds it.
        let id = LayoutId(self.layouts.len());
        self.by_name.insert(message.full_name().to_owned(), id);
        self.layouts.push(Layout::default());

        let mut fields: Vec<_> = message
            .fields()
            .map(|field| self.field(&field, options(&field)))
            .collect();
        fields.sort_by_key(|field| (field.slot, field.number));
        let mut by_number = Vec::with_capacity(fields.len());
        for (index, field) in fields.iter().enumerate() {
            by_number.push(FieldIndex {
                number: field.number,
                index,
            });
        }
        by_number.sort_unstable_by_key(|entry| entry.number);
        self.layouts[id.0] = Layout {
            name: message.full_name().into(),
            fields,
            by_number,
        };
        id
    }

    fn field(&mut self, field: &FieldDescriptor, options: FieldOptions) -> Field {
        let lowest_of_oneof =
            oneof_of(field).and_then(|oneof| oneof.fields().map(|member| member.number()).min());
        Field {
            name: field.full_name().into(),
            number: field.number(),
            slot: lowest_of_oneof.unwrap_or(field.number()),
            in_oneof: lowest_of_oneof.is_some(),
            value: self.value(field, options),
            shape: Shape::of(field),
            audience: options.audience.unwrap_or_default(),
            sampling: options.sampling.unwrap_or_default(),
            way: Way::of(options),
        }
    }

    fn value(&mut self, field: &FieldDescriptor, options: FieldOptions) -> Value {
        let FieldOptions {
            quantum, exported, ..
        } = options;
        match field.kind() {
            Proto::Bool => Value::Int(Int::Bool),
            Proto::Int32 | Proto::Enum(_) => Value::Int(Int::Int32),
            Proto::Int64 => Value::Int(Int::Int64),
            Proto::Uint32 => Value::Int(Int::Uint32),
            Proto::Uint64 => Value::Int(Int::Uint64),
            Proto::Sint32 => Value::Int(Int::Sint32),
            Proto::Sint64 => Value::Int(Int::Sint64),
            Proto::Fixed32 => Value::Int(Int::Fixed32),
            Proto::Fixed64 => Value::Int(Int::Fixed64),
            Proto::Sfixed32 => Value::Int(Int::Sfixed32),
            Proto::Sfixed64 => Value::Int(Int::Sfixed64),
            Proto::Float => Value::Real(Real {
                double: false,
                step: quantum,
            }),
            Proto::Double => Value::Real(Real {
                double: true,
                step: quantum,
            }),
            Proto::String => Value::Text {
                utf8: true,
                exported,
            },
            Proto::Bytes => Value::Text {
                utf8: false,
                exported,
            },
            Proto::Message(entry) if field.is_map() => {
                // A map's `quantum` and `exported` apply to its values, and not to its keys.
                let of_values = FieldOptions {
                    quantum,
                    exported,
                    ..FieldOptions::default()
                };
                let options = |part: &FieldDescriptor| {
                    if part.number() == MAP_VALUE {
                        of_values
                    } else {
                        FieldOptions::default()
                    }
                };
                Value::Message(self.add_with(&entry, options))
            }
            Proto::Message(message) => match message.full_name() {
                VEC3 => Value::Vec3(Real {
                    double: false,
                    step: quantum,
                }),
                QUAT => Value::Quat(quantum.map(Grid::within_degrees)),
                ENTITY => Value::Entity,
                _ => Value::Message(self.add(&message)),
            },
        }
    }

    /// The fields at any depth under `root`, leaving out those that `keep` refuses and all that is
    /// under them.
    pub fn fields_under(&self, root: LayoutId, keep: impl Fn(&Field) -> bool) -> Vec<&Field> {
        let mut fields = Vec::new();
        let mut pending = vec![root];
        let mut seen = FxHashSet::from_iter([root]);
        while let Some(id) = pending.pop() {
            for field in self[id].fields.iter().filter(|field| keep(field)) {
                fields.push(field);
                if let Value::Message(nested) = field.value
                    && seen.insert(nested)
                {
                    pending.push(nested);
                }
            }
        }
        fields
    }
}

impl Index<LayoutId> for Layouts {
    type Output = Layout;

    fn index(&self, id: LayoutId) -> &Layout {
        &self.layouts[id.0]
    }
}
