//! Counts the items in a client's message without decoding it.
//!
//! An empty item is two bytes on the wire and up to a hundred in memory, so a message's size does
//! not bound its cost.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// A field that is a list, or leads to one, with its number in `wire.proto`.
enum Field {
    /// A repeated field, of which each entry is one item.
    List(u32),
    /// A message, with those of its own fields that count.
    Holds(u32, &'static [Field]),
}

const HANDSHAKE: &[Field] = &[Field::List(11)];
const HUB_EVENTS: &[Field] = &[Field::List(2)];
const HUB_UPDATE: &[Field] = &[Field::List(4)];
const HUB_UP: &[Field] = &[Field::Holds(4, HUB_EVENTS), Field::Holds(5, HUB_UPDATE)];
const CLIENT_PACKET: &[Field] = &[Field::List(5), Field::List(6), Field::Holds(8, HUB_UPDATE)];
const TO_SERVER: &[Field] = &[
    Field::Holds(1, HANDSHAKE),
    Field::Holds(9, CLIENT_PACKET),
    Field::Holds(11, HUB_UP),
];

/// The items in all the lists of a `ToServer`, up to its first malformed field. Lists of numbers
/// are left out.
pub(super) fn count_items(message: &[u8]) -> usize {
    count(message, TO_SERVER)
}

fn count(mut rest: &[u8], fields: &[Field]) -> usize {
    let mut items = 0;
    while let Some((number, body)) = next_field(&mut rest) {
        for field in fields {
            match *field {
                Field::List(list) if list == number => items += 1,
                Field::Holds(holder, inner) if holder == number => items += count(body, inner),
                _ => {}
            }
        }
    }
    items
}

/// A field's number, and its body if it has a length.
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    if rest.is_empty() {
        return None;
    }
    let (number, wire_type) = decode_key(rest).ok()?;
    if wire_type == WireType::LengthDelimited {
        let length = usize::try_from(decode_varint(rest).ok()?).ok()?;
        return Some((number, rest.split_off(..length)?));
    }
    skip_field(wire_type, number, rest, DecodeContext::default()).ok()?;
    Some((number, &[]))
}
