//! A component with `option (greenroom.predicted) = false`, on an entity that is predicted.

use crate::common::{
    squad::{self, Gear, Orders, Vitals, stepping},
    *,
};

fn hp(sim: &mut Sim, client: SimClient, entity: Entity) -> Option<u32> {
    let vitals = sim.client(client).world().entity(entity)?.get::<Vitals>()?;
    Some(vitals.hp)
}

/// The rollbacks of a walking player while the server writes its body 150 times.
fn rollbacks(write: fn(&mut EntityMut, u32) -> Result) -> Result<u64> {
    let mut sim = start(squad::game())?;
    let client = sim.join(HOME)?;
    let body = sim.body(client);
    sim.drive(client, |_| Orders { x: 3 });
    sim.run(secs(1));
    let before = sim.client(client).stats().rollbacks;
    for count in 1..=150 {
        write(&mut sim.world()?.entity_mut(body)?, count)?;
        sim.next_frame();
    }
    sim.drive(client, |_| Orders::default());
    sim.settle(secs(2))?;
    Ok(sim.client(client).stats().rollbacks - before)
}

#[test]
fn servers_writes_roll_nothing_back() -> Result {
    let of_predicted = rollbacks(|body, tide| {
        body.set(Gear {
            tide: tide.into(),
            ..Gear::default()
        })
    })?;
    let of_unpredicted = rollbacks(|body, hp| match hp % 50 {
        25 => body.remove::<Vitals>(),
        _ => body.set(Vitals { hp }),
    })?;
    assert!(
        of_predicted > 100 && of_unpredicted == 0,
        "{of_predicted}, {of_unpredicted}"
    );
    Ok(())
}

#[test]
fn shared_step_writes_it_on_the_server_alone_and_no_replay_takes_it_back() -> Result {
    let game = stepping(|world| {
        for mut entity in world.simulated_with::<Vitals>() {
            entity.update(|vitals: &mut Vitals| vitals.hp += 1)?;
        }
        Ok(())
    });
    let mut sim = Sim::builder(game).check_determinism().start()?;
    let client = sim.join(POOR)?;
    let body = sim.body(client);
    sim.world()?.entity_mut(body)?.set(Vitals { hp: 1 })?;
    sim.drive(client, |_| Orders { x: 3 });
    let mut last = None;
    for frame in 0..300 {
        if frame % 10 == 0 {
            sim.world()?.entity_mut(body)?.translate([0.0, 0.0, 0.5])?;
        }
        sim.next_frame();
        let truth = sim
            .world()?
            .entity(body)
            .unwrap()
            .get::<Vitals>()
            .unwrap()
            .hp;
        let seen = hp(&mut sim, client, body);
        assert!(
            last <= seen && seen < Some(truth),
            "{last:?}, {seen:?}, {truth}"
        );
        assert!(frame < 30 || seen > Some(truth - 20));
        last = seen;
    }
    assert!(sim.client(client).stats().rollbacks > 20);
    sim.run_for(secs(0.1))
}

#[test]
fn field_for_the_group_corrects_a_friend_and_does_not_trouble_a_stranger() -> Result {
    // Every client runs this on the crate, though only some are sent the field.
    let game = stepping(|world| {
        for mut entity in world.simulated_with::<Gear>() {
            entity.update(|gear: &mut Gear| gear.ammo += 1)?;
            entity.translate([0.0, 0.0, 0.1])?;
        }
        Ok(())
    });
    let mut sim = start(game)?;
    let [owner, friend, stranger] = [sim.join(HOME)?, sim.join(HOME)?, sim.join(HOME)?];
    for client in [owner, friend] {
        let player = sim.player(client);
        sim.world()?.set_groups(player, &[1])?;
    }
    let blueprint = Blueprint::at(at(1.0, 0.0))
        .with(Gear::default())
        .owned_by(sim.player(owner));
    let crate_ = sim.spawn(blueprint.prediction(Prediction::Everyone))?;
    sim.run(secs(1));
    let before = [friend, stranger].map(|client| sim.client(client).stats().rollbacks);
    sim.world()?
        .entity_mut(crate_)?
        .update(|gear: &mut Gear| gear.ammo = 5_000)?;
    sim.run(secs(2));
    let after = [friend, stranger].map(|client| sim.client(client).stats().rollbacks);
    let ammo = [friend, stranger].map(|client| {
        sim.client(client)
            .world()
            .entity(crate_)
            .unwrap()
            .get::<Gear>()
            .unwrap()
            .ammo
    });
    assert_eq!([after[0] - before[0], after[1] - before[1]], [1, 0]);
    assert!(ammo[0] > 5_000 && ammo[1] < 200, "{ammo:?}");

    // Whoever leaves the group does not count on from the true value.
    let player = sim.player(friend);
    sim.world()?.set_groups(player, &[])?;
    sim.run(secs(1));
    let gear = sim
        .client(friend)
        .world()
        .entity(crate_)
        .unwrap()
        .get::<Gear>();
    assert!(gear.unwrap().ammo < 200);
    Ok(())
}

#[test]
fn shared_step_may_add_it_and_then_update_it() -> Result {
    let mut sim = start(stepping(|world| {
        for mut entity in world.simulated() {
            if !entity.has::<Vitals>() {
                entity.set(Vitals { hp: 100 })?;
                entity.update(|vitals: &mut Vitals| vitals.hp -= vitals.hp.min(1))?;
            }
        }
        Ok(())
    }))?;
    let client = sim.join_with(HOME, sim.client_builder().spectator())?;
    sim.client(client).request_body("", at(1.0, 1.0))?;
    sim.run_for(secs(1))?;
    let body = sim.body(client);
    assert_eq!(hp(&mut sim, client, body), Some(99));
    Ok(())
}
