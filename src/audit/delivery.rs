//! Compares a client's world with its server's, by the delivery contract.
//!
//! It works from the two worlds and the settings alone, so it shares no state with the replication that it checks.

use super::differing_field;
use crate::interest::{Tier, rule_for};
use crate::mail::InterestRule;
use crate::pose::Pose;
use crate::schema::{Form, Schema};
use crate::settings::WorldSettings;
use crate::world::{EntityData, Soul, World};

/// The first way in which `client` is not what a settled client of `server` has.
pub(crate) fn first_difference(server: &World, client: &World) -> Option<String> {
    let player = client.local_player()?;
    let Some(soul) = server.soul(player) else {
        return Some(format!("the server's world has no player {player}"));
    };
    let [theirs, ours] =
        [server, client].map(|world| world.levels().map(|level| level.name()).collect::<Vec<_>>());
    if theirs.len() != ours.len() || theirs.iter().any(|level| !ours.contains(level)) {
        return Some(format!(
            "the server has the levels {theirs:?}, and the client {ours:?}"
        ));
    }
    let settings = server.level()?.world_settings(&server.settings).ok()?;
    let viewpoint = soul
        .viewpoint
        .and_then(|at| Pose::at(at).ok())
        .or_else(|| Some(server.entity(soul.body()?)?.pose()));
    let audit = Audit {
        schema: server.schema(),
        settings,
        soul,
        viewpoint,
    };

    let extra = client
        .entities()
        .find(|copy| copy.traits.replicates && server.entity(copy.id()).is_none());
    extra
        .map(|copy| {
            format!(
                "entity {} is on the client, and not on the server",
                copy.id()
            )
        })
        .or_else(|| {
            server.entities().find_map(|truth| {
                Some(format!(
                    "entity {}: {}",
                    truth.id(),
                    audit.entity(truth, client.entity(truth.id()))?
                ))
            })
        })
}

struct Audit<'a> {
    schema: &'a Schema,
    settings: WorldSettings,
    soul: &'a Soul,
    /// Unknown for a player with neither a body nor a viewpoint.
    viewpoint: Option<Pose>,
}

impl Audit<'_> {
    fn entity(&self, truth: &EntityData, copy: Option<&EntityData>) -> Option<String> {
        let (traits, player) = (truth.traits, self.soul.owner());
        if !traits.replicates {
            return copy
                .filter(|copy| copy.traits.replicates)
                .map(|_| "it does not replicate, and the client has it".into());
        }
        let rule = rule_for(truth.rules(), traits.owner, player, &self.soul.groups);
        let distance = if traits.always_relevant {
            Some(0.0)
        } else {
            self.viewpoint
                .map(|at| f64::from(at.distance(truth.pose())))
        };
        let is_due = rule.visible.unwrap_or(
            distance.is_some_and(|distance| distance < self.settings.enter_radius - 1e-3),
        );
        let is_allowed = rule.visible.unwrap_or(
            distance.is_none_or(|distance| distance <= self.settings.leave_radius + 1e-3),
        );
        let Some(copy) = copy else {
            return is_due.then(|| "it is missing on the client".into());
        };
        if !is_allowed {
            return Some("it is hidden or out of range, and the client still has it".into());
        } else if copy.traits != traits {
            return Some(format!(
                "the server has {traits:?}, and the client {:?}",
                copy.traits
            ));
        }
        let form = Form {
            owner: traits.owner == player,
            exact: false,
        };
        let pose = traits
            .replicates_movement
            .then(|| self.pose(truth.pose(), copy.pose(), self.tier(&rule, distance)));
        pose.flatten().or_else(|| {
            differing_field(
                self.schema,
                form,
                ["the server", "the client"],
                &truth.components,
                &copy.components,
            )
        })
    }

    fn tier(&self, rule: &InterestRule, distance: Option<f64>) -> Tier {
        let beyond =
            |radius: f64| u32::from(distance.is_none_or(|distance| distance > radius - 1e-3));
        Tier::from_index(
            rule.tier
                .unwrap_or(beyond(self.settings.near_radius) + beyond(self.settings.mid_radius)),
        )
    }

    fn pose(&self, truth: Pose, copy: Pose, tier: Tier) -> Option<String> {
        let precision = [self.settings.near, self.settings.mid, self.settings.far][tier as usize];
        let is_off = |(truth, copy): (f32, f32)| {
            let step = f64::from(truth.abs().next_up() - truth.abs());
            (f64::from(truth) - f64::from(copy)).abs() > precision.position_quantum / 2.0 + step
        };
        if truth
            .position()
            .into_iter()
            .zip(copy.position())
            .any(is_off)
        {
            return Some(format!(
                "its position ({tier:?}) is {:?} on the server, and {:?} on the client",
                truth.position(),
                copy.position()
            ));
        }
        let degrees = f64::from(truth.angle(copy).to_degrees());
        (degrees > precision.rotation_error)
            .then(|| format!("its rotation ({tier:?}) is {degrees}° off"))
    }
}
