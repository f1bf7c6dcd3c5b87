//! What goes onto the wire next, and what waits.
//!
//! All waiting happens here and not in the transport below, which would let datagrams starve
//! streams, keep them until they are stale, and hold acks back with them. When both kinds wait they
//! share the window evenly. Datagrams leave in one burst, since a frame's allowance already spreads
//! them, and streams are paced. Bulk data keeps to a smaller window, so that it builds no queue.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;

use super::{MAX_BURST, MAX_DATAGRAM, PACKET, congestion::Congestion};

/// A datagram that has waited this long is dropped.
pub(super) const STALE: Duration = Duration::from_millis(100);
/// The bytes of datagrams that may wait. Past it, the oldest is dropped.
const MAX_QUEUED: u64 = 4 * MAX_BURST;
/// What a datagram is charged beyond its own bytes: about a packet's header.
const OVERHEAD: u64 = 32;
/// The stream data that fills one packet. With more, a second and nearly empty one would follow.
const STREAM_BYTES: usize = MAX_DATAGRAM;
/// A full window still lets one packet out this often, so that the end of an outage is noticed at
/// once.
const TRICKLE: Duration = Duration::from_millis(200);
/// The time's worth of stream data that leaves at once. Timers cannot keep a finer pace.
const PACE: Duration = Duration::from_millis(4);
/// The bytes that leave at once on side lanes whose rate is limited.
const SIDE_BURST: u64 = 4 * PACKET;

/// The bytes of bulk data that leave at once, unless timers cannot keep so fine a pace.
const BULK_BURST: u64 = 2 * PACKET;
/// However full its window is, bulk data may send one byte for this many of the datagrams'.
const BULK_SHARE: i64 = 4;

/// The kinds of stream data.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    /// What is on lane 0, unless it is bulk, and the acks of transfers.
    Main,
    /// A hub's events.
    Side,
    /// A transfer, or a large message on lane 0.
    Bulk,
}

/// Which classes may send. The main one always may.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    side: bool,
    bulk: bool,
}

impl Scope {
    pub const ALL: Self = Self {
        side: true,
        bulk: true,
    };

    pub fn has(self, class: Class) -> bool {
        match class {
            Class::Main => true,
            Class::Side => self.side,
            Class::Bulk => self.bulk,
        }
    }
}

/// The transport below the gate. It sends at once whatever it is given.
pub(crate) trait Outlet {
    fn datagram(&mut self, datagram: Bytes);

    /// Takes up to `max` bytes of the waiting stream data, and says of which class and how many.
    /// `None` if the peer has no room.
    fn stream(&mut self, scope: Scope, max: usize) -> Option<(Class, usize)>;

    fn has_stream_data(&self, class: Class) -> bool;

    fn can_stream(&self, scope: Scope) -> bool {
        [Class::Main, Class::Side, Class::Bulk]
            .into_iter()
            .any(|class| scope.has(class) && self.has_stream_data(class))
    }
}

/// The send queue of one connection.
#[derive(Default)]
pub(crate) struct Gate {
    /// The datagrams that wait, oldest first.
    datagrams: VecDeque<Queued>,
    /// What the waiting datagrams cost together, in bytes.
    queued: u64,
    /// Whether the last release left datagrams waiting.
    holds_datagrams: bool,
    /// Whether the last release left stream data waiting.
    holds_streams: bool,
    /// How many bytes more the datagrams have had than the streams, while streams were waiting.
    lead: i64,
    /// The stream bytes that were sent ahead of the pace, as of `paced_at`.
    debt: u64,
    /// The bytes that the side lanes sent ahead of `side_rate`, as of `paced_at`.
    side_debt: u64,
    /// The bytes of bulk data that were sent ahead of its own pace, as of `paced_at`.
    bulk_debt: u64,
    /// The most bytes a second for the side lanes. The window finds a link's capacity only by
    /// filling its queue for a moment, and this keeps a burst there from doing that to the
    /// datagrams.
    pub side_rate: Option<f64>,
    /// When the debts were last paid down.
    paced_at: Duration,
    /// When anything last left.
    released_at: Duration,
    /// When to release again even if no ack comes.
    retry_at: Option<Duration>,
}

/// A datagram that waits.
struct Queued {
    /// When it was pushed.
    since: Duration,
    datagram: Bytes,
}

/// How fast stream data may leave.
#[derive(Clone, Copy)]
struct Pace {
    /// The rate is in bytes a second.
    rate: f64,
    /// The debt at which streams must wait.
    burst: u64,
}

