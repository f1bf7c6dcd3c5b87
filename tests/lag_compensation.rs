//! Shots are judged against what the shooter saw.

use std::sync::mpsc;

use prost_reflect::Value;

use crate::common::{wire, *};

/// A target circles at 5 m/s, `distance` away. For each shot, the server reports how far its aim was from the target
/// as the shooter saw it, and for each frame how far that is from the present target.
fn range(distance: f32) -> (Game, mpsc::Receiver<(Option<f32>, f32)>) {
    let (report, reports) = mpsc::channel();
    let game = scripted(move |world| {
        let angle = world.frame() as f32 * world.dt();
        let pose = at(distance + 5.0 * angle.cos(), 5.0 * angle.sin());
        let found = world.entities().find(|entity| entity.has::<Health>()).map(EntityData::id);
        let target = found.map_or_else(|| world.spawn(Blueprint::at(pose).with(Health::default())), Ok)?;
        world.entity_mut(target)?.set_pose(pose);
        for (player, _, Controls { aim, .. }) in world.inputs() {
            let seen = world.pose_seen_by(player, target).unwrap();
            report.send((aim.map(|aim| Pose::at(aim).unwrap().distance(seen)), seen.distance(pose))).unwrap();
        }
        Ok(())
    });
    (game, reports)
}

#[test]
fn shots_at_the_drawn_centre_hit_on_the_server_in_every_tier() -> Result {
    for (distance, radius) in [(15.0, 0.05), (50.0, 0.5), (100.0, 0.5)] {
        let mut misses = Vec::new();
        for rates in RATES {
            let (game, reports) = range(distance);
            let (mut sim, client) = join_at(game, Link::rtt_ms(150).loss(0.05), rates)?;
            let mut last_shot = 0.0;
            sim.drive(client, move |client| {
                let target = client.world().entities().find(|entity| entity.has::<Health>()).unwrap();
                let is_due = client.stats().input_time > last_shot + 3.0;
                last_shot = if is_due { client.stats().input_time } else { last_shot };
                Controls { aim: is_due.then(|| target.drawn_pose().position().into()), ..Controls::default() }
            });
            sim.run(secs(60));
            misses.extend(reports.try_iter().filter_map(|(miss, _)| miss));
        }
        let hits = misses.iter().filter(|&&miss| miss <= radius).count();
        println!("at {distance} m, {hits} of {} shots hit", misses.len());
        assert!(misses.len() > 3_000 && hits * 100 >= misses.len() * 99);
    }
    Ok(())
}

#[test]
fn client_that_claims_an_old_view_time_gains_next_to_nothing() -> Result {
    let (game, reports) = range(15.0);
    let (mut sim, client) = join_at(game, Link::rtt_ms(150), RATES[0])?;
    let rewound = |sim: &mut Sim| {
        sim.run(secs(2));
        reports.try_iter().last().unwrap().1 / 5.0
    };
    let honest = rewound(&mut sim);
    sim.intercept(client, |payload| {
        // Five frames with no input, each with a view that is 128 frames old.
        let bits: u64 = 1 << 13 | 2 << 14 | 0b001_001_001_001 << 29;
        let frames = Value::Bytes(bits.to_le_bytes()[..6].to_vec().into());
        vec![wire::edit_input(&payload, |input| input.set_field_by_name("frames", frames)).unwrap_or(payload)]
    });
    let claimed = rewound(&mut sim);
    assert!(
        (0.2..0.35).contains(&honest) && (honest + 0.01..honest + 0.15).contains(&claimed),
        "{honest} s, then {claimed} s"
    );
    Ok(())
}

#[test]
fn target_is_seen_as_drawn_while_it_turns_and_crosses_the_tiers() -> Result {
    let (report, reports) = mpsc::channel();
    let game = scripted(move |world| {
        let time = world.frame() as f32 * world.dt();
        // It turns for one second in two, and swings between 10 and 110 m.
        let yaw = (time / 2.0).floor() + (time % 2.0).min(1.0);
        let pose = at(60.0 - 50.0 * (time / 6.0).cos(), 0.0).with_yaw(yaw)?;
        let found = world.entities().find(|entity| entity.has::<Health>()).map(EntityData::id);
        let target = found.map_or_else(|| world.spawn(Blueprint::at(pose).with(Health::default())), Ok)?;
        world.entity_mut(target)?.set_pose(pose);
        for (player, _, Controls { aim, .. }) in world.inputs() {
            let Some([x, yaw, _]) = aim.map(<[f32; 3]>::from) else { continue };
            let (seen, drawn) = (world.pose_seen_by(player, target).unwrap(), at(x, 0.0).with_yaw(yaw)?);
            report.send((seen.distance(drawn), seen.angle(drawn).to_degrees())).unwrap();
        }
        Ok(())
    });
    let (mut sim, client) = join_at(game, Link::rtt_ms(150), RATES[0])?;
    let mut last_shot = 0.0;
    sim.drive(client, move |client| {
        let drawn = client.world().entities().find(|entity| entity.has::<Health>()).unwrap().drawn_pose();
        let is_due = client.stats().input_time > last_shot + 3.0;
        last_shot = if is_due { client.stats().input_time } else { last_shot };
        Controls { aim: is_due.then(|| [drawn.position()[0], drawn.yaw(), 0.0].into()), ..Controls::default() }
    });
    sim.run(secs(80));
    let errors: Vec<_> = reports.try_iter().collect();
    let close = errors.iter().filter(|&&(metres, degrees)| metres < 0.5 && degrees < 4.0).count();
    assert!(errors.len() > 500 && close * 100 >= errors.len() * 99, "{close} of {}", errors.len());
    Ok(())
}
