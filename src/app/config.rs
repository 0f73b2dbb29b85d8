//! The server's flags. Each is also a variable.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Parser, ValueEnum, value_parser};
use ipnet::IpNet;
use url::Url;

use crate::model::delivery::payload::PayloadFormat;
use crate::model::delivery::signature::ExtraSignatures;
use crate::model::input::choose;
use crate::model::limits;
use crate::model::subscription::retry::RetrySchedule;

pub const DEFAULT_DATA_DIR: &str = "./hookwell-data";

#[derive(Clone, Parser)]
pub struct Config {
    /// The address and port to serve on [default: a socket that systemd passes, or 127.0.0.1:8470]
    #[arg(long, env = "HOOKWELL_LISTEN", value_name = "ADDRESS")]
    pub listen: Option<SocketAddr>,

    /// Holds the database and the keys; made on first start
    #[arg(long, env = "HOOKWELL_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIR")]
    pub data_dir: PathBuf,

    /// If another server uses the data directory, take over once it has stopped
    #[arg(long, env = "HOOKWELL_WAIT_FOR_LOCK", value_parser = BoolishValueParser::new())]
    pub wait_for_lock: bool,

    /// The URL that people use, for links, cookies and origin checks; may have a sub-path [default: from --listen]
    #[arg(long, env = "HOOKWELL_PUBLIC_URL", value_name = "URL", value_parser = public_url)]
    pub public_url: Option<Url>,

    /// Origins whose pages may frame the portal, such as https://app.example.com,https://*.example.com
    #[arg(long, env = "HOOKWELL_EMBED_ORIGIN", value_name = "ORIGINS", value_delimiter = ',', value_parser = origin)]
    pub embed_origin: Vec<String>,

    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, env = "HOOKWELL_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(long, env = "HOOKWELL_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Networks whose X-Forwarded-For is believed
    #[arg(long, env = "HOOKWELL_TRUSTED_PROXY", value_name = "NETWORKS", value_delimiter = ',', value_parser = network)]
    pub trusted_proxy: Vec<IpNet>,

    /// Private networks that may be targets, over http too, such as 127.0.0.0/8,10.1.0.0/16
    #[arg(long, env = "HOOKWELL_ALLOW_NETWORK", value_name = "NETWORKS", value_delimiter = ',', value_parser = network)]
    pub allow_network: Vec<IpNet>,

    /// Let new organisations reach those networks, for an install whose receivers are all internal
    #[arg(long, env = "HOOKWELL_DEFAULT_ALLOW_PRIVATE_TARGETS", value_parser = BoolishValueParser::new())]
    pub default_allow_private_targets: bool,

    /// Allow http to public targets
    #[arg(long, env = "HOOKWELL_ALLOW_HTTP", value_parser = BoolishValueParser::new())]
    pub allow_http: bool,

    /// PEM roots to trust for targets and the mail server, in addition to the system's; a target's self-signed certificate will do
    #[arg(long, env = "HOOKWELL_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,

    /// Send through this HTTP proxy; proxy variables in the environment are ignored
    #[arg(long, env = "HOOKWELL_PROXY", value_name = "URL", hide_env_values = true)]
    pub proxy: Option<String>,

    /// Networks that are reached directly, and not through --proxy
    #[arg(long, env = "HOOKWELL_NO_PROXY", value_name = "NETWORKS", value_delimiter = ',', value_parser = network)]
    pub no_proxy: Vec<IpNet>,

    /// The delays between attempts, for subscriptions with none of their own
    #[arg(long, env = "HOOKWELL_RETRY_SCHEDULE", value_name = "DELAYS")]
    #[arg(default_value = "20s,10m,5h")]
    pub retry_schedule: RetrySchedule,

    /// Attempts a minute, for new subscriptions [default: no limit]
    #[arg(long, env = "HOOKWELL_DEFAULT_RATE_LIMIT", value_name = "NUMBER")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(limits::RATE_PER_MINUTE)))]
    pub default_rate_limit: Option<u32>,

    /// The body of new subscriptions
    #[arg(long, env = "HOOKWELL_DEFAULT_PAYLOAD_FORMAT", default_value = "envelope", value_name = "FORMAT", value_parser = fixed_format())]
    pub default_payload_format: PayloadFormat,

    /// More signatures for new subscriptions: svix, stripe, github, shopify or ed25519, each with an optional :HEADER
    #[arg(long, env = "HOOKWELL_DEFAULT_EXTRA_SIGNATURES", value_name = "SCHEMES")]
    pub default_extra_signatures: Option<ExtraSignatures>,

    /// Disable a subscription after ten or more failed deliveries that span this long with no success
    #[arg(long, env = "HOOKWELL_DISABLE_AFTER", default_value = "5d", value_name = "DURATION", value_parser = duration)]
    pub disable_after: Duration,

