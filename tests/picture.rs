//! What a player sees on the way to the right state, case by case.

use std::{cell::RefCell, rc::Rc};

use crate::common::*;

fn in_tier(blueprint: Blueprint, tier: Tier) -> Blueprint {
    blueprint.interest(Whom::Everyone, Interest::forced().tier(tier))
}

fn mover(speed: f32) -> Blueprint {
    Blueprint::at(at(0.0, 5.0)).with(flying([speed, 0.0, 0.0]))
}

/// How far it went along X from each picture to the next.
fn steps(film: &Log<[f32; 3]>) -> Vec<f32> {
    film.take()
        .windows(2)
        .map(|pair| pair[1][0] - pair[0][0])
        .collect()
}

/// The least and the greatest.
fn extremes(values: impl IntoIterator<Item = f32>) -> (f32, f32) {
    values
        .into_iter()
        .fold((f32::MAX, f32::MIN), |(least, most), value| {
            (least.min(value), most.max(value))
        })
}

/// Checks that a filmed entity kept to 0.7 to 1.3 of `speed`.
#[track_caller]
fn assert_steady(film: &Log<[f32; 3]>, speed: f32, case: &str) {
    let (slowest, fastest) = extremes(steps(film).iter().map(|step| step / (speed * 0.008)));
    assert!(
        0.7 <= slowest && slowest <= fastest && fastest <= 1.3,
        "{case}: a pace of {slowest} to {fastest}"
    );
}

#[test]
fn proxy_never_steps_backwards_under_jitter() -> Result {
    for rate in [30, 64] {
        for tier in [Tier::Near, Tier::Mid, Tier::Far] {
            let mut sim = start_with(game(), |settings| {
                settings.tick_rate = rate;
                settings.send_rate = rate;
                settings.world.update_frequency = 0.0;
            })?;
            let (client, entity) = (sim.join(POOR)?, sim.spawn(in_tier(mover(5.0), tier))?);
            sim.run(secs(2));
            let film = sim.film(client, entity);
            sim.render(client, || secs(1.0 / 144.0));
            sim.run(secs(60));
            let (shortest, _) = extremes(steps(&film));
            assert!(
                shortest >= 0.0,
                "{tier:?} at {rate} ticks: a step of {shortest} m"
            );
        }
    }
    Ok(())
}

#[test]
fn wrong_guess_at_a_reversal_fades() -> Result {
    for render_rate in [30.0, 60.0, 144.0] {
        let mut sim = start(game())?;
        let (client, entity) = (
            sim.join(Link::rtt_ms(80).loss(0.02))?,
            sim.spawn(at(0.0, 100.0))?,
        );
        sim.run(secs(1));
        let film = sim.film(client, entity);
        sim.render(client, move || secs(1.0 / render_rate));
        for speed in [5.0, -5.0].into_iter().cycle().take(150) {
            sim.world()?
                .entity_mut(entity)?
                .set(flying([speed, 0.0, 0.0]))?;
            sim.run(secs(2));
        }
        let (_, longest) = extremes(steps(&film).into_iter().map(f32::abs));
        assert!(
            longest <= 0.25,
            "at {render_rate} pictures a second: a step of {longest} m"
        );
    }
    Ok(())
}

#[test]
fn error_past_the_snap_distance_jumps_once() -> Result {
    let mut sim = start(game())?;
    let (client, entity) = (sim.join(HOME)?, sim.spawn(mover(5.0))?);
    sim.run(secs(1));
    let film = sim.film(client, entity);
    sim.run(secs(0.1));
    film.take();
    sim.set_link(client, HOME.cut())?;
    sim.run(secs(2));
    sim.set_link(client, HOME)?;
    sim.run(secs(2));
    let jumps: Vec<_> = steps(&film)
        .into_iter()
        .filter(|step| step.abs() > 0.1)
        .collect();
    assert!(matches!(jumps[..], [5.0..12.0]), "{jumps:?}");
    Ok(())
}

