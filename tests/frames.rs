//! The order of a frame's steps, as the game's hooks see it.

use std::sync::mpsc::{self, Sender};

use crate::common::{wire, *};

/// Runs one closure in one hook, and the usual motion in the step.
struct Hooked<F>(&'static str, F);

impl<F: Fn(&mut World) -> Result + 'static> Hooked<F> {
    fn run(&self, hook: &str, world: &mut World) -> Result {
        if hook == self.0 {
            self.1(world)
        } else {
            Ok(())
        }
    }
}

impl<F: Fn(&mut World) -> Result + 'static> Simulation for Hooked<F> {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        Motion.step(world)
    }

    fn begin_server_frame(&mut self, world: &mut World) -> Result {
        self.run("begin_server_frame", world)
    }

    fn end_server_frame(&mut self, world: &mut World) -> Result {
        self.run("end_server_frame", world)
    }

    fn begin_client_frame(&mut self, world: &mut World) -> Result {
        self.run("begin_client_frame", world)
    }
}

fn hooked<T: Send + 'static>(
    hook: &'static str,
    call: fn(&mut World, &Sender<T>) -> Result,
) -> (Game, mpsc::Receiver<T>) {
    let (sender, notes) = mpsc::channel();
    let game = game().simulation(move || {
        let sender = sender.clone();
        Hooked(hook, move |world: &mut World| call(world, &sender))
    });
    (game, notes)
}

#[test]
fn frames_input_is_visible_in_begin_server_frame() -> Result {
    let (game, notes) = hooked("begin_server_frame", |world, notes| {
        if world.souls().any(|soul| soul.input::<Controls>().throw) {
            notes.send(world.len()).unwrap();
        }
        Ok(())
    });
    let mut sim = start(game)?;
    let client = sim.join(HOME)?;
    sim.run(secs(1));
    sim.tap(
        client,
        Controls {
            throw: true,
            ..Controls::default()
        },
    )?;
    sim.run(secs(1));
    // It is seen once, and before the step has thrown anything.
    assert_eq!(
        (Vec::from_iter(notes.try_iter()), sim.world()?.len()),
        (vec![1], 2)
    );
    Ok(())
}

#[test]
fn write_in_end_server_frame_leaves_in_that_frame() -> Result {
    let (game, _) = hooked::<()>("end_server_frame", |world, _| match world.frame() {
        100 => world
            .spawn(Blueprint::at(at(1.0, 1.0)).with(Bag {
                blob: b"late".into(),
                ..Bag::default()
            }))
            .map(drop),
        _ => Ok(()),
    });
    let mut sim = start(game)?;
    let client = sim.join(HOME)?;
    let received = wire::record(&mut sim, client);
    sim.run(secs(4));
    let received = received.lock().unwrap();
    let first = received
        .iter()
        .find(|payload| wire::count(std::slice::from_ref(payload), "late") == 1)
        .unwrap();
    assert_says(wire::text(first), "frame:100,");
    Ok(())
}

#[test]
fn proxies_are_placed_before_begin_client_frame() -> Result {
    let (game, notes) = hooked("begin_client_frame", |world, notes| {
        for (entity, _) in world.with::<Flight>() {
            notes.send(entity.pose()).unwrap();
        }
        Ok(())
    });
    let mut sim = start(game)?;
    let client = sim.join(HOME)?;
    let mover = sim.spawn(Blueprint::at(at(0.0, 5.0)).with(flying([5.0, 0.0, 0.0])))?;
    sim.run(secs(1));
    let mut compared = 0;
    notes.try_iter().count();
    for _ in 0..200 {
        sim.run(secs(0.005));
        // The hook has seen what this update went on to show, and not what the one before did.
        if let Some(in_hook) = notes.try_iter().last() {
            assert_eq!(Some(in_hook), sim.seen(client, mover));
            compared += 1;
        }
    }
    assert!(compared >= 29);
    Ok(())
}
