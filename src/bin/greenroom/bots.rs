//! `greenroom bots`.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use greenroom::{
    Client, ClientBuilder, ClientEvent, ClientStats, Headless, HeadlessClient, HubEvent, HubState,
    NetMode, Reason,
};

use crate::{
    Failure,
    console::{Console, Signals, progress, rounded},
    demo::{self, Bot, Controls, Guest},
    options,
};

/// The clients that one thread steps.
const PER_THREAD: usize = 256;
/// How long joining may go on without one more client getting in.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a bot may take to hear its server once more at the end. It is sent a pong ten times a second.
const LAST_WORD: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Bots {
    /// The server, such as greenroom://host:7777/?fingerprint=… or 127.0.0.1:7777
    url: String,
    /// The number of bots
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = options::clients())]
    clients: usize,
    /// The server's folder of more levels
    #[arg(long, value_name = "DIR")]
    levels: Option<PathBuf>,
    /// Join this hub, and no world
    #[arg(long, value_name = "NAME")]
    hub: Option<String>,
    /// A file with the token that they show; see `greenroom token`
    #[arg(long, value_name = "FILE")]
    token: Option<PathBuf>,
    /// How long they walk, once all have joined
    #[arg(long, value_name = "S", default_value = "10", value_parser = options::seconds)]
    seconds: Duration,
}

impl Bots {
    pub fn run(self, console: &Console) -> Result<(), Failure> {
        let signals = Signals::listen()?;
        let token = self
            .token
            .as_deref()
            .map(crate::token::read_token)
            .transpose()?
            .unwrap_or_default();
        let mut troupe = Troupe::new(
            Client::builder(demo::game(self.levels.as_deref())?).credential(token),
            self.hub,
            self.clients,
        )?;
        troupe.fill(&self.url, self.clients, &signals)?;
        let before = troupe.tally();
        let time = if before.playing == 0 || troupe.was_interrupted {
            Duration::ZERO
        } else {
            self.seconds
        };
        let time = signals.wait(
            "walking",
            Some(time),
            || false,
            || format!("{} playing", troupe.tally().playing),
        );
        let mut after = troupe.tally();
        after.playing = troupe.count_heard();
        console.report(&[
            ("seconds", rounded(time.as_secs_f64())),
            ("clients_playing", after.playing.into()),
            (
                "pose_updates",
                after
                    .pose_updates
                    .saturating_sub(before.pose_updates)
                    .into(),
            ),
            (
                "wire_bytes",
                after.wire_bytes.saturating_sub(before.wire_bytes).into(),
            ),
            (
                "rollbacks",
                after.rollbacks.saturating_sub(before.rollbacks).into(),
            ),
        ]);
        troupe.verdict(&after)
    }
}

/// Bots on real sockets, each with why it is out, once it is.
pub struct Troupe {
    options: ClientBuilder,
    hub: Option<String>,
    bots: Vec<(Arc<HeadlessClient>, Arc<OnceLock<String>>)>,
    pub was_interrupted: bool,
    /// Last, so that all the bots leave at once before any thread is waited for.
    threads: Vec<Headless>,
}

#[derive(Default)]
pub struct Tally {
    playing: usize,
    pose_updates: u64,
    wire_bytes: u64,
    pub rollbacks: u64,
}

impl Troupe {
    pub fn new(
        options: ClientBuilder,
        hub: Option<String>,
        clients: usize,
    ) -> Result<Self, Failure> {
        // Each has a socket. If the limit stays too low, the bots past it say so.
        let _ = rlimit::increase_nofile_limit(clients as u64 + 1_024);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = (0..=clients.div_ceil(PER_THREAD).min(cores))
            .map(|_| Headless::new())
            .collect::<Result<_, _>>()?;
        Ok(Self {
            options: if hub.is_some() {
                options.hubs_only()
            } else {
                options
            },
            hub,
            bots: Vec::new(),
            was_interrupted: false,
            threads,
        })
    }

