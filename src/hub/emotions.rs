//! The emotions module. It uses the public API alone.

use std::collections::VecDeque;

use prost::Name;

use crate::hub::{Module, Registry};
use crate::mail::Emotion;

/// The most emotions that are kept for a game that does not take them.
const MAX_UNTAKEN: usize = 256;

impl Name for Emotion {
    const NAME: &'static str = "Emotion";
    const PACKAGE: &'static str = "greenroom";
}

/// A hub module for one-off emotions, such as a wave. The game numbers them.
#[derive(Debug, Default)]
pub struct Emotions {
    /// What the local member has shown since the last flush.
    outgoing: Vec<Emotion>,
    /// What another member has shown and the game has not yet taken, oldest first.
    incoming: VecDeque<u32>,
}

impl Emotions {
    /// On the local member: shows an emotion to the others, who each get it once.
    pub fn show(&mut self, id: u32) {
        self.outgoing.push(Emotion { id });
    }

    /// On another member: takes what it has shown since the last call, or the last 256 of that.
    pub fn take(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.incoming).into()
    }
}

impl Module for Emotions {
    fn register(&mut self, registry: &mut Registry<'_, Self>) {
        registry.send_events(|this| std::mem::take(&mut this.outgoing));
        registry.receive_events(|this, Emotion { id }, _| {
            if this.incoming.len() == MAX_UNTAKEN {
                this.incoming.pop_front();
            }
            this.incoming.push_back(id);
        });
    }
}
