//! Where a proxy went, as far as the poses that have arrived tell. Times are frames.

use std::collections::VecDeque;

use glam::Vec3;

use super::bend::{Bend, Chord};
use crate::pose::Pose;

/// Bounds a path whose render time does not advance.
const MAX_SAMPLES: usize = 128;
/// The most gaps that an entity is taken to have moved before its first sample, as those before may
/// be lost.
const MAX_START: f64 = 3.0;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub frame: f64,
    pub pose: Pose,
    /// The entity has come to rest at this pose.
    pub resting: bool,
    /// The frame of a teleport, which counts if it is after the sample before.
    pub teleported: f64,
    /// The usual frames between two samples of its tier. The longer that is, the coarser the pose.
    pub gap: f64,
    /// The frames just before it, whose packets have not come.
    pub unheard: f64,
}

impl Sample {
    fn has_jumped_since(&self, before: &Sample) -> bool {
        self.teleported > before.frame.max(0.0)
    }

    fn chord_to(&self, next: &Sample) -> Chord {
        let velocity = (next.pose.vector() - self.pose.vector()) / (next.frame - self.frame) as f32;
        Chord {
            velocity,
            from: self.frame,
            to: next.frame,
        }
    }

    /// Whether it follows `before` so soon that their rounding would show as a wrong speed.
    fn crowds(&self, before: &Sample) -> bool {
        self.frame - before.frame < self.gap.max(before.gap) / 2.0
            && !self.resting
            && !self.has_jumped_since(before)
    }
}

/// A point on a path.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub pose: Pose,
    /// Its velocity there, in metres a frame.
    pub velocity: Vec3,
    /// It stays there until there is another sample.
    pub at_rest: bool,
}

impl Place {
    pub fn still(pose: Pose) -> Self {
        Self {
            pose,
            velocity: Vec3::ZERO,
            at_rest: false,
        }
    }

    fn standing(pose: Pose, at_rest: bool) -> Self {
        Self {
            at_rest,
            ..Self::still(pose)
        }
    }
}

pub(super) struct Path {
    /// The samples, by frame. There is always at least one.
    samples: VecDeque<Sample>,
    /// The last sample but one is a guess at when the entity set off, which is no earlier than
    /// this.
    earliest_start: Option<f64>,
    /// How the newest samples curve.
    bend: Bend,
}

impl Path {
    pub fn new(first: Sample) -> Self {
        Self {
            samples: [first].into(),
            earliest_start: None,
            bend: Bend::default(),
        }
    }

    pub fn newest(&self) -> &Sample {
        &self.samples[self.samples.len() - 1]
    }

    /// Whether it never leaves the pose that it has.
    pub fn is_still(&self) -> bool {
        self.newest().resting
            && self
                .samples
                .iter()
                .all(|sample| sample.pose == self.newest().pose)
    }

    /// Adds a sample that a newer one has overtaken.
    pub fn insert(&mut self, sample: Sample) {
        let at = self
            .samples
            .partition_point(|kept| kept.frame < sample.frame);
        if self.samples[at].frame == sample.frame {
            self.samples[at] = sample;
        } else if at > 0
            && !sample.crowds(&self.samples[at - 1])
            && !self.samples[at].crowds(&sample)
        {
            self.samples.insert(at, sample);
            self.earliest_start = None;
            self.keep_bounded();
        }
    }

    /// Adds the newest sample. It is `gap` frames after the one before, unless that rests or some
    /// are lost.
    pub fn push(&mut self, sample: Sample, gap: f64, round_length: f64) {
        let last = *self.newest();
        if let Some(earliest) = self.earliest_start.take() {
            self.refine_start(&sample, earliest);
        }
        // After a rest it sets off within the last gap, and does not glide across the whole
        // silence.
        if last.resting && last.frame < sample.frame - gap {
            // If packets are lost it may have been in those. Too slow a start is made up for, and
            // too fast a one is a jump.
            let frame = (sample.frame - (gap + round_length.min(gap)) / 2.0 - sample.unheard)
                .max(last.frame + 0.01);
            self.samples.push_back(Sample {
                frame,
                teleported: 0.0,
                ..last
            });
            self.earliest_start = Some(
                last.frame
                    .max(sample.frame - MAX_START * gap - sample.unheard),
            );
        }
        self.samples.push_back(sample);
        self.thin_out();
        let is_kept = self.newest().frame == sample.frame;
        if is_kept && !last.resting && !sample.has_jumped_since(&last) {
            self.bend
                .follow(self.samples[self.samples.len() - 2].chord_to(&sample));
        }
        self.keep_bounded();
    }

