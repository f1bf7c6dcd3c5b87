//! The server's side of one hub: who is in it, and what each flush sends to whom.

mod feed;
mod lag;
mod pages;
mod relay;

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{EventLanes, HubPayload, HubRules, Verdict};
use crate::error::{Error, Result};
use crate::events::HubMember;
use crate::ids::{HubId, PeerId};
use crate::mail::{
    FromMember, HubArrival, HubConnectResult, HubDeparture, HubDown, HubEvents, HubNotice,
    HubRoster, HubSeat, HubUpdate, LaneMessage, Packets, ToClient, ToConnection, ToHub, ToSentinel,
    encode, hub_down, hub_up,
};
use crate::post::Post;
use crate::reason::{Cause, Reason};
use crate::settings::{HubSettings, Limits, Settings};
use feed::Feed;
use lag::Lag;
use pages::Pages;
use relay::{Backlog, Batch, Relay};

/// Flushes count from 1, so 0 is "never".
type Tick = u32;

/// The seconds that a leaver's last events may take, and after which an ack no longer counts.
const FAREWELL: f64 = 10.0;
const PATIENCE: f64 = 4.0;

struct Leaving {
    reason: Reason,
    /// It stays until this many of its events have been heard and relayed, or until this flush.
    events: u64,
    deadline: Tick,
}

impl Leaving {
    fn at_once(reason: Reason) -> Option<Self> {
        Some(Self {
            reason,
            events: 0,
            deadline: 0,
        })
    }
}

struct Member {
    seat: HubSeat,
    identity: Option<String>,
    stint: u32,
    feed: Feed,
    /// Its own events that wait for the budget, and those of others that wait for its link.
    backlog: Backlog,
    lag: Lag,
    /// The events that have come from it, passed or not.
    heard: u64,
    leaving: Option<Leaving>,
    /// The first of its payloads since the last flush that was refused.
    refusal: Option<Reason>,
}

/// What one flush sends.
#[derive(Default)]
pub(crate) struct Flush {
    pub packets: Vec<(PeerId, ToConnection)>,
    /// Other members' states, summed over receivers, and their bytes.
    pub states: u64,
    pub state_bytes: u64,
}

pub(crate) struct Room {
    id: HubId,
    name: String,
    settings: HubSettings,
    limits: Limits,
    rules: Box<dyn HubRules>,
    /// After a panic in the rules: why nobody is let in.
    broken: Option<Reason>,
    tick: Tick,
    last_member: u32,
    members: BTreeMap<PeerId, Member>,
    roster: HubRoster,
    pages: Pages,
    relay: Relay,
    lanes: EventLanes,
}

impl Room {
    pub fn new(id: HubId, name: String, settings: &Settings) -> Self {
        let (members, roster, pages, relay, lanes) = Default::default();
        let (settings, limits, rules) = (settings.hub, settings.limits, Box::new(()));
        Self {
            id,
            name,
            settings,
            limits,
            rules,
            broken: None,
            tick: 0,
            last_member: 0,
            members,
            roster,
            pages,
            relay,
            lanes,
        }
    }

    pub fn adopt_rules(&mut self, make: impl FnOnce(&str) -> Box<dyn HubRules>) {
        self.rules = make(&self.name);
    }

    pub fn handle(&mut self, mail: ToHub, out: &mut Vec<Post>) {
        match mail {
            ToHub::Arrival(arrival) => self.on_arrival(arrival, out),
            ToHub::Receipt(receipt) => out.push(receipt.returned()),
            ToHub::Member(mail) => self.on_member_mail(mail),
            ToHub::LinkLoad(load) => {
                if let Some(member) = self.members.get_mut(&load.peer) {
                    member.lag.is_link_full = load.is_full;
                }
            }
            ToHub::Eviction(eviction) => {
                if let Some(member) = self.members.get_mut(&eviction.peer) {
                    member.leaving =
                        Leaving::at_once(Reason::from_code(eviction.why.code, &eviction.why.text));
                }
            }
        }
    }

    /// The rules have panicked, and do not run again. `mail` is what they were dealing with.
    pub fn break_down(&mut self, reason: Reason, mail: Option<ToHub>, out: &mut Vec<Post>) {
        self.members
            .values_mut()
            .for_each(|member| member.leaving = Leaving::at_once(reason.clone()));
        (self.rules, self.broken) = (Box::new(()), Some(reason));
        mail.into_iter().for_each(|mail| self.handle(mail, out));
    }

