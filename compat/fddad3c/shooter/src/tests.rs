use std::time::Duration;

use greenroom::{Link, Settings, Sim, SimClient};

use super::{
    game::{DAMAGE, FULL_HP},
    shooter::Rocket,
    *,
};

const SECOND: Duration = Duration::from_secs(1);
const LOSSY: Link = Link::rtt_ms(150).jitter_ms(20).loss(0.1);

fn duel(seed: u64, settings: Settings) -> Result<(Sim, SimClient, SimClient)> {
    let mut sim = Sim::builder(game()).seed(seed).settings(settings).check_determinism().start()?;
    let (hunter, prey) = (sim.join(LOSSY)?, sim.join(LOSSY)?);
    sim.run(2 * SECOND);
    Ok((sim, hunter, prey))
}

fn health(sim: &mut Sim, client: SimClient) -> Health {
    sim.client(client).body().unwrap().get().unwrap()
}

fn fire_once(sim: &mut Sim, client: SimClient, rocket: bool) -> Result {
    let aim = aim(sim.client(client)).unwrap();
    sim.tap(client, Controls { rocket, rifle: !rocket, ..aim })
}

#[test]
fn rockets_show_at_once_and_kill_and_the_dead_respawn() -> Result {
    for seed in 0..3 {
        let (mut sim, hunter, prey) = duel(seed, Settings::default())?;
        for _ in 0..2 {
            sim.run(SECOND);
            fire_once(&mut sim, hunter, true)?;
            sim.run_until(SECOND, |sim| sim.client(hunter).world().with::<Rocket>().count() == 1)?;
            assert_eq!(sim.world()?.with::<Rocket>().count(), 0, "seed {seed}");
        }
        sim.run_until(2 * SECOND, |sim| health(sim, prey).hp == 0)?;
        sim.run_until(2 * SECOND, |sim| health(sim, prey).hp == FULL_HP)?;
        sim.settle(3 * SECOND)?;
        let events = sim.client(hunter).events();
        assert_eq!(events.iter().filter(|it| matches!(it, ClientEvent::Message(_))).count(), 1, "seed {seed}");
        assert!(!events.iter().any(|it| matches!(it, ClientEvent::SpawnRejected(_))), "seed {seed}");
    }
    Ok(())
}

#[test]
fn the_rifle_hits_a_runner_only_with_lag_compensation() -> Result {
    for seed in 0..3 {
        for (max_rewind, hp) in [(1.0, FULL_HP - DAMAGE), (0.0, FULL_HP)] {
            let mut settings = Settings::default();
            settings.world.max_rewind = max_rewind;
            let (mut sim, hunter, prey) = duel(seed, settings)?;
            sim.drive(prey, |_| Controls { strafe: 1.0, ..Controls::default() });
            sim.run(SECOND);
            fire_once(&mut sim, hunter, false)?;
            sim.run(SECOND);
            assert_eq!(health(&mut sim, prey).hp, hp, "seed {seed}");
        }
    }
    Ok(())
}
