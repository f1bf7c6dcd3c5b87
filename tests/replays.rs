//! Recording a world or a client's view, playing that, and kill-cams.

use std::{cell::RefCell, collections::BTreeMap, path::PathBuf, rc::Rc};

use crate::common::quest::{self, v1, v2};
use crate::common::squad::{Stance, Vitals};
use crate::common::{wire, *};

/// A recording under way, in a folder of its own.
pub struct Tape {
    recording: Recording,
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Tape {
    pub fn start(record: impl FnOnce(&PathBuf) -> Result<Recording>) -> Result<Self> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("match.replay");
        Ok(Self {
            recording: record(&path)?,
            path,
            _folder: folder,
        })
    }

    pub fn of_server(sim: &Sim) -> Result<Self> {
        Self::start(|path| sim.server().record(sim.server().worlds()[0].name(), path))
    }

    pub fn finish(self, sim: &mut Sim) -> Result<Vec<u8>> {
        let mut reply = self.recording.finish();
        sim.run_for(secs(0.01))?;
        reply.try_take().unwrap()?;
        Ok(std::fs::read(self.path).unwrap())
    }
}

/// A client that plays a replay by its own clock.
pub struct Viewer {
    pub client: ClientCore,
    now: Duration,
}

impl Viewer {
    pub fn of(game: Game, bytes: impl Into<Bytes>) -> Result<Self> {
        Self::with(ClientCore::builder(game), bytes)
    }

    fn with(options: ClientBuilder, bytes: impl Into<Bytes>) -> Result<Self> {
        let mut client = options.build_core([1; 32])?;
        client.play_replay(&Replay::from_bytes(bytes)?)?;
        client.update(Duration::ZERO, &())?;
        Ok(Self {
            client,
            now: Duration::ZERO,
        })
    }

    pub fn playback(&mut self) -> &mut Playback {
        self.client.playback().expect("it plays a replay")
    }

    pub fn update(&mut self, gap: Duration) -> Result {
        self.now += gap;
        self.client.update(self.now, &())
    }

    /// Plays at 60 pictures a second, and returns all that the game was told.
    pub fn play_to_the_end(&mut self) -> Result<Vec<ClientEvent>> {
        let mut events = self.client.events();
        while self.playback().position() < self.playback().replay().duration() {
            self.update(secs(1.0 / 60.0))?;
            events.extend(self.client.events());
        }
        Ok(events)
    }

    /// Jumps to a time in the world's frames.
    fn seek_to_frame(&mut self, frame: f64) -> Result {
        let position = self.playback().position().as_secs_f64() + (frame - self.frame()) / 30.0;
        self.playback().seek(secs(position));
        self.update(Duration::ZERO)
    }

    fn frame(&self) -> f64 {
        self.client.stats().replica_time
    }
}

/// Soldiers who run in circles, stop, turn their aim, are hurt, come and go.
fn parade(world: &mut World) -> Result {
    let frame = world.frame();
    let soldiers: Vec<_> = world.with::<Vitals>().map(|(data, _)| data.id()).collect();
    if soldiers.len() < 60 {
        let soldier = Blueprint::at(at(0.0, 0.0))
            .with(Vitals { hp: 100 })
            .with(Stance::default());
        world.spawn(soldier)?;
    } else if frame.is_multiple_of(20) {
        world.despawn(soldiers[0])?;
    }
    for soldier in soldiers.into_iter().skip(1) {
        let number = soldier.to_bits() % 1_000;
        let mut soldier = world.entity_mut(soldier)?;
        let angle = frame as f32 * 0.03 + number as f32;
        if !(frame / 45 + number).is_multiple_of(5) {
            soldier.translate([angle.sin() * 0.1, 0.0, angle.cos() * 0.1])?;
            soldier.update(|stance: &mut Stance| stance.yaw = angle.sin())?;
        }
        if (frame + number).is_multiple_of(50) {
            soldier.update(|vitals: &mut Vitals| vitals.hp += 1)?;
        }
    }
    Ok(())
}

struct Parade;

