//! Random play across every seam, checked against a plain model on every frame.
//!
//! `SEEDS=1000 cargo test random_churn` runs more of it, and `SEEDS=7..8` one seed.

mod acts;
mod model;
mod referee;

use std::sync::mpsc::{self, Receiver};

use rand::{SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;

use crate::common::*;
use model::{Model, Verdict, View};
use referee::{Referee, Report};

const WORLDS: [&str; 2] = ["lobby", "match"];

struct Churn {
    sim: Sim,
    dice: Pcg64Mcg,
    clients: Vec<SimClient>,
    model: Model,
    reports: Receiver<Report>,
    /// The last tag or number of a chat.
    count: u32,
    /// When the last pause of any client ends.
    paused_until: Duration,
}

impl Churn {
    fn new(seed: u64) -> Result<Self> {
        let (sender, reports) = mpsc::channel();
        let game = with_levels(game()).mode(move || Referee::new(sender.clone()));
        let worlds = |server: ServerBuilder| {
            server
                .world("lobby")
                .world(WorldSpec::new("match", "caves"))
        };
        // A short grace, so that some outages outlast it.
        let common = settings(|settings| {
            settings.resume_grace = 6.0;
            settings.limits.silence = 4.0;
        });
        let mut sim = Sim::builder(game)
            .seed(seed)
            .settings(common.clone())
            .server(worlds)
            .start()?;
        let mut model = Model::default();
        for (reconnect_for, take_over) in [(20, true), (3, true), (0, true), (8, false)] {
            let mut own = common.clone();
            own.client.reconnect_for = reconnect_for.into();
            own.client.take_over = take_over;
            let options = sim.client_builder().settings(own);
            let options = if take_over {
                options
            } else {
                options.wanted_pose(at(3.0, 3.0))
            };
            model
                .views
                .insert(sim.dial(HOME, options)?, View::new(secs(reconnect_for)));
        }
        let (clients, dice) = (
            model.views.keys().copied().collect(),
            Pcg64Mcg::seed_from_u64(seed),
        );
        Ok(Self {
            sim,
            dice,
            clients,
            model,
            reports,
            count: 0,
            paused_until: Duration::ZERO,
        })
    }

    /// Runs for this many frames, and checks the model after each.
    fn watch(&mut self, frames: u32) -> Result {
        for _ in 0..frames {
            let since = self.sim.now();
            self.sim.run_for(secs(1.0 / 30.0))?;
            self.check(since)
                .map_err(|rule| Error::Runtime(format!("{:?}: {rule}", self.sim)))?;
        }
        Ok(())
    }

    fn check(&mut self, since: Duration) -> Verdict {
        for report in self.reports.try_iter() {
            self.model.take_report(report, self.sim.now())?;
        }
        for name in WORLDS {
            self.model
                .check_server(&self.sim.world_named(name).unwrap())?;
        }
        for &id in &self.clients {
            self.model
                .check_client(id, self.sim.client(id), since)
                .map_err(|rule| format!("on {id:?}, {rule}"))?;
            if since > self.paused_until {
                self.model.views.get_mut(&id).unwrap().has_untold_changes = false;
            }
        }
        Ok(())
    }

    fn play(&mut self, time: Duration) -> Result {
        let end = self.sim.now() + time;
        while self.sim.now() < end {
            self.act()?;
            let frames = *[0, 0, 0, 1, 1, 2, 3, 12].choose(&mut self.dice).unwrap();
            self.watch(frames)?;
        }
        Ok(())
    }

    /// Mends every link and stops every movement. All must then play, agree with the server, and have lost no event.
    fn calm_down(&mut self) -> Result {
        for &client in &self.clients {
            self.sim.set_link(client, HOME)?;
            self.sim.drive(client, |_| ());
        }
        self.watch(12 * 30)?;
        let url = self.sim.server().url();
        for &client in &self.clients {
            if self.sim.client(client).net_mode() != NetMode::Client {
                self.sim.client(client).connect_to_server(&url)?;
            }
        }
        for name in WORLDS {
            let mut world = self.sim.world_named(name)?;
            for entity in Vec::from_iter(world.entities().map(EntityData::id)) {
                world.entity_mut(entity)?.remove::<Flight>()?;
            }
        }
        self.watch(4 * 30)?;
        self.sim.run_until(Duration::ZERO, |sim| {
            self.clients.iter().all(|&it| {
                sim.client(it).is_playing() && sim.client(it).net_mode() == NetMode::Client
            })
        })?;
        self.model
            .check_nothing_has_vanished()
            .map_err(|rule| Error::Runtime(format!("{:?}: {rule}", self.sim)))?;
        self.sim.settle(secs(10))
    }
}

#[test]
fn random_churn_keeps_to_the_model_and_ends_with_every_client_right() {
    let wanted = std::env::var("SEEDS").unwrap_or("12".into());
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    let mut failures = Vec::new();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let mut churn = Churn::new(seed).unwrap();
        if let Err(failure) = churn.play(secs(60)).and_then(|()| churn.calm_down()) {
            failures.push(failure.to_string());
        }
    }
    assert!(
        failures.is_empty(),
        "{} seeds fail:\n{}",
        failures.len(),
        failures.join("\n")
    );
}

#[test]
fn an_hour_of_churn_leaves_memory_flat() -> Result {
    let mut churn = Churn::new(0)?;
    let mut stretch = |minutes: u32| {
        churn.play(secs(60 * minutes))?;
        for name in WORLDS {
            churn.sim.world_named(name)?.travel("lobby")?;
        }
        churn.calm_down()?;
        churn.model.forget();
        Ok(())
    };
    stretch(5)?;
    let grown = growth(|| stretch(60))?;
    assert!(grown < 200_000, "{grown} bytes");
    Ok(())
}
