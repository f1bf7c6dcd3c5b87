//! The memory that results point into.

use std::{
    any::Any,
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
};

use crate::status::Result;
use crate::values::{c_string, gr_bytes, gr_text, required};

/// The header promises that this many components can be held at once.
const COMPONENTS_KEPT: usize = 16;

/// All that one result points into. Each value has its contents on the heap, where they stay put.
#[derive(Default)]
pub struct Memory(Vec<Box<dyn Any>>);

impl Memory {
    pub fn text(&mut self, text: &str) -> gr_text {
        let text = c_string(text);
        let pointer = gr_text::of(&text);
        self.0.push(Box::new(text.into_bytes_with_nul()));
        pointer
    }

    pub fn bytes(&mut self, bytes: impl Into<Vec<u8>>) -> gr_bytes {
        let bytes = bytes.into();
        let pointer = gr_bytes::of(&bytes);
        self.0.push(Box::new(bytes));
        pointer
    }
}

/// What the results of one object point into.
#[derive(Default)]
pub struct Outputs {
    /// The last result of each function.
    last: RefCell<BTreeMap<&'static str, Memory>>,
    /// The last components that were read one by one, oldest first.
    components: RefCell<VecDeque<Vec<u8>>>,
}

impl Outputs {
    /// Fills `out`, and frees the result that `function` gave before.
    pub fn give<T>(
        &self,
        function: &'static str,
        out: Option<&mut T>,
        make: impl FnOnce(&mut Memory) -> Result<T>,
    ) -> Result {
        let out = required(out, "out")?;
        let mut memory = Memory::default();
        *out = make(&mut memory)?;
        self.last.borrow_mut().insert(function, memory);
        Ok(())
    }

    pub fn give_component(&self, out: Option<&mut gr_bytes>, bytes: Vec<u8>) -> Result {
        *required(out, "out")? = gr_bytes::of(&bytes);
        let mut kept = self.components.borrow_mut();
        if kept.len() == COMPONENTS_KEPT {
            kept.pop_front();
        }
        kept.push_back(bytes);
        Ok(())
    }

    /// As [`give`](Self::give), for an array.
    pub fn give_list<T: 'static>(
        &self,
        function: &'static str,
        out: Option<&mut *const T>,
        count: Option<&mut usize>,
        make: impl FnOnce(&mut Memory) -> Result<Vec<T>>,
    ) -> Result {
        let count = required(count, "count")?;
        self.give(function, out, |memory| {
            let items = make(memory)?;
            let first = items.as_ptr();
            *count = items.len();
            memory.0.push(Box::new(items));
            Ok(first)
        })
    }
}
