//! Play between versions of a game.

use crate::cli::{assert_fails, command, report};
use crate::common::quest::{
    GHOST, HERO, edited, game, gate, schema_of, strict, v1, v2, v3, with_proto,
};
use crate::common::{raid::answers, wire, *};

fn join(sim: &mut Sim, link: Link, version: usize) -> Result<SimClient> {
    let options =
        Client::builder(game(version)).settings(settings(|it| it.client.reconnect_for = 60.0));
    sim.join_with(link, options)
}

fn join_all(sim: &mut Sim, link: Link) -> Result<[SimClient; 3]> {
    Ok([
        join(sim, link, 1)?,
        join(sim, link, 2)?,
        join(sim, link, 3)?,
    ])
}

/// Each walks along X, and along Z too if its version can.
fn walk(sim: &mut Sim, [first, second, third]: [SimClient; 3], speed: i32) {
    sim.drive(first, move |_| v1::Move {
        x: speed,
        dance: false,
    });
    sim.drive(second, move |_| v2::Move {
        x: speed,
        z: speed,
        dance: false,
    });
    sim.drive(third, move |_| v3::Move { x: speed, z: speed });
}

#[test]
fn three_versions_converge_on_a_bad_link_whichever_serves() -> Result {
    for server in 1..=3 {
        let mut sim = Sim::builder(game(server)).seed(server as u64).start()?;
        let clients = join_all(&mut sim, HARSH)?;
        walk(&mut sim, clients, 1);
        sim.world()?.load_additive("tower")?;
        sim.run(secs(4));
        walk(&mut sim, clients, 0);
        sim.settle(secs(10))?;
        let body = sim.body(clients[0]);
        let steps = sim
            .world()?
            .entity(body)
            .unwrap()
            .get::<v1::Stamina>()
            .unwrap()
            .steps;
        let seen = sim
            .client(clients[2])
            .world()
            .entity(body)
            .unwrap()
            .get::<v3::Stamina>();
        assert!(
            steps > 100 && seen.unwrap().steps == steps,
            "server {server}"
        );

        // They resume after an outage, and follow the world into another level.
        for client in clients {
            sim.set_link(client, HARSH.cut())?;
        }
        sim.run(secs(15));
        for client in clients {
            sim.set_link(client, POOR)?;
        }
        sim.run_until(secs(20), |sim| {
            clients.iter().all(|&it| !sim.client(it).is_reconnecting())
        })?;
        sim.world()?.travel("moor")?;
        sim.run(secs(10));
        sim.settle(secs(10))?;
        for client in clients {
            assert_eq!(levels(sim.client(client).world()), ["moor"]);
            assert_eq!(sim.client(client).world().len(), 4);
            // It is where the server's version of the level has it.
            assert_eq!(sim.seen(client, door("moor")), Some(at(server as f32, 9.0)));
        }
    }
    Ok(())
}

#[test]
fn predicting_what_the_server_does_not_know_rolls_nothing_back() -> Result {
    for server in 1..=3 {
        let mut sim = Sim::builder(game(server)).check_determinism().start()?;
        let clients = join_all(&mut sim, HOME)?;
        sim.run(secs(3));
        let rollbacks = |sim: &mut Sim| clients.map(|it| sim.client(it).stats().rollbacks);
        let before = rollbacks(&mut sim);
        walk(&mut sim, clients, 1);
        sim.run_for(secs(5))?;
        assert_eq!(rollbacks(&mut sim), before, "server {server}");

        // Its own fields have gone on from its own prefab, or from the server's.
        let body = sim.client(clients[1]).body().unwrap();
        let stamina: v2::Stamina = body.get().unwrap();
        assert!(stamina.steps > 100);
        assert_eq!(stamina.strides, stamina.steps + 7, "server {server}");
        let wear = body.get::<v2::Armour>().unwrap().wear;
        assert_eq!(wear, stamina.steps + if server == 3 { 0 } else { 9 });
        // The first version's server cannot hear of Z.
        assert_eq!(body.pose().position()[2] == 0.0, server == 1);
    }
    Ok(())
}

#[test]
fn each_side_ignores_the_fields_components_and_prefabs_that_it_lacks() -> Result {
    let mut sim = start(game(2))?;
    let [old, _, new] = join_all(&mut sim, POOR)?;
    let face = v2::Face {
        mood: v2::Mood::Gleeful.into(),
        scars: vec![v2::face::Scar {
            length: 3,
            depth: 2,
        }],
        ..v2::Face::default()
    };
    let title = v2::Title { text: "sir".into() };
    let ghost = sim.spawn(
        Blueprint::at(at(1.0, 1.0))
            .prefab(GHOST)
            .with(face)
            .with(title),
    )?;
    sim.settle(secs(5))?;
    let body = sim.body(new);

    let world = sim.client(old).world();
    let data = world.entity(ghost).unwrap();
    let face: v1::Face = data.get().unwrap();
    assert_eq!(
        (face.mood, face.scars),
        (2, vec![v1::face::Scar { length: 3 }])
    );
    assert_eq!(data.get(), Some(v1::Stamina { steps: 13 }));
    assert_eq!(
        [ghost, body].map(|it| world.prefab_of(it)),
        [None, Some(HERO)]
    );
    assert!(world.level().unwrap().find("well").is_some());
    assert_eq!(world.entity(gate()).unwrap().component_types().count(), 0);

    let data = sim.client(new).world().entity(ghost).unwrap();
    assert_eq!(data.component_types().count(), 2);
    assert_eq!(data.get::<v3::Face>().unwrap().scars[0].depth, 2);
    Ok(())
}

