//! A hub for the page: the two modules that ship, and one that relays the page's own types.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use greenroom::{
    ClientCore, Emotions, Error, HubMember, Module, Modules, Pose, Registry, Result, Transform,
};

use crate::bridge::{
    Event, HubJoin, HubRequest, Member, Nothing, Reply, Value, event::What, hub_request::Call,
};
use crate::convert::{floats_of, pose};

/// What outlasts the modules, which are made anew on resuming.
#[derive(Default)]
struct Shared {
    /// The local member's newest state of each type.
    states: BTreeMap<String, Vec<u8>>,
    /// Its events since the last flush, by type.
    events: BTreeMap<String, Vec<Vec<u8>>>,
    /// What the page is to be told of members, in order.
    news: Vec<Event>,
}

#[derive(Default)]
pub struct PageHub {
    shared: Rc<RefCell<Shared>>,
    /// Where the local member is.
    pose: Option<Pose>,
    /// It has jumped there.
    has_teleported: bool,
}

impl PageHub {
    pub fn handle(
        &mut self,
        core: &mut ClientCore,
        request: HubRequest,
        reply: &mut Reply,
    ) -> Result {
        let not_in_hub = || Error::NotAllowed("the client is in no hub now".into());
        match request.call {
            Some(Call::Join(join)) => self.join(core, join)?,
            Some(Call::Leave(_)) => core.hub_mut().leave(),
            Some(Call::SetPose(to)) => self.pose = Some(pose(&to.values)?),
            Some(Call::Teleport(to)) => {
                self.pose = Some(pose(&to.values)?);
                self.has_teleported = true;
            }
            Some(Call::SetState(Value { r#type, bytes })) => {
                self.shared.borrow_mut().states.insert(r#type, bytes);
            }
            Some(Call::Send(Value { r#type, bytes })) => {
                core.hub_mut().local::<Relay>().ok_or_else(not_in_hub)?;
                let events = &mut self.shared.borrow_mut().events;
                events.entry(r#type).or_default().push(bytes);
            }
            Some(Call::ShowEmotion(id)) => {
                let emotions = core.hub_mut().local::<Emotions>();
                emotions.ok_or_else(not_in_hub)?.show(id);
            }
            Some(Call::PoseOf(number)) => {
                let hub = core.hub();
                let is_wanted =
                    |it: &&Modules| it.get().is_some_and(|it: &Relay| it.number == number);
                let modules = hub.members().map(|(_, modules)| modules).find(is_wanted);
                let transform = modules.and_then(Modules::get::<Transform>);
                let pose = transform.and_then(|transform| transform.pose(hub.time()));
                reply.pose.extend(pose.into_iter().flat_map(floats_of));
            }
            None => {}
        }
        Ok(())
    }

    fn join(&mut self, core: &mut ClientCore, join: HubJoin) -> Result {
        // Members of the hub before may yet tell that they have left. Nobody reads that any more.
        let fresh = Self::default();
        let shared = fresh.shared.clone();
        let join = Rc::new(join);
        let mut number = 0;
        core.connect_to_hub(&join.name.clone(), move |member| {
            number += 1;
            let relay = Relay {
                number,
                player: member.player.get(),
                types: join.clone(),
                shared: shared.clone(),
            };
            let modules = Modules::new().with(relay).with(Transform::default());
            modules.with(Emotions::default())
        })?;
        *self = fresh;
        Ok(())
    }

    /// Gives the local `Transform` the page's pose.
    pub fn before_update(&mut self, core: &mut ClientCore) {
        let now = core.hub().time();
        if let (Some(pose), Some(transform)) = (self.pose, core.hub_mut().local::<Transform>()) {
            if std::mem::take(&mut self.has_teleported) {
                transform.teleport(pose, now);
            } else {
                transform.set(pose, now);
            }
        }
    }

    pub fn take_news(&mut self, core: &mut ClientCore, out: &mut Vec<Event>) {
        out.append(&mut self.shared.borrow_mut().news);
        for (_, modules) in core.hub_mut().members_mut() {
            let shown = modules.get_mut::<Emotions>().map(Emotions::take);
            if let (Some(relay), Some(shown)) = (modules.get::<Relay>(), shown) {
                let news = |id| relay.news(What::MemberEmotion(id));
                out.extend(shown.into_iter().map(news));
            }
        }
    }
}

struct Relay {
    /// What the page knows the member by. A player who resumes can be there twice for a moment.
    number: u32,
    player: u32,
    /// The names of the page's states and events.
    types: Rc<HubJoin>,
    shared: Rc<RefCell<Shared>>,
}

impl Relay {
    fn news(&self, what: What) -> Event {
        Event {
            id: self.number,
            player: self.player,
            what: Some(what),
            ..Event::default()
        }
    }

    fn tell(&self, what: What) {
        self.shared.borrow_mut().news.push(self.news(what));
    }
}

fn value(name: &str, bytes: &[u8]) -> Value {
    Value {
        r#type: name.into(),
        bytes: bytes.into(),
    }
}

impl Module for Relay {
    fn initialise(&mut self, member: &HubMember) {
        self.tell(What::MemberJoined(Member {
            client_id: member.client_id.to_string(),
            is_local: member.is_local,
        }));
    }

    fn register(&mut self, registry: &mut Registry<'_, Self>) {
        for name in &self.types.states {
            let (sent, received) = (name.clone(), name.clone());
            registry.send_raw_state(name, move |this| {
                this.shared.borrow().states.get(&sent).cloned()
            });
            registry.receive_raw_state(name, move |this, bytes, _| {
                this.tell(What::MemberState(value(&received, bytes)));
            });
        }
        for name in &self.types.events {
            let (sent, received) = (name.clone(), name.clone());
            registry.send_raw_events(name, move |this| {
                let waiting = this.shared.borrow_mut().events.remove(&sent);
                waiting.unwrap_or_default()
            });
            registry.receive_raw_events(name, move |this, bytes, _| {
                this.tell(What::MemberEvent(value(&received, bytes)));
            });
        }
    }

    fn unregister(&mut self) {
        self.tell(What::MemberLeft(Nothing {}));
    }
}
