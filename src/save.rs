//! A saved world, and its bytes.
//!
//! ```text
//! "GREENSAV" | version: u32 | SaveHeader | EntityDescription ... | XXH3 of all before it: u64
//! ```
//!
//! Numbers are little-endian, and each message follows its length as a varint.

use std::{fmt, sync::Arc};

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::description::malformed;
use crate::error::{Error, Result};
use crate::mail::{EntityDescription, SaveHeader};

const MAGIC: &[u8; 8] = b"GREENSAV";
const VERSION: u32 = 1;
/// The size of the magic and the version.
pub(crate) const PREAMBLE: usize = 12;
const CHECKSUM: usize = 8;

/// A world, or some of its entities, as of one frame. Cloning it is cheap.
///
/// It has its own schema, so later versions of the game can open it. It also has what no client may
/// see.
#[derive(Clone)]
pub struct Save {
    pub(crate) header: Arc<SaveHeader>,
    /// Each entity after its length, in no order.
    entities: Bytes,
}

impl Save {
    pub(crate) fn new(header: SaveHeader, entities: impl Into<Bytes>) -> Self {
        Self {
            header: Arc::new(header),
            entities: entities.into(),
        }
    }

    /// Reads what [`to_bytes`](Self::to_bytes) has written. It fails if that is damaged, cut short,
    /// or from a later release of Greenroom.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        let mut content = bytes.into();
        check_preamble(&content)?;
        let end = content.len().saturating_sub(CHECKSUM).max(PREAMBLE);
        let checksum = content.split_off(end);
        if checksum[..] != xxh3_64(&content).to_le_bytes() {
            return Err(Error::Invalid(
                "the save is damaged or cut short: its checksum is wrong".into(),
            ));
        }
        content.advance(PREAMBLE);
        let header = SaveHeader::decode_length_delimited(&mut content).map_err(malformed)?;
        Ok(Self::new(header, content))
    }

    /// Its bytes, to keep anywhere. For a large world, ask for them off the frame's thread.
    pub fn to_bytes(&self) -> Vec<u8> {
        let header = self.header.encode_length_delimited_to_vec();
        let size = PREAMBLE + header.len() + self.entities.len() + CHECKSUM;
        let mut bytes = Vec::with_capacity(size);
        bytes.put_slice(MAGIC);
        bytes.put_u32_le(VERSION);
        bytes.put_slice(&header);
        bytes.put_slice(&self.entities);
        bytes.put_u64_le(xxh3_64(&bytes));
        bytes
    }

    /// The frame whose state it has.
    pub fn frame(&self) -> u64 {
        self.header.frame
    }

    /// The version of the game that made it.
    pub fn game_version(&self) -> &str {
        &self.header.game_version
    }

    /// What [`Mode::on_save`](crate::Mode::on_save) returned.
    pub fn mode_state(&self) -> &[u8] {
        &self.header.mode_state
    }

    /// Stop at the first error.
    pub(crate) fn entities(&self) -> impl Iterator<Item = Result<EntityDescription>> {
        let mut rest = self.entities.clone();
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            Some(EntityDescription::decode_length_delimited(&mut rest).map_err(malformed))
        })
    }
}

/// Fails unless these bytes begin as a save that this release reads.
pub(crate) fn check_preamble(bytes: &[u8]) -> Result {
    let Some(mut rest) = bytes.strip_prefix(MAGIC) else {
        return Err(Error::Invalid("this is not a save of Greenroom's".into()));
    };
    match rest.try_get_u32_le() {
        Ok(VERSION) => Ok(()),
        Ok(other) => Err(Error::Invalid(format!(
            "the save's format is version {other}, and this build reads version {VERSION}"
        ))),
        Err(_) => Err(Error::Invalid("the save is cut short".into())),
    }
}

// Leaves the contents out, as they are private.
impl fmt::Debug for Save {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Save")
            .field("game", &self.header.game)
            .field("frame", &self.frame())
            .finish_non_exhaustive()
    }
}
