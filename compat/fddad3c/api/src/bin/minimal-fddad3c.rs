//! A server and a client in one process: the client holds a key, and its body walks.
//!
//!     cargo run --example minimal

use greenroom::{Client, ClientEvent, Game, KeyboardMouse, Result, Schema, Server, Simulation, World};

const FORWARD: u32 = b'W' as u32;

/// Runs on the server, and on each client to predict its own body.
struct Walking;

impl Simulation for Walking {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        let stride = 5.0 * world.dt();
        for (mut body, input) in world.controlled::<KeyboardMouse>() {
            if input.is_held(FORWARD) {
                body.translate([0.0, 0.0, stride])?;
            }
        }
        Ok(())
    }
}

fn main() -> Result {
    let game = Game::new("minimal", "1", Schema::default()).simulation(|| Walking);
    let server = Server::builder(game.clone()).bind("127.0.0.1:0").start()?;

    let mut client = Client::connect(game, &server.url())?;
    let mut input = KeyboardMouse::default();
    input.press(FORWARD);
    for _ in 0..60 {
        std::thread::sleep(client.until_next_frame());
        client.update(&input.take())?;
        for event in client.events() {
            match event {
                ClientEvent::ConnectFailed(reason) | ClientEvent::Disconnected(reason) => return Err(reason.into()),
                event => println!("{event:?}"),
            }
        }
    }
    for entity in client.world().entities() {
        println!("{} is at {:?}", entity.id(), entity.drawn_pose().position());
    }
    Ok(())
}
