//! Drives the real server over HTTP on loopback, with its default durability, and prints a table.
//!
//! `cargo bench` runs the scenarios that size a machine; `cargo bench -- NAME…` runs others, and `cargo bench -- list` names them.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `HOOKWELL_BENCH_SCALE` | Multiplies the numbers of events, organisations and clients; default 1 |
//! | `HOOKWELL_BENCH_DIR` | Where the databases go: name a folder on the disk to be measured; default `target/tmp` |
//! | `HOOKWELL_BENCH_BINARY` | The server to measure, in place of this checkout's |
//! | `HOOKWELL_BENCH_GREED` | The kinds that `greedy` runs, such as `alerts,all`; default every one |
//! | `HOOKWELL_BENCH_SOAK_SECONDS` | The length of `soak`; default 1,200 |
//! | `HOOKWELL_BENCH_SOAK_SAMPLE_SECONDS` | The length of each of its samples; default 60 |
//! | `HOOKWELL_BENCH_STORED_EVENTS` | The history of `stored`; default 5,000,000 |
//! | `HOOKWELL_BENCH_ROUNDS` | How often `stored` is compared with an empty database; default 3 |
//! | `HOOKWELL_BENCH_READS_DELIVERIES` | In one subscription, for `reads`; default 10,000,000. A fifth as many are then left waiting |
//! | `HOOKWELL_BENCH_READS_ORGANISATIONS` | For its second database; default 10,000 |

#[path = "../support/mod.rs"]
mod support;

mod abuse;
mod backlog;
mod credentials;
mod data;
mod disk;
mod down;
mod files;
mod flow;
mod greedy;
mod isolation;
mod lost;
mod publisher;
mod pull;
mod reads;
mod replicated;
mod report;
mod restart;
mod search;
mod server;
mod shape;
mod sink;
mod soak;
mod stored;
mod svix;
mod throughput;
mod wire;

use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::backlog::Databases;

struct Scenario {
    name: &'static str,
    about: &'static str,
    run: fn(&mut Databases),
}

const fn scenario(name: &'static str, about: &'static str, run: fn(&mut Databases)) -> Scenario {
    Scenario { name, about, run }
}

/// In the order they run, which lets a filled database serve several.
const SCENARIOS: &[Scenario] = &[
    scenario(
        "sizing",
        "the default: common shapes of traffic, each of which can also be named",
        |_| throughput::sizing(|_| true),
    ),
    scenario("disk", "bytes kept and written for each event", |_| disk::run()),
    scenario("filter", "a filter and a projection", |_| throughput::filter_and_projection()),
    scenario("signatures", "extra signatures, beside the usual ones alone", |_| {
        throughput::signatures()
    }),
    scenario("match", "one match among 10,000 subscriptions", |_| throughput::one_match()),
    scenario("client", "a client's key in place of the admin key", |_| throughput::client_key()),
    scenario("auth", "OAuth, and a client certificate", |_| credentials::run()),
    scenario("ordered", "order over 1,000 keys, and beside a blocked key", |_| {
        throughput::ordered()
    }),
    scenario("pull", "one consumer of a pull subscription, beside push", |_| pull::run()),
    scenario("mixed", "sizes, tenants, fan-out, TLS and delays together", |_| throughput::mixed()),
    scenario("hung", "latency beside 2,000 receivers that never answer", |_| isolation::hung()),
    scenario("stall", "latency while 50 busy receivers all begin to hang", |_| isolation::stall()),
    scenario("down", "latency beside 10,000 receivers that are down", |_| down::run()),
    scenario("greedy", "an ordinary organisation beside one that overdoes everything", |_| {
        greedy::run()
    }),
    scenario("files", "5,000 healthy receivers under a hard limit of 1,024 open files", |_| {
        files::run()
    }),
    scenario("drain", "latency while another organisation drains a million", backlog::drain),
    scenario(
        "reads",
        "lists, metrics and pages, on ten million deliveries and on 10,000 organisations",
        |_| reads::run(),
    ),
    scenario("search", "finding an event among a million, and among 10,000 organisations", |_| {
        search::run()
    }),
    scenario("svix", "Svix's API: publishing, and its lists on a million messages", |_| {
        svix::run()
    }),
    scenario(
        "recover",
        "memory and others' latency while a million events are recovered",
        backlog::recover,
    ),
    scenario("lost", "counting a million dead letters for the Recover page", |_| lost::count()),
    scenario("jobs", "a recovery's speed beside thousands of another organisation's", |_| {
        lost::beside_greedy()
    }),
    scenario(
        "waiting",
        "memory, start-up and idle CPU with five million deliveries waiting",
        backlog::waiting,
    ),
    scenario(
        "delayed",
        "memory with a million delayed events, and others' latency as they all fall due",
        |_| backlog::delayed(),
    ),
    scenario("stored", "`real` with five million events stored, beside an empty database", |_| {
        stored::run()
    }),
    scenario("replicated", "`steady` and `real` beside Litestream, also while S3 is down", |_| {
        replicated::run()
    }),
    scenario("restart", "the longest publish over twenty restarts on a passed socket", |_| {
        restart::run()
    }),
    scenario("abuse", "slow clients, the largest batches and oversized input", |_| abuse::run()),
    scenario("soak", "`real` for twenty minutes", |_| soak::run()),
];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --benches` runs this too, without the flag and against a debug build.
    let mut names: Vec<&str> = arguments
        .iter()
        .map(String::as_str)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    if names.is_empty() && arguments.iter().any(|argument| argument == "--bench") {
        names.push("sizing");
    }
    let is_sizing = |name: &str| throughput::SIZING.iter().any(|(known, ..)| *known == name);
    let unknown = names
        .iter()
        .find(|name| !is_sizing(name) && SCENARIOS.iter().all(|scenario| scenario.name != **name));
    if names.is_empty() || unknown.is_some() {
        SCENARIOS.iter().for_each(|Scenario { name, about, .. }| println!("{name:10}{about}"));
        throughput::SIZING.iter().for_each(|(name, about, _)| println!("{name:10}{about}"));
        let Some(name) = unknown.filter(|name| **name != "list") else { return ExitCode::SUCCESS };
        eprintln!("There is no scenario named {name}.");
        return ExitCode::FAILURE;
    }

    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    report::heading();
    throughput::sizing(|name| names.contains(&name));
    let mut databases = Databases::default();
    for scenario in SCENARIOS.iter().filter(|scenario| names.contains(&scenario.name)) {
        (scenario.run)(&mut databases);
    }
    report::verdict()
}
