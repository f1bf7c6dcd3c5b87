//! Prediction, corrections and rollback.

use crate::common::*;

fn shove(sim: &mut Sim, entity: Entity) -> Result {
    sim.world()?.entity_mut(entity)?.translate([0.0, 0.0, 1.0])
}

#[test]
fn input_moves_the_local_body_in_the_same_frame_at_any_latency() -> Result {
    for rtt in [0, 150, 600] {
        let mut sim = start(game())?;
        let client = sim.join(Link::rtt_ms(rtt))?;
        sim.run(secs(1));
        sim.drive(client, |_| walking(3, 0));
        let frame = sim.client(client).world().frame();
        sim.run_until(secs(1), |sim| sim.client(client).world().frame() > frame)?;
        assert!(
            (sim.client(client).body().unwrap().pose().position()[0] - 0.1).abs() < 1e-6,
            "at {rtt} ms"
        );
    }
    Ok(())
}

#[test]
fn lone_walker_that_keeps_turning_is_hardly_ever_rolled_back() -> Result {
    for rates in RATES {
        for (loss, allowed) in [(0.0, 0), (0.05, u64::from(rates.0) * 60 / 100 - 1)] {
            let (mut sim, client) = join_at(game(), Link::rtt_ms(150).loss(loss), rates)?;
            let before = sim.client(client).stats().rollbacks;
            sim.drive(client, turning());
            sim.run(secs(60));
            let rollbacks = sim.client(client).stats().rollbacks - before;
            assert!(rollbacks <= allowed, "{rates:?} at {loss}: {rollbacks}");
        }
    }
    Ok(())
}

#[test]
fn client_agrees_within_a_round_trip_and_two_frames_of_a_shove() -> Result {
    for (rates, speed) in RATES.into_iter().flat_map(|rates| [(rates, 0), (rates, 5)]) {
        let (mut sim, client) = join_at(game(), Link::rtt_ms(150), rates)?;
        let (body, before) = (sim.body(client), sim.client(client).stats().rollbacks);
        sim.drive(client, move |_| walking(speed, 0));
        sim.run(secs(1));
        shove(&mut sim, body)?;
        sim.run(secs(0.15 + 2.0 / f64::from(rates.0)));
        assert_eq!(
            sim.seen(client, body).unwrap().position()[2],
            1.0,
            "{rates:?}"
        );
        sim.run(secs(1));
        assert_eq!(sim.client(client).stats().rollbacks, before + 1);
    }
    Ok(())
}

#[test]
fn visible_error_of_a_correction_is_smoothed_away() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let body = sim.body(client);
    let film = sim.film(client, body);
    sim.run(secs(1));
    shove(&mut sim, body)?;
    sim.run(secs(2));
    let film = film.take();
    assert!(
        film.windows(2)
            .all(|pair| (0.0..0.1).contains(&(pair[1][2] - pair[0][2])))
    );
    assert_eq!(film.last(), Some(&[0.0, 0.0, 1.0]));
    Ok(())
}

#[test]
fn effect_raised_again_by_a_replay_is_marked() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(Link::rtt_ms(300))?;
    let (body, mut throws) = (sim.body(client), [true].into_iter());
    sim.run(secs(1));
    shove(&mut sim, body)?;
    sim.drive(client, move |_| Controls {
        throw: throws.next().is_some(),
        ..Controls::default()
    });
    sim.run(secs(1));
    let marks = sim
        .client(client)
        .events()
        .into_iter()
        .filter_map(|event| match event {
            ClientEvent::Effect { replayed, .. } => Some(replayed),
            _ => None,
        });
    assert_eq!(Vec::from_iter(marks), [false, true]);
    Ok(())
}

