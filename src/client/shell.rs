//! What a [`Driver`](super::Driver) asks of whatever runs it.

use std::{net::SocketAddr, time::Duration};

use super::{Host, Options};
use crate::error::Result;
use crate::flow::Address;
use crate::mail::{HandshakeRequest, ToClientWorld};
use crate::post::{ClientPost, Post};
use crate::reason::Reason;
use crate::roles::NetMode;
use crate::server::Setup;

/// Opens links to servers, and servers around the worlds that the client hosts. It decides nothing.
pub(crate) trait Shell {
    /// One connection, with its own `ClientEnd`, `Handshake` and `ClientReplicator`.
    type Link;
    type Listener: Listener;

    /// Does whatever can fail in dialling, in the game's call that asks for it.
    fn prepare_to_dial(&mut self) -> Result;

    /// Whatever goes wrong from here on is received as a `KillSession`.
    fn dial(
        &mut self,
        options: &Options,
        server: &Address,
        request: HandshakeRequest,
    ) -> Self::Link;

    /// The link's next mail for the session.
    fn receive(&mut self, link: &Self::Link) -> Option<ToClientWorld>;

    fn deliver(&mut self, link: &Self::Link, posts: impl Iterator<Item = ClientPost>);

    /// Closes the link once what was delivered has been sent, and gives the server this reason.
    fn hang_up(&mut self, link: Self::Link, farewell: Reason);

    fn traffic(&self, link: &Self::Link) -> Traffic;

    /// Starts a server on `bind`, around a world of this level that the client is to step.
    fn listen(
        &mut self,
        level: &str,
        mode: NetMode,
        bind: SocketAddr,
    ) -> Result<(Setup, Self::Listener)>;

    /// Shuts a server down, without waiting for it.
    fn retire(&mut self, listener: Self::Listener);
}

/// The bytes that have passed a link.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub received: u64,
    pub sent: u64,
}

/// The server around a world that the client hosts.
pub(crate) trait Listener {
    /// Whether it listens on this address, or was asked to.
    fn is_on(&self, bind: SocketAddr) -> bool;

    /// Hands the world the mail of the server's other actors.
    fn read_mail(&self, host: &mut Host, now: Duration);

    /// Sends what the world has posted and changed in an update, which began at `now` and ran so
    /// many frames.
    fn send_update(&self, host: &mut Host, frames: u32, now: Duration);

    fn deliver(&self, posts: &mut Vec<Post>);

    /// Tells the world's clients why it is gone, when the world itself cannot.
    fn close_world(&self, reason: &Reason);
}
