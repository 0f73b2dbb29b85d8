//! `hookwell publish`: one event from arguments, or many from a file or standard input.

mod batches;
mod draft;
mod reader;
mod upload;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::value::RawValue;
use ureq::http::{HeaderValue, StatusCode};

use self::batches::Batches;
use self::draft::{Draft, Keys, quoted};
use self::reader::{Position, Reader};
use self::upload::{Upload, without_position};
use super::client::{ClientOptions, Failure, json};
use crate::model::access::token;
use crate::model::event::trace::{TRACEPARENT, TRACESTATE};

/// Publish one event, or a file of them
///
/// A file is JSON Lines or a JSON array of events such as {"type": "order.paid", "data": {"id": 7}}.
/// They are published in order, up to the first bad one. Mend it and run the same command again:
/// what was published before is not sent twice.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  hookwell publish --type order.paid --data '{"id": 7}'
  hookwell publish events.jsonl
  ./export-orders | hookwell publish --organisation acme --idempotency-key orders-march"#)]
pub struct Options {
    /// JSON Lines or a JSON array [default: standard input]
    #[arg(conflicts_with_all = ["event_type", "data", "ordering_key", "schema_version", "channels", "tags", "deliver_at"])]
    file: Option<PathBuf>,
    /// Publish one event of this type
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// That event's data, a JSON object [default: {}]
    #[arg(long, value_name = "JSON", requires = "event_type", value_parser = json_text)]
    data: Option<Box<RawValue>>,
    /// That event's ordering key
    #[arg(long, value_name = "KEY", requires = "event_type")]
    ordering_key: Option<String>,
    /// That event's schema version
    #[arg(long, value_name = "VERSION", requires = "event_type")]
    schema_version: Option<String>,
    /// That event's channels, with commas between
    #[arg(long, value_name = "NAMES", requires = "event_type", value_delimiter = ',')]
    channels: Vec<String>,
    /// That event's tags, with commas between
    #[arg(long, value_name = "NAMES", requires = "event_type", value_delimiter = ',')]
    tags: Vec<String>,
    /// When to deliver that event, such as 2026-08-26T11:04:22Z
    #[arg(long, value_name = "TIME", requires = "event_type")]
    deliver_at: Option<String>,
    /// For a file: name each event that the server refuses, and publish the rest
    #[arg(long, conflicts_with = "event_type")]
    keep_going: bool,
    /// The W3C trace that the events belong to
    #[arg(long, env = "TRACEPARENT", value_name = "VALUE")]
    traceparent: Option<HeaderValue>,
    /// That trace's state
    #[arg(long, env = "TRACESTATE", value_name = "VALUE")]
    tracestate: Option<HeaderValue>,
    /// One event's idempotency key; for a file, the name from which its events' keys are made
    /// [default: random for one event; for a file, a hash of its first event]
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    idempotency_key: Option<String>,
    /// How long to keep trying while the server is busy or restarting
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    retry_for: Duration,
    #[command(flatten)]
    client: ClientOptions,
}

fn json_text(text: &str) -> serde_json::Result<Box<RawValue>> {
    serde_json::from_str(text)
}

pub fn run(options: Options) -> Result<()> {
    let mut client = options.client.client()?;
    for (name, value) in [(&TRACEPARENT, &options.traceparent), (&TRACESTATE, &options.tracestate)]
    {
        if let Some(value) = value {
            client.add_header(name, value.clone());
        }
    }
    let upload = Upload::new(client, options.retry_for);
    match &options.event_type {
        Some(event_type) => publish_one(event_type, &options, upload),
        None => publish_many(options, upload),
    }
}

fn publish_one(event_type: &str, options: &Options, mut upload: Upload) -> Result<()> {
    let key = options.idempotency_key.clone().unwrap_or_else(|| token::generate(""));
    let list = |names: &[String]| {
        let names = Vec::from_iter(names.iter().map(|name| name.trim()));
        (!names.is_empty()).then(|| serde_json::value::to_raw_value(&names)).transpose()
    };
    let body = Draft {
        event_type: Some(&quoted(event_type)),
        data: Some(options.data.as_deref().unwrap_or(&json_text("{}")?)),
        idempotency_key: Some(&quoted(&key)),
        ordering_key: options.ordering_key.as_deref().map(quoted).as_deref(),
        schema_version: options.schema_version.as_deref().map(quoted).as_deref(),
        channels: list(&options.channels)?.as_deref(),
        tags: list(&options.tags)?.as_deref(),
        deliver_at: options.deliver_at.as_deref().map(quoted).as_deref(),
        organisation_id: None,
    }
    .to_json();
    let reply = upload.post("/api/v1/events", &body)?;
    if reply.status() == StatusCode::OK {
        eprintln!("This event was published before, and was not sent again.");
    }
    println!("{}", json::<&RawValue>(&reply)?);
    Ok(())
}

fn publish_many(options: Options, mut upload: Upload) -> Result<()> {
    let (source, size) = open(options.file)?;
    upload.progress = progress_bar(size)?;
    upload.keeps_going = options.keep_going;
    let mut batches = Batches::start(Reader::new(source, Keys::new(options.idempotency_key)));
    let outcome = match batches.try_for_each(|batch| upload.send(&Vec::from_iter(&batch))) {
        Ok(()) => batches.finish().map_err(|bad| bad_event(bad.position, &bad.problem)),
        Err((position, failure)) => Err(explain(position, failure)),
    };
    upload.progress.finish_and_clear();
    println!("Published {}.", events(upload.published));
    if upload.repeats > 0 {
        println!("Skipped {} published before.", events(upload.repeats));
        if outcome.is_ok() {
            eprintln!(
                "If they are meant as new events, name this input with a new --idempotency-key."
            );
        }
    }
    if outcome.is_ok() && upload.refused > 0 {
        bail!("the server refused {}", events(upload.refused));
    }
    outcome
}

/// The input, with its size if it has one.
fn open(path: Option<PathBuf>) -> Result<(Box<dyn Read + Send>, Option<u64>)> {
    match path {
        None if io::stdin().is_terminal() => {
            bail!("give a file of events, pipe them in, or pass --type for one event")
        }
        Some(path) if path.as_os_str() != "-" => {
            let file =
                File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
            let metadata = file.metadata()?;
            Ok((Box::new(file), metadata.is_file().then_some(metadata.len())))
        }
        _ => Ok((Box::new(io::stdin()), None)),
    }
}

/// It draws only on a terminal.
fn progress_bar(size: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match size {
        Some(size) => (ProgressBar::new(size), "{wide_bar} {percent}%  {msg}  {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {msg}  {elapsed}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}

fn events(count: u64) -> String {
    format!("{count} event{}", if count == 1 { "" } else { "s" })
}

fn bad_event(position: Position, problem: &str) -> anyhow::Error {
    anyhow!(
        "{position}: {problem}\nNothing from there on was published. \
         Mend it and run the same command again: nothing is sent twice."
    )
}

fn explain(position: Position, Failure { status, message, .. }: Failure) -> anyhow::Error {
    let problem = without_position(&message);
    match status {
        Some(400 | 404 | 413) if message.contains("events[0]") => bad_event(position, &problem),
        Some(409) => anyhow!(
            "{position}: {problem}\nNothing from there on was published. Unless the event has a key of its own, \
             an earlier input had the same first event or --idempotency-key, and differed here. \
             To carry on with that one, undo the change. To publish all of this one as new events, \
             name it with a new --idempotency-key."
        ),
        _ => anyhow!(
            "{problem}\nEvents from {position} on are not confirmed. \
             It is safe to run the command again: nothing is sent twice."
        ),
    }
}
