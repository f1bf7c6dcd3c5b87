//! Roles, handing over, and movement that an owner writes.

use crate::common::{wire, *};

fn role(sim: &mut Sim, client: SimClient, entity: Entity) -> Role {
    sim.client(client).world().entity(entity).unwrap().role()
}

fn drawn_x(sim: &mut Sim, client: SimClient, entity: Entity) -> f32 {
    sim.client(client)
        .world()
        .entity(entity)
        .unwrap()
        .drawn_pose()
        .position()[0]
}

/// Has a client move an entity by `step` in each frame, for as long as it may.
fn push(sim: &mut Sim, client: SimClient, entity: Entity, step: [f32; 3]) {
    sim.drive(client, move |client| {
        if let Ok(mut entity) = client.world_mut().entity_mut(entity) {
            entity.translate(step).unwrap();
        }
    });
}

fn drone(sim: &mut Sim, client: SimClient) -> Result<Entity> {
    let player = sim.player(client);
    let drone = sim.spawn(
        Blueprint::at(at(0.0, 0.0))
            .owned_by(player)
            .owner_writes(true)
            .always_relevant(true),
    )?;
    sim.settle(secs(5)).map(|()| drone)
}

#[test]
fn roles_follow_the_owner_and_the_game_is_told() -> Result {
    let mut sim = start(game())?;
    let (clients, entity) = (
        [sim.join(HARSH)?, sim.join(HARSH)?],
        sim.spawn(at(1.0, 1.0))?,
    );
    sim.settle(secs(5))?;
    assert_eq!(
        sim.world()?.entity(entity).unwrap().remote_role(),
        Role::SimulatedProxy
    );
    for (owner, other) in [(clients[0], clients[1]), (clients[1], clients[0])] {
        let player = sim.player(owner);
        sim.client(owner).events();
        sim.world()?.entity_mut(entity)?.set_owner(player)?;
        sim.settle(secs(5))?;
        assert_eq!(
            [owner, other].map(|it| role(&mut sim, it, entity)),
            [Role::AutonomousProxy, Role::SimulatedProxy]
        );
        assert!(matches!(
            sim.client(owner).events()[..],
            [ClientEvent::RoleChanged {
                role: Role::AutonomousProxy,
                ..
            }]
        ));
        assert_eq!(
            sim.world()?.entity(entity).unwrap().remote_role(),
            Role::AutonomousProxy
        );
    }
    assert_says(
        sim.client(clients[0])
            .world_mut()
            .despawn(entity)
            .unwrap_err(),
        "only the server writes it",
    );
    Ok(())
}

#[test]
fn entity_that_is_taken_and_given_back_at_once_ends_up_with_its_owner() -> Result {
    for frames in 1..6 {
        let mut sim = start(game())?;
        let client = sim.join(HOME)?;
        let player = sim.player(client);
        let entity = sim.spawn(Blueprint::at(at(1.0, 1.0)).owned_by(player))?;
        sim.run(secs(1));
        sim.world()?.entity_mut(entity)?.set_owner(Owner::SERVER)?;
        (0..frames).for_each(|_| sim.next_frame());
        sim.world()?.entity_mut(entity)?.set_owner(player)?;
        sim.run(secs(1));
        assert_eq!(role(&mut sim, client, entity), Role::AutonomousProxy);
    }
    Ok(())
}

#[test]
fn owners_movement_reaches_everyone_and_rests_exactly() -> Result {
    let mut sim = start(game())?;
    let (owner, watcher) = (sim.join(HARSH)?, sim.join(HARSH)?);
    let drone = drone(&mut sim, owner)?;
    push(&mut sim, owner, drone, [0.1, 0.0, 0.0]);
    sim.run(secs(2));
    sim.drive(owner, |_| ());
    sim.run(secs(3));
    sim.settle(secs(3))?;
    assert_eq!(Some(sim.truth(drone)), sim.seen(owner, drone));
    assert!(sim.seen(watcher, drone).unwrap().position()[0] > 5.0);
    Ok(())
}

