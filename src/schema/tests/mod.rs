//! Checks the byte walkers against prost, on a schema with every shape of field.

mod examples;
mod properties;
mod values;

use std::{cell::RefCell, sync::LazyLock};

use bytes::Bytes;
use prost::Message;

use super::{Audience, Declared, Export, Form, Schema, Type};

mod generated {
    crate::include_schema!("every_shape");
}
use generated::every::shape::*;

const PUBLIC: Form = Form::PUBLIC;
const OWNER: Form = Form {
    audience: Audience::Owner,
    exact: false,
};
const EXACT: Form = Form {
    audience: Audience::Owner,
    exact: true,
};
const FORMS: [Form; 4] = [
    PUBLIC,
    OWNER,
    EXACT,
    Form {
        audience: Audience::Everyone,
        exact: true,
    },
];

fn type_of<T: Declared>() -> &'static Type {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(generated::schema);
    SCHEMA.named(T::NAME).unwrap()
}

fn stored(value: &impl Message) -> Bytes {
    value.encode_to_vec().into()
}

/// An export table with room for a few entries, so that both indices and inline values are used.
#[derive(Default)]
struct Table(RefCell<Vec<Export>>);

impl Table {
    fn export(&self, entry: Export) -> Option<u32> {
        let mut entries = self.0.borrow_mut();
        if !entries.contains(&entry) && entries.len() < 6 {
            entries.push(entry.clone());
        }
        entries
            .iter()
            .position(|known| *known == entry)
            .map(|index| index as u32 + 1)
    }

    fn import(&self, index: u32) -> Option<Export> {
        self.0.borrow().get(index as usize - 1).cloned()
    }

    fn wire_leaves(&self, value: &Everything, form: Form) -> Vec<Bytes> {
        let ty = type_of::<Everything>();
        let leaves = ty.split(&stored(value)).unwrap().into_iter().enumerate();
        leaves
            .map(|(leaf, bytes)| {
                ty.leaf_to_wire(leaf, &bytes, form, &mut |entry| self.export(entry))
            })
            .collect()
    }
}
