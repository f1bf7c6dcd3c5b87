//! An answer from another thread, in a blocking and an async form.

use std::{
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
};

use tokio::sync::oneshot;

use crate::error::{Error, Result};

/// An answer that is on its way. Await it on any executor, or [`wait`](Self::wait) for it.
///
/// Dropping it cancels nothing. It is an error if whoever should answer has stopped.
#[derive(Debug)]
pub struct Reply<T>(oneshot::Receiver<Result<T>>);

/// The other end of a [`Reply`], which nobody may be waiting for any more.
pub(crate) struct Answer<T>(oneshot::Sender<Result<T>>);

impl<T> Answer<T> {
    pub fn finish(self, result: Result<T>) {
        let _ = self.0.send(result);
    }

    pub fn send(self, value: T) {
        self.finish(Ok(value));
    }
}

impl<T> Reply<T> {
    pub(crate) fn channel() -> (Answer<T>, Self) {
        let (answer, reply) = oneshot::channel();
        (Answer(answer), Self(reply))
    }

    /// Blocks this thread until the answer is there. Do not call it from a hook, or in a `Sim`.
    pub fn wait(self) -> Result<T> {
        block_on(self)
    }

    /// The answer, if it is there. It can be taken once.
    pub fn try_take(&mut self) -> Option<Result<T>> {
        match self.0.try_recv() {
            Err(oneshot::error::TryRecvError::Empty) => None,
            Err(oneshot::error::TryRecvError::Closed) => Some(Err(stopped())),
            Ok(answer) => Some(answer),
        }
    }
}

impl<T> Future for Reply<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0)
            .poll(task)
            .map(|answer| answer.unwrap_or_else(|_| Err(stopped())))
    }
}

fn stopped() -> Error {
    Error::Runtime("there is no answer: the world or the client has stopped".into())
}

/// Unlike tokio's blocking calls, this does not panic when it is called from a task.
pub(super) fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    // A task that has used up its budget would otherwise be told "pending" for ever.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
