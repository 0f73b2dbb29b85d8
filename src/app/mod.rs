//! Puts the layers together into a running server, and takes it down in order.

mod config;
mod open_files;
mod socket;

use std::env::{self, VarError};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum_server::tls_rustls::RustlsConfig;
use tokio::runtime::Runtime;
use url::Url;

use crate::engine::egress::{Egress, EgressConfig, Lookup, SpareFiles};
use crate::engine::mail::{MailConfig, MailServer};
use crate::engine::upkeep::BackupSchedule;
use crate::engine::{self, Engine};
use crate::http::Site;
use crate::http::listener::{Connections, Listener};
use crate::model::access::token::TokenHash;
use crate::model::clock::Clock;
use crate::model::limits;
use crate::model::subscription::address::AddressPolicy;
use crate::model::time::HOUR;
use crate::service::access::jwt::{Issuer, IssuerConfig};
use crate::service::{self, Service};
use crate::store::backup_dir::BackupDir;
use crate::store::data_dir::DataDir;
use crate::store::{self, Store};
pub use config::{Config, DEFAULT_DATA_DIR, LogFormat, fixed_format};
use open_files::OpenFiles;
pub use socket::passed_socket;

/// What the server takes from outside its flags.
#[derive(Default)]
pub struct Environment {
    pub clock: Clock,
    /// In place of the system's resolver.
    pub lookup: Option<Lookup>,
    pub admin_key: Option<String>,
    pub master_key: Option<String>,
    /// In place of one that the server binds.
    pub socket: Option<TcpListener>,
}

impl Environment {
    /// The keys are not flags, since any user can read a command line.
    pub fn from_environment() -> Result<Self> {
        Ok(Self {
            admin_key: key_variable("HOOKWELL_ADMIN_KEY")?,
            master_key: key_variable("HOOKWELL_MASTER_KEY")?,
            ..Self::default()
        })
    }
}

/// An empty variable counts as unset. Invalid UTF-8 is an error, since ignoring it would select another key.
pub fn key_variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(key) => Ok(Some(key).filter(|key| !key.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{name} must be UTF-8 text"),
    }
}

pub struct Server {
    address: SocketAddr,
    site: Site,
    pub admin_key: String,
    engine: Engine,
    pub service: Service,
    listener: Option<Listener>,
    pub runtime: Runtime,
}

