//! The two targets that play one side of a whole session. Their seeds are recorded from honest
//! peers.

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;

use super::{Target, client::Client, items, list, server::Server};
use crate::hub::HubState;
use crate::ids::PeerId;
use crate::transport::{Path, Wire};

/// What the server is told of every link.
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
/// The milliseconds between updates: a little over a frame.
pub(super) const TICK: u32 = 34;
/// The longest hitch, in milliseconds.
const MAX_WAIT: u32 = 5_000;
/// The client that keeps to the protocol, and must not suffer for the other.
const HONEST: PeerId = PeerId(1);
/// The client whose part the fuzzer plays, or whose server it plays.
pub(super) const SUBJECT: PeerId = PeerId(2);

/// What comes from the peer, and how long to wait after it.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Step {
    /// A reliable message.
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub message: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub datagram: Option<Bytes>,
    /// The milliseconds until the next update. With 0 there is no update.
    #[prost(uint32, tag = "3")]
    pub wait: u32,
}

impl Step {
    pub fn of_message(bytes: Bytes) -> Self {
        Self {
            message: Some(bytes),
            ..Self::default()
        }
    }

    pub fn of_datagram(bytes: Bytes) -> Self {
        Self {
            datagram: Some(bytes),
            ..Self::default()
        }
    }

    pub fn pause(wait: u32) -> Self {
        Self {
            wait,
            ..Self::default()
        }
    }
}

/// Takes what has been written to a wire: the messages of all lanes, then the datagrams.
fn drain(wire: &mut Wire) -> Vec<Step> {
    let messages = wire
        .messages
        .drain(..)
        .map(|(_, message)| Step::of_message(message));
    let datagrams = wire.datagrams.drain(..).map(Step::of_datagram);
    messages.chain(datagrams).collect()
}

fn duration(wait: u32) -> Duration {
    Duration::from_millis(wait.min(MAX_WAIT).into())
}

/// The subject's traffic in an honest session.
#[derive(Default)]
pub(super) struct Recording {
    /// All that it was sent.
    pub down: Vec<Step>,
    /// All that it sent once it had joined.
    pub up: Vec<Step>,
}

pub(super) static RECORDING: LazyLock<Recording> = LazyLock::new(|| {
    let mut network = Network::joined();
    network.recording.up.clear();
    for _ in 0..34 {
        network.update(TICK);
    }
    network.recording
});

/// A server and its clients, on links that lose nothing.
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

    /// Gives the server what the clients sent, updates it, and then does the same for each client.
    fn update(&mut self, wait: u32) {
        let later = self.now + duration(wait);
        for (peer, client) in &mut self.clients {
            let steps = std::mem::take(&mut client.sent);
            if *peer == SUBJECT {
                self.recording.up.extend_from_slice(&steps);
                self.recording.up.push(Step::pause(wait));
            }
            for step in steps {
                self.server.receive(*peer, step, self.now);
            }
        }
        self.server.update(later);
        for (peer, client) in &mut self.clients {
            let steps = match self.server.connections.get_mut(peer) {
                Some(connection) => drain(&mut connection.wire),
                None => Vec::new(),
            };
            if *peer == SUBJECT {
                self.recording.down.extend_from_slice(&steps);
                self.recording.down.push(Step::pause(wait));
            }
            for step in steps {
                client.receive(step, self.now);
            }
            client.update(later);
        }
        self.now = later;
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
    run: |data| {
        play_server(data);
    },
    seeds: || seeds(&RECORDING.down),
};

/// Plays the server's part from `data`, and returns the client that heard it.
pub(super) fn play_server(data: &[u8]) -> Client {
    let mut client = Client::connect(SUBJECT.0.into(), START);
    let mut now = START;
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
    run: |data| {
        play_client(data);
    },
    seeds: || seeds(&RECORDING.up),
};

/// Plays the subject's part from `data`, and returns the server that heard it.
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
    for _ in 0..2 {
        network.update(TICK);
    }
    let (_, honest) = &network.clients[0];
    assert_eq!(honest.ended, None, "the honest client left");
    assert!(
        network.server.connections.contains_key(&HONEST),
        "the honest client lost its seat"
    );
    network.server
}
