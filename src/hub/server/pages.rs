//! Every member's last state of each type, in pages that each fit a datagram.
//!
//! A receiver is sent what changed in a page since the tick that it has confirmed, so one code path serves the
//! steady stream, repair after loss and a newcomer's catch-up. Receivers have few distinct ticks, and each such piece
//! is encoded once for all of them.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::encoding::{encode_varint, message};

use super::Tick;
use crate::mail::HubGroup;

/// The bytes of states in a page, each with the most that its head takes.
const CAPACITY: usize = 1_090;
const HEAD: usize = 7;
/// The field number of `HubPacket.groups`.
const GROUPS: u32 = 4;

struct State {
    member: u32,
    serial: u64,
    changed: Tick,
    bytes: Bytes,
}

/// What changed in a page after some tick, encoded as a field of a packet.
#[derive(Clone, Default)]
pub(super) struct Piece {
    pub bytes: Bytes,
    pub states: u64,
}

#[derive(Default)]
pub(super) struct Page {
    ty: u64,
    /// By member.
    states: Vec<State>,
    size: usize,
    pub changed: Tick,
    /// Its claim to the budget, for each of its bytes. Each member has one share, split evenly among its types.
    pub weight: f32,
    pieces: Vec<(Tick, Piece)>,
}

#[derive(Default)]
pub(super) struct Pages {
    /// An empty page is free. It keeps its index, as what it holds next is newer than any tick confirmed of it.
    pub pages: Vec<Page>,
    /// By member, then by type: the page.
    homes: BTreeMap<u32, BTreeMap<u64, usize>>,
}

impl Pages {
    /// How many types a member would have with this one.
    pub fn types_with(&self, member: u32, ty: u64) -> usize {
        self.homes.get(&member).map_or(1, |homes| {
            homes.len() + usize::from(!homes.contains_key(&ty))
        })
    }

    pub fn put(&mut self, member: u32, ty: u64, serial: u64, bytes: &[u8], tick: Tick) {
        let homes = self.homes.entry(member).or_default();
        let home = homes.get(&ty).copied();
        if let Some(page) = home.map(|home| &mut self.pages[home]) {
            let at = page.position(member);
            let old = &mut page.states[at];
            let is_stale = old.serial >= serial;
            old.serial = old.serial.max(serial);
            if is_stale || old.bytes == bytes {
                return;
            }
            page.remove(member);
        }

        let size = HEAD + bytes.len();
        let has_room =
            |&at: &usize| self.pages[at].ty == ty && self.pages[at].size + size <= CAPACITY;
        let all = || 0..self.pages.len();
        let found = home
            .into_iter()
            .chain(all())
            .find(has_room)
            .or_else(|| all().find(|&at| self.pages[at].size == 0));
        let at = found.unwrap_or_else(|| {
            self.pages.push(Page::default());
            self.pages.len() - 1
        });
        homes.insert(ty, at);
        let page = &mut self.pages[at];
        (page.ty, page.size, page.changed) = (ty, page.size + size, tick);
        // A copy, as a slice would keep its whole packet alive.
        page.states.insert(
            page.position(member),
            State {
                member,
                serial,
                changed: tick,
                bytes: Bytes::copy_from_slice(bytes),
            },
        );
    }

    pub fn remove_member(&mut self, member: u32) {
        self.homes
            .remove(&member)
            .into_iter()
            .flatten()
            .for_each(|(_, home)| self.pages[home].remove(member));
    }

    pub fn begin_flush(&mut self) {
        for page in &mut self.pages {
            (page.weight, page.pieces) = Default::default();
        }
        for homes in self.homes.values() {
            for page in homes.values() {
                let page = &mut self.pages[*page];
                page.weight += 1.0 / (homes.len() * page.size) as f32;
            }
        }
    }
}

impl Page {
    fn position(&self, member: u32) -> usize {
        self.states.partition_point(|state| state.member < member)
    }

    fn remove(&mut self, member: u32) {
        self.size -= HEAD + self.states.remove(self.position(member)).bytes.len();
    }

    /// Whether the piece since `known` has a state of this member.
    pub fn has_news_of(&self, member: u32, known: Tick) -> bool {
        self.states
            .get(self.position(member))
            .is_some_and(|state| state.member == member && state.changed > known)
    }

    pub fn piece(&mut self, known: Tick) -> &Piece {
        let at = self
            .pieces
            .iter()
            .position(|(since, _)| *since == known)
            .unwrap_or_else(|| {
                self.pieces.push((known, self.encode(known)));
                self.pieces.len() - 1
            });
        &self.pieces[at].1
    }

    fn encode(&self, known: Tick) -> Piece {
        let (mut packed, mut states, mut field) = (Vec::with_capacity(self.size), 0, Vec::new());
        for state in self.states.iter().filter(|state| state.changed > known) {
            encode_varint(state.member.into(), &mut packed);
            encode_varint(state.bytes.len() as u64, &mut packed);
            packed.extend_from_slice(&state.bytes);
            states += 1;
        }
        message::encode(
            GROUPS,
            &HubGroup {
                r#type: self.ty,
                bytes: packed.into(),
            },
            &mut field,
        );
        Piece {
            bytes: field.into(),
            states,
        }
    }
}