impl Pace {
    /// A little more than a window in each round trip.
    fn new(window: u64, rtt: Duration) -> Self {
        let rate = 1.25 * window as f64 / rtt.as_secs_f64().max(0.001);
        let burst = ((rate * PACE.as_secs_f64()) as u64).clamp(8 * PACKET, MAX_BURST);
        Self { rate, burst }
    }

    /// Bulk data is spread evenly, since a burst of it would be a queue.
    fn of_bulk(congestion: &Congestion) -> Self {
        let rate = congestion.bulk_window() as f64 / congestion.cycle().as_secs_f64();
        let burst = ((rate * PACE.as_secs_f64()) as u64).clamp(BULK_BURST, MAX_BURST);
        Self { rate, burst }
    }

    /// The seconds until a debt is down to half a burst.
    fn wait(self, debt: u64) -> f64 {
        debt.saturating_sub(self.burst / 2) as f64 / self.rate
    }
}

impl Gate {
    pub fn push(&mut self, now: Duration, datagram: Bytes) {
        self.queued += cost(&datagram);
        self.datagrams.push_back(Queued {
            since: now,
            datagram,
        });
        while self.queued > MAX_QUEUED {
            self.pop();
        }
    }

    /// Whether the last release left datagrams waiting.
    pub fn holds_datagrams(&self) -> bool {
        self.holds_datagrams
    }

    /// Whether the last release left anything waiting, so that any ack is a reason to try again.
    pub fn is_blocked(&self) -> bool {
        self.holds_datagrams || self.holds_streams
    }

    /// When to try again even if no ack comes.
    pub fn retry_at(&self) -> Option<Duration> {
        self.retry_at
    }

    /// Hands to `outlet` all that the window and the pace allow.
    pub fn release(
        &mut self,
        now: Duration,
        congestion: &mut Congestion,
        rtt: Duration,
        outlet: &mut impl Outlet,
    ) {
        self.drop_stale(now);

        // Find the room in the window. One byte of it lets a whole packet out.
        let window = congestion.window();
        let in_flight = congestion.in_flight();
        let may_trickle = in_flight < window + MAX_BURST;
        let mut room = window.saturating_sub(in_flight);
        if may_trickle && now >= self.released_at + TRICKLE {
            room = room.max(1);
        }

        let mut bulk_room = congestion.bulk_window().saturating_sub(in_flight);

        let pace = Pace::new(window, rtt);
        let bulk_pace = Pace::of_bulk(congestion);
        self.pay_debts(now, pace, bulk_pace);

        // Fill the room, a packet at a time. Streams go when the datagrams are in the lead, or when
        // there are none.
        let mut peer_has_room = true;
        while room > 0 {
            let scope = Scope {
                side: self.side_debt < SIDE_BURST,
                bulk: self.lead > 0 || (bulk_room > 0 && self.bulk_debt < bulk_pace.burst),
            };
            let streams_ready = peer_has_room && self.debt < pace.burst && outlet.can_stream(scope);
            let sent = if streams_ready && (self.lead > 0 || self.datagrams.is_empty()) {
                let sent = self.send_stream(scope, congestion, outlet);
                peer_has_room = sent > 0;
                sent
            } else if let Some(datagram) = self.pop() {
                let sent = cost(&datagram);
                outlet.datagram(datagram);
                self.lead = if streams_ready {
                    self.lead + sent as i64
                } else if outlet.has_stream_data(Class::Bulk) {
                    (self.lead + sent as i64 / BULK_SHARE).min(1)
                } else {
                    self.lead.min(0)
                };
                sent
            } else {
                break;
            };
            if sent > 0 {
                room = room.saturating_sub(sent);
                bulk_room = bulk_room.saturating_sub(sent);
                self.released_at = now;
            }
        }

        // Note what is left, and when it can next go or will be stale.
        self.holds_datagrams = !self.datagrams.is_empty();
        self.holds_streams = outlet.can_stream(Scope::ALL);
        let opening = if !self.is_blocked() || !peer_has_room {
            None
        } else if room == 0 {
            may_trickle.then_some(self.released_at + TRICKLE)
        } else {
            // Room for bulk data comes with an ack, and not with time.
            let bulk_pace = (bulk_room > 0).then_some(bulk_pace);
            let wait = self.wait_for_pace(pace, bulk_pace, outlet);
            wait.map(|seconds| now + Duration::from_secs_f64(seconds))
        };
        self.retry_at = [self.next_expiry(), opening].into_iter().flatten().min();
    }

