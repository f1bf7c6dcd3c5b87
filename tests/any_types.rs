//! Messages whose types are known only at run time.

use greenroom::prost::Message as _;

use crate::common::*;

/// As another library would hand it over: a name, and bytes.
fn foreign<T: Declared>(message: T) -> AnyMessage {
    AnyMessage::new(schema().find(T::NAME).unwrap(), message.encode_to_vec())
}

#[test]
fn schema_lists_its_types() {
    let schema = schema();
    let names: Vec<_> = schema
        .message_types()
        .filter_map(|ty| schema.name_of(ty))
        .collect();
    assert!(
        names.is_sorted()
            && names.contains(&"play.Health")
            && names.contains(&"greenroom.KeyboardMouse")
    );
    assert_eq!(schema.find("Health"), Some(MessageType::of::<Health>()));
    assert_eq!(schema.find("play.Diary.Page"), None);
    let kinds = ["Controls", "Health", "Chat"]
        .map(|name| schema.kind_of(schema.find(name).unwrap()).unwrap());
    assert_eq!(
        kinds,
        [
            MessageKind::Input,
            MessageKind::Component,
            MessageKind::Event
        ]
    );
    assert_eq!(Schema::default().name_of(MessageType::of::<Health>()), None);
}

#[test]
fn bytes_and_generated_types_play_together() -> Result {
    let (game, heard) = listening();
    let mut sim = start(game)?;
    let client = sim.join(POOR)?;
    let (health, bag) = (MessageType::of::<Health>(), MessageType::of::<Bag>());
    let guard = sim.spawn(
        Blueprint::at(at(1.0, 1.0))
            .with_any(foreign(Health { hp: 7, ammo: 3 }))
            .with(Look::default()),
    )?;
    let mut world = sim.world()?;
    world.entity_mut(guard)?.set_any(&foreign(Bag {
        count: 2,
        ..Bag::default()
    }))?;
    world
        .entity_mut(guard)?
        .remove_any(MessageType::of::<Look>())?;
    world.send_any(To::Viewers(guard), &foreign(chat(1)))?;
    drop(world);
    sim.client(client).send_any(&foreign(chat(2)))?;
    sim.drive_updates(client, |client| client.update_any(&foreign(walking(3, 0))));
    sim.run(secs(3));

    let player = sim.player(client);
    assert_eq!(
        sim.world()?
            .soul(player)
            .unwrap()
            .any_input()
            .unwrap()
            .bytes(),
        walking(3, 0).encode_to_vec()
    );
    assert_eq!(
        (
            heard.chats(),
            received::<Chat>(&sim.client(client).events())
        ),
        (vec![2], vec![chat(1)])
    );
    assert_eq!(
        heard.messages.lock().unwrap()[0].to_any().bytes(),
        chat(2).encode_to_vec()
    );
    let copy = sim.client(client).world().entity(guard).unwrap();
    assert_eq!(copy.component_types().collect::<Vec<_>>(), [bag, health]);
    // The ammunition is for the owner alone.
    assert_eq!(
        copy.get_any(health).unwrap().bytes(),
        Health { hp: 7, ammo: 0 }.encode_to_vec()
    );
    assert_eq!(copy.get::<Bag>().unwrap().count, 2);
    Ok(())
}

#[test]
fn another_encoding_of_the_same_value_is_no_change() -> Result {
    let mut sim = start(game())?;
    let client = sim.add_client(HOME, sim.client_builder())?;
    sim.client(client).open_level("alone")?;
    sim.run(secs(1));
    let body = sim.body(client);
    sim.client(client)
        .world_mut()
        .entity_mut(body)?
        .set(Health { hp: 7, ammo: 3 })?;
    sim.run(secs(1));
    sim.client(client).events();

    // The fields the other way round, and `hp` twice.
    let same = AnyMessage::new(MessageType::of::<Health>(), vec![0x10, 3, 0x08, 1, 0x08, 7]);
    sim.client(client)
        .world_mut()
        .entity_mut(body)?
        .set_any(&same)?;
    sim.client(client)
        .world_mut()
        .raise_any(&foreign(Spark::default()))?;
    sim.run(secs(1));
    assert!(matches!(
        sim.client(client).events()[..],
        [ClientEvent::Effect { .. }]
    ));
    Ok(())
}

#[test]
fn bad_bytes_and_wrong_kinds_are_refused_by_name_and_change_nothing() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let guard = sim.spawn(Blueprint::at(at(1.0, 1.0)).with(Health { hp: 7, ammo: 0 }))?;
    let bytes_of =
        |name, bytes: &[u8]| AnyMessage::new(schema().find(name).unwrap(), bytes.to_vec());
    for (message, says) in [
        (foreign(chat(1)), "`play.Chat` is not a component"),
        (bytes_of("Health", &[0x08]), "play.Health"),
        (bytes_of("Health", &[0x78, 1]), "play.Health"),
        (bytes_of("Diary", &[0x0a, 1, 0xff]), "is not UTF-8"),
        (foreign(flying([f32::NAN, 0.0, 0.0])), "velocity"),
        (
            foreign(Bag {
                blob: vec![0; 1 << 20],
                ..Bag::default()
            }),
            "over the limit `component`",
        ),
        (
            AnyMessage::new(MessageType::of::<()>(), Vec::new()),
            "not in the game's schema",
        ),
    ] {
        assert_says(
            sim.world()?
                .entity_mut(guard)?
                .set_any(&message)
                .unwrap_err(),
            says,
        );
        assert_says(
            sim.spawn(Blueprint::at(at(0.0, 0.0)).with_any(message))
                .unwrap_err(),
            says,
        );
    }
    assert_says(
        sim.client(client)
            .update_any(&foreign(chat(1)))
            .unwrap_err(),
        "`play.Chat` is not an input",
    );
    assert_says(
        sim.client(client)
            .send_any(&foreign(Health::default()))
            .unwrap_err(),
        "`play.Health` is not an event",
    );
    assert_says(
        sim.world()?
            .send_any_to_world("moon", &foreign(walking(0, 0)))
            .unwrap_err(),
        "is not an event",
    );
    let world = sim.world()?;
    assert_eq!(
        (
            world.len(),
            world.entity(guard).unwrap().component_types().count()
        ),
        (2, 1)
    );
    Ok(())
}

#[test]
fn generated_type_of_another_schema_is_refused_by_name() -> Result {
    let mut sim = start(Game::new("other", "1", Schema::default()))?;
    assert_says(
        sim.world()?.send(To::All, chat(1)).unwrap_err(),
        "`play.Chat` is not in the game's schema",
    );
    Ok(())
}
