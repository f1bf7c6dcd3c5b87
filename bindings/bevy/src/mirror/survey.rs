//! The first part of a pull: spawns, despawns and markers, and the work for the other parts.

use bevy_ecs::{
    prelude::*,
    system::{SystemParam, SystemState},
};
use greenroom::{Change, ChangeTracker, EntityData, MessageType, Pose, Role};
use rustc_hash::{FxHashMap, FxHashSet};

use super::entities::{NetEntities, Notes};
use super::poses::{Shown, transform_of};
use super::{IS_SET_UP, Pair};
use crate::components::{LocalBody, Networked, Simulated};
use crate::net::Session;

/// Which of an entity's two poses its `Transform` holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum View {
    Simulation,
    #[default]
    Picture,
}

/// What the other parts of one pull have to look at.
#[derive(Default)]
pub(super) struct Work {
    /// What each of these transforms is to hold.
    pub poses: Vec<(Entity, Pose)>,
    /// There is nothing else to do.
    pub is_only_motion: bool,
    /// The entities in which more than the pose may differ.
    pub changed: Vec<Pair>,
    /// Those of them that have a component of each type, in either world.
    pub by_type: FxHashMap<MessageType, Vec<Pair>>,
    /// Those of them that are new.
    pub spawned: Vec<Entity>,
}

#[derive(SystemParam)]
struct Bevy<'w, 's> {
    entities: ResMut<'w, NetEntities>,
    markers: Query<'w, 's, (&'static Networked, Has<Simulated>)>,
    commands: Commands<'w, 's>,
}

/// What lasts from one pull to the next.
#[derive(Default)]
struct Memory {
    view: View,
    /// The entities that are drawn elsewhere than they are simulated, and so change with the view.
    twofold: FxHashSet<greenroom::Entity>,
    /// The last pull was for a replay.
    was_replay: bool,
    /// On a client: the entities that it predicts or writes.
    autonomous: FxHashSet<greenroom::Entity>,
    /// The entity that has the `LocalBody`.
    body: Option<Entity>,
}

pub(super) struct Survey {
    state: SystemState<(NonSend<'static, Session>, Bevy<'static, 'static>)>,
    tracker: ChangeTracker,
    memory: Memory,
}

impl Survey {
    pub fn new(world: &mut World) -> Self {
        Self {
            state: SystemState::new(world),
            tracker: ChangeTracker::default(),
            memory: Memory::default(),
        }
    }

    pub fn run(&mut self, world: &mut World, view: View) -> Work {
        let (session, bevy) = self.state.get_mut(world).expect(IS_SET_UP);
        let net = session.world();
        let changes = self.tracker.changes(net);
        let mut pass = Pass {
            net,
            bevy,
            memory: &mut self.memory,
            work: Work {
                poses: Vec::with_capacity(changes.len()),
                is_only_motion: true,
                ..Work::default()
            },
        };
        let twofold = pass.begin(view);
        for change in changes {
            match change {
                Change::Despawned(id) => pass.despawn(id),
                Change::Spawned(data) | Change::Changed(data) => pass.refresh(data),
                Change::Moved(data) => pass.place(data),
            }
        }
        for id in std::mem::take(&mut pass.bevy.entities.stale) {
            match net.entity(id) {
                Some(data) => pass.refresh(data),
                None => pass.despawn(id),
            }
        }
        for data in twofold.into_iter().filter_map(|id| net.entity(id)) {
            pass.place(data);
        }
        pass.mark_body();
        pass.work
    }

    pub fn apply(&mut self, world: &mut World) {
        self.state.apply(world);
    }
}

struct Pass<'a, 'w, 's> {
    net: &'a greenroom::World,
    bevy: Bevy<'w, 's>,
    memory: &'a mut Memory,
    work: Work,
}

impl Pass<'_, '_, '_> {
    /// Returns the entities that the change of view moves, if there is one.
    fn begin(&mut self, view: View) -> FxHashSet<greenroom::Entity> {
        let memory = &mut *self.memory;
        // A replay leaves alone what this client writes, so that is not `Simulated` there.
        if memory.was_replay != self.net.is_replay() {
            memory.was_replay = self.net.is_replay();
            self.bevy.entities.stale.extend(&memory.autonomous);
        }
        if memory.view == view {
            return FxHashSet::default();
        }
        memory.view = view;
        std::mem::take(&mut memory.twofold)
    }

