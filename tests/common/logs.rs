//! Reads what the library logs on this thread, which in a simulation is all of it.

use std::{
    io,
    sync::{Arc, LazyLock, Mutex},
};

use tracing::{Dispatch, subscriber::NoSubscriber};

struct Lines<F>(Arc<F>);

impl<F: Fn(&str)> io::Write for Lines<F> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        (self.0)(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `work`, and gives `on_line` each line that passes the filter.
pub fn with_logs<T>(
    filter: &str,
    on_line: impl Fn(&str) + Send + Sync + 'static,
    work: impl FnOnce() -> T,
) -> T {
    // While there is only one subscriber, `tracing` lets any thread decide for all whether a line is wanted.
    static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::default()));
    LazyLock::force(&SECOND);
    let on_line = Arc::new(on_line);
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false);
    tracing::subscriber::with_default(
        logger.with_writer(move || Lines(on_line.clone())).finish(),
        work,
    )
}

/// What `work` logs.
pub fn logs_of(
    filter: &str,
    work: impl FnOnce() -> greenroom::Result,
) -> greenroom::Result<String> {
    let log = Arc::new(Mutex::new(String::new()));
    let writer = log.clone();
    with_logs(
        filter,
        move |line| writer.lock().unwrap().push_str(line),
        work,
    )?;
    Ok(log.lock().unwrap().clone())
}
