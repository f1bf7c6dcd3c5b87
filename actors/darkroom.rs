//! A thread that works on a world's changes, so that no frame waits for that.

use std::sync::{Arc, Mutex, PoisonError};

use super::platform::{Platform, Thread};
use super::quota::Quota;
use crate::error::Result;
use crate::world::{Feed, Take, Uptake};

/// The jobs that may wait. That is over eight seconds of rounds at the default rate.
const MAX_WAITING: usize = 256;

/// Dropping it waits for the jobs that are left.
pub(crate) struct Darkroom<T> {
    state: Arc<Mutex<T>>,
    waiting: Quota,
    thread: Thread,
}

impl<T: Send + 'static> Darkroom<T> {
    pub fn start(platform: &dyn Platform, state: T) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            state: Arc::new(Mutex::new(state)),
            waiting: Quota::new(MAX_WAITING),
            thread: platform.thread("recorder")?,
        }))
    }

    /// Jobs run in order.
    pub fn run(&self, job: impl FnOnce(&mut T) + Send + 'static) {
        let state = self.state.clone();
        let run = move || job(&mut state.lock().unwrap_or_else(PoisonError::into_inner));
        self.thread.place.run(run);
    }

    /// As [`run`](Self::run), unless too many wait. Returns whether it has made the job.
    pub fn try_run<J>(&self, make: impl FnOnce() -> J) -> bool
    where
        J: FnOnce(&mut T) + Send + 'static,
    {
        let Some(permit) = self.waiting.take(1) else {
            return false;
        };
        let job = make();
        self.run(move |state| {
            job(state);
            drop(permit);
        });
        true
    }

    /// Gives each take to `develop`, for as long as this exists.
    pub fn feed(self: &Arc<Self>, develop: fn(&mut T, Take)) -> Feed {
        let this = Arc::downgrade(self);
        Feed::new(move |make_take| {
            let Some(this) = this.upgrade() else {
                return Uptake::Ended;
            };
            let make_job = || {
                let take = make_take();
                move |state: &mut T| develop(state, take)
            };
            if this.try_run(make_job) {
                Uptake::Taken
            } else {
                Uptake::Busy
            }
        })
    }
}
