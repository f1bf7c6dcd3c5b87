//! The streams and datagrams of a WebTransport session.

#![no_main]

greenroom_fuzz::target!(WEBTRANSPORT);
