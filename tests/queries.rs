//! Queries by type and by place, checked against a scan of the whole world.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;

use crate::common::{
    squad::{self, Gear, Stance, Vitals},
    *,
};

fn ids<'w>(entities: impl Iterator<Item = &'w EntityData>) -> Vec<Entity> {
    entities.map(EntityData::id).collect()
}

fn scan(world: &World, matches: impl Fn(&EntityData) -> bool) -> Vec<Entity> {
    let mut found = ids(world.entities().filter(|entity| matches(entity)));
    found.sort();
    found
}

/// Whole numbers, so that entities lie at one distance, on a box's faces and on the edges of cells.
fn point(dice: &mut Pcg64Mcg) -> [f32; 3] {
    let scale = *[1.0, 1.0, 4.0, 4_000.0].choose(dice).unwrap();
    [12, 2, 12].map(|reach| dice.random_range(-reach..=reach) as f32 * scale)
}

/// Returns how many entities the queries found.
fn check(world: &World, dice: &mut Pcg64Mcg) -> Result<usize> {
    let both = scan(world, |it| it.has::<Gear>() && it.has::<Vitals>());
    assert_eq!(
        ids(world.query::<(Vitals, Gear)>().map(|(entity, _)| entity)),
        both
    );
    assert_eq!(
        ids(world.with_any(&[MessageType::of::<Gear>(), MessageType::of::<Vitals>()])),
        both
    );
    assert_eq!(
        ids(world.with::<Stance>().map(|(entity, _)| entity)),
        scan(world, EntityData::has::<Stance>)
    );
    assert_eq!(ids(world.with_any(&[])), scan(world, |_| true));
    assert!(
        world
            .query::<Vitals>()
            .all(|(entity, vitals)| entity.get() == Some(*vitals))
    );

    let (centre, other) = (point(dice), point(dice));
    let radius = *[0.0, 5.0, 13.0, 100.0, f32::INFINITY].choose(dice).unwrap();
    let from = Pose::at(centre)?;
    let near = scan(world, |it| {
        it.has_pose() && it.pose().distance(from) <= radius
    });
    assert_eq!(ids(world.within(centre, radius)), near);

    let is_between = |axis: usize, it: f32| {
        centre[axis].min(other[axis]) <= it && it <= centre[axis].max(other[axis])
    };
    let boxed = scan(world, |it| {
        it.has_pose() && (0..3).all(|axis| is_between(axis, it.pose().position()[axis]))
    });
    assert_eq!(ids(world.within_box(centre, other)), boxed);

    let mut by_distance = scan(world, EntityData::has_pose);
    let distance = |entity| world.entity(entity).unwrap().pose().distance(from);
    by_distance.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));
    assert_eq!(ids(world.nearest(centre)), by_distance);
    Ok(both.len().min(near.len()).min(boxed.len()))
}

fn change(world: &mut World, dice: &mut Pcg64Mcg) -> Result {
    let living = scan(world, |it| it.owner() == Owner::SERVER);
    let Some(&id) = living.choose(dice).filter(|_| dice.random_ratio(5, 6)) else {
        let blueprint = match dice.random_ratio(1, 8) {
            true => Blueprint::new(),
            false => Blueprint::at(Pose::at(point(dice))?).with(Gear::default()),
        };
        return world.spawn(blueprint.always_relevant(true)).map(drop);
    };
    let mut entity = world.entity_mut(id)?;
    match dice.random_range(0..9) {
        0 => world.despawn(id)?,
        1 | 2 => entity.set(Vitals { hp: dice.random() })?,
        3 => entity.remove::<Gear>()?,
        4 => entity.set(Stance::default())?,
        5 => entity.remove::<Vitals>()?,
        6 => entity.teleport(Pose::at(point(dice))?),
        _ => entity.translate([1.0, 0.0, -1.0])?,
    }
    Ok(())
}

#[test]
fn queries_find_what_a_scan_does_in_the_order_of_guids() -> Result {
    let mut dice = Pcg64Mcg::seed_from_u64(1);
    let mut sim = start(squad::with_levels(squad::game()))?;
    let (client, alone) = (
        sim.join(POOR)?,
        sim.add_client(Link::default(), sim.client_builder())?,
    );
    sim.client(alone).open_level("lobby")?;
    let mut found = [0; 3];
    for frame in 0..400 {
        match frame {
            150 => sim.world()?.travel("caves")?,
            // It carries on alone in what it had.
            350 => sim.client(client).disconnect(),
            _ => {}
        }
        for _ in 0..4 {
            change(&mut *sim.world()?, &mut dice)?;
            change(sim.client(alone).world_mut(), &mut dice)?;
            found[0] += check(&*sim.world()?, &mut dice)?;
        }
        sim.next_frame();
        found[1] += check(sim.client(client).world(), &mut dice)?;
        found[2] += check(sim.client(alone).world(), &mut dice)?;
    }
    assert!(found.iter().all(|&count| count > 50), "{found:?}");
    Ok(())
}

#[test]
fn point_or_radius_that_is_no_number_finds_nothing() -> Result {
    let mut sim = start(squad::game())?;
    let entity = sim.spawn(at(1.0, 1.0))?;
    let world = sim.world()?;
    let nowhere = [f32::NAN, 0.0, 0.0];
    assert_eq!(
        world.within(nowhere, 5.0).count() + world.nearest(nowhere).count(),
        0
    );
    assert_eq!(
        world.within([0.0; 3], f32::NAN).count() + world.within([1.0, 0.0, 1.0], -1.0).count(),
        0
    );
    assert_eq!(world.within_box(nowhere, [5.0; 3]).count(), 0);
    assert_eq!(
        ids(world.within_box([f32::NEG_INFINITY; 3], [f32::INFINITY; 3])),
        [entity]
    );
    assert_eq!(ids(world.nearest([1e30, 0.0, 0.0])), [entity]);
    Ok(())
}

#[test]
fn simulated_with_lends_only_what_this_peer_simulates() -> Result {
    let mut sim = start(squad::game())?;
    let client = sim.join(HOME)?;
    let geared = || Blueprint::at(at(1.0, 1.0)).with(Gear::default());
    let gone = sim.spawn(geared())?;
    let (proxy, owner) = (sim.spawn(geared())?, sim.player(client));
    sim.world()?.despawn(gone)?;
    sim.next_frame();
    // This one takes the first one's slot.
    let own = sim.spawn(geared().owned_by(owner))?;
    sim.settle(secs(2))?;
    let lent = |world: &mut World| {
        Vec::from_iter(world.simulated_with::<Gear>().map(|entity| entity.id()))
    };
    assert_eq!(lent(&mut *sim.world()?), [proxy, own]);
    assert_eq!(lent(sim.client(client).world_mut()), [own]);
    Ok(())
}
