//! Tells which of a client's latest-only events are news, and acks them.

use rustc_hash::FxHashMap;

use crate::mail::GameEvent;

#[derive(Default)]
pub(super) struct Latest {
    /// By type: the serial of the last one.
    serials: FxHashMap<u32, u64>,
    pub acks: Vec<u64>,
}

impl Latest {
    /// The most acks that wait.
    const MAX_ACKS: usize = 96;

    pub fn is_news(&self, event: &GameEvent) -> bool {
        event.serial == 0
            || self
                .serials
                .get(&event.r#type)
                .is_none_or(|&last| last < event.serial)
    }

    /// `types` is how many the schema has. An event of no such type is refused by the World, and is not remembered.
    pub fn ack(&mut self, event: &GameEvent, types: usize) {
        if event.serial != 0 && (event.r#type as usize) < types {
            let last = self.serials.entry(event.r#type).or_default();
            *last = event.serial.max(*last);
            if self.acks.len() < Self::MAX_ACKS {
                self.acks.push(event.serial);
            }
        }
    }
}
