//! The game on a simulated network, in virtual time.

use std::time::Duration;

use greenroom::{Link, Result, Sim, SimClient};

use crate::{Purse, WALKER, Walk, game};

fn join(sim: &mut Sim) -> Result<SimClient> {
    sim.join_with(
        Link::rtt_ms(120).jitter_ms(20).loss(0.2),
        sim.client_builder().class(WALKER),
    )
}

#[test]
fn everyone_sees_the_coins_and_only_the_owner_the_gold() -> Result {
    let mut sim = Sim::builder(game()).start()?;
    let (walker, watcher) = (join(&mut sim)?, join(&mut sim)?);
    sim.hold(walker, Walk { x: 0.0, z: 1.0 }, Duration::from_secs(3));
    sim.settle(Duration::from_secs(5))?;

    let body = sim.client(walker).body().unwrap().id();
    let mut purse_on = |client| sim.client(client).world().entity(body).unwrap().get();
    assert_eq!(purse_on(walker), Some(Purse { coins: 3, gold: 60 }));
    assert_eq!(purse_on(watcher), Some(Purse { coins: 3, gold: 0 }));
    Ok(())
}

#[test]
fn chat_arrives_in_order_under_the_senders_id() -> Result {
    use crate::Chat;
    use greenroom::ClientEvent;

    let mut sim = Sim::builder(game()).start()?;
    let (speaker, listener) = (join(&mut sim)?, join(&mut sim)?);
    let lines = ["one", "two", "three"];
    for text in lines {
        sim.client(speaker).send(Chat {
            text: text.into(),
            player: 99,
        })?;
    }
    sim.run(Duration::from_secs(5));

    let player = sim.client(speaker).world().local_player().unwrap().get();
    let heard = sim
        .client(listener)
        .events()
        .into_iter()
        .filter_map(|event| match event {
            ClientEvent::Message(message) => message.get::<Chat>(),
            _ => None,
        });
    assert_eq!(
        Vec::from_iter(heard),
        lines.map(|text| Chat {
            text: text.into(),
            player
        })
    );
    Ok(())
}
