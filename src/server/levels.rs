//! Loads and unloads a world's levels, and tells the Sentinel which there are.

use std::sync::Arc;

use super::Authority;
use crate::hooks::Hook;
use crate::ids::LevelKey;
use crate::level::Level;
use crate::mail::{Changes, LoadedLevel, ToSentinel, WorldStatus};
use crate::pose_format::Format;
use crate::post::Post;
use crate::roles::NetMode;
use crate::world::{LevelInstance, Rewind};

impl Authority {
    /// Makes `level` the main level, in place of everything. Its settings have been checked.
    pub fn begin(&mut self, level: Arc<Level>, out: &mut Vec<Post>) {
        self.complete_saves();
        self.world.on_travelled();
        self.reset_for(&level);
        self.load_additive(level, out);
        self.admit_bots(out);
    }

    /// Empties the world, and gives it the settings of its next main level.
    pub(super) fn reset_for(&mut self, level: &Level) {
        for LevelInstance { level, .. } in self.world.levels.clone().iter().rev() {
            self.simulation
                .run(Hook::LevelUnloaded(level), &mut self.world);
        }
        self.world.clear();
        self.players_leave_level();
        self.generation += 1;

        let settings = level
            .world_settings(&self.world.settings)
            .unwrap_or_else(|_| self.world.settings.clone());
        self.format = Format::new(&settings.format(), self.world.rates).unwrap_or_default();
        self.max_interpolation_gaps = settings.max_interpolation_gaps;
        let is_networked = self.world.net_mode() != NetMode::Standalone;
        if is_networked {
            settings.warn_if_capped(self.world.name(), self.world.rates);
        }
        let max_rewind = if is_networked {
            settings.max_rewind
        } else {
            0.0
        };
        self.world.rewind = Rewind::new(self.format.clone(), max_rewind);
        self.changes = Changes {
            reset: Some(settings.rules()),
            ..Changes::default()
        };
    }

    /// Lists a level as loaded, and places nothing.
    pub(super) fn add_level(&mut self, level: Arc<Level>) {
        self.last_instance += 1;
        self.world.levels.push(LevelInstance {
            level,
            instance: self.last_instance,
        });
    }

    pub(super) fn load_additive(&mut self, level: Arc<Level>, out: &mut Vec<Post>) {
        self.add_level(level.clone());
        for (entity, state, blueprint) in level.placed() {
            let slot = self
                .world
                .store
                .put(entity, state.clone(), self.world.frame);
            self.world.store.set_rules(slot, blueprint.rules.clone());
        }
        self.simulation
            .run(Hook::LevelLoaded(&level), &mut self.world);
        self.call("on_level_loaded", |mode, world| {
            mode.on_level_loaded(world, &level)
        });
        self.announce(out);
    }

    pub(super) fn unload(&mut self, key: LevelKey, out: &mut Vec<Post>) {
        let levels = &self.world.levels;
        let Some(at) = levels.iter().position(|loaded| loaded.level.key() == key) else {
            return;
        };
        let LevelInstance { level, instance } = self.world.levels[at].clone();
        self.simulation
            .run(Hook::LevelUnloaded(&level), &mut self.world);
        self.world.levels.remove(at);
        for (entity, ..) in level.placed() {
            self.world.store.despawn(entity);
        }
        for player in self.players.values_mut() {
            player.levels.retain(|&loaded| loaded != instance);
        }
        self.announce(out);
    }

    pub fn status(&self) -> WorldStatus {
        let world = &self.world;
        let settings = world
            .level()
            .and_then(|level| level.world_settings(&world.settings).ok());
        let levels = world
            .levels
            .iter()
            .map(|LevelInstance { level, instance }| LoadedLevel {
                level: level.reference(),
                instance: *instance,
                description: level.description.clone(),
            });
        WorldStatus {
            world: world.id,
            name: world.name.clone(),
            generation: self.generation,
            levels: levels.collect(),
            format: settings.as_ref().unwrap_or(&world.settings).format(),
            origin: self.clock.origin(),
            guid_prefix: world.guids.prefix.0,
        }
    }

    /// Sends the Sentinel the world's status.
    pub(super) fn announce(&mut self, out: &mut Vec<Post>) {
        self.told_origin = self.clock.origin();
        out.push(Post::Sentinel(ToSentinel::WorldStatus(self.status())));
    }
}
