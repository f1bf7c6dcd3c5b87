//! What a player has chosen, and the handshake that follows from it.

use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use crate::features::Features;
use crate::flow::Address;
use crate::game::Game;
use crate::ids::GuidPrefix;
use crate::mail::{HandshakeRequest, PROTOCOL, uuid_bytes};
use crate::pose::Pose;
use crate::prediction::{DriftAction, DriftPolicy};
use crate::settings::Settings;

/// What a player has chosen, for every session.
#[derive(Clone)]
pub(crate) struct Options {
    /// The game that is played.
    pub game: Game,
    /// The client's own settings.
    pub settings: Settings,
    /// The UUID that the client gives. It is nil until one is chosen or drawn.
    pub client_id: Uuid,
    /// What a server's admission hook is given.
    pub credential: Bytes,
    /// The class that is asked for whenever a level is ready. `None` for a spectator.
    pub class: Option<String>,
    /// Where that body is wanted, if it is to be predicted.
    pub wanted_pose: Option<Pose>,
    /// The prefix from which those of the worlds that this client opens or takes over are counted.
    pub guid_prefix: GuidPrefix,
    /// Each load stays open until the game finishes it.
    pub manual_loading: bool,
    /// The client joins no world, unless the URL says otherwise.
    pub hubs_only: bool,
    /// Decides what to do about a drift beyond the window.
    pub drift_policy: DriftPolicy,
    /// The predictor checks that the simulation is deterministic. Only a `Sim` sets it.
    pub checks_determinism: bool,
}

impl Options {
    pub fn new(game: Game) -> Self {
        Self {
            game,
            settings: Settings::default(),
            client_id: Uuid::nil(),
            credential: Bytes::new(),
            class: Some(String::new()),
            wanted_pose: None,
            guid_prefix: GuidPrefix::default(),
            manual_loading: false,
            hubs_only: false,
            drift_policy: Arc::new(|_| DriftAction::default()),
            checks_determinism: false,
        }
    }

    pub fn handshake(&self, server: &Address, resume_token: Bytes) -> HandshakeRequest {
        HandshakeRequest {
            protocol: PROTOCOL,
            game: self.game.name().into(),
            game_version: self.game.version().into(),
            client: uuid_bytes(self.client_id),
            world: server.world.clone(),
            credential: self.credential.clone(),
            resume_token,
            schema: self.game.catalog().fingerprint(),
            hubs_only: server.hubs_only.unwrap_or(self.hubs_only),
            ticket: server.ticket.clone(),
            features: Features::ALL.to_bits(),
        }
    }
}
