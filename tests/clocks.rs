//! The frame clock, and a client's two times.

use std::sync::{Arc, Mutex};

use crate::common::*;

#[test]
fn both_times_stay_within_a_frame_of_their_targets_whatever_the_clients_clock() -> Result {
    for (seed, skew) in (0..).zip([0.0, 0.001, -0.001]) {
        let mut sim = Sim::builder(game()).seed(seed).start()?;
        let client = sim.join(HOME.jitter_ms(20).loss(0.05).clock_skew(skew))?;
        sim.render(client, || secs(0.001));
        sim.run(secs(2));
        let mut before = sim.client(client).stats();
        for _ in 0..30 * 60 {
            // The truth is the server's own frame, which has just begun, and not the client's estimate of it.
            let began = sim.now();
            sim.next_frame();
            let elapsed = (sim.now() - began).as_secs_f64() * 30.0;
            let server = sim.world()?.frame() as f64;
            let now = sim.client(client).stats();
            assert!(
                (now.input_time - (server + now.input_lead)).abs() < 1.0,
                "skew {skew}, at {server}: {now:?}"
            );
            assert!(
                (now.replica_time - (server - now.replica_delay)).abs() < 1.0,
                "skew {skew}, at {server}: {now:?}"
            );
            for step in [
                now.input_time - before.input_time,
                now.replica_time - before.replica_time,
            ] {
                assert!(
                    (step - elapsed).abs() < 0.2,
                    "a time moved {step} frames in {elapsed}: {before:?} {now:?}"
                );
            }
            before = now;
        }
        assert!(
            (0.07..0.13).contains(&before.round_trip) && (2.5..8.0).contains(&before.input_lead),
            "{before:?}"
        );
    }
    Ok(())
}

#[test]
fn replica_time_trails_by_half_a_second_at_most() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(Link::rtt_ms(1_200))?;
    assert_eq!(sim.client(client).stats().replica_delay, 0.5 * 30.0);
    Ok(())
}

#[test]
fn server_catches_up_eight_frames_after_a_hitch() -> Result {
    let mut sim = start(game())?;
    sim.next_frame();
    let frame = sim.world()?.frame();
    sim.pause_server(secs(2));
    sim.run(secs(2.01));
    assert_eq!(sim.world()?.frame(), frame + 8);
    assert_eq!(sim.measure(secs(10)).frames, 300);
    Ok(())
}

