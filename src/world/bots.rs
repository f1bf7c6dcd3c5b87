//! Players that have no connection, and whose inputs come from the authority's own code.

use std::collections::BTreeMap;

use super::{Order, Soul, Tie, World};
use crate::error::{Error, Result};
use crate::ids::Owner;
use crate::mail::{SoulRecord, Value};
use crate::message::AnyMessage;
use crate::schema::{Form, Input, Kind};

pub(crate) struct Bot {
    /// The class of the body that it asks for in each level.
    pub class: String,
    /// Its input for the next frame.
    pub input: Option<Value>,
}

#[derive(Default)]
pub(crate) struct Bots {
    pub by_owner: BTreeMap<Owner, Bot>,
    /// How many ids have been given.
    count: u32,
}

impl World {
    /// Adds a player with no connection. Drive it with [`set_bot_input`](Self::set_bot_input), and
    /// remove it with [`kick`](Self::kick).
    ///
    /// Its Soul is there at once. At the next frame boundary the Mode hears of it as of any player
    /// who has loaded the level and asks for a body of `class`, and so again after each travel.
    pub fn add_bot(&mut self, class: &str) -> Result<Owner> {
        self.store.shared.require_authority("add a bot")?;
        self.catalog().prefab_of_class(class)?;
        let bots = self.bots.by_owner.len() + 1;
        Error::check_limit(
            "the number of bots",
            "entities",
            self.limits().entities,
            bots,
        )?;

        // A restored world has bots, and one that was taken over has entities of its server's.
        let owner = loop {
            self.bots.count += 1;
            let owner = Owner::bot(self.bots.count);
            let owns_nothing = self.store.shared.ties.slots(owner, Tie::Owns).is_empty();
            if owns_nothing && self.soul(owner).is_none() {
                break owner;
            }
        };
        self.seat_bot(owner, class);
        self.orders.push(Order::AdmitBot(owner));
        Ok(owner)
    }

    pub(super) fn seat_bot(&mut self, owner: Owner, class: &str) {
        self.add_soul(Soul::new(SoulRecord {
            owner,
            ..SoulRecord::default()
        }));
        let bot = Bot {
            class: class.into(),
            input: None,
        };
        self.bots.by_owner.insert(owner, bot);
    }

    /// Gives a bot its input for the next frame. The simulation reads it as any player's, and what
    /// is held goes on until [`input_timeout`](crate::Settings::input_timeout).
    pub fn set_bot_input<T: Input>(&mut self, bot: Owner, input: &T) -> Result {
        self.set_any_bot_input(bot, &AnyMessage::of(input))
    }

    /// As [`set_bot_input`](Self::set_bot_input), for a type that is known only at run time.
    pub fn set_any_bot_input(&mut self, bot: Owner, input: &AnyMessage) -> Result {
        let schema = self.schema();
        let value = Value::from_any(schema, input, Kind::Input)?;
        value.check(schema, self.limits(), |_| Ok(()))?;
        let rounded = value.with_bytes(value.ty(schema).as_seen(&value.bytes, Form::PUBLIC));
        let Some(bot) = self.bots.by_owner.get_mut(&bot) else {
            return Err(Error::NotFound(format!(
                "player {bot} is no bot of this world"
            )));
        };
        bot.input = Some(rounded);
        Ok(())
    }
}
