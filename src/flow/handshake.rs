//! A client's Sentinel: takes the connection through its handshake and clock sync, then passes flow on.
//!
//! Whatever ends the connection, the World hears of it as exactly one `KillSession`, and nothing after.

use crate::mail::{
    ClockSyncRequest, ClockSynced, Down, Fingerprint, HandshakeRequest, KillSession, LoadAdditive,
    LoadLevel, ToClientConnection, ToClientReplicator, ToClientSentinel, Up,
};
use crate::post::ClientPost;
use crate::reason::{Cause, Reason};

/// 0 means no level, and a client that carries on alone needs room to count on from its server's last.
const EPOCHS: std::ops::Range<u32> = 1..1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Connecting,
    Handshaking,
    Probing,
    Synchronizing,
    Joined,
    Ended,
}

pub(crate) struct Handshake {
    step: Step,
    request: HandshakeRequest,
    schema: Vec<Fingerprint>,
}

impl Handshake {
    pub fn new(request: HandshakeRequest, schema: Vec<Fingerprint>) -> Self {
        Self {
            step: Step::Connecting,
            request,
            schema,
        }
    }

    #[cfg(feature = "runtime")]
    pub fn has_ended(&self) -> bool {
        self.step == Step::Ended
    }

    pub fn handle(&mut self, mail: ToClientSentinel, out: &mut Vec<ClientPost>) {
        let send = |message: Up| ClientPost::Connection(ToClientConnection::Send(message.into()));
        let pass = |message: Down| ClientPost::Replicator(ToClientReplicator::Flow(message.into()));
        match (self.step, mail) {
            (Step::Ended, _) => {}
            (_, ToClientSentinel::Opened(_)) => {
                self.step = Step::Handshaking;
                out.push(send(Up::Handshake(std::mem::take(&mut self.request))));
            }
            (_, ToClientSentinel::Probed(_)) => {
                self.step = Step::Synchronizing;
                out.push(send(Up::ClockSync(ClockSyncRequest {})));
            }
            (_, ToClientSentinel::Closed(why)) => self.end(why, out),
            (step, ToClientSentinel::Received(message)) => match (step, message.body) {
                (_, Some(Down::KillSession(why))) => self.end(why, out),
                (Step::Handshaking, Some(Down::Accept(accept))) => {
                    self.step = Step::Probing;
                    out.push(ClientPost::Connection(ToClientConnection::TickRate(
                        accept.tick_rate.min(128),
                    )));
                    out.push(pass(Down::Accept(accept)));
                }
                (Step::Synchronizing, Some(Down::ClockSync(_))) => {
                    self.step = Step::Joined;
                    out.push(send(Up::ClockSynced(ClockSynced {})));
                }
                (
                    Step::Probing | Step::Synchronizing,
                    Some(early @ (Down::KillWorld(_) | Down::Hub(_))),
                ) => out.push(pass(early)),
                (
                    _,
                    Some(
                        Down::LoadLevel(LoadLevel { epoch, .. })
                        | Down::LoadAdditive(LoadAdditive { epoch, .. }),
                    ),
                ) if !EPOCHS.contains(&epoch) => self.end(
                    Reason::new(Cause::Protocol, "the server's epoch is out of range")
                        .kill_session(),
                    out,
                ),
                (Step::Joined, Some(message))
                    if !matches!(message, Down::Accept(_) | Down::ClockSync(_)) =>
                {
                    out.push(pass(message))
                }
                _ => self.end(
                    Reason::new(
                        Cause::Protocol,
                        format!("the server sent a wrong message while {step:?}"),
                    )
                    .kill_session(),
                    out,
                ),
            },
        }
    }

    fn end(&mut self, mut why: KillSession, out: &mut Vec<ClientPost>) {
        self.step = Step::Ended;
        let theirs = std::mem::take(&mut why.schema);
        if !theirs.is_empty() {
            let has_name =
                |list: &[Fingerprint], name: &str| list.iter().any(|other| other.name == name);
            let mine = self.schema.iter().filter(|mine| !theirs.contains(mine));
            let mine = mine.map(|it| {
                format!(
                    "{} ({})",
                    it.name,
                    if has_name(&theirs, &it.name) {
                        "differs"
                    } else {
                        "only on the client"
                    }
                )
            });
            let only_theirs = theirs
                .iter()
                .filter(|it| !has_name(&self.schema, &it.name))
                .map(|it| format!("{} (only on the server)", it.name));
            why.text = format!(
                "{}: {}",
                why.text,
                mine.chain(only_theirs)
                    .take(64)
                    .collect::<Vec<_>>()
                    .join(", ")
            );
        }
        out.push(ClientPost::Connection(ToClientConnection::Close(
            why.clone(),
        )));
        out.push(ClientPost::Replicator(ToClientReplicator::Flow(
            Down::KillSession(why).into(),
        )));
    }
}
