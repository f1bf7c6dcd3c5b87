//! Clients that misbehave, servers that fall behind, and bugs in a game's code.

use crate::{
    cli::Running,
    common::*,
    sockets::{play, serve},
};

/// Each frame, ten entities spawn and the ten oldest go.
fn churning() -> Game {
    scripted(|world| {
        let mut flyers: Vec<_> = world
            .with::<Flight>()
            .map(|(entity, _)| entity.id())
            .collect();
        flyers.sort();
        flyers
            .iter()
            .rev()
            .skip(90)
            .try_for_each(|&old| world.despawn(old))?;
        (0..10).try_for_each(|_| {
            world
                .spawn(Blueprint::at(at(1.0, 1.0)).with(flying([1.0, 0.0, 0.0])))
                .map(drop)
        })
    })
}

#[test]
fn misbehaving_client_is_throttled_or_dropped_and_the_others_notice_nothing() -> Result {
    type Hook = fn(Payload) -> Vec<Payload>;
    let behaviours: [(&str, Hook, Option<Cause>); 5] = [
        ("honest", |payload| vec![payload], None),
        (
            "stops reading",
            |payload| Vec::from_iter((!payload.from_server).then_some(payload)),
            Some(Cause::Limit),
        ),
        (
            "floods",
            |payload| vec![payload.clone(); if payload.from_server { 1 } else { 200 }],
            None,
        ),
        (
            "acks what was never sent",
            |payload| match payload.from_server {
                true => vec![payload],
                false => vec![Payload::datagram(
                    b"\x08\x01\x12\x08\x08\x01\x10\xff\xff\xff\xff\x0f".into(),
                )],
            },
            None,
        ),
        (
            "sends noise",
            |payload| {
                vec![if payload.from_server {
                    payload
                } else {
                    Payload::datagram(vec![0xff; 50])
                }]
            },
            Some(Cause::Protocol),
        ),
    ];
    let mut usual = None;
    for (what, hook, end) in behaviours {
        let mut sim = start(churning())?;
        let (bystander, culprit) = (sim.join(HOME)?, sim.join(HOME)?);
        let mut events = sim.server().subscribe();
        sim.run(secs(1));
        sim.intercept(culprit, hook);
        [bystander, culprit]
            .into_iter()
            .for_each(|client| sim.drive(client, |client| drop(client.events())));
        sim.run(secs(if end.is_some() { 60 } else { 5 }));

        let before = sim.client(bystander).stats().pose_updates;
        let grown = growth(|| sim.run_for(secs(10)))?;
        let stats = sim.client(bystander).stats();
        let figures = (stats.pose_updates - before, stats.rollbacks);
        assert_eq!(
            figures,
            *usual.get_or_insert(figures),
            "beside a client that {what}"
        );
        assert!(grown < 500_000, "{grown} bytes, for a client that {what}");
        let ended = events.drain().find_map(|event| {
            if let ServerEvent::Left { reason, .. } = event {
                Some(reason.cause())
            } else {
                None
            }
        });
        assert_eq!(ended, end, "a client that {what}");
    }
    Ok(())
}

#[test]
fn stalled_world_holds_a_fixed_amount_for_each_client_and_loses_no_reliable_event() -> Result {
    let (mut sim, heard) = (
        Sim::builder(game())
            .server(ServerBuilder::no_world)
            .start()?,
        Heard::default(),
    );
    let mut world = sim.server().host_world("engine", Motion, heard.clone())?;
    let client = sim.dial(HOME, sim.client_builder())?;
    let mut step = |sim: &mut Sim, frames| {
        (0..frames).try_for_each(|_| world.step().map(|()| sim.run(secs(1.0 / 30.0))))
    };
    step(&mut sim, 60)?;

    sim.drive(client, |client| {
        client
            .send(Spark {
                number: 0,
                padding: vec![0; 900],
            })
            .unwrap()
    });
    sim.run(secs(20));
    let grown = growth(|| sim.run_for(secs(60)))?;
    assert!(grown < 50_000, "{grown} bytes");

    sim.client(client).send(chat(1))?;
    sim.run(secs(1));
    step(&mut sim, 30)?;
    assert_eq!(
        heard
            .messages
            .lock()
            .unwrap()
            .iter()
            .filter_map(Message::get::<Chat>)
            .count(),
        1
    );
    Ok(())
}

