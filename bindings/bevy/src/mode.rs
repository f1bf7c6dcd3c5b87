//! Notes what the game's Mode is told, for systems to read.
//!
//! A Mode is called when the Bevy world is out of reach. So its news waits for the next
//! [`AuthorityStep`](crate::AuthorityStep).

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use bevy_ecs::resource::Resource;
use greenroom::{
    Approval, BeginRequest, Bytes, Call, Entity, Error, Game, Level, Message, Mode, Owner, Pose,
    Result, Save, Soul, TransferEvent, World,
};

use crate::messages::{Called, Origin, PlayerEvent, Routes};

enum News {
    Player(PlayerEvent),
    Message(Message),
    Call(Call),
}

#[derive(Default)]
struct Contents {
    news: Vec<News>,
    /// The methods that systems answer.
    methods: Vec<&'static str>,
}

#[derive(Resource, Clone, Default)]
pub(crate) struct Inbox(Arc<Mutex<Contents>>);

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The game, with a Mode that reports here.
    pub fn listen_to(&self, game: Game) -> Game {
        let inbox = self.clone();
        let home = thread::current().id();
        game.wrap_mode(move |inner| {
            // A host's server may open more worlds, on its own threads. Those are not in Bevy.
            let inbox = (thread::current().id() == home).then(|| inbox.clone());
            if let Some(inbox) = &inbox {
                inbox.lock().news.clear();
            }
            Listening { inner, inbox }
        })
    }

    pub fn take_calls_of(&self, method: &'static str) {
        self.lock().methods.push(method);
    }

    pub fn deliver(&self, world: &mut bevy_ecs::world::World, routes: &Routes) {
        let waiting = std::mem::take(&mut self.lock().news);
        for news in waiting {
            match news {
                News::Player(event) => {
                    world.write_message(event);
                }
                News::Message(message) => routes.write(world, &message, Origin::Client),
                News::Call(call) => {
                    world.write_message(Called(call));
                }
            }
        }
    }
}

struct Listening {
    inner: Box<dyn Mode>,
    inbox: Option<Inbox>,
}

impl Listening {
    fn note(&self, news: News) {
        if let Some(inbox) = &self.inbox {
            inbox.lock().news.push(news);
        }
    }
}

#[deny(clippy::missing_trait_methods)]
impl Mode for Listening {
    fn on_player_loaded(&mut self, world: &mut World, soul: &Soul) -> Result<Approval> {
        let approval = self.inner.on_player_loaded(world, soul)?;
        self.note(News::Player(PlayerEvent::Loaded(soul.owner())));
        Ok(approval)
    }

    fn on_player_dropped(&mut self, world: &mut World, soul: &Soul) -> Result {
        self.note(News::Player(PlayerEvent::Dropped(soul.owner())));
        self.inner.on_player_dropped(world, soul)
    }

    fn on_player_resumed(&mut self, world: &mut World, soul: &Soul) -> Result {
        self.note(News::Player(PlayerEvent::Resumed(soul.owner())));
        self.inner.on_player_resumed(world, soul)
    }

    fn on_player_left(&mut self, world: &mut World, soul: &Soul) -> Result {
        self.note(News::Player(PlayerEvent::Left(soul.owner())));
        self.inner.on_player_left(world, soul)
    }

    fn on_message(&mut self, world: &mut World, soul: &Soul, message: &Message) -> Result {
        self.note(News::Message(message.clone()));
        self.inner.on_message(world, soul, message)
    }

    fn on_call(&mut self, world: &mut World, soul: &Soul, call: &Call) -> Result {
        let is_taken = |inbox: &Inbox| inbox.lock().methods.contains(&call.method());
        if !self.inbox.as_ref().is_some_and(is_taken) {
            return self.inner.on_call(world, soul, call);
        }
        self.note(News::Call(call.clone()));
        Ok(())
    }

    fn on_level_loaded(&mut self, world: &mut World, level: &Level) -> Result {
        self.inner.on_level_loaded(world, level)
    }

    fn on_take_over(&mut self, world: &mut World) -> Result {
        self.inner.on_take_over(world)
    }

    fn on_save(&mut self, world: &World) -> Result<Bytes> {
        self.inner.on_save(world)
    }

    fn on_restore(&mut self, world: &mut World, save: &Save) -> Result {
        self.inner.on_restore(world, save)
    }

    fn on_frame(&mut self, world: &mut World) -> Result {
        self.inner.on_frame(world)
    }

    fn on_player_begin_request(
        &mut self,
        world: &mut World,
        soul: &Soul,
        request: &BeginRequest,
    ) -> Result<Entity> {
        self.inner.on_player_begin_request(world, soul, request)
    }

    fn allow_upload(&mut self, world: &World, soul: &Soul, name: &str, size: usize) -> Result {
        self.inner.allow_upload(world, soul, name, size)
    }

    fn on_fetch(&mut self, world: &World, player: Owner, name: &str) -> Result<Bytes> {
        self.inner.on_fetch(world, player, name)
    }

    fn on_transfer(&mut self, world: &mut World, player: Owner, event: &TransferEvent) -> Result {
        self.inner.on_transfer(world, player, event)
    }

    fn on_world_message(&mut self, world: &mut World, from: &str, message: &Message) -> Result {
        self.inner.on_world_message(world, from, message)
    }

    fn allow_move(&mut self, world: &World, entity: Entity, pose: Pose) -> bool {
        self.inner.allow_move(world, entity, pose)
    }

    fn on_fault(&mut self, world: &mut World, player: Owner, fault: &Error) -> Result {
        self.inner.on_fault(world, player, fault)
    }
}
