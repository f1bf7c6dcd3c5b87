//! A simulation that is lent to each update, and borrows an engine's state.

use std::{cell::RefCell, rc::Rc};

use crate::common::*;

/// What an engine owns. Its odometer is part of the simulation, so a rollback must restore it.
#[derive(Default)]
struct Engine {
    odometer: u64,
    /// The odometer less the frame, at each step.
    offsets: Vec<i64>,
    replays: usize,
    levels: Vec<String>,
}

struct Borrowed<'a>(&'a mut Engine);

impl LentSimulation for Borrowed<'_> {
    type Snapshot = u64;

    fn run(&mut self, hook: Hook<'_>, world: &mut World) -> Result {
        let engine = &mut *self.0;
        match hook {
            Hook::LevelLoaded(level) => engine.levels.push(format!("+{}", level.name())),
            Hook::LevelUnloaded(level) => engine.levels.push(format!("-{}", level.name())),
            Hook::Step => {
                assert!(
                    !engine.levels.is_empty(),
                    "it hears of a level before it steps in it"
                );
                engine.odometer += 1;
                engine
                    .offsets
                    .push(engine.odometer as i64 - world.frame() as i64);
                engine.replays += usize::from(world.is_replay());
                return Motion.step(world);
            }
            _ => {}
        }
        Ok(())
    }

    fn save(&self) -> u64 {
        self.0.odometer
    }

    fn restore(&mut self, snapshot: &u64) {
        self.0.odometer = *snapshot;
    }
}

/// The game with no simulation of its own.
fn bare() -> Game {
    with_levels(Game::new("play", "1", schema()))
}

/// Has a client walk, by the rules of an engine of its own.
fn lend(sim: &mut Sim, client: SimClient) -> Rc<RefCell<Engine>> {
    let engine = Rc::<RefCell<Engine>>::default();
    let lent = engine.clone();
    sim.drive_updates(client, move |client| {
        client.update_with(
            &AnyMessage::of(&walking(3, 0)),
            &mut Borrowed(&mut lent.borrow_mut()),
        )
    });
    engine
}

#[test]
fn client_predicts_and_rolls_back_with_a_lent_simulation_against_a_hosted_world() -> Result {
    let mut sim = Sim::builder(bare())
        .server(ServerBuilder::no_world)
        .start()?;
    let mut hosted = sim.server().host_world("lobby", (), ())?;
    let client = sim.dial(POOR, sim.client_builder())?;
    let engine = lend(&mut sim, client);
    let mut server_engine = Engine::default();
    let mut run = |sim: &mut Sim, hosted: &mut HostedWorld, seconds: u32| -> Result {
        for _ in 0..seconds * 100 {
            hosted.update_with(&mut Borrowed(&mut server_engine))?;
            sim.run_for(secs(0.01))?;
        }
        Ok(())
    };

    run(&mut sim, &mut hosted, 6)?;
    let body = sim.body(client);
    hosted.world_mut().entity_mut(body)?.teleport(at(0.0, 20.0));
    run(&mut sim, &mut hosted, 2)?;
    let [x, _, z] = sim.seen(client, body).unwrap().position();
    assert!(
        z == 20.0 && x > hosted.world().entity(body).unwrap().pose().position()[0] && x < 8.0,
        "{x}, {z}"
    );
    {
        let engine = engine.borrow();
        assert!(engine.replays > 0);
        assert!(
            engine
                .offsets
                .iter()
                .all(|offset| *offset == engine.offsets[0]),
            "a replay starts from its snapshot"
        );
    }

    hosted.world_mut().load_additive("annex")?;
    run(&mut sim, &mut hosted, 3)?;
    hosted.world_mut().travel("lobby")?;
    run(&mut sim, &mut hosted, 4)?;
    let story = ["+lobby", "+annex", "-annex", "-lobby", "+lobby"];
    assert_eq!(engine.borrow().levels, story);
    assert_eq!(server_engine.levels, story);

    let steps = server_engine.odometer;
    hosted.step_with(&mut Borrowed(&mut server_engine))?;
    assert_eq!(server_engine.odometer, steps + 1);
    Ok(())
}