    fn on_arrival(&mut self, HubArrival { peer, soul, stint }: HubArrival, out: &mut Vec<Post>) {
        let seat = HubSeat {
            member: self.last_member + 1,
            client: soul.client,
            player: soul.owner.get(),
            events: 0,
        };
        if let Err(reason) = self.admit(&seat, soul.identity.as_deref()) {
            return out.push(departure(peer, refusal(stint, &reason)));
        }
        self.last_member += 1;
        self.roster.joined.push(seat.clone());
        let (feed, backlog, identity) = (
            Feed::new((PATIENCE / self.settings.flush_interval) as Tick),
            Backlog::default(),
            soul.identity,
        );
        let lag = Lag::default();
        let member = Member {
            seat,
            identity,
            stint,
            feed,
            backlog,
            lag,
            heard: 0,
            leaving: None,
            refusal: None,
        };
        self.members.insert(peer, member);

        let members = self
            .members
            .values()
            .map(|member| member.seat.clone())
            .collect();
        let result = HubConnectResult {
            stint,
            hub: self.id.0,
            member: self.last_member,
            members,
            ..Default::default()
        };
        out.push(Post::Connection(
            peer,
            ToConnection::Send(hub_down::Body::Result(result).into()),
        ));
    }

    fn admit(&mut self, seat: &HubSeat, identity: Option<&str>) -> Result<(), Reason> {
        if let Some(reason) = &self.broken {
            Err(reason.clone())
        } else if self.members.len() >= self.settings.seats as usize {
            Err(Reason::new(
                Cause::Full,
                format!("the hub is full: `hub.seats` is {}", self.settings.seats),
            ))
        } else if self
            .members
            .values()
            .any(|member| member.leaving.is_none() && member.seat.client == seat.client)
        {
            Err(Reason::new(
                Cause::Refused,
                "another member of the hub has this client id",
            ))
        } else {
            self.rules
                .admit(&HubMember::of(seat, false), identity)
                .map_err(|no| Reason::new(Cause::Refused, no.to_string()))
        }
    }

