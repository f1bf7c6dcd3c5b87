//! One client that sends valid messages of every kind at the limits, among honest ones.

use std::sync::mpsc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::{
    common::{wire, *},
    hubs::{Raw, ask, copy, modules, own},
};

/// What docs/operating.md states for one connection. Here the unruly client's own end counts too.
const MEMORY_BOUND: u64 = 24 << 20;
const FRAMES: u32 = 30 * 40;

struct Unruly {
    client: SimClient,
    dice: Pcg64Mcg,
    /// Goes out with whatever the client sends next.
    forged: mpsc::Sender<Payload>,
    chat: (u32, prost_reflect::DynamicMessage),
    spark: (u32, prost_reflect::DynamicMessage),
    drone: Entity,
    /// When the server's rates will have let all in that has been sent.
    paid_at: Duration,
}

impl Unruly {
    fn new(sim: &mut Sim, client: SimClient, seed: u64) -> Result<Self> {
        let (chat, spark) = (
            wire::sample(sim, client, chat(0)),
            wire::sample(sim, client, Spark::default()),
        );
        let player = sim.player(client);
        let drone = sim.spawn(
            Blueprint::at(at(0.0, 0.0))
                .owned_by(player)
                .owner_writes(true),
        )?;
        let (forged, waiting) = mpsc::channel();
        sim.intercept(client, move |payload| match payload.from_server {
            true => vec![payload],
            false => [payload].into_iter().chain(waiting.try_iter()).collect(),
        });
        Ok(Self {
            client,
            dice: Pcg64Mcg::seed_from_u64(seed),
            forged,
            chat,
            spark,
            drone,
            paid_at: sim.now(),
        })
    }

    fn forge(&self, payload: Payload, count: usize) -> (usize, usize) {
        for _ in 0..count {
            self.forged.send(payload.clone()).unwrap();
        }
        (count, count * payload.bytes.len())
    }

    /// Keeps the server two seconds behind, so that it is always at a limit, and adds datagrams on top.
    fn act(&mut self, sim: &mut Sim) -> Result {
        let unsure = format!(
            "epoch: {} unsure: {:?}",
            self.chat.0,
            Vec::from_iter((0..120).map(|it| 3u64 << 62 | it))
        );
        self.forge(wire::datagram(&unsure), 2);
        // In bursts, as datagrams over the rate hold its own stream up.
        if sim.now().as_secs().is_multiple_of(8) {
            self.forge(Payload::datagram(wire::packed(&self.spark, 250)), 3);
            self.paid_at += secs(1.0 / 30.0);
        }
        while self.paid_at < sim.now() + secs(2) {
            let (items, bytes) = self.send_something(sim)?;
            self.paid_at = self.paid_at.max(sim.now())
                + secs((items as f64 / 1_500.0).max(bytes as f64 / 8e5));
        }
        Ok(())
    }

    /// Returns its items and its bytes.
    fn send_something(&mut self, sim: &mut Sim) -> Result<(usize, usize)> {
        let (epoch, frame) = (self.chat.0, sim.world()?.frame());
        Ok(match self.dice.random_range(0..10) {
            0 => {
                let items = [100, 2_000, 2_000, 32_000][self.dice.random_range(0..4)];
                (
                    items,
                    self.forge(wire::by_stream(&wire::packed(&self.chat, items)), 1)
                        .1,
                )
            }
            1 => {
                // It fails if too much is unconfirmed.
                let _ = sim.client(self.client).send(Chat {
                    text: "x".repeat((1 << 20) - 8),
                    ..Chat::default()
                });
                (1, 1 << 20)
            }
            2 => {
                let one = format!(
                    "moves {{ entity: {} frame: {frame} pose: [1, 0, 0, 0, 0, 0, 1] }}",
                    self.drone.to_bits()
                );
                let moves = wire::message(&format!(
                    "packet {{ epoch: {epoch} {} }}",
                    one.repeat(1_000)
                ));
                (1_000, self.forge(moves, 1).1)
            }
            3 => {
                for _ in 0..500 {
                    sim.client(self.client).request_body("", at(1.0, 1.0))?;
                }
                (500, 0)
            }
            4 => self.forge(
                wire::message(&format!(
                    "begin {{ epoch: {epoch} class: {:?} }}",
                    "x".repeat(9_000)
                )),
                100,
            ),
            5 => self.forge(
                wire::message(&format!("applied {{ epoch: {epoch} }}")),
                1_000,
            ),
            6 => self.forge(wire::message("join_world { world: \"nowhere\" }"), 500),
            // Each goes to `Mode::on_fault`.
            7 => self.forge(
                wire::message(&format!(
                    "packet {{ epoch: {epoch} events {{ type: 999 }} }}"
                )),
                500,
            ),
            _ if sim.client(self.client).hub().state() != HubState::Connected => (100, 0),
            8 => {
                let raw = own::<Raw>(sim, self.client);
                for name in ["a", "b", "c", "d"] {
                    raw.states.insert(name, vec![frame as u8; 1_000]);
                    raw.events.push((name, vec![0; 65_536]));
                }
                raw.events.extend(vec![("a", vec![]); 500]);
                // A hub takes events at a thirteenth of the rate of a connection.
                (500, 13 * (4 << 16))
            }
            _ => {
                sim.client(self.client).connect_to_hub("plaza", modules)?;
                (100, 0)
            }
        })
    }
}

