//! Describes an entity before it exists: for a spawn, a prefab, or a place in a level.

use uuid::Uuid;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::ids::{Entity, Owner};
use crate::interest::{Interest, Prediction, Whom};
use crate::mail::{EntityState, InterestRule, PoseData, Value};
use crate::message::{self, AnyMessage};
use crate::pose::Pose;
use crate::schema::{Component, Kind};

/// What an entity starts as. Whatever is not said comes from its prefab, or is the default.
///
/// A [`Pose`] converts into a blueprint of nothing more.
#[derive(Clone, Debug, Default)]
#[must_use = "a blueprint does nothing until it is spawned"]
pub struct Blueprint {
    /// With `None` here the entity has no pose, whatever its prefab says.
    pub(crate) pose: Option<Pose>,
    pub(crate) prefab: Option<Uuid>,
    /// Each of these replaces the prefab's component of its type, or an earlier one here.
    pub(crate) components: Vec<AnyMessage>,
    pub(crate) owner: Owner,
    /// The owner's client makes the same spawn, under the same GUID.
    pub(crate) predicted: bool,
    /// The blueprint comes from [`BeginRequest::blueprint`](crate::BeginRequest::blueprint).
    pub(crate) is_requested_body: bool,
    /// The entity starts with these rules of interest.
    pub(crate) rules: Vec<InterestRule>,
    /// With a parent, `pose` is in its space.
    pub(crate) parent: Option<Entity>,

    // Each of the rest overrides the prefab's trait, or the default, if it is set.
    pub(crate) replicates: Option<bool>,
    pub(crate) replicates_movement: Option<bool>,
    pub(crate) always_relevant: Option<bool>,
    pub(crate) load_on_client: Option<bool>,
    pub(crate) owner_writes: Option<bool>,
    pub(crate) outlasts_owner: Option<bool>,
    pub(crate) update_frequency: Option<f32>,
    pub(crate) prediction: Option<Prediction>,
}

impl From<Pose> for Blueprint {
    fn from(pose: Pose) -> Self {
        Self::at(pose)
    }
}

impl Blueprint {
    /// An entity with no pose: a prefab, or one that is [always relevant](Self::always_relevant).
    pub fn new() -> Self {
        Self::default()
    }

    /// An entity at `pose`.
    pub fn at(pose: Pose) -> Self {
        Self {
            pose: Some(pose),
            ..Self::default()
        }
    }

    /// Gives it a pose, or another.
    pub fn pose(self, pose: Pose) -> Self {
        Self {
            pose: Some(pose),
            ..self
        }
    }

    /// Starts from a prefab of the [`Game`](crate::Game). Only what differs from it is sent.
    pub fn prefab(self, prefab: Uuid) -> Self {
        Self {
            prefab: Some(prefab),
            ..self
        }
    }

    /// Adds a component, or replaces the prefab's.
    pub fn with<T: Component>(self, component: T) -> Self {
        self.with_any(AnyMessage::of(&component))
    }

    /// As [`with`](Self::with), for a type that is known only at run time.
    pub fn with_any(mut self, component: AnyMessage) -> Self {
        self.components.push(component);
        self
    }

    /// Spawns it [attached](crate::World::attach) to `parent`. Its pose is then a local one.
    pub fn child_of(self, parent: Entity) -> Self {
        Self {
            parent: Some(parent),
            pose: Some(self.pose.unwrap_or_default()),
            ..self
        }
    }

    /// Gives it to a player, who sees it at any distance. It despawns when that player leaves,
    /// unless it [outlasts its owner](Self::outlasts_owner).
    pub fn owned_by(self, owner: impl Into<Owner>) -> Self {
        Self {
            owner: owner.into(),
            ..self
        }
    }

    /// Gives it to a player whose client spawns it too, at once, as for a projectile.
    ///
    /// Spawn it from [`Simulation::step`](crate::Simulation::step): both ends then give it the same
    /// GUID.
    pub fn predicted_by(self, owner: impl Into<Owner>) -> Self {
        Self {
            predicted: true,
            ..self.owned_by(owner)
        }
    }

    /// Overrides distance from the start, so that a hidden entity is never sent.
    pub fn interest(mut self, whom: impl Into<Whom>, interest: Interest) -> Self {
        interest.put(whom.into(), &mut self.rules);
        self
    }

    /// Off: clients get nothing of it, though messages can refer to it. Default on.
    pub fn replicates(self, on: bool) -> Self {
        Self {
            replicates: Some(on),
            ..self
        }
    }

    /// Off: clients get its first pose and its teleports, but no other movement. Default on.
    pub fn replicates_movement(self, on: bool) -> Self {
        Self {
            replicates_movement: Some(on),
            ..self
        }
    }

    /// On: every client sees it, in the Near tier, at any distance. Default off.
    pub fn always_relevant(self, on: bool) -> Self {
        Self {
            always_relevant: Some(on),
            ..self
        }
    }

    /// Off: clients drop this placed entity when they load its level. Default on.
    pub fn load_on_client(self, on: bool) -> Self {
        Self {
            load_on_client: Some(on),
            ..self
        }
    }

    /// On: its owner moves it, subject to [`Mode::allow_move`](crate::Mode::allow_move). Default
    /// off.
    pub fn owner_writes(self, on: bool) -> Self {
        Self {
            owner_writes: Some(on),
            ..self
        }
    }

    /// On: when its owner leaves it goes back to the server, and when its parent despawns it is set
    /// down. Default off: it despawns with either.
    pub fn outlasts_owner(self, on: bool) -> Self {
        Self {
            outlasts_owner: Some(on),
            ..self
        }
    }

    /// Caps the sends a second of its pose, and of components that keep changing. 0 or less: no cap. Default: the world's.
    pub fn update_frequency(self, hertz: f32) -> Self {
        Self {
            update_frequency: Some(hertz),
            ..self
        }
    }

    /// Says which clients simulate it ahead of the server. Default: its owner.
    pub fn prediction(self, prediction: Prediction) -> Self {
        Self {
            prediction: Some(prediction),
            ..self
        }
    }

    /// The state that it describes, over its prefab's.
    pub(crate) fn resolve(&self, catalog: &Catalog) -> Result<EntityState> {
        let mut state = match self.prefab {
            Some(uuid) => catalog.prefab_by_uuid(uuid)?.clone(),
            None => EntityState::plain(),
        };
        for component in &self.components {
            let value = Value::from_any(catalog.schema(), component, Kind::Component)?;
            message::put(&mut state.components, value);
        }
        state.pose = PoseData::of(self.pose.unwrap_or_default());
        state.parent = self.parent;
        state.outlasts_owner = self.outlasts_owner.unwrap_or(state.outlasts_owner);
        let traits = &mut state.traits;
        traits.owner = self.owner;
        traits.has_pose = self.pose.is_some();
        traits.replicates = self.replicates.unwrap_or(traits.replicates);
        traits.replicates_movement = self
            .replicates_movement
            .unwrap_or(traits.replicates_movement);
        traits.always_relevant = self.always_relevant.unwrap_or(traits.always_relevant);
        traits.load_on_client = self.load_on_client.unwrap_or(traits.load_on_client);
        traits.owner_writes = self.owner_writes.unwrap_or(traits.owner_writes);
        traits.update_frequency = self.update_frequency.or(traits.update_frequency);
        if let Some(prediction) = self.prediction {
            traits.set_prediction(prediction);
        }
        Ok(state)
    }
}
