//! What all peers of a game agree on.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc};

use greenroom::{AnyMessage, Game, Level, LevelFolder, MessageType, Schema, Settings};

use crate::blueprint::gr_blueprint;
use crate::handles;
use crate::outputs::{Memory, Outputs};
use crate::status::{Failure, Result, gr_status, guard, guard_destroy};
use crate::values::{gr_bytes, gr_message, gr_text, gr_type, gr_uuid, required};

/// A game's schema, prefabs, levels and settings. A client, a server or a sim copies it when it is
/// created, so declare everything before that.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct gr_game {
    id: u64,
}

/// The schema's types by their numbers in C, which count from 1.
pub struct Types {
    list: Vec<MessageType>,
    numbers: HashMap<MessageType, gr_type>,
}

impl Types {
    fn of(schema: &Schema) -> Self {
        let list = Vec::from_iter(schema.message_types());
        let numbers = list.iter().copied().zip(1..).collect();
        Self { list, numbers }
    }

    pub fn get(&self, number: gr_type) -> Result<MessageType> {
        let ty = self.list.get((number as usize).wrapping_sub(1)).copied();
        ty.ok_or_else(|| Failure::invalid(format!("{number} is not a type of this game")))
    }

    pub fn number(&self, ty: MessageType) -> gr_type {
        self.numbers.get(&ty).copied().unwrap_or(0)
    }

    pub fn message(&self, message: gr_message) -> Result<AnyMessage> {
        let ty = self.get(message.r#type)?;
        Ok(AnyMessage::new(ty, message.bytes.copy("bytes")?))
    }

    pub fn show(&self, message: &AnyMessage, memory: &mut Memory) -> gr_message {
        gr_message {
            r#type: self.number(message.message_type()),
            bytes: memory.bytes(message.bytes()),
        }
    }
}

#[derive(Clone)]
pub struct Declaration {
    pub game: Game,
    pub settings: Settings,
    pub types: Arc<Types>,
}

struct GameObject {
    declaration: RefCell<Declaration>,
    outputs: Outputs,
}

impl gr_game {
    fn object(self) -> Result<Rc<GameObject>> {
        handles::get(self.id, "gr_game")
    }

    pub fn declaration(self) -> Result<Declaration> {
        Ok(self.object()?.declaration.borrow().clone())
    }

