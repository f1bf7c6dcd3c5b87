//! A small game: bodies walk and throw, and whatever has a `Flight` flies.

use std::sync::{Arc, Mutex};

use greenroom::*;

mod generated {
    greenroom::include_schema!("play");
}
pub use generated::{play::*, schema};

pub fn game() -> Game {
    Game::new("play", "1", schema()).simulation(|| Motion)
}

/// The game, with a Mode that runs `script` in every frame.
pub fn scripted(script: impl Fn(&mut World) -> Result + Send + Sync + 'static) -> Game {
    struct Scripted<F>(Arc<F>);
    impl<F: Fn(&mut World) -> Result + 'static> Mode for Scripted<F> {
        fn on_frame(&mut self, world: &mut World) -> Result {
            (self.0)(world)
        }
    }
    let script = Arc::new(script);
    game().mode(move || Scripted(script.clone()))
}

pub fn walking(x: i32, z: i32) -> Controls {
    Controls {
        x,
        z,
        ..Controls::default()
    }
}

pub fn flying(velocity: [f32; 3]) -> Flight {
    Flight {
        velocity: Some(velocity.into()),
    }
}

pub struct Motion;

impl Simulation for Motion {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        let dt = world.dt();
        for mut entity in world.simulated() {
            if let Some(Flight {
                velocity: Some(velocity),
            }) = entity.get()
            {
                entity.translate(<[f32; 3]>::from(velocity).map(|axis| axis * dt))?;
            }
        }
        for (player, body, controls) in world.inputs::<Controls>() {
            let mut body = world.entity_mut(body)?;
            body.translate([controls.x as f32 * dt, 0.0, controls.z as f32 * dt])?;
            let pose = body.pose();
            if controls.throw {
                world.spawn(
                    Blueprint::at(pose)
                        .with(flying([0.0, 1.0, 0.0]))
                        .predicted_by(player),
                )?;
                world.raise(Spark::default())?;
            }
        }
        Ok(())
    }
}

/// What a Mode was told.
#[derive(Clone, Default)]
pub struct Heard {
    pub messages: Arc<Mutex<Vec<Message>>>,
    pub faults: Arc<Mutex<Vec<String>>>,
}

impl Heard {
    /// The numbers of the chats, in the order in which they came.
    pub fn chats(&self) -> Vec<u32> {
        self.messages
            .lock()
            .unwrap()
            .iter()
            .filter_map(Message::get::<Chat>)
            .map(|chat| chat.number)
            .collect()
    }
}

impl Mode for Heard {
    fn on_message(&mut self, _: &mut World, _: &Soul, message: &Message) -> Result {
        self.messages.lock().unwrap().push(message.clone());
        Ok(())
    }

    fn on_fault(&mut self, _: &mut World, player: Owner, fault: &Error) -> Result {
        self.faults
            .lock()
            .unwrap()
            .push(format!("{player}: {fault}"));
        Ok(())
    }

    /// There is a wall at X = 50.
    fn allow_move(&mut self, _: &World, _: Entity, pose: Pose) -> bool {
        pose.position()[0] < 50.0
    }
}

/// The game, with a Mode that listens.
pub fn listening() -> (Game, Heard) {
    let heard = Heard::default();
    let mode = heard.clone();
    (game().mode(move || mode.clone()), heard)
}

/// One run of one frame, with the input that it had.
pub struct Step {
    pub on_server: bool,
    pub frame: u64,
    pub controls: Controls,
}

/// The game, noting each player's input in each frame that is not a replay.
pub fn recording() -> (Game, Arc<Mutex<Vec<Step>>>) {
    struct Recorder(Arc<Mutex<Vec<Step>>>);
    impl Simulation for Recorder {
        type Snapshot = ();

        fn step(&mut self, world: &mut World) -> Result {
            for (.., controls) in world.inputs().into_iter().filter(|_| !world.is_replay()) {
                self.0.lock().unwrap().push(Step {
                    on_server: world.is_authority(),
                    frame: world.frame(),
                    controls,
                });
            }
            Motion.step(world)
        }
    }
    let steps = Arc::<Mutex<_>>::default();
    let log = Arc::clone(&steps);
    (game().simulation(move || Recorder(log.clone())), steps)
}

/// Adds the levels `lobby`, `caves` and `annex`, each with a `door` at X = 1 that has 10 hp.
pub fn with_levels(game: Game) -> Game {
    let door = Blueprint::at(super::at(1.0, 0.0)).with(Health { hp: 10, ammo: 0 });
    ["lobby", "caves", "annex"]
        .into_iter()
        .fold(game, |game, name| {
            game.level(Level::named(name).place_named("door", door.clone()))
        })
}

pub fn door(level: &str) -> Entity {
    Level::named(level)
        .place_named("door", Pose::IDENTITY)
        .find("door")
        .unwrap()
}

/// Lets nobody in by itself.
pub struct Doorman;

impl Mode for Doorman {
    fn on_player_loaded(&mut self, _: &mut World, _: &Soul) -> Result<Approval> {
        Ok(Approval::Later)
    }
}
