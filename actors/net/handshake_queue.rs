//! Which handshakes a server begins, and when.
//!
//! Each costs about half a millisecond, so a crowd that was let in at once would stall those who are playing. They
//! queue instead. While there is a queue, a newcomer must first show that its address is real.

use std::{collections::VecDeque, rc::Rc, sync::Arc, time::Duration};

use quinn_proto::{Endpoint, Incoming, ServerConfig, Side};

use super::{
    controller::Controller,
    quic::Quic,
    shared::{Shared, with_buffer},
    tuning,
};
use crate::transport::Party;

const PER_TURN: usize = 4;
const TURN: Duration = Duration::from_millis(4);
/// From this length of the queue on, unproven addresses are sent a retry.
const CROWD: usize = 32;

pub(super) struct HandshakeQueue {
    config: ServerConfig,
    /// The endpoint ignores newcomers while this holds `max_handshakes`.
    queue: VecDeque<(Duration, Incoming)>,
    turn_ends: Duration,
    admitted: usize,
    closed: bool,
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

    pub fn on_incoming(
        &mut self,
        now: Duration,
        incoming: Incoming,
        endpoint: &mut Endpoint,
        shared: &Shared,
    ) {
        let party = Party::of(incoming.remote_address().ip());
        let its_share = if party.is_loopback() {
            usize::MAX
        } else {
            shared.context.config.max_handshakes_per_address
        };
        let queued = self
            .queue
            .iter()
            .filter(|(_, waiting)| Party::of(waiting.remote_address().ip()) == party);
        let taken_by_it = queued.count() + shared.context.handshakes.of(party);
        // Forged addresses can thus take only half of the places, and half of those of the address that they forge.
        let taken = self.queue.len() + shared.context.handshakes.total();
        let crowded = self.queue.len() >= CROWD
            || 2 * taken >= shared.context.config.max_handshakes
            || 2 * taken_by_it >= its_share;
        with_buffer(|buffer| {
            if self.closed {
                shared.send(&endpoint.refuse(incoming, buffer), buffer);
            } else if taken_by_it >= its_share {
                // An honest client repeats itself, and gets in when one of the others is done.
                endpoint.ignore(incoming);
            } else if crowded && !incoming.remote_address_validated() {
                match endpoint.retry(incoming, buffer) {
                    Ok(transmit) => shared.send(&transmit, buffer),
                    Err(error) => endpoint.ignore(error.into_incoming()),
                }
            } else {
                self.queue.push_back((now, incoming));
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
        if now >= self.turn_ends {
            (self.turn_ends, self.admitted) = (now + TURN, 0);
        }
        while self.admitted < PER_TURN
            && shared.context.handshakes.total() < shared.context.config.max_handshakes
        {
            let (since, incoming) = self.queue.pop_front()?;
            if now.saturating_sub(since) >= shared.context.config.handshake_timeout {
                endpoint.ignore(incoming);
                continue;
            }
            let controller = Controller::new(shared.epoch);
            let mut config = self.config.clone();
            config.transport_config(tuning::transport(
                &shared.context.config,
                Side::Server,
                &controller,
            ));
            let accepted = with_buffer(|buffer| {
                let result = endpoint.accept(
                    incoming,
                    shared.epoch.instant(now),
                    buffer,
                    Some(Arc::new(config)),
                );
                result.map_err(|error| {
                    error
                        .response
                        .inspect(|transmit| shared.send(transmit, buffer))
                })
            });
            match accepted {
                Ok(connection) => {
                    self.admitted += 1;
                    return Some(Quic::new(shared.clone(), connection, controller, None));
                }
                // TLS turned it down, which took time.
                Err(Some(_)) => self.admitted += 1,
                // It only looked like a handshake, and must not use up a real one's turn.
                Err(None) => {}
            }
        }
        None
    }

    pub fn next_turn(&self) -> Option<Duration> {
        (!self.queue.is_empty()).then_some(self.turn_ends)
    }

    /// Refuses those who wait, and all who come later.
    pub fn close(&mut self, endpoint: &mut Endpoint, shared: &Shared) {
        self.closed = true;
        for (since, incoming) in std::mem::take(&mut self.queue) {
            self.on_incoming(since, incoming, endpoint, shared);
        }
    }
}
