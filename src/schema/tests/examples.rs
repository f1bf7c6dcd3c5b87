//! Particular values: names, sizes, refusals and sampling.

use super::*;
use crate::build::sources::Sources;
use crate::schema::{Delivery, KeyboardMouse, Kind, Schema};
use crate::values::Quat;

fn leaf(name: &str) -> usize {
    let ty = type_of::<Everything>();
    (0..ty.leaf_count())
        .find(|&leaf| ty.leaf_name(leaf) == name)
        .unwrap()
}

fn refusal(value: Everything) -> String {
    type_of::<Everything>()
        .validate(&stored(&value), &mut |_| ())
        .unwrap_err()
        .to_string()
}

fn fold<T: Declared>(older: &T, newer: &T) -> T {
    let bytes = type_of::<T>().fold(&stored(older), &stored(newer));
    type_of::<T>().validate(&bytes, &mut |_| ()).unwrap();
    let value = T::decode(bytes.clone()).unwrap();
    assert_eq!(stored(&value), bytes);
    value
}

#[test]
fn types_are_found_by_rust_type_id_and_name() {
    let schema = generated::schema();
    let ty = schema.named(Scalars::NAME).unwrap();
    assert_eq!((ty.kind, ty.delivery), (Kind::Event, Delivery::Latest));
    assert_eq!(schema.get(ty.id).unwrap().name, "every.shape.Scalars");
    assert_eq!(schema.named("Scalars").unwrap().id, ty.id);
    assert_eq!(
        schema.named("every.shape.Pad.Type").unwrap().id,
        schema.named(pad::Type::NAME).unwrap().id
    );
    assert!(schema.named("Item").is_none() && schema.named(<()>::NAME).is_none());
    assert!(schema.types().is_sorted_by_key(|ty| &ty.name));
}

#[test]
fn the_default_schema_has_only_the_ready_made_input() {
    let schema = Schema::default();
    assert_eq!(format!("{schema:?}"), "Schema([greenroom.KeyboardMouse])");
    assert!(
        generated::schema()
            .fingerprints()
            .contains(&schema.fingerprints()[0])
    );
    assert!(schema.named(Pad::NAME).is_none());
    assert!(Schema::from_descriptors(b"not descriptors").is_err());
}

#[test]
fn leaves_go_by_field_number_and_flatten_plain_messages() {
    let ty = type_of::<Everything>();
    let names: Vec<_> = (0..5).map(|leaf| ty.leaf_name(leaf)).collect();
    assert_eq!(
        names,
        ["name", "chosen_number", "item", "item.asset", "item.wear"]
    );
    assert_eq!(ty.leaf_name(leaf("tree") + 1), "coarse");
    assert_eq!(leaf("chosen_item"), ty.leaf_count() - 1);
    for name in [
        "item.owner_note",
        "owner_item",
        "owner_item.wear",
        "items",
        "by_name",
    ] {
        assert!(ty.leaves()[leaf(name)].is_private(), "{name}");
    }
    for name in ["item", "item.server_note", "server_item.owner_note", "tree"] {
        assert!(!ty.leaves()[leaf(name)].is_private(), "{name}");
    }
}

#[test]
fn leaves_are_small_on_the_wire() {
    let ty = type_of::<Everything>();
    let aim = Some([0.0, 0.6, 0.0, 0.8].into());
    let value = Everything {
        name: "a/long/asset/path".into(),
        coarse: 0.004,
        aim,
        ..Default::default()
    };
    let leaves = ty.split(&stored(&value)).unwrap();
    let len = |name| {
        ty.leaf_to_wire(leaf(name), &leaves[leaf(name)], PUBLIC, &mut |_| {
            Some(16_383)
        })
        .len()
    };
    assert_eq!(["name", "coarse", "aim", "item"].map(len), [2, 0, 4, 0]);
}

#[test]
fn a_refusal_names_the_field() {
    let blank = Everything::default;
    assert_eq!(
        refusal(Everything {
            coarse: f32::NAN,
            ..blank()
        }),
        "`every.shape.Everything.coarse` is NaN or infinite"
    );
    assert!(
        refusal(Everything {
            coarse: 1e20,
            ..blank()
        })
        .contains("coarse` is too large for its quantum")
    );
    assert!(
        refusal(Everything {
            aim: Some(Quat::default()),
            ..blank()
        })
        .contains("aim` is not a rotation")
    );
    assert!(
        refusal(Everything {
            turns: [(true, Quat::default())].into(),
            ..blank()
        })
        .contains("turns` is not a rot")
    );
    let deep = (0..70).fold(Tree::default(), |next, value| Tree {
        value,
        next: Some(Box::new(next)),
    });
    assert!(
        refusal(Everything {
            tree: Some(deep),
            ..blank()
        })
        .contains("Tree.next` is nested")
    );
}

