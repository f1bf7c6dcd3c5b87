//! What the Directory asks of a store: expiring keys, conditional writes, and mail between nodes.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{future::LocalBoxFuture, stream::LocalBoxStream};
use prost::Message;

use crate::cluster::{LEASE, TICKET_LIFE};
use crate::error::Result;
use crate::mail::NodeRecord;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bucket {
    Nodes,
    Leases,
    Tickets,
}

impl Bucket {
    /// How long a key lasts after it was last written.
    pub fn lifetime(self) -> Duration {
        if self == Self::Tickets {
            TICKET_LIFE
        } else {
            LEASE
        }
    }
}

pub(super) type Pending<'a, T> = LocalBoxFuture<'a, Result<T>>;

pub(super) trait Store {
    /// A key's value and revision. An absent key has the revision 0 and no bytes.
    fn get<'a>(&'a self, bucket: Bucket, key: &'a str) -> Pending<'a, (Bytes, u64)>;
    /// Writes if the key still has that revision, and says whether it did.
    fn put<'a>(
        &'a self,
        bucket: Bucket,
        key: &'a str,
        value: Bytes,
        revision: u64,
    ) -> Pending<'a, bool>;
    fn values(&self, bucket: Bucket) -> Pending<'_, Vec<Bytes>>;
    /// After a failure: makes again what the store may have lost in a restart.
    fn repair(&self) -> Pending<'_, ()> {
        Box::pin(std::future::ready(Ok(())))
    }
    /// In order, and at most once.
    fn send<'a>(&'a self, node: &'a str, letter: Bytes) -> Pending<'a, ()>;
    fn listen<'a>(&'a self, node: &'a str) -> Pending<'a, LocalBoxStream<'static, Bytes>>;
}

impl dyn Store {
    /// What an empty or unreadable value holds is nothing.
    pub async fn read<T: Message + Default>(
        &self,
        bucket: Bucket,
        key: &str,
    ) -> Result<(Option<T>, u64)> {
        let (value, revision) = self.get(bucket, key).await?;
        Ok((
            (!value.is_empty()).then(|| T::decode(value).ok()).flatten(),
            revision,
        ))
    }

    pub async fn nodes(&self) -> Result<Vec<NodeRecord>> {
        let values = self
            .values(Bucket::Nodes)
            .await?
            .into_iter()
            .filter(|value| !value.is_empty());
        Ok(values
            .filter_map(|value| NodeRecord::decode(value).ok())
            .collect())
    }
}
