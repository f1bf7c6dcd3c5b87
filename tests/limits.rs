//! Every limit, just under it and just over it.

use crate::{
    common::{wire, *},
    hubs::{Raw, ask, assert_refused, copy, enter, hub_events, own},
};

/// A message of exactly `size` bytes, from one whose only field has that many less its head.
fn sized<T: prost::Message>(size: usize, make: impl Fn(usize) -> T) -> T {
    (size - 5..size)
        .map(make)
        .find(|message| message.encoded_len() == size)
        .unwrap()
}

fn long_chat(size: usize) -> Chat {
    sized(size, |length| Chat {
        text: "x".repeat(length),
        ..Chat::default()
    })
}

#[test]
fn messages_and_components_of_the_largest_size_arrive() -> Result {
    let (game, heard) = listening();
    let mut sim = start(game)?;
    let (client, entity) = (sim.join(HOME)?, sim.spawn(at(1.0, 1.0))?);
    let spark = |size| {
        sized(size, |length| Spark {
            number: 0,
            padding: vec![1; length],
        })
    };
    let bag = |size| {
        sized(size, |length| Bag {
            blob: vec![1; length],
            ..Bag::default()
        })
    };
    for over in [0, 1] {
        let results = [
            sim.client(client).send(spark(1_000 + over)),
            sim.client(client).send(long_chat((1 << 20) + over)),
            sim.world()?.send(To::All, spark(1_000 + over)),
        ];
        sim.run(secs(3));
        let reliable = sim.world()?.send(To::All, long_chat((1 << 20) + over));
        let component = sim.world()?.entity_mut(entity)?.set(bag((64 << 10) + over));
        let limits = results
            .into_iter()
            .chain([reliable, component])
            .map(|result| match result {
                Err(Error::Limit { limit, .. }) => limit,
                other => other.map(|()| "").unwrap(),
            });
        let named = [
            "unreliable_message",
            "reliable_message",
            "unreliable_message",
            "reliable_message",
            "component",
        ];
        assert_eq!(Vec::from_iter(limits), [[""; 5], named][over]);
        sim.run(secs(5));
    }
    let events = sim.client(client).events();
    assert_eq!(
        [
            received::<Spark>(&events).len(),
            received::<Chat>(&events).len(),
            heard.messages.lock().unwrap().len()
        ],
        [1, 1, 2]
    );
    sim.settle(secs(1))
}

#[test]
fn client_that_sends_an_oversized_message_is_disconnected() -> Result {
    let mut sim = start(game())?;
    let client = sim.join_with(
        HOME,
        Client::builder(game()).settings(settings(|it| it.limits.reliable_message = 2 << 20)),
    )?;
    sim.client(client).send(long_chat((1 << 20) + 300))?;
    assert_says(sim.end_of(client)?, "is over the limit of");
    Ok(())
}

#[test]
fn events_of_one_frame() -> Result {
    let mut sim = start(game())?;
    let mut world = sim.world()?;
    (0..1 << 20).try_for_each(|_| world.send(To::All, Spark::default()))?;
    assert_says(
        world.send(To::All, Spark::default()).unwrap_err(),
        "1048576 events wait for the next send",
    );
    drop(world);
    sim.run(secs(0.2));
    sim.world()?.send(To::All, Spark::default())
}

#[test]
fn unsent_reliable_data() -> Result {
    for (megabytes, stays) in [(3, true), (5, false)] {
        let mut sim = start(game())?;
        let client = sim.join(HOME.kbps(256))?;
        (0..megabytes).try_for_each(|_| sim.world()?.send(To::All, long_chat(1 << 20)))?;
        sim.run(secs(5));
        assert_eq!(
            ending(sim.client(client).events()).map(|reason| reason.cause()),
            (!stays).then_some(Cause::Limit)
        );
    }
    Ok(())
}

#[test]
fn rate_of_messages_and_of_bytes() -> Result {
    // Each offers its load for ten seconds. A second's worth can be saved up.
    for (each_frame, size, expected) in [
        (60, 8, 18_000..18_001),
        (100, 8, 19_000..22_001),
        (3, 10_000, 900..901),
        (4, 10_000, 950..1_110),
    ] {
        let (game, heard) = listening();
        let mut sim = start(game)?;
        let client = sim.join(Link::rtt_ms(10))?;
        for _ in 0..300 {
            (0..each_frame).try_for_each(|_| sim.client(client).send(long_chat(size)))?;
            sim.next_frame();
        }
        sim.run(secs(0.1));
        let count = heard.messages.lock().unwrap().len();
        assert!(
            expected.contains(&count),
            "{each_frame} of {size} bytes a frame: {count}"
        );
        sim.run(secs(10));
        assert_eq!(
            heard.messages.lock().unwrap().len(),
            300 * each_frame,
            "what is throttled is late, and not lost"
        );
    }
    Ok(())
}

#[test]
fn bytes_before_the_handshake() -> Result {
    let mut sim = start(game())?;
    sim.join_with(HOME, sim.client_builder().credential(vec![1; 8_100]))?;
    assert_says(
        sim.join_with(HOME, sim.client_builder().credential(vec![1; 8_192]))
            .unwrap_err(),
        "over the limit of 8192",
    );
    Ok(())
}