impl Mode for Parade {
    fn on_frame(&mut self, world: &mut World) -> Result {
        parade(world)
    }
}

fn parade_game() -> Game {
    squad::game().mode(|| Parade)
}

/// What is drawn of each soldier: where, its aim and its health.
type Sight = BTreeMap<Entity, (Pose, f32, u32)>;

fn sight(world: &World) -> Sight {
    let soldier = |(data, vitals): (&EntityData, Vitals)| {
        (
            data.id(),
            (
                data.drawn_pose(),
                data.drawn::<Stance>().unwrap().yaw,
                vitals.hp,
            ),
        )
    };
    world.with::<Vitals>().map(soldier).collect()
}

/// Notes a client's pictures, each with its time in frames.
fn watch(sim: &mut Sim, client: SimClient) -> Log<(f64, Sight)> {
    let pictures: Log<_> = Rc::new(RefCell::default());
    let log = pictures.clone();
    sim.render(client, || secs(0.017));
    sim.drive_updates(client, move |client| {
        client.update(&())?;
        log.borrow_mut()
            .push((client.stats().replica_time, sight(client.world())));
        Ok(())
    });
    pictures
}

/// Returns how many soldiers differ in their aim.
#[track_caller]
fn assert_alike(live: &Sight, replayed: &Sight, frame: f64) -> usize {
    assert!(live.keys().eq(replayed.keys()), "frame {frame}");
    let mut other_aims = 0;
    for (live, replayed) in live.values().zip(replayed.values()) {
        let is_alike = live.0.distance(replayed.0) < 0.03 && live.2 == replayed.2;
        assert!(is_alike, "frame {frame}: {live:?} and {replayed:?}");
        other_aims += usize::from((live.1 - replayed.1).abs() > 0.02);
    }
    other_aims
}

#[test]
fn replay_shows_what_a_live_spectator_saw_also_after_a_seek() -> Result {
    let mut sim = start(parade_game())?;
    let spectator = sim.join_with(HOME, sim.client_builder().spectator())?;
    sim.run(secs(3));
    let (tape, received) = (
        Tape::of_server(&sim)?,
        sim.client(spectator).stats().received_bytes,
    );
    sim.run(secs(0.5));
    let pictures = watch(&mut sim, spectator);
    sim.run(secs(60));
    let pictures = pictures.take();
    let traffic = sim.client(spectator).stats().received_bytes - received;
    let bytes = tape.finish(&mut sim)?;
    // It is long enough for several chapters.
    assert!(
        bytes.len() > 250_000 && bytes.len() as u64 <= traffic * 3 / 2,
        "{} of {traffic}",
        bytes.len()
    );

    let mut viewer = Viewer::of(squad::game(), bytes)?;
    let (mut other_aims, mut despawns) = (0, 0);
    for (frame, live) in &pictures {
        viewer.update(secs((frame - viewer.frame()) / 30.0))?;
        let events = viewer.client.events();
        despawns += events
            .iter()
            .filter(|it| matches!(it, ClientEvent::Despawned(_)))
            .count();
        other_aims += assert_alike(live, &sight(viewer.client.world()), *frame);
    }
    // Nothing comes and goes where one chapter follows another.
    assert!((89..=91).contains(&despawns), "{despawns}");

    for step in 0..150 {
        let (frame, live) = &pictures[step * 1_013 % pictures.len()];
        viewer.seek_to_frame(*frame)?;
        other_aims += assert_alike(live, &sight(viewer.client.world()), *frame);
    }
    // A field whose rest ends just after a chapter begins sets off up to two rounds early.
    assert!(other_aims < 60 * pictures.len() / 1_000, "{other_aims}");
    assert!(
        !viewer
            .client
            .events()
            .iter()
            .any(|it| matches!(it, ClientEvent::LoadLevel { .. }))
    );
    Ok(())
}

