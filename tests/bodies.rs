//! Asking for a body, and which entity becomes it.

use crate::common::*;

const KNIGHT: Uuid = Uuid::from_u128(1);

/// Hands each player a weapon, and then the body that `make` describes.
struct Armoury(fn(&Soul, &BeginRequest) -> Blueprint);

impl Mode for Armoury {
    fn on_player_begin_request(
        &mut self,
        world: &mut World,
        soul: &Soul,
        request: &BeginRequest,
    ) -> Result<Entity> {
        world.spawn(
            Blueprint::at(request.wanted)
                .with(Bag::default())
                .owned_by(soul),
        )?;
        world.spawn(self.0(soul, request))
    }
}

fn knights() -> Game {
    game()
        .prefab(KNIGHT, Blueprint::new().with(Health { hp: 70, ammo: 0 }))
        .class("knight", KNIGHT)
}

/// Puts each body where it is wanted.
struct Obliging;

impl Mode for Obliging {
    fn on_player_begin_request(
        &mut self,
        world: &mut World,
        _: &Soul,
        request: &BeginRequest,
    ) -> Result<Entity> {
        world.spawn(request.blueprint(request.wanted))
    }
}

#[test]
fn body_gets_the_predicted_guid_though_a_weapon_is_spawned_first() -> Result {
    let ways: [fn(&Soul, &BeginRequest) -> Blueprint; 2] = [
        |_, request| request.blueprint(request.wanted),
        |soul, request| Blueprint::at(request.wanted).prefab(KNIGHT).owned_by(soul),
    ];
    for make in ways {
        let mut sim = start(knights().mode(move || Armoury(make)))?;
        let client = sim.join_with(POOR, sim.client_builder().spectator())?;
        let predicted = sim.client(client).request_body("knight", at(3.0, 4.0))?;
        sim.run(secs(2));
        assert_eq!(sim.body(client), predicted);
        assert!(
            sim.world()?
                .entity(predicted)
                .is_some_and(|body| body.has::<Health>() && !body.has::<Bag>())
        );
        sim.settle(secs(2))?;
    }
    Ok(())
}

#[test]
fn body_from_a_blueprint_of_the_modes_own_gets_it_once_that_habit_is_known() -> Result {
    struct ByHand;
    impl Mode for ByHand {
        fn on_player_begin_request(
            &mut self,
            world: &mut World,
            soul: &Soul,
            _: &BeginRequest,
        ) -> Result<Entity> {
            world.spawn(Blueprint::at(at(1.0, 1.0)).owned_by(soul))
        }
    }
    let mut sim = start(game().mode(|| ByHand))?;
    let client = sim.join(HOME)?;
    let predicted = sim.client(client).request_body("", at(1.0, 1.0))?;
    sim.run(secs(1));
    assert_eq!(
        (sim.body(client), sim.client(client).world().len()),
        (predicted, 1)
    );
    Ok(())
}

#[test]
fn two_requests_in_one_frame_leave_one_body_as_soon_as_the_server_answers() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    sim.client(client).request_body("", at(1.0, 0.0))?;
    let second = sim.client(client).request_body("", at(2.0, 0.0))?;
    sim.run(secs(0.4));
    assert_eq!(
        Vec::from_iter(sim.client(client).world().entities().map(EntityData::id)),
        [second]
    );
    assert_eq!(sim.body(client), second);
    Ok(())
}

#[test]
fn client_with_a_wanted_pose_has_its_body_as_soon_as_it_is_ready() -> Result {
    let mut sim = start(with_levels(game().mode(|| Obliging)))?;
    let client = sim.dial(POOR, sim.client_builder().wanted_pose(at(3.0, 4.0)))?;
    for level in ["caves", "lobby"] {
        sim.run_until(secs(20), |sim| sim.client(client).is_ready())?;
        let body = sim.body(client);
        assert!(
            sim.seen(client, body) == Some(at(3.0, 4.0)) && sim.world()?.entity(body).is_none()
        );
        sim.run(secs(3));
        assert_eq!((sim.body(client), sim.truth(body)), (body, at(3.0, 4.0)));
        sim.world()?.travel(level)?;
        sim.run_until(secs(20), |sim| !sim.client(client).is_ready())?;
    }
    Ok(())
}

#[test]
fn wanted_pose_does_not_replace_a_body_that_is_resumed() -> Result {
    let mut sim = start(game().mode(|| Obliging))?;
    let client = sim.join_with(HOME, sim.client_builder().wanted_pose(at(3.0, 4.0)))?;
    let body = sim.body(client);
    sim.client(client).resume()?;
    sim.run(secs(3));
    assert_eq!(
        (sim.body(client), sim.client(client).world().len()),
        (body, 1)
    );
    Ok(())
}

#[test]
fn wanted_pose_does_not_replace_a_body_that_the_mode_gave() -> Result {
    struct Eager;
    impl Mode for Eager {
        fn on_player_loaded(&mut self, world: &mut World, soul: &Soul) -> Result<Approval> {
            let body = world.spawn(at(9.0, 9.0))?;
            world
                .begin_play(soul.owner(), Some(body))
                .map(|()| Approval::Now)
        }
    }
    let mut sim = start(game().mode(|| Eager))?;
    let client = sim.join_with(HOME, sim.client_builder().wanted_pose(at(3.0, 4.0)))?;
    sim.run(secs(0.5));
    let body = sim.body(client);
    assert_eq!(
        (sim.truth(body), sim.client(client).world().len()),
        (at(9.0, 9.0), 1)
    );
    Ok(())
}

#[test]
fn class_names_the_prefab_and_an_unknown_one_is_refused() -> Result {
    let mut sim = start(knights())?;
    let knight = sim.join_with(HOME, sim.client_builder().class("knight"))?;
    let body = sim.body(knight);
    assert_eq!(sim.world()?.prefab_of(body), Some(KNIGHT));
    assert_eq!(
        sim.client(knight).body().unwrap().get(),
        Some(Health { hp: 70, ammo: 0 })
    );

    // The server must refuse it, so the client's copy of the game has the class.
    let wizard = Client::builder(knights().class("wizard", KNIGHT)).class("wizard");
    assert_says(sim.join_with(HOME, wizard).unwrap_err(), "wizard");
    assert_eq!(sim.world()?.len(), 1);
    Ok(())
}

#[test]
fn refusal_carries_the_games_code_in_every_net_mode() -> Result {
    struct Full;
    impl Mode for Full {
        fn on_player_begin_request(
            &mut self,
            _: &mut World,
            _: &Soul,
            _: &BeginRequest,
        ) -> Result<Entity> {
            Err(Error::RefusedWith {
                code: 0,
                text: "the team is full".into(),
            })
        }
    }
    let mut sim = start(game().mode(|| Full))?;
    for url in [sim.server().url(), "arena".into(), "arena?listen".into()] {
        let client = sim.add_client(HOME, sim.client_builder())?;
        sim.client(client).open_level(&url)?;
        sim.run(secs(3));
        let events = sim.client(client).events();
        let [
            ..,
            ClientEvent::BodyRefused(words),
            ClientEvent::BodyRefusedWith { code, text, .. },
        ] = &events[..]
        else {
            panic!("{url}: {events:?}")
        };
        assert_eq!(
            (&**words, *code, &**text),
            ("the team is full", 0, "the team is full")
        );
    }
    Ok(())
}
