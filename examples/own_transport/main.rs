//! Drives a [`ClientCore`] over a transport of its own, through joining, prediction, travel and resuming.
//!
//! The core has no socket, clock or thread. `quic.rs` is all that a platform must bring.

mod quic;

use std::error::Error;
use std::time::{Duration, Instant};

use greenroom::{
    ClientCore, ClientEvent, Game, KeyboardMouse, Schema, Server, Settings, Simulation, World,
};
use quic::Transport;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const FORWARD: u32 = b'W' as u32;
const PICTURE: Duration = Duration::from_millis(8);

struct Walking;

impl Simulation for Walking {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> greenroom::Result {
        let stride = 5.0 * world.dt();
        for (mut body, input) in world.controlled::<KeyboardMouse>() {
            if input.is_held(FORWARD) {
                body.translate([0.0, 0.0, stride])?;
            }
        }
        Ok(())
    }
}

struct Player {
    core: ClientCore,
    transport: Transport,
    input: KeyboardMouse,
    started: Instant,
}

impl Player {
    /// One turn of the game's loop.
    fn update(&mut self) -> Result<Vec<ClientEvent>> {
        let Self {
            core,
            transport,
            input,
            started,
        } = self;
        let now = started.elapsed();
        transport.receive(core, now);
        core.update(now, &input.take())?;
        while let Some(output) = core.poll_output() {
            transport.carry_out(output, core, now);
        }
        transport.transmit();
        Ok(core.events())
    }

    /// Plays until `done` says so, for ten seconds at most.
    fn play_until(&mut self, done: impl Fn(&ClientCore, &[ClientEvent]) -> bool) -> Result {
        let deadline = Instant::now() + Duration::from_secs(10);
        while Instant::now() < deadline {
            let events = self.update()?;
            if done(&self.core, &events) {
                return Ok(());
            }
            std::thread::sleep(PICTURE);
        }
        Err("it has not happened in ten seconds".into())
    }
}

fn distance_walked(core: &ClientCore) -> f32 {
    core.body().map_or(0.0, |body| body.pose().position()[2])
}

fn main() -> Result {
    let game = Game::new("own-transport", "1", Schema::default()).simulation(|| Walking);
    let server = Server::builder(game.clone()).bind("127.0.0.1:0").start()?;
    let world = server.world("default")?;

    let random_bytes = ring::rand::generate(&ring::rand::SystemRandom::new())
        .map_err(|_| "no random bytes")?
        .expose();
    let mut settings = Settings::default();
    settings.client.reconnect_for = 10.0;
    let mut core = ClientCore::builder(game)
        .settings(settings)
        .build_core(random_bytes)?;
    core.connect_to_server(&server.url())?;
    let mut player = Player {
        core,
        transport: Transport::default(),
        input: KeyboardMouse::default(),
        started: Instant::now(),
    };

    player.play_until(|core, _| core.is_playing())?;
    println!("joined as player {:?}", player.core.world().local_player());

    player.input.press(FORWARD);
    player.play_until(|core, _| distance_walked(core) > 2.0)?;
    let stats = player.core.stats();
    println!(
        "walked 2 m, {:.1} frames ahead of the server, with {} rollbacks",
        stats.input_lead, stats.rollbacks
    );

    world.run(|world| world.travel("caves")).wait()?;
    player.play_until(|core, _| {
        core.is_playing()
            && core
                .world()
                .level()
                .is_some_and(|level| level.name() == "caves")
    })?;
    println!("travelled to the caves");

    let body = player.core.body().map(|body| body.id());
    player
        .transport
        .pull_the_cable(&mut player.core, player.started.elapsed());
    player.play_until(|_, events| {
        events
            .iter()
            .any(|event| matches!(event, ClientEvent::Connected { resumed: true, .. }))
    })?;
    player.play_until(|core, _| core.is_playing() && core.body().map(|body| body.id()) == body)?;
    println!("resumed in the same body");

    player.core.disconnect();
    player.update()?;
    Ok(())
}
