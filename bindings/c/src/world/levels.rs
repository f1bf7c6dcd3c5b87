//! An authority's changes of level.

use super::gr_world;
use crate::status::gr_status;
use crate::values::gr_text;

/// Replaces the level. Every entity goes; the players keep their connections, and load anew.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_travel(world: gr_world, level: gr_text) -> gr_status {
    world.write(|world, _| Ok(world.travel(&level.required("level")?)?))
}

/// Loads another level beside those that are there.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_load_additive(world: gr_world, level: gr_text) -> gr_status {
    world.write(|world, _| Ok(world.load_additive(&level.required("level")?)?))
}

/// Unloads an additive level, and despawns the entities that it placed.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_unload(world: gr_world, level: gr_text) -> gr_status {
    world.write(|world, _| Ok(world.unload(&level.required("level")?)?))
}

/// Closes the world. Its players keep their connections.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_close(world: gr_world, reason: gr_text) -> gr_status {
    world.write(|world, _| Ok(world.close(&reason.required("reason")?)?))
}
