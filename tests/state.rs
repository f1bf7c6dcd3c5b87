//! Components: what arrives, what it costs, and what the game is told.

use crate::common::{wire, *};

fn get<T: Component>(sim: &mut Sim, client: SimClient, entity: Entity) -> Option<T> {
    sim.client(client).world().entity(entity)?.get()
}

/// The payload bytes of all packets with records that `change` causes.
fn cost(
    sim: &mut Sim,
    client: SimClient,
    change: impl FnOnce(&mut World) -> Result,
) -> Result<Vec<usize>> {
    sim.run(secs(1));
    let received = wire::record(sim, client);
    change(&mut *sim.world()?)?;
    sim.run(secs(2));
    let received = received.lock().unwrap();
    Ok(received
        .iter()
        .map(|payload| wire::field_length(payload, "records"))
        .filter(|&length| length > 0)
        .collect())
}

#[test]
fn client_is_told_of_each_add_change_and_removal() -> Result {
    let mut sim = start(game())?;
    let (client, entity) = (sim.join(HARSH)?, sim.spawn(at(1.0, 1.0))?);
    sim.settle(secs(5))?;
    assert!(
        sim.client(client)
            .events()
            .contains(&ClientEvent::Spawned(entity))
    );
    for hp in [Some(5), Some(6), None] {
        match hp {
            Some(hp) => sim
                .world()?
                .entity_mut(entity)?
                .set(Health { hp, ammo: 0 })?,
            None => sim.world()?.entity_mut(entity)?.remove::<Health>()?,
        }
        sim.settle(secs(5))?;
        let events = sim.client(client).events();
        assert!(
            matches!(events[..], [ClientEvent::Changed { entity: it, component, .. }] if it == entity && component.is::<Health>())
        );
        assert_eq!(get(&mut sim, client, entity).map(|it: Health| it.hp), hp);
    }
    Ok(())
}

#[test]
fn one_small_field_of_a_large_component_costs_a_few_bytes_once() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    (0..1_000).try_for_each(|_| sim.spawn(at(1.0, 1.0)).map(drop))?;
    let entity = sim.spawn(Blueprint::at(at(1.0, 1.0)).with(Bag {
        blob: vec![7; 1_024],
        ..Bag::default()
    }))?;

    let changed = cost(&mut sim, client, |world| {
        world
            .entity_mut(entity)?
            .update(|bag: &mut Bag| bag.count = 1_000)
    })?;
    // The field's tag and length take two more.
    assert!(matches!(changed[..], [..=10]), "{changed:?}");
    assert!(
        cost(&mut sim, client, |world| world
            .entity_mut(entity)?
            .update(|_: &mut Bag| ()))?
        .is_empty()
    );
    Ok(())
}

#[test]
fn spawn_of_a_prefab_carries_only_what_differs() -> Result {
    const CHEST: Uuid = Uuid::from_u128(1);
    let bag = Bag {
        blob: vec![7; 800],
        count: 1,
        ..Bag::default()
    };
    let mut sim = start(game().prefab(CHEST, Blueprint::new().with(bag.clone())))?;
    let (client, own, mut chest) = (sim.join(HOME)?, Bag { count: 2, ..bag }, Entity::default());
    let spawn = |world: &mut World| {
        world
            .spawn(Blueprint::at(at(1.0, 1.0)).prefab(CHEST).with(own.clone()))
            .map(|it| chest = it)
    };
    assert!(matches!(cost(&mut sim, client, spawn)?[..], [..20]));
    assert_eq!(
        (
            get(&mut sim, client, chest),
            sim.client(client).world().prefab_of(chest)
        ),
        (Some(own), Some(CHEST))
    );
    Ok(())
}

#[test]
fn quantised_field_is_rounded_and_a_finer_change_is_not_sent() -> Result {
    let mut sim = start(game())?;
    let look = |scale| Look {
        scale,
        ..Look::default()
    };
    let (client, entity) = (
        sim.join(HOME)?,
        sim.spawn(Blueprint::at(at(1.0, 1.0)).with(look(1.3)))?,
    );
    assert!(
        cost(&mut sim, client, |world| world
            .entity_mut(entity)?
            .set(look(1.2)))?
        .is_empty()
    );
    assert_eq!(get(&mut sim, client, entity), Some(look(1.25)));
    Ok(())
}

#[test]
fn name_is_sent_once_to_each_client_and_then_as_an_index() -> Result {
    let mut sim = start(game())?;
    let look = Look {
        mesh: "meshes/a-rather-long-asset-name".into(),
        scale: 0.0,
    };
    sim.spawn(Blueprint::at(at(1.0, 1.0)).with(look.clone()))?;
    let late = sim.dial(HOME, sim.client_builder())?;
    let received = wire::record(&mut sim, late);
    for _ in 0..5 {
        sim.run(secs(1));
        sim.spawn(Blueprint::at(at(1.0, 1.0)).with(look.clone()))?;
    }
    sim.settle(secs(1))?;
    assert_eq!(
        sim.client(late)
            .world()
            .entities()
            .filter(|entity| entity.get() == Some(look.clone()))
            .count(),
        6
    );
    assert_eq!(wire::count(&received.lock().unwrap(), &look.mesh), 1);
    Ok(())
}