    /// Starts a bot, which walks by itself whenever `steer` gives nothing.
    pub fn add(
        &mut self,
        url: &str,
        steer: impl Fn() -> Option<Controls> + Send + 'static,
    ) -> Result<Arc<HeadlessClient>, Failure> {
        let (seed, out) = (
            self.bots.len() as u64 ^ u64::from(std::process::id()) << 32,
            Arc::<OnceLock<_>>::default(),
        );
        let (mut bot, mut guest, why) = (
            Bot::new(seed),
            self.hub.as_ref().map(|_| Guest::new(seed)),
            out.clone(),
        );
        let drive = move |client: &mut Client| {
            let failure = guest.as_mut().and_then(|guest| guest.act(client).err());
            if let Some(text) = ending(client)
                .map(|reason| reason.to_string())
                .or(failure.map(|error| error.to_string()))
            {
                why.get_or_init(|| text);
            }
            steer().unwrap_or_else(|| bot.steer(client))
        };
        // The first has a thread to itself, as a person may be steering it.
        let thread = self
            .bots
            .len()
            .checked_sub(1)
            .map_or(0, |number| 1 + number % (self.threads.len() - 1));
        let client = Arc::new(self.threads[thread].connect(self.options.clone(), url, drive)?);
        if let Some(hub) = self.hub.clone() {
            client
                .run(move |client| client.connect_to_hub(&hub, Guest::modules(Default::default())))
                .wait()?;
        }
        self.bots.push((client.clone(), out));
        Ok(client)
    }

    /// Adds bots until there are `clients`, and returns when each is either playing or out.
    pub fn fill(&mut self, url: &str, clients: usize, signals: &Signals) -> Result<(), Failure> {
        (self.bots.len()..clients).try_for_each(|_| self.add(url, || None).map(drop))?;
        let (bar, mut advanced) = (progress("joining", Some(clients as u64)), Instant::now());
        while bar.position() < clients as u64
            && advanced.elapsed() < PATIENCE
            && !self.was_interrupted
        {
            self.was_interrupted = signals.came_within(Duration::from_millis(150));
            let done = (self.reasons().count() + self.tally().playing) as u64;
            if done > bar.position() {
                advanced = Instant::now();
            }
            bar.set_position(done);
        }
        Ok(())
    }

    fn reasons(&self) -> impl Iterator<Item = &String> {
        self.bots.iter().filter_map(|(_, out)| out.get())
    }

    /// For each bot: whether it is playing, and its figures.
    fn survey(&self) -> Vec<(bool, ClientStats)> {
        let ask = |client: &mut Client| {
            let is_in = client.is_playing() || client.hub().state() == HubState::Connected;
            Ok((
                is_in && client.net_mode() == NetMode::Client,
                client.stats(),
            ))
        };
        let replies: Vec<_> = self.bots.iter().map(|(bot, _)| bot.run(ask)).collect();
        replies
            .into_iter()
            .map(|reply| reply.wait().unwrap_or_default())
            .collect()
    }

    /// The bots that are playing and still hear their server. One that has just died would not be missed for a while.
    fn count_heard(&self) -> usize {
        let (before, began) = (self.survey(), Instant::now());
        loop {
            std::thread::sleep(Duration::from_millis(100));
            let (mut heard, mut silent) = (0, Vec::new());
            for (((is_playing, now), (_, then)), (_, out)) in
                self.survey().into_iter().zip(&before).zip(&self.bots)
            {
                if is_playing && now.received_bytes > then.received_bytes {
                    heard += 1;
                } else if is_playing {
                    silent.push(out);
                }
            }
            if silent.is_empty() || began.elapsed() > LAST_WORD {
                for out in silent {
                    out.get_or_init(|| "the server has fallen silent".into());
                }
                return heard;
            }
        }
    }

    pub fn tally(&self) -> Tally {
        self.survey()
            .into_iter()
            .fold(Tally::default(), |sum, (playing, stats)| Tally {
                playing: sum.playing + usize::from(playing),
                pose_updates: sum.pose_updates + stats.pose_updates + stats.hub_states,
                wire_bytes: sum.wire_bytes + stats.received_bytes,
                rollbacks: sum.rollbacks + stats.rollbacks,
            })
    }

    /// Fails unless all play, and says why.
    pub fn verdict(&self, tally: &Tally) -> Result<(), Failure> {
        if tally.playing == self.bots.len() || self.was_interrupted {
            return Ok(());
        }
        let mut counts = BTreeMap::<_, usize>::new();
        self.reasons()
            .for_each(|reason| *counts.entry(reason).or_default() += 1);
        let reasons: String = counts
            .into_iter()
            .map(|(reason, count)| format!("\n  {count}: {reason}"))
            .collect();
        Err(Failure::Run(format!(
            "{} of {} bots are not playing{reasons}",
            self.bots.len() - tally.playing,
            self.bots.len()
        )))
    }
}

/// Takes a client's events, and returns the first reason among them for which it is out.
pub fn ending(client: &mut Client) -> Option<Reason> {
    client.events().into_iter().find_map(|event| match event {
        ClientEvent::ConnectFailed(reason)
        | ClientEvent::Disconnected(reason)
        | ClientEvent::WorldClosed(reason)
        | ClientEvent::Hub(HubEvent::ConnectFailed(reason) | HubEvent::LocalDisconnected(reason)) => Some(reason),
        _ => None,
    })
}
