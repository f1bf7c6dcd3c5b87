//! A world's players: arriving, being let in, acting and leaving.

use super::Authority;
use crate::error::{Error, Result};
use crate::events::ServerEvent;
use crate::hooks::Approval;
use crate::ids::{Owner, PeerId};
use crate::mail::{
    Actions, Arrival, Changes, Decision, Departure, Down, EventOutcome, GameEvent, Nothing,
    PlayerMail, ToConnection, ToSentinel, Value, Viewer, decision, player_mail, seconds,
};
use crate::message::Message;
use crate::post::Post;
use crate::prediction::{InputFrame, InputLog, MoveQueue, Step, Timing};
use crate::reason::{Cause, Reason};
use crate::schema::Kind;
use crate::world::Soul;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Presence {
    /// It is loading, or has dropped.
    #[default]
    Away,
    Arrived,
    Approved,
    /// It has been sent `ServerReady`.
    Entered,
}

#[derive(Default)]
pub(super) struct Player {
    peer: PeerId,
    pub epoch: u32,
    pub presence: Presence,
    /// These two hold for the present level, and outlast a drop.
    was_approved: bool,
    pub playing: bool,
    /// The instances of the levels that it has.
    pub levels: Vec<u32>,
    pub last_prediction: u32,
    inputs: InputLog,
    moves: MoveQueue,
}

impl Authority {
    pub(super) fn decide(&self, owner: Owner, what: decision::What, out: &mut Vec<Post>) {
        if let Some(player) = self.players.get(&owner) {
            out.push(Post::Sentinel(ToSentinel::Decision(Decision {
                world: self.world.id,
                owner,
                epoch: player.epoch,
                what: Some(what),
            })));
        }
    }

    /// Calls a hook of the Mode with a player's Soul.
    fn call_about(
        &mut self,
        hook: &str,
        owner: Owner,
        call: impl FnOnce(&mut dyn crate::hooks::Mode, &mut crate::world::World, &Soul) -> Result,
    ) {
        if let Some(soul) = self.world.soul(owner).cloned() {
            let _span = self.span_about(owner);
            self.call(hook, |mode, world| call(mode, world, &soul));
        }
    }

    /// At the level of errors, so that whatever is logged at all has it.
    pub(super) fn span_about(&self, owner: Owner) -> tracing::span::EnteredSpan {
        tracing::error_span!("player", world = self.world.name(), %owner, frame = self.world.frame)
            .entered()
    }

    pub(super) fn fault(&mut self, owner: Owner, fault: Error) {
        let _span = self.span_about(owner);
        // At this level, as a client can cause thousands a second.
        tracing::debug!(%fault, "a player's message was refused");
        self.call("on_fault", |mode, world| {
            mode.on_fault(world, owner, &fault)
        });
    }

    /// The host of a world that it was in already.
    pub fn adopt_host(&mut self, owner: Owner, epoch: u32, playing: bool) {
        let player = Player {
            peer: PeerId::HOST,
            epoch,
            presence: Presence::Entered,
            was_approved: true,
            playing,
            ..Player::default()
        };
        self.players.insert(owner, player);
    }

    pub(super) fn players_leave_level(&mut self) {
        for (&owner, player) in &mut self.players {
            *player = Player {
                peer: player.peer,
                epoch: player.epoch,
                last_prediction: player.last_prediction,
                ..Player::default()
            };
            if let Ok(soul) = self.world.soul_mut(owner) {
                (soul.body, soul.viewpoint, soul.arrived) = (None, None, false);
            }
        }
    }

    pub(super) fn on_arrival(
        &mut self,
        Arrival {
            soul,
            peer,
            epoch,
            generation,
            levels,
            interpolation_gaps,
            spawner,
        }: Arrival,
        out: &mut Vec<Post>,
    ) {
        if generation != self.generation {
            return;
        }
        let owner = soul.owner;
        let player = self.players.entry(owner).or_default();
        (player.peer, player.epoch, player.presence, player.levels) =
            (peer, epoch, Presence::Arrived, levels);
        let was_approved = player.was_approved;
        self.stale_viewers.insert(owner);
        let arrive = |soul: &mut Soul| {
            soul.arrived = true;
            std::mem::replace(&mut soul.connected, true)
        };
        match self.world.soul_mut(owner).map(arrive) {
            Ok(true) => {}
            Ok(false) => self.call_about("on_player_resumed", owner, |mode, world, soul| {
                mode.on_player_resumed(world, soul)
            }),
            Err(_) => self.world.add_soul(Soul::new(soul)),
        }
        // A client of the first release does not tell its own, and most likely has the server's settings.
        let usual = self.settings.client.interpolation_gaps;
        let Ok(soul) = self.world.soul_mut(owner) else {
            return;
        };
        soul.spawner = spawner;
        soul.interpolation_gaps = interpolation_gaps
            .unwrap_or(usual)
            .min(self.max_interpolation_gaps.max(usual));
        let soul = soul.clone();
        let _span = self.span_about(owner);
        match if was_approved {
            Ok(Approval::Now)
        } else {
            self.mode.on_player_loaded(&mut self.world, &soul)
        } {
            Ok(Approval::Now) => self.approve(owner, out),
            Ok(Approval::Later) => {}
            Err(error) => self.decide(
                owner,
                decision::What::Kick(Reason::new(Cause::Refused, error.to_string()).kill_session()),
                out,
            ),
        }
    }

