//! The targets that feed one parser, and check that whatever it accepts is fit to use.

use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use prost_reflect::DynamicMessage;

use super::{
    Target,
    game::{GAME, LEVEL_FILE},
    items, list,
    sessions::{RECORDING, Step},
};
use crate::flow;
use crate::flow::{BareWord, bind_address};
use crate::hooks::Lent;
use crate::ids::Entity;
use crate::level::{Level, LevelLoader};
use crate::mail::{
    ClientPacket, Down, InputFrames, PoseData, ServerPacket, ToClient, ToClientReplicator,
    ToClientWorld, Update,
};
use crate::pose::Pose;
use crate::post::ClientPost;
use crate::prediction::{InputLog, Timing};
use crate::replication::client::ClientReplicator;
use crate::roles::NetMode;
use crate::schema::{Audience, Export, Form, Type};
use crate::server::{Authority, Setup};
use crate::settings::file::table_of;
use crate::settings::{Limits, Settings};
use crate::world::FrameInput;

/// The epoch of the first level that a client loads.
const FIRST_EPOCH: u32 = 1;

/// Pose bits, by frame, for a Decoder that has some entities.
pub const POSES: Target = Target {
    run: |data| decode(items(data).map(only_poses)),
    seeds: pose_seeds,
};

/// Record bits for a Decoder, and the wire form of values and of their leaves.
pub const FIELDS: Target = Target {
    run: fields,
    seeds: field_seeds,
};

/// Poses and records together, for a Decoder whose entities have live numbers and long lists.
pub const DELTAS: Target = Target {
    run: |data| decode(items(data).map(only_state)),
    seeds: delta_seeds,
};

/// Packets of inputs, with a frame of the server's after each.
pub const INPUT: Target = Target {
    run: input,
    seeds: input_seeds,
};

/// Session URLs and addresses to listen on. Nothing is looked up or opened.
pub const URL: Target = Target {
    run: url,
    seeds: url_seeds,
};

/// The text of level files and settings files.
pub const LEVEL: Target = Target {
    run: level,
    seeds: level_seeds,
};

/// A packet of the first load, with only the frame and the poses of `packet`.
fn only_poses(packet: ServerPacket) -> ServerPacket {
    ServerPacket {
        epoch: FIRST_EPOCH,
        frame: packet.frame,
        poses: packet.poses,
        numbers_are_usual: packet.numbers_are_usual,
        ..ServerPacket::default()
    }
}

/// As [`only_poses`], with the records too.
fn only_state(packet: ServerPacket) -> ServerPacket {
    ServerPacket {
        records: packet.records.clone(),
        ..only_poses(packet)
    }
}

/// The packets from after `ServerReady`, and the first few of them alone.
fn delta_seeds() -> Vec<Vec<u8>> {
    let flows = RECORDING.down.iter().filter_map(as_flow);
    let packets: Vec<_> = flows
        .skip_while(|flow| !matches!(flow, Down::ServerReady(_)))
        .filter_map(|flow| match flow {
            Down::Packet(packet) if packet.epoch == FIRST_EPOCH => Some(only_state(packet)),
            _ => None,
        })
        .collect();
    vec![list(&packets), list(&packets[..4])]
}

fn pose_seeds() -> Vec<Vec<u8>> {
    let packets: Vec<_> = recorded_packets()
        .filter(|packet| !packet.poses.is_empty())
        .map(only_poses)
        .collect();
    vec![list(&packets)]
}

/// What a step from the server says, whether it came by stream or by datagram.
fn as_flow(step: &Step) -> Option<Down> {
    match (step.message.clone(), step.datagram.clone()) {
        (Some(message), _) => ToClient::decode(message).ok()?.body,
        (_, datagram) => ServerPacket::decode(datagram?).ok().map(Down::Packet),
    }
}

fn recorded_packets() -> impl Iterator<Item = ServerPacket> {
    RECORDING
        .down
        .iter()
        .filter_map(|step| match as_flow(step)? {
            Down::Packet(packet) if packet.epoch == FIRST_EPOCH => Some(packet),
            _ => None,
        })
}