#[test]
fn overloaded_server_keeps_its_frames_thins_its_state_and_refuses_newcomers() -> Result {
    let mut sim = start(churning())?;
    let player = sim.join(HOME)?;
    sim.drive(player, turning());
    sim.run(secs(2));
    let (usual, before) = (sim.measure(secs(4)), sim.server().stats());
    let mut newcomer = None;
    for turn in 0..40 {
        sim.pause_server(secs(0.095));
        sim.run(secs(0.1));
        if turn == 25 {
            newcomer = Some(sim.dial(HOME, sim.client_builder())?);
        }
    }
    let busy = sim.server().stats().since(&before);
    assert!(
        busy.frames >= 117
            && busy.received_packets >= 120
            && busy.pose_updates < usual.pose_updates / 2,
        "{busy:?}"
    );
    assert_says(sim.end_of(newcomer.unwrap())?, "the server is overloaded");

    sim.run(secs(2));
    assert_eq!(ending(sim.client(player).events()), None);
    sim.join(HOME).map(drop)
}

#[test]
fn panic_closes_its_world_alone_and_tells_the_clients_why() -> Result {
    let game = scripted(|world| {
        assert!(
            world.name() == "sound" || world.frame() < 90,
            "out of cheese"
        );
        Ok(())
    });
    let mut sim = Sim::builder(game)
        .server(|server| server.world("buggy").world("sound"))
        .start()?;
    let (unlucky, lucky) = (sim.join(HOME)?, sim.add_client(HOME, sim.client_builder())?);
    sim.client(lucky)
        .connect_to_server("10.0.0.1/sound?insecure")?;
    sim.run(secs(4));
    assert_says(
        sim.settle(secs(1)).unwrap_err(),
        "in the world `buggy`, the game's code panicked: out of cheese",
    );

    assert_eq!(sim.end_of(unlucky)?.cause(), Cause::Panic);
    sim.client(unlucky).join_world("sound")?;
    assert_eq!(sim.measure(secs(2)).playing, 2);
    Ok(())
}

#[test]
fn shutdown_flushes_reliable_events_and_gives_the_reason() -> Result {
    for seed in 0..5 {
        let mut sim = Sim::builder(game()).seed(seed).start()?;
        let client = sim.join(HOME.loss(0.1))?;
        sim.world()?.send(
            To::All,
            Chat {
                text: "x".repeat(20_000),
                ..Chat::default()
            },
        )?;
        let mut stopped = sim.server().shut_down();
        sim.run(secs(5));
        let events = sim.client(client).events();
        assert_eq!(
            (
                received::<Chat>(&events).len(),
                ending(events).unwrap().cause()
            ),
            (1, Cause::Shutdown)
        );
        stopped.try_take().unwrap()?;
    }
    Ok(())
}

#[test]
fn dropped_server_frees_its_port_and_a_client_hears_why() -> Result {
    let server = serve(game())?;
    let (mut client, address) = (Client::connect(game(), &server.url())?, server.address());
    play(&mut client, &Controls::default(), |client| {
        client.is_playing()
    })?;
    drop(server);
    play(&mut client, &Controls::default(), |client| {
        ending(client.events()).is_some_and(|it| it.cause() == Cause::Shutdown)
    })?;
    Server::builder(game()).bind(address).start().map(drop)
}

#[cfg(unix)]
#[test]
fn command_shuts_down_on_a_signal() {
    for signal in ["INT", "TERM"] {
        let mut server = Running::start("serve --bind 127.0.0.1:0");
        server.signal(signal);
        assert_says(server.lines.next().unwrap().unwrap(), "clients_playing");
        assert!(server.child.wait().unwrap().success());
    }
}

#[test]
fn clients_notice_a_killed_server_in_time_and_join_its_successor() -> Result {
    for downtime in [0, 20] {
        let mut sim = start(game())?;
        let client = sim.join(HOME)?;
        let killed = sim.now();
        sim.restart_server(secs(downtime))?;
        sim.run((killed + secs(10.5)).saturating_sub(sim.now()));
        assert_eq!(
            ending(sim.client(client).events()).unwrap().cause(),
            Cause::Timeout
        );
        sim.client(client).resume()?;
        assert_eq!(sim.measure(secs(2)).playing, 1);
        assert!(matches!(
            sim.client(client)
                .events()
                .iter()
                .find(|it| matches!(it, ClientEvent::Connected { .. })),
            Some(ClientEvent::Connected { resumed: false, .. })
        ));
    }
    Ok(())
}