#[test]
fn lent_simulation_runs_standalone_on_a_host_and_after_the_server_is_lost() -> Result {
    let mut sim = start(bare())?;
    let (host, guest) = host_and_guest(&mut sim, HOME)?;
    let (hosts_engine, guests_engine) = (lend(&mut sim, host), lend(&mut sim, guest));
    let walks = |sim: &mut Sim, client| -> Result {
        let before = sim.client(client).body().unwrap().pose();
        sim.run_for(secs(2))?;
        assert!((sim.client(client).body().unwrap().pose().distance(before) - 6.0).abs() < 0.3);
        Ok(())
    };
    walks(&mut sim, host)?;
    walks(&mut sim, guest)?;

    sim.client(host).open_level("caves")?;
    sim.run_for(secs(2))?;
    for client in [host, guest] {
        assert_eq!(sim.client(client).net_mode(), NetMode::Standalone);
        walks(&mut sim, client)?;
    }
    assert_eq!(hosts_engine.borrow().levels, ["+lobby", "-lobby", "+caves"]);
    assert_eq!(guests_engine.borrow().levels, ["+lobby"]);
    Ok(())
}

#[test]
fn panic_in_a_lent_simulation_ends_the_session_and_no_more() -> Result {
    struct Faulty;
    impl LentSimulation for Faulty {
        type Snapshot = ();

        fn run(&mut self, _: Hook<'_>, _: &mut World) -> Result {
            panic!("a bug")
        }
    }
    let mut core = ClientCore::builder(bare()).build_core([0; 32])?;
    core.open_level("lobby")?;
    assert_says(
        core.update_with(secs(1), &AnyMessage::of(&()), &mut Faulty)
            .unwrap_err(),
        "a bug",
    );
    assert_eq!(ending(core.events()).unwrap().cause(), Cause::Panic);

    let mut engine = Engine::default();
    core.open_level("caves")?;
    for now in 2..4 {
        core.update_with(secs(now), &AnyMessage::of(&()), &mut Borrowed(&mut engine))?;
    }
    assert!(core.is_playing() && engine.odometer > 0);
    Ok(())
}

/// Keeps something of each level in its snapshot, as a physics engine keeps colliders.
#[derive(Default)]
struct Colliders(Vec<String>);

impl Colliders {
    fn hear(&mut self, hook: Hook<'_>, world: &mut World) -> Result {
        match hook {
            Hook::LevelLoaded(level) => self.0.push(level.name().into()),
            Hook::LevelUnloaded(level) => self.0.retain(|name| name != level.name()),
            Hook::Step => assert_eq!(self.0, levels(world)),
            _ => {}
        }
        Ok(())
    }
}

impl Simulation for Colliders {
    type Snapshot = Vec<String>;

    fn step(&mut self, world: &mut World) -> Result {
        self.hear(Hook::Step, world)
    }

    fn on_level_loaded(&mut self, world: &mut World, level: &Level) -> Result {
        self.hear(Hook::LevelLoaded(level), world)
    }

    fn on_level_unloaded(&mut self, world: &mut World, level: &Level) -> Result {
        self.hear(Hook::LevelUnloaded(level), world)
    }

    fn save(&self) -> Vec<String> {
        self.0.clone()
    }

    fn restore(&mut self, snapshot: &Vec<String>) {
        self.0.clone_from(snapshot);
    }
}

impl LentSimulation for Colliders {
    type Snapshot = Vec<String>;

    fn run(&mut self, hook: Hook<'_>, world: &mut World) -> Result {
        self.hear(hook, world)
    }

    fn save(&self) -> Vec<String> {
        self.0.clone()
    }

    fn restore(&mut self, snapshot: &Vec<String>) {
        self.0.clone_from(snapshot);
    }
}

#[test]
fn rollback_does_not_undo_what_a_level_did_to_a_simulation() -> Result {
    for is_lent in [false, true] {
        let mut sim = start(if is_lent {
            bare()
        } else {
            bare().simulation(Colliders::default)
        })?;
        let client = sim.join(HOME)?;
        if is_lent {
            let mut colliders = Colliders::default();
            sim.drive_updates(client, move |client| {
                client.update_with(&AnyMessage::of(&()), &mut colliders)
            });
        }
        let body = sim.body(client);
        // The server shoves the body in every frame, so each update rolls back.
        for frame in 0..90 {
            match frame {
                30 => sim.world()?.load_additive("annex")?,
                60 => sim.world()?.unload("annex")?,
                _ => {}
            }
            sim.world()?.entity_mut(body)?.translate([0.5, 0.0, 0.0])?;
            sim.run_for(secs(1.0 / 30.0))?;
        }
        assert!(sim.client(client).stats().rollbacks > 60);
    }
    Ok(())
}
