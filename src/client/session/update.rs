//! One update of a session: the input comes first, then the link's mail, then the frames.

use std::time::Duration;

use super::{ClientSession, Session};
use crate::error::Result;
use crate::hooks::Lent;
use crate::ids::Owner;
use crate::mail::{Packets, ToClientConnection, ToClientReplicator, ToClientWorld, Value};
use crate::message::AnyMessage;
use crate::post::ClientPost;
use crate::prediction::Sampler;
use crate::reason::{Cause, Reason};
use crate::replication::client::weight;
use crate::schema::Kind;

/// The events from earlier updates that are kept for a game that does not take them.
const MAX_OLD_EVENTS: usize = 1 << 16;
/// The weight of mail that may be read before the Replicator is told of it.
const MAX_UNREPORTED: u64 = 1 << 18;

impl ClientSession {
    /// When an update will next run a frame.
    pub fn next_frame(&self) -> Duration {
        let unsynchronised = Duration::from_secs_f64(self.blank.rates.frame_time().min(0.05));
        match &self.session {
            Session::Hosting(host) => host.authority.next_due(),
            Session::Following(replica) => {
                self.now + replica.until_next_frame().unwrap_or(unsynchronised)
            }
            Session::None => self.now + unsynchronised,
        }
    }

    /// Takes in the local input, first of all in an update. A bad one counts as the one before.
    pub fn begin_update(&mut self, now: Duration, input: &AnyMessage) -> Result {
        self.elapsed = now.saturating_sub(self.now);
        self.now = now;
        self.hub.set_time(now);
        if self.events.len() > MAX_OLD_EVENTS {
            tracing::warn!(
                events = self.events.len(),
                "the game does not take its client's events; the oldest are dropped"
            );
            self.events.drain(..self.events.len() - MAX_OLD_EVENTS / 2);
        }
        if let Some(world) = self.real_world_mut() {
            world.store.forget_touched();
        }
        let schema = self.options.game.schema();
        let limits = &self.options.settings.limits;
        let value = if input.message_type().is::<()>() {
            None
        } else {
            let value = Value::from_any(schema, input, Kind::Input)?;
            value.check(schema, limits, |_| Ok(()))?;
            Some(value)
        };
        // Input from before the world is ready does not pile up for its first frame.
        if !self.stay.ready {
            self.sampler = Sampler::default();
        }
        let view_time = self.view_time();
        self.sampler.push(schema, limits, value, view_time);
        Ok(())
    }

    /// Mail from the link that the session follows.
    pub fn handle(&mut self, mail: ToClientWorld) {
        self.read += weight(&mail);
        let Session::Following(replica) = &mut self.session else {
            return;
        };
        match mail {
            ToClientWorld::Flow(flow) => {
                if let Some(message) = flow.body {
                    self.on_flow(message);
                }
            }
            ToClientWorld::Update(update) => replica.receive(update),
            ToClientWorld::Hub(packet) => self.hub.on_packet(packet),
            ToClientWorld::Link(link) => {
                replica.set_link(link);
                if !self.features.outcomes {
                    self.sent.presume_heard(self.now);
                }
            }
        }
    }

    /// Runs the frames that are due, and tells the game what changed. Returns the frames that a
    /// host ran.
    pub fn end_update(&mut self, lent: &mut Lent<'_>) -> u32 {
        let _span = self.real_world().map(|world| {
            let owner = world.local_player().unwrap_or(Owner::SERVER);
            tracing::error_span!("update", world = world.name(), %owner, frame = world.frame())
                .entered()
        });
        self.read_host();
        let frames = self.run_frames(lent);
        self.advance_clock();
        self.read_host();

        lent.tell_levels(self.session.world_mut().unwrap_or(&mut self.blank));
        self.choose_body();
        self.tell();
        self.update_lines();
        self.update_hub();
        if self.read > MAX_UNREPORTED {
            let read = ToClientReplicator::Read(self.read);
            self.outbox.push(ClientPost::Replicator(read));
            self.read = 0;
        }
        frames
    }

    /// Returns the frames that a host ran.
    fn run_frames(&mut self, lent: &mut Lent<'_>) -> u32 {
        match &mut self.session {
            Session::Hosting(host) => host.update(self.now, &mut self.sampler, lent),
            Session::Following(replica) if replica.is_replay => {
                self.update_replay();
                0
            }
            Session::Following(replica) => {
                let carries_on = replica.update(
                    self.now,
                    &mut self.sampler,
                    &self.options.drift_policy,
                    lent,
                    &mut self.outbox,
                );
                if !carries_on {
                    self.disconnect(Reason::new(
                        Cause::Drift,
                        "the client's clock drifted too far from the server's",
                    ));
                }
                0
            }
            Session::None => 0,
        }
    }

    /// Updates the hub, and passes on what it has for the game and for the server.
    fn update_hub(&mut self) {
        self.hub.update();
        self.events.append(&mut self.hub.events);
        if self.hub.packets != Packets::default() {
            let packets = std::mem::take(&mut self.hub.packets);
            self.outbox
                .push(ClientPost::Connection(ToClientConnection::Hub(packets)));
        }
    }

    /// Acts on the flow messages that a hosted world has for its player.
    fn read_host(&mut self) {
        while let Some(message) = self.host().and_then(|host| host.downs.pop_front()) {
            self.on_flow(message);
        }
    }
}
