//! Clients with no loop of their own: a World actor steps each, and they share one thread.

use std::{
    fmt,
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler};

use super::Client;
use crate::actors::clock::Alarm;
use crate::actors::net::{AfterMail, Mail};
use crate::actors::platform::{Os, Platform, Thread};
use crate::actors::quota::{MAX_JOBS, Quota};
use crate::actors::reply::Reply;
use crate::client::ClientBuilder;
use crate::error::Result;
use crate::flow::{BareWord, Target};
use crate::panics::contain;
use crate::schema::Input;

/// What an update comes after its frame by, so that rounding never makes it come before.
const MARGIN: Duration = Duration::from_micros(200);

type Job = Box<dyn FnOnce(&mut Client) + Send>;

/// What a [`HeadlessClient`] asks of its actor.
enum Order {
    Run(Job),
    Stop,
}

/// A thread for clients that draw nothing, such as bots. A thousand can share one.
pub struct Headless {
    /// The machine that its clients run on.
    platform: Arc<dyn Platform>,
    /// The thread, which each of its clients keeps running too.
    thread: Arc<Thread>,
}

impl Headless {
    /// Starts the thread. It ends when this and all its clients are dropped.
    pub fn new() -> Result<Self> {
        let platform = Os::platform();
        Ok(Self {
            thread: Arc::new(platform.thread("headless")?),
            platform,
        })
    }

    /// Starts a client that joins `url`. Once a frame, `drive` reads its events and its world, and
    /// gives its input.
    pub fn connect<T: Input>(
        &self,
        client: ClientBuilder,
        url: &str,
        mut drive: impl FnMut(&mut Client) -> T + Send + 'static,
    ) -> Result<HeadlessClient> {
        Target::parse(url, BareWord::Host)?;
        client.check()?;
        let (actor, unborn) = self.thread.place.address();
        let url = url.to_owned();
        let platform = self.platform.clone();
        let place = self.thread.place.clone();
        let on_panic =
            |message| tracing::error!(message, "a headless client has panicked, and has left");
        unborn.start(Box::new(on_panic), move || {
            let mut client = client
                .build_on(platform, Some(place))
                .expect("the options have been checked");
            client
                .connect_to_server(&url)
                .expect("the URL has been checked");
            let update = Box::new(move |client: &mut Client| {
                let input = drive(client);
                client.update(&input)
            });
            HeadlessActor {
                client,
                update,
                due: Duration::ZERO,
                alarm: Alarm::default(),
            }
        });
        Ok(HeadlessClient {
            actor,
            jobs: Quota::new(MAX_JOBS),
            _thread: self.thread.clone(),
        })
    }
}

/// A client on a [`Headless`] thread. Dropping it makes the client leave.
pub struct HeadlessClient {
    /// The actor that owns the client and steps it.
    actor: Addr<HeadlessActor>,
    /// Bounds the closures that wait for the actor.
    jobs: Quota,
    /// Keeps the thread running. The last holder waits for it to end.
    _thread: Arc<Thread>,
}

impl HeadlessClient {
    /// Runs a closure on the client, between two updates. The reply is an error if 65,536 are
    /// waiting already.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Client) -> Result<T> + Send + 'static,
    ) -> Reply<T> {
        self.jobs
            .post_job(job, |job| self.actor.do_send(Mail(Order::Run(job))))
    }
}

impl Drop for HeadlessClient {
    fn drop(&mut self) {
        self.actor.do_send(Mail(Order::Stop));
    }
}

/// The World actor of a headless client.
struct HeadlessActor {
    /// The client that it steps.
    client: Client,
    /// Asks the game for an input, and updates the client with it.
    update: Box<dyn FnMut(&mut Client) -> Result>,
    /// When the next update is due, on the client's clock.
    due: Duration,
    /// Wakes the actor for that update.
    alarm: Alarm,
}

impl HeadlessActor {
    fn run(&mut self, task: &mut task::Context<'_>) -> Poll<()> {
        if self.due <= self.client.clock.now() {
            match contain(|| (self.update)(&mut self.client)) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!(%error, "a headless client's update failed"),
                // It has panicked.
                Err(_) => return Poll::Ready(()),
            }
            self.due = self.client.driver.session.next_frame() + MARGIN;
        }
        self.alarm.set(self.client.clock.instant(self.due), task);
        Poll::Pending
    }
}

impl Actor for HeadlessActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(AfterMail(Self::run));
    }
}

impl Handler<Mail<Order>> for HeadlessActor {
    type Result = ();

    fn handle(&mut self, Mail(order): Mail<Order>, context: &mut Context<Self>) {
        match order {
            Order::Run(job) => {
                if contain(|| job(&mut self.client)).is_err() {
                    context.stop();
                }
            }
            Order::Stop => context.stop(),
        }
    }
}

impl fmt::Debug for Headless {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Headless").finish_non_exhaustive()
    }
}

impl fmt::Debug for HeadlessClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeadlessClient").finish_non_exhaustive()
    }
}
