//! Modules: the game's code for one member of a hub, and the types that it sends and receives.

use std::{any::Any, fmt, marker::PhantomData, time::Duration};

use prost::Name;

use super::type_key;
use crate::events::HubMember;

/// One part of a member, such as its transform. Each client has one of it for every member, itself included.
///
/// The factory given to `Client::connect_to_hub` instantiates a member's modules. All are then initialised, and then
/// registered. When the member leaves they are unregistered and dropped.
#[allow(unused_variables)]
pub trait Module: Any {
    /// It now belongs to this member.
    fn initialise(&mut self, member: &HubMember) {}

    /// Says what it sends and receives. Only the local member's modules send, and only the others' receive.
    fn register(&mut self, registry: &mut Registry<'_, Self>)
    where
        Self: Sized;

    /// Its member has left, or this client has.
    fn unregister(&mut self) {}
}

type Poll = Box<dyn Fn(&mut dyn Any) -> Vec<Vec<u8>>>;
type Take = Box<dyn Fn(&mut dyn Any, &[u8], Duration)>;

/// Where payloads of one type come from, or go to.
pub(super) struct Port<F> {
    pub ty: u64,
    pub is_event: bool,
    module: usize,
    call: F,
}

#[derive(Default)]
struct Ports {
    senders: Vec<(String, Port<Poll>)>,
    receivers: Vec<Port<Take>>,
}

/// Takes a [`Module`]'s senders and receivers. A type is any protobuf message, known to peers by its full name.
///
/// A receiver is also given the [time](crate::Hub::time). A payload that does not decode is skipped.
pub struct Registry<'a, M> {
    ports: &'a mut Ports,
    module: usize,
    is_local: bool,
    _module: PhantomData<M>,
}

impl<M: Module> Registry<'_, M> {
    /// Polls for a state at each flush. It is sent when it differs from the last, and the hub keeps it for newcomers.
    pub fn send_state<T: Name + 'static>(&mut self, poll: fn(&mut M) -> Option<T>) {
        self.send_raw_state(&T::full_name(), move |module| {
            poll(module).map(|state| state.encode_to_vec())
        });
    }

    /// Polls for events at each flush. Each arrives once, in order within its type.
    pub fn send_events<T: Name + 'static>(&mut self, poll: fn(&mut M) -> Vec<T>) {
        self.send_raw_events(&T::full_name(), move |module| {
            poll(module).iter().map(T::encode_to_vec).collect()
        });
    }

    /// Is given the member's state when it changes. Some may be skipped, but never the last.
    pub fn receive_state<T: Name + Default + 'static>(&mut self, take: fn(&mut M, T, Duration)) {
        self.receive_raw_state(&T::full_name(), decoding(take));
    }

    /// Is given each of the member's events.
    pub fn receive_events<T: Name + Default + 'static>(&mut self, take: fn(&mut M, T, Duration)) {
        self.receive_raw_events(&T::full_name(), decoding(take));
    }

    /// [`send_state`](Self::send_state), for bytes under a name.
    pub fn send_raw_state(
        &mut self,
        name: &str,
        poll: impl Fn(&mut M) -> Option<Vec<u8>> + 'static,
    ) {
        self.add_sender(name, false, move |module| {
            poll(module).into_iter().collect()
        });
    }

    /// [`send_events`](Self::send_events), for bytes under a name.
    pub fn send_raw_events(&mut self, name: &str, poll: impl Fn(&mut M) -> Vec<Vec<u8>> + 'static) {
        self.add_sender(name, true, poll);
    }

    /// [`receive_state`](Self::receive_state), for bytes under a name.
    pub fn receive_raw_state(
        &mut self,
        name: &str,
        take: impl Fn(&mut M, &[u8], Duration) + 'static,
    ) {
        self.add_receiver(name, false, take);
    }

    /// [`receive_events`](Self::receive_events), for bytes under a name.
    pub fn receive_raw_events(
        &mut self,
        name: &str,
        take: impl Fn(&mut M, &[u8], Duration) + 'static,
    ) {
        self.add_receiver(name, true, take);
    }

    fn add_sender(
        &mut self,
        name: &str,
        is_event: bool,
        poll: impl Fn(&mut M) -> Vec<Vec<u8>> + 'static,
    ) {
        if self.is_local {
            let call: Poll =
                Box::new(move |module| module.downcast_mut().map(&poll).unwrap_or_default());
            self.ports.senders.push((
                name.into(),
                Port {
                    ty: type_key(name),
                    is_event,
                    module: self.module,
                    call,
                },
            ));
        }
    }

    fn add_receiver(
        &mut self,
        name: &str,
        is_event: bool,
        take: impl Fn(&mut M, &[u8], Duration) + 'static,
    ) {
        if !self.is_local {
            let call: Take = Box::new(move |module, bytes, now| {
                module
                    .downcast_mut()
                    .into_iter()
                    .for_each(|it| take(it, bytes, now))
            });
            self.ports.receivers.push(Port {
                ty: type_key(name),
                is_event,
                module: self.module,
                call,
            });
        }
    }
}

