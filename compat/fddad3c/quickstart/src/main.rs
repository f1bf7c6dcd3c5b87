//! Players walk and collect coins.
//!
//!     cargo run -p quickstart                    a server and a client in one process
//!     cargo run -p quickstart -- server          prints its URL
//!     cargo run -p quickstart -- client 'URL'

mod game;
#[cfg(test)]
mod tests;

use std::{
    env,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use game::{
    WALKER,
    coins::{Chat, Purse, Walk},
    game,
};
use greenroom::{Client, ClientEvent, EntityData, Error, Result, Server};

fn main() -> ExitCode {
    let args: Vec<_> = env::args().skip(1).collect();
    let result = match args.as_slice() {
        [] => Server::builder(game()).bind("127.0.0.1:0").start().and_then(|server| play(&server.url())),
        [command] if command == "server" => serve(),
        [command, url] if command == "client" => play(url),
        _ => Err(Error::Invalid("usage: quickstart [server | client URL]".into())),
    };
    result.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Serves on 127.0.0.1:7777 until the process is stopped.
fn serve() -> Result {
    let server = Server::builder(game()).start()?;
    let mut events = server.subscribe();
    println!("listening at {}", server.url());
    while let Some(event) = events.wait() {
        println!("{event:?}");
    }
    Ok(())
}

/// Says hello, and walks straight ahead for three seconds.
fn play(url: &str) -> Result {
    let mut client = Client::builder(game()).class(WALKER).connect(url)?;
    let mut began: Option<Instant> = None;
    while began.is_none_or(|began| began.elapsed() < Duration::from_secs(3)) {
        thread::sleep(client.until_next_frame());
        client.update(&Walk { x: 0.0, z: 1.0 })?;
        for event in client.events() {
            match event {
                ClientEvent::Playing(Some(body)) => {
                    println!("playing as {body}");
                    began = Some(Instant::now());
                    client.send(Chat { text: "hello".into(), ..Chat::default() })?;
                }
                ClientEvent::Message(message) => {
                    if let Some(Chat { text, player }) = message.get() {
                        println!("player {player} says {text:?}");
                    }
                }
                ClientEvent::Changed { entity, component, .. } if component.is::<Purse>() => {
                    if let Some(Purse { coins, gold }) = client.world().entity(entity).and_then(EntityData::get) {
                        println!("{entity} has coins: {coins}, gold: {gold}");
                    }
                }
                ClientEvent::ConnectFailed(reason) | ClientEvent::Disconnected(reason) => {
                    return Err(Error::Runtime(reason.to_string()));
                }
                _ => {}
            }
        }
    }
    if let Some(body) = client.body() {
        println!("stopped at {:.1?}", body.drawn_pose().position());
    }
    Ok(())
}
