//! Packs one round for a run of views. Runs share nothing that they write, so each can go to a thread of its own.

use super::{prefetch::prefetch, scene::Scene, send::Workbench, view::View};
use crate::ids::PeerId;
use crate::mail::{ToConnection, decision};
use crate::time::Round;

pub(crate) type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Threads that a Replicator can borrow.
pub(crate) trait Workers: Send + Sync {
    /// How many jobs run at once.
    fn count(&self) -> usize;
    /// Returns when all are done.
    fn run(&self, jobs: Vec<Job<'_>>);
}

/// One run's buffers, and what it leaves for the Replicator.
#[derive(Default)]
pub(super) struct Share {
    pub bench: Workbench,
    pub packets: Vec<(PeerId, ToConnection)>,
    /// The views that have released entries, or have something for the Sentinel.
    pub unfinished: Vec<(u32, Option<decision::What>)>,
    pub staleness: Round,
}

impl Share {
    pub fn pack(&mut self, scene: &Scene, views: &mut [Option<View>]) {
        self.bench.packer.begin_round(scene);
        self.packets.reserve(views.len());
        for at in 0..views.len() {
            // Each step finds in the cache the pointers that it follows.
            let ahead = |steps: usize| views.get(at + steps).and_then(Option::as_ref);
            views.get(at + 3).inspect(|view| prefetch(*view));
            ahead(2).inspect(|view| view.prefetch_lists(scene));
            ahead(1).inspect(|view| view.prefetch_items());

            let Some(view) = &mut views[at] else { continue };
            view.read_acks(scene);
            let sent = view.send(scene, &mut self.bench);
            if !sent.datagrams.is_empty() || !sent.messages.is_empty() {
                self.packets
                    .push((view.viewer.peer, ToConnection::Packets(sent)));
            }
            self.staleness = self
                .staleness
                .max(std::mem::take(&mut view.flights.staleness));
            let decision = view.decide(scene);
            if decision.is_some() || !view.released.is_empty() {
                self.unfinished.push((view.index, decision));
            }
        }
    }
}

impl View {
    fn prefetch_lists(&self, scene: &Scene) {
        if self.wheel.is_idle() {
            return;
        }
        prefetch(&self.entries[..]);
        prefetch(&self.simulated[..]);
        prefetch(&self.unsure[..]);
        self.wheel.prefetch();
        self.flights.prefetch_lists();
        if let Some(body) = self.viewer.body {
            prefetch(&scene.mirrors[body as usize]);
            prefetch(scene.exact(body));
        }
    }

    fn prefetch_items(&self) {
        if !self.wheel.is_idle() {
            self.flights.prefetch_items();
            self.simulated
                .iter()
                .take(4)
                .for_each(|&handle| prefetch(&self.standings[handle as usize]));
        }
    }
}
