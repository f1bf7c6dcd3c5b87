//! Compiles the crate's own protobuf files, and the schemas of the demo, the tests and the
//! examples.

use std::{
    collections::BTreeSet,
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

// A package cannot build-depend on itself, so the generator and the rules that it applies are
// mounted here.
#[expect(dead_code, reason = "a game's entry points are not this script's")]
#[path = "src/build/mod.rs"]
mod build;
#[path = "src/schema"]
mod schema {
    pub mod options;
    pub mod rules;
}

use build::{generate, sources::Sources};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// The schemas of the command's games. Every other file in `proto/` is the library's own.
const DEMOS: [&str; 2] = ["proto/battle.proto", "proto/demo.proto"];

fn main() -> Result {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let mut demo = Vec::new();
    let mut internal = Vec::new();
    for file in protos_in("proto")? {
        if DEMOS.iter().any(|demo| file == Path::new(demo)) {
            demo.push(file);
        } else {
            internal.push(file);
        }
    }
    internal.extend(protos_in("proto/mailbox")?);

    // With no files listed, the sources are `options.proto` and what it imports.
    let built_in = Sources::load(Path::new(""), &[])?;
    fs::write(
        out_dir.join("options.descriptors"),
        built_in.descriptor_set(),
    )?;
    fs::write(
        out_dir.join("greenroom.internal.rs"),
        internal_types(&internal)?,
    )?;

    if env::var_os("CARGO_FEATURE_CLI").is_some() {
        let games = [
            demo,
            protos_in("tests/proto")?,
            protos_in("examples/proto")?,
        ];
        compile_games(&games.concat())?;
    } else if env::var_os("CARGO_FEATURE_FUZZING").is_some() {
        build::compile_named("every_shape", &["tests/proto/every_shape.proto"])?;
    }
    Ok(())
}

/// Generates a schema for each file, which `include_schema!` finds by the file's stem.
fn compile_games(files: &[PathBuf]) -> Result {
    let mut names = BTreeSet::new();
    for file in files {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        if !names.insert(name.clone()) {
            let file = file.display();
            return Err(format!("{file}: another schema is already called `{name}`").into());
        }
        build::compile_named(&name, &[file])?;
    }
    Ok(())
}

/// The Rust for the package `greenroom.internal`, which `src/mail.rs` includes.
fn internal_types(files: &[PathBuf]) -> Result<String> {
    let sources = Sources::load(Path::new(""), files)?;
    sources.watch();
    let mut config = prost_build::Config::new();
    config.bytes(["."]);
    // These messages are written by hand, in `src/ids.rs`.
    for id in ["Owner", "PeerId", "WorldId", "HubId"] {
        config.extern_path(
            format!(".greenroom.internal.{id}"),
            format!("crate::ids::{id}"),
        );
    }
    let mut modules = generate::prost_types(&sources, config, "crate")?;
    let internal = prost_build::Module::from_protobuf_package_name("greenroom.internal");
    Ok(modules.remove(&internal).unwrap_or_default())
}

/// The `.proto` files directly in `folder`, sorted. Also tells cargo to watch the folder.
fn protos_in(folder: &str) -> Result<Vec<PathBuf>> {
    // Watching a path that does not exist would rerun this script on every build.
    if !Path::new(folder).is_dir() {
        return Ok(Vec::new());
    }
    println!("cargo:rerun-if-changed={folder}");
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let file = entry?.path();
        if file
            .extension()
            .is_some_and(|extension| extension == "proto")
        {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}
