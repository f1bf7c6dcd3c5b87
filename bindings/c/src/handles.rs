//! The objects of one thread, by numbers that are never used twice.

use std::{
    any::Any,
    cell::RefCell,
    collections::BTreeMap,
    mem::ManuallyDrop,
    rc::Rc,
    sync::atomic::{AtomicU64, Ordering},
};

use crate::status::{Failure, Result, gr_status};

thread_local! {
    /// It is never dropped: what the host has left would call back into a program that is ending.
    static OBJECTS: ManuallyDrop<RefCell<BTreeMap<u64, Rc<dyn Any>>>> =
        const { ManuallyDrop::new(RefCell::new(BTreeMap::new())) };
}

/// The number of an object that is about to be made. All threads share the count, so a handle
/// means nothing on another.
pub fn reserve() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub fn insert(id: u64, object: impl Any) {
    OBJECTS.with(|objects| objects.borrow_mut().insert(id, Rc::new(object)));
}

/// `kind` is the C name of the handle.
pub fn get<T: Any>(id: u64, kind: &str) -> Result<Rc<T>> {
    let object = OBJECTS.with(|objects| objects.borrow().get(&id).cloned());
    let problem = match object.map(Rc::downcast) {
        Some(Ok(object)) => return Ok(object),
        Some(Err(_)) => "is a handle of another kind",
        None if id == 0 => "is zero",
        None => "has been destroyed, or belongs to another thread",
    };
    let text = format!("the {kind} {problem}");
    Err(Failure::new(gr_status::GR_BAD_HANDLE, text))
}

pub fn remove(id: u64) {
    let object = OBJECTS.with(|objects| {
        let mut objects = objects.borrow_mut();
        let object = objects.remove(&id);
        if objects.is_empty() {
            // An emptied map keeps a node, which would leak when the thread ends.
            *objects = BTreeMap::new();
        }
        object
    });
    // Only now, as dropping it removes what it owns, and may call back.
    drop(object);
}

/// Removes an object that the host has made, unless one of its own calls is still running.
pub fn destroy<T: Any>(id: u64, kind: &str) -> Result {
    // The table has one reference, and this lookup has the other.
    if Rc::strong_count(&get::<T>(id, kind)?) > 2 {
        return Err(Failure::busy(kind));
    }
    remove(id);
    Ok(())
}

/// The handle of an object that lives as long as another, such as a client's world.
pub struct Owned(pub u64);

impl Owned {
    pub fn new(id: u64, object: impl Any) -> Self {
        insert(id, object);
        Self(id)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        remove(self.0);
    }
}
