//! The command line of `worker` and `status`, and how all commands name the server.

use std::{
    env,
    net::{Ipv4Addr, SocketAddr},
    num::NonZeroUsize,
    path::PathBuf,
};

use clap::Args;
use vortica_cluster::Server;

use crate::{
    args::{AggregationKeyArgs, ConfigArgs, SecurityArg, chain::EvmArgs},
    devices::{Devices, PoolArgs},
};

pub const HEADING: &str = "NATS (secrets: NATS_USER and NATS_PASSWORD, or NATS_TOKEN)";

#[derive(Args)]
pub struct LoginArgs {
    /// A .creds file
    #[arg(long, value_name = "FILE", requires = "nats", help_heading = HEADING)]
    nats_creds: Option<PathBuf>,
    /// A file with an NKey's seed
    #[arg(long, value_name = "FILE", requires = "nats", help_heading = HEADING)]
    nats_nkey: Option<PathBuf>,
    /// Demand TLS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", requires = "nats", help_heading = HEADING)]
    nats_ca: Option<PathBuf>,
    /// Demand TLS, and show this certificate
    #[arg(long, value_name = "FILE", requires_all = ["nats", "nats_key"], help_heading = HEADING)]
    nats_cert: Option<PathBuf>,
    /// The private key of that certificate
    #[arg(long, value_name = "FILE", requires = "nats_cert", help_heading = HEADING)]
    nats_key: Option<PathBuf>,
}

impl LoginArgs {
    pub fn server(&self, urls: &str) -> Server {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        Server {
            urls: urls.to_owned(),
            user: variable("NATS_USER"),
            password: variable("NATS_PASSWORD"),
            token: variable("NATS_TOKEN"),
            credentials: self.nats_creds.clone(),
            nkey: self.nats_nkey.clone(),
            ca: self.nats_ca.clone(),
            identity: self.nats_cert.clone().zip(self.nats_key.clone()),
        }
    }
}

#[derive(Args)]
pub struct ServerArgs {
    /// The server, such as nats://127.0.0.1:4222
    #[arg(long, value_name = "URL", help_heading = HEADING)]
    nats: String,
    #[command(flatten)]
    login: LoginArgs,
}

impl ServerArgs {
    pub fn server(&self) -> Server {
        self.login.server(&self.nats)
    }
}

/// A supervisor gives each worker its own arguments, and then others for some.
#[derive(Args)]
#[command(args_override_self = true)]
pub struct WorkerArgs {
    /// auto, cuda, cuda:N, cpu or emulated; or all, or a list such as cuda:0,cuda:2, for one worker each
    #[arg(long, env = "VORTICA_DEVICE", default_value = "auto", value_parser = Devices::parse)]
    pub device: Devices,
    #[command(flatten)]
    pub card: crate::devices::CardArg,
    /// How many workers share the machine's cores. A supervisor sets it
    #[arg(long, hide = true, default_value = "1")]
    pub devices: NonZeroUsize,
    #[command(flatten)]
    pub pool: PoolArgs,
    #[command(flatten)]
    pub evm: EvmArgs,
    /// Serve Prometheus metrics; each further worker takes the next port [default: 127.0.0.1:9464]
    #[arg(long, value_name = "[ADDRESS:]PORT", num_args = 0..=1, default_missing_value = "9464", value_parser = address)]
    pub metrics: Option<SocketAddr>,
    /// Load the keys of this openvm.toml at once, and decline runs under others [default: serve any]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The stacked height of those keys [default: the config's, or 24]
    #[arg(long, value_name = "N")]
    log_stacked_height: Option<usize>,
    /// Load the keys of the config in this app.pk at once, and decline runs under others
    #[arg(long, value_name = "FILE")]
    app_pk: Option<PathBuf>,
    #[command(flatten)]
    security: SecurityArg,
    #[command(flatten)]
    pub keys: AggregationKeyArgs,
    #[command(flatten)]
    pub server: ServerArgs,
}

impl WorkerArgs {
    /// The one config to serve, if any argument speaks of keys.
    pub fn config(&self) -> Option<ConfigArgs> {
        let keys = &self.keys;
        let files = [
            &self.config,
            &self.app_pk,
            &keys.agg_prefix_pk,
            &keys.agg_pk,
            &keys.agg_vk,
        ];
        let named = files.iter().any(|file| file.is_some()) || self.log_stacked_height.is_some();
        named.then(|| ConfigArgs {
            config: self.config.clone(),
            log_stacked_height: self.log_stacked_height,
            security: self.security,
            app_pk: self.app_pk.clone(),
            app_vk: None,
        })
    }
}

/// `ADDRESS:PORT`, or a port on loopback.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.strip_prefix("localhost:").unwrap_or(text);
    let on_loopback = text
        .parse()
        .map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "expected a port, or such as 0.0.0.0:9464")
}
