//! The steps by which a server ends: in a shutdown, which the Sentinel leads, or at once when an
//! actor dies.

use std::sync::{Arc, OnceLock};

use super::{
    replicator::ReplicatorMail,
    sentinel::SentinelMail,
    switchboard::Switchboard,
    world_mail::{WorldMail, WorldMailbox},
};
use crate::actors::net::{Batch, Shutdown};
use crate::actors::supervisor::OnPanic;
use crate::events::ServerEvent;
use crate::mail::{Close, Nothing, ToSentinelActor};
use crate::panics::catch;
use crate::reason::{Cause, Reason};

impl Switchboard {
    /// `guard` is dropped when the worlds' last events are on their way, and the node has left its
    /// cluster.
    pub(super) fn stop_worlds(&self, guard: Arc<Batch>) {
        for entry in &self.worlds {
            let mailbox = &entry.handle.mailbox;
            let world_guard = match mailbox {
                WorldMailbox::Actor(_) => guard.clone(),
                // Nobody knows when a host steps its world next, so only its Replicator is waited
                // for.
                WorldMailbox::Host(_) => {
                    entry
                        .replicator
                        .do_send(ReplicatorMail::Stop(Some(guard.clone())));
                    Batch::unwatched()
                }
            };
            mailbox.send(WorldMail::ShutDown(world_guard));
        }
        self.directory.leave(guard);
    }

    /// Closes every connection with this reason. `guard` is dropped when the port is free.
    pub(super) fn stop_nets(&self, reason: &Reason, guard: Arc<Batch>) {
        let why = reason.kill_session();
        for net in self.nets.iter().filter_map(OnceLock::get) {
            let guard = guard.clone();
            net.shutdown.do_send(Shutdown {
                close: Close {
                    code: why.code,
                    text: why.text.clone(),
                },
                done: Box::new(|| drop(guard)),
            });
        }
    }

    /// For an actor without which the server would be half alive.
    pub(crate) fn ends_with(self: &Arc<Self>, actor: &'static str) -> OnPanic {
        let board = self.clone();
        Box::new(move |message| {
            let text = format!("the server has ended, as its {actor} panicked: {message}");
            board.fail(Reason::new(Cause::Panic, text));
        })
    }

    /// Ends the server, unless it has failed already. It counts on no actor, as any may be the dead
    /// one.
    fn fail(&self, reason: Reason) {
        if self.failure.set(reason.clone()).is_err() {
            return;
        }
        // The logger may be what panicked.
        let _ = catch(|| tracing::error!("{reason}"));
        self.stop_nets(&reason, Batch::unwatched());
        self.stop_worlds(Batch::unwatched());
        let stop = ToSentinelActor::Stop(Nothing {});
        self.sentinel.do_send(SentinelMail::Signal(stop));
        self.subscribers.announce(&ServerEvent::Failed(reason));
        self.subscribers.close();
    }
}
