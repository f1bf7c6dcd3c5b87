//! Plays five seconds of the shooter on loopback. With the argument `serve`, it is a server for the
//! page in `web/`.

use std::time::Duration;

use greenroom::{Client, ClientEvent, Result, Server, TransferEvent, Web};
use shooter::shooter::{Controls, Health, Item, Order, Shop};
use shooter::{bots, game, rounds};

const SEATS: usize = 3;
const WEB_SEATS: usize = 6;

fn main() -> Result {
    match std::env::args().nth(1).as_deref() {
        Some("serve") => serve(),
        _ => play(),
    }
}

/// Prints the URL for browsers for each line of input, and ends with the input.
fn serve() -> Result {
    let builder = Server::builder(game(WEB_SEATS)).bind("127.0.0.1:0");
    let server = builder.web(Web::new()).start()?;
    for _ in std::io::stdin().lines().map_while(Result::ok) {
        println!("{}", server.web_url().unwrap_or_default());
    }
    server.shut_down().wait()
}

fn play() -> Result {
    let server = Server::builder(game(SEATS)).bind("127.0.0.1:0").start()?;
    let mut client = Client::connect(game(SEATS), &server.url())?;
    for frame in 0..150 {
        std::thread::sleep(client.until_next_frame());
        let world = client.world();
        let aim = world.local_player().and_then(|me| bots::aim(world, me));
        client.update(&Controls {
            rocket: frame == 45,
            rifle: frame % 30 == 15,
            ..aim.unwrap_or_default()
        })?;
        for event in client.events() {
            handle(&mut client, event)?;
        }
    }
    for (soldier, Health { hp, deaths, .. }) in client.world().with::<Health>() {
        println!("Player {} has {hp} hp and {deaths} deaths", soldier.owner());
    }
    if let Some(seconds) = rounds::seconds_left(client.world()) {
        println!("The round has {seconds:.0} s left");
    }
    Ok(())
}

fn handle(client: &mut Client, event: ClientEvent) -> Result {
    match event {
        ClientEvent::Playing { .. } => {
            let order = Order {
                item: Item::Armour.into(),
            };
            client.call(Shop::BUY, order, Duration::from_secs(30))?;
            client.fetch("map")?;
        }
        ClientEvent::Answer(answer) => match answer.get(Shop::BUY) {
            Some(Ok(receipt)) => println!("Bought, with {} gold left", receipt.gold_left),
            Some(Err(error)) => println!("No receipt: {error}"),
            None => {}
        },
        ClientEvent::Transfer(TransferEvent::Received { name, data, .. }) => {
            println!("The {name} has {} bytes", data.len());
        }
        ClientEvent::Message(message) => println!("{message:?}"),
        ClientEvent::ConnectFailed(reason) | ClientEvent::Disconnected(reason) => {
            return Err(reason.into());
        }
        _ => {}
    }
    Ok(())
}
