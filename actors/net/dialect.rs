//! What lies on a QUIC connection: Greenroom's lanes and datagrams as they are, or a WebTransport
//! session around them. ALPN decides.

use std::time::Duration;

use bytes::Bytes;
use quinn_proto::{Connection, StreamId};

use super::NetConfig;
#[cfg(feature = "web")]
use super::web::Http3;
use crate::transport::Closed;
use crate::transport::gate::{Class, Scope};
use crate::transport::lanes::{Reader, Writer};

pub(super) enum Dialect {
    Plain,
    #[cfg(feature = "web")]
    Browser(Box<Http3>),
}

#[cfg_attr(
    not(feature = "web"),
    expect(unused_variables, reason = "only a browser's dialect needs them all")
)]
impl Dialect {
    /// For a connection whose TLS handshake is done.
    pub fn negotiated(quic: &mut Connection, config: &NetConfig) -> Self {
        #[cfg(feature = "web")]
        if let Some(http3) = Http3::begin(quic, config) {
            return Self::Browser(Box::new(http3));
        }
        Self::Plain
    }

    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Plain)
    }

    /// Reads a browser's request stream. Returns whether its session has opened just now.
    pub fn read_request(&mut self, quic: &mut Connection) -> Result<bool, Closed> {
        match self {
            Self::Plain => Ok(false),
            #[cfg(feature = "web")]
            Self::Browser(http3) => http3.read_request(quic),
        }
    }

    pub fn read_message(
        &mut self,
        quic: &mut Connection,
        reader: &mut Reader<StreamId>,
        max: usize,
    ) -> Result<Option<Bytes>, Closed> {
        match self {
            Self::Plain => reader.next(quic, max),
            #[cfg(feature = "web")]
            Self::Browser(http3) => reader.next(&mut http3.session.lanes(quic), max),
        }
    }

    pub fn read_datagram(&self, quic: &mut Connection) -> Option<Bytes> {
        match self {
            Self::Plain => quic.datagrams().recv(),
            #[cfg(feature = "web")]
            Self::Browser(http3) => std::iter::from_fn(|| quic.datagrams().recv())
                .find_map(|datagram| http3.session.unwrap_datagram(datagram)),
        }
    }

    pub fn write_lane(
        &mut self,
        quic: &mut Connection,
        writer: &mut Writer<StreamId>,
        scope: Scope,
        max: usize,
    ) -> Option<(Class, usize)> {
        match self {
            Self::Plain => writer.write(quic, scope, max),
            #[cfg(feature = "web")]
            Self::Browser(http3) => writer.write(&mut http3.session.lanes(quic), scope, max),
        }
    }

    pub fn write_datagram(&self, quic: &mut Connection, datagram: Bytes) {
        let datagram = match self {
            Self::Plain => datagram,
            // Chromium reads no more datagrams after an empty one.
            #[cfg(feature = "web")]
            Self::Browser(_) if datagram.is_empty() => return,
            #[cfg(feature = "web")]
            Self::Browser(http3) => http3.session.wrap_datagram(&datagram),
        };
        if let Err(cause) = quic.datagrams().send(datagram, true) {
            tracing::debug!(%cause, "a datagram is dropped");
        }
    }

    /// Gives the peer a reason in the dialect's own way, if it has one. Returns when QUIC itself is
    /// to close.
    pub fn close(
        &mut self,
        quic: &mut Connection,
        now: Duration,
        code: u32,
        text: &str,
    ) -> Duration {
        match self {
            Self::Plain => now,
            #[cfg(feature = "web")]
            Self::Browser(http3) => http3.close(quic, now, code, text),
        }
    }
}
