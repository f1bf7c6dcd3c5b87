//! A client's reliable event reaches the Mode once, or the game is told that it may not have.

use crate::common::{wire, *};

const SLOW: Link = Link::rtt_ms(200).loss(0.05);

/// A client that sends a numbered chat in each frame.
struct Talker {
    client: SimClient,
    next: u32,
    accepted: Vec<u32>,
    unconfirmed: Vec<u32>,
}

impl Talker {
    fn new(client: SimClient) -> Self {
        Self {
            client,
            next: 0,
            accepted: Vec::new(),
            unconfirmed: Vec::new(),
        }
    }

    fn talk(&mut self, sim: &mut Sim, seconds: u32) {
        for _ in 0..30 * seconds {
            self.next += 1;
            if sim.client(self.client).send(chat(self.next)).is_ok() {
                self.accepted.push(self.next);
            }
            sim.run(secs(1.0 / 30.0));
        }
    }

    #[track_caller]
    fn assert_rule(&mut self, sim: &mut Sim, heard: &Heard) {
        sim.run(secs(8));
        self.unconfirmed
            .extend(unconfirmed(&sim.client(self.client).events()));
        let heard = heard.chats();
        assert!(
            heard.is_sorted_by(|a, b| a < b),
            "twice, or out of order: {heard:?}"
        );
        let lost = self
            .accepted
            .iter()
            .filter(|number| !heard.contains(number) && !self.unconfirmed.contains(number));
        assert_eq!(Vec::from_iter(lost), [&0; 0], "these have vanished");
    }
}

#[test]
fn every_event_that_is_accepted_during_travel_arrives() -> Result {
    let (game, heard) = listening();
    let mut sim = start(with_levels(game))?;
    let mut talker = Talker::new(sim.join(SLOW)?);
    for level in ["lobby", "caves", "lobby"] {
        talker.talk(&mut sim, 2);
        sim.world()?.travel(level)?;
    }
    talker.talk(&mut sim, 3);
    talker.assert_rule(&mut sim, &heard);
    assert_eq!(
        (heard.chats(), talker.unconfirmed),
        (talker.accepted, vec![])
    );
    Ok(())
}

#[test]
fn events_that_a_move_to_another_world_overtakes_are_unconfirmed() -> Result {
    let (game, heard) = listening();
    let mut sim = Sim::builder(game)
        .server(|server| server.world("town").world("mine"))
        .start()?;
    let mut talker = Talker::new(sim.join(SLOW)?);
    let player = sim.player(talker.client);
    talker.talk(&mut sim, 2);
    sim.world()?.move_to_world(player, "mine", &[])?;
    talker.talk(&mut sim, 3);
    talker.assert_rule(&mut sim, &heard);
    assert!(
        (1..20).contains(&talker.unconfirmed.len()),
        "about a round trip's worth: {:?}",
        talker.unconfirmed
    );
    assert_eq!(
        heard.chats().len() + talker.unconfirmed.len(),
        talker.accepted.len()
    );
    Ok(())
}

#[test]
fn events_of_an_outage_are_unconfirmed_and_never_sent_again() -> Result {
    let (game, heard) = listening();
    let mut sim = start_with(game, |settings| settings.client.reconnect_for = 60.0)?;
    let mut talker = Talker::new(sim.join(SLOW)?);
    talker.talk(&mut sim, 2);
    sim.set_link(talker.client, SLOW.cut())?;
    talker.talk(&mut sim, 15);
    assert_says(
        sim.client(talker.client).send(chat(0)).unwrap_err(),
        "while the client reconnects",
    );
    sim.set_link(talker.client, SLOW)?;
    talker.talk(&mut sim, 10);
    talker.assert_rule(&mut sim, &heard);
    assert!(
        (290..330).contains(&talker.unconfirmed.len()),
        "ten seconds of silence: {}",
        talker.unconfirmed.len()
    );
    assert_eq!(heard.chats().last(), Some(&talker.next));
    Ok(())
}

#[test]
fn events_on_their_way_are_unconfirmed_after_a_kick_or_a_closed_world() -> Result {
    let endings: [fn(&mut World) -> Result; 2] =
        [|world| world.kick(1.into(), ""), |world| world.close("")];
    for end in endings {
        let (game, heard) = listening();
        let mut sim = start_with(game, |settings| settings.client.take_over = false)?;
        let mut talker = Talker::new(sim.join(SLOW)?);
        talker.talk(&mut sim, 1);
        end(&mut *sim.world()?)?;
        talker.talk(&mut sim, 2);
        talker.assert_rule(&mut sim, &heard);
        assert!(!talker.unconfirmed.is_empty());
    }
    Ok(())
}

#[test]
fn leaver_is_read_to_the_end_though_it_is_throttled() -> Result {
    for (count, link) in [(3_000, HOME), (20_000, SLOW)] {
        let (game, heard) = listening();
        let mut sim = start(game)?;
        let client = sim.join(link)?;
        for number in 0..count {
            sim.client(client).send(chat(number))?;
        }
        sim.client(client).disconnect();
        assert_eq!(sim.measure(secs(25)).connections, 0);
        assert!(
            heard.chats() == Vec::from_iter(0..count),
            "{} of {count}",
            heard.chats().len()
        );
    }
    Ok(())
}

#[test]
fn send_fails_before_the_backlog_would_end_the_connection() -> Result {
    let (game, heard) = listening();
    let mut sim = start(game)?;
    let client = sim.join(HOME)?;
    let long = |number| Chat {
        number,
        text: "x".repeat(1_000_000),
        ..Chat::default()
    };
    for number in 0..4 {
        sim.client(client).send(long(number))?;
    }
    assert_says(
        sim.client(client).send(long(4)).unwrap_err(),
        "the limit `unsent_reliable`",
    );
    sim.run(secs(10));
    sim.client(client).send(long(5))?;
    sim.run(secs(5));
    assert_eq!(
        (heard.chats(), ending(sim.client(client).events())),
        (vec![0, 1, 2, 3, 5], None)
    );
    Ok(())
}

#[test]
fn rule_holds_through_travel_with_a_server_that_tells_no_outcomes() -> Result {
    let (game, heard) = listening();
    let mut sim = start(with_levels(game))?;
    let mut talker = Talker::new(sim.dial(SLOW, sim.client_builder())?);
    wire::offer_no_features(&mut sim, talker.client);
    talker.talk(&mut sim, 12);
    sim.world()?.travel("caves")?;
    talker.talk(&mut sim, 3);
    talker.assert_rule(&mut sim, &heard);
    assert!(
        (140..170).contains(&talker.unconfirmed.len()),
        "the last five seconds: {}",
        talker.unconfirmed.len()
    );
    Ok(())
}

#[test]
fn guest_of_a_host_that_travels_loses_no_event() -> Result {
    let (game, heard) = listening();
    let mut sim = start(with_levels(game))?;
    let (host, guest) = host_and_guest(&mut sim, SLOW)?;
    let mut talker = Talker::new(guest);
    talker.talk(&mut sim, 1);
    sim.client(host).world_mut().travel("caves")?;
    talker.talk(&mut sim, 3);
    talker.assert_rule(&mut sim, &heard);
    assert_eq!(heard.chats(), talker.accepted);
    Ok(())
}
