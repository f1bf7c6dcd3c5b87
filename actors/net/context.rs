//! What a listening actor and its Connections have in common, whatever carries them.
//!
//! They are on one thread, so none of it is locked.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    task::Waker,
};

use super::NetConfig;
use crate::transport::Party;

pub(super) struct NetContext {
    /// The listener's settings.
    pub config: NetConfig,
    /// The handshakes that are under way.
    pub handshakes: Handshakes,
    /// Wakes the actor that delivers what the Connections post.
    pub net_thread: RefCell<Waker>,
}

impl NetContext {
    pub fn new(config: NetConfig) -> Self {
        Self {
            config,
            handshakes: Handshakes::default(),
            net_thread: RefCell::new(Waker::noop().clone()),
        }
    }

    /// The NetThread then runs after every Connection that is already awake, which is what gathers
    /// a burst.
    pub fn wake_net_thread(&self) {
        self.net_thread.borrow().wake_by_ref();
    }
}

/// Counts the Connections that are in their handshake.
#[derive(Default)]
pub(super) struct Handshakes {
    /// How many there are in all.
    total: Cell<usize>,
    /// How many there are of each party that has any.
    by_party: RefCell<BTreeMap<Party, usize>>,
}

impl Handshakes {
    pub fn total(&self) -> usize {
        self.total.get()
    }

    pub fn of(&self, party: Party) -> usize {
        self.by_party.borrow().get(&party).copied().unwrap_or(0)
    }

    pub fn begin(&self, party: Party) {
        self.total.update(|total| total + 1);
        *self.by_party.borrow_mut().entry(party).or_default() += 1;
    }

    pub fn end(&self, party: Party) {
        self.total.update(|total| total - 1);
        let count = self.of(party);
        let mut by_party = self.by_party.borrow_mut();
        if count > 1 {
            by_party.insert(party, count - 1);
        } else {
            by_party.remove(&party);
        }
    }
}
