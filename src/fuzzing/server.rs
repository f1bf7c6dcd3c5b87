//! A server's state machines, with one world, joined by a loop in place of actors.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{
    game::GAME,
    sessions::{PATH, Step},
};
use crate::flow::{Roster, ServerEnd};
use crate::hooks::Lent;
use crate::hub::server::Room;
use crate::ids::{HubId, PeerId};
use crate::mail::{
    AdmissionVerdict, Admit, Locate, Located, Nothing, OpenHub, ToConnection, ToDirectory,
    ToReplicator, ToSentinel, WorldStatus, located,
};
use crate::post::Post;
use crate::replication::server::Replicator;
use crate::roles::NetMode;
use crate::server::{Authority, Setup};
use crate::settings::Settings;
use crate::transport::{Closed, End, Wire};

/// The server's end of one link.
pub(super) struct Connection {
    end: ServerEnd,
    /// What has been written for the client, and not yet taken.
    pub wire: Wire,
}

pub(super) struct Server {
    settings: Settings,
    pub connections: BTreeMap<PeerId, Connection>,
    pub roster: Roster,
    pub authority: Authority,
    replicator: Replicator,
    rooms: BTreeMap<HubId, Room>,
}

impl Server {
    pub fn open(now: Duration) -> Self {
        let settings = Settings::default();
        let setup = Setup::new(
            "main",
            "yard",
            &GAME,
            settings.clone(),
            NetMode::DedicatedServer,
        )
        .expect("it is valid");
        let mut server = Self {
            connections: BTreeMap::new(),
            roster: Roster::new(GAME.clone(), settings.clone(), 0, Box::new(|| [7; 32])),
            authority: Authority::new(&setup, GAME.make_simulation(), GAME.make_mode(), now),
            replicator: Replicator::new(setup.id, GAME.schema().clone(), settings.rates(), 1.0),
            rooms: BTreeMap::new(),
            settings,
        };
        let opening = WorldStatus {
            world: setup.id,
            name: setup.name.clone(),
            ..WorldStatus::default()
        };
        let mut posts = vec![Post::Sentinel(ToSentinel::WorldStatus(opening))];
        server.authority.open(setup, &mut posts);
        server.route(posts, now);
        server
    }

    pub fn accept(&mut self, peer: PeerId, now: Duration) {
        let address = ([10, 0, 0, 2], 1).into();
        let connection = Connection {
            end: ServerEnd::new(peer, address, &self.settings, GAME.schema()),
            wire: Wire::default(),
        };
        self.connections.insert(peer, connection);
        let mut posts = Vec::new();
        self.with_end(peer, now, &mut posts, |end, wire, out| {
            end.on_open(now, wire, out);
        });
        self.route(posts, now);
    }

    /// A message that a transport would hold back or refuse is left out.
    pub fn receive(&mut self, peer: PeerId, step: Step, now: Duration) {
        let mut posts = Vec::new();
        if let Some(message) = step.message {
            self.with_end(peer, now, &mut posts, |end, wire, out| {
                if end.max_message().is_some_and(|max| message.len() <= max) {
                    end.on_message(now, message, wire, out);
                }
            });
        }
        if let Some(datagram) = step.datagram {
            self.with_end(peer, now, &mut posts, |end, wire, out| {
                end.on_datagram(now, datagram, &PATH, wire, out);
            });
        }
        self.route(posts, now);
    }

    /// Runs the frames that are due, and flushes every hub and connection.
    pub fn update(&mut self, now: Duration) {
        let mut posts = Vec::new();
        self.roster.tick(now, &mut posts);
        for _ in 0..self.authority.due(now) {
            self.authority.run_frame(&mut Lent::default(), &mut posts);
        }
        if self.authority.is_capture_due() {
            self.authority.capture(&mut posts);
        }
        for room in self.rooms.values_mut() {
            let packets = room.flush(&mut posts).packets;
            posts.extend(addressed(packets));
        }
        for Connection { end, wire } in self.connections.values_mut() {
            end.before_flush(now, &PATH, wire, &mut posts);
        }
        self.route(posts, now);
    }

    /// Calls a peer's end, if it is still connected, and closes it if it then asks to be.
    fn with_end(
        &mut self,
        peer: PeerId,
        now: Duration,
        out: &mut Vec<Post>,
        call: impl FnOnce(&mut ServerEnd, &mut Wire, &mut Vec<Post>),
    ) {
        let Some(Connection { end, wire }) = self.connections.get_mut(&peer) else {
            return;
        };
        call(end, wire, out);
        if wire.close.is_some() {
            end.on_close(now, Closed::Local, out);
            self.connections.remove(&peer);
        }
    }

    /// Delivers posts, and those that they give rise to, until none is left.
    fn route(&mut self, posts: Vec<Post>, now: Duration) {
        let mut posts = VecDeque::from(posts);
        let mut out = Vec::new();
        while let Some(post) = posts.pop_front() {
            match post {
                Post::Connection(peer, mail) => {
                    self.with_end(peer, now, &mut out, |end, wire, out| {
                        end.on_mail(now, mail, wire, out);
                    });
                }
                Post::Sentinel(mail) => self.roster.handle(mail, now, &mut out),
                Post::World(_, mail) => self.authority.handle(mail, &mut out),
                Post::Replicator(_, ToReplicator::Changes(changes)) => {
                    let output = self.replicator.on_changes(changes, &mut out);
                    posts.extend(addressed(output.packets));
                    // With no NetThread to wait for, a round counts as sent at once.
                    let output = self.replicator.on_round_sent(&mut out);
                    posts.extend(addressed(output.packets));
                }
                Post::Replicator(_, ToReplicator::Feedback(feedback)) => {
                    self.replicator.on_feedback(feedback);
                }
                Post::Replicator(_, ToReplicator::Receipt(receipt)) => out.push(receipt.returned()),
                Post::Hub(hub, mail) => {
                    if let Some(room) = self.rooms.get_mut(&hub) {
                        room.handle(mail, &mut out);
                    }
                }
                Post::OpenHub(OpenHub { hub, name }) => {
                    self.rooms.insert(hub, Room::new(hub, name, &self.settings));
                }
                Post::CloseHub(hub) => {
                    self.rooms.remove(&hub);
                }
                // Everyone is admitted.
                Post::Admit(Admit { peer, .. }) => {
                    let verdict = AdmissionVerdict {
                        peer,
                        identity: None,
                        refusal: None,
                    };
                    out.push(Post::Sentinel(ToSentinel::Admission(verdict)));
                }
                // A server that is alone: every hub is its own, and it has no other worlds.
                Post::Directory(ToDirectory::Locate(Locate { venue, .. })) => {
                    let place = Some(located::Place::Here(Nothing {}));
                    out.push(Post::Sentinel(ToSentinel::Located(Located {
                        venue,
                        place,
                    })));
                }
                Post::Announce(_) | Post::Directory(_) => {}
            }
            posts.extend(out.drain(..));
        }
    }
}

fn addressed(packets: Vec<(PeerId, ToConnection)>) -> impl Iterator<Item = Post> {
    packets
        .into_iter()
        .map(|(peer, mail)| Post::Connection(peer, mail))
}
