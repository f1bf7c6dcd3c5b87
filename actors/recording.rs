//! Keeps a replay in a file.

use std::{
    fmt,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::darkroom::Darkroom;
use super::platform::Platform;
use super::reply::{Answer, Reply};
use super::save_files::{file_error, read_if};
use crate::error::Result;
use crate::game::Game;
use crate::replay::{PREAMBLE, Recorder, Replay, Scope, check_preamble};
use crate::world::{Feed, Take};

impl Replay {
    /// Reads a whole file into memory, as [`from_bytes`](Self::from_bytes) does.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = read_if(path, PREAMBLE, check_preamble)?;
        Self::from_bytes(bytes).map_err(|error| file_error(path, error.to_string()))
    }
}

struct Reel {
    recorder: Recorder,
    path: PathBuf,
    /// After a failure nothing more is written, so the file plays up to there.
    file: io::Result<File>,
}

impl Reel {
    fn record(&mut self, take: Take) {
        if self.file.is_ok() {
            let mut bytes = Vec::new();
            self.recorder.record(take, &mut bytes);
            self.write(&bytes);
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        if let Ok(file) = &mut self.file
            && let Err(cause) = file.write_all(bytes)
        {
            tracing::error!(path = ?self.path, %cause, "a recording has ended early");
            self.file = Err(cause);
        }
    }

    fn finish(&mut self) -> Result {
        let mut bytes = Vec::new();
        self.recorder.finish(&mut bytes);
        self.write(&bytes);
        // A take that is still on its way finds the file closed.
        let file = std::mem::replace(&mut self.file, Err(io::ErrorKind::BrokenPipe.into()));
        file.map(drop)
            .map_err(|cause| file_error(&self.path, format!("cannot write it: {cause}")))?;
        if !self.recorder.has_begun() {
            return Err(file_error(
                &self.path,
                "the recording has ended before its first frame".into(),
            ));
        }
        Ok(())
    }
}

/// A replay that is being written to a file, on a thread of its own. Dropping it ends that.
#[must_use = "a recording ends when it is dropped"]
pub struct Recording {
    darkroom: Arc<Darkroom<Reel>>,
    /// Who waits for the end.
    answer: Option<Answer<()>>,
}

impl Recording {
    pub(crate) fn start(
        platform: &dyn Platform,
        game: &Game,
        scope: Scope,
        path: &Path,
    ) -> Result<(Self, Feed)> {
        let file = File::create(path)
            .map_err(|cause| file_error(path, format!("cannot write it: {cause}")))?;
        let reel = Reel {
            recorder: Recorder::new(game.clone(), scope),
            path: path.into(),
            file: Ok(file),
        };
        let darkroom = Darkroom::start(platform, reel)?;
        let feed = darkroom.feed(Reel::record);
        Ok((
            Self {
                darkroom,
                answer: None,
            },
            feed,
        ))
    }

    /// Ends it with the last round that the world has sent. The reply comes when all is written, and is
    /// an error if some of it could not be, or there was nothing.
    pub fn finish(mut self) -> Reply<()> {
        let (answer, reply) = Reply::channel();
        self.answer = Some(answer);
        reply
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let answer = self.answer.take();
        self.darkroom.run(move |reel| {
            let result = reel.finish();
            if let Some(answer) = answer {
                answer.finish(result);
            }
        });
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").finish_non_exhaustive()
    }
}
