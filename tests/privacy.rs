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
