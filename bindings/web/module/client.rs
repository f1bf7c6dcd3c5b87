//! A `ClientCore`, driven by the page's requests.

use std::time::Duration;

use greenroom::{
    AnyMessage, ClientCore, ClientOutput, Error, Game, Level, LinkEnd, LinkId, Playback, Replay,
    Result, Settings,
};

use crate::bridge::{
    Arrival, Close, Dial, Loaded, Output, ReplayProgress, Reply, Request, Setup, Status, Value,
    arrival, output, request::Call,
};
use crate::convert::{duration, message, message_type, pose, uuid};
use crate::events::{Events, Task};
use crate::hub::PageHub;
use crate::numbers::Numbers;
use crate::simulation::PageSimulation;
use crate::world;

pub struct Client {
    core: ClientCore,
    game: Game,
    simulation: Option<PageSimulation>,
    links: Numbers<LinkId>,
    events: Events,
    hub: PageHub,
}

impl Client {
    pub fn new(game: Game, setup: Setup) -> Result<Self> {
        let mut builder = ClientCore::builder(game.clone())
            .settings(Settings::from_toml(&setup.settings, "settings")?)
            .credential(setup.credential)
            .resume_token(setup.resume_token)
            .class(&setup.player_class);
        if let Some(id) = &setup.client_id {
            builder = builder.client_id(uuid(id)?);
        }
        if !setup.wanted_pose.is_empty() {
            builder = builder.wanted_pose(pose(&setup.wanted_pose)?);
        }
        if setup.spectator {
            builder = builder.spectator();
        }
        if setup.hubs_only {
            builder = builder.hubs_only();
        }
        if setup.manual_loading {
            builder = builder.manual_loading();
        }
        let random = setup.random.try_into();
        let random = random.map_err(|_| Error::Invalid("32 random bytes are needed".into()))?;
        Ok(Self {
            core: builder.build_core(random)?,
            game,
            simulation: setup.has_simulation.then_some(PageSimulation {
                has_snapshots: setup.has_snapshots,
            }),
            links: Numbers::default(),
            events: Events {
                loads: setup.manual_loading.then(Numbers::default),
                ..Events::default()
            },
            hub: PageHub::default(),
        })
    }

    /// Even a call that fails is answered with all that the transport is to do.
    pub fn handle(&mut self, request: Request, reply: &mut Reply) -> Result {
        let Some(call) = request.call else {
            return Ok(());
        };
        let result = self.call(duration(request.now), call, reply);
        while let Some(output) = self.core.poll_output() {
            reply.outputs.extend(self.translate(output));
        }
        reply.timeout = self.core.poll_timeout().map(|at| at.as_secs_f64() * 1e3);
        result
    }

