//! Files that a release wrote or read, and traffic that it sent. Each must still mean the same.
//!
//! A file that is missing is recorded, and the test fails once. None is ever recorded again.

use std::{fs, path::PathBuf};

use prost_reflect::Value;

use crate::common::{wire, *};

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/golden", name]
        .iter()
        .collect()
}

fn golden(name: &str, record: impl FnOnce() -> Result<Vec<String>>) -> Result<String> {
    let Ok(text) = fs::read_to_string(path(name)) else {
        fs::write(path(name), record()?.join("\n") + "\n").unwrap();
        panic!("{name} was missing, and has been recorded");
    };
    Ok(text)
}

fn vault() -> Result<(Game, Level)> {
    let game = game().prefab(
        Uuid::from_u128(1),
        Blueprint::new().with(Health { hp: 9, ammo: 0 }),
    );
    let level = Level::from_toml(
        &fs::read_to_string(path("level-1.toml")).unwrap(),
        "level-1.toml",
        &game,
    )?;
    Ok((game.level(level.clone()), level))
}

#[test]
fn level_of_version_1_opens_whole() -> Result {
    let (game, level) = vault()?;
    let [chest, key] = ["chest", "key"].map(|name| level.find(name).unwrap());
    let mut sim = start(game)?;
    let world = sim.world()?;
    let data = world.entity(chest).unwrap();
    assert!(
        data.pose().position() == [1.0, 2.0, 3.0]
            && (data.pose().angle(Pose::IDENTITY).to_degrees() - 90.0).abs() < 1e-3
    );
    assert_eq!(
        (data.get(), data.get()),
        (
            Some(Health { hp: 9, ammo: 0 }),
            Some(Friend { other: Some(key) })
        )
    );
    assert_eq!(
        (data.get(), data.update_frequency()),
        (
            Some(Bag {
                items: vec![1, 2],
                blob: vec![255],
                count: 3
            }),
            Some(5.0)
        )
    );
    assert_eq!(
        world
            .entity(key)
            .map(|it| (it.pose().rotation(), it.remote_role())),
        Some(([0.0, 0.0, 1.0, 0.0], Role::None))
    );
    Ok(())
}

#[test]
fn settings_of_version_1_open() -> Result {
    let settings = Settings::from_file(path("settings-1.toml"))?;
    assert_eq!(
        (
            settings.tick_rate,
            settings.hub.seats,
            settings.world.far.rate,
            settings.limits.names
        ),
        (60, 12, 3.0, 65_536)
    );
    Ok(())
}

#[test]
fn identity_of_version_1_keeps_its_fingerprint() -> Result {
    let fingerprint = Identity::load_or_create(path("identity-1.pem"))?.fingerprint();
    assert_eq!(
        golden("identity-1.fingerprint", || Ok(vec![fingerprint.clone()]))?.trim(),
        fingerprint
    );
    Ok(())
}

#[test]
fn every_field_of_protocol_1_keeps_its_number_and_type() -> Result {
    let mut compiler =
        protox::Compiler::new([concat!(env!("CARGO_MANIFEST_DIR"), "/proto")]).unwrap();
    let pool = compiler
        .open_files([
            "wire.proto",
            "modules.proto",
            "cluster.proto",
            "greenroom/options.proto",
        ])
        .unwrap()
        .descriptor_pool();
    let ours = pool
        .all_messages()
        .filter(|message| message.full_name().starts_with("greenroom"));
    let fields = ours
        .flat_map(|message| Vec::from_iter(message.fields()))
        .map(|field| {
            format!(
                "{} {} {:?} {:?}",
                field.full_name(),
                field.number(),
                field.cardinality(),
                field.kind()
            )
        });
    let lines: Vec<_> = fields
        .chain(
            pool.all_extensions()
                .map(|option| format!("{} {}", option.full_name(), option.number())),
        )
        .collect();
    golden("protocol-1.fields", || Ok(lines.clone()))?
        .lines()
        .for_each(|line| assert!(lines.iter().any(|it| it == line), "{line}"));
    Ok(())
}

#[test]
fn peers_of_protocol_1_agree_on_the_hashes_of_a_schema_and_a_level() -> Result {
    let (mut sim, (log, seen)) = (start(vault()?.0)?, std::sync::mpsc::channel());
    let client = sim.dial(HOME, sim.client_builder())?;
    sim.intercept(client, move |payload| {
        let text = wire::text(&payload);
        let hashes = text.split([',', '{', '}']).filter(|part| {
            ["schema:", "digest:"]
                .iter()
                .any(|name| part.starts_with(name))
        });
        hashes.for_each(|hash| log.send(hash.to_owned()).unwrap());
        vec![payload]
    });
    sim.run(secs(2));
    let mut hashes: Vec<_> = seen.try_iter().collect();
    hashes.push(vault()?.1.find("key").unwrap().to_string());
    assert_eq!(
        Vec::from_iter(golden("protocol-1.hashes", || Ok(hashes.clone()))?.lines()),
        hashes
    );
    assert_eq!(hashes.len(), 4);
    Ok(())
}

