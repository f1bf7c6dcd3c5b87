//! Hands the library's log to the host.

use std::{
    ffi::c_void,
    io,
    sync::{Once, PoisonError, RwLock},
};

use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

use crate::status::{IS_LOGGING, gr_status, guard};
use crate::values::{User, c_string, gr_text};

#[repr(u32)]
#[derive(Clone, Copy)]
pub enum gr_log_level {
    GR_LOG_ERROR = 1,
    GR_LOG_WARNING = 2,
    GR_LOG_INFO = 3,
}

/// Takes one line of the log, without its line feed.
pub type gr_log = Option<extern "C" fn(user: *mut c_void, level: gr_log_level, line: gr_text)>;

static SINK: RwLock<Option<(gr_log, User)>> = RwLock::new(None);

/// The formatter makes one for each line, and writes the line to it whole.
struct Line(gr_log_level);

struct Lines;

impl MakeWriter<'_> for Lines {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line(gr_log_level::GR_LOG_INFO)
    }

    fn make_writer_for(&self, metadata: &Metadata<'_>) -> Line {
        Line(match *metadata.level() {
            Level::ERROR => gr_log_level::GR_LOG_ERROR,
            Level::WARN => gr_log_level::GR_LOG_WARNING,
            _ => gr_log_level::GR_LOG_INFO,
        })
    }
}

impl io::Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The lock is held through the call, so that a sink which is replaced is never running.
        let sink = SINK.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((Some(log), user)) = *sink {
            let line = c_string(String::from_utf8_lossy(bytes).trim());
            IS_LOGGING.set(true);
            log(user.get(), self.0, gr_text::of(&line));
            IS_LOGGING.set(false);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends the log of the whole process to `log`, or with null nowhere, as at the start. `log` is
/// called on any thread, also on several at once, and finds the library GR_BUSY.
#[unsafe(no_mangle)]
pub extern "C" fn gr_set_log(log: gr_log, user: *mut c_void) -> gr_status {
    static INSTALL: Once = Once::new();
    guard(|| {
        INSTALL.call_once(|| {
            let format = tracing_subscriber::fmt().without_time().with_level(false);
            let format = format.with_target(false).with_ansi(false);
            format.with_writer(Lines).init();
        });
        *SINK.write().unwrap_or_else(PoisonError::into_inner) = Some((log, User::new(user)));
        Ok(())
    })
}
