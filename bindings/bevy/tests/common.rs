//! One game, written twice: as Bevy's systems, and as a plain `Simulation`.

use std::{cell::RefCell, cell::RefMut, rc::Rc, time::Duration};

pub use bevy_app::prelude::*;
pub use bevy_ecs::prelude::*;
use bevy_time::{Time, TimePlugin, TimeUpdateStrategy};
pub use bevy_transform::prelude::*;
pub use greenroom::{Level, Link, Sim, SimClient, Simulation};
pub use greenroom_bevy::prelude::*;
pub use park::*;

greenroom_bevy::include_schema!();

pub const WALKER: Uuid = Uuid::from_u128(1);
pub const CLEAN: Link = Link::rtt_ms(100);
pub const POOR: Link = Link::rtt_ms(150).jitter_ms(20).loss(0.1);

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn at(x: f32, z: f32) -> Pose {
    Pose::at([x, 0.0, z]).unwrap()
}

pub fn sign(text: &str) -> Sign {
    Sign { text: text.into() }
}

pub fn game() -> Game {
    Game::new("park", "1", schema())
        .prefab(WALKER, Blueprint::new().with(Odometer::default()))
        .class("", WALKER)
        .level(Level::named("lawn"))
        .level(Level::named("pond").place(Blueprint::at(at(3.0, 0.0)).with(sign("No swimming"))))
}

pub struct Walking;

impl Simulation for Walking {
    type Snapshot = ();

    fn step(&mut self, world: &mut greenroom::World) -> greenroom::Result {
        // Balls roll first: one that Bevy spawns is `Simulated` only from the next step on.
        for mut ball in world.simulated().filter(|it| it.has::<Ball>()) {
            if ball.pose().position()[2] < 5.0 {
                ball.translate([0.0, 0.0, 0.25])?;
            }
        }
        let dt = world.dt();
        for (player, id, stick) in world.inputs::<Stick>() {
            let mut body = world.entity_mut(id)?;
            if stick.x != 0.0 {
                body.translate([stick.x * dt, 0.0, 0.0])?;
                body.update(|odometer: &mut Odometer| odometer.steps += 1)?;
            }
            if stick.kick {
                let ball = Blueprint::at(body.pose()).with(Ball {});
                world.spawn(ball.predicted_by(player))?;
            }
        }
        Ok(())
    }
}

fn walk(
    mut bodies: Query<(&mut Transform, &mut Odometer, &PlayerInput<Stick>)>,
    time: Res<Time>,
    mut commands: Commands,
) {
    for (mut transform, mut odometer, stick) in &mut bodies {
        if stick.x != 0.0 {
            transform.translation.x += stick.x * time.delta_secs();
            odometer.steps += 1;
        }
        if stick.kick {
            let request = Replicate(Blueprint::new().predicted_by(stick.player()));
            commands.spawn((request, Ball {}, *transform));
        }
    }
}

fn roll(mut balls: Query<&mut Transform, (With<Ball>, With<Simulated>)>) {
    for mut ball in &mut balls {
        if ball.translation.z < 5.0 {
            ball.translation.z += 0.25;
        }
    }
}

#[derive(Resource, Default)]
pub struct Held(pub Stick);

/// Every message of one type so far.
#[derive(Resource)]
pub struct Heard<T: Send + Sync + 'static>(pub Vec<T>);

pub fn listen<M: Message, T: Send + Sync + 'static>(app: &mut App, note: fn(&M) -> T) {
    app.insert_resource(Heard::<T>(Vec::new())).add_systems(
        Last,
        move |mut messages: MessageReader<M>, mut heard: ResMut<Heard<T>>| {
            heard.0.extend(messages.read().map(note));
        },
    );
}

#[derive(Clone, Debug, PartialEq)]
pub struct FaultText(pub String);

pub fn app() -> App {
    app_of(greenroom_plugin(game()))
}

