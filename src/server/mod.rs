//! A world with the authority, and the game code that runs in it: the rules of the World actor.
//!
//! A frame, in order: advance the number, apply inputs, *begin server frame*, step, the Mode's own logic,
//! *end server frame*. Mail and orders are dealt with between frames.

mod bodies;
mod levels;
mod players;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use crate::error::{Error, Result};
use crate::game::Game;
use crate::hooks::{AnySimulation, Hook, Lent, Mode};
use crate::ids::{GuidPrefix, Owner, WorldId};
use crate::level::{Level, LevelLoader};
use crate::mail::{
    Changes, Departure, ToReplicator, ToSentinel, ToWorld, Value, WorldClosed, WorldMessage,
    decision,
};
use crate::message::Message;
use crate::pose_format::Format;
use crate::post::Post;
use crate::reason::{Cause, Reason};
use crate::roles::NetMode;
use crate::schema::Kind;
use crate::settings::Settings;
use crate::time::{FrameClock, Round};
use crate::world::{Order, World};
use players::Player;

/// All that a world is opened with.
pub(crate) struct Setup {
    pub id: WorldId,
    pub guid_prefix: GuidPrefix,
    pub name: String,
    pub game: Game,
    /// With the world's own in `settings.world`.
    pub settings: Settings,
    pub net_mode: NetMode,
    pub level: Arc<Level>,
}

impl Setup {
    /// Loads the level and checks the settings. Whoever opens it then gives it an id and a prefix.
    pub fn new(
        name: &str,
        level: &str,
        game: &Game,
        settings: Settings,
        net_mode: NetMode,
    ) -> Result<Self> {
        let level = game.load_level(level, &settings.limits)?;
        Self::with_level(name, level, game, settings, net_mode)
    }

    pub fn with_level(
        name: &str,
        level: Arc<Level>,
        game: &Game,
        settings: Settings,
        net_mode: NetMode,
    ) -> Result<Self> {
        settings.validate()?;
        level.world_settings(&settings.world)?;
        let (id, guid_prefix) = Default::default();
        Ok(Self {
            id,
            guid_prefix,
            name: name.into(),
            game: game.clone(),
            settings,
            net_mode,
            level,
        })
    }
}

pub(crate) struct Authority {
    pub world: World,
    pub simulation: Box<dyn AnySimulation>,
    pub mode: Box<dyn Mode>,
    /// Its last body was the first thing that it spawned for the player, and not from the request's blueprint.
    mode_has_own_blueprint: bool,
    settings: Settings,
    /// What the present level makes of the world's settings.
    format: Format,
    max_interpolation_gaps: f64,
    pub clock: FrameClock,
    players: BTreeMap<Owner, Player>,
    generation: u32,
    last_instance: u32,
    /// The origin that the Sentinel has.
    told_origin: i64,
    /// The next batch so far, and the players whose view it must describe.
    changes: Changes,
    stale_viewers: BTreeSet<Owner>,
    captured: Round,
    /// A batch is with the Replicator.
    in_flight: bool,
    pub closed: Option<Reason>,
}

impl Authority {
    /// A world that is empty until [`begin`](Self::begin).
    pub fn new(
        setup: &Setup,
        simulation: Box<dyn AnySimulation>,
        mode: Box<dyn Mode>,
        now: Duration,
    ) -> Self {
        let mut world = setup.game.make_world(&setup.settings, setup.net_mode);
        world.id = setup.id;
        world.name = setup.name.clone();
        world.guids.prefix = setup.guid_prefix;
        Self::around(world, simulation, mode, setup.settings.clone(), now)
    }