#[test]
fn far_proxy_coasts_a_quarter_second_when_the_server_falls_silent() -> Result {
    let mut sim = start(game())?;
    let (client, entity) = (sim.join(HOME)?, sim.spawn(in_tier(mover(4.0), Tier::Far))?);
    sim.run(secs(3));
    sim.set_link(client, HOME.cut())?;
    let at_the_cut = sim.truth(entity).position()[0];
    sim.run(secs(3));
    let beyond = sim.seen(client, entity).unwrap().position()[0] - at_the_cut;
    assert!((-0.5..=1.1).contains(&beyond), "{beyond} m");
    Ok(())
}

#[test]
fn host_and_standalone_player_draw_between_frames() -> Result {
    for url in ["lobby", "lobby?listen"] {
        for filmed in ["body", "other"] {
            let mut sim = start(with_levels(game()))?;
            let client = sim.add_client(HOME, sim.client_builder())?;
            sim.client(client).open_level(url)?;
            sim.run(secs(0.5));
            let other = sim.client(client).world_mut().spawn(mover(5.0))?;
            let entity = if filmed == "body" {
                sim.body(client)
            } else {
                other
            };
            let film = sim.film_with(client, entity, walking(5, 0));
            sim.run(secs(0.2));
            film.take();
            sim.run(secs(5));
            assert_steady(&film, 5.0, &format!("{url}, {filmed}"));

            sim.client(client)
                .world_mut()
                .entity_mut(entity)?
                .teleport(at(-2.0, 0.0));
            sim.run(secs(1));
            assert_eq!(
                film.take()
                    .iter()
                    .filter(|position| position[0] < -2.0 || position[0] > 4.0)
                    .count(),
                0
            );
        }
    }
    Ok(())
}

#[test]
fn host_draws_what_has_stopped_exactly_where_it_is() -> Result {
    let mut sim = start(with_levels(game()))?;
    let (host, _) = host_and_guest(&mut sim, HOME)?;
    sim.render(host, || secs(0.008));
    sim.hold(host, walking(5, 0), secs(1));
    sim.run(secs(0.2));
    let client = sim.client(host);
    assert_eq!(
        client.body().map(EntityData::drawn_pose),
        client.body().map(EntityData::pose)
    );
    assert_eq!(client.world().changed().count(), 0);
    Ok(())
}

#[test]
fn ball_eases_between_the_timelines_as_it_changes_hands() -> Result {
    for (rtt, owner_writes, gap) in [100, 200].into_iter().flat_map(|rtt| {
        [
            (rtt, false, 0.008),
            (rtt, true, 0.008),
            (rtt, false, 0.033),
            (rtt, true, 0.033),
        ]
    }) {
        for tier in [Tier::Near, Tier::Far] {
            let mut sim = Sim::builder(game()).check_picture().start()?;
            let clients = [sim.join(Link::rtt_ms(rtt))?, sim.join(Link::rtt_ms(rtt))?];
            let ball = sim.spawn(in_tier(mover(10.0), tier).owner_writes(owner_writes))?;
            sim.run(secs(2));
            let films = clients.map(|client| sim.film(client, ball));
            for client in clients {
                sim.render(client, move || secs(gap));
            }
            for owner in [
                sim.player(clients[0]),
                sim.player(clients[1]),
                Owner::SERVER,
                sim.player(clients[1]),
            ] {
                sim.run(secs(6));
                sim.world()?.entity_mut(ball)?.set_owner(owner)?;
            }
            sim.run_for(secs(6))?;
            for film in films {
                let (back, on) = extremes(steps(&film));
                assert!(
                    back >= -0.25 && on <= 0.4,
                    "{rtt} ms, {owner_writes}, {gap} s, {tier:?}: steps of {back} to {on} m"
                );
            }
            let taken = sim.client(clients[1]).world().entity(ball).unwrap();
            assert!(
                taken.drawn_pose().distance(taken.pose()) <= 0.34,
                "it has not arrived on its new timeline"
            );
        }
    }
    Ok(())
}

#[test]
fn owners_teleport_jumps_for_the_owner_and_for_others() -> Result {
    let mut sim = start(game())?;
    let (owner, watcher) = (sim.join(HOME)?, sim.join(HOME)?);
    let player = sim.player(owner);
    let drone = sim.spawn(mover(1.0).owned_by(player).owner_writes(true))?;
    sim.run(secs(1));
    let films = [owner, watcher].map(|client| sim.film(client, drone));
    sim.run(secs(1));
    for film in &films {
        film.take();
    }
    sim.run(secs(0.1));
    sim.client(owner)
        .world_mut()
        .entity_mut(drone)?
        .teleport(at(5.0, 5.0));
    sim.run(secs(1));
    for film in films {
        let jumps: Vec<_> = steps(&film)
            .into_iter()
            .filter(|step| step.abs() > 0.02)
            .collect();
        assert!(matches!(jumps[..], [2.5..3.5]), "{jumps:?}");
    }
    Ok(())
}

