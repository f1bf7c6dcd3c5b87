//! Names every public item of the release fddad3c, with its signature and its traits. It only has to compile.
//!
//! It was generated from that release's rustdoc JSON, and is never edited.

use std::fmt::Debug;
use std::time::Duration;

use greenroom as gr;

pub mod applicant {
    use super::*;

    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe>() {}
        check::<gr::Applicant>()
    };
    pub fn fields(value: gr::Applicant) {
        let gr::Applicant { client_id, credential, world, .. } = value;
        let _: gr::Uuid = client_id;
        let _: gr::prost::bytes::Bytes = credential;
        let _: String = world;
    }
}

pub mod approval {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Approval>()
    };
    pub fn variants(value: gr::Approval) {
        match value {
            gr::Approval::Now => {}
            gr::Approval::Later => {}
            _ => {}
        }
    }
}

pub mod begin_request {
    use super::*;

    pub fn blueprint(this: &gr::BeginRequest, pose: gr::Pose) -> gr::Blueprint {
        gr::BeginRequest::blueprint(this, pose)
    }
    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe>() {}
        check::<gr::BeginRequest>()
    };
    pub fn fields(value: gr::BeginRequest) {
        let gr::BeginRequest { class, wanted, .. } = value;
        let _: String = class;
        let _: gr::Pose = wanted;
    }
}

pub mod blueprint {
    use super::*;

    pub fn new() -> gr::Blueprint {
        gr::Blueprint::new()
    }
    pub fn at(pose: gr::Pose) -> gr::Blueprint {
        gr::Blueprint::at(pose)
    }
    pub fn prefab(this: gr::Blueprint, prefab: gr::Uuid) -> gr::Blueprint {
        gr::Blueprint::prefab(this, prefab)
    }
    pub fn with<T: gr::Component>(this: gr::Blueprint, component: T) -> gr::Blueprint {
        gr::Blueprint::with::<T>(this, component)
    }
    pub fn owned_by(this: gr::Blueprint, owner: impl Into<gr::Owner>) -> gr::Blueprint {
        gr::Blueprint::owned_by(this, owner)
    }
    pub fn predicted_by(this: gr::Blueprint, owner: impl Into<gr::Owner>) -> gr::Blueprint {
        gr::Blueprint::predicted_by(this, owner)
    }
    pub fn interest(this: gr::Blueprint, whom: impl Into<gr::Whom>, interest: gr::Interest) -> gr::Blueprint {
        gr::Blueprint::interest(this, whom, interest)
    }
    pub fn replicates(this: gr::Blueprint, on: bool) -> gr::Blueprint {
        gr::Blueprint::replicates(this, on)
    }
    pub fn replicates_movement(this: gr::Blueprint, on: bool) -> gr::Blueprint {
        gr::Blueprint::replicates_movement(this, on)
    }
    pub fn always_relevant(this: gr::Blueprint, on: bool) -> gr::Blueprint {
        gr::Blueprint::always_relevant(this, on)
    }
    pub fn load_on_client(this: gr::Blueprint, on: bool) -> gr::Blueprint {
        gr::Blueprint::load_on_client(this, on)
    }
    pub fn owner_writes(this: gr::Blueprint, on: bool) -> gr::Blueprint {
        gr::Blueprint::owner_writes(this, on)
    }
    pub fn update_frequency(this: gr::Blueprint, hertz: f32) -> gr::Blueprint {
        gr::Blueprint::update_frequency(this, hertz)
    }
    pub fn prediction(this: gr::Blueprint, prediction: gr::Prediction) -> gr::Blueprint {
        gr::Blueprint::prediction(this, prediction)
    }
    const _: () = {
        const fn check<
            T: Clone
                + Debug
                + Default
                + From<gr::Pose>
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Blueprint>()
    };
}

pub mod cause {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::hash::Hash
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Cause>()
    };
    pub fn variants(value: gr::Cause) {
        match value {
            gr::Cause::Transport => {}
            gr::Cause::Left => {}
            gr::Cause::Shutdown => {}
            gr::Cause::Version => {}
            gr::Cause::Schema => {}
            gr::Cause::Full => {}
            gr::Cause::Refused => {}
            gr::Cause::Kicked => {}
            gr::Cause::NoSuchWorld => {}
            gr::Cause::Level => {}
            gr::Cause::Timeout => {}
            gr::Cause::Unreachable => {}
            gr::Cause::Certificate => {}
            gr::Cause::Protocol => {}
            gr::Cause::Limit => {}
            gr::Cause::Replaced => {}
            gr::Cause::WorldClosed => {}
            gr::Cause::Panic => {}
            gr::Cause::Drift => {}
            gr::Cause::BadName => {}
            gr::Cause::Moved => {}
            _ => {}
        }
    }
}

pub mod client {
    use super::*;

    pub fn open_level(this: &mut gr::Client, url: &str) -> gr::Result {
        gr::Client::open_level(this, url)
    }
    pub fn host_level(this: &mut gr::Client, level: &str, port: u16) -> gr::Result {
        gr::Client::host_level(this, level, port)
    }
    pub fn host_dedicated_level(this: &mut gr::Client, level: &str, port: u16) -> gr::Result {
        gr::Client::host_dedicated_level(this, level, port)
    }
    pub fn connect_to_server(this: &mut gr::Client, url: &str) -> gr::Result {
        gr::Client::connect_to_server(this, url)
    }
    pub fn resume(this: &mut gr::Client) -> gr::Result {
        gr::Client::resume(this)
    }
    pub fn resume_token(this: &gr::Client) -> Option<&[u8]> {
        gr::Client::resume_token(this)
    }
    pub fn disconnect(this: &mut gr::Client) {
        gr::Client::disconnect(this)
    }
    pub fn builder(game: gr::Game) -> gr::ClientBuilder {
        gr::Client::builder(game)
    }
    pub fn connect(game: gr::Game, url: &str) -> gr::Result<gr::Client> {
        gr::Client::connect(game, url)
    }
    pub fn update<T: gr::Input>(this: &mut gr::Client, input: &T) -> gr::Result {
        gr::Client::update::<T>(this, input)
    }
    pub fn events(this: &mut gr::Client) -> Vec<gr::ClientEvent> {
        gr::Client::events(this)
    }
    pub fn world(this: &gr::Client) -> &gr::World {
        gr::Client::world(this)
    }
    pub fn world_mut(this: &mut gr::Client) -> &mut gr::World {
        gr::Client::world_mut(this)
    }
    pub fn body(this: &gr::Client) -> Option<&gr::EntityData> {
        gr::Client::body(this)
    }
    pub fn net_mode(this: &gr::Client) -> gr::NetMode {
        gr::Client::net_mode(this)
    }
    pub fn is_ready(this: &gr::Client) -> bool {
        gr::Client::is_ready(this)
    }
    pub fn is_playing(this: &gr::Client) -> bool {
        gr::Client::is_playing(this)
    }
    pub fn send<T: gr::Event>(this: &mut gr::Client, event: T) -> gr::Result {
        gr::Client::send::<T>(this, event)
    }
    pub fn request_body(this: &mut gr::Client, class: &str, wanted: gr::Pose) -> gr::Result<gr::Entity> {
        gr::Client::request_body(this, class, wanted)
    }
    pub fn finish_load(this: &mut gr::Client, load: gr::Load) -> gr::Result {
        gr::Client::finish_load(this, load)
    }
    pub fn fail_load(this: &mut gr::Client, load: gr::Load, why: &str) {
        gr::Client::fail_load(this, load, why)
    }
    pub fn join_world(this: &mut gr::Client, world: &str) -> gr::Result {
        gr::Client::join_world(this, world)
    }
    pub fn connect_to_hub(
        this: &mut gr::Client,
        name: &str,
        factory: impl FnMut(&gr::HubMember) -> gr::Modules + 'static,
    ) -> gr::Result {
        gr::Client::connect_to_hub(this, name, factory)
    }
    pub fn hub(this: &gr::Client) -> &gr::Hub {
        gr::Client::hub(this)
    }
    pub fn hub_mut(this: &mut gr::Client) -> &mut gr::Hub {
        gr::Client::hub_mut(this)
    }
    pub fn server(this: &gr::Client) -> Option<&gr::Server> {
        gr::Client::server(this)
    }
    pub fn until_next_frame(this: &gr::Client) -> Duration {
        gr::Client::until_next_frame(this)
    }
    pub fn stats(this: &gr::Client) -> gr::ClientStats {
        gr::Client::stats(this)
    }
    const _: () = {
        const fn check<T: Debug + Unpin>() {}
        check::<gr::Client>()
    };
}

pub mod client_builder {
    use super::*;

    pub fn settings(this: gr::ClientBuilder, settings: gr::Settings) -> gr::ClientBuilder {
        gr::ClientBuilder::settings(this, settings)
    }
    pub fn client_id(this: gr::ClientBuilder, id: gr::Uuid) -> gr::ClientBuilder {
        gr::ClientBuilder::client_id(this, id)
    }
    pub fn credential(this: gr::ClientBuilder, credential: impl Into<Vec<u8>>) -> gr::ClientBuilder {
        gr::ClientBuilder::credential(this, credential)
    }
    pub fn resume_token(this: gr::ClientBuilder, token: impl Into<Vec<u8>>) -> gr::ClientBuilder {
        gr::ClientBuilder::resume_token(this, token)
    }
    pub fn class(this: gr::ClientBuilder, class: &str) -> gr::ClientBuilder {
        gr::ClientBuilder::class(this, class)
    }
    pub fn spectator(this: gr::ClientBuilder) -> gr::ClientBuilder {
        gr::ClientBuilder::spectator(this)
    }
    pub fn hubs_only(this: gr::ClientBuilder) -> gr::ClientBuilder {
        gr::ClientBuilder::hubs_only(this)
    }
    pub fn manual_loading(this: gr::ClientBuilder) -> gr::ClientBuilder {
        gr::ClientBuilder::manual_loading(this)
    }
    pub fn drift_policy(
        this: gr::ClientBuilder,
        policy: impl Fn(f64) -> gr::DriftAction + Send + Sync + 'static,
    ) -> gr::ClientBuilder {
        gr::ClientBuilder::drift_policy(this, policy)
    }
    pub fn hosting(
        this: gr::ClientBuilder,
        options: impl FnOnce(gr::ServerBuilder) -> gr::ServerBuilder,
    ) -> gr::ClientBuilder {
        gr::ClientBuilder::hosting(this, options)
    }
    pub fn build(this: gr::ClientBuilder) -> gr::Result<gr::Client> {
        gr::ClientBuilder::build(this)
    }
    pub fn connect(this: gr::ClientBuilder, url: &str) -> gr::Result<gr::Client> {
        gr::ClientBuilder::connect(this, url)
    }
    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin>() {}
        check::<gr::ClientBuilder>()
    };
}

