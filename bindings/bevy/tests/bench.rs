//! What the plug-in adds to a client's update with 1,000 moving proxies.

use std::{cell::RefCell, hint::black_box, rc::Rc, time::Duration};

use bevy_app::App;
use cpu_time::ThreadTime;
use greenroom::{Blueprint, Client, Game, Link, Pose, Result, Settings, Sim, Simulation, World};
use greenroom_bevy::GreenroomApp;

greenroom_bevy::include_schema!();

/// The workload of the library's own `client` benchmark: all circle the origin.
struct Circling;

impl Simulation for Circling {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        for mut entity in world.simulated() {
            let [x, _, z] = entity.pose().position();
            entity.set_pose(Pose::at([x - z * 0.004, 0.0, z + x * 0.004])?.with_yaw(x.atan2(z))?);
        }
        Ok(())
    }
}

type Times = Rc<RefCell<Vec<Duration>>>;

fn timed(
    mut work: impl FnMut(&mut Client) -> Result,
) -> (Times, impl FnMut(&mut Client) -> Result) {
    let times = Times::default();
    let log = times.clone();
    let update = move |client: &mut Client| {
        let began = ThreadTime::now();
        work(client)?;
        log.borrow_mut().push(began.elapsed());
        Ok(())
    };
    (times, update)
}

fn main() -> Result {
    let game = Game::new("bench", "1", schema());
    let mut settings = Settings::default();
    settings.world.byte_budget = 0;
    let builder = Sim::builder(game.clone().simulation(|| Circling));
    let mut sim = builder.settings(settings).start()?;
    for n in 0..1000 {
        let pose = Pose::at([10.0 + (n % 997) as f32 / 30.0, 0.0, (n % 13) as f32])?;
        let proxy = Blueprint::at(pose).with(park::Odometer::default());
        sim.world()?.spawn(proxy.always_relevant(true))?;
    }

    let mut app = App::new();
    app.add_plugins(greenroom_plugin(game.clone()));
    let options = app.client_builder();
    let (plain, update_plain) = timed(|client| client.update(&()));
    let (reading, update_reading) = timed(|client| {
        client.update(&())?;
        for entity in client.world().changed() {
            black_box(entity.drawn_pose());
        }
        Ok(())
    });
    let (bevy, update_bevy) = timed(move |client| {
        app.update_on(client);
        Ok(())
    });
    let mut empty_app = App::new();
    let (empty, mut update_empty) = timed(move |_| {
        empty_app.update();
        Ok(())
    });

    let link = Link::rtt_ms(100);
    let client = sim.join_with(link, Client::builder(game.clone()))?;
    sim.drive_updates(client, update_plain);
    let client = sim.join_with(link, Client::builder(game.clone()))?;
    sim.drive_updates(client, update_reading);
    let client = sim.join_with(link, options)?;
    sim.drive_updates(client, update_bevy);
    let client = sim.add_client(link, Client::builder(game))?;
    sim.drive_updates(client, move |client| {
        update_empty(client).and(client.update(&()))
    });
    sim.run(Duration::from_secs(60));

    println!("| An update | Median, µs |\n|---|---|");
    for (name, times) in [
        ("Of a plain client", plain),
        ("The same, with every drawn pose read", reading),
        ("Of an app with the plug-in", bevy),
        ("Of an app with nothing", empty),
    ] {
        let mut times = times.take();
        times.sort_unstable();
        println!(
            "| {name} | {:.1} |",
            times[times.len() / 2].as_secs_f64() * 1e6
        );
    }
    Ok(())
}
