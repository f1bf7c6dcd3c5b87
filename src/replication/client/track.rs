//! One moving proxy: how far behind replica time it is drawn on its path, and what is fading of a
//! wrong guess.

use glam::Vec3;

use super::path::{Path, Place, Sample};
use crate::fade::{Fade, Fading, Sighting};
use crate::pose::Pose;
use crate::pose_format::Ease;
use crate::time::Rates;

/// A gap up to this many times the tier's own is that of a rate that does not divide the send rate.
const USUAL_GAP: f64 = 1.4;
/// How many lost samples a proxy rides out before its data counts as having run out.
const LOST_SAMPLES: f64 = 2.0;
/// The change of a velocity, as a share of it, that is more than the rounding of coarse poses.
const NEW_COURSE: f32 = 0.2;
/// The rounds within which a first move is heard of, jitter included.
const FIRST_MOVE: f64 = 2.0;
/// The seconds for which an entity that its owner is about to write may stand on the server, before
/// its first move.
const OWNERS_PAUSE: f32 = 1.0;

/// How a client draws all its proxies.
#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    pub rates: Rates,
    /// The client's `interpolation_gaps`.
    pub gaps: f64,
    /// The client's `max_extrapolation`, in frames.
    pub max_coast: f64,
    /// The gap of the slowest tier.
    pub longest_gap: f64,
}

/// The times of one picture, in frames.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// Replica time in this picture.
    pub replica: f64,
    /// Replica time when anything last came from the server.
    pub heard: f64,
    pub fading: Fading,
}

/// The last picture of a proxy.
#[derive(Clone, Copy)]
struct Shown {
    time: f64,
    place: Place,
}

/// A delay that a proxy has yet to set out for.
struct NextDelay {
    /// The replica time at which it sets out.
    frame: f64,
    delay: f64,
}

pub(super) struct Track {
    path: Path,
    /// The frames between two samples that its tier should have.
    pub nominal_gap: f64,
    /// The last gaps that it did have, oldest first.
    gaps: [f32; 5],
    /// The frame of the newest sample, which the path may have dropped.
    newest: f64,
    /// How far behind replica time it is drawn.
    delay: Ease,
    /// A change of that delay which has not begun yet.
    next_delay: Option<NextDelay>,
    /// The time until which it keeps its course past its newest sample.
    coast_end: f64,
    /// Its last picture, if the next follows on from that.
    shown: Option<Shown>,
    /// How it moved before it last stood still, in metres a frame.
    last_velocity: Vec3,
    /// A sample has come since the last picture, which may have guessed wrong.
    has_news: bool,
    /// The frame of the last teleport that has been drawn.
    teleported: f64,
    /// What is left to hide of wrong guesses and of a change of role.
    fade: Fade,
    /// How it was last drawn by the client's own simulation, until the first picture as a proxy.
    handed_over: Option<Sighting>,
    /// Where it was drawn at rest before it had this track, until the first picture.
    rested_at: Option<Pose>,
    /// The seconds for which it stays where it is drawn if its path stands still.
    patience: f32,
}

impl Track {
    pub fn new(first: Sample, style: Style) -> Self {
        Self {
            path: Path::new(first),
            nominal_gap: first.gap,
            gaps: [first.gap as f32; 5],
            newest: first.frame,
            delay: Ease::at_rest(style.rates.extra_delay(first.gap, style.gaps)),
            next_delay: None,
            coast_end: first.frame,
            shown: None,
            last_velocity: Vec3::ZERO,
            has_news: false,
            teleported: 0.0,
            fade: Fade::default(),
            handed_over: None,
            rested_at: None,
            patience: 0.0,
        }
    }

    /// For a proxy that has been drawn at `rest`, and that `first` may show to have set off some
    /// time ago.
    pub fn setting_off(rest: Sample, first: Sample, style: Style) -> Self {
        let mut track = Self {
            rested_at: Some(rest.pose),
            ..Self::new(rest, style)
        };
        track.insert(first, style);
        track
    }

