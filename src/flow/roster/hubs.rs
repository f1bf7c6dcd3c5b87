//! The Sentinel's list of hubs, and of who is in which. A hub opens with its first member and closes with its last.

use std::collections::BTreeMap;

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
    last_id: u32,
    /// By name: the hub, and how many are in it or on their way in or out.
    open: BTreeMap<String, (HubId, usize)>,
    /// The name of each such client's hub.
    places: BTreeMap<PeerId, String>,
}

impl Hubs {
    /// Each hub's name and members.
    pub fn list(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.open
            .iter()
            .map(|(name, (_, members))| (&**name, *members))
    }

    pub fn is_open(&self, name: &str) -> bool {
        self.open.contains_key(name)
    }

    /// Has every member put out.
    pub fn close(&self, name: &str, reason: &Reason, out: &mut Vec<Post>) {
        self.places
            .iter()
            .filter(|(_, place)| *place == name)
            .for_each(|(&peer, _)| self.evict(peer, reason, out));
    }

    pub fn place_of(&self, peer: PeerId) -> Option<&str> {
        self.places.get(&peer).map(String::as_str)
    }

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
        } else if self.places.contains_key(&journey.peer) {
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

    pub fn connect(
        &mut self,
        journey: &Journey,
        stint: u32,
        request: HubConnect,
        settings: &Settings,
        out: &mut Vec<Post>,
    ) {
        let peer = journey.peer;
        // The Hub counts its seats. This holds back those who would queue at one that has hung in the game's rules.
        let room = match self.open.get(&request.hub) {
            Some(&(_, members)) if members >= settings.hub.seats as usize + MAX_AT_THE_DOOR => Err(
                Reason::new(Cause::Full, "the hub is full, or does not answer"),
            ),
            _ => self.check(journey, &request, settings.limits.hubs),
        };
        if let Err(reason) = room {
            return out.push(Post::Connection(
                peer,
                ToConnection::Send(refusal(stint, &reason).into()),
            ));
        }
        let (hub, members) = self.open.entry(request.hub.clone()).or_insert_with(|| {
            self.last_id += 1;
            out.push(Post::OpenHub(OpenHub {
                hub: HubId(self.last_id),
                name: request.hub.clone(),
            }));
            (HubId(self.last_id), 0)
        });
        *members += 1;
        out.push(Post::Connection(
            peer,
            ToConnection::HubRoute(HubRoute { hub: Some(*hub) }),
        ));
        out.push(Post::Hub(
            *hub,
            ToHub::Arrival(HubArrival {
                peer,
                soul: journey.soul.clone(),
                stint,
            }),
        ));
        self.places.insert(peer, request.hub);
    }

    /// Has a client put out of its hub, if it is in one.
    pub fn evict(&self, peer: PeerId, reason: &Reason, out: &mut Vec<Post>) {
        let hub = self.places.get(&peer).map(|name| self.open[name].0);
        out.extend(hub.map(|hub| {
            Post::Hub(
                hub,
                ToHub::Eviction(HubEviction {
                    peer,
                    why: reason.kill_session(),
                }),
            )
        }));
    }

    /// The client hears of it only now, so that its next `HubConnect` finds it in no hub.
    pub fn on_departure(&mut self, HubDeparture { peer, word }: HubDeparture, out: &mut Vec<Post>) {
        let Some(name) = self.places.remove(&peer) else {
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
        if let Some((hub, members)) = self.open.get_mut(&name) {
            *members -= 1;
            if *members == 0 {
                out.push(Post::CloseHub(*hub));
                self.open.remove(&name);
            }
        }
    }
}
