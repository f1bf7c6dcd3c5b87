//! What an authority has going with each player beside replication: calls, durable events and
//! transfers. None of it is about a level, so it goes straight to the player's connection.

use std::collections::{BTreeMap, VecDeque};

use crate::error::{Error, Result};
use crate::events::TransferId;
use crate::features::Features;
use crate::ids::{GuidPrefix, Owner, PeerId};
use crate::mail::{Down, Durable, DurableAck, durable};
use crate::settings::Limits;
use crate::transfers::Transfers;

/// About what a durable message takes beyond its encoding.
const ENVELOPE: usize = 64;

/// One player's line. It outlasts its connections.
pub(crate) struct Line {
    /// The player's connection, unless it has dropped.
    pub peer: Option<PeerId>,
    /// What that connection, or the last, can do.
    pub features: Features,
    /// Tells this stay in this world from every other.
    pub channel: u64,
    /// The number of the last durable message that came from the player.
    pub received: u64,
    /// The number of the last one for the player.
    last_number: u64,
    /// Those that the player has not acked, oldest first.
    unacked: VecDeque<Durable>,
    /// Their bytes.
    pub unacked_bytes: usize,
}

/// The transfers on one connection. They can begin while the player loads, and has no line yet.
pub(crate) struct Exchange {
    pub owner: Owner,
    pub transfers: Transfers,
}

#[derive(Default)]
pub(crate) struct Lines {
    pub by_player: BTreeMap<Owner, Line>,
    pub exchanges: BTreeMap<PeerId, Exchange>,
    /// Counts the channels and the transfers that this world has named.
    count: u32,
    /// The messages for each connection, in order.
    pub outbox: Vec<(PeerId, Down)>,
}

fn size_of(body: &durable::Body) -> usize {
    body.encoded_len() + ENVELOPE
}

impl Lines {
    /// An even number that no other world gives.
    fn next_id(&mut self, prefix: GuidPrefix) -> u64 {
        self.count = self.count.wrapping_add(2);
        u64::from(prefix.0) << 32 | u64::from(self.count)
    }

    pub fn next_transfer(&mut self, prefix: GuidPrefix) -> TransferId {
        TransferId(self.next_id(prefix))
    }

    /// A player has arrived over this connection. If that is a new one, what waited for it is sent.
    pub fn connect(&mut self, owner: Owner, peer: PeerId, features: Features, prefix: GuidPrefix) {
        let channel = self.next_id(prefix);
        let line = self.by_player.entry(owner).or_insert_with(|| Line {
            peer: None,
            features,
            channel,
            received: 0,
            last_number: 0,
            unacked: VecDeque::new(),
            unacked_bytes: 0,
        });
        let was_connected = line.peer == Some(peer);
        line.peer = Some(peer);
        line.features = features;
        if was_connected || !features.calls {
            return;
        }
        let open = DurableAck {
            channel: line.channel,
            received: line.received,
        };
        self.outbox.push((peer, Down::ChannelOpen(open)));
        for message in &line.unacked {
            self.outbox.push((peer, Down::Durable(message.clone())));
        }
    }

    pub fn on_ack(&mut self, owner: Owner, ack: DurableAck) {
        let Some(line) = self.by_player.get_mut(&owner) else {
            return;
        };
        let is_acked =
            |sent: &mut Durable| sent.channel == ack.channel && sent.number <= ack.received;
        while let Some(sent) = line.unacked.pop_front_if(is_acked) {
            line.unacked_bytes -= sent.body.as_ref().map_or(0, size_of);
        }
        if line.unacked.is_empty() {
            line.unacked.shrink_to(16);
        }
    }

    /// Sends a player a message now if it is connected, and again on resuming until it is acked.
    pub fn push(&mut self, owner: Owner, body: durable::Body) {
        let Some(line) = self.by_player.get_mut(&owner) else {
            return;
        };
        line.last_number += 1;
        line.unacked_bytes += size_of(&body);
        let message = Durable {
            channel: line.channel,
            number: line.last_number,
            body: Some(body),
        };
        if let Some(peer) = line.peer {
            self.outbox.push((peer, Down::Durable(message.clone())));
        }
        line.unacked.push_back(message);
    }

    /// The transfers on a connection, which begin with their first use.
    pub fn transfers(&mut self, owner: Owner, peer: PeerId, limits: Limits) -> &mut Transfers {
        let exchange = self.exchanges.entry(peer).or_insert_with(|| Exchange {
            owner,
            transfers: Transfers::new(limits),
        });
        &mut exchange.transfers
    }

    /// The connection over which a player can be sent a transfer.
    pub fn peer_for_transfer(&self, owner: Owner) -> Result<PeerId> {
        let line = self.by_player.get(&owner);
        match line.map(|line| (line.peer, line.features.transfers)) {
            Some((Some(peer), true)) => Ok(peer),
            Some((Some(_), false)) => Err(Error::NotAllowed(format!(
                "the client of player {owner} has a release of Greenroom with no transfers"
            ))),
            _ => Err(Error::NotFound(format!("player {owner} is not connected"))),
        }
    }

    /// The bytes that a player's line has waiting in its connection, or may soon have.
    pub fn room_needed(&self, owner: Owner) -> usize {
        let Some(line) = self.by_player.get(&owner) else {
            return 0;
        };
        let exchange = line.peer.and_then(|peer| self.exchanges.get(&peer));
        line.unacked_bytes + exchange.map_or(0, |exchange| exchange.transfers.room_needed())
    }
}
