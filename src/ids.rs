//! The names of things: entities, players, connections and worlds.

use std::fmt;

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

/// An entity's net GUID: the same on every peer, and never given to another entity.
///
/// It is also the Rust side of `greenroom.Entity`, so a message can refer to an entity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
#[prost(skip_debug)]
pub struct Entity {
    // placed     0 | level key: 31 | index in the level: 32
    // spawned    1 0 | the world's prefix: 30 | count: 32
    // predicted  1 1 | spawner: 24 | frame: 32 | ordinal: 6
    #[prost(fixed64, tag = "1")]
    guid: u64,
}

impl Entity {
    /// The ordinal of a predicted body. Other predicted spawns of a frame count up to it.
    pub(crate) const BODY_ORDINAL: u8 = 63;

    /// The GUID as a number, for logs and bindings.
    pub const fn to_bits(self) -> u64 {
        self.guid
    }

    /// The entity that [`to_bits`](Self::to_bits) came from.
    pub const fn from_bits(guid: u64) -> Self {
        Self { guid }
    }

    /// The GUID of the entity at `index` in a level.
    pub(crate) fn placed(level: LevelKey, index: u32) -> Self {
        Self::from_bits((u64::from(level.0) << 32) | u64::from(index))
    }

    /// The GUID of a spawn by the authority. A count past 32 bits goes on under another prefix, far
    /// from those of the server's other worlds.
    pub(crate) fn spawned(prefix: GuidPrefix, count: u64) -> Self {
        // The count's next 10 bits go to the top of the prefix's 30, and the rest to its bottom.
        let prefix = u64::from(prefix.0) + ((count >> 32) << 20) + (count >> 42);
        Self::from_bits((0b10 << 62) | ((prefix & 0x3fff_ffff) << 32) | (count & 0xffff_ffff))
    }

    /// The GUID that the server will give to a spawn, which the owner can therefore use at once.
    pub(crate) fn predicted(spawner: u32, frame: u64, ordinal: u8) -> Self {
        let spawner = u64::from(spawner & 0xff_ffff);
        let frame = frame & 0xffff_ffff;
        Self::from_bits((0b11 << 62) | (spawner << 38) | (frame << 6) | u64::from(ordinal))
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn is_predicted(self) -> bool {
        self.guid >> 62 == 0b11
    }

    /// For the GUID of a predicted spawn: whether `frame` is at or after the one in which it
    /// spawns.
    #[cfg(feature = "runtime")]
    pub(crate) fn has_spawned_by(self, frame: u64) -> bool {
        // The GUID has only the low 32 bits of its frame, so the difference wraps.
        let spawn_frame = (self.guid >> 6) as u32;
        let frames_since = (frame as u32).wrapping_sub(spawn_frame) as i32;
        self.is_predicted() && frames_since >= 0
    }

    /// The level that placed this entity, and its index there.
    pub(crate) fn placement(self) -> Option<(LevelKey, usize)> {
        if self.guid >> 63 != 0 {
            return None;
        }
        let level = LevelKey((self.guid >> 32) as u32);
        let index = self.guid as u32 as usize;
        Some((level, index))
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.guid)
    }
}

impl fmt::Debug for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Entity({self})")
    }
}

/// A player's id. Ids start at 1 and are not reused while the server runs. A bot's is unique in its
/// world.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Owner(#[prost(uint32, tag = "1")] pub(crate) u32);

impl Owner {
    /// The owner of whatever no player owns.
    pub const SERVER: Self = Self(0);

    /// Bots have the ids above this.
    pub(crate) const BOTS: u32 = 1 << 30;

    pub(crate) fn bot(number: u32) -> Self {
        Self(Self::BOTS + number % Self::BOTS)
    }

    /// Whether it is a [bot](crate::World::add_bot).
    pub const fn is_bot(self) -> bool {
        self.0 >= Self::BOTS
    }

    /// The id as a number, to put into a message.
    pub const fn get(self) -> u32 {
        self.0
    }
}

impl From<u32> for Owner {
    fn from(id: u32) -> Self {
        Self(id)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A connection. A player who resumes keeps its [`Owner`] and gets a new one of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub(crate) struct PeerId(#[prost(uint64, tag = "1")] pub u64);

impl PeerId {
    /// The player who hosts a world, and so has no connection.
    pub const HOST: Self = Self(0);
}

/// A world on its server.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub(crate) struct WorldId(#[prost(uint32, tag = "1")] pub u32);

/// Tells the GUIDs that a world makes from those of other worlds, and of other runs of the program.
#[derive(Clone, Copy, Default)]
pub(crate) struct GuidPrefix(pub u32);

impl GuidPrefix {
    pub fn random(entropy: [u8; 32]) -> Self {
        Self(xxh3_64(&entropy) as u32)
    }

    /// The worlds of one process count on from one random prefix, so no two of them are alike.
    pub fn nth(self, world: u32) -> Self {
        Self(self.0.wrapping_add(world))
    }

    /// For a restored world. It differs from the saved one's even where both runs have one seed.
    pub fn after(self, saved: Self) -> Self {
        let both = (u64::from(self.0) << 32) | u64::from(saved.0);
        Self(xxh3_64(&both.to_le_bytes()) as u32)
    }

    /// What stands for a player in this world's predicted GUIDs. Owner ids and frames begin anew
    /// with each run, so they alone would repeat. A client of the first release uses its owner id,
    /// which the top bit keeps apart from these.
    pub fn spawner(self, player: Owner) -> u32 {
        let offset = xxh3_64(&self.0.to_le_bytes()) as u32;
        (1 << 23) | (offset.wrapping_add(player.0) & 0x7f_ffff)
    }
}

/// One opening of a hub.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub(crate) struct HubId(#[prost(uint32, tag = "1")] pub u32);

/// 31 bits of a level's UUID, never zero: the part that goes into the GUIDs of its entities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LevelKey(pub u32);

impl LevelKey {
    pub fn of(level: Uuid) -> Self {
        Self(((xxh3_64(level.as_bytes()) >> 33) as u32).max(1))
    }
}
