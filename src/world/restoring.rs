//! Reads a save into this version of the game, and puts its entities into a world.
//!
//! All that can fail comes first, so a bad save changes nothing.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{LevelInstance, MAX_DEPTH, World};
use crate::catalog::Catalog;
use crate::description::malformed;
use crate::error::{Error, Result};
use crate::ids::{Entity, Owner};
use crate::interest::check_rules;
use crate::level::Level;
use crate::mail::{EntityDescription, EntityState, InterestRule, SavedPlayer};
use crate::pose::Pose;
use crate::roles::NetMode;
use crate::save::Save;
use crate::settings::Limits;
use crate::translator::Translator;

/// An entity of a save, checked, and in this version's schema.
pub(crate) struct Restored {
    pub entity: Entity,
    pub state: EntityState,
    pub rules: Vec<InterestRule>,
}

/// What a save is read into.
pub(crate) struct Destination<'a> {
    pub game: &'a str,
    pub catalog: &'a Catalog,
    pub levels: &'a [Arc<Level>],
    pub limits: &'a Limits,
}

impl Destination<'_> {
    /// The entities of a save, with parents before their children.
    pub fn read(&self, save: &Save) -> Result<Vec<Restored>> {
        if save.header.game != self.game {
            return Err(Error::Invalid(format!(
                "the save is of the game {:.64?}, and this is {:?}",
                save.header.game, self.game
            )));
        }
        for player in &save.header.players {
            check_player(player)?;
        }
        let translator = Translator::for_save(self.catalog, &save.header.catalog)?;
        let mut seen_types = FxHashSet::default();
        let mut entities = Vec::new();
        for description in save.entities() {
            let what = "the number of entities in the save, at the least,";
            Error::check_limit(what, "entities", self.limits.entities, entities.len() + 1)?;
            let description = description?;
            // A type that no entity has may change as it likes.
            for &index in &description.types {
                if seen_types.insert(index) {
                    translator.check_type(index)?;
                }
            }
            entities.push(self.read_entity(description, &translator)?);
        }
        sort_by_depth(&mut entities)?;
        Ok(entities)
    }

    fn read_entity(
        &self,
        description: EntityDescription,
        translator: &Translator,
    ) -> Result<Restored> {
        let entity = Entity::from_bits(description.guid);
        let mut state = description.to_state(&translator.theirs)?;
        state.parent = description.parent.map(Entity::from_bits);
        translator.state_to_ours(&mut state);
        self.fit_to_level(entity, &mut state, translator)?;
        for value in &state.components {
            value.check(self.catalog.schema(), self.limits, |_| Ok(()))?;
        }
        let rules: Vec<_> = description
            .rules
            .iter()
            .map(|rule| rule.to_rule(None))
            .collect();
        check_rules(&rules)?;
        Ok(Restored {
            entity,
            state,
            rules,
        })
    }

    /// Clients take some of a placed entity from their own copy of its level, which may have changed
    /// since the save.
    fn fit_to_level(
        &self,
        entity: Entity,
        state: &mut EntityState,
        translator: &Translator,
    ) -> Result {
        let Some((key, index)) = entity.placement() else {
            return Ok(());
        };
        let Some(level) = self.levels.iter().find(|level| level.key() == key) else {
            return Err(Error::NotFound(format!(
                "entity {entity} of the save was placed by a level that is not loaded"
            )));
        };
        let template = level.template(index);
        state.traits.load_on_client = template.is_some();
        if let Some(template) = template {
            state.traits.prefab = template.traits.prefab;
            state.traits.replicates = template.traits.replicates;
        }
        if let Some(placed) = level.placed_at(index) {
            translator.keep_own(placed, state);
        }
        state.traits.check()
    }
}

fn check_player(player: &SavedPlayer) -> Result {
    if player
        .bot
        .as_ref()
        .is_some_and(|bot| !Owner(bot.id).is_bot())
    {
        return Err(malformed("a bot has the id of a person"));
    }
    Pose::at(player.viewpoint.unwrap_or_default())?;
    let rules = player.rules.iter().filter_map(|saved| saved.rule);
    check_rules(&Vec::from_iter(rules.map(|rule| rule.to_rule(None))))
}

