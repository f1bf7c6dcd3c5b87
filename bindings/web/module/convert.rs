//! Between the bridge's plain values and the library's checked ones.

use std::time::Duration;

use greenroom::{
    AnyMessage, Blueprint, Entity, Error, MessageType, Pose, Prediction, Reason, Result, Schema,
    Uuid,
};

use crate::bridge::{self, Failure, Value};

pub fn failure(cause: &str, text: impl ToString) -> Failure {
    Failure {
        cause: cause.into(),
        text: text.to_string(),
        code: None,
    }
}

pub fn failure_of(error: Error) -> Failure {
    let cause = match error {
        Error::Limit { .. } => "Limit",
        Error::NotAllowed(_) => "NotAllowed",
        Error::NotFound(_) => "NotFound",
        Error::Refused(_) | Error::RefusedWith { .. } => "Refused",
        _ => "Invalid",
    };
    failure(cause, error)
}

pub fn ending(reason: &Reason) -> Failure {
    failure(&format!("{:?}", reason.cause()), reason.text())
}

/// A negative time is none, and one that is too long for a clock is a year.
pub fn duration(millis: f64) -> Duration {
    Duration::from_secs_f64(if millis > 0.0 {
        (millis / 1e3).min(3e7)
    } else {
        0.0
    })
}

pub fn point(floats: &[f32]) -> Result<[f32; 3]> {
    let wrong = |_| Error::Invalid("a position has three numbers".into());
    floats.try_into().map_err(wrong)
}

pub fn pose(floats: &[f32]) -> Result<Pose> {
    match *floats {
        [x, y, z, qx, qy, qz, qw] => Pose::new([x, y, z], [qx, qy, qz, qw]),
        _ => Err(Error::Invalid(
            "a pose has a position of three numbers and a rotation of four".into(),
        )),
    }
}

pub fn floats_of(pose: Pose) -> [f32; 7] {
    let [x, y, z] = pose.position();
    let [qx, qy, qz, qw] = pose.rotation();
    [x, y, z, qx, qy, qz, qw]
}

pub fn uuid(text: &str) -> Result<Uuid> {
    let wrong = |_| Error::Invalid(format!("{text:.64?} is not a UUID"));
    text.parse().map_err(wrong)
}

pub fn message_type(schema: &Schema, name: &str) -> Result<MessageType> {
    schema.find(name).ok_or_else(|| {
        Error::Invalid(format!(
            "`{name}` is no input, component or event of the game; is its file among `files`?"
        ))
    })
}

pub fn message(schema: &Schema, value: Value) -> Result<AnyMessage> {
    let ty = message_type(schema, &value.r#type)?;
    Ok(AnyMessage::new(ty, value.bytes))
}

pub fn blueprint(schema: &Schema, wanted: bridge::Blueprint) -> Result<Blueprint> {
    let mut made = if wanted.pose.is_empty() {
        Blueprint::new()
    } else {
        Blueprint::at(pose(&wanted.pose)?)
    };
    if let Some(prefab) = &wanted.prefab {
        made = made.prefab(uuid(prefab)?);
    }
    for component in wanted.components {
        made = made.with_any(message(schema, component)?);
    }
    if let Some(parent) = wanted.parent {
        made = made.child_of(Entity::from_bits(parent));
    }
    if let Some(player) = wanted.predicted_by {
        made = made.predicted_by(player);
    }
    if let Some(hertz) = wanted.update_frequency {
        made = made.update_frequency(hertz);
    }
    if let Some(name) = &wanted.prediction {
        made = made.prediction(prediction(name)?);
    }
    type Setter = fn(Blueprint, bool) -> Blueprint;
    let flags: [(Option<bool>, Setter); 6] = [
        (wanted.replicates, Blueprint::replicates),
        (wanted.replicates_movement, Blueprint::replicates_movement),
        (wanted.always_relevant, Blueprint::always_relevant),
        (wanted.load_on_client, Blueprint::load_on_client),
        (wanted.owner_writes, Blueprint::owner_writes),
        (wanted.outlasts_owner, Blueprint::outlasts_owner),
    ];
    for (flag, set) in flags {
        if let Some(on) = flag {
            made = set(made, on);
        }
    }
    Ok(made)
}

fn prediction(name: &str) -> Result<Prediction> {
    match name {
        "owner" => Ok(Prediction::Owner),
        "everyone" => Ok(Prediction::Everyone),
        "nobody" => Ok(Prediction::Nobody),
        _ => Err(Error::Invalid(format!(
            "the prediction {name:.64?} is none of owner, everyone and nobody"
        ))),
    }
}
