//! What is drawn of the entities that a client simulates: between their last two frames, and with
//! each jump fading.
//!
//! A correction fades quickly. A jump in time, as when an entity changes hands or the clock leaps,
//! fades no faster than keeps the entity's pace steady.

use std::collections::BTreeMap;

use glam::Vec3;

use crate::fade::{Fade, Fading, Sighting};
use crate::ids::Entity;
use crate::mail::{Traits, Value};
use crate::pose::Pose;
use crate::prediction::InputStep;
use crate::world::{EntityData, OtherEnd, World};

/// One simulated entity, in the space of its parent.
struct Drawn {
    parent: Option<Entity>,
    /// Its pose at the end of the frame before the last.
    before: Pose,
    /// Its pose at the end of the last frame.
    now: Pose,
    /// Its traits when this record began, which show a change of hands or a teleport.
    traits: Traits,
    /// Its count of teleports when this record began.
    teleports: u8,
    /// How far the game has moved it from its own loop, since the last picture.
    pushed: Vec3,
    /// What is left to hide of corrections.
    correction: Fade,
    /// What is left to hide of jumps in time.
    lag: Fade,
    /// How it was last drawn.
    shown: Option<Sighting>,
    /// It has changed hands since `shown`.
    is_handed_over: bool,
}

impl Drawn {
    fn new(data: &EntityData) -> Self {
        Self {
            parent: data.linked_parent(),
            before: data.linked_pose(),
            now: data.linked_pose(),
            traits: data.traits,
            teleports: data.teleports,
            pushed: Vec3::ZERO,
            correction: Fade::default(),
            lag: Fade::default(),
            shown: None,
            is_handed_over: false,
        }
    }

    /// Until its next frame, it is taken to move as it was seen to.
    fn handed_over(data: &EntityData, last_seen: Sighting, frame_time: f32) -> Self {
        let before = Sighting {
            pose: data.linked_pose(),
            ..last_seen
        }
        .after(-frame_time);
        Self {
            before,
            shown: Some(last_seen),
            is_handed_over: true,
            ..Self::new(data)
        }
    }

    /// It starts over in its new parent's space, where it is taken to go on as it went. The store
    /// hides the rest.
    fn reparented(&self, data: &EntityData, world: &World) -> Self {
        let way = self.now.vector() - self.before.vector();
        let way = world.store.carry(way, self.parent, data.linked_parent());
        Self {
            before: data.linked_pose().shifted(-way),
            ..Self::new(data)
        }
    }

    /// Moves both frames' poses so that the last is `pose`.
    fn move_to(&mut self, pose: Pose) {
        self.before = self.before.moved_like(self.now, pose);
        self.now = pose;
    }
}

struct ValuesBefore {
    entity: Entity,
    /// Its count of teleports. Its fields jump when it does.
    teleports: u8,
    /// Its interpolated components.
    values: Vec<Value>,
}

#[derive(Default)]
pub(crate) struct Smoothing {
    /// A record for each entity that the client simulates.
    drawn: BTreeMap<Entity, Drawn>,
    /// How the proxies were last drawn that the client may take over in this update, by the proxy
    /// and the parent in whose space that was.
    expected: BTreeMap<(Entity, Option<Entity>), Sighting>,
    /// Those that have interpolated components, as they were before the present frame.
    values_before: Vec<ValuesBefore>,
}

impl Smoothing {
    pub fn expect(&mut self, proxy: &EntityData, last_seen: Sighting) {
        self.expected
            .insert((proxy.id(), proxy.linked_parent()), last_seen);
    }

    /// How an entity that the client simulates was last drawn.
    pub fn sighting(&self, entity: Entity) -> Option<Sighting> {
        self.drawn.get(&entity)?.shown
    }

    /// Before an update's frames. What the game has moved from its own loop is on time, and shows
    /// at once.
    pub fn begin(&mut self, world: &World) {
        self.follow(world, |drawn, pose| {
            drawn.pushed = pose.vector() - drawn.now.vector();
            drawn.move_to(pose);
        });
    }