/// Each of a client's events, with where the client drew `entity` along X in that picture, or last drew it.
fn diary(sim: &mut Sim, client: SimClient, entity: Entity) -> Log<(ClientEvent, f32, Duration)> {
    let diary = Log::default();
    let (entries, mut x, mut time) = (diary.clone(), f32::NAN, Duration::ZERO);
    sim.client(client).events();
    sim.render(client, || secs(0.008));
    sim.drive(client, move |client| {
        x = client
            .world()
            .entity(entity)
            .map_or(x, |entity| entity.drawn_pose().position()[0]);
        time += secs(0.008);
        entries
            .borrow_mut()
            .extend(client.events().into_iter().map(|event| (event, x, time)));
    });
    diary
}

#[test]
fn rocket_flies_from_its_spawn_to_its_despawn_in_every_tier() -> Result {
    for tier in [Tier::Near, Tier::Mid, Tier::Far] {
        for frames in [6, 25, 30, 33, 37] {
            let mut sim = start(game())?;
            let client = sim.join(HOME)?;
            sim.run(secs(1));
            sim.next_frame();
            let rocket = sim.spawn(in_tier(mover(30.0), tier))?;
            let film = sim.film(client, rocket);
            (0..frames).for_each(|_| sim.next_frame());
            let end = sim.truth(rocket).position()[0];
            // It goes before the next frame moves it, and that frame tells of it.
            sim.world()?.despawn(rocket)?;
            sim.run(secs(2));
            let last = film.borrow().last().unwrap()[0];
            assert!(
                (last - end).abs() <= 1.5,
                "{tier:?}, {frames} frames: it vanished at {last} m, not {end}"
            );
            let standing = steps(&film).iter().filter(|&&step| step < 0.1).count();
            assert!(
                standing <= 5,
                "{tier:?}, {frames} frames: it stood for {standing} pictures"
            );
        }
    }
    Ok(())
}

