use std::time::Duration;

use greenroom::{
    CallError, ClientEvent, Entity, Link, Owner, Pose, Result, Settings, Sim, SimClient,
    TransferEvent,
};

use super::combat::{DAMAGE, FULL_HP};
use super::shooter::{
    Car, Controls, Gun, Health, Inventory, Item, Order, Platform, Rocket, RoundOver, Shop,
};
use super::*;

const SECOND: Duration = Duration::from_secs(1);
const LOSSY: Link = Link::rtt_ms(150).jitter_ms(20).loss(0.1);

fn duel(seed: u64, settings: Settings) -> Result<(Sim, SimClient, SimClient)> {
    let mut sim = Sim::builder(game(0))
        .seed(seed)
        .settings(settings)
        .check_determinism()
        .check_picture()
        .start()?;
    let (hunter, prey) = (sim.join(LOSSY)?, sim.join(LOSSY)?);
    sim.run(2 * SECOND);
    Ok((sim, hunter, prey))
}

/// Waits until every client has the server's state. The platform would never rest.
fn settle(sim: &mut Sim) -> Result {
    let platform = sim.world()?.with::<Platform>().next().unwrap().0.id();
    sim.world()?.despawn(platform)?;
    sim.settle(3 * SECOND)
}

fn player(sim: &mut Sim, client: SimClient) -> Owner {
    sim.client(client).world().local_player().unwrap()
}

/// Puts a client's body at a place in the space of an entity, and returns the body.
fn put_beside(sim: &mut Sim, client: SimClient, entity: Entity, x: f32) -> Result<Entity> {
    let body = sim.client(client).body().unwrap().id();
    let mut world = sim.world()?;
    let place = world
        .entity(entity)
        .unwrap()
        .pose()
        .compose(Pose::at([x, 0.0, 0.0])?);
    world.entity_mut(body)?.teleport(place);
    Ok(body)
}

fn health(sim: &mut Sim, client: SimClient) -> Health {
    sim.client(client).body().unwrap().get().unwrap()
}

fn fire_once(sim: &mut Sim, client: SimClient, rocket: bool) -> Result {
    let player = player(sim, client);
    let aim = bots::aim(sim.client(client).world(), player).unwrap();
    sim.tap(
        client,
        Controls {
            rocket,
            rifle: !rocket,
            ..aim
        },
    )
}

#[test]
fn rockets_show_at_once_and_kill_and_the_dead_respawn() -> Result {
    for seed in 0..3 {
        let (mut sim, hunter, prey) = duel(seed, Settings::default())?;
        for _ in 0..2 {
            sim.run(SECOND);
            fire_once(&mut sim, hunter, true)?;
            sim.run_until(SECOND, |sim| {
                sim.client(hunter).world().with::<Rocket>().count() == 1
            })?;
            assert_eq!(sim.world()?.with::<Rocket>().count(), 0, "seed {seed}");
        }
        sim.run_until(2 * SECOND, |sim| health(sim, prey).hp == 0)?;
        let [killer, victim] = [hunter, prey].map(|it| player(&mut sim, it));
        sim.run_until(SECOND, |sim| {
            sim.client(prey).world().soul(victim).unwrap().spectating() == Some(killer)
        })?;
        sim.run_until(2 * SECOND, |sim| health(sim, prey).hp == FULL_HP)?;
        settle(&mut sim)?;
        let events = sim.client(hunter).events();
        assert_eq!(
            events
                .iter()
                .filter(|it| matches!(it, ClientEvent::Message(_)))
                .count(),
            1,
            "seed {seed}"
        );
        assert!(
            !events
                .iter()
                .any(|it| matches!(it, ClientEvent::SpawnRejected(_))),
            "seed {seed}"
        );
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
            sim.drive(prey, |_| Controls {
                strafe: 1.0,
                ..Controls::default()
            });
            sim.run(SECOND);
            fire_once(&mut sim, hunter, false)?;
            sim.run(SECOND);
            assert_eq!(health(&mut sim, prey).hp, hp, "seed {seed}");
        }
    }
    Ok(())
}

#[test]
fn the_rifle_hits_one_who_crouched_after_the_shooter_saw_it_stand() -> Result {
    let (mut sim, hunter, prey) = duel(0, Settings::default())?;
    let body = sim.client(prey).body().unwrap().id();
    sim.drive(prey, |_| Controls {
        crouch: true,
        ..Controls::default()
    });
    sim.run_until(SECOND, |sim| {
        let stance = sim
            .world()
            .unwrap()
            .entity(body)
            .unwrap()
            .get::<shooter::Stance>();
        stance.unwrap().is_crouching
    })?;
    // The second shot is at a soldier that the hunter sees crouching.
    for _ in 0..2 {
        fire_once(&mut sim, hunter, false)?;
        sim.run(SECOND);
        assert_eq!(health(&mut sim, prey).hp, FULL_HP - DAMAGE);
    }
    settle(&mut sim)
}

