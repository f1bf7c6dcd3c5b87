//! Every state of joining, against every flow message and against a drop.

use std::sync::mpsc;

use JoinState::*;

use crate::common::{wire, *};

const STATES: [JoinState; 7] = [
    PendingHandshake,
    Synchronizing,
    Loading,
    LevelLoading,
    LevelLoaded,
    Loaded,
    Playing,
];

/// Brings a client as far as `state`, by withholding what would end it. What is given to the sender goes out as if
/// from that client.
fn hold_in(sim: &mut Sim, state: JoinState) -> Result<(SimClient, mpsc::Sender<Payload>)> {
    let withheld: &[&str] = match state {
        PendingHandshake => &["handshake"],
        Synchronizing => &["clock_sync"],
        Loading => &["load_begun", "client_ready"],
        LevelLoading => &["client_ready"],
        Loaded => &["begin"],
        _ => &[],
    };
    let (client, (forger, forged)) = (sim.dial(HOME, sim.client_builder())?, mpsc::channel());
    sim.intercept(client, move |payload| match payload.from_server {
        true => vec![payload],
        false => {
            let passes = !withheld
                .iter()
                .any(|name| wire::text(&payload).starts_with(name));
            forged.try_iter().chain(passes.then_some(payload)).collect()
        }
    });
    sim.run(secs(1.5));
    if state > LevelLoaded {
        let newest = sim.world()?.souls().last().unwrap().owner();
        sim.world()?.approve(newest)?;
    }
    sim.run(secs(1));
    Ok((client, forger))
}

fn last_state(events: &mut ServerEvents) -> Option<JoinState> {
    events
        .drain()
        .filter_map(|event| {
            if let ServerEvent::StateChanged { state, .. } = event {
                Some(state)
            } else {
                None
            }
        })
        .last()
}

#[test]
fn each_message_in_each_state_advances_is_dropped_or_ends_the_connection() -> Result {
    // A column for each state. `>` advances, `.` changes nothing, and a letter is the first of the cause of the end.
    for (message, expected) in [
        ("handshake { protocol: 1 }", "VPPPPPP"),
        ("clock_sync {}", "P.PPPPP"),
        ("clock_synced {}", "PPPPPPP"),
        ("load_begun { epoch: 1 }", "PP>PPPP"),
        ("client_ready { epoch: 1 }", "PPP>PPP"),
        ("client_ready { epoch: 2 }", "PPPPPPP"),
        ("load_failed { epoch: 1 }", "PPLLLLL"),
        ("begin { epoch: 1 }", "PPPPP>."),
        ("join_world {}", "P......"),
        ("packet { epoch: 1 }", "P......"),
        ("applied { epoch: 1 packets: 9 }", "P......"),
        ("", "PPPPPPP"),
    ] {
        let outcome = |state| {
            let mut sim = start(game().mode(|| Doorman))?;
            let mut events = sim.server().subscribe();
            let (client, forger) = hold_in(&mut sim, state)?;
            assert_eq!(last_state(&mut events).unwrap_or(PendingHandshake), state);
            forger.send(wire::message(message)).unwrap();
            sim.run(secs(1));
            Ok(
                match (ending(sim.client(client).events()), last_state(&mut events)) {
                    (Some(reason), _) => format!("{:?}", reason.cause()).remove(0),
                    (None, Some(_)) => '>',
                    (None, None) => '.',
                },
            )
        };
        assert_eq!(
            STATES
                .into_iter()
                .map(outcome)
                .collect::<Result<String>>()?,
            expected,
            "{message}"
        );
    }
    Ok(())
}

#[test]
fn client_dropped_in_any_state_leaves_nothing_behind() -> Result {
    for state in STATES {
        let mut sim = start(game().mode(|| Doorman))?;
        let (client, url) = (hold_in(&mut sim, state)?.0, sim.server().url());
        let mut drop_again = |times| {
            (0..times).try_for_each(|_| {
                sim.set_link(client, HOME.cut())?;
                sim.run(secs(45));
                let (stats, world) = (sim.server().stats(), sim.world()?);
                let (souls, entities) = (world.souls().count(), world.len());
                drop(world);
                assert_eq!(
                    [stats.connections, stats.dropped, souls, entities],
                    [0; 4],
                    "{state:?}"
                );
                sim.set_link(client, HOME)?;
                sim.client(client).connect_to_server(&url)?;
                sim.run(secs(1.5));
                let waiting = sim
                    .world()?
                    .souls()
                    .next()
                    .map(Soul::owner)
                    .filter(|_| state > LevelLoaded);
                waiting
                    .map(|player| sim.world()?.approve(player))
                    .transpose()?;
                sim.run(secs(1));
                sim.client(client).events();
                Ok(())
            })
        };
        drop_again(3)?;
        let grown = growth(|| drop_again(10))?;
        assert!(grown < 2_000, "{state:?}: {grown} bytes");
    }
    Ok(())
}
