//! Events in both directions, to each kind of target, in each delivery.

use crate::common::{wire, *};

const COUNT: u32 = 200;

fn assert_deliveries(messages: &[Message]) {
    let reliable: Vec<_> = messages
        .iter()
        .filter_map(|it| it.get().map(|it: Chat| it.number))
        .collect();
    assert_eq!(reliable, Vec::from_iter(0..COUNT));

    let mut unreliable: Vec<_> = messages
        .iter()
        .filter_map(|it| it.get().map(|it: Spark| it.number))
        .collect();
    unreliable.sort_unstable();
    assert!(
        unreliable.is_sorted_by(|a, b| a < b) && (120..190).contains(&unreliable.len()),
        "{unreliable:?}"
    );

    let latest: Vec<_> = messages
        .iter()
        .filter_map(|it| it.get().map(|it: Score| it.number))
        .collect();
    assert!(
        latest.is_sorted_by(|a, b| a < b) && latest.last() == Some(&(COUNT - 1)),
        "{latest:?}"
    );
}

#[test]
fn each_delivery_keeps_its_promise_both_ways_on_a_harsh_link() -> Result {
    for seed in 0..5 {
        let (game, heard) = listening();
        let mut sim = Sim::builder(game).seed(seed).start()?;
        let client = sim.join(HARSH)?;
        for number in 0..COUNT {
            let (spark, score) = (
                Spark {
                    number,
                    padding: Vec::new(),
                },
                Score { number },
            );
            sim.world()?.send(To::All, chat(number))?;
            sim.world()?.send(To::All, spark.clone())?;
            sim.world()?.send(To::All, score)?;
            let client = sim.client(client);
            client
                .send(chat(number))
                .and(client.send(spark))
                .and(client.send(score))?;
            sim.next_frame();
        }
        sim.run(secs(5));

        let events = sim.client(client).events().into_iter();
        assert_deliveries(&Vec::from_iter(events.filter_map(|it| {
            if let ClientEvent::Message(it) = it {
                Some(it)
            } else {
                None
            }
        })));
        let heard = heard.messages.lock().unwrap();
        assert_deliveries(&heard);
        assert!(
            heard
                .iter()
                .all(|message| message.sender() == sim.player(client))
        );
    }
    Ok(())
}

#[test]
fn each_target_reaches_its_clients_in_each_delivery() -> Result {
    let mut sim = start(game())?;
    let clients = [sim.join(HOME)?, sim.join(HOME)?, sim.join(HOME)?];
    let (body, second, far) = (
        sim.body(clients[0]),
        sim.player(clients[1]),
        sim.body(clients[2]),
    );
    sim.world()?.entity_mut(far)?.teleport(at(900.0, 0.0));
    sim.settle(secs(3))?;
    for (to, expected) in [
        (To::All, [3, 3, 3]),
        (To::Player(second), [0, 3, 0]),
        (To::OwnerOf(body), [3, 0, 0]),
        (To::Viewers(body), [3, 3, 0]),
    ] {
        let mut world = sim.world()?;
        world
            .send(to, chat(1))
            .and(world.send(to, Spark::default()))
            .and(world.send(to, Score::default()))?;
        drop(world);
        sim.run(secs(1));
        let is_message = |event: &&ClientEvent| matches!(event, ClientEvent::Message(_));
        assert_eq!(
            clients.map(|client| sim
                .client(client)
                .events()
                .iter()
                .filter(is_message)
                .count()),
            expected,
            "{to:?}"
        );
    }
    Ok(())
}

