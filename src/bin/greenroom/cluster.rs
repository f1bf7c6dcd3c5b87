//! `greenroom nodes`, and the options by which a command reaches a cluster.

use std::path::PathBuf;

use greenroom::Cluster;

use crate::{Failure, console::Console};

#[derive(clap::Args)]
pub struct ClusterOptions {
    /// NATS with JetStream: nats://[user:password@]host:4222, or tls://…
    #[arg(
        long,
        value_name = "URL",
        env = "GREENROOM_CLUSTER",
        hide_env_values = true
    )]
    cluster: Option<String>,
    /// A NATS .creds file
    #[arg(long, value_name = "FILE", requires = "cluster")]
    nats_creds: Option<PathBuf>,
    /// Require TLS to NATS, under the root certificates in this PEM file
    #[arg(long, value_name = "FILE", requires = "cluster")]
    nats_ca: Option<PathBuf>,
    /// A PEM certificate to show to NATS
    #[arg(long, value_name = "FILE", requires_all = ["cluster", "nats_key"])]
    nats_cert: Option<PathBuf>,
    /// The PEM private key of `--nats-cert`
    #[arg(long, value_name = "FILE", requires = "nats_cert")]
    nats_key: Option<PathBuf>,
}

impl ClusterOptions {
    #[cfg(feature = "cluster")]
    pub fn cluster(self) -> Result<Option<Cluster>, Failure> {
        Ok(self.cluster.map(|url| {
            let cluster = self
                .nats_creds
                .iter()
                .fold(Cluster::nats(&url), Cluster::nats_credentials);
            let cluster = self
                .nats_ca
                .iter()
                .fold(cluster, Cluster::nats_root_certificate);
            self.nats_cert
                .iter()
                .zip(&self.nats_key)
                .fold(cluster, |cluster, (cert, key)| {
                    cluster.nats_client_certificate(cert, key)
                })
        }))
    }

    #[cfg(not(feature = "cluster"))]
    pub fn cluster(self) -> Result<Option<Cluster>, Failure> {
        self.cluster.map_or(Ok(None), |_| {
            Err(Failure::Input(
                "this build has no NATS; build it with `--features cluster`".into(),
            ))
        })
    }

    pub fn list_nodes(self, console: &Console) -> Result<(), Failure> {
        let cluster = self.cluster()?.ok_or(Failure::Input(
            "say which cluster, with --cluster URL".into(),
        ))?;
        for node in cluster.nodes()? {
            console.report(&[
                ("address", node.address.into()),
                ("fingerprint", node.fingerprint.into()),
                ("load", node.load.into()),
                ("draining", node.is_draining.into()),
                ("worlds", node.worlds.into()),
                ("hubs", node.hubs.into()),
            ]);
        }
        Ok(())
    }
}
