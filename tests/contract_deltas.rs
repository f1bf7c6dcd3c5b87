//! The delivery contract where state changes quickly: live numbers, edits of lists, groups and interpolation.
//!
//! The model keeps each entity's state in every frame, with the players' groups. What a client shows must be one of
//! those, whole, as that client could then see it, and never an older one than it showed before.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;

use crate::common::{
    squad::{self, Gear, Pack, Report, Shot, Vitals, gear, item, pack},
    *,
};

#[derive(Clone, Debug, Default, PartialEq)]
struct Values {
    owner: u32,
    gear: Option<Gear>,
    pack: Option<Pack>,
    vitals: Option<Vitals>,
}

impl Values {
    fn of(entity: &EntityData) -> Self {
        Self {
            owner: entity.owner().get(),
            gear: entity.get(),
            pack: entity.get(),
            vitals: entity.get(),
        }
    }

    fn shown_to(&self, player: u32, teams: &Teams) -> Self {
        let is_owner = self.owner == player;
        let is_friend = is_owner
            || teams
                .get(&player)
                .is_some_and(|team| teams.get(&self.owner) == Some(team));
        let mut shown = self.clone();
        if let Some(gear) = &mut shown.gear {
            gear.loot = 0;
            if !is_owner {
                gear.gold = 0;
            }
            if !is_friend {
                (gear.ammo, gear.plan) = (0, String::new());
            }
        }
        for note in shown.pack.iter_mut().flat_map(|pack| &mut pack.notes) {
            if !is_owner {
                note.owners.clear();
            }
            if !is_friend {
                note.team.clear();
            }
        }
        shown
    }
}

/// The team of each player who has one.
type Teams = BTreeMap<u32, u32>;

struct Thing {
    /// Its values in each frame.
    history: Vec<Values>,
    /// How likely it is to change in a frame.
    pace: f64,
    moves: bool,
}

struct Model {
    dice: Pcg64Mcg,
    things: BTreeMap<Entity, Thing>,
    /// The teams in each frame.
    teams: Vec<Teams>,
    /// For each client and entity: the oldest frame that it may still show.
    floors: BTreeMap<(SimClient, Entity), usize>,
    /// The tide that each client last drew of each proxy.
    drawn: BTreeMap<(SimClient, Entity), u64>,
    /// How often a tide was drawn between two states, and how many events were checked.
    blends: usize,
    events: usize,
}

fn edit<T>(list: &mut Vec<T>, new: T, dice: &mut Pcg64Mcg) {
    let at = dice.random_range(0..=list.len());
    match dice.random_range(0..40) {
        0 => list.clear(),
        1 => list.reverse(),
        2..8 if at < list.len() => drop(list.remove(at)),
        8..12 if !list.is_empty() => {
            list.remove(0);
            list.push(new);
        }
        12..26 if at < list.len() => list[at] = new,
        _ => list.insert(at, new),
    }
}

fn change_pack(pack: &mut Pack, dice: &mut Pcg64Mcg) {
    let n = dice.random_range(0..30);
    match dice.random_range(0..7) {
        0 => edit(&mut pack.items, item(n), dice),
        1 => edit(&mut pack.marks, n as i32 - 15, dice),
        2 => edit(&mut pack.depths, n as f32 / 4.0, dice),
        3 => drop(pack.slots.remove(&n)),
        4 => pack.slots.entry(n).or_default().count += 1,
        5 if !pack.notes.is_empty() => {
            let at = n as usize % pack.notes.len();
            pack.notes[at].team = format!("team-{}", dice.random::<u8>());
        }
        _ => {
            let note = pack::Note {
                shown: format!("note-{}", n % 4),
                team: format!("team-{n}"),
                owners: format!("owner-{n}"),
            };
            edit(&mut pack.notes, note, dice)
        }
    }
}

fn change_gear(gear: &mut Gear, dice: &mut Pcg64Mcg) {
    let n = dice.random_range(0..1_000u32);
    match dice.random_range(0..24) {
        0..3 => gear.ammo = n,
        3..6 => gear.gold = n,
        6 => gear.loot = n,
        7 => gear.plan = format!("plan-{n}"),
        8 => gear.label = "x".repeat(*[0, 3, 2_000].choose(dice).unwrap()),
        9..12 => {
            gear.score =
                (n > 100).then(|| *[0, -1, i64::MIN, i64::MAX, n.into()].choose(dice).unwrap())
        }
        12..15 => gear.charge = dice.random_range(-1e9..1e9),
        15..18 => gear.velocity = (n > 100).then(|| [n as f32 / 64.0, 0.0, -1.0].into()),
        18..21 => {
            gear.engine = (n > 100).then_some(gear::Engine {
                heat: n as i32 % 3,
                is_on: dice.random(),
            })
        }
        21 => gear.hand = Some(gear::Hand::Tool("spade".into())),
        22 => gear.hand = Some(gear::Hand::Torch(n as f32)),
        _ => gear.hand = Some(gear::Hand::Weapon(n % 3)),
    }
}

