//! Greenroom as a C library. `include/greenroom.h` is generated from this crate, so the doc comments
//! of what is exported are written for C, and `cbindgen.toml` has the header's opening rules.
//!
//! A C pointer is an `Option` of a reference here, or a wrapper that only C can make. So a null is
//! an ordinary error, and the few steps that trust C's word are in `values` and `loan`.

#![allow(non_camel_case_types, reason = "the types have their C names")]
#![warn(clippy::too_many_lines, clippy::undocumented_unsafe_blocks)]

// This is the order of the header, which the blank lines keep from being sorted.
mod status;

mod log;
mod values;

mod blueprint;
mod game;

mod events;
mod rules;

mod client;
mod hub;
mod server;
mod world;

mod sim;

mod handles;
mod loan;
mod outputs;