#[test]
fn two_ride_in_the_car_and_it_stays_when_its_driver_quits() -> Result {
    for seed in 0..3 {
        let (mut sim, driver, passenger) = duel(seed, Settings::default())?;
        let car = sim.world()?.with::<Car>().next().unwrap().0.id();
        let parked = sim.world()?.entity(car).unwrap().pose();
        let door = Controls {
            door: true,
            ..Controls::default()
        };
        let mut body = car;
        for client in [driver, passenger] {
            body = put_beside(&mut sim, client, car, 2.0)?;
            sim.run(SECOND);
            sim.tap(client, door)?;
            sim.run(SECOND);
        }
        let rollbacks = sim.client(driver).stats().rollbacks;
        let controls = Controls {
            advance: 1.0,
            strafe: 0.5,
            ..Controls::default()
        };
        sim.hold(driver, controls, 2 * SECOND);
        for _ in 0..100 {
            sim.run(SECOND / 50);
            for client in [driver, passenger] {
                let world = sim.client(client).world();
                let drawn = |entity| world.entity(entity).unwrap().drawn_pose();
                let hand = drawn(car)
                    .compose(Pose::at(cars::SEATS[1])?)
                    .compose(Pose::at(game::HAND)?);
                let gun = world.children(body).find(|it| it.has::<Gun>()).unwrap();
                assert!(gun.drawn_pose().distance(hand) < 0.01, "seed {seed}");
            }
        }
        assert!(
            sim.client(driver).stats().rollbacks <= rollbacks + 1,
            "seed {seed}"
        );

        sim.client(driver).disconnect();
        sim.run(2 * SECOND);
        sim.tap(passenger, door)?;
        sim.run(SECOND);
        settle(&mut sim)?;
        let world = sim.client(passenger).world();
        let car = world.entity(car).unwrap();
        assert!(car.owner() == Owner::SERVER && car.pose().distance(parked) > 20.0);
        assert_eq!(world.entity(body).unwrap().parent(), None);
    }
    Ok(())
}

#[test]
fn the_platform_carries_one_who_stands_on_it_at_no_cost() -> Result {
    let (mut sim, rider, watcher) = duel(0, Settings::default())?;
    let platform = sim.world()?.with::<Platform>().next().unwrap().0.id();
    let body = put_beside(&mut sim, rider, platform, 1.0)?;
    sim.run(2 * SECOND);
    let place = sim.world()?.entity(body).unwrap().local_pose();
    let rollbacks = sim.client(rider).stats().rollbacks;
    for _ in 0..100 {
        sim.run(SECOND / 10);
        for client in [rider, watcher] {
            let world = sim.client(client).world();
            let drawn = |entity| world.entity(entity).unwrap().drawn_pose();
            assert!(drawn(body).distance(drawn(platform).compose(place)) < 0.01);
        }
    }
    assert_eq!(sim.world()?.entity(body).unwrap().local_pose(), place);

    let controls = Controls {
        strafe: 1.0,
        ..Controls::default()
    };
    sim.hold(rider, controls, SECOND);
    sim.run(2 * SECOND);
    assert_eq!(sim.client(rider).body().unwrap().parent(), None);
    assert_eq!(sim.client(rider).stats().rollbacks, rollbacks);
    sim.run_until(SECOND, |_| true)
}

#[test]
fn the_shop_sells_until_the_gold_is_gone_and_the_other_team_sees_nothing() -> Result {
    let (mut sim, buyer, enemy) = duel(0, Settings::default())?;
    for _ in 0..3 {
        let order = Order {
            item: Item::Armour.into(),
        };
        sim.client(buyer).call(Shop::BUY, order, 30 * SECOND)?;
    }
    sim.client(buyer).fetch("map")?;
    sim.run(5 * SECOND);
    let (mut results, mut map_bytes) = (Vec::new(), 0);
    for event in sim.client(buyer).events() {
        match event {
            ClientEvent::Answer(answer) => results.extend(answer.get(Shop::BUY)),
            ClientEvent::Transfer(TransferEvent::Received { data, .. }) => map_bytes = data.len(),
            _ => {}
        }
    }
    assert_eq!(map_bytes, game::MAP_BYTES);
    let gold_left = shop::FIRST_GOLD - 2 * shop::PRICE;
    assert_eq!(results[1], Ok(shooter::Receipt { gold_left }));
    assert!(matches!(
        results[2],
        Err(CallError::Refused {
            code: Some(shop::TOO_DEAR),
            ..
        })
    ));

    let body = sim.client(buyer).body().unwrap().id();
    let mut inventory = |client| {
        sim.client(client)
            .world()
            .entity(body)
            .unwrap()
            .get::<Inventory>()
    };
    assert_eq!(inventory(buyer).unwrap().items.len(), 2);
    assert_eq!(inventory(enemy), Some(Inventory::default()));
    settle(&mut sim)
}

