//! Plays a game whose schema it reads as it starts, with no generated type, as a binding for an engine does.
//!
//! The rules live in an "engine" that the runtime borrows for each update, on the server and on the client.

use std::error::Error;
use std::time::{Duration, Instant};

use greenroom::{
    AnyMessage, Blueprint, Client, ClientEvent, Game, Hook, LentSimulation, MessageType, Schema,
    Server, To, Uuid, World,
};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, Value};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const WALKER: Uuid = Uuid::from_u128(1);

/// Stands for an engine's own protobuf library, which reads and writes fields by name.
struct Reflection {
    pool: DescriptorPool,
    schema: Schema,
}

impl Reflection {
    /// `protoc --include_imports --descriptor_set_out` gives the same descriptors.
    fn load() -> Result<Self> {
        let folders = ["examples/quickstart/proto", "proto"]
            .map(|folder| format!("{}/{folder}", env!("CARGO_MANIFEST_DIR")));
        let mut compiler = protox::Compiler::new(folders)?;
        let descriptors = compiler
            .include_imports(true)
            .open_file("game.proto")?
            .encode_file_descriptor_set();
        Ok(Self {
            pool: compiler.descriptor_pool(),
            schema: Schema::from_descriptors(&descriptors)?,
        })
    }

    fn find(&self, name: &str) -> MessageType {
        self.schema.find(name).expect("the schema declares it")
    }

    fn read(&self, message: &AnyMessage) -> DynamicMessage {
        let name = self
            .schema
            .name_of(message.message_type())
            .expect("it is of this schema");
        let descriptor = self
            .pool
            .get_message_by_name(name)
            .expect("the pool has the whole schema");
        DynamicMessage::decode(descriptor, message.bytes()).expect("the runtime has checked it")
    }

    fn write(&self, name: &str, field: &str, value: Value) -> AnyMessage {
        let ty = self.find(name);
        let mut message = self.read(&AnyMessage::new(ty, Vec::new()));
        message.set_field_by_name(field, value);
        AnyMessage::new(ty, message.encode_to_vec())
    }

    fn field(&self, message: &AnyMessage, field: &str) -> Option<Value> {
        Some(self.read(message).get_field_by_name(field)?.into_owned())
    }
}

/// One update's view of the engine. It borrows, which a `Simulation` cannot.
struct Rules<'a> {
    reflection: &'a Reflection,
    steps: &'a mut u64,
}

impl LentSimulation for Rules<'_> {
    type Snapshot = ();

    /// Bodies walk along Z, and the server pays each a coin for every metre.
    fn run(&mut self, hook: Hook<'_>, world: &mut World) -> greenroom::Result {
        let Hook::Step = hook else { return Ok(()) };
        *self.steps += 1;
        let reflection = self.reflection;
        for (player, body, ()) in world.inputs() {
            let Some(input) = world.soul(player).and_then(|soul| soul.any_input()) else {
                continue;
            };
            let stick = reflection
                .field(&input, "z")
                .and_then(|z| z.as_f32())
                .unwrap_or(0.0);
            let stride = 5.0 * stick.clamp(-1.0, 1.0) * world.dt();
            let mut body = world.entity_mut(body)?;
            let before = body.pose().position()[2];
            body.translate([0.0, 0.0, stride])?;
            let coins = (before + stride) as u32;
            body.set_any(&reflection.write("Purse", "coins", Value::U32(coins)))?;
            if coins == 3 && before < 3.0 {
                world.send_any(
                    To::All,
                    &reflection.write("Chat", "text", Value::String("three coins!".into())),
                )?;
            }
        }
        Ok(())
    }
}

fn main() -> Result {
    let reflection = Reflection::load()?;
    let schema = &reflection.schema;
    for ty in schema.message_types() {
        println!(
            "{:?}: {:?}",
            schema.name_of(ty).unwrap_or_default(),
            schema.kind_of(ty)
        );
    }

    let walker = Blueprint::new().with_any(reflection.write("Purse", "coins", Value::U32(0)));
    let game = Game::new("runtime-schema", "1", schema.clone())
        .prefab(WALKER, walker)
        .class("", WALKER);
    let server = Server::builder(game.clone())
        .bind("127.0.0.1:0")
        .no_world()
        .start()?;
    let mut hosted = server.host_world("default", (), ())?;
    let mut client = Client::connect(game, &server.url())?;

    let forward = reflection.write("Walk", "z", Value::F32(1.0));
    let mut server_steps = 0;
    let mut client_steps = 0;
    let deadline = Instant::now() + Duration::from_secs(10);
    while Instant::now() < deadline {
        hosted.update_with(&mut Rules {
            reflection: &reflection,
            steps: &mut server_steps,
        })?;
        client.update_with(
            &forward,
            &mut Rules {
                reflection: &reflection,
                steps: &mut client_steps,
            },
        )?;
        for event in client.events() {
            let ClientEvent::Message(message) = event else {
                continue;
            };
            println!(
                "the server says {:?}",
                reflection.field(&message.to_any(), "text")
            );
            let body = client.body().ok_or("the player has no body")?;
            for component in body.component_types().filter_map(|ty| body.get_any(ty)) {
                println!(
                    "the body has {:?} coins",
                    reflection.field(&component, "coins")
                );
            }
            println!("the server has run {server_steps} frames, and the client {client_steps}");
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Err("the server has not spoken in ten seconds".into())
}
