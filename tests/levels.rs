//! Loading, placed entities, additive levels and travel.

use crate::common::{wire, *};

fn next_load(sim: &mut Sim, client: SimClient) -> Result<Load> {
    let mut found = None;
    sim.run_until(secs(5), |sim| {
        for event in sim.client(client).events() {
            found = if let ClientEvent::LoadLevel { load, .. } = event {
                Some(load)
            } else {
                found
            };
        }
        found.is_some()
    })?;
    Ok(found.unwrap())
}

#[test]
fn hundred_travels_keep_the_connection_and_the_soul_and_leave_nothing_behind() -> Result {
    let mut sim = start(with_levels(game()))?;
    let client = sim.join(HOME)?;
    let (player, mut events) = (sim.player(client), sim.server().subscribe());
    let mut travel = |count| {
        ["caves", "lobby"]
            .into_iter()
            .cycle()
            .take(count)
            .try_for_each(|level| {
                sim.world()?.travel(level)?;
                sim.run(secs(1));
                (0..50).try_for_each(|_| {
                    sim.spawn(Blueprint::at(at(1.0, 1.0)).with(flying([1.0; 3])))
                        .map(drop)
                })?;
                sim.run(secs(0.5));
                assert_eq!(
                    (sim.player(client), sim.client(client).world().len()),
                    (player, 52)
                );
                assert_eq!(
                    (ending(sim.client(client).events()), sim.world()?.len()),
                    (None, 52)
                );
                assert!(
                    events
                        .drain()
                        .all(|event| matches!(event, ServerEvent::StateChanged { .. }))
                );
                Ok(())
            })
    };
    travel(20)?;
    let grown = growth(|| travel(100))?;
    assert!(grown < 10_000, "{grown} bytes");
    Ok(())
}

#[test]
fn nothing_of_a_level_is_sent_before_it_is_loaded_and_nothing_is_lost() -> Result {
    let mut sim = start(with_levels(game()))?;
    let client = sim.dial(HOME, sim.client_builder().manual_loading())?;
    for level in ["lobby", "annex"] {
        let (load, received) = (next_load(&mut sim, client)?, wire::record(&mut sim, client));
        sim.world()?
            .entity_mut(door(level))?
            .set(Health { hp: 3, ammo: 0 })?;
        sim.run(secs(20));
        assert!(
            received
                .lock()
                .unwrap()
                .iter()
                .all(|payload| wire::field_length(payload, "records") == 0)
        );

        sim.client(client).finish_load(load)?;
        sim.run(secs(2));
        assert_eq!(
            sim.client(client)
                .world()
                .entity(door(level))
                .unwrap()
                .get(),
            Some(Health { hp: 3, ammo: 0 })
        );
        assert!(sim.client(client).is_playing());
        sim.world()?
            .load_additive(if level == "lobby" { "annex" } else { "caves" })?;
    }
    Ok(())
}

#[test]
fn late_answer_about_an_overtaken_load_does_not_count_for_the_next() -> Result {
    let mut sim = start(with_levels(game()))?;
    let client = sim.dial(HOME, sim.client_builder().manual_loading())?;
    let overtaken = next_load(&mut sim, client)?;
    sim.world()?.travel("caves")?;
    let current = next_load(&mut sim, client)?;
    sim.client(client).finish_load(overtaken)?;
    let stale = ["load_begun", "client_ready", "load_failed", "begin"];
    wire::forge(
        &mut sim,
        client,
        stale
            .map(|name| wire::message(&format!("{name} {{ epoch: 1 }}")))
            .into(),
    );
    sim.run(secs(2));
    assert!(!sim.client(client).is_ready());

    sim.client(client).finish_load(current)?;
    sim.run(secs(2));
    assert_eq!(levels(sim.client(client).world()), ["caves"]);
    Ok(())
}

