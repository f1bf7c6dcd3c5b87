//! From a client's first message to its seat: versions, admission, tickets and resume.

use std::{net::SocketAddr, time::Duration};

use super::{Errand, Pending, Roster, Seat, schema_differs};
use crate::events::{JoinState, ServerEvent};
use crate::features::Features;
use crate::flow::Journey;
use crate::ids::{Owner, PeerId, WorldId};
use crate::mail::{
    AdmissionVerdict, Admit, Connected, Down, HandshakeAccept, HandshakeRequest, PROTOCOL, Redeem,
    Redeemed, SoulRecord, ToConnection, ToDirectory, uuid_bytes, uuid_of,
};
use crate::post::Post;
use crate::reason::{Cause, Reason};
use crate::transport::Party;

impl Roster {
    pub(super) fn on_connected(
        &mut self,
        Connected { peer, address }: Connected,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        let address: SocketAddr = address
            .parse()
            .expect("a Connection gives its address as it prints");
        if let Err(reason) = self.check_room_for_handshake(Party::of(address.ip())) {
            return self.refuse(peer, reason, out);
        }
        let deadline = now + Duration::from_secs_f64(self.settings.limits.handshake_timeout);
        self.pending.insert(
            peer,
            Pending {
                address,
                deadline,
                request: None,
                identity: None,
                ticket: None,
            },
        );
    }

    /// Whether a client can be in this server's worlds, and if not, why.
    fn check_game(&self, request: &HandshakeRequest) -> Result<(), Reason> {
        let (name, version) = (self.game.name(), self.game.version());
        if (request.game.as_str(), request.game_version.as_str()) != (name, version) {
            let text = format!(
                "the client is {:.64} version {:.64}, and the server is {name} version {version}",
                request.game, request.game_version
            );
            return Err(Reason::new(Cause::Version, text));
        }
        if request.schema == self.schema {
            Ok(())
        } else {
            Err(schema_differs())
        }
    }

    pub(super) fn on_handshake(
        &mut self,
        peer: PeerId,
        request: HandshakeRequest,
        now: Duration,
        out: &mut Vec<Post>,
    ) -> Result<(), Reason> {
        let Some(&Pending {
            address,
            request: None,
            ..
        }) = self.pending.get(&peer)
        else {
            return Err(Reason::new(
                Cause::Protocol,
                "HandshakeRequest was sent twice",
            ));
        };
        if request.protocol != PROTOCOL {
            let text = format!(
                "the client has protocol version {}, and the server {PROTOCOL}",
                request.protocol
            );
            return Err(Reason::new(Cause::Version, text));
        }
        // A hub relays what it does not understand, so it serves any game. A token, though, may be for a seat in a world.
        let resumes = self.seat_of_token(&request.resume_token);
        if !request.hubs_only
            || resumes.is_some_and(|owner| self.seats[&owner].journey.world.is_some())
        {
            self.check_game(&request)?;
        }
        if let Some(owner) = resumes {
            self.resume(owner, peer, &request, now, out);
            return Ok(());
        }
        self.check_room_for_seat(peer)?;
        out.push(if request.ticket.is_empty() {
            Post::Admit(Admit {
                peer,
                request: request.clone(),
                address: address.to_string(),
            })
        } else {
            Post::Directory(ToDirectory::Redeem(Redeem {
                peer,
                ticket: request.ticket.clone(),
            }))
        });
        self.pending
            .entry(peer)
            .and_modify(|pending| pending.request = Some(request));
        Ok(())
    }

    /// A ticket stands in for the admission hook, which the player has passed on another node.
    pub(super) fn on_redeemed(
        &mut self,
        Redeemed { peer, ticket }: Redeemed,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        let Some(Pending {
            request: Some(request),
            ticket: held,
            ..
        }) = self.pending.get_mut(&peer)
        else {
            return;
        };
        *held = ticket
            .filter(|ticket| (&ticket.client, &ticket.world) == (&request.client, &request.world));
        let refusal = held
            .is_none()
            .then(|| "the ticket is spent, has expired, or is another client's".into());
        let identity = held.as_ref().and_then(|ticket| ticket.identity.clone());
        self.on_admission(
            AdmissionVerdict {
                peer,
                identity,
                refusal,
            },
            now,
            out,
        );
    }

