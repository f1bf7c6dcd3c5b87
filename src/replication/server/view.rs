//! What one client has, and has confirmed.
//!
//! An entry lives from `Spawning`, by way of `Present`, to `Leaving`, and its handle is reused only once
//! the client has confirmed the despawn. While it has news for the client it is on the wheel.

use std::num::NonZeroU32;

use super::{budget::Budget, events::Outbox, flights::Flights, scene::Scene, wheel::Wheel};
use crate::growth::push_thriftily;
use crate::ids::Entity;
use crate::interest::Tier;
use crate::mail::{PaceChange, Viewer};
use crate::replication::codec::{MIN_SPAN, Mark, WINDOW};
use crate::time::Round;

pub(super) const NEVER: Round = Round::MAX;
pub(super) const NO_SLOT: u32 = u32::MAX;

/// The part of an entry that sending a pose touches.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Entry {
    pub slot: u32,
    /// The last round as of which the client is known to be up to date.
    pub fresh: Round,
    /// The newest round whose pose the client has confirmed. An ack for this round or an older one is void.
    pub base: Round,
    /// Bit `n`: the pose of round `base - n` is confirmed. 0: there is no baseline.
    pub confirmed: u32,
    /// When its pose is next looked at. While it lingers: when that ends.
    pub due: Round,
    /// When the first pose went out that no ack has followed, or 0.
    pub unanswered: Round,
    /// The tier of the baseline, and the one that distance asks for. That one is never the finer.
    pub tier: Tier,
    pub wanted: Tier,
    /// Two bytes, so that it fills one word of the [`stance`](Self::stance) with the tiers.
    pub flags: u16,
}

impl Entry {
    /// A record is due.
    pub const RECORD: u16 = 1;
    /// It is out of range, and gets no updates.
    pub const LINGERING: u16 = 2;
    /// It gets no poses: the client simulates it, or it is leaving.
    pub const MUTE: u16 = 4;
    /// It has a priority of its own.
    pub const WEIGHTED: u16 = 8;

    #[inline]
    pub fn has(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    pub fn set(&mut self, flags: u16, on: bool) {
        self.flags = if on {
            self.flags | flags
        } else {
            self.flags & !flags
        };
    }

    /// Sending treats entries of one stance alike. These fields lie together, so that they compare as three words.
    #[inline]
    pub fn stance(&self) -> (u64, u64, u32) {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let kind = self.tier as u32 | (self.wanted as u32) << 8 | u32::from(self.flags) << 16;
        (
            pair(self.base, self.confirmed),
            pair(self.due, self.unanswered),
            kind,
        )
    }

    /// Whether the client lacks a pose that last changed in that round.
    #[inline]
    pub fn lacks(&self, changed: Round) -> bool {
        changed > if self.confirmed == 0 { 0 } else { self.base }
    }

    /// The mark of a difference from the confirmed pose, if there is one within the window.
    #[inline]
    pub fn relative_mark(&self, round: Round) -> Option<Mark> {
        let (age, span) = (
            round - self.base,
            (self.confirmed >> MIN_SPAN).trailing_zeros() + MIN_SPAN,
        );
        let span = if span < u32::BITS && age + span < WINDOW {
            span
        } else {
            0
        };
        (self.confirmed != 0 && age < WINDOW).then(|| Mark::new(self.tier, age, span))
    }

    /// Since when poses have gone unanswered, if one is sent in `round`.
    #[inline]
    pub fn unanswered_since(&self, round: Round) -> Round {
        if self.unanswered == 0 {
            round
        } else {
            self.unanswered
        }
    }

    /// Starts over in a tier, from `round` on.
    pub fn forget_baseline(&mut self, tier: Tier, round: Round) {
        (self.tier, self.wanted, self.base, self.confirmed) = (tier, tier, round - 1, 0);
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Free,
    Spawning,
    Present,
    Leaving,
}

/// The rest of an entry.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    pub entity: Entity,
    pub phase: Phase,
    /// Records from before this round belong to an earlier phase.
    pub since: Round,
    /// The rounds of the newest record that is confirmed, and of the newest that was sent.
    pub known: Round,
    pub sent: Round,
    /// Since when a record has been due.
    pub waiting: Round,
    /// A record is on the stream. No datagram may overtake it.
    pub by_stream: bool,
    /// The low bits of the last parcel with an event for it, which its despawn may not overtake either.
    pub addressed: u32,
    pub weight: f32,
    /// The tier that the World has been told of, for lag compensation.
    pub paced: Option<Tier>,
    /// Its index in `ranged`, plus one.
    ranged: Option<NonZeroU32>,
}

/// An entry whose standing depends on distance.
#[derive(Clone, Copy)]
pub(super) struct Ranged {
    pub slot: u32,
    pub handle: u32,
    /// As last judged. `None` while it lingers.
    pub tier: Option<Tier>,
}

/// Who has an entity in view, and under which handle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Watcher {
    pub view: u32,
    pub handle: u32,
}

