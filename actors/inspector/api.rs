//! The routes that the page polls. They are the page's own, and no interface for other programs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Json,
    body::Bytes,
    extract::{Query, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use bytes::BufMut;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Shared;
use crate::actors::reply::Reply;
use crate::actors::server::Timings;
use crate::error::{Error, Result};
use crate::ids::Entity;
use crate::world::World;

/// How long an actor may take to answer, and how long the worlds are then left alone.
const PATIENCE: Duration = Duration::from_secs(2);
const REST: Duration = Duration::from_millis(5);
const MAX_DOTS: usize = 200_000;
const LINGERING: u32 = 3;
const UNSEEN: u32 = 4;

pub(super) struct Failure(pub Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0 {
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, self.0.to_string()).into_response()
    }
}

async fn in_time<T>(reply: Reply<T>) -> Result<T> {
    tokio::time::timeout(PATIENCE, reply)
        .await
        .unwrap_or_else(|_| Err(Error::Runtime("the server does not answer".into())))
}

impl Shared {
    async fn read<T: Send + 'static>(
        &self,
        world: &str,
        read: impl FnOnce(&World) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.turn.lock().await;
        let handle = self.board.world_named(world);
        let result = in_time(
            handle
                .ok_or_else(|| Error::NotFound("there is no such world".into()))?
                .run(|world| read(world)),
        )
        .await;
        tokio::time::sleep(REST).await;
        result
    }
}

/// Healthy is a Sentinel that answers.
pub(super) async fn health(State(shared): State<Arc<Shared>>) -> Result<&'static str, Failure> {
    Ok(in_time(shared.board.ping()).await.map(|()| "ok\n")?)
}

fn describe_world(world: &mut World) -> Result<Value> {
    let settings = world.level().map_or(Ok(world.settings.clone()), |level| {
        level.world_settings(&world.settings)
    })?;
    Ok(json!({
        "name": world.name(),
        "levels": world.levels().map(|level| level.name()).collect::<Vec<_>>(),
        "frame": world.frame(),
        "entities": world.len(),
        "players": world.souls().count(),
        "radii": { "near": settings.near_radius, "mid": settings.mid_radius, "enter": settings.enter_radius, "leave": settings.leave_radius },
    }))
}

pub(super) async fn state(State(shared): State<Arc<Shared>>) -> Result<Json<Value>, Failure> {
    let _turn = shared.turn.lock().await;
    let (asked, mut worlds): (Vec<_>, _) = (
        shared
            .board
            .open_worlds()
            .iter()
            .map(|world| world.run(describe_world))
            .collect(),
        Vec::new(),
    );
    let connections = in_time(shared.board.connections()).await?;
    let deadline = tokio::time::Instant::now() + PATIENCE / 4;
    for reply in asked {
        worlds.extend(
            tokio::time::timeout_at(deadline, reply)
                .await
                .ok()
                .and_then(Result::ok),
        );
    }

    let mut hubs = BTreeMap::<_, usize>::new();
    connections
        .iter()
        .filter_map(|it| it.hub.as_ref())
        .for_each(|hub| *hubs.entry(hub).or_default() += 1);
    let connections = connections.iter().map(|it| {
        json!({
            "player": it.player.map(|player| player.get()), "state": format!("{:?}", it.state),
            "world": it.world, "hub": it.hub, "identity": it.identity,
            "round_trip_ms": it.round_trip * 1e3, "loss": it.loss, "input_lead": it.input_lead, "rollbacks": it.rollbacks,
            "sent_bytes": it.sent_bytes, "received_bytes": it.received_bytes,
        })
    });
    let stats = shared.board.stats();
    let (recent, depths) = (shared.journal.recent(&stats), stats.mailboxes);
    let millis = |times: &Timings| json!({ "p50": times.quantile(0.5).as_secs_f64() * 1e3, "p99": times.quantile(0.99).as_secs_f64() * 1e3 });
    Ok(Json(json!({
        "now": shared.journal.clock.now().as_secs_f64(),
        "game": shared.game,
        "playground": shared.playground.is_some(),
        "stats": {
            "connections": stats.connections, "playing": stats.playing, "dropped": stats.dropped, "frames": stats.frames,
            "pose_updates": stats.pose_updates, "sent_bytes": stats.sent_bytes, "received_bytes": stats.received_bytes,
            "inputs_on_time": stats.inputs_on_time, "inputs_missed": stats.inputs_missed,
            "hub_state_bytes": stats.hub_state_bytes, "tier_bytes": stats.tier_bytes, "type_bytes": stats.type_bytes,
        },
        "frame_ms": millis(&recent.frame_time),
        "replication_ms": millis(&recent.replication_cpu),
        "mailboxes": { "sentinel": depths.sentinel, "world": depths.world, "replicator": depths.replicator, "hub": depths.hub },
        "connections": connections.collect::<Vec<_>>(),
        "worlds": worlds,
        "hubs": hubs.iter().map(|(name, members)| json!({ "name": name, "members": members })).collect::<Vec<_>>(),
        "events": shared.journal.lines(),
    })))
}