/// Gives packets to a Replicator that has followed the recording up to `ServerReady`.
fn decode(packets: impl Iterator<Item = ServerPacket>) {
    let mut replicator = ClientReplicator::new(GAME.catalog().clone(), Limits::default());
    let mut posts = Vec::new();
    let join = RECORDING
        .down
        .iter()
        .filter_map(as_flow)
        .take_while(|flow| !matches!(flow, Down::ServerReady(_)));
    for flow in join {
        replicator.handle(ToClientReplicator::Flow(flow.into()), &mut posts);
    }
    posts.clear();
    for packet in packets {
        let mail = ToClientReplicator::Flow(Down::Packet(packet).into());
        replicator.handle(mail, &mut posts);
    }
    for post in posts {
        if let ClientPost::World(ToClientWorld::Update(update)) = post {
            check_update(update);
        }
    }
}

fn check_update(update: Update) {
    for sample in &update.samples {
        check_pose(sample.pose);
    }
    let proxies = update.states.into_iter().filter_map(|proxy| proxy.state);
    let corrected = update
        .corrections
        .into_iter()
        .filter_map(|correction| correction.state);
    for state in proxies.chain(corrected) {
        check_pose(state.pose);
        for value in &state.components {
            check_value(value.ty(GAME.schema()), &value.bytes);
        }
    }
}

fn check_pose(data: PoseData) {
    let pose = data.get();
    Pose::new(pose.position(), pose.rotation()).expect("a decoded pose is valid");
}

/// A value that was accepted must be readable by the game, and fit to be sent on.
fn check_value(ty: &Type, stored: &Bytes) {
    ty.validate(stored, &mut |_| ())
        .expect("an accepted value is valid");
    DynamicMessage::decode(ty.descriptor.clone(), stored.clone())
        .expect("an accepted value is protobuf");
    ty.from_wire(&ty.to_wire(stored, &mut |_| None), &|_| None)
        .expect("an accepted value can be sent on");
    ty.as_seen(stored, Form::PUBLIC);
}

/// One item of an input to [`FIELDS`].
#[derive(Clone, PartialEq, Message)]
pub(super) struct Field {
    /// A packet whose records are decoded. Its poses are left out.
    #[prost(message, optional, tag = "1")]
    pub packet: Option<ServerPacket>,
    /// The index in the schema of the type that `wire` is read as.
    #[prost(uint32, tag = "2")]
    pub ty: u32,
    /// The leaf that `wire` is read as. With none, it is a whole value.
    #[prost(uint32, optional, tag = "3")]
    pub leaf: Option<u32>,
    /// The leaf is in its exact form.
    #[prost(bool, tag = "4")]
    pub exact: bool,
    /// A value or a leaf, in wire form.
    #[prost(bytes = "bytes", tag = "5")]
    pub wire: Bytes,
}

fn fields(data: &[u8]) {
    let import = |index| match index {
        1 => Some(Export::Name("name".into())),
        2 => Some(Export::Name(Bytes::from_static(b"\xff"))),
        3 => Some(Export::Object(Entity::from_bits(1))),
        _ => None,
    };
    let mut packets = Vec::new();
    for field in items::<Field>(data) {
        if let Some(packet) = field.packet {
            packets.push(ServerPacket {
                epoch: FIRST_EPOCH,
                poses: Bytes::new(),
                ..packet
            });
        }
        let Some(ty) = GAME.schema().types().get(field.ty as usize) else {
            continue;
        };
        if let Some(leaf) = field.leaf {
            let leaf = leaf as usize;
            if let Ok(stored) = ty.leaf_from_wire(leaf, &field.wire, field.exact, &import) {
                // A leaf is checked as a value that has no other.
                let mut leaves = vec![Bytes::new(); ty.leaf_count()];
                leaves[leaf] = stored;
                check_value(ty, &ty.join(&leaves));
            }
        } else if let Ok(stored) = ty.from_wire(&field.wire, &import) {
            check_value(ty, &stored);
        }
    }
    if !packets.is_empty() {
        decode(packets.into_iter());
    }
}