#[test]
fn client_records_what_it_draws_on_a_bad_link() -> Result {
    let mut sim = start(parade_game())?;
    let client = sim.join(POOR)?;
    sim.run(secs(3));
    let tape = Tape::start(|path| sim.client(client).record(path))?;
    sim.run(secs(0.5));
    let pictures = watch(&mut sim, client);
    sim.run(secs(10));
    let (pictures, body) = (pictures.take(), sim.body(client));
    sim.run(secs(0.5));
    let mut viewer = Viewer::of(squad::game(), tape.finish(&mut sim)?)?;

    let mut distances = Vec::new();
    for (frame, live) in &pictures {
        viewer.update(secs((frame - viewer.frame()) / 30.0))?;
        let replayed = sight(viewer.client.world());
        // What changes within a frame shows at its boundary.
        assert!(replayed.len().abs_diff(live.len()) <= 3);
        distances.extend(
            live.iter()
                .filter_map(|(id, live)| Some(live.0.distance(replayed.get(id)?.0))),
        );
    }
    distances.sort_by(f32::total_cmp);
    assert!(
        distances[distances.len() * 99 / 100] < 0.03,
        "{}",
        distances[distances.len() * 99 / 100]
    );
    let world = viewer.client.world();
    assert_eq!(
        world
            .soul(world.local_player().unwrap())
            .unwrap()
            .spectated_body(),
        Some(body)
    );
    Ok(())
}

#[test]
fn clients_own_recording_has_its_private_fields_and_events_in_every_net_mode() -> Result {
    for url in [None, Some("lobby"), Some("lobby?listen")] {
        let mut sim = resuming(with_levels(game())).start()?;
        let client = sim.add_client(HOME, sim.client_builder())?;
        let tape = Tape::start(|path| sim.client(client).record(path))?;
        let server = sim.server().url();
        sim.client(client).open_level(url.unwrap_or(&server))?;
        sim.run(secs(3));
        let (player, body) = (sim.player(client), sim.body(client));
        let on_authority = |sim: &mut Sim, act: &dyn Fn(&mut World) -> Result| match url {
            None => act(&mut *sim.world()?),
            Some(_) => act(sim.client(client).world_mut()),
        };
        on_authority(&mut sim, &|world| {
            world.entity_mut(body)?.set(Health { hp: 5, ammo: 7 })?;
            world.spawn(Blueprint::at(at(0.0, 1.0)).child_of(body))?;
            world.send(player, chat(1))
        })?;
        sim.hold(client, walking(5, 0), secs(1));
        sim.run(secs(1));
        if url.is_none() {
            sim.set_link(client, HOME.cut())?;
            sim.run(secs(15));
            sim.set_link(client, HOME)?;
            sim.run(secs(5));
        }
        on_authority(&mut sim, &|world| world.travel("caves"))?;
        sim.run(secs(4));

        let mut viewer = Viewer::of(with_levels(game()), tape.finish(&mut sim)?)?;
        assert_eq!(
            received::<Chat>(&viewer.play_to_the_end()?),
            [chat(1)],
            "{url:?}"
        );
        assert_eq!(levels(viewer.client.world()), ["caves"]);
        let arrival = if url.is_none() { 4.2 } else { 4.8 };
        viewer.playback().seek(secs(arrival - 0.5));
        viewer.update(Duration::ZERO)?;
        let world = viewer.client.world();
        assert_eq!(
            world.entity(body).unwrap().get(),
            Some(Health { hp: 5, ammo: 7 })
        );
        let carried = world.children(body).next().unwrap().pose();
        assert!(carried.distance(at(5.0, 1.0)) < 0.5, "{url:?}: {carried:?}");
    }
    Ok(())
}

/// Eight seconds: two in `lobby`, two with `annex` beside it, and four in `caves`. There is a chat in
/// each half second.
pub fn journey() -> Result<Vec<u8>> {
    let game = scripted(|world| {
        let frame = world.frame();
        match frame {
            5 => drop(world.spawn(Blueprint::at(at(0.0, 0.0)).with(flying([1.0, 0.0, 0.0])))?),
            60 => world.load_additive("annex")?,
            90 => world
                .entity_mut(door("annex"))?
                .set(Health { hp: 3, ammo: 9 })?,
            120 => world.travel("caves")?,
            _ => {}
        }
        if frame % 15 == 7 {
            world.send(To::All, chat(frame as u32 / 15))?;
        }
        Ok(())
    });
    let mut sim = start(with_levels(game))?;
    let tape = Tape::of_server(&sim)?;
    sim.run(secs(8));
    tape.finish(&mut sim)
}