#[test]
fn move_that_the_mode_refuses_puts_the_owner_back() -> Result {
    let mut sim = start(listening().0)?;
    let owner = sim.join(HOME)?;
    let drone = drone(&mut sim, owner)?;
    sim.client(owner)
        .world_mut()
        .entity_mut(drone)?
        .set_pose(at(60.0, 0.0));
    sim.run(secs(1));
    assert_eq!(
        (sim.truth(drone), sim.seen(owner, drone)),
        (at(0.0, 0.0), Some(at(0.0, 0.0)))
    );
    Ok(())
}

#[test]
fn owner_sends_no_faster_than_the_update_frequency() -> Result {
    let mut sim = start(game())?;
    let owner = sim.join(HOME)?;
    let drone = drone(&mut sim, owner)?;
    sim.world()?.entity_mut(drone)?.set_update_frequency(5.0)?;
    push(&mut sim, owner, drone, [0.1, 0.0, 0.0]);
    sim.run(secs(1));
    let (sent, moves) = std::sync::mpsc::channel();
    sim.intercept(owner, move |payload| {
        sent.send(wire::text(&payload).contains("moves")).unwrap();
        vec![payload]
    });
    sim.run(secs(4));
    assert_eq!(moves.try_iter().filter(|&has_move| has_move).count(), 20);
    Ok(())
}

#[test]
fn late_samples_from_the_previous_owner_are_dropped() -> Result {
    let (game, heard) = listening();
    let mut sim = start(game)?;
    let (slow, next) = (sim.join(Link::rtt_ms(600))?, sim.join(HOME)?);
    let (drone, player) = (drone(&mut sim, slow)?, sim.player(next));
    push(&mut sim, slow, drone, [0.1, 0.0, 0.0]);
    push(&mut sim, next, drone, [0.0, 0.0, 0.1]);
    sim.run(secs(2));
    let handed = sim.truth(drone).position()[0];
    sim.world()?.entity_mut(drone)?.set_owner(player)?;
    for _ in 0..60 {
        sim.next_frame();
        assert_eq!(sim.truth(drone).position()[0], handed);
        assert!(drawn_x(&mut sim, next, drone) <= handed + 0.001);
    }
    // The previous owner had gone on for a round trip, and is drawn back.
    sim.run(secs(1));
    for client in [slow, next] {
        let error = drawn_x(&mut sim, client, drone) - handed;
        assert!(error.abs() < 0.01, "{client:?} draws it {error} m off");
    }
    assert!(
        handed > 3.0
            && sim.truth(drone).position()[2] > 3.0
            && heard.faults.lock().unwrap().is_empty()
    );
    Ok(())
}

#[test]
fn forged_move_changes_nothing_and_is_reported() -> Result {
    let (game, heard) = listening();
    let mut sim = start(game)?;
    let (owner, forger) = (sim.join(HOME)?, sim.join(HOME)?);
    let (drone, body) = (drone(&mut sim, owner)?, sim.body(forger));
    let write = |entity: Entity, x| {
        wire::datagram(&format!(
            "epoch: 1 moves {{ entity: {} frame: 200 pose: [{x}, 0, 0, 0, 0, 0, 1] }}",
            entity.to_bits()
        ))
    };
    wire::forge(&mut sim, forger, vec![write(drone, "9"), write(body, "9")]);
    wire::forge(&mut sim, owner, vec![write(drone, "nan")]);
    sim.run(secs(5));

    assert_eq!([sim.truth(drone), sim.truth(body)], [Pose::IDENTITY; 2]);
    let mut faults = heard.faults.lock().unwrap().clone();
    faults.sort();
    assert_says(&faults[0], "not finite");
    assert_eq!(
        faults
            .iter()
            .filter(|fault| fault.contains("not its to move"))
            .count(),
        2
    );
    Ok(())
}
