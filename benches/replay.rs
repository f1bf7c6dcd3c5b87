//! The size of an hour's recording of 1,000 walkers, and the time to seek in it.

use std::time::{Duration, Instant};

use greenroom::{Blueprint, ClientCore, Game, Link, Pose, Replay, Schema, Settings, Sim};

use crate::{client::Circling, command::Result};

const HOUR: Duration = Duration::from_secs(3_600);
const SEEKS: u32 = 200;

pub fn run() -> Result {
    let game = Game::new("bench", "1", Schema::default()).simulation(|| Circling);
    let mut settings = Settings::default();
    settings.world.byte_budget = 0;
    let mut sim = Sim::builder(game.clone()).settings(settings).start()?;
    for n in 0..1_000 {
        let pose = Pose::at([10.0 + (n % 997) as f32 / 30.0, 0.0, (n % 13) as f32])?;
        sim.world()?
            .spawn(Blueprint::at(pose).always_relevant(true))?;
    }
    let spectator = sim.join_with(Link::rtt_ms(100), sim.client_builder().spectator())?;
    let file = tempfile::NamedTempFile::new()?;
    let recording = sim.server().record("default", file.path())?;
    let before = sim.client(spectator).stats().received_bytes;
    sim.run(HOUR);
    let traffic = sim.client(spectator).stats().received_bytes - before;
    drop(recording);
    sim.run(Duration::from_millis(10));
    let size = file.as_file().metadata()?.len();
    println!(
        "{size} bytes, {:.2} times a spectator's traffic",
        size as f64 / traffic as f64
    );

    let began = Instant::now();
    let replay = Replay::from_file(file.path())?;
    println!(
        "{:.0?} long, opened in {:.0?}",
        replay.duration(),
        began.elapsed()
    );
    let mut client = ClientCore::builder(game).build_core([0; 32])?;
    client.play_replay(&replay)?;
    let mut times = Vec::new();
    for seek in 0..SEEKS {
        let began = Instant::now();
        let position = HOUR.mul_f64((f64::from(seek) * 0.618_034).fract());
        client
            .playback()
            .ok_or("the replay has stopped")?
            .seek(position);
        client.update(Duration::ZERO, &())?;
        times.push(began.elapsed());
        if client.world().len() != 1_000 {
            return Err("a seek has lost entities".into());
        }
    }
    times.sort_unstable();
    println!(
        "a seek: {:.1?} at the median, {:.1?} at the most",
        times[times.len() / 2],
        times[times.len() - 1]
    );
    Ok(())
}
