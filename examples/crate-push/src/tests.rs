use std::time::Duration;

use greenroom::{Result, Sim, SimBuilder};

use crate::{AHEAD, Walk, crate_position, game, join, steer};

/// Pushes for three seconds, checks the outcome, and returns the most rollbacks that the push cost a player.
fn push(builder: SimBuilder, players: usize) -> Result<u64> {
    let mut sim = builder.start()?;
    let players = (0..players)
        .map(|_| join(&mut sim))
        .collect::<Result<Vec<_>>>()?;
    sim.settle(Duration::from_secs(10))?;
    let before: Vec<_> = players
        .iter()
        .map(|&player| sim.client(player).stats().rollbacks)
        .collect();

    steer(&mut sim, &players, AHEAD);
    sim.run(Duration::from_secs(3));
    steer(&mut sim, &players, Walk::default());
    sim.settle(Duration::from_secs(10))?;

    let [_, y, z] = crate_position(&*sim.world()?);
    assert!(
        (y - 0.5).abs() < 0.05 && z > 4.0,
        "the crate ended at y = {y}, z = {z}"
    );
    let during = players
        .iter()
        .zip(before)
        .map(|(&player, before)| sim.client(player).stats().rollbacks - before);
    Ok(during.max().unwrap_or(0))
}

#[test]
fn two_players_move_the_crate_and_everyone_agrees_where_it_stops() -> Result {
    for seed in 0..5 {
        push(Sim::builder(game()).seed(seed), 2)?;
    }
    Ok(())
}

#[test]
fn snapshot_holds_all_that_a_step_depends_on() -> Result {
    push(Sim::builder(game()).check_determinism(), 2).map(drop)
}

#[test]
fn lone_player_is_hardly_ever_rolled_back() -> Result {
    for seed in 0..5 {
        let rollbacks = push(Sim::builder(game()).seed(seed), 1)?;
        assert!(rollbacks <= 5, "seed {seed}: {rollbacks} rollbacks");
    }
    Ok(())
}