#[test]
fn validation_reports_exported_names() {
    let value = Everything {
        name: "a".into(),
        labels: [(1, "b".into())].into(),
        ..Default::default()
    };
    let mut names = Vec::new();
    type_of::<Everything>()
        .validate(&stored(&value), &mut |name| names.push(name.to_vec()))
        .unwrap();
    assert_eq!(names, [b"a", b"b"]);
}

#[test]
fn indices_cannot_expand_without_bound() {
    let ty = type_of::<Everything>();
    let table = Table::default();
    let value = Everything {
        assets: vec![vec![7; 256]; 5000],
        ..Default::default()
    };
    let read =
        |wire: &[u8]| ty.leaf_from_wire(leaf("assets"), wire, false, &|index| table.import(index));
    assert_eq!(
        read(&table.wire_leaves(&value, PUBLIC)[leaf("assets")]).unwrap(),
        stored(&value)
    );
    // A count of 5,000 as a varint, and then index 1 that many times.
    let only_indices = [[0x88, 0x27].as_slice(), &[1; 5000]].concat();
    assert!(
        read(&only_indices)
            .unwrap_err()
            .to_string()
            .contains("1 MiB of names")
    );
}

#[test]
fn samples_fold_into_one_and_only_held_fields_last() {
    let mut input = KeyboardMouse {
        mouse_x: 1.5,
        events: vec![9],
        ..Default::default()
    };
    input.press(1);
    input.press_buttons(0b01);
    let older = input.take();
    input.release(1);
    input.release_buttons(0b01);
    input.press(2);
    input.press_buttons(0b10);
    input.mouse_x = 2.0;

    let both = fold(&older, &input.take());
    let held = KeyboardMouse {
        keys: vec![2],
        buttons: 0b10,
        ..Default::default()
    };
    assert_eq!(
        both,
        KeyboardMouse {
            mouse_x: 3.5,
            pressed: vec![1, 2],
            clicked: 0b11,
            events: vec![9],
            ..held.clone()
        }
    );
    assert_eq!(
        type_of::<KeyboardMouse>().held(&stored(&both)),
        stored(&held)
    );
    assert_eq!(input, held);
}

#[test]
fn deltas_saturate_and_the_newest_one_shot_wins() {
    let older = Pad {
        x: 1,
        notches: i32::MAX,
        turn: 2e12,
        drag: Some([f32::MAX, 1.0, 0.0].into()),
        jump: true,
        ping: Some([1.0; 3].into()),
        order: Some(pad::Order::Join(1)),
    };
    let newer = Pad {
        x: 0,
        jump: false,
        ping: Some([0.0, 2.0, 0.0].into()),
        order: Some(pad::Order::Say("go".into())),
        ..older.clone()
    };
    let both = fold(&older, &newer);
    let expected = Pad {
        x: 0,
        notches: i32::MAX,
        turn: both.turn,
        drag: Some([f32::MAX, 2.0, 0.0].into()),
        jump: true,
        ping: newer.ping,
        order: newer.order,
    };
    assert_eq!(both, expected);
    assert!(both.turn > older.turn);
    assert_eq!(fold(&older, &Pad::default()), Pad { x: 0, ..older });
}

#[test]
fn fingerprints_follow_meaning_and_not_spelling() {
    let fingerprint = |text: &str| {
        let folder = tempfile::tempdir().unwrap();
        let head = "syntax = 'proto3'; import 'greenroom/options.proto';";
        std::fs::write(folder.path().join("a.proto"), format!("{head} {text}")).unwrap();
        let sources = Sources::load(folder.path(), &["a.proto".into()]).unwrap();
        Schema::from_descriptors(&sources.descriptor_set())
            .unwrap()
            .named("A")
            .unwrap()
            .fingerprint
    };
    let text = "message A { option (greenroom.kind) = COMPONENT; map<int32, B> b = 1; E e = 2; }
        message B { float x = 1 [(greenroom.quantum) = 0.5]; } enum E { P = 0; Q = 1; R = 2; }";
    let reordered = "enum E { P = 0; R = 2; Q = 1; } message Unused {} // A comment.
        message B { float x = 1 [(greenroom.audience) = EVERYONE, (greenroom.quantum) = 0.50]; }
        message A { E e = 2; map<int32, B> b = 1; option (greenroom.kind) = COMPONENT; }";
    assert_eq!(fingerprint(text), fingerprint(reordered));
    let edits = [
        ("0.5", "1"),
        ("R = 2", "R = 3"),
        ("COMPONENT", "EVENT"),
        ("float", "double"),
        ("int32", "int64"),
        ("E e", "optional E e"),
    ];
    for (from, to) in edits {
        assert_ne!(
            fingerprint(text),
            fingerprint(&text.replace(from, to)),
            "{from} to {to}"
        );
    }
}
