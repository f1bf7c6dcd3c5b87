//! Keeps Bevy's entities and Greenroom's in step, both ways.
//!
//! A *push* writes to Greenroom what systems have changed, and a *pull* writes to Bevy what
//! Greenroom has. No system runs between a push and the next pull, so neither overwrites what the
//! other has not seen. Each part does both through one `SystemState`, and so does not take its own
//! writes for changes. What a push is refused, the next pull undoes.

mod column;
mod entities;
mod parents;
mod poses;
mod spawns;
mod survey;

use bevy_ecs::prelude::*;

use crate::components::Spawned;
use crate::messages::Fault;
pub use column::Replicated;
pub(crate) use column::{Column, column_of};
pub use entities::NetEntities;
use parents::Parents;
use poses::Poses;
pub(crate) use poses::{pose_of, show_pose};
use survey::Survey;
pub(crate) use survey::View;

/// One entity, as each world knows it.
#[derive(Clone, Copy)]
pub(crate) struct Pair {
    entity: Entity,
    id: greenroom::Entity,
}

pub(crate) struct Mirror {
    survey: Survey,
    poses: Poses,
    parents: Parents,
    /// One for each type of component.
    columns: Vec<Box<dyn Column>>,
    /// The game's code has run since the last push.
    is_push_due: bool,
}

impl Mirror {
    pub fn new(world: &mut World, columns: Vec<Box<dyn Column>>) -> Self {
        Self {
            survey: Survey::new(world),
            poses: Poses::new(world),
            parents: Parents::new(world),
            columns,
            is_push_due: false,
        }
    }

    pub fn note_bevy_ran(&mut self) {
        self.is_push_due = true;
    }

    pub fn push(&mut self, world: &mut World) {
        self.is_push_due = false;
        spawns::push_spawns(world, &self.columns);
        self.parents.push(world);
        self.poses.push(world);
        for column in &mut self.columns {
            column.push(world);
        }
        // This is last, so that a child that was taken off its parent does not go with it.
        spawns::push_despawns(world);
        for error in std::mem::take(&mut world.resource_mut::<NetEntities>().faults) {
            Fault(error).report(world);
        }
    }

    pub fn pull(&mut self, world: &mut World, view: View) {
        if self.is_push_due {
            self.push(world);
        }

        // Values are written in place first. Insertions and removals wait, as they run the game's
        // observers.
        let work = self.survey.run(world, view);
        self.poses.pull(world, &work.poses);
        if work.is_only_motion {
            return;
        }
        for column in &mut self.columns {
            if let Some(pairs) = work.by_type.get(&column.message_type()) {
                column.pull(world, pairs);
            }
        }
        self.parents.pull(world, &work.changed);

        self.survey.apply(world);
        self.poses.apply(world);
        for column in &mut self.columns {
            column.apply(world);
        }
        self.parents.apply(world);
        for entity in work.spawned {
            if world.get_entity(entity).is_ok() {
                world.trigger(Spawned { entity });
                world.flush();
            }
        }
        // Those observers may have written something.
        self.push(world);
    }
}

/// Why getting a part's parameters cannot fail.
const IS_SET_UP: &str = "the plug-in has added what the mirror needs";
