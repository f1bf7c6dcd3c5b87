//! The client's Replicator: decodes and acks in the background, and passes all on to the World in order.
//!
//! An ack means "applied", so nothing that is acked is ever dropped. While the game does not read its
//! mail, datagrams are dropped unacked instead, and the server sends their news again later.

use super::decoder::Decoder;
use crate::catalog::Catalog;
use crate::ids::{LevelKey, Owner};
use crate::mail::{
    Acked, Applied, Down, ServerPacket, ToClient, ToClientConnection, ToClientReplicator,
    ToClientWorld, Up, uuid_of,
};
use crate::pose_format::Format;
use crate::post::ClientPost;
use crate::reason::{Cause, Reason};
use crate::settings::Limits;
use crate::time::Rates;

/// The unread mail, in about bytes, at which datagrams are dropped, and at which the session ends.
const BUSY: u64 = 16 << 20;
const FULL: u64 = 64 << 20;

/// About the memory that mail for the World takes.
pub(crate) fn weight(mail: &ToClientWorld) -> u64 {
    let update = match mail {
        ToClientWorld::Update(update) => update,
        other => return 256 + other.encoded_len() as u64,
    };
    let states = update
        .states
        .iter()
        .map(|it| &it.state)
        .chain(update.corrections.iter().map(|it| &it.state));
    let values = states
        .flatten()
        .flat_map(|state| &state.components)
        .chain(update.events.iter().map(|it| &it.event));
    let items =
        update.samples.len() + update.states.len() + update.corrections.len() + update.events.len();
    (256 + 80 * items + values.map(|value| 48 + value.bytes.len()).sum::<usize>()) as u64
}

pub(crate) struct ClientReplicator {
    catalog: Catalog,
    limits: Limits,
    player: Owner,
    rates: Rates,
    epoch: u32,
    decoder: Option<Decoder>,
    parcels: u64,
    /// The highest of this epoch.
    sequence: u64,
    unread: u64,
}

impl ClientReplicator {
    pub fn new(catalog: Catalog, limits: Limits) -> Self {
        Self {
            catalog,
            limits,
            player: Owner::SERVER,
            rates: Rates::default(),
            epoch: 0,
            decoder: None,
            parcels: 0,
            sequence: 0,
            unread: 0,
        }
    }

    pub fn handle(&mut self, mail: ToClientReplicator, out: &mut Vec<ClientPost>) {
        match mail {
            ToClientReplicator::Packet(ServerPacket {
                hub: Some(packet), ..
            }) if self.unread < BUSY => self.pass(ToClientWorld::Hub(packet), out),
            ToClientReplicator::Packet(packet) if self.unread < BUSY => {
                self.on_packet(packet, false, out)
            }
            ToClientReplicator::Link(link) if self.unread < BUSY => {
                self.pass(ToClientWorld::Link(link), out)
            }
            ToClientReplicator::Packet(_) | ToClientReplicator::Link(_) => {}
            ToClientReplicator::Flow(ToClient {
                body: Some(Down::Packet(packet)),
            }) => self.on_packet(packet, true, out),
            ToClientReplicator::Flow(flow) => {
                flow.body.as_ref().inspect(|body| self.on_flow(body, out));
                self.pass(ToClientWorld::Flow(flow), out);
            }
            ToClientReplicator::Templates(templates) => {
                if let Some(decoder) = self
                    .decoder
                    .as_mut()
                    .filter(|_| templates.epoch == self.epoch)
                {
                    decoder.add_level(templates);
                }
            }
            ToClientReplicator::Read(weight) => self.unread = self.unread.saturating_sub(weight),
        }
    }

    fn on_flow(&mut self, flow: &Down, out: &mut Vec<ClientPost>) {
        match flow {
            Down::Accept(accept) => {
                (self.player, self.rates) = (
                    Owner(accept.owner),
                    Rates::new(accept.tick_rate, accept.send_rate),
                )
            }
            Down::LoadLevel(load) => {
                let format = load
                    .format
                    .as_ref()
                    .and_then(|format| Format::new(format, self.rates));
                self.decoder = format.map(|format| {
                    Decoder::new(self.catalog.clone(), self.limits, self.player, format)
                });
                self.epoch = load.epoch;
                self.parcels = 0;
                self.sequence = 0;
                if self.decoder.is_none() {
                    self.fail(
                        Reason::new(Cause::Protocol, "the server's pose format is not valid"),
                        out,
                    );
                }
            }
            Down::UnloadLevel(unload) => self
                .decoder
                .iter_mut()
                .for_each(|it| it.remove_level(LevelKey::of(uuid_of(&unload.uuid)))),
            Down::KillWorld(_) | Down::KillSession(_) => self.decoder = None,
            _ => {}
        }
    }

    fn on_packet(&mut self, packet: ServerPacket, by_stream: bool, out: &mut Vec<ClientPost>) {
        let (epoch, sequence) = (packet.epoch, packet.sequence);
        let Some(decoder) = self.decoder.as_mut().filter(|_| epoch == self.epoch) else {
            return;
        };
        if !by_stream && !packet.exports.is_empty() {
            return self.fail(
                Reason::new(Cause::Protocol, "the server sent an export in a datagram"),
                out,
            );
        }
        let (mut update, whole) = match decoder.decode(packet) {
            Ok(decoded) => decoded,
            Err(error) => {
                return self.fail(
                    Reason::new(
                        Cause::Protocol,
                        format!("the server sent a bad packet: {error}"),
                    ),
                    out,
                );
            }
        };
        update.missed = sequence.saturating_sub(self.sequence).saturating_sub(1);
        self.sequence = self.sequence.max(sequence);
        if by_stream {
            self.parcels += 1;
            out.push(ClientPost::Connection(ToClientConnection::Send(
                Up::Applied(Applied {
                    epoch,
                    packets: self.parcels,
                })
                .into(),
            )));
        } else if whole {
            out.push(ClientPost::Connection(ToClientConnection::Acked(Acked {
                epoch,
                sequence,
            })));
        }
        self.pass(ToClientWorld::Update(update), out);
    }

    fn pass(&mut self, mail: ToClientWorld, out: &mut Vec<ClientPost>) {
        let was_full = self.unread > FULL;
        self.unread += weight(&mail);
        out.push(ClientPost::World(mail));
        if self.unread > FULL && !was_full {
            self.fail(
                Reason::new(
                    Cause::Limit,
                    "the game has not updated its client while 64 MiB of reliable data came in",
                ),
                out,
            );
        }
    }

    fn fail(&mut self, reason: Reason, out: &mut Vec<ClientPost>) {
        self.decoder = None;
        out.push(ClientPost::Connection(ToClientConnection::Close(
            reason.kill_session(),
        )));
    }
}
