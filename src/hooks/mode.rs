//! The hooks by which a game decides what happens in a world that has the authority.

use bytes::Bytes;
use uuid::Uuid;

use crate::blueprint::Blueprint;
use crate::error::{Error, Result};
use crate::events::{Call, TransferEvent};
use crate::ids::{Entity, Owner};
use crate::level::Level;
use crate::message::Message;
use crate::pose::Pose;
use crate::save::Save;
use crate::world::{Soul, World};

/// The decisions of a world's authority. Every method has a default.
#[allow(
    unused_variables,
    reason = "the defaults name their parameters for the documentation"
)]
pub trait Mode: 'static {
    /// A level is loaded and its entities are placed: spawn whatever else it needs.
    fn on_level_loaded(&mut self, world: &mut World, level: &Level) -> Result {
        Ok(())
    }

    /// A client has lost its server for good, and this new Mode takes over what it had of the
    /// world.
    ///
    /// No other hook has prepared it: the level is loaded and the player is in already. The world
    /// lacks all that the client was not sent. See [`take_over`](crate::ClientSettings::take_over).
    fn on_take_over(&mut self, world: &mut World) -> Result {
        Ok(())
    }

    /// The world is being [saved](World::save), as it is now. Return whatever else this Mode needs
    /// to carry on, in any form. An `Err` fails the save.
    fn on_save(&mut self, world: &World) -> Result<Bytes> {
        Ok(Bytes::new())
    }

    /// The world has opened from a save, with its levels and entities. This is called in place of
    /// [`on_level_loaded`](Self::on_level_loaded). An `Err` closes the world.
    fn on_restore(&mut self, world: &mut World, save: &Save) -> Result {
        Ok(())
    }

    /// The authority's own logic, once a frame, after
    /// [`Simulation::step`](crate::Simulation::step).
    fn on_frame(&mut self, world: &mut World) -> Result {
        Ok(())
    }

    /// A player has loaded the level, on joining or after travel. An `Err` refuses it. The default
    /// lets it in.
    fn on_player_loaded(&mut self, world: &mut World, soul: &Soul) -> Result<Approval> {
        Ok(Approval::Now)
    }

    /// A player asks for a body: spawn one where it belongs, or refuse with an `Err`.
    ///
    /// The player comes to own it. The body before it despawns, if the player still owns that.
    /// The default spawns the class's prefab at the origin.
    fn on_player_begin_request(
        &mut self,
        world: &mut World,
        soul: &Soul,
        request: &BeginRequest,
    ) -> Result<Entity> {
        world.spawn(request.blueprint(Pose::IDENTITY))
    }

    /// A player's link failed. Its body stays, without input, until it resumes or its grace ends.
    fn on_player_dropped(&mut self, world: &mut World, soul: &Soul) -> Result {
        Ok(())
    }

    /// A dropped player is back.
    fn on_player_resumed(&mut self, world: &mut World, soul: &Soul) -> Result {
        Ok(())
    }

    /// A player leaves this world for good. Whatever it still owns after this call despawns, unless
    /// that [outlasts its owner](Blueprint::outlasts_owner).
    fn on_player_left(&mut self, world: &mut World, soul: &Soul) -> Result {
        Ok(())
    }

    /// A player sent an event. One that was on its way during travel comes while the player loads,
    /// and has no body.
    fn on_message(&mut self, world: &mut World, soul: &Soul, message: &Message) -> Result {
        Ok(())
    }

    /// A player has made a call. Answer it with [`World::reply`], now or later.
    ///
    /// An [`Error::Refused`] or [`Error::RefusedWith`] goes to the caller. Any other `Err` is
    /// logged, and the caller is told that the outcome is unknown. The default refuses.
    fn on_call(&mut self, world: &mut World, soul: &Soul, call: &Call) -> Result {
        Err(Error::Refused(format!(
            "this world does not answer `{}`",
            call.method()
        )))
    }

    /// Whether a player may upload `size` bytes under that name. The player gets the sentence of an
    /// `Err`. The default refuses.
    fn allow_upload(&mut self, world: &World, soul: &Soul, name: &str, size: usize) -> Result {
        Err(Error::Refused("this world takes no uploads".into()))
    }

    /// A player asks for data by a name, such as a level that it lacks. The name is the player's
    /// word: do not trust it as a path. A player who is still joining has no Soul yet.
    ///
    /// Errors are as for [`on_call`](Self::on_call). The default refuses.
    fn on_fetch(&mut self, world: &World, player: Owner, name: &str) -> Result<Bytes> {
        Err(Error::Refused("this world has nothing to fetch".into()))
    }

    /// News of a transfer to or from a player.
    fn on_transfer(&mut self, world: &mut World, player: Owner, event: &TransferEvent) -> Result {
        Ok(())
    }

    /// The world `from` sent an event, by [`World::send_to_world`].
    fn on_world_message(&mut self, world: &mut World, from: &str, message: &Message) -> Result {
        Ok(())
    }

    /// Whether an owner may move its entity to `pose`. A no puts the owner back. The default allows
    /// all.
    fn allow_move(&mut self, world: &World, entity: Entity, pose: Pose) -> bool {
        true
    }

    /// Something from or about a player was refused and changed nothing, such as a forged write.
    ///
    /// For an event to or from another world, the player is [`Owner::SERVER`].
    fn on_fault(&mut self, world: &mut World, player: Owner, fault: &Error) -> Result {
        Ok(())
    }
}

/// The default decisions.
impl Mode for () {}

/// When a player who has loaded is let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// At once.
    Now,
    /// When the game calls [`World::approve`].
    Later,
}

/// A player's request for a body.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BeginRequest {
    /// One of the game's player classes, or empty.
    pub class: String,
    /// Where the client would like to be. It is the client's word and no more.
    pub wanted: Pose,
    /// This is the class's prefab. The empty class may have none.
    pub(crate) prefab: Option<Uuid>,
    /// This is the player who asks.
    pub(crate) owner: Owner,
}

impl BeginRequest {
    /// A body of the requested class at `pose`, owned by the player. It gets the GUID that the
    /// client has predicted, whatever else the Mode spawns first.
    pub fn blueprint(&self, pose: Pose) -> Blueprint {
        Blueprint {
            prefab: self.prefab,
            is_requested_body: true,
            ..Blueprint::at(pose).owned_by(self.owner)
        }
    }
}
