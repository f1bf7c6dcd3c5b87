//! A client's connection to a hub: its state, and what it tells the game.

mod members;
mod outbox;

use std::{fmt, time::Duration};

use uuid::Uuid;

use super::{EventLanes, Module, Modules};
use crate::events::{ClientEvent, HubEvent, HubMember};
use crate::mail::{
    HubConnect, HubConnectResult, HubDown, HubPacket, Packets, hub_down, hub_up, uuid_bytes,
};
use crate::reason::{Cause, Reason};
use crate::settings::{Limits, Settings};
use members::Members;
use outbox::Outbox;

/// How far a client is connected, as far as hubs go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    /// It has no server.
    Disconnected,
    /// It has a server, and is in no hub.
    ConnectedToServer,
    /// It is in a hub.
    ConnectedToHub,
}

/// The state of a client's connection to a hub.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HubState {
    /// It is in none.
    #[default]
    Disconnected,
    /// It has asked to join, or will when its server accepts it.
    Connecting,
    /// It is a member.
    Connected,
    /// It has asked to leave.
    Disconnecting,
}

/// Makes the modules of a member.
pub(crate) type Factory = Box<dyn FnMut(&HubMember) -> Modules>;

/// The game's request to be in a hub.
struct Request {
    /// The hub's name.
    name: String,
    factory: Factory,
}

/// A client's connection to a hub.
#[derive(Default)]
pub struct Hub {
    client_id: Uuid,
    limits: Limits,
    flush_interval: Duration,
    /// A server has accepted this client, and has not been lost since.
    has_server: bool,
    /// Another link may soon replace the present one, so a request waits.
    is_dialling: bool,
    /// The time of the last update.
    now: Duration,
    /// The state of the present hub session. It takes no account of `wanted`.
    state: HubState,
    /// The number of the present hub session, or of the last. They count from 1.
    session: u32,
    /// The request that the present hub session serves.
    present: Option<Request>,
    /// The request to make once there is a server and no hub session.
    wanted: Option<Request>,
    members: Members,
    outbox: Outbox,
    /// The lanes of events. They outlast hub sessions, as the connection's lanes do.
    lanes: EventLanes,
    /// The time that the last flush counts as. The next is due one interval later.
    flushed: Duration,
    /// How many states have come that a module receives, repeats included.
    pub(crate) states_received: u64,
    /// What waits to be sent to the server.
    pub(crate) packets: Packets,
    /// What waits to be told to the game.
    pub(crate) events: Vec<ClientEvent>,
}

impl Hub {
    pub(crate) fn new(client_id: Uuid, settings: &Settings) -> Self {
        let flush_interval = Duration::from_secs_f64(settings.hub.flush_interval);
        Self {
            client_id,
            limits: settings.limits,
            flush_interval,
            ..Self::default()
        }
    }

    /// How far the client is connected.
    pub fn link_state(&self) -> LinkState {
        match self.state {
            HubState::Connected | HubState::Disconnecting => LinkState::ConnectedToHub,
            _ if self.has_server => LinkState::ConnectedToServer,
            _ => LinkState::Disconnected,
        }
    }

    /// The state of this connection.
    pub fn state(&self) -> HubState {
        if self.state == HubState::Disconnected && self.wanted.is_some() {
            HubState::Connecting
        } else {
            self.state
        }
    }

    /// This client's id.
    pub fn client_id(&self) -> Uuid {
        self.client_id
    }

    /// The hub that it is in, or is joining.
    pub fn name(&self) -> Option<&str> {
        let request = self.present.as_ref().or(self.wanted.as_ref())?;
        Some(&request.name)
    }

    /// The time of the last update, on the client's own clock.
    pub fn time(&self) -> Duration {
        self.now
    }

    /// Every member with its modules, this client included, in the order of joining.
    pub fn members(&self) -> impl Iterator<Item = (&HubMember, &Modules)> {
        self.members
            .all
            .values()
            .map(|entry| (&entry.member, &entry.modules))
    }

    /// As [`members`](Self::members), to change the modules.
    pub fn members_mut(&mut self) -> impl Iterator<Item = (&HubMember, &mut Modules)> {
        self.members
            .all
            .values_mut()
            .map(|entry| (&entry.member, &mut entry.modules))
    }

    /// This client's own module of that type, once it is in a hub.
    pub fn local<M: Module>(&mut self) -> Option<&mut M> {
        self.members.local()?.get_mut()
    }

    /// Leaves the hub, after the events that are still to be sent.
    pub fn leave(&mut self) {
        self.wanted = None;
        self.outbox.is_leaving = true;
        if self.state == HubState::Connected {
            self.state = HubState::Disconnecting;
        }
    }

    pub(crate) fn connect(&mut self, name: &str, factory: Factory) {
        self.leave();
        self.wanted = Some(Request {
            name: name.into(),
            factory,
        });
    }

