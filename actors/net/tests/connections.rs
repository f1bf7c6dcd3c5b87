//! How connections begin and end, and what their limits do.

use std::sync::{atomic::Ordering::Relaxed, mpsc};

use super::{rig::*, *};
use crate::actors::net::identity::fingerprint;
use crate::error::Error;
use crate::mail::Close;
use crate::reason::{CODE_BACKLOG, CODE_OVERSIZED};
use crate::transport::MAX_LANES;

fn signal() -> (Box<dyn FnOnce() + Send>, mpsc::Receiver<()>) {
    let (sender, receiver) = mpsc::channel();
    (Box::new(move || sender.send(()).unwrap()), receiver)
}

fn closed_with(peer: &Recorder, wanted: u32) -> bool {
    matches!(&peer.log().closed[..], [Closed::ByPeer { code, .. }] if *code == wanted)
}

#[test]
fn every_lane_keeps_its_order_on_an_awful_link() {
    let (rig, client) = Rig::playing(1, awful());
    for round in 0..10 {
        for lane in 0..MAX_LANES {
            client.order(Order::Send(lane as u32, 100 * (round + 1) + lane));
        }
        rig.run(ms(20));
    }
    rig.until(ms(10_000), || rig.server.lengths().len() == 10 * MAX_LANES);
    for lane in 0..MAX_LANES {
        assert!(
            rig.server
                .lengths()
                .iter()
                .filter(|length| *length % 100 == lane)
                .is_sorted()
        );
    }
}

#[test]
fn lane_zero_passes_a_backlog() {
    let (rig, client) = Rig::playing(1, Link::rtt_ms(50));
    rig.server.order(Order::Send(1, 200_000));
    // Each is too small to count as bulk data, which would yield.
    for _ in 0..10 {
        rig.server.order(Order::Send(0, 30_000));
    }
    rig.until(ms(3000), || client.lengths().len() == 11);
    assert_eq!(client.lengths()[10], 200_000);
}

#[test]
fn close_delivers_what_was_written_and_then_its_reason() {
    for seed in 0..8 {
        let (rig, client) = Rig::playing(seed, Link::rtt_ms(60).loss(0.1));
        rig.server.order(Order::Send(1, 20_000));
        rig.server.order(Order::Close(7, "goodbye"));
        rig.run(ms(1));
        assert_eq!(rig.server.log().closed, [Closed::Local]);
        let heard = rig.server.log().datagrams.len();
        rig.until(ms(3000), || {
            client.log().detached == 1 && rig.server.log().detached == 1
        });
        assert_eq!(client.lengths(), [20_000]);
        assert_eq!(
            client.log().closed,
            [Closed::ByPeer {
                code: 7,
                text: "goodbye".into()
            }]
        );
        assert_eq!(rig.server.log().datagrams.len(), heard);
    }
}

#[test]
fn oversized_message_closes_its_connection() {
    let (rig, client) = Rig::playing(1, Link::rtt_ms(50));
    client.order(Order::Send(0, 1 << 20));
    client.order(Order::Send(0, (1 << 20) + 1));
    rig.until(ms(3000), || closed_with(&client, CODE_OVERSIZED));
    assert_eq!(rig.server.lengths(), [1 << 20]);
    assert_eq!(
        rig.server.log().closed,
        [Closed::Oversized {
            length: (1 << 20) + 1,
            max: 1 << 20
        }]
    );
}

#[test]
fn backlog_closes_its_connection() {
    let (rig, client) = Rig::playing(1, Link::rtt_ms(50).kbps(256));
    for _ in 0..5 {
        rig.server.order(Order::Send(1, 1_000_000));
    }
    rig.until(ms(3000), || closed_with(&client, CODE_BACKLOG));
    assert!(
        matches!(rig.server.log().closed[..], [Closed::Backlog { unsent }] if unsent > 4 << 20)
    );
}

#[test]
fn silence_times_out_and_no_answer_is_unreachable() {
    let (rig, client) = Rig::playing(1, Link::rtt_ms(50));
    rig.network.set_link(CLIENTS, Link::default().cut());
    let latecomer = rig.connect(insecure());
    assert!(rig.until(ms(5100), || latecomer.log().closed == [Closed::Unreachable]) >= ms(5000));
    rig.until(ms(5500), || {
        client.log().closed == [Closed::TimedOut] && rig.server.log().closed == [Closed::TimedOut]
    });
    assert_eq!((latecomer.log().detached, client.log().detached), (1, 1));
}

#[test]
fn idle_connection_stays_open_and_seldom_wakes() {
    let rig = Rig::new(1, Link::rtt_ms(50));
    let client = rig.connect(insecure());
    rig.run(ms(60_000));
    assert_eq!(client.log().closed, []);
    assert!(
        rig.server.log().flushes < 90,
        "{} flushes",
        rig.server.log().flushes
    );
}

