//! Bodies and projectiles that a client creates before the server does.

use crate::common::*;

/// Moves each body ten metres from where it is wanted, and refuses those wanted beyond X = 100.
struct Spawner;

impl Mode for Spawner {
    fn on_player_begin_request(
        &mut self,
        world: &mut World,
        _: &Soul,
        request: &BeginRequest,
    ) -> Result<Entity> {
        match request.wanted.position() {
            [..=100.0, _, z] => world.spawn(request.blueprint(at(10.0, z))),
            _ => Err(Error::Refused("too far out".into())),
        }
    }
}

fn spectate(link: Link) -> Result<(Sim, SimClient)> {
    let mut sim = start(game().mode(|| Spawner))?;
    let client = sim.join_with(link, sim.client_builder().spectator())?;
    sim.client(client).events();
    Ok((sim, client))
}

fn throw(sim: &mut Sim, client: SimClient) {
    let mut throws = [true].into_iter();
    sim.drive(client, move |_| Controls {
        throw: throws.next().is_some(),
        ..Controls::default()
    });
}

fn projectiles(world: &World) -> Vec<Entity> {
    world
        .entities()
        .filter(|entity| entity.has::<Flight>())
        .map(EntityData::id)
        .collect()
}

#[test]
fn body_is_there_at_once_and_the_confirmation_binds_that_same_one() -> Result {
    let (mut sim, client) = spectate(HARSH)?;
    let body = sim.client(client).request_body("", at(0.0, 3.0))?;
    assert_eq!(sim.seen(client, body), Some(at(0.0, 3.0)));
    sim.run(secs(3));
    assert_eq!(
        sim.client(client).events(),
        [ClientEvent::Spawned(body), ClientEvent::Playing(Some(body))]
    );
    assert_eq!(
        (sim.seen(client, body), sim.truth(body)),
        (Some(at(10.0, 3.0)), at(10.0, 3.0))
    );
    Ok(())
}

#[test]
fn refused_body_is_removed_with_the_reason() -> Result {
    let (mut sim, client) = spectate(HOME)?;
    let body = sim.client(client).request_body("", at(200.0, 0.0))?;
    sim.run(secs(1));
    let events = sim.client(client).events();
    for expected in [
        ClientEvent::BodyRefused("too far out".into()),
        ClientEvent::SpawnRejected(body),
        ClientEvent::Despawned(body),
    ] {
        assert!(events.contains(&expected), "{events:?}");
    }
    assert!(sim.client(client).world().is_empty() && !sim.client(client).is_playing());
    Ok(())
}

#[test]
fn unanswered_body_counts_as_rejected_after_five_seconds() -> Result {
    let (mut sim, client) = spectate(HOME)?;
    sim.set_link(client, HOME.cut())?;
    let body = sim.client(client).request_body("", at(0.0, 0.0))?;
    sim.run(secs(4.8));
    assert!(sim.seen(client, body).is_some());
    sim.run(secs(0.4));
    assert!(
        sim.client(client)
            .events()
            .contains(&ClientEvent::SpawnRejected(body))
            && sim.seen(client, body).is_none()
    );
    Ok(())
}

#[test]
fn respawn_replaces_the_body_and_takes_the_input() -> Result {
    let (mut sim, client) = spectate(HOME.loss(0.1))?;
    for z in [1.0, 2.0, 3.0] {
        let body = sim.client(client).request_body("", at(0.0, z))?;
        sim.hold(client, walking(1, 0), secs(2));
        sim.run(secs(1));
        sim.settle(secs(2))?;
        assert_eq!(
            (sim.body(client), sim.client(client).world().len()),
            (body, 1)
        );
        assert!(matches!(sim.truth(body).position(), [11.0..12.1, 0.0, same] if same == z));
    }
    Ok(())
}

#[test]
fn there_is_one_projectile_when_the_servers_comes_after_the_predicted_one() -> Result {
    for rates in RATES {
        let (mut sim, client) = join_at(game(), Link::rtt_ms(200).loss(0.05), rates)?;
        sim.client(client).events();
        throw(&mut sim, client);
        sim.run(secs(0.11));
        let predicted = projectiles(sim.client(client).world());
        assert_eq!((predicted.len(), projectiles(&*sim.world()?).len()), (1, 0));
        sim.run(secs(6));
        assert_eq!(
            [
                projectiles(sim.client(client).world()),
                projectiles(&*sim.world()?)
            ],
            [predicted.clone(), predicted.clone()]
        );
        assert!(matches!(
            sim.client(client).events()[..],
            [ClientEvent::Spawned(_), ClientEvent::Effect { .. }]
        ));
    }
    Ok(())
}

/// Every projectile hits in the frame of its spawn.
struct PointBlank;

impl Mode for PointBlank {
    fn on_frame(&mut self, world: &mut World) -> Result {
        projectiles(world)
            .into_iter()
            .try_for_each(|projectile| world.despawn(projectile))
    }
}

#[test]
fn projectile_that_ends_before_it_is_sent_is_despawned_and_not_rejected() -> Result {
    let (mut sim, client) = join_at(game().mode(|| PointBlank), Link::rtt_ms(150), RATES[0])?;
    sim.client(client).events();
    sim.tap(
        client,
        Controls {
            throw: true,
            ..Controls::default()
        },
    )?;
    sim.run(secs(1));
    let events = sim.client(client).events();
    assert!(
        matches!(
            events[..],
            [
                ClientEvent::Spawned(_),
                ClientEvent::Effect { .. },
                ClientEvent::Despawned(_)
            ]
        ),
        "{events:?}"
    );
    Ok(())
}

/// Each body throws in frame 150, with no input, so the server can do it before a frozen client does.
struct Timed(Prediction);

impl Simulation for Timed {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        for (player, ..) in world
            .inputs::<Controls>()
            .into_iter()
            .filter(|_| world.frame() == 150)
            .collect::<Vec<_>>()
        {
            world.spawn(
                Blueprint::at(Pose::IDENTITY)
                    .with(Flight::default())
                    .predicted_by(player)
                    .prediction(self.0),
            )?;
        }
        Ok(())
    }
}

#[test]
fn there_is_one_projectile_when_the_servers_comes_first() -> Result {
    for (prediction, pause) in [Prediction::Owner, Prediction::Nobody]
        .into_iter()
        .flat_map(|it| [(it, 0.0), (it, 0.45), (it, 2.0)])
    {
        let mut sim = start(game().simulation(move || Timed(prediction)))?;
        let client = sim.join(HOME)?;
        sim.run_until(secs(6), |sim| sim.client(client).world().frame() == 148)?;
        sim.client(client).events();
        sim.pause(client, secs(pause));
        sim.run(secs(8));
        assert_eq!(projectiles(sim.client(client).world()).len(), 1);
        let mut events = sim.client(client).events();
        events.retain(|event| *event != ClientEvent::Resynchronised);
        assert!(
            matches!(events[..], [ClientEvent::Spawned(_)]),
            "{prediction:?}, {pause} s: {events:?}"
        );
    }
    Ok(())
}

#[test]
fn projectile_whose_input_never_arrived_is_rejected() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    sim.run(secs(1));
    sim.set_link(client, HOME.cut())?;
    throw(&mut sim, client);
    sim.run(secs(0.5));
    let predicted = projectiles(sim.client(client).world())[0];
    sim.set_link(client, HOME)?;
    sim.run(secs(0.5));
    assert!(
        sim.client(client)
            .events()
            .contains(&ClientEvent::SpawnRejected(predicted))
    );
    assert_eq!(sim.seen(client, predicted), None);
    Ok(())
}
