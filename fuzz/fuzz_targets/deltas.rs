//! Live numbers, edits of lists, and the notes of records.

#![no_main]

greenroom_fuzz::target!(DELTAS, protobuf);
