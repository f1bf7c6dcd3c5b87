//! The calls by which a server shows a player the last few seconds.

use std::time::Duration;

use super::World;
use crate::error::{Error, Result};
use crate::ids::{Entity, Owner};
use crate::roles::NetMode;

const MAX_HISTORY: Duration = Duration::from_secs(60);

/// A short replay that is to be made and sent.
#[cfg_attr(
    not(feature = "runtime"),
    expect(dead_code, reason = "only a server makes one")
)]
pub(crate) struct ClipOrder {
    pub player: Owner,
    /// The player's groups when it was ordered.
    pub groups: Vec<u32>,
    pub name: String,
    pub eye: Entity,
    pub frames: u64,
}

#[derive(Default)]
pub(crate) struct Clips {
    /// How many frames the server is to remember.
    pub history: u64,
    /// These wait for the next capture.
    pub orders: Vec<ClipOrder>,
}

impl World {
    /// Has the server remember this much of the world's past from now on, up to a minute, for
    /// [`send_replay`](Self::send_replay). Zero forgets it, as at the start.
    pub fn keep_history(&mut self, length: Duration) -> Result {
        if !matches!(
            self.net_mode(),
            NetMode::ListenServer | NetMode::DedicatedServer
        ) {
            return Err(Error::NotAllowed(
                "only a server's world keeps a history".into(),
            ));
        }
        if length > MAX_HISTORY {
            return Err(Error::Invalid(format!(
                "a world keeps at most {MAX_HISTORY:?} of history, not {length:?}"
            )));
        }
        self.clips.history = self.frames_in(length);
        Ok(())
    }

    /// Sends a player a [`Replay`](crate::Replay) of the last `length` of the history, as a kill-cam.
    ///
    /// It has what this player would have been sent, had it stood where `eye` did. So it has no field,
    /// event or entity that the player may not see. It is made off the frame's thread, and comes as a
    /// [transfer](Self::transfer) of that name, unless the player has dropped by then. It begins no
    /// sooner than `eye` did, and none is sent if that was not there at all.
    pub fn send_replay(
        &mut self,
        player: Owner,
        name: &str,
        eye: Entity,
        length: Duration,
    ) -> Result {
        self.check_player(player)?;
        if self.clips.history == 0 {
            return Err(Error::NotAllowed(
                "this world has no history: call `keep_history` first".into(),
            ));
        }
        if player.is_bot() {
            return Err(Error::NotAllowed("a bot cannot be sent a replay".into()));
        }
        let order = ClipOrder {
            player,
            groups: self.soul_mut(player)?.groups.clone(),
            name: name.into(),
            eye,
            frames: self.frames_in(length),
        };
        self.clips.orders.push(order);
        Ok(())
    }

    fn frames_in(&self, time: Duration) -> u64 {
        (time.as_secs_f64() * self.rates.tick()).ceil() as u64
    }
}
