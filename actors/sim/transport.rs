//! Carries a [`ClientCore`] over the simulated network, by the same QUIC as any client.

use std::{
    collections::BTreeMap,
    fmt,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, OnceLock, mpsc},
    time::Duration,
};

use actix::Recipient;
use bytes::Bytes;

use super::{Link, Sim, machine::Machine, network::Network};
use crate::actors::net::{Mail, NetThread, Router, Trust};
use crate::actors::platform::Place;
use crate::client::{ClientCore, ClientOutput, LinkEnd, LinkId};
use crate::error::{Error, Result};
use crate::flow::MAX_SERVER_MESSAGE;
use crate::ids::PeerId;
use crate::settings::Limits;
use crate::transport::{Closed, End, Path, Wire};

/// How long QUIC's own acks may wait for a datagram of the core's to ride with.
const FLUSH_INTERVAL: Duration = Duration::from_millis(33);
/// The transports' addresses count up from the one after this.
const BASE_IP: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 0);

/// A machine on a [`Sim`]'s network that serves as the transport of one [`ClientCore`].
///
/// The test is the core's game loop: it runs the simulation for a picture's time, and then calls
/// [`exchange`](Self::exchange) before and after the core's update. Dropping it cuts its links with
/// no word to anyone.
pub struct SimTransport {
    machine: Machine,
    /// The machine's thread, where the links' actors run.
    place: Place,
    network: Network,
    limits: Limits,
    /// The Connection of each link. It is set on the machine's thread, by the time that the link's
    /// first output gets there.
    links: BTreeMap<LinkId, ConnectionSlot>,
    /// Each link is given a clone of this, to send to `reports`.
    reporter: mpsc::Sender<Report>,
    /// What has happened on the links since the last exchange.
    reports: mpsc::Receiver<Report>,
}

type ConnectionSlot = Arc<OnceLock<Recipient<Mail<ClientOutput>>>>;

/// What has happened on a link, and when.
struct Report {
    link: LinkId,
    at: Duration,
    news: News,
}

enum News {
    Opened,
    Message(Bytes),
    Datagram(Bytes),
    Ended(LinkEnd),
}

impl Sim {
    /// Adds a machine with this link, on which a [`ClientCore`] can reach the server or a host.
    pub fn add_transport(&mut self, link: Link) -> Result<SimTransport> {
        link.validate()?;
        self.transports += 1;
        let ip = Ipv4Addr::from_bits(BASE_IP.to_bits() + self.transports).into();
        self.network.set_link(ip, link);
        let machine = self.start_machine(ip, self.seed, link.clock_rate());
        let (reporter, reports) = mpsc::channel();
        Ok(SimTransport {
            place: machine.platform.thread("transport")?.place,
            machine,
            network: self.network.clone(),
            limits: self.options.settings.limits,
            links: BTreeMap::new(),
            reporter,
            reports,
        })
    }
}

impl SimTransport {
    /// The time on this machine's clock, to give to the core.
    pub fn now(&self) -> Duration {
        self.machine.platform.clock().now()
    }

    /// Changes the link. The clock keeps the rate that it began with.
    pub fn set_link(&mut self, link: Link) -> Result {
        link.validate()?;
        self.network.set_link(self.machine.ip, link);
        Ok(())
    }

    /// Hands the core all that has arrived and the time, and carries out all that it asks for.
    pub fn exchange(&mut self, core: &mut ClientCore) {
        for Report { link, at, news } in self.reports.try_iter() {
            match news {
                News::Opened => core.handle_open(link, at),
                News::Message(message) => core.handle_message(link, at, message),
                News::Datagram(datagram) => core.handle_datagram(link, at, datagram),
                News::Ended(end) => {
                    self.links.remove(&link);
                    core.handle_closed(link, at, end);
                }
            }
        }
        core.handle_timeout(self.now());
        while let Some(output) = core.poll_output() {
            match output {
                ClientOutput::Dial {
                    link,
                    host,
                    port,
                    fingerprint,
                    insecure,
                    ..
                } => {
                    let trust = Trust {
                        host,
                        fingerprint,
                        insecure,
                    };
                    self.dial(link, trust, port);
                }
                ClientOutput::Message { link, .. }
                | ClientOutput::Datagram { link, .. }
                | ClientOutput::Close { link, .. } => {
                    self.pass_on(link, output);
                }
            }
        }
    }

