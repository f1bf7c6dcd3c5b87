//! A client's hub: the two modules that ship, and one that relays the host's own types.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use greenroom::{Client, Emotions, HubMember, Module, Modules, Pose, Registry, Transform};

use crate::client::gr_client;
use crate::events::{gr_event, gr_event_kind, gr_event_kind::*};
use crate::outputs::Memory;
use crate::status::{Failure, Result, gr_status};
use crate::values::{array, gr_bytes, gr_player, gr_pose, gr_text, gr_uuid};

/// The oldest news is dropped beyond this, for a host that never takes its events.
const MAX_NEWS: usize = 65_536;

/// The types that members share beside poses and emotions, by their full protobuf names. They need
/// not be in the schema.
#[repr(C)]
pub struct gr_hub_options {
    /// The newest value of a state arrives, also for a member who joins later.
    states: *const gr_text,
    state_count: usize,
    /// Each event arrives once and in order, for those who are there.
    events: *const gr_text,
    event_count: usize,
    /// Room for later versions. Leave it zero.
    reserved: [u64; 4],
}

#[repr(C)]
pub struct gr_member {
    /// What events call it. A player who resumes is a new member.
    id: u64,
    player: gr_player,
    client_id: gr_uuid,
    is_local: bool,
    has_pose: bool,
    /// The pose to draw, as of the last update.
    pose: gr_pose,
}

/// What the local member shares. It outlasts the modules, which are made anew on resuming.
#[derive(Default)]
struct Outbox {
    /// The newest value of each type that was declared.
    states: BTreeMap<String, Option<Vec<u8>>>,
    /// The events since the last flush, of each type that was declared.
    events: BTreeMap<String, Vec<Vec<u8>>>,
}

enum News {
    Member {
        event: gr_event,
        name: String,
        bytes: Vec<u8>,
    },
    /// The last member's modules have gone, and so all before this was of an earlier stay.
    EndOfStay,
}

#[derive(Default)]
struct Inbox {
    news: VecDeque<News>,
    members_so_far: u64,
    members_now: usize,
}

#[derive(Default)]
pub struct HubState {
    outbox: Rc<RefCell<Outbox>>,
    inbox: Rc<RefCell<Inbox>>,
    /// Where the local member is.
    pose: Option<Pose>,
    /// It has jumped there.
    has_teleported: bool,
}

impl HubState {
    /// Gives the local `Transform` the host's pose.
    pub fn before_update(&mut self, client: &mut Client) {
        let now = client.hub().time();
        if let (Some(pose), Some(transform)) = (self.pose, client.hub_mut().local::<Transform>()) {
            if std::mem::take(&mut self.has_teleported) {
                transform.teleport(pose, now);
            } else {
                transform.set(pose, now);
            }
        }
    }

    /// Takes the news up to the end of the oldest stay.
    pub fn take_stay(&self, out: &mut Vec<gr_event>, memory: &mut Memory) {
        let news = &mut self.inbox.borrow_mut().news;
        while let Some(News::Member { event, name, bytes }) = news.pop_front() {
            out.push(gr_event {
                name: memory.text(&name),
                bytes: memory.bytes(bytes),
                ..event
            });
        }
    }

    /// Takes all the news, and the emotions that were shown.
    pub fn take_rest(&self, client: &mut Client, out: &mut Vec<gr_event>, memory: &mut Memory) {
        while !self.inbox.borrow().news.is_empty() {
            self.take_stay(out, memory);
        }
        for (_, modules) in client.hub_mut().members_mut() {
            let shown = modules.get_mut::<Emotions>().map(Emotions::take);
            if let (Some(relay), Some(shown)) = (modules.get::<Relay>(), shown) {
                for code in shown {
                    out.push(gr_event {
                        code,
                        ..relay.event(GR_EVENT_MEMBER_EMOTION)
                    });
                }
            }
        }
    }
}

struct Relay {
    id: u64,
    member: HubMember,
    outbox: Rc<RefCell<Outbox>>,
    inbox: Rc<RefCell<Inbox>>,
}

