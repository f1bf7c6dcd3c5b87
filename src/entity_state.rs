//! An entity as a plain value: what its traits mean, and their bits in a record or a fingerprint.

use crate::bits::{BadBits, BitReader, BitWriter};
use crate::error::{Error, Result};
use crate::ids::Owner;
use crate::interest::Prediction;
use crate::mail::{EntityState, PoseData, Traits};
use crate::pose::Pose;

impl EntityState {
    /// What both ends assume of an entity that has no prefab.
    pub fn plain() -> Self {
        let traits = Traits {
            has_pose: true,
            replicates: true,
            replicates_movement: true,
            load_on_client: true,
            owner_predicts: true,
            ..Traits::default()
        };
        Self {
            traits,
            pose: PoseData::of(Pose::IDENTITY),
            ..Self::default()
        }
    }
}

impl Traits {
    /// Refuses traits that no entity can have.
    pub fn check(&self) -> Result {
        if self.replicates && !self.has_pose && !self.always_relevant {
            return Err(Error::Invalid(
                "an entity with no pose must be `always_relevant`, or no client could see it"
                    .into(),
            ));
        }
        if self
            .update_frequency
            .is_some_and(|hertz| !hertz.is_finite())
        {
            return Err(Error::Invalid(
                "an entity's `update_frequency` must be finite".into(),
            ));
        }
        Ok(())
    }

    pub fn set_prediction(&mut self, prediction: Prediction) {
        self.owner_predicts = prediction != Prediction::Nobody;
        self.all_predict = prediction == Prediction::Everyone;
    }

    /// Whether some player moves the entity, and the server's simulation does not.
    pub fn is_owner_written(&self) -> bool {
        self.owner_writes && self.owner != Owner::SERVER && !self.owner.is_bot()
    }

    /// Whether its ownership epoch has risen since `before` because someone else moves it now, and
    /// not for a teleport.
    pub fn has_changed_hands_since(&self, before: &Traits) -> bool {
        self.owner != before.owner || self.owner_writes != before.owner_writes
    }

    /// Whether its ownership epoch has risen since `before` for a teleport, and for nothing else
    /// that raises it.
    pub fn has_jumped_since(&self, before: &Traits) -> bool {
        self.ownership_epoch != before.ownership_epoch
            && !self.has_changed_hands_since(before)
            && !self.is_owner_written()
    }

    /// Whether `player` owns the entity and moves it itself.
    pub fn is_written_by(&self, player: Owner) -> bool {
        self.owner_writes && self.owner == player
    }

    /// Whether `player`'s client simulates the entity ahead of the server.
    pub fn is_predicted_by(&self, player: Owner) -> bool {
        !self.is_owner_written()
            && (self.all_predict || (self.owner_predicts && self.owner == player))
    }

    /// Whether `player` gets exact poses in records, in place of quantised samples.
    pub fn is_simulated_by(&self, player: Owner) -> bool {
        self.is_predicted_by(player) || self.is_written_by(player)
    }
}

/// The traits that are one bit each, in the order in which they are written and read.
pub(crate) fn flags(traits: &mut Traits) -> [&mut bool; 8] {
    [
        &mut traits.has_pose,
        &mut traits.replicates,
        &mut traits.replicates_movement,
        &mut traits.always_relevant,
        &mut traits.load_on_client,
        &mut traits.owner_writes,
        &mut traits.owner_predicts,
        &mut traits.all_predict,
    ]
}

/// Writes all traits but the prefab, which never changes.
///
/// ```text
/// owner: number | ownership epoch: number | has a frequency: 1 | [frequency: 32] | flags: 8
/// ```
pub(crate) fn write_traits(out: &mut BitWriter, traits: &Traits) {
    out.number(traits.owner.0, 0);
    out.number(traits.ownership_epoch, 0);
    out.flag(traits.update_frequency.is_some());
    if let Some(hertz) = traits.update_frequency {
        out.float(hertz);
    }
    // `flags` lends them mutably, for the reader's sake.
    let mut copy = *traits;
    for flag in flags(&mut copy) {
        out.flag(*flag);
    }
}

/// Reads what `write_traits` wrote, and leaves the prefab as it is.
pub(crate) fn read_traits(bits: &mut BitReader, traits: &mut Traits) -> Result<(), BadBits> {
    traits.owner = Owner(bits.number(0)?);
    traits.ownership_epoch = bits.number(0)?;
    traits.update_frequency = if bits.flag()? {
        Some(bits.float()?)
    } else {
        None
    };
    for flag in flags(traits) {
        *flag = bits.flag()?;
    }
    traits.check().map_err(|_| BadBits)
}
