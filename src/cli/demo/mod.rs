//! `hookwell demo`: the real server, with made-up events and receivers. Nothing leaves the machine.

mod application;
mod example;
mod receivers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use serde_json::json;

use self::application::Application;
use self::example::Example;
use self::receivers::Receivers;
use super::serve::Signals;
use crate::app::{Config, Environment, Server};
use crate::model::clock::Clock;
use crate::model::time::{HOUR, millis};

const HOURS_OF_HISTORY: u32 = 24;
const HOURS_OF_OUTAGE: u32 = 7;
/// Long enough for the first two retries to fall due.
const RETRY_WAITS: [Duration; 2] = [Duration::from_secs(23), Duration::from_mins(11)];
const TIME_BETWEEN_EVENTS: Duration = Duration::from_secs(4);

/// Try Hookwell on sample events
///
/// Runs the real server on a temporary directory, with four receivers on this machine: healthy,
/// flaky, slow and down. An example application shows the portal in a frame. Everything is removed when it stops.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hookwell demo")]
pub struct Options {
    /// The address and port to serve on; port 0 is any free one
    #[arg(long, default_value = "127.0.0.1:0", value_name = "ADDRESS")]
    listen: SocketAddr,
}

pub fn run(options: Options) -> Result<()> {
    let directory = tempfile::Builder::new().prefix("hookwell-demo-").tempdir()?;
    // The variables of a real server on this machine must not reach the demo.
    let flags = Config::command().mut_args(|flag| flag.env(None));
    let example = Example::bind()?;
    let given = flags.get_matches_from([
        "demo",
        "--allow-network",
        "127.0.0.0/8",
        "--embed-origin",
        &example.origin,
    ]);
    let defaults = Config::from_arg_matches(&given)?;
    let config = Config {
        listen: Some(options.listen),
        data_dir: directory.path().into(),
        is_demo: true,
        ..defaults
    };

    let clock = Clock::default();
    clock.jump_wall(-millis(HOURS_OF_HISTORY * HOUR));
    let server =
        Server::start(config, Environment { clock: clock.clone(), ..Environment::default() })?;
    let signals = Signals::listen(&server)?;
    let receivers = Receivers::start(&server.runtime)?;
    let application = Arc::new(Application::register(&server)?);
    println!("Making a day of history in {}", directory.path().display());
    make_history(&server, &clock, &receivers, &application)?;

    let (url, admin_key) = (server.public_url(), &server.admin_key);
    println!("Hookwell's demo is at {url}, with the admin key {admin_key}");
    println!("A customer's view, inside an example application, is at {}", example.origin);
    example.serve(&server.runtime, application.clone())?;
    println!("Sign in at {}", server.sign_in_link()?);
    println!("Press Ctrl-C to stop it and remove its data.");

    std::thread::scope(|scope| {
        let (_running, stopped) = channel::<()>();
        scope.spawn(move || {
            while stopped.recv_timeout(TIME_BETWEEN_EVENTS) == Err(RecvTimeoutError::Timeout) {
                application.publish(1).unwrap_or_else(|error| eprintln!("warning: {error:#}"));
            }
        });
        signals.wait(&server)
    })?;
    drop(server);
    Ok(directory.close()?)
}

/// The history is of real deliveries: the clock starts a day behind, and is wound on to now.
fn make_history(
    server: &Server,
    clock: &Clock,
    receivers: &Receivers,
    application: &Application,
) -> Result<()> {
    let subscribe = |fields| application.administer("/webhooks", &fields);
    subscribe(json!({
        "name": "Legacy archive", "description": "Down for hours: see its dead letters.",
        "targetUrl": receivers.url("down"), "eventTypes": ["document.completed", "document.voided"],
        "retrySchedule": [20, 600],
    }))?;
    subscribe(json!({
        "name": "CRM sync", "description": "Flaky: some attempts fail, and their retries get through.",
        "targetUrl": receivers.url("flaky"), "eventTypes": ["document.*", "user.*"],
    }))?;
    subscribe(json!({
        "name": "Billing", "description": "Healthy, with a filter.",
        "targetUrl": receivers.url("healthy"), "eventTypes": ["document.*"],
        "filterRules": {"field": "folder", "op": "neq", "value": "Drafts"},
    }))?;

    for hours_ago in (1..=HOURS_OF_HISTORY).rev() {
        if hours_ago == HOURS_OF_OUTAGE {
            receivers.begin_outage();
        }
        clock.advance(HOUR - RETRY_WAITS.iter().sum::<Duration>());
        let hours_from_peak = hours_ago.abs_diff(HOURS_OF_OUTAGE);
        application.publish(36 - hours_from_peak - fastrand::u32(..10))?;
        server.settle();
        for wait in RETRY_WAITS {
            clock.advance(wait);
            server.settle();
        }
    }

    // The slow receiver subscribes last, so that it does not delay making the history.
    subscribe(json!({
        "name": "Data warehouse", "description": "Slow, and in order for each document.",
        "targetUrl": receivers.url("slow"), "eventTypes": ["*"], "ordered": true,
    }))?;
    application.publish(3)
}
