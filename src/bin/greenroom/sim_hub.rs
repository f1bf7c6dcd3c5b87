//! `greenroom sim --workload hub`.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use greenroom::{Link, Modules, Pose, Sim, SimClient, Transform};

use crate::{
    Failure,
    console::{Console, millis, progress},
    demo::{Ear, Guest, Hearing},
    serve,
    sim::{
        JOIN_LIMIT, SETTLE, Trouble, WARM_UP, client_seed, conclude, count_rollbacks, measure,
        note_trouble, spread_joins,
    },
};

/// How often the members are compared, once they have stopped.
const AUDIT: Duration = Duration::from_millis(500);

/// What the run shares with the loops and modules of all its clients.
#[derive(Default)]
struct Shared {
    /// What all the guests have heard of each other.
    hearing: Rc<RefCell<Hearing>>,
    trouble: Trouble,
    /// The guests walk and show emotions only while this is set.
    is_moving: Cell<bool>,
}

pub fn run(
    mut sim: Sim,
    link: Link,
    count: usize,
    time: Duration,
    seed: u64,
    console: &Console,
) -> Result<(), Failure> {
    let shared = Rc::<Shared>::default();
    let clients = join(&mut sim, link, count, seed, &shared)?;

    shared.is_moving.set(true);
    sim.run(2 * WARM_UP);
    let before = sim.server().stats();
    shared.hearing.borrow_mut().longest_gap = Duration::ZERO;
    measure(&mut sim, time);
    let stats = sim.server().stats().since(&before);
    let mut report = serve::report(&stats, time);
    // These two are a world's figures, so the hub's take their names.
    report.retain(|(name, _)| !["staleness_ms_max", "replicate_cpu_ms"].contains(name));
    let longest_gap = shared.hearing.borrow().longest_gap;
    report.extend([
        ("staleness_ms_max", millis(longest_gap)),
        ("replicate_cpu_ms", millis(stats.hub_cpu.quantile(0.5))),
        ("rollbacks", count_rollbacks(&mut sim, &clients).into()),
    ]);

    shared.is_moving.set(false);
    let difference = settle(&mut sim, &clients);
    let failure = shared.trouble.take().or(difference);
    let digest = shared.hearing.borrow().digest;
    conclude(console, report, failure, digest)
}

/// Adds `count` guests to one hub, and runs until each has all of them as members.
fn join(
    sim: &mut Sim,
    link: Link,
    count: usize,
    seed: u64,
    shared: &Rc<Shared>,
) -> Result<Vec<SimClient>, Failure> {
    let url = sim.server().url();
    let bar = progress("joining", Some(count as u64));
    let mut clients = Vec::new();
    for number in 0..count {
        let client = sim.add_client(link, sim.client_builder().hubs_only())?;
        sim.client(client).connect_to_server(&url)?;
        sim.client(client)
            .connect_to_hub("hub", Guest::modules(shared.hearing.clone()))?;
        let mut guest = Guest::new(client_seed(seed, number));
        let shared = shared.clone();
        sim.drive(client, move |client| {
            note_trouble(client, &shared.trouble);
            if shared.is_moving.get()
                && let Err(error) = guest.act(client)
            {
                shared.trouble.borrow_mut().get_or_insert(error.to_string());
            }
        });
        clients.push(client);
        spread_joins(sim, number, count);
    }
    let mut waiting = clients.clone();
    sim.run_until(JOIN_LIMIT, |sim| {
        while let Some(&client) = waiting.last()
            && sim.client(client).hub().members().count() == count
        {
            waiting.pop();
            bar.inc(1);
        }
        waiting.is_empty() || shared.trouble.borrow().is_some()
    })?;
    match shared.trouble.take() {
        Some(text) => Err(Failure::Run(text)),
        None => Ok(clients),
    }
}

/// Runs until all clients agree, or for [`SETTLE`]. Returns the difference that is left, if any.
fn settle(sim: &mut Sim, clients: &[SimClient]) -> Option<String> {
    let end = sim.now() + SETTLE;
    loop {
        sim.run(AUDIT);
        let difference = first_difference(sim, clients);
        if difference.is_none() || sim.now() >= end {
            return difference;
        }
    }
}

/// A member's pose, and how many emotions it has shown. A failure's text prints it as it is.
type Standing = (Pose, u32);

fn standing(modules: &Modules) -> Option<Standing> {
    let pose = modules.get::<Transform>()?.latest()?;
    let emotions = modules.get::<Ear>()?.emotions;
    Some((pose, emotions))
}

/// Whether both are known, with the same count, and with poses within 1 mm and a quarter degree.
fn agrees(copy: Option<Standing>, truth: Option<Standing>) -> bool {
    let (Some((pose, emotions)), Some((true_pose, true_emotions))) = (copy, truth) else {
        return false;
    };
    pose.distance(true_pose) < 0.001
        && pose.angle(true_pose).to_degrees() <= 0.25
        && emotions == true_emotions
}

/// The first member that some client has otherwise than that member has itself.
fn first_difference(sim: &mut Sim, clients: &[SimClient]) -> Option<String> {
    let mut truths = BTreeMap::new();
    for &client in clients {
        for (member, modules) in sim.client(client).hub().members() {
            if member.is_local {
                truths.insert(member.player, standing(modules));
            }
        }
    }
    for &client in clients {
        let members = sim.client(client).hub().members();
        let seen: BTreeMap<_, _> = members
            .map(|(member, modules)| (member.player, standing(modules)))
            .collect();
        for (player, &truth) in &truths {
            let copy = seen.get(player).copied().flatten();
            if !agrees(copy, truth) {
                return Some(format!(
                    "{client:?} has player {player} as {copy:?}, and it is {truth:?}"
                ));
            }
        }
    }
    None
}