fn decoding<M, T: Name + Default>(
    take: fn(&mut M, T, Duration),
) -> impl Fn(&mut M, &[u8], Duration) {
    move |module, bytes, now| match T::decode(bytes) {
        Ok(message) => take(module, message, now),
        Err(error) => tracing::debug!(%error, "a member's payload is skipped"),
    }
}

/// A [`Module`] whose type is out of sight.
trait AnyModule: Module {
    fn register_in(&mut self, ports: &mut Ports, module: usize, is_local: bool);
}

impl<M: Module> AnyModule for M {
    fn register_in(&mut self, ports: &mut Ports, module: usize, is_local: bool) {
        self.register(&mut Registry {
            ports,
            module,
            is_local,
            _module: PhantomData,
        });
    }
}

/// The modules of one member.
#[derive(Default)]
pub struct Modules {
    modules: Vec<Box<dyn AnyModule>>,
    ports: Ports,
}

impl Modules {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a module.
    #[must_use]
    pub fn with(mut self, module: impl Module) -> Self {
        self.modules.push(Box::new(module));
        self
    }

    /// The module of that type.
    pub fn get<M: Module>(&self) -> Option<&M> {
        self.modules
            .iter()
            .find_map(|module| (&**module as &dyn Any).downcast_ref())
    }

    /// The module of that type, to change.
    pub fn get_mut<M: Module>(&mut self) -> Option<&mut M> {
        self.modules
            .iter_mut()
            .find_map(|module| (&mut **module as &mut dyn Any).downcast_mut())
    }

    pub(super) fn start(&mut self, member: &HubMember) {
        self.modules
            .iter_mut()
            .for_each(|module| module.initialise(member));
        self.modules
            .iter_mut()
            .enumerate()
            .for_each(|(at, module)| module.register_in(&mut self.ports, at, member.is_local));
    }

    pub(super) fn stop(mut self) {
        self.modules
            .iter_mut()
            .for_each(|module| module.unregister());
    }

    /// Each sender's name and port, with what it has to send.
    pub(super) fn poll(&mut self) -> impl Iterator<Item = (&str, &Port<Poll>, Vec<Vec<u8>>)> {
        let modules = &mut self.modules;
        self.ports
            .senders
            .iter()
            .map(move |(name, port)| (&**name, port, (port.call)(&mut *modules[port.module])))
    }

    pub(super) fn receives_state(&self, ty: u64) -> bool {
        self.ports
            .receivers
            .iter()
            .any(|port| port.ty == ty && !port.is_event)
    }

    pub(super) fn deliver(&mut self, ty: u64, is_event: bool, bytes: &[u8], now: Duration) {
        for port in self
            .ports
            .receivers
            .iter()
            .filter(|port| (port.ty, port.is_event) == (ty, is_event))
        {
            (port.call)(&mut *self.modules[port.module], bytes, now);
        }
    }
}

impl fmt::Debug for Modules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Modules")
            .field("count", &self.modules.len())
            .finish_non_exhaustive()
    }
}
