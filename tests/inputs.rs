//! Inputs on their way to the server's simulation.

use std::{collections::BTreeMap, sync::Mutex};

use prost_reflect::Value;

use crate::common::{wire, *};

#[test]
fn one_shots_are_applied_once_and_on_their_own_frame_at_heavy_loss() -> Result {
    for rates in RATES {
        let (game, steps) = recording();
        let (mut sim, client) = join_at(game, Link::rtt_ms(150).loss(0.2), rates)?;
        let mut taps = 0..;
        sim.drive(client, move |_| Controls {
            taps: taps.next().into_iter().collect(),
            ..Controls::default()
        });
        sim.run(secs(60));
        sim.drive(client, |_| ());
        sim.run(secs(1));

        let mut frames = [BTreeMap::new(), BTreeMap::new()];
        for step in steps.lock().unwrap().iter() {
            for &tap in &step.controls.taps {
                assert_eq!(
                    frames[usize::from(step.on_server)].insert(tap, step.frame),
                    None,
                    "it was applied twice"
                );
            }
        }
        let [made, applied] = frames;
        assert!(applied.iter().all(|(tap, frame)| made[tap] == *frame));
        assert!(
            made.len() > 1_000 && applied.len() * 100 >= made.len() * 99,
            "{rates:?}: {} of {}",
            applied.len(),
            made.len()
        );
    }
    Ok(())
}

#[test]
fn deltas_add_up_whatever_the_render_rate() -> Result {
    for rates in RATES {
        let (game, steps) = recording();
        let (mut sim, client) = join_at(game, HOME, rates)?;
        let mut left = 0..100;
        sim.drive(client, move |_| Controls {
            turn: left.next().map_or(0.0, |_| 1.0),
            ..Controls::default()
        });
        sim.run(secs(6));
        let steps = steps.lock().unwrap();
        assert_eq!(
            steps
                .iter()
                .filter(|step| step.on_server)
                .map(|step| step.controls.turn)
                .sum::<f32>(),
            100.0,
            "{rates:?}"
        );
    }
    Ok(())
}

#[test]
fn missing_input_repeats_only_what_was_held() -> Result {
    let (game, steps) = recording();
    let mut sim = start(game)?;
    let client = sim.join(HOME)?;
    sim.drive(client, |_| Controls {
        x: 3,
        turn: 1.0,
        taps: vec![1],
        ..Controls::default()
    });
    sim.run(secs(1));
    sim.set_link(client, HOME.cut())?;
    sim.run(secs(1));
    assert_eq!(
        steps
            .lock()
            .unwrap()
            .iter()
            .rfind(|step| step.on_server)
            .unwrap()
            .controls,
        walking(3, 0)
    );
    Ok(())
}

#[test]
fn keyboard_and_mouse_reach_the_server_with_each_press_once() -> Result {
    let (presses, heard) = std::sync::mpsc::channel();
    let mut sim = start(scripted(move |world| {
        world
            .souls()
            .map(Soul::input::<KeyboardMouse>)
            .for_each(|input| presses.send(input).unwrap());
        Ok(())
    }))?;
    let (client, mut input) = (sim.join(HOME)?, KeyboardMouse::default());
    input.press(32);
    input.mouse_x = 7.0;
    sim.drive(client, move |_| input.take());
    sim.run(secs(1));
    let held: Vec<_> = heard.try_iter().filter(|input| input.is_held(32)).collect();
    assert!(held.len() > 20 && held[0].was_pressed(32) && held[0].mouse_x == 7.0);
    assert!(
        held[1..]
            .iter()
            .all(|input| !input.was_pressed(32) && input.mouse_x == 0.0)
    );
    Ok(())
}

#[test]
fn steady_input_takes_few_bytes_however_often_it_is_repeated() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(Link::rtt_ms(300).loss(0.1))?;
    sim.drive(client, |_| walking(3, 4));
    sim.run(secs(3));
    let stats = sim.measure(secs(5));
    assert!(
        stats.received_bytes / stats.received_packets < 100,
        "{stats:?}"
    );
    Ok(())
}

#[test]
fn inputs_sent_too_fast_or_for_far_off_frames_gain_nothing() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let body = sim.body(client);
    sim.drive(client, |_| walking(5, 0));
    sim.intercept(client, |payload| {
        let shifts = [0, 1, 2, 3, 10, 100, 1 << 40, u64::MAX];
        let shifted = |shift| {
            wire::edit_input(&payload, |input| {
                let first = input.get_field_by_name("first").unwrap().as_u64().unwrap();
                input.set_field_by_name("first", Value::U64(first.saturating_add(shift)));
            })
        };
        shifts
            .into_iter()
            .filter_map(shifted)
            .chain([payload.clone()])
            .collect()
    });
    sim.run(secs(1));
    let before = sim.truth(body);
    sim.run(secs(4));
    assert!((sim.truth(body).distance(before) - 20.0).abs() < 0.01);
    Ok(())
}

