//! The Sentinel's list of hubs, and of who is in which. A hub opens with its first member and
//! closes with its last.

use std::collections::{BTreeMap, btree_map::Entry};

use crate::flow::{Journey, check_name};
use crate::hub::server::refusal;
use crate::ids::{HubId, PeerId};
use crate::mail::{
    Down, HubArrival, HubConnect, HubDeparture, HubEviction, HubRoute, OpenHub, ToConnection, ToHub,
};
use crate::post::Post;
use crate::reason::{Cause, Reason};
use crate::settings::Settings;

/// How many may be on their way into or out of a hub, beyond its seats.
const MAX_AT_THE_DOOR: usize = 1_024;

#[derive(Default)]
pub(crate) struct Hubs {
    /// The id of the hub that was opened last.
    last_id: u32,
    /// The open hubs, by name.
    open: BTreeMap<String, Listed>,
    /// The name of the hub that each client is in, or is on its way into or out of.
    memberships: BTreeMap<PeerId, String>,
}

/// An open hub.
struct Listed {
    id: HubId,
    /// How many clients are in it, or on their way in or out.
    members: usize,
}

impl Hubs {
    /// Each hub's name and members.
    pub fn list(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.open
            .iter()
            .map(|(name, hub)| (name.as_str(), hub.members))
    }

    pub fn is_open(&self, name: &str) -> bool {
        self.open.contains_key(name)
    }

    /// Has every member put out.
    pub fn close(&self, name: &str, reason: &Reason, out: &mut Vec<Post>) {
        for (&peer, hub) in &self.memberships {
            if hub == name {
                self.evict(peer, reason, out);
            }
        }
    }

    pub fn hub_of(&self, peer: PeerId) -> Option<&str> {
        self.memberships.get(&peer).map(String::as_str)
    }

    /// Whether a client may enter the hub that it asks for, and if not, why.
    pub fn check(
        &self,
        journey: &Journey,
        request: &HubConnect,
        max_hubs: usize,
    ) -> Result<(), Reason> {
        check_name("hub", &request.hub).map_err(|text| Reason::new(Cause::BadName, text))?;
        if request.client != journey.soul.client {
            Err(Reason::new(
                Cause::Refused,
                "HubConnect has another client's id",
            ))
        } else if self.memberships.contains_key(&journey.peer) {
            Err(Reason::new(
                Cause::Refused,
                "the client is in a hub already",
            ))
        } else if self.open.len() >= max_hubs && !self.open.contains_key(&request.hub) {
            Err(Reason::new(
                Cause::Full,
                format!("the server has no room for another hub: the limit `hubs` is {max_hubs}"),
            ))
        } else {
            Ok(())
        }
    }

    /// Sends a client to a hub, which opens if need be, or tells the client why not.
    pub fn connect(
        &mut self,
        journey: &Journey,
        hub_session: u32,
        request: HubConnect,
        settings: &Settings,
        out: &mut Vec<Post>,
    ) {
        let peer = journey.peer;
        // The Hub counts its seats. This holds back those who would queue at one that has hung in
        // the game's rules.
        let max_members = settings.hub.seats as usize + MAX_AT_THE_DOOR;
        let verdict = match self.open.get(&request.hub) {
            Some(hub) if hub.members >= max_members => Err(Reason::new(
                Cause::Full,
                "the hub is full, or does not answer",
            )),
            _ => self.check(journey, &request, settings.limits.hubs),
        };
        if let Err(reason) = verdict {
            let answer = refusal(hub_session, &reason);
            out.push(Post::Connection(peer, ToConnection::Send(answer.into())));
            return;
        }

        let hub = match self.open.entry(request.hub.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                self.last_id += 1;
                let id = HubId(self.last_id);
                out.push(Post::OpenHub(OpenHub {
                    hub: id,
                    name: request.hub.clone(),
                }));
                entry.insert(Listed { id, members: 0 })
            }
        };
        hub.members += 1;
        let route = HubRoute { hub: Some(hub.id) };
        out.push(Post::Connection(peer, ToConnection::HubRoute(route)));
        let arrival = HubArrival {
            peer,
            soul: journey.soul.clone(),
            stint: hub_session,
        };
        out.push(Post::Hub(hub.id, ToHub::Arrival(arrival)));
        self.memberships.insert(peer, request.hub);
    }

    /// Has a client put out of its hub, if it is in one.
    pub fn evict(&self, peer: PeerId, reason: &Reason, out: &mut Vec<Post>) {
        if let Some(name) = self.memberships.get(&peer) {
            let eviction = HubEviction {
                peer,
                why: reason.kill_session(),
            };
            out.push(Post::Hub(self.open[name].id, ToHub::Eviction(eviction)));
        }
    }

    /// The client hears of it only now, so that its next `HubConnect` finds it in no hub.
    pub fn on_departure(&mut self, HubDeparture { peer, word }: HubDeparture, out: &mut Vec<Post>) {
        let Some(name) = self.memberships.remove(&peer) else {
            return;
        };
        out.push(Post::Connection(
            peer,
            ToConnection::HubRoute(HubRoute { hub: None }),
        ));
        out.push(Post::Connection(
            peer,
            ToConnection::Send(Down::Hub(word).into()),
        ));
        if let Some(hub) = self.open.get_mut(&name) {
            hub.members -= 1;
            if hub.members == 0 {
                out.push(Post::CloseHub(hub.id));
                self.open.remove(&name);
            }
        }
    }
}
