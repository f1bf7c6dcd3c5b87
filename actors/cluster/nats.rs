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
use url::Url;

use super::{
    Backend, Cluster,
    store::{Bucket, Entry, Pending, Store},
};
use crate::actors::small_files::{NOT_UTF8, read_small};
use crate::error::{Error, Result};

/// The start of every bucket's and subject's name. It holds the version of what is stored and sent.
const PREFIX: &str = "greenroom_v1";
/// How long NATS may take to connect or to answer.
const TIMEOUT: Duration = Duration::from_secs(2);
/// How many keys of a bucket are read at once.
const CONCURRENT_READS: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Options {
    /// One URL, or several with commas between them. They may hold a password or a token.
    url: String,
    /// The `.creds` file to sign in with.
    credentials: Option<PathBuf>,
    /// The PEM file of the certificates to trust.
    root: Option<PathBuf>,
    /// What to show NATS, for mutual TLS.
    client_certificate: Option<ClientCertificate>,
}

/// The PEM files of a certificate and of its private key.
#[derive(Clone)]
struct ClientCertificate {
    cert: PathBuf,
    key: PathBuf,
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
            options.client_certificate = Some(ClientCertificate {
                cert: cert.as_ref().into(),
                key: key.as_ref().into(),
            });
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
        let mut options = ConnectOptions::new().connection_timeout(TIMEOUT);
        let mut servers = Vec::new();
        for text in self.url.split(',') {
            let mut url = parse_url(text)?;
            options = sign_in(options, &url);
            // The URL is shown if connecting fails. These calls fail only on one with no host.
            let _ = url.set_username("");
            let _ = url.set_password(None);
            servers.push(url.to_string());
        }
        if let Some(path) = &self.credentials {
            let text = String::from_utf8(read_file(path)?).map_err(|_| bad_file(path, NOT_UTF8))?;
            options = options
                .credentials(&text)
                .map_err(|cause| bad_file(path, format!("cannot read it: {cause}")))?;
        }
        let hint = self.check_pem_files()?;
        if let Some(root) = self.root {
            options = options.add_root_certificates(root).require_tls(true);
        }
        if let Some(ClientCertificate { cert, key }) = self.client_certificate {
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

    /// Reads the PEM files under a limit, as the NATS client reads them by itself with none.
    ///
    /// Returns a hint that names one that is not UTF-8, or else nothing. PEM may have comments of
    /// any encoding, so that is blamed only if connecting fails.
    fn check_pem_files(&self) -> Result<String> {
        let client_files = self
            .client_certificate
            .iter()
            .flat_map(|files| [&files.cert, &files.key]);
        let mut hint = String::new();
        for path in self.root.iter().chain(client_files) {
            if str::from_utf8(&read_file(path)?).is_err() {
                hint = format!("; {}", bad_file(path, NOT_UTF8));
            }
        }
        Ok(hint)
    }
}

fn parse_url(text: &str) -> Result<Url> {
    match Url::parse(text.trim()) {
        Ok(url) if ["nats", "tls"].contains(&url.scheme()) && url.has_host() => Ok(url),
        // The text is left out of the error, as it may hold a password.
        _ => Err(Error::Invalid(
            "a NATS URL is nats://host:port or tls://host:port".into(),
        )),
    }
}

/// Adds the `user:password@` or `token@` of a URL to the options, if it has one.
fn sign_in(options: ConnectOptions, url: &Url) -> ConnectOptions {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    match (url.username(), url.password()) {
        ("", _) => options,
        (user, Some(password)) => options.user_and_password(decode(user), decode(password)),
        (token, None) => options.token(decode(token)),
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
    let mut context = jetstream::new(client.clone());
    context.set_timeout(TIMEOUT);
    let mut buckets = Vec::new();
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

/// The stream under a bucket. `create_key_value` would make the same, but cannot read the answers
/// of NATS 2.9.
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
    /// The key-value stores, indexed by [`Bucket`].
    buckets: Vec<kv::Store>,
}

/// The subject on which a node receives world messages.
fn node_subject(node: &str) -> String {
    format!("{PREFIX}.node.{node}")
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
    fn get<'a>(&'a self, bucket: Bucket, key: &'a str) -> Pending<'a, Entry> {
        // This asks the bucket's leader. `kv::Store::entry` asks any replica, which may be behind.
        let store = &self.buckets[bucket as usize];
        in_time(async move {
            let subject = format!("{}{key}", store.prefix);
            match store.stream.get_last_raw_message_by_subject(&subject).await {
                Ok(message) => Ok(Entry {
                    value: message.payload,
                    revision: message.sequence,
                }),
                Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => {
                    Ok(Entry::default())
                }
                Err(error) => Err(failed(error)),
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
            let store = &self.buckets[bucket as usize];
            match store.update(key, value, revision).await {
                Ok(_) => Ok(true),
                Err(error) if error.kind() == kv::UpdateErrorKind::WrongLastRevision => Ok(false),
                Err(error) => Err(failed(error)),
            }
        })
    }

    fn values(&self, bucket: Bucket) -> Pending<'_, Vec<Bytes>> {
        // `kv::Store::keys` makes a consumer, which a NATS cluster may put on a server that has
        // died.
        let store = &self.buckets[bucket as usize];
        let subjects = async move {
            let subjects = store.stream.info_with_subjects(">").await.map_err(failed)?;
            subjects.map_err(failed).try_collect::<Vec<_>>().await
        };
        Box::pin(async move {
            let subjects = in_time(subjects).await?;
            let values = stream::iter(subjects).map(|(subject, _)| async move {
                let key = subject.strip_prefix(&store.prefix).unwrap_or(&subject);
                self.get(bucket, key).await.map(|entry| entry.value)
            });
            values.buffered(CONCURRENT_READS).try_collect().await
        })
    }

    fn repair(&self) -> Pending<'_, ()> {
        in_time(async {
            open_buckets(&self.client).await?;
            Ok(())
        })
    }

    fn send<'a>(&'a self, node: &'a str, message: Bytes) -> Pending<'a, ()> {
        in_time(async move {
            self.client
                .publish(node_subject(node), message)
                .await
                .map_err(failed)
        })
    }

    fn listen<'a>(&'a self, node: &'a str) -> Pending<'a, LocalBoxStream<'static, Bytes>> {
        in_time(async move {
            let messages = self
                .client
                .subscribe(node_subject(node))
                .await
                .map_err(failed)?;
            Ok(messages.map(|message| message.payload).boxed_local())
        })
    }
}
