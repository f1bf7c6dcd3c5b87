//! Numbers by which the page knows the library's opaque ids.

/// There are only ever a few of each kind.
pub struct Numbers<T> {
    known: Vec<(u32, T)>,
    last: u32,
}

impl<T> Default for Numbers<T> {
    fn default() -> Self {
        Self {
            known: Vec::new(),
            last: 0,
        }
    }
}

impl<T: Copy + PartialEq> Numbers<T> {
    /// An id that has no number gets a new one.
    pub fn of(&mut self, id: T) -> u32 {
        if let Some((number, _)) = self.known.iter().find(|(_, known)| *known == id) {
            return *number;
        }
        self.last += 1;
        self.known.push((self.last, id));
        self.last
    }

    /// As [`of`](Self::of), for the last time.
    pub fn retire(&mut self, id: T) -> u32 {
        let number = self.of(id);
        self.remove(number);
        number
    }

    pub fn get(&self, number: u32) -> Option<T> {
        let (_, id) = self.known.iter().find(|(known, _)| *known == number)?;
        Some(*id)
    }

    pub fn remove(&mut self, number: u32) -> Option<T> {
        let at = self.known.iter().position(|(known, _)| *known == number)?;
        Some(self.known.swap_remove(at).1)
    }
}
