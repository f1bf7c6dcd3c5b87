//! Random valid values, rich in the defaults, ties and extremes where encodings differ.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use super::*;
use crate::ids::Entity;
use crate::values::{Quat, Vec3};

pub struct Values {
    rng: Pcg32,
}

impl Values {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Pcg32::seed_from_u64(seed),
        }
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.rng.random_range(0..limit)
    }

    pub fn bits(&mut self) -> u64 {
        let choices = [
            0,
            1,
            u64::MAX,
            1 << 31,
            1 << 63,
            self.rng.random(),
            self.rng.random_range(0..300),
        ];
        choices[self.below(7)]
    }

    fn float(&mut self) -> f32 {
        let scale = [0.0, 0.001, 1.0, 1e3, 1e6, 1e10][self.below(6)];
        self.rng.random_range(-1.0..1.0) * scale
    }

    fn text(&mut self, word: &str) -> String {
        word.repeat([0, 1, 1, 2, 40][self.below(5)])
    }

    fn maybe<T>(&mut self, value: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.below(3) > 0).then(|| value(self))
    }

    fn several<T, C: FromIterator<T>>(&mut self, mut value: impl FnMut(&mut Self) -> T) -> C {
        (0..self.below(4)).map(|_| value(self)).collect()
    }

    fn vec3(&mut self) -> Vec3 {
        [self.float(), self.float(), self.float()].into()
    }

    pub fn quat(&mut self) -> Quat {
        let mut parts = [(); 4]
            .map(|()| [0.0, 1.0, -1.0, -0.9999, self.rng.random_range(-1.0..1.0)][self.below(5)]);
        parts[self.below(4)] = [1.0, -1.0, 0.3][self.below(3)];
        parts.into()
    }

    fn entity(&mut self) -> Entity {
        Entity::from_bits(self.bits())
    }

    fn item(&mut self) -> Item {
        Item {
            asset: self.text("sword"),
            wear: self.float(),
            owner_note: self.text("OWNER"),
            server_note: self.text("SERVER"),
        }
    }

    fn tree(&mut self) -> Tree {
        Tree {
            value: self.bits() as u32,
            next: self.maybe(|values| Box::new(values.tree())),
        }
    }

    pub fn scalars(&mut self) -> Scalars {
        Scalars {
            flag: self.bits() == 0,
            int32: self.bits() as i32,
            int64: self.bits() as i64,
            uint32: self.bits() as u32,
            uint64: self.bits(),
            sint32: self.bits() as i32,
            sint64: self.bits() as i64,
            fixed32: self.bits() as u32,
            fixed64: self.bits(),
            sfixed32: self.bits() as i32,
            sfixed64: self.bits() as i64,
            float: self.float(),
            double: self.float().into(),
            text: self.text("é"),
            blob: self.text("\0").into(),
            team: self.bits() as i32,
            maybe: self.maybe(|values| values.bits() as u32),
            maybe_text: self.maybe(|values| values.text("a")),
            duration: self.maybe(|values| generated::google::protobuf::Duration {
                seconds: values.bits() as i64,
                nanos: 0,
            }),
        }
    }

    pub fn everything(&mut self) -> Everything {
        Everything {
            choice: self.maybe(|values| match values.below(3) {
                0 => everything::Choice::ChosenItem(values.item()),
                1 => everything::Choice::ChosenNumber(values.bits() as u32),
                _ => everything::Choice::OwnerChoice(values.text("OWNER")),
            }),
            name: self.text("name"),
            item: self.maybe(Self::item),
            owner_item: self.maybe(|values| Item {
                asset: values.text("OWNER"),
                ..values.item()
            }),
            server_item: self.maybe(|values| Item {
                asset: values.text("SERVER"),
                ..values.item()
            }),
            scalars: self.maybe(Self::scalars),
            tree: self.maybe(Self::tree),
            coarse: self.float(),
            fine: self.maybe(|values| f64::from(values.float()) / 3.0),
            position: self.maybe(Self::vec3),
            exact_position: self.maybe(Self::vec3),
            aim: self.maybe(Self::quat),
            exact_aim: self.maybe(Self::quat),
            target: self.maybe(Self::entity),
            packed: self.several(|values| values.bits() as i32),
            unpacked: self.several(|values| values.bits() as i32),
            samples: self.several(Self::float),
            assets: self.several(|values| values.text("mesh").into_bytes()),
            items: self.several(Self::item),
            friends: self.several(Self::entity),
            nothings: self.several(|_| Nothing {}),
            by_name: self.several(|values| (values.text("key"), values.item())),
            weights: self.several(|values| (values.bits() as i32, values.float())),
            labels: self.several(|values| (values.bits() as i64, values.text("label"))),
            turns: self.several(|values| (values.below(2) == 0, values.quat())),
            places: self.several(|values| (values.bits() as u32, values.vec3())),
            seats: self.several(|values| (values.bits() as u32, values.entity())),
            teams: self.several(|values| (values.bits(), values.bits() as i32)),
        }
    }

    /// `bytes` with a few of them changed, added or removed.
    pub fn damaged(&mut self, bytes: &[u8]) -> Bytes {
        let mut bytes = bytes.to_vec();
        for _ in 0..=self.below(2) {
            let at = self.below(bytes.len() + 1);
            match self.below(4) {
                _ if at == bytes.len() => bytes.push(self.rng.random()),
                0 => bytes.insert(at, self.rng.random()),
                1 => {
                    bytes.remove(at);
                }
                2 => bytes[at] = self.bits() as u8,
                _ => bytes[at] ^= 1 << self.below(8),
            }
        }
        bytes.into()
    }
}