    fn dial(&mut self, link: LinkId, trust: Trust, port: u16) {
        let connection = self.links.entry(link).or_default().clone();
        let router = RelayRouter {
            link,
            connection,
            reporter: self.reporter.clone(),
        };
        let platform = self.machine.platform.clone();
        let config = platform.net_config(&self.limits, Arc::default());
        let reporter = self.reporter.clone();
        self.place.run(move || {
            let connect = || {
                let ip = trust
                    .host
                    .parse()
                    .map_err(|_| Error::Invalid("a simulated network has no names".into()))?;
                let socket = platform.bind((Ipv4Addr::UNSPECIFIED, 0).into())?;
                NetThread::connect(socket, SocketAddr::new(ip, port), trust, config, router)
            };
            if let Err(error) = connect() {
                let news = News::Ended(LinkEnd::Failed(error.to_string()));
                // It fails only if the transport has been dropped.
                let _ = reporter.send(Report {
                    link,
                    at: platform.clock().now(),
                    news,
                });
            }
        });
    }

    /// Sends an output to its link's Connection. One for a link that has ended is dropped.
    fn pass_on(&self, link: LinkId, output: ClientOutput) {
        let Some(connection) = self.links.get(&link).cloned() else {
            return;
        };
        self.place.run(move || {
            if let Some(connection) = connection.get() {
                connection.do_send(Mail(output));
            }
        });
    }
}

impl Drop for SimTransport {
    fn drop(&mut self) {
        self.machine.kill();
    }
}

impl fmt::Debug for SimTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SimTransport")
            .field(&self.machine.ip)
            .finish()
    }
}

/// Gives one link's Connection a [`Relay`], and sends its reports to the transport.
struct RelayRouter {
    link: LinkId,
    connection: ConnectionSlot,
    reporter: mpsc::Sender<Report>,
}

impl Router for RelayRouter {
    type End = Relay;

    fn attach(
        &mut self,
        connection: Recipient<Mail<ClientOutput>>,
        _: SocketAddr,
    ) -> (PeerId, Relay) {
        self.connection.get_or_init(|| connection);
        (PeerId::default(), Relay { link: self.link })
    }

    fn detach(&mut self, _: PeerId) {}

    fn deliver(&mut self, reports: &mut Vec<Report>) {
        for report in reports.drain(..) {
            // It fails only if the transport has been dropped.
            let _ = self.reporter.send(report);
        }
    }
}

/// An End with no protocol of its own: the core has that.
struct Relay {
    link: LinkId,
}

impl Relay {
    fn report(&self, at: Duration, news: News) -> Report {
        Report {
            link: self.link,
            at,
            news,
        }
    }
}

impl End for Relay {
    type Mail = ClientOutput;
    type Post = Report;

    fn on_open(&mut self, now: Duration, _: &mut Wire, out: &mut Vec<Report>) {
        out.push(self.report(now, News::Opened));
    }

    fn on_message(&mut self, now: Duration, message: Bytes, _: &mut Wire, out: &mut Vec<Report>) {
        out.push(self.report(now, News::Message(message)));
    }

    fn on_datagram(
        &mut self,
        now: Duration,
        datagram: Bytes,
        _: &Path,
        _: &mut Wire,
        out: &mut Vec<Report>,
    ) {
        out.push(self.report(now, News::Datagram(datagram)));
    }

    fn on_mail(&mut self, _: Duration, output: ClientOutput, wire: &mut Wire, _: &mut Vec<Report>) {
        match output {
            ClientOutput::Message { lane, bytes, .. } => wire.messages.push((lane, bytes)),
            ClientOutput::Datagram { bytes, .. } => wire.datagrams.push(bytes),
            ClientOutput::Close { code, text, .. } => wire.close = Some((code, text)),
            ClientOutput::Dial { .. } => {}
        }
        wire.flush = true;
    }

    fn before_flush(&mut self, _: Duration, _: &Path, _: &mut Wire, _: &mut Vec<Report>) {}

    fn on_close(&mut self, now: Duration, why: Closed, out: &mut Vec<Report>) {
        let end = match why {
            Closed::ByPeer { code, text } => LinkEnd::ByServer { code, text },
            Closed::Unreachable => LinkEnd::Unreachable,
            Closed::TimedOut => LinkEnd::TimedOut,
            Closed::Certificate(text) => LinkEnd::Certificate(text),
            Closed::Failed(text) => LinkEnd::Failed(text),
            other => LinkEnd::Failed(other.into_reason("the server").to_string()),
        };
        out.push(self.report(now, News::Ended(end)));
    }

    fn deadline(&self) -> Option<Duration> {
        None
    }

    fn flush_interval(&self) -> Duration {
        FLUSH_INTERVAL
    }

    fn max_message(&self) -> Option<usize> {
        Some(MAX_SERVER_MESSAGE)
    }
}