    pub fn around(
        world: World,
        simulation: Box<dyn AnySimulation>,
        mode: Box<dyn Mode>,
        settings: Settings,
        now: Duration,
    ) -> Self {
        let clock = FrameClock::new(world.rates, settings.max_catch_up, world.frame, now);
        Self {
            last_instance: world
                .levels
                .iter()
                .map(|(_, instance)| *instance)
                .max()
                .unwrap_or(0),
            generation: u32::from(!world.levels.is_empty()),
            told_origin: clock.origin(),
            format: Format::new(&world.settings.format(), world.rates).unwrap_or_default(),
            max_interpolation_gaps: world.settings.max_interpolation_gaps,
            world,
            simulation,
            mode,
            mode_has_own_blueprint: false,
            settings,
            clock,
            players: BTreeMap::new(),
            changes: Changes::default(),
            stale_viewers: BTreeSet::new(),
            captured: 0,
            in_flight: false,
            closed: None,
        }
    }

    pub fn handle(&mut self, mail: ToWorld, out: &mut Vec<Post>) {
        match mail {
            _ if self.closed.is_some() => {}
            ToWorld::Receipt(receipt) => out.push(receipt.returned()),
            ToWorld::WorldMessage(letter) => self.on_world_message(letter),
            ToWorld::Undelivered(text) => self.fault(Owner::SERVER, Error::NotFound(text)),
            ToWorld::Arrival(arrival) => self.on_arrival(arrival, out),
            ToWorld::Player(mail) => self.on_player_mail(mail, out),
            ToWorld::Departure(departure) => self.on_departure(departure),
            ToWorld::Absorbed(absorbed) => {
                self.in_flight = false;
                self.world.orders.on_absorbed();
                self.world
                    .rewind
                    .apply_paces(&self.world.store, self.world.frame, &absorbed.paces);
            }
        }
    }

