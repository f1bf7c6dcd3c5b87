//! The server's Sentinel: who is connected, who may resume, and which worlds there are.
//!
//! A connection is an applicant until its handshake is accepted, and then has a seat. A seat outlives its
//! connection by the resume grace, unless somebody chose to end it.

mod addresses;
mod handshake;
mod hubs;
mod reports;
mod venues;

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use bytes::Bytes;

use super::Journey;
use crate::events::{JoinState, ServerEvent};
use crate::game::Game;
use crate::hub::server::refusal;
use crate::ids::{Owner, PeerId, WorldId};
use crate::mail::{
    Decision, Down, Flow, HandshakeRequest, HubUp, KillSession, Ticket, ToConnection, ToSentinel,
    TransferId, Up, WorldClosed, WorldStatus, decision, hub_up,
};
use crate::post::Post;
use crate::reason::{Cause, Reason};
use crate::settings::Settings;
use crate::transport::Party;
use addresses::Opener;
use hubs::Hubs;
pub(crate) use reports::Standing;
use venues::Errand;

/// Gives bytes that nobody can guess.
pub(crate) type Entropy = Box<dyn FnMut() -> [u8; 32] + Send>;

struct Pending {
    address: SocketAddr,
    deadline: Duration,
    /// Kept while the admission hook runs, and its world is looked for.
    request: Option<HandshakeRequest>,
    identity: Option<String>,
    ticket: Option<Ticket>,
}

struct Seat {
    journey: Journey,
    /// Where it joined from. A resume does not change that, or one address could hand its seats to another and join again.
    party: Party,
    /// The owner id, then a secret.
    token: Bytes,
    /// Whether its schema lets it into worlds.
    has_schema: bool,
    /// When its clock must be synchronised by.
    sync_deadline: Duration,
    /// While it is dropped: why, and when its grace ends.
    dropped: Option<(Reason, Duration)>,
    /// Counts the moves that were begun or made, so that one which waited for the Directory knows if it is the last.
    moves: u64,
}

pub(crate) struct Roster {
    game: Game,
    schema: u64,
    settings: Settings,
    entropy: Entropy,
    last_owner: u32,
    pending: BTreeMap<PeerId, Pending>,
    owners: BTreeMap<PeerId, Owner>,
    seats: BTreeMap<Owner, Seat>,
    worlds: BTreeMap<WorldId, WorldStatus>,
    /// The worlds that take no newcomers for now.
    strained: Vec<WorldId>,
    pub hubs: Hubs,
    /// By whether it is a hub, and name: who waits for the Directory to say where it is. And how many each has waiting.
    locating: BTreeMap<(bool, String), Vec<(PeerId, Errand)>>,
    errands: BTreeMap<PeerId, usize>,
    /// By name: who caused each world that is open on demand, or is being looked for.
    openers: BTreeMap<String, Opener>,
    pub is_draining: bool,
}

impl Roster {
    /// `hosts` is the number of owner ids that are taken already.
    pub fn new(game: Game, settings: Settings, hosts: u32, entropy: Entropy) -> Self {
        let (pending, owners, seats, worlds, strained, hubs, locating, errands) =
            Default::default();
        Self {
            schema: game.catalog().fingerprint(),
            game,
            settings,
            entropy,
            last_owner: hosts,
            pending,
            owners,
            seats,
            worlds,
            strained,
            hubs,
            locating,
            errands,
            openers: BTreeMap::new(),
            is_draining: false,
        }
    }

