//! Hands a server's events to the game's own actors and tasks.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use tokio::sync::mpsc::{self, error::TrySendError};

use crate::actors::reply::block_on;
use crate::events::ServerEvent;

/// The events that may wait for one subscriber.
const BACKLOG: usize = 1 << 14;

/// A server's events, from the moment of subscribing until it has shut down.
///
/// It is a `Stream`, so an actix actor takes it with `add_stream`. A subscriber never holds the
/// server up: past 16,384 waiting events it loses the newest, and is told by
/// [`ServerEvent::Missed`].
#[derive(Debug)]
pub struct ServerEvents(mpsc::Receiver<ServerEvent>);

impl ServerEvents {
    /// The next event. `None` once the server has shut down.
    pub async fn next(&mut self) -> Option<ServerEvent> {
        poll_fn(|task| self.0.poll_recv(task)).await
    }

    /// As [`next`](Self::next), but blocks this thread.
    pub fn wait(&mut self) -> Option<ServerEvent> {
        block_on(self.next())
    }

    /// The events that are there now.
    pub fn drain(&mut self) -> impl Iterator<Item = ServerEvent> {
        std::iter::from_fn(|| self.0.try_recv().ok())
    }
}

impl futures_util::Stream for ServerEvents {
    type Item = ServerEvent;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<ServerEvent>> {
        self.0.poll_recv(task)
    }
}

struct Subscriber {
    /// The sending end of its [`ServerEvents`].
    queue: mpsc::Sender<ServerEvent>,
    /// The events that it has lost, and has not been told of.
    missed: u64,
}

/// `None` once the server has shut down.
pub(super) struct Subscribers(Mutex<Option<Vec<Subscriber>>>);

impl Default for Subscribers {
    fn default() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }
}

impl Subscriber {
    /// Queues an event, or counts it as missed.
    fn offer(&mut self, event: &ServerEvent) {
        // A gap is reported only once there is room for the event after it too.
        if self.missed > 0 {
            let is_told = self.queue.capacity() > 1
                && self
                    .queue
                    .try_send(ServerEvent::Missed(self.missed))
                    .is_ok();
            if !is_told {
                self.missed += 1;
                return;
            }
            self.missed = 0;
        }
        if let Err(TrySendError::Full(_)) = self.queue.try_send(event.clone()) {
            self.missed += 1;
        }
    }
}

impl Subscribers {
    fn list(&self) -> MutexGuard<'_, Option<Vec<Subscriber>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn subscribe(&self) -> ServerEvents {
        let (queue, events) = mpsc::channel(BACKLOG);
        if let Some(list) = &mut *self.list() {
            list.push(Subscriber { queue, missed: 0 });
        }
        ServerEvents(events)
    }

    pub fn announce(&self, event: &ServerEvent) {
        let Some(list) = &mut *self.list() else {
            return;
        };
        list.retain_mut(|subscriber| {
            subscriber.offer(event);
            !subscriber.queue.is_closed()
        });
    }

    pub fn close(&self) {
        *self.list() = None;
    }
}
