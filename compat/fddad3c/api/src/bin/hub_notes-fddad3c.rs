//! A social app that adds a type of its own, against a server that has never heard of it.
//!
//!     cargo run -- serve
//!     cargo run --example hub_notes -- 127.0.0.1:7777 "Back in five"     # in two terminals

use std::time::Duration;

use greenroom::{Client, ClientEvent, Game, HubEvent, Module, Modules, Registry, Result, Schema, Transform, prost};

/// Any protobuf message will do. This one is written out, and prost-build generates the same.
#[derive(Clone, PartialEq, prost::Message)]
struct Note {
    #[prost(string, tag = "1")]
    text: String,
}

impl prost::Name for Note {
    const NAME: &'static str = "Note";
    const PACKAGE: &'static str = "notes";
}

/// The note over one member's head. It is state, so those who come later see it too.
struct Placard(Option<Note>);

impl Module for Placard {
    fn register(&mut self, registry: &mut Registry<'_, Self>) {
        registry.send_state(|this| this.0.clone());
        registry.receive_state(|this, note: Note, _| {
            println!("a member's note says {:?}", note.text);
            this.0 = Some(note);
        });
    }
}

fn main() -> Result {
    let mut arguments = std::env::args().skip(1);
    let url = arguments.next().unwrap_or("127.0.0.1:7777".into());
    let note = Note { text: arguments.next().unwrap_or("Hello".into()) };

    let mut client = Client::builder(Game::new("notes", "1", Schema::default())).hubs_only().connect(&url)?;
    client.connect_to_hub("plaza", move |member| {
        Modules::new().with(Transform::default()).with(Placard(member.is_local.then(|| note.clone())))
    })?;
    while client.hub().time() < Duration::from_secs(20) {
        std::thread::sleep(client.until_next_frame());
        client.update(&())?;
        for event in client.events() {
            match event {
                ClientEvent::Hub(HubEvent::ConnectFailed(reason) | HubEvent::LocalDisconnected(reason)) => {
                    return Err(reason.into());
                }
                ClientEvent::Hub(event) => println!("{event:?}"),
                _ => {}
            }
        }
    }
    Ok(())
}
