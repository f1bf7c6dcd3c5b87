//! The public options for browsers.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use super::pins::{LONGEST_PERIOD, Pins};
use super::{Browsers, Certificate, listener};
use crate::actors::net::Identity;
use crate::error::{Error, Result};
use crate::flow::{bind_address, is_websocket_url};
use crate::transport::origins::Origins;

/// How a server takes browsers; see [`ServerBuilder::web`](crate::ServerBuilder::web).
///
/// WebTransport shares the server's UDP port. With no more said, its certificate is made and
/// rotated by the server, and browsers accept it by the pins in
/// [`Server::web_url`](crate::Server::web_url). Pins do not apply to WebSocket, so that is then
/// unencrypted, and listens on loopback alone.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Web {
    certificate: Option<Identity>,
    rotation: Option<Duration>,
    origins: Vec<String>,
    /// The TCP address to listen on, as it was given.
    websocket: Option<String>,
    /// The URL under which a proxy serves that.
    proxy: Option<String>,
}

impl Web {
    /// Takes every page, with pinned certificates.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shows browsers a certificate that an authority has signed, in place of pinned ones. The
    /// WebSocket is then `wss://`, and listens on the server's own address.
    pub fn certificate(mut self, certificate: Identity) -> Self {
        self.certificate = Some(certificate);
        self
    }

    /// Sets how long each pinned certificate serves. A URL holds for one to two such periods.
    /// Default: 11 days, which is also the most.
    pub fn rotate_every(mut self, period: Duration) -> Self {
        self.rotation = Some(period);
        self
    }

    /// Allows the pages of an origin, such as `https://game.example`. After the first call, all
    /// others are refused.
    pub fn allow_origin(mut self, origin: &str) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Sets the TCP address of the WebSocket, such as `0.0.0.0:443`. Without a
    /// [certificate](Self::certificate) it is unencrypted. Default: the number of the UDP port.
    pub fn websocket(mut self, address: impl fmt::Display) -> Self {
        self.websocket = Some(address.to_string());
        self
    }

    /// Says that browsers reach the WebSocket through a proxy, under this URL. The proxy does the
    /// encryption, and the last address in its `X-Forwarded-For` counts as the player's. So nobody
    /// else may be able to reach the WebSocket's own address.
    pub fn websocket_proxy(mut self, url: &str) -> Self {
        self.proxy = Some(url.into());
        self
    }

    /// Checks the options, and opens the TCP port of a server whose UDP address is `udp`.
    /// `is_any_port` says that the system has picked that.
    pub(crate) fn open(
        self,
        udp: SocketAddr,
        is_any_port: bool,
    ) -> Result<(Arc<Browsers>, TcpListener)> {
        let origins = Origins::parse(&self.origins)?;
        let period = self.rotation.unwrap_or(LONGEST_PERIOD);
        if !(Duration::from_secs(1)..=LONGEST_PERIOD).contains(&period) {
            return Err(Error::Invalid(format!(
                "certificates cannot rotate every {period:?}; it must be from a second to 11 days"
            )));
        }
        if let Some(url) = self.proxy.as_ref().filter(|url| !is_websocket_url(url)) {
            return Err(Error::Invalid(format!(
                "the proxy's URL {url:.200?} does not begin with wss://"
            )));
        }
        let socket = self.bind(udp, is_any_port)?;
        let port = socket.local_addr().map_or(0, |address| address.port());
        let websocket = match &self.proxy {
            Some(url) => url.clone(),
            None if port == udp.port() => String::new(),
            None => port.to_string(),
        };
        let certificate = match self.certificate {
            Some(identity) => Certificate::Signed(identity),
            None => Certificate::Pinned(Mutex::new(Pins::new(SystemTime::now(), period))),
        };
        let browsers = Browsers {
            certificate,
            origins,
            websocket,
            is_behind_proxy: self.proxy.is_some(),
        };
        Ok((Arc::new(browsers), socket))
    }

    fn bind(&self, udp: SocketAddr, is_any_port: bool) -> Result<TcpListener> {
        let is_encrypted = self.certificate.is_some() && self.proxy.is_none();
        let address = match &self.websocket {
            Some(address) => bind_address(address)?,
            None if is_encrypted || udp.ip().is_loopback() => udp,
            None => (Ipv4Addr::LOCALHOST, udp.port()).into(),
        };
        let mut socket = listener::bind(address);
        // A number that was free for UDP need not be for TCP.
        if socket.is_err() && is_any_port && self.websocket.is_none() {
            socket = listener::bind((address.ip(), 0).into());
        }
        socket.map_err(|cause| {
            Error::Runtime(format!(
                "cannot open the TCP address {address} for WebSocket: {cause}"
            ))
        })
    }
}
