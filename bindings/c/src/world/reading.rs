//! Reading a world's entities, in bulk where there are many.

use greenroom::{AnyMessage, Change, Entity, EntityData, MessageType, NetMode, Role, World};

use super::gr_world;
use crate::outputs::Memory;
use crate::status::{Failure, Result, gr_status};
use crate::values::{
    array, bits_of, gr_bytes, gr_entity, gr_message, gr_player, gr_pose, gr_text, gr_type, gr_uuid,
    required,
};

#[repr(u32)]
pub enum gr_net_mode {
    GR_STANDALONE = 0,
    GR_LISTEN_SERVER = 1,
    GR_DEDICATED_SERVER = 2,
    /// In every other mode, the world has the authority.
    GR_CLIENT = 3,
}

#[repr(C)]
pub struct gr_world_info {
    name: gr_text,
    /// The main level's name, once one is loaded.
    level: gr_text,
    net_mode: gr_net_mode,
    /// The player at this peer. A dedicated server has 0.
    local_player: gr_player,
    /// The frame that is being simulated, or else the last one that was.
    frame: u64,
    /// The seconds since the world opened, for timers. It never runs backwards.
    clock: f64,
    /// The seconds in a frame.
    dt: f32,
    /// This frame has been simulated before, and is run again after a correction.
    is_replay: bool,
    entity_count: usize,
}

/// What this peer does with an entity.
#[repr(u32)]
pub enum gr_role {
    /// It has a copy that nothing is sent for.
    GR_ROLE_NONE = 0,
    /// It draws what the server sends.
    GR_ROLE_PROXY = 1,
    /// It predicts or writes it.
    GR_ROLE_AUTONOMOUS = 2,
    GR_ROLE_AUTHORITY = 3,
}

#[repr(C)]
pub struct gr_entity_info {
    entity: gr_entity,
    parent: gr_entity,
    prefab: gr_uuid,
    owner: gr_player,
    role: gr_role,
    /// This peer's `step` is the one to move it.
    is_simulated: bool,
    has_pose: bool,
    /// The pose that the simulation works with, in world space.
    pose: gr_pose,
    /// The same in the space of its parent.
    local_pose: gr_pose,
    /// The pose to draw, in world space. It moves between frames, and hides corrections.
    drawn_pose: gr_pose,
}

#[repr(u32)]
pub enum gr_change_kind {
    /// It is new. Its parent may come later in the same list.
    GR_SPAWNED = 1,
    /// Its pose may be different, and nothing else is.
    GR_MOVED = 2,
    /// Anything about it may be different: its components, parent, owner, role or pose.
    GR_CHANGED = 3,
    /// It is gone, or out of view. It has no poses.
    GR_DESPAWNED = 4,
}

#[repr(C)]
pub struct gr_change {
    entity: gr_entity,
    kind: gr_change_kind,
    /// The pose to draw, in world space.
    pose: gr_pose,
    /// The same in the space of its parent, for an engine that has a hierarchy of its own.
    local_pose: gr_pose,
}

/// Which entities to find. All zeros is every one.
#[repr(C)]
pub struct gr_query {
    /// They have a component of each of these.
    types: *const gr_type,
    type_count: usize,
    /// This peer's `step` is the one to move them.
    only_simulated: bool,
    /// Unless it is 0, they are at most this far from `centre`.
    radius: f32,
    centre: [f32; 3],
    /// Room for later versions. Leave it zero.
    reserved: [u64; 2],
}

/// With both ends the same, it is a point.
#[repr(C)]
pub struct gr_line {
    start: [f32; 3],
    end: [f32; 3],
}

/// An entity as a player saw it.
#[repr(C)]
pub struct gr_sighting {
    entity: gr_entity,
    pose: gr_pose,
}

fn find(world: &World, entity: gr_entity) -> Result<&EntityData> {
    let entity = Entity::from_bits(entity);
    let missing = || Failure::not_found(format!("this world has no entity {entity}"));
    world.entity(entity).ok_or_else(missing)
}

