//! What the scenarios share: the game, and short ways to run and to watch it.

mod game;
mod logs;
pub mod quest;
pub mod raid;
pub mod squad;
pub mod wire;

use std::{cell::RefCell, rc::Rc};

pub use game::*;
pub use greenroom::*;
pub use logs::*;
pub use std::time::Duration;

pub const HOME: Link = Link::rtt_ms(100);
pub const POOR: Link = Link::rtt_ms(200).jitter_ms(30).loss(0.1);
pub const HARSH: Link = Link::rtt_ms(200)
    .jitter_ms(40)
    .loss(0.2)
    .duplicate(0.05)
    .reorder(0.1);

pub fn secs(seconds: impl Into<f64>) -> Duration {
    Duration::from_secs_f64(seconds.into())
}

pub fn at(x: f32, z: f32) -> Pose {
    Pose::at([x, 0.0, z]).unwrap()
}

pub fn settings(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    change(&mut settings);
    settings
}

pub fn start(game: Game) -> Result<Sim> {
    Sim::builder(game).start()
}

pub fn start_with(game: Game, change: impl FnOnce(&mut Settings)) -> Result<Sim> {
    Sim::builder(game).settings(settings(change)).start()
}

/// A simulation whose clients resume by themselves.
pub fn resuming(game: Game) -> SimBuilder {
    Sim::builder(game).settings(settings(|it| it.client.reconnect_for = 60.0))
}

#[track_caller]
pub fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}

/// The reason in the first event that ends or refuses a session or a world.
pub fn ending(events: Vec<ClientEvent>) -> Option<Reason> {
    events.into_iter().find_map(|event| match event {
        ClientEvent::ConnectFailed(reason)
        | ClientEvent::Disconnected(reason)
        | ClientEvent::WorldClosed(reason) => Some(reason),
        _ => None,
    })
}

pub type Log<T> = Rc<RefCell<Vec<T>>>;

pub trait Scenario {
    /// Runs until the server has run one more frame.
    fn next_frame(&mut self);
    /// Runs for `time`, and fails if a hook has.
    fn run_for(&mut self, time: Duration) -> Result;
    fn spawn(&mut self, blueprint: impl Into<Blueprint>) -> Result<Entity>;
    fn body(&mut self, client: SimClient) -> Entity;
    fn player(&mut self, client: SimClient) -> Owner;
    fn truth(&mut self, entity: Entity) -> Pose;
    fn seen(&mut self, client: SimClient, entity: Entity) -> Option<Pose>;
    /// Adds a client that has begun to connect.
    fn dial(&mut self, link: Link, options: ClientBuilder) -> Result<SimClient>;
    /// Runs until a client's session or world ends, or is refused.
    fn end_of(&mut self, client: SimClient) -> Result<Reason>;
    /// Records where a client draws an entity, in each of 125 pictures a second.
    fn film(&mut self, client: SimClient, entity: Entity) -> Log<[f32; 3]>;
    /// The same, while the client gives this input.
    fn film_with<T: Input + Clone>(
        &mut self,
        client: SimClient,
        entity: Entity,
        input: T,
    ) -> Log<[f32; 3]>;
    /// The server's figures over the next `time`.
    fn measure(&mut self, time: Duration) -> ServerStats;
}

impl Scenario for Sim {
    fn run_for(&mut self, time: Duration) -> Result {
        self.run(time);
        self.run_until(Duration::ZERO, |_| true)
    }

    fn next_frame(&mut self) {
        let frame = self.world().unwrap().frame();
        while self.world().unwrap().frame() == frame {
            self.run(secs(0.002));
        }
    }

    fn spawn(&mut self, blueprint: impl Into<Blueprint>) -> Result<Entity> {
        self.world()?.spawn(blueprint)
    }

    fn body(&mut self, client: SimClient) -> Entity {
        self.client(client)
            .body()
            .expect("the client has a body")
            .id()
    }

    fn player(&mut self, client: SimClient) -> Owner {
        self.client(client)
            .world()
            .local_player()
            .expect("the client is in a world")
    }

    fn truth(&mut self, entity: Entity) -> Pose {
        self.world()
            .unwrap()
            .entity(entity)
            .expect("the server has the entity")
            .pose()
    }

    fn seen(&mut self, client: SimClient, entity: Entity) -> Option<Pose> {
        self.client(client)
            .world()
            .entity(entity)
            .map(EntityData::pose)
    }