pub mod client_event {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone + Debug + PartialEq + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::ClientEvent>()
    };
    pub fn variants(value: gr::ClientEvent) {
        match value {
            gr::ClientEvent::Connected { player, resumed, .. } => {
                let _: gr::Owner = player;
                let _: bool = resumed;
            }
            gr::ClientEvent::ConnectFailed(field0) => {
                let _: gr::Reason = field0;
            }
            gr::ClientEvent::Disconnected(field0) => {
                let _: gr::Reason = field0;
            }
            gr::ClientEvent::LoadLevel { load, name, uuid, additive, .. } => {
                let _: gr::Load = load;
                let _: String = name;
                let _: gr::Uuid = uuid;
                let _: bool = additive;
            }
            gr::ClientEvent::UnloadLevel { name, uuid, .. } => {
                let _: String = name;
                let _: gr::Uuid = uuid;
            }
            gr::ClientEvent::Ready => {}
            gr::ClientEvent::WorldClosed(field0) => {
                let _: gr::Reason = field0;
            }
            gr::ClientEvent::Playing(field0) => {
                let _: Option<gr::Entity> = field0;
            }
            gr::ClientEvent::BodyRefused(field0) => {
                let _: String = field0;
            }
            gr::ClientEvent::Spawned(field0) => {
                let _: gr::Entity = field0;
            }
            gr::ClientEvent::Changed { entity, component, .. } => {
                let _: gr::Entity = entity;
                let _: gr::MessageType = component;
            }
            gr::ClientEvent::RoleChanged { entity, role, owner, .. } => {
                let _: gr::Entity = entity;
                let _: gr::Role = role;
                let _: gr::Owner = owner;
            }
            gr::ClientEvent::Despawned(field0) => {
                let _: gr::Entity = field0;
            }
            gr::ClientEvent::SpawnRejected(field0) => {
                let _: gr::Entity = field0;
            }
            gr::ClientEvent::Message(field0) => {
                let _: gr::Message = field0;
            }
            gr::ClientEvent::Effect { effect, frame, replayed, .. } => {
                let _: gr::Message = effect;
                let _: u64 = frame;
                let _: bool = replayed;
            }
            gr::ClientEvent::Hub(field0) => {
                let _: gr::HubEvent = field0;
            }
            gr::ClientEvent::Resynchronised => {}
            _ => {}
        }
    }
}

pub mod client_settings {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Debug
                + Default
                + PartialEq
                + Send
                + Sync
                + Unpin
                + serde::Serialize
                + serde::de::DeserializeOwned
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::ClientSettings>()
    };
    pub fn fields(value: gr::ClientSettings) {
        let gr::ClientSettings {
            interpolation_gaps,
            max_replica_delay,
            max_extrapolation,
            correction_smoothing,
            snap_distance,
            position_tolerance,
            rotation_tolerance,
            history,
            prediction_timeout,
            min_input_buffer,
            max_input_buffer,
            dead_band,
            lead_tolerance,
            max_fast_forward,
            drift_window,
            reconnect_for,
            ..
        } = value;
        let _: f64 = interpolation_gaps;
        let _: f64 = max_replica_delay;
        let _: f64 = max_extrapolation;
        let _: f64 = correction_smoothing;
        let _: f64 = snap_distance;
        let _: f64 = position_tolerance;
        let _: f64 = rotation_tolerance;
        let _: f64 = history;
        let _: f64 = prediction_timeout;
        let _: f64 = min_input_buffer;
        let _: f64 = max_input_buffer;
        let _: f64 = dead_band;
        let _: f64 = lead_tolerance;
        let _: u32 = max_fast_forward;
        let _: f64 = drift_window;
        let _: f64 = reconnect_for;
    }
}

pub mod client_stats {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::ClientStats>()
    };
    pub fn fields(value: gr::ClientStats) {
        let gr::ClientStats {
            round_trip,
            jitter,
            loss,
            server_time,
            replica_time,
            replica_delay,
            input_time,
            input_lead,
            drift,
            fast_forwarded_frames,
            stalled_frames,
            drifts,
            rollbacks,
            replayed_frames,
            pose_updates,
            hub_states,
            received_bytes,
            sent_bytes,
            ..
        } = value;
        let _: f64 = round_trip;
        let _: f64 = jitter;
        let _: f64 = loss;
        let _: f64 = server_time;
        let _: f64 = replica_time;
        let _: f64 = replica_delay;
        let _: f64 = input_time;
        let _: f64 = input_lead;
        let _: f64 = drift;
        let _: u64 = fast_forwarded_frames;
        let _: u64 = stalled_frames;
        let _: u64 = drifts;
        let _: u64 = rollbacks;
        let _: u64 = replayed_frames;
        let _: u64 = pose_updates;
        let _: u64 = hub_states;
        let _: u64 = received_bytes;
        let _: u64 = sent_bytes;
    }
}

pub mod cluster {
    use super::*;

    pub fn nats(url: &str) -> gr::Cluster {
        gr::Cluster::nats(url)
    }
    pub fn nats_credentials(this: gr::Cluster, file: impl AsRef<std::path::Path>) -> gr::Cluster {
        gr::Cluster::nats_credentials(this, file)
    }
    pub fn nats_root_certificate(this: gr::Cluster, file: impl AsRef<std::path::Path>) -> gr::Cluster {
        gr::Cluster::nats_root_certificate(this, file)
    }
    pub fn nats_client_certificate(
        this: gr::Cluster,
        cert: impl AsRef<std::path::Path>,
        key: impl AsRef<std::path::Path>,
    ) -> gr::Cluster {
        gr::Cluster::nats_client_certificate(this, cert, key)
    }
    pub fn in_memory() -> gr::Cluster {
        gr::Cluster::in_memory()
    }
    pub fn advertise(this: gr::Cluster, address: &str) -> gr::Cluster {
        gr::Cluster::advertise(this, address)
    }
    pub fn nodes(this: &gr::Cluster) -> gr::Result<Vec<gr::Node>> {
        gr::Cluster::nodes(this)
    }
    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe>() {}
        check::<gr::Cluster>()
    };
}

pub mod component {
    use super::*;

    pub fn is_declared<T: gr::Component>() -> &'static str {
        T::NAME
    }
}

pub mod connection_stats {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone + Debug + PartialEq + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::ConnectionStats>()
    };
    pub fn fields(value: gr::ConnectionStats) {
        let gr::ConnectionStats {
            state,
            player,
            identity,
            world,
            hub,
            round_trip,
            loss,
            input_lead,
            rollbacks,
            sent_bytes,
            received_bytes,
            ..
        } = value;
        let _: gr::JoinState = state;
        let _: Option<gr::Owner> = player;
        let _: Option<String> = identity;
        let _: Option<String> = world;
        let _: Option<String> = hub;
        let _: f64 = round_trip;
        let _: f64 = loss;
        let _: f64 = input_lead;
        let _: u64 = rollbacks;
        let _: u64 = sent_bytes;
        let _: u64 = received_bytes;
    }
}

pub mod declared {
    use super::*;

    pub fn is_declared<T: gr::Declared>() -> &'static str {
        T::NAME
    }
}

pub mod drift_action {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::DriftAction>()
    };
    pub fn variants(value: gr::DriftAction) {
        match value {
            gr::DriftAction::CarryOn => {}
            gr::DriftAction::Resynchronise => {}
            gr::DriftAction::Disconnect => {}
            _ => {}
        }
    }
}

pub mod emotions {
    use super::*;

    pub fn show(this: &mut gr::Emotions, id: u32) {
        gr::Emotions::show(this, id)
    }
    pub fn take(this: &mut gr::Emotions) -> Vec<u32> {
        gr::Emotions::take(this)
    }
    const _: () = {
        const fn check<
            T: Debug + Default + Send + Sync + Unpin + gr::Module + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Emotions>()
    };
}

pub mod entity {
    use super::*;

    pub const fn to_bits(this: gr::Entity) -> u64 {
        gr::Entity::to_bits(this)
    }
    pub const fn from_bits(guid: u64) -> gr::Entity {
        gr::Entity::from_bits(guid)
    }
    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + Eq
                + Ord
                + PartialEq
                + PartialOrd
                + Send
                + Sync
                + Unpin
                + gr::prost::Message
                + std::fmt::Display
                + std::hash::Hash
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Entity>()
    };
}

pub mod entity_data {
    use super::*;

    pub fn id(this: &gr::EntityData) -> gr::Entity {
        gr::EntityData::id(this)
    }
    pub fn pose(this: &gr::EntityData) -> gr::Pose {
        gr::EntityData::pose(this)
    }
    pub fn drawn_pose(this: &gr::EntityData) -> gr::Pose {
        gr::EntityData::drawn_pose(this)
    }
    pub fn has_pose(this: &gr::EntityData) -> bool {
        gr::EntityData::has_pose(this)
    }
    pub fn get<T: gr::Component>(this: &gr::EntityData) -> Option<T> {
        gr::EntityData::get::<T>(this)
    }
    pub fn has<T: gr::Component>(this: &gr::EntityData) -> bool {
        gr::EntityData::has::<T>(this)
    }
    pub fn owner(this: &gr::EntityData) -> gr::Owner {
        gr::EntityData::owner(this)
    }
    pub fn role(this: &gr::EntityData) -> gr::Role {
        gr::EntityData::role(this)
    }
    pub fn remote_role(this: &gr::EntityData) -> gr::Role {
        gr::EntityData::remote_role(this)
    }
    pub fn update_frequency(this: &gr::EntityData) -> Option<f32> {
        gr::EntityData::update_frequency(this)
    }
    const _: () = {
        const fn check<
            T: Debug + Default + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::EntityData>()
    };
}

pub mod entity_mut {
    use super::*;