#[test]
fn components_and_events_show_where_they_happened_in_every_tier() -> Result {
    for tier in [Tier::Near, Tier::Mid, Tier::Far] {
        let mut sim = Sim::builder(game()).check_picture().start()?;
        let client = sim.join(HOME)?;
        let walker = sim.spawn(in_tier(mover(5.0), tier).with(Health { hp: 9, ammo: 0 }))?;
        sim.run(secs(4));
        let diary = diary(&mut sim, client, walker);
        let deeds: [fn(&mut World, Entity) -> Result; 4] = [
            |world, walker| world.entity_mut(walker)?.set(Health::default()),
            |world, walker| world.send(To::Viewers(walker), chat(1)),
            |world, walker| world.send(To::Viewers(walker), Spark::default()),
            |world, walker| world.send(To::Viewers(walker), Score::default()),
        ];
        for deed in deeds {
            deed(&mut *sim.world()?, walker)?;
            sim.next_frame();
            let place = sim.truth(walker).position()[0];
            sim.run_for(secs(1.1))?;
            let entries = diary.take();
            assert!(
                matches!(entries[..], [(_, x, _)] if (x - place).abs() < 0.12),
                "{tier:?}, at {place}: {entries:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn entity_sets_off_as_the_component_that_starts_it_shows() -> Result {
    for tier in [Tier::Near, Tier::Mid, Tier::Far] {
        for wait in 0..10 {
            let mut sim = start(game())?;
            let (client, entity) = (sim.join(HOME)?, sim.spawn(at(0.0, 5.0))?);
            sim.run(secs(1));
            // What rests keeps its finer pose, so the client does not know this tier yet.
            sim.world()?
                .entity_mut(entity)?
                .set_interest(Whom::Everyone, Interest::forced().tier(tier))?;
            (0..10 + wait).for_each(|_| sim.next_frame());
            let diary = diary(&mut sim, client, entity);
            sim.world()?
                .entity_mut(entity)?
                .set(flying([6.0, 0.0, 0.0]))?;
            sim.run(secs(2));
            // The frame that tells of the component has moved it 0.2 m.
            let entries = diary.take();
            assert!(
                matches!(entries[..], [(_, 0.1..0.35, _)]),
                "{tier:?}, after {wait} frames: {entries:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn reliable_event_shows_early_rather_than_delay_a_later_one() -> Result {
    let mut sim = Sim::builder(game()).check_picture().start()?;
    let client = sim.join(HOME)?;
    let far = sim.spawn(in_tier(mover(5.0), Tier::Far))?;
    sim.run(secs(8));
    let diary = diary(&mut sim, client, far);
    sim.world()?.entity_mut(far)?.set(Health::default())?;
    sim.world()?.send(To::Viewers(far), chat(1))?;
    sim.world()?.send(To::All, chat(2))?;
    sim.run_for(secs(0.17))?;
    let events: Vec<_> = diary.take().into_iter().map(|(event, ..)| event).collect();
    assert!(
        matches!(events[0], ClientEvent::Changed { .. }),
        "{events:?}"
    );
    assert_eq!(received::<Chat>(&events), [chat(1), chat(2)]);
    Ok(())
}

#[test]
fn news_of_a_far_entity_holds_up_no_other() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let (far, near) = (
        sim.spawn(in_tier(mover(5.0), Tier::Far))?,
        sim.spawn(mover(1.0))?,
    );
    sim.run(secs(2));
    sim.world()?.entity_mut(far)?.set(Health::default())?;
    sim.next_frame();
    sim.world()?.entity_mut(near)?.set(Health::default())?;
    sim.run(secs(0.2));
    assert_eq!(
        [far, near].map(|it| sim
            .client(client)
            .world()
            .entity(it)
            .unwrap()
            .has::<Health>()),
        [false, true]
    );
    Ok(())
}

#[test]
fn owners_movement_is_steady_for_others_through_loss() -> Result {
    for (tick_rate, hertz) in [(30, 30.0), (30, 5.0), (64, 30.0), (128, 30.0)] {
        let mut sim = start_with(game(), |settings| settings.tick_rate = tick_rate)?;
        let (owner, watcher) = (sim.join(HOME.loss(0.02))?, sim.join(HOME)?);
        let player = sim.player(owner);
        let drone = sim.spawn(
            mover(5.0)
                .owned_by(player)
                .owner_writes(true)
                .update_frequency(hertz)
                .always_relevant(true),
        )?;
        sim.run(secs(10));
        let film = sim.film(watcher, drone);
        sim.run(secs(0.1));
        film.take();
        sim.run(secs(20));
        assert_steady(
            &film,
            5.0,
            &format!("{tick_rate} ticks, {hertz} moves a second"),
        );
    }
    Ok(())
}

#[test]
fn proxy_rides_out_the_loss_of_its_first_pose_in_a_slower_tier() -> Result {
    for wait in 0..15 {
        let mut sim = start(game())?;
        let (client, entity) = (sim.join(HOME)?, sim.spawn(mover(5.0))?);
        sim.run(secs(1));
        let film = sim.film(client, entity);
        for _ in 0..10 + wait {
            sim.next_frame();
        }
        film.take();
        sim.world()?
            .entity_mut(entity)?
            .set_interest(Whom::Everyone, Interest::forced().tier(Tier::Far))?;
        sim.set_link(client, HOME.cut())?;
        sim.run(secs(0.1));
        sim.set_link(client, HOME)?;
        sim.run(secs(3));
        assert_steady(&film, 5.0, &format!("after {wait} frames"));
    }
    Ok(())
}

#[test]
fn proxy_whose_first_poses_are_lost_sets_off_without_a_jump() -> Result {
    let mut sim = start(game())?;
    let (client, entity) = (sim.join(HOME)?, sim.spawn(at(0.0, 5.0))?);
    sim.run(secs(1));
    let film = sim.film(client, entity);
    sim.world()?
        .entity_mut(entity)?
        .set(flying([5.0, 0.0, 0.0]))?;
    sim.set_link(client, HOME.cut())?;
    sim.run(secs(0.15));
    sim.set_link(client, HOME)?;
    sim.run(secs(2));
    let (_, longest) = extremes(steps(&film));
    assert!((0.04..0.1).contains(&longest), "a step of {longest} m");
    Ok(())
}

#[test]
fn event_about_a_body_does_not_overtake_its_correction_after_a_hitch() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let body = sim.body(client);
    let mut gaps = [0.016, 0.016, 0.4]
        .into_iter()
        .chain(std::iter::repeat(0.016));
    let seen = Log::default();
    let log = seen.clone();
    sim.run(secs(2));
    sim.render(client, move || secs(gaps.next().unwrap()));
    sim.drive(client, move |client| {
        if !received::<Chat>(&client.events()).is_empty() {
            log.borrow_mut()
                .push(client.body().unwrap().has::<Health>());
        }
    });
    sim.run(secs(0.3));
    sim.world()?.entity_mut(body)?.set(Health::default())?;
    sim.world()?.send(To::OwnerOf(body), chat(1))?;
    sim.run(secs(1));
    assert_eq!(seen.take(), [true]);
    Ok(())
}

#[test]
fn first_pose_does_not_slide_in_on_a_host() -> Result {
    let mut sim = start(with_levels(scripted(|world| {
        for mut entity in world.simulated().filter(|entity| entity.has::<Bag>()) {
            entity.set_pose(at(3.0, 0.0));
        }
        Ok(())
    })))?;
    let (host, _) = host_and_guest(&mut sim, HOME)?;
    let entity = sim
        .client(host)
        .world_mut()
        .spawn(Blueprint::new().always_relevant(true).with(Bag::default()))?;
    let film = sim.film(host, entity);
    sim.run(secs(0.5));
    let mut places: Vec<_> = film
        .take()
        .iter()
        .map(|position| position[0])
        .filter(|&x| x != 0.0)
        .collect();
    places.dedup();
    assert_eq!(places, [3.0]);
    Ok(())
}

#[test]
fn spin_is_steady_on_a_slow_link() -> Result {
    for rtt in [500, 600] {
        let game = scripted(|world| {
            let pose = at(0.0, 5.0).with_yaw(2.0 * world.frame() as f32 * world.dt())?;
            world
                .simulated()
                .filter(|it| it.has::<Health>())
                .for_each(|mut it| it.set_pose(pose));
            Ok(())
        });
        let mut sim = start(game)?;
        let (client, top) = (
            sim.join(Link::rtt_ms(rtt))?,
            sim.spawn(Blueprint::at(at(0.0, 5.0)).with(Health::default()))?,
        );
        sim.render(client, || secs(0.008));
        sim.run(secs(3));
        let poses = Rc::new(RefCell::new(Vec::new()));
        let reel = poses.clone();
        sim.drive(client, move |client| {
            reel.borrow_mut()
                .push(client.world().entity(top).unwrap().drawn_pose())
        });
        sim.run(secs(10));
        let (slowest, fastest) = extremes(
            poses
                .take()
                .windows(2)
                .map(|pair| pair[0].angle(pair[1]) / (2.0 * 0.008)),
        );
        assert!(
            0.7 <= slowest && fastest <= 1.3,
            "{rtt} ms: a pace of {slowest} to {fastest}"
        );
    }
    Ok(())
}

#[test]
fn proxies_are_drawn_no_further_behind_than_they_need_be() -> Result {
    let home = Link::rtt_ms(80).jitter_ms(10).loss(0.02);
    for (link, bounds) in [(home, [110.0, 220.0, 605.0]), (POOR, [195.0, 302.0, 688.0])] {
        for (tier, bound) in [Tier::Near, Tier::Mid, Tier::Far].into_iter().zip(bounds) {
            let mut sim = start(game())?;
            let (client, entity) = (sim.join(link)?, sim.spawn(in_tier(mover(5.0), tier))?);
            sim.render(client, || secs(0.001));
            sim.run(secs(3));
            let mut metres = 0.0;
            for _ in 0..900 {
                sim.next_frame();
                metres += sim
                    .truth(entity)
                    .distance(sim.seen(client, entity).unwrap());
            }
            let milliseconds = metres / 900.0 / 5.0 * 1e3;
            println!("{link:?}: {tier:?} is drawn {milliseconds:.0} ms behind");
            assert!(milliseconds <= bound, "{tier:?}: {milliseconds} ms");
        }
    }
    Ok(())
}

#[test]
fn delay_follows_the_spacing_that_a_full_budget_leaves() -> Result {
    let mut sim = start_with(game(), |settings| settings.world.byte_budget = 3_000)?;
    let client = sim.join(HOME)?;
    let movers = (0..400)
        .map(|_| sim.spawn(mover(1.0).always_relevant(true)))
        .collect::<Result<Vec<_>>>()?;
    sim.run(secs(20));
    let behind = sim
        .truth(movers[0])
        .distance(sim.seen(client, movers[0]).unwrap());
    assert!(behind > 0.2, "it is drawn {behind} s behind");
    Ok(())
}

/// The first fault that the check finds on a client with these settings, while `act` moves an entity at 100 m.
fn first_fault(
    change: fn(&mut ClientSettings),
    act: fn(&mut Sim, Entity) -> Result,
) -> Result<String> {
    let mut sim = Sim::builder(game()).seed(3).check_picture().start()?;
    let settings = settings(|settings| change(&mut settings.client));
    sim.join_with(HOME, sim.client_builder().settings(settings))?;
    let entity = sim.spawn(in_tier(mover(5.0), Tier::Far))?;
    sim.run(secs(4));
    act(&mut sim, entity)?;
    Ok(sim
        .run_for(secs(4))
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default())
}

#[test]
fn picture_check_names_the_seed_client_entity_time_and_size() -> Result {
    // With no delay a proxy is always a guess, and with next to no smoothing each wrong one pops.
    let careless = |client: &mut ClientSettings| {
        client.interpolation_gaps = 0.0;
        client.max_extrapolation = 0.0;
    };
    let fault = first_fault(careless, |_, _| Ok(()))?;
    for part in [
        "seed 3",
        "on client 0 at ",
        " s, entity ",
        "jumped ",
        " m in ",
    ] {
        assert_says(&fault, part);
    }
    Ok(())
}

#[test]
fn picture_check_allows_teleports_turns_and_despawns() -> Result {
    let fault = first_fault(
        |_| (),
        |sim, entity| {
            sim.world()?.entity_mut(entity)?.teleport(at(18.0, 5.0));
            sim.run(secs(4));
            sim.world()?
                .entity_mut(entity)?
                .set(flying([-5.0, 0.0, 0.0]))?;
            sim.run(secs(7));
            sim.world()?.despawn(entity)
        },
    )?;
    assert_eq!(fault, "");
    Ok(())
}

#[test]
fn picture_holds_through_travel_an_outage_a_resume_and_playing_on_alone() -> Result {
    let settings = settings(|settings| {
        settings.limits.silence = 1.0;
        settings.client.reconnect_for = 20.0;
    });
    let mut sim = Sim::builder(with_levels(game()))
        .settings(settings)
        .check_picture()
        .start()?;
    let client = sim.join(HOME.loss(0.02))?;
    sim.render(client, || secs(0.008));
    sim.drive(client, |_| walking(5, 0));
    let troubles: [fn(&mut Sim, SimClient) -> Result; 4] = [
        |sim, _| sim.world()?.travel("caves"),
        |sim, client| outage(sim, client, 0.5),
        |sim, client| outage(sim, client, 3.0),
        |sim, client| {
            sim.client(client).disconnect();
            Ok(())
        },
    ];
    for trouble in troubles {
        for tier in [Tier::Near, Tier::Far] {
            sim.spawn(in_tier(mover(5.0), tier))?;
        }
        sim.run(secs(4));
        trouble(&mut sim, client)?;
        sim.run_for(secs(6))?;
        let before = sim.picture().steady_steps;
        sim.run_for(secs(2))?;
        assert!(sim.picture().steady_steps >= before + 250);
    }
    assert_eq!(sim.client(client).net_mode(), NetMode::Standalone);
    Ok(())
}

fn outage(sim: &mut Sim, client: SimClient, seconds: f64) -> Result {
    sim.set_link(client, HOME.cut())?;
    sim.run(secs(seconds));
    sim.set_link(client, HOME.loss(0.02))
}
