//! Lag compensation: where an entity was drawn on a player's screen when that player made an input.
//!
//! A query repeats what the client did: it takes the two poses that were sent either side of the proxy's render time,
//! and blends them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Tier, World, trail::Trail};
use crate::{
    Entity, Owner, Pose,
    mail::PaceChange,
    replication::{Ease, Format},
};

/// How often one player is sent each entity, and so how far behind it draws them.
#[derive(Default)]
struct Paces {
    /// An entity that is not here is Near.
    tiers: BTreeMap<Entity, Tier>,
    /// The delays that a change of tier has lately set moving. Any other is that of its tier.
    easing: BTreeMap<Entity, Ease>,
}

#[derive(Default)]
pub(crate) struct Rewind {
    /// Absent where there is no lag compensation.
    format: Option<Format>,
    /// The gaps that clients draw behind, and the frames that the trail covers.
    gaps: f64,
    depth: u64,
    pub(super) trail: Trail,
    paces: FxHashMap<Owner, Paces>,
}

impl Rewind {
    pub fn new(format: Format, max_rewind: f64, gaps: f64) -> Self {
        let slowest = format.cadence(Tier::Far, None).gap(format.rates);
        let depth = (max_rewind * format.rates.tick() + slowest).ceil() as u64;
        Self { format: (max_rewind > 0.0).then_some(format), gaps, depth, ..Self::default() }
    }

    pub(super) fn begin(&mut self, frame: u64, slots: usize) {
        if self.format.is_some() {
            self.trail.begin(frame, self.depth, slots);
        }
    }

    pub fn forget_player(&mut self, owner: Owner) {
        self.paces.remove(&owner);
    }
}

impl World {
    /// The pose in which `player` saw `entity` when it made this frame's input: test a shot against that.
    ///
    /// It reaches back at most [`max_rewind`](crate::WorldSettings::max_rewind), and no further than the
    /// player's measured delay explains. On a client, and for a host, it is the present pose.
    pub fn pose_seen_by(&self, player: Owner, entity: Entity) -> Option<Pose> {
        let slot = self.slot(entity)?;
        let (data, rewind) = (&self.rows[slot as usize], &self.rewind);
        let is_proxy = !data.dirt.has(super::Dirt::NEW) && !data.traits.is_simulated_by(player);
        let view_time = self.soul(player).and_then(|soul| soul.view_time).filter(|_| is_proxy);
        let (Some(view_time), Some(format)) = (view_time, &rewind.format) else { return Some(data.pose) };

        let paces = rewind.paces.get(&player);
        let tier = paces.and_then(|paces| paces.tiers.get(&entity).copied()).unwrap_or(Tier::Near);
        let cadence = format.cadence(tier, data.traits.update_frequency);
        let easing = paces.and_then(|paces| paces.easing.get(&entity));
        let delay =
            easing.map_or_else(|| format.extra_delay(cadence.gap(self.rates), rewind.gaps), |ease| ease.at(view_time));
        let oldest = self.frame as f64 - rewind.depth as f64 + format.cadence(Tier::Far, None).gap(self.rates);
        let time = (view_time - delay).max(oldest).max(0.0);

        let (cadence, trail) = (cadence.phased(entity), &rewind.trail);
        let before = cadence.at_or_before(self.rates.round_of(time as u64));
        let [from, to] = [before, cadence.after(before)].map(|round| self.rates.frame_of(round));
        let share = match trail.last_teleport(slot, from, to) {
            Some(frame) => f64::from(u8::from(time >= frame as f64)),
            None => (time - from as f64) / (to - from) as f64,
        };
        Some(trail.pose_at(slot, from).blend(trail.pose_at(slot, to), share.clamp(0.0, 1.0) as f32))
    }

    /// Follows the tiers in which the Replicator sends.
    pub(crate) fn apply_paces(&mut self, changes: &[PaceChange]) {
        let oldest = self.frame as f64 - self.rewind.depth as f64;
        for changes in changes.chunk_by(|one, next| one.owner == next.owner) {
            let owner = changes[0].owner;
            if self.soul(owner).is_some() {
                let mut paces = self.rewind.paces.remove(&owner).unwrap_or_default();
                paces.easing.retain(|_, ease| ease.end() > oldest);
                changes.iter().for_each(|change| self.apply_pace(&mut paces, change));
                self.rewind.paces.insert(owner, paces);
            }
        }
    }

    fn apply_pace(&self, paces: &mut Paces, &PaceChange { entity, frame, tier, is_first, .. }: &PaceChange) {
        let (Some(tier), Some(data), Some(format)) =
            (tier.map(Tier::from_index), self.entity(entity), &self.rewind.format)
        else {
            paces.tiers.remove(&entity);
            paces.easing.remove(&entity);
            return;
        };
        let before = paces.tiers.insert(entity, tier).unwrap_or(Tier::Near);
        if !is_first {
            let gap_in = |tier| format.cadence(tier, data.traits.update_frequency).gap(self.rates);
            let [from, to] = [before, tier].map(|tier| format.extra_delay(gap_in(tier), self.rewind.gaps));
            paces.easing.entry(entity).or_insert(Ease::at_rest(from)).retarget(to, frame as f64);
        }
    }
}