#[test]
fn time_and_number_of_handshakes() -> Result {
    let mut sim = start_with(game(), |settings| settings.limits.handshakes = 3)?;
    let idlers = [(); 4].map(|()| {
        let client = sim.dial(HOME, sim.client_builder()).unwrap();
        sim.intercept(client, |payload| {
            Vec::from_iter((!wire::text(&payload).starts_with("handshake")).then_some(payload))
        });
        sim.run(secs(0.5));
        client
    });
    assert_says(sim.end_of(idlers[3])?, "the limit `handshakes`");
    sim.run(secs(5) - sim.now());
    assert_eq!(sim.server().stats().connections, 3);
    assert_says(sim.end_of(idlers[0])?, "the limit `handshake_timeout`");
    assert!(sim.now() < secs(5.5));
    sim.join(HOME).map(drop)
}

#[test]
fn time_for_a_load() -> Result {
    let mut sim = start(game())?;
    let client = sim.dial(HOME, sim.client_builder().manual_loading())?;
    assert_eq!(sim.measure(secs(120)).connections, 1);
    assert_says(sim.end_of(client)?, "the limit `load_timeout`");
    assert!(sim.now() < secs(122));
    Ok(())
}

#[test]
fn silence() -> Result {
    for (seconds, stays) in [(9.0, true), (10.5, false)] {
        let mut sim = start(game())?;
        let client = sim.join(HOME)?;
        sim.set_link(client, HOME.cut())?;
        sim.run(secs(seconds));
        sim.set_link(client, HOME)?;
        assert_eq!(sim.measure(secs(5)).playing, usize::from(stays));
    }
    Ok(())
}

#[test]
fn exported_names_and_entities() -> Result {
    let mut sim = start_with(game(), |settings| settings.limits.entities = 2)?;
    let (entity, _) = (sim.spawn(at(1.0, 1.0))?, sim.spawn(at(1.0, 1.0))?);
    assert_says(
        sim.spawn(at(1.0, 1.0)).unwrap_err(),
        "is 3, over the limit `entities` of 2",
    );

    let mut name = |mesh| {
        sim.world()?
            .entity_mut(entity)?
            .set(Look { mesh, scale: 0.0 })
    };
    assert_says(
        name("x".repeat(257)).unwrap_err(),
        "the limit `name_length` of 256",
    );
    name("x".repeat(256))?;
    (1..65_536).try_for_each(|number| name(number.to_string()))?;
    assert_says(
        name("one more".into()).unwrap_err(),
        "the limit `names` of 65536",
    );
    name("1".into())
}

#[test]
fn hubs_and_their_payloads() -> Result {
    let mut sim = start_with(game(), |settings| {
        (settings.limits.hubs, settings.limits.hub_types) = (2, 2)
    })?;
    let [sender, viewer, third, fourth] = [(); 4].map(|()| enter(&mut sim, HOME).unwrap());
    assert_eq!(ask(&mut sim, third, "second")?, HubEvent::LocalConnected);
    assert_refused(
        ask(&mut sim, fourth, "third")?,
        Cause::Full,
        "the limit `hubs` is 2",
    );

    hub_events(&mut sim, sender);
    for (name, size, is_event, limit) in [
        ("a", 1_000, false, None),
        ("b", 1, false, None),
        ("a", 65_536, true, None),
        ("a", 65_537, true, Some("hub_event")),
        ("c", 1, false, Some("hub_types")),
        ("a", 1_001, false, Some("hub_state")),
    ] {
        let raw = own::<Raw>(&mut sim, sender);
        raw.states.remove("c");
        if is_event {
            raw.events.push((name, vec![0; size]))
        } else {
            drop(raw.states.insert(name, vec![0; size]))
        }
        sim.run(secs(3));
        let refusal = hub_events(&mut sim, sender)
            .into_iter()
            .rfind(|event| matches!(event, HubEvent::PayloadRefused(_)));
        assert_eq!(refusal.is_some(), limit.is_some());
        refusal
            .into_iter()
            .zip(limit)
            .for_each(|(refusal, limit)| assert_refused(refusal, Cause::Limit, limit));
    }
    let raw = copy::<Raw>(&mut sim, viewer, sender);
    assert_eq!(
        (raw.states.len(), raw.states["a"].len(), raw.events.len()),
        (2, 1_000, 1)
    );
    Ok(())
}

#[test]
fn size_of_a_file() -> Result {
    let (folder, text) = (
        tempfile::tempdir().unwrap(),
        r#"uuid = "5f0c1a52-7d0e-4c55-9d3b-0a6c1f1e00ab""#,
    );
    std::fs::write(folder.path().join("default.toml"), text).unwrap();
    let open = |limit| {
        start_with(
            game().level_source(LevelFolder::new(folder.path())),
            |settings| settings.limits.file = limit,
        )
    };
    assert_says(open(text.len() - 1).unwrap_err(), "the limit `file`");
    open(text.len()).map(drop)
}

#[test]
fn levels_that_wait_to_be_loaded_count_against_the_limit_of_entities() -> Result {
    let mut sim = start_with(with_levels(game()), |settings| settings.limits.entities = 3)?;
    let mut world = sim.world()?;
    world.spawn(at(0.0, 0.0))?;
    world.load_additive("caves")?;
    assert_says(
        world.load_additive("annex").unwrap_err(),
        "is 4, over the limit `entities` of 3",
    );

    // Travel takes every entity away, which makes room.
    world.travel("lobby")?;
    world.load_additive("caves")?;
    world.load_additive("annex")?;
    drop(world);
    sim.run_for(secs(1))?;
    assert_eq!(sim.world()?.len(), 3);
    Ok(())
}

#[test]
fn simulated_machine_can_be_paused_for_good() -> Result {
    let mut sim = start(game())?;
    let (paused, other) = (sim.join(HOME)?, sim.join(HOME)?);
    sim.pause(paused, Duration::MAX);
    sim.pause_server(Duration::MAX);
    assert_eq!(sim.end_of(other)?.cause(), Cause::Timeout);
    Ok(())
}
