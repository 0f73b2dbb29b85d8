//! `hookwell serve`

use std::io::{IsTerminal, stderr, stdout};
use std::time::Duration;

use anyhow::{Result, ensure};
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::app::{Config, Environment, LogFormat, Server, passed_socket};
use crate::store::data_dir::ADMIN_KEY;

const HEARTBEAT: Duration = Duration::from_secs(10);

/// Run the server
///
/// It needs no configuration: the database and the keys are made on first start. To supply the
/// keys yourself, set HOOKWELL_ADMIN_KEY (32 characters or more) and HOOKWELL_MASTER_KEY.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hookwell serve
  hookwell serve --allow-network 127.0.0.0/8    # to deliver to this machine
  hookwell serve --public-url https://hooks.example.com --trusted-proxy 127.0.0.1")]
pub struct Options {
    #[command(flatten)]
    config: Config,
}

pub fn run(Options { config }: Options) -> Result<()> {
    start_logging(config.log_format);
    let environment = Environment { socket: passed_socket()?, ..Environment::from_environment()? };
    let key_source = match environment.admin_key {
        Some(_) => "HOOKWELL_ADMIN_KEY".into(),
        None => config.data_dir.join(ADMIN_KEY).display().to_string(),
    };
    let scheme = config.scheme();
    let server = Server::start(config, environment)?;
    let signals = Signals::listen(&server)?;

    let version = env!("CARGO_PKG_VERSION");
    println!("Hookwell {version} is listening on {scheme}://{}", server.address());
    println!("The admin key is in {key_source}");
    // Output that is not a terminal ends up in a log, and the link is a secret.
    let link = stdout().is_terminal().then(|| server.sign_in_link());
    let warn = |error: &anyhow::Error| tracing::warn!(%error, "cannot make a sign-in link");
    match link.and_then(|link| link.inspect_err(warn).ok()) {
        Some(link) => println!("Sign in once, within the hour, at {link}"),
        None => println!("Sign in at {}/settings/integrations", server.public_url()),
    }
    notify(NotifyState::Ready);

    let outcome = signals.wait(&server);
    tracing::info!("stopping, once the attempts in flight have finished");
    notify(NotifyState::Stopping);
    server.hand_over();
    outcome
}

/// Does nothing outside systemd.
fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

fn start_logging(format: LogFormat) {
    let logs =
        tracing_subscriber::fmt().with_writer(stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

pub(super) struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn listen(server: &Server) -> Result<Self> {
        let _runtime = server.runtime.enter();
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    /// Feeds systemd's watchdog until told to stop.
    pub fn wait(mut self, server: &Server) -> Result<()> {
        let pause = sd_notify::watchdog_enabled().map_or(HEARTBEAT, |limit| limit / 3);
        loop {
            let told_to_stop = server.runtime.block_on(async {
                tokio::select! {
                    _ = self.terminate.recv() => true,
                    _ = self.interrupt.recv() => true,
                    () = tokio::time::sleep(pause) => false,
                }
            });
            if told_to_stop {
                return Ok(());
            }
            ensure!(server.heartbeat(), "the server stopped taking connections");
            notify(NotifyState::Watchdog);
        }
    }
}
