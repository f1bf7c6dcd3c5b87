//! The store on NATS: three key-value buckets of JetStream, and a subject for each node.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    time::Duration,
};

use async_nats::{
    ConnectOptions,
    jetstream::{self, kv, stream::LastRawMessageErrorKind},
};
use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, LocalBoxStream},
};
use percent_encoding::percent_decode_str;

use super::{
    Backend, Cluster,
    store::{Bucket, Pending, Store},
};
use crate::actors::small_files::{NOT_UTF8, read_small};
use crate::error::{Error, Result};

/// Holds the version of what is stored and sent.
const PREFIX: &str = "greenroom_v1";
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub(super) struct Options {
    url: String,
    credentials: Option<PathBuf>,
    root: Option<PathBuf>,
    client_certificate: Option<(PathBuf, PathBuf)>,
}

impl Cluster {
    /// The directory on NATS with JetStream. Separate several URLs of one NATS cluster by commas.
    ///
    /// A URL is `nats://host:4222`, or `tls://` for TLS, and may have `user:password@` or `token@`.
    pub fn nats(url: &str) -> Self {
        Self {
            backend: Backend::Nats(Options {
                url: url.into(),
                ..Options::default()
            }),
            advertised: None,
        }
    }

    /// Signs in to NATS with a `.creds` file.
    pub fn nats_credentials(self, file: impl AsRef<Path>) -> Self {
        self.with(|options| options.credentials = Some(file.as_ref().into()))
    }

    /// Requires TLS, and trusts the certificates in this PEM file for it.
    pub fn nats_root_certificate(self, file: impl AsRef<Path>) -> Self {
        self.with(|options| options.root = Some(file.as_ref().into()))
    }

    /// Shows NATS this PEM certificate, for mutual TLS.
    pub fn nats_client_certificate(self, cert: impl AsRef<Path>, key: impl AsRef<Path>) -> Self {
        self.with(|options| {
            options.client_certificate = Some((cert.as_ref().into(), key.as_ref().into()))
        })
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        if let Backend::Nats(options) = &mut self.backend {
            change(options);
        }
        self
    }
}

fn failed(cause: impl Display) -> Error {
    Error::Runtime(format!("NATS failed: {cause}"))
}

impl Options {
    pub async fn connect(self) -> Result<Nats> {
        let (mut options, mut servers) = (
            ConnectOptions::new().connection_timeout(TIMEOUT),
            Vec::new(),
        );
        for text in self.url.split(',') {
            // The text is left out of errors, as it may hold a password.
            let mut url = url::Url::parse(text.trim())
                .ok()
                .filter(|url| ["nats", "tls"].contains(&url.scheme()) && url.has_host());
            let url = url.as_mut().ok_or_else(|| {
                Error::Invalid("a NATS URL is nats://host:port or tls://host:port".into())
            })?;
            let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            options = match (url.username(), url.password()) {
                ("", _) => options,
                (user, Some(password)) => options.user_and_password(decode(user), decode(password)),
                (token, None) => options.token(decode(token)),
            };
            let _ = (url.set_username(""), url.set_password(None));
            servers.push(url.to_string());
        }
        if let Some(path) = self.credentials {
            let text =
                String::from_utf8(read_file(&path)?).map_err(|_| bad_file(&path, NOT_UTF8))?;
            options = options
                .credentials(&text)
                .map_err(|cause| bad_file(&path, format!("cannot read it: {cause}")))?;
        }
        // The NATS client reads these by itself, with no limit. PEM may have comments of any encoding, so that is
        // blamed only if connecting fails.
        let mut hint = String::new();
        for path in self.root.iter().chain(
            self.client_certificate
                .iter()
                .flat_map(|(cert, key)| [cert, key]),
        ) {
            if str::from_utf8(&read_file(path)?).is_err() {
                hint = format!("; {}", bad_file(path, NOT_UTF8));
            }
        }
        if let Some(root) = self.root {
            options = options.add_root_certificates(root).require_tls(true);
        }
        if let Some((cert, key)) = self.client_certificate {
            options = options.add_client_certificate(cert, key).require_tls(true);
        }

        let client = options.connect(&servers).await.map_err(|cause| {
            Error::Runtime(format!(
                "cannot reach NATS at {}: {cause}{hint}",
                servers.join(",")
            ))
        })?;
        Ok(Nats {
            buckets: open_buckets(&client).await?,
            client,
        })
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    read_small(path).map_err(|problem| bad_file(path, problem))
}

fn bad_file(path: &Path, problem: impl ToString) -> Error {
    Error::File {
        path: path.display().to_string(),
        line: None,
        message: problem.to_string(),
    }
}

async fn open_buckets(client: &async_nats::Client) -> Result<Vec<kv::Store>> {
    let (mut context, mut buckets) = (jetstream::new(client.clone()), Vec::new());
    context.set_timeout(TIMEOUT);
    for (bucket, name) in [
        (Bucket::Nodes, "nodes"),
        (Bucket::Leases, "leases"),
        (Bucket::Tickets, "tickets"),
    ] {
        let name = format!("{PREFIX}_{name}");
        // One that is there already may have been made by hand, with replicas.
        let opened = context
            .get_or_create_stream(bucket_stream(&name, bucket.lifetime()))
            .await;
        opened.map_err(|cause| failed(format!("{cause}; is JetStream on (nats-server -js)?")))?;
        buckets.push(context.get_key_value(name).await.map_err(failed)?);
    }
    Ok(buckets)
}

/// The stream under a bucket. `create_key_value` would make the same, but cannot read the answers of NATS 2.9.
fn bucket_stream(bucket: &str, max_age: Duration) -> jetstream::stream::Config {
    jetstream::stream::Config {
        name: format!("KV_{bucket}"),
        subjects: vec![format!("$KV.{bucket}.>")],
        max_messages_per_subject: 1,
        max_age,
        discard: jetstream::stream::DiscardPolicy::New,
        allow_direct: true,
        allow_rollup: true,
        deny_delete: true,
        ..Default::default()
    }
}

pub(super) struct Nats {
    client: async_nats::Client,
    /// By [`Bucket`].
    buckets: Vec<kv::Store>,
}

/// Fails what NATS does not finish, as it does not while it reconnects.
fn in_time<'a, T>(work: impl Future<Output = Result<T>> + 'a) -> Pending<'a, T> {
    Box::pin(async {
        tokio::time::timeout(TIMEOUT, work)
            .await
            .map_err(|_| failed("it does not answer"))?
    })
}

