//! A listen server with travel: the host plays in the lobby, a guest joins, and both go on to the caves.
//!
//!     cargo run --example listen_server

use greenroom::{Blueprint, Client, ClientEvent, Game, Level, Mode, Pose, Result, Schema, World};

/// Leaves the lobby once two players have bodies.
struct Rules;

impl Mode for Rules {
    fn on_frame(&mut self, world: &mut World) -> Result {
        let is_in_lobby = world.levels().any(|level| level.name() == "lobby");
        if is_in_lobby && world.souls().filter(|soul| soul.body().is_some()).count() == 2 {
            world.travel("caves")?;
        }
        Ok(())
    }
}

fn game() -> Result<Game> {
    let caves = Level::named("caves").place_named("gate", Blueprint::at(Pose::at([0.0, 0.0, 20.0])?));
    Ok(Game::new("listen-server", "1", Schema::default()).mode(|| Rules).level(Level::named("lobby")).level(caves))
}

/// One turn of a game's loop, the same for the host and the guest. Returns whether the player stands at the gate.
fn turn(who: &str, client: &mut Client) -> Result<bool> {
    client.update(&())?;
    for event in client.events() {
        match event {
            ClientEvent::LoadLevel { name, .. } => println!("{who} loads the {name}"),
            ClientEvent::Playing(_) => println!("{who} plays, as {:?}", client.net_mode()),
            ClientEvent::ConnectFailed(reason) | ClientEvent::Disconnected(reason) => return Err(reason.into()),
            _ => {}
        }
    }
    let gate = client.world().levels().find_map(|level| level.find("gate"));
    Ok(client.is_playing() && gate.is_some_and(|gate| client.world().entity(gate).is_some()))
}

fn main() -> Result {
    let mut host = Client::builder(game()?).build()?;
    host.open_level("lobby?listen&port=0")?;
    let url = host.server().expect("a listen server was asked for").url();
    let mut guest = Client::connect(game()?, &url)?;

    while [turn("the host", &mut host)?, turn("the guest", &mut guest)?] != [true; 2] {
        std::thread::sleep(host.until_next_frame());
    }
    println!("both see the gate");
    Ok(())
}
