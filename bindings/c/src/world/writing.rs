//! Changing a world's entities.

use greenroom::{Entity, EntityMut, Interest, Tier, Whom};

use super::{WorldObject, gr_world};
use crate::blueprint::{gr_blueprint, set_flag};
use crate::status::{Failure, Result, gr_status};
use crate::values::{
    array, entity_if_any, gr_entity, gr_message, gr_player, gr_pose, gr_type, offer, required,
};

/// A new pose for an entity.
#[repr(C)]
pub struct gr_move {
    entity: gr_entity,
    pose: gr_pose,
    /// The pose is in the space of its parent. A client predicts that exactly.
    is_local: bool,
    /// Clients draw it jumping there, and not sliding.
    is_teleport: bool,
}

/// Overrides distance for one entity. With all zeros, it overrides nothing for everyone.
#[repr(C)]
pub struct gr_interest {
    /// Unless it is 0, it is for this player alone.
    player: gr_player,
    /// It is for the members of `group` alone; see gr_world_set_groups().
    is_for_group: bool,
    group: u32,
    /// It is never sent, and is taken from those who have it.
    is_hidden: bool,
    /// It is sent at any distance.
    is_forced: bool,
    /// 1, 2 or 3 pins the tier to Near, Mid or Far.
    tier: u32,
    /// Unless it is 0: under a full byte budget, it gains priority this many times as fast.
    priority: f32,
}

impl gr_interest {
    fn whom(&self) -> Result<Whom> {
        match (self.player, self.is_for_group) {
            (0, false) => Ok(Whom::Everyone),
            (0, true) => Ok(Whom::Group(self.group)),
            (player, false) => Ok(Whom::Player(player.into())),
            (_, true) => Err(Failure::invalid(
                "an interest is for a player or a group, not both",
            )),
        }
    }

    fn get(&self) -> Result<Interest> {
        let mut interest = match (self.is_hidden, self.is_forced) {
            (false, false) => Interest::default(),
            (true, false) => Interest::hidden(),
            (false, true) => Interest::forced(),
            (true, true) => {
                return Err(Failure::invalid(
                    "an interest is hidden or forced, not both",
                ));
            }
        };
        if self.priority != 0.0 {
            interest = interest.priority(self.priority);
        }
        match self.tier {
            0 => Ok(interest),
            1 => Ok(interest.tier(Tier::Near)),
            2 => Ok(interest.tier(Tier::Mid)),
            3 => Ok(interest.tier(Tier::Far)),
            tier => Err(Failure::invalid(format!("{tier} is not a tier"))),
        }
    }
}

/// Runs the body of an exported function on an entity that this peer may change.
fn change(
    world: gr_world,
    entity: gr_entity,
    job: impl FnOnce(&mut EntityMut<'_>, &WorldObject) -> Result,
) -> gr_status {
    world.write(|world, object| job(&mut world.entity_mut(Entity::from_bits(entity))?, object))
}

/// Creates an entity. A client can create only what has GR_PREDICTED_SPAWN. `out` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_spawn(
    world: gr_world,
    blueprint: Option<&gr_blueprint>,
    out: Option<&mut gr_entity>,
) -> gr_status {
    world.write(|world, object| {
        let blueprint = required(blueprint, "blueprint")?.get(&object.types)?;
        offer(out, world.spawn(blueprint)?.to_bits());
        Ok(())
    })
}

/// Removes an entity, with its children.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_despawn(world: gr_world, entity: gr_entity) -> gr_status {
    world.write(|world, _| Ok(world.despawn(Entity::from_bits(entity))?))
}

/// Moves entities, in order: all of them, or after an error none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gr_world_move(
    world: gr_world,
    moves: *const gr_move,
    count: usize,
) -> gr_status {
    world.write(|world, _| {
        // SAFETY: the header asks for that many.
        let moves = unsafe { array(moves, count, "moves") }?;
        let mut poses = Vec::with_capacity(count);
        for item in moves {
            world.entity_mut(Entity::from_bits(item.entity))?;
            poses.push(item.pose.get()?);
        }
        for (item, pose) in moves.iter().zip(poses) {
            let mut entity = world.entity_mut(Entity::from_bits(item.entity))?;
            if item.is_local {
                entity.set_local_pose(pose);
            } else {
                entity.set_pose(pose);
            }
            if item.is_teleport {
                let there = entity.pose();
                entity.teleport(there);
            }
        }
        Ok(())
    })
}

/// Adds or replaces a component. Only what has changed in it is sent.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_set(
    world: gr_world,
    entity: gr_entity,
    component: gr_message,
) -> gr_status {
    change(world, entity, |entity, object| {
        Ok(entity.set_any(&object.types.message(component)?)?)
    })
}

/// Removes a component, if the entity has it.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_remove(
    world: gr_world,
    entity: gr_entity,
    r#type: gr_type,
) -> gr_status {
    change(world, entity, |entity, object| {
        Ok(entity.remove_any(object.types.get(r#type)?)?)
    })
}

/// Makes `child` move with `parent`: at the pose `local` in its space, or with null from where it
/// is. With the parent 0, it is set down where it is.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_attach(
    world: gr_world,
    child: gr_entity,
    parent: gr_entity,
    local: Option<&gr_pose>,
) -> gr_status {
    world.write(|world, _| {
        let child = Entity::from_bits(child);
        match (entity_if_any(parent), local) {
            (Some(parent), Some(local)) => world.attach_at(child, parent, local.get()?)?,
            (Some(parent), None) => world.attach(child, parent)?,
            (None, _) => world.detach(child)?,
        }
        Ok(())
    })
}

/// Hands an entity to a player, or with 0 back to the server.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_set_owner(
    world: gr_world,
    entity: gr_entity,
    owner: gr_player,
) -> gr_status {
    change(world, entity, |entity, _| Ok(entity.set_owner(owner)?))
}

/// Changes one of the flags of gr_blueprint.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_set_flag(
    world: gr_world,
    entity: gr_entity,
    flag: u32,
    on: bool,
) -> gr_status {
    change(world, entity, |entity, _| set_flag(entity, flag, on))
}

/// Replaces the entity's interest for the same player, group or everyone.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_set_interest(
    world: gr_world,
    entity: gr_entity,
    interest: Option<&gr_interest>,
) -> gr_status {
    change(world, entity, |entity, _| {
        let interest = required(interest, "interest")?;
        Ok(entity.set_interest(interest.whom()?, interest.get()?)?)
    })
}
