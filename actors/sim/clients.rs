//! The simulator's clients, each on a machine of its own and stepped as by a game's loop.

use std::{
    cmp::Reverse,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use xxhash_rust::xxh3::Xxh3;

use super::{Link, Sim, machine::Machine};
use crate::actors::client::Client;
use crate::actors::net::Payload;
use crate::client::ClientBuilder;
use crate::error::{Error, Result};
use crate::events::ClientEvent;
use crate::roles::NetMode;
use crate::schema::Input;
use crate::world::World;

/// How long joining may take.
const JOIN: Duration = Duration::from_secs(60);
/// How long after its frame an update comes, so that rounding never makes it come before.
const MARGIN: Duration = Duration::from_micros(200);
/// The least time between two updates of a client. A paused one is looked at this often.
const MIN_GAP: Duration = Duration::from_millis(1);
/// The address of the first client. The others count up from it.
const FIRST_IP: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 1);

/// Names one of a [`Sim`]'s clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SimClient(pub(super) usize);

type Update = Box<dyn FnMut(&mut Client) -> Result>;

/// A client, with the machine that it runs on and the game loop that steps it.
pub(super) struct ClientProcess {
    pub client: Client,
    pub machine: Machine,
    /// The body of the game's loop, which updates the client once.
    update: Update,
    /// It gives the time to the next picture. Without it, there is an update for each frame.
    pacing: Option<Box<dyn FnMut() -> Duration>>,
}

impl ClientProcess {
    /// Updates the client, and returns the update's error or else the failure of a hook.
    fn run_update(&mut self) -> Option<String> {
        match (self.update)(&mut self.client) {
            Ok(()) => self.client.driver.session.take_failure(),
            Err(error) => Some(error.to_string()),
        }
    }

    fn until_next_update(&mut self) -> Duration {
        let gap = match &mut self.pacing {
            Some(pacing) => pacing(),
            None => self.client.until_next_frame() + MARGIN,
        };
        gap.max(MIN_GAP)
    }
}

impl Sim {
    /// The options of a client with this simulation's game and settings.
    pub fn client_builder(&self) -> ClientBuilder {
        Client::builder(self.options.game.clone()).settings(self.options.settings.clone())
    }

    /// Adds a client, and runs until it plays. It fails with the reason if the client is refused.
    pub fn join(&mut self, link: Link) -> Result<SimClient> {
        self.join_with(link, self.client_builder())
    }

    /// As [`join`](Self::join), with options from [`client_builder`](Self::client_builder). A
    /// spectator need only be ready, and a client that wants hubs only need only be accepted.
    pub fn join_with(&mut self, link: Link, options: ClientBuilder) -> Result<SimClient> {
        let id = self.add_client(link, options)?;
        let url = self.server.url();
        self.client(id).connect_to_server(&url)?;
        self.run_until(JOIN, |sim| {
            let client = sim.client(id);
            has_joined(client) || refusal(client).is_some()
        })?;
        match refusal(self.client(id)) {
            Some(text) => Err(Error::Refused(text)),
            None => Ok(id),
        }
    }

    /// Adds a client with no session. Begin one through [`client`](Self::client), with the
    /// [server](Self::server)'s URL or a host's.
    pub fn add_client(&mut self, link: Link, options: ClientBuilder) -> Result<SimClient> {
        link.validate()?;
        let id = SimClient(self.clients.len());
        let ip = Ipv4Addr::from_bits(FIRST_IP.to_bits() + id.0 as u32).into();
        let machine = self.start_machine(ip, self.seed, link.clock_rate());
        let mut client = options.build_on(machine.platform.clone(), None)?;
        client.driver.session.options.checks_determinism = self.checks_determinism;
        self.network.set_link(ip, link);
        self.clients.push(ClientProcess {
            client,
            machine,
            update: Box::new(|client| client.update(&())),
            pacing: None,
        });
        self.updates.push(Reverse((self.now(), id)));
        if self.checks_picture {
            self.watch_picture(id);
        }
        Ok(id)
    }

    /// A client, between two of its updates.
    ///
    /// # Panics
    ///
    /// If `id` is from another simulation. So do the other methods that take one.
    pub fn client(&mut self, id: SimClient) -> &mut Client {
        &mut self.clients[id.0].client
    }

    /// Has `input` called before each of a client's updates, as the body of a game's loop. It can
    /// read the client too.
    pub fn drive<T: Input>(
        &mut self,
        id: SimClient,
        mut input: impl FnMut(&mut Client) -> T + 'static,
    ) {
        self.drive_updates(id, move |client| {
            let input = input(client);
            client.update(&input)
        });
    }

