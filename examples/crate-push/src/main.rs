//! Two players push one crate, with Rapier for physics, on a simulated network.
//!
//!     cargo run -p crate-push

mod game;
mod physics;
#[cfg(test)]
mod tests;

use std::time::Duration;

use game::{Cargo, PUSHER, Walk, game};
use greenroom::{Link, Result, Sim, SimClient, World};

const LINK: Link = Link::rtt_ms(120).loss(0.05);
const AHEAD: Walk = Walk { x: 0.0, z: 1.0 };

fn main() -> Result {
    let mut sim = Sim::builder(game()).start()?;
    let players = [join(&mut sim)?, join(&mut sim)?];
    sim.settle(Duration::from_secs(10))?;

    // While the crate moves, the clients have it ahead of the server.
    steer(&mut sim, &players, AHEAD);
    for second in 1..=3 {
        sim.run(Duration::from_secs(1));
        report(&mut sim, &players, &format!("{second} s"))?;
    }
    steer(&mut sim, &players, Walk::default());
    sim.settle(Duration::from_secs(10))?;
    report(&mut sim, &players, "at rest")
}

fn join(sim: &mut Sim) -> Result<SimClient> {
    sim.join_with(LINK, sim.client_builder().class(PUSHER))
}

fn steer(sim: &mut Sim, players: &[SimClient], stick: Walk) {
    for &player in players {
        sim.drive(player, move |_| stick);
    }
}

fn crate_position(world: &World) -> [f32; 3] {
    world
        .entities()
        .find(|it| it.has::<Cargo>())
        .expect("the crate is in view")
        .pose()
        .position()
}

fn report(sim: &mut Sim, players: &[SimClient], when: &str) -> Result {
    println!("{when}\n  server    {:.3?}", crate_position(&*sim.world()?));
    for (number, &player) in (1..).zip(players) {
        let client = sim.client(player);
        println!(
            "  client {number}  {:.3?}  {} rollbacks",
            crate_position(client.world()),
            client.stats().rollbacks
        );
    }
    Ok(())
}
