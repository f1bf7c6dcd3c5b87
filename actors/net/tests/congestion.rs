//! The controller, the gate and the flush schedule together, on bad links. `--nocapture` prints the
//! figures.

use std::sync::atomic::Ordering::Relaxed;

use super::{rig::*, *};

const SEEDS: std::ops::Range<u64> = 0..8;

fn offer(rig: &Rig, bytes_per_second: usize) {
    rig.server.order(Order::Offer(FRAME, bytes_per_second / 30));
}

#[test]
fn first_state_arrives_within_a_few_round_trips() {
    for (link, limit) in [
        (Link::default(), 150),
        (Link::rtt_ms(200), 1500),
        (awful(), 6000),
    ] {
        for seed in SEEDS {
            let (rig, client) = Rig::playing(seed, link);
            rig.server.order(Order::Send(1, 750_000));
            let took = rig.until(ms(20_000), || client.lengths() == [750_000]);
            println!("as a message: {took:?}");
            assert!(took < ms(limit), "{took:?} on {link:?} with seed {seed}");
        }
    }
    let (rig, client) = Rig::playing(0, Link::rtt_ms(200));
    offer(&rig, 30_000_000);
    let took = rig.until(ms(2000), || {
        client
            .log()
            .datagrams
            .iter()
            .map(|got| got.length)
            .sum::<usize>()
            >= 750_000
    });
    println!("as datagrams: {took:?}");
}

#[test]
fn jitter_and_random_loss_do_not_thin_the_state() {
    for (link, rate) in [
        (Link::rtt_ms(200), 99_000),
        (Link::rtt_ms(100).jitter_ms(20).loss(0.05), 92_000),
        (awful(), 74_000),
    ] {
        for seed in SEEDS {
            let (rig, client) = Rig::playing(seed, link);
            offer(&rig, 100_000);
            rig.run(ms(1000));
            let seen = rig.watch(&client, ms(30_000));
            let path = rig.server.log().path;
            println!(
                "{seen:?}, {} of {} lost",
                path.lost_packets, path.sent_packets
            );
            assert!(
                seen.rate > rate && seen.p99_age < ms(220),
                "{seen:?} on {link:?} with seed {seed}"
            );
        }
    }
}

#[test]
fn state_thins_and_stays_fresh_when_the_link_narrows() {
    for (rtt, bulk) in [
        (20, false),
        (100, false),
        (200, false),
        (20, true),
        (100, true),
    ] {
        for seed in SEEDS {
            let (rig, client) = Rig::playing(seed, Link::rtt_ms(rtt));
            offer(&rig, 128_000);
            rig.run(ms(3000 + 41 * seed));
            rig.network.set_link(CLIENTS, Link::rtt_ms(rtt).kbps(256));
            rig.run(ms(3000));
            if bulk {
                rig.server.order(Order::Send(1, 500_000));
            }
            let seen = rig.watch(&client, ms(60_000));
            rig.server.order(Order::Send(0, 100));
            let took = rig.until(ms(600), || client.lengths().last() == Some(&100));
            println!(
                "rtt {rtt}, bulk {bulk}: {seen:?}, a message in {took:?}, {:?}",
                client.log().messages[0].age
            );
            assert!(
                seen.p99_age < ms(300),
                "{seen:?} at {rtt} ms with seed {seed}"
            );
            assert!(
                seen.rate > if bulk { 14_000 } else { 22_000 },
                "{seen:?} at {rtt} ms with seed {seed}"
            );
            assert!(
                client.lengths().len() == 1 + usize::from(bulk),
                "the large message is starved"
            );

            rig.network.set_link(CLIENTS, Link::rtt_ms(rtt));
            rig.run(ms(5000));
            assert!(
                rig.watch(&client, ms(1000)).rate > 120_000,
                "the rate comes back with the link"
            );
        }
    }
}

#[test]
fn shallow_buffer_is_neither_flooded_nor_left_idle() {
    for seed in SEEDS {
        let (rig, client) = Rig::playing(seed, Link::rtt_ms(60).kbps(1000).buffer_ms(25));
        offer(&rig, 500_000);
        rig.run(ms(3000));
        let before = rig.server.log().path;
        let seen = rig.watch(&client, ms(20_000));
        let after = rig.server.log().path;
        let loss = (after.lost_packets - before.lost_packets) as f64
            / (after.sent_packets - before.sent_packets) as f64;
        println!("{seen:?}, loss {loss:.2}");
        assert!(
            seen.rate > 80_000 && loss < 0.35,
            "{seen:?} and loss {loss} with seed {seed}"
        );
    }
}

#[test]
fn longer_route_is_not_taken_for_a_queue() {
    for rtt in [20, 100, 200] {
        for seed in SEEDS {
            let (rig, client) = Rig::playing(seed, Link::rtt_ms(rtt));
            offer(&rig, 100_000);
            rig.run(ms(3000 + 41 * seed));
            rig.network.set_link(CLIENTS, Link::rtt_ms(rtt + 80));
            let during = rig.watch(&client, ms(3000));
            let after = rig.watch(&client, ms(5000));
            println!("rtt {rtt}: {during:?}, then {after:?}");
            assert!(
                during.rate > 50_000 && after.rate > 95_000,
                "{during:?}, then {after:?} with seed {seed}"
            );
        }
    }
}

#[test]
fn state_resumes_promptly_after_a_partition() {
    let (rig, client) = Rig::playing(1, Link::rtt_ms(100));
    offer(&rig, 100_000);
    rig.run(ms(2000));
    rig.network.set_link(CLIENTS, Link::default().cut());
    rig.run(ms(7000));
    rig.network.set_link(CLIENTS, Link::rtt_ms(100));
    let first = rig.watch(&client, ms(1000));
    let later = rig.watch(&client, ms(3000));
    println!("{first:?}, then {later:?}");
    assert!(
        first.rate > 20_000 && first.p99_age < ms(200) && later.rate > 80_000,
        "{first:?}, then {later:?}"
    );
}

#[test]
fn quiet_link_costs_little() {
    for rtt in [0, 30, 100] {
        for seed in SEEDS {
            let (rig, _client) = Rig::playing(seed, Link::rtt_ms(rtt));
            rig.server.order(Order::Offer(ms(100), 30));
            rig.run(ms(2000));
            let bytes_before = rig.traffic.sent_bytes.load(Relaxed);
            let packets_before = rig.traffic.sent_packets.load(Relaxed);
            rig.run(ms(10_000));
            let bytes = (rig.traffic.sent_bytes.load(Relaxed) - bytes_before) / 10;
            let packets = (rig.traffic.sent_packets.load(Relaxed) - packets_before) / 10;
            println!("rtt {rtt}: {bytes} B and {packets} packets a second");
            assert!(
                bytes < 1000 && packets <= 21,
                "{bytes} B in {packets} packets with seed {seed}"
            );
        }
    }
}

#[test]
fn equal_seeds_give_equal_runs() {
    let run = |seed| {
        let (rig, client) = Rig::playing(seed, awful().kbps(2000));
        offer(&rig, 100_000);
        rig.server.order(Order::Send(1, 100_000));
        rig.run(ms(10_000));
        let log = client.log();
        (
            log.datagrams.clone(),
            log.messages.clone(),
            rig.traffic.sent_bytes.load(Relaxed),
        )
    };
    assert!(run(3) == run(3));
    assert!(run(3) != run(4));
}
