//! Moves proxies' interpolated fields towards their next states, which wait in the backlog.
//!
//! A field never goes beyond the newest state. If the next one is late, the field stands, and then
//! makes up the way without a jump.

use rustc_hash::FxHashMap;

use super::backlog::Backlog;
use super::timetable::Timetable;
use crate::ids::Entity;
use crate::world::{OtherEnd, World};

#[derive(Default)]
struct Progress {
    /// The number in the backlog of the state that it is heading for.
    goal: u64,
    /// How much of the way there it has come.
    share: f64,
    /// When that state was due, as of the last picture.
    due: f64,
}

#[derive(Default)]
pub(super) struct Approaches {
    /// The proxies with interpolated fields that have a state waiting.
    by_entity: FxHashMap<Entity, Progress>,
    /// Replica time in the last picture.
    last_picture: f64,
}

impl Approaches {
    /// A state with an approach has been put into the backlog.
    pub fn expect(&mut self, entity: Entity) {
        self.by_entity.entry(entity).or_default();
    }

    /// After the states that are due by `replica` time have been applied.
    pub fn draw(
        &mut self,
        world: &mut World,
        backlog: &mut Backlog,
        timetable: &Timetable,
        replica: f64,
    ) {
        let last_picture = self.last_picture;
        self.last_picture = replica;
        self.by_entity.retain(|&entity, progress| {
            let Some((item, next)) = backlog.next_state(entity) else {
                world.store.set_blend(entity, None);
                return false;
            };
            let (Some(state), Some(approach)) = (&next.state, next.approach) else {
                world.store.set_blend(entity, None);
                return true;
            };
            let due = timetable.due_at(world, item);
            let mut since = last_picture.max(due - approach.length);
            if progress.goal != item.number {
                // It sets off when it has reached the state before.
                since = since.max(progress.due.min(replica));
                progress.goal = item.number;
                progress.share = 0.0;
                let other = OtherEnd::After(state.components.clone());
                world.store.set_blend(entity, Some(other));
            }

            // What is left of the way is spread over what is left of the time.
            progress.due = due;
            if replica >= due || (approach.is_jump && replica >= since) {
                progress.share = 1.0;
            } else if replica > since {
                progress.share += (1.0 - progress.share) * (replica - since) / (due - since);
            }
            world.store.advance_blend(entity, progress.share as f32);
            backlog.look_by(entity, due);
            true
        });
    }
}
