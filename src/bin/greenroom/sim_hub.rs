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
    sim::{JOIN_LIMIT, SETTLE, WARM_UP, measure, note_trouble, spread_joins},
};

const AUDIT: Duration = Duration::from_millis(500);

pub fn run(
    mut sim: Sim,
    link: Link,
    count: usize,
    time: Duration,
    seed: u64,
    console: &Console,
) -> Result<(), Failure> {
    let (hearing, trouble, is_moving) = (
        Rc::<RefCell<Hearing>>::default(),
        Rc::<RefCell<_>>::default(),
        Rc::new(Cell::new(false)),
    );
    let (url, bar, mut clients) = (
        sim.server().url(),
        progress("joining", Some(count as u64)),
        Vec::new(),
    );
    for number in 0..count {
        let client = sim.add_client(link, sim.client_builder().hubs_only())?;
        sim.client(client).connect_to_server(&url)?;
        sim.client(client)
            .connect_to_hub("hub", Guest::modules(hearing.clone()))?;
        let (mut guest, trouble, is_moving) = (
            Guest::new(seed ^ (number as u64) << 32),
            trouble.clone(),
            is_moving.clone(),
        );
        sim.drive(client, move |client| {
            note_trouble(client, &trouble);
            if is_moving.get()
                && let Err(error) = guest.act(client)
            {
                trouble.borrow_mut().get_or_insert(error.to_string());
            }
        });
        clients.push(client);
        spread_joins(&mut sim, number, count);
    }
    let mut waiting = clients.clone();
    sim.run_until(JOIN_LIMIT, |sim| {
        while waiting
            .pop_if(|client| sim.client(*client).hub().members().count() == count)
            .is_some()
        {
            bar.inc(1);
        }
        waiting.is_empty() || trouble.borrow().is_some()
    })?;
    trouble
        .take()
        .map_or(Ok(()), |text| Err(Failure::Run(text)))?;
    drop(bar);

    is_moving.set(true);
    sim.run(2 * WARM_UP);
    let before = sim.server().stats();
    hearing.borrow_mut().longest_gap = Duration::ZERO;
    measure(&mut sim, time);
    let stats = sim.server().stats().since(&before);
    let mut report = serve::report(&stats, time);
    report.retain(|(name, _)| !["staleness_ms_max", "replicate_cpu_ms"].contains(name));
    report.extend([
        ("staleness_ms_max", millis(hearing.borrow().longest_gap)),
        ("replicate_cpu_ms", millis(stats.hub_cpu.quantile(0.5))),
        (
            "rollbacks",
            clients
                .iter()
                .map(|&client| sim.client(client).stats().rollbacks)
                .sum::<u64>()
                .into(),
        ),
    ]);

    is_moving.set(false);
    let (end, mut difference) = (sim.now() + SETTLE, None);
    while sim.now() < end {
        sim.run(AUDIT);
        difference = first_difference(&mut sim, &clients);
        if difference.is_none() {
            break;
        }
    }
    let (failure, digest) = (trouble.take().or(difference), hearing.borrow().digest);
    report.extend([
        ("converged", failure.is_none().into()),
        ("digest", format!("{digest:016x}").into()),
    ]);
    console.report(&report);
    failure.map_or(Ok(()), |text| Err(Failure::Run(text)))
}

/// A member's pose, and how many emotions it has shown.
fn standing(modules: &Modules) -> Option<(Pose, u32)> {
    Some((
        modules.get::<Transform>()?.latest()?,
        modules.get::<Ear>()?.emotions,
    ))
}

/// The first member that some client has otherwise than that member has itself.
fn first_difference(sim: &mut Sim, clients: &[SimClient]) -> Option<String> {
    let mut truths = BTreeMap::new();
    for &client in clients {
        let own = sim
            .client(client)
            .hub()
            .members()
            .filter(|(member, _)| member.is_local);
        truths.extend(own.map(|(member, modules)| (member.player, standing(modules))));
    }
    clients.iter().find_map(|&client| {
        let seen: BTreeMap<_, _> = sim
            .client(client)
            .hub()
            .members()
            .map(|(member, modules)| (member.player, standing(modules)))
            .collect();
        truths.iter().find_map(|(player, truth)| {
            let copy = seen.get(player).copied().flatten();
            let agrees = copy.zip(*truth).is_some_and(|((a, shown), (b, count))| {
                a.distance(b) < 0.001 && a.angle(b).to_degrees() <= 0.25 && shown == count
            });
            (!agrees)
                .then(|| format!("{client:?} has player {player} as {copy:?}, and it is {truth:?}"))
        })
    })
}
