//! The same game code alone, as a host, on a dedicated server and as a client.

use crate::common::*;

/// Does the next thing in a script whenever a player says so.
#[derive(Default)]
struct Director(Entity);

impl Mode for Director {
    fn on_level_loaded(&mut self, world: &mut World, level: &Level) -> Result {
        // It reaches nobody, as nobody has loaded this level yet.
        if level.name() == "annex" {
            Ok(())
        } else {
            world.send(To::All, chat(0))
        }
    }

    fn on_message(&mut self, world: &mut World, soul: &Soul, message: &Message) -> Result {
        match message.get::<Chat>().unwrap().number {
            1 => world.spawn(at(2.0, 2.0)).map(|entity| self.0 = entity),
            2 => world.entity_mut(self.0)?.set(Health { hp: 1, ammo: 0 }),
            3 => world
                .send(To::Viewers(self.0), chat(3))
                .and(world.despawn(self.0)),
            4 => world.load_additive("annex"),
            5 => world.unload("annex"),
            6 => world.travel("caves"),
            _ => world.kick(soul.owner(), "the end"),
        }
    }
}

/// Plays the script, and returns what the player was told, with entities numbered as they first appear.
fn story(
    begin: impl FnOnce(&mut Client, &str) -> Result,
    net_mode: NetMode,
) -> Result<Vec<String>> {
    let mut sim = start(with_levels(game()).mode(Director::default))?;
    let (client, url) = (
        sim.add_client(HOME, sim.client_builder())?,
        sim.server().url(),
    );
    begin(sim.client(client), &url)?;
    sim.run(secs(3));
    sim.hold(client, walking(3, 0), secs(1));
    assert!((2.8..3.2).contains(&sim.client(client).body().unwrap().pose().position()[0]));
    assert_eq!(sim.client(client).net_mode(), net_mode);
    for number in 1..=7 {
        sim.client(client).send(chat(number))?;
        sim.run(secs(2));
    }

    let mut entities = Vec::new();
    let mut number = |entity| {
        entities
            .iter()
            .position(|&it| it == entity)
            .unwrap_or_else(|| (entities.len(), entities.push(entity)).0)
    };
    let events = sim
        .client(client)
        .events()
        .into_iter()
        .map(|event| match event {
            ClientEvent::LoadLevel { name, additive, .. } => format!("load {name} {additive}"),
            ClientEvent::UnloadLevel { name, .. } => format!("unload {name}"),
            ClientEvent::Spawned(entity) => format!("spawned {}", number(entity)),
            ClientEvent::Despawned(entity) => format!("despawned {}", number(entity)),
            ClientEvent::Changed { entity, .. } => format!("changed {}", number(entity)),
            ClientEvent::Playing(body) => format!("playing {}", number(body.unwrap())),
            ClientEvent::Message(message) => {
                format!("chat {}", message.get::<Chat>().unwrap().number)
            }
            ClientEvent::Disconnected(reason) => format!("ended: {reason}"),
            ClientEvent::RoleChanged { .. } => String::new(),
            other => format!("{other:?}"),
        });
    // Only a client has a world left after the end, in which roles then change.
    let mut story: Vec<_> = events.collect();
    let end = story
        .iter()
        .position(|line| line == "ended: the end")
        .unwrap();
    story.truncate(end);
    while story.pop_if(|line| line.starts_with("despawned")).is_some() {}
    Ok(story)
}

#[test]
fn standalone_player_host_and_remote_client_get_the_same_events_in_the_same_order() -> Result {
    let alone = story(|client, _| client.open_level("lobby"), NetMode::Standalone)?;
    assert_eq!(
        alone[1..].join(", "),
        "load lobby false, Ready, spawned 0, spawned 1, playing 1, spawned 2, changed 2, chat 3, despawned 2, \
         load annex true, spawned 3, despawned 3, unload annex, \
         despawned 0, despawned 1, load caves false, Ready, spawned 4, spawned 5, playing 5"
    );
    assert_eq!(
        story(
            |client, _| client.open_level("lobby?listen"),
            NetMode::ListenServer
        )?,
        alone
    );
    assert_eq!(story(Client::open_level, NetMode::Client)?, alone);
    Ok(())
}

fn host_and_guest(game: Game, url: &str) -> Result<(Sim, SimClient, SimClient)> {
    let mut sim = start(with_levels(game))?;
    let (host, guest) = (
        sim.add_client(Link::default(), sim.client_builder())?,
        sim.add_client(HOME, sim.client_builder())?,
    );
    sim.client(host).open_level(url)?;
    let url = sim.client(host).server().unwrap().url();
    sim.client(guest).connect_to_server(&url)?;
    sim.run_until(secs(5), |sim| sim.client(guest).is_playing())
        .map(|()| (sim, host, guest))
}

