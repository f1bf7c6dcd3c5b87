//! The delivery contract, checked on every frame against a plain model of random play.
//!
//! The model keeps every state that each entity has had. Whatever a client shows must be one of them, whole, as that
//! client may see it, and never an older one than it showed before. In the end it must be the last.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;

use crate::common::*;

#[derive(Clone, Debug, Default, PartialEq)]
struct Visible {
    owner: u32,
    health: Option<Health>,
    bag: Option<Bag>,
    look: Option<Look>,
    friend: Option<Friend>,
}

impl Visible {
    fn of(entity: &EntityData) -> Self {
        Self {
            owner: entity.owner().get(),
            health: entity.get(),
            bag: entity.get(),
            look: entity.get(),
            friend: entity.get(),
        }
    }
}

#[derive(Clone, Debug, Default)]
struct State {
    values: Visible,
    hidden_from: Vec<Owner>,
    is_far: bool,
    is_gone: bool,
}

impl State {
    /// Distance is left out, as a copy lingers.
    fn shown_to(&self, player: Owner) -> Option<Visible> {
        let mut values = self.values.clone();
        values
            .health
            .iter_mut()
            .filter(|_| values.owner != player.get())
            .for_each(|health| health.ammo = 0);
        (!self.is_gone && !self.hidden_from.contains(&player)).then_some(values)
    }
}

struct Model {
    dice: Pcg64Mcg,
    histories: BTreeMap<Entity, Vec<State>>,
    /// For each client and entity: the oldest state that it may still show.
    floors: BTreeMap<(SimClient, Entity), usize>,
    serial: u32,
}

impl Model {
    /// Makes a frame's worth of random changes to one entity, in the model and in the world alike.
    fn change(&mut self, world: &mut World) -> Result {
        let living: Vec<_> = self
            .histories
            .iter()
            .filter(|(_, states)| !states.last().unwrap().is_gone)
            .map(|(&id, _)| id)
            .collect();
        let players: Vec<_> = world.souls().map(Soul::owner).collect();
        let dice = &mut self.dice;
        let (id, mut state) = match living
            .choose(dice)
            .filter(|_| living.len() > 20 || dice.random_ratio(9, 10))
        {
            Some(&id) => (id, self.histories[&id].last().unwrap().clone()),
            None => (world.spawn(at(5.0, 5.0))?, State::default()),
        };
        let mut entity = world.entity_mut(id)?;
        for _ in 0..dice.random_range(1..4) {
            self.serial += 1;
            let (n, values) = (self.serial, &mut state.values);
            match (dice.random_range(0..14), players.choose(dice)) {
                (0 | 1, _) => values.health.get_or_insert_default().hp = n,
                (2, _) => values.health.get_or_insert_default().ammo = n,
                (3, _) => values.bag.get_or_insert_default().items.push(n),
                (4, _) => {
                    values.bag.get_or_insert_default().blob =
                        vec![n as u8; *[0, 10, 900, 3_000].choose(dice).unwrap()]
                }
                (5, _) => {
                    values.look = Some(Look {
                        mesh: format!("mesh-{}", n % 40),
                        scale: n as f32,
                    })
                }
                (6, _) => {
                    values.friend = Some(Friend {
                        other: living.choose(dice).copied(),
                    })
                }
                (7, _) => (values.health, values.look) = (None, None),
                (8, _) => (values.bag, values.health) = (None, Some(Health::default())),
                (9, player) => {
                    values.owner = player
                        .filter(|_| dice.random())
                        .map_or(0, |player| player.get())
                }
                (10, Some(player)) if state.hidden_from.is_empty() => {
                    state.hidden_from.push(*player)
                }
                (10, _) => state.hidden_from.clear(),
                (11, _) => state.is_far = dice.random_ratio(1, 3),
                (12, _) => state.is_gone |= dice.random_ratio(1, 3),
                _ => entity.set_prediction(
                    *[Prediction::Owner, Prediction::Nobody, Prediction::Everyone]
                        .choose(dice)
                        .unwrap(),
                )?,
            }
        }

        fn put<T: Component>(entity: &mut EntityMut, value: Option<T>) -> Result {
            match value {
                Some(value) => entity.set(value),
                None => entity.remove::<T>(),
            }
        }
        let Visible {
            owner,
            health,
            bag,
            look,
            friend,
        } = state.values.clone();
        put(&mut entity, health)
            .and(put(&mut entity, bag))
            .and(put(&mut entity, look))
            .and(put(&mut entity, friend))?;
        entity.set_owner(owner)?;
        entity.set_pose(at(
            if state.is_far { 500.0 } else { 5.0 },
            dice.random_range(0.0..100.0),
        ));
        for player in players {
            entity.set_interest(
                player,
                if state.hidden_from.contains(&player) {
                    Interest::hidden()
                } else {
                    Interest::default()
                },
            )?;
        }
        if state.is_gone {
            world.despawn(id)?;
        }
        self.histories.entry(id).or_default().push(state);
        Ok(())
    }

