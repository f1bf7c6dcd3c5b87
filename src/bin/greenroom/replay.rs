//! `greenroom replay`.

use std::{path::PathBuf, time::Duration};

use greenroom::InspectorSpec;

use crate::{
    Failure,
    console::{Console, Signals, rounded},
    options,
};

#[derive(clap::Args)]
pub struct Replay {
    /// A recording of any game, such as `serve --record` writes
    file: PathBuf,
    /// The loopback TCP address of the page; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7778")]
    inspector: String,
    /// Stop after this long [default: at SIGINT or SIGTERM]
    #[arg(long, value_name = "S", value_parser = options::seconds)]
    seconds: Option<Duration>,
}

impl Replay {
    pub fn run(self, console: &Console) -> Result<(), Failure> {
        let replay = greenroom::Replay::from_file(&self.file)?;
        let signals = Signals::listen()?;
        let (inspector, server) = replay.inspect(InspectorSpec::new(&self.inspector))?;
        console.report(&[
            ("inspector", inspector.url().into()),
            ("seconds", rounded(replay.duration().as_secs_f64())),
        ]);
        signals.wait(
            "showing",
            self.seconds,
            || server.failure().is_some(),
            String::new,
        );
        Ok(server.shut_down().wait()?)
    }
}
