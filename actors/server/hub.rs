//! The Hub actor, which runs one [`Room`], and the threads that hubs are spread over.

use std::{
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, Message};

use super::{depths::CountedMail, stats::metered, switchboard::Switchboard};
use crate::actors::clock::{Alarm, Clock};
use crate::actors::contain;
use crate::actors::net::AfterMail;
use crate::actors::platform::{Platform, Thread};
use crate::hub::HubRules;
use crate::hub::server::Room;
use crate::ids::HubId;
use crate::mail::{Nothing, ToHub, ToHubActor};
use crate::post::Post;
use crate::settings::Settings;

pub(crate) type RulesFactory = Arc<dyn Fn(&str) -> Box<dyn HubRules> + Send + Sync>;

pub(super) enum HubMail {
    Posts(CountedMail<ToHub>),
    Signal(ToHubActor),
}

impl Message for HubMail {
    type Result = ();
}

/// Starts and stops Hub actors for the Sentinel.
pub(super) struct HubStarter {
    pub platform: Arc<dyn Platform>,
    pub settings: Settings,
    pub rules: Option<RulesFactory>,
    /// The first is there from the start, so a hub can always open.
    pub threads: Vec<Thread>,
}

impl HubStarter {
    pub fn open(&mut self, id: HubId, name: String, board: &Arc<Switchboard>) {
        if self.threads.len()
            < super::thread_count(self.settings.world_threads).min(board.hubs.len() + 1)
        {
            self.threads.extend(
                self.platform
                    .thread("hubs")
                    .inspect_err(|error| tracing::warn!(%error))
                    .ok(),
            );
        }
        let (address, unborn) = self.threads[id.0 as usize % self.threads.len()]
            .place
            .address();
        board.hubs.insert(id, address);
        let on_panic = board.ends_with("Hub");
        let (settings, rules, board, clock) = (
            self.settings.clone(),
            self.rules.clone(),
            board.clone(),
            self.platform.clock(),
        );
        unborn.start(on_panic, move || {
            let (mut room, mut posts) = (Room::new(id, name, &settings), Vec::new());
            if let Some(Err(panic)) = rules.map(|make| contain(|| room.adopt_rules(&*make))) {
                room.break_down(panic, None, &mut posts);
            }
            let (interval, due) = (
                Duration::from_secs_f64(settings.hub.flush_interval),
                clock.now(),
            );
            HubActor {
                room,
                board,
                posts,
                clock,
                interval,
                due,
                alarm: Alarm::default(),
                in_flight: false,
                cpu: Duration::ZERO,
                address: None,
            }
        });
    }

    pub fn close(&self, id: HubId, board: &Switchboard) {
        board
            .hubs
            .remove(&id)
            .inspect(|(_, hub)| hub.do_send(HubMail::Signal(ToHubActor::Stop(Nothing {}))));
    }
}

pub(super) struct HubActor {
    room: Room,
    board: Arc<Switchboard>,
    address: Option<actix::WeakAddr<Self>>,
    posts: Vec<Post>,
    clock: Clock,
    interval: Duration,
    due: Duration,
    alarm: Alarm,
    /// A flush is with the NetThread. The next waits for it, and then has only the newest state.
    in_flight: bool,
    cpu: Duration,
}

impl HubActor {
    fn run(&mut self, task: &mut task::Context<'_>) -> Poll<()> {
        let now = self.clock.now();
        if self.due <= now && !self.in_flight {
            self.due = (self.due + self.interval).max(now + self.interval / 2);
            self.flush();
        }
        if !self.in_flight {
            self.alarm.set(self.clock.instant(self.due), task);
        }
        Poll::Pending
    }

    fn flush(&mut self) {
        let flush = metered(&mut self.cpu, || self.room.flush(&mut self.posts));
        let mut stats = self.board.meters.write();
        stats.hub_states += flush.states;
        stats.hub_state_bytes += flush.state_bytes;
        stats.hub_cpu.record(std::mem::take(&mut self.cpu));
        drop(stats);

        if let Some(this) = self
            .address
            .as_ref()
            .and_then(|it| it.upgrade())
            .filter(|_| !flush.packets.is_empty())
        {
            self.in_flight = true;
            self.board.fan_out(flush.packets, move || {
                this.do_send(HubMail::Signal(ToHubActor::FlushSent(Nothing {})))
            });
        }
        self.board.deliver(&mut self.posts);
    }
}

impl Actor for HubActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.address = Some(context.address().downgrade());
        context.spawn(AfterMail(Self::run));
    }
}

impl Handler<HubMail> for HubActor {
    type Result = ();

    fn handle(&mut self, mail: HubMail, context: &mut Context<Self>) {
        let Self { room, posts, .. } = self;
        match mail {
            HubMail::Posts(mail) => metered(&mut self.cpu, || {
                for mail in mail {
                    let arrival = matches!(mail, ToHub::Arrival(_)).then(|| mail.clone());
                    if let Err(panic) = contain(|| room.handle(mail, posts)) {
                        room.break_down(panic, arrival, posts);
                    }
                }
            }),
            HubMail::Signal(ToHubActor::FlushSent(_)) => self.in_flight = false,
            HubMail::Signal(ToHubActor::Stop(_)) => context.terminate(),
        }
        self.board.deliver(&mut self.posts);
    }
}
