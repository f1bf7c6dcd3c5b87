//! The options that several commands share.

use std::{path::PathBuf, sync::Arc, time::Duration};

use clap::builder::RangedU64ValueParser;
use greenroom::{Game, Settings};

use crate::{
    Failure,
    demo::{self, Crowd, Cue, Kind, Trace, Workload},
};

/// What is in the server's world.
#[derive(clap::Args)]
pub struct WorldOptions {
    /// What moves in the world
    #[arg(long, value_enum, default_value = "demo")]
    pub workload: Kind,
    /// Another number of entities, at the workload's density
    #[arg(long, value_name = "N", conflicts_with = "trace")]
    entities: Option<usize>,
    /// Give every entity three components, as the workload `demo` does
    #[arg(long)]
    components: bool,
    /// The recording for the workload `trace`: CSV with time,id,x,y,z and optionally qx,qy,qz,qw
    #[arg(long, value_name = "FILE", required_if_eq("workload", "trace"))]
    trace: Option<PathBuf>,
    /// The level: arena, harbour (which loads market beside it), or one of `--levels`
    #[arg(long, value_name = "NAME", default_value = "arena")]
    pub level: String,
    /// A folder of more levels, as NAME.toml; bots need the same
    #[arg(long, value_name = "DIR")]
    levels: Option<PathBuf>,
    /// A settings file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The seed of all that is random
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

/// A server's game, ready to start.
pub struct Plan {
    pub game: Game,
    pub settings: Settings,
    pub workload: Workload,
    /// It is shared with the [`Crowd`] of every world of the game.
    pub cue: Arc<Cue>,
}

impl WorldOptions {
    /// Reads the files that the options name, and makes the game. `clients` replaces the workload's
    /// own number.
    pub fn plan(&self, clients: Option<usize>) -> Result<Plan, Failure> {
        let mut settings = match &self.config {
            Some(path) => Settings::from_file(path)?,
            None => Settings::default(),
        };
        let mut workload = Workload::new(self.workload);
        if let Some(clients) = clients {
            workload.clients = clients;
        }
        workload.components = self.components || self.workload == Kind::Demo;
        if let Some(entities) = self.entities {
            if entities > settings.limits.entities {
                return Err(Failure::Input(format!(
                    "--entities is {entities}, over the limit `entities` of {}",
                    settings.limits.entities
                )));
            }
            workload.resize(entities);
        }
        if let Some(path) = &self.trace {
            if self.workload != Kind::Trace {
                return Err(Failure::Input("--trace is for `--workload trace`".into()));
            }
            let trace = Trace::read(path, &settings.limits).map_err(Failure::Input)?;
            workload.trace = Some(Arc::new(trace));
        }
        workload.apply(&mut settings);

        let cue = Arc::<Cue>::default();
        let new_crowd = {
            let workload = workload.clone();
            let cue = cue.clone();
            let seed = self.seed;
            move || Crowd::new(workload.clone(), cue.clone(), seed)
        };
        Ok(Plan {
            game: demo::game(self.workload, self.levels.as_deref())?.mode(new_crowd),
            settings,
            workload,
            cue,
        })
    }
}

/// Parses a number of clients.
pub fn clients() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=65_535)
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("give a number of seconds from 0 up, such as 2.5")
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("give a share from 0 to 1, such as 0.2 for 20%")
}
