//! What a client draws of moving proxies.

use crate::common::{wire, *};

/// A client, and an entity that it sees at rest.
fn stage(seed: u64, link: Link) -> Result<(Sim, SimClient, Entity)> {
    let mut sim = Sim::builder(game()).seed(seed).start()?;
    let (client, entity) = (sim.join(link)?, sim.spawn(at(0.0, 5.0))?);
    sim.run(secs(1));
    sim.settle(secs(3)).map(|()| (sim, client, entity))
}

fn set_speed(sim: &mut Sim, entity: Entity, speed: f32) -> Result {
    sim.world()?
        .entity_mut(entity)?
        .set(flying([speed, 0.0, 0.0]))
}

/// How far it went along X from each picture to the next.
fn strides(film: &Log<[f32; 3]>) -> Vec<f32> {
    film.take()
        .windows(2)
        .map(|pair| pair[1][0] - pair[0][0])
        .collect()
}

#[test]
fn steady_walker_is_drawn_at_a_steady_speed_in_every_tier() -> Result {
    for (tier, tolerance) in [(Tier::Near, 0.15), (Tier::Mid, 0.2), (Tier::Far, 0.35)] {
        let (mut sim, client, entity) = stage(1, HOME.jitter_ms(10))?;
        sim.world()?
            .entity_mut(entity)?
            .set_interest(Whom::Everyone, Interest::forced().tier(tier))?;
        set_speed(&mut sim, entity, 5.0)?;
        let film = sim.film(client, entity);
        sim.run(secs(4));
        film.take();
        sim.run(secs(10));
        for stride in strides(&film) {
            assert!(
                (stride / (5.0 * 0.008) - 1.0).abs() < tolerance,
                "{tier:?}: a stride of {stride} m"
            );
        }
    }
    Ok(())
}

#[test]
fn resting_entity_converges_when_its_last_packet_is_lost() -> Result {
    let (mut sim, client, entity) = stage(0, HOME)?;
    set_speed(&mut sim, entity, 5.0)?;
    sim.run(secs(1));
    sim.set_link(client, HOME.cut())?;
    sim.run(secs(0.1));
    set_speed(&mut sim, entity, 0.0)?;
    sim.run(secs(0.5));
    assert!(
        sim.seen(client, entity)
            .unwrap()
            .distance(sim.truth(entity))
            > 0.1
    );

    sim.set_link(client, HOME)?;
    sim.run(secs(1));
    assert!(
        sim.seen(client, entity)
            .unwrap()
            .distance(sim.truth(entity))
            < 0.001
    );
    assert_eq!(sim.measure(secs(2)).pose_updates, 0);
    Ok(())
}

#[test]
fn stopping_entity_does_not_overshoot() -> Result {
    for (tier, quantum) in [(Tier::Near, 0.001), (Tier::Mid, 0.01), (Tier::Far, 0.1)] {
        for frames in 30..40 {
            let (mut sim, client, entity) = stage(0, HOME)?;
            sim.world()?
                .entity_mut(entity)?
                .set_interest(Whom::Everyone, Interest::forced().tier(tier))?;
            let film = sim.film(client, entity);
            set_speed(&mut sim, entity, 5.0)?;
            (0..frames).for_each(|_| sim.next_frame());
            set_speed(&mut sim, entity, 0.0)?;
            sim.run(secs(2));
            let furthest = film
                .take()
                .iter()
                .map(|position| position[0])
                .fold(0.0, f32::max);
            let error = furthest - sim.truth(entity).position()[0];
            assert!(
                error.abs() <= quantum * 0.51,
                "{tier:?}, after {frames} frames: {error} m"
            );
        }
    }
    Ok(())
}

#[test]
fn entity_sets_off_at_full_speed_after_a_long_rest() -> Result {
    let (mut sim, client, entity) = stage(0, HOME)?;
    let film = sim.film(client, entity);
    sim.run(secs(20));
    set_speed(&mut sim, entity, 5.0)?;
    sim.run(secs(1));
    let moving: Vec<_> = strides(&film)
        .into_iter()
        .skip_while(|&stride| stride == 0.0)
        .collect();
    assert!(
        moving.len() > 90 && moving[0] < 0.045,
        "it began with {}",
        moving[0]
    );
    assert!(
        moving[1..]
            .iter()
            .all(|stride| (0.035..0.045).contains(stride)),
        "{moving:?}"
    );
    Ok(())
}

