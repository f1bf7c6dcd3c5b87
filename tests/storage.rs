//! Reading and writing components: what is checked, what is kept, and what is allocated.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::common::{
    squad::{self, Awkward, Gear, Pack, awkward, gear, item, pack},
    *,
};

fn allocations(work: impl FnOnce()) -> u64 {
    allocation_counter::measure(work).count_total
}

fn long_pack() -> Pack {
    Pack {
        items: (0..200).map(item).collect(),
        slots: (0..200).map(|id| (id, item(id))).collect(),
        ..Pack::default()
    }
}

#[test]
fn entity_can_be_shared_with_threads_and_across_a_panic() {
    fn is_plain_data<T: Send + Sync + UnwindSafe + RefUnwindSafe>(_: T) {}
    is_plain_data(EntityData::default());
    assert_eq!(EntityData::default().component_types().count(), 0);
}

#[test]
fn reads_borrow_and_writes_neither_encode_nor_copy_a_long_list() -> Result {
    let mut sim = start(squad::game())?;
    let entity = sim.spawn(Blueprint::at(at(1.0, 0.0)).with(long_pack()))?;
    let mut world = sim.world()?;
    let mut entity = world.entity_mut(entity)?;
    let count = |pack: &mut Pack| {
        pack.items[7].count += 1;
        pack.slots.get_mut(&7).unwrap().count += 1;
    };
    entity.update(count)?;

    // Each copies the two items that the one before has changed, and boxes the spare.
    assert_eq!(
        allocations(|| (0..100).for_each(|_| entity.update(count).unwrap())),
        300
    );
    let read = || assert_eq!(entity.get_ref::<Pack>().unwrap().items[7].count, 102);
    assert_eq!(allocations(read), 0);
    Ok(())
}

#[test]
fn refused_or_abandoned_update_leaves_the_value_of_the_one_before() -> Result {
    let mut sim = start(squad::game())?;
    let (client, id) = (
        sim.join(HOME)?,
        sim.spawn(Blueprint::at(at(1.0, 0.0)).with(long_pack()))?,
    );
    let mut expected = long_pack();
    type Fault = fn(&mut Pack);
    let faults: [(Fault, &str); 4] = [
        (|pack| pack.depths.push(f32::NAN), "depths"),
        (|pack| pack.depths.push(1e20), "too large for its quantum"),
        (
            |pack| pack.items[0].name = "x".repeat(70_000),
            "the limit `component`",
        ),
        (
            |pack| {
                pack.notes.push(pack::Note {
                    shown: "x".repeat(300),
                    ..Default::default()
                })
            },
            "name_length",
        ),
    ];
    for (fault, words) in faults {
        let mut world = sim.world()?;
        let mut entity = world.entity_mut(id)?;
        expected.items.pop();
        entity.update(|pack: &mut Pack| drop(pack.items.pop()))?;
        assert_says(entity.update(fault).unwrap_err(), words);
        let gives_up = std::panic::AssertUnwindSafe(|| {
            entity.update(|pack: &mut Pack| {
                pack.items.clear();
                std::panic::resume_unwind(Box::new(()));
            })
        });
        assert!(std::panic::catch_unwind(gives_up).is_err());
        assert_eq!(entity.get_ref(), Some(&expected));
    }
    sim.settle(secs(2))?;
    assert_eq!(
        sim.client(client).world().entity(id).unwrap().get_ref(),
        Some(&expected)
    );
    Ok(())
}

