//! Finds what is near a point, by cells on the XZ plane. Only cells that hold something take memory.

use rustc_hash::FxHashMap;

use crate::mail::ReplicationRules;

type Cell = (i16, i16);

const NOWHERE: (Cell, u32) = ((i16::MIN, i16::MIN), 0);

#[derive(Default)]
pub(super) struct Grid {
    per_metre: f32,
    /// The cells along each axis.
    side: i16,
    half_extent: f32,
    cells: FxHashMap<Cell, Vec<u32>>,
    /// By id: its cell, and its index there.
    places: Vec<(Cell, u32)>,
}

impl Grid {
    pub fn new(rules: &ReplicationRules) -> Self {
        let side = (2.0 * rules.half_extent / rules.cell_size).ceil() as i16;
        Self {
            per_metre: rules.cell_size.recip(),
            side,
            half_extent: rules.half_extent,
            ..Self::default()
        }
    }

    /// Anything outside the grid counts in its border cells.
    #[inline]
    fn index(&self, coordinate: f32) -> i16 {
        (((coordinate + self.half_extent) * self.per_metre) as i16)
            .min(self.side - 1)
            .max(0)
    }

    /// Inserts `id`, or moves it.
    #[inline]
    pub fn place(&mut self, id: u32, [x, _, z]: [f32; 3]) {
        let cell = (self.index(x), self.index(z));
        if self
            .places
            .get(id as usize)
            .is_none_or(|place| place.0 != cell)
        {
            self.enter(id, cell);
        }
    }

    fn enter(&mut self, id: u32, cell: Cell) {
        self.remove(id);
        if self.places.len() <= id as usize {
            self.places.resize(id as usize + 1, NOWHERE);
        }
        let members = self.cells.entry(cell).or_default();
        self.places[id as usize] = (cell, members.len() as u32);
        members.push(id);
    }

    pub fn remove(&mut self, id: u32) {
        let Some((cell, at)) = self
            .places
            .get_mut(id as usize)
            .map(|place| std::mem::replace(place, NOWHERE))
        else {
            return;
        };
        let Some(members) = self.cells.get_mut(&cell) else {
            return;
        };
        members.swap_remove(at as usize);
        if let Some(&moved) = members.get(at as usize) {
            self.places[moved as usize].1 = at;
        } else if members.is_empty() {
            self.cells.remove(&cell);
        }
    }

    /// Visits the members of each cell that the square around a circle touches, in no set order.
    #[inline]
    pub fn around(&self, [x, _, z]: [f32; 3], radius: f32, mut visit: impl FnMut(&[u32])) {
        let [xs, zs] =
            [x, z].map(|centre| self.index(centre - radius)..=self.index(centre + radius));
        if xs.len() * zs.len() > self.cells.len() {
            let inside = self
                .cells
                .iter()
                .filter(|((x, z), _)| xs.contains(x) && zs.contains(z));
            return inside.for_each(|(_, members)| visit(members));
        }
        for x in xs {
            zs.clone()
                .filter_map(|z| self.cells.get(&(x, z)))
                .for_each(|members| visit(members));
        }
    }
}
