//! A game with vehicles, hitboxes and a shop.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use greenroom::*;

mod generated {
    greenroom::include_schema!("raid");
}
pub use generated::{raid::*, schema};

/// The links on which each target must hold.
pub const LINKS: [Link; 2] = [Link::rtt_ms(80).loss(0.02), super::POOR];
/// The number of an order that the shop refuses, and of one at which it fails.
pub const SOLD_OUT: u32 = 1_000_001;
pub const BROKEN: u32 = 1_000_002;

struct Driving;

impl Simulation for Driving {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        let dt = world.dt();
        for mut entity in world.simulated() {
            if let Some(Ride { speed, turn }) = entity.get() {
                let step = Pose::at([0.0, 0.0, speed * dt])?.with_yaw(turn * dt)?;
                entity.set_pose(entity.pose().compose(step));
            }
        }
        for (_, id, Steer { x, board, .. }) in world.inputs() {
            let mut body = world.entity_mut(id)?;
            if x != 0 {
                let step = Pose::at([x as f32 * dt, 0.0, 0.0])?;
                body.set_local_pose(body.local_pose().compose(step));
            }
            let is_aboard = body.parent().is_some();
            let ride = world.with::<Ride>().map(|(ride, _)| ride.id()).next();
            match ride.filter(|_| board) {
                Some(_) if is_aboard => world.detach(id)?,
                Some(ride) => world.attach(id, ride)?,
                None => {}
            }
        }
        Ok(())
    }
}

pub fn game() -> Game {
    Game::new("raid", "1", schema())
        .simulation(|| Driving)
        .level(Level::named("lobby"))
        .level(Level::named("caves"))
}

pub fn steering(x: i32) -> Steer {
    Steer {
        x,
        ..Steer::default()
    }
}

pub fn boarding() -> Steer {
    Steer {
        board: true,
        ..Steer::default()
    }
}

/// What the shop's Mode has done and heard.
#[derive(Default)]
pub struct Books {
    /// The numbers of the orders that were charged.
    pub charged: Vec<u32>,
    pub rewards: Vec<u32>,
    pub transfers: Vec<TransferEvent>,
}

#[derive(Clone, Default)]
pub struct Shopkeeper {
    books: Arc<Mutex<Books>>,
    /// The calls that wait for their answer, and when that is due.
    haggling: Vec<(Duration, Call)>,
}

impl Shopkeeper {
    pub fn books(&self) -> std::sync::MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }
}

impl Mode for Shopkeeper {
    fn on_call(&mut self, world: &mut World, _: &Soul, call: &Call) -> Result {
        match call.get(Shop::BUY) {
            Some(Order { number: SOLD_OUT }) => Err(Error::RefusedWith {
                code: 7,
                text: "it is sold out".into(),
            }),
            Some(Order { number: BROKEN }) => Err(Error::Invalid("the till has jammed".into())),
            Some(Order { number }) => {
                self.books().charged.push(number);
                world.reply(call, Shop::BUY, Receipt { number })
            }
            None => {
                let due = world.clock() + Duration::from_secs(1);
                self.haggling.push((due, call.clone()));
                Ok(())
            }
        }
    }

    fn on_frame(&mut self, world: &mut World) -> Result {
        let now = world.clock();
        for (_, call) in self.haggling.extract_if(.., |(due, _)| *due <= now) {
            let Order { number } = call.get(Shop::HAGGLE).unwrap();
            if world.soul(call.caller()).is_some() {
                world.reply(&call, Shop::HAGGLE, Receipt { number })?;
            }
        }
        Ok(())
    }

    fn on_message(&mut self, _: &mut World, _: &Soul, message: &Message) -> Result {
        let reward = message.get::<Reward>();
        self.books().rewards.extend(reward.map(|it| it.number));
        Ok(())
    }

    fn allow_upload(&mut self, _: &World, _: &Soul, name: &str, _: usize) -> Result {
        match name {
            "virus" => Err(Error::Refused("no, thank you".into())),
            _ => Ok(()),
        }
    }

    fn on_fetch(&mut self, _: &World, _: Owner, name: &str) -> Result<Bytes> {
        match name {
            "map" => Ok(data(200_000)),
            _ => Err(Error::Refused(format!("there is no {name}"))),
        }
    }

    fn on_transfer(&mut self, _: &mut World, _: Owner, event: &TransferEvent) -> Result {
        self.books().transfers.push(event.clone());
        Ok(())
    }
}

/// The game, with a Mode that keeps a shop.
pub fn shop() -> (Game, Shopkeeper) {
    let keeper = Shopkeeper::default();
    let mode = keeper.clone();
    (game().mode(move || mode.clone()), keeper)
}

/// Bytes among which any that is out of place shows.
pub fn data(size: usize) -> Bytes {
    (0..size).map(|at| (at % 251) as u8).collect()
}

pub fn answers(events: Vec<ClientEvent>) -> Vec<Answer> {
    let answers = events.into_iter().filter_map(|event| match event {
        ClientEvent::Answer(answer) => Some(answer),
        _ => None,
    });
    answers.collect()
}
