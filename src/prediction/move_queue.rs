//! The server's queue of the moves that one player writes, which it plays back as a path.
//!
//! An entity heads for its next move in even steps. So it keeps its pace when a move is lost, and
//! when moves come less often than frames. For that, playback trails by the frames between two
//! moves, less one.

use std::collections::BTreeMap;

use super::input_log::horizon;
use crate::error::{Error, Result};
use crate::ids::{Entity, Owner};
use crate::interest::Tier;
use crate::mail::OwnerMove;
use crate::pose::Pose;
use crate::pose_format::Format;
use crate::world::World;

/// A move from longer ago, in seconds, counts as of that time.
const OLDEST: u64 = 16;
/// After this many seconds without a move, an entity has been at rest.
const SILENCE: f64 = 0.5;

#[derive(Clone, Copy)]
struct Move {
    /// The entity's ownership epoch when its owner made the move.
    ownership_epoch: u32,
    frame: u64,
    pose: Pose,
    /// The frame of the last teleport.
    teleported: u64,
}

/// The move that an entity is heading for, or has last reached.
struct Goal {
    target: Move,
    /// The frame in which it gets there.
    due: u64,
    /// The entity stands until then, and jumps there.
    is_teleport: bool,
    /// The entity has got there.
    is_reached: bool,
    /// It repeats the pose before it.
    is_rest: bool,
}

/// What to do with an entity in this frame.
pub(crate) enum Step {
    MoveTo(Pose),
    TeleportTo(Pose),
    /// The Mode has refused its owner's move.
    PutBack,
}

#[derive(Default)]
pub(crate) struct MoveQueue {
    /// The moves that have not been taken yet, by entity and then by frame.
    waiting: BTreeMap<Entity, BTreeMap<u64, Move>>,
    /// The last move that was taken for each entity.
    goals: BTreeMap<Entity, Goal>,
}

impl MoveQueue {
    /// An `Err` is a write that no honest client sends.
    pub fn receive(&mut self, world: &World, player: Owner, message: &OwnerMove) -> Result {
        let entity = Entity::from_bits(message.entity);
        let Some(data) = world.entity(entity) else {
            return Ok(());
        };
        // An honest move may still be in flight when its ownership epoch ends.
        if message.tenure < data.traits.ownership_epoch {
            return Ok(());
        }
        if !data.traits.is_written_by(player) || message.tenure != data.traits.ownership_epoch {
            return Err(Error::NotAllowed(format!(
                "player {player} wrote to entity {entity}, which is not its to move"
            )));
        }
        let &[x, y, z, qx, qy, qz, qw] = message.pose.as_slice() else {
            return Err(Error::Invalid(
                "an owner's move is not seven numbers".into(),
            ));
        };
        let pose = Pose::new([x, y, z], [qx, qy, qz, qw])?;
        // One that claims a far-off frame is due soon all the same, so the queue is bounded.
        let oldest = world
            .frame()
            .saturating_sub(OLDEST * world.rates.tick() as u64);
        let frame = message
            .frame
            .clamp(oldest, world.frame() + horizon(world.rates));
        let new = Move {
            ownership_epoch: message.tenure,
            frame,
            pose,
            teleported: message.teleported,
        };
        self.waiting.entry(entity).or_default().insert(frame, new);
        Ok(())
    }

    /// This frame's steps. `allow` judges each of the owner's moves once, before the entity heads
    /// for it.
    pub fn take(
        &mut self,
        world: &World,
        player: Owner,
        format: &Format,
        mut allow: impl FnMut(Entity, Pose) -> bool,
    ) -> Vec<(Entity, Step)> {
        let is_current = |entity: Entity, ownership_epoch: u32| {
            world.entity(entity).is_some_and(|data| {
                data.traits.ownership_epoch == ownership_epoch && data.traits.is_written_by(player)
            })
        };
        self.goals
            .retain(|&entity, goal| is_current(entity, goal.target.ownership_epoch));

        // An entity that has reached its goal takes the next.
        let mut steps = Vec::new();
        for (&entity, moves) in &mut self.waiting {
            let last = self.goals.get(&entity);
            let taken = last.map_or(0, |goal| goal.target.frame);
            moves.retain(|&frame, waiting| {
                frame > taken && is_current(entity, waiting.ownership_epoch)
            });
            if last.is_some_and(|goal| !goal.is_reached) {
                continue;
            }
            let Some(data) = world.entity(entity) else {
                continue;
            };
            let gap = format
                .cadence(Tier::Near, data.update_frequency())
                .gap(world.rates);
            let Some(goal) = next_goal(moves, last, gap, world) else {
                continue;
            };
            // A move is in the space of the entity's parent, and the Mode judges in the world's.
            let parent = data.linked_parent().and_then(|parent| world.entity(parent));
            let local = goal.target.pose;
            if allow(
                entity,
                parent.map_or(local, |parent| parent.pose().compose(local)),
            ) {
                self.goals.insert(entity, goal);
            } else {
                steps.push((entity, Step::PutBack));
            }
        }
        self.waiting.retain(|_, moves| !moves.is_empty());
        self.head_for_goals(world, &mut steps);
        steps
    }

    /// Adds a step for each entity that is on its way.
    fn head_for_goals(&mut self, world: &World, steps: &mut Vec<(Entity, Step)>) {
        for (&entity, goal) in &mut self.goals {
            if goal.is_reached {
                continue;
            }
            let frames_left = goal.due.saturating_sub(world.frame());
            goal.is_reached = frames_left == 0;
            let Some(data) = world.entity(entity) else {
                continue;
            };
            let target = goal.target.pose;
            if goal.is_teleport {
                if goal.is_reached {
                    steps.push((entity, Step::TeleportTo(target)));
                }
            } else if goal.is_reached {
                steps.push((entity, Step::MoveTo(target)));
            } else {
                let pose = data
                    .linked_pose()
                    .blend(target, 1.0 / (frames_left + 1) as f32);
                steps.push((entity, Step::MoveTo(pose)));
            }
        }
    }
}

/// Takes the move to head for after `last`, if it is time to. The owner sends one every `gap`
/// frames.
fn next_goal(
    moves: &mut BTreeMap<u64, Move>,
    last: Option<&Goal>,
    gap: f64,
    world: &World,
) -> Option<Goal> {
    let now = world.frame();
    let tick = world.rates.tick();
    let trail = (gap.min(tick) - 1e-3).ceil() as u64 - 1;
    // Of the moves that are overdue, only the newest counts.
    let overdue = moves
        .values()
        .take_while(|waiting| waiting.frame + trail <= now)
        .last();
    let target = *overdue.or(moves.values().next())?;

    let taken = last.map_or(0, |goal| goal.target.frame);
    let is_under_way = last.is_some_and(|goal| !goal.is_rest)
        && (target.frame - taken) as f64 <= SILENCE * tick + gap;
    let is_teleport = target.teleported > taken;
    // The Mode judges a move as it is taken, so none is taken sooner than the entity must set out
    // for it.
    if target.frame > now && (is_teleport || !is_under_way) {
        return None;
    }
    moves.retain(|&frame, _| frame > target.frame);
    Some(Goal {
        target,
        due: target.frame + trail,
        is_teleport,
        is_reached: false,
        is_rest: last.is_some_and(|goal| goal.target.pose == target.pose),
    })
}
