//! Replays the seeds, and the inputs that once broke something.

use prost::Message;

use super::{
    client::Client,
    sessions::{RECORDING, SUBJECT, Step, TICK, play_client, play_server},
    *,
};
use crate::bits::BitWriter;
use crate::events::JoinState;
use crate::mail::{Down, KillSession, ServerPacket, ToClient, encode};
use crate::reason::Cause;
use crate::transport::Closed;

#[test]
fn every_seed_runs() {
    for target in [
        PACKETS,
        POSES,
        FIELDS,
        DELTAS,
        INPUT,
        URL,
        LEVEL,
        SAVE,
        REPLAY,
        SESSION,
        WEBSOCKET,
        WEBTRANSPORT,
    ] {
        let seeds = (target.seeds)();
        assert!(!seeds.is_empty() && seeds.iter().all(|seed| !seed.is_empty()));
        for seed in &seeds {
            (target.run)(seed);
        }
    }
}

#[test]
fn the_recording_replays_as_an_honest_session() {
    assert!(RECORDING.down.len().max(RECORDING.up.len()) <= MAX_ITEMS);
    let server = play_client(&list(&RECORDING.up));
    assert_eq!(server.authority.world.level().unwrap().name(), "field");
    let standings = server.roster.standings();
    let subject = standings
        .iter()
        .find(|standing| standing.peer == SUBJECT)
        .unwrap();
    assert_eq!(
        (subject.state, subject.hub.as_deref()),
        (JoinState::Playing, Some("hall"))
    );

    let client = play_server(&list(&RECORDING.down));
    assert!(client.core.is_playing() && client.ended.is_none());
    assert_eq!(client.core.world().level().unwrap().name(), "field");
    assert_eq!(client.core.hub().members().count(), 2);
}

#[test]
fn a_pose_under_a_far_off_handle_takes_little_memory() {
    let mut bits = BitWriter::default();
    bits.number(3_999_999, 0);
    bits.put(1, 4);
    let input = list(&[ServerPacket {
        poses: bits.bytes().to_vec().into(),
        ..ServerPacket::default()
    }]);
    // The first run builds the game and the recording, which must not be measured.
    (POSES.run)(&[]);
    let bytes = allocation_counter::measure(|| (POSES.run)(&input)).bytes_max;
    assert!(bytes < 1 << 20, "{bytes} bytes");
}

/// The recording up to `ServerReady`, with each message edited or left out, then the loss of the
/// server and 3 s more, the last of them alone.
fn join_and_carry_on(edit: impl Fn(Down) -> Option<Down>) -> Client {
    let message = |body: Down| Step::of_message(encode(&ToClient::from(body)));
    let mut steps = Vec::new();
    for step in &RECORDING.down {
        let body = step
            .message
            .clone()
            .and_then(|message| ToClient::decode(message).unwrap().body);
        let is_last = matches!(body, Some(Down::ServerReady(_)));
        if let Some(body) = body {
            if let Some(edited) = edit(body) {
                steps.push(message(edited));
            }
        } else {
            steps.push(step.clone());
        }
        if is_last {
            break;
        }
    }
    steps.push(message(Down::KillSession(KillSession::default())));
    steps.extend(std::iter::repeat_n(Step::pause(TICK), 90));
    play_server(&list(&steps))
}

#[test]
fn an_epoch_with_no_room_after_it_ends_the_session() {
    let client = join_and_carry_on(|mut message| {
        match &mut message {
            Down::LoadLevel(load) => load.epoch = u32::MAX,
            Down::ServerReady(ready) => ready.epoch = u32::MAX,
            _ => {}
        }
        Some(message)
    });
    assert_eq!(client.ended.unwrap().cause(), Cause::Protocol);
}

#[test]
fn a_client_is_not_ready_without_a_level() {
    let client = join_and_carry_on(|mut message| {
        match &mut message {
            Down::Accept(accept) => accept.frame = u64::MAX,
            Down::LoadLevel(_) => return None,
            Down::ServerReady(ready) => ready.epoch = 0,
            _ => {}
        }
        Some(message)
    });
    assert!(!client.core.is_ready());
}

#[test]
fn the_last_frame_has_a_round_at_any_rate() {
    for tick_rate in [0, 1, 128, u32::MAX] {
        join_and_carry_on(|mut message| {
            match &mut message {
                Down::Accept(accept) => accept.tick_rate = tick_rate,
                Down::ServerReady(_) => {
                    message = Down::Packet(ServerPacket {
                        epoch: 1,
                        frame: u64::MAX,
                        ..ServerPacket::default()
                    });
                }
                _ => {}
            }
            Some(message)
        });
    }
}

#[test]
fn a_webtransport_session_reads_the_same_however_its_streams_are_cut() {
    for size in [1, 2, 7, 1_000] {
        let mut pieces = Vec::new();
        for whole in web::honest_session() {
            let size = if whole.bytes.ends_with(b"datagram") {
                1_000
            } else {
                size
            };
            let parts = whole.bytes.chunks(size);
            pieces.extend(parts.map(|part| web::piece(whole.stream, part)));
            pieces.last_mut().unwrap().ends_well = whole.ends_well;
        }
        let outcome = web::play_session(pieces.into_iter());
        let left = Closed::ByPeer {
            code: 1,
            text: "bye".into(),
        };
        assert_eq!((outcome.openings, outcome.end), (1, Some(left)));
        assert_eq!(outcome.payloads, ["lane", "datagram"]);
        // The lane that has ended is answered by one with a header and a single byte.
        let answer = outcome.pipes.finished[0];
        assert_eq!(outcome.pipes.written[&answer], [0x40, 0x54, 0, 0]);
    }
}

#[test]
fn a_webtransport_peer_cannot_send_for_ever_outside_its_lanes() {
    let endless_frame = b"\x0d\xbf\xff\xff\xff";
    for (stream, first) in [
        (web::REQUEST, &endless_frame[..]),
        (2, &[0]),
        (9, b"\x40\x54\x04"),
    ] {
        let opening = web::honest_session().into_iter().take(2);
        let flood = std::iter::repeat_n(web::piece(stream, &[0; 1_000]), 40);
        let pieces = opening.chain([web::piece(stream, first)]).chain(flood);
        let outcome = web::play_session(pieces);
        assert!(matches!(outcome.end, Some(Closed::Failed(_))) && outcome.payloads.is_empty());
    }
}
