//! Entities that ride on others.

use std::{cell::Cell, rc::Rc};

use crate::common::raid::{LINKS, Ride, Steer, boarding, game, steering};
use crate::common::*;

/// It drives at 15 m/s in a circle of 10 m radius.
fn car(x: f32) -> Blueprint {
    Blueprint::at(at(x, 0.0)).with(Ride {
        speed: 15.0,
        turn: 1.5,
    })
}

fn watched(seed: u64) -> Result<Sim> {
    let builder = Sim::builder(game()).seed(seed);
    builder.check_picture().check_determinism().start()
}

fn parent_seen(sim: &mut Sim, client: SimClient, child: Entity) -> Option<Entity> {
    sim.client(client).world().entity(child)?.parent()
}

/// The furthest that a client draws a child from a place on its parent, and in how many pictures.
fn stray(sim: &mut Sim, client: SimClient, child: Entity, place: Pose) -> Rc<Cell<(f32, u32)>> {
    let worst = Rc::new(Cell::new((0.0f32, 0)));
    let record = worst.clone();
    sim.render(client, || secs(0.011));
    sim.drive(client, move |client| {
        let world = client.world();
        if let Some(child) = world.entity(child) {
            let parent = world.entity(child.parent().expect("it is attached"));
            let seat = parent.expect("a child comes with its parent").drawn_pose();
            let off = child.drawn_pose().distance(seat.compose(place));
            let (worst, pictures) = record.get();
            record.set((worst.max(off), pictures + 1));
        }
        Steer::default()
    });
    worst
}

#[test]
fn poses_compose_invert_and_transform_points() -> Result {
    let car = at(10.0, 0.0).with_yaw(std::f32::consts::FRAC_PI_2)?;
    let ahead = Pose::at(car.transform_point([0.0, 0.0, 2.0]))?;
    assert!(ahead.distance(at(12.0, 0.0)) < 1e-5);
    let seat = at(0.0, 2.0).with_yaw(0.5)?;
    let back = car.inverse().compose(car.compose(seat));
    assert!(back.distance(seat) < 1e-5 && back.angle(seat) < 1e-3);
    Ok(())
}

#[test]
fn everyone_draws_a_passenger_and_a_far_gun_within_a_centimetre() -> Result {
    for link in LINKS {
        let mut sim = watched(1)?;
        let clients = [sim.join(link)?, sim.join(link)?, sim.join(link)?];
        let [passenger, bystander, sniper] = clients;
        let (near, far) = (sim.spawn(car(0.0))?, sim.spawn(car(90.0))?);
        let (seat, hand) = (Pose::at([0.513, 0.8, -1.207])?, Pose::at([0.3, 1.4, 0.45])?);
        let body = sim.body(passenger);
        sim.world()?.attach_at(body, near, seat)?;
        let gunner = sim.spawn(Blueprint::at(seat).child_of(far))?;
        let gun = sim.spawn(Blueprint::at(hand).child_of(gunner))?;
        let post = sim.body(sniper);
        sim.world()?.entity_mut(post)?.teleport(at(0.0, 1.0));
        sim.run_for(secs(3))?;

        let strays = [
            stray(&mut sim, passenger, body, seat),
            stray(&mut sim, bystander, body, seat),
            stray(&mut sim, sniper, gun, hand),
        ];
        sim.run_for(secs(20))?;
        for (worst, pictures) in strays.map(|stray| stray.get()) {
            println!("{worst} m off in {pictures} pictures");
            assert!(worst < 0.01 && pictures > 1_500);
        }
        let composed = sim.truth(far).compose(seat).compose(hand);
        assert!(sim.truth(gun).distance(composed) < 1e-3);
    }
    Ok(())
}