fn put<T: Component>(entity: &mut EntityMut, value: Option<T>) -> Result {
    match value {
        Some(value) => entity.set(value),
        None => entity.remove::<T>(),
    }
}

impl Model {
    /// Makes one frame's changes, in the model and in the world alike.
    fn change(&mut self, world: &mut World) -> Result {
        let players: Vec<_> = world.souls().map(|soul| soul.owner()).collect();
        let dice = &mut self.dice;
        let mut teams = self.teams.last().cloned().unwrap_or_default();
        if let Some(&player) = players.choose(dice).filter(|_| dice.random_ratio(1, 25)) {
            let team = dice.random_range(0..3);
            teams.remove(&player.get());
            teams.extend((team > 0).then_some((player.get(), team)));
            world.set_groups(player, &Vec::from_iter(teams.get(&player.get()).copied()))?;
        }
        self.teams.push(teams);

        for (&id, thing) in &mut self.things {
            let mut values = thing.history.last().cloned().unwrap_or_default();
            let mut entity = world.entity_mut(id)?;
            match dice.random_range(0..400) {
                0..8 => thing.pace = *[0.0, 0.05, 0.3, 1.0, 1.0].choose(dice).unwrap(),
                8..12 => thing.moves = !thing.moves && entity.has_pose(),
                12..16 if entity.has_pose() => {
                    entity.teleport(at(*[5.0, 50.0, 100.0, 160.0].choose(dice).unwrap(), 0.0))
                }
                16..19 => values.owner = players.choose(dice).map_or(0, |player| player.get()),
                19 => values.owner = 0,
                20 => values.gear = None,
                21 => values.pack = None,
                22..25 => entity.set_prediction(
                    *[
                        Prediction::Owner,
                        Prediction::Nobody,
                        Prediction::Nobody,
                        Prediction::Everyone,
                    ]
                    .choose(dice)
                    .unwrap(),
                )?,
                _ => {}
            }
            if dice.random_bool(thing.pace) {
                let gear = values.gear.get_or_insert_default();
                if dice.random_ratio(4, 5) {
                    gear.tide = 100 * self.teams.len() as u64;
                }
                change_gear(gear, dice);
                if thing.moves {
                    gear.label =
                        "é".repeat(dice.random_range(0..15)) + &dice.random::<u8>().to_string();
                    gear.plan = dice.random::<u16>().to_string();
                }
                for _ in 0..*[0, 0, 0, 1, 1, 6].choose(dice).unwrap() {
                    change_pack(values.pack.get_or_insert_default(), dice);
                }
                if dice.random_ratio(1, 10) {
                    values.vitals = Some(Vitals { hp: dice.random() });
                }
            }
            if thing.moves {
                entity.translate([0.0, 0.0, dice.random_range(-0.1..0.1)])?;
            }
            put(&mut entity, values.gear.clone())?;
            put(&mut entity, values.pack.clone())?;
            put(&mut entity, values.vitals)?;
            entity.set_owner(values.owner)?;

            let tide = values.gear.as_ref().map_or(0, |gear| gear.tide);
            match dice.random_range(0..100) {
                0 => world.send(To::Viewers(id), Report { tide })?,
                1..4 => world.send(To::Viewers(id), Shot { tide })?,
                _ => {}
            }
            thing.history.push(values);
        }
        Ok(())
    }

