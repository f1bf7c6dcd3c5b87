//! What changes of components cost on the wire, and when they are sent.

use std::sync::{Arc, Mutex};

use crate::common::{
    squad::{self, Gauge, Gear, Pack, Shot, Stance, gear, item, stepping},
    *,
};

type Traffic = Arc<Mutex<Vec<Payload>>>;

fn watcher(sim: &mut Sim, link: Link) -> Result<SimClient> {
    sim.join_with(link, sim.client_builder().spectator())
}

/// A watcher that is sent the encoding of the first release.
fn old_watcher(sim: &mut Sim, link: Link) -> Result<SimClient> {
    let client = sim.dial(link, sim.client_builder().spectator())?;
    wire::offer_no_features(sim, client);
    sim.run_until(secs(10), |sim| sim.client(client).is_ready())?;
    Ok(client)
}

/// The bytes of poses and records, in each packet that has any, since this was last called.
fn state_bytes(traffic: &Traffic) -> Vec<usize> {
    let payloads = std::mem::take(&mut *traffic.lock().unwrap());
    let length =
        |payload| wire::field_length(payload, "poses") + wire::field_length(payload, "records");
    payloads
        .iter()
        .map(length)
        .filter(|&length| length > 0)
        .collect()
}

/// The same in every run, and without a pattern.
fn noise(frame: u64, entity: Entity) -> u64 {
    (frame ^ entity.to_bits() << 20)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(29)
        .wrapping_mul(0x2545_f491_4f6c_dd1d)
        >> 40
}

/// The bytes for each walker and frame on a lossy link, less those of poses alone: now, and by the old encoding.
fn cost_of(change: fn(&mut Gear, u64, u64)) -> Result<[f64; 2]> {
    let measure = |change: fn(&mut Gear, u64, u64)| -> Result<[f64; 2]> {
        let game = stepping(move |world| {
            let frame = world.frame();
            for mut entity in world.simulated_with::<Gear>() {
                let noise = noise(frame, entity.id());
                entity.translate([0.0, 0.0, 0.1])?;
                entity.update(|gear: &mut Gear| change(gear, frame, noise))?;
            }
            Ok(())
        });
        let mut sim = start(game)?;
        for _ in 0..50 {
            sim.spawn(
                Blueprint::at(at(1.0, 1.0))
                    .with(Gear::default())
                    .always_relevant(true),
            )?;
        }
        let link = HOME.jitter_ms(10).loss(0.05);
        let clients = [watcher(&mut sim, link)?, old_watcher(&mut sim, link)?];
        sim.run(secs(2));
        let traffic = clients.map(|client| wire::record(&mut sim, client));
        sim.run(secs(4));
        Ok(traffic.map(|traffic| {
            state_bytes(&traffic).iter().sum::<usize>() as f64 / (0.95 * 50.0 * 120.0)
        }))
    };
    let (with, without) = (measure(change)?, measure(|_, _, _| ())?);
    Ok([with[0] - without[0], with[1] - without[1]])
}

