//! The reader of saves, and with it that of another version's catalog.

use std::{sync::mpsc, time::Duration};

use xxhash_rust::xxh3::xxh3_64;

use super::{Target, game::GAME};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::hooks::Lent;
use crate::roles::NetMode;
use crate::save::Save;
use crate::server::{Authority, Restoration, Setup};
use crate::settings::Settings;

/// A save, less its checksum. What is accepted must run, and be saved and accepted again.
pub const SAVE: Target = Target {
    run: |data| {
        let sealed = [data, &xxh3_64(data).to_le_bytes()].concat();
        if let Ok(save) = Save::from_bytes(sealed)
            && has_catalog(&save)
            && let Ok(restoration) = read(&save)
        {
            let again = play(Some(restoration));
            // Its two frames may have been the last that there are.
            if again.frame() < 1 << 20 {
                read(&again).expect("a world's own save opens");
            }
        }
    },
    seeds: || {
        let mut bytes = play(None).to_bytes();
        bytes.truncate(bytes.len() - 8);
        vec![bytes]
    },
};

/// The reader of descriptors may panic, which the library catches and the fuzzer's hook would not let
/// it.
fn has_catalog(save: &Save) -> bool {
    let hook = std::panic::take_hook();
    let catalog = Catalog::from_description(&save.header.catalog);
    std::panic::set_hook(hook);
    catalog.is_ok()
}

fn read(save: &Save) -> Result<Restoration> {
    Restoration::read(save, &GAME, &Settings::default())
}

/// Opens a world, adds a bot to it, and saves it after two frames.
fn play(restoration: Option<Restoration>) -> Save {
    let mut setup = Setup::new(
        "main",
        "yard",
        &GAME,
        Settings::default(),
        NetMode::DedicatedServer,
    )
    .expect("the game has that level");
    setup.restoration = restoration;
    let mut authority =
        Authority::new(&setup, GAME.make_simulation(), Box::new(()), Duration::ZERO);
    let mut posts = Vec::new();
    authority.open(setup, &mut posts);
    authority
        .world
        .add_bot("")
        .expect("the game has that class");
    for _ in 0..2 {
        authority.run_frame(&mut Lent::default(), &mut posts);
    }
    authority.capture(&mut posts);
    let (sender, saves) = mpsc::channel();
    let done = move |save| sender.send(save).expect("the receiver is here");
    authority.world.save(done).expect("it is an authority");
    authority.finish_saves();
    saves
        .try_recv()
        .expect("the save is finished")
        .expect("the Mode does not fail")
}