    fn on_member_mail(
        &mut self,
        FromMember {
            peer,
            message,
            allowance,
        }: FromMember,
    ) {
        let Some(member) = self
            .members
            .get_mut(&peer)
            .filter(|member| member.stint == message.stint)
        else {
            return;
        };
        allowance.inspect(|&allowance| member.feed.allowance = allowance as usize);
        match message.body {
            Some(hub_up::Body::Leave(events)) => {
                _ = member.leaving.get_or_insert(Leaving {
                    reason: Reason::left(),
                    events,
                    deadline: self.tick + (FAREWELL / self.settings.flush_interval) as Tick,
                })
            }
            Some(hub_up::Body::Update(HubUpdate {
                ack,
                serial,
                states,
                ..
            })) if member.leaving.is_none() => {
                ack.inspect(|ack| member.feed.on_ack(ack, self.tick));
                for state in states {
                    let (id, size) = (member.seat.member, state.bytes.len());
                    let checked = Error::check_limit(
                        "the size of a hub's state",
                        "hub_state",
                        self.limits.hub_state,
                        size,
                    )
                    .and_then(|()| {
                        Error::check_limit(
                            "the number of a member's types of state",
                            "hub_types",
                            self.limits.hub_types,
                            self.pages.types_with(id, state.r#type),
                        )
                    });
                    if member.passes(checked, &mut *self.rules, state.r#type, &state.bytes, false) {
                        self.pages
                            .put(id, state.r#type, serial, &state.bytes, self.tick + 1);
                    }
                }
            }
            Some(hub_up::Body::Events(HubEvents { r#type, payloads })) => {
                for payload in payloads {
                    member.heard += 1;
                    let checked = Error::check_limit(
                        "the size of a hub's event",
                        "hub_event",
                        self.limits.hub_event,
                        payload.len(),
                    );
                    let is_due = member
                        .leaving
                        .as_ref()
                        .is_none_or(|leaving| member.heard <= leaving.events);
                    if is_due
                        && member.passes(checked, &mut *self.rules, r#type, &payload, true)
                        && !member.backlog.push(
                            r#type,
                            payload,
                            (self.limits.unsent_reliable / 2).max(2 * self.limits.hub_event),
                        )
                    {
                        member.kick(Reason::new(
                            Cause::Limit,
                            "it sends events faster than its share of `hub.byte_budget`",
                        ));
                    }
                }
            }
            _ => {}
        }
    }

    pub fn flush(&mut self, out: &mut Vec<Post>) -> Flush {
        self.tick += 1;
        let budget = (f64::from(self.settings.byte_budget) * self.settings.flush_interval) as usize;
        let senders = self
            .members
            .values_mut()
            .map(|member| (&mut member.seat, &mut member.backlog));
        let batches = self.relay.release(
            self.id,
            senders.collect(),
            budget / 2,
            self.limits.hub_event,
        );
        let roster = self.take_roster(out);
        let shared_roster = (roster != HubRoster::default()).then(|| encode_roster(roster.clone()));
        self.pages.begin_flush();

        // A member who is behind must be able to catch up, so it gets more than the events of one flush.
        let catch_up = budget;
        // Large events take their time on the link, so state yields to them for as long.
        let budget = budget - self.relay.charge(budget / 2);
        let mut flush = Flush::default();
        for (&peer, member) in &mut self.members {
            let own_batches = member.lag.is_behind().then(|| {
                member.queue(&batches, self.limits.unsent_reliable);
                member.lag.release(self.id, catch_up)
            });
            let events = own_batches.as_ref().unwrap_or(&batches).iter();
            let events = events.filter(|batch| batch.only_sender != Some(member.seat.member));
            let roster = member
                .lag
                .own_roster(&roster)
                .map(encode_roster)
                .or_else(|| shared_roster.clone());
            let refusal = member
                .refusal
                .take()
                .map(|reason| hub_down::Body::Refused(notice(member.stint, &reason)));
            let packets = Packets {
                messages: roster
                    .into_iter()
                    .chain(refusal.map(|word| encode(&ToClient::from(word))))
                    .collect(),
                lanes: events
                    .map(|batch| LaneMessage {
                        lane: self.lanes.of(batch.ty),
                        bytes: batch.bytes.clone(),
                    })
                    .collect(),
                datagrams: member.feed.send(
                    &mut self.pages,
                    (member.seat.member, member.stint),
                    self.tick,
                    budget,
                    &mut flush,
                ),
            };
            if packets != Packets::default() {
                flush.packets.push((peer, ToConnection::Packets(packets)));
            }
        }
        flush
    }

    /// Lets go of the leavers whose events have all been relayed, and says who came and went.
    fn take_roster(&mut self, out: &mut Vec<Post>) -> HubRoster {
        let is_gone = |_: &PeerId, member: &mut Member| {
            member.leaving.as_ref().is_some_and(|leaving| {
                leaving.deadline <= self.tick
                    || member.heard >= leaving.events && member.backlog.is_empty()
            })
        };
        for (
            peer,
            Member {
                seat,
                stint,
                leaving,
                ..
            },
        ) in self.members.extract_if(.., is_gone)
        {
            self.pages.remove_member(seat.member);
            self.roster.left.push(seat);
            out.extend(leaving.map(|Leaving { reason, .. }| {
                departure(peer, hub_down::Body::Closed(notice(stint, &reason)))
            }));
        }
        std::mem::take(&mut self.roster)
    }
}

impl Member {
    /// Whether a payload is within the limits, and the rules let it through.
    fn passes(
        &mut self,
        checked: Result,
        rules: &mut dyn HubRules,
        ty: u64,
        bytes: &[u8],
        is_event: bool,
    ) -> bool {
        if let Err(error) = checked {
            self.refusal
                .get_or_insert(Reason::new(Cause::Limit, error.to_string()));
            return false;
        }
        let verdict = rules.filter(
            &HubMember::of(&self.seat, false),
            self.identity.as_deref(),
            &HubPayload {
                ty,
                bytes,
                is_event,
            },
        );
        if let Verdict::Kick(text) = &verdict {
            self.kick(Reason::new(Cause::Kicked, text));
        }
        verdict == Verdict::Pass
    }

    /// Has a flush's events wait for its link.
    fn queue(&mut self, batches: &[Batch], capacity: usize) {
        for batch in batches {
            if !self.lag.push(batch, self.seat.member, capacity) {
                let text = "this client's link is too slow for the hub, so it misses events of those who send the most";
                self.refusal.get_or_insert(Reason::new(Cause::Limit, text));
            }
        }
    }

    fn kick(&mut self, reason: Reason) {
        (self.leaving, self.backlog) = (Leaving::at_once(reason), Backlog::default());
    }
}

fn encode_roster(roster: HubRoster) -> Bytes {
    encode(&ToClient::from(hub_down::Body::Roster(roster)))
}

fn notice(stint: u32, reason: &Reason) -> HubNotice {
    HubNotice {
        stint,
        code: reason.cause() as u32,
        text: reason.text().into(),
    }
}

pub(crate) fn refusal(stint: u32, reason: &Reason) -> hub_down::Body {
    let (status, error) = (reason.cause() as u32, reason.text().into());
    hub_down::Body::Result(HubConnectResult {
        stint,
        status,
        error,
        ..HubConnectResult::default()
    })
}

fn departure(peer: PeerId, word: hub_down::Body) -> Post {
    Post::Sentinel(ToSentinel::HubDeparture(HubDeparture {
        peer,
        word: HubDown { body: Some(word) },
    }))
}
