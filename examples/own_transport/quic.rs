//! The least QUIC that reaches a Greenroom server: `quinn-proto` on a socket that never blocks.
//!
//! docs/protocol.md has the parameters. A transport for a real game would also drop datagrams that have waited.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, BytesMut};
use greenroom::{ClientCore, ClientOutput, LinkEnd, LinkId};
use quinn_proto::crypto::rustls::QuicClientConfig;
use quinn_proto::{
    ClientConfig, Connection, ConnectionError, ConnectionHandle, DatagramEvent, Dir, Endpoint,
    Event, StreamId,
};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};

use crate::Result;

#[derive(Default)]
pub struct Transport {
    links: BTreeMap<LinkId, Link>,
}

impl Transport {
    /// Hands the core all that has arrived.
    pub fn receive(&mut self, core: &mut ClientCore, now: Duration) {
        for (&id, link) in &mut self.links {
            link.read_socket();
            link.tell(id, core, now);
        }
        self.links.retain(|_, link| !link.quic.is_drained());
    }

    pub fn carry_out(&mut self, output: ClientOutput, core: &mut ClientCore, now: Duration) {
        match output {
            ClientOutput::Dial {
                link,
                host,
                port,
                fingerprint,
                ..
            } => match Link::dial(&host, port, fingerprint) {
                Ok(dialled) => {
                    self.links.insert(link, dialled);
                }
                Err(error) => core.handle_closed(link, now, LinkEnd::Failed(error.to_string())),
            },
            ClientOutput::Message { link, lane, bytes } => {
                if let Some(link) = self.links.get_mut(&link) {
                    let unsent = &mut link.lanes.entry(lane).or_default().unsent;
                    unsent.put_u32(bytes.len() as u32);
                    unsent.put(bytes);
                }
            }
            ClientOutput::Datagram { link, bytes } => {
                if let Some(link) = self.links.get_mut(&link) {
                    // A datagram that cannot be sent is as good as lost.
                    let _ = link.quic.datagrams().send(bytes, true);
                }
            }
            ClientOutput::Close { link, code, text } => {
                if let Some(link) = self.links.get_mut(&link) {
                    link.farewell = Some((code, text));
                }
            }
            _ => {}
        }
    }

    pub fn transmit(&mut self) {
        for link in self.links.values_mut() {
            link.write_lanes();
            link.write_socket();
        }
    }

    /// Loses every link with no word to the server, as a change of network does.
    pub fn pull_the_cable(&mut self, core: &mut ClientCore, now: Duration) {
        for link in std::mem::take(&mut self.links).into_keys() {
            core.handle_closed(link, now, LinkEnd::Failed("the cable was pulled".into()));
        }
    }
}

struct Link {
    socket: UdpSocket,
    endpoint: Endpoint,
    handle: ConnectionHandle,
    quic: Connection,
    lanes: BTreeMap<u32, Lane>,
    /// What has come on each of the server's streams, and is no whole message yet.
    partial: BTreeMap<StreamId, BytesMut>,
    /// The code and text to close with, once the server has all the lanes.
    farewell: Option<(u32, String)>,
}

#[derive(Default)]
struct Lane {
    stream: Option<StreamId>,
    unsent: BytesMut,
}

