//! Turns a world's changes into the bytes of a replay.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::EPOCH;
use super::file::{write_header, write_record};
use crate::game::Game;
use crate::ids::{Entity, WorldId};
use crate::interest::Prediction;
use crate::level::Level;
use crate::mail::{
    Ack, Changes, Down, EntityState, Feedback, PoseFormat, ReplayChapter, ReplayHeader,
    ReplayLevel, ReplayRound, ReplayStage, ServerPacket, ToClient, Viewer, encode,
};
use crate::replication::server::Replicator;
use crate::world::Take;

/// A chapter ends at this many times the bytes of its first spawns. That bounds both what chapters
/// add to a file and what a seek decodes.
const CHAPTER_GROWTH: usize = 8;
/// The least bytes of a chapter.
const MIN_CHAPTER: usize = 64 << 10;

/// What a recorder sees.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The whole world, each entity as often as it is sent.
    World,
    /// All that a client draws, whose poses have been through interpolation already.
    Picture,
    /// What is in range of this entity. Nothing is sent late, as the last moment is what counts.
    Around(Entity),
}

impl Scope {
    fn eye(self) -> Option<Entity> {
        match self {
            Self::Around(eye) => Some(eye),
            Self::World | Self::Picture => None,
        }
    }
}

pub(crate) struct Recorder {
    game: Game,
    scope: Scope,
    /// The slot of the scope's eye, while that exists.
    eye_slot: Option<u32>,
    /// It is there from the first take on.
    replicator: Option<Replicator>,
    format: PoseFormat,
    levels: Vec<Arc<Level>>,
    focus: Option<Entity>,
    /// The reliable packets of this chapter so far.
    streamed: u64,
    /// The bytes that this chapter may still take.
    room: usize,
    /// The frame of the last take, and of the last that was written.
    frame: u64,
    written_frame: u64,
}

impl Recorder {
    pub fn new(game: Game, scope: Scope) -> Self {
        Self {
            game,
            scope,
            eye_slot: None,
            replicator: None,
            format: PoseFormat::default(),
            levels: Vec::new(),
            focus: None,
            streamed: 0,
            room: 0,
            frame: 0,
            written_frame: 0,
        }
    }

    /// Appends what a take adds to the file. The first must have the whole world.
    pub fn record(&mut self, mut take: Take, out: &mut Vec<u8>) {
        let mut replicator = self.replicator.take().unwrap_or_else(|| {
            write_header(&self.header(&take), out);
            Replicator::new(
                WorldId::default(),
                self.game.schema().clone(),
                take.rates,
                1.0,
            )
        });
        let mut changes = std::mem::take(&mut take.changes);
        self.adapt(&mut changes);
        let keeps_levels =
            (self.levels.iter().map(Arc::as_ptr)).eq(take.levels.iter().map(Arc::as_ptr));
        let is_cut = changes.reset.is_some() || !keeps_levels;
        let viewer = Viewer {
            owner: take.player,
            epoch: EPOCH,
            approved: true,
            body: self.eye_slot,
            groups: take.groups,
            reads_deltas: true,
            reads_parents: true,
            ..Viewer::default()
        };
        changes.viewers = vec![viewer.clone()];
        changes.viewers_gone = Vec::from_iter(is_cut.then_some(viewer.owner));
        self.frame = changes.frame;
        replicator.absorb(changes);

        let mut round = ReplayRound {
            frame: self.frame,
            ..ReplayRound::default()
        };
        let focus = self.scope.eye().or(take.focus);
        if !is_cut {
            round.packets = self.send(&mut replicator, &viewer);
            self.room = self.room.saturating_sub(size_of_all(&round.packets));
        }
        if is_cut || self.room == 0 || focus != self.focus {
            if !is_cut {
                replicator.restart_view(viewer.clone());
            }
            self.streamed = 0;
            self.levels = take.levels;
            self.focus = focus;
            let packets = self.send(&mut replicator, &viewer);
            self.room = MIN_CHAPTER.max(CHAPTER_GROWTH * size_of_all(&packets));
            round.chapter = Some(ReplayChapter {
                packets,
                stage: is_cut.then(|| self.stage()),
                focus: focus.map(Entity::to_bits),
            });
        }
        // A quiet world leaves a mark each second, for a file that is cut short.
        let is_mark_due = self.frame >= self.written_frame + take.rates.tick() as u64;
        if round.chapter.is_some() || !round.packets.is_empty() || is_mark_due {
            write_record(&round, out);
            self.written_frame = self.frame;
        }
        self.replicator = Some(replicator);
    }

