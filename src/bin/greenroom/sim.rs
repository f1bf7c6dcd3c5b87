//! `greenroom sim`.

use std::{cell::RefCell, rc::Rc, sync::atomic::Ordering::Relaxed, time::Duration};

use greenroom::{Client, Link, Sim, SimClient};
use serde_json::Value;

use crate::{
    Failure,
    console::{Console, progress},
    demo::{Bot, Kind},
    options::{self, Plan, WorldOptions},
    serve, sim_hub,
    troupe::ending,
};

/// Joining spreads over one second, as clients' clocks and frames then lie at random to each other.
const JOIN_SPREAD: Duration = Duration::from_secs(1);
/// A server admits no more in that time, so more clients take longer.
const MAX_JOINS: usize = 1_000;
/// How long all the clients may take to join.
pub const JOIN_LIMIT: Duration = Duration::from_secs(300);
/// Lets clocks and congestion windows settle before the measurement.
pub const WARM_UP: Duration = Duration::from_secs(1);
/// How long the measurement lasts, unless the options or a trace say otherwise.
const MEASURED: Duration = Duration::from_secs(10);
/// How long the clients may take to agree with the server, once everything has stopped.
pub const SETTLE: Duration = Duration::from_secs(10);
/// The clients whose pictures are checked. More would take longer, and show the same.
const WATCHED: usize = 2;
/// The virtual time between two advances of the progress bar.
const STEP: Duration = Duration::from_millis(100);

/// The first reason for which any client is out, once there is one.
pub type Trouble = RefCell<Option<String>>;

#[derive(clap::Args)]
pub struct Simulate {
    #[command(flatten)]
    world: WorldOptions,
    /// The number of clients [default: the workload's]
    #[arg(long, value_name = "N", value_parser = options::clients())]
    clients: Option<usize>,
    /// The virtual seconds to measure [default: 10, or the length of the trace]
    #[arg(long, value_name = "S", value_parser = options::seconds)]
    seconds: Option<Duration>,
    /// The round trip
    #[arg(long, value_name = "N", default_value_t = 100)]
    rtt_ms: u32,
    /// How much each packet's delay varies, either way
    #[arg(long, value_name = "N", default_value_t = 0)]
    jitter_ms: u32,
    /// The share of packets that is lost, each way
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = options::share)]
    loss: f64,
    /// The share of packets that arrives twice, each way
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = options::share)]
    duplicate: f64,
    /// The share of packets that later ones overtake, each way
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = options::share)]
    reorder: f64,
    /// The bandwidth of each client's link [default: no limit]
    #[arg(long, value_name = "N")]
    link_kbps: Option<u32>,
}

impl Simulate {
    pub fn run(self, console: &Console) -> Result<(), Failure> {
        let Plan {
            game,
            settings,
            workload,
            cue,
        } = self.world.plan(self.clients)?;
        let mut sim = Sim::builder(game)
            .server(|server| server.world(&*self.world.level))
            .settings(settings)
            .seed(self.world.seed)
            .start()?;
        if self.world.workload == Kind::Hub {
            let time = self.seconds.unwrap_or(MEASURED);
            let seed = self.world.seed;
            return sim_hub::run(sim, self.link(), workload.clients, time, seed, console);
        }
        let trouble = Rc::default();
        let clients = self.join(&mut sim, workload.clients, &trouble)?;
        sim.run(WARM_UP);

        let length = workload
            .trace
            .map(|trace| Duration::from_secs_f64(trace.seconds()));
        let time = self.seconds.or(length).unwrap_or(MEASURED);
        let before = sim.server().stats();
        let rollbacks_before = count_rollbacks(&mut sim, &clients);
        // The check walks every entity, which empties the caches. In `idle` that would triple the
        // measured time.
        let watched = if self.world.workload == Kind::Idle {
            0
        } else {
            WATCHED
        };
        for &client in clients.iter().take(watched) {
            sim.watch_picture(client);
        }
        cue.begun.store(true, Relaxed);
        measure(&mut sim, time);
        let mut report = serve::report(&sim.server().stats().since(&before), time);
        let rollbacks = count_rollbacks(&mut sim, &clients).saturating_sub(rollbacks_before);
        report.push(("rollbacks", rollbacks.into()));
        let picture = sim.picture();
        report.extend([
            ("picture_steps", picture.steady_steps.into()),
            ("picture_on_pace", picture.share_at_pace(0.7..=1.3).into()),
            ("picture_faults", picture.faults.into()),
        ]);
        if let Some(fault) = &picture.first_fault {
            tracing::warn!("seed {}: the first picture fault: {fault}", self.world.seed);
        }

        // Everything stops, and every client must then come to have the server's world.
        cue.stopped.store(true, Relaxed);
        for &client in &clients {
            let trouble = Rc::clone(&trouble);
            sim.drive(client, move |client| note_trouble(client, &trouble));
        }
        let difference = sim.settle(SETTLE).err().map(|error| error.to_string());
        conclude(console, report, trouble.take().or(difference), sim.digest())
    }