#[test]
fn replay_follows_levels_and_tells_each_event_once_at_any_speed() -> Result {
    let bytes = journey()?;
    for speed in [0.5, 1.0, 64.0] {
        let mut viewer = Viewer::of(with_levels(game()), bytes.clone())?;
        viewer.playback().set_speed(speed)?;
        let events = viewer.play_to_the_end()?;
        assert_eq!(received::<Chat>(&events), Vec::from_iter((0..16).map(chat)));
        let loads = events.iter().filter_map(|event| match event {
            ClientEvent::LoadLevel { name, .. } => Some(name.as_str()),
            _ => None,
        });
        assert_eq!(Vec::from_iter(loads), ["lobby", "annex", "caves"]);
        assert!((viewer.now.as_secs_f64() * speed - 8.0).abs() < 0.1 + speed / 20.0);
    }
    Ok(())
}

#[test]
fn replay_pauses_seeks_back_and_takes_nothing_from_the_game() -> Result {
    let mut viewer = Viewer::of(with_levels(game()), journey()?)?;
    viewer.play_to_the_end()?;
    viewer.playback().seek(secs(3.5));
    viewer.playback().set_speed(0.0)?;
    for _ in 0..3 {
        viewer.update(secs(1))?;
        let world = viewer.client.world();
        assert_eq!(levels(world), ["lobby", "annex"]);
        assert_eq!(
            world.entity(door("annex")).unwrap().get(),
            Some(Health { hp: 3, ammo: 0 })
        );
        let flown = world
            .with::<Flight>()
            .next()
            .unwrap()
            .0
            .drawn_pose()
            .position()[0];
        assert!(
            (flown - 3.37).abs() < 0.05 && world.frame() == 106,
            "{flown}"
        );
        assert!((world.clock().as_secs_f64() - 3.53).abs() < 0.01);
    }
    assert_eq!(received::<Chat>(&viewer.client.events()), []);
    viewer.playback().seek(secs(1));
    viewer.update(Duration::ZERO)?;
    assert_eq!(
        (levels(viewer.client.world()), viewer.client.world().len()),
        (vec!["lobby"], 2)
    );

    assert_says(
        viewer.playback().set_speed(f64::NAN).unwrap_err(),
        "from 0 to 64",
    );
    assert_says(viewer.client.send(chat(1)).unwrap_err(), "plays a replay");
    assert_says(
        viewer.client.request_body("", at(0.0, 0.0)).unwrap_err(),
        "plays a replay",
    );
    viewer.client.disconnect();
    viewer.update(secs(0.1))?;
    assert!(viewer.client.playback().is_none() && viewer.client.world().is_empty());
    Ok(())
}

#[test]
fn replay_waits_for_a_slow_load_and_ends_at_a_level_that_is_missing() -> Result {
    let mut viewer = Viewer::with(
        ClientCore::builder(with_levels(game())).manual_loading(),
        journey()?,
    )?;
    viewer.update(secs(5))?;
    assert!(!viewer.client.is_ready() && viewer.playback().position().is_zero());
    for event in viewer.client.events() {
        if let ClientEvent::LoadLevel { load, .. } = event {
            viewer.client.finish_load(load)?;
        }
    }
    viewer.update(secs(0.1))?;
    assert!(viewer.client.world().entity(door("lobby")).is_some());

    let mut viewer = Viewer::of(game().level(Level::named("lobby")), journey()?)?;
    viewer.update(secs(3))?;
    let reason = ending(viewer.client.events()).unwrap();
    assert_eq!(reason.cause(), Cause::Level);
    assert_says(reason, "annex");
    Ok(())
}

