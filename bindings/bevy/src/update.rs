//! One update of the client, with the Bevy world lent to it as its simulation.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use bevy_ecs::{prelude::*, schedule::ScheduleLabel, system::BoxedSystem};
use bevy_time::Time;
use greenroom::{AnyMessage, Client, ClientEvent, Hook, LentSimulation, NetMode};

use crate::messages::{Fault, LevelLoaded, LevelUnloaded, Routes};
use crate::mirror::{Mirror, View};
use crate::mode::Inbox;
use crate::net::Session;
use crate::plugin::{AuthorityStep, ReadInput, SharedStep};
use crate::rollback::Snapshot;

pub(crate) struct Updater {
    pub mirror: Mirror,
    pub routes: Routes,
    pub inbox: Inbox,
    /// These hand out each type of input.
    pub inputs: Vec<Chore>,
    pub send_hub_pose: Chore,
    pub follow_hub_members: Chore,
    /// The local player has begun to load a main level, and is not ready yet.
    pub is_loading: bool,
}

impl Updater {
    pub fn update(&mut self, world: &mut World) {
        world.run_schedule(ReadInput);
        self.send_hub_pose.run(world);
        self.mirror.note_bevy_ran();
        if self.shows_its_world(world) {
            self.mirror.push(world);
        }

        let mut session = world.non_send_mut::<Session>();
        let input = session.input.take().unwrap_or_else(|| AnyMessage::of(&()));
        let Some(mut client) = session.client.take() else {
            return;
        };
        let mut loan = Loan {
            updater: self,
            world,
            to_restore: None,
            panic: None,
        };
        let result = client.update_with(&input, &mut loan);
        let Loan {
            to_restore, panic, ..
        } = loan;
        let events = client.events();
        world.non_send_mut::<Session>().client = Some(client);
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
        if let Err(error) = result {
            Fault(error).report(world);
        }

        for event in &events {
            self.follow_loading(event);
        }
        if self.shows_its_world(world) {
            self.mirror.pull(world, View::Picture);
        }
        if let Some(snapshot) = to_restore {
            snapshot.restore(world);
        }
        self.follow_hub_members.run(world);
        for event in events {
            self.routes.write_client_event(world, event);
        }
    }

    fn follow_loading(&mut self, event: &ClientEvent) {
        match event {
            ClientEvent::LoadLevel { additive, .. } if !additive => self.is_loading = true,
            ClientEvent::Connected { .. }
            | ClientEvent::Ready
            | ClientEvent::WorldClosed(_)
            | ClientEvent::Disconnected(_) => self.is_loading = false,
            _ => {}
        }
    }

    /// A host that is loading shows an empty world, while its steps run in the real one.
    fn shows_its_world(&self, world: &World) -> bool {
        let mode = world
            .non_send::<Session>()
            .client
            .as_ref()
            .map(Client::net_mode);
        !self.is_loading || mode == Some(NetMode::Client)
    }
}

/// One of the plug-in's own systems. To keep it here is much quicker than `run_system_cached`.
pub(crate) struct Chore(BoxedSystem);

impl Chore {
    pub fn new<Marker>(world: &mut World, system: impl IntoSystem<(), (), Marker>) -> Self {
        let mut system = IntoSystem::into_system(system);
        system.initialize(world);
        Self(Box::new(system))
    }

    fn run(&mut self, world: &mut World) {
        self.0
            .run((), world)
            .expect("the plug-in has added what this system needs");
    }
}

struct Loan<'a> {
    updater: &'a mut Updater,
    world: &'a mut World,
    /// What a rollback has gone back to. It waits until Bevy has that frame's entities again.
    to_restore: Option<Snapshot>,
    /// A system's panic, which is to end the app as any other does.
    panic: Option<Box<dyn Any + Send>>,
}

impl Loan<'_> {
    /// Does some work while systems can reach `lent`.
    fn with(&mut self, lent: &mut greenroom::World, work: impl FnOnce(&mut Self)) {
        if self.panic.is_some() {
            return;
        }
        std::mem::swap(&mut self.world.non_send_mut::<Session>().lent, lent);
        self.panic = catch_unwind(AssertUnwindSafe(|| work(self))).err();
        std::mem::swap(&mut self.world.non_send_mut::<Session>().lent, lent);
    }

    fn shared_step(&mut self) {
        self.updater.mirror.pull(self.world, View::Simulation);
        if let Some(snapshot) = self.to_restore.take() {
            snapshot.restore(self.world);
        }
        for hand_out in &mut self.updater.inputs {
            hand_out.run(self.world);
        }
        self.run_frame(SharedStep);
    }

    fn authority_step(&mut self) {
        self.updater.mirror.pull(self.world, View::Simulation);
        self.updater.inbox.deliver(self.world, &self.updater.routes);
        self.run_frame(AuthorityStep);
    }

    fn run_frame(&mut self, schedule: impl ScheduleLabel) {
        let lent = self.world.non_send::<Session>().world();
        let dt = Duration::from_secs_f32(lent.dt());
        let mut time = Time::default();
        time.advance_to(dt.mul_f64(lent.frame().saturating_sub(1) as f64));
        time.advance_by(dt);

        let outer = std::mem::replace(&mut *self.world.resource_mut::<Time>(), time);
        self.world.run_schedule(schedule);
        *self.world.resource_mut::<Time>() = outer;
        self.updater.mirror.push(self.world);
    }

    fn trigger<E>(&mut self, event: E)
    where
        E: for<'a> Event<Trigger<'a>: Default>,
    {
        self.world.trigger(event);
        self.world.flush();
        self.updater.mirror.note_bevy_ran();
    }
}

impl LentSimulation for Loan<'_> {
    type Snapshot = Snapshot;

    fn run(&mut self, hook: Hook<'_>, lent: &mut greenroom::World) -> greenroom::Result {
        match hook {
            Hook::Step => self.with(lent, Self::shared_step),
            Hook::EndServerFrame => self.with(lent, Self::authority_step),
            Hook::LevelLoaded(level) => {
                self.with(lent, |loan| loan.trigger(LevelLoaded(level.clone())));
            }
            Hook::LevelUnloaded(level) => {
                self.with(lent, |loan| loan.trigger(LevelUnloaded(level.clone())));
            }
            _ => {}
        }
        Ok(())
    }

    fn save(&self) -> Snapshot {
        match &self.to_restore {
            Some(snapshot) => snapshot.clone(),
            None => Snapshot::of(self.world),
        }
    }

    fn restore(&mut self, snapshot: &Snapshot) {
        self.to_restore = Some(snapshot.clone());
    }
}