impl Relay {
    fn event(&self, kind: gr_event_kind) -> gr_event {
        gr_event {
            id: self.id,
            player: self.member.player.get(),
            uuid: gr_uuid::of(self.member.client_id),
            ..gr_event::new(kind)
        }
    }

    fn tell(&self, kind: gr_event_kind, name: &str, bytes: &[u8]) {
        self.push(News::Member {
            event: self.event(kind),
            name: name.into(),
            bytes: bytes.into(),
        });
    }

    fn push(&self, item: News) {
        let news = &mut self.inbox.borrow_mut().news;
        if news.len() == MAX_NEWS {
            tracing::warn!("the hub's events are not being taken, so the older half is dropped");
            news.drain(..MAX_NEWS / 2);
        }
        news.push_back(item);
    }
}

impl Module for Relay {
    fn initialise(&mut self, member: &HubMember) {
        self.inbox.borrow_mut().members_now += 1;
        if !member.is_local {
            self.tell(GR_EVENT_MEMBER_JOINED, "", &[]);
        }
    }

    fn register(&mut self, registry: &mut Registry<'_, Self>) {
        let outbox = self.outbox.borrow();
        for name in outbox.states.keys() {
            let (sent, received) = (name.clone(), name.clone());
            registry.send_raw_state(name, move |this| this.outbox.borrow().states[&sent].clone());
            registry.receive_raw_state(name, move |this, bytes, _| {
                this.tell(GR_EVENT_MEMBER_STATE, &received, bytes);
            });
        }
        for name in outbox.events.keys() {
            let (sent, received) = (name.clone(), name.clone());
            registry.send_raw_events(name, move |this| {
                let mut outbox = this.outbox.borrow_mut();
                outbox
                    .events
                    .get_mut(&sent)
                    .map(std::mem::take)
                    .unwrap_or_default()
            });
            registry.receive_raw_events(name, move |this, bytes, _| {
                this.tell(GR_EVENT_MEMBER_MESSAGE, &received, bytes);
            });
        }
    }

    fn unregister(&mut self) {
        if !self.member.is_local {
            self.tell(GR_EVENT_MEMBER_LEFT, "", &[]);
        }
        self.inbox.borrow_mut().members_now -= 1;
        if self.inbox.borrow().members_now == 0 {
            self.push(News::EndOfStay);
        }
    }
}

impl gr_hub_options {
    fn outbox(&self) -> Result<Outbox> {
        let mut outbox = Outbox::default();
        // SAFETY: the header asks for that many.
        for name in unsafe { array(self.states, self.state_count, "states") }? {
            outbox.states.insert(name.required("states")?, None);
        }
        // SAFETY: as above.
        for name in unsafe { array(self.events, self.event_count, "events") }? {
            outbox.events.insert(name.required("events")?, Vec::new());
        }
        Ok(outbox)
    }
}

fn in_no_hub() -> Failure {
    Failure::not_allowed("the client is in no hub now")
}

fn undeclared(name: &str, list: &str) -> Failure {
    Failure::not_found(format!(
        "`{name}` is not among the `{list}` of gr_hub_join()"
    ))
}

/// A copy of a value to share, unless the hub would refuse it for its size.
fn payload(name: &str, value: gr_bytes, limit: &str, max: usize) -> Result<Vec<u8>> {
    let bytes = value.copy("value")?;
    if bytes.len() > max {
        let size = bytes.len();
        let text = format!("this `{name}` has {size} bytes, and the limit `{limit}` is {max}");
        return Err(Failure::new(gr_status::GR_LIMIT, text));
    }
    Ok(bytes)
}