#[test]
fn bots_play_a_round_whose_end_reaches_one_who_was_away() -> Result {
    let mut settings = Settings::default();
    settings.client.reconnect_for = 60.0;
    let mut sim = Sim::builder(game(4))
        .settings(settings)
        .check_picture()
        .start()?;
    sim.run(SECOND);
    assert_eq!(sim.world()?.souls().count(), 4);
    let client = sim.join(LOSSY)?;
    sim.run(45 * SECOND);
    assert_eq!(sim.world()?.souls().count(), 4);
    assert!(sim.world()?.with::<Health>().any(|(_, it)| it.deaths > 0));
    let on_server = rounds::seconds_left(&*sim.world()?).unwrap();
    let on_client = rounds::seconds_left(sim.client(client).world()).unwrap();
    assert!((on_server - on_client).abs() < 0.1);

    sim.set_link(client, LOSSY.cut())?;
    sim.run(20 * SECOND);
    sim.set_link(client, LOSSY)?;
    sim.run(10 * SECOND);
    let ends = sim
        .client(client)
        .events()
        .into_iter()
        .filter_map(|event| match event {
            ClientEvent::Message(message) => message.get::<RoundOver>(),
            _ => None,
        });
    assert_eq!(ends.collect::<Vec<_>>(), [RoundOver { number: 1 }]);
    sim.run_until(SECOND, |_| true)
}

/// Version 2, the game's own; 3, which adds to it; or 4, which retires some of that and adds more.
fn version(number: u32) -> greenroom::Game {
    let (stance, more) = match number {
        2 => ("", ""),
        3 => (
            "float lean = 3;",
            "message Badge { option (greenroom.kind) = COMPONENT; uint32 rank = 1; }",
        ),
        _ => (
            "bool is_prone = 4;",
            "message Applause { option (greenroom.kind) = EVENT; }",
        ),
    };
    let mut text = include_str!("../proto/game.proto").replace(
        "bool is_crouching = 1;",
        &format!("bool is_crouching = 1; {stance}"),
    );
    if number > 2 {
        text = text
            .replace("bool crouch = 4;", "bool crouch = 4; bool sprint = 8;")
            .replace(
                "uint32 deaths = 2;",
                "uint32 deaths = 2; uint32 shield = 4;",
            )
            .replace("ARMOUR = 1;", "ARMOUR = 1; GRENADE = 2;");
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("game.proto");
    std::fs::write(&path, text + more).unwrap();
    let descriptors = greenroom::build::descriptors(&[path]).unwrap();
    let schema = greenroom::Schema::from_descriptors(&descriptors).unwrap();
    game::game_of_version(&number.to_string(), schema, 0).accept_versions(|_| true)
}

#[test]
fn three_versions_fight_in_one_world_with_the_oldest_or_the_newest_as_the_server() -> Result {
    for server in [2, 4] {
        let mut sim = Sim::builder(version(server)).check_determinism().start()?;
        let mut clients = Vec::new();
        for number in 2..=4 {
            let client = sim.join_with(LOSSY, greenroom::Client::builder(version(number)))?;
            let player = player(&mut sim, client);
            sim.drive(client, move |client| Controls {
                strafe: 0.3,
                rocket: client.world().frame().is_multiple_of(40),
                rifle: client.world().frame().is_multiple_of(15),
                ..bots::aim(client.world(), player).unwrap_or_default()
            });
            clients.push(client);
        }
        sim.run(10 * SECOND);
        for &client in &clients {
            sim.drive(client, |_| Controls::default());
        }
        sim.run(6 * SECOND);
        settle(&mut sim)?;
        let deaths: u32 = clients.iter().map(|&it| health(&mut sim, it).deaths).sum();
        assert!(deaths > 0, "server {server}");
    }
    Ok(())
}
