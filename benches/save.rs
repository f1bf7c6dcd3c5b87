//! What a save costs the frames of a world of 100,000 entities.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use greenroom::{Blueprint, Game, HostedWorld, Pose, Save, Server, Simulation, World, WorldSpec};

use crate::command::Result;
use generated::play::{Health, Look};

#[allow(dead_code, reason = "only two components are used")]
mod generated {
    greenroom::include_schema!("play");
}

const ENTITIES: u32 = 100_000;
const SAVES: usize = 15;

/// Moves every entity in each frame, and writes a component of so many.
struct Stirring(usize);

impl Simulation for Stirring {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> greenroom::Result {
        for (number, mut entity) in world.simulated().enumerate() {
            entity.translate([0.01, 0.0, 0.0])?;
            if number < self.0 {
                entity.update(|health: &mut Health| health.hp += 1)?;
            }
        }
        Ok(())
    }
}

/// The CPU time of one frame. It then waits, as the Replicator would otherwise fall behind.
fn frame(world: &mut HostedWorld) -> Result<Duration> {
    let began = cpu_time::ThreadTime::now();
    world.step()?;
    let time = began.elapsed();
    std::thread::sleep(Duration::from_millis(60));
    Ok(time)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}

/// Saves again and again. Returns the last save, and prints its row.
fn measure(server: &Server, written: usize) -> Result<Save> {
    let spec = WorldSpec::from(&*format!("writing-{written}"));
    let mut hosted = server.host_world(spec, Stirring(written), ())?;
    for n in 0..ENTITIES {
        let pose = Pose::at([(n % 300) as f32, 0.0, (n / 300) as f32])?.with_yaw(n as f32)?;
        let look = Look {
            mesh: format!("meshes/walker-{}", n % 8),
            scale: 1.0,
        };
        let health = Health { hp: 100, ammo: 30 };
        hosted
            .world_mut()
            .spawn(Blueprint::at(pose).with(health).with(look))?;
    }
    let (mut plain, mut worst, mut last) = (Vec::new(), Vec::new(), None);
    for _ in 0..SAVES {
        for _ in 0..5 {
            plain.push(frame(&mut hosted)?);
        }
        let (sender, saves) = mpsc::channel();
        hosted
            .world_mut()
            .save(move |save| drop(sender.send(save)))?;
        let mut times = Vec::new();
        let save = loop {
            times.push(frame(&mut hosted)?);
            if let Ok(save) = saves.try_recv() {
                break save?;
            }
        };
        worst.extend(times.iter().max());
        last = Some((save, times.len()));
    }
    let (save, frames) = last.ok_or("nothing was saved")?;
    let (plain, worst) = (median(plain), median(worst));
    println!(
        "| {written} | {plain:.1?} | {:.1?} | {frames} |",
        worst.saturating_sub(plain)
    );
    Ok(save)
}

pub fn run() -> Result {
    let game = Game::new("bench", "1", generated::schema());
    let server = Server::builder(game)
        .bind("127.0.0.1:0")
        .no_world()
        .start()?;
    println!(
        "| Entities written in each frame | A frame | Added to a save's worst frame | Frames |\n|---|---|---|---|"
    );
    measure(&server, 0)?;
    measure(&server, 10_000)?;
    let bytes = measure(&server, ENTITIES as usize)?.to_bytes();
    let (size, began) = (bytes.len(), Instant::now());
    let spec = WorldSpec::from("restored").restore(Save::from_bytes(bytes)?);
    let restored = server.host_world(spec, (), ())?;
    println!(
        "{} entities in {size} bytes, restored in {:.0?}",
        restored.world().len(),
        began.elapsed()
    );
    Ok(())
}
