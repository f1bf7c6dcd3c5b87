//! An engine's copy of a world, kept by a `ChangeTracker` alone.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use greenroom::{Change, ChangeTracker};

use crate::common::*;

type Seen = (Pose, Option<Health>, Option<Entity>, Owner);

fn seen(data: &EntityData) -> Seen {
    (data.drawn_pose(), data.get(), data.parent(), data.owner())
}

#[derive(Default)]
struct Engine {
    tracker: ChangeTracker,
    copy: BTreeMap<Entity, Seen>,
}

impl Engine {
    /// Applies the changes, checks the copy against the world, and returns how many there were.
    fn follow(&mut self, world: &World) -> usize {
        let changes = self.tracker.changes(world);
        for &change in &changes {
            match change {
                Change::Despawned(entity) => assert!(self.copy.remove(&entity).is_some()),
                Change::Spawned(data) => assert!(self.copy.insert(data.id(), seen(data)).is_none()),
                Change::Moved(data) => self.copy.get_mut(&data.id()).unwrap().0 = data.drawn_pose(),
                Change::Changed(data) => assert!(self.copy.insert(data.id(), seen(data)).is_some()),
            }
        }
        let truth = world.entities().map(|data| (data.id(), seen(data)));
        assert_eq!(self.copy, truth.collect());
        changes.len()
    }
}

fn plain_game() -> Game {
    Game::new("tracked", "1", schema())
}

#[test]
fn tracker_tells_net_changes_and_nothing_of_what_is_still() -> Result {
    let mut sim = Sim::builder(plain_game()).start()?;
    let mut world = sim.world()?;
    let mut engine = Engine::default();
    let cart = world.spawn(Pose::IDENTITY)?;
    let load = world.spawn(Blueprint::at(Pose::IDENTITY).child_of(cart))?;
    world.spawn(Pose::IDENTITY)?;
    assert_eq!(engine.follow(&world), 3);
    assert_eq!(engine.follow(&world), 0);

    world.entity_mut(cart)?.translate([1.0, 0.0, 0.0])?;
    let fleeting = world.spawn(Pose::IDENTITY)?;
    world.despawn(fleeting)?;
    assert_eq!(engine.follow(&world), 2);

    // The newcomer takes the slot of what has gone.
    world.despawn(load)?;
    world.spawn(Blueprint::at(Pose::IDENTITY).with(Health::default()))?;
    assert_eq!(engine.follow(&world), 2);

    // A second tracker makes the first start over.
    Engine::default().follow(&world);
    assert_eq!(engine.follow(&world), 6);
    Ok(())
}

#[test]
fn tracker_keeps_a_copy_through_loss_travel_and_the_end_of_the_session() -> Result {
    let mut sim = Sim::builder(plain_game()).seed(4).start()?;
    let client = sim.join(Link::rtt_ms(150).jitter_ms(20).loss(0.1))?;
    let engine = Rc::new(RefCell::new(Engine::default()));
    let driven = engine.clone();
    sim.drive_updates(client, move |client| {
        client.update(&())?;
        driven.borrow_mut().follow(client.world());
        Ok(())
    });
    let mut on_server = Engine::default();
    for level in ["second", "third"] {
        sim.world()?.travel(level)?;
        sim.run(secs(3));
        let body = sim.client(client).body().unwrap().id();
        let player = sim.client(client).world().local_player().unwrap();
        let cart = sim.world()?.spawn(Pose::IDENTITY)?;
        for frame in 0..90 {
            let mut world = sim.world()?;
            world.entity_mut(cart)?.translate([0.1, 0.0, 0.0])?;
            match frame {
                20 => world.attach(body, cart)?,
                40 => world.entity_mut(cart)?.set(Health::default())?,
                60 => world.entity_mut(cart)?.set_owner(player)?,
                80 => world.detach(body)?,
                _ => {}
            }
            on_server.follow(&world);
            drop(world);
            sim.run(secs(1) / 30);
        }
    }
    sim.settle(secs(5))?;
    assert_eq!(engine.borrow().copy.len(), 2);

    sim.client(client).open_level("alone")?;
    sim.settle(secs(5))?;
    assert_eq!(engine.borrow().copy.len(), 1);
    Ok(())
}
