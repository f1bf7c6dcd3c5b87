//! The client's side of replication: the Replicator that decodes and acks, and the proxies that it
//! feeds.

mod approach;
mod baselines;
mod bend;
mod by_handle;
mod changes;
mod decoder;
mod live;
mod path;
mod proxies;
mod replicator;
mod track;

pub(crate) use proxies::Proxies;
pub(crate) use replicator::{ClientReplicator, weight};
pub(crate) use track::Moment;
