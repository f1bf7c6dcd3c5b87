//! Lets the simulator read and rewrite what passes between an End and its connection, above the encryption.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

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

type Hook = Box<dyn FnMut(Payload) -> Vec<Payload> + Send>;

/// The tap of one client's machine.
#[derive(Clone, Default)]
pub(crate) struct Tap(Arc<Mutex<Option<Hook>>>);

impl Tap {
    #[cfg(feature = "sim")]
    pub fn set(&self, hook: Hook) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(hook);
    }

    /// What is to pass in place of `bytes`, each with whether it is reliable.
    pub(super) fn pass(
        &self,
        bytes: Bytes,
        reliable: bool,
        from_server: bool,
    ) -> Vec<(Bytes, bool)> {
        let mut hook = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(hook) = &mut *hook else {
            return vec![(bytes, reliable)];
        };
        let passed = hook(Payload {
            bytes: bytes.into(),
            reliable,
            from_server,
        })
        .into_iter();
        passed
            .filter(|payload| {
                payload.reliable || payload.bytes.len() <= crate::transport::MAX_DATAGRAM
            })
            .map(|payload| (payload.bytes.into(), payload.reliable))
            .collect()
    }

    /// Passes all that an End has written.
    pub(super) fn rewrite(&self, wire: &mut crate::transport::Wire) {
        let messages = std::mem::take(&mut wire.messages)
            .into_iter()
            .map(|(lane, bytes)| (lane, bytes, true));
        let datagrams = std::mem::take(&mut wire.datagrams)
            .into_iter()
            .map(|bytes| (0, bytes, false));
        for (lane, bytes, reliable) in messages.chain(datagrams) {
            for (bytes, reliable) in self.pass(bytes, reliable, false) {
                if reliable {
                    wire.messages.push((lane, bytes))
                } else {
                    wire.datagrams.push(bytes)
                }
            }
        }
    }
}
