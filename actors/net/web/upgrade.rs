//! The TLS and HTTP handshakes by which a TCP connection becomes a WebSocket.

use std::{
    cell::OnceCell,
    net::{IpAddr, SocketAddr},
    rc::Rc,
    sync::Arc,
};

use rustls::ServerConfig;
use tokio::net::TcpStream;
use tungstenite::{
    HandshakeError,
    handshake::server::{Request, Response},
    http::{HeaderMap, header::ORIGIN},
    protocol::WebSocketConfig,
};

use super::Browsers;
use super::tcp::{Stream, Tcp};
use super::websocket::WebSocket;
use crate::actors::net::context::NetContext;
use crate::transport::tunnel::MAX_FRAME;

type Failure = Box<dyn std::error::Error>;

/// Most frames are one input.
const READ_BUFFER: usize = 4 << 10;
/// A whole window fits. Only pongs to a peer that never reads could make it more.
const MAX_WRITE_BUFFER: usize = 2 << 20;

/// Takes a listener's connections through their handshakes.
pub(super) struct Upgrader {
    pub context: Rc<NetContext>,
    pub browsers: Arc<Browsers>,
    pub tls: Option<Arc<ServerConfig>>,
}

impl Upgrader {
    pub async fn upgrade(
        &self,
        socket: TcpStream,
        remote: SocketAddr,
    ) -> Result<WebSocket, Failure> {
        let tcp = Rc::new(Tcp::new(socket, self.context.config.traffic.clone()).await?);
        let stream = Stream::new(tcp.clone(), self.tls.clone())?;
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER)
            .max_write_buffer_size(MAX_WRITE_BUFFER)
            .max_frame_size(Some(MAX_FRAME))
            .max_message_size(Some(MAX_FRAME));

        let headers = OnceCell::new();
        let keep_headers = |request: &Request, response: Response| {
            headers.get_or_init(|| request.headers().clone());
            Ok(response)
        };
        // What the server writes here fits an empty socket, so only reading ever waits.
        let mut progress = tungstenite::accept_hdr_with_config(stream, keep_headers, Some(config));
        let socket = loop {
            match progress {
                Ok(socket) => break socket,
                Err(HandshakeError::Failure(cause)) => return Err(cause.into()),
                Err(HandshakeError::Interrupted(handshake)) => {
                    tcp.next_turn().await;
                    progress = handshake.handshake();
                }
            }
        };

        let headers = headers.get().ok_or("the request has no headers")?;
        let remote = match forwarded_for(headers) {
            Some(ip) if self.browsers.is_behind_proxy => SocketAddr::new(ip, remote.port()),
            _ => remote,
        };
        // A page is never shown a status, so one that is refused gets the reason in a close frame.
        let origin = headers.get(ORIGIN).map(|origin| origin.as_bytes());
        let refusal = self.browsers.origins.check(origin).err();
        Ok(WebSocket::new(
            socket,
            remote,
            self.context.clone(),
            refusal,
        ))
    }
}

/// The address that the nearest proxy has seen. Those before it are the client's own word.
fn forwarded_for(headers: &HeaderMap) -> Option<IpAddr> {
    let list = headers.get_all("x-forwarded-for").iter().next_back()?;
    list.to_str().ok()?.rsplit(',').next()?.trim().parse().ok()
}
