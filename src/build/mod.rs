//! The code generator: turns a game's `.proto` files into Rust, with no `protoc` to install.
//!
//! ```no_run
//! // build.rs
//! fn main() -> Result<(), greenroom::build::Error> {
//!     greenroom::build::compile(&["proto/game.proto"])
//! }
//! ```
//!
//! The game then calls `greenroom::include_schema!()`, and gets a module for each protobuf package
//! and a function `schema()`.

// The crate's own build script mounts this module too, beside `schema::{options, rules}` and
// nothing else.

mod error;
pub(crate) mod generate;
mod names;
mod shortcuts;
pub(crate) mod sources;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::schema::{options, rules};
pub use error::Error;
use sources::Sources;

/// Generates the Rust for these files and for all that they import. Call it once, from a build
/// script.
///
/// Paths are relative to the crate's root. An import is looked for beside the file that asks for
/// it, then in that folder's parents up to the crate's root, then in the same way from each of
/// `files`. `greenroom/options.proto` and Google's well-known types are built in.
///
/// # Errors
///
/// A file that cannot be read, a syntax error or a misused option, with its file and line.
pub fn compile(files: &[impl AsRef<Path>]) -> Result<(), Error> {
    compile_named("", files)
}

/// [`compile`] for a crate with several schemas. Each is included by `include_schema!("name")`.
#[doc(hidden)]
pub fn compile_named(name: &str, files: &[impl AsRef<Path>]) -> Result<(), Error> {
    let root = folder_in("CARGO_MANIFEST_DIR")?;
    let output = folder_in("OUT_DIR")?.join(format!("greenroom-schema-{name}.rs"));
    compile_to(&root, files, &output)
}

/// The folder that cargo names in this environment variable.
fn folder_in(variable: &str) -> Result<PathBuf, Error> {
    match env::var_os(variable) {
        Some(folder) => Ok(folder.into()),
        None => Err(Error::general(format!(
            "{variable} is not set: call the generator from a build script"
        ))),
    }
}

/// [`compile`] outside a build script, for the crate at `root`.
#[doc(hidden)]
pub fn compile_to(root: &Path, files: &[impl AsRef<Path>], output: &Path) -> Result<(), Error> {
    let sources = load_checked(root, files)?;
    sources.watch();
    let write = |path: &Path, code: String| {
        fs::write(path, code)
            .map_err(|cause| Error::new(path.display(), None, format!("cannot write it: {cause}")))
    };
    write(output, generate::schema_file(&sources)?)?;
    write(
        &output.with_extension("list.rs"),
        generate::list_file(&sources),
    )
}

/// The schema of these files as bytes for `Schema::from_descriptors`, for a program that has no
/// generated Rust. Paths are relative to the working folder, and the rest is as for [`compile`].
pub fn descriptors(files: &[impl AsRef<Path>]) -> Result<Vec<u8>, Error> {
    Ok(load_checked(Path::new(""), files)?.descriptor_set())
}

fn load_checked(root: &Path, files: &[impl AsRef<Path>]) -> Result<Sources, Error> {
    if files.is_empty() {
        return Err(Error::general("no .proto file was given"));
    }
    let files: Vec<_> = files.iter().map(|file| file.as_ref().to_owned()).collect();
    let sources = Sources::load(root, &files)?;
    rules::check(&sources.pool())
        .map_err(|misuse| Error::new(misuse.file, misuse.line, misuse.message))?;
    Ok(sources)
}