/// The presses and the sum of the deltas that the server's frames had.
fn counted(steps: &Mutex<Vec<Step>>) -> (usize, f32) {
    let steps = steps.lock().unwrap();
    let on_server = || steps.iter().filter(|step| step.on_server);
    (
        on_server()
            .filter(|step| !step.controls.taps.is_empty())
            .count(),
        on_server().map(|step| step.controls.turn).sum(),
    )
}

fn press() -> Controls {
    Controls {
        taps: vec![1],
        turn: 1.0,
        ..Controls::default()
    }
}

#[test]
fn press_after_a_hitch_counts_once() -> Result {
    for tick_rate in [30, 64, 128] {
        for (rtt, hitch) in [20, 100]
            .into_iter()
            .flat_map(|rtt| [0.08, 0.1, 0.15, 0.25, 0.45, 0.8].map(|it| (rtt, it)))
        {
            let (game, steps) = recording();
            let (mut sim, client) = join_at(game, Link::rtt_ms(rtt), (tick_rate, 62.5, 62.5))?;
            let rollbacks = sim.client(client).stats().rollbacks;
            for _ in 0..4 {
                sim.pause(client, secs(hitch));
                let mut presses = [press()].into_iter();
                sim.drive(client, move |_| presses.next().unwrap_or_default());
                // Long enough for the lead to forget the hitch.
                sim.run(secs(12.01));
            }
            assert_eq!(
                counted(&steps),
                (4, 4.0),
                "{tick_rate} ticks, {rtt} ms, a hitch of {hitch} s"
            );
            assert_eq!(sim.client(client).stats().rollbacks, rollbacks);
        }
    }
    Ok(())
}

#[test]
fn each_press_counts_once_at_5_to_240_pictures_a_second() -> Result {
    for tick_rate in [20, 30, 64, 128] {
        for (slowest, fastest) in [
            (5.0, 5.0),
            (8.0, 8.0),
            (15.0, 15.0),
            (240.0, 240.0),
            (5.0, 240.0),
        ] {
            let (game, steps) = recording();
            let (mut sim, client) = join_at(game, HOME, (tick_rate, slowest, fastest))?;
            let (mut left, mut last) = (0..50, 0.0);
            sim.drive(client, move |client| {
                let time = client.stats().server_time / f64::from(tick_rate);
                if time < last + 0.1 || left.next().is_none() {
                    return Controls::default();
                }
                last = time;
                press()
            });
            sim.run(secs(20));
            let case = format!("{tick_rate} ticks, {slowest} to {fastest} pictures a second");
            assert_eq!(
                (counted(&steps), sim.client(client).stats().drifts),
                ((50, 50.0), 0),
                "{case}"
            );
        }
    }
    Ok(())
}

#[test]
fn held_input_ends_when_its_player_falls_silent() -> Result {
    for (timeout, is_cut) in [(None, false), (None, true), (Some(3.0), true)] {
        let mut sim = start_with(game(), |settings| {
            settings.input_timeout = timeout.unwrap_or(settings.input_timeout)
        })?;
        let client = sim.join(HOME)?;
        let (body, player) = (sim.body(client), sim.player(client));
        sim.drive(client, |_| walking(5, 0));
        sim.run(secs(2));
        assert_eq!(
            sim.world()?.soul(player).unwrap().input_age(),
            Duration::ZERO
        );

        let before = sim.truth(body);
        if is_cut {
            sim.set_link(client, HOME.cut())?;
        } else {
            sim.render(client, || secs(8));
        }
        sim.run(secs(6));
        // The inputs that were on their way count first.
        let walked = sim.truth(body).distance(before) / 5.0 - timeout.unwrap_or(1.0) as f32;
        let age = sim.world()?.soul(player).unwrap().input_age().as_secs_f64();
        assert!(
            (0.0..0.2).contains(&walked) && (5.8..6.0).contains(&age),
            "{walked} s more, and an age of {age} s"
        );

        sim.set_link(client, HOME)?;
        sim.render(client, || secs(0.016));
        sim.run(secs(4));
        assert_eq!(
            sim.world()?.soul(player).unwrap().input::<Controls>(),
            walking(5, 0)
        );
    }
    Ok(())
}

#[test]
fn inputs_count_with_the_largest_buffer() -> Result {
    for tick_rate in [10, 30, 128] {
        let (game, steps) = recording();
        let mut sim = start_with(game, |settings| settings.tick_rate = tick_rate)?;
        let patient = settings(|settings| {
            settings.client.min_input_buffer = 30.0;
            settings.client.max_input_buffer = 30.0;
        });
        let client = sim.join_with(HOME, sim.client_builder().settings(patient))?;
        sim.run(secs(5));
        let rollbacks = sim.client(client).stats().rollbacks;
        let (mut turn, mut left) = (turning(), 0..100);
        sim.drive(client, move |client| Controls {
            turn: left.next().map_or(0.0, |_| 1.0),
            ..turn(client)
        });
        sim.run(secs(15));
        assert_eq!(
            (counted(&steps).1, sim.client(client).stats().rollbacks),
            (100.0, rollbacks),
            "{tick_rate} ticks"
        );
    }
    Ok(())
}
