//! A game's loop around a client core, whose transport is a list of steps.

use std::time::Duration;

use uuid::Uuid;

use super::game::{self, GAME, Scalars, pad};
use super::sessions::Step;
use crate::client::{ClientCore, ClientOutput, LinkId};
use crate::events::ClientEvent;
use crate::hub::{Emotions, Modules, Transform};
use crate::pose::Pose;
use crate::reason::Reason;
use crate::settings::Settings;

pub(super) struct Client {
    pub core: ClientCore,
    /// The link that was dialled last, which opens at once. So a faulty server is heard again after
    /// an outage.
    link: LinkId,
    /// What the core has sent since this was last taken.
    pub sent: Vec<Step>,
    /// Why its first session has ended, if it has.
    pub ended: Option<Reason>,
    /// How many updates have run. It is the clock of the script in `act`.
    updates: u32,
}

impl Client {
    pub fn connect(id: u128, now: Duration) -> Self {
        let mut settings = Settings::default();
        // Short, so that an input can reach the Standalone play that follows.
        settings.client.reconnect_for = 0.5;
        settings.limits.handshake_timeout = 0.5;
        let builder = ClientCore::builder(GAME.clone())
            .settings(settings)
            .client_id(Uuid::from_u128(id));
        let mut core = builder.build_core([0; 32]).expect("the game is valid");
        core.connect_to_server("10.0.0.1")
            .expect("the URL is valid");
        let mut client = Self {
            core,
            link: LinkId::default(),
            sent: Vec::new(),
            ended: None,
            updates: 0,
        };
        client.join_hub();
        client.update(now);
        client
    }

    fn join_hub(&mut self) {
        let modules = |_: &_| {
            Modules::new()
                .with(Transform::default())
                .with(Emotions::default())
        };
        self.core
            .connect_to_hub("hall", modules)
            .expect("the name is valid");
    }

    pub fn receive(&mut self, step: Step, now: Duration) {
        if let Some(message) = step.message {
            self.core.handle_message(self.link, now, message);
        }
        if let Some(datagram) = step.datagram {
            self.core.handle_datagram(self.link, now, datagram);
        }
        self.carry_outputs(now);
    }

    /// One turn of the game's loop.
    pub fn update(&mut self, now: Duration) {
        self.updates += 1;
        self.core
            .update(now, &game::input(self.updates))
            .expect("the input is valid, and nothing panics");
        for event in self.core.events() {
            if let ClientEvent::Disconnected(reason) = event {
                self.ended.get_or_insert(reason);
            }
        }
        // These are called only to see that they do not panic.
        std::hint::black_box((
            self.core.next_frame(),
            self.core.poll_timeout(),
            self.core.stats(),
        ));
        self.act(now);
        self.carry_outputs(now);
    }

    /// Plays a script that repeats every 32 updates. What needs a world fails while there is none,
    /// as it would for a game, so those errors are ignored.
    fn act(&mut self, now: Duration) {
        let pose = Pose::at([self.updates as f32, 0.0, 0.0]).expect("it is near");
        for (_, modules) in self.core.hub().members() {
            std::hint::black_box(
                modules
                    .get::<Transform>()
                    .and_then(|transform| transform.pose(now)),
            );
        }
        if let Some(transform) = self.core.hub_mut().local::<Transform>() {
            transform.set(pose, now);
        }
        match self.updates % 32 {
            0 => self.join_hub(),
            18 => {
                if let Some(emotions) = self.core.hub_mut().local::<Emotions>() {
                    emotions.show(1);
                }
            }
            20 => {
                let event = Scalars {
                    text: "hello".into(),
                    double: 1.0,
                    ..Scalars::default()
                };
                let _ = self.core.send(event);
            }
            22 => {
                let entity = self
                    .core
                    .world()
                    .entities()
                    .next()
                    .map(|entity| entity.id());
                let _ = self.core.send(pad::Type { entity });
            }
            24 => {
                let _ = self.core.request_body("", pose);
            }
            _ => {}
        }
    }

    /// Does the work of a transport.
    fn carry_outputs(&mut self, now: Duration) {
        while let Some(output) = self.core.poll_output() {
            match output {
                ClientOutput::Dial { link, .. } => {
                    self.link = link;
                    self.core.handle_open(link, now);
                }
                ClientOutput::Message { bytes, .. } => self.sent.push(Step::of_message(bytes)),
                ClientOutput::Datagram { bytes, .. } => self.sent.push(Step::of_datagram(bytes)),
                ClientOutput::Close { .. } => {}
            }
        }
    }
}
