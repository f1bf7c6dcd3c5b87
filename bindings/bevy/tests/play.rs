//! Prediction, rollback and events.

use greenroom::CallError;

use crate::common::*;

#[test]
fn bevy_and_plain_peers_see_each_other_and_need_no_rollback() -> Result {
    let mut sim = start()?;
    let plain = sim.join(CLEAN)?;
    let bevy = Peer::join(&mut sim, CLEAN, app())?;
    sim.run(secs(2));
    let rollbacks = sim.client(bevy.id).stats().rollbacks;

    bevy.hold(3.0, false);
    sim.run(secs(1) / 12);
    assert!(
        bevy.position(bevy.body())[0] > 0.0,
        "it moves before the server has heard"
    );
    bevy.hold(3.0, true);
    sim.hold(
        plain,
        Stick {
            x: -2.0,
            kick: false,
        },
        secs(2),
    );
    bevy.hold(0.0, false);
    sim.settle(secs(5))?;

    assert_eq!(sim.client(bevy.id).stats().rollbacks, rollbacks);
    let plain_body = sim.client(plain).body().unwrap().id();
    assert!((bevy.position(plain_body)[0] + 4.0).abs() < 0.2);
    let seen = sim
        .client(plain)
        .world()
        .entity(bevy.body())
        .unwrap()
        .pose();
    assert!((seen.position()[0] - 6.25).abs() < 0.2, "{seen:?}");
    assert_eq!(bevy.all::<Ball>().len(), 1);
    bevy.assert_mirrors(&mut sim);
    Ok(())
}

#[test]
fn a_predicted_body_is_drawn_moving_in_every_picture() -> Result {
    let mut sim = start()?;
    let mut app = app();
    app.insert_resource(Heard::<f32>(Vec::new())).add_systems(
        Update,
        |body: Single<&Transform, With<LocalBody>>, mut drawn: ResMut<Heard<f32>>| {
            drawn.0.push(body.translation.x);
        },
    );
    let bevy = Peer::join(&mut sim, CLEAN, app)?;
    bevy.hold(3.0, false);
    sim.run(secs(3));
    bevy.heard::<f32>();
    sim.run(secs(1));
    let drawn = bevy.heard::<f32>();
    assert!(drawn.len() > 100);
    for pair in drawn.windows(2) {
        assert!((pair[1] - pair[0] - 0.021).abs() < 0.003, "{pair:?}");
    }
    Ok(())
}

#[derive(Resource, Clone, Default)]
struct LastFrame(u64);

#[derive(Component, Clone, Default)]
struct Age(u64);

#[test]
fn a_rollback_replays_the_step_and_restores_what_only_bevy_has() -> Result {
    fn count(
        net: Net,
        mut last: ResMut<LastFrame>,
        mut age: Single<&mut Age>,
        mut gaps: ResMut<Heard<[u64; 2]>>,
    ) {
        let frame = net.world().frame();
        if net.world().is_replay() {
            gaps.0.push([frame - last.0, frame - age.0]);
        }
        last.0 = frame;
        age.0 = frame;
    }
    let mut app = app();
    app.init_resource::<LastFrame>()
        .insert_resource(Heard::<[u64; 2]>(Vec::new()))
        .rollback_resource::<LastFrame>()
        .rollback_component::<Age>()
        .register_required_components::<LocalBody, Age>()
        .add_systems(SharedStep, count);
    let mut sim = start()?;
    let bevy = Peer::join(&mut sim, Link::rtt_ms(200), app)?;
    sim.run(secs(2));
    bevy.heard::<[u64; 2]>();

    // The kick falls between the shove and the news of it, so the replay kicks again.
    bevy.hold(3.0, true);
    sim.world()?
        .entity_mut(bevy.body())?
        .translate([0.0, 0.0, 2.0])?;
    sim.run(secs(1));
    bevy.hold(0.0, false);
    sim.settle(secs(5))?;
    // The correction is drawn as a difference that fades.
    sim.run(secs(2));

    let gaps = bevy.heard::<[u64; 2]>();
    assert!(
        gaps.len() > 3 && gaps.iter().all(|&gap| gap == [1, 1]),
        "{gaps:?}"
    );
    assert_eq!(bevy.position(bevy.body())[2], 2.0);
    assert_eq!(bevy.all::<Ball>().len(), 1);
    bevy.assert_mirrors(&mut sim);
    Ok(())
}

#[test]
fn a_predicted_spawn_keeps_its_entity_unless_it_is_replayed() -> Result {
    let mut sim = start()?;
    let bevy = Peer::join(&mut sim, Link::rtt_ms(200), app())?;
    sim.run(secs(2));
    for is_shoved in [false, true] {
        let before = bevy.all::<Ball>();
        bevy.hold(0.0, true);
        if is_shoved {
            sim.world()?
                .entity_mut(bevy.body())?
                .translate([1.0, 0.0, 0.0])?;
        }
        sim.run(secs(1) / 12);
        let mut balls = bevy.all::<Ball>().into_iter();
        let predicted = balls.find(|it| !before.contains(it)).ok_or("no ball")?;
        let id = bevy.id_of(predicted);
        sim.run(secs(2));
        let confirmed = bevy.entity(id).ok_or("the ball is gone")?;
        assert_eq!(confirmed != predicted, is_shoved);
        bevy.assert_mirrors(&mut sim);
    }
    Ok(())
}

