//! What a client's update costs the game's own thread.

use std::{cell::RefCell, rc::Rc, time::Duration};

use cpu_time::ThreadTime;
use greenroom::{
    Blueprint, Game, Link, Pose, Prediction, Schema, Sim, SimClient, Simulation, World,
};

use crate::command::Result;

/// Whatever is simulated here circles the origin, unless it is off the ground.
pub struct Circling;

impl Simulation for Circling {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> greenroom::Result {
        for mut entity in world.simulated() {
            if let [x, 0.0, z] = entity.pose().position() {
                entity
                    .set_pose(Pose::at([x - z * 0.004, 0.0, z + x * 0.004])?.with_yaw(x.atan2(z))?);
            }
        }
        Ok(())
    }
}

/// Each update's CPU time, with the frames that it replayed.
type Updates = Rc<RefCell<Vec<(Duration, u64)>>>;

fn start(
    rtt_ms: u32,
    entities: impl Iterator<Item = Blueprint>,
) -> Result<(Sim, SimClient, Updates)> {
    let mut settings = greenroom::Settings::default();
    settings.world.byte_budget = 0;
    let mut sim = Sim::builder(Game::new("bench", "1", Schema::default()).simulation(|| Circling))
        .settings(settings)
        .start()?;
    for blueprint in entities {
        sim.world()?.spawn(blueprint.always_relevant(true))?;
    }
    let (client, updates) = (sim.join(Link::rtt_ms(rtt_ms))?, Updates::default());
    sim.run(Duration::from_secs(3));
    let log = updates.clone();
    // The simulator's own update follows at the same instant, and finds nothing to do.
    sim.drive(client, move |client| {
        let (replayed, cpu) = (client.stats().replayed_frames, ThreadTime::now());
        if client.update(&()).is_ok() {
            log.borrow_mut()
                .push((cpu.elapsed(), client.stats().replayed_frames - replayed));
        }
    });
    Ok((sim, client, updates))
}

fn ring(count: u32, y: f32) -> impl Iterator<Item = Blueprint> {
    (0..count)
        .filter_map(move |n| Pose::at([10.0 + (n % 997) as f32 / 30.0, y, (n % 13) as f32]).ok())
        .map(Blueprint::at)
}

fn median(updates: &Updates, replayed: u64) -> Result<Duration> {
    let mut times: Vec<_> = updates
        .take()
        .into_iter()
        .filter(|update| update.1 == replayed)
        .map(|update| update.0)
        .collect();
    times.sort_unstable();
    Ok(*times
        .get(times.len() / 2)
        .ok_or(format!("no update replayed {replayed} frames"))?)
}

pub fn proxies() -> Result {
    let (mut sim, _, updates) = start(100, ring(1_000, 0.0))?;
    let cpu = ThreadTime::now();
    sim.run(Duration::from_secs(20));
    println!(
        "an update with 1,000 moving proxies: {:.0?}",
        median(&updates, 0)?
    );
    println!(
        "a whole frame of that client and its server, decoding and QUIC included: {:.0?}",
        cpu.elapsed() / 600
    );
    Ok(())
}

pub fn rollback() -> Result {
    println!(
        "| Predicted entities | Other entities | An update with a 10-frame rollback |\n|---|---|---|"
    );
    for (predicted, others) in [(1, 0), (1, 100_000), (10, 0), (100, 0), (100, 100_000)] {
        let crates =
            ring(predicted - 1, 0.0).map(|blueprint| blueprint.prediction(Prediction::Everyone));
        let (mut sim, client, updates) = start(200, crates.chain(ring(others, 1.0)))?;
        let body = sim
            .client(client)
            .body()
            .ok_or("the client has no body")?
            .id();
        // Some of these round trips make a rollback ten frames long.
        for rtt_ms in (200..340).step_by(2) {
            sim.set_link(client, Link::rtt_ms(rtt_ms))?;
            sim.world()?.entity_mut(body)?.translate([0.5, 0.0, 0.0])?;
            sim.run(Duration::from_millis(500));
        }
        println!("| {predicted} | {others} | {:.0?} |", median(&updates, 10)?);
    }
    Ok(())
}