#[test]
fn teleport_jumps_once_when_its_packet_is_lost() -> Result {
    for (seed, link) in (0..12).zip([HOME, HOME.loss(0.2).reorder(0.1)].into_iter().cycle()) {
        let (mut sim, client, entity) = stage(seed, link)?;
        set_speed(&mut sim, entity, 1.0)?;
        let film = sim.film(client, entity);
        sim.run(secs(1));
        sim.set_link(client, link.cut())?;
        sim.world()?.entity_mut(entity)?.teleport(at(20.0, 5.0));
        (0..1 + seed / 2).for_each(|_| sim.next_frame());
        sim.set_link(client, link)?;
        sim.run(secs(2));
        let jumps: Vec<_> = strides(&film)
            .into_iter()
            .filter(|stride| stride.abs() > 0.3)
            .collect();
        assert!(matches!(jumps[..], [18.0..21.0]), "seed {seed}: {jumps:?}");
    }
    Ok(())
}

#[test]
fn proxy_coasts_a_quarter_second_when_data_runs_out() -> Result {
    let (mut sim, client, entity) = stage(0, HOME)?;
    set_speed(&mut sim, entity, 4.0)?;
    sim.run(secs(1));
    sim.set_link(client, HOME.cut())?;
    let last_sent = sim.truth(entity);
    sim.run(secs(2));
    assert!((sim.seen(client, entity).unwrap().distance(last_sent) - 1.0).abs() < 0.02);
    Ok(())
}

#[test]
fn proxy_coasts_without_turning_while_it_is_past_the_clamp() -> Result {
    let spin = |world: &mut World| {
        let yaw = world.frame() as f32 * 0.05;
        for mut entity in world.simulated().filter(|entity| entity.has::<Flight>()) {
            entity.set_pose(entity.pose().with_yaw(yaw)?);
        }
        Ok(())
    };
    // Each pose is 300 ms old when it comes.
    for (clamp, coasts) in [(0.5, false), (0.15, true)] {
        let mut sim = start_with(scripted(spin), |settings| {
            settings.client.max_replica_delay = clamp
        })?;
        let client = sim.join(Link::rtt_ms(600))?;
        let entity = sim.spawn(Blueprint::at(at(0.0, 5.0)).with(flying([1.0, 0.0, 0.0])))?;
        sim.run(secs(10));
        let (truth, seen) = (sim.truth(entity), sim.seen(client, entity).unwrap());
        let position_age = truth.distance(seen);
        let rotation_age = (truth.yaw() - seen.yaw()).rem_euclid(std::f32::consts::TAU) / 1.5;
        assert!(
            rotation_age > 0.29 && (position_age < 0.22) == coasts,
            "{position_age} s and {rotation_age} s"
        );
    }
    Ok(())
}

#[test]
fn proxys_delay_follows_the_spacing_of_the_poses_that_come() -> Result {
    let delay = |frames_apart: u64| {
        let (mut sim, client, entity) = stage(0, HOME)?;
        // The client is not told of this spacing, as it is of an update frequency.
        sim.intercept(client, move |payload| {
            let frame = wire::decode(&payload)
                .get_field_by_name("frame")
                .and_then(|frame| frame.as_u64());
            let is_dropped =
                payload.from_server && frame.is_some_and(|frame| frame % frames_apart != 0);
            Vec::from_iter((!is_dropped).then_some(payload))
        });
        set_speed(&mut sim, entity, 1.0)?;
        sim.run(secs(15));
        Ok::<_, Error>(
            sim.truth(entity)
                .distance(sim.seen(client, entity).unwrap()),
        )
    };
    // One and a half gaps: 50 ms, and then 300 ms.
    let more = delay(6)? - delay(1)?;
    assert!((0.2..0.3).contains(&more), "{more} s more");
    Ok(())
}