#[test]
fn replay_plays_in_other_versions_of_its_game() -> Result {
    let mut sim = start(quest::strict(2))?;
    let tape = Tape::of_server(&sim)?;
    let client = sim.join(HOME)?;
    sim.hold(
        client,
        v2::Move {
            x: 1,
            z: 1,
            dance: false,
        },
        secs(1),
    );
    sim.settle(secs(3))?;
    let body = sim.body(client);
    let steps = sim
        .world()?
        .entity(body)
        .unwrap()
        .get::<v2::Stamina>()
        .unwrap()
        .steps;
    let bytes = tape.finish(&mut sim)?;

    let mut viewer = Viewer::of(quest::strict(1), bytes.clone())?;
    viewer.play_to_the_end()?;
    assert_eq!(
        viewer.client.world().entity(body).unwrap().get(),
        Some(v1::Stamina { steps })
    );
    let retyped = quest::schema_of(&quest::edited("uint32 steps", "float steps"));
    let refusal = |game| Viewer::of(game, bytes.clone()).err().unwrap();
    assert_says(
        refusal(Game::new("quest", "4", retyped)),
        "`quest.Stamina.steps` changes its type",
    );
    assert_says(refusal(game()), "of the game \"quest\"");
    Ok(())
}

fn diary(word: &str) -> Diary {
    Diary {
        shown: format!("{word}-shown"),
        owners: format!("{word}-owners"),
        servers: format!("{word}-servers"),
        ..Diary::default()
    }
}

fn wait_for_clip(sim: &mut Sim, client: SimClient) -> Result<Bytes> {
    let mut clip = None;
    sim.run_until(secs(10), |sim| {
        for event in sim.client(client).events() {
            if let ClientEvent::Transfer(TransferEvent::Received { name, data, .. }) = event {
                assert_eq!(name, "kill-cam");
                clip = Some(data);
            }
        }
        clip.is_some()
    })?;
    Ok(clip.unwrap())
}

/// Whether a replay's bytes hold a text, at any bit offset.
fn holds(bytes: &[u8], text: &str) -> bool {
    wire::count(&[Payload::message(bytes.to_vec())], text) > 0
}

#[test]
fn kill_cam_is_from_the_killers_place_with_only_what_the_victim_may_see() -> Result {
    let mut sim = start(game())?;
    let (killer, victim) = (sim.join(HOME)?, sim.join(POOR)?);
    let ([their_body, own_body], [them, player]) = (
        [killer, victim].map(|it| sim.body(it)),
        [killer, victim].map(|it| sim.player(it)),
    );
    let mut world = sim.world()?;
    assert_says(
        world
            .send_replay(player, "kill-cam", their_body, secs(3))
            .unwrap_err(),
        "keep_history",
    );
    world.keep_history(secs(5))?;
    world.entity_mut(their_body)?.teleport(at(1_000.0, 0.0));
    world.entity_mut(their_body)?.set(diary("killer"))?;
    world.entity_mut(own_body)?.set(diary("victim"))?;
    world.set_groups(them, &[1])?;
    let near = |word| Blueprint::at(at(1_002.0, 0.0)).with(diary(word));
    let tree = world.spawn(near("tree"))?;
    let trap = world.spawn(
        near("trap")
            .interest(Whom::Everyone, Interest::hidden())
            .interest(Whom::Group(1), Interest::forced()),
    )?;
    world.spawn(near("ghost").interest(player, Interest::hidden()))?;
    world.spawn(Blueprint::at(at(1.0, 0.0)).with(diary("home")))?;
    drop(world);
    let tape = Tape::of_server(&sim)?;
    sim.run(secs(6));
    sim.world()?.entity_mut(tree)?.set(diary("oak"))?;
    sim.run(secs(4));
    sim.hold(killer, walking(5, 0), secs(1));
    let say = |text: &str| Chat {
        text: text.into(),
        ..Chat::default()
    };
    let mut world = sim.world()?;
    world.send(them, say("whisper"))?;
    world.send(To::Viewers(trap), say("click"))?;
    world.send(To::Viewers(their_body), say("bang"))?;
    drop(world);
    sim.run(secs(1));
    sim.world()?
        .send_replay(player, "kill-cam", their_body, secs(3))?;
    let clip = wait_for_clip(&mut sim, victim)?;

    let whole = tape.finish(&mut sim)?;
    for (text, in_clip, in_recording) in [
        ("killer-shown", true, true),
        ("oak-shown", true, true),
        ("bang", true, true),
        ("victim-owners", true, false),
        ("home-shown", false, true),
        ("tree-shown", false, true),
        ("ghost-shown", false, true),
        ("killer-owners", false, false),
        ("victim-servers", false, false),
        ("trap-shown", false, false),
        ("whisper", false, false),
        ("click", false, false),
    ] {
        assert_eq!(
            [holds(&clip, text), holds(&whole, text)],
            [in_clip, in_recording],
            "{text}"
        );
    }

    // A second client shows it, while the first plays on.
    let mut viewer = Viewer::of(game(), clip)?;
    assert!((viewer.playback().replay().duration().as_secs_f64() - 3.0).abs() < 0.1);
    let place = |viewer: &Viewer| {
        viewer
            .client
            .world()
            .entity(their_body)
            .unwrap()
            .drawn_pose()
    };
    assert!(place(&viewer).distance(at(1_000.0, 0.0)) < 0.1);
    assert_eq!(received::<Chat>(&viewer.play_to_the_end()?), [say("bang")]);
    assert!(place(&viewer).distance(at(1_005.0, 0.0)) < 0.5);
    assert_eq!(
        viewer.client.world().soul(player).unwrap().spectated_body(),
        Some(their_body)
    );
    assert!(sim.client(victim).is_playing());
    Ok(())
}

