//! Tells which of a client's latest-only events are news, and acks them.

use rustc_hash::FxHashMap;

use crate::mail::GameEvent;

#[derive(Default)]
pub(super) struct Latest {
    /// The highest serial that has been acked, for each type of event.
    serials: FxHashMap<u32, u64>,
    /// The serials that are to be acked at the next flush.
    pub acks: Vec<u64>,
}

impl Latest {
    /// The most acks that wait.
    const MAX_ACKS: usize = 96;

    /// An event that is not latest-only has the serial 0, and is always news.
    pub fn is_news(&self, event: &GameEvent) -> bool {
        event.serial == 0
            || self
                .serials
                .get(&event.r#type)
                .is_none_or(|&last| last < event.serial)
    }

    /// `type_count` is how many types the schema has. An event of no such type is refused by the
    /// World, and is not remembered.
    pub fn ack(&mut self, event: &GameEvent, type_count: usize) {
        if event.serial != 0 && (event.r#type as usize) < type_count {
            let last = self.serials.entry(event.r#type).or_default();
            *last = event.serial.max(*last);
            if self.acks.len() < Self::MAX_ACKS {
                self.acks.push(event.serial);
            }
        }
    }
}
