//! Players walk in an orchard, pick up apples and sell them.
//!
//!     cargo run                           Standalone
//!     cargo run -- host [ADDRESS]         plays, and prints a URL for others
//!     cargo run -- dedicated [ADDRESS]    the same with no window and no player
//!     cargo run -- join URL
//!
//! W, A, S and D walk, Space waves, and E sells.

mod picture;
mod player;
mod rules;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bevy::{app::ScheduleRunnerPlugin, log::LogPlugin, prelude::*};
use greenroom_bevy::prelude::*;

greenroom_bevy::include_schema!();

const USAGE: &str = "usage: bevy-orchard [host [ADDRESS] | dedicated [ADDRESS] | join URL]";

/// The session that the app begins with.
#[derive(Resource)]
struct Url(String);

fn main() -> AppExit {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    let url = match args[..] {
        [] => "orchard".into(),
        ["host"] => "orchard?listen".into(),
        ["host", address] => format!("{address}/orchard?listen"),
        ["dedicated"] => "orchard?dedicated".into(),
        ["dedicated", address] => format!("{address}/orchard?dedicated"),
        ["join", url] => url.into(),
        _ => {
            eprintln!("{USAGE}");
            return AppExit::error();
        }
    };

    let mut app = App::new();
    if args.first() == Some(&"dedicated") {
        let runner = ScheduleRunnerPlugin::run_loop(Duration::from_millis(4));
        app.add_plugins((MinimalPlugins.set(runner), LogPlugin::default()));
    } else {
        app.add_plugins((DefaultPlugins, picture::plugin, player::plugin));
    }
    app.add_plugins(rules::plugin)
        .insert_resource(Url(url))
        .add_systems(Startup, begin.pipe(exit_on_error))
        .add_systems(Update, watch_session.pipe(exit_on_error))
        .run()
}

fn begin(url: Res<Url>, mut net: Net) -> greenroom::Result {
    let client = net.client()?;
    client.open_level(&url.0)?;
    if let Some(server) = client.server() {
        println!("others join at {}", server.url());
    }
    Ok(())
}

fn watch_session(mut events: MessageReader<NetEvent>) -> greenroom::Result {
    for NetEvent(event) in events.read() {
        match event {
            ClientEvent::ConnectFailed(reason) => return Err(reason.clone().into()),
            ClientEvent::Disconnected(reason) => warn!("playing on alone: {reason}"),
            _ => {}
        }
    }
    Ok(())
}

fn exit_on_error(In(result): In<greenroom::Result>, mut exit: MessageWriter<AppExit>) {
    if let Err(error) = result {
        eprintln!("{error}");
        exit.write(AppExit::error());
    }
}