    pub(super) fn approve(&mut self, owner: Owner, out: &mut Vec<Post>) {
        let Some(player) = self.players.get_mut(&owner) else {
            return;
        };
        player.was_approved = true;
        if player.presence == Presence::Arrived {
            player.presence = Presence::Approved;
            let is_host = player.peer == PeerId::HOST;
            self.stale_viewers.insert(owner);
            // The last tiers of an earlier view may have come in after its departure.
            self.world.rewind.forget_player(owner);
            self.decide(owner, decision::What::Approved(Nothing {}), out);
            if is_host {
                self.decide(owner, decision::What::FirstSetConfirmed(Nothing {}), out);
            }
        }
    }

    pub(super) fn on_departure(&mut self, Departure { owner, dropped }: Departure) {
        let Some(player) = self.players.get_mut(&owner) else {
            return;
        };
        (player.presence, player.inputs, player.moves) = Default::default();
        self.changes.viewers_gone.push(owner);
        self.world.rewind.forget_player(owner);
        let was_connected = self
            .world
            .soul_mut(owner)
            .is_ok_and(|soul| std::mem::replace(&mut soul.connected, false));
        if !dropped {
            self.call_about("on_player_left", owner, |mode, world, soul| {
                mode.on_player_left(world, soul)
            });
            self.world.remove_soul(owner);
            self.players.remove(&owner);
        } else if was_connected {
            self.call_about("on_player_dropped", owner, |mode, world, soul| {
                mode.on_player_dropped(world, soul)
            });
        }
    }

    pub(super) fn on_player_mail(
        &mut self,
        PlayerMail { owner, epoch, what }: PlayerMail,
        out: &mut Vec<Post>,
    ) {
        let player = self
            .players
            .get_mut(&owner)
            .filter(|player| player.epoch == epoch && player.presence != Presence::Away);
        match (what, player) {
            (Some(player_mail::What::NotMoved(text)), _) => {
                self.fault(owner, Error::NotFound(text))
            }
            (Some(player_mail::What::Entered(_)), Some(player)) => {
                player.presence = Presence::Entered;
                if player.playing {
                    self.confirm_play(owner, 0, out);
                }
            }
            (Some(player_mail::What::LevelReady(instance)), Some(player)) => {
                player.levels.push(instance);
                self.stale_viewers.insert(owner);
            }
            (Some(player_mail::What::Begin(request)), Some(_)) => {
                self.on_begin_request(owner, request, out)
            }
            (Some(player_mail::What::Actions(actions)), player) => {
                if player.is_some() {
                    self.on_movement(owner, &actions);
                }
                self.on_events(owner, epoch, actions, out);
            }
            _ => {}
        }
    }

    fn on_movement(&mut self, owner: Owner, actions: &Actions) {
        let Some(player) = self.players.get_mut(&owner) else {
            return;
        };
        let (world, arrived) = (&self.world, self.clock.frames_at(seconds(actions.arrived)));
        let interpolation_gaps = world
            .soul(owner)
            .map_or(0.0, |soul| soul.interpolation_gaps);
        let timing = Timing {
            arrived,
            round_trip: seconds(actions.round_trip) * world.rates.tick(),
            interpolation_gaps,
        };
        let input = (actions.input.as_ref()).map(|input| {
            player
                .inputs
                .receive(input, world.frame, timing, world.schema(), &self.settings)
        });
        let moves = actions
            .moves
            .iter()
            .map(|message| player.moves.receive(world, owner, message));
        let faults: Vec<_> = input
            .into_iter()
            .chain(moves)
            .filter_map(Result::err)
            .collect();
        for fault in faults {
            self.fault(owner, fault);
        }
    }

