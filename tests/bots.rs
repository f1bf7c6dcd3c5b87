//! Bots, spectators and the world's clock.

use std::{cell::Cell, rc::Rc};

use crate::common::*;

fn body_of(sim: &mut Sim, player: Owner) -> Entity {
    sim.world().unwrap().soul(player).unwrap().body().unwrap()
}

/// The game, in which each bot walks along X at 5 m/s.
fn marching() -> Game {
    with_levels(scripted(|world| {
        let souls = world.souls().map(Soul::owner);
        for bot in souls.filter(|it| it.is_bot()).collect::<Vec<_>>() {
            world.set_bot_input(bot, &walking(5, 0))?;
        }
        Ok(())
    }))
}

#[test]
fn bot_walks_by_its_inputs_gets_a_body_after_travel_and_leaves_when_kicked() -> Result {
    let mut sim = Sim::builder(marching()).check_picture().start()?;
    let client = sim.join(POOR)?;
    let bot = sim.world()?.add_bot("")?;
    sim.run_for(secs(3))?;
    let body = body_of(&mut sim, bot);
    assert!(sim.truth(body).distance(at(15.0, 0.0)) < 0.6);
    let seen = sim.client(client).world().entity(body).unwrap();
    assert!(seen.owner() == bot && seen.pose().position()[0] > 12.0);
    assert_eq!(sim.server().stats().connections, 1);

    sim.world()?.travel("caves")?;
    sim.run_for(secs(4))?;
    let next = body_of(&mut sim, bot);
    assert!(next != body && sim.seen(client, next).is_some());
    sim.world()?.kick(bot, "the match is full")?;
    sim.settle(secs(5))?;
    assert!(sim.seen(client, next).is_none() && sim.world()?.soul(bot).is_none());
    Ok(())
}

#[test]
fn bot_s_press_counts_once_and_its_held_input_ends() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let (player, bot) = (sim.player(client), sim.world()?.add_bot("")?);
    sim.run(secs(0.2));
    let throwing = Controls {
        throw: true,
        ..walking(5, 0)
    };
    sim.world()?.set_bot_input(bot, &throwing)?;
    sim.run_for(secs(3))?;
    let body = body_of(&mut sim, bot);
    let stopped = sim.truth(body);
    sim.run_for(secs(1))?;
    assert!(sim.truth(body) == stopped && stopped.position()[0] > 0.5);
    assert_eq!(sim.client(client).world().with::<Flight>().count(), 1);

    let mut world = sim.world()?;
    assert_says(
        world.set_bot_input(player, &throwing).unwrap_err(),
        "no bot",
    );
    assert_says(world.add_bot("dragon").unwrap_err(), "dragon");
    world.send(bot, chat(1))?;
    drop(world);
    assert!(sim.client(client).world_mut().add_bot("").is_err());
    sim.run_for(secs(1))
}

#[test]
fn host_and_standalone_have_bots() -> Result {
    let mut sim = start(marching())?;
    let (host, guest) = host_and_guest(&mut sim, HOME)?;
    let alone = sim.add_client(HOME, sim.client_builder())?;
    sim.client(alone).open_level("lobby")?;
    sim.run(secs(1));
    for (authority, watcher) in [(host, guest), (alone, alone)] {
        let bot = sim.client(authority).world_mut().add_bot("")?;
        sim.run_for(secs(2))?;
        let body = sim.client(authority).world().soul(bot).unwrap().body();
        assert!(sim.seen(watcher, body.unwrap()).unwrap().position()[0] > 8.0);
    }
    Ok(())
}

#[test]
fn spectator_follows_a_player_far_away_through_an_outage_and_travel() -> Result {
    let mut sim = resuming(with_levels(game())).start()?;
    let (spectator, star) = (sim.join(POOR)?, sim.join(HOME)?);
    let (player, target) = (sim.player(spectator), sim.player(star));
    let follows = |sim: &mut Sim| -> Result<bool> {
        let body = sim.body(star);
        sim.world()?.entity_mut(body)?.teleport(at(900.0, 0.0));
        let scenery = sim.spawn(at(905.0, 0.0))?;
        sim.settle(secs(20))?;
        let soul = sim.client(spectator).world().soul(player).unwrap();
        let is_told = soul.spectating() == Some(target) && soul.spectated_body() == Some(body);
        assert_eq!(sim.seen(spectator, scenery).is_some(), is_told);
        Ok(is_told)
    };
    assert!(!follows(&mut sim)?);
    sim.world()?.spectate(player, Some(target))?;
    assert!(follows(&mut sim)?);

    sim.set_link(spectator, POOR.cut())?;
    sim.run(secs(15));
    sim.set_link(spectator, POOR)?;
    sim.run(secs(10));
    assert!(follows(&mut sim)?);
    sim.world()?.travel("caves")?;
    sim.run(secs(5));
    assert!(follows(&mut sim)?);
    sim.world()?.spectate(player, None)?;
    assert!(!follows(&mut sim)?);

    sim.world()?.spectate(player, Some(target))?;
    sim.run(secs(1));
    sim.world()?.kick(target, "bye")?;
    sim.run(secs(3));
    let soul = sim.client(spectator).world().soul(player).unwrap();
    assert_eq!(soul.spectating(), None);
    Ok(())
}

#[test]
fn clock_is_shared_and_never_runs_backwards() -> Result {
    for link in raid::LINKS {
        let mut sim = resuming(with_levels(game())).start()?;
        sim.run(secs(7));
        let client = sim.join(link)?;
        let last = Rc::new(Cell::new(Duration::ZERO));
        let newest = last.clone();
        sim.render(client, || secs(0.008));
        sim.drive(client, move |client| {
            let clock = client.world().clock();
            assert!(clock >= newest.replace(clock));
            walking(1, 0)
        });
        for trouble in 0..4 {
            match trouble {
                1 => sim.world()?.travel("caves")?,
                2 => sim.pause_server(secs(2)),
                3 => {
                    sim.set_link(client, link.cut())?;
                    sim.run(secs(15));
                    sim.set_link(client, link)?;
                }
                _ => {}
            }
            sim.run(secs(12));
            let apart = sim.world()?.clock().abs_diff(last.get());
            println!("the clocks are {apart:?} apart");
            assert!(apart < secs(0.06), "after trouble {trouble}");
        }
    }
    Ok(())
}
