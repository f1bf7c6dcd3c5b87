//! What the targets in `fuzz/` run, with no I/O and no clock. It is not a public API.

mod client;
mod game;
mod parsers;
mod replays;
mod saves;
mod server;
mod sessions;
#[cfg(test)]
mod tests;
mod web;

pub use parsers::{DELTAS, FIELDS, INPUT, LEVEL, POSES, URL};
pub use replays::REPLAY;
pub use saves::SAVE;
pub use sessions::{PACKETS, SESSION};
pub use web::{WEBSOCKET, WEBTRANSPORT};

/// The most items of one input that are used, which keeps every run short.
const MAX_ITEMS: usize = 256;

/// One fuzz target.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// Takes any bytes, and panics on a fault of the library's.
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// An input that is a list: a protobuf message whose field 1 repeats. It ends at the first item
/// that does not decode.
fn items<T: prost::Message + Default>(mut data: &[u8]) -> impl Iterator<Item = T> {
    let next = move || {
        prost::encoding::decode_key(&mut data).ok()?;
        T::decode_length_delimited(&mut data).ok()
    };
    std::iter::from_fn(next).take(MAX_ITEMS)
}

/// The input that [`items`] reads.
fn list<T: prost::Message>(items: &[T]) -> Vec<u8> {
    let mut data = Vec::new();
    prost::encoding::message::encode_repeated(1, items, &mut data);
    data
}
