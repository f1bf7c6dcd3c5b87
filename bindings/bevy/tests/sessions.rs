//! One app in each mode, through travel, outages and hubs.

use std::time::{Duration, Instant};

use greenroom::{Modules, NetMode, Server, Settings};

use crate::common::*;

#[test]
fn one_app_is_standalone_then_a_host_then_a_client() -> Result {
    let mut sim = start()?;
    let mut app = app();
    // It is asked for before there is a world.
    app.world_mut()
        .spawn((Replicate::default(), Transform::IDENTITY, sign("early")));
    let bevy = Peer::play(&mut sim, CLEAN, app, "lawn")?;
    sim.run(secs(1));
    assert_eq!(bevy.all::<Sign>().len(), 1);

    let server = sim.server().url();
    for (url, mode) in [
        ("lawn", NetMode::Standalone),
        ("lawn?listen", NetMode::ListenServer),
        (&server, NetMode::Client),
    ] {
        sim.client(bevy.id).open_level(url)?;
        sim.run(secs(2));
        bevy.hold(2.0, true);
        sim.run(secs(1));
        bevy.hold(0.0, false);
        sim.run(secs(1));
        assert_eq!(sim.client(bevy.id).net_mode(), mode);
        assert!((bevy.position(bevy.body())[0] - 2.0).abs() < 0.1);
        assert_eq!((bevy.all::<Ball>().len(), bevy.all::<Sign>().len()), (1, 0));
        bevy.assert_mirrors(&mut sim);
    }
    Ok(())
}

#[test]
fn a_dedicated_bevy_server_travels_with_its_plain_and_bevy_clients() -> Result {
    let mut sim = start()?;
    let mut server = app();
    server.add_observer(|loaded: On<LevelLoaded>, mut commands: Commands| {
        commands.spawn((
            Replicate::default(),
            Transform::IDENTITY,
            sign(loaded.0.name()),
        ));
    });
    let server = Peer::open(&mut sim, Link::default(), server, "lawn?dedicated")?;
    let url = server.url(&mut sim);
    let bevy = Peer::play(&mut sim, POOR, app(), &url)?;
    let plain = sim.add_client(CLEAN, sim.client_builder())?;
    sim.client(plain).connect_to_server(&url)?;
    sim.run(secs(3));
    let rollbacks = sim.client(plain).stats().rollbacks;
    sim.tap(plain, Stick { x: 0.0, kick: true })?;
    sim.hold(
        plain,
        Stick {
            x: 2.0,
            kick: false,
        },
        secs(1),
    );
    sim.run(secs(2));
    assert_eq!(sim.client(plain).stats().rollbacks, rollbacks);
    assert_eq!(bevy.all::<Ball>().len(), 1);

    for _ in 0..2 {
        let before = bevy.all::<Networked>();
        sim.client(server.id).world_mut().travel("pond")?;
        sim.run(secs(3));
        sim.settle(secs(10))?;
        assert!(
            before
                .iter()
                .all(|&gone| bevy.world().get_entity(gone).is_err())
        );
        let mut signs = Vec::from_iter(
            bevy.all::<Sign>()
                .iter()
                .map(|&it| bevy.get::<Sign>(bevy.id_of(it)).unwrap().text),
        );
        signs.sort();
        assert_eq!(
            (signs, bevy.all::<Networked>().len()),
            (vec!["No swimming".into(), "pond".into()], 4)
        );
        server.assert_mirrors(&mut sim);
        bevy.assert_mirrors(&mut sim);
    }
    Ok(())
}

#[test]
fn a_host_that_loads_slowly_keeps_its_entities_and_its_guests_play() -> Result {
    let mut sim = start()?;
    let plugin = greenroom_plugin(game()).client(|options| options.manual_loading());
    let host = Peer::open(&mut sim, Link::default(), app_of(plugin), "pond?listen")?;
    let url = host.url(&mut sim);
    let guest = Peer::play(&mut sim, CLEAN, app(), &url)?;
    let signs = host.all::<Sign>();
    guest.hold(2.0, false);
    sim.run(secs(1));
    assert!(host.position(guest.body())[0] > 1.0);

    for event in host.heard() {
        if let ClientEvent::LoadLevel { load, .. } = event {
            sim.client(host.id).finish_load(load)?;
        }
    }
    sim.run_until(secs(2), |sim| sim.client(host.id).is_playing())?;
    assert_eq!((signs.len(), host.all::<Sign>()), (1, signs));
    host.assert_mirrors(&mut sim);
    Ok(())
}

