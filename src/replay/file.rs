//! A replay's bytes, and the index of its chapters.
//!
//! ```text
//! "GREENREP" | version: u32 | a record of the ReplayHeader | a record of a ReplayRound ...
//! record:  length: u32 | check of the length: u16 | check of the message: u32 | message
//! ```
//!
//! Numbers are little-endian, and a check is the low bits of an XXH3. The length has its own, so that
//! damage is never taken for a file that was cut short.

use std::{fmt, sync::Arc, time::Duration};

use bytes::{Buf, Bytes};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::description::malformed;
use crate::error::{Error, Result};
use crate::mail::{ReplayHeader, ReplayRound, ReplayStage};
use crate::time::Rates;

const MAGIC: &[u8; 8] = b"GREENREP";
const VERSION: u32 = 1;
/// The size of the magic and the version.
pub(crate) const PREAMBLE: usize = 12;
/// No world gets this far.
const MAX_FRAME: u64 = 1 << 40;

/// A recording, to [play](crate::ClientCore::play_replay) in a client. Cloning it is cheap.
#[derive(Clone)]
pub struct Replay(pub(super) Arc<Index>);

pub(super) struct Index {
    pub header: ReplayHeader,
    /// There is at least one, and the first is a cut.
    pub chapters: Vec<Chapter>,
    pub last_frame: u64,
}

pub(super) struct Chapter {
    pub frame: u64,
    /// The file from the round on in which it begins.
    pub rounds: Records,
    pub stage: Arc<ReplayStage>,
    pub is_cut: bool,
}

/// The records that are left of a file.
#[derive(Clone, Default)]
pub(crate) struct Records(pub Bytes);

impl Records {
    /// `None` at the end, and where the file was cut short.
    pub fn next<T: Message + Default>(&mut self) -> Result<Option<T>> {
        let mut rest = self.0.clone();
        let head = (
            rest.try_get_u32_le(),
            rest.try_get_u16_le(),
            rest.try_get_u32_le(),
        );
        let (Ok(length), Ok(length_check), Ok(check)) = head else {
            return Ok(None);
        };
        let damaged = || {
            let left = self.0.len();
            Error::Invalid(format!(
                "the replay is damaged, {left} bytes before its end"
            ))
        };
        if length_check != xxh3_64(&length.to_le_bytes()) as u16 {
            // After a power cut, a file may end in zeros that were never written.
            let is_unwritten = self.0.iter().all(|&byte| byte == 0);
            return if is_unwritten {
                Ok(None)
            } else {
                Err(damaged())
            };
        }
        if rest.len() < length as usize {
            return Ok(None);
        }
        let message = rest.split_to(length as usize);
        if check != xxh3_64(&message) as u32 {
            return Err(damaged());
        }
        self.0 = rest;
        T::decode(message).map(Some).map_err(malformed)
    }
}

#[cfg(feature = "runtime")]
pub(crate) fn write_header(header: &ReplayHeader, out: &mut Vec<u8>) {
    out.extend(MAGIC);
    out.extend(VERSION.to_le_bytes());
    write_record(header, out);
}

#[cfg(feature = "runtime")]
pub(crate) fn write_record(message: &impl Message, out: &mut Vec<u8>) {
    let message = message.encode_to_vec();
    let length = (message.len() as u32).to_le_bytes();
    out.extend(length);
    out.extend((xxh3_64(&length) as u16).to_le_bytes());
    out.extend((xxh3_64(&message) as u32).to_le_bytes());
    out.extend(message);
}

/// Fails unless these bytes begin as a replay that this release reads.
pub(crate) fn check_preamble(bytes: &[u8]) -> Result {
    let Some(mut rest) = bytes.strip_prefix(MAGIC) else {
        return Err(Error::Invalid("this is not a replay of Greenroom's".into()));
    };
    match rest.try_get_u32_le() {
        Ok(VERSION) => Ok(()),
        Ok(other) => Err(Error::Invalid(format!(
            "the replay's format is version {other}, and this build reads version {VERSION}"
        ))),
        Err(_) => Err(has_no_frame()),
    }
}

fn has_no_frame() -> Error {
    Error::Invalid("the replay ends before its first frame".into())
}

impl Replay {
    /// Reads a recording. One that was cut short, or is still being written, has all up to there.
    /// It fails if the bytes are damaged, or from a later release of Greenroom.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        let bytes = bytes.into();
        check_preamble(&bytes)?;
        let mut records = Records(bytes.slice(PREAMBLE..));
        let header = records.next()?.ok_or_else(has_no_frame)?;
        let mut chapters: Vec<Chapter> = Vec::new();
        let mut last_frame = 0;
        loop {
            let rounds = records.clone();
            let Some(ReplayRound { frame, chapter, .. }) = records.next()? else {
                break;
            };
            if !(last_frame..MAX_FRAME).contains(&frame) {
                return Err(malformed("its frames are out of order"));
            }
            last_frame = frame;
            let Some(chapter) = chapter else {
                continue;
            };
            let is_cut = chapter.stage.is_some();
            let stage =
                (chapter.stage.map(Arc::new)).or_else(|| Some(chapters.last()?.stage.clone()));
            let Some(stage) = stage.filter(|stage| !stage.levels.is_empty()) else {
                return Err(malformed("a chapter has no level"));
            };
            chapters.push(Chapter {
                frame,
                rounds,
                stage,
                is_cut,
            });
        }
        if chapters.is_empty() {
            return Err(has_no_frame());
        }
        Ok(Self(Arc::new(Index {
            header,
            chapters,
            last_frame,
        })))
    }

    /// How long it plays.
    pub fn duration(&self) -> Duration {
        self.position_of(self.0.last_frame as f64)
    }

    pub(crate) fn header(&self) -> &ReplayHeader {
        &self.0.header
    }

    pub(super) fn rates(&self) -> Rates {
        Rates::new(self.0.header.tick_rate, self.0.header.send_rate)
    }

    pub(super) fn first_frame(&self) -> f64 {
        self.0.chapters[0].frame as f64
    }

    /// The time from its start to a time in frames.
    pub(super) fn position_of(&self, time: f64) -> Duration {
        Duration::from_secs_f64((time - self.first_frame()) * self.rates().frame_time())
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("game", &self.0.header.game)
            .field("duration", &self.duration())
            .finish_non_exhaustive()
    }
}
