//! The comparisons behind the simulator's checks: a frame with its replay, and a client's world
//! with its server's.

#[cfg(feature = "sim")]
mod delivery;
#[cfg(feature = "sim")]
mod sight;

use std::collections::BTreeMap;

use crate::ids::Entity;
use crate::mail::{EntityState, Value};
use crate::schema::{Audience, Form, Schema};
#[cfg(feature = "sim")]
pub(crate) use delivery::first_difference;
#[cfg(feature = "sim")]
pub(crate) use sight::Sight;

/// The first entity and field in which two runs of one frame differ.
pub(crate) fn replay_difference(
    schema: &Schema,
    first: &BTreeMap<Entity, EntityState>,
    replay: &BTreeMap<Entity, EntityState>,
) -> Option<String> {
    first.keys().chain(replay.keys()).find_map(|entity| {
        let difference = match (first.get(entity), replay.get(entity)) {
            (a, b) if a == b => return None,
            (Some(a), Some(b)) if a.parent != b.parent => {
                format!(
                    "its parent was {:?}, and in the replay {:?}",
                    a.parent, b.parent
                )
            }
            (Some(a), Some(b)) if a.pose != b.pose => {
                format!(
                    "its pose was {:?}, and in the replay {:?}",
                    a.pose.get(),
                    b.pose.get()
                )
            }
            (Some(a), Some(b)) => {
                let form = Form {
                    audience: Audience::Owner,
                    exact: true,
                };
                differing_field(
                    schema,
                    form,
                    ["the first run", "the replay"],
                    &a.components,
                    &b.components,
                )?
            }
            (Some(_), None) => "only the first run has it".into(),
            (None, _) => "only the replay has it".into(),
        };
        Some(format!("entity {entity}: {difference}"))
    })
}

/// Names the first component or field in which two entities differ, as far as `form` shows them.
fn differing_field(
    schema: &Schema,
    form: Form,
    names: [&str; 2],
    a: &[Value],
    b: &[Value],
) -> Option<String> {
    for (name, has, lacks) in [(names[0], a, b), (names[1], b, a)] {
        if let Some(only) = has
            .iter()
            .find(|value| lacks.iter().all(|other| other.key != value.key))
        {
            return Some(format!("only {name} has its `{}`", only.ty(schema).name));
        }
    }
    for (a, b) in a.iter().zip(b) {
        if a == b {
            continue;
        }
        let ty = a.ty(schema);
        let [a_leaves, b_leaves] = [a, b].map(|value| {
            ty.split(&ty.as_seen(&value.bytes, form))
                .unwrap_or_default()
        });
        if let Some(leaf) = a_leaves.iter().zip(&b_leaves).position(|(a, b)| a != b) {
            return Some(format!(
                "the field `{}.{}` differs between {} and {}",
                ty.name,
                ty.leaf_name(leaf),
                names[0],
                names[1]
            ));
        }
    }
    None
}
