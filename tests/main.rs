//! Every scenario, linked as one binary.

mod common;

mod admission;
mod cli;
mod clocks;
mod congestion;
mod contract;
mod events;
mod faults;
mod files;
mod flow;
mod golden;
mod hubs;
mod inputs;
mod inspector;
mod interest;
mod joining;
mod lag_compensation;
mod levels;
mod limits;
mod manual;
mod movement;
#[cfg(feature = "cluster")]
mod nats;
mod net_modes;
mod nodes;
mod ownership;
mod picture;
mod picture_sweep;
mod predicted_spawns;
mod prediction;
mod privacy;
mod released_peers;
mod resume;
mod schema_errors;
mod soak;
mod sockets;
mod state;
mod worlds;
