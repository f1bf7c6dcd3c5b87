//! A few scenarios on real UDP and real threads.

use std::{net::UdpSocket, time::Instant};

use rand::{Rng, SeedableRng};

use crate::common::*;

pub fn serve(game: Game) -> Result<Server> {
    Server::builder(game).bind("127.0.0.1:0").start()
}

/// A game's loop, until `done`.
#[track_caller]
pub fn play(
    client: &mut Client,
    input: &Controls,
    mut done: impl FnMut(&mut Client) -> bool,
) -> Result {
    let began = Instant::now();
    while !done(client) {
        assert!(
            began.elapsed() < secs(60),
            "it never happened: {:?}",
            client.events()
        );
        std::thread::park_timeout(client.until_next_frame());
        client.update(input)?;
    }
    Ok(())
}

#[test]
fn client_walks_and_another_sees_it() -> Result {
    let server = serve(game())?;
    let (mut walker, mut watcher) = (
        Client::connect(game(), &server.url())?,
        Client::connect(game(), &server.url())?,
    );
    play(&mut walker, &walking(5, 0), |_| {
        watcher.update(&()).unwrap();
        watcher
            .world()
            .entities()
            .any(|entity| entity.pose().position()[0] > 1.0)
    })
}

#[test]
fn taken_port_is_named() -> Result {
    let server = serve(game())?;
    let error = Server::builder(game())
        .bind(server.address())
        .start()
        .unwrap_err();
    assert!(matches!(error, Error::Bind { .. }));
    assert_says(error, &server.address().to_string());
    Ok(())
}

#[test]
fn garbage_sent_to_the_port_disturbs_nobody() -> Result {
    let server = serve(game())?;
    let mut client = Client::connect(game(), &server.url())?;
    let (stranger, mut dice) = (
        UdpSocket::bind("127.0.0.1:0").unwrap(),
        rand_pcg::Pcg64Mcg::seed_from_u64(1),
    );
    play(&mut client, &walking(5, 0), |client| {
        for length in [0, 1, 20, 21, 100, 1_199, 1_200, 1_500, 9_000] {
            let mut garbage = vec![0; length];
            dice.fill_bytes(&mut garbage);
            stranger.send_to(&garbage, server.address()).unwrap();
            // As the first packet of a QUIC handshake begins.
            garbage.splice(..0, [0xc0, 0, 0, 0, 1, 8]);
            stranger.send_to(&garbage, server.address()).unwrap();
        }
        client
            .body()
            .is_some_and(|body| body.pose().position()[0] > 3.0)
            && server.stats().playing == 1
    })?;
    assert_eq!(
        (ending(client.events()), server.stats().connections),
        (None, 1)
    );
    Ok(())
}

#[test]
fn server_starts_and_answers_inside_a_tokio_task() -> Result {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(async {
            let server = serve(game())?;
            let entity = server.worlds()[0]
                .run(|world| world.spawn(at(1.0, 2.0)))
                .await?;
            assert!(
                server.worlds()[0]
                    .run(move |world| Ok(world.entity(entity).is_some()))
                    .await?
            );
            server.shut_down().await
        })
}

#[test]
fn servers_own_actor_hears_events_and_acts_on_the_world() -> Result {
    use actix::prelude::*;

    struct Echo(WorldHandle);
    impl Actor for Echo {
        type Context = Context<Self>;
    }
    impl StreamHandler<ServerEvent> for Echo {
        fn handle(&mut self, event: ServerEvent, _: &mut Context<Self>) {
            if let ServerEvent::Message { message, .. } = event {
                self.0.run(move |world| {
                    world.send(
                        message.sender(),
                        chat(message.get::<Chat>().unwrap().number + 1),
                    )
                });
            }
        }

        fn finished(&mut self, _: &mut Context<Self>) {
            System::current().stop();
        }
    }

    let server = serve(game())?;
    let (events, world) = (server.subscribe(), server.worlds().remove(0));
    let actors = std::thread::spawn(move || {
        let system = System::new();
        let _echo = system.block_on(async {
            Echo::create(|context| {
                context.add_stream(events);
                Echo(world)
            })
        });
        system.run().unwrap();
    });

    let mut client = Client::connect(game(), &server.url())?;
    play(&mut client, &Controls::default(), |client| {
        client.is_playing()
    })?;
    client.send(chat(41))?;
    play(&mut client, &Controls::default(), |client| {
        received::<Chat>(&client.events()) == [chat(42)]
    })?;
    drop(server);
    actors.join().unwrap();
    Ok(())
}
