//! Keeps a world's history on a thread of its own, and makes the replays that the world orders.

use std::sync::Arc;

use super::WorldHandle;
use crate::actors::darkroom::Darkroom;
use crate::actors::platform::Platform;
use crate::game::Game;
use crate::replay::History;
use crate::world::{ClipOrder, World};

pub(super) struct Archive {
    game: Game,
    platform: Arc<dyn Platform>,
    /// A finished replay goes back by this.
    world: WorldHandle,
    /// It is there while the world wants a history.
    darkroom: Option<Arc<Darkroom<History>>>,
    /// How many frames that keeps.
    frames: u64,
}

impl Archive {
    pub fn new(game: Game, platform: Arc<dyn Platform>, world: WorldHandle) -> Self {
        Self {
            game,
            platform,
            world,
            darkroom: None,
            frames: 0,
        }
    }

    /// Before a capture: begins, resizes or ends the history, as the world has asked.
    pub fn prepare(&mut self, world: &mut World) {
        let frames = world.clips.history;
        if frames == self.frames {
            return;
        }
        self.frames = frames;
        if frames == 0 {
            self.darkroom = None;
        } else if self.darkroom.is_none() {
            match Darkroom::start(&*self.platform, History::default()) {
                Ok(darkroom) => {
                    world.feeds.push(darkroom.feed(History::push));
                    self.darkroom = Some(darkroom);
                }
                Err(error) => tracing::error!(%error, "a world's history cannot be kept"),
            }
        }
        if let Some(darkroom) = &self.darkroom {
            darkroom.run(move |history| history.frames = frames);
        }
    }

    /// After a capture, so that each replay ends with the frame in which it was ordered.
    pub fn make_clips(&self, world: &mut World) {
        for order in world.clips.orders.drain(..) {
            let (game, handle) = (self.game.clone(), self.world.clone());
            let job = move |history: &mut History| {
                let Some(bytes) = history.clip(&game, &order) else {
                    tracing::warn!(eye = %order.eye, "a replay was not made, as its eye was not there");
                    return;
                };
                drop(handle.run(move |world| {
                    send(world, &order, bytes);
                    Ok(())
                }));
            };
            if !self.darkroom.as_ref().is_some_and(|it| it.try_run(|| job)) {
                tracing::warn!("a replay was not made, as the history is gone or too many wait");
            }
        }
    }
}

fn send(world: &mut World, order: &ClipOrder, bytes: Vec<u8>) {
    if let Err(error) = world.transfer(order.player, &order.name, bytes) {
        tracing::warn!(player = %order.player, %error, "a replay was not sent");
    }
}