    pub fn set_pose(this: &mut gr::EntityMut<'_>, pose: gr::Pose) {
        gr::EntityMut::set_pose(this, pose)
    }
    pub fn translate(this: &mut gr::EntityMut<'_>, offset: impl Into<[f32; 3]>) -> gr::Result {
        gr::EntityMut::translate(this, offset)
    }
    pub fn teleport(this: &mut gr::EntityMut<'_>, pose: gr::Pose) {
        gr::EntityMut::teleport(this, pose)
    }
    pub fn set<T: gr::Component>(this: &mut gr::EntityMut<'_>, component: T) -> gr::Result {
        gr::EntityMut::set::<T>(this, component)
    }
    pub fn update<T: gr::Component, R>(
        this: &mut gr::EntityMut<'_>,
        change: impl FnOnce(&mut T) -> R,
    ) -> gr::Result<R> {
        gr::EntityMut::update::<T, R>(this, change)
    }
    pub fn remove<T: gr::Component>(this: &mut gr::EntityMut<'_>) -> gr::Result {
        gr::EntityMut::remove::<T>(this)
    }
    pub fn set_owner(this: &mut gr::EntityMut<'_>, owner: impl Into<gr::Owner>) -> gr::Result {
        gr::EntityMut::set_owner(this, owner)
    }
    pub fn set_interest(this: &mut gr::EntityMut<'_>, whom: impl Into<gr::Whom>, interest: gr::Interest) -> gr::Result {
        gr::EntityMut::set_interest(this, whom, interest)
    }
    pub fn set_replicates(this: &mut gr::EntityMut<'_>, on: bool) -> gr::Result {
        gr::EntityMut::set_replicates(this, on)
    }
    pub fn set_replicates_movement(this: &mut gr::EntityMut<'_>, on: bool) -> gr::Result {
        gr::EntityMut::set_replicates_movement(this, on)
    }
    pub fn set_always_relevant(this: &mut gr::EntityMut<'_>, on: bool) -> gr::Result {
        gr::EntityMut::set_always_relevant(this, on)
    }
    pub fn set_owner_writes(this: &mut gr::EntityMut<'_>, on: bool) -> gr::Result {
        gr::EntityMut::set_owner_writes(this, on)
    }
    pub fn set_update_frequency(this: &mut gr::EntityMut<'_>, hertz: f32) -> gr::Result {
        gr::EntityMut::set_update_frequency(this, hertz)
    }
    pub fn set_prediction(this: &mut gr::EntityMut<'_>, prediction: gr::Prediction) -> gr::Result {
        gr::EntityMut::set_prediction(this, prediction)
    }
    const _: () = {
        const fn check<T: Unpin + std::ops::Deref>() {}
        check::<gr::EntityMut<'static>>()
    };
}

pub mod error {
    use super::*;

    const _: () = {
        const fn check<T: Debug + From<gr::Reason> + Send + Sync + Unpin + std::error::Error + std::fmt::Display>() {}
        check::<gr::Error>()
    };
    pub fn variants(value: gr::Error) {
        match value {
            gr::Error::Limit { what, limit, max, actual, .. } => {
                let _: String = what;
                let _: &'static str = limit;
                let _: usize = max;
                let _: usize = actual;
            }
            gr::Error::Invalid(field0) => {
                let _: String = field0;
            }
            gr::Error::NotAllowed(field0) => {
                let _: String = field0;
            }
            gr::Error::Refused(field0) => {
                let _: String = field0;
            }
            gr::Error::NotFound(field0) => {
                let _: String = field0;
            }
            gr::Error::File { path, line, message, .. } => {
                let _: String = path;
                let _: Option<usize> = line;
                let _: String = message;
            }
            gr::Error::Bind { address, cause, .. } => {
                let _: std::net::SocketAddr = address;
                let _: std::io::Error = cause;
            }
            gr::Error::Runtime(field0) => {
                let _: String = field0;
            }
            _ => {}
        }
    }
}

pub mod event {
    use super::*;

    pub fn is_declared<T: gr::Event>() -> &'static str {
        T::NAME
    }
}

pub mod game {
    use super::*;

    pub fn new(name: &str, version: &str, schema: gr::Schema) -> gr::Game {
        gr::Game::new(name, version, schema)
    }
    pub fn simulation<S: gr::Simulation>(this: gr::Game, make: impl Fn() -> S + Send + Sync + 'static) -> gr::Game {
        gr::Game::simulation::<S>(this, make)
    }
    pub fn mode<M: gr::Mode>(this: gr::Game, make: impl Fn() -> M + Send + Sync + 'static) -> gr::Game {
        gr::Game::mode::<M>(this, make)
    }
    pub fn prefab(this: gr::Game, uuid: gr::Uuid, blueprint: gr::Blueprint) -> gr::Game {
        gr::Game::prefab(this, uuid, blueprint)
    }
    pub fn class(this: gr::Game, name: &str, prefab: gr::Uuid) -> gr::Game {
        gr::Game::class(this, name, prefab)
    }
    pub fn level(this: gr::Game, level: gr::Level) -> gr::Game {
        gr::Game::level(this, level)
    }
    pub fn level_source(this: gr::Game, source: impl gr::LevelSource) -> gr::Game {
        gr::Game::level_source(this, source)
    }
    pub fn schema(this: &gr::Game) -> &gr::Schema {
        gr::Game::schema(this)
    }
    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin>() {}
        check::<gr::Game>()
    };
}

pub mod headless {
    use super::*;

    pub fn new() -> gr::Result<gr::Headless> {
        gr::Headless::new()
    }
    pub fn connect<T: gr::Input>(
        this: &gr::Headless,
        client: gr::ClientBuilder,
        url: &str,
        drive: impl FnMut(&mut gr::Client) -> T + Send + 'static,
    ) -> gr::Result<gr::HeadlessClient> {
        gr::Headless::connect::<T>(this, client, url, drive)
    }
    const _: () = {
        const fn check<T: Debug + Send + Sync + Unpin>() {}
        check::<gr::Headless>()
    };
}

pub mod headless_client {
    use super::*;

    pub fn run<T: Send + 'static>(
        this: &gr::HeadlessClient,
        job: impl FnOnce(&mut gr::Client) -> gr::Result<T> + Send + 'static,
    ) -> gr::Reply<T> {
        gr::HeadlessClient::run::<T>(this, job)
    }
    const _: () = {
        const fn check<T: Debug + Send + Sync + Unpin>() {}
        check::<gr::HeadlessClient>()
    };
}

pub mod hosted_world {
    use super::*;

    pub fn update(this: &mut gr::HostedWorld) -> gr::Result<u32> {
        gr::HostedWorld::update(this)
    }
    pub fn step(this: &mut gr::HostedWorld) -> gr::Result {
        gr::HostedWorld::step(this)
    }
    pub fn until_next_frame(this: &gr::HostedWorld) -> Duration {
        gr::HostedWorld::until_next_frame(this)
    }
    pub fn world(this: &gr::HostedWorld) -> &gr::World {
        gr::HostedWorld::world(this)
    }
    pub fn world_mut(this: &mut gr::HostedWorld) -> &mut gr::World {
        gr::HostedWorld::world_mut(this)
    }
    const _: () = {
        const fn check<T: Debug + Unpin>() {}
        check::<gr::HostedWorld>()
    };
}

pub mod hub {
    use super::*;

    pub fn link_state(this: &gr::Hub) -> gr::LinkState {
        gr::Hub::link_state(this)
    }
    pub fn state(this: &gr::Hub) -> gr::HubState {
        gr::Hub::state(this)
    }
    pub fn client_id(this: &gr::Hub) -> gr::Uuid {
        gr::Hub::client_id(this)
    }
    pub fn name(this: &gr::Hub) -> Option<&str> {
        gr::Hub::name(this)
    }
    pub fn time(this: &gr::Hub) -> Duration {
        gr::Hub::time(this)
    }
    pub fn members(this: &gr::Hub) -> impl Iterator<Item = (&gr::HubMember, &gr::Modules)> {
        gr::Hub::members(this)
    }
    pub fn members_mut(this: &mut gr::Hub) -> impl Iterator<Item = (&gr::HubMember, &mut gr::Modules)> {
        gr::Hub::members_mut(this)
    }
    pub fn local<M: gr::Module>(this: &mut gr::Hub) -> Option<&mut M> {
        gr::Hub::local::<M>(this)
    }
    pub fn leave(this: &mut gr::Hub) {
        gr::Hub::leave(this)
    }
    const _: () = {
        const fn check<T: Debug + Default + Unpin>() {}
        check::<gr::Hub>()
    };
}

pub mod hub_event {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone + Debug + PartialEq + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::HubEvent>()
    };
    pub fn variants(value: gr::HubEvent) {
        match value {
            gr::HubEvent::LocalConnected => {}
            gr::HubEvent::LocalDisconnected(field0) => {
                let _: gr::Reason = field0;
            }
            gr::HubEvent::RemoteConnected(field0) => {
                let _: gr::HubMember = field0;
            }
            gr::HubEvent::RemoteDisconnected(field0) => {
                let _: gr::HubMember = field0;
            }
            gr::HubEvent::ConnectFailed(field0) => {
                let _: gr::Reason = field0;
            }
            gr::HubEvent::PayloadRefused(field0) => {
                let _: gr::Reason = field0;
            }
            _ => {}
        }
    }
}

pub mod hub_member {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone + Debug + Eq + PartialEq + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::HubMember>()
    };
    pub fn fields(value: gr::HubMember) {
        let gr::HubMember { client_id, player, is_local, .. } = value;
        let _: gr::Uuid = client_id;
        let _: gr::Owner = player;
        let _: bool = is_local;
    }
}

pub mod hub_payload {
    use super::*;

    pub fn is(this: &gr::HubPayload<'_>, name: &str) -> bool {
        gr::HubPayload::is(this, name)
    }
    pub fn is_event(this: &gr::HubPayload<'_>) -> bool {
        gr::HubPayload::is_event(this)
    }
    pub fn bytes<'a>(this: &'a gr::HubPayload<'_>) -> &'a [u8] {
        gr::HubPayload::bytes(this)
    }
    const _: () = {
        const fn check<
            T: Clone + Copy + Debug + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::HubPayload<'static>>()
    };
}

pub mod hub_rules {
    use super::*;

    pub struct Least;
    impl gr::HubRules for Least {}
    pub struct Most;
    impl gr::HubRules for Most {
        fn admit(&mut self, _: &gr::HubMember, _: Option<&str>) -> gr::Result {
            unreachable!()
        }
        fn filter(&mut self, _: &gr::HubMember, _: Option<&str>, _: &gr::HubPayload<'_>) -> gr::Verdict {
            unreachable!()
        }
    }
    pub fn is_static<T: gr::HubRules>(value: T) -> Box<dyn std::any::Any> {
        Box::new(value)
    }
    pub type Boxed = Box<dyn gr::HubRules>;
}

pub mod hub_settings {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + PartialEq
                + Send
                + Sync
                + Unpin
                + serde::Serialize
                + serde::de::DeserializeOwned
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::HubSettings>()
    };
    pub fn fields(value: gr::HubSettings) {
        let gr::HubSettings { seats, flush_interval, byte_budget, .. } = value;
        let _: u32 = seats;
        let _: f64 = flush_interval;
        let _: u32 = byte_budget;
    }
}

pub mod hub_state {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::HubState>()
    };
    pub fn variants(value: gr::HubState) {
        match value {
            gr::HubState::Disconnected => {}
            gr::HubState::Connecting => {}
            gr::HubState::Connected => {}
            gr::HubState::Disconnecting => {}
        }
    }
}

pub mod identity {
    use super::*;

