//! Shows a replay in the inspector: a server that nobody can join copies it into its world.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Inspector, InspectorSpec, Shared, api::Failure};
use crate::actors::server::Server;
use crate::catalog::Catalog;
use crate::client::ClientCore;
use crate::error::{Error, Result};
use crate::events::ClientEvent;
use crate::game::{Game, LevelSource};
use crate::hooks::Mode;
use crate::level::Level;
use crate::mail::PoseData;
use crate::replay::Replay;
use crate::settings::Limits;
use crate::world::World;

/// What the page and the world share.
#[derive(Clone, Default)]
pub(super) struct Timeline(Arc<Mutex<Controls>>);

#[derive(Default)]
struct Controls {
    /// What the page has asked for since the last frame.
    wish: Wish,
    position: Duration,
    duration: Duration,
    speed: f64,
    /// Why the replay has stopped.
    failure: Option<String>,
}

#[derive(Default, Deserialize)]
pub(super) struct Wish {
    /// In seconds.
    seek: Option<f64>,
    speed: Option<f64>,
}

impl Timeline {
    fn lock(&self) -> MutexGuard<'_, Controls> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn steer(
    State(shared): State<Arc<Shared>>,
    Json(wish): Json<Wish>,
) -> Result<Json<Value>, Failure> {
    let timeline = shared.timeline.as_ref();
    let timeline = timeline.ok_or_else(|| Error::NotFound("this is no replay".into()))?;
    let mut controls = timeline.lock();
    controls.wish.seek = wish.seek.or(controls.wish.seek);
    controls.wish.speed = wish.speed.or(controls.wish.speed);
    Ok(Json(json!({
        "position": controls.wish.seek.unwrap_or(controls.position.as_secs_f64()),
        "speed": controls.wish.speed.unwrap_or(controls.speed),
        "duration": controls.duration.as_secs_f64(),
        "failure": controls.failure,
    })))
}

/// A replay describes its levels, so an empty one will do for each.
struct AnyLevel;

impl LevelSource for AnyLevel {
    fn load(&self, name: &str, _: &Game, _: &Limits) -> Result<Level> {
        Ok(Level::named(name))
    }

    fn find(&self, uuid: Uuid, name: &str, _: &Game, _: &Limits) -> Result<Level> {
        Ok(Level::new(uuid, name))
    }
}

struct Projector {
    game: Game,
    replay: Replay,
    timeline: Timeline,
    /// It plays the replay, from the first frame on.
    client: Option<ClientCore>,
}

impl Mode for Projector {
    fn on_level_loaded(&mut self, _: &mut World, _: &Level) -> Result {
        let client = ClientCore::builder(self.game.clone()).build_core([0; 32])?;
        self.client.insert(client).play_replay(&self.replay)
    }

    fn on_frame(&mut self, world: &mut World) -> Result {
        let Some(client) = &mut self.client else {
            return Ok(());
        };
        let mut controls = self.timeline.lock();
        if let Some(playback) = client.playback() {
            let Wish { seek, speed } = std::mem::take(&mut controls.wish);
            if let Some(seconds) = seek {
                playback.seek(Duration::try_from_secs_f64(seconds).unwrap_or_default());
            }
            playback.set_speed(speed.unwrap_or(playback.speed()))?;
            controls.position = playback.position();
            controls.speed = playback.speed();
        }
        drop(controls);

        client.update(world.clock(), &())?;
        for event in client.events() {
            match event {
                ClientEvent::Despawned(entity) => world.store.remove(entity),
                ClientEvent::Disconnected(reason) => {
                    self.timeline.lock().failure = Some(reason.to_string());
                }
                _ => {}
            }
        }
        for data in client.world().changed() {
            let mut state = data.state();
            state.pose = PoseData::of(data.drawn_pose());
            state.parent = None;
            state.traits.replicates = false;
            world.store.put(data.id(), state, world.frame);
        }
        Ok(())
    }
}

impl Replay {
    /// For `greenroom replay` alone: serves the inspector's page with a timeline, for as long as both
    /// results are kept. It needs none of the game's code.
    #[doc(hidden)]
    pub fn inspect(&self, spec: impl Into<InspectorSpec>) -> Result<(Inspector, Server)> {
        let header = self.header();
        let catalog = Catalog::from_description(&header.catalog)?;
        let game = Game::of_catalog(&header.game, catalog).level_source(AnyLevel);
        let timeline = Timeline::default();
        timeline.lock().duration = self.duration();
        let spec = InspectorSpec {
            timeline: Some(timeline.clone()),
            ..spec.into()
        };
        let (plain, replay) = (game.clone(), self.clone());
        let game = game.mode(move || Projector {
            game: plain.clone(),
            replay: replay.clone(),
            timeline: timeline.clone(),
            client: None,
        });
        let server = Server::builder(game)
            .bind("127.0.0.1:0")
            .world("replay")
            .admission(|_| async { Err(Error::Refused("this server only shows a replay".into())) })
            .start()?;
        Ok((server.inspect(spec)?, server))
    }
}