#[test]
fn host_and_guest_get_kill_cams_that_begin_no_sooner_than_the_level() -> Result {
    let mut sim = start(with_levels(game()))?;
    let (host, guest) = host_and_guest(&mut sim, POOR)?;
    sim.client(host).world_mut().keep_history(secs(30))?;
    sim.run(secs(2));
    sim.client(host).world_mut().travel("caves")?;
    sim.run(secs(6));
    for client in [host, guest] {
        let (player, eye) = (sim.player(client), sim.body(host));
        sim.client(host)
            .world_mut()
            .send_replay(player, "kill-cam", eye, secs(30))?;
        let mut viewer = Viewer::of(with_levels(game()), wait_for_clip(&mut sim, client)?)?;
        assert_eq!(levels(viewer.client.world()), ["caves"]);
        viewer.play_to_the_end()?;
        assert_eq!(viewer.client.world().len(), 3);
    }
    let alone = sim.add_client(HOME, sim.client_builder())?;
    assert_says(
        sim.client(alone)
            .world_mut()
            .keep_history(secs(1))
            .unwrap_err(),
        "only a server's",
    );
    Ok(())
}

#[test]
fn kill_cam_ends_with_the_kill_at_any_distance_and_begins_with_its_eye() -> Result {
    let mut sim = start(game())?;
    let client = sim.join(HOME)?;
    let player = sim.player(client);
    sim.world()?.keep_history(secs(5))?;
    let runner = Blueprint::at(at(1_000.0, 100.0))
        .with(flying([5.0, 0.0, 0.0]))
        .update_frequency(5.0);
    let (runner, tree) = (sim.spawn(runner)?, sim.spawn(at(0.0, 1.0))?);
    let tape = Tape::of_server(&sim)?;
    sim.run(secs(3));
    let rocket = sim.spawn(at(1_000.0, 0.0))?;
    sim.run(secs(1));
    let mut world = sim.world()?;
    world.entity_mut(runner)?.set(Health { hp: 1, ammo: 0 })?;
    world.send(To::Viewers(runner), chat(1))?;
    world.send_replay(player, "kill-cam", rocket, secs(3))?;
    drop(world);
    sim.next_frame();
    let (place, whole) = (sim.truth(runner), tape.finish(&mut sim)?);

    let mut viewer = Viewer::of(game(), wait_for_clip(&mut sim, client)?)?;
    assert!(
        viewer.playback().replay().duration() < secs(1.1)
            && viewer.client.world().entity(tree).is_none()
    );
    assert_eq!(received::<Chat>(&viewer.play_to_the_end()?), [chat(1)]);
    let data = viewer.client.world().entity(runner).unwrap();
    assert!(data.has::<Health>() && data.drawn_pose().distance(place) < 0.02);
    assert_eq!(
        received::<Chat>(&Viewer::of(game(), whole)?.play_to_the_end()?),
        [chat(1)]
    );
    Ok(())
}