/// Joins a hub on the client's server, after leaving the present one. Without a server yet, it
/// waits for one. GR_EVENT_HUB_JOINED or GR_EVENT_HUB_REFUSED follows. `options` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_hub_join(
    client: gr_client,
    name: gr_text,
    options: Option<&gr_hub_options>,
) -> gr_status {
    client.run(|client, object| {
        if client.server().is_some() {
            return Err(Failure::not_allowed(
                "a host has no connection to join a hub over: use a second gr_client",
            ));
        }
        let outbox = options.map(gr_hub_options::outbox).transpose()?;
        let inbox = object.hub.borrow().inbox.clone();
        let stay = HubState {
            outbox: Rc::new(RefCell::new(outbox.unwrap_or_default())),
            inbox: inbox.clone(),
            ..HubState::default()
        };
        let outbox = stay.outbox.clone();
        client.connect_to_hub(&name.required("name")?, move |member| {
            inbox.borrow_mut().members_so_far += 1;
            let relay = Relay {
                id: inbox.borrow().members_so_far,
                member: member.clone(),
                outbox: outbox.clone(),
                inbox: inbox.clone(),
            };
            Modules::new()
                .with(relay)
                .with(Transform::default())
                .with(Emotions::default())
        })?;
        object.hub.replace(stay);
        Ok(())
    })
}

/// Leaves the hub, after the events that are still to be sent.
#[unsafe(no_mangle)]
pub extern "C" fn gr_hub_leave(client: gr_client) -> gr_status {
    client.run(|client, _| {
        client.hub_mut().leave();
        Ok(())
    })
}

/// Says where this member is. The others draw it sliding there, or if it `jumps`, not.
#[unsafe(no_mangle)]
pub extern "C" fn gr_hub_set_pose(client: gr_client, pose: gr_pose, jumps: bool) -> gr_status {
    client.run(|_, object| {
        let mut hub = object.hub.borrow_mut();
        hub.pose = Some(pose.get()?);
        hub.has_teleported |= jumps;
        Ok(())
    })
}

/// Sets one of this member's states, which holds until it joins another hub.
#[unsafe(no_mangle)]
pub extern "C" fn gr_hub_set_state(client: gr_client, name: gr_text, value: gr_bytes) -> gr_status {
    client.run(|_, object| {
        let name = name.required("name")?;
        let hub = object.hub.borrow();
        let states = &mut hub.outbox.borrow_mut().states;
        let state = states
            .get_mut(&name)
            .ok_or_else(|| undeclared(&name, "states"))?;
        let max = object.declaration.settings.limits.hub_state;
        *state = Some(payload(&name, value, "hub_state", max)?);
        Ok(())
    })
}

/// Sends the other members an event.
#[unsafe(no_mangle)]
pub extern "C" fn gr_hub_send(client: gr_client, name: gr_text, value: gr_bytes) -> gr_status {
    client.run(|client, object| {
        let name = name.required("name")?;
        client.hub_mut().local::<Relay>().ok_or_else(in_no_hub)?;
        let hub = object.hub.borrow();
        let events = &mut hub.outbox.borrow_mut().events;
        let waiting = events
            .get_mut(&name)
            .ok_or_else(|| undeclared(&name, "events"))?;
        let max = object.declaration.settings.limits.hub_event;
        waiting.push(payload(&name, value, "hub_event", max)?);
        Ok(())
    })
}

/// Shows the other members an emotion, by a number of the game's own.
#[unsafe(no_mangle)]
pub extern "C" fn gr_hub_show_emotion(client: gr_client, emotion: u32) -> gr_status {
    client.run(|client, _| {
        let emotions = client.hub_mut().local::<Emotions>();
        emotions.ok_or_else(in_no_hub)?.show(emotion);
        Ok(())
    })
}

/// Every member, this client included, in the order of joining.
#[unsafe(no_mangle)]
pub extern "C" fn gr_hub_members(
    client: gr_client,
    out: Option<&mut *const gr_member>,
    count: Option<&mut usize>,
) -> gr_status {
    client.run(|client, object| {
        let hub = client.hub();
        let show = |(member, modules): (&HubMember, &Modules)| {
            let pose = modules
                .get::<Transform>()
                .and_then(|it| it.pose(hub.time()));
            gr_member {
                id: modules.get::<Relay>().map_or(0, |relay| relay.id),
                player: member.player.get(),
                client_id: gr_uuid::of(member.client_id),
                is_local: member.is_local,
                has_pose: pose.is_some(),
                pose: gr_pose::of(pose.unwrap_or(Pose::IDENTITY)),
            }
        };
        object.outputs.give_list("members", out, count, |_| {
            Ok(hub.members().map(show).collect())
        })
    })
}
