//! Lets a callback reach, by its usual handle, a value that the runtime has borrowed further up the
//! stack.

use std::{cell::RefCell, ptr::NonNull};

use crate::status::{Failure, Result};

/// A value as a callback may use it.
pub enum Access<'a, T> {
    Read(&'a T),
    Write(&'a mut T),
}

impl<'a, T> Access<'a, T> {
    pub fn read(self) -> &'a T {
        match self {
            Self::Read(value) => value,
            Self::Write(value) => value,
        }
    }

    pub fn write(self) -> Result<&'a mut T> {
        match self {
            Self::Read(_) => Err(Failure::not_allowed("this callback may only read")),
            Self::Write(value) => Ok(value),
        }
    }
}

struct Lent<T> {
    value: NonNull<T>,
    may_write: bool,
}

pub struct Loan<T>(RefCell<Option<Lent<T>>>);

impl<T> Default for Loan<T> {
    fn default() -> Self {
        Self(RefCell::new(None))
    }
}

impl<T> Loan<T> {
    /// Makes `value` reachable while `callback` runs.
    pub fn lend<R>(&self, value: Access<'_, T>, callback: impl FnOnce() -> R) -> R {
        /// Ends the loan also in a panic, so that no pointer outlives the borrow.
        struct End<'a, T>(&'a Loan<T>, Option<Lent<T>>);

        impl<T> Drop for End<'_, T> {
            fn drop(&mut self) {
                self.0.0.replace(self.1.take());
            }
        }

        let may_write = matches!(value, Access::Write(_));
        let value = match value {
            Access::Read(value) => NonNull::from(value),
            Access::Write(value) => NonNull::from(value),
        };
        let _end = End(self, self.0.replace(Some(Lent { value, may_write })));
        callback()
    }

    pub fn is_lent(&self) -> bool {
        // It is borrowed only while it is lent and in use.
        self.0.try_borrow().map_or(true, |lent| lent.is_some())
    }

    /// Uses what is lent. `kind` is what an error calls it.
    pub fn with<R>(&self, kind: &str, job: impl FnOnce(Access<'_, T>) -> Result<R>) -> Result<R> {
        let mut lent = self.0.try_borrow_mut().map_err(|_| Failure::busy(kind))?;
        let lent = lent.as_mut().ok_or_else(|| Failure::busy(kind))?;
        // SAFETY: `lend` holds the borrow until it takes the pointer away, and the cell lets in one
        // job at a time.
        job(unsafe {
            if lent.may_write {
                Access::Write(lent.value.as_mut())
            } else {
                Access::Read(lent.value.as_ref())
            }
        })
    }
}