/// What the honest clients went through.
#[derive(Debug)]
struct Experience {
    /// How far a walker at 5 m/s was drawn behind at worst, in metres.
    staleness: f32,
    rollbacks: u64,
    /// Of one honest member's events, how many the other has.
    hub_events: usize,
    /// The most that all of the simulation grew by.
    memory: u64,
}

fn run(seed: u64, is_unruly: bool) -> Result<Experience> {
    let mut sim = Sim::builder(game()).seed(seed).start()?;
    let clients = [
        sim.join(HOME)?,
        sim.join(HOME.kbps(4_000))?,
        sim.join(Link::rtt_ms(10))?,
    ];
    let [talker, listener, third] = clients;
    for client in clients {
        assert_eq!(ask(&mut sim, client, "plaza")?, HubEvent::LocalConnected);
    }
    let walker = sim.spawn(
        Blueprint::at(at(0.0, 5.0))
            .with(flying([5.0, 0.0, 0.0]))
            .always_relevant(true),
    )?;
    let mut unruly = Unruly::new(&mut sim, third, seed)?;
    sim.drive(talker, turning());
    sim.run(secs(5));

    let rollbacks = sim.client(talker).stats().rollbacks;
    let mut staleness = 0f32;
    let mut play = || {
        for frame in 0..FRAMES {
            if is_unruly {
                unruly.act(&mut sim)?;
            }
            own::<Raw>(&mut sim, talker)
                .events
                .push(("b", frame.to_le_bytes().into()));
            sim.next_frame();
            for client in [talker, listener] {
                staleness = staleness.max(
                    sim.truth(walker)
                        .distance(sim.seen(client, walker).unwrap()),
                );
                for (member, modules) in sim.client(client).hub_mut().members_mut() {
                    if member.player.get() == 3 {
                        modules.get_mut::<Raw>().unwrap().events.clear();
                    }
                }
            }
            for client in clients {
                // The unruly one is refused worlds, and otherwise keeps to the rules.
                let reason = ending(sim.client(client).events());
                assert!(
                    reason
                        .as_ref()
                        .is_none_or(|reason| reason.cause() == Cause::NoSuchWorld),
                    "{reason:?}"
                );
            }
        }
        sim.run_for(secs(3))
    };
    let mut result = Ok(());
    let memory = allocation_counter::measure(|| result = play()).bytes_max;
    result?;
    let rollbacks = sim.client(talker).stats().rollbacks - rollbacks;
    Ok(Experience {
        staleness,
        rollbacks,
        hub_events: copy::<Raw>(&mut sim, listener, talker).events.len(),
        memory,
    })
}

#[test]
fn unruly_client_changes_nothing_for_the_others_and_takes_bounded_memory() -> Result {
    for seed in 0..std::env::var("SEEDS").map_or(3, |count| count.parse().unwrap()) {
        let (calm, stormy) = (run(seed, false)?, run(seed, true)?);
        println!("seed {seed}: {calm:?}, {stormy:?}");
        // A tenth of a metre is 20 ms.
        assert!(stormy.staleness < calm.staleness + 0.1 && stormy.rollbacks <= calm.rollbacks);
        assert_eq!(stormy.hub_events, FRAMES as usize);
        assert!((1 << 20..MEMORY_BOUND).contains(&stormy.memory));
    }
    Ok(())
}
