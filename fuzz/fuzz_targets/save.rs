//! Save files.

#![no_main]

greenroom_fuzz::target!(SAVE);
