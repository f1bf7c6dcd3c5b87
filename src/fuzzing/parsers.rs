//! The targets that feed one parser, and check that whatever it accepts is fit to use.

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
use crate::flow::bind_address;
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
use crate::schema::{Export, Form, Type};
use crate::server::{Authority, Setup};
use crate::settings::file::table_of;
use crate::settings::{Limits, Settings};

/// Pose bits, by frame, for a Decoder that has some entities.
pub const POSES: Target = Target {
    run: |data| {
        decode(
            items(data).map(|ServerPacket { frame, poses, .. }| ServerPacket {
                frame,
                poses,
                ..blank()
            }),
        )
    },
    seeds: || {
        let packets = recorded_packets().filter(|packet| !packet.poses.is_empty());
        let packets = packets.map(|ServerPacket { frame, poses, .. }| ServerPacket {
            frame,
            poses,
            ..blank()
        });
        vec![list(&packets.collect::<Vec<_>>())]
    },
};

/// Record bits for a Decoder, and the wire form of values and of their leaves.
pub const FIELDS: Target = Target {
    run: fields,
    seeds: field_seeds,
};

/// Packets of inputs, with a frame of the server's after each.
pub const INPUT: Target = Target {
    run: input,
    seeds: || {
        let packets = RECORDING
            .up
            .iter()
            .filter_map(|step| ClientPacket::decode(step.datagram.clone()?).ok()?.input);
        vec![list(&packets.collect::<Vec<_>>())]
    },
};

/// Session URLs and addresses to listen on. Nothing is looked up or opened.
pub const URL: Target = Target {
    run: url,
    seeds: || {
        let pinned = format!(
            "greenroom://[::1]:7777/a%20b?fingerprint={}",
            "aB:".repeat(32)
        );
        let urls = [
            &pinned,
            "yard",
            "7777",
            "127.0.0.1:1/yard?listen&port=2",
            "bücher.test/?insecure",
            "y?dedicated",
        ];
        urls.map(Vec::from).into()
    },
};

/// The text of level files and settings files.
pub const LEVEL: Target = Target {
    run: level,
    seeds: || {
        vec![
            LEVEL_FILE.into(),
            table_of(&Settings::default())
                .expect("they fit TOML")
                .to_string()
                .into(),
        ]
    },
};

/// A packet of the first load.
fn blank() -> ServerPacket {
    ServerPacket {
        epoch: 1,
        ..ServerPacket::default()
    }
}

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
            Down::Packet(packet) if packet.epoch == blank().epoch => Some(packet),
            _ => None,
        })
}

/// Gives packets to a Replicator that has followed the recording up to `ServerReady`.
fn decode(packets: impl Iterator<Item = ServerPacket>) {
    let (mut replicator, mut posts) = (
        ClientReplicator::new(GAME.catalog().clone(), Limits::default()),
        Vec::new(),
    );
    let join = RECORDING
        .down
        .iter()
        .filter_map(as_flow)
        .take_while(|flow| !matches!(flow, Down::ServerReady(_)));
    join.for_each(|flow| replicator.handle(ToClientReplicator::Flow(flow.into()), &mut posts));
    posts.clear();
    packets.for_each(|packet| {
        replicator.handle(
            ToClientReplicator::Flow(Down::Packet(packet).into()),
            &mut posts,
        )
    });
    for post in posts {
        if let ClientPost::World(ToClientWorld::Update(update)) = post {
            check_update(update);
        }
    }
}

fn check_update(
    Update {
        states,
        corrections,
        samples,
        ..
    }: Update,
) {
    let check_pose = |data: PoseData| {
        let pose = data.get();
        Pose::new(pose.position(), pose.rotation()).expect("a decoded pose is valid");
    };
    samples.iter().for_each(|sample| check_pose(sample.pose));
    for state in states
        .into_iter()
        .map(|it| it.state)
        .chain(corrections.into_iter().map(|it| it.state))
        .flatten()
    {
        check_pose(state.pose);
        state
            .components
            .iter()
            .for_each(|value| check_value(value.ty(GAME.schema()), &value.bytes));
    }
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

/// Records in `packet`, or else `wire` as a value or one of its leaves.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Field {
    #[prost(message, optional, tag = "1")]
    pub packet: Option<ServerPacket>,
    #[prost(uint32, tag = "2")]
    pub ty: u32,
    #[prost(uint32, optional, tag = "3")]
    pub leaf: Option<u32>,
    #[prost(bool, tag = "4")]
    pub exact: bool,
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
    for Field {
        packet,
        ty,
        leaf,
        exact,
        wire,
    } in items(data)
    {
        packets.extend(packet.map(|packet| ServerPacket {
            epoch: blank().epoch,
            poses: Bytes::new(),
            ..packet
        }));
        let Some(ty) = GAME.schema().types().get(ty as usize) else {
            continue;
        };
        let stored = match leaf.map(|leaf| leaf as usize) {
            None => ty.from_wire(&wire, &import),
            Some(leaf) => ty
                .leaf_from_wire(leaf, &wire, exact, &import)
                .map(|stored| {
                    let mut leaves = vec![Bytes::new(); ty.leaf_count()];
                    leaves[leaf] = stored;
                    ty.join(&leaves)
                }),
        };
        stored.iter().for_each(|stored| check_value(ty, stored));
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
    let (ty, mut inline) = (value.ty(GAME.schema()), |_| None);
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
                Form { owner: true, exact },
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
    let (mut log, schema, settings) = (InputLog::default(), GAME.schema(), Settings::default());
    // About where the recording begins.
    for (frame, packet) in (12..).zip(items::<InputFrames>(data)) {
        _ = log.receive(
            &packet,
            frame,
            Timing {
                arrived: frame as f64,
                round_trip: 1.0,
                interpolation_gaps: 1.5,
            },
            schema,
            &settings,
        );
        let crate::world::FrameInput {
            value, view_time, ..
        } = log.take(frame + 1, 30.0, schema);
        value.inspect(|value| check_value(value.ty(schema), &value.bytes));
        assert!(view_time.is_none_or(|time| time.is_finite() && time <= (frame + 1) as f64));
    }
}

fn url(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    for word_is_level in [false, true] {
        if let Ok(flow::Target::Server(address)) = flow::Target::parse(&text, word_is_level) {
            assert!(!address.host.is_empty() && address.port != 0);
        }
    }
    if let Ok(address) = bind_address(&text) {
        assert_eq!(bind_address(&address.to_string()).ok(), Some(address));
    }
}

/// What is accepted must also run.
fn level(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (level, settings) = (
        Level::from_toml(&text, "fuzz.toml", &GAME),
        Settings::from_toml(&text, "fuzz.toml"),
    );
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
        let (mut authority, mut posts) = (
            Authority::new(&setup, Box::new(()), Box::new(()), Default::default()),
            Vec::new(),
        );
        authority.begin(level.into(), &mut posts);
        authority.run_frame(&mut Lent::default(), &mut posts);
        authority.capture(&mut posts);
    }
}