#[test]
fn the_plug_in_passes_the_determinism_check_on_a_poor_link() -> Result {
    let builder = Sim::builder(game().simulation(|| Walking));
    let mut sim = builder.check_determinism().start()?;
    let bevy = Peer::join(&mut sim, POOR, app())?;
    let other = Peer::join(&mut sim, POOR, app())?;
    for round in 0..10 {
        bevy.hold(round as f32 - 5.0, true);
        other.hold(1.0, round % 2 == 0);
        sim.run(secs(1) / 2);
    }
    bevy.hold(0.0, false);
    other.hold(0.0, false);
    sim.run(secs(2));
    sim.settle(secs(10))?;
    assert_eq!(bevy.all::<Ball>().len(), 15);
    bevy.assert_mirrors(&mut sim);
    other.assert_mirrors(&mut sim);
    Ok(())
}

#[test]
fn a_replay_leaves_alone_what_this_client_writes() -> Result {
    let mut sim = start()?;
    let mut app = app();
    app.add_systems(
        SharedStep,
        |mut kites: Query<&mut Transform, (With<Sign>, With<Simulated>)>| {
            for mut kite in &mut kites {
                kite.translation.y += 0.125;
            }
        },
    );
    let bevy = Peer::join(&mut sim, CLEAN, app)?;
    let player = sim.client(bevy.id).world().local_player().unwrap();
    let kite = Blueprint::at(at(0.0, 0.0))
        .with(sign("kite"))
        .owned_by(player)
        .owner_writes(true);
    let kite = sim.world()?.spawn(kite)?;
    sim.run(secs(1));
    let height_less_frames = |sim: &mut Sim| {
        let world = sim.client(bevy.id).world();
        world.entity(kite).unwrap().pose().position()[1] * 8.0 - world.frame() as f32
    };
    let (before, replayed) = (
        height_less_frames(&mut sim),
        sim.client(bevy.id).stats().replayed_frames,
    );
    sim.world()?
        .entity_mut(bevy.body())?
        .translate([0.0, 0.0, 2.0])?;
    sim.run(secs(1));
    assert!(sim.client(bevy.id).stats().replayed_frames > replayed);
    assert_eq!(height_less_frames(&mut sim), before);
    assert!(sim.world()?.entity(kite).unwrap().pose().position()[1] > 5.0);
    Ok(())
}

#[test]
fn events_calls_and_players_reach_a_bevy_server_and_come_back() -> Result {
    fn serve(
        mut chats: MessageReader<FromClient<Chat>>,
        mut calls: MessageReader<Called>,
        mut net: Net,
    ) -> Result {
        let world = net.world_mut();
        for chat in chats.read() {
            let body = world
                .soul(chat.player)
                .and_then(|soul| soul.body())
                .ok_or("no body")?;
            world.send(To::Viewers(body), chat.event.clone())?;
        }
        for Called(call) in calls.read() {
            let value = call.get(Keeper::DOUBLE).ok_or("another call")?.value * 2;
            world.reply(call, Keeper::DOUBLE, Number { value })?;
        }
        Ok(())
    }
    let mut sim = start()?;
    let mut server = app();
    server
        .answer_calls(Keeper::DOUBLE)
        .add_systems(AuthorityStep, serve);
    listen(&mut server, |event: &PlayerEvent| *event);
    let server = Peer::open(&mut sim, Link::default(), server, "lawn?dedicated")?;
    let url = server.url(&mut sim);

    let mut client = app();
    listen(&mut client, |it: &FromServer<Chat>| {
        (it.event.text.clone(), it.entity)
    });
    listen(&mut client, |it: &Effect<Chat>| it.effect.clone());
    client.add_systems(
        SharedStep,
        |stick: Single<&PlayerInput<Stick>>, mut net: Net| {
            assert!(net.client().is_err());
            if stick.kick {
                net.world_mut()
                    .raise(Chat {
                        text: "thud".into(),
                    })
                    .unwrap();
            }
        },
    );
    let bevy = Peer::play(&mut sim, POOR, client, &url)?;
    let player = sim.client(bevy.id).world().local_player().unwrap();
    bevy.hold(0.0, true);
    sim.client(bevy.id).send(Chat {
        text: "hello".into(),
    })?;
    for method in [Keeper::DOUBLE, Keeper::UNANSWERED] {
        sim.client(bevy.id)
            .call(method, Number { value: 21 }, secs(5))?;
    }
    sim.run(secs(3));

    assert_eq!(
        bevy.heard::<(String, Option<Entity>)>(),
        [("hello".into(), bevy.entity(bevy.body()))]
    );
    assert_eq!(bevy.heard::<Chat>()[0].text, "thud");
    let mut answers = Vec::new();
    for event in bevy.heard() {
        if let ClientEvent::Answer(answer) = event {
            answers.extend(
                answer
                    .get(Keeper::DOUBLE)
                    .or(answer.get(Keeper::UNANSWERED)),
            );
        }
    }
    assert_eq!(answers.len(), 2);
    assert!(answers.contains(&Ok(Number { value: 42 })));
    assert!(
        answers
            .iter()
            .any(|it| matches!(it, Err(CallError::Refused { .. })))
    );

    sim.client(bevy.id).disconnect();
    sim.run(secs(3));
    assert_eq!(
        server.heard::<PlayerEvent>(),
        [PlayerEvent::Loaded(player), PlayerEvent::Left(player)]
    );
    server.assert_mirrors(&mut sim);
    Ok(())
}

#[test]
#[should_panic(expected = "a mistake in a system")]
fn a_panic_in_a_step_is_the_apps_own() {
    let mut sim = start().unwrap();
    let mut app = app();
    app.add_systems(SharedStep, |_: Net| {
        assert_eq!(1, 2, "a mistake in a system")
    });
    Peer::play(&mut sim, CLEAN, app, "lawn").unwrap();
    sim.run(secs(1));
}