    /// This runs for each entity that moves, in each update.
    #[inline]
    fn place(&mut self, data: &EntityData) {
        let Some(entity) = self.bevy.entities.get(data.id()) else {
            return;
        };
        if !data.has_pose() {
            return;
        }
        // Most have no parent, and are drawn where they are.
        if data.parent().is_none() && data.drawn_pose() == data.pose() {
            self.work.poses.push((entity, data.pose()));
            return;
        }
        let (simulated, drawn) = (data.local_pose(), data.drawn_local_pose());
        if simulated != drawn {
            self.memory.twofold.insert(data.id());
        }
        let pose = match self.memory.view {
            View::Simulation => simulated,
            View::Picture => drawn,
        };
        self.work.poses.push((entity, pose));
    }

    fn refresh(&mut self, data: &EntityData) {
        let id = data.id();
        let Bevy {
            entities,
            markers,
            commands,
        } = &mut self.bevy;
        entities.stale.remove(&id);
        let entity = entities.get(id).unwrap_or_else(|| {
            let pose = data.local_pose();
            let mut entity = commands.spawn(Shown(pose));
            // It goes in first, so that the observers of all else find it.
            if data.has_pose() {
                entity.insert(transform_of(pose));
            }
            entities.link(id, entity.id(), Notes::default());
            entity.id()
        });

        let networked = Networked::of(data, self.net);
        let before = markers.get(entity).ok();
        if before.is_none_or(|(before, _)| *before != networked) {
            commands.entity(entity).try_insert(networked);
        }
        let was_simulated = before.is_some_and(|(_, was_simulated)| was_simulated);
        match (was_simulated, self.net.simulates(data)) {
            (false, true) => _ = commands.entity(entity).try_insert(Simulated),
            (true, false) => _ = commands.entity(entity).try_remove::<Simulated>(),
            _ => {}
        }
        if data.role() == Role::AutonomousProxy {
            self.memory.autonomous.insert(id);
        } else {
            self.memory.autonomous.remove(&id);
        }

        let pair = Pair { entity, id };
        if let Some(notes) = entities.notes(id) {
            for ty in data.component_types() {
                notes.note_type(ty);
            }
            for &ty in &notes.types {
                self.work.by_type.entry(ty).or_default().push(pair);
            }
            notes.types.clear();
            notes.types.extend(data.component_types());
            if !notes.is_announced {
                notes.is_announced = true;
                self.work.spawned.push(entity);
            }
        }
        self.work.changed.push(pair);
        self.work.is_only_motion = false;
        self.place(data);
    }

    fn despawn(&mut self, id: greenroom::Entity) {
        self.memory.twofold.remove(&id);
        self.memory.autonomous.remove(&id);
        if let Some(entity) = self.bevy.entities.unlink(id) {
            let despawn = move |world: &mut World| despawn_alone(world, entity);
            self.bevy.commands.queue(despawn);
            self.work.is_only_motion = false;
        }
    }

    fn mark_body(&mut self) {
        let soul = self.net.local_player().and_then(|it| self.net.soul(it));
        let body = soul.and_then(|soul| self.bevy.entities.get(soul.body()?));
        if body == self.memory.body {
            return;
        }
        let commands = &mut self.bevy.commands;
        if let Some(before) = self.memory.body {
            commands.entity(before).try_remove::<LocalBody>();
        }
        if let Some(body) = body {
            commands.entity(body).try_insert(LocalBody);
        }
        self.memory.body = body;
        self.work.is_only_motion = false;
    }
}

/// Bevy would take all its children with it. Greenroom has decided about the networked ones.
fn despawn_alone(world: &mut World, entity: Entity) {
    let children = world.get::<Children>(entity).map(|it| it.to_vec());
    for child in children.unwrap_or_default() {
        if let Ok(mut child) = world.get_entity_mut(child)
            && child.contains::<Networked>()
        {
            child.remove::<ChildOf>();
        }
    }
    if let Ok(entity) = world.get_entity_mut(entity) {
        entity.despawn();
    }
}