    /// How long finished history is kept
    #[arg(long, env = "HOOKWELL_RETENTION", default_value = "30d", value_name = "DURATION", value_parser = duration)]
    pub retention: Duration,

    /// A disk budget, such as 2GiB: old history goes early, and then publishing is refused
    #[arg(long, env = "HOOKWELL_MAX_DATABASE_SIZE", value_name = "SIZE", value_parser = size)]
    pub max_database_size: Option<u64>,

    /// Keep verified backups here; they hold master.key unless the key is in HOOKWELL_MASTER_KEY
    #[arg(long, env = "HOOKWELL_BACKUP_DIR", value_name = "DIR")]
    pub backup_dir: Option<PathBuf>,

    /// The time between those backups
    #[arg(long, env = "HOOKWELL_BACKUP_EVERY", default_value = "1d", value_name = "DURATION", value_parser = duration)]
    #[arg(requires = "backup_dir")]
    pub backup_every: Duration,

    /// How many of them to keep
    #[arg(long, env = "HOOKWELL_BACKUP_KEEP", default_value = "7", value_name = "NUMBER", value_parser = count)]
    #[arg(requires = "backup_dir")]
    pub backup_keep: usize,

    /// Accept JWTs of this OpenID issuer, for API clients that are bound to it
    #[arg(long, env = "HOOKWELL_JWT_ISSUER", value_name = "URL", requires = "jwt_audience")]
    pub jwt_issuer: Option<String>,

    /// The audience that those JWTs must name
    #[arg(long, env = "HOOKWELL_JWT_AUDIENCE", value_name = "TEXT", requires = "jwt_issuer")]
    pub jwt_audience: Option<String>,

    /// The issuer's keys, in place of OpenID discovery
    #[arg(long, env = "HOOKWELL_JWKS_FILE", value_name = "FILE", requires = "jwt_issuer")]
    pub jwks_file: Option<PathBuf>,

    /// Mail alerts to organisations' contacts through this server: smtp://user:password@host:587 or smtps://…
    // Text, since clap would repeat a value that it cannot parse, password and all.
    #[arg(long, env = "HOOKWELL_SMTP_URL", value_name = "URL", hide_env_values = true)]
    #[arg(requires = "mail_from")]
    pub smtp_url: Option<String>,

    /// The sender of that mail: hooks@example.com or 'Acme <hooks@example.com>'
    #[arg(long, env = "HOOKWELL_MAIL_FROM", value_name = "ADDRESS", requires = "smtp_url")]
    pub mail_from: Option<String>,

    /// Accept and queue, but send and prune nothing: for looking at a restored copy
    #[arg(long, env = "HOOKWELL_HOLD_DELIVERIES", value_parser = BoolishValueParser::new())]
    pub hold_deliveries: bool,

    /// How log lines are written to standard error
    #[arg(long, env = "HOOKWELL_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,

    #[arg(skip)]
    pub is_demo: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

fn public_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|url| url.query().or(url.fragment()).is_none() && url.username().is_empty())
        .ok_or("write it as https://hooks.example.com or https://example.com/hooks")
}

/// A body that needs no template.
pub fn fixed_format() -> impl TypedValueParser<Value = PayloadFormat> {
    let formats = [PayloadFormat::Envelope, PayloadFormat::Compact, PayloadFormat::Data];
    PossibleValuesParser::new(formats.map(PayloadFormat::as_str))
        .try_map(|name| choose(&name, &PayloadFormat::NAMED))
}

/// It goes into a content security policy, whose syntax has no escapes.
fn origin(text: &str) -> Result<String, &'static str> {
    let is_plain = |host: &str| {
        let name = host
            .strip_prefix("*.")
            .filter(|parent| parent.trim_matches('.').contains('.'))
            .unwrap_or(host);
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
    };
    let url = public_url(text)
        .ok()
        .filter(|url| url.path() == "/" && url.host_str().is_some_and(is_plain));
    url.map(|url| url.origin().ascii_serialization())
        .ok_or("write it as https://app.example.com or https://*.example.com, with no path")
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "write it as 10.1.0.0/16 or 10.1.2.3")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = humantime::parse_duration(text)
        .ok()
        .filter(|span| (1..=limits::RETENTION_SECONDS).contains(&span.as_secs()));
    span.ok_or("write it as 30d, 12h, 15m or 90s, from a second to 100 years")
}

fn count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or("write it as a whole number, 1 or more")
}

fn size(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= ByteSize::mib(1));
    size.map(|size| size.as_u64()).ok_or("write it as 2GiB or 500MiB, and at least 1MiB")
}

impl Config {
    pub fn scheme(&self) -> &'static str {
        if self.tls_cert.is_some() { "https" } else { "http" }
    }
}