#[test]
fn write_to_any_kind_of_field_is_checked() -> Result {
    let mut sim = start(squad::game())?;
    let entity = sim.spawn(Blueprint::at(at(1.0, 0.0)).with(Awkward::default()))?;
    let faults: [fn(&mut Awkward); 8] = [
        |it| it.r#type = f32::NAN,
        |it| it.camel_case = f32::INFINITY,
        |it| it._3d = f32::NAN,
        |it| it.pick = Some(awkward::PickOneOf::Self_(f32::NAN)),
        |it| {
            it.pick = Some(awkward::PickOneOf::Match(awkward::Pick {
                self_: f32::NAN,
                more: None,
            }))
        },
        |it| {
            let nest = |more, _| awkward::Pick {
                self_: 0.0,
                more: Some(Box::new(more)),
            };
            it.pick = Some(awkward::PickOneOf::Match(
                (0..70).fold(awkward::Pick::default(), nest),
            ));
        },
        |it| it.crate_.extend([("zero".into(), Quat::default())]),
        |it| it.keys.get_or_insert_default().wheel = f32::NAN,
    ];
    let mut world = sim.world()?;
    let mut entity = world.entity_mut(entity)?;
    for (index, fault) in faults.into_iter().enumerate() {
        assert!(entity.update(fault).is_err(), "fault {index}");
        assert_eq!(entity.get(), Some(Awkward::default()));
    }
    Ok(())
}

#[test]
fn negative_zero_reads_as_it_does_after_a_rollback() -> Result {
    let mut sim = start(squad::game())?;
    let entity = sim.spawn(Blueprint::at(at(1.0, 0.0)).with(Gear::default()))?;
    let mut world = sim.world()?;
    let mut entity = world.entity_mut(entity)?;
    entity.set(Gear {
        charge: -0.0,
        hand: Some(gear::Hand::Weapon(1)),
        ..Gear::default()
    })?;
    assert!(entity.get_ref::<Gear>().unwrap().charge.is_sign_positive());
    Ok(())
}

mod again {
    greenroom::include_schema!("squad");
}

/// Two of `Gear`'s fields, written by hand and in the wrong order.
#[derive(Debug, Default, PartialEq)]
struct ByHand(Gear);

impl prost::Message for ByHand {
    fn encode_raw(&self, buffer: &mut impl prost::bytes::BufMut) {
        prost::encoding::string::encode(6, &self.0.label, buffer);
        prost::encoding::uint64::encode(1, &self.0.tide, buffer);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: prost::encoding::WireType,
        buffer: &mut impl prost::bytes::Buf,
        context: prost::encoding::DecodeContext,
    ) -> std::result::Result<(), prost::DecodeError> {
        self.0.merge_field(tag, wire_type, buffer, context)
    }

    fn encoded_len(&self) -> usize {
        prost::encoding::string::encoded_len(6, &self.0.label)
            + prost::encoding::uint64::encoded_len(1, &self.0.tide)
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

impl Declared for ByHand {
    const NAME: &'static str = Gear::NAME;
}

impl Component for ByHand {}

#[test]
fn one_component_may_have_several_rust_types() -> Result {
    let mut sim = start(squad::game())?;
    let (client, id) = (
        sim.join(HOME)?,
        sim.spawn(Blueprint::at(at(1.0, 0.0)).with(Gear::default()))?,
    );
    let writes: [fn(&mut EntityMut) -> Result; 3] = [
        |entity| entity.update(|gear: &mut Gear| gear.tide += 1),
        |entity| entity.update(|gear: &mut again::squad::Gear| gear.tide += 1),
        |entity| {
            entity.update(|gear: &mut ByHand| {
                (gear.0.tide, gear.0.label) = (gear.0.tide + 1, "hand".into())
            })
        },
    ];
    for (tide, write) in (1..).zip(writes.iter().chain(&writes)) {
        write(&mut sim.world()?.entity_mut(id)?)?;
        sim.settle(secs(1))?;
        let tides = |world: &World| {
            let entity = world.entity(id).unwrap();
            let (first, second) = (
                entity.get_ref::<Gear>(),
                entity.get_ref::<again::squad::Gear>(),
            );
            [
                first.unwrap().tide,
                second.unwrap().tide,
                entity.get_ref::<ByHand>().unwrap().0.tide,
            ]
        };
        assert_eq!(tides(&*sim.world()?), [tide; 3]);
        assert_eq!(tides(sim.client(client).world()), [tide; 3]);
    }
    Ok(())
}
