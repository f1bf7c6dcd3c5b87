//! A server's figures for Prometheus. No label names a client, a world or a hub, so their number is
//! fixed by the schema.

use std::sync::Arc;

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, TEXT_FORMAT, TextEncoder};

use super::{Shared, api::Failure};
use crate::actors::server::{ServerStats, Timings};
use crate::error::Error;

pub(super) async fn serve(State(shared): State<Arc<Shared>>) -> Result<impl IntoResponse, Failure> {
    let stats = shared.board.stats();
    let text = encode(&stats, &shared.journal.recent(&stats))
        .map_err(|cause| Error::Runtime(cause.to_string()))?;
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text))
}

/// One metric, with all of its values.
struct Family<'a, T> {
    /// Its name, less the prefix `greenroom_`.
    name: &'a str,
    help: &'a str,
    /// The name of its one label. A metric of a single value has none.
    label: Option<&'a str>,
    /// Each value, after the label's text for it.
    values: Vec<(&'a str, T)>,
}

impl<'a, T> Family<'a, T> {
    fn single(name: &'a str, help: &'a str, value: T) -> Self {
        Self {
            name,
            help,
            label: None,
            values: vec![("", value)],
        }
    }

    fn options(&self) -> Opts {
        Opts::new(self.name, self.help).namespace("greenroom")
    }

    /// The texts of one value's labels, of which there is one or none.
    fn label_values<'t>(&self, text: &'t str) -> Vec<&'t str> {
        match self.label {
            Some(_) => vec![text],
            None => Vec::new(),
        }
    }
}

fn encode(stats: &ServerStats, recent: &ServerStats) -> prometheus::Result<String> {
    let registry = Registry::new();
    for family in counters(stats) {
        let metric = IntCounterVec::new(family.options(), family.label.as_slice())?;
        for &(text, count) in &family.values {
            metric
                .with_label_values(&family.label_values(text))
                .inc_by(count);
        }
        registry.register(Box::new(metric))?;
    }
    for family in gauges(stats, recent) {
        let metric = GaugeVec::new(family.options(), family.label.as_slice())?;
        for &(text, value) in &family.values {
            metric
                .with_label_values(&family.label_values(text))
                .set(value);
        }
        registry.register(Box::new(metric))?;
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn counters(stats: &ServerStats) -> [Family<'_, u64>; 8] {
    let directions = |sent, received| vec![("sent", sent), ("received", received)];
    let tiers = ["near", "mid", "far"].into_iter().zip(stats.tier_bytes);
    let types = stats
        .type_bytes
        .iter()
        .map(|(name, bytes)| (&**name, *bytes));
    [
        Family::single("frames_total", "Frames run, over all worlds", stats.frames),
        Family {
            name: "inputs_total",
            help: "Players' frames",
            label: Some("input"),
            values: vec![
                ("on_time", stats.inputs_on_time),
                ("missed", stats.inputs_missed),
            ],
        },
        Family::single(
            "pose_updates_total",
            "Poses sent, summed over clients",
            stats.pose_updates,
        ),
        Family {
            name: "pose_bytes_total",
            help: "Bytes of proxies' poses",
            label: Some("tier"),
            values: tiers.collect(),
        },
        Family {
            name: "message_bytes_total",
            help: "Bytes of components and events sent",
            label: Some("type"),
            values: types.collect(),
        },
        Family::single(
            "hub_states_total",
            "Members' states sent, summed over members",
            stats.hub_states,
        ),
        Family {
            name: "udp_bytes_total",
            help: "UDP payload",
            label: Some("direction"),
            values: directions(stats.sent_bytes, stats.received_bytes),
        },
        Family {
            name: "udp_packets_total",
            help: "UDP packets",
            label: Some("direction"),
            values: directions(stats.sent_packets, stats.received_packets),
        },
    ]
}

fn gauges(stats: &ServerStats, recent: &ServerStats) -> [Family<'static, f64>; 11] {
    let count = |name, help, count: usize| Family::single(name, help, count as f64);
    [
        count("connections", "Connections in any state", stats.connections),
        count("playing", "Clients in Playing", stats.playing),
        count("dropped", "Players who may still resume", stats.dropped),
        count("worlds", "Open worlds", stats.worlds),
        count("hubs", "Open hubs", stats.hubs),
        count("hub_members", "Members of all hubs", stats.hub_members),
        quantiles(
            "frame_seconds",
            "The time of a world's frame, since the last request or so",
            &recent.frame_time,
        ),
        quantiles(
            "replication_seconds",
            "The CPU time of a world's send, since the last request or so",
            &recent.replication_cpu,
        ),
        quantiles(
            "staleness_seconds",
            "The longest wait for news in a send, since the last request or so",
            &recent.staleness,
        ),
        quantiles(
            "hub_seconds",
            "The CPU time of a hub's flush, since the last request or so",
            &recent.hub_cpu,
        ),
        Family {
            name: "mailbox_depth",
            help: "The most letters that waited lately",
            label: Some("actor"),
            values: vec![
                ("sentinel", stats.mailboxes.sentinel as f64),
                ("world", stats.mailboxes.world as f64),
                ("replicator", stats.mailboxes.replicator as f64),
                ("hub", stats.mailboxes.hub as f64),
            ],
        },
    ]
}

/// The median, the 99th percentile and the longest of some times, in seconds.
fn quantiles<'a>(name: &'a str, help: &'a str, times: &Timings) -> Family<'a, f64> {
    let seconds = |share| times.quantile(share).as_secs_f64();
    Family {
        name,
        help,
        label: Some("quantile"),
        values: vec![
            ("0.5", seconds(0.5)),
            ("0.99", seconds(0.99)),
            ("1", seconds(1.0)),
        ],
    }
}
