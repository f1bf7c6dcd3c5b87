//! A bad link for one real client: a UDP relay on loopback that delays and drops.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    rc::Rc,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use tokio::{
    net::UdpSocket,
    task::{LocalSet, spawn_local},
};

/// The most that is lost, whatever the page asks for.
const MAX_LOSS: f64 = 0.9;
/// The longest that a packet is held, whatever the page asks for.
const MAX_DELAY_MS: f64 = 2_000.0;

/// What the relay does to packets.
#[derive(Clone, Copy, Default, serde::Deserialize)]
pub struct Faults {
    /// What is added to the round trip, half of it each way.
    latency_ms: f64,
    /// The most by which a packet's delay varies, either way.
    jitter_ms: f64,
    /// The share of packets that is dropped, in each direction.
    loss: f64,
}

impl Faults {
    /// How long a packet takes, if it arrives.
    fn delay(self, dice: &mut Pcg64Mcg) -> Option<Duration> {
        let millis = self.latency_ms / 2.0 + self.jitter_ms * dice.random_range(-1.0..=1.0);
        let arrives = dice.random::<f64>() >= self.loss.min(MAX_LOSS);
        arrives.then(|| Duration::from_secs_f64(millis.clamp(0.0, MAX_DELAY_MS) / 1e3))
    }
}

/// Relays between `server` and whoever sends to the returned address, until the process ends.
pub fn start(server: SocketAddr, faults: Arc<Mutex<Faults>>) -> io::Result<SocketAddr> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let socket = runtime.block_on(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let address = socket.local_addr()?;
    std::thread::Builder::new()
        .name("relay".into())
        .spawn(move || LocalSet::new().block_on(&runtime, relay(socket, server, faults)))?;
    Ok(address)
}

async fn relay(socket: UdpSocket, server: SocketAddr, faults: Arc<Mutex<Faults>>) {
    let socket = Rc::new(socket);
    let mut dice = Pcg64Mcg::seed_from_u64(0);
    // The client is whoever has sent last, other than the server.
    let mut client = None;
    let mut buffer = [0; 2_048];
    loop {
        let Ok((length, from)) = socket.recv_from(&mut buffer).await else {
            continue;
        };
        let to = if from == server {
            client
        } else {
            client = Some(from);
            Some(server)
        };
        let delay = faults
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .delay(&mut dice);
        if let (Some(to), Some(delay)) = (to, delay) {
            let socket = socket.clone();
            let packet = buffer[..length].to_vec();
            spawn_local(async move {
                tokio::time::sleep(delay).await;
                socket.send_to(&packet, to).await
            });
        }
    }
}
