//! What systems do to entities reaches the other peers, and nothing else is touched.

use crate::common::*;

/// A Bevy host, and a Bevy guest on a poor link.
fn pair(guest: App) -> Result<(Sim, Peer, Peer)> {
    let mut sim = start()?;
    let host = Peer::play(&mut sim, Link::default(), app(), "lawn?listen")?;
    let url = host.url(&mut sim);
    let guest = Peer::play(&mut sim, POOR, guest, &url)?;
    Ok((sim, host, guest))
}

fn spawn(sim: &mut Sim, host: &Peer, bundle: impl Bundle) -> Result<(Entity, greenroom::Entity)> {
    let entity = host.world().spawn((Replicate::default(), bundle)).id();
    sim.settle(secs(10))?;
    Ok((entity, host.id_of(entity)))
}

#[test]
fn components_are_added_changed_and_removed() -> Result {
    let (mut sim, host, guest) = pair(app())?;
    let transform = Transform::from_xyz(1.0, 2.0, 3.0).with_scale([2.0; 3].into());
    let (post, id) = spawn(&mut sim, &host, (transform, sign("Keep off")))?;
    assert_eq!(
        (guest.position(id), guest.get(id)),
        ([1.0, 2.0, 3.0], Some(sign("Keep off")))
    );

    host.world().get_mut::<Sign>(post).unwrap().text += " the grass";
    host.world().entity_mut(post).insert(Odometer { steps: 4 });
    host.world()
        .get_mut::<Transform>(post)
        .unwrap()
        .translation
        .x = 2.0;
    sim.settle(secs(10))?;
    assert_eq!(guest.get(id), Some(sign("Keep off the grass")));
    assert_eq!(
        (guest.position(id)[0], guest.get(id)),
        (2.0, Some(Odometer { steps: 4 }))
    );
    assert_eq!(host.get::<Transform>(id).unwrap().scale.x, 2.0);

    host.world().entity_mut(post).remove::<Sign>();
    sim.settle(secs(10))?;
    assert_eq!(guest.get::<Sign>(id), None);

    host.world().despawn(post);
    sim.settle(secs(10))?;
    assert_eq!(guest.entity(id), None);
    host.assert_mirrors(&mut sim);
    guest.assert_mirrors(&mut sim);
    Ok(())
}

#[test]
fn only_what_has_changed_is_touched() -> Result {
    type Touched<'a> = (&'a Networked, Ref<'a, Transform>, Option<Ref<'a, Sign>>);
    let mut guest = app();
    guest
        .insert_resource(Heard::<(greenroom::Entity, bool)>(Vec::new()))
        .add_systems(
            Update,
            |all: Query<Touched>, mut touched: ResMut<Heard<(greenroom::Entity, bool)>>| {
                for (networked, transform, sign) in &all {
                    let is_rewritten = sign.is_some_and(|sign| sign.is_changed());
                    if transform.is_changed() || is_rewritten {
                        touched.0.push((networked.id(), is_rewritten));
                    }
                }
            },
        );
    let (mut sim, host, guest) = pair(guest)?;
    spawn(&mut sim, &host, (Transform::IDENTITY, sign("still")))?;
    let (post, id) = spawn(&mut sim, &host, (Transform::IDENTITY, sign("busy")))?;
    sim.run(secs(2));
    guest.heard::<(greenroom::Entity, bool)>();

    host.world().entity_mut(post).insert(Odometer { steps: 1 });
    sim.settle(secs(10))?;
    assert_eq!(guest.heard::<(greenroom::Entity, bool)>(), []);
    host.world().entity_mut(post).insert(sign("new"));
    sim.settle(secs(10))?;
    assert_eq!(guest.heard::<(greenroom::Entity, bool)>(), [(id, true)]);
    Ok(())
}

#[test]
fn parents_follow_and_a_rider_outlasts_its_cart() -> Result {
    #[derive(Component)]
    struct Paint;
    let mut guest = app();
    guest.add_observer(
        |spawned: On<Spawned>, signs: Query<&Sign>, mut commands: Commands| {
            if signs.contains(spawned.entity) {
                commands.entity(spawned.entity).with_child(Paint);
            }
        },
    );
    let (mut sim, host, guest) = pair(guest)?;
    let lamp = (
        Replicate::default(),
        Transform::from_xyz(0.0, 2.0, 0.0),
        Odometer::default(),
    );
    let (cart, cart_id) = spawn(
        &mut sim,
        &host,
        (
            Transform::from_xyz(10.0, 0.0, 0.0),
            sign("cart"),
            children![lamp],
        ),
    )?;
    let (body, rider) = (guest.body(), host.entity(guest.body()).unwrap());
    host.world()
        .entity_mut(rider)
        .insert((ChildOf(cart), Transform::from_xyz(1.0, 0.0, 0.0)));
    sim.settle(secs(10))?;
    sim.run(secs(2));
    let in_world = |sim: &mut Sim| sim.client(guest.id).body().unwrap().pose().position();
    assert_eq!(
        (in_world(&mut sim), guest.position(body)),
        ([11.0, 0.0, 0.0], [1.0, 0.0, 0.0])
    );
    let seen_cart = guest.entity(cart_id).unwrap();
    assert_eq!(guest.world().get::<Children>(seen_cart).unwrap().len(), 3);
    guest.assert_mirrors(&mut sim);

    let kept = guest.entity(body);
    host.world().despawn(cart);
    sim.settle(secs(10))?;
    sim.run(secs(2));
    assert_eq!(
        (guest.entity(body), guest.position(body)),
        (kept, [11.0, 0.0, 0.0])
    );
    assert_eq!(
        (guest.all::<Networked>().len(), guest.all::<Paint>().len()),
        (2, 0)
    );
    host.assert_mirrors(&mut sim);
    guest.assert_mirrors(&mut sim);
    Ok(())
}

