//! The module's exports.
//!
//! The page asks for a buffer, writes a protobuf message into it and makes a call. That returns
//! where the address and the length of its reply are.

use std::cell::{Cell, RefCell};

use greenroom::{Error, Game, Result, prost::Message};

use crate::bridge::{Reply, Request, Setup, request::Call};
use crate::client::Client;
use crate::convert::failure_of;
use crate::{log, simulation, world};

/// Rises with any change to `bridge.proto` or to these calls. The package has the same number.
const ABI: u32 = 1;

thread_local! {
    static CLIENT: RefCell<Option<Client>> = const { RefCell::new(None) };
    /// Holds a request, and then its reply.
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    /// The address and the length of the reply.
    static REPLY: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

#[unsafe(no_mangle)]
extern "C" fn greenroom_abi() -> u32 {
    ABI
}

#[unsafe(no_mangle)]
extern "C" fn greenroom_buffer(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(length, 0);
        buffer.as_mut_ptr()
    })
}

/// Takes a `Setup`.
pub fn start(make_game: fn(&Setup) -> Result<Game>) -> *const [usize; 2] {
    log::install();
    exchange(|setup: Setup, _| {
        CLIENT.set(Some(Client::new(make_game(&setup)?, setup)?));
        Ok(())
    })
}

/// Takes a `Request`. A hook of the page's may call it again, and is then lent the world alone.
#[unsafe(no_mangle)]
extern "C" fn greenroom_call() -> *const [usize; 2] {
    exchange(|request: Request, reply| {
        if let Some(mut world) = simulation::Loan::take() {
            return match request.call {
                Some(Call::World(request)) => world::handle(&mut world, request, reply),
                _ => Err(Error::NotAllowed(
                    "a simulation's hook can use the world, and not the client".into(),
                )),
            };
        }
        CLIENT.with(|client| match client.try_borrow_mut().as_deref_mut() {
            Ok(Some(client)) => client.handle(request, reply),
            _ => Err(Error::NotAllowed(
                "`save` and `restore` can use neither the world nor the client".into(),
            )),
        })
    })
}

/// The buffer is not borrowed while `handle` runs, as that may call the page.
fn exchange<T: Message + Default>(
    handle: impl FnOnce(T, &mut Reply) -> Result,
) -> *const [usize; 2] {
    let request = BUFFER.with_borrow(|buffer| T::decode(&buffer[..]));
    let request = request.map_err(|cause| Error::Invalid(cause.to_string()));
    let mut reply = Reply::default();
    let result = request.and_then(|request| handle(request, &mut reply));
    reply.failure = result.err().map(failure_of);
    BUFFER.with_borrow_mut(|buffer| {
        *buffer = reply.encode_to_vec();
        REPLY.set([buffer.as_ptr() as usize, buffer.len()]);
    });
    REPLY.with(|reply| reply.as_ptr().cast_const())
}
