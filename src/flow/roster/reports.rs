//! What the Sentinel can say of its connections.

use super::Roster;
use crate::events::JoinState;
use crate::ids::{Owner, PeerId};

/// One connection, as the Sentinel knows it.
pub(crate) struct Standing {
    pub peer: PeerId,
    pub state: JoinState,
    pub player: Option<Owner>,
    pub identity: Option<String>,
    pub world: Option<String>,
    pub hub: Option<String>,
}

impl Roster {
    /// The state of every connection.
    pub fn states(&self) -> impl Iterator<Item = JoinState> {
        let seated = self
            .seats
            .values()
            .filter(|seat| seat.dropped.is_none())
            .map(|seat| seat.journey.state);
        self.pending
            .keys()
            .map(|_| JoinState::PendingHandshake)
            .chain(seated)
    }

    /// The players who have dropped and may still resume.
    pub fn dropped(&self) -> usize {
        self.seats.len() - self.owners.len()
    }

    /// Whether there is no player, not even one who may resume.
    pub fn is_empty(&self) -> bool {
        self.seats.is_empty()
    }

    pub fn world_count(&self) -> usize {
        self.worlds.len()
    }

    /// Players by id, then those who are not accepted yet.
    pub fn standings(&self) -> Vec<Standing> {
        let seated = self
            .seats
            .values()
            .filter(|seat| seat.dropped.is_none())
            .map(|seat| &seat.journey)
            .map(|journey| Standing {
                peer: journey.peer,
                state: journey.state,
                player: Some(journey.owner()),
                identity: journey.soul.identity.clone(),
                world: journey
                    .world
                    .and_then(|world| self.worlds.get(&world))
                    .map(|status| status.name.clone()),
                hub: self.hubs.place_of(journey.peer).map(String::from),
            });
        let pending = |&peer| Standing {
            peer,
            state: JoinState::PendingHandshake,
            player: None,
            identity: None,
            world: None,
            hub: None,
        };
        seated.chain(self.pending.keys().map(pending)).collect()
    }
}