#[test]
fn keyframes_are_whole_poses_and_are_off_at_zero() -> Result {
    for (interval, keyframes) in [(0.5, 2..=3), (0.0, 0..=0)] {
        let mut sim = start_with(game(), |settings| {
            settings.world.keyframe_interval = interval
        })?;
        let client = sim.join(HOME)?;
        let far_out = Blueprint::at(at(90_000.0, 90_000.0)).always_relevant(true);
        sim.spawn(far_out.with(flying([1.0, 0.0, 0.0])))?;
        sim.run(secs(2));
        // With no more acks, poses build on the last confirmed one.
        let (sender, lengths) = std::sync::mpsc::channel();
        sim.intercept(client, move |payload| {
            sender.send(wire::field_length(&payload, "poses")).unwrap();
            Vec::from_iter(payload.from_server.then_some(payload))
        });
        sim.run(secs(1.5));
        // Two coordinates of 90 km in millimetres take 56 bits.
        let lengths = Vec::from_iter(lengths.try_iter().filter(|&length| length > 0));
        let whole = lengths.iter().filter(|&&length| length > 7).count();
        assert!(
            lengths.len() > 30 && keyframes.contains(&whole),
            "{lengths:?}"
        );
    }
    Ok(())
}

#[test]
fn frequency_of_zero_sends_every_frame_of_a_high_tick_rate() -> Result {
    let mut sim = start_with(game(), |settings| {
        (settings.tick_rate, settings.send_rate) = (128, 128)
    })?;
    sim.join(HOME)?;
    let entity = sim.spawn(Blueprint::at(at(0.0, 5.0)).with(flying([1.0, 0.0, 0.0])))?;
    for (hertz, expected) in [(30.0, 145..=161), (0.0, 639..=641)] {
        sim.world()?
            .entity_mut(entity)?
            .set_update_frequency(hertz)?;
        sim.run(secs(1));
        let updates = sim.measure(secs(5)).pose_updates;
        assert!(expected.contains(&updates), "{updates} at {hertz} Hz");
    }
    Ok(())
}

#[test]
fn update_is_accepted_after_idling_while_short_counters_wrap() -> Result {
    let mut sim = start_with(game(), |settings| {
        (settings.tick_rate, settings.send_rate) = (128, 128)
    })?;
    let (client, entity) = (sim.join(HOME)?, sim.spawn(at(0.0, 0.0))?);
    sim.render(client, || secs(0.05));
    for (step, rounds) in (1..).zip([40, 63, 64, 65, 200, 255, 256, 257, 50_000, 65_536]) {
        sim.run(secs(f64::from(rounds) / 128.0));
        sim.world()?
            .entity_mut(entity)?
            .set_pose(at(step as f32, 0.0));
        sim.settle(secs(0.5))?;
        assert_eq!(
            sim.seen(client, entity).unwrap().position(),
            [step as f32, 0.0, 0.0]
        );
    }
    Ok(())
}

#[test]
fn update_frequency_caps_pose_sends() -> Result {
    for (hertz, expected) in [(5.0, 50), (0.0, 300), (100.0, 300)] {
        let (mut sim, _, entity) = stage(0, HOME)?;
        sim.world()?
            .entity_mut(entity)?
            .set_update_frequency(hertz)?;
        set_speed(&mut sim, entity, 1.0)?;
        sim.run(secs(1));
        assert!(
            sim.measure(secs(10)).pose_updates.abs_diff(expected) <= 1,
            "at {hertz} Hz"
        );
    }
    Ok(())
}

#[test]
fn movement_within_a_quantum_is_not_sent() -> Result {
    let (mut sim, _, entity) = stage(0, HOME)?;
    set_speed(&mut sim, entity, 0.000_1)?;
    assert_eq!(sim.measure(secs(4)).pose_updates, 0);
    Ok(())
}

#[test]
fn keyframes_cover_resting_poses_only_when_asked() -> Result {
    for (all, expected) in [(false, 0), (true, 10)] {
        let mut sim = start_with(game(), |settings| settings.world.keyframe_all = all)?;
        sim.join(HOME)?;
        sim.spawn(at(1.0, 1.0))?;
        sim.run(secs(2));
        assert_eq!(sim.measure(secs(5)).pose_updates, expected);
    }
    Ok(())
}

#[test]
fn poses_that_are_not_finite_or_too_far_are_refused() {
    assert_says(Pose::at([f32::NAN, 0.0, 0.0]).unwrap_err(), "not finite");
    assert_says(Pose::at([0.0, 100_001.0, 0.0]).unwrap_err(), "100 km");
    assert_says(Pose::new([0.0; 3], [0.0; 4]).unwrap_err(), "is zero");
}

#[test]
fn yaw_reads_back_what_was_set() -> Result {
    for yaw in [-3.0, -0.5, 0.0, 2.0] {
        assert!((Pose::IDENTITY.with_yaw(yaw)?.yaw() - yaw).abs() < 1e-6);
    }
    Ok(())
}