impl Store for Nats {
    fn get<'a>(&'a self, bucket: Bucket, key: &'a str) -> Pending<'a, (Bytes, u64)> {
        // This asks the bucket's leader. `kv::Store::entry` asks any replica, which may be behind.
        let store = &self.buckets[bucket as usize];
        in_time(async move {
            match store
                .stream
                .get_last_raw_message_by_subject(&format!("{}{key}", store.prefix))
                .await
            {
                Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => {
                    Ok(Default::default())
                }
                result => result
                    .map(|message| (message.payload, message.sequence))
                    .map_err(failed),
            }
        })
    }

    fn put<'a>(
        &'a self,
        bucket: Bucket,
        key: &'a str,
        value: Bytes,
        revision: u64,
    ) -> Pending<'a, bool> {
        in_time(async move {
            match self.buckets[bucket as usize]
                .update(key, value, revision)
                .await
            {
                Err(error) if error.kind() == kv::UpdateErrorKind::WrongLastRevision => Ok(false),
                result => result.map(|_| true).map_err(failed),
            }
        })
    }

    fn values(&self, bucket: Bucket) -> Pending<'_, Vec<Bytes>> {
        // `kv::Store::keys` makes a consumer, which a NATS cluster may put on a server that has died.
        let store = &self.buckets[bucket as usize];
        let subjects = async move {
            let subjects = store.stream.info_with_subjects(">").await.map_err(failed)?;
            subjects.map_err(failed).try_collect::<Vec<_>>().await
        };
        Box::pin(async move {
            let values = stream::iter(in_time(subjects).await?).map(|(subject, _)| async move {
                let key = subject.strip_prefix(&store.prefix).unwrap_or(&subject);
                self.get(bucket, key).await.map(|(value, _)| value)
            });
            values.buffered(64).try_collect().await
        })
    }

    fn repair(&self) -> Pending<'_, ()> {
        in_time(async { open_buckets(&self.client).await.map(drop) })
    }

    fn send<'a>(&'a self, node: &'a str, letter: Bytes) -> Pending<'a, ()> {
        in_time(async move {
            self.client
                .publish(format!("{PREFIX}.node.{node}"), letter)
                .await
                .map_err(failed)
        })
    }

    fn listen<'a>(&'a self, node: &'a str) -> Pending<'a, LocalBoxStream<'static, Bytes>> {
        in_time(async move {
            let letters = self
                .client
                .subscribe(format!("{PREFIX}.node.{node}"))
                .await
                .map_err(failed)?;
            Ok(letters.map(|message| message.payload).boxed_local())
        })
    }
}