    fn extend(self, add: impl FnOnce(Game, &Types) -> Result<Game>) -> gr_status {
        guard(|| {
            let object = self.object()?;
            let mut declaration = object.declaration.borrow_mut();
            declaration.game = add(declaration.game.clone(), &declaration.types)?;
            Ok(())
        })
    }
}

/// `schema` is the file that `greenroom schema` writes. A server refuses a client of another name,
/// version, schema or set of prefabs.
#[unsafe(no_mangle)]
pub extern "C" fn gr_game_create(
    name: gr_text,
    version: gr_text,
    schema: gr_bytes,
    out: Option<&mut gr_game>,
) -> gr_status {
    guard(|| {
        let out = required(out, "out")?;
        let (name, version) = (name.required("name")?, version.required("version")?);
        let schema = Schema::from_descriptors(&schema.copy("schema")?).map_err(|error| {
            Failure::invalid(format!(
                "{error}; give the file that `greenroom schema` writes"
            ))
        })?;
        let declaration = Declaration {
            types: Arc::new(Types::of(&schema)),
            game: Game::new(&name, &version, schema),
            settings: Settings::default(),
        };
        let object = GameObject {
            declaration: RefCell::new(declaration),
            outputs: Outputs::default(),
        };
        out.id = handles::reserve();
        handles::insert(out.id, object);
        Ok(())
    })
}

/// What was created from the game goes on.
#[unsafe(no_mangle)]
pub extern "C" fn gr_game_destroy(game: gr_game) -> gr_status {
    guard_destroy(|| handles::destroy::<GameObject>(game.id, "gr_game"))
}

/// Finds an input, a component or an event by its protobuf name, such as "park.Ball". The numbers
/// follow from the schema, so look them up at each start.
#[unsafe(no_mangle)]
pub extern "C" fn gr_game_find_type(
    game: gr_game,
    name: gr_text,
    out: Option<&mut gr_type>,
) -> gr_status {
    guard(|| {
        let (declaration, name) = (game.declaration()?, name.required("name")?);
        let Some(ty) = declaration.game.schema().find(&name) else {
            let text = format!("the schema has no input, component or event `{name}`");
            return Err(Failure::not_found(text));
        };
        *required(out, "out")? = declaration.types.number(ty);
        Ok(())
    })
}

/// A type's full protobuf name.
#[unsafe(no_mangle)]
pub extern "C" fn gr_game_type_name(
    game: gr_game,
    r#type: gr_type,
    out: Option<&mut gr_text>,
) -> gr_status {
    guard(|| {
        let declaration = game.declaration()?;
        let name = declaration
            .game
            .schema()
            .name_of(declaration.types.get(r#type)?);
        let text = |memory: &mut Memory| Ok(memory.text(name.unwrap_or_default()));
        game.object()?.outputs.give("type_name", out, text)
    })
}

/// Declares a prefab: default components and flags, which both ends know and which are never sent.
#[unsafe(no_mangle)]
pub extern "C" fn gr_game_add_prefab(
    game: gr_game,
    prefab: gr_uuid,
    blueprint: Option<&gr_blueprint>,
) -> gr_status {
    game.extend(|game, types| {
        let blueprint = required(blueprint, "blueprint")?.get(types)?;
        Ok(game.prefab(prefab_uuid(prefab)?, blueprint))
    })
}

/// Declares a name under which a client asks for a body of that prefab. A client that names no
/// class asks for "".
#[unsafe(no_mangle)]
pub extern "C" fn gr_game_add_class(game: gr_game, name: gr_text, prefab: gr_uuid) -> gr_status {
    game.extend(|game, _| Ok(game.class(&name.required("name")?, prefab_uuid(prefab)?)))
}

fn prefab_uuid(prefab: gr_uuid) -> Result<greenroom::Uuid> {
    let uuid = prefab.get();
    uuid.ok_or_else(|| Failure::invalid("`prefab` is all zeros"))
}

/// Adds an empty level. The first level is the default. In a game with no levels and no folder,
/// every name is an empty level.
#[unsafe(no_mangle)]
pub extern "C" fn gr_game_add_level(game: gr_game, name: gr_text) -> gr_status {
    game.extend(|game, _| {
        let name = name.required("name")?;
        if name.is_empty() {
            return Err(Failure::invalid("`name` is empty"));
        }
        Ok(game.level(Level::named(&name)))
    })
}

/// Adds a level from the text of a level file, after the prefabs that it uses. `path` is what
/// errors call it.
#[unsafe(no_mangle)]
pub extern "C" fn gr_game_add_level_text(game: gr_game, text: gr_text, path: gr_text) -> gr_status {
    game.extend(|game, _| {
        let level = Level::from_toml(&text.required("text")?, &path.required("path")?, &game)?;
        Ok(game.level(level))
    })
}

/// Reads the levels that were not added from the files of a folder, when they are needed.
#[unsafe(no_mangle)]
pub extern "C" fn gr_game_set_level_folder(game: gr_game, path: gr_text) -> gr_status {
    game.extend(|game, _| Ok(game.level_source(LevelFolder::new(path.required("path")?))))
}

/// Replaces the settings by the text of a settings file. `path` is what errors call it.
#[unsafe(no_mangle)]
pub extern "C" fn gr_game_set_settings(game: gr_game, text: gr_text, path: gr_text) -> gr_status {
    guard(|| {
        let object = game.object()?;
        let settings = Settings::from_toml(&text.required("text")?, &path.required("path")?)?;
        object.declaration.borrow_mut().settings = settings;
        Ok(())
    })
}
