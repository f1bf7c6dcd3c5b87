//! What the rules of interest come to for one player and entity, worked out from the server's world
//! alone.

use crate::interest::rule_for;
use crate::mail::InterestRule;
use crate::pose::Pose;
use crate::world::{EntityData, Soul, World};

pub(crate) struct Sight {
    /// The entity's own rule, with the visibility that follows from its family.
    pub rule: InterestRule,
    /// The distance that decides its range and tier. It is unknown for a player with neither a body
    /// nor a viewpoint.
    pub distance: Option<f64>,
}

impl Sight {
    pub fn of(server: &World, soul: &Soul, truth: &EntityData) -> Self {
        let rule_of =
            |data: &EntityData| rule_for(data.rules(), data.owner(), soul.owner(), &soul.groups);
        let may_have =
            |data: &&EntityData| data.traits.replicates && rule_of(data).visible != Some(false);
        let root = server.store.lineage(truth.id()).last().unwrap_or(truth);

        // The members of its family that the player may have.
        let mut members = Vec::from_iter(Some(root).filter(may_have));
        let mut next = 0;
        while let Some(member) = members.get(next) {
            members.extend(server.children(member.id()).filter(may_have));
            next += 1;
        }
        let visible = if members.iter().any(|member| member.id() == truth.id()) {
            members.iter().find_map(|member| rule_of(member).visible)
        } else {
            Some(false)
        };

        let eye = soul.eye().filter(|_| soul.viewpoint.is_none());
        let viewpoint = match soul.viewpoint {
            Some(position) => Pose::at(position).ok(),
            None => eye.and_then(|eye| server.entity(eye)).map(EntityData::pose),
        };
        let is_near =
            |member: &&EntityData| member.traits.always_relevant || Some(member.id()) == eye;
        let distance = if members.iter().any(is_near) {
            Some(0.0)
        } else {
            viewpoint.map(|at| f64::from(at.distance(root.pose())))
        };
        Self {
            rule: InterestRule {
                visible,
                ..rule_of(truth)
            },
            distance,
        }
    }
}