#[test]
fn load_that_fails_ends_that_session_with_the_cause() -> Result {
    let mut sim = start(with_levels(game()))?;
    let other = sim.join(HOME)?;
    let failing = sim.dial(HOME, sim.client_builder().manual_loading())?;
    let load = next_load(&mut sim, failing)?;
    sim.client(failing).fail_load(load, "the disk is full");
    assert_says(
        sim.end_of(failing)?,
        "could not load the level `lobby`: the disk is full",
    );

    for (level, says) in [
        ("lobby", "the client's copy of the level \"lobby\" differs"),
        ("other", "there is no level \"lobby\""),
    ] {
        let client = sim.dial(HOME, Client::builder(game().level(Level::named(level))))?;
        let reason = sim.end_of(client)?;
        assert_eq!(reason.cause(), Cause::Level);
        assert_says(reason, says);
    }
    assert_says(
        sim.world()?.travel("atlantis").unwrap_err(),
        "there is no level \"atlantis\"",
    );
    assert_eq!(ending(sim.client(other).events()), None);
    Ok(())
}

#[test]
fn mode_can_approve_later_and_begin_play_unasked() -> Result {
    let mut sim = start(with_levels(game()).mode(|| Doorman))?;
    let client = sim.dial(HOME, sim.client_builder().spectator())?;
    sim.run(secs(20));
    assert!(!sim.client(client).is_ready());
    sim.world()?.approve(1.into())?;
    sim.world()?.begin_play(1.into(), Some(door("lobby")))?;
    sim.run(secs(1));
    assert_eq!(sim.body(client), door("lobby"));
    Ok(())
}

#[test]
fn placed_entities_have_equal_guids_whatever_the_order_of_loads() -> Result {
    let mut sim = start(with_levels(game()))?;
    let early = sim.join(HARSH)?;
    let mut world = sim.world()?;
    world
        .load_additive("annex")
        .and(world.load_additive("caves"))
        .and(world.unload("annex"))
        .and(world.load_additive("annex"))?;
    drop(world);
    let late = sim.join(HARSH)?;
    sim.settle(secs(10))?;
    for client in [early, late] {
        assert!(
            ["lobby", "caves", "annex"]
                .iter()
                .all(|level| sim.seen(client, door(level)) == Some(at(1.0, 0.0)))
        );
    }
    Ok(())
}

#[test]
fn late_joiner_sees_placed_entities_as_they_now_are() -> Result {
    let mut sim = start(with_levels(game()))?;
    sim.world()?.load_additive("annex")?;
    sim.world()?.load_additive("caves")?;
    sim.run(secs(1));
    sim.world()?
        .entity_mut(door("lobby"))?
        .set_pose(at(7.0, 0.0));
    sim.world()?.entity_mut(door("caves"))?.remove::<Health>()?;
    sim.world()?.despawn(door("annex"))?;

    let client = sim.join(HARSH)?;
    assert_eq!(
        (
            sim.seen(client, door("lobby")),
            sim.seen(client, door("annex"))
        ),
        (Some(at(7.0, 0.0)), None)
    );
    assert!(
        !sim.client(client)
            .world()
            .entity(door("caves"))
            .unwrap()
            .has::<Health>()
    );
    Ok(())
}

#[test]
fn untouched_level_costs_under_two_bytes_an_entity() -> Result {
    let tree = |n: u32| {
        Blueprint::at(at((n % 100) as f32 * 0.8, (n / 100) as f32 * 0.8))
            .with(Health { hp: n, ammo: 0 })
    };
    let mut sim = start(
        game().level(
            (0..10_000)
                .map(tree)
                .fold(Level::named("forest"), Level::place),
        ),
    )?;
    let client = sim.join_with(HOME, sim.client_builder().spectator())?;
    sim.settle(secs(1))?;
    let sent = sim.server().stats().sent_bytes;
    println!("{sent} bytes, the handshake included");
    assert!(sim.client(client).world().len() == 10_000 && sent < 20_000);
    Ok(())
}

#[test]
fn flags_decide_which_placed_entities_a_client_has() -> Result {
    let scenery = Blueprint::at(at(500.0, 0.0)).replicates(false);
    let level = Level::named("lobby")
        .place_named("hill", scenery.clone())
        .place_named("trigger", scenery.load_on_client(false));
    let [hill, trigger] = ["hill", "trigger"].map(|name| level.find(name).unwrap());
    let mut sim = start(game().level(level))?;
    let client = sim.join(HOME)?;
    assert_eq!(
        (sim.seen(client, hill), sim.seen(client, trigger)),
        (Some(at(500.0, 0.0)), None)
    );
    Ok(())
}
