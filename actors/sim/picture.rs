//! Shows the picture check each of a client's pictures, beside the world that the client follows.

use std::net::IpAddr;

use super::{Sim, SimClient};
use crate::picture::{Picture, Shot, Watch};
use crate::world::World;

impl Sim {
    /// Checks a client's pictures from now on, and only counts the faults in [`picture`](Self::picture).
    /// [`SimBuilder::check_picture`](crate::SimBuilder::check_picture) does so for every client, and fails on the first.
    pub fn watch_picture(&mut self, id: SimClient) {
        self.watches.entry(id).or_default();
    }

    /// What the picture check has found so far, on all the clients that it watches.
    pub fn picture(&self) -> &Picture {
        &self.picture
    }

    /// After a client's update.
    pub(super) fn judge_picture(&mut self, id: SimClient) {
        let Some(mut watch) = self.watches.remove(&id) else {
            return;
        };
        let (mut picture, client) = (
            std::mem::take(&mut self.picture),
            &self.players[id.0].client,
        );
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
        self.watches.insert(id, watch.filter(|_| judged.is_some()));
    }

    /// Calls `look` with the truth of a client that is ready: its server's world, its host's, or its own.
    fn with_followed_world(&self, id: SimClient, look: impl FnOnce(&World)) -> Option<()> {
        let client = Some(&self.players[id.0].client).filter(|client| client.is_ready())?;
        if client.world().is_authority() {
            look(client.world());
            return Some(());
        }
        let ip = client.driver.followed_host()?.parse::<IpAddr>().ok()?;
        match self.players.iter().find(|host| host.machine.ip == ip) {
            Some(host) => look(host.client.driver.session.real_world()?),
            None => look(&*self.find_world(client.world().name())?),
        }
        Some(())
    }
}