    /// Before a new frame.
    pub(super) fn before_frame(&mut self, world: &World) {
        for data in world.store.autonomous() {
            let values = data.interpolated_values(world.schema());
            if !values.is_empty() {
                self.values_before.push(ValuesBefore {
                    entity: data.id(),
                    teleports: data.teleports,
                    values,
                });
            }
        }
    }

    /// After a new frame.
    pub(super) fn advance(&mut self, world: &mut World) {
        self.follow(world, |drawn, pose| {
            drawn.before = drawn.now;
            drawn.now = pose;
        });
        for before in self.values_before.drain(..) {
            let has_moved_on = world.entity(before.entity).is_some_and(|data| {
                data.teleports == before.teleports
                    && data.interpolated_values(world.schema()) != before.values
            });
            let other = has_moved_on.then_some(OtherEnd::Before(before.values));
            world.store.set_blend(before.entity, other);
        }
    }

    /// After a correction: what is drawn stays where it is, and the difference becomes an error to
    /// fade.
    pub(super) fn correct(&mut self, world: &World, snap_distance: f64) {
        self.follow(world, |drawn, pose| {
            if f64::from(drawn.now.distance(pose)) > snap_distance {
                drawn.correction = Fade::default();
                drawn.lag = Fade::default();
            } else {
                drawn.correction.hide(drawn.now, pose, 0.0);
            }
            drawn.move_to(pose);
        });
    }

    /// Keeps a record for each simulated entity, and calls `moved` for each that has only moved.
    fn follow(&mut self, world: &World, moved: impl Fn(&mut Drawn, Pose)) {
        self.drawn.retain(|&entity, _| {
            world
                .entity(entity)
                .is_some_and(|data| data.role().decides())
        });
        for data in world.store.autonomous() {
            let last_seen = match self.drawn.get_mut(&data.id()) {
                Some(drawn) if data.linked_parent() != drawn.parent => {
                    *drawn = drawn.reparented(data, world);
                    continue;
                }
                Some(drawn) if data.traits.has_changed_hands_since(&drawn.traits) => drawn.shown,
                Some(drawn) if has_teleported(data, drawn) => None,
                Some(drawn) => {
                    moved(drawn, data.linked_pose());
                    continue;
                }
                None => self.expected.remove(&(data.id(), data.linked_parent())),
            };
            let drawn = match last_seen {
                Some(last_seen) => Drawn::handed_over(data, last_seen, world.dt()),
                None => Drawn::new(data),
            };
            self.drawn.insert(data.id(), drawn);
        }
    }

    /// `share` is how far input time is into the next frame.
    pub fn draw(&mut self, world: &mut World, share: f32, step: InputStep, fading: Fading) {
        self.expected.clear();
        let tick = world.rates.tick() as f32;
        for (&entity, drawn) in &mut self.drawn {
            let stride = drawn.now.vector() - drawn.before.vector();
            let pushing = if fading.seconds > 0.0 {
                drawn.pushed / fading.seconds
            } else {
                Vec3::ZERO
            };
            let velocity = stride * tick + pushing;

            drawn.correction.decay(fading);
            let corrected = drawn.correction.apply(drawn.before.blend(drawn.now, share));
            if !drawn.lag.is_over() {
                drawn.lag.decay_steadily(fading, velocity, step.pace as f32);
            }
            if let Some(last_seen) = drawn.shown {
                if drawn.is_handed_over {
                    drawn.is_handed_over = false;
                    drawn.lag.hide_change_of_role(last_seen, corrected, fading);
                } else if step.leap != 0.0 {
                    drawn
                        .lag
                        .shift(stride * -step.leap as f32, velocity.length());
                }
            }
            let pose = drawn.lag.apply(corrected);
            drawn.shown = Some(Sighting { pose, velocity });
            world.store.set_drawn(entity, Some(pose));
            world.store.advance_blend(entity, share);
        }
    }
}

/// The server's teleports raise the ownership epoch, and so do predicted ones. An owner's own do
/// not.
fn has_teleported(data: &EntityData, drawn: &Drawn) -> bool {
    data.traits.ownership_epoch != drawn.traits.ownership_epoch
        || (data.traits.is_owner_written() && data.teleports != drawn.teleports)
}
