//! The drawn poses of all entities, in one array that the page reads in place.
//!
//! The page keeps the same list of entities, by repeating each addition and removal.

use std::collections::BTreeMap;

use greenroom::{Entity, Pose, World};

use crate::convert::floats_of;

#[derive(Default)]
pub struct Rows {
    entities: Vec<Entity>,
    poses: Vec<[f32; 7]>,
    by_entity: BTreeMap<Entity, usize>,
}

impl Rows {
    pub fn add(&mut self, entity: Entity) {
        self.by_entity.insert(entity, self.entities.len());
        self.entities.push(entity);
        self.poses.push(floats_of(Pose::IDENTITY));
    }

    /// Returns its row, which the last entity takes.
    pub fn remove(&mut self, entity: Entity) -> Option<usize> {
        let row = self.by_entity.remove(&entity)?;
        self.entities.swap_remove(row);
        self.poses.swap_remove(row);
        if let Some(&moved) = self.entities.get(row) {
            self.by_entity.insert(moved, row);
        }
        Some(row)
    }

    pub fn draw(&mut self, world: &World) {
        for (&entity, pose) in self.entities.iter().zip(&mut self.poses) {
            if let Some(entity) = world.entity(entity) {
                *pose = floats_of(entity.drawn_pose());
            }
        }
    }

    pub fn address(&self) -> u32 {
        self.poses.as_ptr() as u32
    }
}
