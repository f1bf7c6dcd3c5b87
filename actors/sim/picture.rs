//! Shows the picture check each of a client's pictures, beside the world that the client follows.

use std::net::IpAddr;

use super::{Sim, SimClient};
use crate::picture::{Picture, Shot, Watch};
use crate::world::World;

impl Sim {
    /// Checks a client's pictures from now on, and only counts the faults in
    /// [`picture`](Self::picture). [`SimBuilder::check_picture`](crate::SimBuilder::check_picture)
    /// does so for every client, and fails on the first.
    pub fn watch_picture(&mut self, id: SimClient) {
        self.watches.entry(id).or_default();
    }

    /// What the picture check has found so far, on all the clients that it watches.
    pub fn picture(&self) -> &Picture {
        &self.picture
    }

    /// Checks the picture of a client that has just updated, if it is watched.
    pub(super) fn judge_picture(&mut self, id: SimClient) {
        let Some(mut watch) = self.watches.remove(&id) else {
            return;
        };
        // It is taken out meanwhile, as the closure below borrows all of `self`.
        let mut picture = std::mem::take(&mut self.picture);
        let client = &self.clients[id.0].client;
        let was_clean = picture.faults == 0;
        let judged = self.with_followed_world(id, |server| {
            let shot = Shot {
                now: self.now(),
                server,
                client: client.world(),
                settings: &client.driver.session.options.settings.client,
                stats: client.stats(),
                events: client.driver.session.events(),
            };
            Watch::judge(&mut watch, id.0, &shot, &mut picture);
        });
        if self.checks_picture && was_clean && self.failure.is_none() {
            self.failure = picture.first_fault.clone();
        }
        self.picture = picture;
        // After a picture that could not be judged, the next has none to be compared with.
        if judged.is_none() {
            watch = None;
        }
        self.watches.insert(id, watch);
    }

    /// Calls `look` with the truth of a client that is ready: its server's world, its host's, or
    /// its own. Returns `None` if there is no such world.
    fn with_followed_world(&self, id: SimClient, look: impl FnOnce(&World)) -> Option<()> {
        let client = &self.clients[id.0].client;
        if !client.is_ready() {
            return None;
        }
        if client.world().is_authority() {
            look(client.world());
            return Some(());
        }
        let ip = client.driver.followed_host()?.parse::<IpAddr>().ok()?;
        match self.client_at(ip) {
            Some(host) => look(host.driver.session.real_world()?),
            None => look(&*self.find_world(client.world().name())?),
        }
        Some(())
    }
}
