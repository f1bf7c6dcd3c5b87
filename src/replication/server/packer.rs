//! Fills datagrams, and remembers each pose's encoding for the other clients that need the same one.

use bytes::{Bytes, BytesMut};
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};

use super::{
    flights::{Contents, Flights},
    prefetch::prefetch,
    scene::Scene,
    tally::Tally,
};
use crate::{
    bits::{BitWriter, MAX_BITS},
    mail::{GameEvent, ServerPacket},
    replication::{
        codec::{Heads, Mark},
        record::{Head, RecordHeads},
    },
    time::Round,
    transport::MAX_DATAGRAM,
};

/// The most that a packet's own fields take, around its poses and records.
const ENVELOPE: usize = 28;
/// What QUIC adds to a datagram, with its usual ack.
const QUIC_OVERHEAD: usize = 30;
const CAPACITY: usize = (MAX_DATAGRAM - ENVELOPE) * 8;
/// The most bits of changes that go in a datagram, with room for the pose of a spawn.
pub(super) const MAX_RECORD: usize = CAPACITY - RecordHeads::MAX_BITS - Heads::MAX_BITS - 320;
/// The field numbers of `ServerPacket.poses` and `.records`.
const BIT_FIELDS: [u32; 2] = [4, 5];

/// The body of a pose. If it is over [`MAX_BITS`] long, `bits` is where it starts in `Packer::long`.
#[derive(Clone, Copy, Default)]
pub(super) struct Encoded {
    round: Round,
    mark: u16,
    length: u16,
    /// The top byte is the rounds until the next pose is due, or 0 if those are too many.
    bits: u64,
}

impl Encoded {
    #[inline]
    pub fn wait(self) -> Round {
        (self.bits >> MAX_BITS) as Round
    }

    #[inline]
    fn body(self) -> u64 {
        self.bits & ((1 << MAX_BITS) - 1)
    }

    /// The most bits that it takes in a packet.
    #[inline]
    pub fn size(self) -> usize {
        Heads::MAX_BITS + usize::from(self.length)
    }
}

/// Clients have few distinct marks, so four encodings of an entity, one cache line, cover nearly all.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Encodings([Encoded; 4]);

#[derive(Default)]
pub(super) struct Packer {
    encodings: Vec<Encodings>,
    long: Vec<u8>,
    body: BitWriter,
    /// The changes of the record that is being written, and the exports that they use.
    pub changes: BitWriter,
    pub exports: Vec<u32>,

    poses: BitWriter,
    pose_heads: Heads,
    records: BitWriter,
    record_heads: RecordHeads,
    /// The open packet's other fields, and the bits that they take.
    packet: ServerPacket,
    other_bits: usize,
    contents: Contents,

    buffer: BytesMut,
    datagrams: Vec<Bytes>,
    /// What the closed packets of this client take on the wire.
    closed_bytes: usize,
    pub tally: Tally,
    /// The bits of `poses` that are counted under a tier.
    tallied: usize,
}

impl Packer {
    pub fn begin_round(&mut self, scene: &Scene) {
        self.encodings.resize(scene.mirrors.len(), Encodings::default());
        self.long.clear();
        self.packet.frame = scene.frame;
    }

    pub fn begin_client(&mut self, epoch: u32) {
        (self.packet.epoch, self.closed_bytes) = (epoch, 0);
    }

    #[inline]
    fn way(mark: Mark) -> usize {
        (mark.age() + 2 * mark.span() + mark.tier() as u32) as usize % 4
    }

    /// The encoding that another client has been sent in this round, if there is one.
    #[inline]
    pub fn shared(&self, round: Round, slot: u32, mark: Mark) -> Option<Encoded> {
        Some(self.encodings[slot as usize].0[Self::way(mark)])
            .filter(|known| (known.round, known.mark) == (round, mark.bits()))
    }

    #[inline]
    pub fn prefetch(&self, slot: u32) {
        prefetch(&self.encodings[slot as usize]);
    }

    pub fn encode(&mut self, scene: &Scene, slot: u32, mark: Mark) -> Encoded {
        self.shared(scene.round, slot, mark).unwrap_or_else(|| {
            let encoded = self.encode_anew(scene, slot, mark);
            self.encodings[slot as usize].0[Self::way(mark)] = encoded;
            encoded
        })
    }

    fn encode_anew(&mut self, scene: &Scene, slot: u32, mark: Mark) -> Encoded {
        self.body.clear();
        scene.motions.encode(&mut self.body, &scene.format, slot, mark, scene.round);
        let bits = self.body.as_word().unwrap_or_else(|| {
            self.long.extend_from_slice(self.body.bytes());
            (self.long.len() - self.body.bytes().len()) as u64
        });
        let wait =
            scene.motions.by_slot[slot as usize].cadence(&scene.format, mark.tier()).after(scene.round) - scene.round;
        let bits = bits | u64::from(u8::try_from(wait).unwrap_or(0)) << MAX_BITS;
        Encoded { round: scene.round, mark: mark.bits(), length: self.body.bits() as u16, bits }
    }

    #[inline]
    fn open_bits(&self) -> usize {
        self.poses.bits() + self.records.bits() + self.other_bits
    }

    /// The bytes that this client's packets take so far.
    #[inline]
    pub fn spent(&self) -> usize {
        self.closed_bytes + self.open_bits() / 8
    }

    /// How many bits of poses the open packet takes before it is full, or this client's packets are over `bytes`.
    pub fn room(&self, bytes: usize) -> usize {
        CAPACITY.min(bytes.saturating_sub(self.closed_bytes).saturating_mul(8)).saturating_sub(self.open_bits())
    }