    pub(super) fn on_admission(
        &mut self,
        AdmissionVerdict {
            peer,
            identity,
            refusal,
        }: AdmissionVerdict,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        let Some(Pending {
            request: Some(request),
            identity: verified,
            ..
        }) = self.pending.get_mut(&peer)
        else {
            return;
        };
        *verified = identity;
        match (refusal, (!request.hubs_only).then(|| request.world.clone())) {
            (Some(text), _) => self.refuse(peer, Reason::new(Cause::Refused, text), out),
            (None, Some(world)) => self.seek(peer, &world, Errand::Handshake, now, out),
            (None, None) => self.seat(peer, None, now, out),
        }
    }

    pub(super) fn seat(
        &mut self,
        peer: PeerId,
        world: Option<WorldId>,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        // Others may have taken the place meanwhile.
        if let Err(reason) = self.check_room_for_seat(peer) {
            return self.refuse(peer, reason, out);
        }
        let Some(Pending {
            request: Some(request),
            address,
            identity,
            ticket,
            ..
        }) = self.pending.remove(&peer)
        else {
            return;
        };
        self.last_owner += 1;
        let (owner, payload) = (Owner(self.last_owner), ticket.unwrap_or_default().payload);
        let soul = SoulRecord {
            owner,
            client: uuid_bytes(uuid_of(&request.client)),
            identity,
            payload,
        };
        let journey = Journey::new(
            soul,
            peer,
            world,
            Duration::from_secs_f64(self.settings.limits.load_timeout),
        );
        let token = [&owner.0.to_le_bytes()[..], &(self.entropy)()]
            .concat()
            .into();
        let party = Party::of(address.ip());
        let seat = Seat {
            journey,
            party,
            token,
            has_schema: false,
            sync_deadline: now,
            dropped: None,
            moves: 0,
        };
        self.seats.insert(owner, seat);
        self.accept(owner, false, &request, now, out);
    }

    /// The seat that a token is for. The comparison takes the same time wherever it fails.
    fn seat_of_token(&self, token: &[u8]) -> Option<Owner> {
        let owner = Owner(u32::from_le_bytes(*token.first_chunk()?));
        bool::from(subtle::ConstantTimeEq::ct_eq(
            &*self.seats.get(&owner)?.token,
            token,
        ))
        .then_some(owner)
    }

    fn resume(
        &mut self,
        owner: Owner,
        peer: PeerId,
        request: &HandshakeRequest,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        let Some(seat) = self.seats.get_mut(&owner) else {
            return;
        };
        if seat.dropped.take().is_none() {
            let reason = Reason::new(
                Cause::Replaced,
                "the player has resumed over another connection",
            );
            self.owners.remove(&seat.journey.peer);
            self.hubs.evict(seat.journey.peer, &reason, out);
            out.push(Post::Connection(
                seat.journey.peer,
                ToConnection::Kill(reason.kill_session()),
            ));
            seat.journey.depart(true, out);
        }
        seat.journey.resume(peer);
        self.accept(owner, true, request, now, out);
    }

    fn accept(
        &mut self,
        owner: Owner,
        resumed: bool,
        request: &HandshakeRequest,
        now: Duration,
        out: &mut Vec<Post>,
    ) {
        let fits_worlds = self.check_game(request).is_ok();
        let Some(Seat {
            journey,
            token,
            sync_deadline,
            has_schema,
            ..
        }) = self.seats.get_mut(&owner)
        else {
            return;
        };
        // A resume may come from another build than the one that joined.
        *has_schema = fits_worlds;
        journey.features = Features::named(&request.features);
        tracing::info!(%owner, peer = journey.peer.0, resumed, "a player joined");
        self.pending.remove(&journey.peer);
        self.owners.insert(journey.peer, owner);
        *sync_deadline = now + Duration::from_secs_f64(self.settings.limits.silence);
        let (rates, status) = (
            self.settings.rates(),
            journey.world.and_then(|world| self.worlds.get(&world)),
        );
        let accept = HandshakeAccept {
            owner: owner.0,
            tick_rate: rates.tick() as u32,
            send_rate: rates.send() as u32,
            frame: status.map_or(0, |status| {
                ((now.as_secs_f64() - status.origin as f64 * 1e-6) * rates.tick()) as u64
            }),
            level: status
                .and_then(|status| status.levels.first())
                .map(|loaded| loaded.level.clone()),
            resume_token: token.clone(),
            resumed,
            features: journey.features.names(),
        };
        journey.route(out);
        journey.send(Down::Accept(accept), out);
        out.push(Post::Announce(ServerEvent::Joined {
            player: owner,
            identity: journey.soul.identity.clone(),
            resumed,
        }));
        journey.enter(JoinState::Synchronizing, out);
    }
}
