//! A small shooter: predicted rockets, a rifle with lag compensation, health, death and respawn.

mod game;

use game::{aim, game};
use greenroom::{Client, ClientEvent, Result, Server};
use shooter::{Controls, Health};

greenroom::include_schema!();

fn main() -> Result {
    let server = Server::builder(game()).bind("127.0.0.1:0").start()?;
    let mut hunter = Client::connect(game(), &server.url())?;
    let mut prey = Client::connect(game(), &server.url())?;
    for frame in 0..150 {
        std::thread::sleep(hunter.until_next_frame());
        hunter.update(&Controls { rocket: frame == 45, rifle: frame == 75, ..aim(&hunter).unwrap_or_default() })?;
        prey.update(&())?;
        for event in hunter.events().into_iter().chain(prey.events()) {
            match event {
                ClientEvent::ConnectFailed(reason) | ClientEvent::Disconnected(reason) => return Err(reason.into()),
                ClientEvent::Message(message) => println!("{message:?}"),
                _ => {}
            }
        }
    }
    for (soldier, health) in hunter.world().with::<Health>() {
        println!("Player {} has {} hp and {} deaths", soldier.owner(), health.hp, health.deaths);
    }
    Ok(())
}

#[cfg(test)]
mod tests;
