//! Finds entities by where they are, in a grid of cubes.
//!
//! The grid is built by the first query, and each later one brings it up to date from the journal's
//! list of what has moved. So a game that asks nothing pays nothing.

use glam::{IVec3, Vec3};
use rustc_hash::FxHashMap;

use super::{EntityData, Store, World};

/// The edge of a cell, in metres.
const CELL: f32 = 8.0;
/// Past this distance, a search for the nearest takes all that is left at once.
const FARTHEST: f32 = 4_096.0;

#[derive(Clone, Copy)]
struct Member {
    position: Vec3,
    slot: u32,
}

/// Where a slot is kept.
#[derive(Clone, Copy)]
struct Place {
    cell: IVec3,
    /// Its index among that cell's members.
    at: u32,
}

pub(super) struct ByPlace {
    /// The members of each cell that has any, in no order.
    cells: FxHashMap<IVec3, Vec<Member>>,
    /// Where each slot is, if it has an entity with a pose.
    places: Vec<Option<Place>>,
    /// The corners of a box of cells that holds every cell that has had a member. In a flat world
    /// this keeps a query to one layer.
    lowest: IVec3,
    highest: IVec3,
}

fn cell_of(position: Vec3) -> IVec3 {
    (position / CELL).floor().as_ivec3()
}

impl ByPlace {
    fn new(rows: &[EntityData]) -> Self {
        let mut grid = Self {
            cells: FxHashMap::default(),
            places: Vec::new(),
            lowest: IVec3::MAX,
            highest: IVec3::MIN,
        };
        for (slot, data) in (0..).zip(rows) {
            grid.follow(slot, data);
        }
        grid
    }

    /// Puts a slot where its row says, or nowhere.
    fn follow(&mut self, slot: u32, data: &EntityData) {
        if self.places.len() <= slot as usize {
            self.places.resize(slot as usize + 1, None);
        }
        if !data.alive || !data.has_pose() {
            self.remove(slot);
            return;
        }
        let position = data.pose().vector();
        let cell = cell_of(position);
        if let Some(place) = self.places[slot as usize]
            && place.cell == cell
            && let Some(members) = self.cells.get_mut(&cell)
        {
            members[place.at as usize].position = position;
            return;
        }
        self.remove(slot);
        let members = self.cells.entry(cell).or_default();
        let at = members.len() as u32;
        members.push(Member { position, slot });
        self.places[slot as usize] = Some(Place { cell, at });
        self.lowest = self.lowest.min(cell);
        self.highest = self.highest.max(cell);
    }

    fn remove(&mut self, slot: u32) {
        let Some(place) = self.places[slot as usize].take() else {
            return;
        };
        let Some(members) = self.cells.get_mut(&place.cell) else {
            return;
        };
        members.swap_remove(place.at as usize);
        if let Some(moved) = members.get(place.at as usize) {
            self.places[moved.slot as usize] = Some(place);
        } else if members.is_empty() {
            self.cells.remove(&place.cell);
        }
    }

    /// Visits the members of each cell that a box touches, in no set order.
    fn visit(&self, min: Vec3, max: Vec3, mut visit: impl FnMut(&[Member])) {
        let min = cell_of(min).max(self.lowest);
        let max = cell_of(max).min(self.highest);
        if min.cmpgt(max).any() {
            return;
        }
        // Walk whichever are fewer: the cells that hold something, or those of the box.
        if (max - min + 1).as_dvec3().element_product() > self.cells.len() as f64 {
            for (cell, members) in &self.cells {
                if cell.cmpge(min).all() && cell.cmple(max).all() {
                    visit(members);
                }
            }
            return;
        }
        for x in min.x..max.x + 1 {
            for y in min.y..max.y + 1 {
                for z in min.z..max.z + 1 {
                    if let Some(members) = self.cells.get(&IVec3::new(x, y, z)) {
                        visit(members);
                    }
                }
            }
        }
    }
}

impl Store {
    /// The entities that `accept` takes among those in and around a box, in no set order.
    pub(super) fn find_around(
        &self,
        min: Vec3,
        max: Vec3,
        accept: impl Fn(Vec3) -> bool,
    ) -> Vec<&EntityData> {
        let mut grid = self.by_place.borrow_mut();
        let grid = grid.get_or_insert_with(|| ByPlace::new(&self.rows));
        let mut displaced = self.shared.journal.take_displaced();
        self.add_descendants(&mut displaced);
        for slot in displaced {
            grid.follow(slot, &self.rows[slot as usize]);
        }

        let mut found = Vec::new();
        grid.visit(min, max, |members| {
            for member in members {
                if accept(member.position) {
                    found.push(&self.rows[member.slot as usize]);
                }
            }
        });
        found
    }

    /// The entities that are further from `centre` than `inner`, and no further than `outer`.
    fn find_in_shell(&self, centre: Vec3, inner: f32, outer: f32) -> Vec<&EntityData> {
        // The margin covers the rounding of the distance and of the box's corners.
        let reach = outer * 1.001 + centre.abs().max_element() * 1e-6;
        self.find_around(centre - reach, centre + reach, |position| {
            let distance = position.distance(centre);
            inner < distance && distance <= outer
        })
    }
}

/// The spatial queries go by [`EntityData::pose`], and leave out entities that have none. They cost
/// what is near, and what has moved since the last one.
impl World {
    /// The entities that are at most `radius` from a point, in the order of their GUIDs.
    pub fn within(
        &self,
        centre: impl Into<[f32; 3]>,
        radius: f32,
    ) -> impl Iterator<Item = &EntityData> {
        let centre = Vec3::from(centre.into());
        let mut found = self.store.find_in_shell(centre, -1.0, radius);
        found.sort_unstable_by_key(|data| data.id);
        found.into_iter()
    }

    /// The entities in the box that has these opposite corners, its faces included, in the order of
    /// their GUIDs. The box lies along the axes.
    pub fn within_box(
        &self,
        corner: impl Into<[f32; 3]>,
        opposite: impl Into<[f32; 3]>,
    ) -> impl Iterator<Item = &EntityData> {
        let (corner, opposite) = (Vec3::from(corner.into()), Vec3::from(opposite.into()));
        let (min, max) = (corner.min(opposite), corner.max(opposite));
        let is_box = !corner.is_nan() && !opposite.is_nan();
        let mut found = self.store.find_around(min, max, |position| {
            is_box && position.cmpge(min).all() && position.cmple(max).all()
        });
        found.sort_unstable_by_key(|data| data.id);
        found.into_iter()
    }

    /// The entities by their distance from a point, and at one distance by GUID. It looks only as
    /// far as it is asked to, so `find` or `take` the few that are wanted.
    pub fn nearest(&self, point: impl Into<[f32; 3]>) -> impl Iterator<Item = &EntityData> {
        let point = Vec3::from(point.into());
        // Each shell is twice as wide as the last, and the last of all is infinite.
        let shells = std::iter::successors(Some((-1.0, CELL / 2.0)), |&(_, outer): &(f32, f32)| {
            let wider = if outer < FARTHEST {
                2.0 * outer
            } else {
                f32::INFINITY
            };
            outer.is_finite().then_some((outer, wider))
        });
        shells.flat_map(move |(inner, outer)| {
            let mut found = self.store.find_in_shell(point, inner, outer);
            found.sort_unstable_by(|a, b| {
                let distance = |data: &EntityData| data.pose().vector().distance(point);
                distance(a).total_cmp(&distance(b)).then(a.id.cmp(&b.id))
            });
            found
        })
    }
}