    pub fn handle(&mut self, mail: ToSentinel, now: Duration, out: &mut Vec<Post>) {
        match mail {
            ToSentinel::Connected(connected) => self.on_connected(connected, now, out),
            ToSentinel::Disconnected(gone) => self.on_disconnected(
                gone.peer,
                Reason::from_code(gone.why.code, &gone.why.text),
                now,
                out,
            ),
            ToSentinel::Flow(Flow { peer, message }) => {
                let result = match (self.owners.get(&peer), message.body) {
                    (Some(&owner), Some(message)) => self.on_seated(owner, message, now, out),
                    (None, Some(Up::Handshake(request))) => {
                        self.on_handshake(peer, request, now, out)
                    }
                    _ => Err(Reason::new(
                        Cause::Protocol,
                        "the first message must be a HandshakeRequest",
                    )),
                };
                match (result, self.owners.get(&peer)) {
                    (Err(reason), Some(&owner)) => self.unseat(owner, reason, out),
                    (Err(reason), None) if self.pending.contains_key(&peer) => {
                        self.refuse(peer, reason, out)
                    }
                    _ => {}
                }
            }
            ToSentinel::HubDeparture(departure) => self.hubs.on_departure(departure, out),
            ToSentinel::HubKick(kick) => self.kick_from_hub(kick.player, &kick.text, out),
            ToSentinel::Receipt(receipt) => out.push(receipt.returned()),
            ToSentinel::Strain(strain) => {
                self.strained
                    .retain(|&world| world != strain.world && self.worlds.contains_key(&world));
                self.strained
                    .extend(strain.is_strained.then_some(strain.world));
            }
            ToSentinel::Located(located) => self.on_located(located, now, out),
            ToSentinel::Issued(issued) => self.on_issued(issued, out),
            ToSentinel::Redeemed(redeemed) => self.on_redeemed(redeemed, now, out),
            ToSentinel::WorldMessage(letter) => self.on_world_message(letter, out),
            ToSentinel::HubLost(name) => self.hubs.close(
                &name,
                &Reason::new(Cause::Moved, "the hub is on another node now"),
                out,
            ),
            ToSentinel::Admission(admission) => self.on_admission(admission, now, out),
            // A world that was given up as hung may yet speak. Only its opening puts a world on the list.
            ToSentinel::WorldStatus(status)
                if status.generation > 0 && !self.worlds.contains_key(&status.world) => {}
            ToSentinel::WorldStatus(status) => {
                for seat in self.seats.values_mut().filter(|seat| {
                    seat.journey.world == Some(status.world) && seat.dropped.is_none()
                }) {
                    seat.journey.follow(&status, now, out);
                }
                self.worlds.insert(status.world, status);
            }
            ToSentinel::WorldClosed(closed) => self.on_world_closed(closed, out),
            ToSentinel::Decision(decision) => self.on_decision(decision, now, out),
        }
    }

    /// Ends whatever has run out of time.
    pub fn tick(&mut self, now: Duration, out: &mut Vec<Post>) {
        self.errands.retain(|_, errands| *errands > 0);
        let late: Vec<_> = self
            .pending
            .iter()
            .filter(|(_, pending)| pending.deadline <= now)
            .map(|(&peer, _)| peer)
            .collect();
        for peer in late {
            self.refuse(peer, Reason::slow_handshake(), out);
        }
        let overdue = |seat: &Seat| match &seat.dropped {
            Some((reason, until)) => (*until <= now).then(|| reason.clone()),
            None if seat.journey.state == JoinState::Synchronizing && seat.sync_deadline <= now => {
                Some(Reason::new(
                    Cause::Timeout,
                    "the clocks were not synchronised in time",
                ))
            }
            None => seat.journey.is_load_overdue(now).then(|| {
                Reason::new(
                    Cause::Level,
                    "the level took longer to load than the limit `load_timeout`",
                )
            }),
        };
        let late: Vec<_> = self
            .seats
            .iter()
            .filter_map(|(&owner, seat)| Some((owner, overdue(seat)?)))
            .collect();
        late.into_iter()
            .for_each(|(owner, reason)| self.unseat(owner, reason, out));
    }