    fn call(&mut self, now: Duration, call: Call, reply: &mut Reply) -> Result {
        let core = &mut self.core;
        let schema = self.game.schema();
        let tasks = &mut self.events.tasks;
        match call {
            Call::Update(input) => self.update(now, input, reply)?,
            Call::Arrival(arrival) => self.on_arrival(now, arrival),
            Call::World(request) => world::handle(core.world_mut(), request, reply)?,
            Call::Hub(request) => self.hub.handle(core, request, reply)?,
            Call::Timeout(_) => core.handle_timeout(now),
            Call::Connect(url) => core.connect_to_server(&url)?,
            Call::OpenLevel(name) => core.open_level(&name)?,
            Call::JoinWorld(name) => core.join_world(&name)?,
            Call::Resume(_) => core.resume()?,
            Call::Disconnect(_) => core.disconnect(),
            Call::Send(event) => core.send_any(&message(schema, event)?)?,
            Call::Method(call) => {
                let Value { r#type, bytes } = call.request.unwrap_or_default();
                let id = core.call_any(&r#type, bytes, duration(call.timeout))?;
                reply.id = tasks.of(Task::Call(id));
            }
            Call::Upload(Value { r#type, bytes }) => {
                reply.id = tasks.of(Task::Transfer(core.upload(&r#type, bytes)?));
            }
            Call::Fetch(name) => reply.id = tasks.of(Task::Transfer(core.fetch(&name)?)),
            Call::CancelTransfer(number) => {
                if let Some(Task::Transfer(id)) = tasks.remove(number) {
                    // If it has just ended, the page has no more use for it either way.
                    let _ = core.cancel_transfer(id);
                }
            }
            Call::RequestBody(body) => {
                let entity = core.request_body(&body.player_class, pose(&body.pose)?)?;
                reply.entities.push(entity.to_bits());
            }
            Call::Loaded(loaded) => self.finish_load(loaded),
            Call::Watch(name) => {
                let ty = message_type(schema, &name)?;
                self.events.watched.retain(|&watched| watched != ty);
                self.events.watched.push(ty);
            }
            Call::Status(_) => reply.status = Some(status(core)),
            Call::PlayReplay(bytes) => core.play_replay(&Replay::from_bytes(bytes)?)?,
            Call::Seek(position) => playback(core)?.seek(duration(position)),
            Call::SetSpeed(speed) => playback(core)?.set_speed(speed)?,
        }
        Ok(())
    }

    /// As in the library, an update with a bad input runs without it, and then fails.
    fn update(&mut self, now: Duration, input: Value, reply: &mut Reply) -> Result {
        let none = AnyMessage::of(&());
        let input = if input.r#type.is_empty() {
            Ok(none.clone())
        } else {
            message(self.game.schema(), input)
        };
        let usable = input.as_ref().unwrap_or(&none);
        self.hub.before_update(&mut self.core);
        let result = match &mut self.simulation {
            Some(simulation) => self.core.update_with(now, usable, simulation),
            None => self.core.update_any(now, usable),
        };

        self.hub.take_news(&mut self.core, &mut reply.events);
        for event in self.core.events() {
            self.events
                .translate(self.game.schema(), event, &mut reply.events);
        }
        self.events.rows.draw(self.core.world());
        reply.poses = self.events.rows.address();
        input.and(result)
    }

    fn on_arrival(&mut self, now: Duration, arrival: Arrival) {
        let (Some(link), Some(what)) = (self.links.get(arrival.link), arrival.what) else {
            return;
        };
        let end = match what {
            arrival::What::Opened(_) => return self.core.handle_open(link, now),
            arrival::What::Message(bytes) => return self.core.handle_message(link, now, bytes),
            arrival::What::Datagram(bytes) => return self.core.handle_datagram(link, now, bytes),
            arrival::What::Closed(Close { code, text }) => LinkEnd::ByServer { code, text },
            arrival::What::Failed(text) => LinkEnd::Failed(text),
        };
        self.links.remove(arrival.link);
        self.core.handle_closed(link, now, end);
    }

    /// A load that cannot be finished ends the session, with the reason.
    fn finish_load(&mut self, loaded: Loaded) {
        let loads = self.events.loads.as_mut();
        let Some(load) = loads.and_then(|loads| loads.remove(loaded.load)) else {
            return;
        };
        let result = match (loaded.failure, loaded.level_file) {
            (Some(why), _) => Err(Error::Refused(why)),
            (None, Some(text)) => Level::from_toml(&text, "the level file", &self.game)
                .and_then(|level| self.core.finish_load_with(load, level)),
            (None, None) => self.core.finish_load(load),
        };
        if let Err(error) = result {
            self.core.fail_load(load, &error.to_string());
        }
    }

    fn translate(&mut self, output: ClientOutput) -> Option<Output> {
        let mut on_lane = 0;
        let (link, what) = match output {
            ClientOutput::Dial {
                link,
                host,
                port,
                pins,
                websocket,
                insecure,
                ..
            } => {
                let dial = Dial {
                    host,
                    port: port.into(),
                    pins: pins.iter().map(Vec::from).collect(),
                    websocket,
                    insecure,
                };
                (self.links.of(link), output::What::Dial(dial))
            }
            ClientOutput::Message { link, lane, bytes } => {
                on_lane = lane;
                (self.links.of(link), output::What::Message(bytes.into()))
            }
            ClientOutput::Datagram { link, bytes } => {
                (self.links.of(link), output::What::Datagram(bytes.into()))
            }
            ClientOutput::Close { link, code, text } => {
                let close = output::What::Close(Close { code, text });
                (self.links.retire(link), close)
            }
            _ => return None,
        };
        Some(Output {
            link,
            lane: on_lane,
            what: Some(what),
        })
    }
}

fn playback(core: &mut ClientCore) -> Result<&mut Playback> {
    let playback = core.playback();
    playback.ok_or_else(|| Error::NotAllowed("the client plays no replay".into()))
}

fn status(core: &mut ClientCore) -> Status {
    let stats = core.stats();
    Status {
        replay: core.playback().map(|playback| ReplayProgress {
            position: playback.position().as_secs_f64() * 1e3,
            duration: playback.replay().duration().as_secs_f64() * 1e3,
            speed: playback.speed(),
        }),
        is_ready: core.is_ready(),
        is_playing: core.is_playing(),
        is_reconnecting: core.is_reconnecting(),
        resume_token: core.resume_token().map(Vec::from),
        round_trip: stats.round_trip,
        jitter: stats.jitter,
        loss: stats.loss,
        replica_delay: stats.replica_delay,
        input_lead: stats.input_lead,
        rollbacks: stats.rollbacks as f64,
        replayed_frames: stats.replayed_frames as f64,
        pose_updates: stats.pose_updates as f64,
        received_bytes: stats.received_bytes as f64,
        sent_bytes: stats.sent_bytes as f64,
    }
}