#[test]
fn rider_who_stands_on_a_platform_does_not_slide_or_roll_back() -> Result {
    for (seed, link) in (0..6).zip(LINKS.into_iter().cycle()) {
        let mut sim = watched(seed)?;
        let (rider, watcher) = (sim.join(link)?, sim.join(link)?);
        let ride = Ride {
            speed: 3.0,
            turn: 0.4,
        };
        let platform = sim.spawn(Blueprint::at(Pose::IDENTITY).with(ride))?;
        sim.run_for(secs(1.5))?;
        sim.tap(rider, boarding())?;
        sim.hold(rider, steering(1), secs(1));
        sim.run_for(secs(3))?;

        let body = sim.body(rider);
        let place = sim.world()?.entity(body).unwrap().local_pose();
        assert_eq!(parent_seen(&mut sim, watcher, body), Some(platform));
        let rollbacks = sim.client(rider).stats().rollbacks;
        let strays = [rider, watcher].map(|client| stray(&mut sim, client, body, place));
        sim.run_for(secs(10))?;
        for (worst, pictures) in strays.map(|stray| stray.get()) {
            println!("slid {worst} m");
            assert!(worst < 0.05 && pictures > 800, "seed {seed}");
        }
        assert_eq!(sim.client(rider).stats().rollbacks, rollbacks);
    }
    Ok(())
}

#[test]
fn getting_on_and_off_does_not_jump_for_anyone() -> Result {
    for (seed, link) in (0..6).zip(LINKS.into_iter().cycle()) {
        let mut sim = watched(seed)?;
        let (rider, watcher) = (sim.join(link)?, sim.join(link)?);
        let ride = Ride {
            speed: 3.0,
            turn: 0.0,
        };
        sim.spawn(Blueprint::at(at(2.0, 0.0)).with(ride))?;
        sim.run_for(secs(1.5))?;
        let body = sim.body(rider);
        let theirs = sim.film_with(watcher, body, Steer::default());
        let (own, pictures) = (Log::default(), Cell::new(0));
        let reel = own.clone();
        sim.render(rider, || secs(0.008));
        sim.drive(rider, move |client| {
            let drawn = client.body().unwrap().drawn_pose();
            reel.borrow_mut().push(drawn.position());
            pictures.set(pictures.get() + 1);
            Steer {
                board: pictures.get() % 200 == 0,
                ..Steer::default()
            }
        });
        sim.run_for(secs(10))?;
        for film in [own, theirs] {
            let poses: Vec<_> = film
                .borrow()
                .iter()
                .map(|&at| Pose::at(at).unwrap())
                .collect();
            let steps = poses.windows(2).map(|pair| pair[0].distance(pair[1]));
            let longest = steps.fold(0.0, f32::max);
            println!("the longest step is {longest} m");
            assert!(longest < 0.2, "seed {seed}: {longest}");
            assert!(poses[0].distance(poses[poses.len() - 1]) > 10.0);
        }
    }
    Ok(())
}

#[test]
fn children_at_rest_cost_nothing() -> Result {
    let mut sim = start(game())?;
    sim.join(HOME)?;
    let car = sim.spawn(car(0.0))?;
    sim.run(secs(2));
    let alone = sim.measure(secs(4)).pose_updates;
    for seat in 0..50 {
        sim.spawn(Blueprint::at(at(0.1 * seat as f32, 0.0)).child_of(car))?;
    }
    sim.run(secs(3));
    let laden = sim.measure(secs(4)).pose_updates;
    assert!(alone >= 119 && laden <= alone + 1, "{alone}, then {laden}");
    Ok(())
}

#[test]
fn cycles_deep_chains_and_missing_parents_are_errors_that_change_nothing() -> Result {
    let mut sim = start(game())?;
    let mut world = sim.world()?;
    let mut chain = vec![world.spawn(at(1.0, 0.0))?];
    for depth in 0..8 {
        chain.push(world.spawn(Blueprint::at(at(1.0, 0.0)).child_of(chain[depth]))?);
    }
    let (root, tip, spare) = (chain[0], chain[8], world.spawn(at(0.0, 0.0))?);
    assert_says(world.attach(root, tip).unwrap_err(), "its own ancestor");
    assert_says(world.attach(root, root).unwrap_err(), "its own ancestor");
    assert_says(world.attach(spare, tip).unwrap_err(), "8");
    assert_says(world.attach(root, spare).unwrap_err(), "8");
    assert_says(
        world.spawn(Blueprint::new().child_of(tip)).unwrap_err(),
        "8",
    );
    world.despawn(spare)?;
    assert_says(world.attach(tip, spare).unwrap_err(), &spare.to_string());
    assert_eq!(world.entity(tip).unwrap().pose(), at(9.0, 0.0));
    assert_eq!(world.within([9.0, 0.0, 0.0], 0.1).count(), 1);
    world.entity_mut(root)?.translate([5.0, 0.0, 0.0])?;
    let found = world.within([14.0, 0.0, 0.0], 0.1).map(EntityData::id);
    assert_eq!(found.collect::<Vec<_>>(), [tip]);
    Ok(())
}

