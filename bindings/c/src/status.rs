//! How a call ends, and how a callback does.

use std::{
    cell::{Cell, RefCell},
    ffi::CString,
    panic::{AssertUnwindSafe, catch_unwind},
};

use greenroom::Error;

use crate::values::{c_string, gr_text};

/// The version of this header. Each later one only adds to it.
pub const GR_ABI_VERSION: u32 = 1;

/// How a call has ended. After any but GR_OK, gr_last_error() says why, and nothing has changed.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum gr_status {
    GR_OK = 0,
    /// An argument cannot be used: a null, a NaN, bytes that are not of their type, a wrong URL.
    GR_INVALID = 1,
    /// A handle is zero, destroyed, of another kind or of another thread.
    GR_BAD_HANDLE = 2,
    /// The object, or for the log the whole library, is in the call that runs this callback.
    GR_BUSY = 3,
    /// The call does not fit this peer or this moment, as when a client writes to a proxy.
    GR_NOT_ALLOWED = 4,
    /// There is no such type, level, entity, component or player.
    GR_NOT_FOUND = 5,
    /// A size or a count is past its limit.
    GR_LIMIT = 6,
    /// A file, or the text of one, cannot be read or has a mistake.
    GR_FILE = 7,
    /// A socket cannot be opened, most often because its port is taken.
    GR_BIND = 8,
    /// The runtime could not start or has stopped, or a gr_sim has found a fault.
    GR_FAILED = 9,
    /// A mistake in the library itself. Destroy the object.
    GR_PANIC = 10,
}

pub struct Failure {
    status: gr_status,
    text: String,
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(status: gr_status, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { status, text }
    }

    pub fn invalid(text: impl Into<String>) -> Self {
        Self::new(gr_status::GR_INVALID, text)
    }

    pub fn not_allowed(text: impl Into<String>) -> Self {
        Self::new(gr_status::GR_NOT_ALLOWED, text)
    }

    pub fn not_found(text: impl Into<String>) -> Self {
        Self::new(gr_status::GR_NOT_FOUND, text)
    }

    pub fn busy(what: &str) -> Self {
        let text = format!("the {what} is busy with the call that runs this callback");
        Self::new(gr_status::GR_BUSY, text)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) => gr_status::GR_INVALID,
            Error::NotAllowed(_) => gr_status::GR_NOT_ALLOWED,
            Error::NotFound(_) => gr_status::GR_NOT_FOUND,
            Error::Limit { .. } => gr_status::GR_LIMIT,
            Error::File { .. } => gr_status::GR_FILE,
            Error::Bind { .. } => gr_status::GR_BIND,
            _ => gr_status::GR_FAILED,
        };
        Self::new(status, error.to_string())
    }
}

/// What a hook returns when C has given it something unusable.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Invalid(failure.text)
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    /// How the innermost running callback is to end. It is `None` outside any.
    static VERDICT: RefCell<Option<greenroom::Result>> = const { RefCell::new(None) };
    /// The host's log is running, perhaps under any of the library's locks.
    pub static IS_LOGGING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the thread's own storage has gone, as it has when the destructor of a static object
/// calls. The runtime cannot be used then.
fn is_thread_ending() -> bool {
    LAST_ERROR.try_with(|_| ()).is_err()
}

/// Runs the body of a function that destroys an object. An ending thread leaves that to the system.
pub fn guard_destroy(body: impl FnOnce() -> Result) -> gr_status {
    if is_thread_ending() {
        return gr_status::GR_OK;
    }
    guard(body)
}

/// Runs the body of an exported function.
pub fn guard(body: impl FnOnce() -> Result) -> gr_status {
    if is_thread_ending() {
        return gr_status::GR_FAILED;
    }
    let body = || {
        if IS_LOGGING.get() {
            return Err(Failure::busy("library"));
        }
        body()
    };
    let failure = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return gr_status::GR_OK,
        Ok(Err(failure)) => failure,
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let text = formatted.or(panic.downcast_ref::<&str>().copied());
            Failure::new(gr_status::GR_PANIC, text.unwrap_or("a panic"))
        }
    };
    LAST_ERROR.set(c_string(&failure.text));
    failure.status
}

/// Runs one of the host's callbacks, and fails if that has called `gr_fail` or `gr_refuse`.
pub fn call_back<T>(callback: impl FnOnce() -> T) -> greenroom::Result<T> {
    let outer = VERDICT.replace(Some(Ok(())));
    let value = callback();
    VERDICT.replace(outer).transpose()?;
    Ok(value)
}

fn end_callback_with(error: Error) -> Result {
    VERDICT.with_borrow_mut(|verdict| {
        let outside = || Failure::not_allowed("no callback is running on this thread");
        *verdict.as_mut().ok_or_else(outside)? = Err(error);
        Ok(())
    })
}

/// The code 0 stands for none.
pub fn refusal(code: u32, text: gr_text) -> Result<Error> {
    let text = text.required("text")?;
    Ok(match code {
        0 => Error::Refused(text),
        _ => Error::RefusedWith { code, text },
    })
}

/// Give it GR_ABI_VERSION. It fails if the library is older than the header.
#[unsafe(no_mangle)]
pub extern "C" fn gr_check_abi(version: u32) -> gr_status {
    guard(|| {
        if (1..=GR_ABI_VERSION).contains(&version) {
            return Ok(());
        }
        Err(Failure::invalid(format!(
            "the program needs ABI version {version}, and this library has {GR_ABI_VERSION}"
        )))
    })
}

/// Why the last call that failed on this thread did. It is never null, and holds until the next
/// failure.
#[unsafe(no_mangle)]
pub extern "C" fn gr_last_error() -> gr_text {
    let last = LAST_ERROR.try_with(|last| gr_text::of(&last.borrow()));
    last.unwrap_or(gr_text::of(c"the thread is ending"))
}

/// Makes the running callback count as failed when it returns. That is logged and the frame goes
/// on, and it fails a gr_sim.
#[unsafe(no_mangle)]
pub extern "C" fn gr_fail(text: gr_text) -> gr_status {
    guard(|| end_callback_with(Error::Runtime(text.required("text")?)))
}

/// Makes the running callback say no to its player, who gets the text. For a body or a call, the
/// player also gets the game's own `code`.
#[unsafe(no_mangle)]
pub extern "C" fn gr_refuse(code: u32, text: gr_text) -> gr_status {
    guard(|| end_callback_with(refusal(code, text)?))
}