#[test]
fn set_equals_the_servers_when_entities_spawn_and_die_during_the_load() -> Result {
    let mut sim = start(game())?;
    let client = sim.dial(HARSH, sim.client_builder().spectator().manual_loading())?;
    let (mut living, mut load) = (Vec::new(), None);
    for frame in 0..200 {
        living.push(sim.spawn(at(1.0, 1.0))?);
        if frame % 3 == 2 {
            sim.world()?.despawn(living.remove(living.len() / 2))?;
        }
        sim.next_frame();
        for event in sim.client(client).events() {
            load = if let ClientEvent::LoadLevel { load, .. } = event {
                Some(load)
            } else {
                load
            };
        }
    }
    sim.client(client).finish_load(load.unwrap())?;
    sim.run_until(secs(10), |sim| sim.client(client).is_ready())?;
    let mut seen: Vec<_> = sim
        .client(client)
        .world()
        .entities()
        .map(EntityData::id)
        .collect();
    seen.sort();
    assert_eq!(seen, living);
    Ok(())
}

#[test]
fn references_resolve_whatever_the_order() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HARSH)?;
    let (near, far) = (sim.spawn(at(1.0, 0.0))?, sim.spawn(at(900.0, 0.0))?);
    for (from, to) in [(near, far), (far, near)] {
        sim.world()?
            .entity_mut(from)?
            .set(Friend { other: Some(to) })?;
    }
    sim.settle(secs(5))?;
    assert_eq!(
        (get(&mut sim, client, near), sim.seen(client, far)),
        (Some(Friend { other: Some(far) }), None)
    );

    sim.world()?.entity_mut(far)?.teleport(at(2.0, 0.0));
    sim.settle(secs(5))?;
    assert_eq!(
        get(&mut sim, client, far),
        Some(Friend { other: Some(near) })
    );
    Ok(())
}

#[test]
fn list_that_grows_while_a_client_joins_has_each_entry_once() -> Result {
    let mut sim = start(game())?;
    let entity = sim.spawn(Blueprint::at(at(1.0, 1.0)).with(Bag::default()))?;
    let client = sim.dial(HOME.loss(0.1), sim.client_builder())?;
    for item in 0..120 {
        sim.world()?
            .entity_mut(entity)?
            .update(|bag: &mut Bag| bag.items.push(item))?;
        sim.next_frame();
        assert!(
            get(&mut sim, client, entity).is_none_or(|bag: Bag| bag
                .items
                .iter()
                .zip(0..)
                .all(|(&a, b)| a == b))
        );
    }
    sim.settle(secs(3))?;
    assert_eq!(
        get::<Bag>(&mut sim, client, entity).unwrap().items.len(),
        120
    );
    Ok(())
}

#[test]
fn field_back_at_zero_and_an_emptied_list_arrive() -> Result {
    let mut sim = start(game())?;
    let full = Bag {
        items: vec![1, 2],
        blob: vec![3],
        count: 4,
    };
    let (client, entity) = (
        sim.join(HARSH)?,
        sim.spawn(Blueprint::at(at(1.0, 1.0)).with(full))?,
    );
    sim.settle(secs(5))?;
    sim.world()?.entity_mut(entity)?.set(Bag::default())?;
    sim.settle(secs(5))?;
    assert_eq!(get(&mut sim, client, entity), Some(Bag::default()));
    Ok(())
}

#[test]
fn fifty_thousand_spawns_arrive_paced_and_then_the_link_falls_quiet() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    for n in 0..50_000 {
        sim.spawn(Blueprint::at(at(n as f32 / 1e3, 1.0)).with(Health { hp: n, ammo: 0 }))?;
    }
    while sim.client(client).world().len() <= 50_000 {
        assert!(sim.measure(secs(1)).sent_bytes < 135_000 && sim.now() < secs(20));
    }
    sim.settle(secs(1))?;
    assert!(sim.measure(secs(4)).sent_bytes < 4 * 700);
    Ok(())
}

#[test]
fn flags_decide_what_clients_get() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let unshared = sim.spawn(Blueprint::at(at(1.0, 0.0)).replicates(false))?;
    let pinned = sim.spawn(Blueprint::at(at(1.0, 0.0)).replicates_movement(false))?;
    let scores = sim.spawn(Blueprint::new().always_relevant(true).with(Friend {
        other: Some(unshared),
    }))?;
    sim.next_frame();
    sim.world()?.entity_mut(pinned)?.set_pose(at(9.0, 0.0));
    sim.settle(secs(1))?;
    assert_eq!(
        (sim.seen(client, unshared), sim.seen(client, pinned)),
        (None, Some(at(1.0, 0.0)))
    );
    assert_eq!(
        get(&mut sim, client, scores),
        Some(Friend {
            other: Some(unshared)
        })
    );
    assert_says(
        sim.spawn(Blueprint::new()).unwrap_err(),
        "must be `always_relevant`",
    );
    Ok(())
}

#[test]
fn value_that_is_oversized_or_not_finite_is_an_error_and_changes_nothing() -> Result {
    let mut sim = start(game())?;
    let entity = sim.spawn(at(1.0, 1.0))?;
    let mut world = sim.world()?;
    let mut entity = world.entity_mut(entity)?;
    assert_says(
        entity
            .set(Bag {
                blob: vec![0; 70_000],
                ..Bag::default()
            })
            .unwrap_err(),
        "the limit `component`",
    );
    assert_says(
        entity.set(flying([0.0, f32::NAN, 0.0])).unwrap_err(),
        "velocity",
    );
    assert!(!entity.has::<Bag>() && !entity.has::<Flight>());
    Ok(())
}