    /// In place of a release, while the carrier can take nothing: datagrams only grow stale.
    #[cfg(feature = "web")]
    pub fn hold(&mut self, now: Duration) {
        self.drop_stale(now);
        // The budget is to offer no more state, even if none waits at this moment.
        self.holds_datagrams = true;
        self.retry_at = self.next_expiry();
    }

    fn drop_stale(&mut self, now: Duration) {
        while self.next_expiry().is_some_and(|expiry| now >= expiry) {
            self.pop();
        }
    }

    /// Sends a packet of stream data, and charges it. Returns its bytes.
    fn send_stream(
        &mut self,
        scope: Scope,
        congestion: &mut Congestion,
        outlet: &mut impl Outlet,
    ) -> u64 {
        let Some((class, sent)) = outlet.stream(scope, STREAM_BYTES) else {
            return 0;
        };
        let sent = sent as u64;
        self.debt += sent;
        match class {
            Class::Main => {}
            Class::Side => self.side_debt += self.side_rate.map_or(0, |_| sent),
            Class::Bulk => {
                self.bulk_debt += sent;
                congestion.on_bulk_released();
            }
        }
        // Streams that had the link alone owe the datagrams a quarter of a window at most.
        self.lead = (self.lead - sent as i64).max(-(congestion.window() as i64) / 4);
        sent
    }

    /// When the oldest datagram is stale.
    fn next_expiry(&self) -> Option<Duration> {
        self.datagrams.front().map(|queued| queued.since + STALE)
    }

    /// Takes off each debt what its rate has allowed since the last release.
    fn pay_debts(&mut self, now: Duration, pace: Pace, bulk_pace: Pace) {
        let elapsed = now.saturating_sub(self.paced_at).as_secs_f64();
        self.debt = self.debt.saturating_sub((pace.rate * elapsed) as u64);
        self.bulk_debt = self
            .bulk_debt
            .saturating_sub((bulk_pace.rate * elapsed) as u64);
        self.side_debt = match self.side_rate {
            Some(side_rate) => self
                .side_debt
                .saturating_sub((side_rate * elapsed).ceil() as u64),
            None => 0,
        };
        self.paced_at = now;
    }

    /// The seconds until the first class that waits has paid its debts.
    fn wait_for_pace(
        &self,
        pace: Pace,
        bulk_pace: Option<Pace>,
        outlet: &impl Outlet,
    ) -> Option<f64> {
        let side_pace = self.side_rate.map(|rate| Pace {
            rate,
            burst: SIDE_BURST,
        });
        let waits = [
            (Class::Main, Some(0.0)),
            (
                Class::Side,
                Some(side_pace.map_or(0.0, |pace| pace.wait(self.side_debt))),
            ),
            (Class::Bulk, bulk_pace.map(|pace| pace.wait(self.bulk_debt))),
        ];
        let least = waits
            .into_iter()
            .filter_map(|(class, wait)| wait.filter(|_| outlet.has_stream_data(class)))
            .reduce(f64::min)?;
        Some(least.max(pace.wait(self.debt)))
    }

    fn pop(&mut self) -> Option<Bytes> {
        let datagram = self.datagrams.pop_front()?.datagram;
        self.queued -= cost(&datagram);
        Some(datagram)
    }
}

fn cost(datagram: &Bytes) -> u64 {
    datagram.len() as u64 + OVERHEAD
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has endless stream data, and counts the bytes of each kind.
    #[derive(Default)]
    struct Counter {
        datagrams: usize,
        streams: usize,
    }

    impl Outlet for Counter {
        fn datagram(&mut self, datagram: Bytes) {
            self.datagrams += datagram.len();
        }

        fn stream(&mut self, _: Scope, max: usize) -> Option<(Class, usize)> {
            self.streams += max;
            Some((Class::Main, max))
        }

        fn has_stream_data(&self, class: Class) -> bool {
            class == Class::Main
        }
    }

    #[test]
    fn flood_of_datagrams_is_dropped_and_does_not_starve_streams() {
        let mut gate = Gate::default();
        let mut congestion = Congestion::default();
        let mut sent = Counter::default();
        congestion.on_sent(congestion.window() - 1);
        let frame = Duration::from_millis(30);
        for now in (0..100).map(|index| frame * index) {
            for _ in 0..1000 {
                gate.push(now, Bytes::from_static(&[0; 1000]));
            }
            gate.release(now, &mut congestion, frame, &mut sent);
            assert!(gate.holds_datagrams() && gate.queued <= MAX_QUEUED);
        }
        assert!(sent.streams > 50_000 && sent.datagrams > 50_000);
        gate.release(frame * 100 + STALE, &mut congestion, frame, &mut sent);
        assert!(!gate.holds_datagrams());
    }
}
