//! Fields with a `(greenroom.interpolate)`, as a player sees them.

use std::f32::consts::{PI, TAU};

use crate::common::{
    squad::{Stance, stepping},
    *,
};

/// Each field moves at one unit a second, but for the heading at 100 and the head at half a radian.
fn stance_at(time: f32) -> Stance {
    Stance {
        lean: time,
        yaw: (time + PI).rem_euclid(TAU) - PI,
        phase: time.fract(),
        heading: (35_000.0 + 10_000.0 * time) as u32 % 36_000,
        gaze: Some([1.0, time, -time].into()),
        head: Some([0.0, (time / 4.0).sin(), 0.0, (time / 4.0).cos()].into()),
        clip: time as u32,
    }
}

/// Whatever has a `Stance` follows the clock, and walks at 1 m/s if it is off the ground.
fn posing() -> Game {
    squad::with_levels(stepping(|world| {
        let time = world.frame() as f32 * world.dt();
        for mut entity in world.simulated_with::<Stance>() {
            entity.set(stance_at(time))?;
            if let [x, 1.0, _] = entity.pose().position() {
                entity.set_pose(Pose::at([x, 1.0, time])?);
            }
        }
        Ok(())
    }))
}

struct Picture {
    drawn: Stance,
    z: f32,
}

const STEP: f32 = 0.008;

fn film(sim: &mut Sim, client: SimClient, entity: Entity) -> Vec<Picture> {
    let film = Log::default();
    let reel = film.clone();
    sim.render(client, || secs(STEP));
    sim.run(secs(3));
    sim.drive(client, move |client| {
        let entity = client.world().entity(entity).unwrap();
        let (drawn, stepped) = (
            entity.drawn::<Stance>().unwrap(),
            entity.get_ref::<Stance>().unwrap(),
        );
        assert_eq!(drawn.clip, stepped.clip);
        let any = entity.drawn_any(MessageType::of::<Stance>()).unwrap();
        assert_eq!(any.bytes(), AnyMessage::of(&drawn).bytes());
        let z = entity.drawn_pose().position()[2];
        reel.borrow_mut().push(Picture { drawn, z });
    });
    sim.run(secs(8));
    sim.drive(client, |_| ());
    film.take()
}

/// The share of the steps that are on pace. None may go backwards, and all fields keep together.
#[track_caller]
fn on_pace(film: &[Picture]) -> f32 {
    for Picture { drawn, .. } in film {
        let truth = stance_at(drawn.lean);
        let off = |a: f32, b: f32, period: f32| {
            (a - b).rem_euclid(period).min((b - a).rem_euclid(period))
        };
        let head = |stance: &Stance| Pose::new([0.0; 3], stance.head.unwrap()).unwrap();
        let is_together = off(drawn.yaw, truth.yaw, TAU) < 0.003
            && off(drawn.phase, truth.phase, 1.0) < 0.003
            && (0.0..=1.0).contains(&drawn.phase)
            && off(drawn.heading as f32, truth.heading as f32, 36_000.0) < 30.0
            && drawn.heading < 36_000
            && (drawn.gaze.unwrap().y - drawn.lean).abs() < 0.003
            && head(drawn).angle(head(&truth)) < 0.003;
        assert!(is_together, "{drawn:?} is not {truth:?}");
    }
    let paces = Vec::from_iter(
        film.windows(2)
            .map(|pair| (pair[1].drawn.lean - pair[0].drawn.lean) / STEP),
    );
    assert!(paces.len() > 900 && paces.iter().all(|&pace| pace > -0.01));
    paces
        .iter()
        .filter(|pace| (0.7..=1.3).contains(*pace))
        .count() as f32
        / paces.len() as f32
}

fn poser(x: f32, y: f32) -> Blueprint {
    Blueprint::at(Pose::at([x, y, 0.0]).unwrap()).with(stance_at(0.0))
}

#[test]
fn proxy_in_any_tier_moves_its_fields_steadily_and_in_step_with_its_pose() -> Result {
    for (x, y) in [
        (5.0, 0.0),
        (5.0, 1.0),
        (50.0, 0.0),
        (50.0, 1.0),
        (100.0, 0.0),
        (100.0, 1.0),
    ] {
        let mut sim = start(posing())?;
        let client = sim.join_with(HOME.jitter_ms(10), sim.client_builder().spectator())?;
        let entity = sim.spawn(poser(x, y))?;
        let film = film(&mut sim, client, entity);
        let share = on_pace(&film);
        assert!(share > 0.99, "{share} at {x}, {y}");
        // A Far pose is rounded to 10 cm.
        let most = if x > 80.0 { 0.06 } else { 0.012 };
        assert!(
            y == 0.0 || film.iter().all(|it| (it.z - it.drawn.lean).abs() < most),
            "at {x}"
        );
    }
    Ok(())
}

#[test]
fn loss_delays_a_field_and_never_takes_it_backwards() -> Result {
    for x in [5.0, 50.0] {
        let mut sim = start(posing())?;
        let client = sim.join_with(
            HOME.jitter_ms(10).loss(0.05),
            sim.client_builder().spectator(),
        )?;
        let entity = sim.spawn(poser(x, 1.0))?;
        let share = on_pace(&film(&mut sim, client, entity));
        println!("at {x} m, {share} of the steps are on pace");
        assert!(share > 0.96, "{share} at {x}");
    }
    Ok(())
}

