//! Real UDP on loopback, in real time.

use std::net::UdpSocket;

use super::*;
use crate::error::Error;
use crate::mail::Close;

fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, test);
}

async fn until(done: impl Fn() -> bool) {
    let wait = async {
        while !done() {
            tokio::time::sleep(ms(2)).await;
        }
    };
    tokio::time::timeout(ms(20_000), wait)
        .await
        .expect("not done in time");
}

fn loopback() -> Socket {
    Socket::udp(([127, 0, 0, 1], 0).into()).unwrap()
}

fn listen(identity: &Identity) -> (Recorder, SocketAddr, Addr<NetThread<Recorder>>) {
    let server = Recorder::default();
    let socket = loopback();
    let address = socket.local_addr();
    let config = config(Clock::real(), None);
    let net_thread = NetThread::listen(socket, identity, config, server.clone()).unwrap();
    (server, address, net_thread)
}

fn connect(server: SocketAddr, pin: Option<[u8; 32]>) -> Recorder {
    let client = Recorder::default();
    NetThread::connect(
        loopback(),
        server,
        trust(pin),
        config(Clock::real(), None),
        client.clone(),
    )
    .unwrap();
    client
}

#[test]
fn messages_and_datagrams_cross_and_shutdown_frees_the_port() {
    run(async {
        let (server, address, net_thread) = listen(&Identity::generate());
        let client = connect(address, None);
        client.order(Order::Send(0, 100));
        until(|| server.lengths() == [100]).await;
        server.order(Order::Datagram(MAX_DATAGRAM));
        server.order(Order::Send(1, 1 << 20));
        until(|| client.lengths() == [1 << 20] && client.log().datagrams.len() == 1).await;

        let (sender, finished) = tokio::sync::oneshot::channel();
        let done = Box::new(move || sender.send(Socket::udp(address).is_ok()).unwrap());
        net_thread.do_send(Shutdown {
            close: Close {
                code: 3,
                text: "closing".into(),
            },
            done,
        });
        assert!(finished.await.unwrap());
        until(|| client.log().detached == 1).await;
        assert_eq!(
            client.log().closed,
            [Closed::ByPeer {
                code: 3,
                text: "closing".into()
            }]
        );
    });
}

#[test]
fn wrong_pin_names_both_fingerprints_even_on_loopback() {
    run(async {
        let identity = Identity::generate();
        let (_, address, _) = listen(&identity);
        let client = connect(address, Some([0xab; 32]));
        until(|| !client.log().closed.is_empty()).await;
        let Closed::Certificate(why) = &client.log().closed[0] else {
            panic!("{:?}", client.log().closed)
        };
        assert!(
            why.contains(&identity.fingerprint()) && why.contains(&"ab".repeat(32)),
            "{why}"
        );
    });
}

#[test]
fn taken_port_is_a_bind_error() {
    let first = loopback();
    let taken = first.local_addr();
    let second = Socket::udp(taken);
    assert!(matches!(second, Err(Error::Bind { address, .. }) if address == taken));
}

#[test]
fn garbage_disturbs_nobody() {
    run(async {
        let (server, address, _) = listen(&Identity::generate());
        let early = connect(address, None);
        until(|| server.log().opened == 1).await;
        let stranger = UdpSocket::bind("127.0.0.1:0").unwrap();
        for packet in garbage().chain([Vec::new(), vec![0x40; 8000]]) {
            stranger.send_to(&packet, address).unwrap();
        }
        let late = connect(address, None);
        for client in [&early, &late] {
            client.order(Order::Send(0, 100));
        }
        until(|| server.lengths() == [100, 100]).await;
        assert!(server.log().closed.is_empty());
    });
}

#[test]
fn busy_server_still_hears_a_packet_after_a_lull() {
    run(async {
        let (server, address, _) = listen(&Identity::generate());
        let clients: Vec<_> = (0..40).map(|_| connect(address, None)).collect();
        until(|| server.log().opened == 40).await;
        for (index, client) in clients.iter().take(5).enumerate() {
            tokio::time::sleep(ms(60)).await;
            client.order(Order::Send(0, 100));
            until(|| server.lengths().len() == index + 1).await;
        }
    });
}
