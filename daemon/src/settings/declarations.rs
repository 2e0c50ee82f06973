//! Every setting, each declared once as a field of [`Settings`].
//!
//! The field `base_url` gives the flag `--base-url`, the variable `SHUNT_BASE_URL` and the key `base_url` of the config
//! file. Its doc comment is its entry in `--help` and in the man page. A reload applies a changed key with no further
//! code, because it rebuilds everything from the new settings. The one exception is `data`, which needs a restart.
//!
//! To add a setting, add a field of type `Option` here and read it in `wiring/`. Name its default in the doc comment
//! and apply it where the field is read: a clap default would override the config file. A test fails until the manual's
//! configuration reference lists it.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::Deserialize;
use shunt_certificates::CertificateFiles;
use shunt_control::BaseUrl;
use shunt_primary::Policy;
use shunt_replicator::Address;
use shunt_service::sign_in::Grant;

use super::from_text::{each_parsed, one_or_many, parsed};
use super::sink::SinkSetting;
use super::values::{DnsServer, FailureMode, GroupName, IoDriver, ListenAddress, Network, NodeName, Origin, Peer};
use crate::logging::{LogFormat, LogLevel};

const DEFAULT_DATA: &str = "./shunt-data";
const DEFAULT_REDIRECT_PORT: u16 = 8080;
const DEFAULT_CONTROL_PORT: u16 = 8081;

