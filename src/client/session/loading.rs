//! Finds the levels that the authority names, and tells it when the game has loaded them.

use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use super::{ClientSession, Session};
use crate::error::{Error, Result};
use crate::events::{ClientEvent, Load};
use crate::ids::LevelKey;
use crate::level::Level;
use crate::mail::{ClientReady, LevelRef, LoadFailed, Up, uuid_of};

/// A level that the authority has told the client to load.
pub(super) struct Loading {
    /// The epoch that names this load.
    epoch: u32,
    /// The authority's word for the level.
    wanted: LevelRef,
    /// What it places, if the authority is of another version of the game.
    description: Bytes,
    /// The client's copy of it. A game that loads by hand may have yet to get one.
    level: Option<Arc<Level>>,
    /// The game has finished loading it.
    finished: bool,
    /// `ClientReady` has been sent.
    pub reported: bool,
}

impl Loading {
    pub fn key(&self) -> LevelKey {
        LevelKey::of(uuid_of(&self.wanted.uuid))
    }
}

impl ClientSession {
    /// Asks the game to load a level, or tells the authority why this client cannot.
    pub(super) fn begin_load(&mut self, epoch: u32, wanted: LevelRef, description: Bytes) {
        let uuid = uuid_of(&wanted.uuid);
        if self
            .stay
            .loads
            .iter()
            .any(|load| load.key() == LevelKey::of(uuid))
        {
            let text = format!("the level {:.64?} is loaded already", wanted.name);
            self.post(Up::LoadFailed(LoadFailed { epoch, text }));
            return;
        }
        let level = match self.find_level(&wanted, &description) {
            Ok(level) => Some(level),
            Err(_) if self.options.manual_loading => None,
            Err(error) => {
                let text = error.to_string();
                self.post(Up::LoadFailed(LoadFailed { epoch, text }));
                return;
            }
        };
        let load = Load {
            session: self.sessions,
            epoch,
        };
        self.events.push(ClientEvent::LoadLevel {
            load,
            name: wanted.name.clone(),
            uuid,
            additive: epoch != self.stay.epoch,
            is_missing: level.is_none(),
        });
        self.stay.loads.push(Loading {
            epoch,
            wanted,
            description,
            level,
            finished: false,
            reported: false,
        });
        if !self.options.manual_loading {
            self.finish_load(load);
        }
    }

    /// The client's copy of a level, if that is the same as the authority's.
    fn find_level(&self, wanted: &LevelRef, description: &Bytes) -> Result<Arc<Level>> {
        // A hosted world has loaded the level already, and its player shares that copy.
        let hosted = match self.real_world() {
            Some(world) if world.is_authority() => world.levels.as_slice(),
            _ => &[],
        };
        let level = match hosted
            .iter()
            .find(|loaded| loaded.level.name() == wanted.name)
        {
            Some(loaded) => loaded.level.clone(),
            None => self.options.game.find_level(
                uuid_of(&wanted.uuid),
                &wanted.name,
                &self.options.settings.limits,
            )?,
        };
        self.accept_copy(level, wanted, description)
    }

    /// Fails unless a level is the authority's. For one of another version the UUID is enough, and
    /// the entities are then those that it has described.
    fn accept_copy(
        &self,
        level: Arc<Level>,
        wanted: &LevelRef,
        description: &Bytes,
    ) -> Result<Arc<Level>> {
        match self
            .real_world()
            .and_then(|world| world.translator.as_ref())
        {
            None if level.reference() == *wanted => Ok(level),
            Some(translator) if level.uuid() == uuid_of(&wanted.uuid) => {
                let limits = &self.options.settings.limits;
                Ok(Arc::new(level.as_described(
                    description,
                    translator,
                    limits,
                )?))
            }
            _ => Err(Error::Invalid(format!(
                "the client's copy of the level {:.64?} differs from the server's",
                wanted.name
            ))),
        }
    }

    /// The place of a load that is neither finished nor overtaken.
    fn open_load(&self, load: Load) -> Option<usize> {
        let is_it = |loading: &Loading| loading.epoch == load.epoch && !loading.finished;
        let at = self.stay.loads.iter().position(is_it)?;
        (load.session == self.sessions).then_some(at)
    }

    /// Finishes a load with a copy of its level that the game has got by itself.
    pub fn finish_load_with(&mut self, load: Load, mut level: Level) -> Result {
        let Some(at) = self.open_load(load) else {
            return Ok(());
        };
        let loading = &self.stay.loads[at];
        let options = &self.options;
        level.prepare(
            &loading.wanted.name,
            options.game.catalog(),
            &options.settings.limits,
        )?;
        let level = self.accept_copy(Arc::new(level), &loading.wanted, &loading.description)?;
        self.stay.loads[at].level.get_or_insert(level);
        self.finish_load(load);
        Ok(())
    }

    /// An overtaken load is ignored. A level that was missing is looked for again.
    pub fn finish_load(&mut self, load: Load) {
        let Some(at) = self.open_load(load) else {
            return;
        };
        let loading = &self.stay.loads[at];
        if loading.level.is_none() {
            match self.find_level(&loading.wanted, &loading.description) {
                Ok(level) => self.stay.loads[at].level = Some(level),
                Err(error) => {
                    let (epoch, text) = (load.epoch, error.to_string());
                    self.post(Up::LoadFailed(LoadFailed { epoch, text }));
                    return;
                }
            }
        }
        self.stay.loads[at].finished = true;
        self.report_loads();
    }

    /// An additive level is reported after the main one, whichever finished first.
    fn report_loads(&mut self) {
        while self.stay.loads.first().is_some_and(|main| main.finished)
            && let Some(loading) = self
                .stay
                .loads
                .iter_mut()
                .find(|loading| loading.finished && !loading.reported)
        {
            loading.reported = true;
            let mut ready = ClientReady {
                epoch: loading.epoch,
                interpolation_gaps: None,
            };
            if let Session::Following(replica) = &mut self.session
                && let Some(level) = &loading.level
            {
                replica.add_level(level, &mut self.outbox);
                ready.interpolation_gaps = replica.declared_gaps;
            }
            self.post(Up::ClientReady(ready));
        }
    }

    pub fn fail_load(&mut self, load: Load, why: &str) {
        if let Some(at) = self.open_load(load) {
            let name = &self.stay.loads[at].wanted.name;
            let text = format!("the client could not load the level `{name}`: {why:.500}");
            let epoch = load.epoch;
            self.post(Up::LoadFailed(LoadFailed { epoch, text }));
        }
    }

    pub(super) fn on_unload_level(&mut self, uuid: Uuid) {
        let loads = &mut self.stay.loads;
        let Some(at) = loads
            .iter()
            .position(|load| uuid_of(&load.wanted.uuid) == uuid)
        else {
            return;
        };
        let name = loads.remove(at).wanted.name;
        if let Session::Following(replica) = &mut self.session {
            replica.remove_level(LevelKey::of(uuid));
        }
        // The game hears of the despawns before it hears that their level is gone.
        self.tell();
        self.events.push(ClientEvent::UnloadLevel { name, uuid });
    }
}