fn hex(payload: &Payload) -> String {
    let kind = if payload.reliable {
        "message"
    } else {
        "datagram"
    };
    format!(
        "{kind} {}",
        payload
            .bytes
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    )
}

fn unhex(line: &str) -> Payload {
    let (kind, digits) = line.split_once(' ').unwrap();
    let bytes = (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
        .collect();
    if kind == "message" {
        Payload::message(bytes)
    } else {
        Payload::datagram(bytes)
    }
}

fn spectate() -> Result<(Sim, SimClient)> {
    let mut sim = start(game())?;
    sim.join_with(HOME, sim.client_builder().spectator())
        .map(|client| (sim, client))
}

#[test]
fn client_reads_the_state_that_a_server_of_protocol_1_sent() -> Result {
    let (look, end) = (
        Look {
            mesh: "tree".into(),
            scale: 1.25,
        },
        Pose::new([2.9, 0.58, 5.0], [0.29, 0.5, 0.0, 1.0])?,
    );
    let recorded = golden("protocol-1.server", || {
        let (mut sim, client) = spectate()?;
        let (received, gone) = (wire::record(&mut sim, client), sim.spawn(at(50.0, 0.0))?);
        let entity = sim.spawn(
            Blueprint::at(at(0.0, 5.0))
                .with(look.clone())
                .with(Health { hp: 100, ammo: 5 }),
        )?;
        for step in (0..30u8).map(f32::from) {
            sim.world()?.entity_mut(entity)?.set_pose(Pose::new(
                [step / 10.0, step / 50.0, 5.0],
                [step / 100.0, 0.5, 0.0, 1.0],
            )?);
            sim.next_frame();
        }
        let mut world = sim.world()?;
        world
            .entity_mut(entity)?
            .update(|health: &mut Health| health.hp = 0)?;
        world
            .send(To::Viewers(entity), chat(7))
            .and(world.send(To::All, Score { number: 8 }))
            .and(world.despawn(gone))?;
        drop(world);
        sim.run(secs(1));
        Ok(received
            .lock()
            .unwrap()
            .iter()
            .filter(|payload| wire::text(payload).contains("frame:"))
            .map(hex)
            .collect())
    })?;

    let (mut sim, client) = spectate()?;
    sim.run(secs(10));
    let mut replay = Vec::from_iter(recorded.lines().rev().map(unhex));
    sim.intercept(client, move |payload| {
        replay
            .pop_if(|_| payload.from_server)
            .into_iter()
            .chain([payload])
            .collect()
    });
    sim.run(secs(10));

    let events = sim.client(client).events();
    assert_eq!(
        (received(&events), received(&events)),
        (vec![chat(7)], vec![Score { number: 8 }])
    );
    let [entity] = Vec::from_iter(sim.client(client).world().entities())[..] else {
        panic!("one entity is left")
    };
    assert_eq!(
        (entity.get(), entity.get()),
        (Some(look), Some(Health::default()))
    );
    assert!(entity.pose().distance(end) < 0.001 && entity.pose().angle(end).to_degrees() < 0.25);
    Ok(())
}

#[test]
fn server_reads_the_input_that_a_client_of_protocol_1_sent() -> Result {
    let controls = Controls {
        x: -3,
        turn: 0.5,
        taps: vec![1, 300],
        aim: Some([1.0, 2.0, 3.0].into()),
        ..Controls::default()
    };
    let recorded = golden("protocol-1.client", || {
        let (mut sim, (log, sent)) = (start(game())?, std::sync::mpsc::channel());
        let client = sim.join(HOME)?;
        sim.intercept(client, move |payload| {
            (log.send(wire::edit_input(&payload, |_| ())), vec![payload]).1
        });
        sim.hold(client, controls.clone(), secs(1));
        Ok(sent.try_iter().flatten().last().iter().map(hex).collect())
    })?;

    let (game, steps) = recording();
    let mut sim = start(game)?;
    let client = sim.join(HOME)?;
    sim.intercept(client, move |payload| {
        let mut first = Value::U64(0);
        let replayed = wire::edit_input(&payload, |input| {
            first = input.get_field_by_name("first").unwrap().into_owned()
        })
        .and_then(|_| {
            wire::edit_input(&unhex(recorded.trim()), |input| {
                input.set_field_by_name("first", first)
            })
        });
        vec![replayed.unwrap_or(payload)]
    });
    sim.run(secs(1));
    assert!(
        steps
            .lock()
            .unwrap()
            .iter()
            .any(|step| step.on_server && step.controls == controls)
    );
    Ok(())
}
