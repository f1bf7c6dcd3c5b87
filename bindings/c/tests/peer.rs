//! A plain Rust client for the C tests. It joins the URL that it is given, walks left, and greets
//! the hub. It succeeds once it has seen another walk right, and has heard the hub greet it.

use std::{env, thread, time::Duration, time::Instant};

use greenroom::{
    Blueprint, Client, Error, Game, Level, Module, Modules, Registry, Result, Role, Simulation,
    Uuid, World,
};
use park::{Chat, Odometer, Stick};

greenroom::include_schema!();

const WALKER: Uuid = Uuid::from_u128(1);

struct Walking;

impl Simulation for Walking {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        let dt = world.dt();
        for (mut body, stick) in world.controlled::<Stick>() {
            if stick.x != 0.0 {
                body.translate([stick.x * dt, 0.0, 0.0])?;
                body.update(|odometer: &mut Odometer| odometer.steps += 1)?;
            }
        }
        Ok(())
    }
}

struct Greeting(Chat);

impl Module for Greeting {
    fn register(&mut self, registry: &mut Registry<'_, Self>) {
        registry.send_state(|this| Some(this.0.clone()));
        registry.receive_state(|this, chat: Chat, _| this.0 = chat);
    }
}

fn main() -> Result {
    let game = Game::new("park", "1", schema())
        .simulation(|| Walking)
        .prefab(WALKER, Blueprint::new().with(Odometer::default()))
        .class("", WALKER)
        .level(Level::named("lawn"));
    let mut client = Client::connect(game, &env::args().nth(1).unwrap_or_default())?;
    client.connect_to_hub("bench", |_| {
        Modules::new().with(Greeting(Chat {
            text: "from Rust".into(),
        }))
    })?;

    let (mut has_seen, mut has_heard) = (false, false);
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(60) {
        thread::sleep(client.until_next_frame());
        client.update(&Stick {
            x: -3.0,
            kick: false,
        })?;
        client.events();
        has_seen |= client.world().with::<Odometer>().any(|(other, odometer)| {
            other.role() == Role::SimulatedProxy
                && other.pose().position()[0] > 1.0
                && odometer.steps > 10
        });
        has_heard |= client.hub().members().any(|(_, modules)| {
            modules
                .get()
                .is_some_and(|it: &Greeting| it.0.text == "from C")
        });
        // The C side closes the world when it has seen as much.
        if has_seen && has_heard && client.is_playing() {
            client.send(Chat {
                text: "seen".into(),
            })?;
            thread::sleep(Duration::from_millis(200));
        } else if has_seen && has_heard {
            return Ok(());
        }
    }
    Err(Error::Runtime(format!(
        "seen: {has_seen}, heard: {has_heard}"
    )))
}
