//! Movement that an entity's owner writes, on its way to the server.
//!
//! Each move carries the entity's ownership epoch. A change of owner, or a pose that the server
//! sets, starts a new one, so whatever is still in flight from the old one is void.

use std::collections::BTreeMap;

use crate::ids::Entity;
use crate::interest::Tier;
use crate::mail::OwnerMove;
use crate::pose::Pose;
use crate::pose_format::Format;
use crate::world::{EntityData, World};

/// Repeats count against the limit `client_messages`, so a client sends no more than this many a
/// second.
const MAX_REPEATS: f64 = 400.0;

struct Written {
    ownership_epoch: u32,
    /// Its count of teleports, as last seen.
    teleports: u8,
    /// Its pose at the end of the last update.
    left_at: Pose,
    /// Its pose at the start of this update. The game's own loop has moved it here from `left_at`.
    found_at: Pose,
    /// The pose of the last move that was sent.
    pose: Pose,
    /// The frame of that move.
    sent: u64,
    /// How often that move is still to be repeated.
    repeats: u32,
    /// The frame of the last teleport.
    teleported: u64,
    /// The last pose has gone by the stream, or needs not.
    settled: bool,
}

impl Written {
    fn new(data: &EntityData) -> Self {
        let pose = data.linked_pose();
        Self {
            ownership_epoch: data.traits.ownership_epoch,
            teleports: data.teleports,
            left_at: pose,
            found_at: pose,
            pose,
            sent: 0,
            repeats: 0,
            teleported: 0,
            settled: false,
        }
    }

    fn message(&self, entity: Entity) -> OwnerMove {
        let pose = [&self.pose.position()[..], &self.pose.rotation()].concat();
        OwnerMove {
            entity: entity.to_bits(),
            tenure: self.ownership_epoch,
            frame: self.sent,
            pose,
            teleported: self.teleported,
        }
    }
}

/// The moves of one update.
#[derive(Default)]
pub(crate) struct Moves {
    /// These go in a datagram.
    pub moving: Vec<OwnerMove>,
    /// These go by the stream.
    pub resting: Vec<OwnerMove>,
}

#[derive(Default)]
pub(crate) struct MoveWriter {
    /// The entities whose movement this client writes.
    written: BTreeMap<Entity, Written>,
}

impl MoveWriter {
    /// Before an update's frames.
    pub fn begin(&mut self, world: &World) {
        let is_current = |entity, ownership_epoch| {
            world.entity(entity).is_some_and(|data| {
                is_written_here(data) && data.traits.ownership_epoch == ownership_epoch
            })
        };
        self.written
            .retain(|&entity, written| is_current(entity, written.ownership_epoch));
        for data in world.store.autonomous() {
            if is_written_here(data) {
                let written = self
                    .written
                    .entry(data.id())
                    .or_insert_with(|| Written::new(data));
                written.found_at = data.linked_pose();
            }
        }
    }

    /// After a frame, which lies a `share` of the way from the last update to this one.
    /// The link needs `copies` of a packet for one to arrive.
    pub fn write(
        &mut self,
        world: &World,
        format: &Format,
        share: f32,
        copies: u32,
        moves: &mut Moves,
    ) {
        let frame = world.frame();
        let mut spare_repeats = (MAX_REPEATS / world.rates.tick()) as u32;
        for (&entity, written) in &mut self.written {
            let Some(data) = world.entity(entity) else {
                continue;
            };
            if data.teleports != written.teleports {
                written.teleports = data.teleports;
                written.teleported = frame;
                written.left_at = written.found_at;
                // A repeat of the move before would claim this teleport.
                written.repeats = 0;
            }
            // A render loop and the frames beat against each other. This is where the loop had it
            // at the frame's time.
            let pose = data.linked_pose().moved_like(
                written.found_at,
                written.left_at.blend(written.found_at, share),
            );

            let gap = format
                .cadence(Tier::Near, data.update_frequency())
                .gap(format.rates);
            let is_resting = written.pose == pose;
            let is_early = written.sent <= frame && ((frame - written.sent) as f64) < gap - 1e-3;
            // The server bridges a lost move with the next, but only if that comes a frame later.
            if is_early && written.repeats > 0 && spare_repeats > 0 {
                written.repeats -= 1;
                spare_repeats -= 1;
                if moves
                    .moving
                    .iter()
                    .all(|sent| sent.entity != entity.to_bits())
                {
                    moves.moving.push(written.message(entity));
                }
            }
            if is_early || (is_resting && written.settled) {
                continue;
            }
            written.pose = pose;
            written.sent = frame;
            written.settled = is_resting;
            // A lost input is guessed, and a lost move stalls its entity for all to see. So a move
            // gets one more copy.
            written.repeats = if is_resting || copies == 1 { 0 } else { copies };
            let list = if is_resting {
                &mut moves.resting
            } else {
                &mut moves.moving
            };
            list.push(written.message(entity));
        }
    }

    /// After an update's frames, if there were any or not.
    pub fn end(&mut self, world: &World) {
        for (&entity, written) in &mut self.written {
            if let Some(data) = world.entity(entity) {
                written.left_at = data.linked_pose();
            }
        }
    }
}

fn is_written_here(data: &EntityData) -> bool {
    data.role().decides() && data.traits.is_owner_written()
}