    pub fn generate() -> gr::Identity {
        gr::Identity::generate()
    }
    pub fn from_pem_files(
        cert: impl AsRef<std::path::Path>,
        key: impl AsRef<std::path::Path>,
    ) -> gr::Result<gr::Identity> {
        gr::Identity::from_pem_files(cert, key)
    }
    pub fn load_or_create(path: impl AsRef<std::path::Path>) -> gr::Result<gr::Identity> {
        gr::Identity::load_or_create(path)
    }
    pub fn fingerprint(this: &gr::Identity) -> String {
        gr::Identity::fingerprint(this)
    }
    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin>() {}
        check::<gr::Identity>()
    };
}

pub mod input {
    use super::*;

    pub fn is_declared<T: gr::Input>() -> &'static str {
        T::NAME
    }
}

pub mod inspector {
    use super::*;

    pub fn url(this: &gr::Inspector) -> &str {
        gr::Inspector::url(this)
    }
    const _: () = {
        const fn check<T: Debug + Send + Sync + Unpin>() {}
        check::<gr::Inspector>()
    };
}

pub mod inspector_spec {
    use super::*;

    pub fn new(bind: impl std::fmt::Display) -> gr::InspectorSpec {
        gr::InspectorSpec::new(bind)
    }
    pub fn token(this: gr::InspectorSpec, token: &str) -> gr::InspectorSpec {
        gr::InspectorSpec::token(this, token)
    }
    const _: () = {
        const fn check<T: Debug + From<&'static str> + Send + Sync + Unpin>() {}
        check::<gr::InspectorSpec>()
    };
}

pub mod interest {
    use super::*;

    pub fn hidden() -> gr::Interest {
        gr::Interest::hidden()
    }
    pub fn forced() -> gr::Interest {
        gr::Interest::forced()
    }
    pub fn tier(this: gr::Interest, tier: gr::Tier) -> gr::Interest {
        gr::Interest::tier(this, tier)
    }
    pub fn priority(this: gr::Interest, factor: f32) -> gr::Interest {
        gr::Interest::priority(this, factor)
    }
    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Interest>()
    };
}

pub mod join_state {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Eq
                + Ord
                + PartialEq
                + PartialOrd
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::JoinState>()
    };
    pub fn variants(value: gr::JoinState) {
        match value {
            gr::JoinState::PendingHandshake => {}
            gr::JoinState::Synchronizing => {}
            gr::JoinState::Connected => {}
            gr::JoinState::Loading => {}
            gr::JoinState::LevelLoading => {}
            gr::JoinState::LevelLoaded => {}
            gr::JoinState::Loaded => {}
            gr::JoinState::Playing => {}
            _ => {}
        }
    }
}

pub mod keyboard_mouse {
    use super::*;

    pub fn press(this: &mut gr::KeyboardMouse, key: u32) {
        gr::KeyboardMouse::press(this, key)
    }
    pub fn release(this: &mut gr::KeyboardMouse, key: u32) {
        gr::KeyboardMouse::release(this, key)
    }
    pub fn is_held(this: &gr::KeyboardMouse, key: u32) -> bool {
        gr::KeyboardMouse::is_held(this, key)
    }
    pub fn was_pressed(this: &gr::KeyboardMouse, key: u32) -> bool {
        gr::KeyboardMouse::was_pressed(this, key)
    }
    pub fn press_buttons(this: &mut gr::KeyboardMouse, mask: u32) {
        gr::KeyboardMouse::press_buttons(this, mask)
    }
    pub fn release_buttons(this: &mut gr::KeyboardMouse, mask: u32) {
        gr::KeyboardMouse::release_buttons(this, mask)
    }
    pub fn take(this: &mut gr::KeyboardMouse) -> gr::KeyboardMouse {
        gr::KeyboardMouse::take(this)
    }
    const _: () = {
        const fn check<
            T: Clone
                + Debug
                + Default
                + PartialEq
                + Send
                + Sync
                + Unpin
                + gr::Declared
                + gr::Input
                + gr::prost::Message
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::KeyboardMouse>()
    };
    pub fn fields(value: gr::KeyboardMouse) {
        let gr::KeyboardMouse { keys, buttons, mouse_x, mouse_y, wheel, pressed, clicked, events } = value;
        let _: Vec<u32> = keys;
        let _: u32 = buttons;
        let _: f32 = mouse_x;
        let _: f32 = mouse_y;
        let _: f32 = wheel;
        let _: Vec<u32> = pressed;
        let _: u32 = clicked;
        let _: Vec<u32> = events;
    }
}

pub mod level {
    use super::*;

    pub fn from_toml(text: &str, path: &str, game: &gr::Game) -> gr::Result<gr::Level> {
        gr::Level::from_toml(text, path, game)
    }
    pub fn new(uuid: gr::Uuid, name: &str) -> gr::Level {
        gr::Level::new(uuid, name)
    }
    pub fn named(name: &str) -> gr::Level {
        gr::Level::named(name)
    }
    pub fn settings(this: gr::Level, settings: &gr::WorldSettings) -> gr::Level {
        gr::Level::settings(this, settings)
    }
    pub fn place(this: gr::Level, blueprint: impl Into<gr::Blueprint>) -> gr::Level {
        gr::Level::place(this, blueprint)
    }
    pub fn place_named(this: gr::Level, name: &str, blueprint: impl Into<gr::Blueprint>) -> gr::Level {
        gr::Level::place_named(this, name, blueprint)
    }
    pub fn uuid(this: &gr::Level) -> gr::Uuid {
        gr::Level::uuid(this)
    }
    pub fn name(this: &gr::Level) -> &str {
        gr::Level::name(this)
    }
    pub fn find(this: &gr::Level, name: &str) -> Option<gr::Entity> {
        gr::Level::find(this, name)
    }
    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe>() {}
        check::<gr::Level>()
    };
}

pub mod level_folder {
    use super::*;

    pub fn new(folder: impl Into<std::path::PathBuf>) -> gr::LevelFolder {
        gr::LevelFolder::new(folder)
    }
    const _: () = {
        const fn check<
            T: Clone + Debug + Send + Sync + Unpin + gr::LevelSource + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::LevelFolder>()
    };
}

pub mod level_source {
    use super::*;

    pub struct Least;
    impl gr::LevelSource for Least {
        fn load(&self, _: &str, _: &gr::Game, _: &gr::Limits) -> gr::Result<gr::Level> {
            unreachable!()
        }
    }
    pub struct Most;
    impl gr::LevelSource for Most {
        fn load(&self, _: &str, _: &gr::Game, _: &gr::Limits) -> gr::Result<gr::Level> {
            unreachable!()
        }
    }
    pub fn is_static<T: gr::LevelSource>(value: T) -> Box<dyn std::any::Any> {
        Box::new(value)
    }
    pub type Boxed = Box<dyn gr::LevelSource>;
}

pub mod limits {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + PartialEq
                + Send
                + Sync
                + Unpin
                + serde::Serialize
                + serde::de::DeserializeOwned
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Limits>()
    };
    pub fn fields(value: gr::Limits) {
        let gr::Limits {
            unreliable_message,
            reliable_message,
            component,
            unsent_reliable,
            client_messages,
            client_bytes,
            handshake_bytes,
            handshake_timeout,
            handshakes,
            load_timeout,
            silence,
            names,
            name_length,
            entities,
            worlds,
            hubs,
            hub_event,
            hub_state,
            hub_types,
            file,
            ..
        } = value;
        let _: usize = unreliable_message;
        let _: usize = reliable_message;
        let _: usize = component;
        let _: usize = unsent_reliable;
        let _: usize = client_messages;
        let _: usize = client_bytes;
        let _: usize = handshake_bytes;
        let _: f64 = handshake_timeout;
        let _: usize = handshakes;
        let _: f64 = load_timeout;
        let _: f64 = silence;
        let _: usize = names;
        let _: usize = name_length;
        let _: usize = entities;
        let _: usize = worlds;
        let _: usize = hubs;
        let _: usize = hub_event;
        let _: usize = hub_state;
        let _: usize = hub_types;
        let _: usize = file;
    }
}

pub mod link {
    use super::*;

    pub const fn rtt_ms(rtt_ms: u32) -> gr::Link {
        gr::Link::rtt_ms(rtt_ms)
    }
    pub const fn jitter_ms(this: gr::Link, jitter_ms: u32) -> gr::Link {
        gr::Link::jitter_ms(this, jitter_ms)
    }
    pub const fn loss(this: gr::Link, loss: f64) -> gr::Link {
        gr::Link::loss(this, loss)
    }
    pub const fn duplicate(this: gr::Link, duplicate: f64) -> gr::Link {
        gr::Link::duplicate(this, duplicate)
    }
    pub const fn reorder(this: gr::Link, reorder: f64) -> gr::Link {
        gr::Link::reorder(this, reorder)
    }
    pub const fn kbps(this: gr::Link, kbps: u32) -> gr::Link {
        gr::Link::kbps(this, kbps)
    }
    pub const fn buffer_ms(this: gr::Link, buffer_ms: u32) -> gr::Link {
        gr::Link::buffer_ms(this, buffer_ms)
    }
    pub const fn cut(this: gr::Link) -> gr::Link {
        gr::Link::cut(this)
    }
    pub const fn clock_skew(this: gr::Link, skew: f64) -> gr::Link {
        gr::Link::clock_skew(this, skew)
    }
    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Link>()
    };
}

pub mod link_state {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::LinkState>()
    };
    pub fn variants(value: gr::LinkState) {
        match value {
            gr::LinkState::Disconnected => {}
            gr::LinkState::ConnectedToServer => {}
            gr::LinkState::ConnectedToHub => {}
        }
    }
}

pub mod load {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::hash::Hash
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Load>()
    };
}

pub mod mailbox_depths {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::MailboxDepths>()
    };
    pub fn fields(value: gr::MailboxDepths) {
        let gr::MailboxDepths { sentinel, world, replicator, hub, .. } = value;
        let _: usize = sentinel;
        let _: usize = world;
        let _: usize = replicator;
        let _: usize = hub;
    }
}

pub mod message {
    use super::*;

    pub fn name(this: &gr::Message) -> &str {
        gr::Message::name(this)
    }
    pub fn get<T: gr::Event>(this: &gr::Message) -> Option<T> {
        gr::Message::get::<T>(this)
    }
    pub fn sender(this: &gr::Message) -> gr::Owner {
        gr::Message::sender(this)
    }
    pub fn entity(this: &gr::Message) -> Option<gr::Entity> {
        gr::Message::entity(this)
    }
    const _: () = {
        const fn check<
            T: Clone + Debug + PartialEq + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Message>()
    };
}

pub mod message_type {
    use super::*;

    pub fn is<T: gr::Declared>(this: gr::MessageType) -> bool {
        gr::MessageType::is::<T>(this)
    }
    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::hash::Hash
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::MessageType>()
    };
}

pub mod mode {
    use super::*;

