//! Reads and forges a client's decrypted traffic, in protobuf's text format.

use std::{
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use greenroom::{Event, Payload, Sim, SimClient, prost::Message};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};

fn descriptor(name: &str) -> MessageDescriptor {
    static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
        let mut compiler =
            protox::Compiler::new([concat!(env!("CARGO_MANIFEST_DIR"), "/proto")]).unwrap();
        compiler.open_file("wire.proto").unwrap().descriptor_pool()
    });
    POOL.get_message_by_name(&format!("greenroom.internal.{name}"))
        .unwrap()
}

/// A `ToServer`, for the stream.
pub fn message(text: &str) -> Payload {
    Payload::message(
        DynamicMessage::parse_text_format(descriptor("ToServer"), text)
            .unwrap()
            .encode_to_vec(),
    )
}

/// A `ToClient`, encoded.
pub fn server_message(text: &str) -> Vec<u8> {
    DynamicMessage::parse_text_format(descriptor("ToClient"), text)
        .unwrap()
        .encode_to_vec()
}

pub fn text(payload: &Payload) -> String {
    decode(payload).to_text_format()
}

pub fn decode(payload: &Payload) -> DynamicMessage {
    let name = match (payload.from_server, payload.reliable) {
        (true, true) => "ToClient",
        (true, false) => "ServerPacket",
        (false, true) => "ToServer",
        (false, false) => "ClientPacket",
    };
    DynamicMessage::decode(descriptor(name), &payload.bytes[..]).unwrap()
}

/// Collects all that a client receives.
pub fn record(sim: &mut Sim, client: SimClient) -> Arc<Mutex<Vec<Payload>>> {
    let received = Arc::<Mutex<Vec<_>>>::default();
    let log = received.clone();
    sim.intercept(client, move |payload| {
        log.lock()
            .unwrap()
            .extend(payload.from_server.then(|| payload.clone()));
        vec![payload]
    });
    received
}

/// How many payloads hold `text`, at any bit offset, as packed fields need not begin at a byte.
pub fn count(payloads: &[Payload], text: &str) -> usize {
    let holds = |bytes: &[u8], shift: u32| {
        let next = bytes.iter().skip(1).chain([&0]);
        let shifted: Vec<_> = bytes
            .iter()
            .zip(next)
            .map(|(&a, &b)| (u16::from_le_bytes([a, b]) >> shift) as u8)
            .collect();
        shifted
            .windows(text.len())
            .any(|window| window == text.as_bytes())
    };
    payloads
        .iter()
        .filter(|payload| (0..8).any(|shift| holds(&payload.bytes, shift)))
        .count()
}

pub fn field_length(payload: &Payload, field: &str) -> usize {
    field_bytes(payload, field).len()
}

/// A `bytes` field of the server's packet, if the payload has one.
pub fn field_bytes(payload: &Payload, field: &str) -> Vec<u8> {
    let message = decode(payload);
    let packet = message.get_field_by_name("packet");
    let packet = packet
        .as_ref()
        .and_then(|packet| packet.as_message())
        .unwrap_or(&message);
    packet
        .get_field_by_name(field)
        .map_or(Vec::new(), |value| value.as_bytes().unwrap().to_vec())
}

/// A `ClientPacket`, as a datagram.
pub fn datagram(text: &str) -> Payload {
    Payload::datagram(
        DynamicMessage::parse_text_format(descriptor("ClientPacket"), text)
            .unwrap()
            .encode_to_vec(),
    )
}

/// Has a client send these with whatever it sends next.
pub fn forge(sim: &mut Sim, client: SimClient, mut forged: Vec<Payload>) {
    sim.intercept(client, move |payload| match payload.from_server {
        true => vec![payload],
        false => forged.drain(..).chain([payload]).collect(),
    });
}

/// A client's datagram with its `InputFrames` changed, if it has any.
pub fn edit_input(payload: &Payload, edit: impl FnOnce(&mut DynamicMessage)) -> Option<Payload> {
    let mut packet = Some(decode(payload)).filter(|packet| packet.has_field_by_name("input"))?;
    edit(packet.get_field_by_name_mut("input")?.as_message_mut()?);
    Some(Payload::datagram(packet.encode_to_vec()))
}

/// A field of a protobuf message that holds these bytes.
pub fn field(number: u32, bytes: &[u8]) -> Vec<u8> {
    let mut field = Vec::new();
    greenroom::prost::encoding::bytes::encode(number, &bytes.to_vec(), &mut field);
    field
}

/// A client's `GameEvent`, as it is sent for this event, and the epoch of its packet.
pub fn sample<T: Event>(sim: &mut Sim, client: SimClient, event: T) -> (u32, DynamicMessage) {
    let (sender, samples) = std::sync::mpsc::channel();
    sim.intercept(client, move |payload| {
        let whole = decode(&payload);
        let inner = whole.get_field_by_name("packet");
        let packet = inner
            .as_ref()
            .and_then(|packet| packet.as_message())
            .unwrap_or(&whole);
        let events = packet
            .get_field_by_name("events")
            .filter(|_| !payload.from_server);
        if let Some(event) = events.as_ref().and_then(|events| events.as_list()?.first()) {
            let epoch = packet.get_field_by_name("epoch").unwrap().as_u32().unwrap();
            let _ = sender.send((epoch, event.as_message().unwrap().clone()));
        }
        vec![payload]
    });
    sim.client(client).send(event).unwrap();
    sim.run(Duration::from_millis(500));
    let (epoch, mut event) = samples.try_recv().unwrap();
    event.clear_field_by_name("number");
    (epoch, event)
}

/// A `ClientPacket` that holds an event `count` times.
pub fn packed((epoch, event): &(u32, DynamicMessage), count: usize) -> Vec<u8> {
    [
        &datagram(&format!("epoch: {epoch}")).bytes[..],
        &field(5, &event.encode_to_vec()).repeat(count),
    ]
    .concat()
}

/// A `ClientPacket` as a message for the stream.
pub fn by_stream(packet: &[u8]) -> Payload {
    Payload::message(field(9, packet))
}

/// Takes the features out of a client's handshake, so that both ends do as in the first release.
pub fn offer_no_features(sim: &mut Sim, client: SimClient) {
    sim.intercept(client, |payload| {
        let mut message = decode(&payload);
        if !message.has_field_by_name("handshake") {
            return vec![payload];
        }
        message
            .get_field_by_name_mut("handshake")
            .unwrap()
            .as_message_mut()
            .unwrap()
            .clear_field_by_name("features");
        vec![Payload::message(message.encode_to_vec())]
    });
}