    /// As [`drive`](Self::drive), for a loop that makes the update itself, such as by
    /// [`Client::update_with`].
    pub fn drive_updates(
        &mut self,
        id: SimClient,
        update: impl FnMut(&mut Client) -> Result + 'static,
    ) {
        self.clients[id.0].update = Box::new(update);
    }

    /// Runs for `time` while a client gives this input, and then lets go of it. A one-shot field
    /// repeats.
    pub fn hold<T: Input + Clone>(&mut self, id: SimClient, input: T, time: Duration) {
        self.drive(id, move |_| input.clone());
        self.run(time);
        self.drive(id, |_| ());
    }

    /// Gives a client this input once, as a press of a button. No time passes.
    pub fn tap<T: Input>(&mut self, id: SimClient, input: T) -> Result {
        self.client(id).update(&input)
    }

    /// Gives a client a render loop: `gap` says how long each picture takes. Default: one update
    /// for each frame.
    pub fn render(&mut self, id: SimClient, gap: impl FnMut() -> Duration + 'static) {
        self.clients[id.0].pacing = Some(Box::new(gap));
    }

    /// Changes a client's link. Its clock keeps the rate that it began with.
    pub fn set_link(&mut self, id: SimClient, link: Link) -> Result {
        link.validate()?;
        self.network.set_link(self.clients[id.0].machine.ip, link);
        Ok(())
    }

    /// Shows `hook` all that a client sends and receives, decrypted. What it returns passes in
    /// place of each payload.
    ///
    /// Use it to show that a secret never reaches a client, or to play a client that cheats.
    pub fn intercept(
        &mut self,
        id: SimClient,
        hook: impl FnMut(Payload) -> Vec<Payload> + Send + 'static,
    ) {
        if let Some(tap) = self.clients[id.0].machine.platform.tap() {
            tap.set(Box::new(hook));
        }
    }

    /// Stops all of a client's threads for the next `time`, as a debugger does. Packets wait in its
    /// socket.
    pub fn pause(&mut self, id: SimClient, time: Duration) {
        let machine = &self.clients[id.0].machine;
        machine.pause_until(self.clock.instant(self.now().saturating_add(time)));
    }

    /// Ends a client's process, with no word to its server.
    pub fn kill(&mut self, id: SimClient) {
        self.clients[id.0].machine.kill();
        self.updates.retain(|Reverse((_, other))| *other != id);
    }

    /// The client whose machine has this address, which is how a guest's host is found.
    pub(super) fn client_at(&self, ip: IpAddr) -> Option<&Client> {
        let process = self
            .clients
            .iter()
            .find(|process| process.machine.ip == ip)?;
        Some(&process.client)
    }

    /// Runs a client's update, and schedules the next.
    pub(super) fn update(&mut self, id: SimClient) {
        let now = self.clock.now();
        let process = &mut self.clients[id.0];
        let mut gap = MIN_GAP;
        if !process.machine.is_paused_at(self.clock.instant(now)) {
            if let Some(failure) = process.run_update() {
                self.failure
                    .get_or_insert(format!("on client {}, {failure}", id.0));
            }
            hash_view(&mut self.digest, id, process.client.world());
            gap = process.until_next_update();
            self.judge_picture(id);
        }
        self.updates.push(Reverse((now.saturating_add(gap), id)));
    }
}

/// Whether a client has got as far as its options let it.
fn has_joined(client: &Client) -> bool {
    let options = &client.driver.session.options;
    client.is_playing()
        || (options.hubs_only && client.net_mode() == NetMode::Client)
        || (client.is_ready() && options.class.is_none())
}

/// Why a client cannot join, if one of its events says so.
fn refusal(client: &Client) -> Option<String> {
    let events = client.driver.session.events();
    events.iter().find_map(|event| match event {
        ClientEvent::ConnectFailed(reason) | ClientEvent::Disconnected(reason) => {
            Some(reason.to_string())
        }
        ClientEvent::BodyRefused(text) => Some(text.clone()),
        _ => None,
    })
}

/// Adds to the digest a client's changed entities, the number of all, and its frame.
fn hash_view(digest: &mut Xxh3, id: SimClient, world: &World) {
    for entity in world.changed() {
        digest.update(&(entity.id().to_bits() ^ id.0 as u64).to_le_bytes());
        let pose = entity.pose();
        for part in pose.position().into_iter().chain(pose.rotation()) {
            digest.update(&part.to_le_bytes());
        }
        for component in entity.components.iter() {
            digest.update(component.bytes());
        }
    }
    digest.update(&(world.len() as u64 ^ (world.frame() << 24)).to_le_bytes());
}
