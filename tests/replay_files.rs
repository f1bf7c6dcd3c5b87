//! A replay's bytes, and the commands that write and show one.

use std::{fs, path::Path};

use crate::cli::{Running, assert_fails, report, with_file};
use crate::common::*;
use crate::replays::{Viewer, journey};

fn golden() -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/replay-1.bin");
    fs::read(&path).unwrap_or_else(|_| {
        fs::write(&path, journey().unwrap()).unwrap();
        panic!("replay-1.bin was missing, and has been recorded");
    })
}

#[test]
fn replay_of_version_1_plays_whole() -> Result {
    let mut viewer = Viewer::of(with_levels(game()), golden())?;
    assert_eq!(
        received::<Chat>(&viewer.play_to_the_end()?),
        Vec::from_iter((0..16).map(chat))
    );
    assert_eq!(levels(viewer.client.world()), ["caves"]);
    viewer.playback().seek(secs(3.5));
    viewer.update(Duration::ZERO)?;
    let world = viewer.client.world();
    assert_eq!(
        world.entity(door("annex")).unwrap().get(),
        Some(Health { hp: 3, ammo: 0 })
    );
    assert!(
        world
            .with::<Flight>()
            .next()
            .unwrap()
            .0
            .pose()
            .distance(at(3.37, 0.0))
            < 0.05
    );
    Ok(())
}

#[test]
fn replay_that_was_cut_short_plays_up_to_the_cut() -> Result {
    let (whole, mut longest) = (golden(), None);
    for length in (8..whole.len()).step_by(37) {
        let Ok(mut viewer) = Viewer::of(with_levels(game()), whole[..length].to_vec()) else {
            assert_says(
                Replay::from_bytes(whole[..length].to_vec()).unwrap_err(),
                "before its first frame",
            );
            assert_eq!(longest, None);
            continue;
        };
        let duration = viewer.playback().replay().duration();
        assert!(Some(duration) >= longest.replace(duration));
        viewer.playback().set_speed(16.0)?;
        let chats = received::<Chat>(&viewer.play_to_the_end()?);
        assert!((chats.len() as f64 - 2.0 * duration.as_secs_f64()).abs() < 1.0);
    }
    assert!(longest > Some(secs(7)));
    assert!(Replay::from_bytes([whole, vec![0; 4_096]].concat())?.duration() > secs(7.9));
    Ok(())
}

#[test]
fn damaged_or_newer_replay_is_a_clear_error() {
    let whole = golden();
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x10;
        let says = match at {
            0..8 => "not a replay",
            8..12 => "and this build reads version 1",
            _ => "is damaged",
        };
        assert_says(Replay::from_bytes(damaged).unwrap_err(), says);
    }
}

#[test]
fn server_records_and_the_command_shows_that() {
    with_file("", |path| {
        let mut server = Running::start(&format!(
            "serve --bind 127.0.0.1:0 --wait-for 2 --seconds 0.5 --record {path}"
        ));
        report(&format!("bots {} --clients 2 --seconds 0.2", server.url()));
        assert!(server.child.wait().unwrap().success());
        let shown = report(&format!(
            "replay {path} --inspector 127.0.0.1:0 --seconds 0.2"
        ));
        assert!(shown["seconds"].as_f64().unwrap() > 0.4);
    });
    assert_fails("replay README.md", 2, "README.md: this is not a replay");
    assert_fails(
        "serve --bind 127.0.0.1:0 --record missing/match.replay",
        2,
        "cannot write it",
    );
    #[cfg(target_os = "linux")]
    assert_fails(
        "serve --bind 127.0.0.1:0 --seconds 0.5 --record /dev/full",
        1,
        "/dev/full: cannot write it",
    );
}
