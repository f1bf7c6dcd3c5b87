//! A replica that follows a replay. Its time is the playback's, and all its entities are proxies.

use super::Replica;
use crate::client::{approaches::Approaches, backlog::Backlog};
use crate::fade::Fading;
use crate::mail::Update;
use crate::pose_format::Format;
use crate::reason::Reason;
use crate::replay::{Jump, Playback};
use crate::replication::client::Proxies;

/// On a long way to a time, it draws every so many rounds, as tracks hold only a few samples.
const ROUNDS_A_STRIDE: f64 = 3.0;

impl Replica {
    /// Builds the world anew at the playback's time. Only the net changes are told.
    pub fn jump(&mut self, playback: &mut Playback) -> Result<(), Reason> {
        let is_seek = playback.jump == Some(Jump::Seek);
        self.apply_backlog();
        let stage = playback.stage();
        let format = stage
            .format
            .as_ref()
            .and_then(|it| Format::new(it, self.world.rates));
        self.format = format.unwrap_or_default();
        self.proxies = Proxies::new(self.format.clone(), &self.settings.client);
        self.backlog = Backlog::default();
        self.approaches = Approaches::default();
        self.orphans.clear();
        // What does not replicate is the level's own.
        let recorded = self.world.entities().filter(|data| data.traits.replicates);
        for entity in Vec::from_iter(recorded.map(|data| data.id)) {
            self.world.store.remove(entity);
        }

        let (frame, spawns) = playback.begin()?;
        self.set_time(frame);
        self.take_in(spawns);
        self.apply_backlog();
        self.play(playback)?;
        if is_seek {
            self.world.inbox.take();
        }
        Ok(())
    }

    /// Plays on to the playback's time.
    pub fn play(&mut self, playback: &mut Playback) -> Result<(), Reason> {
        let rates = self.world.rates;
        // A round is read as early as it would arrive over a link with no delay.
        let lead = rates.interpolation_delay(self.settings.client.interpolation_gaps)
            + rates.round_length();
        while let Some((frame, updates)) = playback.read(playback.time() + lead)? {
            if frame - lead > self.view_time() + ROUNDS_A_STRIDE * rates.round_length() {
                self.draw_at(frame - lead);
            }
            self.take_in(updates);
        }
        // What is drawn late would never get its last news.
        if playback.is_at_the_end() {
            self.apply_backlog();
        }
        self.draw_at(playback.time());
        if let Some(player) = self.world.local_player()
            && let Ok(soul) = self.world.soul_mut(player)
        {
            soul.spectated_body = playback.focus;
        }
        Ok(())
    }

    fn take_in(&mut self, updates: Vec<Update>) {
        for mut update in updates {
            update.epoch = self.epoch;
            // No recorder writes one, and nothing here would take it from the predictor.
            update.corrections.clear();
            self.receive(update);
        }
    }

    fn set_time(&mut self, time: f64) {
        if let Some(times) = &mut self.times {
            times.replica = time;
            times.input = time.floor();
        }
        self.heard = time;
        self.world.frame = time as u64;
    }

    fn draw_at(&mut self, time: f64) {
        let seconds = (time - self.view_time()).max(0.0) * self.world.rates.frame_time();
        let fading = Fading::new(&self.settings.client, seconds);
        self.set_time(time);
        self.draw_proxies(time, fading);
        let velocity = |entity| self.proxies.velocity(entity).unwrap_or_default();
        self.world.store.draw_seams(fading, velocity);
    }
}
