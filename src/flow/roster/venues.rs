//! Finds the world or hub that a client is to go to: on this node, or through the Directory.
//!
//! What is open here is used at once. For anything else there is one question to the Directory, however many wait for
//! the answer.

use std::time::Duration;

use bytes::Bytes;

use super::{Roster, Seat};
use crate::flow::check_name;
use crate::hub::server::refusal;
use crate::ids::{PeerId, WorldId};
use crate::mail::{
    Census, Down, HubConnect, Issue, Issued, KillSession, Locate, Located, NodeRecord, Redirect,
    Ticket, ToConnection, ToDirectory, ToWorld, TransferId, Venue, WorldMessage, census, located,
    player_mail,
};
use crate::post::Post;
use crate::reason::{Cause, Reason};

/// The most that one client has waiting. An honest one has a hub and a world.
const MAX_ERRANDS: usize = 4;

/// Why a client needs a venue.
pub(super) enum Errand {
    Handshake,
    JoinWorld,
    /// The Mode sends it, with this payload.
    Transfer(TransferId, Bytes),
    Hub(u32, HubConnect),
}

impl Roster {
    /// An empty name is this node's first world.
    fn world_here(&self, name: &str) -> Option<WorldId> {
        self.worlds
            .values()
            .find(|status| name.is_empty() || status.name == name)
            .map(|status| status.world)
    }

    pub(super) fn seek(
        &mut self,
        peer: PeerId,
        name: &str,
        errand: Errand,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        let venue = Venue {
            is_hub: matches!(errand, Errand::Hub(..)),
            name: name.into(),
        };
        let is_here = if venue.is_hub {
            self.hubs.is_open(name)
        } else {
            self.world_here(name).is_some()
        };
        if is_here || name.is_empty() {
            return self.arrive(peer, name, errand, now, out);
        }
        let errands = self.errands.get(&peer).copied().unwrap_or(0);
        if let Err(text) = check_name("world", name) {
            return self.turn_away(peer, errand, Reason::new(Cause::NoSuchWorld, text), out);
        } else if errands == MAX_ERRANDS {
            return self.turn_away(
                peer,
                errand,
                Reason::new(Cause::Limit, "the client has asked for too much at once"),
                out,
            );
        }
        // A move is the game's own decision.
        if matches!(errand, Errand::Handshake | Errand::JoinWorld)
            && let Err(reason) = self.charge_for_world(peer, name)
        {
            return self.turn_away(peer, errand, reason, out);
        }
        self.errands.insert(peer, errands + 1);
        let prefers_here = venue.is_hub && self.is_in_world(peer);
        let waiting = self
            .locating
            .entry((venue.is_hub, name.into()))
            .or_default();
        out.extend(
            waiting
                .is_empty()
                .then_some(Post::Directory(ToDirectory::Locate(Locate {
                    venue,
                    prefers_here,
                }))),
        );
        waiting.push((peer, errand));
    }

    fn is_in_world(&self, peer: PeerId) -> bool {
        self.owners
            .get(&peer)
            .is_some_and(|owner| self.seats[owner].journey.world.is_some())
    }

    /// The seat that a move is about, unless the move has been overtaken. It may have dropped or resumed since.
    fn moving(&self, id: TransferId) -> Option<&Seat> {
        self.seats
            .get(&id.owner)
            .filter(|seat| seat.moves == id.number)
    }

    pub(super) fn on_located(
        &mut self,
        Located { venue, place }: Located,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        if !venue.is_hub && self.world_here(&venue.name).is_none() {
            self.openers.remove(&venue.name);
        }
        for (peer, errand) in self
            .locating
            .remove(&(venue.is_hub, venue.name.clone()))
            .unwrap_or_default()
        {
            self.errands.entry(peer).and_modify(|errands| *errands -= 1);
            match &place {
                Some(located::Place::Elsewhere(node)) => {
                    self.send_on(peer, &venue.name, errand, node, out)
                }
                Some(located::Place::Nowhere(why)) => {
                    self.turn_away(peer, errand, Reason::from_code(why.code, &why.text), out)
                }
                _ => self.arrive(peer, &venue.name, errand, now, out),
            }
        }
    }

    /// The world that takes a newcomer.
    fn open_to_newcomers(&self, name: &str) -> Result<WorldId, Reason> {
        match self.world_here(name) {
            Some(world) if self.strained.contains(&world) => Err(Reason::new(
                Cause::Full,
                "the server is overloaded; try again later",
            )),
            Some(world) => Ok(world),
            None if name.is_empty() => {
                Err(Reason::new(Cause::NoSuchWorld, "the server runs no world"))
            }
            None => Err(Reason::no_world(name)),
        }
    }

    fn arrive(
        &mut self,
        peer: PeerId,
        name: &str,
        errand: Errand,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        let world = match &errand {
            Errand::Transfer(..) => self.world_here(name).ok_or_else(|| Reason::no_world(name)),
            _ if self.is_draining => Err(Reason::draining()),
            Errand::Hub(stint, request) => {
                let journey = self
                    .owners
                    .get(&peer)
                    .map(|owner| &self.seats[owner].journey);
                return journey.into_iter().for_each(|it| {
                    self.hubs
                        .connect(it, *stint, request.clone(), &self.settings, out)
                });
            }
            Errand::Handshake | Errand::JoinWorld => self.open_to_newcomers(name),
        };
        match (world, errand) {
            (Err(reason), errand) => self.turn_away(peer, errand, reason, out),
            (Ok(world), Errand::Handshake) => self.seat(peer, Some(world), now, out),
            (Ok(world), Errand::Transfer(id, payload)) if self.moving(id).is_some() => {
                self.move_to(id.owner, world, payload, now, out)
            }
            (Ok(world), Errand::JoinWorld)
                if !self.is_in_world(peer)
                    && let Some(&owner) = self.owners.get(&peer) =>
            {
                self.move_to(owner, world, Bytes::new(), now, out)
            }
            _ => {}
        }
    }