#[test]
fn entity_that_everyone_predicts_is_simulated_ahead_and_corrected() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let crate_ = sim.spawn(
        Blueprint::at(at(0.0, 0.0))
            .with(flying([3.0, 0.0, 0.0]))
            .prediction(Prediction::Everyone),
    )?;
    sim.run(secs(1));
    shove(&mut sim, crate_)?;
    sim.run(secs(1));
    let lead = sim.client(client).world().frame() as f32 - sim.world()?.frame() as f32;
    let ([x, _, z], truth) = (
        sim.seen(client, crate_).unwrap().position(),
        sim.truth(crate_).position(),
    );
    assert!(lead >= 2.0 && (x - truth[0] - lead * 0.1).abs() < 1e-4 && z == 1.0);

    // Once it is gone, the client stops asking about it.
    sim.world()?.despawn(crate_)?;
    sim.run(secs(1));
    sim.intercept(client, |payload| {
        assert!(!wire::text(&payload).contains("unsure"));
        vec![payload]
    });
    sim.settle(secs(1))
}

#[test]
fn resting_body_is_not_corrected_again_and_again() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    sim.hold(client, walking(5, 0), secs(1));
    sim.run(secs(1));
    assert_eq!(sim.measure(secs(3)).pose_updates, 0);
    Ok(())
}

/// Bodies gather speed, which is kept outside the world, as in a physics engine.
#[derive(Default)]
struct Momentum<const SAVES: bool>(f32);

impl<const SAVES: bool> Simulation for Momentum<SAVES> {
    type Snapshot = f32;

    fn step(&mut self, world: &mut World) -> Result {
        for (mut body, Controls { x, .. }) in world.controlled() {
            self.0 += x as f32 * 0.001;
            body.translate([self.0, 0.0, 0.0])?;
        }
        Ok(())
    }

    fn save(&self) -> f32 {
        self.0
    }

    fn restore(&mut self, speed: &f32) {
        self.0 = if SAVES { *speed } else { self.0 };
    }
}

fn accelerate(game: Game) -> Result<u64> {
    let mut sim = Sim::builder(game).check_determinism().start()?;
    let client = sim.join(HOME)?;
    let body = sim.body(client);
    sim.run(secs(1));
    let before = sim.client(client).stats().rollbacks;
    sim.drive(client, |_| walking(1, 0));
    sim.run(secs(1));
    shove(&mut sim, body)?;
    sim.run(secs(2));
    sim.run_until(secs(0), |_| true)
        .map(|()| sim.client(client).stats().rollbacks - before)
}

#[test]
fn rollback_restores_the_games_own_snapshot() -> Result {
    assert_eq!(accelerate(game().simulation(Momentum::<true>::default))?, 1);
    Ok(())
}

#[test]
fn determinism_check_names_the_entity_and_field_that_differ() -> Result {
    struct Counting(u32);
    impl Simulation for Counting {
        type Snapshot = ();

        fn step(&mut self, world: &mut World) -> Result {
            self.0 += 1;
            world.simulated().try_for_each(|mut body| {
                body.set(Health {
                    hp: 1,
                    ammo: self.0,
                })
            })
        }
    }
    let error = accelerate(game().simulation(|| Counting(0))).unwrap_err();
    // The same seed gives the same body.
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let body = sim.body(client);
    assert_says(
        error,
        &format!("is not deterministic: entity {body}: the field `play.Health.ammo` differs"),
    );
    assert_says(
        accelerate(game().simulation(Momentum::<false>::default)).unwrap_err(),
        "its pose was",
    );
    Ok(())
}

#[test]
fn rotation_alone_causes_a_rollback_beyond_its_tolerance() -> Result {
    for (degrees, rollbacks) in [(0.3f32, 0), (0.7, 1)] {
        let mut sim = start(game())?;
        let client = sim.join(HOME)?;
        let body = sim.body(client);
        sim.run(secs(1));
        let before = sim.client(client).stats().rollbacks;
        sim.world()?
            .entity_mut(body)?
            .set_pose(Pose::IDENTITY.with_yaw(degrees.to_radians())?);
        sim.run(secs(0.5));
        assert_eq!(
            sim.client(client).stats().rollbacks - before,
            rollbacks,
            "{degrees} degrees"
        );
    }
    Ok(())
}
