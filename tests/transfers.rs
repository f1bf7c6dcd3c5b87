//! Large data beside a running game.

use std::collections::BTreeMap;

use crate::common::raid::{
    LINKS, Order, Parcel, Ride, Shop, Shopkeeper, answers, data, game, shop, steering,
};
use crate::common::*;

const SIZE: usize = 5_000_000;

fn news(events: Vec<ClientEvent>) -> Vec<TransferEvent> {
    let news = events.into_iter().filter_map(|event| match event {
        ClientEvent::Transfer(event) => Some(event),
        _ => None,
    });
    news.collect()
}

fn arrived(events: &[TransferEvent]) -> Option<Bytes> {
    events.iter().find_map(|event| match event {
        TransferEvent::Received { data, .. } => Some(data.clone()),
        _ => None,
    })
}

fn failure(events: &[TransferEvent]) -> String {
    let reasons = events.iter().filter_map(|event| match event {
        TransferEvent::Failed { reason, .. } => Some(reason.as_str()),
        _ => None,
    });
    reasons.collect()
}

/// A player who walks among twenty slow cars, under the picture check.
fn busy_street(seed: u64, link: Link) -> Result<(Sim, SimClient, Shopkeeper)> {
    let (game, keeper) = shop();
    let mut sim = resuming(game).seed(seed).check_picture().start()?;
    let client = sim.join(link)?;
    for lane in 0..20 {
        let ride = Ride {
            speed: 1.0,
            turn: 0.0,
        };
        sim.spawn(Blueprint::at(at(lane as f32 - 10.0, -22.0)).with(ride))?;
    }
    let mut updates = 0;
    sim.render(client, || secs(0.008));
    sim.drive(client, move |_| {
        updates += 1;
        steering(if updates / 100 % 2 == 0 { 2 } else { -2 })
    });
    sim.run_for(secs(5))?;
    Ok((sim, client, keeper))
}