#[test]
fn kill_cam_goes_by_the_players_present_groups() -> Result {
    let mut sim = start(squad::game())?;
    let (mate, client) = (sim.join(HOME)?, sim.join(HOME)?);
    let (body, mate, player) = (sim.body(mate), sim.player(mate), sim.player(client));
    sim.world()?.keep_history(secs(5))?;
    sim.world()?.set_groups(mate, &[1])?;
    sim.world()?.entity_mut(body)?.set(squad::Gear {
        ammo: 7,
        ..Default::default()
    })?;
    for (group, ammo) in [(1, 7), (2, 0)] {
        sim.run(secs(4));
        sim.world()?.set_groups(player, &[group])?;
        sim.world()?
            .send_replay(player, "kill-cam", body, secs(3))?;
        let viewer = Viewer::of(squad::game(), wait_for_clip(&mut sim, client)?)?;
        let gear: squad::Gear = viewer.client.world().entity(body).unwrap().get().unwrap();
        assert_eq!(gear.ammo, ammo);
    }
    Ok(())
}

#[test]
fn view_has_writes_between_updates_short_teleports_and_the_last_word_of_a_level() -> Result {
    let mut sim = start(with_levels(game()))?;
    let (remote, alone) = (sim.join(HOME)?, sim.add_client(HOME, sim.client_builder())?);
    sim.client(alone).open_level("lobby")?;
    sim.render(alone, || secs(0.011));
    let tapes = [
        Tape::start(|path| sim.client(remote).record(path))?,
        Tape::start(|path| sim.client(alone).record(path))?,
    ];
    sim.run(secs(1));
    sim.world()?.send(To::All, chat(1))?;
    sim.world()?.travel("caves")?;
    sim.run(secs(3));
    let sign = sim.spawn(Blueprint::at(at(2.0, 0.0)).replicates_movement(false))?;
    sim.run(secs(1));
    sim.world()?.entity_mut(sign)?.teleport(at(3.0, 0.0));
    sim.client(alone)
        .world_mut()
        .entity_mut(door("lobby"))?
        .teleport(at(100.0, 0.0));
    sim.run(secs(1));
    // Another player's session is not this recording's.
    let url = sim.server().url();
    sim.client(remote).connect_to_server(&url)?;
    sim.run(secs(3));

    for (tape, (entity, x, chats)) in tapes
        .into_iter()
        .zip([(sign, 3.0, 1), (door("lobby"), 100.0, 0)])
    {
        let mut viewer = Viewer::of(with_levels(game()), tape.finish(&mut sim)?)?;
        assert_eq!(received::<Chat>(&viewer.play_to_the_end()?).len(), chats);
        assert_eq!(
            viewer.client.world().entity(entity).unwrap().drawn_pose(),
            at(x, 0.0)
        );
        assert_eq!(viewer.playback().replay().duration() < secs(7), chats == 1);
    }
    Ok(())
}

#[test]
fn recording_has_its_first_event_and_fails_if_it_has_no_frame() -> Result {
    let mut sim = start(game())?;
    assert_says(
        Tape::of_server(&sim)?.finish(&mut sim).unwrap_err(),
        "before its first frame",
    );
    let tape = Tape::of_server(&sim)?;
    sim.world()?.send(To::All, chat(1))?;
    sim.run(secs(1));
    let events = Viewer::of(game(), tape.finish(&mut sim)?)?.play_to_the_end()?;
    assert_eq!(received::<Chat>(&events), [chat(1)]);
    Ok(())
}