    fn check(&mut self, seed: u64, id: SimClient, client: &mut Client) {
        let events = client.events();
        let world = client.world();
        let Some(player) = world.local_player().map(Owner::get) else {
            return;
        };
        for (&entity, thing) in &self.things {
            let last_drawn = self.drawn.remove(&(id, entity));
            let Some(data) = world.entity(entity) else {
                continue;
            };
            let shown = Values::of(data);
            let floor = self.floors.entry((id, entity)).or_default();
            let had = |frame: usize| thing.history[frame].shown_to(player, &self.teams[frame]);
            let found = (*floor..thing.history.len()).find(|&frame| had(frame) == shown);
            *floor = found.unwrap_or_else(|| {
                panic!("seed {seed}: player {player} has of {entity} {shown:?}, after frame {floor}: {:?}", had(*floor))
            });

            // What is drawn differs from that only in the interpolated fields, which head for a later state.
            let (Some(gear), Some(drawn), Role::SimulatedProxy) =
                (shown.gear, data.drawn::<Gear>(), data.role())
            else {
                continue;
            };
            let (tide, ammo) = (gear.tide, gear.ammo);
            assert_eq!(
                Gear {
                    tide,
                    ammo,
                    ..drawn.clone()
                },
                gear,
                "seed {seed}"
            );
            let to_come =
                Vec::from_iter((*floor..thing.history.len()).filter_map(|frame| had(frame).gear));
            assert!(
                to_come.iter().any(|gear| gear.ammo >= drawn.ammo),
                "seed {seed}"
            );
            assert!(
                to_come.iter().any(|gear| gear.tide >= drawn.tide),
                "seed {seed}"
            );
            // The tide only rises, unless the component has been made anew.
            if to_come.iter().all(|gear| gear.tide >= tide)
                && last_drawn.is_some_and(|last| last <= tide)
            {
                assert!(drawn.tide >= tide, "seed {seed}");
            }
            self.blends += usize::from(drawn.tide != tide);
            self.drawn.insert((id, entity), drawn.tide);
        }

        // An event follows the changes that were made before it.
        for event in events {
            let ClientEvent::Message(message) = event else {
                continue;
            };
            let tide =
                (message.get().map(|it: Shot| it.tide)).or(message.get().map(|it: Report| it.tide));
            let gear = world
                .entity(message.entity().unwrap())
                .and_then(EntityData::get::<Gear>);
            let is_proxy = world
                .entity(message.entity().unwrap())
                .is_some_and(|it| it.role() == Role::SimulatedProxy);
            if let Some(gear) = gear.filter(|gear| gear.tide > 0 && is_proxy) {
                assert!(
                    Some(gear.tide) >= tide,
                    "seed {seed}: {message:?} came before its state"
                );
                self.events += 1;
            }
        }
    }
}

fn play(seed: u64) -> Result {
    let budget = [0, 128_000, 12_000][seed as usize % 3];
    let mut sim = Sim::builder(squad::game())
        .seed(seed)
        .settings(settings(|settings| settings.world.byte_budget = budget))
        .start()?;
    let mut model = Model {
        dice: Pcg64Mcg::seed_from_u64(seed),
        things: BTreeMap::new(),
        teams: Vec::new(),
        floors: BTreeMap::new(),
        drawn: BTreeMap::new(),
        blends: 0,
        events: 0,
    };
    for blueprint in [Blueprint::new().always_relevant(true)]
        .into_iter()
        .chain([5.0, 5.0, 5.0, 50.0, 100.0].map(|x| at(x, 0.0).into()))
    {
        let thing = Thing {
            history: Vec::new(),
            pace: 1.0,
            moves: false,
        };
        model
            .things
            .insert(sim.spawn(blueprint.prediction(Prediction::Nobody))?, thing);
    }
    let links = [
        HARSH,
        HOME,
        HOME.loss(0.1),
        HOME.jitter_ms(50).reorder(0.5),
        HOME.loss(0.3).kbps(512),
    ];
    let mut clients = Vec::new();

    for frame in 0..700 {
        if frame < 600 {
            if frame % 40 == 0 && clients.len() < 4 {
                let client = sim.dial(HOME.loss(0.1), sim.client_builder().spectator())?;
                // One of them plays by the encoding of the first release.
                if clients.len() == 2 {
                    wire::offer_no_features(&mut sim, client);
                }
                clients.push(client);
            }
            let client = *clients.choose(&mut model.dice).unwrap();
            if frame % 20 == 19 && sim.client(client).is_ready() {
                sim.set_link(client, *links.choose(&mut model.dice).unwrap())?;
            }
            model.change(&mut *sim.world()?)?;
        }
        sim.next_frame();
        for &client in &clients {
            model.check(seed, client, sim.client(client));
        }
    }

    // With a viewpoint, settling also asks for all that is in range.
    for &client in &clients {
        let player = sim.player(client);
        sim.world()?.set_viewpoint(player, Some([0.0; 3]))?;
    }
    sim.settle(secs(20))?;
    for client in clients {
        let player = sim.player(client).get();
        for data in sim.client(client).world().entities() {
            let last = model.things[&data.id()].history.last().unwrap();
            assert_eq!(
                Values::of(data),
                last.shown_to(player, model.teams.last().unwrap()),
                "seed {seed}"
            );
            assert_eq!(data.drawn::<Gear>(), data.get(), "seed {seed}");
        }
    }
    assert!(
        model.blends > 20 && model.events > 10,
        "seed {seed}: {} and {}",
        model.blends,
        model.events
    );
    Ok(())
}

#[test]
fn quick_changes_show_as_whole_states_in_order_and_end_on_the_last() -> Result {
    let seeds = std::env::var("SEEDS").map_or(9, |count| count.parse().unwrap());
    (0..seeds).try_for_each(play)
}