#[test]
fn a_parent_that_is_not_networked_counts_as_none() -> Result {
    let (mut sim, host, guest) = pair(app())?;
    let shelf = host.world().spawn(Transform::from_xyz(9.0, 0.0, 0.0)).id();
    let (jar, id) = spawn(
        &mut sim,
        &host,
        (Transform::from_xyz(1.0, 0.0, 0.0), ChildOf(shelf)),
    )?;
    assert_eq!(host.world().get(jar), Some(&ChildOf(shelf)));
    assert_eq!(guest.position(id), [1.0, 0.0, 0.0]);
    guest.assert_mirrors(&mut sim);
    Ok(())
}

#[test]
fn a_write_to_the_world_reaches_bevy_unless_bevy_has_written_too() -> Result {
    let (mut sim, host, guest) = pair(app())?;
    let (post, id) = spawn(&mut sim, &host, (Transform::IDENTITY, sign("first")))?;
    sim.client(host.id)
        .world_mut()
        .entity_mut(id)?
        .set(sign("second"))?;
    sim.settle(secs(10))?;
    assert_eq!(host.get(id), Some(sign("second")));

    host.world().entity_mut(post).insert(sign("Bevy's"));
    sim.client(host.id)
        .world_mut()
        .entity_mut(id)?
        .set(sign("the world's"))?;
    sim.settle(secs(10))?;
    assert_eq!(guest.get(id), Some(sign("Bevy's")));
    host.assert_mirrors(&mut sim);
    Ok(())
}

#[test]
fn a_teleport_is_drawn_as_a_jump() -> Result {
    let (mut sim, host, guest) = pair(app())?;
    let (post, id) = spawn(&mut sim, &host, Transform::IDENTITY)?;
    host.world()
        .entity_mut(post)
        .insert((Transform::from_xyz(1.0, 0.0, 0.0), Teleport));
    sim.run_until(secs(5), |_| guest.position(id)[0] != 0.0)?;
    assert_eq!(
        (guest.position(id)[0], host.all::<Teleport>().len()),
        (1.0, 0)
    );
    Ok(())
}

#[test]
fn what_a_client_may_not_do_is_undone_and_named() -> Result {
    let (mut sim, host, guest) = pair(app())?;
    let (_, id) = spawn(&mut sim, &host, (Transform::IDENTITY, sign("mine")))?;
    type Misdeed = fn(EntityWorldMut);
    let misdeeds: [(Misdeed, &str); 7] = [
        (|mut it| _ = it.insert(sign("yours")), "is a proxy here"),
        (|mut it| _ = it.insert(Ball {}), "is a proxy here"),
        (|mut it| _ = it.remove::<Sign>(), "is a proxy here"),
        (
            |mut it| _ = it.insert(Transform::from_xyz(5.0, 0.0, 0.0)),
            "is a proxy here",
        ),
        (|it| it.despawn(), "is a proxy here"),
        (
            |mut it| _ = it.with_child((Replicate::default(), Ball {})),
            "only the server can spawn",
        ),
        (
            |mut it| {
                let body = it.world_scope(|world| {
                    world
                        .query_filtered::<Entity, With<LocalBody>>()
                        .single(world)
                });
                it.insert(ChildOf(body.unwrap()));
            },
            "is a proxy here",
        ),
    ];
    for (misdeed, words) in misdeeds {
        let entity = guest.entity(id).unwrap();
        misdeed(guest.world().entity_mut(entity));
        sim.run(secs(1) / 10);
        let faults = guest.heard::<FaultText>();
        assert!(
            faults.len() == 1 && faults[0].0.contains(words),
            "{faults:?}"
        );
        assert_eq!(guest.all::<Ball>(), []);
        guest.assert_mirrors(&mut sim);
    }

    // A type that is not predicted is the server's, also on the player's own body.
    let body = guest.entity(guest.body()).unwrap();
    guest.world().entity_mut(body).insert(sign("me"));
    let post = host.entity(id).unwrap();
    host.world()
        .get_mut::<Transform>(post)
        .unwrap()
        .translation
        .x = f32::NAN;
    sim.run(secs(1) / 10);
    assert_eq!(host.heard::<FaultText>().len(), 1);
    host.assert_mirrors(&mut sim);
    guest.assert_mirrors(&mut sim);
    Ok(())
}