pub fn app_of(plugin: GreenroomPlugin) -> App {
    let mut app = App::new();
    app.add_plugins((TimePlugin, plugin))
        .insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(7)))
        .init_resource::<Held>()
        .add_systems(ReadInput, |mut net: Net, mut held: ResMut<Held>| {
            net.set_input(&held.0);
            held.0.kick = false;
        })
        .add_systems(SharedStep, (walk, roll).chain());
    listen(&mut app, |fault: &Fault| FaultText(fault.0.to_string()));
    listen(&mut app, |event: &NetEvent| event.0.clone());
    app
}

/// A simulation whose server is plain Rust.
pub fn start() -> Result<Sim> {
    Ok(Sim::builder(game().simulation(|| Walking))
        .seed(3)
        .start()?)
}

/// An app on a machine of the simulation.
pub struct Peer {
    pub id: SimClient,
    app: Rc<RefCell<App>>,
}

impl Peer {
    pub fn open(sim: &mut Sim, link: Link, app: App, url: &str) -> Result<Self> {
        let id = sim.add_client(link, app.client_builder())?;
        sim.client(id).open_level(url)?;
        let app = Rc::new(RefCell::new(app));
        let driven = app.clone();
        sim.drive_updates(id, move |client| {
            driven.borrow_mut().update_on(client);
            Ok(())
        });
        sim.render(id, || Duration::from_millis(7));
        Ok(Self { id, app })
    }

    pub fn play(sim: &mut Sim, link: Link, app: App, url: &str) -> Result<Self> {
        let peer = Self::open(sim, link, app, url)?;
        sim.run_until(secs(20), |sim| sim.client(peer.id).is_playing())?;
        Ok(peer)
    }

    pub fn join(sim: &mut Sim, link: Link, app: App) -> Result<Self> {
        let url = sim.server().url();
        Self::play(sim, link, app, &url)
    }

    pub fn url(&self, sim: &mut Sim) -> String {
        sim.client(self.id).server().unwrap().url()
    }

    pub fn world(&self) -> RefMut<'_, World> {
        RefMut::map(self.app.borrow_mut(), App::world_mut)
    }

    pub fn hold(&self, x: f32, kick: bool) {
        self.world().resource_mut::<Held>().0 = Stick { x, kick };
    }

    pub fn entity(&self, id: greenroom::Entity) -> Option<Entity> {
        self.world().resource::<NetEntities>().get(id)
    }

    pub fn id_of(&self, entity: Entity) -> greenroom::Entity {
        self.world().get::<Networked>(entity).unwrap().id()
    }

    pub fn get<C: Component + Clone>(&self, id: greenroom::Entity) -> Option<C> {
        let entity = self.entity(id)?;
        self.world().get(entity).cloned()
    }

    pub fn position(&self, id: greenroom::Entity) -> [f32; 3] {
        self.get::<Transform>(id).unwrap().translation.to_array()
    }

    pub fn all<C: Component>(&self) -> Vec<Entity> {
        let mut world = self.world();
        let mut query = world.query_filtered::<Entity, With<C>>();
        query.iter(&world).collect()
    }

    pub fn body(&self) -> greenroom::Entity {
        let [body] = self.all::<LocalBody>()[..] else {
            panic!("there is not exactly one local body");
        };
        self.id_of(body)
    }

    pub fn heard<T: Send + Sync + 'static>(&self) -> Vec<T> {
        std::mem::take(&mut self.world().resource_mut::<Heard<T>>().0)
    }

    /// Bevy has exactly what its client has, and nothing was refused.
    #[track_caller]
    pub fn assert_mirrors(&self, sim: &mut Sim) {
        let net = sim.client(self.id).world();
        assert_eq!(self.all::<Networked>().len(), net.len());
        for data in net.entities() {
            let id = data.id();
            assert_eq!(self.position(id), data.drawn_local_pose().position());
            assert_eq!(self.get(id), data.get::<Odometer>());
            assert_eq!(self.get(id), data.get::<Sign>());
            assert_eq!(self.get(id), data.get::<Ball>());
            let parent = self.get::<ChildOf>(id).map(|it| self.id_of(it.parent()));
            assert_eq!(parent, data.parent());
            let is_marked = self.all::<Simulated>().contains(&self.entity(id).unwrap());
            assert_eq!(is_marked, net.simulates(data));
        }
        assert_eq!(self.heard::<FaultText>(), []);
    }
}
