//! Who sees what, how often and how precisely.

use crate::common::*;

fn put(sim: &mut Sim, entity: Entity, x: f32, then: f64) -> Result {
    sim.world()?.entity_mut(entity)?.set_pose(at(x, 0.0));
    sim.run(secs(then));
    Ok(())
}

#[test]
fn entity_is_gained_at_the_enter_radius_and_lost_a_grace_after_the_leave_radius() -> Result {
    let mut sim = start(game())?;
    let (client, entity) = (sim.join(HOME)?, sim.spawn(at(500.0, 0.0))?);
    for (x, wait, is_seen) in [
        (121.0, 3.0, false),
        (119.0, 0.6, true),
        (149.0, 3.0, true),
        (151.0, 1.4, true),
        (151.0, 0.7, false),
    ] {
        put(&mut sim, entity, x, wait)?;
        assert_eq!(
            sim.seen(client, entity).is_some(),
            is_seen,
            "{wait} s at {x} m"
        );
    }
    Ok(())
}

#[test]
fn each_tier_has_its_rate() -> Result {
    for (distance, expected) in [(10.0, 300), (50.0, 100), (100.0, 30), (200.0, 0)] {
        let mut sim = start(game())?;
        sim.join(HOME)?;
        sim.spawn(Blueprint::at(at(distance, -5.0)).with(flying([0.0, 0.0, 1.0])))?;
        sim.run(secs(1));
        assert!(
            sim.measure(secs(10)).pose_updates.abs_diff(expected) <= 1,
            "at {distance} m"
        );
    }
    Ok(())
}

/// A client in the second of two worlds, which has settings of its own.
fn in_own_world(change: impl FnOnce(&mut WorldSettings)) -> Result<(Sim, SimClient)> {
    let own = WorldSpec::new("own", "arena")
        .settings(settings(|settings| change(&mut settings.world)).world);
    let mut sim = Sim::builder(game())
        .server(|server| server.world("usual").world(own))
        .start()?;
    let client = sim.join(HOME)?;
    sim.world()?.move_to_world(1.into(), "own", &[])?;
    sim.run(secs(2));
    Ok((sim, client))
}

#[test]
fn world_has_its_own_radii_and_grace_on_any_grid() -> Result {
    for (cell_size, half_extent) in [
        (64.0, 8_192.0),
        (2.0, 100.0),
        (1_000.0, 1_000.0),
        (4.0, 8.0),
    ] {
        let (mut sim, client) = in_own_world(|world| {
            world.cell_size = cell_size;
            world.half_extent = half_extent;
            world.near_radius = 5.0;
            world.mid_radius = 10.0;
            world.enter_radius = 20.0;
            world.leave_radius = 40.0;
            world.grace = 4.0;
        })?;
        let entity = sim.world_named("own")?.spawn(at(500.0, 0.0))?;
        for (x, wait, is_seen) in [
            (21.0, 2.0, false),
            (19.0, 1.0, true),
            (39.0, 6.0, true),
            (41.0, 3.8, true),
            (41.0, 1.2, false),
        ] {
            sim.world_named("own")?
                .entity_mut(entity)?
                .set_pose(at(x, 0.0));
            sim.run(secs(wait));
            assert_eq!(
                sim.seen(client, entity).is_some(),
                is_seen,
                "{wait} s at {x} m, in cells of {cell_size} m"
            );
        }
    }
    Ok(())
}

#[test]
fn world_has_its_own_tiers() -> Result {
    for (distance, expected) in [(3.0, 150), (8.0, 50), (15.0, 10)] {
        let (mut sim, _) = in_own_world(|world| {
            world.near_radius = 5.0;
            world.mid_radius = 10.0;
            world.near.rate = 15.0;
            world.mid.rate = 5.0;
            world.far.rate = 1.0;
        })?;
        sim.world_named("own")?
            .spawn(Blueprint::at(at(distance, -1.0)).with(flying([0.0, 0.0, 0.2])))?;
        sim.run(secs(1));
        let updates = sim.measure(secs(10)).pose_updates;
        assert!(updates.abs_diff(expected) <= 1, "{updates} at {distance} m");
    }
    Ok(())
}

#[test]
fn slow_tiers_are_spread_evenly_over_frames() -> Result {
    let mut sim = start(game())?;
    sim.join(HOME)?;
    (0..500).try_for_each(|_| {
        sim.spawn(Blueprint::at(at(100.0, 0.0)).with(flying([0.0, 0.0, 1.0])))
            .map(drop)
    })?;
    sim.run(secs(2));
    for _ in 0..20 {
        let before = sim.server().stats().pose_updates;
        sim.next_frame();
        assert!((45..=55).contains(&(sim.server().stats().pose_updates - before)));
    }
    Ok(())
}

#[test]
fn entity_that_leaves_and_returns_is_whole_again_with_its_role() -> Result {
    for (prediction, role) in [
        (Prediction::Owner, Role::SimulatedProxy),
        (Prediction::Everyone, Role::AutonomousProxy),
    ] {
        leave_and_return(prediction, role)?;
    }
    Ok(())
}