    pub struct Least;
    impl gr::Mode for Least {}
    pub struct Most;
    impl gr::Mode for Most {
        fn on_level_loaded(&mut self, _: &mut gr::World, _: &gr::Level) -> gr::Result {
            unreachable!()
        }
        fn on_frame(&mut self, _: &mut gr::World) -> gr::Result {
            unreachable!()
        }
        fn on_player_loaded(&mut self, _: &mut gr::World, _: &gr::Soul) -> gr::Result<gr::Approval> {
            unreachable!()
        }
        fn on_player_begin_request(
            &mut self,
            _: &mut gr::World,
            _: &gr::Soul,
            _: &gr::BeginRequest,
        ) -> gr::Result<gr::Entity> {
            unreachable!()
        }
        fn on_player_dropped(&mut self, _: &mut gr::World, _: &gr::Soul) -> gr::Result {
            unreachable!()
        }
        fn on_player_resumed(&mut self, _: &mut gr::World, _: &gr::Soul) -> gr::Result {
            unreachable!()
        }
        fn on_player_left(&mut self, _: &mut gr::World, _: &gr::Soul) -> gr::Result {
            unreachable!()
        }
        fn on_message(&mut self, _: &mut gr::World, _: &gr::Soul, _: &gr::Message) -> gr::Result {
            unreachable!()
        }
        fn on_world_message(&mut self, _: &mut gr::World, _: &str, _: &gr::Message) -> gr::Result {
            unreachable!()
        }
        fn allow_move(&mut self, _: &gr::World, _: gr::Entity, _: gr::Pose) -> bool {
            unreachable!()
        }
        fn on_fault(&mut self, _: &mut gr::World, _: gr::Owner, _: &gr::Error) -> gr::Result {
            unreachable!()
        }
    }
    pub fn is_static<T: gr::Mode>(value: T) -> Box<dyn std::any::Any> {
        Box::new(value)
    }
    pub type Boxed = Box<dyn gr::Mode>;
}

pub mod module {
    use super::*;

    pub struct Least;
    impl gr::Module for Least {
        fn register(&mut self, _: &mut gr::Registry<'_, Self>)
        where
            Self: Sized,
        {
            unreachable!()
        }
    }
    pub struct Most;
    impl gr::Module for Most {
        fn initialise(&mut self, _: &gr::HubMember) {
            unreachable!()
        }
        fn register(&mut self, _: &mut gr::Registry<'_, Self>)
        where
            Self: Sized,
        {
            unreachable!()
        }
        fn unregister(&mut self) {
            unreachable!()
        }
    }
    pub fn is_static<T: gr::Module>(value: T) -> Box<dyn std::any::Any> {
        Box::new(value)
    }
    pub type Boxed = Box<dyn gr::Module>;
}

pub mod modules {
    use super::*;

    pub fn new() -> gr::Modules {
        gr::Modules::new()
    }
    pub fn with(this: gr::Modules, module: impl gr::Module) -> gr::Modules {
        gr::Modules::with(this, module)
    }
    pub fn get<M: gr::Module>(this: &gr::Modules) -> Option<&M> {
        gr::Modules::get::<M>(this)
    }
    pub fn get_mut<M: gr::Module>(this: &mut gr::Modules) -> Option<&mut M> {
        gr::Modules::get_mut::<M>(this)
    }
    const _: () = {
        const fn check<T: Debug + Default + Unpin>() {}
        check::<gr::Modules>()
    };
}

pub mod net_mode {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::NetMode>()
    };
    pub fn variants(value: gr::NetMode) {
        match value {
            gr::NetMode::Standalone => {}
            gr::NetMode::ListenServer => {}
            gr::NetMode::DedicatedServer => {}
            gr::NetMode::Client => {}
        }
    }
}

pub mod node {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone + Debug + Eq + PartialEq + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Node>()
    };
    pub fn fields(value: gr::Node) {
        let gr::Node { address, fingerprint, load, is_draining, worlds, hubs, .. } = value;
        let _: String = address;
        let _: String = fingerprint;
        let _: u32 = load;
        let _: bool = is_draining;
        let _: Vec<String> = worlds;
        let _: Vec<String> = hubs;
    }
}

pub mod owner {
    use super::*;

    pub const SERVER: gr::Owner = gr::Owner::SERVER;
    pub const fn get(this: gr::Owner) -> u32 {
        gr::Owner::get(this)
    }
    const _: () = {
        const fn check<T: From<gr::Owner>>() {}
        check::<gr::Whom>()
    };
    const _: () = {
        const fn check<T: From<gr::Owner>>() {}
        check::<gr::To>()
    };
    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + Eq
                + From<&'static gr::Soul>
                + From<u32>
                + Ord
                + PartialEq
                + PartialOrd
                + Send
                + Sync
                + Unpin
                + gr::prost::Message
                + std::fmt::Display
                + std::hash::Hash
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Owner>()
    };
}

pub mod payload {
    use super::*;

    pub fn message(bytes: Vec<u8>) -> gr::Payload {
        gr::Payload::message(bytes)
    }
    pub fn datagram(bytes: Vec<u8>) -> gr::Payload {
        gr::Payload::datagram(bytes)
    }
    const _: () = {
        const fn check<
            T: Clone + Debug + Eq + PartialEq + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Payload>()
    };
    pub fn fields(value: gr::Payload) {
        let gr::Payload { bytes, reliable, from_server, .. } = value;
        let _: Vec<u8> = bytes;
        let _: bool = reliable;
        let _: bool = from_server;
    }
}

pub mod pose {
    use super::*;

    pub const IDENTITY: gr::Pose = gr::Pose::IDENTITY;
    pub const RANGE: f32 = gr::Pose::RANGE;
    pub fn new(position: impl Into<[f32; 3]>, rotation: impl Into<[f32; 4]>) -> gr::Result<gr::Pose> {
        gr::Pose::new(position, rotation)
    }
    pub fn at(position: impl Into<[f32; 3]>) -> gr::Result<gr::Pose> {
        gr::Pose::at(position)
    }
    pub fn with_position(this: gr::Pose, position: impl Into<[f32; 3]>) -> gr::Result<gr::Pose> {
        gr::Pose::with_position(this, position)
    }
    pub fn with_rotation(this: gr::Pose, rotation: impl Into<[f32; 4]>) -> gr::Result<gr::Pose> {
        gr::Pose::with_rotation(this, rotation)
    }
    pub fn with_yaw(this: gr::Pose, radians: f32) -> gr::Result<gr::Pose> {
        gr::Pose::with_yaw(this, radians)
    }
    pub fn position(this: &gr::Pose) -> [f32; 3] {
        gr::Pose::position(this)
    }
    pub fn rotation(this: &gr::Pose) -> [f32; 4] {
        gr::Pose::rotation(this)
    }
    pub fn yaw(this: &gr::Pose) -> f32 {
        gr::Pose::yaw(this)
    }
    pub fn distance(this: &gr::Pose, other: gr::Pose) -> f32 {
        gr::Pose::distance(this, other)
    }
    pub fn angle(this: &gr::Pose, other: gr::Pose) -> f32 {
        gr::Pose::angle(this, other)
    }
    pub fn blend(this: &gr::Pose, other: gr::Pose, t: f32) -> gr::Pose {
        gr::Pose::blend(this, other, t)
    }
    const _: () = {
        const fn check<T: From<gr::Pose>>() {}
        check::<gr::Blueprint>()
    };
    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Pose>()
    };
}

pub mod prediction {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + serde::de::DeserializeOwned
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Prediction>()
    };
    pub fn variants(value: gr::Prediction) {
        match value {
            gr::Prediction::Owner => {}
            gr::Prediction::Everyone => {}
            gr::Prediction::Nobody => {}
            _ => {}
        }
    }
}

pub mod quat {
    use super::*;

    const _: () = {
        const fn check<T: From<gr::Quat>>() {}
        check::<[f32; 4]>()
    };
    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + From<[f32; 4]>
                + PartialEq
                + Send
                + Sync
                + Unpin
                + gr::prost::Message
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Quat>()
    };
    pub fn fields(value: gr::Quat) {
        let gr::Quat { x, y, z, w } = value;
        let _: f32 = x;
        let _: f32 = y;
        let _: f32 = z;
        let _: f32 = w;
    }
}

pub mod reason {
    use super::*;

    pub fn cause(this: &gr::Reason) -> gr::Cause {
        gr::Reason::cause(this)
    }
    pub fn text(this: &gr::Reason) -> &str {
        gr::Reason::text(this)
    }
    const _: () = {
        const fn check<T: From<gr::Reason>>() {}
        check::<gr::Error>()
    };
    const _: () = {
        const fn check<
            T: Clone
                + Debug
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::error::Error
                + std::fmt::Display
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Reason>()
    };
}

pub mod registry {
    use super::*;

    pub fn send_state<M: gr::Module, T: gr::prost::Name + 'static>(
        this: &mut gr::Registry<'_, M>,
        poll: fn(&mut M) -> Option<T>,
    ) {
        gr::Registry::send_state::<T>(this, poll)
    }
    pub fn send_events<M: gr::Module, T: gr::prost::Name + 'static>(
        this: &mut gr::Registry<'_, M>,
        poll: fn(&mut M) -> Vec<T>,
    ) {
        gr::Registry::send_events::<T>(this, poll)
    }
    pub fn receive_state<M: gr::Module, T: gr::prost::Name + Default + 'static>(
        this: &mut gr::Registry<'_, M>,
        take: fn(&mut M, T, Duration),
    ) {
        gr::Registry::receive_state::<T>(this, take)
    }
    pub fn receive_events<M: gr::Module, T: gr::prost::Name + Default + 'static>(
        this: &mut gr::Registry<'_, M>,
        take: fn(&mut M, T, Duration),
    ) {
        gr::Registry::receive_events::<T>(this, take)
    }
    pub fn send_raw_state<M: gr::Module>(
        this: &mut gr::Registry<'_, M>,
        name: &str,
        poll: impl Fn(&mut M) -> Option<Vec<u8>> + 'static,
    ) {
        gr::Registry::send_raw_state(this, name, poll)
    }
    pub fn send_raw_events<M: gr::Module>(
        this: &mut gr::Registry<'_, M>,
        name: &str,
        poll: impl Fn(&mut M) -> Vec<Vec<u8>> + 'static,
    ) {
        gr::Registry::send_raw_events(this, name, poll)
    }
    pub fn receive_raw_state<M: gr::Module>(
        this: &mut gr::Registry<'_, M>,
        name: &str,
        take: impl Fn(&mut M, &[u8], Duration) + 'static,
    ) {
        gr::Registry::receive_raw_state(this, name, take)
    }
    pub fn receive_raw_events<M: gr::Module>(
        this: &mut gr::Registry<'_, M>,
        name: &str,
        take: impl Fn(&mut M, &[u8], Duration) + 'static,
    ) {
        gr::Registry::receive_raw_events(this, name, take)
    }
    const _: () = {
        const fn check<T: Unpin>() {}
        check::<gr::Registry<'static, ()>>()
    };
}