/// Checks a region to search, as one with a NaN would find nothing and say nothing.
fn check_region(points: &[[f32; 3]], radius: f32) -> Result {
    if !points.as_flattened().iter().all(|it| it.is_finite()) {
        return Err(Failure::invalid(format!("{points:?} is not finite")));
    }
    if radius.is_nan() || radius < 0.0 {
        return Err(Failure::invalid(format!("{radius} is not a radius")));
    }
    Ok(())
}

fn describe(world: &World, data: &EntityData) -> gr_entity_info {
    gr_entity_info {
        entity: data.id().to_bits(),
        parent: bits_of(data.parent()),
        prefab: gr_uuid::of(world.prefab_of(data.id()).unwrap_or_default()),
        owner: data.owner().get(),
        role: match data.role() {
            Role::Authority => gr_role::GR_ROLE_AUTHORITY,
            Role::AutonomousProxy => gr_role::GR_ROLE_AUTONOMOUS,
            Role::SimulatedProxy => gr_role::GR_ROLE_PROXY,
            _ => gr_role::GR_ROLE_NONE,
        },
        is_simulated: world.simulates(data),
        has_pose: data.has_pose(),
        pose: gr_pose::of(data.pose()),
        local_pose: gr_pose::of(data.local_pose()),
        drawn_pose: gr_pose::of(data.drawn_pose()),
    }
}

fn show_change(change: Change<'_>) -> gr_change {
    let (kind, data) = match change {
        Change::Spawned(data) => (gr_change_kind::GR_SPAWNED, data),
        Change::Moved(data) => (gr_change_kind::GR_MOVED, data),
        Change::Changed(data) => (gr_change_kind::GR_CHANGED, data),
        Change::Despawned(entity) => {
            return gr_change {
                entity: entity.to_bits(),
                kind: gr_change_kind::GR_DESPAWNED,
                pose: gr_pose::default(),
                local_pose: gr_pose::default(),
            };
        }
    };
    gr_change {
        entity: data.id().to_bits(),
        kind,
        pose: gr_pose::of(data.drawn_pose()),
        local_pose: gr_pose::of(data.drawn_local_pose()),
    }
}

/// Gives one component of an entity, as `get` reads it.
fn give_component(
    handle: gr_world,
    (entity, ty): (gr_entity, gr_type),
    out: Option<&mut gr_bytes>,
    get: impl FnOnce(&World, MessageType) -> Result<Option<AnyMessage>>,
) -> gr_status {
    handle.read(|world, object| {
        let ty = object.types.get(ty)?;
        let Some(component) = get(world, ty)? else {
            let name = world.schema().name_of(ty).unwrap_or_default();
            let entity = Entity::from_bits(entity);
            return Err(Failure::not_found(format!("{entity} has no `{name}`")));
        };
        object.outputs.give_component(out, component.bytes().into())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn gr_world_get_info(world: gr_world, out: Option<&mut gr_world_info>) -> gr_status {
    world.read(|world, object| {
        object.outputs.give("info", out, |memory| {
            Ok(gr_world_info {
                name: memory.text(world.name()),
                level: memory.text(world.level().map_or("", |level| level.name())),
                net_mode: match world.net_mode() {
                    NetMode::Standalone => gr_net_mode::GR_STANDALONE,
                    NetMode::ListenServer => gr_net_mode::GR_LISTEN_SERVER,
                    NetMode::DedicatedServer => gr_net_mode::GR_DEDICATED_SERVER,
                    NetMode::Client => gr_net_mode::GR_CLIENT,
                },
                local_player: world.local_player().map_or(0, |player| player.get()),
                frame: world.frame(),
                clock: world.clock().as_secs_f64(),
                dt: world.dt(),
                is_replay: world.is_replay(),
                entity_count: world.len(),
            })
        })
    })
}

/// The net changes since the last call, despawns first. An engine that applies them has a copy of
/// the world, through rollbacks, travel and new sessions. It costs what has changed.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_changes(
    world: gr_world,
    out: Option<&mut *const gr_change>,
    count: Option<&mut usize>,
) -> gr_status {
    world.read(|world, object| {
        object.outputs.give_list("changes", out, count, |_| {
            let changes = object.tracker.borrow_mut().changes(world);
            Ok(changes.into_iter().map(show_change).collect())
        })
    })
}

/// Finds entities, in the order of their GUIDs. `query` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_find(
    world: gr_world,
    query: Option<&gr_query>,
    out: Option<&mut *const gr_entity_info>,
    count: Option<&mut usize>,
) -> gr_status {
    world.read(|world, object| {
        let found = match query {
            Some(query) => {
                // SAFETY: the header asks for that many.
                let types = unsafe { array(query.types, query.type_count, "types") }?;
                let types: Result<Vec<_>> = types.iter().map(|&ty| object.types.get(ty)).collect();
                check_region(&[query.centre], query.radius)?;
                query.run(world, &types?)
            }
            None => world.with_any(&[]).collect(),
        };
        let infos = found.into_iter().map(|data| describe(world, data));
        object
            .outputs
            .give_list("find", out, count, |_| Ok(infos.collect()))
    })
}

impl gr_query {
    fn run<'w>(&self, world: &'w World, types: &[MessageType]) -> Vec<&'w EntityData> {
        let is_wanted = |data: &&EntityData| !self.only_simulated || world.simulates(data);
        if self.radius == 0.0 {
            return world.with_any(types).filter(is_wanted).collect();
        }
        let has_types = |data: &&EntityData| {
            types
                .iter()
                .all(|&ty| data.component_types().any(|it| it == ty))
        };
        let near = world.within(self.centre, self.radius);
        near.filter(has_types).filter(is_wanted).collect()
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn gr_world_entity(
    world: gr_world,
    entity: gr_entity,
    out: Option<&mut gr_entity_info>,
) -> gr_status {
    world.read(|world, _| {
        *required(out, "out")? = describe(world, find(world, entity)?);
        Ok(())
    })
}

/// All of an entity's components. Fields that this peer may not see have their defaults.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_components(
    world: gr_world,
    entity: gr_entity,
    out: Option<&mut *const gr_message>,
    count: Option<&mut usize>,
) -> gr_status {
    world.read(|world, object| {
        let data = find(world, entity)?;
        let components = data.component_types().filter_map(|ty| data.get_any(ty));
        object
            .outputs
            .give_list("components", out, count, |memory: &mut Memory| {
                Ok(components
                    .map(|it| object.types.show(&it, memory))
                    .collect())
            })
    })
}