    /// The second sample after a rest gives the speed, and so the time that the way to the first
    /// one took.
    fn refine_start(&mut self, second: &Sample, earliest: f64) {
        let Some(at) = self.samples.len().checked_sub(2) else {
            return;
        };
        let rest = self.samples[at];
        let first = self.samples[at + 1];
        let speed = f64::from(first.pose.distance(second.pose)) / (second.frame - first.frame);
        if speed > 0.0
            && !second.resting
            && !second.has_jumped_since(&first)
            && !first.has_jumped_since(&rest)
        {
            let took = f64::from(rest.pose.distance(first.pose)) / speed;
            self.samples[at].frame = (first.frame - took.max(0.5)).max(earliest + 0.01);
        }
    }

    /// Of two samples that crowd each other, drops the coarser. A first speed is better than none,
    /// so the second sample of a movement stays until there is a third.
    fn thin_out(&mut self) {
        let Some(at) = self.samples.len().checked_sub(3) else {
            return;
        };
        let [first, middle, last] = [at, at + 1, at + 2].map(|at| self.samples[at]);
        if middle.resting || middle.has_jumped_since(&first) {
            return;
        }
        if middle.crowds(&first) || (last.crowds(&middle) && middle.gap > last.gap) {
            self.samples.remove(at + 1);
        } else if last.crowds(&middle) {
            self.samples.pop_back();
        }
    }

    fn keep_bounded(&mut self) {
        while self.samples.len() > MAX_SAMPLES {
            self.samples.pop_front();
        }
    }

    /// Continues the path back in a straight line, so that it has a speed from `frame` on.
    /// `velocity` is in metres a frame.
    pub fn extend_back(&mut self, frame: f64, velocity: Vec3) {
        let first = self.samples[0];
        if first.frame.is_finite() && (frame < first.frame || self.samples.len() == 1) {
            let frame = frame.min(first.frame - 1.0);
            let position = first.pose.vector() - velocity * (first.frame - frame) as f32;
            let pose = Pose::from_parts(position, first.pose.quaternion());
            self.samples.push_front(Sample {
                frame,
                pose,
                resting: false,
                teleported: 0.0,
                ..first
            });
        }
    }

    /// Forgets what no time from `time` on needs.
    pub fn advance(&mut self, time: f64) {
        while self.samples.len() > 2 && self.samples[1].frame <= time {
            self.samples.pop_front();
        }
    }

    /// Forgets the samples up to and including `frame`. Returns false, and changes nothing, if that
    /// is all of them.
    pub fn cut(&mut self, frame: f64) -> bool {
        let goes_on = self.newest().frame > frame;
        if goes_on {
            self.samples.retain(|sample| sample.frame > frame);
        }
        goes_on
    }

    /// Past the newest sample it keeps its course and its rotation until `coast_end`.
    pub fn at(&self, time: f64, coast_end: f64) -> Place {
        let mut index = 0;
        while index + 2 < self.samples.len() && self.samples[index + 1].frame <= time {
            index += 1;
        }
        let from = &self.samples[index];
        let to = match self.samples.get(index + 1) {
            Some(to) if time > from.frame => to,
            _ => {
                let at_rest = from.resting && self.samples.len() == 1 && time >= from.frame;
                return Place::standing(from.pose, at_rest);
            }
        };
        let at_rest = time >= to.frame && to.resting;
        let has_jumped = to.has_jumped_since(from);
        if has_jumped && time < to.teleported {
            return Place::still(from.pose);
        }
        if has_jumped || at_rest {
            return Place::standing(to.pose, at_rest);
        }
        // A rest that has no beginning gives no speed.
        if from.frame.is_infinite() {
            return Place::still(from.pose);
        }
        let chord = from.chord_to(to);
        if time <= to.frame {
            let share = ((time - from.frame) / (to.frame - from.frame)) as f32;
            return Place {
                velocity: chord.velocity,
                ..Place::still(from.pose.blend(to.pose, share))
            };
        }
        let coasted = (time.min(coast_end) - to.frame).max(0.0) as f32;
        let (way, velocity) = self.bend.coast(chord, coasted);
        let place = Place::still(Pose::from_parts(
            to.pose.vector() + way,
            to.pose.quaternion(),
        ));
        if time < coast_end {
            Place { velocity, ..place }
        } else {
            place
        }
    }

    /// The frame of the newest teleport that has happened by `time`, or 0.
    pub fn last_teleport(&self, time: f64) -> f64 {
        let frames = self.samples.iter().map(|sample| sample.teleported);
        frames.filter(|&frame| frame <= time).fold(0.0, f64::max)
    }
}
