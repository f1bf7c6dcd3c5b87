//! The threads that help Replicators to pack their rounds.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use super::stats::metered;
use crate::error::{Error, Result};
use crate::replication::server::{Job, Workers};

thread_local! {
    /// The CPU time that workers have spent for the Replicators of this thread, since it was last
    /// taken.
    pub(super) static BORROWED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub(super) struct Pool(rayon_core::ThreadPool);

impl Pool {
    /// `None` for one thread, which is the Replicator's own.
    pub fn start(threads: usize) -> Result<Option<Arc<dyn Workers>>> {
        if threads <= 1 {
            return Ok(None);
        }
        let pool = rayon_core::ThreadPoolBuilder::new()
            .num_threads(threads - 1)
            .thread_name(|_| "gr-worker".into())
            .build()
            .map_err(|cause| Error::Runtime(format!("cannot start the workers: {cause}")))?;
        Ok(Some(Arc::new(Self(pool))))
    }
}

impl Workers for Pool {
    fn count(&self) -> usize {
        self.0.current_num_threads() + 1
    }

    fn run(&self, mut jobs: Vec<Job<'_>>) {
        // This thread does the last job itself. Its caller measures that time.
        let own = jobs.pop();
        let nanos = &AtomicU64::new(0);
        self.0.in_place_scope(|scope| {
            for job in jobs {
                scope.spawn(move |_| {
                    let mut cpu = Duration::ZERO;
                    metered(&mut cpu, job);
                    nanos.fetch_add(cpu.as_nanos() as u64, Relaxed);
                });
            }
            if let Some(job) = own {
                job();
            }
        });
        BORROWED.set(BORROWED.get() + Duration::from_nanos(nanos.load(Relaxed)));
    }
}