#[test]
fn numbers_of_every_kind_cost_a_fraction_of_the_old_encoding_under_loss() -> Result {
    type Case = (&'static str, fn(&mut Gear, u64, u64), f64);
    let cases: [Case; 8] = [
        (
            "a vector",
            |gear, frame, _| {
                let time = frame as f32 / 30.0;
                gear.velocity = Some([5.0 * time.sin(), 0.0, 5.0 * time.cos()].into());
            },
            0.45,
        ),
        (
            "a counter",
            |gear, frame, _| gear.tide = 1_000_000 + 3 * frame,
            0.25,
        ),
        (
            "a jittering integer",
            |gear, _, noise| gear.score = Some(5_000 + noise as i64 % 7),
            0.35,
        ),
        (
            "a flag",
            |gear, _, noise| {
                gear.engine.get_or_insert_default().is_on ^= noise % 3 == 0;
            },
            0.8,
        ),
        (
            "an exact double",
            |gear, frame, _| gear.charge = 100.0 + (frame as f64 / 30.0).sin(),
            0.7,
        ),
        (
            "a clock's text",
            |gear, frame, _| gear.label = format!("lap 1, {frame}"),
            0.35,
        ),
        // These go by record in both encodings.
        (
            "a rare integer",
            |gear, frame, _| gear.tide = frame / 20,
            1.1,
        ),
        (
            "a string",
            |gear, frame, _| gear.label = format!("label-{}", frame / 5),
            1.1,
        ),
    ];
    for (name, change, most) in cases {
        let [new, old] = cost_of(change)?;
        println!("{name}: {new:.2} bytes a frame, against {old:.2}");
        assert!(new > 0.0 && new < most * old, "{name}: {new} against {old}");
    }
    Ok(())
}

#[test]
fn one_element_of_a_long_list_or_map_costs_a_few_bytes_once() -> Result {
    let mut sim = start(squad::game())?;
    let client = watcher(&mut sim, HOME)?;
    let entity = sim.spawn(Blueprint::at(at(1.0, 1.0)).with(Pack {
        items: (0..200).map(item).collect(),
        slots: (0..200).map(|id| (2 * id, item(id))).collect(),
        marks: (0..200).collect(),
        depths: vec![1.0; 200],
        notes: Vec::new(),
    }))?;
    sim.settle(secs(2))?;
    let traffic = wire::record(&mut sim, client);
    type Change = fn(&mut Pack);
    let changes: [(Change, usize); 10] = [
        (|pack| pack.items[120].count = 7, 24),
        (|pack| drop(pack.items.remove(0)), 8),
        (|pack| pack.items.insert(50, item(900)), 24),
        (|pack| pack.items.push(item(901)), 24),
        (|pack| pack.items.rotate_left(1), 24),
        (|pack| pack.slots.get_mut(&100).unwrap().count = 7, 24),
        (|pack| drop(pack.slots.remove(&2)), 8),
        (|pack| drop(pack.slots.insert(7, item(7))), 24),
        (|pack| (pack.marks[3], pack.marks[190]) = (-1, -2), 16),
        // The second is too fine to show.
        (|pack| (pack.depths[3], pack.depths[190]) = (2.0, 1.01), 10),
    ];
    for (index, (change, most)) in changes.into_iter().enumerate() {
        sim.world()?.entity_mut(entity)?.update(change)?;
        sim.settle(secs(2))?;
        sim.run(secs(0.5));
        let bytes = state_bytes(&traffic);
        println!("change {index}: {bytes:?}");
        assert!(
            matches!(bytes[..], [length] if length <= most),
            "change {index}: {bytes:?}"
        );
    }
    Ok(())
}

#[test]
fn element_that_changes_in_every_frame_is_sent_only_as_it_now_is() -> Result {
    let mut sim = start(stepping(|world| {
        for mut entity in world.simulated_with::<Pack>() {
            entity.update(|pack: &mut Pack| pack.items[9].count += 1)?;
        }
        Ok(())
    }))?;
    let client = watcher(&mut sim, POOR)?;
    sim.spawn(Blueprint::at(at(1.0, 1.0)).with(Pack {
        items: (0..200).map(item).collect(),
        ..Pack::default()
    }))?;
    sim.run(secs(3));
    let traffic = wire::record(&mut sim, client);
    sim.run(secs(2));
    let bytes = state_bytes(&traffic);
    assert!(
        bytes.len() > 40 && bytes.iter().all(|&length| length <= 24),
        "{bytes:?}"
    );
    Ok(())
}

/// A game in which each `Gear` has the frame as its tide, and with `labels` as its label too.
fn ticking(labels: bool) -> Game {
    stepping(move |world| {
        let frame = world.frame();
        for mut entity in world.simulated_with::<Gear>() {
            entity.update(|gear: &mut Gear| match labels {
                true => gear.label = format!("a label that is too long to be live: {frame}"),
                false => gear.tide = frame,
            })?;
        }
        Ok(())
    })
}

/// The entity and the frame of each change that a client has been told of.
fn changes(sim: &mut Sim, client: SimClient) -> Vec<(Entity, u64)> {
    let events = sim.client(client).events().into_iter();
    events
        .filter_map(|event| match event {
            ClientEvent::Changed { entity, frame, .. } => Some((entity, frame)),
            _ => None,
        })
        .collect()
}

#[test]
fn numbers_and_texts_that_keep_changing_come_at_their_tiers_rate() -> Result {
    for labels in [false, true] {
        let mut sim = start(ticking(labels))?;
        let clients = [watcher(&mut sim, HOME)?, old_watcher(&mut sim, HOME)?];
        let mut things = Vec::new();
        for x in [5.0, 50.0, 100.0] {
            things.push(sim.spawn(Blueprint::at(at(x, 0.0)).with(Gear::default()))?);
        }
        for client in clients {
            sim.render(client, || secs(0.008));
            sim.run(secs(2));
            changes(&mut sim, client);
            sim.run(secs(4));
            let changes = changes(&mut sim, client);
            for (&thing, rate) in things.iter().zip([30, 10, 3]) {
                let count = changes
                    .iter()
                    .filter(|&&(entity, _)| entity == thing)
                    .count();
                assert!(
                    count.abs_diff(4 * rate) <= 2,
                    "{count} changes at {rate} a second"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn rare_change_goes_at_once_in_any_tier_and_tells_its_frame_even_after_loss() -> Result {
    let mut sim = start(squad::game())?;
    let clients = [watcher(&mut sim, HOME)?, watcher(&mut sim, HOME.loss(0.3))?];
    let far = sim.spawn(Blueprint::at(at(100.0, 0.0)).with(Gear::default()))?;
    sim.run_until(secs(10), |sim| sim.seen(clients[1], far).is_some())?;
    for step in 1..=20 {
        sim.run(secs(1));
        let mut world = sim.world()?;
        // A write between two frames is sent with the next.
        let frame = world.frame() + 1;
        match step % 3 {
            0 => world.entity_mut(far)?.remove::<Stance>()?,
            1 => world.entity_mut(far)?.set(Stance::default())?,
            _ => world
                .entity_mut(far)?
                .update(|gear: &mut Gear| gear.tide = step)?,
        }
        drop(world);
        sim.run(secs(0.2));
        assert_eq!(changes(&mut sim, clients[0]), [(far, frame)]);
        sim.settle(secs(5))?;
        assert_eq!(changes(&mut sim, clients[1]), [(far, frame)]);
    }
    Ok(())
}

#[test]
fn change_tells_its_frame_to_a_host_and_of_live_numbers() -> Result {
    let mut sim = start(squad::with_levels(ticking(false)))?;
    let (host, guest) = host_and_guest(&mut sim, HOME)?;
    let thing =
        (sim.client(host).world_mut()).spawn(Blueprint::at(at(1.0, 0.0)).with(Gear::default()))?;
    sim.run(secs(1));
    for _ in 0..30 {
        sim.run(secs(0.1));
        for client in [host, guest] {
            let (_, frame) = changes(&mut sim, client).pop().unwrap();
            let gear = sim
                .client(client)
                .world()
                .entity(thing)
                .unwrap()
                .get::<Gear>();
            assert_eq!(gear.unwrap().tide, frame);
        }
    }
    Ok(())
}

#[test]
fn unreliable_event_to_a_far_entity_with_live_numbers_is_not_dropped() -> Result {
    let mut sim = start(ticking(false))?;
    let client = watcher(&mut sim, HOME)?;
    let far = sim.spawn(Blueprint::at(at(100.0, 0.0)).with(Gear::default()))?;
    sim.run(secs(2));
    for _ in 0..20 {
        sim.world()?.send(To::Viewers(far), Shot::default())?;
        sim.run(secs(0.07));
    }
    sim.run(secs(1));
    assert_eq!(received::<Shot>(&sim.client(client).events()).len(), 20);
    Ok(())
}

#[test]
fn latest_only_events_keep_coming_to_an_entity_that_keeps_changing() -> Result {
    for (link, least) in [(HOME, 90), (HOME.loss(0.2), 55)] {
        let mut sim = start(ticking(false))?;
        let client = watcher(&mut sim, link)?;
        let far = sim.spawn(Blueprint::at(at(100.0, 0.0)).with(Gear::default()))?;
        sim.run(secs(3));
        for tide in 1..=90 {
            sim.world()?.send(To::Viewers(far), Gauge { tide })?;
            sim.next_frame();
        }
        sim.run(secs(3));
        let tides = Vec::from_iter(
            received::<Gauge>(&sim.client(client).events())
                .iter()
                .map(|it| it.tide),
        );
        assert!(
            tides.len() >= least && tides.last() == Some(&90),
            "{tides:?}"
        );
        assert!(tides.is_sorted_by(|a, b| a < b));
    }
    Ok(())
}

#[test]
fn live_numbers_leave_a_placed_entity_exactly_where_it_is_and_then_fall_quiet() -> Result {
    let home = Pose::at([100.033, 0.0, 0.017])?.with_yaw(0.013)?;
    let level = Level::named("yard").place_named("mill", Blueprint::at(home).with(Gear::default()));
    let mill = level.find("mill").unwrap();
    let mut sim = start(squad::game().level(level))?;
    let client = watcher(&mut sim, HOME.loss(0.1))?;
    for heat in 1..100 {
        let engine = Some(gear::Engine { heat, is_on: true });
        sim.world()?
            .entity_mut(mill)?
            .update(|gear: &mut Gear| gear.engine = engine)?;
        sim.next_frame();
        assert_eq!(sim.seen(client, mill), Some(home));
    }
    sim.settle(secs(3))?;
    sim.run(secs(2));
    let traffic = wire::record(&mut sim, client);
    sim.run(secs(3));
    assert_eq!(
        (state_bytes(&traffic), sim.seen(client, mill)),
        (vec![], Some(home))
    );
    Ok(())
}

#[test]
fn bytes_of_live_numbers_count_under_their_type() -> Result {
    let mut sim = start(ticking(false))?;
    let clients = [watcher(&mut sim, HOME)?, watcher(&mut sim, HOME)?];
    for _ in 0..100 {
        sim.spawn(Blueprint::at(at(1.0, 0.0)).with(Gear::default()))?;
    }
    sim.run(secs(2));
    let traffic = clients.map(|client| wire::record(&mut sim, client));
    let stats = sim.measure(secs(2));
    let sent: usize = traffic.iter().flat_map(state_bytes).sum();
    let of_gear = stats.type_bytes["squad.Gear"];
    // A counter is predicted exactly: a count of one, a choice and a width of zero.
    assert!(of_gear.abs_diff(2 * 100 * 60 * 5 / 8) < 200, "{of_gear}");
    assert!(
        (of_gear + stats.pose_bytes).abs_diff(sent as u64) < 50,
        "{sent}, {stats:?}"
    );
    Ok(())
}
