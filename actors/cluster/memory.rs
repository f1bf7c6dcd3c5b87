//! The store of servers that share a process, or of one that is alone.

use std::{
    collections::BTreeMap,
    future::ready,
    sync::{Arc, Mutex, PoisonError},
};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, LocalBoxStream},
};
use tokio::{sync::mpsc, time::Instant};

use super::store::{Bucket, Pending, Store};

const INBOX: usize = 4_096;

#[derive(Default)]
struct State {
    /// The value, its revision and when it expires.
    keys: BTreeMap<(Bucket, String), (Bytes, u64, Instant)>,
    revision: u64,
    inboxes: BTreeMap<String, mpsc::Sender<Bytes>>,
}

#[derive(Clone, Default)]
pub(super) struct Memory(Arc<Mutex<State>>);

impl Memory {
    fn with<'a, T: 'a>(&self, work: impl FnOnce(&mut State) -> T) -> Pending<'a, T> {
        Box::pin(ready(Ok(work(
            &mut self.0.lock().unwrap_or_else(PoisonError::into_inner),
        ))))
    }
}

impl State {
    fn get(&self, bucket: Bucket, key: &str) -> (Bytes, u64) {
        let live = self
            .keys
            .get(&(bucket, key.into()))
            .filter(|(.., expires)| *expires > Instant::now());
        live.map(|(value, revision, _)| (value.clone(), *revision))
            .unwrap_or_default()
    }

    fn forget_expired(&mut self) {
        let now = Instant::now();
        self.keys.retain(|_, (.., expires)| *expires > now);
        self.inboxes.retain(|_, inbox| !inbox.is_closed());
    }
}

impl Store for Memory {
    fn get<'a>(&'a self, bucket: Bucket, key: &'a str) -> Pending<'a, (Bytes, u64)> {
        self.with(|state| state.get(bucket, key))
    }

    fn put<'a>(
        &'a self,
        bucket: Bucket,
        key: &'a str,
        value: Bytes,
        revision: u64,
    ) -> Pending<'a, bool> {
        self.with(|state| {
            // Each node writes its own record once in a heartbeat.
            if bucket == Bucket::Nodes {
                state.forget_expired();
            }
            let is_current = state.get(bucket, key).1 == revision;
            if is_current {
                state.revision += 1;
                state.keys.insert(
                    (bucket, key.into()),
                    (value, state.revision, Instant::now() + bucket.lifetime()),
                );
            }
            is_current
        })
    }

    fn values(&self, bucket: Bucket) -> Pending<'_, Vec<Bytes>> {
        self.with(|state| {
            state.forget_expired();
            state
                .keys
                .iter()
                .filter(|((held, _), _)| *held == bucket)
                .map(|(_, (value, ..))| value.clone())
                .collect()
        })
    }

    fn send<'a>(&'a self, node: &'a str, letter: Bytes) -> Pending<'a, ()> {
        self.with(|state| drop(state.inboxes.get(node).map(|inbox| inbox.try_send(letter))))
    }

    fn listen<'a>(&'a self, node: &'a str) -> Pending<'a, LocalBoxStream<'static, Bytes>> {
        let (inbox, mut letters) = mpsc::channel(INBOX);
        self.with(|state| {
            state.inboxes.insert(node.into(), inbox);
            stream::poll_fn(move |task| letters.poll_recv(task)).boxed_local()
        })
    }
}
