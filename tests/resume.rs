//! Outages, and coming back from them.

use crate::common::*;

/// A player who has walked to X = 5, and its token.
fn walker(sim: &mut Sim, options: ClientBuilder) -> Result<(SimClient, Entity, Vec<u8>)> {
    let client = sim.join_with(HOME, options)?;
    sim.hold(client, walking(5, 0), secs(1));
    sim.run(secs(1));
    Ok((
        client,
        sim.body(client),
        sim.client(client).resume_token().unwrap().to_vec(),
    ))
}

#[test]
fn token_brings_the_same_body_from_another_address_until_the_grace_ends() -> Result {
    for (outage, resumes) in [(20, true), (38, true), (42, false)] {
        let mut sim = start(game())?;
        let options = sim.client_builder();
        let (old, body, token) = walker(&mut sim, options.clone())?;
        sim.kill(old);
        sim.run(secs(outage));
        let new = sim.join_with(HOME, options.resume_token(token))?;
        assert!(
            matches!(sim.client(new).events()[0], ClientEvent::Connected { resumed, .. } if resumed == resumes)
        );
        assert_eq!(
            (
                sim.body(new) == body,
                sim.player(new).get() == 1,
                sim.world()?.len()
            ),
            (resumes, resumes, 1)
        );
    }
    Ok(())
}

#[test]
fn token_replaces_a_connection_that_the_server_still_believes_in() -> Result {
    let mut sim = start(game())?;
    let options = sim.client_builder();
    let (old, body, token) = walker(&mut sim, options.clone())?;
    let new = sim.join_with(HOME, options.resume_token(token))?;
    assert_eq!(
        (sim.end_of(old)?.cause(), sim.body(new)),
        (Cause::Replaced, body)
    );
    sim.hold(new, walking(5, 0), secs(1));
    assert!(sim.measure(secs(1)).connections == 1 && sim.truth(body).distance(at(10.0, 0.0)) < 0.4);
    Ok(())
}

#[test]
fn stolen_uuid_or_guessed_token_gets_nothing() -> Result {
    let mut sim = start(game())?;
    let options = sim.client_builder().client_id(Uuid::from_u128(7));
    let (victim, body, mut token) = walker(&mut sim, options.clone())?;
    *token.last_mut().unwrap() ^= 1;
    for options in [options.clone(), options.resume_token(token)] {
        let thief = sim.join_with(HOME, options)?;
        assert_ne!(sim.body(thief), body);
    }
    assert_eq!(
        (ending(sim.client(victim).events()), sim.body(victim)),
        (None, body)
    );
    Ok(())
}

#[test]
fn automatic_reconnection_discards_what_the_client_did_alone() -> Result {
    let mut sim = start_with(game(), |settings| settings.client.reconnect_for = 30.0)?;
    let options = sim.client_builder();
    let (client, body, _) = walker(&mut sim, options)?;
    let left_at = sim.truth(body);
    sim.set_link(client, HOME.cut())?;
    sim.hold(client, walking(0, 5), secs(20));
    assert_eq!(sim.client(client).net_mode(), NetMode::Standalone);
    sim.client(client).world_mut().spawn(at(1.0, 1.0))?;

    sim.set_link(client, HOME)?;
    sim.run(secs(7));
    assert_eq!(
        (
            sim.client(client).net_mode(),
            sim.client(client).world().len()
        ),
        (NetMode::Client, 1)
    );
    assert_eq!(
        (sim.body(client), sim.seen(client, body)),
        (body, Some(left_at))
    );
    Ok(())
}

#[test]
fn kicked_player_cannot_resume() -> Result {
    let mut sim = start(game())?;
    let options = sim.client_builder();
    let (client, body, _) = walker(&mut sim, options)?;
    sim.world()?.kick(1.into(), "for camping")?;
    assert_eq!(sim.end_of(client)?.text(), "for camping");
    sim.client(client).resume()?;
    sim.run(secs(2));
    assert!(sim.player(client).get() == 2 && sim.body(client) != body);
    Ok(())
}

/// A player in the hub `plaza`, who has just heard that its server is lost.
fn in_an_outage() -> Result<(Sim, SimClient, Entity)> {
    let mut sim = start_with(game(), |settings| settings.client.reconnect_for = 100.0)?;
    let client = sim.join(HOME)?;
    sim.client(client)
        .connect_to_hub("plaza", |_| Modules::new())?;
    sim.run(secs(1));
    let body = sim.body(client);
    sim.set_link(client, HOME.cut())?;
    assert_eq!(sim.end_of(client)?.cause(), Cause::Timeout);
    Ok((sim, client, body))
}

#[test]
fn asking_to_resume_again_never_costs_the_player() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let body = sim.body(client);
    sim.client(client).resume()?;
    sim.tap(client, ())?;
    // The server accepts while the game's loop stands still, so the client does not know of it.
    sim.drive_updates(client, |_| Ok(()));
    sim.run(secs(1));
    sim.client(client).resume()?;
    sim.run(secs(1));
    sim.drive(client, |_| ());
    sim.run(secs(3));
    assert_eq!(
        (sim.client(client).net_mode(), sim.body(client)),
        (NetMode::Client, body)
    );
    Ok(())
}

#[test]
fn asking_to_resume_in_an_outage_leaves_the_retries_going() -> Result {
    let (mut sim, client, body) = in_an_outage()?;
    sim.client(client).resume()?;
    sim.run(secs(12));
    sim.set_link(client, HOME)?;
    sim.run(secs(8));
    assert_eq!(
        (sim.client(client).net_mode(), sim.body(client)),
        (NetMode::Client, body)
    );
    Ok(())
}

#[test]
fn disconnecting_in_an_outage_gives_up_on_the_server_and_keeps_the_world() -> Result {
    let (mut sim, client, body) = in_an_outage()?;
    sim.client(client).disconnect();
    sim.set_link(client, HOME)?;
    sim.run(secs(3));
    let client = sim.client(client);
    assert!(matches!(ending(client.events()), Some(reason) if reason.cause() == Cause::Left));
    assert_eq!(
        (client.net_mode(), client.body().map(EntityData::id)),
        (NetMode::Standalone, Some(body))
    );
    assert_eq!(client.hub().state(), HubState::Disconnected);
    Ok(())
}

#[test]
fn disconnecting_while_dialling_says_that_the_attempt_has_failed() -> Result {
    let mut sim = start(game())?;
    let client = sim.dial(HOME, sim.client_builder())?;
    sim.run(secs(0.06));
    sim.client(client).disconnect();
    sim.run(secs(1));
    let events = sim.client(client).events();
    assert!(
        matches!(&events[..], [ClientEvent::ConnectFailed(reason)] if reason.cause() == Cause::Left)
    );
    Ok(())
}

#[test]
fn hub_that_is_asked_for_while_dialling_is_joined_on_the_new_link() -> Result {
    let mut sim = start(game())?;
    let (client, url) = (sim.join(HOME)?, sim.server().url());
    sim.client(client).connect_to_server(&url)?;
    sim.client(client)
        .connect_to_hub("plaza", |_| Modules::new())?;
    sim.run(secs(3));
    assert_eq!(sim.client(client).hub().state(), HubState::Connected);
    Ok(())
}
