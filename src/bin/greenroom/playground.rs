//! The client that the inspector's page steers in `greenroom play`, and what it sees.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use greenroom::{Client, EntityData, Error, HeadlessClient, Reply};
use serde_json::{Value, json};

use crate::{demo::Controls, relay::Faults};

/// A key counts as held for this long after the page last said so, in case the page is closed.
const HOLD: Duration = Duration::from_millis(500);

const MAX_DOTS: usize = 1_000;

#[derive(serde::Deserialize)]
struct Order {
    x: f32,
    z: f32,
    #[serde(flatten)]
    faults: Faults,
}

#[derive(Clone, Default)]
pub struct Playground {
    pub faults: Arc<Mutex<Faults>>,
    /// From the first key on: the last controls, and when they came.
    keys: Arc<Mutex<Option<(Controls, Instant)>>>,
}

impl Playground {
    /// `None` while nobody has taken the keys.
    pub fn controls(&self) -> Option<Controls> {
        let keys = *self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        keys.map(|(controls, came)| {
            if came.elapsed() < HOLD {
                controls
            } else {
                Controls::default()
            }
        })
    }

    pub fn answer(&self, client: &HeadlessClient, request: &[u8]) -> Reply<String> {
        let order = serde_json::from_slice(request).map(|order| self.obey(order));
        client.run(|client| {
            order
                .map(|()| view(client).to_string())
                .map_err(|cause| Error::Invalid(cause.to_string()))
        })
    }

    fn obey(&self, Order { x, z, faults }: Order) {
        *self.faults.lock().unwrap_or_else(PoisonError::into_inner) = faults;
        let [x, z] = [x, z].map(|axis| (axis.clamp(-1.0, 1.0) * 1_000.0) as i32);
        let mut keys = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        if keys.is_some() || [x, z] != [0, 0] {
            *keys = Some((Controls { x, z }, Instant::now()));
        }
    }
}

fn view(client: &Client) -> Value {
    let dot = |entity: &EntityData| {
        let [x, _, z] = entity.drawn_pose().position();
        json!({ "id": entity.id().to_string(), "x": x, "z": z })
    };
    let (world, stats) = (client.world(), client.stats());
    let (mut nearest, here): (Vec<_>, _) = (
        world.entities().collect(),
        client.body().map(EntityData::pose).unwrap_or_default(),
    );
    nearest.sort_by(|a, b| a.pose().distance(here).total_cmp(&b.pose().distance(here)));
    json!({
        "player": world.local_player().map(|player| player.get()),
        "world": world.name(),
        "body": client.body().map(dot),
        "entities": nearest.into_iter().take(MAX_DOTS).map(dot).collect::<Vec<_>>(),
        "round_trip_ms": stats.round_trip * 1e3,
        "input_lead": stats.input_lead,
        "replica_delay_ms": stats.replica_delay * f64::from(world.dt()) * 1e3,
        "rollbacks": stats.rollbacks,
        "loss": stats.loss,
    })
}
