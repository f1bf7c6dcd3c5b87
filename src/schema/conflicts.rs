//! Finds the changes between two versions of a schema that protobuf's rules do not cover.
//!
//! Types and methods are matched by name, and fields by number. What only one version has is never
//! a conflict.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::{
    Kind, Schema, Type,
    layout::{Field, LayoutId, Shape, Value},
};

impl Schema {
    /// The changes between two versions of a schema that keep them from playing together, each in a
    /// sentence that names the type or the field. With none, [they can](crate::Game::accept_versions).
    pub fn conflicts(&self, other: &Self) -> Vec<String> {
        let mut conflicts = BTreeSet::new();
        for ty in self.types() {
            if let Some(counterpart) = other.keyed(ty.key) {
                conflicts.extend(ty.conflicts(counterpart));
            }
        }
        for method in &self.0.methods {
            if let Ok((_, counterpart)) = other.method_named(&method.name) {
                conflicts.extend(method.request.field_conflicts(&counterpart.request));
                conflicts.extend(method.reply.field_conflicts(&counterpart.reply));
            }
        }
        conflicts.into_iter().collect()
    }
}

impl Type {
    /// As [`Schema::conflicts`], for two versions of one type.
    pub fn conflicts(&self, other: &Self) -> Vec<String> {
        let name = &self.name;
        if self.kind != other.kind {
            let [from, to] = [self.kind, other.kind].map(kind_name);
            return vec![format!("`{name}` changes from {from} to {to}")];
        }
        let mut conflicts = self.field_conflicts(other);
        if self.delivery != other.delivery {
            conflicts.push(format!("`{name}` changes its `delivery`"));
        }
        if self.is_durable != other.is_durable {
            conflicts.push(format!("`{name}` is `durable` in only one version"));
        }
        conflicts
    }

    /// The conflicts of its fields, at any depth. The names of nested messages do not count.
    fn field_conflicts(&self, other: &Self) -> Vec<String> {
        let mut conflicts = Vec::new();
        let mut pending = vec![(self.root, other.root)];
        let mut seen = FxHashSet::<(LayoutId, LayoutId)>::default();
        while let Some((own, theirs)) = pending.pop() {
            if !seen.insert((own, theirs)) {
                continue;
            }
            let counterpart = |field: &Field| other.layouts[theirs].field(field.number).ok();
            let fields = self.layouts[own].by_number();
            let shared: Vec<_> = fields
                .filter_map(|field| Some((field, counterpart(field)?)))
                .collect();
            for &(a, b) in &shared {
                if let Some(change) = forbidden_change(a, b, &shared) {
                    conflicts.push(format!("`{}` {change}", a.name));
                } else if let (Value::Message(a), Value::Message(b)) = (a.value, b.value) {
                    pending.push((a, b));
                }
            }
        }
        conflicts
    }
}

/// `shared` has both versions of each field that their message has in both.
fn forbidden_change(a: &Field, b: &Field, shared: &[(&Field, &Field)]) -> Option<String> {
    let [from, to] = [a, b].map(type_name);
    if from != to {
        return Some(format!("changes its type from {from} to {to}"));
    }
    if a.sampling != b.sampling {
        return Some("changes its `sampling`".into());
    }
    // That is what the reuse of a retired number looks like, and it would show one field's values
    // to the audience of the other.
    if a.audience != b.audience && short_name(a) != short_name(b) {
        return Some(format!(
            "shares its number with `{}`, which has another `audience`",
            b.name
        ));
    }
    // Two fields that were both set would lose one of their values.
    let (neighbour, _) = shared
        .iter()
        .find(|(c, d)| (a.slot == c.slot) != (b.slot == d.slot))?;
    Some(format!(
        "is in a oneof with `{}` in only one version",
        short_name(neighbour)
    ))
}

fn short_name(field: &Field) -> &str {
    field.name.rsplit('.').next().unwrap_or_default()
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Input => "an input",
        Kind::Component => "a component",
        Kind::Event => "an event",
    }
}

/// Two fields with the same such name can read each other's bytes. An enum is an `int32`.
fn type_name(field: &Field) -> String {
    let value = match field.value {
        Value::Int(int) => format!("{int:?}").to_lowercase(),
        Value::Real(real) if real.double => "double".into(),
        Value::Real(_) => "float".into(),
        Value::Text { utf8: true, .. } => "string".into(),
        Value::Text { .. } => "bytes".into(),
        Value::Vec3(_) => "Vec3".into(),
        Value::Quat(_) => "Quat".into(),
        Value::Entity => "Entity".into(),
        Value::Message(_) => "message".into(),
    };
    match field.shape {
        Shape::Implicit | Shape::Optional => value,
        Shape::Repeated | Shape::Packed => format!("repeated {value}"),
        Shape::Map => "map".into(),
    }
}
