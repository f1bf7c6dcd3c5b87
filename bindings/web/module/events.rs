//! Turns the core's events into the page's.

use greenroom::{
    Answer, CallError, CallId, ClientEvent, HubEvent, Load, Message, MessageType, Schema,
    TransferEvent, TransferId, Uuid,
};

use crate::bridge::{Event, Level, Nothing, Progress, Value, event::What};
use crate::convert::{ending, failure};
use crate::numbers::Numbers;
use crate::rows::Rows;

/// Something that ends in one `done` or `failed`.
#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Call(CallId),
    Transfer(TransferId),
}

#[derive(Default)]
pub struct Events {
    pub rows: Rows,
    pub tasks: Numbers<Task>,
    /// The loads that the page is to finish, if it loads by hand.
    pub loads: Option<Numbers<Load>>,
    /// The components whose changes the page wants. The others would only cost it time.
    pub watched: Vec<MessageType>,
}

fn value_of(message: &Message) -> Value {
    Value {
        r#type: message.name().into(),
        bytes: message.to_any().bytes().into(),
    }
}

fn level(name: String, uuid: Uuid) -> Level {
    Level {
        name,
        uuid: uuid.to_string(),
        ..Level::default()
    }
}

impl Events {
    pub fn translate(&mut self, schema: &Schema, event: ClientEvent, out: &mut Vec<Event>) {
        // The page hears of a refusal once, with its code if it has one.
        if let ClientEvent::BodyRefusedWith { code, .. } = event
            && let Some(What::BodyRefused(why)) = out.last_mut().and_then(|it| it.what.as_mut())
        {
            why.code = Some(code);
            return;
        }
        let mut about = Event::default();
        if let Some(what) = self.what(schema, event, &mut about) {
            about.what = Some(what);
            out.push(about);
        }
    }

    fn what(&mut self, schema: &Schema, event: ClientEvent, about: &mut Event) -> Option<What> {
        Some(match event {
            ClientEvent::Connected {
                player, resumed, ..
            } => {
                about.player = player.get();
                What::Connected(resumed)
            }
            ClientEvent::ConnectFailed(reason) => What::ConnectFailed(ending(&reason)),
            ClientEvent::Disconnected(reason) => What::Disconnected(ending(&reason)),
            ClientEvent::LoadLevel {
                load,
                name,
                uuid,
                additive,
                is_missing,
                ..
            } => {
                about.id = self.loads.as_mut().map_or(0, |loads| loads.of(load));
                What::LoadLevel(Level {
                    additive,
                    is_missing,
                    ..level(name, uuid)
                })
            }
            ClientEvent::UnloadLevel { name, uuid, .. } => What::UnloadLevel(level(name, uuid)),
            ClientEvent::Ready => What::Ready(Nothing {}),
            ClientEvent::WorldClosed(reason) => What::WorldClosed(ending(&reason)),
            ClientEvent::Playing(body) => {
                about.entity = body.map(|body| body.to_bits());
                What::Playing(Nothing {})
            }
            ClientEvent::BodyRefused(text) => What::BodyRefused(failure("Refused", text)),
            ClientEvent::Message(message) => {
                about.entity = message.entity().map(|entity| entity.to_bits());
                about.player = message.sender().get();
                What::Message(value_of(&message))
            }
            ClientEvent::Unconfirmed(message) => What::Unconfirmed(value_of(&message)),
            ClientEvent::Effect {
                effect,
                frame,
                replayed,
                ..
            } => {
                about.frame = frame as f64;
                let kind = if replayed {
                    What::ReplayedEffect
                } else {
                    What::Effect
                };
                kind(value_of(&effect))
            }
            ClientEvent::Resynchronised => What::Resynchronised(Nothing {}),
            ClientEvent::Answer(answer) => self.of_answer(&answer, about),
            ClientEvent::Transfer(event) => self.of_transfer(event, about)?,
            ClientEvent::Hub(event) => of_hub(event)?,
            event => self.of_entity(schema, event, about)?,
        })
    }

    fn of_entity(
        &mut self,
        schema: &Schema,
        event: ClientEvent,
        about: &mut Event,
    ) -> Option<What> {
        let (entity, what) = match event {
            ClientEvent::Spawned(entity) => {
                self.rows.add(entity);
                (entity, What::Spawned(Nothing {}))
            }
            ClientEvent::Despawned(entity) => {
                (entity, What::Despawned(self.rows.remove(entity)? as u32))
            }
            ClientEvent::SpawnRejected(entity) => (entity, What::SpawnRejected(Nothing {})),
            ClientEvent::Changed {
                entity,
                component,
                frame,
                ..
            } if self.watched.contains(&component) => {
                about.frame = frame as f64;
                (entity, What::Changed(schema.name_of(component)?.into()))
            }
            ClientEvent::RoleChanged {
                entity,
                role,
                owner,
                ..
            } => {
                about.player = owner.get();
                (entity, What::RoleChanged(format!("{role:?}")))
            }
            _ => return None,
        };
        about.entity = Some(entity.to_bits());
        Some(what)
    }

    fn of_answer(&mut self, answer: &Answer, about: &mut Event) -> What {
        about.id = self.tasks.retire(Task::Call(answer.id()));
        match answer.get_any() {
            Ok(reply) => What::Done(Value {
                r#type: answer.method().into(),
                bytes: reply.into(),
            }),
            Err(CallError::Refused { code, text, .. }) => {
                let mut refusal = failure("Refused", text);
                refusal.code = code;
                What::Failed(refusal)
            }
            Err(error @ CallError::NotSent) => What::Failed(failure("NotSent", error)),
            Err(error) => What::Failed(failure("Unknown", error)),
        }
    }

    fn of_transfer(&mut self, event: TransferEvent, about: &mut Event) -> Option<What> {
        let (id, what) = match event {
            TransferEvent::Progress { id, done, size, .. } => {
                about.id = self.tasks.of(Task::Transfer(id));
                return Some(What::Progress(Progress {
                    done: done as f64,
                    size: size as f64,
                }));
            }
            TransferEvent::Sent { id, .. } => (id, What::Done(Value::default())),
            TransferEvent::Received { id, name, data, .. } => {
                let received = Value {
                    r#type: name,
                    bytes: data.into(),
                };
                (id, What::Done(received))
            }
            TransferEvent::Failed { id, reason, .. } => {
                (id, What::Failed(failure("Transfer", reason)))
            }
            _ => return None,
        };
        about.id = self.tasks.retire(Task::Transfer(id));
        Some(what)
    }
}

/// The page hears of members from their modules, in order with what they send.
fn of_hub(event: HubEvent) -> Option<What> {
    match event {
        HubEvent::LocalConnected => Some(What::HubJoined(Nothing {})),
        HubEvent::LocalDisconnected(reason) => Some(What::HubLeft(ending(&reason))),
        HubEvent::ConnectFailed(reason) => Some(What::HubRefused(ending(&reason))),
        HubEvent::PayloadRefused(reason) => Some(What::PayloadRefused(ending(&reason))),
        _ => None,
    }
}