/// The settings of a server. A field is `None` when no flag, variable or key sets it.
#[derive(Clone, Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The data directory [default: ./shunt-data]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,

    /// The redirect port; may be repeated [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    listen: Option<Vec<ListenAddress>>,

    /// A redirect port for HTTPS; may be repeated
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    listen_tls: Option<Vec<ListenAddress>>,

    /// A port at which a proxy in front of a site asks whether to redirect a visit; may be repeated
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    listen_check: Option<Vec<ListenAddress>>,

    /// The control port [default: 127.0.0.1:8081]
    #[arg(long, value_name = "ADDR")]
    #[serde(deserialize_with = "parsed")]
    control: Option<ListenAddress>,

    /// A control port for HTTPS, with the API and the dashboard
    #[arg(long, value_name = "ADDR")]
    #[serde(deserialize_with = "parsed")]
    control_tls: Option<ListenAddress>,

    /// A PEM file with a chain and its key, or CHAIN,KEY; read again when it changes; may be repeated
    #[arg(long, value_name = "FILE", value_delimiter = '\n')]
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) certificate: Option<Vec<CertificateFiles>>,

    /// Whether clients get tickets, with which they can resume a TLS session [default: true]
    #[arg(long, value_name = "BOOL")]
    pub(crate) tls_resumption: Option<bool>,

    /// Whether a returning visitor may send a request with the first TLS message; tickets then work on one node only [default: false]
    #[arg(long, value_name = "BOOL")]
    pub(crate) tls_early_data: Option<bool>,

    /// Whether the redirect ports speak HTTP/2, by ALPN and by prior knowledge [default: true]
    #[arg(long, value_name = "BOOL")]
    http2: Option<bool>,

    /// Whether the redirect ports take TCP Fast Open, where the kernel allows it [default: true]
    #[arg(long, value_name = "BOOL")]
    pub(crate) tcp_fast_open: Option<bool>,

    /// Get certificates for the added domains from this authority, and accept its terms: letsencrypt,
    /// letsencrypt-staging or a URL
    #[arg(long, value_name = "URL")]
    pub(crate) acme_directory: Option<String>,

    /// The contact address for the ACME account
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) acme_email: Option<String>,

    /// A directory with pages such as not-found.html and gone.html, in place of the built-in ones
    #[arg(long, value_name = "DIR")]
    pub(crate) pages: Option<PathBuf>,

    /// A file that gets a line of JSON for each answer of the redirect port; SIGHUP reopens it
    #[arg(long, value_name = "FILE")]
    pub(crate) access_log: Option<PathBuf>,

    /// The format of the log on standard error [default: text]
    #[arg(long, value_name = "FORMAT")]
    pub(crate) log_format: Option<LogFormat>,

    /// The lowest severity that is logged [default: info]
    #[arg(long, value_name = "LEVEL")]
    pub(crate) log_level: Option<LogLevel>,

    /// Threads that serve redirects [default: one for each usable core]
    #[arg(long, value_name = "N")]
    pub(crate) workers: Option<NonZero<u16>>,

    /// The I/O driver; auto falls back to epoll where io_uring is refused [default: auto]
    #[arg(long)]
    pub(crate) io: Option<IoDriver>,

    /// What short links start with [default: the redirect port's address]
    #[arg(long, value_name = "URL")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) base_url: Option<BaseUrl>,

    /// A redirect list to import before serving; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(crate) import: Option<Vec<PathBuf>>,

    /// How long an expired or deleted link answers 410 before 404 [default: 604800]
    #[arg(long, value_name = "N")]
    gone_seconds: Option<u64>,

    /// How long links' earlier states are kept, and so how long a change can be undone [default: 30]
    #[arg(long, value_name = "N")]
    pub(crate) history_days: Option<NonZero<u16>>,

    /// The most disk that those states take; past it the oldest go first [default: 1024]
    #[arg(long, value_name = "N")]
    pub(crate) history_mb: Option<NonZero<u32>>,

    /// The time to send a request's head [default: 10]
    #[arg(long, value_name = "N")]
    pub(crate) head_timeout_seconds: Option<NonZero<u32>>,

    /// How long a connection may be idle; behind a balancer, set it above the balancer's own [default: 75]
    #[arg(long, value_name = "N")]
    pub(crate) idle_timeout_seconds: Option<NonZero<u32>>,

    /// The limit on connections to the redirect port [default: 65536 for each worker, within the limit on open files]
    #[arg(long, value_name = "N")]
    pub(crate) max_connections: Option<NonZero<usize>>,

    /// How long a busy worker lets requests gather, in microseconds; 0 turns that off [default: 200]
    #[arg(long, value_name = "N")]
    pub(crate) batch_wait_us: Option<u16>,

    /// Whether a worker with time to spare runs before all other threads [default: true where that is allowed]
    #[arg(long, value_name = "BOOL")]
    pub(crate) realtime: Option<bool>,

    /// Whether a connection goes to the worker on whose core its packets arrive [default: false]
    #[arg(long, value_name = "BOOL")]
    pub(crate) steer_connections: Option<bool>,

    /// Whether io_uring keeps sockets in its own table, on kernels where that is safe [default: true]
    #[arg(long, value_name = "BOOL")]
    pub(crate) direct_descriptors: Option<bool>,

    /// A proxy in front of either port, whose X-Forwarded-For and PROXY header are trusted; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    #[serde(deserialize_with = "each_parsed")]
    trusted_proxy: Option<Vec<Network>>,

    /// An origin such as https://app.example, whose pages may call the API from a browser; may be repeated
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    #[serde(deserialize_with = "each_parsed")]
    cors_origin: Option<Vec<Origin>>,

    /// The issuer URL of an OpenID provider, through which people sign in to the dashboard
    #[arg(long, value_name = "URL")]
    pub(crate) oidc_issuer: Option<String>,

    /// shunt's client id at that provider; its secret is SHUNT_OIDC_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    pub(crate) oidc_client_id: Option<String>,

    /// A scope to ask the provider for besides openid; may be repeated [default: profile,email]
    #[arg(long, value_name = "SCOPE", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) oidc_scope: Option<Vec<String>>,

    /// Who may sign in, such as 'groups=ops admin' or 'groups=sales ACCOUNT write'; the first match wins; may be repeated
    #[arg(long, value_name = "GRANT", value_delimiter = '\n')]
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) oidc_grant: Option<Vec<Grant>>,

    /// How long a sign-in through the provider lasts [default: 43200]
    #[arg(long, value_name = "N")]
    pub(crate) sign_in_seconds: Option<NonZero<u32>>,

    /// Wrong keys a minute from one address, after which they get 429 [default: 60]
    #[arg(long, value_name = "N")]
    pub(crate) failed_keys_per_minute: Option<NonZero<u32>>,

    /// A file of hosts and addresses that no link may lead to, read again when it changes; may be repeated
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    pub(crate) block_list: Option<Vec<PathBuf>>,

    /// A scheme that targets may have besides http and https, such as mailto; may be repeated
    #[arg(long, value_name = "SCHEME", value_delimiter = ',')]
    pub(crate) allow_scheme: Option<Vec<String>>,

    /// Whether accounts may link to private addresses [default: false]
    #[arg(long, value_name = "BOOL")]
    pub(crate) allow_private_targets: Option<bool>,

    /// Whether accounts may link to addresses with a user name or password [default: false]
    #[arg(long, value_name = "BOOL")]
    pub(crate) allow_credentials: Option<bool>,

    /// A private network that accounts' webhooks may reach; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    #[serde(deserialize_with = "each_parsed")]
    pub(crate) webhook_network: Option<Vec<Network>>,

    /// A DNS server to ask for accounts' proofs of their domains; may be repeated [default: the system's]
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    #[serde(deserialize_with = "each_parsed")]
    pub(crate) dns_server: Option<Vec<DnsServer>>,

    /// A first segment that no account's alias may have; may be repeated
    #[arg(long, value_name = "WORD", value_delimiter = ',')]
    pub(crate) reserved_word: Option<Vec<String>>,

    /// A word that no minted code may hold; may be repeated
    #[arg(long, value_name = "WORD", value_delimiter = ',')]
    pub(crate) deny_word: Option<Vec<String>>,

    /// A reputation service that checks targets
    #[arg(long, value_name = "URL")]
    pub(crate) reputation_url: Option<String>,

    /// Where Safe Browsing is, if SHUNT_SAFE_BROWSING_KEY is set [default: at Google]
    #[arg(long, value_name = "URL")]
    pub(crate) safe_browsing_url: Option<String>,

    /// The requests a day that Google allows this node; the recheck is paced to stay within it [default: 10000]
    #[arg(long, value_name = "N")]
    pub(crate) safe_browsing_quota: Option<NonZero<u32>>,

    /// How long a request waits for the reputation services [default: 2000]
    #[arg(long, value_name = "N")]
    pub(crate) reputation_timeout_ms: Option<NonZero<u32>>,

    /// Whether a target that could not be checked is accepted (open) or refused (closed) [default: open]
    #[arg(long, value_name = "HOW")]
    pub(crate) reputation_fail: Option<FailureMode>,

    /// How often the reputation services check all links again [default: 86400]
    #[arg(long, value_name = "N")]
    pub(crate) recheck_seconds: Option<NonZero<u64>>,

    /// Whether clicks are counted [default: true]
    #[arg(long, value_name = "BOOL")]
    pub(crate) clicks: Option<bool>,

    /// A database of countries by address, in MaxMind's format, read again when it changes
    #[arg(long, value_name = "FILE")]
    pub(crate) geoip: Option<PathBuf>,

    /// The header in which a trusted proxy names the visitor's country for rules, such as CF-IPCountry
    #[arg(long, value_name = "NAME")]
    pub(crate) country_header: Option<String>,

    /// Patterns of the user agents that are bots, in place of the built-in list
    #[arg(long, value_name = "FILE")]
    pub(crate) bot_list: Option<PathBuf>,

    /// How many days stats are kept [default: 400]
    #[arg(long, value_name = "N")]
    pub(crate) click_days: Option<NonZero<u32>>,

    /// After how many days minutes roll up into quarters of an hour [default: 2]
    #[arg(long, value_name = "N")]
    pub(crate) click_minute_days: Option<u32>,

    /// The disk space for clicks that a sink has not yet taken [default: 1024]
    #[arg(long, value_name = "N")]
    pub(crate) click_spool_mb: Option<NonZero<u32>>,

    /// Where clicks also go, such as 'jsonl --directory DIR'; `--sink=--help` lists the kinds; may be repeated
    #[arg(long, value_name = "KIND FLAGS", value_delimiter = '\n')]
    #[serde(deserialize_with = "each_parsed")]
    pub(crate) sink: Option<Vec<SinkSetting>>,

    /// The size of the log that starts a checkpoint; four times as much is kept for nodes that are behind [default: 8192]
    #[arg(long, value_name = "N")]
    pub(crate) checkpoint_kb: Option<NonZero<u32>>,

    /// Be an edge that follows the node with this control port; may be repeated
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    #[serde(deserialize_with = "each_parsed")]
    pub(crate) follow: Option<Vec<Address>>,

    /// This node's name [default: its host and control port]
    #[arg(long, value_name = "NAME")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) node: Option<NodeName>,

    /// Be a voter. Give one for each of the first voters, this one too, with its control port
    #[arg(long, value_name = "NAME=URL", value_delimiter = ',')]
    #[serde(deserialize_with = "each_parsed")]
    pub(crate) peer: Option<Vec<Peer>>,

    /// The name of this node's group [default: first]
    #[arg(long, value_name = "NAME")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) group: Option<GroupName>,

    /// Join the cluster of the node with this control port, as a new group
    #[arg(long, value_name = "URL")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) join: Option<Address>,

    /// Where other groups reach this node, if it has no peers [default: its control port]
    #[arg(long, value_name = "URL")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) advertise: Option<Address>,

    /// A group that this edge holds in full, or `none`; it fetches other links on demand; may be repeated [default: all]
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) hold: Option<Vec<NodeName>>,

    /// The memory for links of the groups that this node does not hold [default: 256]
    #[arg(long, value_name = "N")]
    pub(crate) cache_mb: Option<NonZero<u32>>,

    /// How far a voter or an edge may be behind the primary before /_/ready fails [default: no limit]
    #[arg(long, value_name = "N")]
    pub(crate) max_lag_seconds: Option<NonZero<u32>>,

    /// How long every node must have run a new release before its formats are used, and the old one cannot be put back [default: 30]
    #[arg(long, value_name = "N")]
    pub(crate) feature_level_delay_seconds: Option<u32>,

    /// The authority that has signed other nodes' certificates, in PEM
    #[arg(long, value_name = "FILE")]
    pub cluster_ca: Option<PathBuf>,

    /// This node's certificate, in PEM. With it, other nodes must connect over TLS
    #[arg(long, value_name = "FILE")]
    pub(crate) cluster_cert: Option<PathBuf>,

    /// The private key of --cluster-cert [default: in the same file]
    #[arg(long, value_name = "FILE")]
    pub(crate) cluster_cert_key: Option<PathBuf>,
}

