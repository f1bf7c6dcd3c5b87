//! An entity's components, each kept as a Rust value, as protobuf bytes, or as both.
//!
//! A game writes values and the network brings bytes. Each is made from the other when it is first
//! asked for, and is kept until the next write.

use std::{any::Any, fmt, panic::AssertUnwindSafe, sync::OnceLock};

use bytes::Bytes;

use crate::mail::Value;
use crate::message::MessageType;
use crate::prefetch::prefetch;
use crate::schema::Component;

/// A component as a Rust value, whatever its type.
trait Typed: Any + Send + Sync {
    fn encode(&self, out: &mut Vec<u8>);
    fn alias(&self) -> &TypedCell;
}

type TypedCell = OnceLock<Box<dyn Typed>>;

struct Decoded<T> {
    value: T,
    /// An earlier value. An update works on it, and so allocates only for what differs.
    spare: Option<Box<T>>,
    /// The same message as another Rust type, for a program that includes a schema twice.
    alias: TypedCell,
}

impl<T: Component> Decoded<T> {
    fn boxed(value: T) -> Box<dyn Typed> {
        Box::new(Self {
            value,
            spare: None,
            alias: OnceLock::new(),
        })
    }
}

impl<T: Component> Typed for Decoded<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.value.encode_raw(out);
    }

    fn alias(&self) -> &TypedCell {
        &self.alias
    }
}

/// One component of one entity. It has `bytes`, `typed` or both.
pub(crate) struct Stored {
    /// Its type.
    pub key: MessageType,
    /// The index of that type in the schema.
    pub ty: u32,
    /// It has been written since the last capture.
    pub is_edited: bool,
    /// The frame of its last change.
    pub frame: u64,
    bytes: OnceLock<Bytes>,
    /// A value is replaced whole, so a panic leaves none half written.
    typed: AssertUnwindSafe<TypedCell>,
}

impl Stored {
    fn new(value: Value, frame: u64) -> Self {
        Self {
            key: value.message_type(),
            ty: value.r#type,
            is_edited: false,
            frame,
            bytes: value.bytes.into(),
            typed: AssertUnwindSafe::default(),
        }
    }

    /// The value. It is `None` only if `T` has the type's name and not its fields.
    #[inline]
    pub fn get<T: Component>(&self) -> Option<&T> {
        let mut cell = &*self.typed;
        loop {
            let typed = match cell.get() {
                Some(typed) => typed,
                None => self.decode_into::<T>(cell)?,
            };
            let any: &dyn Any = &**typed;
            if let Some(decoded) = any.downcast_ref::<Decoded<T>>() {
                return Some(&decoded.value);
            }
            cell = typed.alias();
        }
    }