    /// What another member of this hub has sent that has not arrived here.
    #[cfg(feature = "sim")]
    pub(crate) fn lacks(&self, sender: &Self) -> Option<&'static str> {
        let is_in = |hub: &Self| hub.state == HubState::Connected;
        if !is_in(self)
            || !is_in(sender)
            || self.name() != sender.name()
            || self.members.own == sender.members.own
        {
            return None;
        }
        let Some(entry) = self.members.all.get(&sender.members.own) else {
            return Some("the joining");
        };
        if entry.events < sender.outbox.events {
            return Some("an event");
        }
        for (&ty, state) in &sender.outbox.states {
            if entry.lacks_state(ty, &state.bytes) {
                return Some("a state");
            }
        }
        None
    }

    pub(crate) fn set_dialling(&mut self, is_dialling: bool) {
        self.is_dialling = is_dialling;
    }

    pub(crate) fn set_time(&mut self, now: Duration) {
        self.now = now;
    }

    pub(crate) fn on_accepted(&mut self) {
        self.has_server = true;
    }

    /// With `will_resume`, the client will try to resume, and asks for its hub again then.
    pub(crate) fn on_server_lost(&mut self, reason: &Reason, will_resume: bool) {
        let rejoins = will_resume && !self.outbox.is_leaving;
        let ended = self.end_hub_session(reason.clone());
        if rejoins && self.wanted.is_none() {
            self.wanted = ended;
        }
        self.has_server = false;
        self.lanes = EventLanes::default();
        self.packets = Packets::default();
    }

    /// What was asked of this server is asked of the next.
    pub(crate) fn on_redirect(&mut self) {
        if self.state == HubState::Connecting && !self.outbox.is_leaving {
            self.state = HubState::Disconnected;
            self.wanted = self.present.take();
        }
    }

    /// There will be no server to ask.
    pub(crate) fn give_up(&mut self, reason: &Reason) {
        if !self.has_server && self.wanted.is_some() {
            self.wanted = None;
            self.tell(HubEvent::ConnectFailed(reason.clone()));
        }
    }

    /// After a panic in the game's code: its modules are dropped, and not called again.
    pub(crate) fn abandon(&mut self) {
        for entry in self.members.all.values_mut() {
            entry.modules = Modules::new();
        }
    }

    fn tell(&mut self, event: HubEvent) {
        self.events.push(ClientEvent::Hub(event));
    }

    /// Tells the game that the hub session is over, and returns the request that it served.
    fn end_hub_session(&mut self, reason: Reason) -> Option<Request> {
        match std::mem::take(&mut self.state) {
            HubState::Disconnected => {}
            HubState::Connecting => self.tell(HubEvent::ConnectFailed(reason)),
            HubState::Connected | HubState::Disconnecting => {
                self.members.clear(&mut self.events);
                self.tell(HubEvent::LocalDisconnected(reason));
            }
        }
        self.members = Members::default();
        self.present.take()
    }

    pub(crate) fn on_message(&mut self, message: HubDown) {
        let Some(Request { factory, .. }) = &mut self.present else {
            return;
        };
        let is_member = self.state != HubState::Connecting;
        match message.body {
            Some(hub_down::Body::Result(result)) if result.stint == self.session && !is_member => {
                self.on_result(result);
            }
            Some(hub_down::Body::Roster(roster)) if is_member => {
                self.members
                    .on_roster(roster, factory, self.now, &mut self.events);
            }
            // Events can overtake the result, so they are taken while connecting too.
            Some(hub_down::Body::Relay(relay)) => {
                self.members.on_relay(relay, self.now, &mut self.events);
            }
            Some(hub_down::Body::Closed(notice)) if notice.stint == self.session => {
                self.end_hub_session(Reason::from_code(notice.code, &notice.text));
            }
            Some(hub_down::Body::Refused(notice)) if notice.stint == self.session => {
                let reason = Reason::from_code(notice.code, &notice.text);
                self.tell(HubEvent::PayloadRefused(reason));
            }
            _ => {}
        }
    }

    fn on_result(&mut self, result: HubConnectResult) {
        if result.status != 0 {
            self.end_hub_session(Reason::from_code(result.status, &result.error));
            return;
        }
        self.state = if self.outbox.is_leaving {
            HubState::Disconnecting
        } else {
            HubState::Connected
        };
        self.tell(HubEvent::LocalConnected);
        if let Some(Request { factory, .. }) = &mut self.present {
            self.members
                .begin(result, factory, self.now, &mut self.events);
        }
    }

    pub(crate) fn on_packet(&mut self, packet: HubPacket) {
        if packet.stint != self.session {
            return;
        }
        let is_whole = self
            .members
            .on_states(&packet, self.now, &mut self.states_received);
        // Without an ack, the hub sends again what could not be applied.
        if is_whole {
            self.outbox.acks.insert(packet.sequence);
        }
    }

    /// At the end of an update: asks for the wanted hub, and flushes if it is time.
    pub(crate) fn update(&mut self) {
        if self.has_server
            && !self.is_dialling
            && self.state == HubState::Disconnected
            && let Some(request) = self.wanted.take()
        {
            self.begin_hub_session(request);
        }
        // An update that comes a little early flushes all the same, as the next may be a whole
        // picture later.
        let is_due = self.now + self.flush_interval / 10 >= self.flushed + self.flush_interval;
        if is_due {
            self.flush();
        }
    }

    fn begin_hub_session(&mut self, request: Request) {
        self.session += 1;
        self.state = HubState::Connecting;
        self.outbox = Outbox::new(self.session);
        let connect = HubConnect {
            client: uuid_bytes(self.client_id),
            hub: request.name.clone(),
        };
        self.outbox
            .post(hub_up::Body::Connect(connect), &mut self.packets);
        self.present = Some(request);
    }

    fn flush(&mut self) {
        let Some(modules) = self.members.local() else {
            return;
        };
        // Flushes keep their beat, but those missed in a hitch are not made up for.
        let earliest = self.now.saturating_sub(self.flush_interval / 2);
        self.flushed = (self.flushed + self.flush_interval).max(earliest);
        let result = self
            .outbox
            .flush(modules, &self.limits, &mut self.lanes, &mut self.packets);
        if let Err(error) = result {
            let reason = Reason::new(Cause::Limit, error.to_string());
            self.tell(HubEvent::PayloadRefused(reason));
        }
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("state", &self.state())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