pub mod reply {
    use super::*;

    pub fn wait<T>(this: gr::Reply<T>) -> gr::Result<T> {
        gr::Reply::wait(this)
    }
    pub fn try_take<T>(this: &mut gr::Reply<T>) -> Option<gr::Result<T>> {
        gr::Reply::try_take(this)
    }
    const _: () = {
        const fn check<T: Debug + Future + Send + Sync + Unpin>() {}
        check::<gr::Reply<()>>()
    };
}

pub mod result {
    use super::*;

    pub fn defaults(result: gr::Result) -> Result<(), gr::Error> {
        result
    }
}

pub mod role {
    use super::*;

    pub fn decides(this: gr::Role) -> bool {
        gr::Role::decides(this)
    }
    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + Eq
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Role>()
    };
    pub fn variants(value: gr::Role) {
        match value {
            gr::Role::None => {}
            gr::Role::SimulatedProxy => {}
            gr::Role::AutonomousProxy => {}
            gr::Role::Authority => {}
        }
    }
}

pub mod schema {
    use super::*;

    pub fn from_descriptors(file_descriptor_set: &[u8]) -> gr::Result<gr::Schema> {
        gr::Schema::from_descriptors(file_descriptor_set)
    }
    const _: () = {
        const fn check<
            T: Clone + Debug + Default + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Schema>()
    };
}

pub mod server {
    use super::*;

    pub fn inspect(this: &gr::Server, spec: impl Into<gr::InspectorSpec>) -> gr::Result<gr::Inspector> {
        gr::Server::inspect(this, spec)
    }
    pub fn builder(game: gr::Game) -> gr::ServerBuilder {
        gr::Server::builder(game)
    }
    pub fn address(this: &gr::Server) -> std::net::SocketAddr {
        gr::Server::address(this)
    }
    pub fn url(this: &gr::Server) -> String {
        gr::Server::url(this)
    }
    pub fn stats(this: &gr::Server) -> gr::ServerStats {
        gr::Server::stats(this)
    }
    pub fn connections(this: &gr::Server) -> gr::Reply<Vec<gr::ConnectionStats>> {
        gr::Server::connections(this)
    }
    pub fn subscribe(this: &gr::Server) -> gr::ServerEvents {
        gr::Server::subscribe(this)
    }
    pub fn world(this: &gr::Server, name: &str) -> gr::Result<gr::WorldHandle> {
        gr::Server::world(this, name)
    }
    pub fn worlds(this: &gr::Server) -> Vec<gr::WorldHandle> {
        gr::Server::worlds(this)
    }
    pub fn open_world(this: &gr::Server, world: impl Into<gr::WorldSpec>) -> gr::Result<gr::WorldHandle> {
        gr::Server::open_world(this, world)
    }
    pub fn host_world(
        this: &gr::Server,
        world: impl Into<gr::WorldSpec>,
        simulation: impl gr::Simulation,
        mode: impl gr::Mode,
    ) -> gr::Result<gr::HostedWorld> {
        gr::Server::host_world(this, world, simulation, mode)
    }
    pub fn kick_from_hub(this: &gr::Server, player: gr::Owner, reason: &str) {
        gr::Server::kick_from_hub(this, player, reason)
    }
    pub fn play_in_editor(this: &gr::Server, clients: usize) -> gr::Result<Vec<gr::Client>> {
        gr::Server::play_in_editor(this, clients)
    }
    pub fn drain(this: &gr::Server, deadline: Duration) -> gr::Reply<()> {
        gr::Server::drain(this, deadline)
    }
    pub fn shut_down(this: &gr::Server) -> gr::Reply<()> {
        gr::Server::shut_down(this)
    }
    const _: () = {
        const fn check<T: Debug + Send + Sync + Unpin>() {}
        check::<gr::Server>()
    };
}

pub mod server_builder {
    use super::*;

    pub fn bind(this: gr::ServerBuilder, address: impl std::fmt::Display) -> gr::ServerBuilder {
        gr::ServerBuilder::bind(this, address)
    }
    pub fn settings(this: gr::ServerBuilder, settings: gr::Settings) -> gr::ServerBuilder {
        gr::ServerBuilder::settings(this, settings)
    }
    pub fn identity(this: gr::ServerBuilder, identity: gr::Identity) -> gr::ServerBuilder {
        gr::ServerBuilder::identity(this, identity)
    }
    pub fn admission<F>(
        this: gr::ServerBuilder,
        hook: impl Fn(gr::Applicant) -> F + Send + Sync + 'static,
    ) -> gr::ServerBuilder
    where
        F: Future<Output = gr::Result<Option<String>>> + 'static,
    {
        gr::ServerBuilder::admission::<F>(this, hook)
    }
    pub fn hub_rules<R: gr::HubRules>(
        this: gr::ServerBuilder,
        make: impl Fn(&str) -> R + Send + Sync + 'static,
    ) -> gr::ServerBuilder {
        gr::ServerBuilder::hub_rules::<R>(this, make)
    }
    pub fn world(this: gr::ServerBuilder, world: impl Into<gr::WorldSpec>) -> gr::ServerBuilder {
        gr::ServerBuilder::world(this, world)
    }
    pub fn worlds_on_demand(
        this: gr::ServerBuilder,
        describe: impl Fn(&str) -> Option<gr::WorldSpec> + Send + Sync + 'static,
    ) -> gr::ServerBuilder {
        gr::ServerBuilder::worlds_on_demand(this, describe)
    }
    pub fn cluster(this: gr::ServerBuilder, cluster: gr::Cluster) -> gr::ServerBuilder {
        gr::ServerBuilder::cluster(this, cluster)
    }
    pub fn no_world(this: gr::ServerBuilder) -> gr::ServerBuilder {
        gr::ServerBuilder::no_world(this)
    }
    pub fn start(this: gr::ServerBuilder) -> gr::Result<gr::Server> {
        gr::ServerBuilder::start(this)
    }
    pub fn require_tokens(this: gr::ServerBuilder, tokens: gr::Tokens) -> gr::ServerBuilder {
        gr::ServerBuilder::require_tokens(this, tokens)
    }
    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin>() {}
        check::<gr::ServerBuilder>()
    };
}

pub mod server_event {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone + Debug + PartialEq + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::ServerEvent>()
    };
    pub fn variants(value: gr::ServerEvent) {
        match value {
            gr::ServerEvent::Joined { player, identity, resumed, .. } => {
                let _: gr::Owner = player;
                let _: Option<String> = identity;
                let _: bool = resumed;
            }
            gr::ServerEvent::StateChanged { player, state, world, .. } => {
                let _: gr::Owner = player;
                let _: gr::JoinState = state;
                let _: Option<String> = world;
            }
            gr::ServerEvent::Dropped { player, reason, .. } => {
                let _: gr::Owner = player;
                let _: gr::Reason = reason;
            }
            gr::ServerEvent::Left { player, reason, .. } => {
                let _: gr::Owner = player;
                let _: gr::Reason = reason;
            }
            gr::ServerEvent::Message { world, message, .. } => {
                let _: String = world;
                let _: gr::Message = message;
            }
            gr::ServerEvent::Missed(field0) => {
                let _: u64 = field0;
            }
            gr::ServerEvent::WorldClosed { world, reason, .. } => {
                let _: String = world;
                let _: gr::Reason = reason;
            }
            _ => {}
        }
    }
}

pub mod server_events {
    use super::*;

    pub async fn next(this: &mut gr::ServerEvents) -> Option<gr::ServerEvent> {
        gr::ServerEvents::next(this).await
    }
    pub fn wait(this: &mut gr::ServerEvents) -> Option<gr::ServerEvent> {
        gr::ServerEvents::wait(this)
    }
    pub fn drain(this: &mut gr::ServerEvents) -> impl Iterator<Item = gr::ServerEvent> {
        gr::ServerEvents::drain(this)
    }
    const _: () = {
        const fn check<
            T: Debug + Send + Sync + Unpin + futures_util::Stream + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::ServerEvents>()
    };
}

pub mod server_stats {
    use super::*;

    pub fn since(this: &gr::ServerStats, earlier: &gr::ServerStats) -> gr::ServerStats {
        gr::ServerStats::since(this, earlier)
    }
    const _: () = {
        const fn check<
            T: Clone + Debug + Default + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::ServerStats>()
    };
    pub fn fields(value: gr::ServerStats) {
        let gr::ServerStats {
            connections,
            playing,
            dropped,
            worlds,
            hubs,
            hub_members,
            hub_states,
            hub_state_bytes,
            frames,
            inputs_on_time,
            inputs_missed,
            pose_updates,
            pose_bytes,
            tier_bytes,
            type_bytes,
            mailboxes,
            sent_bytes,
            received_bytes,
            sent_packets,
            received_packets,
            frame_time,
            replication_cpu,
            hub_cpu,
            staleness,
            ..
        } = value;
        let _: usize = connections;
        let _: usize = playing;
        let _: usize = dropped;
        let _: usize = worlds;
        let _: usize = hubs;
        let _: usize = hub_members;
        let _: u64 = hub_states;
        let _: u64 = hub_state_bytes;
        let _: u64 = frames;
        let _: u64 = inputs_on_time;
        let _: u64 = inputs_missed;
        let _: u64 = pose_updates;
        let _: u64 = pose_bytes;
        let _: [u64; 3] = tier_bytes;
        let _: std::collections::BTreeMap<String, u64> = type_bytes;
        let _: gr::MailboxDepths = mailboxes;
        let _: u64 = sent_bytes;
        let _: u64 = received_bytes;
        let _: u64 = sent_packets;
        let _: u64 = received_packets;
        let _: gr::Timings = frame_time;
        let _: gr::Timings = replication_cpu;
        let _: gr::Timings = hub_cpu;
        let _: gr::Timings = staleness;
    }
}

pub mod settings {
    use super::*;

    pub fn from_file(path: impl AsRef<std::path::Path>) -> gr::Result<gr::Settings> {
        gr::Settings::from_file(path)
    }
    pub fn from_toml(text: &str, path: &str) -> gr::Result<gr::Settings> {
        gr::Settings::from_toml(text, path)
    }
    pub fn validate(this: &gr::Settings) -> gr::Result {
        gr::Settings::validate(this)
    }
    const _: () = {
        const fn check<
            T: Clone
                + Debug
                + Default
                + PartialEq
                + Send
                + Sync
                + Unpin
                + serde::Serialize
                + serde::de::DeserializeOwned
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Settings>()
    };
    pub fn fields(value: gr::Settings) {
        let gr::Settings {
            tick_rate,
            send_rate,
            max_catch_up,
            max_clients,
            resume_grace,
            overload,
            world_threads,
            replication_threads,
            net_threads,
            world,
            hub,
            client,
            limits,
            ..
        } = value;
        let _: u32 = tick_rate;
        let _: u32 = send_rate;
        let _: u32 = max_catch_up;
        let _: u32 = max_clients;
        let _: f64 = resume_grace;
        let _: f64 = overload;
        let _: u32 = world_threads;
        let _: u32 = replication_threads;
        let _: u32 = net_threads;
        let _: gr::WorldSettings = world;
        let _: gr::HubSettings = hub;
        let _: gr::ClientSettings = client;
        let _: gr::Limits = limits;
    }
}

