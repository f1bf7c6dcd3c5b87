//! Bounds what waits in a mailbox. A sender takes a permit, which is given back when its mail is
//! read or dropped.

use std::sync::Arc;

pub(crate) use tokio::sync::OwnedSemaphorePermit as Permit;
use tokio::sync::Semaphore;

use crate::actors::reply::Reply;
use crate::error::{Error, Result};

/// The closures that may wait for one world or client.
pub(crate) const MAX_JOBS: usize = 1 << 16;

#[derive(Clone)]
pub(crate) struct Quota(Arc<Semaphore>);

impl Quota {
    pub fn new(size: usize) -> Self {
        Self(Arc::new(Semaphore::new(size.min(Semaphore::MAX_PERMITS))))
    }

    /// `None` if less than `amount` is left.
    pub fn take(&self, amount: usize) -> Option<Permit> {
        let amount = u32::try_from(amount).ok()?;
        self.0.clone().try_acquire_many_owned(amount).ok()
    }

    /// Has `send` post `job`, unless too many wait already.
    pub fn post_job<S, T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
        send: impl FnOnce(Box<dyn FnOnce(&mut S) + Send>),
    ) -> Reply<T> {
        let (answer, reply) = Reply::channel();
        let Some(permit) = self.take(1) else {
            let error = Error::Runtime(format!("{MAX_JOBS} closures wait already"));
            answer.finish(Err(error));
            return reply;
        };
        send(Box::new(move |subject| {
            // A job that runs no longer waits.
            drop(permit);
            answer.finish(job(subject));
        }));
        reply
    }
}
