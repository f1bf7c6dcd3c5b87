//! Catalogs and entities as the messages of `description.proto`, which outlive their schema.

use bytes::Bytes;
use prost::Message;

use crate::catalog::Catalog;
use crate::entity_state::flags;
use crate::error::{Error, Result};
use crate::ids::Owner;
use crate::interest::Tier;
use crate::mail::{
    CatalogDescription, Coordinates, EntityDescription, EntityState, InterestRule, PoseData,
    PrefabDescription, RuleDescription, Traits, Value, encode, uuid_bytes, uuid_of,
};
use crate::message;
use crate::pose::Pose;
use crate::schema::{Form, Kind, Schema};

/// The flag that follows those of the traits.
const OUTLASTS_OWNER: u32 = 1 << 8;

pub(crate) fn malformed(what: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the data is malformed: {what}"))
}

impl Coordinates {
    #[inline]
    fn of(parts: [f32; 4]) -> Self {
        let [x, y, z, w] = parts.map(|part| (part.to_bits() != 0).then_some(part));
        Self { x, y, z, w }
    }

    fn get(self) -> [f32; 4] {
        [self.x, self.y, self.z, self.w].map(Option::unwrap_or_default)
    }
}

impl EntityDescription {
    /// An entity with no components.
    #[inline]
    pub fn outline(mut traits: Traits, pose: Pose, outlasts_owner: bool) -> Self {
        let mut bits = if outlasts_owner { OUTLASTS_OWNER } else { 0 };
        for (bit, flag) in flags(&mut traits).into_iter().enumerate() {
            bits |= u32::from(*flag) << bit;
        }
        let [x, y, z] = pose.position();
        let is_rotated =
            pose.rotation().map(f32::to_bits) != Pose::IDENTITY.rotation().map(f32::to_bits);
        Self {
            prefab: traits.prefab,
            flags: bits,
            update_frequency: traits.update_frequency,
            position: Some(Coordinates::of([x, y, z, 0.0])),
            rotation: is_rotated.then(|| Coordinates::of(pose.rotation())),
            ..Self::default()
        }
    }

    /// An entity as any client may know it.
    pub fn public(state: &EntityState, schema: &Schema) -> Self {
        let form = Form {
            exact: true,
            ..Form::PUBLIC
        };
        let mut description = Self::outline(state.traits, state.pose.get(), false);
        for value in &state.components {
            description.types.push(value.r#type);
            description
                .values
                .push(value.ty(schema).as_seen(&value.bytes, form));
        }
        description
    }

    /// The entity, if it is a valid one of the catalog that it was written with. The server owns it.
    pub fn to_state(&self, catalog: &Catalog) -> Result<EntityState> {
        if self.prefab != 0 && catalog.prefab_by_index(self.prefab).is_none() {
            return Err(malformed("an entity's prefab is not declared"));
        }
        if self.types.len() != self.values.len() {
            return Err(malformed("an entity has not one value for each component"));
        }
        let mut state = EntityState {
            outlasts_owner: self.flags & OUTLASTS_OWNER != 0,
            ..EntityState::default()
        };
        state.traits.prefab = self.prefab;
        state.traits.update_frequency = self.update_frequency;
        for (bit, flag) in flags(&mut state.traits).into_iter().enumerate() {
            *flag = self.flags & (1 << bit) != 0;
        }
        state.traits.check()?;

        let [x, y, z, _] = self.position.unwrap_or_default().get();
        let mut pose = Pose::at([x, y, z])?;
        if let Some(rotation) = self.rotation {
            pose = pose.with_rotation(rotation.get())?;
        }
        state.pose = PoseData::of(pose);

        for (&index, bytes) in self.types.iter().zip(&self.values) {
            let Some(ty) = catalog.schema().of_kind(index, Kind::Component) else {
                return Err(malformed("a component's type is not declared"));
            };
            let bytes = ty.canonical(bytes).map_err(malformed)?;
            ty.validate(&bytes, &mut |_| {}).map_err(malformed)?;
            message::put(&mut state.components, Value::new(ty, bytes));
        }
        Ok(state)
    }
}

impl RuleDescription {
    pub fn of(rule: &InterestRule) -> Self {
        Self {
            group: rule.group,
            visible: rule.visible,
            tier: rule.tier,
            priority: rule.priority,
        }
    }

    /// The rule for that player, or else for its group or for everyone.
    pub fn to_rule(self, player: Option<Owner>) -> InterestRule {
        InterestRule {
            player,
            group: self.group.filter(|_| player.is_none()),
            visible: self.visible,
            tier: self.tier.map(|tier| Tier::from_index(tier) as u32),
            priority: self.priority,
        }
    }
}

impl Catalog {
    /// Its schema and its prefabs, encoded. It has no private value.
    pub fn describe(&self) -> Bytes {
        let mut prefabs = Vec::new();
        for (uuid, state) in self.prefabs() {
            let entity = EntityDescription {
                prefab: 0,
                ..EntityDescription::public(state, self.schema())
            };
            prefabs.push(PrefabDescription {
                uuid: uuid_bytes(uuid),
                entity: Some(entity),
            });
        }
        encode(&CatalogDescription {
            descriptors: self.schema().descriptors().into(),
            prefabs,
        })
    }

    /// Reads what [`describe`](Self::describe) has written.
    pub fn from_description(bytes: &Bytes) -> Result<Self> {
        let description = CatalogDescription::decode(bytes.clone()).map_err(malformed)?;
        let schema = Schema::from_descriptors(&description.descriptors)?;
        let mut catalog = Self::new(schema);
        for prefab in description.prefabs {
            let state = prefab.entity.unwrap_or_default().to_state(&catalog)?;
            if !catalog.add_prefab(uuid_of(&prefab.uuid), state) {
                return Err(malformed("a prefab is declared twice"));
            }
        }
        Ok(catalog)
    }
}