/// Calls twice a second until `is_done`, and returns the time that each call took.
fn time_calls(
    sim: &mut Sim,
    client: SimClient,
    mut is_done: impl FnMut(Duration, Vec<TransferEvent>) -> bool,
) -> Result<Vec<Duration>> {
    let (start, mut made, mut times) = (sim.now(), BTreeMap::new(), Vec::new());
    loop {
        if sim.now() - start >= secs(0.503) * made.len() as u32 {
            let id = sim
                .client(client)
                .call(Shop::BUY, Order::default(), secs(30))?;
            made.insert(id, sim.now());
        }
        sim.run_for(secs(0.004))?;
        let events = sim.client(client).events();
        for answer in answers(events.clone()) {
            times.extend(made.get(&answer.id()).map(|&at| sim.now() - at));
        }
        assert!(sim.now() - start < secs(60));
        if is_done(sim.now() - start, news(events)) {
            return Ok(times);
        }
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

#[test]
fn five_megabytes_fill_the_link_and_hold_up_neither_calls_nor_inputs() -> Result {
    let seeds = std::env::var("SEEDS").map_or(6, |seeds| seeds.parse().unwrap());
    let mut short = Vec::new();
    // What a link loses takes up its capacity, and no sender can have that share delivered.
    let links = LINKS.into_iter().zip([0.98, 0.9]);
    for ((link, delivered), is_upload) in links.flat_map(|it| [(it, false), (it, true)]) {
        let (mut on_time, mut missed) = (0, 0);
        let (mut idle, mut busy, mut shares) = (Vec::new(), Vec::new(), Vec::new());
        for seed in 0..seeds {
            let (mut sim, client, keeper) = busy_street(seed, link.kbps(4_000))?;
            idle.extend(time_calls(&mut sim, client, |time, _| time > secs(12))?);
            let (player, start, before) = (sim.player(client), sim.now(), sim.server().stats());
            if is_upload {
                sim.client(client).upload("replay", data(SIZE))?;
            } else {
                sim.world()?.transfer(player, "map", data(SIZE))?;
            }
            let mut whole = None;
            busy.extend(time_calls(&mut sim, client, |_, news| {
                whole = arrived(&news).or(arrived(&keeper.books().transfers));
                whole.is_some()
            })?);
            assert!(whole == Some(data(SIZE)));

            let stats = sim.server().stats().since(&before);
            on_time += stats.inputs_on_time;
            missed += stats.inputs_missed;
            shares.push(8.0 * SIZE as f64 / (sim.now() - start).as_secs_f64() / 4e6);
        }
        let (idle, busy) = (median(idle), median(busy));
        let used = shares.iter().sum::<f64>() / shares.len() as f64;
        let line = format!(
            "upload {is_upload}: {used:.3} of the link ({shares:.2?}), calls {idle:?} then \
             {busy:?}, {missed} of {on_time} inputs missed"
        );
        println!("{line}");
        if used < 0.7 * delivered || busy > idle + secs(0.05) || missed * 500 >= on_time {
            short.push(line);
        }
    }
    assert_eq!(short, [""; 0]);
    Ok(())
}

#[test]
fn large_event_on_a_slow_link_does_not_freeze_proxies() -> Result {
    for (seed, link) in (0..4).zip(LINKS.into_iter().cycle()) {
        let (mut sim, client, _) = busy_street(seed, link.kbps(2_000))?;
        let car = sim.world()?.with::<Ride>().next().unwrap().0.id();
        let film = sim.film_with(client, car, steering(0));
        let parcel = Parcel {
            data: data(300_000).to_vec(),
        };
        sim.world()?.send(To::All, parcel.clone())?;
        sim.run_for(secs(4))?;
        assert!(received::<Parcel>(&sim.client(client).events()) == [parcel]);
        let film = film.borrow();
        let paces = film
            .windows(2)
            .map(|pair| (pair[1][2] - pair[0][2]) / 0.008);
        let slowest = paces.fold(f32::MAX, f32::min);
        println!("the slowest step is at {slowest} of the pace");
        assert!(slowest > 0.6, "seed {seed}");
    }
    Ok(())
}

#[test]
fn both_ends_hear_progress_and_the_end_in_every_net_mode_and_through_travel() -> Result {
    let (game, keeper) = shop();
    let mut sim = start(game)?;
    let link = POOR.kbps(2_000);
    let remote = sim.join(link)?;
    let (host, guest) = host_and_guest(&mut sim, link)?;
    let alone = sim.add_client(HOME, sim.client_builder())?;
    sim.client(alone).open_level("lobby")?;
    sim.run_until(secs(5), |sim| sim.client(alone).is_playing())?;
    for client in [remote, host, guest, alone] {
        let up = sim.client(client).upload("replay", data(1_000_000))?;
        sim.client(client).upload("nothing", data(0))?;
        sim.client(client).fetch("map")?;
        sim.run(secs(0.6));
        sim.world()?.travel("caves")?;
        sim.run_for(secs(15))?;

        let here = news(sim.client(client).events());
        let there = std::mem::take(&mut keeper.books().transfers);
        assert!(arrived(&here) == Some(data(200_000)));
        let sent = |it: &TransferEvent| matches!(it, TransferEvent::Sent { id, .. } if *id == up);
        assert_eq!(here.iter().filter(|it| sent(it)).count(), 1);
        let mut sizes: Vec<_> = there
            .chunks(1)
            .filter_map(arrived)
            .map(|it| it.len())
            .collect();
        sizes.sort_unstable();
        assert_eq!(sizes, [0, 1_000_000]);
        for events in [here, there] {
            let progress = events.iter().filter_map(|event| match event {
                TransferEvent::Progress { id, done, .. } if *id == up => Some(*done),
                _ => None,
            });
            let progress: Vec<_> = progress.collect();
            assert!(progress.is_sorted() && !progress.is_empty());
        }
    }
    Ok(())
}

#[test]
fn transfer_can_be_refused_or_cancelled_and_fails_when_the_player_drops() -> Result {
    let link = HOME.kbps(1_000);
    let (mut sim, client, keeper) = busy_street(0, link)?;
    let player = sim.player(client);
    let heard = |sim: &mut Sim| {
        sim.run(secs(3));
        let there = std::mem::take(&mut keeper.books().transfers);
        (failure(&news(sim.client(client).events())), failure(&there))
    };
    sim.client(client).upload("virus", data(10))?;
    assert_says(heard(&mut sim).0, "no, thank you");
    sim.client(client).fetch("unicorn")?;
    assert_says(heard(&mut sim).0, "there is no unicorn");
    let huge = sim.world()?.transfer(player, "all", vec![0; 65 << 20]);
    assert_says(huge.unwrap_err(), "`transfer`");

    let id = sim.world()?.transfer(player, "map", data(SIZE))?;
    sim.run(secs(1));
    sim.client(client).cancel_transfer(id)?;
    assert_says(heard(&mut sim).1, "cancelled");
    sim.run(secs(2));
    assert!(sim.measure(secs(1)).sent_bytes < 10_000);
    assert!(sim.world()?.cancel_transfer(player, id).is_err());

    sim.world()?.transfer(player, "map", data(SIZE))?;
    sim.run(secs(1));
    sim.set_link(client, link.cut())?;
    sim.run(secs(10));
    let (here, there) = heard(&mut sim);
    assert!(!here.is_empty() && !there.is_empty());
    sim.set_link(client, link)?;
    sim.run(secs(10));
    sim.client(client).fetch("map")?;
    sim.run(secs(5));
    assert!(arrived(&news(sim.client(client).events())) == Some(data(200_000)));
    Ok(())
}

#[test]
fn send_to_one_player_fails_before_it_overflows_and_a_broadcast_costs_only_the_slow() -> Result {
    let mut sim = start(game())?;
    let (slow, quick) = (sim.join(HOME.kbps(4_000))?, sim.join(HOME)?);
    let player = sim.player(slow);
    let parcel = || Parcel {
        data: vec![7; 250_000],
    };
    let mut accepted = 0;
    for _ in 0..60 {
        match sim.world()?.send(player, parcel()) {
            Ok(()) => accepted += 1,
            Err(error) => assert_says(error, "unsent_reliable"),
        }
        sim.run(secs(0.02));
    }
    sim.run(secs(40));
    let events = sim.client(slow).events();
    assert!(accepted < 60 && received::<Parcel>(&events).len() == accepted);
    assert_eq!(ending(events), None);

    sim.set_link(slow, HOME.kbps(300))?;
    for _ in 0..40 {
        sim.world()?.send(To::All, parcel())?;
        sim.run(secs(0.25));
    }
    sim.run(secs(3));
    assert_eq!(received::<Parcel>(&sim.client(quick).events()).len(), 40);
    assert_eq!(sim.server().stats().playing, 1);
    Ok(())
}

#[test]
fn client_fetches_a_level_that_it_lacks_and_then_loads_it() -> Result {
    let mine = || Level::named("mine").place_named("cart", at(3.0, 0.0));
    let mut sim = start(shop().0.level(mine()))?;
    sim.world()?.travel("mine")?;
    sim.run(secs(1));
    let client = sim.dial(POOR, Client::builder(game()).manual_loading())?;
    let mut asked = None;
    sim.run_until(secs(10), |sim| {
        for event in sim.client(client).events() {
            if let ClientEvent::LoadLevel {
                load, is_missing, ..
            } = event
            {
                asked = Some((load, is_missing));
            }
        }
        asked.is_some()
    })?;
    let (load, is_missing) = asked.unwrap();
    assert!(is_missing);

    sim.client(client).fetch("map")?;
    sim.run_until(secs(20), |sim| {
        arrived(&news(sim.client(client).events())).is_some()
    })?;
    let wrong = sim
        .client(client)
        .finish_load_with(load, Level::named("mine"));
    assert_says(wrong.unwrap_err(), "differs");
    sim.client(client).finish_load_with(load, mine())?;
    sim.run_until(secs(10), |sim| sim.client(client).is_playing())?;
    assert_eq!(
        sim.seen(client, mine().find("cart").unwrap()),
        Some(at(3.0, 0.0))
    );
    sim.settle(secs(5))
}
