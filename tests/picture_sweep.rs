//! The picture contract over roles, tiers, links, rates and hitches. `SEEDS=1000` runs the long version.

use std::{cell::Cell, collections::BTreeMap, ops::RangeInclusive, rc::Rc};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::common::*;

const SPEED: f32 = 5.0;
/// Tick and send rates.
const SERVER_RATES: [(u32, u32); 7] = [
    (30, 30),
    (20, 20),
    (60, 30),
    (60, 60),
    (64, 30),
    (64, 64),
    (128, 64),
];
const RENDER_RATES: [f64; 8] = [5.0, 20.0, 30.0, 60.0, 75.0, 120.0, 144.0, 240.0];

/// The steps that one role was drawn in.
#[derive(Default)]
struct Tally {
    steps: u64,
    off_pace: u64,
    backwards: u64,
    /// The seed and the pace of the step that was furthest off.
    worst: (u64, f32),
}

type Tallies = Rc<std::cell::RefCell<BTreeMap<String, Tally>>>;

/// One seed's choices, and where its steps are counted.
#[derive(Clone)]
struct Studio {
    seed: u64,
    bounds: RangeInclusive<f32>,
    tallies: Tallies,
    is_filming: Rc<Cell<bool>>,
}

/// One player's loop.
struct Player {
    name: &'static str,
    /// What it looks at, by role.
    cast: Vec<(&'static str, Entity)>,
    /// What it moves from its render loop.
    pushes: Option<Entity>,
    rate: f64,
    has_hitches: bool,
}

impl Studio {
    /// The player walks along X, as all else moves.
    fn play(&self, sim: &mut Sim, client: SimClient, player: Player, mut dice: Pcg64Mcg) {
        let Player {
            rate, has_hitches, ..
        } = player;
        let gap = Rc::new(Cell::new(0.0));
        let chosen = gap.clone();
        sim.render(client, move || {
            let is_hitch = has_hitches && dice.random_bool(0.3 / rate);
            let seconds = if is_hitch {
                dice.random_range(0.08..0.25)
            } else {
                dice.random_range(0.9..1.1) / rate
            };
            // The simulator's timers count whole milliseconds.
            chosen.set((seconds * 1e3).round() as f32 / 1e3);
            Duration::from_millis((seconds * 1e3).round() as u64)
        });

        let (studio, mut last, mut elapsed) = (self.clone(), BTreeMap::new(), 0.0);
        sim.drive(client, move |client| {
            for &(role, entity) in &player.cast {
                let x = client
                    .world()
                    .entity(entity)
                    .map(|entity| entity.drawn_pose().position()[0]);
                if let Some((x, before)) = x
                    .zip(last.insert(entity, x).flatten())
                    .filter(|_| studio.is_filming.get())
                {
                    studio.count(
                        format!("{}: {role}", player.name),
                        (x - before) / (SPEED * elapsed),
                    );
                }
            }
            elapsed = gap.get();
            if let Some(Ok(mut entity)) = player
                .pushes
                .map(|entity| client.world_mut().entity_mut(entity))
            {
                entity.translate([SPEED * elapsed, 0.0, 0.0]).unwrap();
            }
            walking(SPEED as i32, 0)
        });
    }

    fn count(&self, role: String, pace: f32) {
        let mut tallies = self.tallies.borrow_mut();
        let tally = tallies.entry(role).or_insert(Tally {
            worst: (0, 1.0),
            ..Tally::default()
        });
        tally.steps += 1;
        tally.off_pace += u64::from(!self.bounds.contains(&pace));
        tally.backwards += u64::from(pace < 0.0);
        if (pace - 1.0).abs() > (tally.worst.1 - 1.0).abs() {
            tally.worst = (self.seed, pace);
        }
    }

