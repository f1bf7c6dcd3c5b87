//! The actor that runs one world's [`Replicator`].

use std::{sync::Arc, time::Duration};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, Message};

use super::{depths::CountedMail, stats::metered, switchboard::Switchboard};
use crate::actors::net::Batch;
#[cfg(feature = "inspector")]
use crate::actors::reply::Answer;
use crate::growth::relax;
#[cfg(feature = "inspector")]
use crate::ids::Owner;
use crate::mail::{Changes, Feedback, Nothing, ToReplicator, ToReplicatorActor};
use crate::post::Post;
#[cfg(feature = "inspector")]
use crate::replication::server::Sight;
use crate::replication::server::{Output, Replicator};

/// Feedback waits for the next round, unless there is this much of it.
const MAX_FEEDBACK: usize = 1 << 13;

pub(super) enum ReplicatorMail {
    Posts(CountedMail<ToReplicator>),
    #[cfg(feature = "inspector")]
    Sight(Owner, Answer<Option<Sight>>),
    Signal(ToReplicatorActor),
    /// A shutdown waits for as long as this is held.
    Stop(Option<Arc<Batch>>),
}

impl Message for ReplicatorMail {
    type Result = ();
}

pub(super) struct ReplicatorActor {
    replicator: Replicator,
    board: Arc<Switchboard>,
    feedback: Vec<Feedback>,
    posts: Vec<Post>,
    /// The CPU time that has gone into the present round.
    cpu: Duration,
}

impl ReplicatorActor {
    pub fn new(replicator: Replicator, board: Arc<Switchboard>) -> Self {
        Self {
            replicator,
            board,
            feedback: Vec::new(),
            posts: Vec::new(),
            cpu: Duration::ZERO,
        }
    }

    fn work(
        &mut self,
        context: &mut Context<Self>,
        work: impl FnOnce(&mut Replicator, &mut Vec<Post>) -> Output,
    ) {
        let output = metered(&mut self.cpu, || {
            let count = self.feedback.len();
            for feedback in self.feedback.drain(..) {
                self.replicator.on_feedback(feedback);
            }
            relax(&mut self.feedback, count);
            work(&mut self.replicator, &mut self.posts)
        });
        self.cpu += super::workers::BORROWED.take();
        if let Some(staleness) = output.staleness {
            let mut stats = self.board.meters.write();
            stats.pose_updates += output.pose_updates;
            stats.pose_bytes += output.pose_bytes;
            stats
                .tier_bytes
                .iter_mut()
                .zip(output.tier_bytes)
                .for_each(|(total, bytes)| *total += bytes);
            output
                .type_bytes
                .into_iter()
                .for_each(|(name, bytes)| *stats.type_bytes.entry(name).or_default() += bytes);
            stats.staleness.record(staleness);
            stats.replication_cpu.record(std::mem::take(&mut self.cpu));
        }
        if !output.packets.is_empty() {
            let this = output.is_round.then(|| context.address());
            self.board.fan_out(output.packets, move || {
                this.into_iter().for_each(|this| {
                    this.do_send(ReplicatorMail::Signal(ToReplicatorActor::RoundSent(
                        Nothing {},
                    )))
                })
            });
        }
        self.board.deliver(&mut self.posts);
    }

    fn on_changes(&mut self, changes: Changes, context: &mut Context<Self>) {
        self.work(context, |replicator, out| {
            replicator.on_changes(changes, out)
        });
    }
}

impl Actor for ReplicatorActor {
    type Context = Context<Self>;
}

impl Handler<ReplicatorMail> for ReplicatorActor {
    type Result = ();

    fn handle(&mut self, mail: ReplicatorMail, context: &mut Context<Self>) {
        match mail {
            ReplicatorMail::Posts(posts) => {
                for mail in posts {
                    match mail {
                        ToReplicator::Changes(changes) => self.on_changes(changes, context),
                        ToReplicator::Feedback(feedback) => self.feedback.push(feedback),
                        ToReplicator::Receipt(receipt) => {
                            self.board.deliver(&mut vec![receipt.returned()])
                        }
                    }
                }
                if self.feedback.len() > MAX_FEEDBACK {
                    self.work(context, |_, _| Output::default());
                }
            }
            #[cfg(feature = "inspector")]
            ReplicatorMail::Sight(player, answer) => answer.send(self.replicator.sight(player)),
            ReplicatorMail::Signal(ToReplicatorActor::Captured(nanos)) => {
                self.cpu += Duration::from_nanos(nanos)
            }
            ReplicatorMail::Signal(ToReplicatorActor::RoundSent(_)) => {
                self.work(context, Replicator::on_round_sent)
            }
            ReplicatorMail::Stop(_guard) => context.stop(),
        }
    }
}
