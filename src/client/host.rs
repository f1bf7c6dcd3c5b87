//! A world with the authority that is stepped by its own player: Standalone, or a listen server.
//!
//! The host has no connection, but it has a [`Journey`] like anyone, so it gets the same flow messages in
//! the same order. What the world posts about it is turned round here, and the rest goes on to the server.

use std::{collections::VecDeque, time::Duration};

use uuid::Uuid;

use crate::flow::Journey;
use crate::game::Game;
use crate::hooks::{AnySimulation, Lent, Mode};
use crate::ids::{Owner, PeerId};
#[cfg(feature = "runtime")]
use crate::mail::ToWorld;
use crate::mail::{
    Actions, Decision, Down, SoulRecord, ToConnection, ToSentinel, Up, decision, player_mail,
    uuid_bytes,
};
use crate::post::Post;
use crate::prediction::Sampler;
use crate::roles::NetMode;
use crate::server::{Authority, Setup};
use crate::settings::Settings;
use crate::world::World;

/// A server with a host gives its clients the ids after this.
pub(crate) const HOST: Owner = Owner(1);

/// Who decides in a hosted world.
enum Tenancy {
    /// It was opened here, with its Mode.
    Opened,
    /// It was a server's, and has no Mode while the client dials. If one had taken over before, it is kept here.
    Waiting(Option<Box<dyn Mode>>),
    /// It was a server's, and a Mode of its own has taken over.
    TakenOver,
}

pub(crate) struct Host {
    pub authority: Authority,
    tenancy: Tenancy,
    /// A dedicated server has none.
    journey: Option<Journey>,
    /// Flow messages for the local player.
    pub downs: VecDeque<Down>,
    /// For the server's other actors, if there are any.
    pub outbox: Vec<Post>,
    /// The time of the last picture, in frames. It trails the clock by one, so that it lies between two that have run.
    pub view_time: f64,
}

fn journey(owner: Owner, client: Uuid, authority: &Authority) -> Journey {
    let soul = SoulRecord {
        owner,
        client: uuid_bytes(client),
        ..SoulRecord::default()
    };
    // Nobody waits for a host, so it may take as long to load as it likes.
    Journey::new(soul, PeerId::HOST, Some(authority.world.id), Duration::ZERO)
}

impl Host {
    pub fn open(setup: Setup, client: Uuid, now: Duration) -> Self {
        let mut authority = Authority::new(
            &setup,
            setup.game.make_simulation(),
            setup.game.make_mode(),
            now,
        );
        let (mut journey, mut posts) = (
            (setup.net_mode != NetMode::DedicatedServer).then(|| journey(HOST, client, &authority)),
            Vec::new(),
        );
        if let Some(journey) = &mut journey {
            authority.world.set_local_player(HOST);
            journey.synchronised(None, now, &mut Vec::new());
        }
        authority.begin(setup.level, &mut posts);
        let tenancy = Tenancy::Opened;
        let mut host = Self {
            authority,
            tenancy,
            journey,
            downs: VecDeque::new(),
            outbox: Vec::new(),
            view_time: 0.0,
        };
        host.route(posts, now);
        host
    }

    /// Carries on in what was a client's world, which has the authority by now.
    pub fn adopt(
        world: World,
        simulation: Box<dyn AnySimulation>,
        settings: Settings,
        epoch: u32,
        playing: bool,
        now: Duration,
    ) -> Self {
        let (owner, client) = world
            .souls()
            .next()
            .map(|soul| (soul.owner(), soul.client_id()))
            .unwrap_or_default();
        let mut authority = Authority::around(world, simulation, Box::new(()), settings, now);
        authority.adopt_host(owner, epoch, playing);
        let mut journey = journey(owner, client, &authority);
        journey.adopt(&authority.status(), epoch);
        let view_time = authority.world.frame() as f64 - 1.0;
        let tenancy = Tenancy::Waiting(None);
        Self {
            authority,
            tenancy,
            journey: Some(journey),
            downs: VecDeque::new(),
            outbox: Vec::new(),
            view_time,
        }
    }

