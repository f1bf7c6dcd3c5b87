//! Keeps one address from taking all of a server's handshakes, seats or worlds.

use rustc_hash::FxHashSet;

use super::{Roster, VenueKey};
use crate::ids::PeerId;
use crate::reason::{Cause, Reason};
use crate::transport::Party;

/// The client whose request opens a world.
pub(super) struct Opener {
    /// The address that the world is charged to.
    party: Party,
    /// The connection that asked for the world.
    peer: PeerId,
}

impl Roster {
    pub(super) fn party_of(&self, peer: PeerId) -> Option<Party> {
        match self.owners.get(&peer) {
            Some(owner) => self.seats.get(owner).map(|seat| seat.party),
            None => self
                .pending
                .get(&peer)
                .map(|pending| Party::of(pending.address.ip())),
        }
    }

    pub(super) fn check_room_for_handshake(&self, party: Party) -> Result<(), Reason> {
        let limits = &self.settings.limits;
        let from_there = self
            .pending
            .values()
            .filter(|pending| Party::of(pending.address.ip()) == party);
        if self.pending.len() >= limits.handshakes {
            Err(Reason::new(
                Cause::Full,
                "too many clients are joining at once (the limit `handshakes`)",
            ))
        } else if !party.is_loopback() && from_there.count() >= limits.handshakes_of_one_address() {
            let text = "too many clients are joining from this address \
                        (the limit `handshakes_per_address`)";
            Err(Reason::new(Cause::Full, text))
        } else {
            Ok(())
        }
    }

    pub(super) fn check_room_for_seat(&self, peer: PeerId) -> Result<(), Reason> {
        let max = self.settings.max_clients;
        let per_address = self.settings.limits.clients_per_address;
        let party = self.party_of(peer);
        let from_there = self.seats.values().filter(|seat| Some(seat.party) == party);
        if self.seats.len() >= max as usize {
            Err(Reason::new(
                Cause::Full,
                format!("the server is full: `max_clients` is {max}"),
            ))
        } else if per_address > 0 && from_there.count() >= per_address {
            let text = format!(
                "this address has all its players: the limit `clients_per_address` is {per_address}"
            );
            Err(Reason::new(Cause::Full, text))
        } else {
            Ok(())
        }
    }

    /// Charges a world that is not open to the address of the client that asks for it.
    pub(super) fn charge_for_world(&mut self, peer: PeerId, name: &str) -> Result<(), Reason> {
        if self.openers.contains_key(name) {
            return Ok(());
        }
        let Some(party) = self.party_of(peer) else {
            return Ok(());
        };
        if self.has_too_many_empty_worlds(party) {
            let text = "this address has left too many worlds empty \
                        (the limit `empty_worlds_per_address`)";
            return Err(Reason::new(Cause::Full, text));
        }
        self.openers.insert(name.into(), Opener { party, peer });
        Ok(())
    }

    fn has_too_many_empty_worlds(&self, party: Party) -> bool {
        let max = self.settings.limits.empty_worlds_per_address;
        let opened: Vec<_> = self
            .openers
            .iter()
            .filter(|(_, opener)| opener.party == party)
            .collect();
        // This spares most requests the pass over all seats.
        if opened.len() < max {
            return false;
        }

        let connected = self.seats.values().filter(|seat| seat.is_connected());
        let in_use: FxHashSet<_> = connected
            .filter_map(|seat| self.worlds.get(&seat.journey.world?))
            .map(|world| &world.name)
            .collect();
        // A world is not empty while it is being looked for and its opener is still here.
        let is_awaited = |name: &str, opener: &Opener| {
            let key = VenueKey {
                is_hub: false,
                name: name.into(),
            };
            self.locating.contains_key(&key) && self.party_of(opener.peer).is_some()
        };
        let empty = opened
            .iter()
            .filter(|(name, opener)| !in_use.contains(name) && !is_awaited(name, opener));
        empty.count() >= max
    }
}
