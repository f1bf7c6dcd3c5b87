//! The server's Sentinel: runs the [`Roster`], asks the admission hook, and leads the shutdown.

use std::{pin::Pin, sync::Arc, time::Duration};

use actix::{
    Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture,
};
use tokio::{task::spawn_local, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{depths::CountedMail, hub::HubStarter, switchboard::Switchboard};
use crate::actors::clock::Clock;
use crate::actors::net::Batch;
use crate::actors::platform::Place;
use crate::actors::quota::Quota;
use crate::actors::reply::{Answer, Reply};
use crate::cluster::HEARTBEAT;
use crate::error::Result;
use crate::events::JoinState;
use crate::flow::{Applicant, Roster};
use crate::mail::{AdmissionVerdict, Admit, OpenHub, ToDirectory, ToSentinel};
use crate::post::Post;
use crate::reason::Reason;

/// How often deadlines are looked at.
const TICK: Duration = Duration::from_millis(100);
/// How long a shutdown waits for the worlds' last events.
const LAST_EVENTS: Duration = Duration::from_secs(2);

pub(crate) type AdmissionHook =
    Arc<dyn Fn(Applicant) -> Pin<Box<dyn Future<Output = Result<Option<String>>>>> + Send + Sync>;

pub(super) enum SentinelMail {
    Posts(CountedMail<ToSentinel>),
    Admit(Box<Admit>),
    #[cfg(feature = "inspector")]
    Ping(Answer<()>),
    Drain(Duration, Answer<()>),
    Survey(Answer<Vec<crate::actors::server::ConnectionStats>>),
    ShutDown(Answer<()>),
    /// Another actor has died, and the server with it.
    Stop,
}

impl Message for SentinelMail {
    type Result = ();
}

/// The admission hook, with a thread to itself.
pub(super) struct Admission {
    pub hook: AdmissionHook,
    pub place: Place,
    pub patience: Duration,
    /// Calls pile up behind a hook that blocks its thread.
    pub calls: Quota,
}

pub(super) struct Sentinel {
    roster: Roster,
    board: Arc<Switchboard>,
    clock: Clock,
    admission_hook: Option<Admission>,
    hubs: HubStarter,
    posts: Vec<Post>,
    /// Who waits for the shutdown. Once there is one, nobody is admitted.
    waiting: Vec<Answer<()>>,
    /// Who waits for the last player to leave, and until when.
    drains: Vec<(Duration, Answer<()>)>,
    next_census: Duration,
}

impl Sentinel {
    pub fn new(
        roster: Roster,
        board: Arc<Switchboard>,
        clock: Clock,
        admission_hook: Option<Admission>,
        hubs: HubStarter,
    ) -> Self {
        Self {
            roster,
            board,
            clock,
            admission_hook,
            hubs,
            posts: Vec::new(),
            waiting: Vec::new(),
            drains: Vec::new(),
            next_census: Duration::ZERO,
        }
    }

    fn tick(&mut self, context: &mut Context<Self>) {
        let now = self.clock.now();
        self.roster.tick(now, &mut self.posts);
        if self.next_census <= now {
            self.next_census = now + HEARTBEAT;
            self.posts
                .push(Post::Directory(ToDirectory::Census(self.roster.census())));
        }
        self.drains
            .extract_if(.., |(deadline, _)| {
                *deadline <= now || self.roster.is_empty()
            })
            .for_each(|(_, answer)| answer.send(()));
        self.deliver();
        self.count();
        context.run_later(TICK, Self::tick);
    }

    fn deliver(&mut self) {
        self.posts.retain_mut(|post| {
            match post {
                Post::OpenHub(OpenHub { hub, name }) => {
                    self.hubs.open(*hub, std::mem::take(name), &self.board)
                }
                Post::CloseHub(id) => self.hubs.close(*id, &self.board),
                _ => return true,
            }
            false
        });
        self.board.deliver(&mut self.posts);
    }

    fn count(&self) {
        let playing = self
            .roster
            .states()
            .filter(|&state| state == JoinState::Playing)
            .count();
        let hubs = (
            self.roster.hubs.list().len(),
            self.roster.hubs.list().map(|(_, members)| members).sum(),
        );
        let mut stats = self.board.meters.write();
        (stats.hubs, stats.hub_members) = hubs;
        stats.mailboxes = self.board.meters.depths.take_peaks();
        (stats.connections, stats.playing, stats.dropped) =
            (self.roster.states().count(), playing, self.roster.dropped());
    }

    fn admit(&mut self, admit: Admit) {
        let peer = admit.peer;
        let applicant = Applicant::of(admit);
        let permit = self
            .admission_hook
            .as_ref()
            .and_then(|admission_hook| admission_hook.calls.take(1));
        let (
            Some(Admission {
                hook,
                place,
                patience,
                ..
            }),
            Some(permit),
        ) = (&self.admission_hook, permit)
        else {
            let refusal = self
                .admission_hook
                .as_ref()
                .map(|_| "the server's admission hook is too far behind".into());
            let admission = AdmissionVerdict {
                peer,
                identity: None,
                refusal,
            };
            return self.roster.handle(
                ToSentinel::Admission(admission),
                self.clock.now(),
                &mut self.posts,
            );
        };
        let (hook, patience, board) = (hook.clone(), *patience, self.board.clone());
        let ask = move || async move {
            let _permit = permit;
            // In a task of its own, which contains a panic.
            let answer = AbortOnDropHandle::new(spawn_local(async move { hook(applicant).await }));
            let (identity, refusal) = match timeout(patience, answer).await {
                Ok(Ok(Ok(identity))) => (identity, None),
                Ok(Ok(Err(error))) => (None, Some(error.to_string())),
                Ok(Err(_)) => (None, Some("the server's admission hook panicked".into())),
                // The Roster has given up on this peer by now.
                Err(_) => return,
            };
            board.deliver(&mut vec![Post::Sentinel(ToSentinel::Admission(
                AdmissionVerdict {
                    peer,
                    identity,
                    refusal,
                },
            ))]);
        };
        place.run(move || drop(spawn_local(ask())));
    }

    /// Worlds first, so that their last events are ahead of the reason; then the clients; then the socket.
    fn shut_down(&mut self, context: &mut Context<Self>) {
        let (answer, flushed) = Reply::channel();
        self.board
            .stop_worlds(Batch::new(Box::new(move || answer.send(()))));
        let steps = timeout(LAST_EVENTS, flushed)
            .into_actor(self)
            .then(|_, this, _| {
                this.roster.shut_down(&mut this.posts);
                this.deliver();
                let (answer, closed) = Reply::channel();
                this.board.stop_nets(
                    &Reason::shutdown(),
                    Batch::new(Box::new(move || answer.send(()))),
                );
                closed.into_actor(this)
            });
        context.spawn(steps.map(|_, this, context| {
            this.count();
            this.board.subscribers.close();
            this.waiting.drain(..).for_each(|answer| answer.send(()));
            context.stop();
        }));
    }
}

impl Actor for Sentinel {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.tick(context);
    }
}

