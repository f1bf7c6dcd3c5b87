//! What holds for every value, and for any bytes at all.

use proptest::{prelude::*, test_runner::RngSeed};

use super::{values::Values, *};
use crate::schema::rotation::Grid;

/// What the audiences allow, worked out on the decoded value.
fn filtered(mut value: Everything, form: Form) -> Everything {
    value.server_item = None;
    if !form.admits(Audience::Owner) {
        value.owner_item = None;
        value
            .choice
            .take_if(|choice| matches!(choice, everything::Choice::OwnerChoice(_)));
    }
    let chosen = match &mut value.choice {
        Some(everything::Choice::ChosenItem(item)) => Some(item),
        _ => None,
    };
    let singular = [value.item.as_mut(), value.owner_item.as_mut(), chosen]
        .into_iter()
        .flatten();
    for item in singular
        .chain(&mut value.items)
        .chain(value.by_name.values_mut())
    {
        item.server_note.clear();
        if !form.admits(Audience::Owner) {
            item.owner_note.clear();
        }
    }
    value
}

fn assert_valid_and_canonical(bytes: &Bytes) {
    type_of::<Everything>()
        .validate(bytes, &mut |_| ())
        .unwrap();
    assert_eq!(stored(&Everything::decode(bytes.clone()).unwrap()), bytes);
}

