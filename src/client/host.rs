//! A world with the authority that is stepped by its own player: Standalone, or a listen server.
//!
//! The host has no connection, but it has a [`Journey`] like anyone, so it gets the same flow
//! messages in the same order. What the world posts about it is turned round here, and the rest
//! goes on to the server.

use std::{collections::VecDeque, time::Duration};

use uuid::Uuid;

use crate::fade::Fading;
use crate::flow::Journey;
use crate::game::Game;
use crate::hooks::{AnySimulation, Lent, Mode};
use crate::ids::{Owner, PeerId};
#[cfg(feature = "runtime")]
use crate::mail::ToWorld;
use crate::mail::{
    Actions, Decision, Down, LineMail, SoulRecord, ToConnection, ToSentinel, Up, decision,
    player_mail, uuid_bytes,
};
use crate::post::Post;
use crate::prediction::Sampler;
#[cfg(feature = "runtime")]
use crate::reason::Reason;
use crate::roles::NetMode;
use crate::server::{Authority, Setup};
use crate::settings::Settings;
use crate::world::{Soul, World};

/// A server with a host gives its clients the ids after this.
pub(crate) const HOST: Owner = Owner(1);

/// Who decides in a hosted world.
enum Control {
    /// It was opened here, with its Mode.
    Opened,
    /// It was a server's, and has no Mode while the client dials. If one had taken over before, it
    /// is kept here.
    Waiting(Option<Box<dyn Mode>>),
    /// It was a server's, and a Mode of its own has taken over.
    TakenOver,
}

pub(crate) struct Host {
    /// The world, with its game code and its clock.
    pub authority: Authority,
    /// Who decides in the world.
    control: Control,
    /// The local player's way into the world. A dedicated server has none.
    journey: Option<Journey>,
    /// The flow messages for the local player, which the session reads before and after an update's
    /// frames. A [`Listener`](super::Listener) adds the one that says its server has stopped.
    pub downs: VecDeque<Down>,
    /// The posts for the server's other actors. A [`Listener`](super::Listener) takes them after
    /// each update, and in Standalone they are dropped.
    pub outbox: Vec<Post>,
    /// The time of the last picture, in frames. It trails the clock by one, so that it lies between
    /// two that have run.
    pub view_time: f64,
}