/// Shouts back what it hears, and answers a bill with one that has a tip.
struct Innkeeper;

impl Mode for Innkeeper {
    fn on_message(&mut self, world: &mut World, soul: &Soul, message: &Message) -> Result {
        let shout: v2::Shout = message.get().unwrap();
        world.send(soul.owner(), v2::Cheer {})?;
        world.send(
            soul.owner(),
            v2::Shout {
                volume: 11,
                ..shout
            },
        )
    }

    fn on_call(&mut self, world: &mut World, _: &Soul, call: &Call) -> Result {
        let bill = call.get(v2::Inn::REST).unwrap();
        world.reply(call, v2::Inn::REST, v2::Bill { tip: 1, ..bill })
    }
}

#[test]
fn events_and_calls_cross_versions() -> Result {
    let mut sim = start(game(2).mode(|| Innkeeper))?;
    let old = join(&mut sim, POOR, 1)?;
    sim.client(old).events();
    let shout = v1::Shout { text: "ho".into() };
    sim.client(old).send(shout.clone())?;
    sim.client(old)
        .call(v1::Inn::REST, v1::Bill { gold: 5 }, secs(5))?;
    sim.run_for(secs(5))?;
    let events = sim.client(old).events();
    assert_eq!(
        events
            .iter()
            .filter(|it| matches!(it, ClientEvent::Message(_)))
            .count(),
        1
    );
    assert_eq!(received::<v1::Shout>(&events), [shout]);
    assert_eq!(
        answers(events)[0].get(v1::Inn::REST),
        Some(Ok(v1::Bill { gold: 5 }))
    );
    Ok(())
}

#[test]
fn newer_client_learns_what_its_server_cannot_take() -> Result {
    let heard = Heard::default();
    let mode = heard.clone();
    let mut sim = start(game(1).mode(move || mode.clone()))?;
    let new = join(&mut sim, POOR, 3)?;
    sim.client(new).send(v3::Cheer {})?;
    sim.client(new).send(v3::Shout {
        text: "ho".into(),
        volume: 3,
    })?;
    let call = sim
        .client(new)
        .call(v3::Inn::DINE, v3::Bill::default(), secs(5));
    assert_says(call.unwrap_err(), "no method `quest.Inn.Dine`");
    sim.run_for(secs(3))?;
    let is_given_back = |event: &ClientEvent| matches!(event, ClientEvent::Unconfirmed(it) if it.get::<v3::Cheer>().is_some());
    assert!(sim.client(new).events().iter().any(is_given_back));
    let shouts: Vec<_> = heard
        .messages
        .lock()
        .unwrap()
        .iter()
        .map(Message::get)
        .collect();
    assert_eq!(shouts, [Some(v1::Shout { text: "ho".into() })]);
    assert_eq!(*heard.faults.lock().unwrap(), [""; 0]);
    Ok(())
}

#[test]
fn the_servers_version_decides_what_is_private() -> Result {
    let face = |word: &str| v3::Face {
        motto: format!("{word}-motto"),
        plot: format!("{word}-plot"),
        ..v3::Face::default()
    };
    let mut sim = start(game(3).prefab(GHOST, Blueprint::new().with(face("prefab"))))?;
    let clients = [
        sim.dial(POOR, Client::builder(game(1)))?,
        sim.dial(POOR, Client::builder(game(2)))?,
    ];
    let traffic = clients.map(|client| wire::record(&mut sim, client));
    sim.run_until(secs(20), |sim| {
        clients.iter().all(|&it| sim.client(it).is_playing())
    })?;
    let owner = sim.player(clients[0]);
    let mask = sim.spawn(
        Blueprint::at(at(1.0, 1.0))
            .with(face("spawned"))
            .owned_by(owner),
    )?;
    sim.settle(secs(5))?;

    let has_seen = |text| {
        traffic
            .each_ref()
            .map(|it| wire::count(&it.lock().unwrap(), text) > 0)
    };
    assert_eq!(has_seen("spawned-motto"), [true, false]);
    assert_eq!(has_seen("quest3.proto"), [true, true]);
    for secret in [
        "spawned-plot",
        "placed-motto",
        "placed-plot",
        "prefab-motto",
        "prefab-plot",
        "It sorts first",
    ] {
        assert_eq!(has_seen(secret), [false, false], "{secret}");
    }
    let seen: v1::Face = sim
        .client(clients[0])
        .world()
        .entity(mask)
        .unwrap()
        .get()
        .unwrap();
    assert_eq!(seen.motto, "spawned-motto");
    Ok(())
}