#[test]
fn hooks_run_in_order_in_every_frame_at_both_ends() -> Result {
    type Calls = Arc<Mutex<Vec<(NetMode, u64, &'static str)>>>;
    struct Hooks(Calls);
    impl Hooks {
        fn note(&self, world: &World, hook: &'static str) -> Result {
            self.0
                .lock()
                .unwrap()
                .push((world.net_mode(), world.frame(), hook));
            Ok(())
        }
    }
    impl Simulation for Hooks {
        type Snapshot = ();
        fn step(&mut self, world: &mut World) -> Result {
            self.note(world, "step")
        }
        fn begin_server_frame(&mut self, world: &mut World) -> Result {
            self.note(world, "begin server")
        }
        fn end_server_frame(&mut self, world: &mut World) -> Result {
            self.note(world, "end server")
        }
        fn begin_client_frame(&mut self, world: &mut World) -> Result {
            self.note(world, "begin client")
        }
        fn end_client_frame(&mut self, world: &mut World) -> Result {
            self.note(world, "end client")
        }
    }

    let calls = Calls::default();
    let log = calls.clone();
    let mut sim = start(game().simulation(move || Hooks(log.clone())))?;
    sim.join(HOME)?;
    sim.run(secs(1));
    calls.lock().unwrap().clear();
    sim.run(secs(1));

    for (end, order) in [
        (
            NetMode::DedicatedServer,
            ["begin server", "step", "end server"],
        ),
        (NetMode::Client, ["begin client", "step", "end client"]),
    ] {
        let calls: Vec<_> = calls
            .lock()
            .unwrap()
            .iter()
            .filter(|call| call.0 == end)
            .copied()
            .collect();
        let expected: Vec<_> = (calls[0].1..)
            .flat_map(|frame| order.map(|hook| (end, frame, hook)))
            .take(87)
            .collect();
        assert_eq!(calls[..87], expected);
    }
    Ok(())
}

/// How far input time is from where it should be, by the server's own frame.
fn true_drift(sim: &mut Sim, client: SimClient) -> f64 {
    sim.next_frame();
    let (stats, server) = (
        sim.client(client).stats(),
        sim.world().unwrap().frame() as f64,
    );
    (stats.input_time - server - stats.input_lead)
        .abs()
        .max((stats.replica_time - server + stats.replica_delay).abs())
}

#[test]
fn clocks_agree_within_two_seconds_of_a_pause_in_a_debugger() -> Result {
    for pauses_server in [false, true] {
        let (mut sim, client) = join_at(game(), HOME, (30, 240.0, 240.0))?;
        sim.drive(client, turning());
        if pauses_server {
            sim.pause_server(secs(5))
        } else {
            sim.pause(client, secs(5))
        }
        sim.run(secs(7));
        assert!(
            true_drift(&mut sim, client) < 1.0
                && sim
                    .client(client)
                    .events()
                    .contains(&ClientEvent::Resynchronised)
        );
        assert_eq!(sim.measure(secs(1)).inputs_missed, 0);
    }
    Ok(())
}

#[test]
fn input_lead_follows_the_link() -> Result {
    let (mut sim, client) = join_at(game(), HOME, RATES[0])?;
    let leads = [
        HOME,
        HOME.loss(0.2),
        HOME.jitter_ms(40),
        Link::rtt_ms(300),
        HOME,
    ]
    .map(|link| {
        sim.set_link(client, link).unwrap();
        sim.run(secs(60));
        sim.client(client).stats().input_lead
    });
    assert!(
        leads[1..4].iter().all(|&lead| lead > leads[0] + 1.0) && (leads[4] - leads[0]).abs() < 0.1,
        "{leads:?}"
    );
    Ok(())
}

#[test]
fn client_fast_forwards_when_behind_and_stalls_when_ahead() -> Result {
    let (mut sim, client) = join_at(game(), HOME, RATES[0])?;
    sim.pause(client, secs(0.4));
    sim.run(secs(0.5));
    assert!(sim.client(client).stats().fast_forwarded_frames >= 6);
    sim.run(secs(10));
    // The server skips what it cannot catch up, which leaves the client ahead.
    sim.pause_server(secs(0.5));
    sim.run(secs(3));
    let stats = sim.client(client).stats();
    assert!(
        stats.stalled_frames >= 3 && stats.drifts == 0 && true_drift(&mut sim, client) < 1.0,
        "{stats:?}"
    );
    Ok(())
}

#[test]
fn drift_policy_decides_what_follows_a_long_freeze() -> Result {
    for action in [
        DriftAction::CarryOn,
        DriftAction::Resynchronise,
        DriftAction::Disconnect,
    ] {
        let mut sim = start(game())?;
        let policy = move |drift| {
            if (-2.0..-1.5).contains(&drift) {
                action
            } else {
                panic!("a drift of {drift} s")
            }
        };
        let client = sim.join_with(HOME, sim.client_builder().drift_policy(policy))?;
        sim.client(client).events();
        sim.pause(client, secs(2));
        sim.run(secs(5));
        let (stats, events) = (sim.client(client).stats(), sim.client(client).events());
        match action {
            DriftAction::CarryOn => {
                assert!(
                    events.is_empty()
                        && stats.fast_forwarded_frames > 50
                        && stats.drift.abs() < 1.0
                )
            }
            DriftAction::Resynchronise => {
                assert_eq!(
                    (&events[..], stats.drifts),
                    (&[ClientEvent::Resynchronised][..], 1)
                )
            }
            _ => assert_eq!(ending(events).unwrap().cause(), Cause::Drift),
        }
    }
    Ok(())
}