    #[inline]
    pub fn pose_bits(&self) -> usize {
        self.poses.bits()
    }

    /// Starts another packet unless `bits` more fit in this one.
    #[inline]
    pub fn make_room(&mut self, bits: usize, flights: &mut Flights, round: Round) {
        if self.open_bits() + bits > CAPACITY {
            self.close_packet(flights, round);
        }
    }

    #[inline(always)]
    pub fn put_pose(&mut self, handle: u32, mark: Mark, encoded: Encoded) {
        let length = u32::from(encoded.length);
        if length <= MAX_BITS - Heads::NEXT_BITS && self.pose_heads.follow(handle, mark) {
            self.poses.put(Heads::NEXT | encoded.body() << Heads::NEXT_BITS, Heads::NEXT_BITS + length);
        } else {
            self.put_with_head(handle, mark, encoded);
        }
        self.contents.poses.push(handle);
        self.tally.pose_updates += 1;
    }

    /// Follows the pose just put, `last`, with those of `slots` under the next handles. It stops at one that
    /// is not shared under the same mark or is due at another time, or at `full` bits. Returns how many it put.
    #[inline]
    pub fn put_run(&mut self, slots: impl Iterator<Item = u32>, last: Encoded, full: usize) -> usize {
        let (encodings, way) = (&self.encodings[..], Self::way(self.pose_heads.last));
        let poses = slots.map(|slot| encodings[slot as usize].0[way]).map_while(|next| {
            let length = Heads::NEXT_BITS + u32::from(next.length);
            ((next.round, next.mark, next.wait()) == (last.round, last.mark, last.wait()) && length <= MAX_BITS)
                .then(|| (Heads::NEXT | next.body() << Heads::NEXT_BITS, length))
        });
        let count = self.poses.put_all(poses, full);
        self.pose_heads.skip(count as u32);
        self.contents.poses.extend_run(count as u32);
        self.tally.pose_updates += count as u64;
        count
    }

    /// All poses since the last call have one mark, so the hot path need not count.
    fn tally_tier(&mut self) {
        let bits = self.poses.bits() - std::mem::replace(&mut self.tallied, self.poses.bits());
        self.tally.tier_bits[self.pose_heads.last.tier() as usize] += bits as u64;
    }

    fn put_with_head(&mut self, handle: u32, mark: Mark, encoded: Encoded) {
        self.tally_tier();
        self.pose_heads.write(&mut self.poses, handle, mark);
        if u32::from(encoded.length) <= MAX_BITS {
            self.poses.put(encoded.body(), encoded.length.into());
        } else {
            self.poses.append(&self.long[encoded.body() as usize..], encoded.length.into());
        }
    }

    /// Writes a record whose changes are in `self.changes`.
    pub fn put_record(&mut self, handle: u32, head: Head) {
        self.record_heads.write(&mut self.records, handle, head);
        self.records.append(self.changes.bytes(), self.changes.bits());
        self.contents.records.push(handle);
        self.contents.needs_answer = true;
    }

    pub fn put_event(&mut self, event: GameEvent, flights: &mut Flights, round: Round) {
        let bits = event_size(&event) * 8;
        self.tally.count_type(event.r#type, bits);
        self.make_room(bits, flights, round);
        if event.serial != 0 {
            self.contents.serials.push(event.serial);
            self.contents.needs_answer = true;
        }
        self.other_bits += bits;
        self.packet.events.push(event);
    }

    pub fn put_missing(&mut self, guid: u64, was_made: bool, flights: &mut Flights, round: Round) {
        self.make_room(11 * 8, flights, round);
        self.other_bits += 11 * 8;
        if was_made { &mut self.packet.departed } else { &mut self.packet.missing }.push(guid);
    }

    fn close_packet(&mut self, flights: &mut Flights, round: Round) {
        if self.open_bits() == 0 {
            return;
        }
        self.tally_tier();
        self.packet.sequence = flights.launch(round, &mut self.contents);
        if self.buffer.capacity() < MAX_DATAGRAM {
            self.buffer.reserve(16 * MAX_DATAGRAM);
        }
        // Protobuf's fields may come in any order, which saves copying the bits into the message first.
        self.packet.encode_raw(&mut self.buffer);
        for (number, bits) in
            BIT_FIELDS.into_iter().zip([&self.poses, &self.records]).filter(|(_, bits)| bits.bits() > 0)
        {
            encode_key(number, WireType::LengthDelimited, &mut self.buffer);
            encode_varint(bits.bytes().len() as u64, &mut self.buffer);
            self.buffer.extend_from_slice(bits.bytes());
        }
        self.closed_bytes += self.buffer.len() + QUIC_OVERHEAD;
        self.tally.pose_bytes += self.poses.bytes().len() as u64;
        self.datagrams.push(self.buffer.split().freeze());

        self.poses.clear();
        self.records.clear();
        self.packet.events.clear();
        self.packet.missing.clear();
        self.packet.departed.clear();
        (self.pose_heads, self.record_heads, self.other_bits, self.tallied) = Default::default();
    }

    /// This client's datagrams. [`spent`](Self::spent) is then what they take.
    pub fn end_client(&mut self, flights: &mut Flights, round: Round) -> Vec<Bytes> {
        self.close_packet(flights, round);
        std::mem::take(&mut self.datagrams)
    }
}

/// The bytes that an event takes in a packet.
pub(super) fn event_size(event: &GameEvent) -> usize {
    event.encoded_len() + 3
}

/// Whether an event fits a datagram.
pub(super) fn fits(event: &GameEvent) -> bool {
    event_size(event) * 8 <= CAPACITY
}
