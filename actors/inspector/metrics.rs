//! A server's figures for Prometheus. No label names a client, a world or a hub, so their number is fixed by the schema.

use std::sync::Arc;

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, TEXT_FORMAT, TextEncoder};

use super::{Shared, api::Failure};
use crate::actors::server::ServerStats;
use crate::error::Error;

pub(super) async fn serve(State(shared): State<Arc<Shared>>) -> Result<impl IntoResponse, Failure> {
    let stats = shared.board.stats();
    let text = encode(&stats, &shared.journal.recent(&stats))
        .map_err(|cause| Error::Runtime(cause.to_string()))?;
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text))
}

/// One metric. Its label may be empty, for a single value.
struct Family<'a, T>(&'a str, &'a str, &'a str, Vec<(&'a str, T)>);

impl<T> Family<'_, T> {
    fn options(&self) -> Opts {
        Opts::new(self.0, self.1).namespace("greenroom")
    }

    fn labels<'l>(&self, text: &'l str) -> Vec<&'l str> {
        Vec::from_iter((!self.2.is_empty()).then_some(text))
    }
}

fn encode(stats: &ServerStats, recent: &ServerStats) -> prometheus::Result<String> {
    let registry = Registry::new();
    for family in counters(stats) {
        let metric = IntCounterVec::new(family.options(), &family.labels(family.2))?;
        family.3.iter().for_each(|(label, count)| {
            metric
                .with_label_values(&family.labels(label))
                .inc_by(*count)
        });
        registry.register(Box::new(metric))?;
    }
    for family in gauges(stats, recent) {
        let metric = GaugeVec::new(family.options(), &family.labels(family.2))?;
        family
            .3
            .iter()
            .for_each(|(label, value)| metric.with_label_values(&family.labels(label)).set(*value));
        registry.register(Box::new(metric))?;
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn counters(stats: &ServerStats) -> [Family<'_, u64>; 8] {
    let both = |sent, received| vec![("sent", sent), ("received", received)];
    let types = stats
        .type_bytes
        .iter()
        .map(|(name, bytes)| (&**name, *bytes))
        .collect();
    [
        Family(
            "frames_total",
            "Frames run, over all worlds",
            "",
            vec![("", stats.frames)],
        ),
        Family(
            "inputs_total",
            "Players' frames",
            "input",
            vec![
                ("on_time", stats.inputs_on_time),
                ("missed", stats.inputs_missed),
            ],
        ),
        Family(
            "pose_updates_total",
            "Poses sent, summed over clients",
            "",
            vec![("", stats.pose_updates)],
        ),
        Family(
            "pose_bytes_total",
            "Bytes of proxies' poses",
            "tier",
            ["near", "mid", "far"]
                .into_iter()
                .zip(stats.tier_bytes)
                .collect(),
        ),
        Family(
            "message_bytes_total",
            "Bytes of components and events sent",
            "type",
            types,
        ),
        Family(
            "hub_states_total",
            "Members' states sent, summed over members",
            "",
            vec![("", stats.hub_states)],
        ),
        Family(
            "udp_bytes_total",
            "UDP payload",
            "direction",
            both(stats.sent_bytes, stats.received_bytes),
        ),
        Family(
            "udp_packets_total",
            "UDP packets",
            "direction",
            both(stats.sent_packets, stats.received_packets),
        ),
    ]
}

fn gauges<'a>(stats: &ServerStats, recent: &ServerStats) -> Vec<Family<'a, f64>> {
    let counts = [
        ("connections", "Connections in any state", stats.connections),
        ("playing", "Clients in Playing", stats.playing),
        ("dropped", "Players who may still resume", stats.dropped),
        ("worlds", "Open worlds", stats.worlds),
        ("hubs", "Open hubs", stats.hubs),
        ("hub_members", "Members of all hubs", stats.hub_members),
    ];
    let timings = [
        (
            "frame_seconds",
            "The time of a world's frame, since the last request or so",
            &recent.frame_time,
        ),
        (
            "replication_seconds",
            "The CPU time of a world's send, since the last request or so",
            &recent.replication_cpu,
        ),
        (
            "staleness_seconds",
            "The longest wait for news in a send, since the last request or so",
            &recent.staleness,
        ),
        (
            "hub_seconds",
            "The CPU time of a hub's flush, since the last request or so",
            &recent.hub_cpu,
        ),
    ];
    let quantiles = [("0.5", 0.5), ("0.99", 0.99), ("1", 1.0)];
    let depths = stats.mailboxes;
    let depths = [
        ("sentinel", depths.sentinel),
        ("world", depths.world),
        ("replicator", depths.replicator),
        ("hub", depths.hub),
    ];

    let counts = counts.map(|(name, help, count)| Family(name, help, "", vec![("", count as f64)]));
    let timings = timings.map(|(name, help, times)| {
        Family(
            name,
            help,
            "quantile",
            quantiles
                .map(|(label, share)| (label, times.quantile(share).as_secs_f64()))
                .into(),
        )
    });
    let depths = Family(
        "mailbox_depth",
        "The most letters that waited lately",
        "actor",
        depths.map(|(actor, depth)| (actor, depth as f64)).into(),
    );
    counts.into_iter().chain(timings).chain([depths]).collect()
}
