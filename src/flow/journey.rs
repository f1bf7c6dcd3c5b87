//! One accepted player's way through the states, in whichever world it is in.
//!
//! A server's Sentinel has one for each player, and a host has one for itself. Each load has an epoch.
//! A message with an older epoch is stale and is dropped; one that the client could not honestly have
//! sent is a violation.

use std::time::Duration;

use bytes::Bytes;

use crate::events::{JoinState, ServerEvent};
use crate::features::Features;
use crate::ids::{GuidPrefix, Owner, PeerId, WorldId};
#[cfg(feature = "runtime")]
use crate::mail::Departure;
use crate::mail::{
    Arrival, ClockSyncResponse, Down, FrameOrigin, LoadAdditive, LoadLevel, Nothing, PlayerMail,
    Route, ServerReady, SoulRecord, ToConnection, ToWorld, UnloadLevel, Up, WorldStatus, decision,
    player_mail,
};
use crate::post::Post;
use crate::reason::{Cause, Reason};

struct Load {
    instance: u32,
    uuid: Bytes,
    epoch: u32,
    /// When it must be done. `None` once it is.
    deadline: Option<Duration>,
}

pub(crate) struct Journey {
    pub soul: SoulRecord,
    pub peer: PeerId,
    /// Those of the present connection.
    pub features: Features,
    pub state: JoinState,
    pub world: Option<WorldId>,
    world_name: Option<String>,
    load_timeout: Duration,
    /// What the client has been told of its world.
    generation: u32,
    origin: i64,
    spawner: u32,
    /// The main level's load, then the additive ones.
    loads: Vec<Load>,
    last_epoch: u32,
    clock_answered: bool,
    /// `ServerReady` has been sent for the main load.
    entered: bool,
    /// The client's own setting. It holds for the connection, so that a liar cannot pick one for each shot.
    interpolation_gaps: Option<f64>,
}

fn violation(what: &str, state: JoinState) -> Reason {
    Reason::new(
        Cause::Protocol,
        format!("{what} is not allowed in the state {state:?}"),
    )
}

impl Journey {
    pub fn new(
        soul: SoulRecord,
        peer: PeerId,
        world: Option<WorldId>,
        load_timeout: Duration,
    ) -> Self {
        let (state, loads) = (JoinState::Synchronizing, Vec::new());
        Self {
            soul,
            peer,
            features: Features::ALL,
            state,
            world,
            world_name: None,
            load_timeout,
            generation: 0,
            origin: 0,
            spawner: 0,
            loads,
            last_epoch: 0,
            clock_answered: false,
            entered: false,
            interpolation_gaps: None,
        }
    }

    /// A host that is already in its world, as after the loss of a server.
    pub fn adopt(&mut self, status: &WorldStatus, epoch: u32) {
        let loads = status.levels.iter().map(|it| Load {
            instance: it.instance,
            uuid: it.level.uuid.clone(),
            epoch,
            deadline: None,
        });
        (self.loads, self.last_epoch, self.generation) =
            (loads.collect(), epoch, status.generation);
        (self.state, self.entered) = (JoinState::Loaded, true);
    }

    /// Starts over on another connection.
    #[cfg(feature = "runtime")]
    pub fn resume(&mut self, peer: PeerId) {
        (self.peer, self.state, self.clock_answered, self.generation) =
            (peer, JoinState::Synchronizing, false, 0);
        self.interpolation_gaps = None;
        self.loads.clear();
    }

    pub fn owner(&self) -> Owner {
        self.soul.owner
    }

    /// The epoch of the main load, or 0.
    pub fn epoch(&self) -> u32 {
        self.loads.first().map_or(0, |load| load.epoch)
    }

    #[cfg(feature = "runtime")]
    pub fn is_load_overdue(&self, now: Duration) -> bool {
        self.loads
            .iter()
            .any(|load| load.deadline.is_some_and(|deadline| deadline <= now))
    }

    pub fn send(&self, message: Down, out: &mut Vec<Post>) {
        out.push(Post::Connection(
            self.peer,
            ToConnection::Send(message.into()),
        ));
    }

    pub fn tell_world(&self, what: player_mail::What, out: &mut Vec<Post>) {
        let mail = ToWorld::Player(PlayerMail {
            owner: self.owner(),
            epoch: self.epoch(),
            what: Some(what),
        });
        out.extend(self.world.map(|world| Post::World(world, mail)));
    }

