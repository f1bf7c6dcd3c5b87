//! Keeps a save in a file.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Write},
    path::Path,
};

use crate::error::{Error, Result};
use crate::save::{PREAMBLE, Save, check_preamble};

impl Save {
    /// Reads a file that [`write_to`](Self::write_to) has written.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = read_if(path, PREAMBLE, check_preamble)?;
        Self::from_bytes(bytes).map_err(|error| file_error(path, error.to_string()))
    }

    /// Writes a file that only its user can read, and waits for the disk. Whenever the process or
    /// the machine dies, the file has either all of this save or all that it had before.
    ///
    /// It goes by way of the same path with `.tmp` added, so a path must have one writer at a time.
    pub fn write_to(&self, path: impl AsRef<Path>) -> Result {
        let path = path.as_ref();
        // A fixed name, so that deaths leave at most one behind.
        let temporary = path.with_added_extension("tmp");
        replace(path, &temporary, &self.to_bytes()).map_err(|cause| {
            let _ = fs::remove_file(&temporary);
            file_error(path, format!("cannot write it: {cause}"))
        })
    }
}

/// Reads a file. If `check` fails on its first bytes it is read no further, as it may have no end.
pub(super) fn read_if(path: &Path, first: usize, check: fn(&[u8]) -> Result) -> Result<Vec<u8>> {
    let unreadable = |cause| file_error(path, format!("cannot read it: {cause}"));
    let mut file = File::open(path).map_err(unreadable)?;
    let mut bytes = Vec::new();
    (&mut file)
        .take(first as u64)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    check(&bytes).map_err(|error| file_error(path, error.to_string()))?;
    file.read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

fn replace(path: &Path, temporary: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options
        .write(true)
        .create(true)
        .truncate(true)
        .open(temporary)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    drop(file);
    fs::rename(temporary, path)?;
    // The new name is on the disk only once its folder is.
    #[cfg(unix)]
    if let Some(folder) = std::path::absolute(path)?.parent() {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

pub(super) fn file_error(path: &Path, message: String) -> Error {
    Error::File {
        path: path.display().to_string(),
        line: None,
        message,
    }
}
