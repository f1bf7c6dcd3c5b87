//! The flags of a pose: what it says beside where its entity is.
//!
//! ```text
//! flags  = 0                                       the packet's usual kind
//!        | 1 | resting | teleported [rounds EG(1)] with one of the two set, and no numbers
//!        | 1 | 0 | 0 | 0                           the other kind
//!        | 1 | 0 | 0 | 1 | resting | teleported [rounds EG(1)] | old | needs [rounds EG(1)]
//! ```
//!
//! There are two kinds of moving pose with nothing else to say: alone, and with numbers. In protocol
//! 1 the first is usual, and flags never begin with `1 0 0`.

#[cfg(feature = "runtime")]
use crate::bits::BitWriter;
use crate::bits::{BadBits, BitReader};
use crate::mail::ServerPacket;
use crate::time::Round;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Flags {
    /// The entity has come to rest at this pose.
    pub resting: bool,
    /// The rounds since a teleport that the baseline is from before.
    pub teleported: Option<Round>,
    /// Present if live numbers follow the pose.
    pub rider: Option<Rider>,
}

/// What a client must know of a pose that has live numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Rider {
    /// The pose is no news, and is sent for the sake of the numbers.
    pub is_pose_old: bool,
    /// The rounds since the last change that only a record brings, if the baseline is from before
    /// that. The numbers make no whole state without that record.
    pub needs: Option<Round>,
}

/// Which kind of pose gets the shortest flags in a packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Usual {
    #[default]
    Alone,
    WithNumbers,
}

impl Usual {
    pub fn of(packet: &ServerPacket) -> Self {
        if packet.numbers_are_usual {
            Self::WithNumbers
        } else {
            Self::Alone
        }
    }

    /// The flags of the usual kind, and those of the other.
    #[inline]
    fn kinds(self) -> [Flags; 2] {
        let alone = Flags::default();
        let with_numbers = Flags {
            rider: Some(Rider::default()),
            ..alone
        };
        match self {
            Self::Alone => [alone, with_numbers],
            Self::WithNumbers => [with_numbers, alone],
        }
    }
}

impl Flags {
    #[inline]
    #[cfg(feature = "runtime")]
    pub fn write(self, out: &mut BitWriter, usual: Usual) {
        let [usual, other] = usual.kinds();
        if !out.flag(self != usual) {
            return;
        }
        if self.rider.is_some() || self == other {
            out.put(0, 2);
            if !out.flag(self != other) {
                return;
            }
        }
        out.flag(self.resting);
        write_rounds(out, self.teleported);
        if let Some(rider) = self.rider {
            out.flag(rider.is_pose_old);
            write_rounds(out, rider.needs);
        }
    }

    #[inline]
    pub fn read(bits: &mut BitReader, usual: Usual) -> Result<Self, BadBits> {
        let [usual, other] = usual.kinds();
        if !bits.flag()? {
            return Ok(usual);
        }
        let read_pose_flags = |bits: &mut BitReader| {
            Ok(Self {
                resting: bits.flag()?,
                teleported: read_rounds(bits)?,
                rider: None,
            })
        };
        let flags = read_pose_flags(bits)?;
        if flags != Self::default() {
            return Ok(flags);
        }
        if !bits.flag()? {
            return Ok(other);
        }
        let mut flags = read_pose_flags(bits)?;
        flags.rider = Some(Rider {
            is_pose_old: bits.flag()?,
            needs: read_rounds(bits)?,
        });
        Ok(flags)
    }
}

#[cfg(feature = "runtime")]
fn write_rounds(out: &mut BitWriter, rounds: Option<Round>) {
    out.flag(rounds.is_some());
    if let Some(rounds) = rounds {
        out.number(rounds, 1);
    }
}

fn read_rounds(bits: &mut BitReader) -> Result<Option<Round>, BadBits> {
    if bits.flag()? {
        bits.number(1).map(Some)
    } else {
        Ok(None)
    }
}