#[test]
fn children_come_and_go_with_their_parent_but_bodies_are_set_down() -> Result {
    for link in LINKS {
        let mut sim = watched(2)?;
        let (passenger, watcher) = (sim.join(link)?, sim.join(link)?);
        let car = sim.spawn(at(500.0, 0.0))?;
        let wheel = sim.spawn(Blueprint::at(at(1.0, 0.0)).child_of(car))?;
        let body = sim.body(passenger);
        sim.world()?.attach_at(body, car, at(0.0, 1.0))?;
        sim.settle(secs(20))?;
        assert!(sim.seen(passenger, wheel).is_some() && sim.seen(watcher, wheel).is_none());

        let together = |sim: &mut Sim, is_there: bool| {
            let [car, wheel] = [car, wheel].map(|it| sim.seen(watcher, it).is_some());
            assert_eq!(car, wheel);
            car == is_there
        };
        sim.world()?.entity_mut(car)?.teleport(at(10.0, 0.0));
        sim.run_until(secs(5), |sim| together(sim, true))?;
        sim.run_for(secs(1))?;
        sim.world()?.despawn(car)?;
        sim.run_until(secs(5), |sim| together(sim, false))?;
        sim.settle(secs(5))?;
        assert_eq!(sim.truth(body), at(10.0, 1.0));
        assert_eq!(parent_seen(&mut sim, watcher, body), None);
    }
    Ok(())
}

#[test]
fn no_client_ever_has_a_child_without_its_parent() -> Result {
    for seed in 0..8 {
        let mut sim = watched(seed)?;
        let clients = [sim.join(POOR)?, sim.join(POOR)?];
        let car = sim.spawn(car(0.0))?;
        for (client, x) in clients.into_iter().zip([-0.5, 0.5]) {
            let body = sim.body(client);
            sim.world()?.attach_at(body, car, at(x, 0.0))?;
            sim.drive(client, |client| {
                for entity in client.world().entities() {
                    match entity.parent() {
                        Some(parent) => assert!(client.world().entity(parent).is_some()),
                        None => assert_eq!(entity.drawn_local_pose(), entity.drawn_pose()),
                    }
                }
            });
        }
        sim.run_for(secs(3))?;
        sim.world()?.despawn(car)?;
        sim.settle(secs(5))?;
    }
    Ok(())
}

#[test]
fn hidden_parent_hides_its_children() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let player = sim.player(client);
    let spy = sim.spawn(Blueprint::at(Pose::IDENTITY).interest(player, Interest::hidden()))?;
    let gun = sim.spawn(Blueprint::new().child_of(spy))?;
    sim.settle(secs(5))?;
    assert_eq!(sim.seen(client, gun), None);
    sim.world()?.detach(gun)?;
    sim.settle(secs(5))?;
    assert!(sim.seen(client, gun).is_some());
    Ok(())
}

