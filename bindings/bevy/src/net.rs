//! A system's way to the client and its world.

use bevy_ecs::{prelude::*, system::SystemParam};
use greenroom::{AnyMessage, Client, Emotions, Error, Input, Modules};

/// The client, or while that is updating the world that it has lent.
pub(crate) struct Session {
    /// It is taken out for its update.
    pub client: Option<Client>,
    /// The client's world during a step, and otherwise a blank one.
    pub lent: greenroom::World,
    /// What the next update is to take.
    pub input: Option<AnyMessage>,
}

impl Session {
    pub fn world(&self) -> &greenroom::World {
        match &self.client {
            Some(client) => client.world(),
            None => &self.lent,
        }
    }

    pub fn world_mut(&mut self) -> &mut greenroom::World {
        match &mut self.client {
            Some(client) => client.world_mut(),
            None => &mut self.lent,
        }
    }
}

/// Gives a system all of Greenroom. Such a system runs on the main thread.
#[derive(SystemParam)]
pub struct Net<'w> {
    session: NonSendMut<'w, Session>,
}

impl Net<'_> {
    /// The client: to begin or end a session, to send, and to call. The plug-in updates it and
    /// takes its events.
    ///
    /// It fails in a step, as the client is in the middle of its update.
    pub fn client(&mut self) -> greenroom::Result<&mut Client> {
        self.session.client.as_mut().ok_or_else(|| {
            Error::NotAllowed(
                "the client is busy during a step: use `world_mut` there, or do this in `Update`"
                    .into(),
            )
        })
    }

    /// Greenroom's own world: its frame and clock, its players, and its queries.
    pub fn world(&self) -> &greenroom::World {
        self.session.world()
    }

    /// The same, to send events, reply, travel and so on. Bevy's entities show a change that is
    /// made here from the next step or update on.
    pub fn world_mut(&mut self) -> &mut greenroom::World {
        self.session.world_mut()
    }

    /// Gives the player's input to the next update. Call it in [`ReadInput`](crate::ReadInput).
    pub fn set_input<T: Input>(&mut self, input: &T) {
        self.session.input = Some(AnyMessage::of(input));
    }

    /// Joins a hub, with poses and emotions. Each member gets an entity with a
    /// [`Member`](crate::Member). For modules of your own, use the client's `connect_to_hub`.
    pub fn join_hub(&mut self, name: &str) -> greenroom::Result {
        self.client()?.connect_to_hub(name, |_| {
            Modules::new()
                .with(greenroom::Transform::default())
                .with(Emotions::default())
        })
    }
}