#[test]
fn predicted_entity_moves_its_fields_between_frames() -> Result {
    let mut sim = start(posing())?;
    let client = sim.join(HOME.loss(0.05))?;
    let owner = sim.player(client);
    let entity = sim.spawn(poser(5.0, 1.0).owned_by(owner))?;
    let film = film(&mut sim, client, entity);
    assert!(on_pace(&film) > 0.99);
    assert!(film.iter().all(|it| (it.z - it.drawn.lean).abs() < 0.002));
    Ok(())
}

#[test]
fn host_its_guest_and_a_standalone_player_move_fields_too() -> Result {
    let mut sim = start(posing())?;
    let (host, guest) = host_and_guest(&mut sim, HOME)?;
    let alone = sim.add_client(Link::default(), sim.client_builder())?;
    sim.client(alone).open_level("lobby")?;
    sim.run(secs(1));
    let hosted = sim.client(host).world_mut().spawn(poser(5.0, 1.0))?;
    let own = sim.client(alone).world_mut().spawn(poser(5.0, 1.0))?;
    for (client, entity) in [(host, hosted), (guest, hosted), (alone, own)] {
        let film = film(&mut sim, client, entity);
        assert!(on_pace(&film) > 0.99, "{client:?}");
        assert!(film.iter().all(|it| (it.z - it.drawn.lean).abs() < 0.012));
    }
    Ok(())
}

#[test]
fn single_change_takes_one_send_and_not_the_whole_rest_before_it() -> Result {
    let mut sim = start(squad::game())?;
    let client = sim.join(HOME)?;
    let entity = sim.spawn(poser(100.0, 0.0))?;
    sim.render(client, || secs(0.004));
    sim.run(secs(3));
    sim.world()?
        .entity_mut(entity)?
        .update(|stance: &mut Stance| stance.lean = 1.0)?;
    let mut leans = Vec::new();
    for _ in 0..100 {
        sim.run(secs(0.004));
        leans.push(
            sim.client(client)
                .world()
                .entity(entity)
                .unwrap()
                .drawn::<Stance>()
                .unwrap()
                .lean,
        );
    }
    let on_the_way = leans
        .iter()
        .filter(|&&lean| 0.0 < lean && lean < 1.0)
        .count();
    assert!(
        leans.is_sorted() && leans[99] == 1.0 && (6..=9).contains(&on_the_way),
        "{leans:?}"
    );
    Ok(())
}

#[test]
fn field_keeps_its_pace_when_its_proxy_changes_to_a_finer_tier() -> Result {
    for tier in [Tier::Mid, Tier::Near] {
        let mut sim = start(posing())?;
        let client = sim.join_with(HOME, sim.client_builder().spectator())?;
        let entity = sim.spawn(poser(100.0, 1.0))?;
        sim.render(client, || secs(STEP));
        sim.run(secs(3));
        sim.world()?
            .entity_mut(entity)?
            .set_interest(Whom::Everyone, Interest::default().tier(tier))?;
        let mut last = None;
        for _ in 0..400 {
            sim.run(secs(STEP));
            let entity = sim.client(client).world().entity(entity).unwrap();
            let lean = entity.drawn::<Stance>().unwrap().lean;
            let pace = (lean - last.unwrap_or(lean - STEP)) / STEP;
            assert!((0.7..1.5).contains(&pace), "{pace} on the way to {tier:?}");
            assert!((lean - entity.drawn_pose().position()[2]).abs() < 0.07);
            last = Some(lean);
        }
    }
    Ok(())
}

#[test]
fn fields_jump_with_a_teleport_in_every_role() -> Result {
    // Once a second, it teleports 10 m along Z and its lean rises by 100.
    let game = squad::with_levels(stepping(|world| {
        let (frame, laps) = (world.frame(), (world.frame() / 30) as f32);
        for mut entity in world.simulated_with::<Stance>() {
            let along = (frame % 30) as f32 / 30.0;
            let pose = Pose::at([
                entity.pose().position()[0],
                0.0,
                10.0 * (laps % 2.0) + along,
            ])?;
            match frame % 30 {
                0 => entity.teleport(pose),
                _ => entity.set_pose(pose),
            }
            entity.update(|stance: &mut Stance| stance.lean = 100.0 * (laps % 2.0) + along)?;
        }
        Ok(())
    }));
    let mut sim = start(game)?;
    let (client, alone) = (
        sim.join(HOME)?,
        sim.add_client(Link::default(), sim.client_builder())?,
    );
    sim.client(alone).open_level("lobby")?;
    sim.run(secs(1));
    let (owner, body) = (sim.player(client), sim.body(client));
    sim.world()?.entity_mut(body)?.teleport(Pose::IDENTITY);
    let mut cases = vec![(alone, sim.client(alone).world_mut().spawn(poser(5.0, 0.0))?)];
    for blueprint in [
        poser(5.0, 0.0),
        poser(100.0, 0.0),
        poser(5.0, 0.0).owned_by(owner),
    ] {
        cases.push((client, sim.spawn(blueprint)?));
    }
    sim.render(client, || secs(STEP));
    sim.render(alone, || secs(STEP));
    sim.run(secs(3));
    let mut apart = [0; 4];
    for _ in 0..500 {
        sim.run(secs(STEP));
        for (&(client, entity), apart) in cases.iter().zip(&mut apart) {
            let entity = sim.client(client).world().entity(entity).unwrap();
            let (lean, z) = (
                entity.drawn::<Stance>().unwrap().lean,
                entity.drawn_pose().position()[2],
            );
            assert!(lean % 100.0 < 1.1, "{lean} is on the way");
            *apart += usize::from((lean > 50.0) != (z > 5.0));
        }
    }
    assert!(apart.iter().all(|&pictures| pictures <= 4), "{apart:?}");
    Ok(())
}
