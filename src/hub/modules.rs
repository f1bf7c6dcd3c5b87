//! Modules: the game's code for one member of a hub, and the types that it sends and receives.

use std::{any::Any, fmt, marker::PhantomData, time::Duration};

use prost::Name;

use super::{PayloadKind, type_key};
use crate::events::HubMember;

/// One part of a member, such as its transform. Each client has one of it for every member, itself
/// included.
///
/// The factory given to `Client::connect_to_hub` instantiates a member's modules. All are then
/// initialised, and then registered. When the member leaves they are unregistered and dropped.
#[allow(
    unused_variables,
    reason = "the defaults name their parameters for the docs"
)]
pub trait Module: Any {
    /// It now belongs to this member.
    fn initialise(&mut self, member: &HubMember) {}

    /// Says what it sends and receives. Only the local member's modules send, and only the others'
    /// receive.
    fn register(&mut self, registry: &mut Registry<'_, Self>)
    where
        Self: Sized;

    /// Its member has left, or this client has.
    fn unregister(&mut self) {}
}

/// Asks a module for the payloads that it has to send.
type Poll = Box<dyn Fn(&mut dyn Any) -> Vec<Vec<u8>>>;
/// Gives a module one payload, and the time.
type Take = Box<dyn Fn(&mut dyn Any, &[u8], Duration)>;

/// Where payloads of one type come from, or go to.
struct Port<F> {
    /// The hash of the type's name.
    ty: u64,
    kind: PayloadKind,
    /// The index of the module that `call` is given.
    module: usize,
    call: F,
}

#[derive(Default)]
struct Ports {
    /// The local member's ports, each with its type's name for the text of errors.
    senders: Vec<(String, Port<Poll>)>,
    /// The ports of any other member.
    receivers: Vec<Port<Take>>,
}

/// What one sender has to send at a flush.
pub(super) struct Outgoing<'a> {
    /// The name of the payloads' type.
    pub name: &'a str,
    /// The hash of that name.
    pub ty: u64,
    pub kind: PayloadKind,
    /// Any number of events, or at most one state.
    pub payloads: Vec<Vec<u8>>,
}

/// Takes a [`Module`]'s senders and receivers. A type is any protobuf message, known to peers by
/// its full name.
///
/// A receiver is also given the [time](crate::Hub::time). A payload that does not decode is
/// skipped.
pub struct Registry<'a, M> {
    ports: &'a mut Ports,
    /// The index of the module that is registering.
    module: usize,
    /// The module belongs to the local member, so it sends and does not receive.
    is_local: bool,
    _module: PhantomData<M>,
}

impl<M: Module> Registry<'_, M> {
    /// Polls for a state at each flush. It is sent when it differs from the last, and the hub keeps
    /// it for newcomers.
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
        self.add_sender(name, PayloadKind::State, move |module| {
            poll(module).into_iter().collect()
        });
    }

    /// [`send_events`](Self::send_events), for bytes under a name.
    pub fn send_raw_events(&mut self, name: &str, poll: impl Fn(&mut M) -> Vec<Vec<u8>> + 'static) {
        self.add_sender(name, PayloadKind::Event, poll);
    }

    /// [`receive_state`](Self::receive_state), for bytes under a name.
    pub fn receive_raw_state(
        &mut self,
        name: &str,
        take: impl Fn(&mut M, &[u8], Duration) + 'static,
    ) {
        self.add_receiver(name, PayloadKind::State, take);
    }

    /// [`receive_events`](Self::receive_events), for bytes under a name.
    pub fn receive_raw_events(
        &mut self,
        name: &str,
        take: impl Fn(&mut M, &[u8], Duration) + 'static,
    ) {
        self.add_receiver(name, PayloadKind::Event, take);
    }

    fn add_sender(
        &mut self,
        name: &str,
        kind: PayloadKind,
        poll: impl Fn(&mut M) -> Vec<Vec<u8>> + 'static,
    ) {
        if !self.is_local {
            return;
        }
        let call: Poll =
            Box::new(move |module| module.downcast_mut().map(&poll).unwrap_or_default());
        let port = Port {
            ty: type_key(name),
            kind,
            module: self.module,
            call,
        };
        self.ports.senders.push((name.into(), port));
    }

    fn add_receiver(
        &mut self,
        name: &str,
        kind: PayloadKind,
        take: impl Fn(&mut M, &[u8], Duration) + 'static,
    ) {
        if self.is_local {
            return;
        }
        let call: Take = Box::new(move |module, bytes, now| {
            if let Some(module) = module.downcast_mut() {
                take(module, bytes, now);
            }
        });
        self.ports.receivers.push(Port {
            ty: type_key(name),
            kind,
            module: self.module,
            call,
        });
    }
}

/// Turns a receiver of messages into a receiver of bytes.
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

    /// Initialises all the modules, and only then registers them.
    pub(super) fn start(&mut self, member: &HubMember) {
        for module in &mut self.modules {
            module.initialise(member);
        }
        for (index, module) in self.modules.iter_mut().enumerate() {
            module.register_in(&mut self.ports, index, member.is_local);
        }
    }

    pub(super) fn stop(mut self) {
        for module in &mut self.modules {
            module.unregister();
        }
    }

    /// Polls each sender as the iterator reaches it.
    pub(super) fn poll(&mut self) -> impl Iterator<Item = Outgoing<'_>> {
        let modules = &mut self.modules;
        self.ports.senders.iter().map(move |(name, port)| Outgoing {
            name,
            ty: port.ty,
            kind: port.kind,
            payloads: (port.call)(&mut *modules[port.module]),
        })
    }

    pub(super) fn receives_state(&self, ty: u64) -> bool {
        self.ports
            .receivers
            .iter()
            .any(|port| port.ty == ty && port.kind == PayloadKind::State)
    }

    pub(super) fn deliver(&mut self, ty: u64, kind: PayloadKind, bytes: &[u8], now: Duration) {
        for port in &self.ports.receivers {
            if port.ty == ty && port.kind == kind {
                (port.call)(&mut *self.modules[port.module], bytes, now);
            }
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