impl Handler<SentinelMail> for Sentinel {
    type Result = ();

    fn handle(&mut self, mail: SentinelMail, context: &mut Context<Self>) {
        match mail {
            SentinelMail::Posts(posts) => {
                let worlds = self.roster.world_count();
                posts
                    .into_iter()
                    .for_each(|mail| self.roster.handle(mail, self.clock.now(), &mut self.posts));
                // A world that the game has opened gets its lease at the next tick.
                if self.roster.world_count() > worlds {
                    self.next_census = Duration::ZERO;
                }
            }
            SentinelMail::Admit(admit) if self.waiting.is_empty() => self.admit(*admit),
            SentinelMail::Admit(..) => {}
            SentinelMail::Drain(deadline, answer) => {
                (self.roster.is_draining, self.next_census) = (true, Duration::ZERO);
                self.drains
                    .push((self.clock.now().saturating_add(deadline), answer));
            }
            #[cfg(feature = "inspector")]
            SentinelMail::Ping(answer) if self.waiting.is_empty() => answer.send(()),
            #[cfg(feature = "inspector")]
            SentinelMail::Ping(_) => {}
            SentinelMail::Survey(answer) => {
                super::connections::survey(&self.board, self.roster.standings(), answer)
            }
            SentinelMail::Stop => context.stop(),
            SentinelMail::ShutDown(answer) => {
                self.waiting.push(answer);
                if self.waiting.len() == 1 {
                    self.shut_down(context);
                }
            }
        }
        self.deliver();
    }
}
