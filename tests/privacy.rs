//! What must never be in a client's decrypted traffic.

use crate::common::{wire, *};

fn diary(word: &str) -> Diary {
    let text = |audience| format!("{word}-{audience}");
    let pages = vec![diary::Page {
        shown: text("shown-page"),
        owners: text("owner-page"),
    }];
    Diary {
        shown: text("shown"),
        owners: text("owner"),
        servers: text("server"),
        owners_name: text("owner-name"),
        pages,
    }
}

#[test]
fn private_and_hidden_data_never_reach_another_client() -> Result {
    for prediction in [Prediction::Owner, Prediction::Everyone, Prediction::Nobody] {
        let mut sim = start(game())?;
        let clients = [
            sim.join(HARSH)?,
            sim.join(HARSH)?,
            sim.dial(HARSH, sim.client_builder())?,
        ];
        let traffic = clients.map(|client| wire::record(&mut sim, client));
        let (first, second) = (sim.player(clients[0]), sim.player(clients[1]));
        let thing = |word| {
            Blueprint::at(at(1.0, 1.0))
                .with(diary(word))
                .prediction(prediction)
        };

        let owned = sim.spawn(thing("spawned").owned_by(first))?;
        let hidden = sim.spawn(
            thing("hidden")
                .interest(Whom::Everyone, Interest::hidden())
                .interest(first, Interest::forced()),
        )?;
        sim.spawn(thing("unshared").replicates(false))?;
        sim.world()?.send(
            To::Viewers(hidden),
            Chat {
                text: "whisper".into(),
                name: "whisperer".into(),
                number: 0,
            },
        )?;
        sim.run(secs(6));
        sim.world()?.entity_mut(owned)?.set(diary("changed"))?;
        sim.run(secs(3));
        sim.world()?.entity_mut(owned)?.set_owner(second)?;
        sim.world()?.entity_mut(owned)?.set(diary("handed"))?;
        sim.settle(secs(5))?;

        for (secret, expected) in [
            ("spawned-shown-page", [true, true, true]),
            ("handed-shown", [true, true, true]),
            ("spawned-owner", [true, false, false]),
            ("changed-owner", [true, false, false]),
            ("changed-owner-name", [true, false, false]),
            ("changed-owner-page", [true, false, false]),
            ("handed-owner", [false, true, false]),
            ("hidden-shown", [true, false, false]),
            ("whisper", [true, false, false]),
            ("hidden-owner", [false; 3]),
            ("-server", [false; 3]),
            ("unshared", [false; 3]),
        ] {
            let found = traffic
                .each_ref()
                .map(|traffic| wire::count(&traffic.lock().unwrap(), secret) > 0);
            assert_eq!(found, expected, "{secret}, with {prediction:?} predicting");
        }
        // The old owner's copy has lost what it may no longer see.
        assert_eq!(
            sim.client(clients[0])
                .world()
                .entity(owned)
                .unwrap()
                .get::<Diary>()
                .unwrap()
                .owners,
            ""
        );
    }
    Ok(())
}

