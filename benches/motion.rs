//! Bytes for each update, on movement that is harder to predict than a walk.

use std::fmt::Write;

use glam::{Quat, Vec3};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::command::{Result, sim, with_file};

/// A body's offset and rotation, from the time and a vector of fresh noise.
type Motion = fn(f32, Vec3) -> (Vec3, Quat);

const MOTIONS: [(&str, Motion); 3] = [
    ("jittering by 2 cm and 2°", |_, noise| {
        (
            noise * 0.02,
            Quat::from_scaled_axis(noise * 2f32.to_radians()),
        )
    }),
    ("thrown, falling and bouncing", |time, _| {
        let flight = time % 2.0;
        (
            Vec3::new(3.0 * time, 9.8 * flight - 4.9 * flight * flight, time),
            Quat::IDENTITY,
        )
    }),
    ("flying, and tumbling once a second", |time, _| {
        let spin = Quat::from_axis_angle(Vec3::new(0.6, 0.0, 0.8), time * std::f32::consts::TAU);
        (
            Vec3::new(4.0, 1.0, 2.0) * time,
            spin * Quat::from_rotation_y(1.0),
        )
    }),
];

pub fn run() -> Result {
    println!("| Movement | Bytes an update | At 5% loss |\n|---|---|---|");
    let row = |name: &str, arguments: &str| -> Result {
        let bytes = |loss| {
            sim(&format!("{arguments} --loss {loss}")).map(|report| report.get("bytes_per_update"))
        };
        println!("| {name} | {:.2} | {:.2} |", bytes(0.0)?, bytes(0.05)?);
        Ok(())
    };
    row("walking (`arena`)", "--workload arena --clients 8")?;
    for (name, motion) in MOTIONS {
        let (mut dice, mut trace) = (
            Pcg64Mcg::seed_from_u64(1),
            String::from("time,id,x,y,z,qx,qy,qz,qw\n"),
        );
        for (frame, id) in (0..300).flat_map(|frame| (0..100).map(move |id| (frame, id))) {
            let (time, noise) = (
                f64::from(frame) / 30.0,
                Vec3::from([(); 3].map(|()| dice.random_range(-1.0..1.0))),
            );
            let (offset, rotation) = motion(time as f32 + id as f32 * 0.137, noise);
            let ([x, y, z], [qx, qy, qz, qw]) = (
                (offset + Vec3::X * id as f32).to_array(),
                rotation.to_array(),
            );
            writeln!(trace, "{time},{id},{x},{y},{z},{qx},{qy},{qz},{qw}")?;
        }
        with_file(&trace, |path| {
            row(name, &format!("--workload trace --trace {path}"))
        })?;
    }
    Ok(())
}