    /// Another node may run another version of the game.
    fn on_world_message(
        &mut self,
        WorldMessage {
            from,
            r#type,
            event,
            ..
        }: WorldMessage,
    ) {
        let schema = self.world.schema();
        let value = schema
            .keyed(r#type)
            .filter(|ty| ty.kind == Kind::Event)
            .map(|ty| Value::new(ty, event));
        let value = value.ok_or_else(|| {
            Error::Invalid(format!(
                "the world {from:.64?} sent an event that is not in this schema"
            ))
        });
        match value.and_then(|value| {
            value
                .check(schema, self.world.limits(), |_| Ok(()))
                .map(|()| value)
        }) {
            Ok(value) => {
                let message = Message::new(schema, value, Owner::SERVER, None);
                self.call("on_world_message", |mode, world| {
                    mode.on_world_message(world, &from, &message)
                });
            }
            Err(fault) => self.fault(Owner::SERVER, fault),
        }
    }

    /// How many frames are due now.
    pub fn due(&mut self, now: Duration) -> u32 {
        self.clock.due(self.world.frame, now)
    }

    /// Makes exactly one frame due now, for a host that keeps the time itself.
    #[cfg(feature = "runtime")]
    pub fn one_due(&mut self, now: Duration) -> u32 {
        self.clock.follow(self.world.frame + 1, now);
        1
    }

    pub fn next_due(&self) -> Duration {
        self.clock.due_at(self.world.frame + 1)
    }

    pub fn run_frame(&mut self, lent: &mut Lent<'_>, out: &mut Vec<Post>) {
        self.carry_out_orders(out);
        if self.closed.is_some() {
            return;
        }
        self.world.frame += 1;
        let _span =
            tracing::error_span!("frame", world = self.world.name(), frame = self.world.frame)
                .entered();
        self.apply_inputs();
        self.simulate(lent);
        self.carry_out_orders(out);
        if self.clock.origin() != self.told_origin {
            self.announce(out);
        }
    }

    fn simulate(&mut self, lent: &mut Lent<'_>) {
        let world = &mut self.world;
        let has_player = world.local_player().is_some();
        let mut simulation = lent.after(&mut *self.simulation);
        simulation.run(Hook::BeginServerFrame, world);
        if has_player {
            simulation.run(Hook::BeginClientFrame, world);
        }
        simulation.run(Hook::Step, world);
        let result = self.mode.on_frame(world);
        world.report("on_frame", result);
        if has_player {
            simulation.run(Hook::EndClientFrame, world);
        }
        simulation.run(Hook::EndServerFrame, world);
    }

    pub fn call(&mut self, hook: &str, call: impl FnOnce(&mut dyn Mode, &mut World) -> Result) {
        let result = call(&mut *self.mode, &mut self.world);
        self.world.report(hook, result);
    }

    /// After an update in Standalone, where there is no Replicator.
    pub fn forget_changes(&mut self) {
        self.world.discard_changes();
        (self.changes, self.stale_viewers) = Default::default();
    }

    /// After the frames of an update: whether a round has begun, and the Replicator is free to take it.
    #[cfg(feature = "runtime")]
    pub fn is_capture_due(&self) -> bool {
        self.world.rates.round_of(self.world.frame) > self.captured
            && !self.in_flight
            && self.closed.is_none()
    }

    /// Hands the Replicator a batch.
    pub fn capture(&mut self, out: &mut Vec<Post>) {
        let round = self.world.rates.round_of(self.world.frame);
        self.captured = round;
        self.in_flight = true;
        let mut changes = std::mem::take(&mut self.changes);
        self.describe_viewers(&mut changes);
        self.world.capture(&mut changes);
        out.push(Post::Replicator(
            self.world.id,
            ToReplicator::Changes(changes),
        ));
    }

    /// The server is going: the last events leave, and the Mode hears every player go. Clients keep what they have.
    pub fn shut_down(&mut self, reason: Reason, out: &mut Vec<Post>) {
        if self.closed.is_none() {
            // A Replicator takes one batch for each round.
            self.world.frame = self
                .world
                .frame
                .max(self.world.rates.frame_of(self.captured + 1));
            self.capture(out);
            for owner in self.players.keys().copied().collect::<Vec<_>>() {
                self.on_departure(Departure {
                    owner,
                    dropped: false,
                });
            }
            self.closed = Some(reason);
        }
    }

    /// What ends a player's view of a level waits until the events sent before it are on their way.
    fn carry_out_orders(&mut self, out: &mut Vec<Post>) {
        while let Some(order) = self.world.orders.next_ripe() {
            self.carry_out(order, out);
        }
        for order in self.world.orders.take_urgent() {
            self.carry_out(order, out);
        }
        self.world
            .drop_lost_bodies()
            .into_iter()
            .for_each(|owner| self.confirm_play(owner, 0, out));
    }

    fn carry_out(&mut self, order: Order, out: &mut Vec<Post>) {
        match order {
            _ if self.closed.is_some() => {}
            Order::Approve(owner) => self.approve(owner, out),
            Order::BeginPlay(owner) => self.confirm_play(owner, 0, out),
            Order::Review(owner) => drop(self.stale_viewers.insert(owner)),
            Order::Kick(owner, text) => self.decide(
                owner,
                decision::What::Kick(Reason::new(Cause::Kicked, text).kill_session()),
                out,
            ),
            Order::MoveTo(owner, world) => self.decide(owner, decision::What::MoveTo(world), out),
            Order::Post(letter) => out.push(Post::Sentinel(ToSentinel::WorldMessage(letter))),
            Order::Travel(level) => self.begin(level, out),
            Order::LoadAdditive(level) => self.load_additive(level, out),
            Order::Unload(key) => self.unload(key, out),
            Order::Close(text) => self.close(Reason::new(Cause::WorldClosed, text), out),
        }
    }

    /// No game code runs after this.
    pub fn close(&mut self, reason: Reason, out: &mut Vec<Post>) {
        if self.closed.is_none() {
            tracing::info!(world = self.world.name(), %reason, "a world closed");
            out.push(Post::Sentinel(ToSentinel::WorldClosed(WorldClosed {
                world: self.world.id,
                why: reason.kill_world(),
            })));
            self.closed = Some(reason);
        }
    }
}