    /// An owner and a watcher on a dedicated server; or the owner is the watcher's host, and a third plays alone.
    fn run(&self, link: Link, is_hosted: bool) -> Result {
        let mut dice = Pcg64Mcg::seed_from_u64(self.seed);
        let (tick_rate, send_rate) = SERVER_RATES[dice.random_range(0..SERVER_RATES.len())];
        let update_frequency = if dice.random_bool(0.5) { 30.0 } else { 0.0 };
        let settings = settings(|settings| {
            settings.tick_rate = tick_rate;
            settings.send_rate = send_rate;
            settings.max_catch_up = 64;
            settings.world.update_frequency = update_frequency;
        });
        let mut sim = Sim::builder(with_levels(game()))
            .settings(settings)
            .seed(self.seed)
            .check_picture()
            .start()?;
        let (owner, watcher) = if is_hosted {
            host_and_guest(&mut sim, link)?
        } else {
            (sim.join(link)?, sim.join(link)?)
        };
        let (player, body, watchers_body) = (sim.player(owner), sim.body(owner), sim.body(watcher));

        let change = |sim: &mut Sim, work: &mut dyn FnMut(&mut World) -> Result<Entity>| {
            if is_hosted {
                work(sim.client(owner).world_mut())
            } else {
                work(&mut *sim.world()?)
            }
        };
        let spawn = |sim: &mut Sim, blueprint: Blueprint| {
            change(sim, &mut |world| world.spawn(blueprint.clone()))
        };
        let start = at(dice.random_range(0.0..1.0), 5.0);
        let mover = || Blueprint::at(start).with(flying([SPEED, 0.0, 0.0]));
        let in_tier = |tier| mover().interest(Whom::Everyone, Interest::forced().tier(tier));
        let cast = vec![
            ("Near", spawn(&mut sim, in_tier(Tier::Near))?),
            ("Mid", spawn(&mut sim, in_tier(Tier::Mid))?),
            ("Far", spawn(&mut sim, in_tier(Tier::Far))?),
            ("changing tier", spawn(&mut sim, in_tier(Tier::Near))?),
            ("changing owner", spawn(&mut sim, mover())?),
            (
                "predicted by all",
                spawn(&mut sim, mover().prediction(Prediction::Everyone))?,
            ),
            (
                "written in the step",
                spawn(&mut sim, mover().owned_by(player).owner_writes(true))?,
            ),
            (
                "written in a loop",
                spawn(
                    &mut sim,
                    Blueprint::at(start).owned_by(player).owner_writes(true),
                )?,
            ),
            ("the owner's body", body),
            ("the watcher's body", watchers_body),
        ];
        let (roamer, ball, pushed) = (cast[3].1, cast[4].1, cast[7].1);

        // Nobody can draw what an owner or a host has not sent, so only the watcher has hitches. A host is a server too.
        let slowest = if is_hosted { 3 } else { 0 };
        let rate = RENDER_RATES[dice.random_range(slowest..RENDER_RATES.len())];
        let name = if is_hosted { "host" } else { "owner" };
        let owners = Player {
            name,
            cast: cast.clone(),
            pushes: Some(pushed),
            rate,
            has_hitches: false,
        };
        self.play(
            &mut sim,
            owner,
            owners,
            Pcg64Mcg::seed_from_u64(dice.random()),
        );
        let rate = RENDER_RATES[dice.random_range(0..RENDER_RATES.len())];
        let name = if is_hosted { "guest" } else { "watcher" };
        let watchers = Player {
            name,
            cast,
            pushes: None,
            rate,
            has_hitches: dice.random_bool(0.5),
        };
        self.play(
            &mut sim,
            watcher,
            watchers,
            Pcg64Mcg::seed_from_u64(dice.random()),
        );
        if is_hosted {
            self.play_alone(&mut sim, &mut dice)?;
        }

        sim.run(secs(3));
        self.is_filming.set(true);
        let owners = [Owner::SERVER, player, sim.player(watcher)];
        for _ in 0..5 {
            let (tier, owner) = (
                [Tier::Near, Tier::Mid, Tier::Far][dice.random_range(0..3)],
                owners[dice.random_range(0..3)],
            );
            change(&mut sim, &mut |world| {
                world
                    .entity_mut(roamer)?
                    .set_interest(Whom::Everyone, Interest::forced().tier(tier))?;
                world.entity_mut(ball)?.set_owner(owner).map(|()| ball)
            })?;
            sim.run(secs(dice.random_range(0.2..3.8)));
        }
        self.is_filming.set(false);
        assert!(
            sim.picture().steady_steps > 300,
            "seed {}: the check has seen too little",
            self.seed
        );
        sim.run_for(Duration::ZERO)
    }

    fn play_alone(&self, sim: &mut Sim, dice: &mut Pcg64Mcg) -> Result {
        let client = sim.add_client(HOME, sim.client_builder())?;
        sim.client(client).open_level("lobby")?;
        sim.run_until(secs(1), |sim| sim.client(client).is_playing())?;
        let mover = sim
            .client(client)
            .world_mut()
            .spawn(Blueprint::at(at(0.0, 5.0)).with(flying([SPEED, 0.0, 0.0])))?;
        let cast = vec![("its body", sim.body(client)), ("another entity", mover)];
        let rate = RENDER_RATES[dice.random_range(0..RENDER_RATES.len())];
        let player = Player {
            name: "Standalone",
            cast,
            pushes: None,
            rate,
            has_hitches: true,
        };
        self.play(sim, client, player, Pcg64Mcg::seed_from_u64(dice.random()));
        Ok(())
    }
}

fn sweep(link: Link, bounds: RangeInclusive<f32>) {
    let seeds =
        std::env::var("SEEDS").map_or(12, |seeds| seeds.parse().expect("SEEDS is a number"));
    let (tallies, mut failures) = (Tallies::default(), Vec::new());
    for seed in 0..seeds {
        for is_hosted in [false, true] {
            let studio = Studio {
                seed,
                bounds: bounds.clone(),
                tallies: tallies.clone(),
                is_filming: Rc::default(),
            };
            failures.extend(
                studio
                    .run(link, is_hosted)
                    .err()
                    .map(|error| format!("hosted: {is_hosted}, {error}")),
            );
        }
    }
    // A few seeds are too few steps for one role's tenth of a percent.
    let allowed = if seeds >= 1_000 { 0.001 } else { 0.005 };
    for (
        role,
        Tally {
            steps,
            off_pace,
            backwards,
            worst: (seed, pace),
        },
    ) in tallies.take()
    {
        let share = off_pace as f64 / steps as f64;
        let line = format!(
            "{role}: {:.4}% of {steps} steps at pace {bounds:?}, {backwards} backwards; the worst was {pace:.2}, with seed {seed}",
            100.0 * (1.0 - share)
        );
        println!("{line}");
        if backwards > 0 || share > allowed {
            failures.push(line);
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn steady_movers_keep_their_pace_in_every_role_on_a_fair_link() {
    sweep(HOME.loss(0.02), 0.7..=1.3);
}

#[test]
fn steady_movers_keep_their_pace_in_every_role_on_a_poor_link() {
    sweep(POOR, 0.5..=1.5);
}
