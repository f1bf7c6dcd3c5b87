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

pub(super) struct Server {
    settings: Settings,
    pub ends: BTreeMap<PeerId, (ServerEnd, Wire)>,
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
            ends: BTreeMap::new(),
            roster: Roster::new(GAME.clone(), settings.clone(), 0, Box::new(|| [7; 32])),
            authority: Authority::new(&setup, GAME.make_simulation(), GAME.make_mode(), now),
            replicator: Replicator::new(setup.id, GAME.schema().clone(), settings.rates(), 1.0),
            rooms: BTreeMap::new(),
            settings,
        };
        let opening = WorldStatus {
            world: setup.id,
            name: setup.name,
            ..WorldStatus::default()
        };
        let mut posts = vec![Post::Sentinel(ToSentinel::WorldStatus(opening))];
        server.authority.begin(setup.level, &mut posts);
        server.route(posts, now);
        server
    }

    pub fn accept(&mut self, peer: PeerId, now: Duration) {
        self.ends.insert(
            peer,
            (
                ServerEnd::new(
                    peer,
                    ([10, 0, 0, 2], 1).into(),
                    &self.settings,
                    GAME.schema(),
                ),
                Wire::default(),
            ),
        );
        let mut posts = Vec::new();
        self.with_end(peer, now, &mut posts, |end, wire, out| {
            end.on_open(now, wire, out)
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
                end.on_datagram(now, datagram, &PATH, wire, out)
            });
        }
        self.route(posts, now);
    }

    /// Runs the frames that are due, and flushes every hub and connection.
    pub fn update(&mut self, now: Duration) {
        let mut posts = Vec::new();
        self.roster.tick(now, &mut posts);
        (0..self.authority.due(now))
            .for_each(|_| self.authority.run_frame(&mut Lent::default(), &mut posts));
        if self.authority.is_capture_due() {
            self.authority.capture(&mut posts);
        }
        for room in self.rooms.values_mut() {
            let packets = room.flush(&mut posts).packets;
            posts.extend(addressed(packets));
        }
        for (end, wire) in self.ends.values_mut() {
            end.before_flush(now, &PATH, wire, &mut posts);
        }
        self.route(posts, now);
    }

    fn with_end(
        &mut self,
        peer: PeerId,
        now: Duration,
        out: &mut Vec<Post>,
        call: impl FnOnce(&mut ServerEnd, &mut Wire, &mut Vec<Post>),
    ) {
        let Some((end, wire)) = self.ends.get_mut(&peer) else {
            return;
        };
        call(end, wire, out);
        if wire.close.is_some() {
            end.on_close(now, Closed::Local, out);
            self.ends.remove(&peer);
        }
    }

    fn route(&mut self, posts: Vec<Post>, now: Duration) {
        let (mut posts, mut out) = (VecDeque::from(posts), Vec::new());
        while let Some(post) = posts.pop_front() {
            match post {
                Post::Connection(peer, mail) => {
                    self.with_end(peer, now, &mut out, |end, wire, out| {
                        end.on_mail(now, mail, wire, out)
                    })
                }
                Post::Sentinel(mail) => self.roster.handle(mail, now, &mut out),
                Post::World(_, mail) => self.authority.handle(mail, &mut out),
                Post::Replicator(_, ToReplicator::Changes(changes)) => {
                    posts.extend(addressed(
                        self.replicator.on_changes(changes, &mut out).packets,
                    ));
                    posts.extend(addressed(self.replicator.on_round_sent(&mut out).packets));
                }
                Post::Replicator(_, ToReplicator::Feedback(feedback)) => {
                    self.replicator.on_feedback(feedback)
                }
                Post::Replicator(_, ToReplicator::Receipt(receipt)) => out.push(receipt.returned()),
                Post::Hub(hub, mail) => {
                    if let Some(room) = self.rooms.get_mut(&hub) {
                        room.handle(mail, &mut out);
                    }
                }
                Post::OpenHub(OpenHub { hub, name }) => {
                    drop(self.rooms.insert(hub, Room::new(hub, name, &self.settings)))
                }
                Post::CloseHub(hub) => drop(self.rooms.remove(&hub)),
                Post::Admit(Admit { peer, .. }) => {
                    out.push(Post::Sentinel(ToSentinel::Admission(AdmissionVerdict {
                        peer,
                        identity: None,
                        refusal: None,
                    })))
                }
                // A server that is alone: every hub is its own, and it has no other worlds.
                Post::Directory(ToDirectory::Locate(Locate { venue, .. })) => {
                    out.push(Post::Sentinel(ToSentinel::Located(Located {
                        venue,
                        place: Some(located::Place::Here(Nothing {})),
                    })))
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