    fn link(&self) -> Link {
        let link = Link::rtt_ms(self.rtt_ms)
            .jitter_ms(self.jitter_ms)
            .loss(self.loss)
            .duplicate(self.duplicate)
            .reorder(self.reorder);
        self.link_kbps.map_or(link, |kbps| link.kbps(kbps))
    }

    /// Adds `count` bots, and runs until all of them play.
    fn join(
        &self,
        sim: &mut Sim,
        count: usize,
        trouble: &Rc<Trouble>,
    ) -> Result<Vec<SimClient>, Failure> {
        let link = self.link();
        let url = sim.server().url();
        let bar = progress("joining", Some(count as u64));
        let mut clients = Vec::new();
        for number in 0..count {
            let client = sim.add_client(link, sim.client_builder())?;
            sim.client(client).connect_to_server(&url)?;
            let mut bot = Bot::new(client_seed(self.world.seed, number));
            let trouble = trouble.clone();
            sim.drive(client, move |client| {
                note_trouble(client, &trouble);
                bot.steer(client)
            });
            clients.push(client);
            spread_joins(sim, number, count);
        }
        let joined = sim.run_until(JOIN_LIMIT, |sim| {
            let playing = clients
                .iter()
                .filter(|&&client| sim.client(client).is_playing())
                .count();
            bar.set_position(playing as u64);
            bar.position() == count as u64 || trouble.borrow().is_some()
        });
        if let Some(text) = trouble.take() {
            return Err(Failure::Run(text));
        }
        if let Err(error) = joined {
            return Err(Failure::Run(format!(
                "only {} of {count} clients have joined: {error}",
                bar.position()
            )));
        }
        Ok(clients)
    }
}

/// The seed of one client's walk.
pub fn client_seed(seed: u64, number: usize) -> u64 {
    seed ^ ((number as u64) << 32)
}

/// Waits for the turn of the next of `count` clients.
pub fn spread_joins(sim: &mut Sim, number: usize, count: usize) {
    let turn = JOIN_SPREAD * number as u32 / count.min(MAX_JOINS) as u32;
    sim.run(turn.saturating_sub(sim.now()));
}

/// The rollbacks of these clients since they began.
pub fn count_rollbacks(sim: &mut Sim, clients: &[SimClient]) -> u64 {
    clients
        .iter()
        .map(|&client| sim.client(client).stats().rollbacks)
        .sum()
}

/// Prints the report with its last two fields, and then fails if the run has.
pub fn conclude(
    console: &Console,
    mut report: Vec<(&str, Value)>,
    failure: Option<String>,
    digest: u64,
) -> Result<(), Failure> {
    report.extend([
        ("converged", failure.is_none().into()),
        ("digest", format!("{digest:016x}").into()),
    ]);
    console.report(&report);
    match failure {
        Some(text) => Err(Failure::Run(text)),
        None => Ok(()),
    }
}

/// Runs the measured time, with a progress bar.
pub fn measure(sim: &mut Sim, time: Duration) {
    let start = sim.now();
    let bar = progress("measuring", Some(time.as_millis() as u64));
    while sim.now() < start + time {
        sim.run(STEP.min(start + time - sim.now()));
        bar.set_position((sim.now() - start).as_millis() as u64);
    }
}

/// Keeps the first reason for which a client is out.
pub fn note_trouble(client: &mut Client, trouble: &Trouble) {
    if let Some(reason) = ending(client) {
        trouble
            .borrow_mut()
            .get_or_insert(format!("a client is out: {reason}"));
    }
}