#[test]
fn host_takes_a_guest_of_another_version_who_then_carries_on_alone() -> Result {
    let mut sim = start(game(1))?;
    let host = sim.add_client(Link::default(), Client::builder(game(1)))?;
    let guest = sim.add_client(POOR, Client::builder(game(2)))?;
    sim.client(host).open_level("keep?listen")?;
    let url = sim.client(host).server().unwrap().url();
    sim.client(guest).connect_to_server(&url)?;
    sim.run_until(secs(30), |sim| sim.client(guest).is_playing())?;
    sim.settle(secs(5))?;
    assert_eq!(sim.client(guest).world().len(), 3);

    sim.client(host).disconnect();
    sim.end_of(guest)?;
    sim.hold(
        guest,
        v2::Move {
            x: 0,
            z: 1,
            dance: false,
        },
        secs(1),
    );
    sim.run_for(secs(1))?;
    assert!(sim.client(guest).body().unwrap().pose().position()[2] > 2.0);
    Ok(())
}

#[test]
fn only_accepted_versions_get_in() -> Result {
    let mut sim = start(strict(2))?;
    let client = sim.dial(HOME, Client::builder(game(1)))?;
    assert_eq!(sim.end_of(client)?.cause(), Cause::Version);

    let mut sim = start(strict(2).accept_versions(|version| version == "3"))?;
    sim.join_with(HOME, Client::builder(strict(3)))?;
    let client = sim.dial(HOME, Client::builder(game(1)))?;
    assert_eq!(sim.end_of(client)?.cause(), Cause::Version);

    // A release of Greenroom that cannot adapt needs the same schema.
    let client = sim.dial(HOME, Client::builder(game(3)))?;
    wire::offer_no_features(&mut sim, client);
    assert!(matches!(
        sim.end_of(client)?.cause(),
        Cause::Version | Cause::Schema
    ));
    Ok(())
}

const CONFLICTS: [(&str, &str, &str); 7] = [
    (
        "uint32 steps",
        "float steps",
        "`quest.Stamina.steps` changes its type",
    ),
    (
        "uint32 length",
        "repeated uint32 length",
        "`quest.Face.Scar.length` changes its type",
    ),
    (
        "uint32 gold",
        "string gold",
        "`quest.Bill.gold` changes its type",
    ),
    (
        " [(greenroom.sampling) = ONE_SHOT]",
        "",
        "`quest.Move.dance` changes its `sampling`",
    ),
    ("= EVENT;", "= COMPONENT;", "`quest.Shout` changes from"),
    (
        "= EVENT;",
        "= EVENT; option (greenroom.delivery) = LATEST;",
        "`quest.Shout` changes its `delivery`",
    ),
    (
        "motto = 3",
        "pin = 3 [(greenroom.audience) = OWNER]",
        "another `audience`",
    ),
];

#[test]
fn change_that_cannot_work_is_refused_by_name() -> Result {
    let mut sim = start(game(1))?;
    for (from, to, says) in CONFLICTS {
        let other = Game::new("quest", "2", schema_of(&edited(from, to)));
        let client = sim.dial(HOME, Client::builder(other.clone()))?;
        let reason = sim.end_of(client)?;
        assert_eq!(reason.cause(), Cause::Schema);
        assert_says(reason, says);
        // A hub needs no schema.
        let guest = sim.join_with(HOME, Client::builder(other).hubs_only())?;
        sim.client(guest).disconnect();
    }
    sim.run_for(secs(2))?;
    assert_eq!(sim.server().stats().connections, 0);
    Ok(())
}

#[test]
fn descriptors_that_no_compiler_wrote_are_an_error() {
    // One file, of the syntax "proto9".
    let error = Schema::from_descriptors(b"\x0a\x0b\x0a\x01a\x62\x06proto9").unwrap_err();
    assert_says(error, "descriptors cannot be read");
}

#[test]
fn command_compares_two_schemas() {
    let path = |version| format!("tests/proto/quest{version}.proto");
    let verdict = report(&format!("compare {} {}", path(1), path(3)));
    assert_says(&verdict["result"], "can play together");

    with_proto(&edited("uint32 steps", "float steps"), |changed| {
        let compiled = changed.with_extension("schema");
        let written = command(&format!("schema {} -o {}", path(1), compiled.display())).status();
        assert!(written.unwrap().success());
        let output = command(&format!(
            "compare {} {}",
            compiled.display(),
            changed.display()
        ))
        .output()
        .unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_says(
            String::from_utf8_lossy(&output.stdout),
            "`quest.Stamina.steps` changes its type from uint32 to float",
        );
    });
    assert_fails(&format!("compare {} README.md", path(1)), 2, "README.md");
    assert_fails(
        &format!("compare missing.proto {}", path(1)),
        2,
        "missing.proto",
    );
}
