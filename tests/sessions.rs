//! What must not leak, repeat or hang as sessions begin and change.

use std::collections::BTreeSet;

use crate::common::{wire, *};

#[test]
fn rule_for_a_player_ends_when_it_leaves_the_world() -> Result {
    let mut sim = Sim::builder(game())
        .server(|server| server.world("town").world("mine"))
        .start()?;
    let client = sim.join(HOME)?;
    let player = sim.player(client);
    let secret = Blueprint::at(at(1.0, 1.0)).with(Diary {
        shown: "the treasure".into(),
        ..Diary::default()
    });
    let secret = sim.spawn(
        secret
            .interest(Whom::Everyone, Interest::hidden())
            .interest(player, Interest::forced()),
    )?;
    sim.run(secs(1));
    assert!(sim.seen(client, secret).is_some());

    sim.world()?.move_to_world(player, "mine", &[])?;
    sim.run(secs(2));
    let received = wire::record(&mut sim, client);
    sim.world_named("mine")?
        .move_to_world(player, "town", &[])?;
    sim.run(secs(2));
    assert!(sim.client(client).is_playing() && sim.client(client).world().name() == "town");
    assert_eq!(
        (
            sim.seen(client, secret),
            wire::count(&received.lock().unwrap(), "the treasure")
        ),
        (None, 0)
    );
    Ok(())
}

#[test]
fn other_version_cannot_take_a_seat_in_a_world_by_asking_for_hubs_only() -> Result {
    let mut sim = start(game())?;
    let id = Uuid::from_u128(7);
    let player = sim.join_with(HOME, sim.client_builder().client_id(id))?;
    let token = sim.client(player).resume_token().unwrap().to_vec();
    let other = Client::builder(Game::new("play", "2", schema()))
        .client_id(id)
        .resume_token(token)
        .hubs_only();
    let other = sim.dial(HOME, other)?;
    assert_eq!(sim.end_of(other)?.cause(), Cause::Version);
    assert_eq!(
        (
            ending(sim.client(player).events()),
            sim.measure(secs(1)).playing
        ),
        (None, 1)
    );
    Ok(())
}

#[test]
fn guids_repeat_from_a_seed_but_not_across_restarts_or_worlds() -> Result {
    let run = || {
        let mut sim = Sim::builder(game())
            .server(|server| server.world("town").world("mine"))
            .start()?;
        let mut guids = Vec::new();
        for _ in 0..3 {
            let client = sim.join(HOME)?;
            guids.push(sim.body(client));
            guids.push(sim.client(client).request_body("", at(0.0, 0.0))?);
            guids.push(sim.world_named("town")?.spawn(at(0.0, 0.0))?);
            guids.push(sim.world_named("mine")?.spawn(at(0.0, 0.0))?);
            sim.kill(client);
            sim.restart_server(secs(0))?;
        }
        Ok::<_, Error>(guids)
    };
    let guids = run()?;
    assert_eq!(BTreeSet::from_iter(&guids).len(), 12, "{guids:?}");
    assert_eq!(guids, run()?);
    Ok(())
}

#[test]
fn client_that_is_never_answered_gives_up_after_the_handshake_timeout() -> Result {
    let mut sim = start(game())?;
    let client = sim.dial(HOME, sim.client_builder())?;
    // QUIC stays alive below this, as it does when only the server's Sentinel has stalled.
    sim.intercept(client, |payload| {
        Vec::from_iter((!payload.from_server).then_some(payload))
    });
    let reason = sim.end_of(client)?;
    assert_eq!(reason.cause(), Cause::Timeout);
    assert_says(reason, "`handshake_timeout`");
    assert!(sim.now() < secs(7), "{:?}", sim.now());
    Ok(())
}

#[test]
fn narrow_link_connects_or_fails_in_our_words() -> Result {
    for kbps in [4, 8, 12, 16, 20, 22, 24, 26, 28, 32, 48] {
        for seed in 0..3 {
            let mut sim = Sim::builder(game()).seed(seed).start()?;
            match sim.join(HOME.kbps(kbps)) {
                Ok(_) => {}
                Err(error) if kbps < 8 => assert_says(error, "did not answer"),
                Err(error) if kbps < 26 => {
                    assert_says(error, "too slow for the limit `handshake_timeout`")
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

#[test]
fn faulty_server_cannot_fill_a_client_with_corrections_for_far_frames() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let body = sim.body(client);
    sim.intercept(client, |mut payload| {
        let mut packet = wire::decode(&payload);
        let frame = packet
            .get_field_by_name("frame")
            .and_then(|frame| frame.as_u64());
        if let Some(frame) = frame.filter(|&frame| payload.from_server && frame > 0) {
            packet.set_field_by_name("frame", prost_reflect::Value::U64(frame + 1_000_000));
            payload.bytes = prost::Message::encode_to_vec(&packet);
        }
        vec![payload]
    });
    let mut stretch = |frames: u32| {
        for hp in 0..frames {
            sim.world()?.entity_mut(body)?.set(Bag {
                blob: vec![hp as u8; 500],
                ..Bag::default()
            })?;
            sim.next_frame();
            sim.client(client).events();
        }
        Ok(())
    };
    stretch(2_000)?;
    let grown = growth(|| stretch(4_000))?;
    assert!(grown < 100_000, "{grown} bytes");
    assert_eq!(sim.client(client).net_mode(), NetMode::Client);
    Ok(())
}

#[test]
fn client_can_find_its_copy_of_a_level_by_uuid() -> Result {
    const CAVES: Uuid = Uuid::from_u128(9);
    struct ByUuid;
    impl LevelSource for ByUuid {
        fn load(&self, name: &str, _: &Game, _: &Limits) -> Result<Level> {
            Err(Error::NotFound(format!(
                "this source knows no names, such as {name}"
            )))
        }

        fn find(&self, uuid: Uuid, name: &str, _: &Game, _: &Limits) -> Result<Level> {
            assert_eq!(uuid, CAVES);
            Ok(Level::new(uuid, name).place(at(1.0, 0.0)))
        }
    }
    let server_game = game().level(Level::new(CAVES, "caves").place(at(1.0, 0.0)));
    let mut sim = Sim::builder(server_game)
        .server(|server| server.world("caves"))
        .start()?;
    let client = sim.join_with(HOME, Client::builder(game().level_source(ByUuid)))?;
    assert_eq!(
        sim.client(client).world().level().map(Level::uuid),
        Some(CAVES)
    );
    Ok(())
}

#[test]
fn host_level_lets_in_this_machine_and_an_address_lets_in_friends() -> Result {
    let mut host = Client::builder(game()).build()?;
    host.host_level("arena", 0)?;
    crate::sockets::play(&mut host, &Controls::default(), |host| host.is_playing())?;
    assert!(
        host.net_mode() == NetMode::ListenServer
            && host.server().unwrap().address().ip().is_loopback()
    );
    let mut guest = Client::connect(game(), &host.server().unwrap().url())?;
    crate::sockets::play(&mut guest, &Controls::default(), |guest| {
        host.update(&()).unwrap();
        guest.is_playing() && guest.world().len() == 2
    })?;

    let mut sim = start(game())?;
    let [host, friend] = [(); 2].map(|()| sim.add_client(HOME, sim.client_builder()).unwrap());
    sim.client(host).open_level("0.0.0.0:7000/arena?listen")?;
    let url = sim.client(host).server().unwrap().url();
    sim.client(friend).connect_to_server(&url)?;
    sim.run_until(secs(5), |sim| sim.client(friend).is_playing())
}
