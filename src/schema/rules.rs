//! Where each option may be used, and which protobuf features a schema may not use.
//!
//! The generator and `Schema::from_descriptors` both apply these rules, and the rest of the module relies on them.
//! The crate's build script mounts this file, so it uses nothing of the crate but `options`.

use std::ops::RangeInclusive;

use prost_reflect::{
    Cardinality, DescriptorPool, FieldDescriptor, FileDescriptor, Kind as Proto, MessageDescriptor,
    prost_types::FileDescriptorProto,
};

use super::options::{
    DESCRIPTOR_FILE, FieldOptions, Kind, MessageOptions, OPTIONS_FILE, QUAT, Sampling, VEC3,
    nested_in, oneof_of, value_type,
};

/// Within these, no number of steps that the wire can carry overflows an `f32`.
const STEPS: RangeInclusive<f64> = 1e-20..=1e20;
/// Any finer, and an `f32` could not hold a rounded rotation well enough to round it the same way again.
const DEGREES: RangeInclusive<f64> = 0.001..=180.0;
/// The number of `DescriptorProto.options`, by which a file's source info locates a message's options.
const MESSAGE_OPTIONS: i32 = 7;

/// A broken rule.
pub(crate) struct Misuse {
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
}

impl Misuse {
    fn new(file: &FileDescriptor, path: &[i32], name: &str, why: &str) -> Self {
        let line = line_of(file.file_descriptor_proto(), path);
        Self {
            file: file.name().to_owned(),
            line,
            message: format!("`{name}` {why}"),
        }
    }

    fn of_field(field: &FieldDescriptor, why: &str) -> Self {
        Self::new(&field.parent_file(), field.path(), field.full_name(), why)
    }
}

/// The line, from 1, of the element at `path`, if the file has kept its source info.
pub(crate) fn line_of(file: &FileDescriptorProto, path: &[i32]) -> Option<usize> {
    let location = file
        .source_code_info
        .as_ref()?
        .location
        .iter()
        .find(|location| location.path == path)?;
    usize::try_from(*location.span.first()?)
        .ok()
        .map(|line| line + 1)
}

pub(crate) fn check(pool: &DescriptorPool) -> Result<(), Misuse> {
    let messages = pool
        .all_messages()
        .filter(|message| !message.is_map_entry());
    for message in messages.filter(|message| message.parent_file().name() != DESCRIPTOR_FILE) {
        let MessageOptions {
            kind,
            delivery,
            rate,
        } = MessageOptions::of(&message);
        let misuse = |option: &str, why: &str| {
            let number = pool
                .get_extension_by_name(&format!("greenroom.{option}"))
                .map_or(0, |it| it.number() as i32);
            let path = [message.path(), &[MESSAGE_OPTIONS, number]].concat();
            Misuse::new(
                &message.parent_file(),
                &path,
                message.full_name(),
                &format!("has a `{option}`{why}"),
            )
        };
        for (option, is_set) in [("delivery", delivery.is_some()), ("rate", rate.is_some())] {
            if is_set && kind != Some(Kind::Event) {
                return Err(misuse(
                    option,
                    ", which only an event can have: remove it, or set `kind` to EVENT",
                ));
            }
        }
        if rate == Some(0) {
            return Err(misuse(
                "rate",
                " of 0: give the events a second, or remove it for no limit",
            ));
        }
        for field in message.fields() {
            check_field(&field, kind).map_err(|why| Misuse::of_field(&field, &why))?;
        }
        if let Some(kind @ (Kind::Input | Kind::Event)) = kind {
            check_contents(&message, kind)?;
        }
    }
    Ok(())
}

fn check_field(field: &FieldDescriptor, kind: Option<Kind>) -> Result<(), String> {
    let options = FieldOptions::of(field);
    let value = value_type(field);
    check_type(field, &value)?;
    if let Some(quantum) = options.quantum {
        check_quantum(quantum, &value)?;
    }
    if options.exported && !matches!(value, Proto::String | Proto::Bytes) {
        return Err("is `exported`, which only a string or bytes can be".into());
    }
    if let Some(sampling) = options.sampling {
        check_sampling(field, sampling, kind)?;
    }
    Ok(())
}