#[test]
fn an_outage_leaves_the_app_alone_in_the_world_until_it_resumes() -> Result {
    let mut sim = start()?;
    sim.world()?
        .spawn(Blueprint::at(at(1.0, 1.0)).with(sign("post")))?;
    let mut settings = Settings::default();
    settings.client.reconnect_for = 60.0;
    let plugin = greenroom_plugin(game()).client(|options| options.settings(settings));
    let bevy = Peer::join(&mut sim, POOR, app_of(plugin))?;
    let body = bevy.body();
    sim.set_link(bevy.id, POOR.cut())?;
    sim.run_until(secs(30), |sim| sim.client(bevy.id).is_reconnecting())?;
    bevy.hold(2.0, false);
    sim.run(secs(1));
    bevy.hold(0.0, false);
    assert!(bevy.position(body)[0] > 1.5);
    bevy.assert_mirrors(&mut sim);

    sim.set_link(bevy.id, POOR)?;
    sim.run_until(secs(30), |sim| {
        let client = sim.client(bevy.id);
        !client.is_reconnecting() && client.is_playing()
    })?;
    assert_eq!(sim.client(bevy.id).net_mode(), NetMode::Client);
    sim.settle(secs(10))?;
    assert_eq!((bevy.body(), bevy.all::<Networked>().len()), (body, 2));
    bevy.assert_mirrors(&mut sim);
    Ok(())
}

#[test]
fn members_of_a_hub_are_entities() -> Result {
    let mut sim = start()?;
    let plain = sim.join(CLEAN)?;
    sim.client(plain).connect_to_hub("plaza", |_| {
        Modules::new().with(greenroom::Transform::default())
    })?;
    sim.drive(plain, |client| {
        let now = client.hub().time();
        if let Some(transform) = client.hub_mut().local::<greenroom::Transform>() {
            transform.set(at(4.0, 0.0), now);
        }
    });
    let mut app = app();
    app.add_systems(Startup, |mut net: Net| -> Result {
        Ok(net.join_hub("plaza")?)
    })
    .add_systems(Update, |mut members: Query<(&Member, &mut Transform)>| {
        for (_, mut transform) in members.iter_mut().filter(|(member, _)| member.is_local) {
            transform.translation.z = 7.0;
        }
    });
    let bevy = Peer::join(&mut sim, POOR, app)?;
    sim.run(secs(5));
    let places = || {
        let places = bevy
            .all::<Member>()
            .into_iter()
            .map(|it| *bevy.world().get::<Transform>(it).unwrap());
        let mut places =
            Vec::from_iter(places.map(|it| it.translation.round().as_ivec3().to_array()));
        places.sort_unstable();
        places
    };
    assert_eq!(places(), [[0, 0, 7], [4, 0, 0]]);
    let hub = sim.client(plain).hub();
    let (_, modules) = hub.members().find(|(member, _)| !member.is_local).unwrap();
    assert_eq!(
        modules.get::<greenroom::Transform>().unwrap().latest(),
        Some(at(0.0, 7.0))
    );

    sim.client(plain).hub_mut().leave();
    sim.run(secs(3));
    assert_eq!(places(), [[0, 0, 7]]);
    Ok(())
}

#[test]
fn an_app_plays_on_real_sockets() -> Result {
    let server = Server::builder(game().simulation(|| Walking))
        .bind("127.0.0.1:0")
        .start()?;
    let url = server.url();
    let mut app = app();
    app.insert_resource(Held(Stick {
        x: 5.0,
        kick: false,
    }))
    .add_systems(Startup, move |mut net: Net| -> Result {
        Ok(net.client()?.open_level(&url)?)
    });
    let world = server.world("lawn")?;
    let deadline = Instant::now() + secs(60);
    let has_walked =
        |world: &mut greenroom::World| Ok(world.entities().any(|it| it.pose().position()[0] > 1.0));
    while !world.run(has_walked).wait()? {
        assert!(Instant::now() < deadline, "the server never saw it walk");
        app.update();
        std::thread::park_timeout(Duration::from_millis(2));
    }
    let mut bodies = app
        .world_mut()
        .query_filtered::<&Transform, With<LocalBody>>();
    assert!(bodies.single(app.world())?.translation.x > 0.5);
    Ok(())
}
