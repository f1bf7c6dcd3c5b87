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

/// Jitter and loss apply in each direction, and half of the latency does.
#[derive(Clone, Copy, Default, serde::Deserialize)]
pub struct Faults {
    latency_ms: f64,
    jitter_ms: f64,
    loss: f64,
}

impl Faults {
    /// How long a packet takes, if it arrives.
    fn delay(self, dice: &mut Pcg64Mcg) -> Option<Duration> {
        let millis = self.latency_ms / 2.0 + self.jitter_ms * dice.random_range(-1.0..=1.0);
        (dice.random::<f64>() >= self.loss.min(0.9))
            .then(|| Duration::from_secs_f64(millis.clamp(0.0, 2_000.0) / 1e3))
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
    let (socket, mut dice, mut client, mut buffer) = (
        Rc::new(socket),
        Pcg64Mcg::seed_from_u64(0),
        None,
        [0; 2_048],
    );
    loop {
        let Ok((length, from)) = socket.recv_from(&mut buffer).await else {
            continue;
        };
        client = if from == server { client } else { Some(from) };
        let to = if from == server { client } else { Some(server) };
        let delay = faults
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .delay(&mut dice);
        if let Some((to, delay)) = to.zip(delay) {
            let (socket, packet) = (socket.clone(), buffer[..length].to_vec());
            spawn_local(async move {
                tokio::time::sleep(delay).await;
                socket.send_to(&packet, to).await
            });
        }
    }
}
