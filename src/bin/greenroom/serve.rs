//! `greenroom serve`.

use std::{
    path::PathBuf,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use greenroom::{Identity, InspectorSpec, Server, ServerStats, WorldSpec};
use serde_json::Value;

use crate::{
    Failure,
    console::{Console, Signals, millis, rounded},
    options::{self, WorldOptions},
};

#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7777")]
    bind: String,
    /// Stop after this long [default: at SIGINT or SIGTERM]
    #[arg(long, value_name = "S", value_parser = options::seconds)]
    seconds: Option<Duration>,
    /// Begin the report, and `--seconds`, once this many play
    #[arg(long, value_name = "N", default_value_t = 0)]
    wait_for: usize,
    /// Keep the server's own certificate in this file, so that its URL outlasts a restart
    #[arg(long, value_name = "FILE", conflicts_with = "cert")]
    identity: Option<PathBuf>,
    /// A PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The PEM private key of `--cert`
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Admit only clients with a token that is signed by the secret in this file, of 32 bytes or more
    #[arg(long, value_name = "FILE")]
    token_secret: Option<PathBuf>,
    /// Serve the inspector, /metrics and /health on this TCP address
    #[arg(long, value_name = "ADDR")]
    inspector: Option<String>,
    /// A file with the token that the inspector asks for; it needs one beyond loopback
    #[arg(long, value_name = "FILE", requires = "inspector")]
    inspector_token: Option<PathBuf>,
    /// The HOST:PORT under which clients reach this node of a cluster [default: the address of `--bind`]
    #[arg(long, value_name = "ADDR", requires = "cluster")]
    advertise: Option<String>,
    /// At the end, first take nobody new and wait up to this long for the players to leave
    #[arg(long, value_name = "S", value_parser = options::seconds)]
    drain: Option<Duration>,
    #[command(flatten)]
    cluster: crate::cluster::ClusterOptions,
    #[command(flatten)]
    world: WorldOptions,
}

impl Serve {
    pub fn run(self, console: &Console) -> Result<(), Failure> {
        let (plan, signals) = (self.world.plan(None)?, Signals::listen()?);
        let identity = match (self.identity, self.cert.zip(self.key)) {
            (Some(path), _) => Identity::load_or_create(path)?,
            (_, Some((cert, key))) => Identity::from_pem_files(cert, key)?,
            _ => Identity::generate(),
        };
        let mut server = Server::builder(plan.game)
            .world(&*self.world.level)
            .settings(plan.settings)
            .identity(identity)
            .bind(self.bind);
        if let Some(path) = &self.token_secret {
            server = server.require_tokens(crate::token::read_secret(path)?);
        }
        if let Some(cluster) = self.cluster.cluster()? {
            server = server.cluster(
                self.advertise
                    .iter()
                    .fold(cluster, |cluster, address| cluster.advertise(address)),
            );
        }
        // The world `harbour/friday` is one of the level `harbour`.
        let server = server
            .worlds_on_demand(|name| {
                name.split_once('/')
                    .map(|(level, _)| WorldSpec::new(name, level))
            })
            .start()?;
        plan.cue.begun.store(true, Relaxed);
        let mut page = self.inspector.map(InspectorSpec::new);
        if let Some(path) = &self.inspector_token {
            let token = crate::token::read_token(path)?;
            page = page.map(|page| page.token(&token));
        }
        let inspector = page.map(|page| server.inspect(page)).transpose()?;
        // Without its token, as this line may end up in a log.
        let page = inspector
            .iter()
            .map(|inspector| ("inspector", inspector.url().split('#').next().into()));
        console.report(
            &[("url", server.url().into())]
                .into_iter()
                .chain(page)
                .collect::<Vec<_>>(),
        );
        let (mut time, is_waiting) = (self.seconds, |stats: ServerStats| {
            stats.playing + stats.hub_members < self.wait_for
        });
        while time != Some(Duration::ZERO)
            && is_waiting(server.stats())
            && server.failure().is_none()
        {
            time = if signals.came_within(Duration::from_millis(100)) {
                Some(Duration::ZERO)
            } else {
                time
            };
        }
        console.report(&watch(&server, &signals, time));
        if let Some(deadline) = self.drain {
            // It fails only if the server has, which the shutdown then says.
            let _ = server.drain(deadline).wait();
        }
        Ok(server.shut_down().wait()?)
    }
}

/// Shows a server's live figures for a time, and returns the report on it.
pub fn watch(
    server: &Server,
    signals: &Signals,
    time: Option<Duration>,
) -> Vec<(&'static str, Value)> {
    let (first, cpu) = (server.stats(), cpu_time::ProcessTime::now());
    let mut last = (Instant::now(), first.clone());
    let time = signals.wait(
        "serving",
        time,
        || server.failure().is_some(),
        || {
            let (then, before) = std::mem::replace(&mut last, (Instant::now(), server.stats()));
            let (recent, seconds) = (last.1.since(&before), then.elapsed().as_secs_f64());
            let (poses, kilobytes) = (
                recent.pose_updates as f64 / seconds,
                recent.sent_bytes as f64 / seconds / 1e3,
            );
            format!(
                "{} playing, {poses:.0} poses/s, {kilobytes:.1} kB/s, replication {:.2?} a frame",
                recent.playing,
                recent.replication_cpu.quantile(0.5)
            )
        },
    );
    let stats = server.stats().since(&first);
    let mut report = report(&stats, time);
    report.extend([
        ("frames", stats.frames.into()),
        ("frame_ms_p99", millis(stats.frame_time.quantile(0.99))),
        ("sends", stats.replication_cpu.count().into()),
        ("packets_sent", stats.sent_packets.into()),
        ("packets_received", stats.received_packets.into()),
        ("received_bytes", stats.received_bytes.into()),
        ("process_cpu_ms", millis(cpu.elapsed())),
        ("peak_rss_mib", peak_memory().map_or(Value::Null, rounded)),
    ]);
    report
}

/// The fields of every report on a server.
pub fn report(stats: &ServerStats, time: Duration) -> Vec<(&'static str, Value)> {
    // The demo's hubs have no other state than transforms, and its bots are in a hub or in a world.
    let (updates, bytes) = (
        stats.pose_updates + stats.hub_states,
        stats.pose_bytes + stats.hub_state_bytes,
    );
    vec![
        ("seconds", rounded(time.as_secs_f64())),
        (
            "clients_playing",
            (stats.playing + stats.hub_members).into(),
        ),
        ("pose_updates", updates.into()),
        ("pose_bytes", bytes.into()),
        (
            "bytes_per_update",
            rounded(bytes as f64 / updates.max(1) as f64),
        ),
        ("wire_bytes", stats.sent_bytes.into()),
        ("inputs_on_time", stats.inputs_on_time.into()),
        ("inputs_missed", stats.inputs_missed.into()),
        ("staleness_ms_max", millis(stats.staleness.quantile(1.0))),
        (
            "replicate_cpu_ms",
            millis(stats.replication_cpu.quantile(0.5)),
        ),
    ]
}

/// The most that this process has had in memory, in MiB, where the system tells.
fn peak_memory() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .split_whitespace()
        .next()?;
    Some(kilobytes.parse::<f64>().ok()? / 1_024.0)
}
