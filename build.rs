//! Compiles the crate's own protobuf files, and the schemas of the demo, the tests and the examples.

use std::{
    collections::BTreeSet,
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

// A package cannot build-depend on itself, so the generator and the rules that it applies are mounted here.
#[expect(dead_code, reason = "a game's entry points are not this script's")]
#[path = "src/build/mod.rs"]
mod build;
#[expect(dead_code, reason = "the run-time schema reads more of the options")]
#[path = "src/schema"]
mod schema {
    pub mod options;
    pub mod rules;
}

use build::{generate, sources::Sources};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const DEMO: &str = "proto/demo.proto";

fn main() -> Result {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let (mut games, mut internal): (Vec<_>, Vec<_>) = protos_in("proto")?
        .into_iter()
        .partition(|file| file == Path::new(DEMO));
    internal.extend(protos_in("proto/mailbox")?);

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
        games.extend(protos_in("tests/proto")?);
        games.extend(protos_in("examples/proto")?);
        let mut names = BTreeSet::new();
        for file in &games {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            if !names.insert(name.clone()) {
                return Err(format!(
                    "{}: another schema is already called `{name}`",
                    file.display()
                )
                .into());
            }
            build::compile_named(&name, &[file])?;
        }
    } else if env::var_os("CARGO_FEATURE_FUZZING").is_some() {
        build::compile_named("every_shape", &["tests/proto/every_shape.proto"])?;
    }
    Ok(())
}

fn internal_types(files: &[PathBuf]) -> Result<String> {
    let sources = Sources::load(Path::new(""), files)?;
    let mut config = prost_build::Config::new();
    config.bytes(["."]);
    for id in ["Owner", "PeerId", "WorldId", "HubId"] {
        config.extern_path(
            format!(".greenroom.internal.{id}"),
            format!("crate::ids::{id}"),
        );
    }
    let mut modules = generate::prost_types(&sources, config, "crate")?;
    Ok(modules
        .remove(&prost_build::Module::from_protobuf_package_name(
            "greenroom.internal",
        ))
        .unwrap_or_default())
}

fn protos_in(folder: &str) -> Result<Vec<PathBuf>> {
    // Watching a path that does not exist would rerun this script on every build.
    if !Path::new(folder).is_dir() {
        return Ok(Vec::new());
    }
    println!("cargo:rerun-if-changed={folder}");
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        files.push(entry?.path());
    }
    files.retain(|file| {
        file.extension()
            .is_some_and(|extension| extension == "proto")
    });
    files.sort();
    Ok(files)
}
