//! The generator's error, which reads like a compiler's.

use std::fmt;

/// Why a schema could not be generated. It prints as `file:line: message`.
pub struct Error(String);

impl Error {
    pub(super) fn new(
        file: impl fmt::Display,
        line: Option<usize>,
        message: impl fmt::Display,
    ) -> Self {
        Self(match line {
            Some(line) => format!("{file}:{line}: {message}"),
            None => format!("{file}: {message}"),
        })
    }

    pub(super) fn general(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    pub(super) fn from_protox(error: protox::Error) -> Self {
        let Some(file) = error.file() else {
            return Self::general(error);
        };
        // Short of depending on miette, the line is only to be had from the debug form,
        // `file:line:column: message`.
        let debug = format!("{error:?}");
        let line = debug
            .strip_prefix(file)
            .and_then(|rest| rest.split(':').nth(1)?.parse().ok());
        Self::new(file, line, &error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

// A build script that returns or unwraps the error prints this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
