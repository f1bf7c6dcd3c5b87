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
        let Some(url) = self.cluster else {
            return Ok(None);
        };
        let mut cluster = Cluster::nats(&url);
        if let Some(file) = self.nats_creds {
            cluster = cluster.nats_credentials(file);
        }
        if let Some(file) = self.nats_ca {
            cluster = cluster.nats_root_certificate(file);
        }
        if let (Some(cert), Some(key)) = (self.nats_cert, self.nats_key) {
            cluster = cluster.nats_client_certificate(cert, key);
        }
        Ok(Some(cluster))
    }

    #[cfg(not(feature = "cluster"))]
    pub fn cluster(self) -> Result<Option<Cluster>, Failure> {
        if self.cluster.is_some() {
            return Err(Failure::Input(
                "this build has no NATS; build it with `--features cluster`".into(),
            ));
        }
        Ok(None)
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
