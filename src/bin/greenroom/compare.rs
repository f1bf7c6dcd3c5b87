//! `greenroom compare`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use greenroom::Schema;

use crate::{Failure, console::Console};

#[derive(clap::Args)]
pub struct Compare {
    /// A .proto file, or what `greenroom schema` has written
    old: PathBuf,
    /// The same, of another version
    new: PathBuf,
}

impl Compare {
    pub fn run(self, console: &Console) -> Result<(), Failure> {
        let conflicts = read(&self.old)?.conflicts(&read(&self.new)?);
        for conflict in &conflicts {
            console.value("conflict", conflict);
        }
        if !conflicts.is_empty() {
            return Err(Failure::Run("the two schemas cannot play together".into()));
        }
        console.value("result", "the two schemas can play together");
        Ok(())
    }
}

fn read(path: &Path) -> Result<Schema, Failure> {
    let bad = |cause: String| Failure::Input(format!("{}: {cause}", path.display()));
    let descriptors = if path.extension().is_some_and(|it| it == "proto") {
        greenroom::build::descriptors(&[path]).map_err(|error| Failure::Input(error.to_string()))?
    } else {
        fs::read(path).map_err(|cause| bad(format!("cannot read it: {cause}")))?
    };
    // It would read as a schema of nothing, which has no conflict with any other.
    if descriptors.is_empty() {
        return Err(bad("it is empty".into()));
    }
    Schema::from_descriptors(&descriptors).map_err(|error| bad(error.to_string()))
}
