//! What a client does with its world when its server is gone.

use std::sync::{Arc, Mutex};

use crate::common::*;

/// Notes each of its calls that is made on a client.
struct Shop(Arc<Mutex<Vec<&'static str>>>);

impl Shop {
    fn note(&self, world: &World, hook: &'static str) -> Result {
        let mut calls = self.0.lock().unwrap();
        if world.net_mode() == NetMode::Standalone && calls.last() != Some(&hook) {
            calls.push(hook);
        }
        Ok(())
    }
}

impl Mode for Shop {
    fn on_take_over(&mut self, world: &mut World) -> Result {
        self.note(world, "on_take_over")
    }

    fn on_frame(&mut self, world: &mut World) -> Result {
        self.note(world, "on_frame")
    }

    fn on_message(&mut self, world: &mut World, _: &Soul, _: &Message) -> Result {
        self.note(world, "on_message")
    }
}

fn shop() -> (Game, Arc<Mutex<Vec<&'static str>>>) {
    let calls = Arc::<Mutex<_>>::default();
    let log = Arc::clone(&calls);
    (game().mode(move || Shop(log.clone())), calls)
}

#[test]
fn no_mode_runs_until_reconnecting_has_failed_and_then_it_is_prepared_first() -> Result {
    let (game, calls) = shop();
    let mut sim = start_with(game, |settings| settings.client.reconnect_for = 20.0)?;
    let client = sim.join(HOME)?;
    sim.set_link(client, HOME.cut())?;
    sim.run(secs(25));
    assert_says(
        sim.client(client).send(chat(1)).unwrap_err(),
        "while the client reconnects",
    );
    assert_says(
        sim.client(client)
            .request_body("", at(0.0, 0.0))
            .unwrap_err(),
        "while the client reconnects",
    );
    assert!(calls.lock().unwrap().is_empty());

    sim.run(secs(15));
    sim.client(client).send(chat(2))?;
    assert_eq!(
        *calls.lock().unwrap(),
        ["on_take_over", "on_frame", "on_message"]
    );
    Ok(())
}

#[test]
fn mode_that_has_taken_over_is_set_aside_while_the_game_dials() -> Result {
    let (game, calls) = shop();
    let mut sim = start(game)?;
    let client = sim.join(HOME)?;
    sim.set_link(client, HOME.cut())?;
    sim.run(secs(12));
    sim.client(client).resume()?;
    assert_says(
        sim.client(client).send(chat(1)).unwrap_err(),
        "while the client reconnects",
    );
    sim.run(secs(7));
    sim.client(client).send(chat(2))?;
    assert_eq!(
        *calls.lock().unwrap(),
        ["on_take_over", "on_frame", "on_message"]
    );
    Ok(())
}

#[test]
fn client_that_may_not_take_over_is_left_with_no_world() -> Result {
    for reconnect_for in [0.0, 5.0] {
        let (game, calls) = shop();
        let mut sim = start_with(game, |settings| {
            settings.client.take_over = false;
            settings.client.reconnect_for = reconnect_for;
        })?;
        let client = sim.join(HOME)?;
        let body = sim.body(client);
        sim.set_link(client, HOME.cut())?;
        sim.run(secs(30));
        assert!(
            sim.client(client)
                .events()
                .contains(&ClientEvent::Despawned(body))
        );
        assert!(sim.client(client).world().is_empty() && sim.client(client).send(chat(1)).is_err());
        assert!(calls.lock().unwrap().is_empty());
    }
    Ok(())
}

#[test]
fn spawns_after_a_despawn_and_a_lost_server_are_distinct() -> Result {
    let mut sim = start(game())?;
    let (client, gone) = (sim.join(HOME)?, sim.spawn(at(1.0, 1.0))?);
    sim.settle(secs(2))?;
    sim.world()?.despawn(gone)?;
    sim.settle(secs(2))?;
    sim.client(client).disconnect();
    sim.run(secs(1));

    let world = sim.client(client).world_mut();
    let spawned = [
        world.spawn(at(1.0, 0.0))?,
        world.spawn(at(2.0, 0.0))?,
        world.spawn(at(3.0, 0.0))?,
    ];
    for (entity, x) in spawned.into_iter().zip([1.0, 2.0, 3.0]) {
        let found = world.entity(entity).unwrap();
        assert_eq!((found.id(), found.pose()), (entity, at(x, 0.0)));
    }
    assert_eq!((world.len(), spawned.contains(&gone)), (4, false));
    Ok(())
}

#[test]
fn panic_in_a_hook_is_an_error_from_the_call_that_ran_it() -> Result {
    struct Buggy;
    impl Mode for Buggy {
        fn on_message(&mut self, _: &mut World, _: &Soul, _: &Message) -> Result {
            panic!("a bug")
        }

        fn on_player_begin_request(
            &mut self,
            _: &mut World,
            _: &Soul,
            _: &BeginRequest,
        ) -> Result<Entity> {
            panic!("a bug")
        }
    }
    let calls: [fn(&mut Client) -> Result; 2] = [
        |client| client.send(chat(1)),
        |client| client.request_body("", at(0.0, 0.0)).map(drop),
    ];
    for call in calls {
        let mut client = Client::builder(game().mode(|| Buggy)).spectator().build()?;
        client.open_level("arena")?;
        crate::sockets::play(&mut client, &Controls::default(), |client| {
            client.is_ready()
        })?;
        assert_says(
            call(&mut client).unwrap_err(),
            "the game's code panicked: a bug",
        );
        client.update(&())?;
        assert_eq!(
            ending(client.events()).map(|reason| reason.cause()),
            Some(Cause::Panic)
        );
    }
    Ok(())
}
