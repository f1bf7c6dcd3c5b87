//! One member of a hub on the server: the checks on what it sends, and its leaving.

use super::Tick;
use super::feed::Feed;
use super::lag::Lag;
use super::pages::Pages;
use super::relay::{Backlog, Batch};
use crate::error::{Error, Result};
use crate::events::HubMember;
use crate::hub::{HubPayload, HubRules, Verdict};
use crate::mail::{HubEvents, HubGroup, HubSeat, HubUpdate};
use crate::reason::{Cause, Reason};
use crate::settings::Limits;

/// A departure that may have to wait for the member's last events.
pub(super) struct Leaving {
    /// What the member is told when it is out.
    pub reason: Reason,
    /// The member stays until this many of its events have been heard and relayed.
    pub events: u64,
    /// The member is out at this flush, even if events are still missing.
    pub deadline: Tick,
}

impl Leaving {
    /// A departure at the next flush, which waits for no events.
    pub fn at_once(reason: Reason) -> Self {
        Self {
            reason,
            events: 0,
            deadline: 0,
        }
    }
}

pub(super) struct Member {
    /// What the other members are told of it.
    pub seat: HubSeat,
    /// Who the server's admission hook found it to be.
    identity: Option<String>,
    /// The client's number for this hub session.
    pub session: u32,
    /// What it has been sent of the others' states, and what it has confirmed.
    pub feed: Feed,
    /// Its own events wait here for the budget.
    pub backlog: Backlog,
    /// The others' events wait here for its link.
    pub lag: Lag,
    /// How many events have come from it, whether they passed or not.
    heard: u64,
    /// This is set once it has asked to leave, or is being put out.
    pub leaving: Option<Leaving>,
    /// The first refusal since the last flush, which the next flush tells it of.
    pub refusal: Option<Reason>,
}

impl Member {
    pub fn new(seat: HubSeat, identity: Option<String>, session: u32, feed: Feed) -> Self {
        Self {
            seat,
            identity,
            session,
            feed,
            backlog: Backlog::default(),
            lag: Lag::default(),
            heard: 0,
            leaving: None,
            refusal: None,
        }
    }

    /// Whether it is leaving, and has nothing more to wait for.
    pub fn is_gone(&self, tick: Tick) -> bool {
        let Some(leaving) = &self.leaving else {
            return false;
        };
        let is_all_relayed = self.heard >= leaving.events && self.backlog.is_empty();
        leaving.deadline <= tick || is_all_relayed
    }

    /// Takes its ack, and stores those of its states that pass. `tick` is that of the last flush.
    pub fn on_update(
        &mut self,
        update: HubUpdate,
        pages: &mut Pages,
        rules: &mut dyn HubRules,
        limits: &Limits,
        tick: Tick,
    ) {
        if let Some(ack) = &update.ack {
            self.feed.on_ack(ack, tick);
        }
        let member = self.seat.member;
        for state in update.states {
            let checked = check_state(&state, member, pages, limits);
            let payload = HubPayload {
                ty: state.r#type,
                bytes: &state.bytes,
                is_event: false,
            };
            if self.passes(checked, rules, &payload) {
                // The change belongs to the next flush, which no receiver can have confirmed.
                pages.put(member, state.r#type, update.serial, &state.bytes, tick + 1);
            }
        }
    }

    /// Adds those of its events that pass to its backlog, and kicks it if that overflows.
    pub fn on_events(&mut self, events: HubEvents, rules: &mut dyn HubRules, limits: &Limits) {
        let ty = events.r#type;
        for bytes in events.payloads {
            self.heard += 1;
            let checked = Error::check_limit(
                "the size of a hub's event",
                "hub_event",
                limits.hub_event,
                bytes.len(),
            );
            // A leave can overtake events, so it says how many were sent. Any more are dropped.
            if let Some(leaving) = &self.leaving
                && self.heard > leaving.events
            {
                continue;
            }
            let payload = HubPayload {
                ty,
                bytes: &bytes,
                is_event: true,
            };
            if !self.passes(checked, rules, &payload) {
                continue;
            }
            let capacity = (limits.unsent_reliable / 2).max(2 * limits.hub_event);
            if !self.backlog.push(ty, bytes, capacity) {
                self.kick(Reason::new(
                    Cause::Limit,
                    "it sends events faster than its share of `hub.byte_budget`",
                ));
            }
        }
    }

    /// Whether a payload is within the limits, and the rules let it through. `checked` is the
    /// outcome of checking the limits.
    fn passes(
        &mut self,
        checked: Result,
        rules: &mut dyn HubRules,
        payload: &HubPayload<'_>,
    ) -> bool {
        if let Err(error) = checked {
            self.refusal
                .get_or_insert(Reason::new(Cause::Limit, error.to_string()));
            return false;
        }
        let member = HubMember::of(&self.seat, false);
        let verdict = rules.filter(&member, self.identity.as_deref(), payload);
        if let Verdict::Kick(text) = &verdict {
            self.kick(Reason::new(Cause::Kicked, text));
        }
        verdict == Verdict::Pass
    }

    /// Makes a flush's events wait for its link.
    pub fn hold_back(&mut self, batches: &[Batch], capacity: usize) {
        for batch in batches {
            if !self.lag.push(batch, self.seat.member, capacity) {
                let text = "this client's link is too slow for the hub, \
                            so it misses events of those who send the most";
                self.refusal.get_or_insert(Reason::new(Cause::Limit, text));
            }
        }
    }

    fn kick(&mut self, reason: Reason) {
        self.leaving = Some(Leaving::at_once(reason));
        self.backlog = Backlog::default();
    }
}

fn check_state(state: &HubGroup, member: u32, pages: &Pages, limits: &Limits) -> Result {
    Error::check_limit(
        "the size of a hub's state",
        "hub_state",
        limits.hub_state,
        state.bytes.len(),
    )?;
    Error::check_limit(
        "the number of a member's types of state",
        "hub_types",
        limits.hub_types,
        pages.types_with(member, state.r#type),
    )
}