    fn check(&mut self, seed: u64, client: SimClient, world: &World) {
        for entity in world.entities() {
            let (shown, states, player) = (
                Visible::of(entity),
                &self.histories[&entity.id()],
                world.local_player().unwrap(),
            );
            let floor = self.floors.entry((client, entity.id())).or_default();
            let found = (*floor..states.len())
                .find(|&at| states[at].shown_to(player).as_ref() == Some(&shown));
            *floor = found.unwrap_or_else(|| {
                panic!(
                    "seed {seed}: player {player} has {shown:?}, after {:?}",
                    states[*floor]
                )
            });
        }
    }

    fn expected(&self, player: Owner) -> BTreeMap<Entity, Visible> {
        let last = self
            .histories
            .iter()
            .map(|(&id, states)| (id, states.last().unwrap()));
        let in_range =
            last.filter(|(_, state)| !state.is_far || state.values.owner == player.get());
        in_range
            .filter_map(|(id, state)| Some((id, state.shown_to(player)?)))
            .collect()
    }
}

fn play(seed: u64) -> Result {
    let budget = [0, 128_000, 20_000][seed as usize % 3];
    let mut sim = Sim::builder(game())
        .seed(seed)
        .settings(settings(|settings| settings.world.byte_budget = budget))
        .start()?;
    let mut model = Model {
        dice: Pcg64Mcg::seed_from_u64(seed),
        histories: BTreeMap::new(),
        floors: BTreeMap::new(),
        serial: 0,
    };
    let (links, mut clients) = (
        [
            HARSH,
            HARSH,
            HOME,
            HOME.jitter_ms(50).reorder(0.5),
            HOME.loss(0.3).kbps(512),
        ],
        Vec::new(),
    );

    for frame in 0..900 {
        if frame < 600 {
            if frame % 120 == 0 {
                clients.push(sim.dial(HARSH, sim.client_builder().spectator())?);
            }
            let client = *clients.choose(&mut model.dice).unwrap();
            if frame % 20 == 19 && sim.client(client).is_ready() {
                sim.set_link(client, *links.choose(&mut model.dice).unwrap())?;
            }
            model.change(&mut *sim.world()?)?;
        }
        sim.next_frame();
        clients
            .iter()
            .for_each(|&client| model.check(seed, client, sim.client(client).world()));
    }

    sim.settle(secs(20))?;
    for client in clients {
        let player = sim.player(client);
        let seen: BTreeMap<_, _> = sim
            .client(client)
            .world()
            .entities()
            .map(|it| (it.id(), Visible::of(it)))
            .collect();
        assert!(
            seen.len() > 3 && seen == model.expected(player),
            "seed {seed}: player {player}"
        );
    }
    Ok(())
}

#[test]
fn clients_show_only_whole_states_in_order_and_end_on_the_last() -> Result {
    let seeds = std::env::var("SEEDS").map_or(9, |count| count.parse().unwrap());
    // In 122, a state that is applied late must not undo a newer pose.
    (0..seeds).chain([122]).try_for_each(play)
}
