//! Runs an actor so that its death is noticed. Left to itself, a task that panics just ends.

use std::{future::poll_fn, task::Poll};

use actix::{Actor, Context};

use crate::panics::catch;

/// Is given the message of a panic.
pub(crate) type OnPanic = Box<dyn FnOnce(String) + Send>;

/// Starts a task on this thread.
pub(crate) fn spawn(
    task: impl Future<Output = ()> + 'static,
    on_panic: OnPanic,
) -> tokio::task::JoinHandle<()> {
    let mut task = Box::pin(task);
    tokio::task::spawn_local(async move {
        let outcome = poll_fn(|context| match catch(|| task.as_mut().poll(context)) {
            Ok(progress) => progress.map(Ok),
            Err(message) => Poll::Ready(Err(message)),
        });
        if let Err(message) = outcome.await {
            on_panic(message);
            // Dropping an actor runs more of its code, on state that may be broken.
            let _ = catch(|| drop(task));
        }
    })
}

/// Starts an actor on this thread.
pub(crate) fn start<A: Actor<Context = Context<A>>>(
    context: Context<A>,
    actor: A,
    on_panic: OnPanic,
) {
    spawn(context.into_future(actor), on_panic);
}
