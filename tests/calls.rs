//! Calls with replies, and durable events.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::common::raid::{
    BROKEN, LINKS, Order, Receipt, Reward, SOLD_OUT, Shop, answers, game, shop,
};
use crate::common::*;

/// Makes a call, and runs until it has ended.
fn ask(
    sim: &mut Sim,
    client: SimClient,
    method: Method<Order, Receipt>,
    number: u32,
    timeout: f64,
) -> Result<std::result::Result<Receipt, CallError>> {
    let id = sim
        .client(client)
        .call(method, Order { number }, secs(timeout))?;
    let mut ended = Vec::new();
    sim.run_until(secs(timeout + 0.1), |sim| {
        ended = answers(sim.client(client).events());
        !ended.is_empty()
    })?;
    assert!(ended.len() == 1 && ended[0].id() == id);
    Ok(ended[0].get(method).unwrap())
}

#[test]
fn mode_answers_at_once_later_or_with_an_error_in_every_net_mode() -> Result {
    let (game, keeper) = shop();
    let mut sim = start(game)?;
    let remote = sim.join(POOR)?;
    let (host, guest) = host_and_guest(&mut sim, POOR)?;
    let alone = sim.add_client(HOME, sim.client_builder())?;
    sim.client(alone).open_level("lobby")?;
    sim.run_until(secs(5), |sim| sim.client(alone).is_playing())?;

    for (number, client) in (0..).zip([remote, host, guest, alone]) {
        let receipt = Ok(Receipt { number });
        assert_eq!(ask(&mut sim, client, Shop::BUY, number, 5.0)?, receipt);
        let asked = sim.now();
        assert_eq!(ask(&mut sim, client, Shop::HAGGLE, number, 5.0)?, receipt);
        assert!(sim.now() - asked > secs(0.95));
        let refusal = ask(&mut sim, client, Shop::BUY, SOLD_OUT, 5.0)?.unwrap_err();
        assert!(matches!(refusal, CallError::Refused { code: Some(7), .. }));
        assert_says(refusal, "sold out");

        // A reply that comes after the timeout is not told as well.
        let late = ask(&mut sim, client, Shop::HAGGLE, number, 0.5)?;
        assert_eq!(late, Err(CallError::Unknown));
        sim.run(secs(3));
        assert_eq!(answers(sim.client(client).events()), []);
    }
    assert_eq!(keeper.books().charged, [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn fault_in_the_mode_leaves_the_outcome_unknown() -> Result {
    let mut sim = start(shop().0)?;
    let client = sim.join(HOME)?;
    let order = Order { number: BROKEN };
    sim.client(client).call(Shop::BUY, order, secs(30))?;
    assert_says(sim.run_for(secs(1)).unwrap_err(), "the till has jammed");
    let ended = answers(sim.client(client).events());
    assert_eq!(ended[0].get(Shop::BUY), Some(Err(CallError::Unknown)));
    Ok(())
}

#[test]
fn bad_calls_fail_at_once_or_are_refused() -> Result {
    let mut sim = start(game())?;
    let client = sim.dial(HOME, sim.client_builder())?;
    let early = sim
        .client(client)
        .call(Shop::BUY, Order::default(), secs(1));
    assert!(early.is_err());
    sim.run_until(secs(5), |sim| sim.client(client).is_playing())?;
    let unknown = sim
        .client(client)
        .call_any("raid.Shop.Rob", vec![], secs(1));
    assert_says(unknown.unwrap_err(), "raid.Shop.Rob");
    let garbled = sim
        .client(client)
        .call_any("raid.Shop.Buy", vec![255], secs(1));
    assert_says(garbled.unwrap_err(), "raid.Order");
    let refusal = ask(&mut sim, client, Shop::BUY, 1, 5.0)?.unwrap_err();
    assert_says(refusal, "does not answer `raid.Shop.Buy`");
    sim.client(client)
        .call(Shop::BUY, Order::default(), Duration::MAX)?;
    sim.run(secs(1));
    assert_eq!(answers(sim.client(client).events()).len(), 1);
    Ok(())
}

/// Runs for a tenth of a second, in which an outage may begin or end, or the world may travel.
struct Turmoil {
    dice: Pcg64Mcg,
    link: Link,
    /// When the present outage ends, or the last one did.
    back_at: Duration,
    outages: u32,
    travels: usize,
}

impl Turmoil {
    fn new(seed: u64, link: Link) -> Self {
        Self {
            dice: Pcg64Mcg::seed_from_u64(seed),
            link,
            back_at: Duration::ZERO,
            outages: 0,
            travels: 0,
        }
    }

    fn run(&mut self, sim: &mut Sim, client: SimClient) -> Result {
        if sim.now() > self.back_at + secs(8) && self.dice.random_bool(0.05) {
            self.back_at = sim.now() + secs(self.dice.random_range(0.5..20.0));
            self.outages += 1;
        }
        let is_out = sim.now() < self.back_at;
        sim.set_link(client, if is_out { self.link.cut() } else { self.link })?;
        if self.dice.random_bool(0.01) {
            self.travels += 1;
            sim.world()?.travel(["lobby", "caves"][self.travels % 2])?;
        }
        sim.run_for(secs(0.1))
    }
}

#[test]
fn thousand_purchases_through_outages_and_travel_are_charged_once_and_answered() -> Result {
    for (seed, link) in (0..).zip(LINKS) {
        let (game, keeper) = shop();
        let mut sim = resuming(game).seed(seed).start()?;
        let client = sim.join(link)?;
        let (mut turmoil, mut open) = (Turmoil::new(seed, link), BTreeMap::new());
        for number in 0..1_000 {
            // Every fifth buyer is too impatient for an outage.
            let timeout = secs(if number % 5 == 0 { 2 } else { 90 });
            let id = sim
                .client(client)
                .call(Shop::BUY, Order { number }, timeout)?;
            open.insert(id, number);
            turmoil.run(&mut sim, client)?;
            turmoil.run(&mut sim, client)?;
        }
        sim.set_link(client, link)?;
        sim.run_for(secs(30))?;

        let (charged, mut unknown) = (keeper.books().charged.clone(), 0);
        assert!(charged.is_sorted_by(|a, b| a < b), "charged twice");
        for answer in answers(sim.client(client).events()) {
            let number = open.remove(&answer.id()).expect("one answer to a call");
            match answer.get(Shop::BUY).unwrap() {
                Ok(receipt) => assert!(receipt.number == number && charged.contains(&number)),
                Err(CallError::NotSent) => assert!(number % 5 == 0 && !charged.contains(&number)),
                Err(CallError::Unknown) if number % 5 == 0 => unknown += 1,
                Err(error) => panic!("order {number}: {error}"),
            }
        }
        let Turmoil {
            outages, travels, ..
        } = turmoil;
        println!(
            "{} charged, {unknown} unknown, {outages} outages, {travels} travels",
            charged.len()
        );
        assert!(open.is_empty() && unknown > 0 && outages > 5 && travels > 5);
    }
    Ok(())
}

#[test]
fn caller_who_is_not_back_within_the_grace_is_told_that_the_outcome_is_unknown() -> Result {
    let mut sim = resuming(shop().0).start()?;
    let client = sim.join(HOME)?;
    sim.client(client)
        .call(Shop::HAGGLE, Order { number: 1 }, secs(600))?;
    sim.run(secs(0.5));
    sim.set_link(client, HOME.cut())?;
    sim.run(secs(45));
    sim.set_link(client, HOME)?;
    sim.run(secs(15));
    let ended = answers(sim.client(client).events());
    assert_eq!(ended[0].get(Shop::HAGGLE), Some(Err(CallError::Unknown)));
    Ok(())
}

#[test]
fn durable_events_arrive_once_and_in_order_both_ways() -> Result {
    for (seed, link) in (7..).zip(LINKS) {
        let (game, keeper) = shop();
        let mut sim = resuming(game).seed(seed).start()?;
        let client = sim.join(link)?;
        let (player, mut turmoil) = (sim.player(client), Turmoil::new(seed, link));
        for number in 0..800 {
            let to = [To::All, To::Player(player)][number as usize % 2];
            sim.world()?.send(to, Reward { number })?;
            sim.client(client).send(Reward { number })?;
            turmoil.run(&mut sim, client)?;
        }
        sim.set_link(client, link)?;
        sim.run_for(secs(30))?;
        let rewards = received::<Reward>(&sim.client(client).events());
        assert!(rewards.iter().map(|it| it.number).eq(0..800));
        assert!(keeper.books().rewards.iter().copied().eq(0..800));
        assert!(turmoil.outages > 1 && turmoil.travels > 1);
    }
    Ok(())
}

#[test]
fn what_waits_for_a_dropped_player_is_bounded() -> Result {
    let mut sim = start_with(game(), |it| it.limits.unsent_reliable = 1_100_000)?;
    let (gone, other) = (sim.join(HOME)?, sim.join(HOME)?);
    let player = sim.player(gone);
    sim.kill(gone);
    sim.run(secs(12));
    let full = (0..1_000_000)
        .find_map(|number| sim.world().unwrap().send(player, Reward { number }).err());
    assert_says(full.unwrap(), "unsent_reliable");
    sim.world()?.send(To::All, Reward { number: 1 })?;
    sim.run(secs(1));
    assert_eq!(
        received::<Reward>(&sim.client(other).events()),
        [Reward { number: 1 }]
    );
    Ok(())
}

#[test]
fn first_release_client_is_refused_by_a_game_with_calls() -> Result {
    let mut sim = start(game())?;
    let client = sim.dial(HOME, sim.client_builder())?;
    wire::offer_no_features(&mut sim, client);
    assert_eq!(sim.end_of(client)?.cause(), Cause::Version);
    Ok(())
}
