//! A world's players and their inputs.

use greenroom::{Owner, Pose, Soul};

use super::gr_world;
use crate::status::gr_status;
use crate::values::{
    array, bits_of, entity_if_any, gr_bytes, gr_entity, gr_message, gr_player, gr_pose, gr_text,
    gr_uuid, offer,
};

/// A body that this peer simulates, with its player's input for this frame.
#[repr(C)]
pub struct gr_input {
    player: gr_player,
    body: gr_entity,
    /// Where the body is, in world space.
    pose: gr_pose,
    /// With no input, it has the type 0 and no bytes.
    input: gr_message,
}

#[repr(C)]
pub struct gr_player_info {
    player: gr_player,
    body: gr_entity,
    /// The UUID that its client gave. Anyone can claim any, so trust `identity` instead.
    client_id: gr_uuid,
    /// Who `admit` found it to be.
    identity: gr_text,
    /// What gr_world_move_player() sent with it.
    payload: gr_bytes,
    /// Its input for this frame, body or not.
    input: gr_message,
    /// The body of the player whom it spectates, for a camera to follow.
    spectated_body: gr_entity,
    /// It is false while the player has dropped, and may still resume.
    is_connected: bool,
    is_bot: bool,
}

/// What `step` acts on: every player's body on an authority, and a client's own.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_inputs(
    world: gr_world,
    out: Option<&mut *const gr_input>,
    count: Option<&mut usize>,
) -> gr_status {
    world.read(|world, object| {
        object.outputs.give_list("inputs", out, count, |memory| {
            let mut inputs = Vec::new();
            for (player, body, ()) in world.inputs() {
                let input = world.soul(player).and_then(Soul::any_input);
                inputs.push(gr_input {
                    player: player.get(),
                    body: body.to_bits(),
                    pose: gr_pose::of(world.entity(body).map_or(Pose::IDENTITY, |it| it.pose())),
                    input: input
                        .map(|it| object.types.show(&it, memory))
                        .unwrap_or_default(),
                });
            }
            Ok(inputs)
        })
    })
}

/// The players in this world, by id. A client knows only its own.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_players(
    world: gr_world,
    out: Option<&mut *const gr_player_info>,
    count: Option<&mut usize>,
) -> gr_status {
    world.read(|world, object| {
        object.outputs.give_list("players", out, count, |memory| {
            let show = |soul: &Soul| gr_player_info {
                player: soul.owner().get(),
                body: bits_of(soul.body()),
                client_id: gr_uuid::of(soul.client_id()),
                identity: memory.text(soul.identity().unwrap_or_default()),
                payload: memory.bytes(soul.payload()),
                input: soul
                    .any_input()
                    .map(|it| object.types.show(&it, memory))
                    .unwrap_or_default(),
                spectated_body: bits_of(soul.spectated_body()),
                is_connected: soul.is_connected(),
                is_bot: soul.owner().is_bot(),
            };
            Ok(world.souls().map(show).collect())
        })
    })
}

/// Lets in a player who waits; see `approves_by_hand`.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_approve(world: gr_world, player: gr_player) -> gr_status {
    world.write(|world, _| Ok(world.approve(player.into())?))
}

/// Begins play unasked, or gives a player another body, or with 0 none.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_begin_play(
    world: gr_world,
    player: gr_player,
    body: gr_entity,
) -> gr_status {
    world.write(|world, _| Ok(world.begin_play(player.into(), entity_if_any(body))?))
}

/// Gathers a player's interest at the position of that pose, or with null at its body again.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_set_viewpoint(
    world: gr_world,
    player: gr_player,
    pose: Option<&gr_pose>,
) -> gr_status {
    world.write(|world, _| {
        let pose = pose.map(|pose| pose.get()).transpose()?;
        Ok(world.set_viewpoint(player.into(), pose.map(|pose| pose.position()))?)
    })
}

/// Has a player see from the body of `target`, or with 0 from its own again.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_spectate(
    world: gr_world,
    player: gr_player,
    target: gr_player,
) -> gr_status {
    let target = (target != 0).then(|| Owner::from(target));
    world.write(|world, _| Ok(world.spectate(player.into(), target)?))
}

/// Sets the groups that a player is in, for gr_interest and for fields whose audience is GROUP.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gr_world_set_groups(
    world: gr_world,
    player: gr_player,
    groups: *const u32,
    count: usize,
) -> gr_status {
    world.write(|world, _| {
        // SAFETY: the header asks for that many.
        let groups = unsafe { array(groups, count, "groups") }?;
        Ok(world.set_groups(player.into(), groups)?)
    })
}

/// Ends a player's session, with no resume, or removes a bot.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_kick(world: gr_world, player: gr_player, reason: gr_text) -> gr_status {
    world.write(|world, _| Ok(world.kick(player.into(), &reason.required("reason")?)?))
}

/// Sends a player to another world of the server, which gets `payload` in gr_player_info.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_move_player(
    world: gr_world,
    player: gr_player,
    to_world: gr_text,
    payload: gr_bytes,
) -> gr_status {
    world.write(|world, _| {
        let (name, payload) = (to_world.required("to_world")?, payload.copy("payload")?);
        Ok(world.move_to_world(player.into(), &name, &payload)?)
    })
}

/// Adds a player with no connection, which gets a body of that class. `out` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_add_bot(
    world: gr_world,
    class_name: gr_text,
    out: Option<&mut gr_player>,
) -> gr_status {
    world.write(|world, _| {
        offer(
            out,
            world.add_bot(&class_name.required("class_name")?)?.get(),
        );
        Ok(())
    })
}

/// Gives a bot its input for the next frame.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_set_bot_input(
    world: gr_world,
    bot: gr_player,
    input: gr_message,
) -> gr_status {
    world.write(|world, object| {
        Ok(world.set_any_bot_input(bot.into(), &object.types.message(input)?)?)
    })
}
