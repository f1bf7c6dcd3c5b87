//! Components and queries as a shooter saw them.

use std::sync::{Arc, Mutex};

use crate::common::raid::{LINKS, Shot, Stance, Steer, game};
use crate::common::*;

/// How the server's rewind compared with what the shooter saw, in one shot.
struct Verdict {
    same_posture: bool,
    /// Whether the present posture would have been right too.
    same_as_present: bool,
    lean_error: f32,
    /// Whether a ray through the drawn head, and a sphere around it, found the head.
    found: bool,
    /// How far behind the clock the shooter's view was.
    behind: Duration,
}

/// A target circles at 5 m/s with a head on top, leans, and changes its posture every second.
#[derive(Clone)]
struct Range {
    distance: f32,
    verdicts: Arc<Mutex<Vec<Verdict>>>,
}

impl Mode for Range {
    fn on_level_loaded(&mut self, world: &mut World, _: &Level) -> Result {
        let target = world.spawn(Blueprint::at(Pose::IDENTITY).with(Stance::default()))?;
        world.spawn(Blueprint::at(Pose::at([0.0, 1.7, 0.2])?).child_of(target))?;
        Ok(())
    }

    fn on_frame(&mut self, world: &mut World) -> Result {
        let target = world.with::<Stance>().next().unwrap().0.id();
        let head = world.children(target).next().unwrap().id();
        let angle = world.frame() as f32 * world.dt();
        let present = Stance {
            posture: (world.frame() / 30 % 3) as u32,
            lean: angle.sin(),
        };
        let mut entity = world.entity_mut(target)?;
        entity.set_pose(at(self.distance + 5.0 * angle.cos(), 5.0 * angle.sin()).with_yaw(angle)?);
        entity.set(present)?;

        for (player, _, Steer { shot, .. }) in world.inputs() {
            let Some(shot) = shot else { continue };
            let seen: Stance = world.get_seen_by(player, target).unwrap();
            let aim: [f32; 3] = shot.at.unwrap().into();
            let mut ray = world.along_ray_seen_by(player, [0.0; 3], aim.map(|it| 2.0 * it), 0.3);
            let mut sphere = world.within_seen_by(player, aim, 0.3);
            self.verdicts.lock().unwrap().push(Verdict {
                same_posture: seen.posture == shot.posture,
                same_as_present: present.posture == shot.posture,
                lean_error: (seen.lean - shot.lean).abs(),
                found: ray.any(|it| it.0.id() == head) && sphere.any(|it| it.0.id() == head),
                behind: world.clock() - world.time_seen_by(player).unwrap(),
            });
        }
        Ok(())
    }
}

fn range(distance: f32) -> (Game, Range) {
    let range = Range {
        distance,
        verdicts: Arc::default(),
    };
    let mode = range.clone();
    (game().mode(move || mode.clone()), range)
}

/// Fires in every seventh picture, and says what it drew.
fn open_fire(sim: &mut Sim, client: SimClient) {
    let mut pictures = 0;
    sim.render(client, || secs(0.0157));
    sim.drive(client, move |client| {
        pictures += 1;
        let world = client.world();
        let target = world.with::<Stance>().next().filter(|_| pictures % 7 == 0);
        let shot = target.map(|(target, _)| {
            let Stance { posture, lean } = target.drawn().unwrap();
            let head = world.children(target.id()).next().unwrap().drawn_pose();
            let at = Some(head.position().into());
            Shot { posture, lean, at }
        });
        Steer {
            shot,
            ..Steer::default()
        }
    });
}

fn share(verdicts: &[Verdict], is_good: impl Fn(&Verdict) -> bool) -> f64 {
    verdicts.iter().filter(|it| is_good(it)).count() as f64 / verdicts.len() as f64
}

#[test]
fn rewound_stance_and_head_are_those_that_the_shooter_saw() -> Result {
    for (link, distance) in LINKS.into_iter().flat_map(|it| [(it, 15.0), (it, 55.0)]) {
        let (game, range) = range(distance);
        let mut sim = Sim::builder(game).check_picture().start()?;
        let client = sim.join(link)?;
        sim.run_for(secs(3))?;
        open_fire(&mut sim, client);
        sim.run_for(secs(150))?;

        let verdicts = range.verdicts.lock().unwrap();
        let posture = share(&verdicts, |it| it.same_posture);
        let present = share(&verdicts, |it| it.same_as_present);
        let lean = share(&verdicts, |it| it.lean_error < 0.03);
        let found = share(&verdicts, |it| it.found);
        println!("{distance} m: posture {posture} (present {present}), lean {lean}, head {found}");
        assert!(verdicts.len() > 1_200 && present < 0.8);
        assert!(posture >= 0.99 && lean >= 0.98 && found >= 0.99);
        let is_plausible = |it: &Verdict| (secs(0.1)..secs(0.6)).contains(&it.behind);
        assert!(share(&verdicts, is_plausible) > 0.99);
    }
    Ok(())
}

#[test]
fn host_is_judged_by_its_own_picture() -> Result {
    let (game, range) = range(15.0);
    let mut sim = start(game)?;
    let (host, _) = host_and_guest(&mut sim, HOME)?;
    open_fire(&mut sim, host);
    sim.run_for(secs(30))?;
    let verdicts = range.verdicts.lock().unwrap();
    let right = share(&verdicts, |it| it.same_posture && it.found);
    assert!(verdicts.len() > 200 && right >= 0.99, "{right}");
    Ok(())
}
