//! What a game declares and all its peers must agree on: its schema, its prefabs and its player
//! classes.
//!
//! It has none of the game's code, so a world, a level and a decoder can all hold it.

use std::{collections::BTreeMap, sync::Arc};

use uuid::Uuid;
use xxhash_rust::xxh3::Xxh3;

use crate::bits::BitWriter;
use crate::entity_state::write_traits;
use crate::error::{Error, Result};
use crate::mail::{EntityState, Fingerprint};
use crate::schema::Schema;
use crate::settings::Limits;

/// A game's schema, prefabs and player classes. Cloning it is cheap.
#[derive(Clone)]
pub(crate) struct Catalog(Arc<Entries>);

#[derive(Clone)]
struct Entries {
    schema: Schema,
    /// The prefabs are sorted by UUID, so that the order of declaration does not count.
    prefabs: Vec<Prefab>,
    /// This has the prefab of each player class.
    classes: BTreeMap<String, Uuid>,
}

#[derive(Clone)]
struct Prefab {
    uuid: Uuid,
    /// An entity of this prefab starts as this.
    state: EntityState,
}

impl Catalog {
    pub fn new(schema: Schema) -> Self {
        Self(Arc::new(Entries {
            schema,
            prefabs: Vec::new(),
            classes: BTreeMap::new(),
        }))
    }

    /// Returns false, and changes nothing, if the UUID is taken.
    pub fn add_prefab(&mut self, uuid: Uuid, state: EntityState) -> bool {
        let prefabs = &mut Arc::make_mut(&mut self.0).prefabs;
        let Err(at) = prefabs.binary_search_by_key(&uuid, |prefab| prefab.uuid) else {
            return false;
        };
        prefabs.insert(at, Prefab { uuid, state });
        // The wire names a prefab by its place in this order. 0 stands for none.
        for (index, prefab) in (1..).zip(prefabs) {
            prefab.state.traits.prefab = index;
        }
        true
    }

    pub fn add_class(&mut self, name: &str, prefab: Uuid) {
        Arc::make_mut(&mut self.0)
            .classes
            .insert(name.into(), prefab);
    }

    /// Fails if a class has no prefab, or a prefab's component is not valid under these limits.
    pub fn check(&self, limits: &Limits) -> Result {
        for &prefab in self.0.classes.values() {
            self.prefab_by_uuid(prefab)?;
        }
        for prefab in &self.0.prefabs {
            for component in &prefab.state.components {
                component.check(self.schema(), limits, |_| Ok(()))?;
            }
        }
        Ok(())
    }

    pub fn schema(&self) -> &Schema {
        &self.0.schema
    }

    pub fn prefab_by_uuid(&self, uuid: Uuid) -> Result<&EntityState> {
        let prefabs = &self.0.prefabs;
        match prefabs.binary_search_by_key(&uuid, |prefab| prefab.uuid) {
            Ok(at) => Ok(&prefabs[at].state),
            Err(_) => Err(Error::NotFound(format!(
                "the game declares no prefab {uuid}"
            ))),
        }
    }

    pub fn prefab_by_index(&self, index: u32) -> Option<&EntityState> {
        Some(&self.prefab(index)?.state)
    }

    /// The prefabs, in the order of their indices.
    pub fn prefabs(&self) -> impl Iterator<Item = (Uuid, &EntityState)> {
        self.0
            .prefabs
            .iter()
            .map(|prefab| (prefab.uuid, &prefab.state))
    }

    pub fn prefab_uuid(&self, index: u32) -> Option<Uuid> {
        Some(self.prefab(index)?.uuid)
    }

    /// The prefab that the wire names by `index`, which counts from 1.
    fn prefab(&self, index: u32) -> Option<&Prefab> {
        self.0.prefabs.get(index.checked_sub(1)? as usize)
    }

    /// The prefab of a class. The class "" has none, unless the game gave it one.
    pub fn prefab_of_class(&self, class: &str) -> Result<Option<Uuid>> {
        match self.0.classes.get(class) {
            None if !class.is_empty() => Err(Error::NotFound(format!(
                "the game has no player class {class:.64?}"
            ))),
            prefab => Ok(prefab.copied()),
        }
    }

    /// One for each message and prefab that peers in a world must agree on.
    pub fn fingerprints(&self) -> Vec<Fingerprint> {
        let mut fingerprints = Vec::new();
        for (name, hash) in self.schema().fingerprints() {
            fingerprints.push(Fingerprint { name, hash });
        }
        for prefab in &self.0.prefabs {
            let mut hash = Fingerprinter::default();
            hash.state(&prefab.state);
            fingerprints.push(Fingerprint {
                name: format!("prefab {}", prefab.uuid),
                hash: hash.finish(),
            });
        }
        fingerprints
    }

    /// All of [`fingerprints`](Self::fingerprints) as one hash.
    pub fn fingerprint(&self) -> u64 {
        let mut hash = Fingerprinter::default();
        for fingerprint in &self.fingerprints() {
            hash.message(fingerprint);
        }
        hash.finish()
    }
}

/// Hashes what peers must agree on, the same way on every platform and in every release.
#[derive(Default)]
pub(crate) struct Fingerprinter(Xxh3);

impl Fingerprinter {
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn message(&mut self, message: &impl prost::Message) {
        self.0.update(&message.encode_length_delimited_to_vec());
    }

    pub fn state(&mut self, state: &EntityState) {
        let pose = state.pose.get();
        for axis in pose.position() {
            self.0.update(&axis.to_le_bytes());
        }
        // Rotations come from sines and cosines, whose last bits differ between platforms. So they
        // are rounded.
        for part in pose.rotation() {
            let rounded = (part * 997.0).round() as i16;
            self.0.update(&rounded.to_le_bytes());
        }
        let mut traits = BitWriter::default();
        write_traits(&mut traits, &state.traits);
        self.0.update(traits.bytes());
        self.0.update(&state.traits.prefab.to_le_bytes());
        for value in &state.components {
            self.0.update(&value.key.to_le_bytes());
            self.message(&value.bytes);
        }
    }

    pub fn finish(&self) -> u64 {
        self.0.digest()
    }
}
