//! More state than a budget or a link takes.

use crate::common::*;

/// Entities that shake, so that no pose can be predicted.
fn shaking(count: usize, change: impl FnOnce(&mut Settings)) -> Result<Sim> {
    let game = scripted(|world| {
        let frame = world.frame();
        world
            .simulated()
            .filter(|entity| entity.owner() == Owner::SERVER)
            .try_for_each(|mut entity| {
                let noise =
                    (entity.id().to_bits() ^ frame << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                // The height says in which frame it was there.
                entity.set_pose(Pose::at([
                    (noise >> 54) as f32 / 500.0,
                    frame as f32 / 100.0,
                    (noise >> 44 & 1023) as f32 / 500.0,
                ])?);
                Ok(())
            })
    });
    let mut sim = start_with(game, change)?;
    (0..count).try_for_each(|_| {
        sim.spawn(Blueprint::at(Pose::IDENTITY).always_relevant(true))
            .map(drop)
    })?;
    Ok(sim)
}

/// The age in seconds of the oldest pose that a client draws.
fn oldest(sim: &mut Sim, client: SimClient) -> f32 {
    let frame = sim.world().unwrap().frame() as f32;
    let proxies = sim
        .client(client)
        .world()
        .entities()
        .filter(|entity| entity.owner() == Owner::SERVER);
    proxies
        .map(|entity| (frame - entity.pose().position()[1] * 100.0) / 30.0)
        .fold(0.0, f32::max)
}

#[test]
fn byte_budget_is_kept_and_nothing_starves() -> Result {
    let mut sim = shaking(1_000, |settings| settings.world.byte_budget = 20_000)?;
    let client = sim.join(HOME)?;
    sim.run(secs(2));
    let stats = sim.measure(secs(5));
    assert!(
        (17_000..21_000).contains(&(stats.sent_bytes / 5)),
        "{stats:?}"
    );
    assert!(stats.staleness.quantile(1.0) < secs(0.5), "{stats:?}");
    assert!(oldest(&mut sim, client) < 0.8);
    Ok(())
}

#[test]
fn state_thins_out_and_stays_fresh_when_the_link_narrows() -> Result {
    let mut sim = shaking(700, |_| {})?;
    let client = sim.join(HOME)?;
    sim.run(secs(3));
    let wide = sim.measure(secs(2));
    sim.set_link(client, HOME.kbps(256))?;
    sim.run(secs(3));
    let narrow = sim.measure(secs(2));
    assert!(
        wide.sent_bytes > 200_000 && (32_000..64_000).contains(&narrow.sent_bytes),
        "{narrow:?}"
    );
    for _ in 0..100 {
        assert!(sim.client(client).stats().round_trip < 0.3 && oldest(&mut sim, client) < 0.8);
        sim.run(secs(0.1));
    }

    sim.set_link(client, HOME)?;
    sim.run(secs(5));
    assert!(sim.measure(secs(2)).sent_bytes > wide.sent_bytes * 9 / 10);
    Ok(())
}

#[test]
fn entity_with_a_priority_stays_fresh_under_a_tight_budget() -> Result {
    let mut sim = shaking(1_000, |settings| settings.world.byte_budget = 8_000)?;
    let client = sim.join(HOME)?;
    let favourite = sim.spawn(
        Blueprint::at(Pose::IDENTITY).interest(Whom::Everyone, Interest::forced().priority(100.0)),
    )?;
    sim.run(secs(4));
    let lag = (sim.truth(favourite).position()[1]
        - sim.seen(client, favourite).unwrap().position()[1])
        * 100.0
        / 30.0;
    assert!(lag < 0.2 && oldest(&mut sim, client) > 0.6, "{lag}");
    Ok(())
}
