//! The plug-in, its schedules, and what it adds to an `App`.

use bevy_app::{App, Plugin, RunFixedMainLoop, RunFixedMainLoopSystems};
use bevy_ecs::{
    prelude::*,
    schedule::{ScheduleLabel, SingleThreadedExecutor},
};
use bevy_time::Time;
use greenroom::{Client, ClientBuilder, Game, KeyboardMouse, Method};

use crate::components::{Networked, Simulated};
use crate::messages::{
    Called, Effect, Fault, FromClient, FromServer, NetEvent, PlayerEvent, Routes,
};
use crate::mirror::{Column, Mirror, NetEntities, Replicated, column_of};
use crate::mode::Inbox;
use crate::net::Session;
use crate::rollback::{Savers, save_component, save_resource};
use crate::update::{Chore, Updater};
use crate::{hub, inputs};

/// Runs once for each picture, after `PreUpdate` and just before Greenroom's update. Call
/// [`Net::set_input`](crate::Net::set_input) here.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReadInput;

/// The rules of motion. It runs for each frame on every peer, and again when prediction replays.
///
/// Here `Time` is the frame's, and a `Transform` is the simulation's and not the one to draw.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct SharedStep;

/// The authority's own logic. It runs for each frame after [`SharedStep`], with the same `Time` and
/// transforms, and never on a client.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct AuthorityStep;

type MakeColumn = fn(&mut World) -> Box<dyn Column>;

/// The plug-in. [`include_schema!`](crate::include_schema) gives the function that makes it.
///
/// # Panics
///
/// Adding it panics if the game or the settings have a mistake.
#[must_use]
pub struct GreenroomPlugin {
    game: Game,
    options: ClientBuilder,
    inbox: Inbox,
    routes: Routes,
    /// These make the system that hands out each type of input.
    inputs: Vec<fn(&mut World) -> Chore>,
    /// These make the column of each type of component.
    columns: Vec<MakeColumn>,
    /// These add the messages of each type of event.
    messages: Vec<fn(&mut App)>,
}

impl GreenroomPlugin {
    /// Sets the client's options, such as its settings, class and credential.
    pub fn client(mut self, options: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Self {
        self.options = options(self.options);
        self
    }

    #[doc(hidden)]
    pub fn __new(game: Game) -> Self {
        let inbox = Inbox::default();
        let plugin = Self {
            options: Client::builder(inbox.listen_to(game.clone())),
            game,
            inbox,
            routes: Routes::default(),
            inputs: Vec::new(),
            columns: Vec::new(),
            messages: Vec::new(),
        };
        plugin.__input::<KeyboardMouse>()
    }

    #[doc(hidden)]
    pub fn __input<T: greenroom::Input>(mut self) -> Self {
        self.inputs
            .push(|world| Chore::new(world, inputs::hand_out::<T>));
        self
    }

    #[doc(hidden)]
    pub fn __component<T: Replicated>(mut self) -> Self {
        self.columns.push(column_of::<T>);
        self
    }

    #[doc(hidden)]
    pub fn __event<T: greenroom::Event>(mut self) -> Self {
        self.routes.add::<T>();
        self.messages.push(|app| {
            app.add_message::<FromServer<T>>()
                .add_message::<FromClient<T>>()
                .add_message::<Effect<T>>();
        });
        self
    }
}

#[derive(Resource)]
struct Options(ClientBuilder);

impl Plugin for GreenroomPlugin {
    fn build(&self, app: &mut App) {
        let client = match self.options.clone().build() {
            Ok(client) => client,
            Err(error) => panic!("Greenroom cannot start: {error}"),
        };
        app.insert_non_send(Session {
            client: Some(client),
            lent: self.game.blank_world(),
            input: None,
        })
        .insert_resource(Options(self.options.clone()))
        .insert_resource(self.inbox.clone())
        .init_resource::<NetEntities>()
        .init_resource::<Savers>()
        .init_resource::<Time>()
        .add_message::<NetEvent>()
        .add_message::<PlayerEvent>()
        .add_message::<Called>()
        .add_message::<Fault>();
        for add_messages in &self.messages {
            add_messages(app);
        }

        // A step is short, and runs many times in a rollback. Threads would cost more than they
        // save, and would run systems in another order on each peer.
        for label in [
            ReadInput.intern(),
            SharedStep.intern(),
            AuthorityStep.intern(),
        ] {
            app.edit_schedule(label, |schedule| {
                schedule.set_executor(SingleThreadedExecutor::new());
            });
        }

        let world = app.world_mut();
        world.register_component::<Networked>();
        world.register_component::<Simulated>();
        let columns = self.columns.iter().map(|make| make(world)).collect();
        let mut updater = Updater {
            mirror: Mirror::new(world, columns),
            routes: self.routes.clone(),
            inbox: self.inbox.clone(),
            inputs: self.inputs.iter().map(|make| make(world)).collect(),
            send_hub_pose: Chore::new(world, hub::send_pose),
            follow_hub_members: Chore::new(world, hub::follow_members),
            is_loading: false,
        };
        let update = move |world: &mut World| updater.update(world);
        app.add_systems(
            RunFixedMainLoop,
            update.in_set(RunFixedMainLoopSystems::BeforeFixedMainLoop),
        );
    }
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for bevy_app::App {}
}

/// What Greenroom adds to an `App`. Each of these panics until the plug-in is added.
pub trait GreenroomApp: sealed::Sealed {
    /// Has a rollback restore a resource that [`SharedStep`] changes.
    fn rollback_resource<R: Resource + Clone>(&mut self) -> &mut Self;

    /// Has a rollback restore a component that is not of the schema, on the entities that are
    /// [`Simulated`].
    fn rollback_component<C: Component + Clone>(&mut self) -> &mut Self;

    /// Has the calls of a method come as [`Called`] messages, and not to the game's Mode. Answer
    /// each with the world's `reply` or `refuse`.
    fn answer_calls<Request, Reply>(&mut self, method: Method<Request, Reply>) -> &mut Self;

    /// For a test: the options of this app's client, to give to `Sim::add_client`.
    fn client_builder(&self) -> ClientBuilder;

    /// For a test: updates the app with that client in place of its own, as from
    /// `Sim::drive_updates`.
    fn update_on(&mut self, client: &mut Client);
}

impl GreenroomApp for App {
    fn rollback_resource<R: Resource + Clone>(&mut self) -> &mut Self {
        let mut savers = self.world_mut().resource_mut::<Savers>();
        savers.0.push(save_resource::<R>);
        self
    }

    fn rollback_component<C: Component + Clone>(&mut self) -> &mut Self {
        self.world_mut().register_component::<C>();
        let mut savers = self.world_mut().resource_mut::<Savers>();
        savers.0.push(save_component::<C>);
        self
    }

    fn answer_calls<Request, Reply>(&mut self, method: Method<Request, Reply>) -> &mut Self {
        self.world()
            .resource::<Inbox>()
            .take_calls_of(method.name());
        self
    }

    fn client_builder(&self) -> ClientBuilder {
        self.world().resource::<Options>().0.clone()
    }

    fn update_on(&mut self, client: &mut Client) {
        let mut swap = |app: &mut App| {
            if let Some(own) = &mut app.world_mut().non_send_mut::<Session>().client {
                std::mem::swap(own, client);
            }
        };
        swap(self);
        self.update();
        swap(self);
    }
}