    #[cold]
    #[expect(clippy::borrowed_box, reason = "it is what the cell lends")]
    fn decode_into<'a, T: Component>(&self, cell: &'a TypedCell) -> Option<&'a Box<dyn Typed>> {
        let value = T::decode(self.bytes().clone()).ok()?;
        Some(cell.get_or_init(|| Decoded::boxed(value)))
    }

    /// A copy of the value.
    #[inline]
    pub fn copy<T: Component>(&self) -> Option<T> {
        match T::SHORTCUTS {
            Some(shortcuts) => self.get().map(shortcuts.clone),
            None => T::decode(self.bytes().clone()).ok(),
        }
    }

    #[inline]
    fn decoded_mut<T: Component>(&mut self) -> Option<&mut Decoded<T>> {
        let any: &mut dyn Any = &mut **self.typed.get_mut()?;
        any.downcast_mut()
    }

    /// As [`copy`](Self::copy), but made from the spare if there is one.
    #[inline]
    pub fn draft<T: Component>(&mut self) -> Option<T> {
        if let Some(shortcuts) = T::SHORTCUTS
            && let Some(decoded) = self.decoded_mut::<T>()
            && let Some(mut spare) = decoded.spare.take()
        {
            (shortcuts.copy)(&mut spare, &decoded.value);
            return Some(*spare);
        }
        self.copy()
    }

    /// Keeps a value for the next [`draft`](Self::draft), if its type has anything to allocate.
    #[inline]
    pub fn keep_spare<T: Component>(&mut self, spare: T) {
        if std::mem::needs_drop::<T>()
            && let Some(decoded) = self.decoded_mut()
        {
            decoded.spare = Some(Box::new(spare));
        }
    }

    /// Puts in a value that has been checked. Returns the old one, if that was kept as a `T`.
    #[inline]
    pub fn replace<T: Component>(&mut self, value: T, frame: u64) -> Option<T> {
        self.is_edited = true;
        self.frame = frame;
        self.bytes.take();
        if let Some(decoded) = self.decoded_mut() {
            decoded.alias.take();
            return Some(std::mem::replace(&mut decoded.value, value));
        }
        *self.typed = Decoded::boxed(value).into();
        None
    }

    /// As [`replace`](Self::replace), for a value that is encoded.
    pub fn replace_encoded(&mut self, value: Value, frame: u64) {
        *self = Self {
            is_edited: true,
            ..Self::new(value, frame)
        };
    }

    pub fn bytes(&self) -> &Bytes {
        self.bytes.get_or_init(|| {
            let mut bytes = Vec::new();
            if let Some(typed) = self.typed.get() {
                typed.encode(&mut bytes);
            }
            bytes.into()
        })
    }

    /// Appends its [`bytes`](Self::bytes), and does not keep them.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        if let Some(bytes) = self.bytes.get() {
            out.extend_from_slice(bytes);
        } else if let Some(typed) = self.typed.get() {
            typed.encode(out);
        }
    }

    pub fn to_value(&self) -> Value {
        Value {
            r#type: self.ty,
            key: self.key.0,
            bytes: self.bytes().clone(),
        }
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_value().fmt(f)
    }
}

/// An entity's components, in the order of their names.
#[derive(Debug, Default)]
pub(crate) struct Components(Vec<Stored>);

impl Components {
    pub fn iter(&self) -> impl Iterator<Item = &Stored> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Stored> {
        self.0.iter_mut()
    }

    #[inline]
    pub fn find(&self, key: MessageType) -> Option<&Stored> {
        self.0.iter().find(|stored| stored.key == key)
    }

    #[inline]
    pub fn find_mut(&mut self, key: MessageType) -> Option<&mut Stored> {
        self.0.iter_mut().find(|stored| stored.key == key)
    }

    /// Asks for the list of them.
    #[inline]
    pub fn prefetch_list(&self) {
        prefetch(&self.0[..]);
    }

    /// Asks for the values of those that have been written.
    #[inline]
    pub fn prefetch_edited(&self) {
        for stored in self.iter().filter(|stored| stored.is_edited) {
            if let Some(typed) = stored.typed.get() {
                prefetch(&**typed);
            }
        }
    }

    pub fn to_values(&self) -> Vec<Value> {
        self.iter().map(Stored::to_value).collect()
    }

    /// Whether these values are of the types that it has.
    pub fn has_types_of(&self, values: &[Value]) -> bool {
        let types = self.iter().map(|stored| stored.ty);
        types.eq(values.iter().map(|value| value.r#type))
    }

    /// Adds a component of a type that it lacks.
    pub fn add(&mut self, value: Value, frame: u64) {
        let at = self.0.partition_point(|stored| stored.ty < value.r#type);
        self.0.reserve_exact(1);
        self.0.insert(at, Stored::new(value, frame));
    }

    pub fn remove(&mut self, key: MessageType) {
        self.0.retain(|stored| stored.key != key);
    }

    /// Makes `values` its components. One that has that value already stays decoded.
    pub fn assign(&mut self, values: Vec<Value>, frame: u64) {
        self.0
            .retain(|stored| values.iter().any(|value| value.r#type == stored.ty));
        self.0.reserve_exact(values.len() - self.0.len());
        for value in values {
            match self.find_mut(value.message_type()) {
                Some(stored) if *stored.bytes() == value.bytes => {}
                Some(stored) => *stored = Stored::new(value, frame),
                None => self.add(value, frame),
            }
        }
    }
}
