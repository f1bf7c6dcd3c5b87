//! Headless Bevy apps in a `Sim`, beside plain Rust peers.

mod common;
mod mirror;
mod play;
mod sessions;
