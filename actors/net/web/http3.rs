//! Ties a WebTransport [`Session`] to its QUIC connection.

use std::time::Duration;

use quinn_proto::{Connection, Dir, StreamId, crypto::rustls::HandshakeData};

use crate::actors::net::NetConfig;
use crate::transport::Closed;
use crate::transport::webtransport::Session;

pub(super) const ALPN: &[u8] = b"h3";
/// How long a close capsule has to arrive. It is less than a Connection drains for.
const CAPSULE_TIME: Duration = Duration::from_millis(750);

pub(in crate::actors::net) struct Http3 {
    pub session: Session<StreamId>,
    /// The request stream has told of the session's end, so it has no more to say.
    has_ended: bool,
}

impl Http3 {
    /// `None` unless the peer has chosen HTTP/3.
    pub fn begin(quic: &mut Connection, config: &NetConfig) -> Option<Self> {
        let origins = config.browsers.as_ref()?.origins.clone();
        let handshake = quic.crypto_session().handshake_data()?;
        let protocol = handshake.downcast::<HandshakeData>().ok()?.protocol?;
        (protocol == ALPN).then(|| Self {
            session: Session::new(origins, quic),
            has_ended: false,
        })
    }

    /// Returns whether the session has opened just now. It fails at most once.
    pub fn read_request(&mut self, quic: &mut Connection) -> Result<bool, Closed> {
        self.session.flush(quic);
        if self.has_ended {
            return Ok(false);
        }
        if let Some(stream) = quic.streams().accept(Dir::Bi) {
            self.session.on_request_stream(stream, stream.into());
        }
        let result = self.session.read_request(quic);
        self.has_ended = result.is_err();
        result
    }

    /// Returns when QUIC itself is to close.
    pub fn close(
        &mut self,
        quic: &mut Connection,
        now: Duration,
        code: u32,
        text: &str,
    ) -> Duration {
        if !self.session.is_established() {
            return now;
        }
        self.session.close(quic, code, text);
        now + CAPSULE_TIME
    }
}
