//! A released `greenroom` command against this one, on real sockets. `.ci/released-peers` builds it and runs these.

use std::{collections::HashMap, net::SocketAddr, process::Command, sync::Arc, time::Duration};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::Value;
use tokio::net::UdpSocket;

use crate::cli::Running;

const BOTS: u64 = 4;
const SECONDS: u64 = 10;
const LOSS: f64 = 0.1;

fn released() -> String {
    std::env::var("RELEASED").expect("RELEASED names a released `greenroom` command")
}

/// Sends a packet after 40 to 60 ms, or loses it.
fn pass_on(socket: &Arc<UdpSocket>, packet: &[u8], to: SocketAddr, dice: &mut Pcg64Mcg) {
    if !dice.random_bool(LOSS) {
        let (socket, packet, delay) = (socket.clone(), packet.to_vec(), dice.random_range(40..=60));
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(delay)).await;
            socket.send_to(&packet, to).await
        });
    }
}

/// Relays between `server` and whoever sends to `front`. Each client has a socket of its own towards the server.
async fn relay(front: Arc<UdpSocket>, server: SocketAddr) {
    let (mut backs, mut buffer, mut dice) =
        (HashMap::new(), [0; 2_048], Pcg64Mcg::seed_from_u64(0));
    while let Ok((length, client)) = front.recv_from(&mut buffer).await {
        if let std::collections::hash_map::Entry::Vacant(entry) = backs.entry(client) {
            let back = entry
                .insert(Arc::new(UdpSocket::bind("127.0.0.1:0").await.unwrap()))
                .clone();
            let (front, mut dice) = (front.clone(), Pcg64Mcg::seed_from_u64(dice.random()));
            tokio::spawn(async move {
                let mut buffer = [0; 2_048];
                while let Ok(length) = back.recv(&mut buffer).await {
                    pass_on(&front, &buffer[..length], client, &mut dice);
                }
            });
        }
        pass_on(&backs[&client], &buffer[..length], server, &mut dice);
    }
}

/// The reports of the server and of the bots.
fn play(server: &str, bots: &str, options: &str) -> (Value, Value) {
    let command = |program: &str, arguments: String| {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).arg("--json");
        command
    };
    let measured = SECONDS - 2;
    let mut server = Running::spawn(command(
        server,
        format!("serve --bind 127.0.0.1:0 --wait-for {BOTS} --seconds {measured} --drain 30"),
    ));
    let address = server.url().split('/').nth(2).unwrap();

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let front = Arc::new(runtime.block_on(UdpSocket::bind("127.0.0.1:0")).unwrap());
    let url = server
        .url()
        .replace(address, &front.local_addr().unwrap().to_string());
    runtime.spawn(relay(front, address.parse().unwrap()));

    let mut bots = command(
        bots,
        format!("bots {url} --clients {BOTS} --seconds {SECONDS} {options}"),
    );
    let output = runtime
        .block_on(runtime.spawn_blocking(move || bots.output()))
        .unwrap()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let served = server.lines.next().unwrap().unwrap();
    (
        serde_json::from_str(&served).unwrap(),
        serde_json::from_slice(&output.stdout).unwrap(),
    )
}

fn check(server: &str, bots: &str) {
    let count = |report: &Value, field: &str| report[field].as_u64().unwrap();
    let (served, played) = play(server, bots, "");
    println!("a world: {served}\n{played}");
    assert_eq!(
        (
            count(&served, "clients_playing"),
            count(&played, "clients_playing")
        ),
        (BOTS, BOTS)
    );
    assert!(count(&played, "pose_updates") > 100 * BOTS * SECONDS);
    assert!(count(&served, "inputs_on_time") > 20 * count(&served, "inputs_missed").max(30));
    assert!(count(&played, "rollbacks") < 2 * BOTS * SECONDS);

    let (served, played) = play(server, bots, "--hub lounge");
    println!("a hub: {served}\n{played}");
    assert_eq!(count(&played, "clients_playing"), BOTS);
    assert!(count(&played, "pose_updates") > 5 * BOTS * (BOTS - 1) * SECONDS);
}

#[test]
#[ignore = "needs a released build"]
fn released_clients_play_on_this_server() {
    check(env!("CARGO_BIN_EXE_greenroom"), &released());
}

#[test]
#[ignore = "needs a released build"]
fn these_clients_play_on_a_released_server() {
    check(&released(), env!("CARGO_BIN_EXE_greenroom"));
}
