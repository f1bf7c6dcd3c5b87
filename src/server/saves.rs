//! When a world is saved, and how one opens from a save.

use std::sync::Arc;

use super::Authority;
use crate::error::{Error, Result};
use crate::game::Game;
use crate::hooks::Hook;
use crate::level::{Level, LevelLoader};
use crate::mail::{SavedLevel, uuid_of};
use crate::post::Post;
use crate::reason::{Cause, Reason};
use crate::save::Save;
use crate::settings::Settings;
use crate::world::{Destination, Restored};

/// A save of a whole world, which has been read and checked.
pub(crate) struct Restoration {
    pub(super) save: Save,
    /// There is at least one.
    levels: Vec<Arc<Level>>,
    entities: Vec<Restored>,
}

impl Restoration {
    pub fn read(save: &Save, game: &Game, settings: &Settings) -> Result<Self> {
        let mut levels: Vec<Arc<Level>> = Vec::new();
        for saved in &save.header.levels {
            let level = game.load_level(&saved.name, &settings.limits)?;
            let is_repeated = levels.iter().any(|other| other.key() == level.key());
            if level.uuid() != uuid_of(&saved.uuid) || is_repeated {
                return Err(Error::Invalid(format!(
                    "the level {:.64?} has another UUID than it had in the save",
                    saved.name
                )));
            }
            levels.push(level);
        }
        let Some(main) = levels.first() else {
            return Err(Error::Invalid(
                "this save has chosen entities and no world: give it to `restore_entities`".into(),
            ));
        };
        main.world_settings(&settings.world)?;
        let rates = settings.rates();
        if rates.round_of(save.frame()) == rates.round_of(u64::MAX) {
            return Err(Error::Invalid(format!(
                "the save's frame {} is past the last that a world can send",
                save.frame()
            )));
        }

        let destination = Destination {
            game: game.name(),
            catalog: game.catalog(),
            levels: &levels,
            limits: &settings.limits,
        };
        let mut entities = destination.read(save)?;
        for (level, saved) in levels.iter().zip(&save.header.levels) {
            entities.extend(added_since(level, saved));
        }
        let what = "the number of entities in the restored world";
        Error::check_limit(what, "entities", settings.limits.entities, entities.len())?;
        Ok(Self {
            save: save.clone(),
            levels,
            entities,
        })
    }
}

/// What a later version of a level places beyond what the saved one did.
fn added_since(level: &Level, saved: &SavedLevel) -> impl Iterator<Item = Restored> {
    let added = level.placed().skip(saved.placed as usize);
    added.map(|(entity, state, blueprint)| Restored {
        entity,
        state: state.clone(),
        rules: blueprint.rules.clone(),
    })
}

impl Authority {
    /// In place of [`begin`](Self::begin), for a world that has just been made.
    pub(super) fn restore(&mut self, restoration: Restoration, out: &mut Vec<Post>) {
        let Restoration {
            save,
            levels,
            entities,
        } = restoration;
        self.reset_for(&levels[0]);
        for level in &levels {
            self.add_level(level.clone());
        }
        self.world.put_restored(entities);
        self.world.restore_players(&save);
        for level in &levels {
            self.simulation
                .run(Hook::LevelLoaded(level), &mut self.world);
        }
        let restored = self.mode.on_restore(&mut self.world, &save);
        if let Err(error) = &restored {
            // To go on without the Mode's state would lose that in the next save.
            let text = format!("the world cannot be restored: {error}");
            self.world.report("on_restore", restored);
            self.world.abandon_saves();
            self.close(Reason::new(Cause::WorldClosed, text), out);
            return;
        }
        self.announce(out);
        self.admit_bots(out);
    }

    /// At the end of a frame.
    pub(super) fn advance_saves(&mut self) {
        if self.world.is_saving() {
            self.world.continue_save();
        } else if self.world.is_save_asked_for() && !self.world.is_changing_levels() {
            self.begin_save();
        }
    }

    /// Before the frames stop for good.
    pub fn finish_saves(&mut self) {
        self.world.fail_saves_that_wait();
        self.complete_saves();
    }

    /// Before the entities go.
    pub(super) fn complete_saves(&mut self) {
        while self.closed.is_none() {
            if self.world.is_saving() {
                self.world.continue_save();
            } else if self.world.is_save_asked_for() {
                self.begin_save();
            } else {
                break;
            }
        }
    }

    fn begin_save(&mut self) {
        let mode_state = self.mode.on_save(&self.world);
        self.world.begin_save(mode_state);
        self.world.continue_save();
    }
}
