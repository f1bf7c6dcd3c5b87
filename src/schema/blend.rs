//! What is drawn of a component between two of its values.

use std::f64::consts::TAU;

use bytes::Bytes;
use glam::{DQuat, DVec3};

use super::{
    Type,
    layout::{Field, Shape, Value},
    malformed::Result,
    options::{FieldOptions, Interpolation},
    read,
};

/// A cycle that falls by up to this share of its period has gone backwards. Any other fall is a new
/// lap, so that a slow tier can lose a sample and still run forwards.
const MOST_BACKWARDS: f64 = 0.25;

/// The way that a field takes from one value to another.
#[derive(Clone, Copy)]
pub(super) enum Way {
    Straight,
    Angle { period: f64 },
    Cycle { period: f64 },
}

impl Way {
    pub fn of(options: FieldOptions) -> Option<Self> {
        match options.interpolation {
            Interpolation::Step => None,
            Interpolation::Linear => Some(Self::Straight),
            Interpolation::Angle => Some(Self::Angle {
                period: options.period.unwrap_or(TAU),
            }),
            Interpolation::Cycle => Some(Self::Cycle {
                period: options.period.unwrap_or(1.0),
            }),
        }
    }

    /// The number that is a `share` of the way along. It may lie outside a cycle's period.
    fn along(self, from: f64, to: f64, share: f64) -> f64 {
        let (period, most_backwards) = match self {
            Self::Straight => return from * (1.0 - share) + to * share,
            Self::Angle { period } => (period, 0.5 * period),
            Self::Cycle { period } => (period, MOST_BACKWARDS * period),
        };
        // Each end is reduced first, as the difference of two doubles can overflow.
        let turn = (to % period - from % period + most_backwards).rem_euclid(period);
        from + (turn - most_backwards) * share
    }

    fn wrap(self, number: f64) -> f64 {
        match self {
            Self::Cycle { period } => number.rem_euclid(period),
            Self::Straight | Self::Angle { .. } => number,
        }
    }
}

impl Type {
    /// `present`, with each interpolated field a `share` of the way between two stored values. One
    /// that either of them lacks stays as it is.
    pub fn blend(&self, present: &[u8], [from, to]: [&[u8]; 2], share: f32) -> Result<Bytes> {
        let (from, to) = (self.leaves_in(from)?, self.leaves_in(to)?);
        let mut blended = Vec::new();
        self.rewrite(
            present,
            &mut Vec::new(),
            &mut blended,
            |index, leaf, _, out| {
                let (from, to) = (from[index], to[index]);
                let field = &leaf.field;
                let is_missing =
                    field.shape == Shape::Optional && (from.is_empty() || to.is_empty());
                match field.way {
                    Some(way) if from != to && !is_missing => {
                        put_between(field, way, [from, to], share.into(), out)?;
                        Ok(true)
                    }
                    _ => Ok(false),
                }
            },
        )?;
        Ok(blended.into())
    }
}

/// Writes the value between two leaves of `field`.
fn put_between(field: &Field, way: Way, ends: [&[u8]; 2], share: f64, out: &mut Vec<u8>) -> Result {
    let from = field.single(ends[0])?.unwrap_or_default();
    let to = field.single(ends[1])?.unwrap_or_default();
    match field.value {
        Value::Int(int) => {
            let number = way.along(
                int.value(from.bits) as f64,
                int.value(to.bits) as f64,
                share,
            );
            // An unsigned angle cannot go below zero, so it goes round instead.
            let number = match way {
                Way::Angle { period } if !int.is_signed() => number.round().rem_euclid(period),
                _ => way.wrap(number.round()),
            };
            field.put_number(int.bits(number as i128), out);
        }
        Value::Real(real) => {
            let number = way.along(real.value(from.bits), real.value(to.bits), share);
            field.put_number(real.bits(way.wrap(number)), out);
        }
        Value::Vec3(_) => {
            let from = DVec3::from(read::floats(from.body)?);
            let to = DVec3::from(read::floats(to.body)?);
            field.put_floats(from.lerp(to, share).to_array(), out)?;
        }
        Value::Quat(_) => {
            let from = DQuat::from_array(read::floats(from.body)?).normalize();
            let to = DQuat::from_array(read::floats(to.body)?).normalize();
            field.put_floats(from.slerp(to, share).to_array(), out)?;
        }
        Value::Text { .. } | Value::Entity | Value::Message(_) => {
            return Err("cannot be interpolated".into());
        }
    }
    Ok(())
}
