//! What a world has for its local player beside changes of entities: events, effects and notices.

use super::Store;
use crate::events::ClientEvent;

/// The events that wait for the local player. The session empties it after each step of an update.
#[derive(Default)]
pub(crate) struct Inbox {
    events: Vec<ClientEvent>,
}

impl Inbox {
    pub fn push(&mut self, event: ClientEvent) {
        self.events.push(event);
    }

    pub fn take(&mut self) -> Vec<ClientEvent> {
        std::mem::take(&mut self.events)
    }

    /// Takes in the changes that the store has not told yet, before it forgets them. Each has its
    /// place among the events that wait here.
    pub(super) fn include_changes(&mut self, store: &mut Store) {
        let messages = self.take();
        store.tell(messages, &mut self.events);
    }

    /// Undoes whatever has come in since `kept` was [taken](Self::take).
    pub fn restore(&mut self, kept: Vec<ClientEvent>) {
        self.events = kept;
    }
}
