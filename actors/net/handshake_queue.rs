//! Which handshakes a server begins, and when.
//!
//! Each costs about half a millisecond, so a crowd that was let in at once would stall those who
//! are playing. They queue instead. While the queue is long, a newcomer must first show that its
//! address is real.

use std::{collections::VecDeque, rc::Rc, sync::Arc, time::Duration};

use quinn_proto::{Endpoint, Incoming, ServerConfig, Side};

use super::{
    controller::Controller,
    quic::Quic,
    shared::{Shared, with_buffer},
    tuning,
};
use crate::transport::Party;

/// The most handshakes that begin in one [`TURN`].
const PER_TURN: usize = 4;
const TURN: Duration = Duration::from_millis(4);
/// From this length of the queue on, unproven addresses are sent a retry.
const CROWD: usize = 32;

pub(super) struct HandshakeQueue {
    /// The settings that each connection starts from.
    config: ServerConfig,
    /// Those who wait, oldest first. The endpoint ignores newcomers while this holds
    /// `max_handshakes`.
    queue: VecDeque<Newcomer>,
    /// When the present turn ends.
    turn_ends: Duration,
    /// The handshakes that this turn has been spent on.
    admitted: usize,
    /// The server is shutting down, and refuses everyone.
    closed: bool,
}

struct Newcomer {
    /// When its first packet arrived.
    since: Duration,
    /// Its attempt to connect, which keeps a place in the endpoint until it is answered or ignored.
    incoming: Incoming,
}

impl HandshakeQueue {
    pub fn new(config: ServerConfig) -> Self {
        Self {
            config,
            queue: VecDeque::new(),
            turn_ends: Duration::ZERO,
            admitted: 0,
            closed: false,
        }
    }

    /// Queues a newcomer, or turns it away.
    pub fn on_incoming(
        &mut self,
        now: Duration,
        incoming: Incoming,
        endpoint: &mut Endpoint,
        shared: &Shared,
    ) {
        let limits = &shared.context.config;
        let party = Party::of(incoming.remote_address().ip());
        let party_limit = if party.is_loopback() {
            usize::MAX
        } else {
            limits.max_handshakes_per_address
        };
        let queued = self
            .queue
            .iter()
            .filter(|waiting| Party::of(waiting.incoming.remote_address().ip()) == party);
        let taken_by_party = queued.count() + shared.context.handshakes.of(party);
        // Forged addresses can thus take only half of the places, and half of those of the address
        // that they forge.
        let taken = self.queue.len() + shared.context.handshakes.total();
        let crowded = self.queue.len() >= CROWD
            || 2 * taken >= limits.max_handshakes
            || 2 * taken_by_party >= party_limit;
        with_buffer(|buffer| {
            if self.closed {
                shared.send(&endpoint.refuse(incoming, buffer), buffer);
            } else if taken_by_party >= party_limit {
                // An honest client repeats itself, and gets in when one of the others is done.
                endpoint.ignore(incoming);
            } else if crowded && !incoming.remote_address_validated() {
                match endpoint.retry(incoming, buffer) {
                    Ok(transmit) => shared.send(&transmit, buffer),
                    Err(error) => endpoint.ignore(error.into_incoming()),
                }
            } else {
                self.queue.push_back(Newcomer {
                    since: now,
                    incoming,
                });
            }
        });
    }

    /// The next connection whose turn has come.
    pub fn next(
        &mut self,
        now: Duration,
        endpoint: &mut Endpoint,
        shared: &Rc<Shared>,
    ) -> Option<Quic> {
        let limits = &shared.context.config;
        if now >= self.turn_ends {
            self.turn_ends = now + TURN;
            self.admitted = 0;
        }
        while self.admitted < PER_TURN && shared.context.handshakes.total() < limits.max_handshakes
        {
            let Newcomer { since, incoming } = self.queue.pop_front()?;
            if now.saturating_sub(since) >= limits.handshake_timeout {
                endpoint.ignore(incoming);
                continue;
            }
            let controller = Controller::new(shared.epoch);
            let mut config = self.config.clone();
            config.transport_config(tuning::transport(limits, Side::Server, &controller));
            let accepted = with_buffer(|buffer| {
                let instant = shared.epoch.instant(now);
                match endpoint.accept(incoming, instant, buffer, Some(Arc::new(config))) {
                    Ok(connection) => {
                        self.admitted += 1;
                        Some(connection)
                    }
                    Err(error) => {
                        // With a response, TLS turned it down, which took time. Without one it only
                        // looked like a handshake, and must not use up a real one's turn.
                        if let Some(response) = &error.response {
                            shared.send(response, buffer);
                            self.admitted += 1;
                        }
                        None
                    }
                }
            });
            if let Some(connection) = accepted {
                return Some(Quic::new(shared.clone(), connection, controller, None));
            }
        }
        None
    }

    /// When the next turn begins, if anyone waits for it.
    pub fn next_turn(&self) -> Option<Duration> {
        (!self.queue.is_empty()).then_some(self.turn_ends)
    }

    /// Refuses those who wait, and all who come later.
    pub fn close(&mut self, endpoint: &mut Endpoint, shared: &Shared) {
        self.closed = true;
        for Newcomer { since, incoming } in std::mem::take(&mut self.queue) {
            self.on_incoming(since, incoming, endpoint, shared);
        }
    }
}
