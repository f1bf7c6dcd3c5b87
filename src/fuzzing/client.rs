//! A client's state machines, joined by a loop in place of actors.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use uuid::Uuid;

use super::{
    game::{self, GAME, Scalars, pad},
    sessions::{PATH, Step},
};
use crate::client::{Options, Participant};
use crate::flow::{ClientEnd, Joiner};
use crate::hub::{Emotions, Modules, Transform};
use crate::mail::{Down, ToClient, ToClientWorld};
use crate::message::AnyMessage;
use crate::pose::Pose;
use crate::post::ClientPost;
use crate::replication::client::ClientReplicator;
use crate::transport::{Closed, End, Wire};

pub(super) struct Client {
    /// `None` once it has closed.
    end: Option<ClientEnd>,
    joiner: Joiner,
    replicator: ClientReplicator,
    pub participant: Participant,
    pub wire: Wire,
    updates: u32,
}

impl Client {
    pub fn connect(id: u128, now: Duration) -> Self {
        let options = Options { client_id: Uuid::from_u128(id), ..Options::new(GAME.clone()) };
        let mut client = Self {
            end: Some(ClientEnd::new("the server".into(), options.settings.limits)),
            joiner: Joiner::new(options.handshake("", Bytes::new()), GAME.catalog().fingerprints()),
            replicator: ClientReplicator::new(GAME.catalog().clone(), options.settings.limits),
            participant: Participant::new(options),
            wire: Wire::default(),
            updates: 0,
        };
        client.join_hub();
        client.with_end(now, |end, wire, out| end.on_open(now, wire, out));
        client
    }

    fn join_hub(&mut self) {
        let modules = |_: &_| Modules::new().with(Transform::default()).with(Emotions::default());
        self.participant.hub.connect("hall", Box::new(modules));
    }

    pub fn receive(&mut self, step: Step, now: Duration) {
        if let Some(message) = step.message {
            self.with_end(now, |end, wire, out| end.on_message(now, message, wire, out));
        }
        if let Some(datagram) = step.datagram {
            self.with_end(now, |end, wire, out| end.on_datagram(now, datagram, &PATH, wire, out));
        }
    }

    /// One turn of the game's loop.
    pub fn update(&mut self, now: Duration) {
        self.updates += 1;
        self.participant.begin_update(now, &AnyMessage::of(&game::input(self.updates))).expect("the input is valid");
        self.participant.end_update();
        self.participant.set_dialling(false);
        self.participant.events.clear();
        self.participant.host().into_iter().for_each(|host| host.stage.forget_changes());
        std::hint::black_box((self.participant.next_frame(), self.participant.stats()));
        self.act(now);
        let posts = std::mem::take(&mut self.participant.outbox);
        self.route(posts, now);
        self.with_end(now, |end, wire, out| end.before_flush(now, &PATH, wire, out));
    }

    /// What needs a world fails while there is none, as it would for a game.
    fn act(&mut self, now: Duration) {
        let (participant, pose) =
            (&mut self.participant, Pose::at([self.updates as f32, 0.0, 0.0]).expect("it is near"));
        for (_, modules) in participant.hub.members() {
            std::hint::black_box(modules.get::<Transform>().and_then(|transform| transform.pose(now)));
        }
        participant.hub.local::<Transform>().into_iter().for_each(|transform| transform.set(pose, now));
        match self.updates % 32 {
            0 => self.join_hub(),
            18 => participant.hub.local::<Emotions>().into_iter().for_each(|emotions| emotions.show(1)),
            20 => drop(participant.send(&AnyMessage::of(&Scalars {
                text: "hello".into(),
                double: 1.0,
                ..Scalars::default()
            }))),
            22 => {
                let entity = participant.world().entities().map(|it| it.id()).next();
                _ = participant.send(&AnyMessage::of(&pad::Type { entity }));
            }
            24 => drop(participant.request_body("", pose)),
            _ => {}
        }
    }

    fn with_end(&mut self, now: Duration, call: impl FnOnce(&mut ClientEnd, &mut Wire, &mut Vec<ClientPost>)) {
        let mut posts = Vec::new();
        if let Some(end) = &mut self.end {
            call(end, &mut self.wire, &mut posts);
        }
        self.route(posts, now);
    }

    fn route(&mut self, mut out: Vec<ClientPost>, now: Duration) {
        let mut posts = VecDeque::new();
        loop {
            if let Some(mut end) = self.end.take_if(|_| self.wire.close.is_some()) {
                end.on_close(now, Closed::Local, &mut out);
            }
            posts.extend(out.drain(..).chain(self.participant.outbox.drain(..)));
            match posts.pop_front() {
                Some(ClientPost::Connection(mail)) => {
                    if let Some(end) = &mut self.end {
                        end.on_mail(now, mail, &mut self.wire, &mut out);
                    }
                }
                Some(ClientPost::Sentinel(mail)) => self.joiner.handle(mail, &mut out),
                Some(ClientPost::Replicator(mail)) => self.replicator.handle(mail, &mut out),
                Some(ClientPost::World(ToClientWorld::Flow(ToClient { body: Some(Down::Accept(accept)) }))) => {
                    self.participant.follow(accept)
                }
                Some(ClientPost::World(mail)) => self.participant.handle(mail),
                None => return,
            }
        }
    }
}