    pub fn insert(&mut self, sample: Sample, style: Style) {
        self.has_news = true;
        if sample.frame <= self.path.newest().frame {
            self.path.insert(sample);
            return;
        }
        if sample.frame <= self.newest {
            return;
        }
        let gap_before = self.gap();
        self.measure_gap(&sample, style);
        let gap = self.gap();
        if gap != gap_before {
            let delay = style.rates.extra_delay(gap, style.gaps);
            if self.path.is_still() {
                // Nobody sees the clock of what stands still jump.
                self.delay = Ease::at_rest(delay);
                self.next_delay = None;
            } else {
                self.next_delay = Some(NextDelay {
                    frame: sample.frame,
                    delay,
                });
            }
        }
        self.newest = sample.frame;
        self.path.push(sample, gap, style.rates.round_length());
    }

    /// Notes the gap before a new sample. The silence of a rest is no gap.
    fn measure_gap(&mut self, sample: &Sample, style: Style) {
        if sample.gap != self.nominal_gap {
            self.nominal_gap = sample.gap;
            self.gaps = [sample.gap as f32; 5];
        } else if !self.path.newest().resting {
            let seen = (sample.frame - self.newest).min(style.rates.tick());
            let gap = if seen <= USUAL_GAP * sample.gap {
                sample.gap
            } else {
                seen
            };
            self.gaps.rotate_left(1);
            self.gaps[4] = gap as f32;
        }
    }

    /// The gap to draw behind. Loss lengthens some gaps, and only a full budget lengthens them all.
    fn gap(&self) -> f64 {
        let shortest = self.gaps.into_iter().fold(f32::INFINITY, f32::min);
        if shortest == self.nominal_gap as f32 {
            self.nominal_gap
        } else {
            shortest.into()
        }
    }

    /// How far behind `replica` time it is drawn. The news of what stands still waits only until
    /// its first move would be here, as a spawn's is a round later.
    pub fn delay_at(&self, replica: f64, style: Style) -> f64 {
        let delay = self.delay.at(replica);
        if self.path.is_still() || self.has_stalled() {
            delay.min(FIRST_MOVE * style.rates.round_length())
        } else {
            delay
        }
    }

    /// Whether no sample has come for a second longer than one should take.
    pub fn is_stale(&self, replica: f64, style: Style) -> bool {
        replica > self.newest + self.nominal_gap + style.rates.tick()
    }

    /// Forgets the entity's life up to and including `frame`. Returns whether a later one has
    /// begun.
    pub fn cut(&mut self, frame: f64) -> bool {
        self.unshow();
        self.path.cut(frame)
    }

    /// The client has stopped simulating the entity. With `is_written`, another player is about to
    /// move it.
    pub fn take_over(&mut self, last_seen: Sighting, is_written: bool) {
        self.handed_over = Some(last_seen);
        self.patience = if is_written { OWNERS_PAUSE } else { 0.0 };
    }

    pub fn sighting(&self, rates: Rates) -> Option<Sighting> {
        let place = self.shown?.place;
        Some(Sighting {
            pose: self.fade.apply(place.pose),
            velocity: place.velocity * rates.tick() as f32,
        })
    }

    /// The entity is no proxy in the world, so its next picture has nothing to follow on from.
    pub fn unshow(&mut self) {
        self.shown = None;
        self.fade = Fade::default();
    }

    /// The pose to draw, and whether it stays so until there is another sample.
    pub fn draw(&mut self, moment: Moment, style: Style) -> (Pose, bool) {
        let time = self.render_time(moment.replica);
        let tick = style.rates.tick() as f32;
        self.extend_coast(moment.heard, style);

        // A first picture follows on from how the entity was drawn before.
        if let Some(last_seen) = self.handed_over {
            // The server sent no poses while the client simulated the entity.
            self.path.extend_back(time - 1.0, last_seen.velocity / tick);
        }
        if let Some(pose) = self.rested_at.take() {
            self.shown = Some(Shown {
                time: time - f64::from(moment.fading.seconds * tick),
                place: Place::still(pose),
            });
        }

        // Find its place on the path, and hide any jump to there.
        if self.has_news
            && let Some(shown) = self.shown
        {
            self.hide_wrong_guess(shown, moment.fading, tick);
        }
        let place = self.path.at(time, self.coast_end);
        if !self.fade.is_over() || self.has_news {
            self.jump_at_teleport(time);
        }
        if !self.fade.is_over() {
            self.fade_on(place, time, moment.fading, tick);
        }
        if let Some(last_seen) = self.handed_over.take() {
            self.fade
                .hide_change_of_role(last_seen, place.pose, moment.fading);
        }

        // Keep what the next picture needs.
        self.path.advance(time);
        self.shown = Some(Shown { time, place });
        if place.velocity != Vec3::ZERO {
            self.last_velocity = place.velocity;
        }
        self.has_news = false;
        (
            self.fade.apply(place.pose),
            place.at_rest && self.fade.is_over(),
        )
    }