fn field_seeds() -> Vec<Vec<u8>> {
    let level = GAME
        .load_level("yard", &Limits::default())
        .expect("the level is valid");
    let value = &level.template(0).expect("it has a chest").components[0];
    let ty = value.ty(GAME.schema());
    let mut inline = |_| None;
    let whole = Field {
        ty: value.r#type,
        wire: ty.to_wire(&value.bytes, &mut inline),
        ..Field::default()
    };
    let mut seeds = Vec::new();
    for (leaf, stored) in (0..).zip(ty.split(&value.bytes).expect("it is valid")) {
        for exact in [false, true] {
            let wire = ty.leaf_to_wire(
                leaf as usize,
                &stored,
                Form {
                    audience: Audience::Owner,
                    exact,
                },
                &mut inline,
            );
            seeds.push(list(&[Field {
                leaf: Some(leaf),
                exact,
                wire,
                ..whole.clone()
            }]));
        }
    }
    let packets = recorded_packets().map(|packet| Field {
        packet: Some(packet),
        ..Field::default()
    });
    seeds.extend([list(&[whole]), list(&packets.collect::<Vec<_>>())]);
    seeds
}

fn input(data: &[u8]) {
    let mut log = InputLog::default();
    let schema = GAME.schema();
    let settings = Settings::default();
    // Frame 12 is about where the recording begins.
    for (frame, packet) in (12..).zip(items::<InputFrames>(data)) {
        let timing = Timing {
            arrived: frame as f64,
            round_trip: 1.0,
            interpolation_gaps: 1.5,
        };
        // The log must stay usable after a packet that it refuses.
        let _ = log.receive(&packet, frame, timing, schema, &settings);
        let FrameInput {
            value, view_time, ..
        } = log.take(frame + 1, 30.0, schema);
        if let Some(value) = value {
            check_value(value.ty(schema), &value.bytes);
        }
        assert!(view_time.is_none_or(|time| time.is_finite() && time <= (frame + 1) as f64));
    }
}

fn input_seeds() -> Vec<Vec<u8>> {
    let input_of = |step: &Step| ClientPacket::decode(step.datagram.clone()?).ok()?.input;
    let packets: Vec<_> = RECORDING.up.iter().filter_map(input_of).collect();
    vec![list(&packets)]
}

fn url(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    for bare_word in [BareWord::Host, BareWord::Level] {
        if let Ok(flow::Target::Server(address)) = flow::Target::parse(&text, bare_word) {
            assert!(!address.host.is_empty() && address.port != 0);
        }
    }
    if let Ok(address) = bind_address(&text) {
        assert_eq!(bind_address(&address.to_string()).ok(), Some(address));
    }
}

fn url_seeds() -> Vec<Vec<u8>> {
    let pinned = format!(
        "greenroom://[::1]:7777/a%20b?fingerprint={}",
        "aB:".repeat(32)
    );
    let for_browsers = format!("a.test?pin={}&websocket=wss://b.test/", "0f".repeat(32));
    let urls = [
        &pinned,
        "yard",
        "7777",
        "127.0.0.1:1/yard?listen&port=2",
        "bücher.test/?insecure",
        "y?dedicated",
        &for_browsers,
    ];
    urls.map(Vec::from).into()
}

/// What is accepted must also run.
fn level(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let level = Level::from_toml(&text, "fuzz.toml", &GAME);
    let settings = Settings::from_toml(&text, "fuzz.toml");
    if level.is_err() && settings.is_err() {
        return;
    }
    let mut level = level.unwrap_or_else(|_| Level::named("empty"));
    let setup = Setup::new(
        "main",
        "field",
        &GAME,
        settings.unwrap_or_default(),
        NetMode::DedicatedServer,
    );
    if let Ok(setup) = setup
        && level
            .prepare("fuzz", GAME.catalog(), &setup.settings.limits)
            .is_ok()
    {
        let mut authority = Authority::new(&setup, Box::new(()), Box::new(()), Duration::ZERO);
        let mut posts = Vec::new();
        authority.begin(level.into(), &mut posts);
        authority.run_frame(&mut Lent::default(), &mut posts);
        authority.capture(&mut posts);
    }
}

fn level_seeds() -> Vec<Vec<u8>> {
    let settings = table_of(&Settings::default()).expect("they fit TOML");
    vec![LEVEL_FILE.into(), settings.to_string().into()]
}
