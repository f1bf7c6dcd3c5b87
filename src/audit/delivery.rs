//! Compares a client's world with its server's, by the delivery contract.
//!
//! It works from the two worlds and the settings alone, so it shares no state with the replication
//! that it checks.

use super::{Sight, differing_field};
use crate::ids::Owner;
use crate::interest::Tier;
use crate::mail::InterestRule;
use crate::pose::Pose;
use crate::pose_format::precision;
use crate::schema::{Audience, Form};
use crate::settings::WorldSettings;
use crate::translator::Translator;
use crate::world::{EntityData, Soul, World};

/// The first way in which `client` is not what a settled client of `server` has.
pub(crate) fn first_difference(server: &World, client: &World) -> Option<String> {
    let player = client.local_player()?;
    let Some(soul) = server.soul(player) else {
        return Some(format!("the server's world has no player {player}"));
    };
    if let Some(difference) = level_difference(server, client) {
        return Some(difference);
    }
    let settings = server.level()?.world_settings(&server.settings).ok()?;
    let audit = Audit {
        server,
        settings,
        soul,
        translator: client.translator.as_ref(),
    };

    for copy in client.entities() {
        let entity = copy.id();
        if copy.traits.replicates && server.entity(entity).is_none() {
            return Some(format!(
                "entity {entity} is on the client, and not on the server"
            ));
        }
    }
    for truth in server.entities() {
        let entity = truth.id();
        if let Some(difference) = audit.entity_difference(truth, client.entity(entity)) {
            return Some(format!("entity {entity}: {difference}"));
        }
    }
    None
}

fn level_difference(server: &World, client: &World) -> Option<String> {
    let [on_server, on_client] =
        [server, client].map(|world| world.levels().map(|level| level.name()).collect::<Vec<_>>());
    if on_server.len() == on_client.len() && on_server.iter().all(|level| on_client.contains(level))
    {
        return None;
    }
    Some(format!(
        "the server has the levels {on_server:?}, and the client {on_client:?}"
    ))
}

struct Audit<'a> {
    server: &'a World,
    settings: WorldSettings,
    /// The client's player, as the server has it.
    soul: &'a Soul,
    /// The client is of another version, so only what both know is compared.
    translator: Option<&'a Translator>,
}

impl Audit<'_> {
    fn entity_difference(&self, truth: &EntityData, copy: Option<&EntityData>) -> Option<String> {
        let mut traits = truth.traits;
        if let Some(translator) = self.translator {
            let prefab = translator.prefab_to_ours(traits.prefab);
            traits.prefab = prefab.map_or(0, |prefab| prefab.traits.prefab);
        }
        if !traits.replicates {
            let has_leaked = copy.is_some_and(|copy| copy.traits.replicates);
            return has_leaked.then(|| "it does not replicate, and the client has it".into());
        }
        let Sight { rule, distance } = Sight::of(self.server, self.soul, truth);
        // Between the two radii, the client may have the entity or not.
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
        }
        if copy.traits != traits {
            return Some(format!(
                "the server has {traits:?}, and the client {:?}",
                copy.traits
            ));
        }
        if copy.linked_parent() != truth.linked_parent() {
            return Some(format!(
                "its parent is {:?} on the server, and {:?} on the client",
                truth.linked_parent(),
                copy.linked_parent()
            ));
        }
        if traits.replicates_movement {
            let tier = precision(self.tier(&rule, distance), truth.linked_parent().is_some());
            if let Some(difference) =
                self.pose_difference(truth.linked_pose(), copy.linked_pose(), tier)
            {
                return Some(difference);
            }
        }
        let form = Form {
            audience: self.audience(traits.owner),
            exact: false,
        };
        let [mut on_server, mut on_client] = [truth, copy].map(|it| it.components.to_values());
        if let Some(translator) = self.translator {
            let known = on_server.iter().filter_map(|it| translator.to_ours(it));
            on_server = known.filter_map(|it| translator.to_theirs(&it)).collect();
            on_client = on_client
                .iter()
                .filter_map(|it| translator.to_theirs(it))
                .collect();
        }
        differing_field(
            self.server.schema(),
            form,
            ["the server", "the client"],
            &on_server,
            &on_client,
        )
    }

    /// The narrowest audience of `owner`'s entities that the player is in.
    fn audience(&self, owner: Owner) -> Audience {
        let is_in_group = |other: &Soul| {
            other
                .groups
                .iter()
                .any(|group| self.soul.groups.contains(group))
        };
        if owner == self.soul.owner() {
            Audience::Owner
        } else if self.server.soul(owner).is_some_and(is_in_group) {
            Audience::Group
        } else {
            Audience::Everyone
        }
    }

    /// The coarsest tier that the entity may be in.
    fn tier(&self, rule: &InterestRule, distance: Option<f64>) -> Tier {
        let beyond =
            |radius: f64| u32::from(distance.is_none_or(|distance| distance > radius - 1e-3));
        Tier::from_index(
            rule.tier
                .unwrap_or(beyond(self.settings.near_radius) + beyond(self.settings.mid_radius)),
        )
    }

    fn pose_difference(&self, truth: Pose, copy: Pose, tier: Tier) -> Option<String> {
        let precision = [self.settings.near, self.settings.mid, self.settings.far][tier as usize];
        let is_off = |(truth, copy): (f32, f32)| {
            // Far from the origin, the step from one `f32` to the next adds to the error.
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
