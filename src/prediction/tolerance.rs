//! Whether a prediction is near enough to the truth to need no rollback.

use crate::mail::{EntityState, Value};
use crate::schema::{Audience, Form, Schema};

/// How far two states may be apart and still count as one.
#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    pub position: f32,
    pub degrees: f32,
}

impl Tolerance {
    /// Components agree if they look the same to the client's `audience`, so a field's quantum is its tolerance.
    pub fn agree(
        self,
        schema: &Schema,
        audience: Audience,
        a: &EntityState,
        b: &EntityState,
    ) -> bool {
        let form = Form {
            audience,
            exact: false,
        };
        let alike = |(a, b): (&Value, &Value)| {
            if a == b {
                return true;
            }
            a.key == b.key
                && a.ty(schema).as_seen(&a.bytes, form) == a.ty(schema).as_seen(&b.bytes, form)
        };
        a.traits == b.traits
            && a.parent == b.parent
            && a.pose.get().distance(b.pose.get()) <= self.position
            && a.pose.get().angle(b.pose.get()).to_degrees() <= self.degrees
            && a.components.len() == b.components.len()
            && a.components.iter().zip(&b.components).all(alike)
    }
}
