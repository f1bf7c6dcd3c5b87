//! The two targets that play one side of a whole session. Their seeds are recorded from honest peers.

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;

use super::{Target, client::Client, items, list, server::Server};
use crate::hub::HubState;
use crate::ids::PeerId;
use crate::transport::{Path, Wire};

pub(super) const PATH: Path = Path {
    rtt: Duration::from_millis(30),
    window: 100_000,
    datagrams_queued: false,
    unsent: 0,
    sent_packets: 0,
    lost_packets: 0,
    sent_bytes: 0,
    received_bytes: 0,
};
const START: Duration = Duration::from_secs(1);
/// In milliseconds: a little over a frame, and the longest hitch.
pub(super) const TICK: u32 = 34;
const MAX_WAIT: u32 = 5_000;
const HONEST: PeerId = PeerId(1);
/// The client whose part the fuzzer plays, or whose server it plays.
pub(super) const SUBJECT: PeerId = PeerId(2);

/// What comes from the peer, then the milliseconds until the next update. With 0 there is no update.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Step {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub message: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub datagram: Option<Bytes>,
    #[prost(uint32, tag = "3")]
    pub wait: u32,
}

fn drain(wire: &mut Wire) -> Vec<Step> {
    let messages = wire.messages.drain(..).map(|(_, message)| Step {
        message: Some(message),
        ..Step::default()
    });
    messages
        .chain(wire.datagrams.drain(..).map(|datagram| Step {
            datagram: Some(datagram),
            ..Step::default()
        }))
        .collect()
}

fn duration(wait: u32) -> Duration {
    Duration::from_millis(wait.min(MAX_WAIT).into())
}

/// All that the subject was sent, and all that it sent once it had joined.
#[derive(Default)]
pub(super) struct Recording {
    pub down: Vec<Step>,
    pub up: Vec<Step>,
}

pub(super) static RECORDING: LazyLock<Recording> = LazyLock::new(|| {
    let mut network = Network::joined();
    network.recording.up.clear();
    (0..34).for_each(|_| network.update(TICK));
    network.recording
});

struct Network {
    now: Duration,
    server: Server,
    clients: Vec<(PeerId, Client)>,
    recording: Recording,
}

impl Network {
    /// Two clients that are playing, and are in one hub.
    fn joined() -> Self {
        let mut server = Server::open(START);
        let clients = [HONEST, SUBJECT].map(|peer| {
            server.accept(peer, START);
            (peer, Client::connect(peer.0.into(), START))
        });
        let mut network = Self {
            now: START,
            server,
            clients: clients.into(),
            recording: Recording::default(),
        };
        while !network
            .clients
            .iter()
            .all(|(_, client)| client.core.is_playing())
        {
            assert!(network.now < 2 * START, "the clients did not join");
            network.update(TICK);
        }
        assert!(
            network
                .clients
                .iter()
                .all(|(_, client)| client.core.hub().state() == HubState::Connected)
        );
        network
    }

    fn update(&mut self, wait: u32) {
        let pause = Step {
            wait,
            ..Step::default()
        };
        for (peer, client) in &mut self.clients {
            let steps = std::mem::take(&mut client.sent);
            if *peer == SUBJECT {
                self.recording
                    .up
                    .extend(steps.iter().chain([&pause]).cloned());
            }
            steps
                .into_iter()
                .for_each(|step| self.server.receive(*peer, step, self.now));
        }
        self.server.update(self.now + duration(wait));
        for (peer, client) in &mut self.clients {
            let steps = self
                .server
                .ends
                .get_mut(peer)
                .map(|(_, wire)| drain(wire))
                .unwrap_or_default();
            if *peer == SUBJECT {
                self.recording
                    .down
                    .extend(steps.iter().chain([&pause]).cloned());
            }
            steps
                .into_iter()
                .for_each(|step| client.receive(step, self.now));
            client.update(self.now + duration(wait));
        }
        self.now += duration(wait);
    }
}

/// The whole of a recording, and some of its beginnings, which run faster.
fn seeds(steps: &[Step]) -> Vec<Vec<u8>> {
    [3, 2, 1]
        .map(|part| list(&steps[..steps.len() / part]))
        .into()
}

/// A client, and a server that may send anything.
pub const PACKETS: Target = Target {
    run: |data| drop(play_server(data)),
    seeds: || seeds(&RECORDING.down),
};

pub(super) fn play_server(data: &[u8]) -> Client {
    let (mut client, mut now) = (Client::connect(SUBJECT.0.into(), START), START);
    for step in items::<Step>(data) {
        let wait = duration(step.wait);
        client.receive(step, now);
        if !wait.is_zero() {
            now += wait;
            client.update(now);
        }
    }
    client.update(now + duration(TICK));
    client
}

/// A server, an honest client, and a client that may send anything once it has joined.
pub const SESSION: Target = Target {
    run: |data| _ = play_client(data),
    seeds: || seeds(&RECORDING.up),
};

pub(super) fn play_client(data: &[u8]) -> Server {
    let mut network = Network::joined();
    network.clients.retain(|(peer, _)| *peer == HONEST);
    for step in items::<Step>(data) {
        let wait = step.wait;
        network.server.receive(SUBJECT, step, network.now);
        if wait != 0 {
            network.update(wait);
        }
    }
    (0..2).for_each(|_| network.update(TICK));
    let honest = &network.clients[0].1;
    assert_eq!(honest.ended, None, "the honest client left");
    assert!(
        network.server.ends.contains_key(&HONEST),
        "the honest client lost its seat"
    );
    network.server
}
