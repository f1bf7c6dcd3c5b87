//! Greenroom's client core as a WebAssembly module, for the npm package `greenroom`.
//!
//! The package has a module of its own. A game builds another to run its Rust `Simulation` in the
//! browser: a `cdylib` for `wasm32-unknown-unknown`, whose only line is
//!
//! ```ignore
//! greenroom_web::export_game!(my_game::game());
//! ```
//!
//! One instance of a module is one client. It imports nothing but what the package gives it.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

mod abi;
mod client;
mod convert;
mod events;
mod game;
mod hub;
mod log;
mod numbers;
mod rows;
mod simulation;
mod world;

mod generated {
    greenroom::include_schema!();
}
use generated::bridge;

#[doc(hidden)]
pub use {abi::start as __start, game::described as __described};

/// Makes this crate a module for the npm package, with a [`Game`](greenroom::Game) built in.
///
/// With no argument, the page describes the game.
#[macro_export]
macro_rules! export_game {
    () => {
        #[unsafe(no_mangle)]
        extern "C" fn greenroom_start() -> *const [usize; 2] {
            $crate::__start($crate::__described)
        }
    };
    ($game:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn greenroom_start() -> *const [usize; 2] {
            $crate::__start(|_| ::core::result::Result::Ok($game))
        }
    };
}