impl Server {
    pub fn start(config: Config, environment: Environment) -> Result<Self> {
        let Environment { clock, lookup, admin_key, master_key, socket: passed } = environment;
        if let Some((passed, wanted)) = passed.as_ref().zip(config.listen) {
            socket::check_address(passed, wanted)?;
        }
        let open_files = OpenFiles::claim();
        let runtime = Runtime::new()?;
        let tls = runtime.block_on(tls(&config))?;
        let (egress, issuer) =
            (egress(&config, lookup, open_files.spare, clock.clone())?, issuer(&config)?);

        let options = store::Options {
            master_key: master_key.as_deref(),
            max_database_bytes: config.max_database_size,
            // Pruning costs more for rows that the written index does not have yet.
            index_within: HOUR.min(config.retention / 2),
        };
        if config.wait_for_lock {
            DataDir::wait_until_free(&config.data_dir, || {
                check_successor(&config, admin_key.as_deref(), master_key.as_deref())
            })?;
        }
        let store = Store::open(&config.data_dir, &options, &clock)?;
        let prepare = || -> Result<_> {
            let admin_key = store.dir.admin_key_or_new(admin_key.as_deref())?;
            check_admin_key(&admin_key)?;
            let listener = runtime.block_on(async { socket::open(passed, config.listen) })?;
            let address = listener.local_addr()?;
            let site = site(&config, address)?;
            Ok((admin_key, listener, address, mail_server(&config, &site)?, site))
        };
        let (admin_key, listener, address, mail_server, site) =
            prepare().inspect_err(|_| store.close())?;
        let backups = backups(&config, &store, master_key).inspect_err(|_| store.close())?;

        let options = engine::Options {
            backups,
            disable_after: config.disable_after,
            retention: config.retention,
            retry_schedule: config.retry_schedule.clone(),
            hold_deliveries: config.hold_deliveries,
            mail_server,
            sending_threads: open_files.attempts,
        };
        let engine = Engine::start(options, store, egress, clock)?;
        let max_connections = open_files.callers;
        let options = service::Options {
            connections: max_connections,
            admin_key: TokenHash::of(&admin_key),
            issuer,
            can_embed: !config.embed_origin.is_empty(),
            needs_backups: !config.is_demo && !config.hold_deliveries,
            public_url: site.public_url(),
            retry_schedule: config.retry_schedule,
            default_payload_format: config.default_payload_format,
            default_rate_limit: config.default_rate_limit,
            default_extra_signatures: config.default_extra_signatures.clone().unwrap_or_default(),
            default_allow_private_targets: config.default_allow_private_targets,
        };
        let service = Service::new(engine.parts(), options);
        let connections = Connections::new(service.clone(), site.clone(), tls);
        let listener = Some(
            runtime.block_on(async { Listener::start(listener, connections, max_connections) }),
        );
        Ok(Self { address, site, admin_key, engine, service, listener, runtime })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn public_url(&self) -> String {
        self.site.public_url()
    }

    /// A one-time link that signs in with the admin key.
    pub fn sign_in_link(&self) -> Result<String> {
        Ok(self.service.create_sign_in_link(&self.service.identify(&self.admin_key, None)?)?.url)
    }

    /// Waits for the writer and the scheduler, so that a watchdog notices if either is stuck.
    pub fn heartbeat(&self) -> bool {
        self.engine.heartbeat();
        self.listener.as_ref().is_some_and(Listener::is_accepting)
    }

    /// Waits until nothing that is due remains. Tests call it after moving the clock.
    pub fn settle(&self) {
        self.engine.settle();
    }

    /// Stops, after giving callers time to leave their kept-alive connections. Dropping the server stops it without that.
    pub fn hand_over(mut self) {
        self.shut_down(limits::TIME_TO_LEAVE_AT_A_STOP);
    }

    /// All that can take long comes first, while callers are still served.
    fn shut_down(&mut self, patience: Duration) {
        let Some(listener) = self.listener.take() else { return };
        self.engine.wind_down();
        self.runtime.block_on(listener.close(patience, || self.engine.end_waits()));
        self.engine.stop();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shut_down(Duration::ZERO);
    }
}

/// A fault that showed only once the running server had stopped would leave none.
fn check_successor(
    config: &Config,
    admin_key: Option<&str>,
    master_key: Option<&str>,
) -> Result<()> {
    admin_key.map_or(Ok(()), check_admin_key)?;
    store::check::refuse_unfit(&config.data_dir, master_key)?;
    // The port is not known yet, and does not matter here.
    mail_server(config, &site(config, (Ipv4Addr::LOCALHOST, 0).into())?)?;
    let Some(path) = &config.backup_dir else { return Ok(()) };
    BackupDir::prepare(path, &config.data_dir).with_context(|| unfit_for_backups(path))
}

fn check_admin_key(key: &str) -> Result<()> {
    ensure!(
        key.trim().len() >= 32,
        "the admin key (HOOKWELL_ADMIN_KEY or admin.key) must be 32 characters or more"
    );
    Ok(())
}

async fn tls(config: &Config) -> Result<Option<RustlsConfig>> {
    let (Some(cert), Some(key)) = (&config.tls_cert, &config.tls_key) else { return Ok(None) };
    RustlsConfig::from_pem_file(cert, key).await.map(Some).context(
        "cannot use --tls-cert and --tls-key: they must be a PEM certificate chain and its key",
    )
}

fn egress(
    config: &Config,
    lookup: Option<Lookup>,
    spare_files: SpareFiles,
    clock: Clock,
) -> Result<Egress> {
    let Config { allow_network, allow_http, ca_file, proxy, no_proxy, .. } = config.clone();
    let policy = AddressPolicy { allowed_networks: allow_network, allow_http };
    Egress::new(EgressConfig { policy, ca_file, proxy, no_proxy, lookup, spare_files, clock })
}

fn issuer(config: &Config) -> Result<Option<Issuer>> {
    let Config { jwt_issuer, jwt_audience, jwks_file, ca_file, .. } = config.clone();
    let Some((issuer, audience)) = jwt_issuer.zip(jwt_audience) else { return Ok(None) };
    Issuer::new(IssuerConfig { issuer, audience, jwks_file, ca_file }).map(Some)
}

fn mail_server(config: &Config, site: &Site) -> Result<Option<MailServer>> {
    let Config { smtp_url, mail_from, ca_file, .. } = config.clone();
    let Some((smtp_url, from)) = smtp_url.zip(mail_from) else { return Ok(None) };
    MailServer::new(MailConfig { smtp_url, from, ca_file, public_url: site.public_url() }).map(Some)
}

fn backups(
    config: &Config,
    store: &Store,
    master_key: Option<String>,
) -> Result<Option<Arc<BackupSchedule>>> {
    let Some(path) = &config.backup_dir else { return Ok(None) };
    let dir = BackupDir::open(path, store, master_key).with_context(|| unfit_for_backups(path))?;
    Ok(Some(BackupSchedule::new(dir, config.backup_every, config.backup_keep)))
}

fn unfit_for_backups(path: &Path) -> String {
    format!("cannot use {} as --backup-dir", path.display())
}

fn site(config: &Config, mut address: SocketAddr) -> Result<Site> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let own = Url::parse(&format!("{}://{address}", config.scheme()))?;
    Ok(Site::new(
        config.public_url.as_ref().unwrap_or(&own),
        config.trusted_proxy.clone(),
        config.embed_origin.clone(),
    ))
}
