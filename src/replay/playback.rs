//! Where a replay is, and the packets that have come due there.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use prost::Message;

use super::file::Records;
use super::{EPOCH, Replay};
use crate::error::{Error, Result};
use crate::game::Game;
use crate::ids::Entity;
use crate::mail::{
    Down, HandshakeAccept, LoadAdditive, LoadLevel, ReplayChapter, ReplayRound, ReplayStage,
    ServerPacket, ToClientConnection, ToClientReplicator, ToClientWorld, Update,
};
use crate::post::ClientPost;
use crate::reason::{Cause, Reason};
use crate::replication::client::ClientReplicator;
use crate::settings::Limits;
use crate::translator::Translator;

const MAX_SPEED: f64 = 64.0;
/// A seek decodes at least these seconds before its target, so that what is drawn late is there.
const RUN_UP: f64 = 1.0;

/// Why the world is to be built anew from a chapter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Jump {
    /// The replay has begun, or has played up to a cut.
    Cut,
    /// The events on the way are not told.
    Seek,
}

/// The controls of the replay that a client plays.
pub struct Playback {
    replay: Replay,
    pub(crate) translator: Option<Translator>,
    /// The time to show, in frames.
    time: f64,
    speed: f64,
    pub(crate) jump: Option<Jump>,
    /// The entity for a camera to follow.
    pub(crate) focus: Option<Entity>,
    /// The index of the chapter that is being read.
    chapter: usize,
    /// The next round, and those after it.
    next: Option<ReplayRound>,
    rest: Records,
    decoder: ClientReplicator,
}

impl Playback {
    pub(crate) fn new(replay: &Replay, game: &Game, limits: Limits) -> Result<Self> {
        let header = replay.header();
        if header.game != game.name() {
            return Err(Error::Invalid(format!(
                "the replay is of the game {:.64?}, and this is {:?}",
                header.game,
                game.name()
            )));
        }
        let translator = Translator::for_server(game.catalog(), &header.catalog)
            .map_err(|reason| Error::Invalid(format!("the replay cannot be played: {reason}")))?;
        let mut playback = Self {
            replay: replay.clone(),
            translator,
            time: replay.first_frame(),
            speed: 1.0,
            jump: Some(Jump::Cut),
            focus: None,
            chapter: 0,
            next: None,
            rest: Records::default(),
            decoder: ClientReplicator::new(game.catalog().clone(), limits),
        };
        playback.decode(Down::Accept(playback.accept()), &mut Vec::new())?;
        Ok(playback)
    }

    /// The replay that it plays.
    pub fn replay(&self) -> &Replay {
        &self.replay
    }

    /// How far it has played. It stops at the replay's [duration](Replay::duration).
    pub fn position(&self) -> Duration {
        self.replay.position_of(self.time)
    }

    /// Jumps there in the next update, or to the end if that is sooner. The game is told how the
    /// entities differ, and of no event in between.
    pub fn seek(&mut self, position: Duration) {
        let time = self.replay.first_frame() + position.as_secs_f64() * self.replay.rates().tick();
        self.time = time.min(self.replay.0.last_frame as f64);
        self.jump = Some(Jump::Seek);
    }

    /// How many times as fast as it was recorded it plays.
    pub fn speed(&self) -> f64 {
        self.speed
    }

    /// From 0, which pauses it, to 64.
    pub fn set_speed(&mut self, speed: f64) -> Result {
        if !(0.0..=MAX_SPEED).contains(&speed) {
            return Err(Error::Invalid(format!(
                "a replay's speed must be from 0 to {MAX_SPEED}, not {speed}"
            )));
        }
        self.speed = speed;
        Ok(())
    }

    /// What a server would have said, had this been live.
    pub(crate) fn accept(&self) -> HandshakeAccept {
        let header = self.replay.header();
        HandshakeAccept {
            owner: header.player,
            tick_rate: header.tick_rate,
            send_rate: header.send_rate,
            catalog: header.catalog.clone(),
            ..HandshakeAccept::default()
        }
    }

    pub(crate) fn time(&self) -> f64 {
        self.time
    }

    pub(crate) fn is_at_the_end(&self) -> bool {
        self.time >= self.replay.0.last_frame as f64
    }

    /// Lets time pass, up to the next cut or the end. Returns whether it is at a cut.
    pub(crate) fn advance(&mut self, elapsed: Duration) -> bool {
        self.time += elapsed.as_secs_f64() * self.speed * self.replay.rates().tick();
        self.time = self.time.min(self.replay.0.last_frame as f64);
        let later = self.replay.0.chapters[self.chapter + 1..].iter();
        let mut passed = later.take_while(|chapter| chapter.frame as f64 <= self.time);
        let Some(cut) = passed.find(|chapter| chapter.is_cut) else {
            return false;
        };
        self.time = cut.frame as f64;
        true
    }

