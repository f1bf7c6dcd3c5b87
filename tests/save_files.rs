//! A save's bytes, its file, and `serve --save`.

use std::{fs, path::Path};

use rand::{RngExt, SeedableRng};

use crate::cli::{Running, assert_fails, report};
use crate::common::*;
use crate::saves::{restore, save};

const SWORD: Uuid = Uuid::from_u128(1);

struct Scribe;

impl Mode for Scribe {
    fn on_save(&mut self, _: &World) -> Result<Bytes> {
        Ok("round 3".into())
    }
}

fn golden_game() -> Game {
    with_levels(game())
        .prefab(SWORD, Blueprint::new().with(Health { hp: 9, ammo: 0 }))
        .mode(|| Scribe)
}

/// A world that uses every field of the format.
fn record() -> Result<Save> {
    let admit = |_| async { Ok(Some("ada".into())) };
    let mut sim = Sim::builder(golden_game())
        .server(|server| server.admission(admit))
        .start()?;
    let ada = sim.join(HOME)?;
    sim.world()?.load_additive("caves")?;
    sim.run(secs(2));
    let (player, body) = (sim.player(ada), sim.body(ada));
    let mut world = sim.world()?;
    world.despawn(door("caves"))?;
    world
        .entity_mut(body)?
        .teleport(at(3.0, 4.0).with_yaw(1.0)?);
    world.set_groups(player, &[4])?;
    world.set_viewpoint(player, Some([900.0, 0.0, 0.0]))?;
    world.add_bot("")?;
    let diary = Diary {
        servers: "secret".into(),
        ..Diary::default()
    };
    let sword = Blueprint::at(at(0.0, 1.0))
        .prefab(SWORD)
        .child_of(body)
        .owned_by(player);
    world.spawn(
        sword
            .with(diary)
            .with(Friend { other: Some(body) })
            .update_frequency(5.0)
            .outlasts_owner(true),
    )?;
    let hidden = Blueprint::at(at(900.0, 1.0)).interest(Whom::Everyone, Interest::hidden());
    world.spawn(
        hidden
            .clone()
            .interest(player, Interest::forced().tier(Tier::Mid).priority(2.0)),
    )?;
    world.spawn(hidden.clone().interest(Whom::Group(4), Interest::forced()))?;
    world.spawn(hidden)?;
    world.spawn(at(900.0, 2.0))?;
    drop(world);
    sim.run(secs(1));
    save(&mut sim)
}

fn golden() -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/save-1.bin");
    fs::read(&path).unwrap_or_else(|_| {
        fs::write(&path, record().unwrap().to_bytes()).unwrap();
        panic!("save-1.bin was missing, and has been recorded");
    })
}

#[test]
fn save_of_version_1_opens_whole() -> Result {
    let save = Save::from_bytes(golden())?;
    assert_eq!(
        (save.mode_state(), save.game_version()),
        (&b"round 3"[..], "1")
    );
    let mut sim = restore(golden_game(), "lobby", &save)?;
    assert!(save.frame() > 90 && sim.world()?.frame() == save.frame());
    let ada = sim.join_with(HOME, sim.client_builder().credential("ada"))?;
    sim.settle(secs(3))?;
    let (player, body) = (sim.player(ada), sim.body(ada));
    // From her viewpoint she sees all but one of the four things there.
    let seen = sim
        .client(ada)
        .world()
        .entities()
        .filter(|it| it.pose().position()[0] > 800.0);
    assert_eq!(seen.count(), 3);

    let mut world = sim.world()?;
    assert_eq!((levels(&world), world.len()), (vec!["lobby", "caves"], 8));
    assert!(world.entity(door("caves")).is_none());
    assert!(
        world
            .souls()
            .any(|soul| soul.owner().is_bot() && soul.body().is_some())
    );
    assert!(
        world
            .entity(body)
            .unwrap()
            .pose()
            .angle(at(0.0, 0.0).with_yaw(1.0)?)
            < 1e-3
    );
    assert_eq!(
        world.entity(body).unwrap().pose().position(),
        [3.0, 0.0, 4.0]
    );
    let sword = world.children(body).next().unwrap();
    assert_eq!(
        (sword.owner(), sword.local_pose(), sword.update_frequency()),
        (player, at(0.0, 1.0), Some(5.0))
    );
    assert_eq!(
        (world.prefab_of(sword.id()), sword.get()),
        (Some(SWORD), Some(Friend { other: Some(body) }))
    );
    assert_eq!(sword.get::<Diary>().unwrap().servers, "secret");
    world.despawn(body)?;
    assert_eq!(world.len(), 7);
    Ok(())
}