    fn turn_away(&mut self, peer: PeerId, errand: Errand, reason: Reason, out: &mut Vec<Post>) {
        let mut send = |word| out.push(Post::Connection(peer, ToConnection::Send(word)));
        match errand {
            Errand::Handshake => self.refuse(peer, reason, out),
            Errand::JoinWorld if self.is_in_world(peer) => {}
            Errand::JoinWorld => send(Down::KillWorld(reason.kill_world()).into()),
            Errand::Hub(stint, _) => send(refusal(stint, &reason).into()),
            Errand::Transfer(id, _) => {
                if let Some(seat) = self.moving(id) {
                    seat.journey
                        .tell_world(player_mail::What::NotMoved(reason.text().into()), out);
                }
            }
        }
    }

    /// A client with more than its own word to bring along gets a ticket first.
    fn send_on(
        &mut self,
        peer: PeerId,
        name: &str,
        errand: Errand,
        node: &NodeRecord,
        out: &mut Vec<Post>,
    ) {
        let world = if matches!(errand, Errand::Hub(..)) {
            ""
        } else {
            name
        };
        let redirect = Redirect {
            address: node.address.clone(),
            fingerprint: node.fingerprint.clone(),
            world: world.into(),
            ticket: Bytes::new(),
        };
        let (ticket, transfer) = match &errand {
            Errand::Hub(..) | Errand::JoinWorld if self.is_in_world(peer) => {
                let text = "the hub is on another node than this client's world; join it with a second client";
                return self.turn_away(peer, errand, Reason::new(Cause::Refused, text), out);
            }
            Errand::Transfer(..) if node.is_draining => {
                return self.turn_away(peer, errand, Reason::draining(), out);
            }
            Errand::Transfer(id, payload) => {
                let Some(soul) = self.moving(*id).map(|seat| seat.journey.soul.clone()) else {
                    return;
                };
                let (world, payload) = (name.into(), payload.clone());
                (
                    Some(Ticket {
                        client: soul.client,
                        identity: soul.identity,
                        world,
                        payload,
                    }),
                    Some(*id),
                )
            }
            _ => (
                self.pending
                    .get(&peer)
                    .and_then(|pending| pending.ticket.clone()),
                None,
            ),
        };
        match ticket {
            Some(ticket) => out.push(Post::Directory(ToDirectory::Issue(Issue {
                peer,
                ticket,
                redirect,
                transfer,
            }))),
            None => self.redirect(peer, redirect, out),
        }
    }

    pub(super) fn on_issued(
        &mut self,
        Issued {
            peer,
            redirect,
            transfer,
        }: Issued,
        out: &mut Vec<Post>,
    ) {
        let errand = transfer.map_or(Errand::Handshake, |id| Errand::Transfer(id, Bytes::new()));
        match (redirect, transfer.map(|id| self.moving(id))) {
            (None, _) => self.turn_away(peer, errand, Reason::no_directory(), out),
            (Some(redirect), None) => self.redirect(peer, redirect, out),
            (Some(redirect), Some(Some(seat))) if seat.dropped.is_none() => {
                self.redirect(seat.journey.peer, redirect, out)
            }
            (Some(_), Some(_)) => self.turn_away(
                peer,
                errand,
                Reason::new(Cause::Timeout, "the player has dropped"),
                out,
            ),
        }
    }

    fn redirect(&mut self, peer: PeerId, redirect: Redirect, out: &mut Vec<Post>) {
        let reason = Reason::new(
            Cause::Moved,
            format!("the client goes on to the node at {}", redirect.address),
        );
        // The first reason that a Connection is given is the one that it sends.
        out.push(Post::Connection(
            peer,
            ToConnection::Kill(KillSession {
                redirect: Some(redirect),
                ..reason.kill_session()
            }),
        ));
        self.pending.remove(&peer);
        if let Some(&owner) = self.owners.get(&peer) {
            self.unseat(owner, reason, out);
        }
    }

    pub(super) fn on_world_message(&self, letter: WorldMessage, out: &mut Vec<Post>) {
        out.push(
            match self
                .world_here(&letter.to)
                .filter(|_| !letter.to.is_empty())
            {
                Some(world) => Post::World(world, ToWorld::WorldMessage(letter)),
                None => Post::Directory(ToDirectory::WorldMessage(letter)),
            },
        );
    }

    pub fn census(&self) -> Census {
        let mut players = std::collections::BTreeMap::<_, u32>::new();
        self.seats
            .values()
            .for_each(|seat| *players.entry(seat.journey.world).or_default() += 1);
        let entry = |is_hub, name: &str, players| census::Entry {
            venue: Venue {
                is_hub,
                name: name.into(),
            },
            players,
        };
        let worlds = self.worlds.values().map(|it| {
            entry(
                false,
                &it.name,
                players.get(&Some(it.world)).copied().unwrap_or(0),
            )
        });
        let hubs = self
            .hubs
            .list()
            .map(|(name, members)| entry(true, name, members as u32));
        Census {
            venues: worlds.chain(hubs).collect(),
            players: self.seats.len() as u32,
            is_draining: self.is_draining,
        }
    }
}