    /// Gives every client the reason, by its stream.
    pub fn shut_down(&mut self, out: &mut Vec<Post>) {
        self.pending
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|peer| self.refuse(peer, Reason::shutdown(), out));
        self.seats
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|owner| self.unseat(owner, Reason::shutdown(), out));
    }

    pub fn kick_from_hub(&self, player: Owner, text: &str, out: &mut Vec<Post>) {
        if let Some(seat) = self.seats.get(&player) {
            self.hubs
                .evict(seat.journey.peer, &Reason::new(Cause::Kicked, text), out);
        }
    }

    fn refuse(&mut self, peer: PeerId, reason: Reason, out: &mut Vec<Post>) {
        tracing::info!(peer = peer.0, cause = ?reason.cause(), %reason, "a client was refused");
        self.pending.remove(&peer);
        out.push(Post::Connection(
            peer,
            ToConnection::Kill(self.kill_session(&reason)),
        ));
    }

    fn kill_session(&self, reason: &Reason) -> KillSession {
        let schema = if reason.cause() == Cause::Schema {
            self.game.catalog().fingerprints()
        } else {
            Vec::new()
        };
        KillSession {
            schema,
            ..reason.kill_session()
        }
    }

    /// Ends a seat for good.
    fn unseat(&mut self, owner: Owner, reason: Reason, out: &mut Vec<Post>) {
        let Some(mut seat) = self.seats.remove(&owner) else {
            return;
        };
        tracing::info!(%owner, cause = ?reason.cause(), %reason, "a player left");
        if self.owners.remove(&seat.journey.peer).is_some() {
            self.hubs.evict(seat.journey.peer, &reason, out);
            out.push(Post::Connection(
                seat.journey.peer,
                ToConnection::Kill(self.kill_session(&reason)),
            ));
        }
        seat.journey.depart(false, out);
        out.push(Post::Announce(ServerEvent::Left {
            player: owner,
            reason,
        }));
    }

    fn on_disconnected(
        &mut self,
        peer: PeerId,
        reason: Reason,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        self.pending.remove(&peer);
        let Some(owner) = self.owners.remove(&peer) else {
            return;
        };
        self.hubs.evict(peer, &reason, out);
        let grace = Duration::from_secs_f64(self.settings.resume_grace);
        let Some(seat) = self
            .seats
            .get_mut(&owner)
            .filter(|_| reason.is_outage() && !grace.is_zero())
        else {
            return self.unseat(owner, reason, out);
        };
        tracing::info!(%owner, %reason, "a player dropped");
        seat.journey.depart(true, out);
        seat.dropped = Some((reason.clone(), now + grace));
        out.push(Post::Announce(ServerEvent::Dropped {
            player: owner,
            reason,
        }));
    }

    fn on_seated(
        &mut self,
        owner: Owner,
        message: Up,
        now: Duration,
        out: &mut Vec<Post>,
    ) -> Result<(), Reason> {
        let Some(seat) = self.seats.get_mut(&owner) else {
            return Ok(());
        };
        let peer = seat.journey.peer;
        let _span = tracing::error_span!("player", %owner).entered();
        match message {
            Up::Hub(HubUp {
                stint,
                body: Some(hub_up::Body::Connect(request)),
            }) => {
                // The limit on hubs is that of the node which will hold it.
                match self.hubs.check(&seat.journey, &request, usize::MAX) {
                    Ok(()) => self.seek(
                        peer,
                        &request.hub.clone(),
                        Errand::Hub(stint, request),
                        now,
                        out,
                    ),
                    Err(reason) => out.push(Post::Connection(
                        peer,
                        ToConnection::Send(refusal(stint, &reason).into()),
                    )),
                }
                Ok(())
            }
            // Where a player in a world goes next is for that world's Mode to say, so this one is stale.
            Up::JoinWorld(_) if seat.journey.world.is_some() => Ok(()),
            Up::JoinWorld(_) if !seat.has_schema => Err(schema_differs()),
            Up::JoinWorld(join) => {
                self.seek(peer, &join.world, Errand::JoinWorld, now, out);
                Ok(())
            }
            message => {
                let status = seat.journey.world.and_then(|world| self.worlds.get(&world));
                seat.journey.on_client(message, status, now, out)
            }
        }
    }

    fn move_to(
        &mut self,
        owner: Owner,
        world: WorldId,
        payload: Bytes,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        let Some(Seat {
            journey,
            dropped,
            moves,
            ..
        }) = self.seats.get_mut(&owner)
        else {
            return;
        };
        *moves += 1;
        journey.depart(false, out);
        (journey.world, journey.soul.payload) = (Some(world), payload);
        if dropped.is_none() && journey.state != JoinState::Synchronizing {
            journey.synchronised(self.worlds.get(&world), now, out);
        }
    }

    fn on_decision(
        &mut self,
        Decision {
            world,
            owner,
            epoch,
            what,
        }: Decision,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        let Some(seat) = self
            .seats
            .get_mut(&owner)
            .filter(|seat| seat.journey.world == Some(world))
        else {
            return;
        };
        match what {
            Some(decision::What::Kick(kick)) => {
                self.unseat(owner, Reason::from_code(kick.code, &kick.text), out)
            }
            Some(decision::What::MoveTo(transfer)) => {
                seat.moves += 1;
                let (peer, id) = (
                    seat.journey.peer,
                    TransferId {
                        owner,
                        number: seat.moves,
                    },
                );
                self.seek(
                    peer,
                    &transfer.world,
                    Errand::Transfer(id, transfer.payload),
                    now,
                    out,
                );
            }
            Some(what) => seat.journey.on_decision(epoch, what, out),
            None => {}
        }
    }

    fn on_world_closed(&mut self, WorldClosed { world, why }: WorldClosed, out: &mut Vec<Post>) {
        let Some(status) = self.worlds.remove(&world) else {
            return;
        };
        self.openers.remove(&status.name);
        for Seat {
            journey, dropped, ..
        } in self
            .seats
            .values_mut()
            .filter(|seat| seat.journey.world == Some(world))
        {
            journey.depart(false, out);
            if dropped.is_none() {
                journey.route(out);
                journey.send(Down::KillWorld(why.clone()), out);
                if journey.state != JoinState::Synchronizing {
                    journey.enter(JoinState::Connected, out);
                }
            }
        }
        out.push(Post::Announce(ServerEvent::WorldClosed {
            world: status.name,
            reason: Reason::from_code(why.code, &why.text),
        }));
    }
}

fn schema_differs() -> Reason {
    Reason::new(
        Cause::Schema,
        "the client's schema differs from the server's",
    )
}