impl Link {
    fn dial(host: &str, port: u16, fingerprint: Option<[u8; 32]>) -> Result<Self> {
        let fingerprint = fingerprint.ok_or("this transport needs a URL with a fingerprint")?;
        #[allow(
            deprecated,
            reason = "the server has no post-quantum key exchange either"
        )]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = rustls::ClientConfig::builder_with_provider(crypto.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Pin {
                fingerprint,
                crypto,
            }))
            .with_no_client_auth();
        tls.alpn_protocols = vec![b"greenroom".to_vec()];
        let config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));

        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        let mut endpoint = Endpoint::new(Arc::default(), None, false, None);
        let (handle, quic) = endpoint.connect(
            Instant::now(),
            config,
            SocketAddr::new(host.parse()?, port),
            host,
        )?;
        Ok(Self {
            socket,
            endpoint,
            handle,
            quic,
            lanes: BTreeMap::new(),
            partial: BTreeMap::new(),
            farewell: None,
        })
    }

    fn read_socket(&mut self) {
        let mut packet = [0; 1_500];
        while let Ok((length, from)) = self.socket.recv_from(&mut packet) {
            let event = self.endpoint.handle(
                Instant::now(),
                from,
                None,
                None,
                packet[..length].into(),
                &mut Vec::new(),
            );
            if let Some(DatagramEvent::ConnectionEvent(_, event)) = event {
                self.quic.handle_event(event);
            }
        }
        self.quic.handle_timeout(Instant::now());
        while let Some(request) = self.quic.poll_endpoint_events() {
            if let Some(answer) = self.endpoint.handle_event(self.handle, request) {
                self.quic.handle_event(answer);
            }
        }
    }

    fn tell(&mut self, id: LinkId, core: &mut ClientCore, now: Duration) {
        let mut lost = None;
        while let Some(event) = self.quic.poll() {
            match event {
                Event::Connected => core.handle_open(id, now),
                Event::ConnectionLost { reason } => lost = Some(reason),
                _ => {}
            }
        }
        self.read_streams();
        for buffer in self.partial.values_mut() {
            while let Some(message) = take_message(buffer) {
                core.handle_message(id, now, message);
            }
        }
        while let Some(datagram) = self.quic.datagrams().recv() {
            core.handle_datagram(id, now, datagram);
        }
        // Last, as the server's final message may say more than its close does.
        let end = match lost {
            None => return,
            Some(ConnectionError::ApplicationClosed(close)) => LinkEnd::ByServer {
                code: close.error_code.into_inner() as u32,
                text: String::from_utf8_lossy(&close.reason).into(),
            },
            Some(ConnectionError::TimedOut) => LinkEnd::TimedOut,
            Some(other) => LinkEnd::Failed(other.to_string()),
        };
        core.handle_closed(id, now, end);
    }

    fn read_streams(&mut self) {
        while let Some(stream) = self.quic.streams().accept(Dir::Uni) {
            self.partial.insert(stream, BytesMut::new());
        }
        for (&stream, buffer) in &mut self.partial {
            let mut receiver = self.quic.recv_stream(stream);
            let Ok(mut chunks) = receiver.read(true) else {
                continue;
            };
            while let Ok(Some(chunk)) = chunks.next(usize::MAX) {
                buffer.put(chunk.bytes);
            }
            // This loop transmits after every read anyway.
            let _ = chunks.finalize();
        }
    }

    fn write_lanes(&mut self) {
        for lane in self.lanes.values_mut() {
            lane.stream = lane.stream.or_else(|| self.quic.streams().open(Dir::Uni));
            let Some(stream) = lane.stream else { continue };
            let mut sender = self.quic.send_stream(stream);
            lane.unsent.advance(sender.write(&lane.unsent).unwrap_or(0));
            if self.farewell.is_some() && lane.unsent.is_empty() {
                // It fails if the stream is finished already.
                let _ = sender.finish();
            }
        }
        // QUIC counts a finished stream until the server has acknowledged all of it.
        if self.quic.streams().send_streams() == 0
            && let Some((code, text)) = self.farewell.take()
        {
            self.quic.close(Instant::now(), code.into(), text.into());
        }
    }

    fn write_socket(&mut self) {
        let mut packet = Vec::new();
        while let Some(transmit) = self.quic.poll_transmit(Instant::now(), 1, &mut packet) {
            // QUIC sends again what a full socket drops.
            let _ = self
                .socket
                .send_to(&packet[..transmit.size], transmit.destination);
            packet.clear();
        }
    }
}

/// Each message follows its length, as four bytes.
fn take_message(buffer: &mut BytesMut) -> Option<BytesMut> {
    let length = u32::from_be_bytes(*buffer.first_chunk()?) as usize;
    if buffer.len() - 4 < length {
        return None;
    }
    buffer.advance(4);
    Some(buffer.split_to(length))
}

/// Accepts the one certificate that the URL names.
#[derive(Debug)]
struct Pin {
    fingerprint: [u8; 32],
    crypto: Arc<CryptoProvider>,
}

type Verified<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verified<ServerCertVerified> {
        if ring::digest::digest(&ring::digest::SHA256, certificate).as_ref() == self.fingerprint {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(rustls::Error::General(
                "the certificate has another fingerprint".into(),
            ))
        }
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        Err(rustls::Error::General("QUIC has no TLS 1.2".into()))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.crypto.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.crypto
            .signature_verification_algorithms
            .supported_schemes()
    }
}