/// The Journey of the local player.
fn host_journey(owner: Owner, client: Uuid, authority: &Authority) -> Journey {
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
        let mut journey = None;
        if setup.net_mode != NetMode::DedicatedServer {
            let journey = journey.insert(host_journey(HOST, client, &authority));
            authority.world.set_local_player(HOST);
            // A host has no clock to synchronise.
            journey.synchronised(None, now, &mut Vec::new());
        }
        let mut posts = Vec::new();
        let view_time = authority.world.frame() as f64 - 1.0;
        authority.open(setup, &mut posts);
        let mut host = Self {
            authority,
            control: Control::Opened,
            journey,
            downs: VecDeque::new(),
            outbox: Vec::new(),
            view_time,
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
        // A client's world has no Soul but its own.
        let soul = world.souls().next();
        let owner = soul.map(Soul::owner).unwrap_or_default();
        let client = soul.map(Soul::client_id).unwrap_or_default();
        let mut authority = Authority::around(world, simulation, Box::new(()), settings, now);
        authority.adopt_host(owner, epoch, playing);
        let mut journey = host_journey(owner, client, &authority);
        journey.adopt(&authority.status(), epoch);
        let view_time = authority.world.frame() as f64 - 1.0;
        let mut posts = Vec::new();
        authority.flush_lines(&mut posts);
        let mut host = Self {
            authority,
            control: Control::Waiting(None),
            journey: Some(journey),
            downs: VecDeque::new(),
            outbox: Vec::new(),
            view_time,
        };
        host.route(posts, now);
        host
    }

    /// Whether the world was a server's before.
    pub fn is_adopted(&self) -> bool {
        !matches!(self.control, Control::Opened)
    }

    /// Whether it is an adopted world that has no Mode at present.
    pub fn is_waiting(&self) -> bool {
        matches!(self.control, Control::Waiting(_))
    }

    /// Sets an adopted world's Mode aside.
    pub fn wait(&mut self) {
        if let Control::TakenOver = self.control {
            let mode = std::mem::replace(&mut self.authority.mode, Box::new(()));
            self.control = Control::Waiting(Some(mode));
        }
    }

    /// Gives an adopted world its Mode, and prepares that if it is new.
    pub fn take_over(&mut self, game: &Game) {
        let Control::Waiting(set_aside) = &mut self.control else {
            return;
        };
        let set_aside = set_aside.take();
        self.control = Control::TakenOver;
        match set_aside {
            Some(mode) => self.authority.mode = mode,
            None => {
                self.authority.mode = game.make_mode();
                self.authority
                    .call("on_take_over", |mode, world| mode.on_take_over(world));
            }
        }
    }

    /// What a remote client would send.
    pub fn send(&mut self, message: Up, now: Duration) {
        let Some(journey) = &mut self.journey else {
            return;
        };
        let mut posts = Vec::new();
        match message {
            Up::Packet(packet) => {
                let actions = Actions {
                    events: packet.events,
                    ..Actions::default()
                };
                journey.tell_world(player_mail::What::Actions(actions), &mut posts);
            }
            Up::Durable(_) | Up::DurableAck(_) | Up::Transfer(_) => {
                let line = LineMail {
                    peer: PeerId::HOST,
                    message: message.into(),
                };
                journey.tell_world(player_mail::What::Line(line), &mut posts);
            }
            message => {
                if let Err(reason) = journey.on_client(message, None, now, &mut posts) {
                    self.downs
                        .push_back(Down::KillSession(reason.kill_session()));
                }
            }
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
        // What it has written there shows at once.
        for entity in world.store.take_former_values().into_keys() {
            world.store.set_blend(entity, None);
        }
        let origins = world.store.take_origins().into_iter();
        let pushes: Vec<_> = origins
            .filter_map(|origin| Some((origin, world.entity(origin.entity)?.linked_pose())))
            .collect();
        for _ in 0..due {
            let world = &self.authority.world;
            let input = sampler.take(world.schema(), world.frame() + 1);
            self.authority.give_input(player, input);
            self.run_frame(now, lent);
            let world = &mut self.authority.world;
            let origins = world.store.take_origins();
            world
                .strides
                .on_frame(&mut world.store, world.frame, origins);
        }

        // The picture is as far across the last frame as the clock is towards the next.
        let frame = self.authority.world.frame() as f64;
        let share = (self.authority.clock.frames_at(now.as_secs_f64()) - frame).clamp(0.0, 1.0);
        let last_update = self.view_time + 1.0;
        let this_update = frame + share;
        let seconds =
            (this_update - last_update).max(0.0) * self.authority.world.rates.frame_time();
        let fading = Fading::new(&self.authority.settings.client, seconds);
        let world = &mut self.authority.world;
        if due > 0 {
            // Where the last frame's time lies between the two updates.
            let frame_share = (frame - last_update) / (this_update - last_update);
            world
                .strides
                .resample_pushes(&world.store, &pushes, frame_share as f32);
        }
        world.strides.draw(&mut world.store, share as f32);
        let tick = world.rates.tick() as f32;
        world
            .store
            .draw_seams(fading, |entity| world.strides.way(entity) * tick);
        self.view_time = this_update - 1.0;
        due
    }

    /// The world's time as of the last update, which lies between two frames.
    pub fn clock(&self) -> Duration {
        let world = &self.authority.world;
        let drawn = (self.view_time + 1.0).max(0.0) * world.rates.frame_time();
        world.clock().max(Duration::from_secs_f64(drawn))
    }

    fn run_frame(&mut self, now: Duration, lent: &mut Lent<'_>) {
        let mut posts = Vec::new();
        self.authority.run_frame(lent, &mut posts);
        self.route(posts, now);
    }

    /// Delivers posts, and those that they give rise to, until none is left.
    fn route(&mut self, posts: Vec<Post>, now: Duration) {
        let mut posts = VecDeque::from(posts);
        while let Some(post) = posts.pop_front() {
            let mut more = Vec::new();
            self.route_one(post, now, &mut more);
            posts.extend(more);
        }
    }

    /// Does for the local player what the Sentinel and a Connection do for a remote one.
    fn route_one(&mut self, post: Post, now: Duration, out: &mut Vec<Post>) {
        let player = self.journey.as_ref().map(Journey::owner);
        match post {
            Post::World(_, mail) => self.authority.handle(mail, out),
            Post::Connection(PeerId::HOST, mail) => {
                if let ToConnection::Send(message) = mail
                    && let Some(body) = message.body
                {
                    self.downs.push_back(body);
                }
            }
            Post::Sentinel(ToSentinel::Decision(Decision {
                owner,
                epoch,
                what: Some(what),
                ..
            })) if Some(owner) == player => {
                if let decision::What::Kick(why) = what {
                    self.downs.push_back(Down::KillSession(why));
                } else if let Some(journey) = &mut self.journey {
                    journey.on_decision(epoch, what, out);
                }
            }
            // The next two concern the local player and the server alike.
            Post::Sentinel(ToSentinel::WorldStatus(ref status)) => {
                if let Some(journey) = &mut self.journey {
                    journey.follow(status, now, out);
                }
                self.outbox.push(post);
            }
            Post::Sentinel(ToSentinel::WorldClosed(ref closed)) => {
                self.downs.push_back(Down::KillWorld(closed.why.clone()));
                self.outbox.push(post);
            }
            _ => self.outbox.push(post),
        }
    }
}

/// What a [`Listener`](super::Listener) brings from the server.
#[cfg(feature = "runtime")]
impl Host {
    /// Closes the world at once.
    pub fn close(&mut self, reason: Reason, now: Duration) {
        let mut posts = Vec::new();
        self.authority.close(reason, &mut posts);
        self.route(posts, now);
    }

    /// Mail from the server's other actors.
    pub fn handle(&mut self, mail: ToWorld, now: Duration) {
        let mut posts = Vec::new();
        self.authority.handle(mail, &mut posts);
        self.route(posts, now);
    }
}