/// Fails unless the entities are distinct, and form families that a world can have.
fn sort_by_depth(entities: &mut [Restored]) -> Result {
    let mut links = FxHashMap::default();
    for Restored { entity, state, .. } in &*entities {
        if links
            .insert(*entity, (state.parent, state.traits.has_pose))
            .is_some()
        {
            return Err(malformed("an entity is there twice"));
        }
    }
    // A cycle is one ancestor too many.
    let depth = |entity: &Restored| {
        let ancestors = std::iter::successors(entity.state.parent, |parent| links.get(parent)?.0);
        ancestors.take(MAX_DEPTH + 1).count()
    };
    for child in &*entities {
        let Some(parent) = child.state.parent else {
            continue;
        };
        let has_poses =
            child.state.traits.has_pose && matches!(links.get(&parent), Some((_, true)));
        if !has_poses || depth(child) > MAX_DEPTH {
            return Err(malformed("an entity cannot be attached to its parent"));
        }
    }
    entities.sort_by_cached_key(|entity| (depth(entity), entity.entity));
    Ok(())
}

impl World {
    /// Brings back the entities of a save under their GUIDs, here or in another world, and returns
    /// them. It fails if this world has one of them.
    ///
    /// What a player owned is that player's again, at once or [when it comes](Self::unclaimed).
    pub fn restore_entities(&mut self, save: &Save) -> Result<Vec<Entity>> {
        self.store.shared.require_authority("restore entities")?;
        let level = |loaded: &LevelInstance| loaded.level.clone();
        let destination = Destination {
            game: &self.saving.game,
            catalog: self.catalog(),
            levels: &Vec::from_iter(self.levels.iter().map(level)),
            limits: self.limits(),
        };
        let entities = destination.read(save)?;
        let guids: Vec<_> = entities.iter().map(|restored| restored.entity).collect();
        if let Some(taken) = guids.iter().find(|&&guid| self.entity(guid).is_some()) {
            return Err(Error::NotAllowed(format!(
                "entity {taken} of the save is in this world already"
            )));
        }
        self.check_entity_count(self.len() + entities.len())?;

        // An old claim on one of these GUIDs must not come to life.
        self.prune_absentees();
        self.put_restored(entities);
        let people = save
            .header
            .players
            .iter()
            .filter(|player| player.bot.is_none());
        // Another's host is not the one who made the save.
        let is_alone = self.net_mode() == NetMode::Standalone;
        self.absentees.extend(people.map(|player| SavedPlayer {
            is_local: player.is_local && is_alone,
            ..player.clone().without_place()
        }));
        // A player who has joined anew may still have an older seat, which waits for a resume.
        let mut players = Vec::from_iter(self.souls().map(|soul| (soul.connected, soul.owner())));
        players.sort_unstable();
        for (_, owner) in players.into_iter().rev() {
            self.claim(owner);
        }
        Ok(guids)
    }

    pub(crate) fn put_restored(&mut self, entities: Vec<Restored>) {
        for Restored {
            entity,
            state,
            rules,
        } in entities
        {
            let slot = self.store.put(entity, state, self.frame);
            self.store.set_rules(slot, rules);
        }
    }

    /// The players of a whole world's save. Its bots are back at once.
    pub(crate) fn restore_players(&mut self, save: &Save) {
        self.absentees.clone_from(&save.header.players);
        let bodies = self.absentees.iter().filter_map(|player| player.body);
        self.store.saved_bodies = bodies.map(Entity::from_bits).collect();
        for bot in save
            .header
            .players
            .iter()
            .filter_map(|player| player.bot.as_ref())
        {
            self.seat_bot(Owner(bot.id), &bot.class);
            self.claim(Owner(bot.id));
        }
    }
}