    fn dial(&mut self, link: Link, options: ClientBuilder) -> Result<SimClient> {
        let (client, url) = (self.add_client(link, options)?, self.server().url());
        self.client(client).connect_to_server(&url).map(|()| client)
    }

    fn end_of(&mut self, client: SimClient) -> Result<Reason> {
        let mut reason = None;
        self.run_until(secs(150), |sim| {
            reason = ending(sim.client(client).events());
            reason.is_some()
        })?;
        Ok(reason.unwrap())
    }

    fn film(&mut self, client: SimClient, entity: Entity) -> Log<[f32; 3]> {
        self.film_with(client, entity, ())
    }

    fn film_with<T: Input + Clone>(
        &mut self,
        client: SimClient,
        entity: Entity,
        input: T,
    ) -> Log<[f32; 3]> {
        let film = Log::default();
        let reel = film.clone();
        self.render(client, || secs(0.008));
        self.drive(client, move |client| {
            reel.borrow_mut().extend(
                client
                    .world()
                    .entity(entity)
                    .map(|entity| entity.drawn_pose().position()),
            );
            input.clone()
        });
        film
    }

    fn measure(&mut self, time: Duration) -> ServerStats {
        let before = self.server().stats();
        self.run(time);
        self.server().stats().since(&before)
    }
}

/// The events of one type among a client's.
pub fn received<T: Event>(events: &[ClientEvent]) -> Vec<T> {
    events
        .iter()
        .filter_map(|event| {
            if let ClientEvent::Message(message) = event {
                message.get()
            } else {
                None
            }
        })
        .collect()
}

/// The numbers of the chats that a client says may not have arrived.
pub fn unconfirmed(events: &[ClientEvent]) -> Vec<u32> {
    let chats = events.iter().filter_map(|event| match event {
        ClientEvent::Unconfirmed(message) => message.get::<Chat>(),
        _ => None,
    });
    chats.map(|chat| chat.number).collect()
}

pub fn chat(number: u32) -> Chat {
    Chat {
        number,
        ..Chat::default()
    }
}

/// Tick rates, each with the fewest and the most pictures a second of a render loop.
pub const RATES: [(u32, f64, f64); 6] = [
    (30, 60.0, 60.0),
    (30, 20.0, 240.0),
    (60, 20.0, 20.0),
    (60, 240.0, 240.0),
    (128, 20.0, 240.0),
    (128, 144.0, 144.0),
];

/// One client, at one of the [`RATES`].
pub fn join_at(
    game: Game,
    link: Link,
    (tick_rate, slowest, fastest): (u32, f64, f64),
) -> Result<(Sim, SimClient)> {
    use rand::{RngExt, SeedableRng};
    let mut sim = start_with(game, |settings| settings.tick_rate = tick_rate)?;
    let (client, mut dice) = (sim.join(link)?, rand_pcg::Pcg64Mcg::seed_from_u64(1));
    sim.render(client, move || {
        secs(dice.random_range(1.0 / fastest..=1.0 / slowest))
    });
    sim.run(secs(3));
    Ok((sim, client))
}

/// Adds a host of the level `lobby`, and a guest with this link, and runs until both play.
pub fn host_and_guest(sim: &mut Sim, link: Link) -> Result<(SimClient, SimClient)> {
    let host = sim.add_client(Link::default(), sim.client_builder())?;
    let guest = sim.add_client(link, sim.client_builder())?;
    sim.client(host).open_level("lobby?listen")?;
    let url = sim.client(host).server().expect("it is a host").url();
    sim.client(guest).connect_to_server(&url)?;
    sim.run_until(secs(30), |sim| sim.client(guest).is_playing())
        .map(|()| (host, guest))
}

/// An input for each update: a walk that turns all the time.
pub fn turning() -> impl FnMut(&mut Client) -> Controls {
    let mut angle = 0.0f32;
    move |_| {
        angle += 0.3;
        walking((5.0 * angle.cos()) as i32, (5.0 * angle.sin()) as i32)
    }
}

/// The bytes that this thread has allocated in `work`, less those that it has freed.
pub fn growth(work: impl FnOnce() -> Result) -> Result<i64> {
    let mut result = Ok(());
    let bytes = allocation_counter::measure(|| result = work()).bytes_current;
    result.map(|()| bytes)
}

pub fn levels(world: &World) -> Vec<&str> {
    world.levels().map(Level::name).collect()
}