pub mod sim {
    use super::*;

    pub fn client_builder(this: &gr::Sim) -> gr::ClientBuilder {
        gr::Sim::client_builder(this)
    }
    pub fn join(this: &mut gr::Sim, link: gr::Link) -> gr::Result<gr::SimClient> {
        gr::Sim::join(this, link)
    }
    pub fn join_with(this: &mut gr::Sim, link: gr::Link, options: gr::ClientBuilder) -> gr::Result<gr::SimClient> {
        gr::Sim::join_with(this, link, options)
    }
    pub fn add_client(this: &mut gr::Sim, link: gr::Link, options: gr::ClientBuilder) -> gr::Result<gr::SimClient> {
        gr::Sim::add_client(this, link, options)
    }
    pub fn client(this: &mut gr::Sim, id: gr::SimClient) -> &mut gr::Client {
        gr::Sim::client(this, id)
    }
    pub fn drive<T: gr::Input>(
        this: &mut gr::Sim,
        id: gr::SimClient,
        input: impl FnMut(&mut gr::Client) -> T + 'static,
    ) {
        gr::Sim::drive::<T>(this, id, input)
    }
    pub fn hold<T: gr::Input + Clone>(this: &mut gr::Sim, id: gr::SimClient, input: T, time: Duration) {
        gr::Sim::hold::<T>(this, id, input, time)
    }
    pub fn tap<T: gr::Input>(this: &mut gr::Sim, id: gr::SimClient, input: T) -> gr::Result {
        gr::Sim::tap::<T>(this, id, input)
    }
    pub fn render(this: &mut gr::Sim, id: gr::SimClient, gap: impl FnMut() -> Duration + 'static) {
        gr::Sim::render(this, id, gap)
    }
    pub fn set_link(this: &mut gr::Sim, id: gr::SimClient, link: gr::Link) -> gr::Result {
        gr::Sim::set_link(this, id, link)
    }
    pub fn intercept(
        this: &mut gr::Sim,
        id: gr::SimClient,
        hook: impl FnMut(gr::Payload) -> Vec<gr::Payload> + Send + 'static,
    ) {
        gr::Sim::intercept(this, id, hook)
    }
    pub fn pause(this: &mut gr::Sim, id: gr::SimClient, time: Duration) {
        gr::Sim::pause(this, id, time)
    }
    pub fn kill(this: &mut gr::Sim, id: gr::SimClient) {
        gr::Sim::kill(this, id)
    }
    pub fn builder(game: gr::Game) -> gr::SimBuilder {
        gr::Sim::builder(game)
    }
    pub fn now(this: &gr::Sim) -> Duration {
        gr::Sim::now(this)
    }
    pub fn server(this: &gr::Sim) -> &gr::Server {
        gr::Sim::server(this)
    }
    pub fn world(this: &mut gr::Sim) -> gr::Result<impl std::ops::DerefMut<Target = gr::World>> {
        gr::Sim::world(this)
    }
    pub fn world_named(this: &mut gr::Sim, name: &str) -> gr::Result<impl std::ops::DerefMut<Target = gr::World>> {
        gr::Sim::world_named(this, name)
    }
    pub fn digest(this: &gr::Sim) -> u64 {
        gr::Sim::digest(this)
    }
    pub fn run(this: &mut gr::Sim, time: Duration) {
        gr::Sim::run(this, time)
    }
    pub fn run_until(this: &mut gr::Sim, limit: Duration, done: impl FnMut(&mut gr::Sim) -> bool) -> gr::Result {
        gr::Sim::run_until(this, limit, done)
    }
    pub fn settle(this: &mut gr::Sim, limit: Duration) -> gr::Result {
        gr::Sim::settle(this, limit)
    }
    pub fn pause_server(this: &mut gr::Sim, time: Duration) {
        gr::Sim::pause_server(this, time)
    }
    pub fn restart_server(this: &mut gr::Sim, downtime: Duration) -> gr::Result {
        gr::Sim::restart_server(this, downtime)
    }
    const _: () = {
        const fn check<T: Debug + Unpin>() {}
        check::<gr::Sim>()
    };
}

pub mod sim_builder {
    use super::*;

    pub fn seed(this: gr::SimBuilder, seed: u64) -> gr::SimBuilder {
        gr::SimBuilder::seed(this, seed)
    }
    pub fn settings(this: gr::SimBuilder, settings: gr::Settings) -> gr::SimBuilder {
        gr::SimBuilder::settings(this, settings)
    }
    pub fn server(
        this: gr::SimBuilder,
        options: impl FnOnce(gr::ServerBuilder) -> gr::ServerBuilder,
    ) -> gr::SimBuilder {
        gr::SimBuilder::server(this, options)
    }
    pub fn check_determinism(this: gr::SimBuilder) -> gr::SimBuilder {
        gr::SimBuilder::check_determinism(this)
    }
    pub fn start(this: gr::SimBuilder) -> gr::Result<gr::Sim> {
        gr::SimBuilder::start(this)
    }
    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin>() {}
        check::<gr::SimBuilder>()
    };
}

pub mod sim_client {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Eq
                + Ord
                + PartialEq
                + PartialOrd
                + Send
                + Sync
                + Unpin
                + std::hash::Hash
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::SimClient>()
    };
}

pub mod simulation {
    use super::*;

    pub struct Least;
    impl gr::Simulation for Least {
        type Snapshot = ();
        fn step(&mut self, _: &mut gr::World) -> gr::Result {
            unreachable!()
        }
    }
    pub struct Most;
    impl gr::Simulation for Most {
        type Snapshot = ();
        fn step(&mut self, _: &mut gr::World) -> gr::Result {
            unreachable!()
        }
        fn save(&self) -> Self::Snapshot {
            unreachable!()
        }
        fn restore(&mut self, _: &Self::Snapshot) {
            unreachable!()
        }
        fn on_level_loaded(&mut self, _: &mut gr::World, _: &gr::Level) -> gr::Result {
            unreachable!()
        }
        fn on_level_unloaded(&mut self, _: &mut gr::World, _: &gr::Level) -> gr::Result {
            unreachable!()
        }
        fn begin_server_frame(&mut self, _: &mut gr::World) -> gr::Result {
            unreachable!()
        }
        fn end_server_frame(&mut self, _: &mut gr::World) -> gr::Result {
            unreachable!()
        }
        fn begin_client_frame(&mut self, _: &mut gr::World) -> gr::Result {
            unreachable!()
        }
        fn end_client_frame(&mut self, _: &mut gr::World) -> gr::Result {
            unreachable!()
        }
    }
    pub fn is_static<T: gr::Simulation>(value: T) -> Box<dyn std::any::Any> {
        Box::new(value)
    }
}

pub mod soul {
    use super::*;

    pub fn owner(this: &gr::Soul) -> gr::Owner {
        gr::Soul::owner(this)
    }
    pub fn client_id(this: &gr::Soul) -> gr::Uuid {
        gr::Soul::client_id(this)
    }
    pub fn identity(this: &gr::Soul) -> Option<&str> {
        gr::Soul::identity(this)
    }
    pub fn payload(this: &gr::Soul) -> &[u8] {
        gr::Soul::payload(this)
    }
    pub fn body(this: &gr::Soul) -> Option<gr::Entity> {
        gr::Soul::body(this)
    }
    pub fn is_connected(this: &gr::Soul) -> bool {
        gr::Soul::is_connected(this)
    }
    pub fn input<T: gr::Input>(this: &gr::Soul) -> T {
        gr::Soul::input::<T>(this)
    }
    const _: () = {
        const fn check<T: From<&'static gr::Soul>>() {}
        check::<gr::Whom>()
    };
    const _: () = {
        const fn check<T: From<&'static gr::Soul>>() {}
        check::<gr::To>()
    };
    const _: () = {
        const fn check<T: From<&'static gr::Soul>>() {}
        check::<gr::Owner>()
    };
    const _: () = {
        const fn check<
            T: Clone + Debug + Default + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Soul>()
    };
}

pub mod tier {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Eq
                + Ord
                + PartialEq
                + PartialOrd
                + Send
                + Sync
                + Unpin
                + std::hash::Hash
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Tier>()
    };
    pub fn variants(value: gr::Tier) {
        match value {
            gr::Tier::Near => {}
            gr::Tier::Mid => {}
            gr::Tier::Far => {}
        }
    }
}

pub mod tier_settings {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + PartialEq
                + Send
                + Sync
                + Unpin
                + serde::Serialize
                + serde::de::DeserializeOwned
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::TierSettings>()
    };
    pub fn fields(value: gr::TierSettings) {
        let gr::TierSettings { rate, position_quantum, rotation_error, .. } = value;
        let _: f64 = rate;
        let _: f64 = position_quantum;
        let _: f64 = rotation_error;
    }
}

pub mod timings {
    use super::*;

    pub fn quantile(this: &gr::Timings, share: f64) -> Duration {
        gr::Timings::quantile(this, share)
    }
    pub fn count(this: &gr::Timings) -> u64 {
        gr::Timings::count(this)
    }
    const _: () = {
        const fn check<
            T: Clone + Debug + Default + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Timings>()
    };
}

pub mod to {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Eq
                + From<&'static gr::Soul>
                + From<gr::Owner>
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::To>()
    };
    pub fn variants(value: gr::To) {
        match value {
            gr::To::All => {}
            gr::To::Player(field0) => {
                let _: gr::Owner = field0;
            }
            gr::To::OwnerOf(field0) => {
                let _: gr::Entity = field0;
            }
            gr::To::Viewers(field0) => {
                let _: gr::Entity = field0;
            }
            _ => {}
        }
    }
}

pub mod tokens {
    use super::*;

    pub fn from_secret(secret: &[u8]) -> gr::Result<gr::Tokens> {
        gr::Tokens::from_secret(secret)
    }
    pub fn from_public_key(pem: &[u8]) -> gr::Result<gr::Tokens> {
        gr::Tokens::from_public_key(pem)
    }
    pub fn audience(this: gr::Tokens, audience: &str) -> gr::Tokens {
        gr::Tokens::audience(this, audience)
    }
    pub fn mint(this: &gr::Tokens, identity: &str, lifetime: Duration) -> gr::Result<String> {
        gr::Tokens::mint(this, identity, lifetime)
    }
    pub fn verify(this: &gr::Tokens, token: &[u8]) -> gr::Result<String> {
        gr::Tokens::verify(this, token)
    }
    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe>() {}
        check::<gr::Tokens>()
    };
}

