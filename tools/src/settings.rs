//! Settings: flags override `SHUNT_*` variables, which override the TOML file.

use std::fmt::{self, Display};
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use serde::{Deserialize, Deserializer};
use shunt_control::BaseUrl;

const DEFAULT_DATA: &str = "./shunt-data";

/// An error with exit status 2.
#[derive(Debug)]
pub struct WrongUsage(pub String);

impl Display for WrongUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongUsage {}

/// Where a command other than `serve` finds the data.
#[derive(clap::Args)]
pub struct Place {
    /// The data directory [default: SHUNT_DATA, the config's, or ./shunt-data]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,

    /// The server's TOML file, for its data directory
    #[arg(long, env = "SHUNT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Place {
    pub fn directory(&self) -> Result<PathBuf> {
        let data =
            self.data.clone().or(std::env::var_os("SHUNT_DATA").filter(|path| !path.is_empty()).map(PathBuf::from));
        Ok(Settings { data, ..Settings::default() }.over_file(self.config.as_deref())?.directory().to_owned())
    }
}

/// Each field is a flag of `serve`, a variable and a key of the file.
#[derive(Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The data directory [default: ./shunt-data]
    #[arg(long, env = "SHUNT_DATA", value_name = "DIR")]
    data: Option<PathBuf>,

    /// The redirect port [default: 127.0.0.1:8080]
    #[arg(long, env = "SHUNT_LISTEN", value_name = "ADDR")]
    #[serde(deserialize_with = "parsed")]
    pub listen: Option<Address>,

    /// The control port [default: 127.0.0.1:8081]
    #[arg(long, env = "SHUNT_CONTROL", value_name = "ADDR")]
    #[serde(deserialize_with = "parsed")]
    pub control: Option<Address>,

    /// Threads that serve redirects [default: one for each usable core]
    #[arg(long, env = "SHUNT_WORKERS", value_name = "N")]
    pub workers: Option<NonZero<u16>>,

    /// The driver; auto falls back to epoll where io_uring is refused [default: auto]
    #[arg(long, env = "SHUNT_IO")]
    pub io: Option<Io>,

    /// What short links start with [default: the redirect port's address]
    #[arg(long, env = "SHUNT_BASE_URL", value_name = "URL")]
    #[serde(deserialize_with = "parsed")]
    pub base_url: Option<BaseUrl>,

    /// A redirect list to import before serving; may be repeated
    #[arg(long, env = "SHUNT_IMPORT", value_name = "FILE")]
    pub import: Option<Vec<PathBuf>>,

    /// How long an expired or deleted link answers 410 before 404 [default: 604800]
    #[arg(long, env = "SHUNT_GONE_SECONDS", value_name = "N")]
    pub gone_seconds: Option<u64>,

    /// The time to send a request's head [default: 10]
    #[arg(long, env = "SHUNT_HEAD_TIMEOUT_SECONDS", value_name = "N")]
    pub head_timeout_seconds: Option<NonZero<u32>>,

    /// How long a connection may be idle [default: 75]
    #[arg(long, env = "SHUNT_IDLE_TIMEOUT_SECONDS", value_name = "N")]
    pub idle_timeout_seconds: Option<NonZero<u32>>,

    /// Connections on the redirect port [default: 65536 for each worker, within the limit on open files]
    #[arg(long, env = "SHUNT_MAX_CONNECTIONS", value_name = "N")]
    pub max_connections: Option<NonZero<usize>>,

    /// How long a busy worker lets requests gather, in microseconds; 0 turns that off [default: 100]
    #[arg(long, env = "SHUNT_BATCH_WAIT_US", value_name = "N")]
    pub batch_wait_us: Option<u16>,

    /// Whether io_uring keeps sockets in its own table, on kernels where that is safe [default: true]
    #[arg(long, env = "SHUNT_DIRECT_DESCRIPTORS", value_name = "BOOL")]
    pub direct_descriptors: Option<bool>,
}

impl Settings {
    /// Fills what is not set from the file.
    pub fn over_file(self, path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(self) };
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let file: Self = toml::from_str(&text)
            .map_err(|error| WrongUsage(format!("{}: {}", path.display(), error.to_string().trim_end())))?;
        Ok(Self {
            data: self.data.or(file.data),
            listen: self.listen.or(file.listen),
            control: self.control.or(file.control),
            workers: self.workers.or(file.workers),
            io: self.io.or(file.io),
            base_url: self.base_url.or(file.base_url),
            import: self.import.or(file.import),
            gone_seconds: self.gone_seconds.or(file.gone_seconds),
            head_timeout_seconds: self.head_timeout_seconds.or(file.head_timeout_seconds),
            idle_timeout_seconds: self.idle_timeout_seconds.or(file.idle_timeout_seconds),
            max_connections: self.max_connections.or(file.max_connections),
            batch_wait_us: self.batch_wait_us.or(file.batch_wait_us),
            direct_descriptors: self.direct_descriptors.or(file.direct_descriptors),
        })
    }

    pub fn directory(&self) -> &Path {
        self.data.as_deref().unwrap_or(Path::new(DEFAULT_DATA))
    }
}

#[derive(Clone, Copy, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Io {
    Auto,
    Uring,
    Epoll,
}

#[derive(Clone, Copy)]
pub struct Address(pub SocketAddr);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let first = text.to_socket_addrs().ok().and_then(|mut found| found.next());
        first.map(Self).ok_or_else(|| "must be a host and a port, such as `0.0.0.0:8080` or `[::]:8080`".into())
    }
}

fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(deserializer: D) -> Result<Option<T>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(serde::de::Error::custom)
}
