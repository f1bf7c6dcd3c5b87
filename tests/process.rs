//! The command among closed pipes, signals, full disks and files that are not what they should be.

use std::process::Stdio;

use crate::{
    cli::{Running, assert_fails, command, report, with_file},
    common::*,
};

const SECRET: &str = "0123456789abcdef0123456789abcdef";

pub fn utf_16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

fn assert_serves(server: &Running) {
    assert_eq!(
        report(&format!("bots {} --clients 2 --seconds 0.2", server.url()))["clients_playing"],
        2
    );
}

#[test]
fn server_whose_log_reader_has_gone_serves_on() {
    let mut serve = command("serve --bind 127.0.0.1:0");
    serve.env("RUST_LOG", "info").stderr(Stdio::piped());
    let mut server = Running::spawn(serve);
    drop(server.child.stderr.take());
    assert_serves(&server);
    assert_serves(&server);
}

#[cfg(unix)]
#[test]
fn hangup_ends_a_server_unless_it_was_told_to_ignore_that() {
    let mut nohup = std::process::Command::new("nohup");
    nohup.args([
        env!("CARGO_BIN_EXE_greenroom"),
        "serve",
        "--bind",
        "127.0.0.1:0",
        "--json",
    ]);
    let mut server = Running::spawn(nohup);
    server.signal("HUP");
    assert_serves(&server);
    server.signal("TERM");
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn bots_fail_when_their_server_dies() {
    let mut serve = command("serve --bind 127.0.0.1:0");
    serve
        .env("RUST_LOG", "greenroom=debug")
        .stderr(Stdio::piped());
    let mut server = Running::spawn(serve);
    let bots = format!("bots {} --clients 1 --seconds 3", server.url());
    let bots = std::thread::spawn(move || assert_fails(&bots, 1, "the server has fallen silent"));
    let mut log =
        std::io::BufRead::lines(std::io::BufReader::new(server.child.stderr.take().unwrap()));
    assert!(log.any(|line| line.unwrap().contains("Playing")));
    // The bot's own word that it plays must have reached it.
    report(&format!("bots {} --clients 1 --seconds 0", server.url()));
    drop(server);
    bots.join().unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn report_to_a_full_disk_is_a_failure() {
    with_file(SECRET, |secret| {
        for arguments in [
            &format!("token player-7 --token-secret {secret}"),
            "sim --clients 1 --seconds 1",
        ] {
            let output = command(arguments)
                .stdout(std::fs::File::create("/dev/full").unwrap())
                .output()
                .unwrap();
            assert_says(
                String::from_utf8_lossy(&output.stderr),
                "cannot write to stdout",
            );
            assert_eq!(output.status.code(), Some(1));
        }
    });
}

#[cfg(unix)]
#[test]
fn file_without_an_end_is_refused() {
    let options = [
        "--token-secret /dev/zero",
        "--identity /dev/zero",
        "--cert /dev/zero --key /dev/zero",
    ];
    for option in options {
        assert_fails(
            &format!("serve --bind 127.0.0.1:0 {option}"),
            2,
            "too long for a secret",
        );
    }
    assert_fails(
        "bots 127.0.0.1:9 --token /dev/zero",
        2,
        "too long for a secret",
    );
}

#[test]
fn level_with_too_many_entities_is_refused_before_it_is_parsed() {
    let head = "uuid = \"5f0c1a52-7d0e-4c55-9d3b-0a6c1f1e00ab\"\n";
    let tables = "[[entity]]\nposition = [1, 2, 3]\n".repeat(20_001);
    let list = format!(
        "entity = [\n{}]",
        "{ position = [1, 2, 3] },\n".repeat(20_001)
    );
    for text in [format!("{head}{tables}"), format!("{head}{list}")] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("big.toml"), &text).unwrap();
        let load = |entities| {
            let limits = settings(|settings| settings.limits.entities = entities).limits;
            LevelFolder::new(folder.path()).load("big", &game(), &limits)
        };
        let memory = allocation_counter::measure(|| {
            assert_says(load(20_000).unwrap_err(), "is 20001, over the limit")
        });
        assert!(memory.bytes_max < 4 * text.len() as u64, "{memory:?}");
        assert!(load(20_001).is_ok());
    }
}

#[test]
fn huge_settings_are_refused_quickly_unless_they_are_comments() -> Result {
    let huge = format!("tick_rate = [{}]", "1,".repeat(2 << 20));
    let memory = allocation_counter::measure(|| {
        assert_says(Settings::from_toml(&huge, "").unwrap_err(), "it has over")
    });
    assert!(memory.bytes_max < 2 << 20, "{memory:?}");
    let wordy = format!(
        "{}tick_rate = 60 # at last",
        "# a comment\n".repeat(200_000)
    );
    assert_eq!(Settings::from_toml(&wordy, "")?.tick_rate, 60);
    Ok(())
}

#[test]
fn file_in_another_encoding_gets_an_error_that_says_so() {
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let windows_1251 = b"time,id,x,y,z\n0,\xe0,0,0,0\n0,\xe1,1,0,0\n".to_vec();
    for (bytes, arguments) in [
        (windows_1251, "sim --workload trace --trace FILE"),
        (utf_16("a.b.c"), "bots 127.0.0.1:9 --token FILE"),
        (
            utf_16(&made.cert.pem()),
            "serve --bind 127.0.0.1:0 --cert FILE --key FILE",
        ),
        (
            utf_16("tick_rate = 60"),
            "serve --bind 127.0.0.1:0 --config FILE",
        ),
    ] {
        with_file(bytes, |path| {
            assert_fails(&arguments.replace("FILE", path), 2, "this is not UTF-8")
        });
    }
    assert_says(
        Tokens::from_public_key(&utf_16(&made.signing_key.public_key_pem())).unwrap_err(),
        "not UTF-8",
    );
}

#[test]
fn secret_in_another_encoding_keeps_its_bytes_with_a_warning() -> Result {
    let secret = utf_16(SECRET);
    let output = with_file(&secret, |path| {
        command(&format!("token player-7 --token-secret {path}"))
            .output()
            .unwrap()
    });
    assert_says(
        String::from_utf8_lossy(&output.stderr),
        "counts byte for byte",
    );
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        Tokens::from_secret(&secret)?.verify(report["token"].as_str().unwrap().as_bytes())?,
        "player-7"
    );
    Ok(())
}

#[test]
fn trace_may_have_extra_columns_but_no_ambiguous_comma() {
    let sim = |path: &str| format!("sim --workload trace --trace {path}");
    let digest = |text| with_file(text, |path| report(&sim(path))["digest"].clone());
    let clean = digest("time,id,x,y,z\n0,a,0,0,0\n1,a,1.5,0,1\n");
    assert_eq!(
        clean,
        digest("time,team,id,x,y,z\n0,red,a,0,0,0\n1,red,a,\"1,5\",0,1\n")
    );
    with_file("time,id,x,y,z\n0,a,\"1,234\",0,0\n", |path| {
        assert_fails(&sim(path), 2, "is ambiguous")
    });
}

#[test]
fn unknown_key_is_echoed_escaped_and_cut() {
    let error = |key: &str| {
        Settings::from_toml(&format!("\"{key}\" = 1"), "")
            .unwrap_err()
            .to_string()
    };
    assert_says(
        error("\\u001b[2J\u{202e}"),
        "unknown key `\\u001b[2J\\u202e`",
    );
    assert!(error(&"x".repeat(500_000)).len() < 700);
}
