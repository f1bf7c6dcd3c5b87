//! The page's reads and writes of the world, in a hook or between updates.

use greenroom::{AnyMessage, Entity, EntityData, Result, Soul, World};

use crate::bridge::{Facts, Info, Reply, WorldRequest, world_request::Call};
use crate::convert::{blueprint, floats_of, message, message_type, point, pose};

pub fn handle(world: &mut World, request: WorldRequest, reply: &mut Reply) -> Result {
    let Some(call) = request.call else {
        return Ok(());
    };
    let id = Entity::from_bits(request.entity);
    let schema = &world.schema().clone();
    match call {
        Call::Set(value) => world.entity_mut(id)?.set_any(&message(schema, value)?)?,
        Call::Remove(name) => world
            .entity_mut(id)?
            .remove_any(message_type(schema, &name)?)?,
        Call::SetPose(to) => world.entity_mut(id)?.set_pose(pose(&to.values)?),
        Call::SetLocalPose(to) => world.entity_mut(id)?.set_local_pose(pose(&to.values)?),
        Call::Teleport(to) => world.entity_mut(id)?.teleport(pose(&to.values)?),
        Call::Translate(by) => world.entity_mut(id)?.translate(point(&by.values)?)?,
        Call::Spawn(wanted) => {
            let entity = world.spawn(blueprint(schema, wanted)?)?;
            reply.entities.push(entity.to_bits());
        }
        Call::Despawn(_) => world.despawn(id)?,
        Call::Attach(to) if to.local.is_empty() => {
            world.attach(id, Entity::from_bits(to.parent))?
        }
        Call::Attach(to) => world.attach_at(id, Entity::from_bits(to.parent), pose(&to.local)?)?,
        Call::Detach(_) => world.detach(id)?,
        Call::Raise(effect) => world.raise_any(&message(schema, effect)?)?,
        Call::Simulated(name) => {
            let ty = message_type(schema, &name)?;
            for entity in world.simulated() {
                push_value(reply, entity.id(), entity.get_any(ty));
            }
        }
        call => read(world, id, call, reply)?,
    }
    Ok(())
}

fn read(world: &World, id: Entity, call: Call, reply: &mut Reply) -> Result {
    let find = |name: &str| message_type(world.schema(), name);
    let bits = |entity: &EntityData| entity.id().to_bits();
    let entity = world.entity(id);
    let mut pose = None;
    match call {
        Call::Facts(_) => reply.facts = Some(facts(world)),
        Call::Info(_) => reply.info = entity.map(|entity| info(world, entity)),
        Call::Pose(_) => pose = entity.map(EntityData::pose),
        Call::LocalPose(_) => pose = entity.map(EntityData::local_pose),
        Call::DrawnPose(_) => pose = entity.map(EntityData::drawn_pose),
        Call::Get(name) => {
            let ty = find(&name)?;
            push_value(reply, id, entity.and_then(|entity| entity.get_any(ty)));
        }
        Call::Drawn(name) => {
            let ty = find(&name)?;
            push_value(reply, id, entity.and_then(|entity| entity.drawn_any(ty)));
        }
        Call::With(name) => {
            let ty = find(&name)?;
            for entity in world.with_any(&[ty]) {
                push_value(reply, entity.id(), entity.get_any(ty));
            }
        }
        Call::Inputs(name) => {
            let ty = find(&name)?;
            for (player, body, ()) in world.inputs() {
                // As in Rust, a player with no input of that type has the default one.
                let input = world.soul(player).and_then(Soul::any_input);
                let input = input.filter(|input| input.message_type() == ty);
                push_value(reply, body, input.or(Some(AnyMessage::new(ty, Vec::new()))));
                reply.players.push(player.get());
            }
        }
        Call::Within(sphere) => {
            let inside = world.within(point(&sphere.centre)?, sphere.radius);
            reply.entities.extend(inside.map(bits));
        }
        Call::Children(_) => reply.entities.extend(world.children(id).map(bits)),
        Call::Find(name) => {
            let placed = world.levels().find_map(|level| level.find(&name));
            reply.entities.extend(placed.map(Entity::to_bits));
        }
        _ => unreachable!("`handle` has taken every write"),
    }
    reply.pose.extend(pose.into_iter().flat_map(floats_of));
    Ok(())
}

/// Lists an entity with its value, if it has one.
fn push_value(reply: &mut Reply, entity: Entity, value: Option<AnyMessage>) {
    if let Some(value) = value {
        reply.entities.push(entity.to_bits());
        reply.values.push(value.bytes().into());
    }
}

fn facts(world: &World) -> Facts {
    let soul = world.local_player().and_then(|player| world.soul(player));
    // A player hears which body is theirs before that has spawned.
    let if_here = |body| Some(world.entity(body)?.id().to_bits());
    Facts {
        name: world.name().into(),
        levels: world.levels().map(|level| level.name().into()).collect(),
        frame: world.frame() as f64,
        dt: world.dt(),
        clock: world.clock().as_secs_f64(),
        is_replay: world.is_replay(),
        is_authority: world.is_authority(),
        player: world.local_player().map(|player| player.get()),
        body: soul.and_then(Soul::body).and_then(if_here),
        spectated: soul.and_then(Soul::spectated_body).and_then(if_here),
    }
}

fn info(world: &World, entity: &EntityData) -> Info {
    let name_of = |ty| Some(world.schema().name_of(ty)?.into());
    Info {
        owner: entity.owner().get(),
        role: format!("{:?}", entity.role()),
        parent: entity.parent().map(Entity::to_bits),
        prefab: world.prefab_of(entity.id()).map(|uuid| uuid.to_string()),
        has_pose: entity.has_pose(),
        components: entity.component_types().filter_map(name_of).collect(),
    }
}