pub mod transform {
    use super::*;

    pub fn set(this: &mut gr::Transform, pose: gr::Pose, now: Duration) {
        gr::Transform::set(this, pose, now)
    }
    pub fn teleport(this: &mut gr::Transform, pose: gr::Pose, now: Duration) {
        gr::Transform::teleport(this, pose, now)
    }
    pub fn latest(this: &gr::Transform) -> Option<gr::Pose> {
        gr::Transform::latest(this)
    }
    pub fn pose(this: &gr::Transform, now: Duration) -> Option<gr::Pose> {
        gr::Transform::pose(this, now)
    }
    const _: () = {
        const fn check<
            T: Debug + Default + Send + Sync + Unpin + gr::Module + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Transform>()
    };
}

pub mod vec3 {
    use super::*;

    const _: () = {
        const fn check<T: From<gr::Vec3>>() {}
        check::<[f32; 3]>()
    };
    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Default
                + From<[f32; 3]>
                + PartialEq
                + Send
                + Sync
                + Unpin
                + gr::prost::Message
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Vec3>()
    };
    pub fn fields(value: gr::Vec3) {
        let gr::Vec3 { x, y, z } = value;
        let _: f32 = x;
        let _: f32 = y;
        let _: f32 = z;
    }
}

pub mod verdict {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone + Debug + Eq + PartialEq + Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Verdict>()
    };
    pub fn variants(value: gr::Verdict) {
        match value {
            gr::Verdict::Pass => {}
            gr::Verdict::Drop => {}
            gr::Verdict::Kick(field0) => {
                let _: String = field0;
            }
            _ => {}
        }
    }
}

pub mod whom {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Copy
                + Debug
                + Eq
                + From<&'static gr::Soul>
                + From<gr::Owner>
                + PartialEq
                + Send
                + Sync
                + Unpin
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::Whom>()
    };
    pub fn variants(value: gr::Whom) {
        match value {
            gr::Whom::Everyone => {}
            gr::Whom::Group(field0) => {
                let _: u32 = field0;
            }
            gr::Whom::Player(field0) => {
                let _: gr::Owner = field0;
            }
            _ => {}
        }
    }
}

pub mod world {
    use super::*;

    pub fn changed(this: &gr::World) -> impl Iterator<Item = &gr::EntityData> {
        gr::World::changed(this)
    }
    pub fn approve(this: &mut gr::World, player: gr::Owner) -> gr::Result {
        gr::World::approve(this, player)
    }
    pub fn begin_play(this: &mut gr::World, player: gr::Owner, body: Option<gr::Entity>) -> gr::Result {
        gr::World::begin_play(this, player, body)
    }
    pub fn set_viewpoint(this: &mut gr::World, player: gr::Owner, viewpoint: Option<[f32; 3]>) -> gr::Result {
        gr::World::set_viewpoint(this, player, viewpoint)
    }
    pub fn set_groups(this: &mut gr::World, player: gr::Owner, groups: &[u32]) -> gr::Result {
        gr::World::set_groups(this, player, groups)
    }
    pub fn kick(this: &mut gr::World, player: gr::Owner, reason: &str) -> gr::Result {
        gr::World::kick(this, player, reason)
    }
    pub fn move_to_world(this: &mut gr::World, player: gr::Owner, world: &str, payload: &[u8]) -> gr::Result {
        gr::World::move_to_world(this, player, world, payload)
    }
    pub fn send_to_world<T: gr::Event>(this: &mut gr::World, world: &str, event: T) -> gr::Result {
        gr::World::send_to_world::<T>(this, world, event)
    }
    pub fn travel(this: &mut gr::World, level: &str) -> gr::Result {
        gr::World::travel(this, level)
    }
    pub fn load_additive(this: &mut gr::World, level: &str) -> gr::Result {
        gr::World::load_additive(this, level)
    }
    pub fn unload(this: &mut gr::World, level: &str) -> gr::Result {
        gr::World::unload(this, level)
    }
    pub fn close(this: &mut gr::World, reason: &str) -> gr::Result {
        gr::World::close(this, reason)
    }
    pub fn pose_seen_by(this: &gr::World, player: gr::Owner, entity: gr::Entity) -> Option<gr::Pose> {
        gr::World::pose_seen_by(this, player, entity)
    }
    pub fn souls(this: &gr::World) -> impl Iterator<Item = &gr::Soul> {
        gr::World::souls(this)
    }
    pub fn soul(this: &gr::World, owner: gr::Owner) -> Option<&gr::Soul> {
        gr::World::soul(this, owner)
    }
    pub fn name(this: &gr::World) -> &str {
        gr::World::name(this)
    }
    pub fn level(this: &gr::World) -> Option<&gr::Level> {
        gr::World::level(this)
    }
    pub fn levels(this: &gr::World) -> impl Iterator<Item = &gr::Level> {
        gr::World::levels(this)
    }
    pub fn net_mode(this: &gr::World) -> gr::NetMode {
        gr::World::net_mode(this)
    }
    pub fn is_authority(this: &gr::World) -> bool {
        gr::World::is_authority(this)
    }
    pub fn local_player(this: &gr::World) -> Option<gr::Owner> {
        gr::World::local_player(this)
    }
    pub fn frame(this: &gr::World) -> u64 {
        gr::World::frame(this)
    }
    pub fn dt(this: &gr::World) -> f32 {
        gr::World::dt(this)
    }
    pub fn is_replay(this: &gr::World) -> bool {
        gr::World::is_replay(this)
    }
    pub fn len(this: &gr::World) -> usize {
        gr::World::len(this)
    }
    pub fn is_empty(this: &gr::World) -> bool {
        gr::World::is_empty(this)
    }
    pub fn entities(this: &gr::World) -> impl Iterator<Item = &gr::EntityData> {
        gr::World::entities(this)
    }
    pub fn with<T: gr::Component>(this: &gr::World) -> impl Iterator<Item = (&gr::EntityData, T)> {
        gr::World::with::<T>(this)
    }
    pub fn entity(this: &gr::World, entity: gr::Entity) -> Option<&gr::EntityData> {
        gr::World::entity(this, entity)
    }
    pub fn prefab_of(this: &gr::World, entity: gr::Entity) -> Option<gr::Uuid> {
        gr::World::prefab_of(this, entity)
    }
    pub fn entity_mut(this: &mut gr::World, entity: gr::Entity) -> gr::Result<gr::EntityMut<'_>> {
        gr::World::entity_mut(this, entity)
    }
    pub fn simulated(this: &mut gr::World) -> impl Iterator<Item = gr::EntityMut<'_>> {
        gr::World::simulated(this)
    }
    pub fn controlled<T: gr::Input>(this: &mut gr::World) -> impl Iterator<Item = (gr::EntityMut<'_>, T)> {
        gr::World::controlled::<T>(this)
    }
    pub fn inputs<T: gr::Input>(this: &gr::World) -> Vec<(gr::Owner, gr::Entity, T)> {
        gr::World::inputs::<T>(this)
    }
    pub fn spawn(this: &mut gr::World, blueprint: impl Into<gr::Blueprint>) -> gr::Result<gr::Entity> {
        gr::World::spawn(this, blueprint)
    }
    pub fn despawn(this: &mut gr::World, entity: gr::Entity) -> gr::Result {
        gr::World::despawn(this, entity)
    }
    pub fn send<T: gr::Event>(this: &mut gr::World, to: impl Into<gr::To>, event: T) -> gr::Result {
        gr::World::send::<T>(this, to, event)
    }
    pub fn raise<T: gr::Event>(this: &mut gr::World, effect: T) -> gr::Result {
        gr::World::raise::<T>(this, effect)
    }
    const _: () = {
        const fn check<T: Send + Unpin>() {}
        check::<gr::World>()
    };
}

pub mod world_handle {
    use super::*;

    pub fn name(this: &gr::WorldHandle) -> &str {
        gr::WorldHandle::name(this)
    }
    pub fn run<T: Send + 'static>(
        this: &gr::WorldHandle,
        job: impl FnOnce(&mut gr::World) -> gr::Result<T> + Send + 'static,
    ) -> gr::Reply<T> {
        gr::WorldHandle::run::<T>(this, job)
    }
    const _: () = {
        const fn check<T: Clone + Debug + Send + Sync + Unpin>() {}
        check::<gr::WorldHandle>()
    };
}

pub mod world_settings {
    use super::*;

    const _: () = {
        const fn check<
            T: Clone
                + Debug
                + Default
                + PartialEq
                + Send
                + Sync
                + Unpin
                + serde::Serialize
                + serde::de::DeserializeOwned
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::WorldSettings>()
    };
    pub fn fields(value: gr::WorldSettings) {
        let gr::WorldSettings {
            cell_size,
            half_extent,
            near_radius,
            mid_radius,
            enter_radius,
            leave_radius,
            grace,
            near,
            mid,
            far,
            update_frequency,
            keyframe_interval,
            keyframe_all,
            byte_budget,
            max_rewind,
            ..
        } = value;
        let _: f64 = cell_size;
        let _: f64 = half_extent;
        let _: f64 = near_radius;
        let _: f64 = mid_radius;
        let _: f64 = enter_radius;
        let _: f64 = leave_radius;
        let _: f64 = grace;
        let _: gr::TierSettings = near;
        let _: gr::TierSettings = mid;
        let _: gr::TierSettings = far;
        let _: f64 = update_frequency;
        let _: f64 = keyframe_interval;
        let _: bool = keyframe_all;
        let _: u32 = byte_budget;
        let _: f64 = max_rewind;
    }
}

pub mod world_spec {
    use super::*;

    pub fn new(name: &str, level: &str) -> gr::WorldSpec {
        gr::WorldSpec::new(name, level)
    }
    pub fn settings(this: gr::WorldSpec, settings: gr::WorldSettings) -> gr::WorldSpec {
        gr::WorldSpec::settings(this, settings)
    }
    pub fn mode<M: gr::Mode>(this: gr::WorldSpec, make: impl Fn() -> M + Send + Sync + 'static) -> gr::WorldSpec {
        gr::WorldSpec::mode::<M>(this, make)
    }
    const _: () = {
        const fn check<T: Clone + Debug + From<&'static str> + Send + Sync + Unpin>() {}
        check::<gr::WorldSpec>()
    };
}

pub mod build_error {
    use super::*;

    const _: () = {
        const fn check<
            T: Debug
                + Send
                + Sync
                + Unpin
                + std::error::Error
                + std::fmt::Display
                + std::panic::RefUnwindSafe
                + std::panic::UnwindSafe,
        >() {
        }
        check::<gr::build::Error>()
    };
}

pub mod buildcompile {
    use super::*;

    pub fn compile(files: &[impl AsRef<std::path::Path>]) -> std::result::Result<(), gr::build::Error> {
        gr::build::compile(files)
    }
}