#[test]
fn fields_for_a_group_reach_its_members_only_while_they_are_members() -> Result {
    use squad::{Gear, Pack, pack::Note};
    fn write(sim: &mut Sim, entity: Entity, word: &str) -> Result {
        let mut world = sim.world()?;
        let mut entity = world.entity_mut(entity)?;
        entity.update(|gear: &mut Gear| gear.plan = format!("{word}-plan"))?;
        // An edit of one element.
        entity.update(|pack: &mut Pack| {
            pack.notes[20].team = format!("{word}-team");
            pack.notes[20].owners = format!("{word}-owner");
        })
    }

    for prediction in [Prediction::Owner, Prediction::Everyone, Prediction::Nobody] {
        let mut sim = start(squad::game())?;
        let clients = [sim.join(HARSH)?, sim.join(HARSH)?, sim.join(HARSH)?];
        let traffic = clients.map(|client| wire::record(&mut sim, client));
        let [owner, friend, stranger] = clients.map(|client| sim.player(client));
        for (player, groups) in [(owner, [1, 7]), (friend, [7, 8]), (stranger, [2, 8])] {
            sim.world()?.set_groups(player, &groups)?;
        }
        let note = Note {
            shown: "shown".into(),
            ..Note::default()
        };
        let pack = Pack {
            notes: vec![note; 40],
            ..Pack::default()
        };
        let blueprint = Blueprint::at(at(1.0, 1.0)).with(Gear::default()).with(pack);
        let entity = sim.spawn(blueprint.owned_by(owner).prediction(prediction))?;
        sim.settle(secs(5))?;

        write(&mut sim, entity, "first")?;
        sim.settle(secs(5))?;
        // Each of these writes is in the very frame of the change.
        sim.world()?.set_groups(friend, &[8])?;
        write(&mut sim, entity, "second")?;
        sim.settle(secs(5))?;
        write(&mut sim, entity, "third")?;
        sim.world()?.set_groups(owner, &[2])?;
        sim.settle(secs(5))?;
        // A player who joins the group gets what has not changed since.
        sim.world()?.set_groups(friend, &[2])?;
        sim.settle(secs(5))?;
        sim.world()?.entity_mut(entity)?.set_owner(Owner::SERVER)?;
        write(&mut sim, entity, "fourth")?;
        sim.settle(secs(5))?;

        for (word, in_group, is_owner) in [
            ("first", [true, true, false], true),
            ("second", [true, false, false], true),
            ("third", [true, true, true], true),
            ("fourth", [false; 3], false),
        ] {
            for (field, expected) in [
                ("plan", in_group),
                ("team", in_group),
                ("owner", [is_owner, false, false]),
            ] {
                let secret = format!("{word}-{field}");
                let found = (traffic.each_ref())
                    .map(|traffic| wire::count(&traffic.lock().unwrap(), &secret) > 0);
                assert_eq!(found, expected, "{secret}, with {prediction:?} predicting");
            }
        }
    }
    Ok(())
}

/// Numbers cannot be searched for in traffic. So this asks for more: that no bit of a stranger's depends on them.
#[test]
fn private_numbers_and_elements_make_no_difference_to_a_strangers_traffic() -> Result {
    use squad::{Gear, Pack, pack::Note};
    let state_sent = |has_secrets: bool| -> Result<Vec<Vec<u8>>> {
        let mut sim = start(squad::game())?;
        let clients = [sim.join(HOME)?, sim.join(HOME)?, sim.join(HOME)?];
        let [owner, friend, _] = clients.map(|client| sim.player(client));
        sim.world()?.set_groups(owner, &[1])?;
        sim.world()?.set_groups(friend, &[1])?;
        let notes = (0..20)
            .map(|n| Note {
                shown: n.to_string(),
                ..Note::default()
            })
            .collect();
        let blueprint = Blueprint::at(at(1.0, 1.0))
            .with(Gear::default())
            .with(Pack {
                notes,
                ..Pack::default()
            });
        let entity = sim.spawn(blueprint.owned_by(owner).prediction(Prediction::Nobody))?;
        sim.settle(secs(2))?;
        let traffic = wire::record(&mut sim, clients[2]);
        for frame in 1..120 {
            let mut world = sim.world()?;
            let mut entity = world.entity_mut(entity)?;
            if (30..60).contains(&frame) || frame % 25 == 0 {
                entity.update(|gear: &mut Gear| gear.tide += 3)?;
                entity.update(|pack: &mut Pack| pack.notes[5].shown = (frame % 20).to_string())?;
            }
            if has_secrets {
                entity.update(|gear: &mut Gear| {
                    (gear.ammo, gear.gold, gear.loot) = (frame, frame, frame)
                })?;
                entity.update(|pack: &mut Pack| {
                    pack.notes[frame as usize % 20].team = frame.to_string()
                })?;
            }
            drop(world);
            sim.next_frame();
            assert_eq!(sim.client(clients[2]).world().with::<Gear>().count(), 1);
            let drawn = sim
                .client(clients[2])
                .world()
                .with::<Gear>()
                .map(|(entity, _)| entity.drawn::<Gear>().unwrap().ammo);
            assert_eq!(drawn.sum::<u32>(), 0);
        }
        sim.settle(secs(2))?;
        let traffic = traffic.lock().unwrap();
        let fields = traffic.iter().flat_map(|payload| {
            ["poses", "records"].map(|field| wire::field_bytes(payload, field))
        });
        Ok(fields.filter(|bytes| !bytes.is_empty()).collect())
    };
    let (with, without) = (state_sent(true)?, state_sent(false)?);
    assert!(with.len() > 50 && with == without);
    Ok(())
}
