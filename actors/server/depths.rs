//! Counts the mail that waits for each kind of actor.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The most mail that waited for each kind of actor, over a recent tenth of a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MailboxDepths {
    /// For the Sentinel.
    pub sentinel: usize,
    /// For all worlds.
    pub world: usize,
    /// For their Replicators.
    pub replicator: usize,
    /// For all hubs.
    pub hub: usize,
}

/// The mail that waits for all actors of one kind.
#[derive(Default)]
pub(super) struct Depth {
    /// How much waits now.
    now: AtomicUsize,
    /// The most that has waited since the peak was last taken.
    peak: AtomicUsize,
}

/// The counters behind [`MailboxDepths`].
#[derive(Default)]
pub(super) struct Depths {
    pub sentinel: Arc<Depth>,
    pub world: Arc<Depth>,
    pub replicator: Arc<Depth>,
    pub hub: Arc<Depth>,
}

impl Depths {
    /// Each new peak starts from what waits now.
    pub fn take_peaks(&self) -> MailboxDepths {
        let take = |depth: &Depth| depth.peak.swap(depth.now.load(Relaxed), Relaxed);
        MailboxDepths {
            sentinel: take(&self.sentinel),
            world: take(&self.world),
            replicator: take(&self.replicator),
            hub: take(&self.hub),
        }
    }
}

/// One batch of mail. It counts as waiting until it is read or dropped.
pub(crate) struct CountedMail<M> {
    /// The mail, until it is read.
    mail: Vec<M>,
    /// How much it has added to `depth`.
    count: usize,
    /// The counter of its receiver's kind.
    depth: Arc<Depth>,
}

impl<M> CountedMail<M> {
    pub(super) fn new(mail: Vec<M>, depth: &Arc<Depth>) -> Self {
        let waiting = depth.now.fetch_add(mail.len(), Relaxed) + mail.len();
        depth.peak.fetch_max(waiting, Relaxed);
        Self {
            count: mail.len(),
            mail,
            depth: depth.clone(),
        }
    }
}

impl<M> IntoIterator for CountedMail<M> {
    type Item = M;
    type IntoIter = std::vec::IntoIter<M>;

    fn into_iter(mut self) -> Self::IntoIter {
        std::mem::take(&mut self.mail).into_iter()
    }
}

impl<M> Drop for CountedMail<M> {
    fn drop(&mut self) {
        self.depth.now.fetch_sub(self.count, Relaxed);
    }
}
