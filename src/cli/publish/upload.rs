//! Sends one batch at a time, so sequence numbers follow the input, and no event is
//! published before all those above it.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::reader::{Entry, Position};
use crate::cli::client::{Client, Failure, Reply, number_header, printable};
use crate::model::error::Error;

/// For each event at fault, by its index in the batch, what is wrong with its fields.
type Faults = BTreeMap<usize, BTreeMap<String, String>>;

pub struct Upload {
    client: Client,
    retry_for: Duration,
    pub progress: ProgressBar,
    /// Until the server has answered once, silence more likely means a wrong address than an outage.
    reached: bool,
    pub published: u64,
    pub repeats: u64,
    /// Whether it passes over an event that the server refuses.
    pub keeps_going: bool,
    pub refused: u64,
}

impl Upload {
    pub fn new(client: Client, retry_for: Duration) -> Self {
        let progress = ProgressBar::hidden();
        Self {
            client,
            retry_for,
            progress,
            reached: false,
            published: 0,
            repeats: 0,
            keeps_going: false,
            refused: 0,
        }
    }

    /// Publishes the entries up to the first that fails.
    pub fn send(&mut self, entries: &[&Entry]) -> Result<(), (Position, Failure)> {
        let outcome = self.post("/api/v1/events/batch", &batch_body(entries));
        if let Err(failure) = &outcome
            && self.keeps_going
            && let Some(faults) = faults_by_event(failure, entries.len())
        {
            return self.send_all_but(entries, faults);
        }
        match outcome {
            Ok(reply) => {
                let repeats = number_header(&reply, "idempotency-replayed-count").unwrap_or(0);
                self.repeats += repeats;
                self.published += (entries.len() as u64).saturating_sub(repeats);
                self.progress.set_position(entries.last().map_or(0, |entry| entry.offset));
                self.progress.set_message(format!("{} events", self.published + self.repeats));
                Ok(())
            }
            // A batch is all or nothing. Halving finds the event at fault, or a size that the server accepts.
            Err(failure @ Failure { status: Some(400 | 404 | 409 | 413 | 429), .. })
                if entries.len() > 1 && failure.pause(0).is_none() =>
            {
                let (first, second) = entries.split_at(entries.len() / 2);
                self.send(first).and_then(|()| self.send(second))
            }
            Err(failure) => Err((entries[0].position, failure)),
        }
    }

    fn send_all_but(
        &mut self,
        entries: &[&Entry],
        mut faults: Faults,
    ) -> Result<(), (Position, Failure)> {
        let mut rest = Vec::new();
        for (index, &entry) in entries.iter().enumerate() {
            let Some(fields) = faults.remove(&index) else {
                rest.push(entry);
                continue;
            };
            let problem = printable(&Error::invalid_fields(fields).message);
            self.progress.suspend(|| eprintln!("{}: {problem}", entry.position));
            self.refused += 1;
        }
        if rest.is_empty() { Ok(()) } else { self.send(&rest) }
    }

    /// Every event has an idempotency key, so trying again is safe.
    pub fn post(&mut self, path: &str, body: &[u8]) -> Result<Reply, Failure> {
        let (started, mut tries) = (Instant::now(), 0);
        loop {
            let result = self.client.post(path, body);
            self.reached |= !matches!(result, Err(Failure { status: None, .. }));
            let Err(failure) = result else { return result };
            let worth_waiting =
                |pause: &Duration| self.reached && started.elapsed() + *pause <= self.retry_for;
            let Some(pause) = failure.pause(tries).filter(worth_waiting) else {
                return Err(failure);
            };
            if tries == 0 {
                let limit = humantime::format_duration(self.retry_for);
                self.progress.suspend(|| eprintln!("Trying again for up to {limit}: {failure}"));
            }
            thread::sleep(pause);
            tries += 1;
        }
    }
}

/// None unless the refusal blames some of the events, and nothing else.
fn faults_by_event(failure: &Failure, events: usize) -> Option<Faults> {
    let mut faults = Faults::new();
    for (path, problem) in &failure.details {
        let (index, field) = path.strip_prefix("events[")?.split_once(']')?;
        let index = index.parse().ok().filter(|index| *index < events)?;
        let field = field.strip_prefix('.').unwrap_or("the event");
        faults.entry(index).or_default().insert(field.into(), problem.clone());
    }
    (matches!(failure.status, Some(400 | 404 | 409 | 413)) && !faults.is_empty()).then_some(faults)
}

/// A refused batch is halved until one event is left, so the server calls it `events[0]`.
pub fn without_position(message: &str) -> String {
    message.replace("events[0].", "").replace("events[0]: ", "")
}

fn batch_body(entries: &[&Entry]) -> Vec<u8> {
    let events: Vec<&[u8]> = entries.iter().map(|entry| entry.json.as_slice()).collect();
    [br#"{"events":["#.as_slice(), &events.join(&b','), b"]}"].concat()
}