/// Settings that several parts of the wiring read, with their defaults applied.
impl Settings {
    pub fn directory(&self) -> &Path {
        self.data.as_deref().unwrap_or(Path::new(DEFAULT_DATA))
    }

    /// The addresses of the plain redirect ports. There is at least one.
    pub(crate) fn redirect_addresses(&self) -> Vec<SocketAddr> {
        let given: Vec<_> = self.listen.iter().flatten().map(|address| address.0).collect();
        if given.is_empty() { vec![(Ipv4Addr::LOCALHOST, DEFAULT_REDIRECT_PORT).into()] } else { given }
    }

    pub(crate) fn first_redirect_address(&self) -> SocketAddr {
        self.redirect_addresses()[0]
    }

    pub(crate) fn redirect_tls_addresses(&self) -> Vec<SocketAddr> {
        self.listen_tls.iter().flatten().map(|address| address.0).collect()
    }

    pub(crate) fn check_addresses(&self) -> Vec<SocketAddr> {
        self.listen_check.iter().flatten().map(|address| address.0).collect()
    }

    pub(crate) fn control_address(&self) -> SocketAddr {
        self.control.map_or((Ipv4Addr::LOCALHOST, DEFAULT_CONTROL_PORT).into(), |address| address.0)
    }

    pub(crate) fn control_tls_address(&self) -> Option<SocketAddr> {
        self.control_tls.map(|address| address.0)
    }

    pub(crate) fn has_tls_port(&self) -> bool {
        self.control_tls.is_some() || !self.redirect_tls_addresses().is_empty()
    }

    pub(crate) fn speaks_http2(&self) -> bool {
        self.http2.unwrap_or(true)
    }

    pub(crate) fn trusted_proxies(&self) -> Vec<IpNet> {
        self.trusted_proxy.iter().flatten().map(|network| network.0).collect()
    }

    pub(crate) fn cors_origins(&self) -> Vec<String> {
        self.cors_origin.iter().flatten().map(|origin| origin.0.clone()).collect()
    }

    pub(crate) fn gone_seconds(&self) -> u64 {
        self.gone_seconds.unwrap_or(Policy::default().gone_seconds)
    }
}
