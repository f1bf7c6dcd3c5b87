//! Finds what a client still lacks, for [`Sim::settle`].

use std::{cmp::Reverse, net::IpAddr};

use super::{SERVER, Sim};
use crate::actors::client::Client;
use crate::audit;
use crate::roles::NetMode;

impl Sim {
    /// The first thing that a living client lacks, of its world or else of its hub.
    pub(super) fn first_difference(&self) -> Option<String> {
        let mut living: Vec<_> = self.updates.iter().map(|Reverse((_, id))| id.0).collect();
        living.sort_unstable();
        for &index in &living {
            if let Some(difference) = self.world_difference(&self.clients[index].client) {
                return Some(format!("on client {index}, {difference}"));
            }
        }
        self.hub_difference(&living)
    }

    /// How a client's world differs from the one that it follows: its host's, or its server's.
    fn world_difference(&self, client: &Client) -> Option<String> {
        if client.net_mode() != NetMode::Client || !client.driver.session.is_in_world() {
            return None;
        }
        let ip = client.driver.followed_host()?.parse::<IpAddr>().ok()?;
        if !client.is_ready() {
            return Some("it is still loading".into());
        }
        let world = client.world();
        if let Some(host) = self.client_at(ip) {
            return audit::first_difference(host.driver.session.real_world()?, world);
        }
        match self.find_world(world.name()) {
            Some(server) => audit::first_difference(&server, world),
            None => Some("its world has closed".into()),
        }
    }

    /// What one member of a hub on the server has sent, and another lacks.
    fn hub_difference(&self, living: &[usize]) -> Option<String> {
        // Hub rules may drop payloads, so under them nothing need arrive.
        if self.options.hub_rules.is_some() {
            return None;
        }
        let server_ip = SERVER.ip().to_string();
        let mut hubs = Vec::new();
        for &index in living {
            let client = &self.clients[index].client;
            if client.driver.followed_host() == Some(server_ip.as_str()) {
                hubs.push((index, client.hub()));
            }
        }
        for (receiver, receiver_hub) in &hubs {
            for (sender, sender_hub) in &hubs {
                if let Some(lack) = receiver_hub.lacks(sender_hub) {
                    return Some(format!(
                        "client {receiver} lacks {lack} of client {sender} in their hub"
                    ));
                }
            }
        }
        None
    }
}
