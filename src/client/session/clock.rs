//! Keeps the world's clock from running backwards, whatever happens to the session.
//!
//! A client's guess at the server's time can fall: the server skips time after a hitch, and a
//! client that has lost it carries on from its own frames, which are ahead. The clock then runs
//! slowly until the guess has caught up.

use std::time::Duration;

use super::{ClientSession, Session};

/// The pace of a clock that is ahead of its server's.
const SLOW: f64 = 0.5;

impl ClientSession {
    /// Sets the clock for this update.
    pub(super) fn advance_clock(&mut self) {
        // The blank world stands in while a level loads, so it has the clock between two worlds.
        let shown = self.blank.clock;
        let clock = match &self.session {
            Session::Hosting(host) => host.clock().max(shown),
            Session::Following(replica) => match replica.server_clock(self.now) {
                // A replay's goes where a seek takes it.
                Some(time) if replica.is_replay => time,
                Some(guess) => guess.max(shown + self.elapsed.mul_f64(SLOW)),
                None if shown.is_zero() => shown,
                None => shown + self.elapsed,
            },
            Session::None => shown,
        };
        self.set_clock(clock);
    }

    /// The player is in another world now, which has a time of its own.
    pub(super) fn restart_clock(&mut self) {
        self.set_clock(Duration::ZERO);
    }

    fn set_clock(&mut self, clock: Duration) {
        self.blank.clock = clock;
        if let Some(world) = self.real_world_mut() {
            world.clock = clock;
        }
    }
}