/// One component, or GR_NOT_FOUND.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_get(
    world: gr_world,
    entity: gr_entity,
    r#type: gr_type,
    out: Option<&mut gr_bytes>,
) -> gr_status {
    give_component(world, (entity, r#type), out, |world, ty| {
        Ok(find(world, entity)?.get_any(ty))
    })
}

/// One component to draw: its fields with `(greenroom.interpolate)` move in step with the pose.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_get_drawn(
    world: gr_world,
    entity: gr_entity,
    r#type: gr_type,
    out: Option<&mut gr_bytes>,
) -> gr_status {
    give_component(world, (entity, r#type), out, |world, ty| {
        Ok(find(world, entity)?.drawn_any(ty))
    })
}

/// One component as `player` saw it when it made this frame's input. The server remembers only those
/// with `(greenroom.rewound)`.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_get_seen_by(
    world: gr_world,
    player: gr_player,
    entity: gr_entity,
    r#type: gr_type,
    out: Option<&mut gr_bytes>,
) -> gr_status {
    give_component(world, (entity, r#type), out, |world, ty| {
        Ok(world.get_any_seen_by(player.into(), Entity::from_bits(entity), ty))
    })
}

/// The entities that `player` saw within `radius` of a line when it made this frame's input, in the
/// order in which a shot passes them. Test a hit against these poses.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_seen_along(
    world: gr_world,
    player: gr_player,
    line: Option<&gr_line>,
    radius: f32,
    out: Option<&mut *const gr_sighting>,
    count: Option<&mut usize>,
) -> gr_status {
    world.read(|world, object| {
        let line = required(line, "line")?;
        check_region(&[line.start, line.end], radius)?;
        let seen = world.along_ray_seen_by(player.into(), line.start, line.end, radius);
        let sightings = seen.map(|(data, pose)| gr_sighting {
            entity: data.id().to_bits(),
            pose: gr_pose::of(pose),
        });
        object
            .outputs
            .give_list("seen_along", out, count, |_| Ok(sightings.collect()))
    })
}