fn check_type(field: &FieldDescriptor, value: &Proto) -> Result<(), &'static str> {
    let has_no_rust_type = match value {
        Proto::Message(message) => message.parent_file().name() == DESCRIPTOR_FILE,
        Proto::Enum(choices) => {
            [DESCRIPTOR_FILE, OPTIONS_FILE].contains(&choices.parent_file().name())
        }
        _ => false,
    };
    if has_no_rust_type {
        Err("has a type that is only there to describe schemas: declare one of your own")
    } else if field.is_group() {
        Err("is a group, which is not supported: use a message")
    } else if field.cardinality() == Cardinality::Required {
        Err("is `required`, which is not supported: make it `optional`")
    } else if field.is_map()
        && value
            .as_enum()
            .is_some_and(|choices| choices.default_value().number() != 0)
    {
        Err("is a map of an enum whose first value is not 0: give the enum one that is")
    } else {
        Ok(())
    }
}

fn check_quantum(quantum: f64, value: &Proto) -> Result<(), String> {
    let (range, meaning) = match value {
        Proto::Float | Proto::Double => (STEPS, "a step"),
        _ if is_message(value, VEC3) => (STEPS, "a step"),
        _ if is_message(value, QUAT) => (DEGREES, "an error in degrees"),
        _ => {
            return Err(format!(
                "has a `quantum`, which only a float, a double, a {VEC3} or a {QUAT} can have"
            ));
        }
    };
    if range.contains(&quantum) {
        return Ok(());
    }
    Err(format!(
        "has a `quantum` of {quantum:?}: give {meaning} above 0, from {:?} to {:?}",
        range.start(),
        range.end()
    ))
}

fn check_sampling(
    field: &FieldDescriptor,
    sampling: Sampling,
    kind: Option<Kind>,
) -> Result<(), &'static str> {
    let value = field.kind();
    let adds_up = is_message(&value, VEC3)
        || !matches!(
            value,
            Proto::Bool | Proto::Enum(_) | Proto::String | Proto::Bytes | Proto::Message(_)
        );
    let oneof = oneof_of(field);
    if kind != Some(Kind::Input) {
        Err("has a `sampling`, which only a top-level field of an input can have")
    } else if sampling == Sampling::Delta && (!adds_up || field.is_list() || oneof.is_some()) {
        Err("is a DELTA, which only a singular number or greenroom.Vec3 outside a oneof can be")
    } else if oneof.is_some_and(|oneof| oneof.fields().any(|other| sampling_of(&other) != sampling))
    {
        Err("differs in `sampling` from the rest of its oneof: give them all the same")
    } else {
        Ok(())
    }
}

/// Refuses options that would be ignored within this input or event, though they may be right elsewhere.
fn check_contents(message: &MessageDescriptor, kind: Kind) -> Result<(), Misuse> {
    let name = message.full_name();
    let nested = nested_in(message);
    let mut fields = nested
        .iter()
        .chain([message])
        .flat_map(MessageDescriptor::fields);
    if let Some(field) = fields.find(|field| FieldOptions::of(field).audience.is_some()) {
        let noun = if kind == Kind::Input {
            "input"
        } else {
            "event"
        };
        let why = format!(
            "has an `audience`, which only works in a component, and is part of the {noun} `{name}`"
        );
        return Err(Misuse::of_field(&field, &why));
    }
    if kind != Kind::Input {
        return Ok(());
    }
    let samples = |message: &MessageDescriptor| {
        message
            .fields()
            .any(|field| sampling_of(&field) != Sampling::Held)
    };
    for field in nested
        .iter()
        .filter(|nested| !nested.is_map_entry())
        .chain([message])
        .flat_map(|each| each.fields())
    {
        if let Some(inner) = value_type(&field)
            .as_message()
            .filter(|inner| samples(inner))
        {
            let why = format!(
                "puts `{}` inside the input `{name}`, but `sampling` only works on top-level fields: copy its fields",
                inner.full_name()
            );
            return Err(Misuse::of_field(&field, &why));
        }
    }
    Ok(())
}

fn sampling_of(field: &FieldDescriptor) -> Sampling {
    FieldOptions::of(field).sampling.unwrap_or_default()
}

fn is_message(value: &Proto, name: &str) -> bool {
    value
        .as_message()
        .is_some_and(|message| message.full_name() == name)
}
