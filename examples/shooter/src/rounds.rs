//! The match's timer. Only its end is sent, and each peer counts down by itself.

use greenroom::{Blueprint, Result, To, World};

use crate::shooter::{Round, RoundOver};

pub const SECONDS: f64 = 60.0;

pub fn begin(world: &mut World) -> Result {
    let ends_at = world.clock().as_secs_f64() + SECONDS;
    let round = Round { number: 1, ends_at };
    world.spawn(Blueprint::new().with(round).always_relevant(true))?;
    Ok(())
}

/// On any peer.
pub fn seconds_left(world: &World) -> Option<f64> {
    let (_, round) = world.with::<Round>().next()?;
    Some((round.ends_at - world.clock().as_secs_f64()).max(0.0))
}

pub fn keep_time(world: &mut World) -> Result {
    let now = world.clock().as_secs_f64();
    let over = world.with::<Round>().find(|(_, it)| it.ends_at <= now);
    let Some((timer, number)) = over.map(|(timer, it)| (timer.id(), it.number)) else {
        return Ok(());
    };
    world.entity_mut(timer)?.set(Round {
        number: number + 1,
        ends_at: now + SECONDS,
    })?;
    world.send(To::All, RoundOver { number })
}
