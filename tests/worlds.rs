//! Many worlds in one server.

use std::{cell::Cell, collections::HashSet, rc::Rc};

use crate::{
    common::*,
    sockets::{play, serve},
};

#[test]
fn player_moves_between_worlds_that_open_and_close() -> Result {
    let mut sim = start(with_levels(game()))?;
    let (client, stays) = (sim.join(HOME)?, sim.join(HOME)?);
    sim.server().open_world(WorldSpec::new("match", "caves"))?;
    sim.world()?.move_to_world(1.into(), "match", &[])?;
    sim.run(secs(2));
    assert!(sim.client(client).world().name() == "match" && sim.client(client).is_playing());
    assert_eq!(
        [client, stays].map(|it| sim.client(it).world().len()),
        [2, 2]
    );

    sim.world_named("match")?.close("the match is over")?;
    assert_eq!(sim.end_of(client)?.text(), "the match is over");
    let stats = sim.measure(secs(20));
    assert_eq!((stats.worlds, stats.connections, stats.playing), (1, 2, 1));
    sim.client(client).join_world("lobby")?;
    sim.run(secs(2));
    assert_eq!(
        (sim.player(client).get(), sim.client(client).world().len()),
        (1, 3)
    );
    Ok(())
}

#[test]
fn worlds_that_open_and_close_leave_nothing_behind() -> Result {
    let mut sim = start(with_levels(game()))?;
    let mut cycle = |times| {
        (0..times).try_for_each(|_| {
            sim.server()
                .open_world("caves")?
                .run(|world| world.close(""));
            sim.run(secs(0.5));
            Ok(())
        })
    };
    cycle(100)?;
    let grown = growth(|| cycle(100))?;
    assert!(grown < 2_000, "{grown} bytes");
    Ok(())
}

#[test]
fn worlds_are_spread_over_threads() -> Result {
    let server = Server::builder(game())
        .bind("127.0.0.1:0")
        .settings(settings(|it| it.world_threads = 3))
        .no_world()
        .start()?;
    let thread_of = |name| {
        server
            .open_world(name)?
            .run(|_| Ok(std::thread::current().id()))
            .wait()
    };
    assert_eq!(
        ["a", "b", "c", "d", "e"]
            .map(thread_of)
            .into_iter()
            .collect::<Result<HashSet<_>>>()?
            .len(),
        3
    );
    assert_says(
        server.open_world("a").unwrap_err(),
        "has a world \"a\" already",
    );
    Ok(())
}

#[test]
fn host_steps_a_world_on_its_own_time_with_code_that_is_not_send() -> Result {
    struct Counting(Rc<Cell<u64>>);
    impl Mode for Counting {
        fn on_frame(&mut self, _: &mut World) -> Result {
            self.0.update(|frames| frames + 1);
            Ok(())
        }
    }
    let (mut sim, frames) = (
        Sim::builder(game())
            .server(ServerBuilder::no_world)
            .start()?,
        Rc::new(Cell::new(0)),
    );
    let mut hosted = sim
        .server()
        .host_world("engine", Motion, Counting(frames.clone()))?;
    let client = sim.dial(HOME, sim.client_builder())?;
    sim.drive(client, |_| walking(3, 0));
    for _ in 0..300 {
        hosted.step()?;
        sim.run(secs(0.034));
    }
    let body = hosted.world().entity(sim.body(client)).unwrap();
    assert!(
        frames.get() == 300
            && body.pose().position()[0] > 20.0
            && sim.client(client).stats().rollbacks < 5
    );
    drop(hosted);
    assert_eq!(sim.end_of(client)?.cause(), Cause::WorldClosed);
    Ok(())
}

#[test]
fn play_in_editor_gives_each_client_its_own_world() -> Result {
    let server = serve(game())?;
    let mut clients = server.play_in_editor(3)?;
    clients
        .iter_mut()
        .try_for_each(|client| play(client, &Controls::default(), |client| client.is_playing()))?;
    for client in &mut clients {
        play(client, &Controls::default(), |client| {
            client.world().len() == 3
        })?;
        assert_eq!(
            client
                .world()
                .entities()
                .filter(|entity| entity.role().decides())
                .count(),
            1
        );
    }
    Ok(())
}

#[test]
fn workers_change_nothing_that_clients_see() -> Result {
    let digest = |threads| {
        let mut sim = start_with(game(), |settings| settings.replication_threads = threads)?;
        for _ in 0..40 {
            let client = sim.dial(HOME.loss(0.1), sim.client_builder())?;
            sim.drive(client, turning());
        }
        sim.run_for(secs(5)).map(|()| sim.digest())
    };
    assert_eq!(digest(1)?, digest(3)?);
    Ok(())
}

#[test]
fn clients_on_several_net_threads_see_each_other() -> Result {
    let builder = Server::builder(game()).settings(settings(|settings| settings.net_threads = 3));
    let server = builder.clone().bind("127.0.0.1:0").start()?;
    assert_says(
        builder.bind(server.address()).start().unwrap_err(),
        "cannot open the UDP address",
    );
    let mut clients = server.play_in_editor(8)?;
    clients
        .iter_mut()
        .try_for_each(|client| play(client, &Controls::default(), |client| client.is_playing()))?;
    clients.iter_mut().try_for_each(|client| {
        play(client, &Controls::default(), |client| {
            client.world().len() == 8
        })
    })
}
