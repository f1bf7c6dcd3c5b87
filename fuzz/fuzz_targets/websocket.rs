//! The frames of a WebSocket.

#![no_main]

greenroom_fuzz::target!(WEBSOCKET);
