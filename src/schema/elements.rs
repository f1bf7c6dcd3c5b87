//! Takes a list or a map apart into its elements, and puts it together again.
//!
//! An element is a slice of the stored leaf: one whole record, or one number of a packed list. A
//! map is the list of its entries, in the order of their keys.

use super::{
    Type, canonical::check_order, layout::Shape, leaves::Leaf, malformed::Result, read::Reader,
};

impl Leaf {
    /// Whether it is a repeated field or a map.
    pub fn is_list(&self) -> bool {
        !self.field.shape.is_singular()
    }

    /// The elements of a canonical stored leaf.
    pub fn elements<'a>(&self, stored: &'a [u8]) -> Result<Vec<&'a [u8]>> {
        let is_packed = self.field.shape == Shape::Packed;
        let mut rest = stored;
        if is_packed && let Some(record) = Reader::new(stored).record()? {
            rest = record.payload.body;
        }
        let mut elements = Vec::with_capacity(rest.len() / 8);
        while !rest.is_empty() {
            let mut reader = Reader::new(rest);
            if is_packed {
                reader.payload(self.field.value.encoding())?;
            } else {
                reader.record()?;
            }
            let (element, after) = rest.split_at(rest.len() - reader.left());
            elements.push(element);
            rest = after;
        }
        Ok(elements)
    }

    /// The stored leaf that has these elements.
    pub fn join_elements(&self, elements: &[&[u8]]) -> Result<Vec<u8>> {
        let mut stored = Vec::new();
        self.field.put_all(&mut stored, |out| {
            for element in elements {
                out.extend_from_slice(element);
            }
            Ok(())
        })?;
        Ok(stored)
    }
}

impl Type {
    /// Refuses a map that a peer's edits have left with keys that repeat or are out of order.
    pub fn check_elements(&self, leaf: &Leaf, stored: &[u8]) -> Result {
        if leaf.field.shape != Shape::Map {
            return Ok(());
        }
        check_order(&self.layouts, &leaf.field, stored)
            .map_err(|error| error.within(&leaf.field.name))
    }
}