#[derive(Default)]
pub(super) struct View {
    pub viewer: Viewer,
    /// Its own index among the views.
    pub index: u32,
    pub position: [f32; 3],
    /// Where it stood when its interest was last gathered.
    pub gathered_at: [f32; 3],
    pub next_gather: Round,
    /// By handle.
    pub entries: Vec<Entry>,
    pub standings: Vec<Standing>,
    free: Vec<u32>,
    pub ranged: Vec<Ranged>,
    /// The handles of what the client simulates.
    pub simulated: Vec<u32>,
    /// Until `ServerReady`: the first spawns that are not known to be confirmed.
    pub first_set: Option<Vec<u32>>,
    /// The entities that the client has asked about since the last round.
    pub unsure: Vec<u64>,
    pub wheel: Wheel,
    pub flights: Flights,
    pub budget: Budget,
    pub outbox: Outbox,
    pub paces: Vec<PaceChange>,
    /// Entries that have left, as slot and handle, for the Replicator to strike from the watchers.
    pub released: Vec<(u32, u32)>,
}

impl View {
    pub fn new(viewer: Viewer, index: u32) -> Self {
        Self {
            viewer,
            index,
            first_set: Some(Vec::new()),
            ..Self::default()
        }
    }

    /// Returns the new entry's handle. It has no tier until `keep` gives it one.
    pub fn add(&mut self, scene: &Scene, slot: u32) -> u32 {
        let handle = self.free.pop().unwrap_or(self.entries.len() as u32);
        let entry = Entry {
            slot,
            base: 0,
            confirmed: 0,
            due: NEVER,
            fresh: 0,
            unanswered: 0,
            tier: Tier::Far,
            wanted: Tier::Far,
            flags: 0,
        };
        let standing = Standing {
            entity: scene.mirrors[slot as usize].entity,
            phase: Phase::Leaving,
            ..Standing::default()
        };
        if handle as usize == self.entries.len() {
            push_thriftily(&mut self.entries, entry);
            push_thriftily(&mut self.standings, standing);
            self.wheel.make_room(self.entries.len());
        } else {
            (
                self.entries[handle as usize],
                self.standings[handle as usize],
            ) = (entry, standing);
        }
        handle
    }

    /// The client is to have this entry, in this tier. It may be new, leaving, lingering or settled.
    pub fn keep(&mut self, scene: &Scene, handle: u32, tier: Tier, weight: f32) {
        let (round, player) = (scene.round, self.viewer.owner);
        let (entry, standing) = (
            &mut self.entries[handle as usize],
            &mut self.standings[handle as usize],
        );
        let (slot, traits) = (entry.slot, scene.mirrors[entry.slot as usize].traits);
        let spawns = standing.phase == Phase::Leaving;
        let (was_simulated, simulated) = (
            entry.has(Entry::MUTE) && !spawns,
            traits.is_simulated_by(player),
        );
        if spawns {
            (standing.phase, standing.since, standing.known) =
                (Phase::Spawning, round.max(standing.sent + 1), 0);
        }
        if spawns || was_simulated != simulated || tier < entry.tier {
            entry.forget_baseline(tier, round);
        }
        if spawns || entry.has(Entry::LINGERING) || simulated {
            entry.due = NEVER;
        }
        let resumes = entry.has(Entry::LINGERING);
        (entry.wanted, standing.weight) = (tier, weight);
        entry.set(Entry::LINGERING, false);
        entry.set(Entry::MUTE, simulated);
        entry.set(Entry::WEIGHTED, weight != 1.0);

        match (was_simulated, simulated) {
            (false, true) => self.simulated.push(handle),
            (true, false) => self.simulated.retain(|&other| other != handle),
            _ => {}
        }
        self.set_ranged(
            handle,
            (!traits.always_relevant).then_some(Ranged {
                slot,
                handle,
                tier: Some(tier),
            }),
        );
        let standing = &self.standings[handle as usize];
        let told = if resumes {
            standing.known
        } else {
            standing.sent
        };
        if spawns
            || resumes && standing.phase == Phase::Spawning
            || scene.mirrors[slot as usize].changed_for(player) > told
        {
            self.want_record(handle, round);
        }
        self.wake(scene, handle);
    }

