//! Lets the simulator read and rewrite what passes between an End and its connection, above the
//! encryption.

use std::{
    mem,
    sync::{Arc, Mutex, PoisonError},
};

use bytes::Bytes;

use crate::transport::{MAX_DATAGRAM, Wire};

/// One decrypted message or datagram between a client and its server; see `Sim::intercept`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Payload {
    /// A message of the wire protocol.
    pub bytes: Vec<u8>,
    /// Whether it goes by a stream, and not as a datagram.
    pub reliable: bool,
    /// Its direction. Changing this has no effect.
    pub from_server: bool,
}

impl Payload {
    /// A reliable message.
    #[cfg(feature = "sim")]
    pub fn message(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            reliable: true,
            from_server: false,
        }
    }

    /// A datagram. One that does not fit a packet is dropped.
    #[cfg(feature = "sim")]
    pub fn datagram(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            reliable: false,
            from_server: false,
        }
    }
}

/// One message or datagram, on its way between an End and its carrier.
pub(super) enum Content {
    Message(Bytes),
    Datagram(Bytes),
}

#[derive(PartialEq)]
enum Sender {
    Client,
    Server,
}

type Hook = Box<dyn FnMut(Payload) -> Vec<Payload> + Send>;

/// The tap of one client's machine.
#[derive(Clone, Default)]
pub(crate) struct Tap(Arc<Mutex<Option<Hook>>>);

impl Tap {
    #[cfg(feature = "sim")]
    pub fn set(&self, hook: Hook) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(hook);
    }

    /// What the End is to be given in place of something from the server.
    pub(super) fn pass_received(&self, content: Content) -> Vec<Content> {
        self.pass(content, Sender::Server)
    }

    /// Passes all that an End has written.
    pub(super) fn rewrite(&self, wire: &mut Wire) {
        let messages = mem::take(&mut wire.messages);
        let datagrams = mem::take(&mut wire.datagrams);
        for (lane, bytes) in messages {
            self.write(Content::Message(bytes), lane, wire);
        }
        // A message that takes the place of a datagram goes by lane 0.
        for bytes in datagrams {
            self.write(Content::Datagram(bytes), 0, wire);
        }
    }

    /// Writes what is to be sent in place of `content`, with any messages on `lane`.
    fn write(&self, content: Content, lane: u32, wire: &mut Wire) {
        for content in self.pass(content, Sender::Client) {
            match content {
                Content::Message(bytes) => wire.messages.push((lane, bytes)),
                Content::Datagram(bytes) => wire.datagrams.push(bytes),
            }
        }
    }

    /// What the hook puts in place of `content`, less any datagram that does not fit a packet.
    fn pass(&self, content: Content, sender: Sender) -> Vec<Content> {
        let mut hook = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(hook) = &mut *hook else {
            return vec![content];
        };
        let reliable = matches!(content, Content::Message(_));
        let (Content::Message(bytes) | Content::Datagram(bytes)) = content;
        let payload = Payload {
            bytes: bytes.into(),
            reliable,
            from_server: sender == Sender::Server,
        };

        let mut passed = Vec::new();
        for payload in hook(payload) {
            if payload.reliable {
                passed.push(Content::Message(payload.bytes.into()));
            } else if payload.bytes.len() <= MAX_DATAGRAM {
                passed.push(Content::Datagram(payload.bytes.into()));
            }
        }
        passed
    }
}
