//! The components with `option (greenroom.predicted) = false`, within the states of an entity.

use crate::mail::{EntityState, Value};
use crate::message;
use crate::schema::Schema;

fn unpredicted<'a>(schema: &'a Schema, state: &'a EntityState) -> impl Iterator<Item = &'a Value> {
    state
        .components
        .iter()
        .filter(|value| !value.ty(schema).is_predicted)
}

/// Whether two states have the same of them.
pub(super) fn agree(schema: &Schema, a: &EntityState, b: &EntityState) -> bool {
    unpredicted(schema, a).eq(unpredicted(schema, b))
}

/// Gives `to` those of `from`, and no others.
pub(super) fn copy(schema: &Schema, from: &EntityState, to: &mut EntityState) {
    to.components.retain(|value| value.ty(schema).is_predicted);
    for value in unpredicted(schema, from) {
        message::put(&mut to.components, value.clone());
    }
}
