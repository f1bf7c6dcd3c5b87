//! Replay files.

#![no_main]

greenroom_fuzz::target!(REPLAY, protobuf);
