//! What the components with `option (greenroom.rewound) = true` held in recent frames.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::EntityData;
use crate::mail::Value;
use crate::message::MessageType;
use crate::schema::Schema;

/// What a component held from one capture on.
struct Change {
    frame: u64,
    /// `None` while the entity lacked it.
    value: Option<Value>,
}

/// One component of one entity.
struct Series {
    key: MessageType,
    /// Its changes, oldest first. The first also stands for all time before it.
    changes: VecDeque<Change>,
}

#[derive(Default)]
pub(super) struct Logbook {
    by_slot: FxHashMap<u32, Vec<Series>>,
}

impl Logbook {
    /// Takes in an entity as it is captured in `frame`, and forgets what ended before `oldest`.
    pub fn record(
        &mut self,
        slot: u32,
        data: &EntityData,
        schema: &Schema,
        frame: u64,
        oldest: u64,
    ) {
        for stored in data.components.iter() {
            if !schema.types()[stored.ty as usize].is_rewound {
                continue;
            }
            let all = self.by_slot.entry(slot).or_default();
            if all.iter().all(|series| series.key != stored.key) {
                let lacking = Change {
                    frame: 0,
                    value: None,
                };
                all.push(Series {
                    key: stored.key,
                    changes: [lacking].into(),
                });
            }
        }
        for Series { key, changes } in self.by_slot.get_mut(&slot).into_iter().flatten() {
            let value = data.components.find(*key).map(|stored| stored.to_value());
            if changes.back().is_some_and(|last| last.value != value) {
                changes.push_back(Change { frame, value });
            }
            while changes.get(1).is_some_and(|next| next.frame <= oldest) {
                changes.pop_front();
            }
        }
    }

    pub fn forget(&mut self, slot: u32) {
        self.by_slot.remove(&slot);
    }

    /// What a component held at `frame`, if the entity had it.
    pub fn value_at(&self, slot: u32, key: MessageType, frame: u64) -> Option<&Value> {
        let all = self.by_slot.get(&slot)?;
        let changes = &all.iter().find(|series| series.key == key)?.changes;
        let later = changes.partition_point(|change| change.frame <= frame);
        changes[later.saturating_sub(1)].value.as_ref()
    }
}
