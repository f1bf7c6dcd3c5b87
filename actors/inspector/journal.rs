//! What the inspector remembers between requests: the last flow events, and figures to take recent timings from.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use serde::Serialize;

use crate::actors::clock::Clock;
use crate::actors::server::ServerStats;
use crate::events::ServerEvent;

const KEPT_EVENTS: usize = 200;
const WINDOW: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize)]
pub(super) struct Line {
    id: u64,
    time: f64,
    text: String,
}

pub(super) struct Journal {
    pub clock: Clock,
    lines: Mutex<VecDeque<Line>>,
    /// The figures at the start of the last window and of this one, and when this one began.
    windows: Mutex<([ServerStats; 2], Duration)>,
}

impl Journal {
    pub fn new(clock: Clock, stats: ServerStats) -> Self {
        Self {
            lines: Mutex::default(),
            windows: Mutex::new(([stats.clone(), stats], clock.now())),
            clock,
        }
    }

    /// A player's own messages are not flow, and may be private.
    pub fn note(&self, event: ServerEvent) {
        let text = match event {
            ServerEvent::Joined {
                player, resumed, ..
            } => {
                format!(
                    "player {player} {}",
                    if resumed { "resumed" } else { "joined" }
                )
            }
            ServerEvent::StateChanged {
                player,
                state,
                world: Some(world),
            } => {
                format!("player {player} is {state:?} in {world}")
            }
            ServerEvent::StateChanged { player, state, .. } => {
                format!("player {player} is {state:?}")
            }
            ServerEvent::Dropped { player, reason } => format!("player {player} dropped: {reason}"),
            ServerEvent::Left { player, reason } => format!("player {player} left: {reason}"),
            ServerEvent::WorldClosed { world, reason } => format!("{world} closed: {reason}"),
            ServerEvent::Failed(reason) => reason.to_string(),
            ServerEvent::Missed(count) => format!("{count} events were missed"),
            ServerEvent::Message { .. } => return,
        };
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        let id = lines.back().map_or(1, |last| last.id + 1);
        lines.push_back(Line {
            id,
            time: self.clock.now().as_secs_f64(),
            text,
        });
        if lines.len() > KEPT_EVENTS {
            lines.pop_front();
        }
    }

    pub fn lines(&self) -> VecDeque<Line> {
        self.lines
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// What has happened in the last second or two, or since the request before if that was longer ago.
    pub fn recent(&self, stats: &ServerStats) -> ServerStats {
        let ([last, this], began) =
            &mut *self.windows.lock().unwrap_or_else(PoisonError::into_inner);
        if self.clock.now() >= *began + WINDOW {
            (*last, *began) = (std::mem::replace(this, stats.clone()), self.clock.now());
        }
        stats.since(last)
    }
}
