//! A TCP connection, with or without TLS, as a stream that never blocks.

use std::{
    cell::Cell,
    io::{self, ErrorKind::WouldBlock, Read, Write},
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use rustls::{ServerConfig, ServerConnection};
use tokio::{io::Interest, net::TcpStream, sync::Notify};

use crate::actors::net::Traffic;

/// The bytes that are read from one peer before the others have their turn.
const TURN: usize = 64 << 10;

/// What the carrier shares with the listener, which waits for its socket.
pub(super) struct Tcp {
    socket: TcpStream,
    traffic: Arc<Traffic>,
    /// The bytes that may still be read in this turn.
    allowance: Cell<usize>,
    /// Whether the last write found the socket's buffer full.
    is_full: Cell<bool>,
    /// Tells the listener that the carrier has read all that it could.
    pub turn_ended: Notify,
    /// Tells it that the carrier has gone.
    pub dropped: Notify,
}

impl Tcp {
    pub async fn new(socket: TcpStream, traffic: Arc<Traffic>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        // Until then tokio takes a new socket for full.
        socket.writable().await?;
        Ok(Self {
            socket,
            traffic,
            allowance: Cell::new(TURN),
            is_full: Cell::new(false),
            turn_ended: Notify::new(),
            dropped: Notify::new(),
        })
    }

    pub fn is_full(&self) -> bool {
        self.is_full.get()
    }

    /// Waits until there may be something to read, and begins a turn.
    pub async fn next_turn(&self) {
        // A turn that has used its allowance leaves the socket ready.
        if self.allowance.get() == 0 {
            tokio::task::yield_now().await;
        }
        // The next read shows any error.
        let _ = self.socket.ready(Interest::READABLE).await;
        self.allowance.set(TURN);
    }
}

impl Read for &Tcp {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 {
            return Err(WouldBlock.into());
        }
        let length = self.socket.try_read(buffer)?;
        self.allowance.update(|left| left.saturating_sub(length));
        self.traffic.received_packets.fetch_add(1, Relaxed);
        self.traffic
            .received_bytes
            .fetch_add(length as u64, Relaxed);
        Ok(length)
    }
}

impl Write for &Tcp {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.socket.try_write(bytes);
        self.is_full.set(written.is_err());
        let length = written?;
        self.traffic.sent_packets.fetch_add(1, Relaxed);
        self.traffic.sent_bytes.fetch_add(length as u64, Relaxed);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What the WebSocket reads and writes.
pub(super) struct Stream {
    pub tcp: Rc<Tcp>,
    tls: Option<ServerConnection>,
}

impl Stream {
    pub fn new(tcp: Rc<Tcp>, tls: Option<Arc<ServerConfig>>) -> Result<Self, rustls::Error> {
        let tls = tls.map(ServerConnection::new).transpose()?;
        Ok(Self { tcp, tls })
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut &*self.tcp).read(buffer),
            None => (&*self.tcp).read(buffer),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut &*self.tcp).write(bytes),
            None => (&*self.tcp).write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut &*self.tcp).flush(),
            None => Ok(()),
        }
    }
}