    pub fn route(&self, out: &mut Vec<Post>) {
        let route = Route {
            owner: self.owner(),
            world: self.world.filter(|_| !self.loads.is_empty()),
            epoch: self.epoch(),
        };
        out.push(Post::Connection(self.peer, ToConnection::Route(route)));
    }

    pub fn enter(&mut self, state: JoinState, out: &mut Vec<Post>) {
        self.state = state;
        tracing::debug!(owner = %self.owner(), world = self.world_name, ?state, "a player changed state");
        out.push(Post::Announce(ServerEvent::StateChanged {
            player: self.owner(),
            state,
            world: self.world_name.clone(),
        }));
    }

    /// Takes the player out of its world, for good or until it resumes.
    #[cfg(feature = "runtime")]
    pub fn depart(&mut self, dropped: bool, out: &mut Vec<Post>) {
        out.extend(self.world.map(|world| {
            Post::World(
                world,
                ToWorld::Departure(Departure {
                    owner: self.owner(),
                    dropped,
                }),
            )
        }));
        self.loads.clear();
        self.generation = 0;
        if !dropped {
            (self.world, self.world_name) = (None, None);
        }
    }

    /// Tells the client whatever it does not know yet of its world's levels and clock.
    pub fn follow(&mut self, status: &WorldStatus, now: Duration, out: &mut Vec<Post>) {
        let Some(main) = status
            .levels
            .first()
            .filter(|_| self.state != JoinState::Synchronizing)
        else {
            return;
        };
        let deadline = Some(now + self.load_timeout);
        if status.generation != self.generation {
            (self.generation, self.origin, self.entered) =
                (status.generation, status.origin, false);
            self.world_name = Some(status.name.clone());
            let spawner = self
                .features
                .spawners
                .then(|| GuidPrefix(status.guid_prefix).spawner(self.owner()));
            self.spawner = spawner.unwrap_or(self.owner().get());
            self.last_epoch += 1;
            self.loads = vec![Load {
                instance: main.instance,
                uuid: main.level.uuid.clone(),
                epoch: self.last_epoch,
                deadline,
            }];
            self.route(out);
            let (level, format) = (Some(main.level.clone()), Some(status.format.clone()));
            self.send(
                Down::LoadLevel(LoadLevel {
                    epoch: self.last_epoch,
                    level,
                    world: status.name.clone(),
                    origin: status.origin,
                    format,
                    spawner,
                }),
                out,
            );
            self.enter(JoinState::Loading, out);
        }
        if std::mem::replace(&mut self.origin, status.origin) != status.origin {
            self.send(
                Down::Origin(FrameOrigin {
                    origin: status.origin,
                }),
                out,
            );
        }
        let is_gone = |load: &mut Load| {
            status
                .levels
                .iter()
                .all(|level| level.instance != load.instance)
        };
        for load in self.loads.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.send(Down::UnloadLevel(UnloadLevel { uuid: load.uuid }), out);
        }
        for level in &status.levels {
            if self
                .loads
                .iter()
                .all(|load| load.instance != level.instance)
            {
                self.last_epoch += 1;
                self.loads.push(Load {
                    instance: level.instance,
                    uuid: level.level.uuid.clone(),
                    epoch: self.last_epoch,
                    deadline,
                });
                self.send(
                    Down::LoadAdditive(LoadAdditive {
                        epoch: self.last_epoch,
                        level: Some(level.level.clone()),
                    }),
                    out,
                );
            }
        }
        self.arrive_if_loaded(out);
    }

    /// The client's clock needs no more work, or it is a host's.
    pub fn synchronised(
        &mut self,
        status: Option<&WorldStatus>,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        self.state = JoinState::Connected;
        match status.filter(|status| !status.levels.is_empty()) {
            Some(status) => self.follow(status, now, out),
            None => self.enter(JoinState::Connected, out),
        }
    }

    fn arrive_if_loaded(&mut self, out: &mut Vec<Post>) {
        if let Some(world) = self.world.filter(|_| self.state == JoinState::LevelLoading)
            && self.loads.iter().all(|load| load.deadline.is_none())
        {
            let (soul, levels) = (
                self.soul.clone(),
                self.loads.iter().map(|load| load.instance).collect(),
            );
            let arrival = Arrival {
                soul,
                peer: self.peer,
                epoch: self.epoch(),
                generation: self.generation,
                levels,
                interpolation_gaps: self.interpolation_gaps,
                spawner: self.spawner,
            };
            self.enter(JoinState::LevelLoaded, out);
            out.push(Post::World(world, ToWorld::Arrival(arrival)));
        }
    }

    /// The load that an epoch names. `None` if it is stale.
    fn load(&self, what: &str, epoch: u32) -> Result<Option<usize>, Reason> {
        if epoch == 0 || epoch > self.last_epoch {
            return Err(Reason::new(
                Cause::Protocol,
                format!("{what} names a load that was never asked for"),
            ));
        }
        Ok(self.loads.iter().position(|load| load.epoch == epoch))
    }

    /// An `Err` ends the connection.
    pub fn on_client(
        &mut self,
        message: Up,
        status: Option<&WorldStatus>,
        now: Duration,
        out: &mut Vec<Post>,
    ) -> Result<(), Reason> {
        let (state, syncing) = (self.state, self.state == JoinState::Synchronizing);
        match message {
            Up::ClockSync(_) if syncing && !self.clock_answered => {
                self.clock_answered = true;
                self.send(
                    Down::ClockSync(ClockSyncResponse {
                        origin: status.map_or(0, |status| status.origin),
                    }),
                    out,
                );
            }
            Up::ClockSynced(_) if syncing && self.clock_answered => {
                self.synchronised(status, now, out)
            }
            Up::LoadBegun(begun) => match self.load("LoadBegun", begun.epoch)? {
                Some(0) if state == JoinState::Loading => self.enter(JoinState::LevelLoading, out),
                Some(0) => return Err(violation("LoadBegun", state)),
                _ => {}
            },
            Up::ClientReady(ready) => {
                let Some(at) = self.load("ClientReady", ready.epoch)? else {
                    return Ok(());
                };
                if state == JoinState::Loading || self.loads[at].deadline.take().is_none() {
                    return Err(violation("ClientReady", state));
                }
                if ready
                    .interpolation_gaps
                    .is_some_and(|gaps| !gaps.is_finite() || gaps < 0.0)
                {
                    return Err(Reason::new(
                        Cause::Protocol,
                        "`interpolation_gaps` is negative or not finite",
                    ));
                }
                self.interpolation_gaps = self.interpolation_gaps.or(ready.interpolation_gaps);
                if state > JoinState::LevelLoading {
                    self.tell_world(player_mail::What::LevelReady(self.loads[at].instance), out);
                }
                self.arrive_if_loaded(out);
            }
            Up::LoadFailed(failed) => {
                if self.load("LoadFailed", failed.epoch)?.is_some() {
                    return Err(Reason::new(Cause::Level, failed.text));
                }
            }
            Up::Begin(request) => match self.load("PlayerBeginRequest", request.epoch)? {
                Some(0) if self.entered => self.tell_world(player_mail::What::Begin(request), out),
                Some(_) => return Err(violation("PlayerBeginRequest", state)),
                None => {}
            },
            Up::Handshake(_) => return Err(violation("HandshakeRequest", state)),
            Up::ClockSync(_) => return Err(violation("ClockSyncRequest", state)),
            Up::ClockSynced(_) => return Err(violation("ClockSynced", state)),
            Up::JoinWorld(_) => return Err(violation("JoinWorld", state)),
            Up::Packet(_) | Up::Applied(_) | Up::Hub(_) => {
                return Err(violation("a packet", state));
            }
        }
        Ok(())
    }

    /// A world's word on the player's present load.
    pub fn on_decision(&mut self, epoch: u32, what: decision::What, out: &mut Vec<Post>) {
        match what {
            _ if epoch != self.epoch() || self.loads.is_empty() => {}
            decision::What::Approved(_) if self.state == JoinState::LevelLoaded => {
                self.enter(JoinState::Loaded, out)
            }
            decision::What::FirstSetConfirmed(_)
                if self.state == JoinState::Loaded && !self.entered =>
            {
                self.entered = true;
                self.send(Down::ServerReady(ServerReady { epoch }), out);
                self.tell_world(player_mail::What::Entered(Nothing {}), out);
            }
            decision::What::Began(confirm) if self.entered => {
                self.send(Down::Confirm(confirm), out);
                if self.state != JoinState::Playing {
                    self.enter(JoinState::Playing, out);
                }
            }
            decision::What::Rejected(mut reject) if self.entered => {
                reject.code = reject.code.filter(|_| self.features.bodies);
                self.send(Down::Reject(reject), out);
            }
            _ => {}
        }
    }
}
