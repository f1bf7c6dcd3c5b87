//! Reads a file that is a few lines long when it is right: a secret, a token, a key or a
//! certificate.
//!
//! The command mounts this file too, so it uses nothing else of the crate.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

/// More than this is surely another file. It is the most that is read from a pipe or a device,
/// which may have no end.
const USUAL_LIMIT: u64 = 1 << 20;
/// A plain file opens up to this size, with a warning: any bytes make a secret, and tokens may have
/// been signed with it.
const PLAIN_FILE_LIMIT: u64 = 256 << 20;

pub(crate) const NOT_UTF8: &str = "this is not UTF-8; save the file with that encoding";

/// An `Err` says what is wrong with the file.
pub(crate) fn read_small(path: &Path) -> Result<Vec<u8>, String> {
    let unreadable = |cause: io::Error| format!("cannot read it: {cause}");
    let file = File::open(path).map_err(unreadable)?;
    let length = file.metadata().map_err(unreadable)?.len();
    let limit = if length <= PLAIN_FILE_LIMIT {
        length.max(USUAL_LIMIT)
    } else {
        USUAL_LIMIT
    };
    let mut bytes = Vec::new();
    // One byte past the limit shows that there is more.
    let read = file
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if read as u64 > limit {
        return Err(format!(
            "it has over {limit} bytes, which is too long for a secret, a key or a certificate"
        ));
    }
    if length > USUAL_LIMIT {
        tracing::warn!(
            ?path,
            length,
            "this file is very long for a secret, a key or a certificate"
        );
    }
    Ok(bytes)
}
