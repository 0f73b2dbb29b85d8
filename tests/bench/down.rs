//! A healthy receiver's latency while 10,000 others go down at once, each with a backlog, and when they are down.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::flow::Flow;
use crate::isolation::latency_at_rest;
use crate::report::note;
use crate::server::{serve, usage};
use crate::shape::{STEADY, Shape, scaled};
use crate::sink::{Reaction, Sink};
use crate::support::json;

const ORGANISATIONS: u64 = 100;
const BACKLOG: usize = 30;
/// This long after its last event was tried, the probes of one receiver are a minute apart. Later they are five.
const SETTLING: Duration = Duration::from_secs(75);
/// Long enough to hold a round of probes.
const A_MINUTE: Shape = Shape { events: 30_000, ..STEADY };

pub fn run() {
    let (server, requests) = (serve(&[]), Arc::<AtomicU64>::default());
    let counting = requests.clone();
    let sink = Sink::start(move |_| {
        counting.fetch_add(1, Relaxed);
        Reaction::Refuse
    });
    let owners: Vec<_> =
        (0..ORGANISATIONS).map(|number| server.organisation(&format!("down-{number}"))).collect();
    let (each, url) = (scaled(10_000).div_ceil(ORGANISATIONS), sink.origin(false));
    thread::scope(|scope| {
        for some in owners.chunks(25) {
            let url = &url;
            scope.spawn(move || {
                some.iter().for_each(|owner| {
                    (0..each).for_each(|_| drop(owner.subscription(url, json!({}))))
                })
            });
        }
    });
    let baseline = latency_at_rest(&server);
    let (meanwhile, healthy) = (Flow::new(&server, A_MINUTE), Flow::new(&server, A_MINUTE));

    owners.iter().for_each(|owner| drop(owner.pings(BACKLOG)));
    meanwhile.run(&server).print_latency_beside("while 10,000 go down", baseline);
    // An answer of 500 may be about the event alone, so each is tried once.
    while requests.load(Relaxed) < ORGANISATIONS * each * BACKLOG as u64 {
        thread::sleep(Duration::from_secs(1));
    }
    thread::sleep(SETTLING);
    let (before, cpu, started) = (requests.load(Relaxed), usage(&server).cpu, Instant::now());
    healthy.run(&server).print_latency_beside("beside 10,000 down", baseline);
    let (probes, cpu, took) =
        (requests.load(Relaxed) - before, usage(&server).cpu - cpu, started.elapsed());
    let (waiting, dead) = (server.deliveries_waiting(), server.gauge("hookwell_dead_letters"));
    note(
        dead == 0.0 && waiting >= ORGANISATIONS * each * BACKLOG as u64,
        &format!(
            "{probes} probes and {cpu:.1?} of processor time in {took:.0?}; {waiting} deliveries wait, and {dead} are dead"
        ),
    );
}