#[test]
fn self_signed_server_off_loopback_needs_a_pin() {
    let rig = Rig::new(1, Link::rtt_ms(50));
    let identity = Identity::from_seed([7; 32]);
    let pinned = rig.connect(trust(Some(fingerprint(&identity.key().cert[0]))));
    let unpinned = rig.connect(trust(None));
    rig.run(ms(500));
    assert_eq!((pinned.log().opened, unpinned.log().opened), (1, 0));
    assert!(
        matches!(&unpinned.log().closed[..], [Closed::Certificate(why)] if why.contains("join URL"))
    );
}

#[test]
fn crowd_is_let_in_by_turns_and_served_in_batches() {
    let rig = Rig::new(1, Link::rtt_ms(50));
    let clients: Vec<_> = (0..200).map(|_| rig.connect(insecure())).collect();
    assert!(rig.until(ms(1000), || rig.server.log().opened == 200) > ms(200));
    assert_eq!(rig.server.log().connections.len(), 200);
    rig.run(ms(1000));

    let (done, handled) = signal();
    let mail = (1..=201)
        .map(|peer| (PeerId(peer), Order::Datagram(100)))
        .collect();
    let before = rig.server.log().deliveries;
    rig.net_thread.do_send(Fanout { mail, done });
    rig.run(ms(1));
    assert_eq!(
        (handled.try_recv(), rig.server.log().deliveries),
        (Ok(()), before + 1)
    );
    rig.run(ms(30));
    assert!(
        clients
            .iter()
            .all(|client| client.log().datagrams.len() == 1)
    );

    for client in &clients {
        client.order(Order::Datagram(100));
    }
    rig.run(ms(30));
    assert_eq!(
        (
            rig.server.log().datagrams.len(),
            rig.server.log().deliveries
        ),
        (200, before + 2)
    );
}

#[test]
fn handshakes_get_through_an_awful_link() {
    let rig = Rig::new(1, awful());
    let clients: Vec<_> = (0..300).map(|_| rig.connect(insecure())).collect();
    rig.run(ms(5000));
    assert_eq!(rig.server.log().opened, clients.len());
    assert!(clients.iter().all(|client| client.log().closed.is_empty()));
}

#[test]
fn shutdown_refuses_newcomers_and_frees_the_port() {
    let (rig, client) = Rig::playing(1, Link::rtt_ms(50));
    assert!(matches!(rig.network.bind(SERVER), Err(Error::Bind { .. })));
    let network = rig.network.clone();
    let (done, finished) = signal();
    let done = Box::new(move || {
        let _socket = network.bind(SERVER).unwrap();
        done();
    });
    rig.server.order(Order::Send(0, 50_000));
    rig.net_thread.do_send(Shutdown {
        close: Close {
            code: 3,
            text: "closing".into(),
        },
        done,
    });
    let latecomer = rig.connect(insecure());
    rig.until(ms(2000), || finished.try_recv().is_ok());
    assert!(client.lengths() == [50_000] && closed_with(&client, 3));
    let closed = latecomer.log().closed.clone();
    assert!(matches!(&closed[..], [Closed::Failed(why)] if why.contains("shutting down")));

    let (done, finished) = signal();
    rig.net_thread.do_send(Shutdown {
        close: Close {
            code: 3,
            text: String::new(),
        },
        done,
    });
    assert_eq!(
        finished.try_recv(),
        Ok(()),
        "a NetThread that has stopped answers too"
    );
}

#[test]
fn garbage_from_the_peers_own_address_changes_nothing() {
    let rig = Rig::new(1, Link::rtt_ms(50));
    let client = rig.connect(insecure());
    rig.run(ms(500));
    let address = (CLIENTS, 49153).into();
    let before = rig.traffic.received_packets.load(Relaxed);
    assert!(
        rig.network.bind(address).is_err(),
        "this is the client's address"
    );
    for packet in garbage() {
        rig.network.inject(address, SERVER, packet.clone().into());
        rig.network.inject(SERVER, address, packet.into());
    }
    client.order(Order::Send(0, 100));
    rig.until(ms(100), || rig.server.lengths() == [100]);
    rig.run(ms(500));
    assert!(rig.traffic.received_packets.load(Relaxed) > before + 600);
    assert_eq!(
        (
            rig.server.log().connections.len(),
            client.log().closed.len()
        ),
        (1, 0)
    );
}

#[test]
fn link_refuses_shares_that_are_not_between_zero_and_one() {
    assert!(awful().kbps(1).cut().validate().is_ok());
    for link in [
        awful().loss(20.0),
        awful().reorder(f64::NAN),
        awful().duplicate(-0.1),
        awful().kbps(0),
    ] {
        assert!(link.validate().is_err());
    }
}