#[derive(Deserialize)]
pub(super) struct MapQuery {
    world: String,
    client: Option<u32>,
}

/// Little-endian: a count, whether there is a viewpoint, and its X and Z; then each entity's GUID, X, Z, owner and tier.
pub(super) async fn map(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<MapQuery>,
) -> Result<Vec<u8>, Failure> {
    let copy = |world: &World| {
        let posed = world
            .entities()
            .filter(|entity| entity.has_pose())
            .take(MAX_DOTS);
        Ok(posed
            .map(|entity| (entity.id(), entity.pose().position(), entity.owner()))
            .collect::<Vec<_>>())
    };
    let dots = shared.read(&query.world, copy).await?;
    let sight = match query.client {
        Some(player) => in_time(shared.board.sight(&query.world, player.into())).await?,
        None => None,
    };
    let tiers: FxHashMap<_, _> = sight
        .iter()
        .flat_map(|sight| sight.entities.iter().copied())
        .collect();

    let (mut bytes, [x, _, z]) = (
        Vec::with_capacity(16 + 24 * dots.len()),
        sight.as_ref().map_or([0.0; 3], |it| it.viewpoint),
    );
    [
        dots.len() as u32,
        sight.is_some().into(),
        x.to_bits(),
        z.to_bits(),
    ]
    .into_iter()
    .for_each(|word| bytes.put_u32_le(word));
    for (entity, [x, _, z], owner) in dots {
        let tier = tiers
            .get(&entity)
            .map_or(UNSEEN, |tier| tier.map_or(LINGERING, |tier| tier as u32));
        bytes.put_u64_le(entity.to_bits());
        [x.to_bits(), z.to_bits(), owner.get(), tier]
            .into_iter()
            .for_each(|word| bytes.put_u32_le(word));
    }
    Ok(bytes)
}

#[derive(Deserialize)]
pub(super) struct EntityQuery {
    world: String,
    id: String,
}

pub(super) async fn entity(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<EntityQuery>,
) -> Result<Json<Value>, Failure> {
    let id = u64::from_str_radix(&query.id, 16)
        .map_err(|_| Error::Invalid("a GUID is 16 hex digits".into()))?;
    let described = shared.read(&query.world, move |world| {
        super::entity::Copied::of(world, Entity::from_bits(id))
    });
    Ok(Json(described.await?.to_json()))
}

pub(super) async fn play(
    State(shared): State<Arc<Shared>>,
    request: Bytes,
) -> Result<impl IntoResponse, Failure> {
    let playground = shared
        .playground
        .as_ref()
        .ok_or_else(|| Error::NotFound("only `greenroom play` can be steered".into()))?;
    Ok((
        [(CONTENT_TYPE, "application/json")],
        in_time(playground(&request)).await?,
    ))
}
