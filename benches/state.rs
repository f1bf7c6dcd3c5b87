//! What a game's own state costs: each kind of field on the wire, and reads, writes and queries.

use std::{hint::black_box, time::Duration};

use cpu_time::ThreadTime;
use greenroom::{Blueprint, Game, Link, Mode, Pose, Settings, Sim, World};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::command::Result;

mod generated {
    greenroom::include_schema!("squad");
}
use generated::{schema, squad::*};

const CLIENTS: u32 = 64;
const WALKERS: u32 = 1_000;

/// Changes one walker's gear, from its own count of frames.
type Change = fn(&mut Gear, u64, &mut Pcg64Mcg);

const KINDS: [(&str, Change); 9] = [
    ("Poses alone", |_, _, _| ()),
    ("A turning vector", |gear, frame, _| {
        let (sin, cos) = (frame as f32 / 30.0).sin_cos();
        gear.velocity = Some([5.0 * sin, 0.0, 5.0 * cos].into());
    }),
    ("A counter", |gear, frame, _| gear.tide = 3 * frame),
    ("An integer that jitters by 3", |gear, _, dice| {
        gear.score = Some(dice.random_range(4_997..=5_003));
    }),
    (
        "A flag that flips in a third of the frames",
        |gear, _, dice| {
            gear.engine.get_or_insert_default().is_on ^= dice.random_ratio(1, 3);
        },
    ),
    ("A double with no quantum", |gear, frame, _| {
        gear.charge = 100.0 + (frame as f64 / 30.0).sin();
    }),
    ("A string, once a second", |gear, frame, _| {
        gear.label = format!("label-{}", frame / 30);
    }),
    ("A short string, in every frame", |gear, frame, _| {
        gear.label = format!("label-{frame}");
    }),
    ("A string of 30 bytes, in every frame", |gear, frame, _| {
        gear.label = format!("label-{frame:024}");
    }),
];

struct Walking {
    change: Change,
    dice: Pcg64Mcg,
}

impl Mode for Walking {
    fn on_frame(&mut self, world: &mut World) -> greenroom::Result {
        let frame = world.frame();
        for (number, mut walker) in (0..).zip(world.simulated_with::<Gear>()) {
            walker.translate([0.1, 0.0, 0.1])?;
            walker.update(|gear| (self.change)(gear, frame + 7 * number, &mut self.dice))?;
        }
        Ok(())
    }
}

fn game() -> Game {
    Game::new("bench", "1", schema())
}

/// 1,000 walkers that 64 clients all see, with one kind of field, at 20 ms of jitter and 5% loss.
pub fn kinds() -> Result {
    println!("| Each walker has | Replication CPU a frame, ms | kB/s a client |\n|---|---|---|");
    for (name, change) in KINDS {
        let mut settings = Settings::default();
        settings.world.byte_budget = 0;
        let game = game().mode(move || Walking {
            change,
            dice: Pcg64Mcg::seed_from_u64(1),
        });
        let mut sim = Sim::builder(game).settings(settings).start()?;
        let url = sim.server().url();
        let mut clients = Vec::new();
        for _ in 0..CLIENTS {
            let link = Link::rtt_ms(100).jitter_ms(20).loss(0.05);
            let client = sim.add_client(link, sim.client_builder().spectator())?;
            sim.client(client).connect_to_server(&url)?;
            clients.push(client);
        }
        sim.run_until(Duration::from_secs(30), |sim| {
            clients.iter().all(|&client| sim.client(client).is_ready())
        })?;
        for _ in 0..WALKERS {
            let walker = Blueprint::at(Pose::IDENTITY).always_relevant(true);
            sim.world()?.spawn(walker.with(Gear::default()))?;
        }
        sim.run(Duration::from_secs(2));
        let before = sim.server().stats();
        sim.run(Duration::from_secs(1));
        let stats = sim.server().stats().since(&before);
        println!(
            "| {name} | {:.2} | {:.0} |",
            stats.replication_cpu.quantile(0.5).as_secs_f64() * 1e3,
            stats.sent_bytes as f64 / 1e3 / f64::from(CLIENTS),
        );
    }
    Ok(())
}

/// The microseconds that one call takes.
fn micros<T>(mut call: impl FnMut() -> T) -> f64 {
    const CALLS: u32 = 5_000;
    black_box(call());
    let cpu = ThreadTime::now();
    for _ in 0..CALLS {
        black_box(call());
    }
    cpu.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS)
}

pub fn storage() -> Result {
    println!(
        "| Entities | `with`, for one of them, µs | Within 5 m, µs | The same by a scan, µs | The nearest, µs |"
    );
    println!("|---|---|---|---|---|");
    for count in [5_000, 50_000] {
        queries(count)?;
    }
    list_item()
}

/// Among entities that have 8 m² each, so that ten are within 5 m.
fn queries(count: u32) -> Result {
    let mut sim = Sim::builder(game()).start()?;
    let mut world = sim.world()?;
    let mut dice = Pcg64Mcg::seed_from_u64(1);
    let side = (8.0 * count as f32).sqrt();
    let mut somewhere = || {
        [
            dice.random_range(0.0..side),
            0.0,
            dice.random_range(0.0..side),
        ]
    };
    for _ in 1..count {
        world.spawn(Blueprint::at(Pose::at(somewhere())?).with(Gear::default()))?;
    }
    world.spawn(Blueprint::at(Pose::IDENTITY).with(Vitals::default()))?;

    let with = micros(|| world.with::<Vitals>().count());
    let within = micros(|| world.within(somewhere(), 5.0).count());
    let scan = micros(|| {
        let centre = Pose::at(somewhere()).unwrap_or_default();
        let near = world
            .entities()
            .filter(|it| it.pose().distance(centre) <= 5.0);
        near.count()
    });
    let nearest = micros(|| world.nearest(somewhere()).next().is_some());
    println!("| {count} | {with:.2} | {within:.2} | {scan:.0} | {nearest:.2} |");
    Ok(())
}

/// Changes one item of 200, each of two integers and a name.
fn list_item() -> Result {
    let item = |id| Item {
        id,
        count: 1,
        name: format!("item-{id}"),
    };
    let pack = Pack {
        items: (0..200).map(item).collect(),
        ..Pack::default()
    };
    let mut sim = Sim::builder(game()).start()?;
    let mut world = sim.world()?;
    let entity = world.spawn(Blueprint::at(Pose::IDENTITY).with(pack))?;
    let mut entity = world.entity_mut(entity)?;
    let update = micros(|| entity.update(|pack: &mut Pack| pack.items[100].count += 1));
    println!("\nchanging one item of a 200-item list: {update:.1} µs");
    Ok(())
}
