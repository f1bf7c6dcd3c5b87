//! What a view keeps of one entity: an [`Entry`] for its poses, and a [`Standing`] for the rest.
//!
//! The two are apart so that the send loop reads as little memory as it can.

use std::num::NonZeroU32;

use super::scene::Scene;
use crate::ids::Entity;
use crate::interest::Tier;
use crate::replication::codec::{MIN_SPAN, Mark, WINDOW};
use crate::schema::Audience;
use crate::time::Round;

/// The `due` of an entry whose pose is not to be looked at.
pub(super) const NEVER: Round = Round::MAX;
/// The `slot` of an entry that has no entity in the scene.
pub(super) const NO_SLOT: u32 = u32::MAX;

/// The part of an entry that sending a pose touches.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Entry {
    /// The entity's slot in the scene, or [`NO_SLOT`] once it is despawned or the entry is
    /// released.
    pub slot: u32,
    /// The last round as of which the client is known to be up to date.
    pub fresh: Round,
    /// The newest round whose pose the client has confirmed. An ack for this round or an older one
    /// is void.
    pub base: Round,
    /// Bit `n` says that the pose of round `base - n` is confirmed. With none set, there is no
    /// baseline.
    pub confirmed: u32,
    /// The round in which its pose is next looked at or, while it lingers, in which that ends.
    pub due: Round,
    /// When the first pose went out that no ack has followed, or 0.
    pub unanswered: Round,
    /// The tier of the baseline.
    pub tier: Tier,
    /// The tier that interest asks for, which is never finer than `tier`.
    pub wanted: Tier,
    /// The flags below, and in the bits of [`Mark::AUDIENCE`] whose live numbers its poses have.
    /// With the tiers they fill one word of the [`stance`](Self::stance).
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

    /// Sending treats entries of one stance alike. These fields lie together, so that they compare
    /// as three words.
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
    fn lacks(&self, changed: Round) -> bool {
        let known = if self.confirmed == 0 { 0 } else { self.base };
        changed > known
    }

    /// Whose live numbers its poses have. With `None`, every change needs a record.
    #[inline]
    pub fn numbers(&self) -> Option<Audience> {
        self.absolute_mark().audience()
    }

    pub fn set_numbers(&mut self, audience: Option<Audience>) {
        self.flags = self.flags & !Mark::AUDIENCE | Mark::audience_bits(audience);
    }

    /// Whether the client lacks the entity's pose, or its live numbers.
    #[inline]
    pub fn has_news(&self, scene: &Scene) -> bool {
        let motion = &scene.motions.by_slot[self.slot as usize];
        self.lacks(motion.changed[self.tier as usize])
            || (scene.live(self.slot).zip(self.numbers()))
                .is_some_and(|(live, audience)| self.lacks(live.changed[audience]))
    }

    /// Whether it may get such news without being woken: it moves, or its numbers are changing.
    #[inline]
    pub fn is_restless(&self, scene: &Scene) -> bool {
        scene.motions.by_slot[self.slot as usize].is_moving(self.tier)
            || (scene.live(self.slot).zip(self.numbers()))
                .is_some_and(|(live, audience)| live.is_changing(audience, scene.round))
    }

    #[inline]
    pub fn absolute_mark(&self) -> Mark {
        Mark::absolute(self.tier).for_audience(self.flags)
    }

    /// The mark of a difference from the confirmed pose, if there is one within the window.
    #[inline]
    pub fn relative_mark(&self, round: Round) -> Option<Mark> {
        let age = round - self.base;
        // The span reaches from the baseline back to the nearest confirmed pose that is far enough.
        // The two give a speed to predict from.
        let span = (self.confirmed >> MIN_SPAN).trailing_zeros() + MIN_SPAN;
        let span = if span < u32::BITS && age + span < WINDOW {
            span
        } else {
            0
        };
        (self.confirmed != 0 && age < WINDOW)
            .then(|| Mark::new(self.tier, age, span).for_audience(self.flags))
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
        self.tier = tier;
        self.wanted = tier;
        self.base = round - 1;
        self.confirmed = 0;
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// The handle is not in use.
    #[default]
    Free,
    /// The client has not confirmed the spawn.
    Spawning,
    /// The client has confirmed the spawn.
    Present,
    /// The client has not confirmed the despawn.
    Leaving,
}

impl Phase {
    /// Whether the client has the entity, or is about to.
    pub fn is_in_view(self) -> bool {
        matches!(self, Self::Spawning | Self::Present)
    }
}

/// The rest of an entry.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    /// The entity that the handle stands for.
    pub entity: Entity,
    /// How far the client is with spawning or despawning it.
    pub phase: Phase,
    /// The audience that the client is in for it.
    pub audience: Audience,
    /// Records from before this round belong to an earlier phase.
    pub since: Round,
    /// The round of the newest record that is confirmed, or 0.
    pub known: Round,
    /// The round of the newest record that was sent, or 0.
    pub sent: Round,
    /// The round since which a record has been due.
    pub waiting: Round,
    /// A record is on the stream. No datagram may overtake it.
    pub by_stream: bool,
    /// The low bits of the number of the last reliable packet with an event for it. Its despawn may
    /// not overtake that packet.
    pub addressed: u32,
    /// The factor that the game's rules put on its priority.
    pub weight: f32,
    /// The tier that the World has been told of, for lag compensation.
    pub paced: Option<Tier>,
    /// Its index in the view's `ranged`, plus one.
    pub ranged: Option<NonZeroU32>,
}

impl Standing {
    /// Whether the client may have the entity, and not yet a change of this round.
    #[inline]
    pub fn lacks(&self, changed: Round) -> bool {
        changed > self.known.max(self.since)
    }

    /// Enters a phase. It starts after the last record that was sent, so that an ack of that one
    /// does not count for it.
    pub fn begin(&mut self, phase: Phase, round: Round) {
        self.phase = phase;
        self.since = round.max(self.sent + 1);
    }
}
