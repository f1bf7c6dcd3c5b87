//! The page's own hooks, as a simulation that is lent to each update.

use std::{
    cell::Cell,
    ops::{Deref, DerefMut},
    ptr::NonNull,
};

use greenroom::{Hook, LentSimulation, Result, World};

#[link(wasm_import_module = "greenroom")]
unsafe extern "C" {
    safe fn greenroom_step();
    safe fn greenroom_level(is_loaded: bool, name: *const u8, length: usize);
    /// Returns a number for the page's snapshot, which is never 0.
    safe fn greenroom_save() -> u32;
    safe fn greenroom_restore(snapshot: u32);
    safe fn greenroom_forget(snapshot: u32);
}

thread_local! {
    /// The world, while a hook of the page's runs and no call of that hook's has it.
    static LENT: Cell<Option<NonNull<World>>> = const { Cell::new(None) };
}

/// The world, for one call that a hook makes.
pub struct Loan(NonNull<World>);

impl Loan {
    pub fn take() -> Option<Self> {
        LENT.take().map(Self)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        LENT.set(Some(self.0));
    }
}

impl Deref for Loan {
    type Target = World;

    fn deref(&self) -> &World {
        // SAFETY: `run` below leaves its exclusive borrow unused until the page returns, and by
        // then this loan has ended. There is one loan at a time, as it takes the pointer.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for Loan {
    fn deref_mut(&mut self) -> &mut World {
        // SAFETY: As for `deref`.
        unsafe { self.0.as_mut() }
    }
}

/// A value that the page keeps until this is dropped. 0 is none.
#[derive(Default)]
pub struct Snapshot(u32);

impl Drop for Snapshot {
    fn drop(&mut self) {
        if self.0 != 0 {
            greenroom_forget(self.0);
        }
    }
}

pub struct PageSimulation {
    pub has_snapshots: bool,
}

impl LentSimulation for PageSimulation {
    type Snapshot = Snapshot;

    /// The page catches what its hooks throw, and throws it again after the update.
    fn run(&mut self, hook: Hook<'_>, world: &mut World) -> Result {
        let tell_level =
            |is_loaded, name: &str| greenroom_level(is_loaded, name.as_ptr(), name.len());
        LENT.set(Some(NonNull::from(world)));
        match hook {
            Hook::Step => greenroom_step(),
            Hook::LevelLoaded(level) => tell_level(true, level.name()),
            Hook::LevelUnloaded(level) => tell_level(false, level.name()),
            _ => {}
        }
        LENT.set(None);
        Ok(())
    }

    fn save(&self) -> Snapshot {
        Snapshot(if self.has_snapshots {
            greenroom_save()
        } else {
            0
        })
    }

    fn restore(&mut self, snapshot: &Snapshot) {
        if snapshot.0 != 0 {
            greenroom_restore(snapshot.0);
        }
    }
}