#[test]
fn damaged_short_or_newer_save_is_a_clear_error() {
    let whole = golden();
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x10;
        let says = match at {
            0..8 => ["not a save"; 2],
            8..12 => ["and this build reads version 1", "cut short"],
            _ => ["damaged or cut short"; 2],
        };
        assert_says(Save::from_bytes(damaged).unwrap_err(), says[0]);
        assert_says(Save::from_bytes(whole[..at].to_vec()).unwrap_err(), says[1]);
    }
}

/// The golden save, edited, with a checksum that fits.
fn resealed(edit: impl FnOnce(&mut [u8])) -> Result<Save> {
    let mut bytes = golden();
    bytes.truncate(bytes.len() - 8);
    edit(&mut bytes);
    bytes.extend(xxhash_rust::xxh3::xxh3_64(&bytes).to_le_bytes());
    Save::from_bytes(bytes)
}

#[test]
fn forged_save_is_refused_or_plays() -> Result {
    let mut dice = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    let mut played = 0;
    for _ in 0..300 {
        // The players and the entities come last.
        let forged =
            resealed(|bytes| bytes[bytes.len() - dice.random_range(1..500)] = dice.random());
        if let Ok(mut sim) = forged.and_then(|save| restore(golden_game(), "lobby", &save)) {
            // Her body may be one that she cannot see by now, so she need not come to play.
            let ada = sim.dial(Link::default(), sim.client_builder().credential("ada"))?;
            sim.run_until(secs(5), |sim| sim.client(ada).is_ready())?;
            played += 1;
        }
    }
    assert!((30..270).contains(&played), "{played}");
    Ok(())
}

#[test]
fn world_that_has_run_for_a_year_plays_as_a_new_one() -> Result {
    // The frame is the header's first field, after the preamble, the length and the field's key.
    let at_frame =
        |frame: u64| resealed(|bytes| bytes[15..23].copy_from_slice(&frame.to_le_bytes()));
    let save = at_frame(1_000_000_000)?;
    assert_eq!(save.frame(), 1_000_000_000);
    let mut sim = restore(golden_game(), "lobby", &save)?;
    let client = sim.join(POOR)?;
    sim.run(secs(2));
    sim.hold(client, walking(5, 0), secs(2));
    sim.settle(secs(5))?;
    let body = sim.body(client);
    assert!(sim.truth(body).position()[0] > 9.0);
    assert!(sim.client(client).world().clock() > secs(33e6));
    assert_says(
        restore(golden_game(), "lobby", &at_frame(u64::MAX)?).unwrap_err(),
        "past the last",
    );
    Ok(())
}

#[test]
fn server_that_is_killed_at_any_moment_has_its_last_whole_save() -> Result {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("world.save");
    let serve = format!(
        "serve --bind 127.0.0.1:0 --entities 3000 --save {}",
        path.display()
    );
    let mut dice = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    let mut last_frame = None;
    for _ in 0..10 {
        let server = Running::start(&format!("{serve} --save-every 0"));
        assert_eq!(server.first_line["restored_frame"].as_u64(), last_frame);
        // To read it at any moment is to see what a death at that moment would leave.
        let wanted = Save::from_file(&path)?.frame() + dice.random_range(1..5);
        while Save::from_file(&path)?.frame() < wanted {}
        drop(server);
        last_frame = Some(Save::from_file(&path)?.frame());
    }
    assert!(fs::read_dir(folder.path()).unwrap().count() <= 2);

    // It plays on, and saves at the end.
    let mut server = Running::start(&format!("{serve} --wait-for 2 --seconds 0.5"));
    report(&format!("bots {} --clients 2 --seconds 0.2", server.url()));
    assert!(server.child.wait().unwrap().success());
    assert!(Save::from_file(&path)?.frame() > last_frame.unwrap() + 10);
    Ok(())
}

#[test]
fn server_leaves_a_file_that_it_cannot_restore_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("world.save");
    let serve = |path: &Path| {
        format!(
            "serve --bind 127.0.0.1:0 --seconds 0 --save {}",
            path.display()
        )
    };
    for (bytes, says) in [
        (golden(), "no level \"lobby\""),
        (golden()[..99].into(), "cut short"),
        (Vec::new(), "not a save"),
    ] {
        fs::write(&path, &bytes).unwrap();
        assert_fails(&serve(&path), 2, says);
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
    assert_fails(
        &serve(&folder.path().join("missing/world.save")),
        2,
        "cannot write it",
    );
    #[cfg(unix)]
    assert_fails(&serve(Path::new("/dev/zero")), 2, "not a save");
}