    fn set_ranged(&mut self, handle: u32, ranged: Option<Ranged>) {
        let place = &mut self.standings[handle as usize].ranged;
        match (place.map(|place| place.get() - 1), ranged) {
            (Some(at), Some(ranged)) => self.ranged[at as usize] = ranged,
            (None, Some(ranged)) => {
                push_thriftily(&mut self.ranged, ranged);
                *place = NonZeroU32::new(self.ranged.len() as u32);
            }
            (Some(at), None) => {
                *place = None;
                self.ranged.swap_remove(at as usize);
                if let Some(moved) = self.ranged.get(at as usize) {
                    self.standings[moved.handle as usize].ranged = NonZeroU32::new(at + 1);
                }
            }
            (None, None) => {}
        }
    }

    /// Puts an entry's pose on the wheel, if it may have news.
    pub fn wake(&mut self, scene: &Scene, handle: u32) {
        let entry = &mut self.entries[handle as usize];
        if entry.has(Entry::MUTE | Entry::LINGERING) {
            return;
        }
        let motion = &scene.motions.by_slot[entry.slot as usize];
        if entry.lacks(motion.changed[entry.tier as usize])
            || motion.is_moving(entry.tier)
            || scene.rules.keyframe_all
        {
            let due = motion
                .cadence(&scene.format, entry.wanted)
                .after(scene.round - 1);
            if entry.due > due {
                entry.fresh = scene.round - 1;
            }
            entry.due = entry.due.min(due);
            self.wheel.set(handle, entry.due);
        }
    }

    /// An entity has ended a rest. Its pose goes out at once, so that the client knows when that was, and in which
    /// tier to draw whatever else happened to it then.
    pub fn set_off(&mut self, scene: &Scene, handle: u32) {
        self.wake(scene, handle);
        let entry = &mut self.entries[handle as usize];
        if !entry.has(Entry::MUTE | Entry::LINGERING) && entry.due > scene.round {
            entry.due = scene.round;
            self.wheel.set(handle, scene.round);
        }
    }

    pub fn want_record(&mut self, handle: u32, round: Round) {
        let entry = &mut self.entries[handle as usize];
        if !entry.has(Entry::RECORD) {
            entry.flags |= Entry::RECORD;
            self.standings[handle as usize].waiting = round;
        }
        self.wheel.set(handle, round);
    }

    /// The entity is out of range: the client keeps it, without updates, for the grace.
    pub fn linger(&mut self, scene: &Scene, handle: u32) {
        let entry = &mut self.entries[handle as usize];
        if !entry.has(Entry::LINGERING) && self.standings[handle as usize].phase != Phase::Leaving {
            entry.flags |= Entry::LINGERING;
            entry.due = scene.round + scene.grace;
            let ranged = Ranged {
                slot: entry.slot,
                handle,
                tier: None,
            };
            self.wheel.set(handle, entry.due);
            self.set_ranged(handle, Some(ranged));
        }
    }

    /// The client is to despawn this entry.
    pub fn leave(&mut self, scene: &Scene, handle: u32) {
        let (entry, standing) = (
            &mut self.entries[handle as usize],
            &mut self.standings[handle as usize],
        );
        if standing.phase == Phase::Leaving {
            return;
        }
        (standing.phase, standing.since) = (Phase::Leaving, scene.round.max(standing.sent + 1));
        if entry.has(Entry::MUTE) {
            self.simulated.retain(|&other| other != handle);
        }
        if standing.paced.take().is_some() {
            self.paces.push(PaceChange {
                owner: self.viewer.owner,
                entity: standing.entity,
                frame: scene.frame,
                tier: None,
                is_first: false,
                was_resting: false,
            });
        }
        (entry.flags, entry.due) = (Entry::MUTE, NEVER);
        let never_sent = standing.sent == 0;
        self.set_ranged(handle, None);
        if never_sent {
            self.release(handle)
        } else {
            self.want_record(handle, scene.round)
        }
    }

    /// Ends an entry that the client does not have. Its handle is free once the watchers forget it.
    pub fn release(&mut self, handle: u32) {
        let entry = &mut self.entries[handle as usize];
        self.released
            .push((std::mem::replace(&mut entry.slot, NO_SLOT), handle));
        (entry.flags, entry.due) = (Entry::MUTE, NEVER);
        self.standings[handle as usize] = Standing::default();
    }

    /// Strikes the released entries from the watchers.
    pub fn sweep(&mut self, watchers: &mut [Vec<Watcher>]) {
        for (slot, handle) in self.released.drain(..) {
            if let Some(watchers) = watchers.get_mut(slot as usize)
                && let Some(at) = watchers.iter().position(|watcher| {
                    *watcher
                        == Watcher {
                            view: self.index,
                            handle,
                        }
                })
            {
                watchers.swap_remove(at);
            }
            self.free.push(handle);
        }
    }
}
