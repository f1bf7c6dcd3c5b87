//! Events, replies and transfers from a world.

use std::collections::{BTreeMap, VecDeque};

use greenroom::{Call, Entity, Owner, To, TransferId, World};

use super::gr_world;
use crate::status::{Failure, Result, gr_status, refusal};
use crate::values::{gr_bytes, gr_message, gr_player, gr_text, offer};

/// Every player in the world.
pub const GR_TO_ALL: u32 = 1;
/// The player `target`.
pub const GR_TO_PLAYER: u32 = 2;
/// The owner of the entity `target`, to which the event is addressed.
pub const GR_TO_OWNER: u32 = 3;
/// All who see the entity `target`, to which the event is addressed.
pub const GR_TO_VIEWERS: u32 = 4;

/// A player's oldest unanswered call is forgotten beyond this, so that a method which the game
/// never answers cannot fill the memory.
const MAX_OPEN_CALLS: usize = 1024;

/// The calls that the host may still answer, by the ids that it was given.
#[derive(Default)]
pub struct OpenCalls {
    calls: BTreeMap<u64, Call>,
    /// Each player's ids, oldest first.
    by_caller: BTreeMap<Owner, VecDeque<u64>>,
    last_id: u64,
}

impl OpenCalls {
    pub fn open(&mut self, call: Call) -> u64 {
        self.last_id += 1;
        let ids = self.by_caller.entry(call.caller()).or_default();
        if ids.len() == MAX_OPEN_CALLS
            && let Some(oldest) = ids.pop_front()
        {
            self.calls.remove(&oldest);
        }
        ids.push_back(self.last_id);
        self.calls.insert(self.last_id, call);
        self.last_id
    }

    pub fn close(&mut self, id: u64) {
        if let Some(call) = self.calls.remove(&id)
            && let Some(ids) = self.by_caller.get_mut(&call.caller())
        {
            ids.retain(|&other| other != id);
        }
    }

    pub fn forget(&mut self, caller: Owner) {
        for id in self.by_caller.remove(&caller).unwrap_or_default() {
            self.calls.remove(&id);
        }
    }
}

/// Runs the body of an exported function that answers a call.
fn answer(world: gr_world, id: u64, job: impl FnOnce(&mut World, &Call) -> Result) -> gr_status {
    world.write(|world, object| {
        let mut open = object.calls.borrow_mut();
        let ended = || Failure::not_found(format!("call {id} is answered, or its player has left"));
        job(world, open.calls.get(&id).ok_or_else(ended)?)?;
        open.close(id);
        Ok(())
    })
}

/// Sends an event from the authority, `to` GR_TO_ALL or one of those after it. On a client it does
/// nothing, so `step` can call it.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_send(
    world: gr_world,
    to: u32,
    target: u64,
    event: gr_message,
) -> gr_status {
    world.write(|world, object| {
        let to = match (to, u32::try_from(target)) {
            (GR_TO_ALL, _) => To::All,
            (GR_TO_PLAYER, Ok(player)) => To::Player(player.into()),
            (GR_TO_PLAYER, Err(_)) => {
                return Err(Failure::invalid(format!("{target} is not a player")));
            }
            (GR_TO_OWNER, _) => To::OwnerOf(Entity::from_bits(target)),
            (GR_TO_VIEWERS, _) => To::Viewers(Entity::from_bits(target)),
            _ => return Err(Failure::invalid(format!("{to} is not a GR_TO_ value"))),
        };
        Ok(world.send_any(to, &object.types.message(event)?)?)
    })
}

/// Raises an effect, such as a sound, for this peer's own player. It never travels.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_raise(world: gr_world, effect: gr_message) -> gr_status {
    world.write(|world, object| Ok(world.raise_any(&object.types.message(effect)?)?))
}

/// Sends an event to another world of the server.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_send_to_world(
    world: gr_world,
    to_world: gr_text,
    event: gr_message,
) -> gr_status {
    world.write(|world, object| {
        let name = to_world.required("to_world")?;
        Ok(world.send_any_to_world(&name, &object.types.message(event)?)?)
    })
}

/// Answers a gr_call, in `on_call` or at any time after it.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_reply(world: gr_world, call: u64, reply: gr_bytes) -> gr_status {
    answer(world, call, |world, call| {
        Ok(world.reply_any(call, reply.copy("reply")?)?)
    })
}

/// Answers a gr_call with no. The caller gets the game's own `code`, and the text.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_refuse(
    world: gr_world,
    call: u64,
    code: u32,
    text: gr_text,
) -> gr_status {
    answer(world, call, |world, call| {
        Ok(world.refuse(call, refusal(code, text)?)?)
    })
}

/// Begins to send a player large data, which holds up nothing else. `id` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_transfer(
    world: gr_world,
    player: gr_player,
    name: gr_text,
    data: gr_bytes,
    id: Option<&mut u64>,
) -> gr_status {
    world.write(|world, _| {
        let (name, data) = (name.required("name")?, data.copy("data")?);
        offer(id, world.transfer(player.into(), &name, data)?.to_bits());
        Ok(())
    })
}

/// Ends a transfer to or from a player.
#[unsafe(no_mangle)]
pub extern "C" fn gr_world_cancel_transfer(
    world: gr_world,
    player: gr_player,
    id: u64,
) -> gr_status {
    world.write(|world, _| Ok(world.cancel_transfer(player.into(), TransferId::from_bits(id))?))
}
