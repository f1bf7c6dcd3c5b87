//! The client's Replicator: decodes and acks in the background, and passes all on to the World in
//! order.
//!
//! An ack means "applied", so nothing that is acked is ever dropped. While the game does not read
//! its mail, datagrams are dropped unacked instead, and the server sends their news again later.

use bytes::Bytes;

use super::decoder::{Decoded, Decoder};
use crate::catalog::Catalog;
use crate::ids::{LevelKey, Owner};
use crate::level::described_templates;
use crate::mail::{
    Acked, Applied, Down, LevelRef, LoadLevel, ServerPacket, Templates, ToClient,
    ToClientConnection, ToClientReplicator, ToClientWorld, Up, uuid_of,
};
use crate::pose_format::Format;
use crate::post::ClientPost;
use crate::reason::{Cause, Reason};
use crate::settings::Limits;
use crate::time::Rates;
use crate::translator::Translator;

/// The unread mail, in about bytes, at which datagrams are dropped.
const BUSY: u64 = 16 << 20;
/// The unread mail, in about bytes, beyond which the session ends.
const FULL: u64 = 64 << 20;

/// About the memory that mail for the World takes.
pub(crate) fn weight(mail: &ToClientWorld) -> u64 {
    let ToClientWorld::Update(update) = mail else {
        return 256 + mail.encoded_len() as u64;
    };
    let proxies = update.states.iter().map(|proxy| &proxy.state);
    let corrections = update
        .corrections
        .iter()
        .map(|correction| &correction.state);
    let components = proxies
        .chain(corrections)
        .flatten()
        .flat_map(|state| &state.components);
    let events = update.events.iter().map(|received| &received.event);
    let value_bytes: usize = components
        .chain(events)
        .map(|value| 48 + value.bytes.len())
        .sum();
    let items =
        update.samples.len() + update.states.len() + update.corrections.len() + update.events.len();
    (256 + 80 * items + value_bytes) as u64
}

/// How a packet came.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Carrier {
    Datagram,
    Stream,
}

pub(crate) struct ClientReplicator {
    catalog: Catalog,
    /// It is there for a server of another version, whose catalog the packets are decoded with. An
    /// `Err` is why this client can use that server's hubs and none of its worlds.
    translator: Result<Option<Translator>, Reason>,
    limits: Limits,
    player: Owner,
    rates: Rates,
    /// The epoch of the last `LoadLevel`. Packets of any other are dropped.
    epoch: u32,
    /// The decoder of that epoch. There is none outside a world, or after a failure.
    decoder: Option<Decoder>,
    /// How many packets of this epoch have come by the stream.
    reliable_packets: u64,
    /// The highest sequence number of this epoch.
    sequence: u64,
    /// The [`weight`] of the mail that the World has not read yet.
    unread: u64,
}

impl ClientReplicator {
    pub fn new(catalog: Catalog, limits: Limits) -> Self {
        Self {
            catalog,
            translator: Ok(None),
            limits,
            player: Owner::SERVER,
            rates: Rates::default(),
            epoch: 0,
            decoder: None,
            reliable_packets: 0,
            sequence: 0,
            unread: 0,
        }
    }

