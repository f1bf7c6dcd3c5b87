//! The reader of replays, and the client that plays one.

use std::{sync::mpsc, time::Duration};

use super::{Target, game::GAME, items, list};
use crate::client::ClientCore;
use crate::hooks::Lent;
use crate::mail::{ReplayHeader, ReplayRound};
use crate::replay::{PREAMBLE, Recorder, Records, Replay, Scope, write_header, write_record};
use crate::roles::NetMode;
use crate::server::{Authority, Setup};
use crate::settings::Settings;
use crate::world::{Feed, Uptake};

/// A list of rounds, which are given a header and checks that fit. The same bytes are also tried as a
/// whole file.
pub const REPLAY: Target = Target {
    run: |data| {
        let header = ReplayHeader {
            game: GAME.name().into(),
            catalog: GAME.catalog().describe(),
            tick_rate: 30,
            send_rate: 30,
            ..ReplayHeader::default()
        };
        let mut file = Vec::new();
        write_header(&header, &mut file);
        for round in items::<ReplayRound>(data) {
            write_record(&round, &mut file);
        }
        for bytes in [file, data.to_vec()] {
            if let Ok(replay) = Replay::from_bytes(bytes) {
                play(&replay);
            }
        }
    },
    seeds: || {
        let file = record();
        let mut records = Records(file[PREAMBLE..].to_vec().into());
        records.next::<ReplayHeader>().expect("it was just written");
        let rounds = std::iter::from_fn(|| records.next::<ReplayRound>().ok()?);
        vec![list(&Vec::from_iter(rounds)), file]
    },
};

fn play(replay: &Replay) {
    let mut client = ClientCore::builder(GAME.clone())
        .build_core([0; 32])
        .expect("the game is valid");
    if client.play_replay(replay).is_err() {
        return;
    }
    for update in 0..40 {
        if let Some(playback) = client.playback().filter(|_| update % 16 == 15) {
            playback.seek(replay.duration() / (update / 8));
        }
        let now = Duration::from_millis(80) * update;
        client.update(now, &()).expect("nothing panics");
    }
}

/// Two seconds of the game with a bot in it.
fn record() -> Vec<u8> {
    let setup = Setup::new(
        "main",
        "yard",
        &GAME,
        Settings::default(),
        NetMode::DedicatedServer,
    )
    .expect("the game has that level");
    let mut authority = Authority::new(
        &setup,
        GAME.make_simulation(),
        GAME.make_mode(),
        Duration::ZERO,
    );
    let mut posts = Vec::new();
    authority.open(setup, &mut posts);
    authority
        .world
        .add_bot("")
        .expect("the game has that class");
    let (sender, takes) = mpsc::channel();
    authority.world.feeds.push(Feed::new(move |make_take| {
        sender.send(make_take()).expect("the receiver is here");
        Uptake::Taken
    }));
    for _ in 0..60 {
        authority.run_frame(&mut Lent::default(), &mut posts);
        authority.capture(&mut posts);
        authority.world.orders.on_absorbed();
    }
    let (mut recorder, mut file) = (Recorder::new(GAME.clone(), Scope::World), Vec::new());
    for take in takes.try_iter() {
        recorder.record(take, &mut file);
    }
    file
}
