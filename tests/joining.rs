//! From the first packet to a body, and the refusals on the way.

use crate::common::{wire, *};

fn states(events: &mut ServerEvents) -> Vec<JoinState> {
    events
        .drain()
        .filter_map(|event| {
            if let ServerEvent::StateChanged { state, .. } = event {
                Some(state)
            } else {
                None
            }
        })
        .collect()
}

#[test]
fn client_passes_the_states_in_order_on_a_harsh_link() -> Result {
    use JoinState::*;
    for seed in 0..10 {
        let mut sim = Sim::builder(game()).seed(seed).start()?;
        let mut events = sim.server().subscribe();
        sim.join(HARSH)?;
        assert_eq!(
            states(&mut events),
            [
                Synchronizing,
                Loading,
                LevelLoading,
                LevelLoaded,
                Loaded,
                Playing
            ]
        );
    }
    Ok(())
}

#[test]
fn first_entities_all_appear_in_the_update_that_is_ready() -> Result {
    let mut sim = start(game())?;
    (0..3_000).try_for_each(|n| sim.spawn(at(n as f32 / 100.0, 0.0)).map(drop))?;
    let client = sim.dial(HARSH, sim.client_builder().spectator())?;
    sim.run_until(secs(30), |sim| !sim.client(client).world().is_empty())?;

    assert_eq!(sim.client(client).world().len(), 3_000);
    let events = sim.client(client).events();
    let ready = events
        .iter()
        .position(|event| *event == ClientEvent::Ready)
        .unwrap();
    assert_eq!(
        events[ready..]
            .iter()
            .filter(|event| matches!(event, ClientEvent::Spawned(_)))
            .count(),
        3_000
    );
    Ok(())
}

#[test]
fn spectator_stays_loaded_until_it_asks_for_a_body() -> Result {
    let mut sim = start(game())?;
    let client = sim.join_with(HOME, sim.client_builder().spectator())?;
    assert_eq!((sim.measure(secs(1)).playing, sim.world()?.len()), (0, 0));

    let body = sim.client(client).request_body("", at(0.0, 0.0))?;
    assert_eq!(sim.measure(secs(1)).playing, 1);
    let player = sim.player(client);
    assert_eq!(sim.world()?.soul(player).unwrap().body(), Some(body));
    Ok(())
}

#[test]
fn input_walks_the_body_on_the_server_and_for_others() -> Result {
    let mut sim = start(game())?;
    let (walker, watcher) = (sim.join(HOME)?, sim.join(HOME)?);
    sim.hold(walker, walking(5, 0), secs(2));
    sim.run(secs(0.5));
    sim.settle(secs(2))?;
    let body = sim.body(walker);
    assert!(sim.seen(watcher, body).unwrap().distance(at(10.0, 0.0)) < 0.4);
    Ok(())
}

#[test]
fn owner_ids_start_at_one_and_are_not_reused() -> Result {
    let mut sim = start(game())?;
    for expected in 1..=3 {
        let client = sim.join(HOME)?;
        assert_eq!(sim.player(client).get(), expected);
        sim.client(client).disconnect();
        assert_eq!(sim.measure(secs(1)).connections, 0);
    }
    Ok(())
}

#[test]
fn another_game_version_is_refused_with_both_versions() -> Result {
    let mut sim = start(game())?;
    let client = sim.dial(HOME, Client::builder(Game::new("play", "2", schema())))?;
    let reason = sim.end_of(client)?;
    assert_eq!(reason.cause(), Cause::Version);
    assert_says(
        reason,
        "the client is play version 2, and the server is play version 1",
    );
    Ok(())
}

#[test]
fn another_protocol_version_is_refused_with_both_versions() -> Result {
    let mut sim = start(game())?;
    let client = sim.dial(HOME, sim.client_builder())?;
    sim.intercept(client, |payload| {
        match wire::text(&payload).starts_with("handshake") {
            true => vec![wire::message("handshake { protocol: 99 }")],
            false => vec![payload],
        }
    });
    assert_says(
        sim.end_of(client)?,
        "the client has protocol version 99, and the server 1",
    );
    Ok(())
}

#[test]
fn another_schema_is_refused_with_the_messages_that_differ() -> Result {
    let mut sim = start(game())?;
    let client = sim.dial(
        HOME,
        Client::builder(Game::new("play", "1", Schema::default())),
    )?;
    let reason = sim.end_of(client)?;
    assert_eq!(reason.cause(), Cause::Schema);
    assert_says(reason, "play.Health (only on the server)");
    Ok(())
}

#[test]
fn full_server_refuses_until_a_player_leaves() -> Result {
    let mut sim = start_with(game(), |settings| settings.max_clients = 2)?;
    let (first, _) = (sim.join(HOME)?, sim.join(HOME)?);
    assert_says(
        sim.join(HOME).unwrap_err(),
        "the server is full: `max_clients` is 2",
    );
    sim.client(first).disconnect();
    sim.run(secs(1));
    sim.join(HOME).map(drop)
}

#[test]
fn unreachable_server_is_named() -> Result {
    let mut sim = start(game())?;
    let client = sim.dial(HOME.cut(), sim.client_builder())?;
    let reason = sim.end_of(client)?;
    assert_eq!(reason.cause(), Cause::Unreachable);
    assert_says(reason, "the server at 10.0.0.1:7777 did not answer");
    Ok(())
}

#[test]
fn certificate_must_be_pinned_unless_the_client_is_insecure() -> Result {
    let mut sim = start(game())?;
    let client = sim.add_client(HOME, sim.client_builder())?;
    for (url, says) in [
        (
            format!("10.0.0.1?fingerprint={}", "ab".repeat(32)),
            "but abababab",
        ),
        ("10.0.0.1".into(), "is not valid under the system's roots"),
    ] {
        sim.client(client).connect_to_server(&url)?;
        let reason = sim.end_of(client)?;
        assert_eq!(reason.cause(), Cause::Certificate);
        assert_says(reason, says);
    }
    sim.client(client).connect_to_server("10.0.0.1?insecure")?;
    sim.run_until(secs(5), |sim| sim.client(client).is_playing())
}

#[test]
fn hundreds_join_in_time_on_a_harsh_link() -> Result {
    let mut sim = start(game())?;
    let clients = (0..300)
        .map(|_| sim.dial(HARSH, sim.client_builder().spectator()))
        .collect::<Result<Vec<_>>>()?;
    sim.run_until(secs(30), |sim| {
        clients
            .iter()
            .for_each(|&client| assert_eq!(ending(sim.client(client).events()), None));
        clients.iter().all(|&client| sim.client(client).is_ready())
    })
}