    pub fn handle(&mut self, mail: ToClientReplicator, out: &mut Vec<ClientPost>) {
        match mail {
            ToClientReplicator::Packet(_) | ToClientReplicator::Link(_) if self.unread >= BUSY => {}
            ToClientReplicator::Packet(ServerPacket {
                hub: Some(packet), ..
            }) => self.pass(ToClientWorld::Hub(packet), out),
            ToClientReplicator::Packet(packet) => self.on_packet(packet, Carrier::Datagram, out),
            ToClientReplicator::Link(link) => self.pass(ToClientWorld::Link(link), out),
            ToClientReplicator::Flow(ToClient {
                body: Some(Down::Packet(packet)),
            }) => self.on_packet(packet, Carrier::Stream, out),
            ToClientReplicator::Flow(flow) => {
                if let Some(body) = &flow.body {
                    self.on_flow(body, out);
                }
                self.pass(ToClientWorld::Flow(flow), out);
            }
            ToClientReplicator::Templates(templates) => {
                // Those of another version's server have come with its word to load.
                if templates.epoch == self.epoch
                    && matches!(self.translator, Ok(None))
                    && let Some(decoder) = &mut self.decoder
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
                self.player = Owner(accept.owner);
                self.rates = Rates::new(accept.tick_rate, accept.send_rate);
                self.translator = Translator::for_server(&self.catalog, &accept.catalog);
            }
            Down::LoadLevel(load) => {
                let begun = self.begin_level(load);
                if let Err(reason) =
                    begun.and_then(|()| self.add_described(&load.level, &load.description))
                {
                    self.fail(reason, out);
                }
            }
            Down::LoadAdditive(load) => {
                if let Err(reason) = self.add_described(&load.level, &load.description) {
                    self.fail(reason, out);
                }
            }
            Down::UnloadLevel(unload) => {
                if let Some(decoder) = &mut self.decoder {
                    decoder.remove_level(LevelKey::of(uuid_of(&unload.uuid)));
                }
            }
            Down::KillWorld(_) | Down::KillSession(_) => self.decoder = None,
            _ => {}
        }
    }

    fn begin_level(&mut self, load: &LoadLevel) -> Result<(), Reason> {
        self.epoch = load.epoch;
        self.reliable_packets = 0;
        self.sequence = 0;
        let catalog = match self.translator.clone()? {
            Some(translator) => translator.theirs,
            None => self.catalog.clone(),
        };
        let format = load.format.as_ref();
        let Some(format) = format.and_then(|format| Format::new(format, self.rates)) else {
            return Err(Reason::new(
                Cause::Protocol,
                "the server's pose format is not valid",
            ));
        };
        self.decoder = Some(Decoder::new(catalog, self.limits, self.player, format));
        Ok(())
    }

    /// Gives the decoder a level that a server of another version has described.
    fn add_described(
        &mut self,
        level: &Option<LevelRef>,
        description: &Bytes,
    ) -> Result<(), Reason> {
        let (Ok(Some(translator)), Some(decoder), Some(level)) =
            (&self.translator, &mut self.decoder, level)
        else {
            return Ok(());
        };
        let entities = described_templates(description, &translator.theirs, &self.limits).map_err(
            |error| {
                Reason::new(
                    Cause::Level,
                    format!("the server's level cannot be read: {error}"),
                )
            },
        )?;
        decoder.add_level(Templates {
            epoch: self.epoch,
            level: LevelKey::of(uuid_of(&level.uuid)).0,
            entities,
        });
        Ok(())
    }

    fn on_packet(&mut self, packet: ServerPacket, carrier: Carrier, out: &mut Vec<ClientPost>) {
        let epoch = packet.epoch;
        let sequence = packet.sequence;
        if epoch != self.epoch {
            return;
        }
        let Some(decoder) = &mut self.decoder else {
            return;
        };
        if carrier == Carrier::Datagram && !packet.exports.is_empty() {
            let reason = Reason::new(Cause::Protocol, "the server sent an export in a datagram");
            self.fail(reason, out);
            return;
        }
        let Decoded {
            mut update,
            is_whole,
        } = match decoder.decode(packet) {
            Ok(decoded) => decoded,
            Err(error) => {
                let text = format!("the server sent a bad packet: {error}");
                self.fail(Reason::new(Cause::Protocol, text), out);
                return;
            }
        };
        if let Ok(Some(translator)) = &self.translator {
            translator.update_to_ours(&mut update);
        }
        update.missed = sequence.saturating_sub(self.sequence).saturating_sub(1);
        self.sequence = self.sequence.max(sequence);

        if carrier == Carrier::Stream {
            self.reliable_packets += 1;
            let applied = Up::Applied(Applied {
                epoch,
                packets: self.reliable_packets,
            });
            out.push(ClientPost::Connection(ToClientConnection::Send(
                applied.into(),
            )));
        } else if is_whole {
            // An ack lets the server use each of the packet's poses as a baseline.
            let acked = Acked { epoch, sequence };
            out.push(ClientPost::Connection(ToClientConnection::Acked(acked)));
        }
        self.pass(ToClientWorld::Update(update), out);
    }

    /// Hands mail to the World, and counts it as unread.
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
