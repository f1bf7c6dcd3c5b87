//! Hubs: joining and leaving, states, events, the budget and the rules.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use crate::common::{wire, *};

/// Sends and keeps raw states and events of the types `a` to `d`.
#[derive(Default)]
pub struct Raw {
    pub states: BTreeMap<&'static str, Vec<u8>>,
    pub events: Vec<(&'static str, Vec<u8>)>,
    updates: u32,
}

impl Module for Raw {
    fn register(&mut self, registry: &mut Registry<'_, Self>) {
        for name in ["a", "b", "c", "d"] {
            registry.send_raw_state(name, move |this| this.states.get(name).cloned());
            registry.send_raw_events(name, move |this| {
                this.events
                    .extract_if(.., |event| event.0 == name)
                    .map(|event| event.1)
                    .collect()
            });
            registry.receive_raw_state(name, move |this, bytes, _| {
                drop((this.states.insert(name, bytes.into()), this.updates += 1))
            });
            registry.receive_raw_events(name, move |this, bytes, _| {
                this.events.push((name, bytes.into()))
            });
        }
    }
}

pub fn modules(_: &HubMember) -> Modules {
    Modules::new()
        .with(Transform::default())
        .with(Emotions::default())
        .with(Raw::default())
}

/// A client of another game than the server's.
fn stranger() -> ClientBuilder {
    Client::builder(Game::new("social", "9", Schema::default())).hubs_only()
}

/// Asks for a hub, and returns the answer.
pub fn ask(sim: &mut Sim, client: SimClient, hub: &str) -> Result<HubEvent> {
    sim.client(client).connect_to_hub(hub, modules)?;
    sim.run_until(secs(20), |sim| {
        matches!(
            sim.client(client).hub().state(),
            HubState::Connected | HubState::Disconnected
        )
    })?;
    let is_answer =
        |event: &HubEvent| matches!(event, HubEvent::LocalConnected | HubEvent::ConnectFailed(_));
    Ok(hub_events(sim, client).into_iter().find(is_answer).unwrap())
}

pub fn enter(sim: &mut Sim, link: Link) -> Result<SimClient> {
    let client = sim.join_with(link, stranger())?;
    assert_eq!(ask(sim, client, "plaza")?, HubEvent::LocalConnected);
    Ok(client)
}

pub fn hub_events(sim: &mut Sim, client: SimClient) -> Vec<HubEvent> {
    sim.client(client)
        .events()
        .into_iter()
        .filter_map(|event| {
            if let ClientEvent::Hub(event) = event {
                Some(event)
            } else {
                None
            }
        })
        .collect()
}

pub fn own<M: Module>(sim: &mut Sim, client: SimClient) -> &mut M {
    sim.client(client).hub_mut().local().unwrap()
}

/// The module that `viewer` has for `other`.
pub fn copy<M: Module>(sim: &mut Sim, viewer: SimClient, other: SimClient) -> &mut M {
    let id = sim.client(other).hub().client_id();
    sim.client(viewer)
        .hub_mut()
        .members_mut()
        .find(|(member, _)| member.client_id == id)
        .unwrap()
        .1
        .get_mut()
        .unwrap()
}

/// Has a member walk along X at 1 m/s, so that its position says when it was there.
fn stroll(sim: &mut Sim, client: SimClient) {
    let offset = sim.now().as_secs_f32() - sim.client(client).hub().time().as_secs_f32();
    sim.drive(client, move |client| {
        let now = client.hub().time();
        client
            .hub_mut()
            .local::<Transform>()
            .unwrap()
            .set(at(now.as_secs_f32() + offset, 0.0), now);
    });
}

/// The age of the oldest of these members' transforms at `viewer`, over the next seconds.
fn greatest_age(sim: &mut Sim, viewer: SimClient, strollers: &[SimClient], seconds: u32) -> f32 {
    let ages = (0..seconds * 50).map(|_| {
        sim.run(secs(0.02));
        let now = sim.now().as_secs_f32();
        strollers
            .iter()
            .map(|&other| {
                now - copy::<Transform>(sim, viewer, other)
                    .latest()
                    .unwrap()
                    .position()[0]
            })
            .fold(0.0, f32::max)
    });
    ages.fold(0.0, f32::max)
}

#[test]
fn settling_waits_for_each_members_states_and_events() -> Result {
    let mut sim = start(game())?;
    let (sender, receiver) = (enter(&mut sim, HARSH)?, enter(&mut sim, HARSH)?);
    own::<Raw>(&mut sim, sender).states.insert("a", vec![1]);
    sim.settle(secs(9))?;
    assert_eq!(copy::<Raw>(&mut sim, receiver, sender).states["a"], [1]);
    own::<Raw>(&mut sim, sender).events.push(("b", vec![2]));
    sim.set_link(receiver, HARSH.cut())?;
    assert_says(
        sim.settle(secs(2)).unwrap_err(),
        "client 1 lacks an event of client 0",
    );
    Ok(())
}

#[test]
fn states_and_events_are_paired_and_in_order() -> Result {
    struct Steps(Log<String>, bool);
    impl Module for Steps {
        fn initialise(&mut self, member: &HubMember) {
            self.0
                .borrow_mut()
                .push(format!("initialise {}", member.is_local));
        }
        fn register(&mut self, _: &mut Registry<'_, Self>) {
            self.0.borrow_mut().push(format!("register {}", self.1));
        }
        fn unregister(&mut self) {
            self.0.borrow_mut().push(format!("unregister {}", self.1));
        }
    }
    let (mut sim, steps) = (start(game())?, Log::default());
    let (client, log) = (sim.add_client(HOME, stranger())?, steps.clone());
    let states = |sim: &mut Sim| {
        (
            sim.client(client).hub().link_state(),
            sim.client(client).hub().state(),
        )
    };
    assert_eq!(
        states(&mut sim),
        (LinkState::Disconnected, HubState::Disconnected)
    );

    sim.client(client).connect_to_server("10.0.0.1?insecure")?;
    sim.client(client).connect_to_hub("plaza", move |member| {
        log.borrow_mut()
            .push(format!("instantiate {}", member.is_local));
        Modules::new().with(Steps(log.clone(), member.is_local))
    })?;
    assert_eq!(
        states(&mut sim),
        (LinkState::Disconnected, HubState::Connecting)
    );
    sim.run(secs(1));
    assert_eq!(
        (states(&mut sim), sim.client(client).hub().name()),
        (
            (LinkState::ConnectedToHub, HubState::Connected),
            Some("plaza")
        )
    );

    enter(&mut sim, HOME)?;
    sim.run(secs(1));
    sim.client(client).hub_mut().leave();
    assert_eq!(
        states(&mut sim),
        (LinkState::ConnectedToHub, HubState::Disconnecting)
    );
    sim.run(secs(1));
    assert_eq!(
        states(&mut sim),
        (LinkState::ConnectedToServer, HubState::Disconnected)
    );

    use HubEvent::*;
    assert!(matches!(
        hub_events(&mut sim, client)[..],
        [
            LocalConnected,
            RemoteConnected(_),
            RemoteDisconnected(_),
            LocalDisconnected(_)
        ]
    ));
    assert_eq!(
        steps.take().join(", "),
        "instantiate true, initialise true, register true, instantiate false, initialise false, register false, unregister true, unregister false"
    );
    Ok(())
}

#[test]
fn type_unknown_to_the_server_arrives_and_a_client_without_it_carries_on() -> Result {
    struct Typed(Option<Chat>);
    impl Module for Typed {
        fn register(&mut self, registry: &mut Registry<'_, Self>) {
            registry.send_state(|this| this.0.clone());
            registry.receive_state(|this, chat, _| this.0 = Some(chat));
        }
    }
    let mut sim = start(Game::new("stock", "1", Schema::default()))?;
    let (unaware, [sender, receiver]) = (
        enter(&mut sim, HOME)?,
        [
            sim.join_with(HOME, stranger())?,
            sim.join_with(HOME, stranger())?,
        ],
    );
    for (client, state) in [(sender, Some(chat(7))), (receiver, None)] {
        sim.client(client).connect_to_hub("plaza", move |member| {
            modules(member).with(Typed(state.clone().filter(|_| member.is_local)))
        })?;
    }
    sim.run(secs(1));
    own::<Emotions>(&mut sim, sender).show(3);
    sim.run(secs(1));
    assert_eq!(copy::<Typed>(&mut sim, receiver, sender).0, Some(chat(7)));
    assert_eq!(copy::<Emotions>(&mut sim, unaware, sender).take(), [3]);
    Ok(())
}

#[test]
fn members_agree_after_heavy_loss_and_a_newcomer_sees_those_who_stand_still() -> Result {
    for seed in 0..5 {
        let mut sim = Sim::builder(game()).seed(seed).start()?;
        let mut members = (0..5)
            .map(|_| enter(&mut sim, HARSH))
            .collect::<Result<Vec<_>>>()?;
        sim.run(secs(3));
        let pose =
            |step: u32, z| Pose::new([step as f32 * 0.37, 2.0, z], [0.1, step as f32, -0.3, 1.0]);
        for step in 0..50 {
            for (&member, z) in members.iter().zip(0u8..) {
                let now = sim.client(member).hub().time();
                own::<Transform>(&mut sim, member).set(pose(step, z.into())?, now);
                own::<Emotions>(&mut sim, member).show(step);
            }
            sim.run(secs(0.07));
        }
        sim.run(secs(60));
        assert_eq!(sim.measure(secs(5)).hub_states, 0);
        members.push(enter(&mut sim, HARSH)?);
        sim.run(secs(5));

        for (&viewer, (&other, z)) in members.iter().flat_map(|viewer| {
            members[..5]
                .iter()
                .zip(0u8..)
                .map(move |other| (viewer, other))
        }) {
            let now = sim.client(viewer).hub().time();
            let (drawn, truth) = (
                copy::<Transform>(&mut sim, viewer, other)
                    .pose(now)
                    .unwrap(),
                pose(49, z.into())?,
            );
            assert!(drawn.distance(truth) < 0.001 && drawn.angle(truth).to_degrees() < 0.25);
            let shown = if viewer == other || viewer == members[5] {
                0
            } else {
                50
            };
            assert_eq!(
                copy::<Emotions>(&mut sim, viewer, other).take(),
                Vec::from_iter(0..shown)
            );
        }
    }
    Ok(())
}

#[test]
fn events_of_a_short_visit_all_come_between_its_connection_and_its_disconnection() -> Result {
    struct Counter(Rc<RefCell<u32>>);
    impl Module for Counter {
        fn register(&mut self, registry: &mut Registry<'_, Self>) {
            registry
                .receive_raw_events("greenroom.Emotion", |this, _, _| *this.0.borrow_mut() += 1);
        }
    }
    let (mut sim, count) = (start(game())?, Rc::<RefCell<u32>>::default());
    let (host, visitor, counted) = (
        sim.join_with(HARSH, stranger())?,
        sim.join_with(HARSH, stranger())?,
        count.clone(),
    );
    sim.client(host).connect_to_hub("plaza", move |_| {
        Modules::new().with(Counter(counted.clone()))
    })?;
    sim.run(secs(5));
    for _ in 0..40 {
        ask(&mut sim, visitor, "plaza")?;
        own::<Emotions>(&mut sim, visitor).show(1);
        sim.client(visitor).hub_mut().leave();
    }
    sim.run(secs(10));
    let events = hub_events(&mut sim, host);
    assert_eq!(
        (
            count.take(),
            events.len(),
            sim.client(host).hub().members().count()
        ),
        (40, 81, 1)
    );
    Ok(())
}

#[test]
fn transform_is_drawn_smoothly_and_a_teleport_jumps() -> Result {
    let mut sim = start(game())?;
    let (walker, viewer) = (
        enter(&mut sim, HOME.jitter_ms(10))?,
        enter(&mut sim, HOME.jitter_ms(10))?,
    );
    stroll(&mut sim, walker);
    sim.render(viewer, || secs(0.01));
    let film = |sim: &mut Sim| {
        let picture = |_| {
            sim.run(secs(0.01));
            let now = sim.client(viewer).hub().time();
            copy::<Transform>(sim, viewer, walker)
                .pose(now)
                .unwrap()
                .position()[0]
        };
        (0..300)
            .map(picture)
            .collect::<Vec<_>>()
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .collect::<Vec<_>>()
    };
    sim.run(secs(3));
    let strides = film(&mut sim);
    assert!(
        strides.iter().all(|stride| (0.008..0.012).contains(stride)),
        "{strides:?}"
    );

    sim.drive(walker, |_| ());
    let now = sim.client(walker).hub().time();
    own::<Transform>(&mut sim, walker).teleport(at(100.0, 0.0), now);
    assert_eq!(
        film(&mut sim)
            .iter()
            .filter(|&&stride| stride > 0.02)
            .count(),
        1
    );
    Ok(())
}

#[test]
fn large_event_does_not_delay_transforms_or_other_events() -> Result {
    let mut sim = start(game())?;
    let link = HOME.kbps(2_000);
    let (sender, viewer) = (enter(&mut sim, link)?, enter(&mut sim, link)?);
    stroll(&mut sim, sender);
    sim.run(secs(2));
    let usual = greatest_age(&mut sim, viewer, &[sender], 2);

    own::<Raw>(&mut sim, sender)
        .events
        .extend([("a", vec![1; 65_536]), ("b", vec![2])]);
    let loaded = greatest_age(&mut sim, viewer, &[sender], 3);
    println!("transforms are at most {usual} s old, and {loaded} s beside the event");
    assert!(usual < 0.45 && loaded < usual + 0.11);
    assert_eq!(
        copy::<Raw>(&mut sim, viewer, sender).events,
        [("b", vec![2]), ("a", vec![1; 65_536])]
    );
    Ok(())
}

#[test]
fn budget_is_kept_and_a_greedy_member_gets_only_its_share() -> Result {
    let mut sim = start_with(game(), |settings| settings.hub.byte_budget = 12_000)?;
    let members = (0..12)
        .map(|_| enter(&mut sim, HOME))
        .collect::<Result<Vec<_>>>()?;
    let (viewer, greedy, strollers) = (members[0], members[1], &members[2..]);
    strollers
        .iter()
        .for_each(|&member| stroll(&mut sim, member));
    let mut bytes = (0..=255).cycle();
    sim.drive(greedy, move |client| {
        let (raw, byte) = (
            client.hub_mut().local::<Raw>().unwrap(),
            bytes.next().unwrap(),
        );
        raw.states = ["a", "b", "c", "d"]
            .map(|name| (name, vec![byte; 1_000]))
            .into();
        raw.events.push(("a", vec![byte; 1_000]));
    });
    sim.run(secs(15));

    own::<Emotions>(&mut sim, strollers[0]).show(5);
    let (before, updates) = (
        sim.client(viewer).stats().received_bytes,
        copy::<Raw>(&mut sim, viewer, greedy).updates,
    );
    sim.run(secs(0.5));
    assert_eq!(copy::<Emotions>(&mut sim, viewer, strollers[0]).take(), [5]);
    let age = greatest_age(&mut sim, viewer, strollers, 10);
    let rate = (sim.client(viewer).stats().received_bytes - before) as f32 / 10.5;
    assert!(
        age < 0.8 && (10_000.0..13_500.0).contains(&rate),
        "{age} s, {rate} B/s"
    );
    assert!(copy::<Raw>(&mut sim, viewer, greedy).updates > updates + 10);
    Ok(())
}

#[test]
fn client_is_in_a_hub_and_a_world_over_one_connection() -> Result {
    let mut sim = start(with_levels(game()))?;
    let (player, other) = (sim.join(HOME)?, enter(&mut sim, HOME)?);
    ask(&mut sim, player, "plaza")?;
    sim.world()?.travel("caves")?;
    own::<Emotions>(&mut sim, player).show(1);
    let stats = sim.measure(secs(2));
    assert_eq!(
        (stats.connections, stats.playing, stats.hub_members),
        (2, 1, 2)
    );
    assert_eq!(copy::<Emotions>(&mut sim, other, player).take(), [1]);
    Ok(())
}

#[test]
fn hub_closes_when_its_last_member_drops_and_a_resumed_client_returns() -> Result {
    let mut sim = start_with(game(), |settings| settings.client.reconnect_for = 30.0)?;
    let client = sim.join(HOME)?;
    ask(&mut sim, client, "plaza")?;
    sim.set_link(client, HOME.cut())?;
    assert_eq!(sim.measure(secs(12)).hubs, 0);
    sim.set_link(client, HOME)?;
    assert_eq!(sim.measure(secs(8)).hubs, 1);
    assert!(matches!(
        hub_events(&mut sim, client)[..],
        [HubEvent::LocalDisconnected(_), HubEvent::LocalConnected]
    ));
    Ok(())
}

#[track_caller]
pub fn assert_refused(event: HubEvent, cause: Cause, says: &str) {
    let (HubEvent::ConnectFailed(reason)
    | HubEvent::PayloadRefused(reason)
    | HubEvent::LocalDisconnected(reason)) = event
    else {
        panic!("{event:?} is no refusal");
    };
    assert_eq!(reason.cause(), cause);
    assert_says(reason, says);
}

#[test]
fn each_refusal_is_clear_and_leaves_the_connection_usable() -> Result {
    let mut sim = start_with(game(), |settings| {
        (settings.hub.seats, settings.limits.hub_state) = (1, 10)
    })?;
    let (seated, client) = (enter(&mut sim, HOME)?, sim.join_with(HOME, stranger())?);
    assert_refused(
        ask(&mut sim, client, "plaza")?,
        Cause::Full,
        "the hub is full: `hub.seats` is 1",
    );
    assert_says(
        sim.client(client)
            .connect_to_hub("a\nb", modules)
            .unwrap_err(),
        "is no name for a hub",
    );

    let victim: String = sim
        .client(seated)
        .hub()
        .client_id()
        .as_bytes()
        .iter()
        .map(|byte| format!("\\x{byte:02x}"))
        .collect();
    for (stint, hub, cause, says) in [
        (2, "other", Cause::Refused, "another client's id"),
        (3, "", Cause::BadName, "is no name for a hub"),
    ] {
        let forged = wire::message(&format!(
            r#"hub {{ stint: {stint} connect {{ client: "{victim}" hub: "{hub}" }} }}"#
        ));
        sim.intercept(client, move |payload| {
            vec![if payload.reliable && !payload.from_server {
                forged.clone()
            } else {
                payload
            }]
        });
        assert_refused(ask(&mut sim, client, "other")?, cause, says);
    }
    sim.intercept(client, |payload| vec![payload]);
    assert_eq!(ask(&mut sim, client, "other")?, HubEvent::LocalConnected);

    // The first is past the server's limit alone, and the second past the client's own too.
    for (size, says) in [
        (11, "the limit `hub_state` of 10"),
        (1_001, "the size of this `a` is 1001"),
    ] {
        own::<Raw>(&mut sim, client)
            .states
            .insert("a", vec![0; size]);
        sim.run(secs(1));
        assert_refused(hub_events(&mut sim, client).remove(0), Cause::Limit, says);
    }
    assert_eq!(sim.client(client).hub().state(), HubState::Connected);
    Ok(())
}

#[test]
fn rules_admit_filter_and_kick() -> Result {
    struct Bouncer(String);
    impl HubRules for Bouncer {
        fn admit(&mut self, _: &HubMember, _: Option<&str>) -> Result {
            assert_ne!(self.0, "cursed");
            if self.0 == "staff" {
                Err(Error::Refused("staff only".into()))
            } else {
                Ok(())
            }
        }
        fn filter(&mut self, _: &HubMember, _: Option<&str>, payload: &HubPayload) -> Verdict {
            match payload.bytes() {
                b"spam" if payload.is("a") && payload.is_event() => Verdict::Drop,
                b"abuse" => Verdict::Kick("mind your words".into()),
                _ => Verdict::Pass,
            }
        }
    }
    let mut sim = Sim::builder(game())
        .server(|server| server.hub_rules(|hub| Bouncer(hub.into())))
        .start()?;
    let (viewer, client) = (enter(&mut sim, HOME)?, sim.join_with(HOME, stranger())?);
    assert_refused(
        ask(&mut sim, client, "staff")?,
        Cause::Refused,
        "staff only",
    );
    assert_refused(
        ask(&mut sim, client, "cursed")?,
        Cause::Panic,
        "the game's code panicked",
    );

    ask(&mut sim, client, "plaza")?;
    own::<Raw>(&mut sim, client)
        .events
        .extend([("a", b"spam".into()), ("a", b"hello".into())]);
    sim.run(secs(1));
    assert_eq!(
        copy::<Raw>(&mut sim, viewer, client).events,
        [("a", b"hello".into())]
    );

    own::<Raw>(&mut sim, client)
        .states
        .insert("b", b"abuse".into());
    sim.server().kick_from_hub(1.into(), "closing time");
    assert_eq!(sim.measure(secs(1)).hubs, 0);
    assert_refused(
        hub_events(&mut sim, client).pop().unwrap(),
        Cause::Kicked,
        "mind your words",
    );
    assert_refused(
        hub_events(&mut sim, viewer).pop().unwrap(),
        Cause::Kicked,
        "closing time",
    );
    Ok(())
}

#[test]
fn events_leave_every_hundred_milliseconds_in_one_message_for_each_type() -> Result {
    let mut sim = start(game())?;
    let (sender, receiver) = (enter(&mut sim, HOME)?, enter(&mut sim, HOME)?);
    sim.render(sender, || secs(0.01));
    sim.drive(sender, |client| {
        client
            .hub_mut()
            .local::<Raw>()
            .unwrap()
            .events
            .extend([("a", vec![1]), ("b", vec![2])]);
    });
    sim.run(secs(1));
    let (log, messages) = std::sync::mpsc::channel();
    for client in [sender, receiver] {
        let log = log.clone();
        sim.intercept(client, move |payload| {
            if payload.reliable && payload.from_server == (client == receiver) {
                log.send((client, wire::text(&payload))).unwrap();
            }
            vec![payload]
        });
    }
    sim.run(secs(5));
    let messages = Vec::from_iter(messages.try_iter());
    for client in [sender, receiver] {
        let texts = Vec::from_iter(
            messages
                .iter()
                .filter(|(it, _)| *it == client)
                .map(|(_, text)| text),
        );
        assert!(texts.len().abs_diff(100) <= 2, "{} messages", texts.len());
        for text in texts {
            let counts = ["\\001", "\\002"].map(|payload| text.matches(payload).count());
            assert!(matches!(counts, [0, 9..=11] | [9..=11, 0]), "{text}");
        }
    }
    Ok(())
}