    /// The index of the chapter from which to come to the present time.
    fn chapter_to_begin(&self) -> usize {
        let chapters = &self.replay.0.chapters;
        let begun = chapters.partition_point(|chapter| chapter.frame as f64 <= self.time);
        let early = self.time - RUN_UP * self.replay.rates().tick();
        let fits = chapters[..begun]
            .iter()
            .rposition(|it| it.is_cut || it.frame as f64 <= early);
        fits.unwrap_or(0)
    }

    /// The levels of the present time.
    pub(crate) fn stage(&self) -> Arc<ReplayStage> {
        self.replay.0.chapters[self.chapter_to_begin()]
            .stage
            .clone()
    }

    /// Carries out a jump. Returns the frame from which it reads on, and all that there is then.
    pub(crate) fn begin(&mut self) -> Result<(f64, Vec<Update>), Reason> {
        self.jump = None;
        self.chapter = self.chapter_to_begin();
        self.rest = self.replay.0.chapters[self.chapter].rounds.clone();
        self.step();
        let round = self.step().unwrap_or_default();
        let updates = self.open(round.chapter.unwrap_or_default())?;
        Ok((round.frame as f64, updates))
    }

    /// Takes the next round.
    fn step(&mut self) -> Option<ReplayRound> {
        // Every record was checked when the replay was opened.
        std::mem::replace(&mut self.next, self.rest.next().unwrap_or_default())
    }

    /// The frame and the news of the next round, unless that is after `until` or after a cut.
    pub(crate) fn read(&mut self, until: f64) -> Result<Option<(f64, Vec<Update>)>, Reason> {
        let is_due = self.next.as_ref().is_some_and(|round| {
            let is_cut = round.chapter.as_ref().is_some_and(|it| it.stage.is_some());
            round.frame as f64 <= until && !is_cut
        });
        let Some(round) = is_due.then(|| self.step()).flatten() else {
            return Ok(None);
        };
        let mut updates = self.decode_all(round.packets)?;
        if let Some(chapter) = round.chapter {
            self.chapter += 1;
            // Its spawns are of entities that are there, and tell what the last had held back.
            updates.extend(self.open(chapter)?);
        }
        Ok(Some((round.frame as f64, updates)))
    }

    /// Gives the decoder a fresh start. Spawns are relative to no level, so it gets no description.
    fn open(&mut self, chapter: ReplayChapter) -> Result<Vec<Update>, Reason> {
        self.focus = chapter.focus.map(Entity::from_bits);
        let stage = self.replay.0.chapters[self.chapter].stage.clone();
        let main = LoadLevel {
            epoch: EPOCH,
            format: stage.format.clone(),
            ..LoadLevel::default()
        };
        self.decode(Down::LoadLevel(main), &mut Vec::new())?;
        for level in &stage.levels {
            let load = LoadAdditive {
                level: level.level.clone(),
                ..LoadAdditive::default()
            };
            self.decode(Down::LoadAdditive(load), &mut Vec::new())?;
        }
        self.decode_all(chapter.packets)
    }

    fn decode_all(&mut self, packets: Vec<Bytes>) -> Result<Vec<Update>, Reason> {
        let mut updates = Vec::new();
        for packet in packets {
            let packet = ServerPacket::decode(packet).map_err(|cause| unplayable(&cause))?;
            self.decode(Down::Packet(packet), &mut updates)?;
        }
        Ok(updates)
    }

    fn decode(&mut self, message: Down, updates: &mut Vec<Update>) -> Result<(), Reason> {
        let mut posts = Vec::new();
        self.decoder
            .handle(ToClientReplicator::Flow(message.into()), &mut posts);
        self.decoder
            .handle(ToClientReplicator::Read(u64::MAX), &mut posts);
        for post in posts {
            match post {
                ClientPost::World(ToClientWorld::Update(update)) => updates.push(Update {
                    missed: 0,
                    ..update
                }),
                ClientPost::Connection(ToClientConnection::Close(why)) => {
                    return Err(unplayable(&why.text));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn unplayable(cause: &dyn fmt::Display) -> Reason {
    Reason::new(
        Cause::Protocol,
        format!("the replay cannot be played: {cause}"),
    )
}

impl fmt::Debug for Playback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Playback")
            .field("position", &self.position())
            .field("speed", &self.speed)
            .finish_non_exhaustive()
    }
}