#[test]
fn host_goes_on_hearing_its_guest() -> Result {
    let (mut sim, host, guest) = host_and_guest(game(), "lobby?listen")?;
    let player = sim.player(guest);
    sim.run(secs(120));
    sim.drive(guest, |_| walking(5, 0));
    sim.run(secs(1));
    assert_eq!(
        sim.client(host)
            .world()
            .soul(player)
            .unwrap()
            .input::<Controls>(),
        walking(5, 0)
    );
    Ok(())
}

#[test]
fn hosts_input_takes_the_input_log_with_no_lead_or_delay() -> Result {
    let (mut sim, host, guest) = host_and_guest(game(), "lobby?listen")?;
    sim.run(secs(1));
    let before = sim.client(host).server().unwrap().stats();
    sim.hold(host, walking(3, 0), secs(1));
    assert_eq!(
        sim.client(host)
            .server()
            .unwrap()
            .stats()
            .since(&before)
            .inputs_on_time,
        2 * 30
    );
    let (stats, body) = (sim.client(host).stats(), sim.body(host));
    assert_eq!((stats.input_lead, stats.replica_delay), (0.0, 0.0));
    sim.settle(secs(1))?;
    assert!(sim.seen(guest, body).unwrap().distance(at(3.0, 0.0)) < 0.001);
    Ok(())
}

#[test]
fn host_that_opens_another_level_takes_its_guests_along() -> Result {
    let (mut sim, host, guest) = host_and_guest(game(), "lobby?dedicated")?;
    assert_eq!(
        (
            sim.client(host).net_mode(),
            sim.client(host).world().local_player()
        ),
        (NetMode::DedicatedServer, None)
    );
    sim.client(host).host_dedicated_level("caves", 7777)?;
    sim.run(secs(2));
    assert_eq!(levels(sim.client(guest).world()), ["caves"]);
    sim.client(host).disconnect();
    assert_eq!(sim.end_of(guest)?.cause(), Cause::Shutdown);
    Ok(())
}

#[test]
fn client_that_loses_its_server_carries_on_standalone() -> Result {
    let mut sim = start(game())?;
    let (client, ball) = (
        sim.join(HOME)?,
        sim.spawn(Blueprint::at(at(0.0, 0.0)).with(flying([1.0, 0.0, 0.0])))?,
    );
    sim.run(secs(1));
    sim.set_link(client, HOME.cut())?;
    assert_eq!(sim.end_of(client)?.cause(), Cause::Timeout);
    let before = sim.seen(client, ball).unwrap();
    sim.hold(client, walking(0, 2), secs(2));

    let client = sim.client(client);
    assert!(
        client.net_mode() == NetMode::Standalone
            && client
                .world()
                .entities()
                .all(|it| it.role() == Role::Authority)
    );
    assert!((client.world().entity(ball).unwrap().pose().distance(before) - 2.0).abs() < 0.1);
    assert!(client.body().unwrap().pose().distance(at(0.0, 4.0)) < 0.2);
    Ok(())
}

#[test]
fn session_changes_only_at_the_next_update() -> Result {
    let mut client = Client::builder(with_levels(game())).build()?;
    client.open_level("lobby")?;
    client.open_level("caves")?;
    assert!(client.events().is_empty() && !client.is_ready());
    client.update(&())?;
    assert_eq!(levels(client.world()), ["caves"]);
    Ok(())
}

#[test]
fn every_form_of_a_url_names_its_server() -> Result {
    let mut sim = start(game())?;
    let client = sim.add_client(HOME.cut(), sim.client_builder())?;
    for (url, named) in [
        ("greenroom://10.0.0.9:7000/world", "10.0.0.9:7000"),
        ("10.0.0.9:7000", "10.0.0.9:7000"),
        (" 10.0.0.5 ", "10.0.0.5:7777"),
        (":7000", "127.0.0.1:7000"),
        ("arena", "the host \"arena\""),
    ] {
        sim.client(client).connect_to_server(url)?;
        assert_says(sim.end_of(client)?, named);
    }
    Ok(())
}

#[test]
fn bad_url_or_missing_level_is_named_and_the_session_goes_on() -> Result {
    let mut sim = start(with_levels(game()))?;
    let client = sim.join(HOME)?;
    for (url, says) in [
        ("http://10.0.0.1", "has the scheme \"http\""),
        ("10.0.0.1:99999", "invalid port"),
        ("lobby?lisen", "has the option \"lisen\""),
        (
            "atlantis",
            "there is no level \"atlantis\"; the game has: lobby, caves, annex",
        ),
    ] {
        assert_says(sim.client(client).open_level(url).unwrap_err(), says);
    }
    sim.client(client)
        .open_level("10.0.0.1/atlantis?insecure")?;
    assert_says(sim.end_of(client)?, "the server has no world \"atlantis\"");
    assert!(sim.client(client).is_playing() && sim.client(client).net_mode() == NetMode::Client);
    Ok(())
}