    /// Travel keeps the Mode and the Soul, so an event counts until its sender has arrived in the next level. That
    /// word follows it on the stream, so only a move to another world or a drop can lose one.
    fn on_events(&mut self, owner: Owner, epoch: u32, actions: Actions, out: &mut Vec<Post>) {
        let is_here = self
            .players
            .get(&owner)
            .is_some_and(|player| player.epoch == epoch)
            && self.world.soul(owner).is_some_and(Soul::is_connected);
        for event in actions.events {
            let mut outcome = EventOutcome {
                number: event.number,
                is_heard: false,
            };
            if is_here {
                match self.read_event(event) {
                    Ok(value) => {
                        self.deliver(Message::new(self.world.schema(), value, owner, None), out);
                        outcome.is_heard = true;
                    }
                    Err(fault) => self.fault(owner, fault),
                }
            }
            if outcome.number != 0 {
                out.push(Post::Connection(
                    actions.peer,
                    ToConnection::Send(Down::EventOutcome(outcome).into()),
                ));
            }
        }
    }

    fn read_event(&self, event: GameEvent) -> Result<Value> {
        let schema = self.world.schema();
        let ty = schema.of_kind(event.r#type, Kind::Event);
        let ty = ty.ok_or_else(|| {
            Error::NotAllowed(format!(
                "message type {} is not an event, so a client cannot send it",
                event.r#type
            ))
        })?;
        let value = Value::new(
            ty,
            ty.from_wire(&event.payload, &|_| None)
                .map_err(|error| Error::Invalid(error.to_string()))?,
        );
        value
            .check(schema, self.world.limits(), |_| Ok(()))
            .map(|()| value)
    }

    fn deliver(&mut self, message: Message, out: &mut Vec<Post>) {
        self.call_about("on_message", message.sender, |mode, world, soul| {
            mode.on_message(world, soul, &message)
        });
        out.push(Post::Announce(ServerEvent::Message {
            world: self.world.name.clone(),
            message,
        }));
    }

    /// The host's input takes the same log as anyone's.
    pub fn give_input(&mut self, owner: Owner, input: InputFrame) {
        if let Some(player) = self
            .players
            .get_mut(&owner)
            .filter(|player| player.presence != Presence::Away)
        {
            player.inputs.insert(input);
        }
    }

    pub(super) fn apply_inputs(&mut self) {
        let (frame, rates, world) = (self.world.frame, self.world.rates, &mut self.world);
        let patience = self.settings.input_timeout * rates.tick();
        for (&owner, player) in &mut self.players {
            let input = player.inputs.take(frame, patience, world.schema());
            if let Ok(soul) = world.soul_mut(owner) {
                soul.begin_frame(input, rates.frame_time());
            }
            let allow = |entity, pose| self.mode.allow_move(world, entity, pose);
            for (entity, step) in player.moves.take(world, owner, &self.format, allow) {
                let Ok(mut entity) = world.entity_mut(entity) else {
                    continue;
                };
                match step {
                    Step::MoveTo(pose) => entity.accept_pose(pose, false),
                    Step::TeleportTo(pose) => entity.accept_pose(pose, true),
                    Step::PutBack => entity.overrule(),
                }
            }
        }
    }

    /// The players' frames whose input came in time, and those that went without, since the last call.
    #[cfg(feature = "runtime")]
    pub fn take_input_counts(&mut self) -> (u64, u64) {
        let counts = self
            .players
            .values_mut()
            .map(|player| std::mem::take(&mut player.inputs.counts));
        counts.fold((0, 0), |sum, (on_time, missed)| {
            (sum.0 + on_time, sum.1 + missed)
        })
    }

    pub(super) fn describe_viewers(&mut self, changes: &mut Changes) {
        for owner in std::mem::take(&mut self.stale_viewers) {
            let Some((player, soul)) = self.players.get(&owner).zip(self.world.soul(owner)) else {
                continue;
            };
            if player.presence != Presence::Away && player.peer != PeerId::HOST {
                changes.viewers.push(Viewer {
                    owner,
                    peer: player.peer,
                    epoch: player.epoch,
                    approved: player.presence >= Presence::Approved,
                    viewpoint: soul.viewpoint.map(Into::into),
                    body: soul.body().and_then(|body| self.world.store.slot(body)),
                    groups: soul.groups.clone(),
                    levels: player.levels.clone(),
                });
            }
        }
    }
}