    /// A new delay begins at its sample's frame, where the server's rewind expects it, or at once
    /// if that is past.
    fn render_time(&mut self, replica: f64) -> f64 {
        if let Some(NextDelay { frame, delay }) =
            self.next_delay.take_if(|next| next.frame <= replica)
        {
            let drawn_until = self
                .shown
                .map_or(frame, |shown| shown.time + self.delay.at(replica));
            self.delay
                .retarget(delay, frame.max(drawn_until).min(replica));
        }
        replica - self.delay.at(replica)
    }

    /// Whether it has coasted as far as it may, and no sample has come since.
    fn has_stalled(&self) -> bool {
        !self.has_news && self.shown.is_some_and(|shown| shown.time >= self.coast_end)
    }

    /// While the server is still heard, a sample that is missing has been lost, and the next is on
    /// its way. The lost one may have been the first of a slower tier.
    fn extend_coast(&mut self, heard: f64, style: Style) {
        if self.has_stalled() {
            return;
        }
        let silence = (LOST_SAMPLES * self.nominal_gap).max(self.nominal_gap + style.longest_gap);
        let most = if style.max_coast > 0.0 {
            silence.min(style.rates.tick())
        } else {
            0.0
        };
        // Just after a change to a slower tier, it is not yet drawn a whole gap behind.
        let behind = self.nominal_gap.min(self.delay.at(heard));
        self.coast_end = (heard - behind).clamp(self.newest, self.newest + most) + style.max_coast;
    }

    /// Compares the last picture with what the path now says of that time.
    fn hide_wrong_guess(&mut self, shown: Shown, fading: Fading, tick: f32) {
        let truth = self.path.at(shown.time, self.coast_end);
        if truth.pose == shown.place.pose {
            return;
        }
        if fading.snaps(shown.place.pose, truth.pose) {
            self.fade = Fade::default();
            return;
        }
        let speed = self.last_velocity.length();
        self.fade.hide(shown.place.pose, truth.pose, speed * tick);
        if truth.velocity.distance(self.last_velocity) > NEW_COURSE * speed {
            self.fade.set_off_course();
        }
    }

    /// A teleport ends a fade, also if it is heard of too late.
    fn jump_at_teleport(&mut self, time: f64) {
        let teleported = self.path.last_teleport(time);
        if teleported > self.teleported {
            self.teleported = teleported;
            self.fade = Fade::default();
        }
    }

    /// Fades by one picture, unless the entity is better left where it is drawn.
    fn fade_on(&mut self, place: Place, time: f64, fading: Fading, tick: f32) {
        self.patience = (self.patience - fading.seconds).max(0.0);
        // Where the data has run out is no place to turn back for.
        let has_run_out = time >= self.coast_end && !place.at_rest;
        let would_turn_back = has_run_out && self.fade.leads(self.last_velocity);
        let awaits_owner = self.patience > 0.0 && place.velocity == Vec3::ZERO;
        if would_turn_back || awaits_owner {
            return;
        }
        let elapsed = self.shown.map_or(0.0, |shown| (time - shown.time) as f32);
        let pace = if fading.seconds > 0.0 {
            elapsed / (fading.seconds * tick)
        } else {
            1.0
        };
        self.fade
            .decay_steadily(fading, place.velocity * tick, pace);
    }
}