#[test]
fn event_comes_after_its_entitys_spawn_and_before_its_despawn() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HARSH)?;
    sim.client(client).events();
    for life in (0..40).chain([0; 10]) {
        let entity = sim.spawn(Blueprint::at(at(1.0, 1.0)).with(Health { hp: 1, ammo: 0 }))?;
        sim.world()?.send(To::Viewers(entity), chat(1))?;
        (0..life).for_each(|_| sim.next_frame());
        sim.world()?.send(To::Viewers(entity), chat(2))?;
        sim.world()?.despawn(entity)?;
        sim.run(secs(5));

        let events = sim.client(client).events();
        assert_eq!(
            received::<Chat>(&events),
            [chat(1), chat(2)],
            "after {life} frames"
        );
        // An entity that came and went between two updates is never mentioned.
        assert!(
            events.len() == 2
                || events[0] == ClientEvent::Spawned(entity)
                    && events[3] == ClientEvent::Despawned(entity)
        );
    }
    Ok(())
}

#[test]
fn unreliable_event_arrives_with_its_entitys_despawn() -> Result {
    let mut sim = start(game())?;
    let (client, entity) = (sim.join(HOME)?, sim.spawn(at(1.0, 1.0))?);
    sim.run(secs(1));
    sim.world()?.send(To::Viewers(entity), Spark::default())?;
    sim.world()?.despawn(entity)?;
    sim.run(secs(1));
    assert_eq!(received::<Spark>(&sim.client(client).events()).len(), 1);
    Ok(())
}

#[test]
fn reliable_event_waits_for_its_entitys_components() -> Result {
    let mut sim = start(game())?;
    let (client, entity) = (sim.join(HARSH)?, sim.spawn(at(1.0, 1.0))?);
    let checked = Log::default();
    let log = checked.clone();
    sim.drive(client, move |client| {
        for Chat { number, .. } in received(&client.events()) {
            let hp = client
                .world()
                .entity(entity)
                .and_then(EntityData::get)
                .map(|it: Health| it.hp);
            log.borrow_mut().push(hp >= Some(number));
        }
    });
    for hp in 1..=100 {
        sim.world()?
            .entity_mut(entity)?
            .set(Health { hp, ammo: 0 })?;
        sim.world()?.send(To::Viewers(entity), chat(hp))?;
        sim.run(secs(0.1));
    }
    sim.run(secs(5));
    assert_eq!(checked.take(), [true; 100]);
    Ok(())
}

#[test]
fn unreliable_event_larger_than_a_packet_is_an_error_to_its_sender() -> Result {
    let mut sim = start(game())?;
    let (client, large) = (
        sim.join(HOME)?,
        Spark {
            number: 0,
            padding: vec![0; 1_200],
        },
    );
    assert_says(
        sim.client(client).send(large.clone()).unwrap_err(),
        "the limit `unreliable_message` of 1000",
    );
    assert_says(
        sim.world()?.send(To::All, large).unwrap_err(),
        "the limit `unreliable_message` of 1000",
    );
    Ok(())
}

#[test]
fn input_that_outgrows_a_packet_only_on_the_wire_is_an_error_too() -> Result {
    let mut sim = start(game())?;
    let (client, zeros) = (
        sim.join(HOME)?,
        Controls {
            path: vec![Vec3::default(); 100],
            ..Controls::default()
        },
    );
    assert_says(
        sim.client(client).update(&zeros).unwrap_err(),
        "on the wire",
    );
    Ok(())
}

#[test]
fn forged_or_undecodable_event_changes_nothing_and_is_reported() -> Result {
    let (game, heard) = listening();
    let mut sim = start(game)?;
    let client = sim.join(HOME)?;
    // Types count by name: 1 is the component `Bag`, and 2 the event `Chat`.
    let forged = [
        "type: 1",
        "type: 9999",
        r#"type: 2 payload: "\xff\xff\xff""#,
    ];
    wire::forge(
        &mut sim,
        client,
        forged
            .map(|event| wire::datagram(&format!("epoch: 1 events {{ {event} }}")))
            .into(),
    );
    sim.run(secs(1));

    assert!(heard.messages.lock().unwrap().is_empty() && sim.client(client).is_playing());
    let faults = heard.faults.lock().unwrap();
    assert_eq!(faults.len(), 3);
    assert_says(&faults[0], "1: message type 1 is not an event");
    assert_says(&faults[2], "play.Chat");
    Ok(())
}
