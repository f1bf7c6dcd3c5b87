//! The words in which a game says who gets what, and what its rules come to for one player.

use crate::error::{Error, Result};
use crate::ids::Owner;
use crate::mail::InterestRule;

/// How often and how precisely a client gets an entity's pose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// At the full rate.
    Near,
    /// Slower and coarser.
    Mid,
    /// Slowest and coarsest.
    Far,
}

impl Tier {
    pub(crate) const ALL: [Self; 3] = [Self::Near, Self::Mid, Self::Far];

    #[inline]
    pub(crate) fn from_index(index: u32) -> Self {
        match index {
            0 => Self::Near,
            1 => Self::Mid,
            _ => Self::Far,
        }
    }
}

/// Which clients simulate an entity ahead of the server, and are corrected by it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Prediction {
    /// Its owner, if it has one.
    #[default]
    Owner,
    /// Every client that sees it, as for a crate that players push.
    Everyone,
    /// None: even its owner interpolates it.
    Nobody,
}

/// Whom an [`Interest`] is for. A player's own beats its groups', and those beat everyone's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Whom {
    /// Every client.
    Everyone,
    /// The members of a group; see [`World::set_groups`](crate::World::set_groups).
    Group(u32),
    /// One player.
    Player(Owner),
}

impl From<Owner> for Whom {
    fn from(owner: Owner) -> Self {
        Self::Player(owner)
    }
}

/// Overrides distance for one entity. The default overrides nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Interest {
    /// The entity is always sent if this is true, and never if it is false.
    visible: Option<bool>,
    /// This tier holds at any distance.
    tier: Option<Tier>,
    /// The entity gains priority this many times as fast as others.
    priority: Option<f32>,
}

impl Interest {
    /// Never sent, and removed at once from clients that have it. Its owner still sees it, unless
    /// it is hidden from that very player.
    pub fn hidden() -> Self {
        Self {
            visible: Some(false),
            ..Self::default()
        }
    }

    /// Sent at any distance.
    pub fn forced() -> Self {
        Self {
            visible: Some(true),
            ..Self::default()
        }
    }

    /// Pins the tier.
    pub fn tier(self, tier: Tier) -> Self {
        Self {
            tier: Some(tier),
            ..self
        }
    }

    /// Under a full byte budget it gains priority this many times as fast as others. From 0.01 to
    /// 1,000.
    pub fn priority(self, factor: f32) -> Self {
        Self {
            priority: Some(factor),
            ..self
        }
    }

    /// Replaces the rule for `whom`.
    pub(crate) fn put(self, whom: Whom, rules: &mut Vec<InterestRule>) {
        let (player, group) = match whom {
            Whom::Everyone => (None, None),
            Whom::Group(group) => (None, Some(group)),
            Whom::Player(owner) => (Some(owner), None),
        };
        rules.retain(|rule| (rule.player, rule.group) != (player, group));
        if self != Self::default() {
            let Self {
                visible,
                tier,
                priority,
            } = self;
            rules.push(InterestRule {
                player,
                group,
                visible,
                tier: tier.map(|tier| tier as u32),
                priority,
            });
        }
    }
}

/// Refuses a priority that is out of range.
pub(crate) fn check_rules(rules: &[InterestRule]) -> Result {
    for rule in rules {
        if let Some(factor) = rule.priority
            && !(0.01..=1_000.0).contains(&factor)
        {
            return Err(Error::Invalid(format!(
                "a priority must be from 0.01 to 1,000, not {factor}"
            )));
        }
    }
    Ok(())
}

/// The rules for one player as one. For each field the most specific rule that sets it wins;
/// among groups, hiding wins, then the finer tier and the higher priority.
pub(crate) fn rule_for(
    rules: &[InterestRule],
    owner: Owner,
    player: Owner,
    groups: &[u32],
) -> InterestRule {
    // An owner sees its entity, unless a rule for that very player says otherwise.
    let as_owner = (owner == player).then_some(true);
    if rules.is_empty() {
        return InterestRule {
            visible: as_owner,
            ..InterestRule::default()
        };
    }
    let for_player = rules
        .iter()
        .find(|rule| rule.player == Some(player))
        .copied()
        .unwrap_or_default();
    let for_everyone = rules
        .iter()
        .find(|rule| rule.player.is_none() && rule.group.is_none())
        .copied()
        .unwrap_or_default();
    let of_groups = || {
        rules
            .iter()
            .filter(|rule| rule.group.is_some_and(|group| groups.contains(&group)))
    };
    let group_visible = of_groups().filter_map(|rule| rule.visible).min();
    let group_tier = of_groups().filter_map(|rule| rule.tier).min();
    let group_priority = of_groups()
        .filter_map(|rule| rule.priority)
        .reduce(f32::max);
    InterestRule {
        visible: for_player
            .visible
            .or(as_owner)
            .or(group_visible)
            .or(for_everyone.visible),
        tier: for_player.tier.or(group_tier).or(for_everyone.tier),
        priority: for_player
            .priority
            .or(group_priority)
            .or(for_everyone.priority),
        ..InterestRule::default()
    }
}

/// Whether these rules hide `owner`'s entity from `player`, who is in `groups`.
pub(crate) fn is_hidden(
    rules: &[InterestRule],
    owner: Owner,
    player: Owner,
    groups: &[u32],
) -> bool {
    rule_for(rules, owner, player, groups).visible == Some(false)
}
