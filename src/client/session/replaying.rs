//! A session that plays a replay. It tells itself the flow messages that a server would have sent.

use uuid::Uuid;

use super::{ClientSession, Session};
use crate::client::replica::Replica;
use crate::error::{Error, Result};
use crate::events::ClientEvent;
use crate::ids::Owner;
use crate::mail::{Down, LoadAdditive, LoadLevel, ReplayLevel, ServerReady, uuid_of};
use crate::reason::{Cause, Reason};
use crate::replay::{Jump, Playback};

pub(super) struct Replaying {
    pub playback: Playback,
    /// The levels that the game has been told to load, the main one first.
    levels: Vec<Uuid>,
    /// The epoch of the last of those loads.
    epoch: u32,
}

fn uuid_of_level(level: &ReplayLevel) -> Uuid {
    uuid_of(level.level.as_ref().map_or(&[], |level| &level.uuid))
}

impl ClientSession {
    pub fn play_replay(&mut self, playback: Playback) {
        let (options, accept) = (&self.options, playback.accept());
        let mut replica =
            Replica::new(&options.game, &options.settings, &accept, options.client_id);
        replica.is_replay = true;
        replica.world.translator.clone_from(&playback.translator);
        self.replace_session(Session::Following(Box::new(replica)));
        self.end_lines("the client has begun a replay");
        self.restart_clock();
        self.events.push(ClientEvent::Connected {
            player: Owner(accept.owner),
            resumed: false,
        });
        self.replaying = Some(Box::new(Replaying {
            playback,
            levels: Vec::new(),
            epoch: 0,
        }));
    }

    pub fn playback(&mut self) -> Option<&mut Playback> {
        Some(&mut self.replaying.as_mut()?.playback)
    }

    pub(super) fn is_replaying(&self) -> bool {
        matches!(&self.session, Session::Following(replica) if replica.is_replay)
    }

    /// Fails in a replay.
    pub fn require_listener(&self) -> Result {
        if self.is_replaying() {
            return Err(Error::NotAllowed(
                "the client plays a replay, which cannot hear it".into(),
            ));
        }
        Ok(())
    }

    /// In place of an update's frames.
    pub(super) fn update_replay(&mut self) {
        let Some(mut replaying) = self.replaying.take() else {
            return;
        };
        let result = self.play(&mut replaying);
        match self.load_failure.take() {
            Some(text) => self.disconnect(Reason::new(Cause::Level, text)),
            None => match result {
                Ok(()) => self.replaying = Some(replaying),
                Err(reason) => self.disconnect(reason),
            },
        }
    }

    fn play(&mut self, replaying: &mut Replaying) -> Result<(), Reason> {
        let playback = &mut replaying.playback;
        if let (None, Session::Following(replica)) = (playback.jump, &mut self.session) {
            let is_at_cut = playback.advance(self.elapsed);
            replica.play(playback)?;
            playback.jump = is_at_cut.then_some(Jump::Cut);
        }
        // Time stands still while the game loads.
        if playback.jump.is_none() || !self.set_stage(replaying) {
            return Ok(());
        }
        let epoch = self.stay.epoch;
        self.on_flow(Down::ServerReady(ServerReady { epoch }));
        match &mut self.session {
            Session::Following(replica) => replica.jump(&mut replaying.playback),
            _ => Ok(()),
        }
    }

    /// Loads and unloads levels to fit the playback's time. Returns whether all are loaded.
    fn set_stage(&mut self, replaying: &mut Replaying) -> bool {
        let stage = replaying.playback.stage();
        let wanted: Vec<_> = stage.levels.iter().map(uuid_of_level).collect();
        if replaying.levels.first() != wanted.first() {
            replaying.levels.clear();
        }
        for uuid in replaying
            .levels
            .extract_if(.., |uuid| !wanted.contains(uuid))
        {
            self.on_unload_level(uuid);
        }
        for (level, uuid) in stage.levels.iter().zip(wanted) {
            if replaying.levels.contains(&uuid) {
                continue;
            }
            replaying.epoch += 1;
            let ReplayLevel { level, description } = level.clone();
            let epoch = replaying.epoch;
            self.on_flow(if replaying.levels.is_empty() {
                Down::LoadLevel(LoadLevel {
                    epoch,
                    level,
                    description,
                    world: replaying.playback.replay().header().world.clone(),
                    ..LoadLevel::default()
                })
            } else {
                Down::LoadAdditive(LoadAdditive {
                    epoch,
                    level,
                    description,
                })
            });
            replaying.levels.push(uuid);
        }
        let loaded = self.stay.loads.iter().filter(|load| load.reported);
        loaded.count() == replaying.levels.len()
    }
}