    pub fn has_begun(&self) -> bool {
        self.replicator.is_some()
    }

    /// Appends the last of the file.
    pub fn finish(&self, out: &mut Vec<u8>) {
        if self.frame > self.written_frame {
            let round = ReplayRound {
                frame: self.frame,
                ..ReplayRound::default()
            };
            write_record(&round, out);
        }
    }

    fn header(&self, take: &Take) -> ReplayHeader {
        ReplayHeader {
            game: self.game.name().into(),
            game_version: self.game.version().into(),
            catalog: self.game.catalog().describe(),
            tick_rate: take.rates.tick() as u32,
            send_rate: take.rates.send() as u32,
            world: take.world.clone(),
            player: take.player.get(),
        }
    }

    fn stage(&self) -> ReplayStage {
        let describe = |level: &Arc<Level>| ReplayLevel {
            level: Some(level.reference()),
            description: level.describe(self.game.schema()),
        };
        ReplayStage {
            format: Some(self.format.clone()),
            levels: self.levels.iter().map(describe).collect(),
        }
    }

    /// Fits a batch to a viewer that has no link and simulates nothing.
    fn adapt(&mut self, changes: &mut Changes) {
        if let Some(rules) = &mut changes.reset {
            rules.byte_budget = 0;
            rules.keyframe_all = false;
            rules.report_paces = false;
            if self.scope != Scope::World {
                rules.format.update_frequency = 0.0;
                rules.near_radius = rules.leave_radius;
                rules.mid_radius = rules.leave_radius;
            }
            self.format = rules.format.clone();
            self.eye_slot = None;
        }
        for change in &mut changes.entities {
            let traits = &mut change.state.traits;
            traits.set_prediction(Prediction::Nobody);
            traits.owner_writes = false;
            traits.replicates_movement |= self.scope == Scope::Picture;
            traits
                .update_frequency
                .take_if(|_| self.scope != Scope::World);
            traits.always_relevant |= self.scope.eye().is_none();
            // A chapter then needs nothing of a level.
            traits.load_on_client &= change.entity.placement().is_none();
            if let Some(template) = &mut change.template {
                let prefab = self.game.catalog().prefab_by_index(traits.prefab);
                *template = prefab.cloned().unwrap_or_else(EntityState::plain);
                change.level = None;
            }
            if Some(change.entity) == self.scope.eye() {
                self.eye_slot = Some(change.slot);
            }
        }
        self.eye_slot
            .take_if(|slot| changes.despawns.contains(slot));
    }

    /// Packs the present round, and confirms all of it at once.
    fn send(&mut self, replicator: &mut Replicator, viewer: &Viewer) -> Vec<Bytes> {
        let sent = replicator.send_to_lone_view();
        let mut packets = Vec::new();
        for message in sent.messages {
            if let Ok(ToClient {
                body: Some(Down::Packet(packet)),
            }) = ToClient::decode(message)
            {
                self.streamed += 1;
                packets.push(encode(&packet));
            }
        }
        let first = sent
            .datagrams
            .first()
            .and_then(|it| ServerPacket::decode(it.clone()).ok());
        replicator.on_feedback(Feedback {
            owner: viewer.owner,
            epoch: EPOCH,
            ack: first.map(|first| Ack {
                first: first.sequence,
                count: sent.datagrams.len() as u32,
                runs: Vec::new(),
            }),
            applied: Some(self.streamed),
            ..Feedback::default()
        });
        packets.extend(sent.datagrams);
        packets
    }
}

fn size_of_all(packets: &[Bytes]) -> usize {
    packets.iter().map(Bytes::len).sum()
}