    pub fn is_adopted(&self) -> bool {
        !matches!(self.tenancy, Tenancy::Opened)
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.tenancy, Tenancy::Waiting(_))
    }

    /// Sets an adopted world's Mode aside.
    pub fn wait(&mut self) {
        if let Tenancy::TakenOver = self.tenancy {
            self.tenancy = Tenancy::Waiting(Some(std::mem::replace(
                &mut self.authority.mode,
                Box::new(()),
            )));
        }
    }

    /// Gives an adopted world its Mode, and prepares that if it is new.
    pub fn take_over(&mut self, game: &Game) {
        let Tenancy::Waiting(set_aside) = &mut self.tenancy else {
            return;
        };
        let set_aside = set_aside.take();
        self.tenancy = Tenancy::TakenOver;
        match set_aside {
            Some(mode) => self.authority.mode = mode,
            None => {
                self.authority.mode = game.make_mode();
                self.authority
                    .call("on_take_over", |mode, world| mode.on_take_over(world));
            }
        }
    }

    /// Closes the world at once.
    #[cfg(feature = "runtime")]
    pub fn close(&mut self, reason: crate::reason::Reason, now: Duration) {
        let mut posts = Vec::new();
        self.authority.close(reason, &mut posts);
        self.route(posts, now);
    }

    /// Mail from the server's other actors.
    #[cfg(feature = "runtime")]
    pub fn handle(&mut self, mail: ToWorld, now: Duration) {
        let mut posts = Vec::new();
        self.authority.handle(mail, &mut posts);
        self.route(posts, now);
    }

    /// What a remote client would send.
    pub fn send(&mut self, message: Up, now: Duration) {
        let (Some(journey), mut posts) = (&mut self.journey, Vec::new()) else {
            return;
        };
        if let Up::Packet(packet) = message {
            journey.tell_world(
                player_mail::What::Actions(Actions {
                    events: packet.events,
                    ..Actions::default()
                }),
                &mut posts,
            );
        } else if let Err(reason) = journey.on_client(message, None, now, &mut posts) {
            self.downs
                .push_back(Down::KillSession(reason.kill_session()));
        }
        self.route(posts, now);
    }

    /// Runs the frames that are due, with no lead: each takes the input of this very update.
    pub fn update(&mut self, now: Duration, sampler: &mut Sampler, lent: &mut Lent<'_>) -> u32 {
        let due = self.authority.due(now);
        let Some(player) = self.journey.as_ref().map(Journey::owner) else {
            for _ in 0..due {
                self.run_frame(now, lent);
            }
            return due;
        };

        // What has moved since the last update, the game has moved from its own loop.
        let world = &mut self.authority.world;
        let origins = world.store.take_origins().into_iter();
        let pushes: Vec<_> = origins
            .filter_map(|origin| Some((origin, world.entity(origin.entity)?.pose())))
            .collect();
        for _ in 0..due {
            let world = &self.authority.world;
            self.authority
                .give_input(player, sampler.take(world.schema(), world.frame() + 1));
            self.run_frame(now, lent);
            let origins = self.authority.world.store.take_origins();
            let world = &mut self.authority.world;
            world
                .strides
                .on_frame(&mut world.store, world.frame, origins);
        }

        let frame = self.authority.world.frame() as f64;
        let share = (self.authority.clock.frames_at(now.as_secs_f64()) - frame).clamp(0.0, 1.0);
        let (last_update, this_update) = (self.view_time + 1.0, frame + share);
        let world = &mut self.authority.world;
        if due > 0 {
            world.strides.resample_pushes(
                &world.store,
                &pushes,
                ((frame - last_update) / (this_update - last_update)) as f32,
            );
        }
        world.strides.draw(&mut world.store, share as f32);
        self.view_time = this_update - 1.0;
        due
    }

    fn run_frame(&mut self, now: Duration, lent: &mut Lent<'_>) {
        let mut posts = Vec::new();
        self.authority.run_frame(lent, &mut posts);
        self.route(posts, now);
    }

    fn route(&mut self, posts: Vec<Post>, now: Duration) {
        let mut posts = VecDeque::from(posts);
        while let Some(post) = posts.pop_front() {
            let mut more = Vec::new();
            match (post, &mut self.journey) {
                (Post::World(_, mail), _) => self.authority.handle(mail, &mut more),
                (Post::Connection(PeerId::HOST, ToConnection::Send(message)), _) => {
                    self.downs.extend(message.body)
                }
                (Post::Connection(PeerId::HOST, _), _) => {}
                (
                    Post::Sentinel(ToSentinel::Decision(Decision {
                        owner,
                        epoch,
                        what: Some(what),
                        ..
                    })),
                    Some(journey),
                ) if owner == journey.owner() => match what {
                    decision::What::Kick(why) => self.downs.push_back(Down::KillSession(why)),
                    what => journey.on_decision(epoch, what, &mut more),
                },
                (post, journey) => {
                    match (&post, journey) {
                        (Post::Sentinel(ToSentinel::WorldStatus(status)), Some(journey)) => {
                            journey.follow(status, now, &mut more)
                        }
                        (Post::Sentinel(ToSentinel::WorldClosed(closed)), _) => {
                            self.downs.push_back(Down::KillWorld(closed.why.clone()))
                        }
                        _ => {}
                    }
                    self.outbox.push(post);
                }
            }
            posts.extend(more);
        }
    }
}
