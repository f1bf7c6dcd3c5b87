//! What an entity is made from.

use greenroom::{Blueprint, EntityMut, Interest, Owner, Prediction, Whom};

use crate::game::Types;
use crate::status::{Failure, Result};
use crate::values::{array, entity_if_any, gr_entity, gr_message, gr_player, gr_pose, gr_uuid};

/// Every client sees the entity, at any distance.
pub const GR_ALWAYS_RELEVANT: u32 = 1;
/// Its owner moves it, subject to `allow_move`.
pub const GR_OWNER_WRITES: u32 = 2;
/// It goes back to the server when its owner leaves, and is set down when its parent despawns.
pub const GR_OUTLASTS_OWNER: u32 = 4;
/// Clients get nothing of it.
pub const GR_SERVER_ONLY: u32 = 8;
/// Clients get its first pose and its teleports, but no other movement.
pub const GR_STILL: u32 = 16;
/// Every client that sees it predicts it, as for a ball. Otherwise its owner does.
pub const GR_EVERYONE_PREDICTS: u32 = 32;
/// No client predicts it.
pub const GR_NOBODY_PREDICTS: u32 = 64;
/// Only its owner sees it, until gr_world_set_interest() says otherwise.
pub const GR_HIDDEN: u32 = 128;
/// Its owner's client spawns it too, at once, as for a projectile. Only for a spawn in `step`.
pub const GR_PREDICTED_SPAWN: u32 = 256;

/// An entity to spawn, or a prefab.
#[repr(C)]
pub struct gr_blueprint {
    /// With a parent, it is in the parent's space. Null is no pose, as for a prefab.
    pose: *const gr_pose,
    /// A prefab to start from. Only what differs from it is sent.
    prefab: gr_uuid,
    components: *const gr_message,
    component_count: usize,
    parent: gr_entity,
    /// A player sees what it owns at any distance, and that despawns when the player leaves.
    owner: gr_player,
    /// GR_ALWAYS_RELEVANT and those after it, joined by `|`.
    flags: u32,
    /// The most sends of it in a second. 0 is the world's own.
    update_frequency: f32,
    /// Room for later versions. Leave it zero.
    reserved: [u64; 4],
}

impl gr_blueprint {
    pub fn get(&self, types: &Types) -> Result<Blueprint> {
        let mut blueprint = Blueprint::new();
        // SAFETY: the header asks for null or a pose.
        if let Some(pose) = unsafe { self.pose.as_ref() } {
            blueprint = blueprint.pose(pose.get()?);
        }
        if let Some(prefab) = self.prefab.get() {
            blueprint = blueprint.prefab(prefab);
        }
        // SAFETY: the header asks for that many.
        for component in unsafe { array(self.components, self.component_count, "components") }? {
            blueprint = blueprint.with_any(types.message(*component)?);
        }
        if let Some(parent) = entity_if_any(self.parent) {
            blueprint = blueprint.child_of(parent);
        }
        if self.owner != Owner::SERVER.get() {
            blueprint = blueprint.owned_by(self.owner);
        }
        if self.update_frequency != 0.0 {
            blueprint = blueprint.update_frequency(self.update_frequency);
        }
        if self.flags & GR_EVERYONE_PREDICTS != 0 && self.flags & GR_NOBODY_PREDICTS != 0 {
            return Err(Failure::invalid(
                "`flags` has both GR_EVERYONE_PREDICTS and GR_NOBODY_PREDICTS",
            ));
        }
        // A flag that is not given leaves the prefab's choice alone.
        for flag in (0..u32::BITS).map(|bit| self.flags & (1 << bit)) {
            blueprint = match flag {
                0 => blueprint,
                GR_ALWAYS_RELEVANT => blueprint.always_relevant(true),
                GR_OWNER_WRITES => blueprint.owner_writes(true),
                GR_OUTLASTS_OWNER => blueprint.outlasts_owner(true),
                GR_SERVER_ONLY => blueprint.replicates(false),
                GR_STILL => blueprint.replicates_movement(false),
                GR_EVERYONE_PREDICTS => blueprint.prediction(Prediction::Everyone),
                GR_NOBODY_PREDICTS => blueprint.prediction(Prediction::Nobody),
                GR_HIDDEN => blueprint.interest(Whom::Everyone, Interest::hidden()),
                GR_PREDICTED_SPAWN => blueprint.predicted_by(self.owner),
                _ => return Err(Failure::invalid(format!("{flag} is not a flag"))),
            };
        }
        Ok(blueprint)
    }
}

pub fn set_flag(entity: &mut EntityMut<'_>, flag: u32, on: bool) -> Result {
    match flag {
        GR_ALWAYS_RELEVANT => entity.set_always_relevant(on),
        GR_OWNER_WRITES => entity.set_owner_writes(on),
        GR_OUTLASTS_OWNER => entity.set_outlasts_owner(on),
        GR_SERVER_ONLY => entity.set_replicates(!on),
        GR_STILL => entity.set_replicates_movement(!on),
        GR_EVERYONE_PREDICTS if on => entity.set_prediction(Prediction::Everyone),
        GR_NOBODY_PREDICTS if on => entity.set_prediction(Prediction::Nobody),
        GR_EVERYONE_PREDICTS | GR_NOBODY_PREDICTS => entity.set_prediction(Prediction::Owner),
        GR_HIDDEN if on => entity.set_interest(Whom::Everyone, Interest::hidden()),
        GR_HIDDEN => entity.set_interest(Whom::Everyone, Interest::default()),
        _ => {
            let text = format!("{flag} is not one flag that can change");
            return Err(Failure::invalid(text));
        }
    }?;
    Ok(())
}
