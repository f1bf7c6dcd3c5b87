//! `greenroom schema`.

use std::{fs, path::PathBuf};

use crate::Failure;

#[derive(clap::Args)]
pub struct Schema {
    /// The game's .proto files; what they import is found by itself
    #[arg(required = true, value_name = "PROTO")]
    files: Vec<PathBuf>,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Schema {
    pub fn run(self) -> Result<(), Failure> {
        let output = self.output.display();
        if self.output.extension().is_some_and(|it| it == "proto") {
            return Err(Failure::Input(format!(
                "{output}: the schema would replace a .proto file; name it like game.schema"
            )));
        }
        let descriptors = greenroom::build::descriptors(&self.files)
            .map_err(|error| Failure::Input(error.to_string()))?;
        fs::write(&self.output, descriptors)
            .map_err(|cause| Failure::Run(format!("{output}: cannot write it: {cause}")))
    }
}