#[test]
fn driver_predicts_the_car_and_it_stays_when_the_driver_quits() -> Result {
    for link in LINKS {
        let mut sim = watched(3)?;
        let (driver, passenger) = (sim.join(link)?, sim.join(link)?);
        let player = sim.player(driver);
        let car = sim.spawn(car(0.0).predicted_by(player).outlasts_owner(true))?;
        let hat = sim.spawn(Blueprint::at(Pose::IDENTITY).owned_by(player))?;
        let bodies = [sim.body(driver), sim.body(passenger)];
        for (body, x) in bodies.into_iter().zip([-0.5, 0.5]) {
            sim.world()?.attach_at(body, car, at(x, 0.0))?;
        }
        sim.run_for(secs(3))?;
        let rollbacks = sim.client(driver).stats().rollbacks;
        let strays = [
            stray(&mut sim, driver, bodies[1], at(0.5, 0.0)),
            stray(&mut sim, passenger, bodies[0], at(-0.5, 0.0)),
        ];
        sim.run_for(secs(5))?;
        assert_eq!(sim.client(driver).stats().rollbacks, rollbacks);
        assert!(strays.iter().all(|stray| stray.get().0 < 0.01));

        sim.drive(driver, |_| ());
        sim.drive(passenger, |_| ());
        sim.world()?.kick(player, "bye")?;
        sim.run_for(secs(3))?;
        assert_eq!(sim.world()?.entity(car).unwrap().owner(), Owner::SERVER);
        assert!(sim.world()?.entity(hat).is_none());
        assert_eq!(sim.seen(passenger, bodies[0]), None);
        assert_eq!(parent_seen(&mut sim, passenger, bodies[1]), Some(car));
    }
    Ok(())
}

#[test]
fn passenger_is_back_in_its_seat_after_an_outage_and_on_foot_after_travel() -> Result {
    let mut sim = resuming(game()).start()?;
    let client = sim.join(POOR)?;
    let (car, body) = (sim.spawn(car(0.0))?, sim.body(client));
    sim.world()?.attach_at(body, car, at(0.5, 0.0))?;
    sim.run(secs(2));
    sim.set_link(client, POOR.cut())?;
    sim.run(secs(15));
    sim.set_link(client, POOR)?;
    sim.run(secs(10));
    let strayed = stray(&mut sim, client, body, at(0.5, 0.0));
    sim.run_for(secs(2))?;
    assert!(strayed.get().0 < 0.01 && strayed.get().1 > 100);

    sim.drive(client, |_| ());
    sim.world()?.travel("caves")?;
    sim.run(secs(5));
    assert_eq!(sim.client(client).body().unwrap().parent(), None);
    sim.settle(secs(5))
}

#[test]
fn host_and_standalone_draw_passengers_in_their_seats() -> Result {
    let mut sim = watched(4)?;
    let (host, guest) = host_and_guest(&mut sim, LINKS[0])?;
    let alone = sim.add_client(HOME, sim.client_builder())?;
    sim.client(alone).open_level("lobby")?;
    sim.run_until(secs(5), |sim| sim.client(alone).is_playing())?;
    let (seat, mut strays) = (at(0.5, 1.0), Vec::new());
    for (authority, passenger) in [(host, guest), (alone, alone)] {
        let body = sim.body(passenger);
        let world = sim.client(authority).world_mut();
        let car = world.spawn(car(0.0))?;
        world.attach_at(body, car, seat)?;
        sim.run_for(secs(2))?;
        strays.push(stray(&mut sim, authority, body, seat));
    }
    let body = sim.body(guest);
    strays.push(stray(&mut sim, guest, body, seat));
    sim.run_for(secs(3))?;
    for (worst, pictures) in strays.iter().map(|stray| stray.get()) {
        assert!(worst < 0.01 && pictures > 200, "{worst}");
    }
    Ok(())
}

#[test]
fn first_release_client_is_refused_by_a_world_with_attachments() -> Result {
    let mut sim = start(crate::common::game())?;
    let client = sim.dial(HOME, sim.client_builder())?;
    wire::offer_no_features(&mut sim, client);
    sim.run_until(secs(5), |sim| sim.client(client).is_playing())?;
    let parent = sim.spawn(at(0.0, 0.0))?;
    sim.spawn(Blueprint::new().child_of(parent))?;
    let reason = sim.end_of(client)?;
    assert_eq!(reason.cause(), Cause::Version);
    assert_says(reason, "attach");
    Ok(())
}