/// Runs everything that takes stored bytes or the wire form of a whole value.
fn survive(bytes: &Bytes) {
    let ty = type_of::<Everything>();
    let leaves = ty.split(bytes);
    ty.as_seen(bytes, PUBLIC);
    type_of::<Pad>().fold(bytes, &type_of::<Pad>().held(bytes));
    if ty.validate(bytes, &mut |_| ()).is_ok() {
        assert_eq!(
            ty.join(&leaves.unwrap()),
            stored(&Everything::decode(bytes.clone()).unwrap())
        );
    }
    if let Ok(value) = ty.from_wire(bytes, &|_| None) {
        assert_valid_and_canonical(&value);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn join_undoes_split(seed: u64) {
        let ty = type_of::<Everything>();
        let bytes = stored(&Values::new(seed).everything());
        ty.validate(&bytes, &mut |_| ()).unwrap();
        prop_assert_eq!(ty.join(&ty.split(&bytes).unwrap()), bytes);
    }

    #[test]
    fn values_in_a_row_merge_as_prost_merges_them(seed: u64) {
        let mut values = Values::new(seed);
        let bytes = Bytes::from([(); 3].map(|()| stored(&values.everything())).concat());
        let merged = stored(&Everything::decode(bytes.clone()).unwrap());
        prop_assert_eq!(type_of::<Everything>().canonical(&bytes).unwrap(), merged);
    }

    #[test]
    fn leaves_arrive_as_seen(seed: u64) {
        let ty = type_of::<Everything>();
        let value = Values::new(seed).everything();
        let table = Table::default();
        for form in FORMS {
            let wire = table.wire_leaves(&value, form);
            let import = |index| table.import(index);
            let mut leaves = Vec::new();
            for (leaf, wire) in wire.iter().enumerate() {
                leaves.push(ty.leaf_from_wire(leaf, wire, form.exact, &import).unwrap());
            }
            let seen = ty.as_seen(&stored(&value), form);
            assert_valid_and_canonical(&seen);
            prop_assert_eq!(&ty.join(&leaves), &seen);
            prop_assert_eq!(&ty.split(&seen).unwrap(), &leaves);
            prop_assert_eq!(&ty.as_seen(&seen, form), &seen);
            if form.exact {
                prop_assert_eq!(seen, stored(&filtered(value.clone(), form)));
            }
        }
    }

    #[test]
    fn an_event_arrives_whole(seed: u64) {
        let ty = type_of::<Scalars>();
        let bytes = stored(&Values::new(seed).scalars());
        let wire = ty.to_wire(&bytes, &mut |_| None);
        prop_assert_eq!(ty.from_wire(&wire, &|_| None).unwrap(), bytes);
    }

    #[test]
    fn hidden_fields_leave_no_trace_on_the_wire_or_in_the_table(seed: u64) {
        let value = Values::new(seed).everything();
        for form in FORMS {
            let table = Table::default();
            let clean_table = Table::default();
            let wire = table.wire_leaves(&value, form);
            prop_assert_eq!(&wire, &clean_table.wire_leaves(&filtered(value.clone(), form), form));
            prop_assert_eq!(&table.0, &clean_table.0);
            let text = String::from_utf8_lossy(&wire.concat()).into_owned();
            prop_assert!(!text.contains("SERVER") && (form.admits(Audience::Owner) || !text.contains("OWNER")));
        }
    }

    #[test]
    fn only_private_leaves_differ_for_the_owner(seed: u64) {
        let ty = type_of::<Everything>();
        let leaves = ty.split(&stored(&Values::new(seed).everything())).unwrap();
        for (leaf, bytes) in leaves.iter().enumerate() {
            let public = ty.leaf_to_wire(leaf, bytes, PUBLIC, &mut |_| None);
            let owner = ty.leaf_to_wire(leaf, bytes, OWNER, &mut |_| None);
            prop_assert!(public == owner || ty.leaves()[leaf].is_private());
        }
    }

    #[test]
    fn a_leaf_comes_back_from_its_numbers_as_it_does_from_the_wire(seed: u64) {
        let ty = type_of::<Everything>();
        let leaves = ty.split(&stored(&Values::new(seed).everything())).unwrap();
        for (index, (leaf, bytes)) in ty.leaves().iter().zip(&leaves).enumerate() {
            if leaf.number_count() > 0 && leaf.fits_numbers(bytes) && OWNER.admits(leaf.audience()) {
                let wire = ty.leaf_to_wire(index, bytes, OWNER, &mut |_| None);
                let mut back = Vec::new();
                leaf.put_numbers(leaf.to_numbers(bytes).unwrap(), &mut back).unwrap();
                prop_assert_eq!(back, ty.leaf_from_wire(index, &wire, false, &|_| None).unwrap());
            }
        }
    }

    #[test]
    fn any_numbers_are_refused_or_make_a_valid_value(
        numbers in prop::array::uniform4(prop_oneof![-4..4i64, any::<i32>().prop_map(i64::from), any::<i64>()])
    ) {
        let ty = type_of::<Everything>();
        let whole = stored(&Everything { scalars: Some(Scalars::default()), ..Default::default() });
        for wanted in (0..ty.leaf_count()).filter(|&leaf| ty.leaves()[leaf].number_count() > 0) {
            let mut value = Vec::new();
            let written = ty.rewrite(&whole, &mut Vec::new(), &mut value, |index, leaf, _, out| {
                if index == wanted {
                    leaf.put_numbers(numbers, out)?;
                }
                Ok(index == wanted)
            });
            if written.is_ok() {
                assert_valid_and_canonical(&value.into());
            }
        }
    }

    #[test]
    fn a_float_is_within_half_its_quantum(coarse in -1e3f32..1e3) {
        let value = Everything { coarse, ..Default::default() };
        let seen = type_of::<Everything>().as_seen(&stored(&value), PUBLIC);
        prop_assert!((Everything::decode(seen).unwrap().coarse - coarse).abs() <= 0.0051);
    }

    #[test]
    fn a_rotation_is_within_its_error_and_rounds_the_same_again(seed: u64) {
        let quat = <[f32; 4]>::from(Values::new(seed).quat()).map(f64::from);
        for degrees in [0.001, 0.25, 2.0, 45.0, 180.0] {
            let grid = Grid::within_degrees(degrees);
            let code = grid.code(quat).unwrap();
            let rounded = grid.rotation(code).unwrap().map(|part| f64::from(part as f32));
            let dot = |a: [f64; 4], b: [f64; 4]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
            let lengths = (dot(quat, quat) * dot(rounded, rounded)).sqrt();
            let cosine = dot(quat, rounded).abs() / lengths;
            prop_assert!(2.0 * cosine.min(1.0).acos().to_degrees() <= degrees);
            prop_assert_eq!(grid.code(rounded).unwrap(), code);
        }
    }

    #[test]
    fn arbitrary_bytes_are_refused_or_decode(
        bytes in prop::collection::vec(prop_oneof![0u8..20, any::<u8>()], 0..40)
    ) {
        survive(&bytes.into());
    }

    #[test]
    fn damaged_values_are_refused_or_decode(seed: u64) {
        let mut values = Values::new(seed);
        let bytes = stored(&values.everything());
        let wire = type_of::<Everything>().to_wire(&bytes, &mut |_| None);
        for _ in 0..8 {
            survive(&values.damaged(&bytes));
            survive(&values.damaged(&wire));
        }
    }

    #[test]
    fn damaged_leaves_are_refused_or_join_into_a_valid_value(seed: u64, exact: bool) {
        let ty = type_of::<Everything>();
        let mut values = Values::new(seed);
        let table = Table::default();
        let intact = table.wire_leaves(&values.everything(), Form { exact, ..OWNER });
        let mut leaves = Vec::new();
        for (leaf, wire) in intact.iter().enumerate() {
            let wire = values.damaged(wire);
            ty.leaf_to_wire(leaf, &wire, OWNER, &mut |_| None);
            let read = ty.leaf_from_wire(leaf, &wire, exact, &|index| table.import(index));
            leaves.push(read.unwrap_or_default());
        }
        assert_valid_and_canonical(&ty.join(&leaves));
    }
}
