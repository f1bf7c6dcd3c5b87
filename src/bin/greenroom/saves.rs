//! Keeps the world of `greenroom serve` in a file.

use std::{
    path::PathBuf,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use greenroom::{Result, Save, WorldHandle};

use crate::{Failure, options};

#[derive(clap::Args)]
pub struct SaveOptions {
    /// Restore the first world from this file if it exists, and save it there at intervals and at
    /// the end
    #[arg(long, value_name = "FILE", conflicts_with = "trace")]
    save: Option<PathBuf>,
    /// The time from one save to the next
    #[arg(long, value_name = "S", value_parser = options::seconds, default_value = "60", requires = "save")]
    save_every: Duration,
}

impl SaveOptions {
    /// A file that cannot be read is an error, and is never written over.
    pub fn load(&self) -> Result<Option<Save>> {
        match &self.save {
            Some(path) if !matches!(path.try_exists(), Ok(false)) => {
                Save::from_file(path).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Saves at once, so that a file which cannot be written stops the server before anyone plays.
    pub fn start(&self, world: WorldHandle) -> Result<Option<Saver>> {
        let Some(path) = self.save.clone() else {
            return Ok(None);
        };
        let save = move || world.save().wait()?.write_to(&path);
        save()?;
        let interval = self.save_every;
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                // A full disk is no reason to end everyone's game.
                if let Err(error) = save() {
                    tracing::error!(%error, "the world was not saved");
                }
            }
            save()
        });
        Ok(Some(Saver { stop, thread }))
    }
}

pub struct Saver {
    /// Dropping it asks for the last save.
    stop: Sender<()>,
    thread: JoinHandle<Result>,
}

impl Saver {
    pub fn finish(self) -> Result<(), Failure> {
        drop(self.stop);
        match self.thread.join() {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) => Err(Failure::Run(format!("the world was not saved: {error}"))),
            Err(panic) => std::panic::resume_unwind(panic),
        }
    }
}