fn leave_and_return(prediction: Prediction, role: Role) -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HARSH)?;
    let entity = sim.spawn(
        Blueprint::at(at(5.0, 0.0))
            .with(Health { hp: 1, ammo: 0 })
            .prediction(prediction),
    )?;
    // It returns within the grace, as the despawn leaves, and long after.
    for (hp, away) in (2..).zip([0.5, 1.6, 1.7, 1.8, 1.9, 5.0]) {
        put(&mut sim, entity, 400.0, away)?;
        sim.world()?
            .entity_mut(entity)?
            .set(Health { hp, ammo: 0 })?;
        put(&mut sim, entity, 5.0, 0.5)?;
        sim.settle(secs(5))?;
        let copy = sim.client(client).world().entity(entity).unwrap();
        assert_eq!(
            (copy.get(), copy.role()),
            (Some(Health { hp, ammo: 0 }), role)
        );
    }
    assert!(
        sim.client(client)
            .events()
            .contains(&ClientEvent::Despawned(entity))
    );
    Ok(())
}

#[test]
fn resting_pose_sharpens_as_the_viewer_walks_up_to_it() -> Result {
    let mut sim = start(game())?;
    let (client, entity) = (sim.join(HOME)?, sim.spawn(at(110.0444, 0.0))?);
    for (seconds, error) in [(0.0, 0.0444), (5.0, 0.0044), (5.0, 0.0004)] {
        sim.hold(client, walking(10, 0), secs(seconds));
        sim.run(secs(2));
        let off = sim
            .seen(client, entity)
            .unwrap()
            .distance(sim.truth(entity));
        assert!((off - error).abs() < 1e-4, "it is {off} m off");
    }
    Ok(())
}

#[test]
fn interest_works_outside_the_grid() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let (body, near, far) = (
        sim.body(client),
        sim.spawn(at(50_010.0, 0.0))?,
        sim.spawn(at(51_000.0, 0.0))?,
    );
    sim.world()?.entity_mut(body)?.teleport(at(50_000.0, 0.0));
    sim.settle(secs(2))?;
    assert!(sim.seen(client, near).is_some() && sim.seen(client, far).is_none());
    Ok(())
}

#[test]
fn spectator_sees_what_is_around_its_viewpoint() -> Result {
    let mut sim = start(game())?;
    let client = sim.join_with(HOME, sim.client_builder().spectator())?;
    let (player, here, there) = (
        sim.player(client),
        sim.spawn(at(0.0, 0.0))?,
        sim.spawn(at(900.0, 0.0))?,
    );
    sim.world()?
        .set_viewpoint(player, Some([890.0, 0.0, 0.0]))?;
    sim.settle(secs(3))?;
    assert!(sim.seen(client, there).is_some() && sim.seen(client, here).is_none());
    Ok(())
}

#[test]
fn leave_radius_below_the_enter_radius_is_a_settings_error() {
    let error = start_with(game(), |settings| settings.world.leave_radius = 100.0).unwrap_err();
    assert_says(
        error,
        "`world.leave_radius` is 100, but must not be below `enter_radius`",
    );
}

#[test]
fn players_rule_beats_its_groups_and_those_beat_everyones() -> Result {
    let mut sim = start(game())?;
    let clients = [sim.join(HOME)?, sim.join(HOME)?, sim.join(HOME)?];
    let [_, member, excepted] = clients.map(|client| sim.player(client));
    let entity =
        sim.spawn(Blueprint::at(at(900.0, 0.0)).interest(Whom::Group(7), Interest::forced()))?;
    sim.world()?.set_groups(member, &[7])?;
    sim.world()?.set_groups(excepted, &[7])?;
    for (whom, interest, expected) in [
        (Whom::Everyone, Interest::hidden(), [false, true, true]),
        (excepted.into(), Interest::hidden(), [false, true, false]),
        (Whom::Everyone, Interest::forced(), [true, true, false]),
        (excepted.into(), Interest::default(), [true, true, true]),
    ] {
        sim.world()?
            .entity_mut(entity)?
            .set_interest(whom, interest)?;
        sim.run(secs(0.3));
        assert_eq!(
            clients.map(|client| sim.seen(client, entity).is_some()),
            expected
        );
    }
    Ok(())
}

#[test]
fn pinned_tier_holds_at_any_distance() -> Result {
    let mut sim = start(game())?;
    sim.join(HOME)?;
    let pinned = Interest::default().tier(Tier::Near);
    sim.spawn(
        Blueprint::at(at(100.0, 0.0))
            .with(flying([0.0, 0.0, 1.0]))
            .interest(Whom::Everyone, pinned),
    )?;
    sim.run(secs(1));
    assert_eq!(sim.measure(secs(2)).pose_updates, 60);
    Ok(())
}
