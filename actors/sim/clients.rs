//! The simulator's clients, each on a machine of its own and stepped as by a game's loop.

use std::{cmp::Reverse, net::Ipv4Addr, time::Duration};

use super::{Link, Sim, machine::Machine};
use crate::actors::client::Client;
use crate::actors::net::Payload;
use crate::client::ClientBuilder;
use crate::error::{Error, Result};
use crate::events::ClientEvent;
use crate::schema::Input;

/// How long joining may take.
const JOIN: Duration = Duration::from_secs(60);
/// What an update comes after its frame by, so that rounding never makes it come before.
const MARGIN: Duration = Duration::from_micros(200);

/// Names one of a [`Sim`]'s clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SimClient(pub(super) usize);

pub(super) struct Player {
    pub client: Client,
    pub machine: Machine,
    update: Box<dyn FnMut(&mut Client) -> Result>,
    /// The time to the next picture. Without it, there is an update for each frame.
    pacing: Option<Box<dyn FnMut() -> Duration>>,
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

    /// As [`join`](Self::join), with options from [`client_builder`](Self::client_builder). A spectator need only
    /// be ready, and a client that wants hubs only need only be accepted.
    pub fn join_with(&mut self, link: Link, options: ClientBuilder) -> Result<SimClient> {
        let (id, url) = (self.add_client(link, options)?, self.server.url());
        self.client(id).connect_to_server(&url)?;
        let refusal = |client: &Client| {
            client
                .driver
                .session
                .events()
                .iter()
                .find_map(|event| match event {
                    ClientEvent::ConnectFailed(reason) | ClientEvent::Disconnected(reason) => {
                        Some(reason.to_string())
                    }
                    ClientEvent::BodyRefused(text) => Some(text.clone()),
                    _ => None,
                })
        };
        self.run_until(JOIN, |sim| {
            let client = sim.client(id);
            client.is_playing()
                || client.driver.session.options.hubs_only
                    && client.net_mode() == crate::roles::NetMode::Client
                || client.is_ready() && client.driver.session.options.class.is_none()
                || refusal(client).is_some()
        })?;
        refusal(self.client(id)).map_or(Ok(id), |text| Err(Error::Refused(text)))
    }

    /// Adds a client with no session. Begin one through [`client`](Self::client), with the [server](Self::server)'s URL or a host's.
    pub fn add_client(&mut self, link: Link, options: ClientBuilder) -> Result<SimClient> {
        link.validate()?;
        let id = SimClient(self.players.len());
        let ip = Ipv4Addr::from_bits(Ipv4Addr::new(10, 1, 0, 1).to_bits() + id.0 as u32).into();
        let machine = Machine::new(
            ip,
            self.seed,
            link.clock_rate(),
            &self.network,
            self.runtime.handle(),
            &self.scheduler,
        );
        let mut client = options.build_on(machine.platform.clone(), None)?;
        client.driver.session.options.checks_determinism = self.checks_determinism;
        self.network.set_link(ip, link);
        self.players.push(Player {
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
        &mut self.players[id.0].client
    }

    /// Has `input` called before each of a client's updates, as the body of a game's loop. It can read the client too.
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

    /// As [`drive`](Self::drive), for a loop that makes the update itself, such as by [`Client::update_with`].
    pub fn drive_updates(
        &mut self,
        id: SimClient,
        update: impl FnMut(&mut Client) -> Result + 'static,
    ) {
        self.players[id.0].update = Box::new(update);
    }

    /// Runs for `time` while a client gives this input, and then lets go of it. A one-shot field repeats.
    pub fn hold<T: Input + Clone>(&mut self, id: SimClient, input: T, time: Duration) {
        self.drive(id, move |_| input.clone());
        self.run(time);
        self.drive(id, |_| ());
    }

    /// Gives a client this input once, as a press of a button. No time passes.
    pub fn tap<T: Input>(&mut self, id: SimClient, input: T) -> Result {
        self.client(id).update(&input)
    }

    /// Gives a client a render loop: `gap` says how long each picture takes. Default: one update for each frame.
    pub fn render(&mut self, id: SimClient, gap: impl FnMut() -> Duration + 'static) {
        self.players[id.0].pacing = Some(Box::new(gap));
    }

    /// Changes a client's link. Its clock keeps the rate that it began with.
    pub fn set_link(&mut self, id: SimClient, link: Link) -> Result {
        link.validate()
            .map(|()| self.network.set_link(self.players[id.0].machine.ip, link))
    }

    /// Shows `hook` all that a client sends and receives, decrypted. What it returns passes in place of each payload.
    ///
    /// Use it to show that a secret never reaches a client, or to play a client that cheats.
    pub fn intercept(
        &mut self,
        id: SimClient,
        hook: impl FnMut(Payload) -> Vec<Payload> + Send + 'static,
    ) {
        if let Some(tap) = self.players[id.0].machine.platform.tap() {
            tap.set(Box::new(hook));
        }
    }

    /// Stops all of a client's threads for the next `time`, as a debugger does. Packets wait in its socket.
    pub fn pause(&mut self, id: SimClient, time: Duration) {
        self.players[id.0]
            .machine
            .paused_until
            .set(Some(self.clock.instant(self.now() + time)));
    }

    /// Ends a client's process, with no word to its server.
    pub fn kill(&mut self, id: SimClient) {
        self.players[id.0].machine.kill();
        self.updates.retain(|Reverse((_, other))| *other != id);
    }

    /// Runs a client's update, and schedules the next.
    pub(super) fn update(&mut self, id: SimClient) {
        let (now, player) = (self.clock.now(), &mut self.players[id.0]);
        let mut gap = Duration::from_millis(1);
        if player
            .machine
            .paused_until
            .get()
            .is_none_or(|until| until <= self.clock.instant(now))
        {
            let failure = (player.update)(&mut player.client)
                .err()
                .map(|error| error.to_string())
                .or_else(|| player.client.driver.session.take_failure());
            self.failure = self
                .failure
                .take()
                .or(failure.map(|failure| format!("on client {}, {failure}", id.0)));
            for entity in player.client.world().changed() {
                let pose = entity.pose();
                self.digest
                    .update(&(entity.id().to_bits() ^ id.0 as u64).to_le_bytes());
                pose.position()
                    .into_iter()
                    .chain(pose.rotation())
                    .for_each(|part| self.digest.update(&part.to_le_bytes()));
                entity
                    .components
                    .iter()
                    .for_each(|value| self.digest.update(&value.bytes));
            }
            self.digest.update(
                &(player.client.world().len() as u64 ^ player.client.world().frame() << 24)
                    .to_le_bytes(),
            );
            gap = gap.max(
                player
                    .pacing
                    .as_mut()
                    .map_or_else(|| player.client.until_next_frame() + MARGIN, |gap| gap()),
            );
            self.judge_picture(id);
        }
        self.updates.push(Reverse((now.saturating_add(gap), id)));
    }
}
