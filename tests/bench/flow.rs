//! One shape of traffic through a server: its own organisations, publisher and receiver. Each event carries its number and the
//! time it was sent, so every arrival is timed and counted exactly once.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use crate::data::{self, now_us};
use crate::publisher::{self, Turn};
use crate::report::Figures;
use crate::server::usage;
use crate::shape::{Shape, scaled};
use crate::sink::{Reaction, Sink};
use crate::support::{Caller, Process, Value, json};
use crate::wire::{Message, head_of_post};

/// With no arrival for this long, the rest are missing. It outlasts the first retry.
const SILENCE: Duration = Duration::from_secs(30);
static FLOWS: AtomicU64 = AtomicU64::new(0);

pub struct Flow {
    shape: Shape,
    pub organisations: Vec<String>,
    /// Their paths, organisation by organisation.
    pub subscriptions: Vec<String>,
    key: String,
    pub tally: Arc<Tally>,
    sink: Sink,
}

#[derive(Default)]
pub struct Tally {
    pub expected: AtomicU64,
    pub arrived: AtomicU64,
    pub is_hanging: AtomicBool,
    pub is_stopped: AtomicBool,
    refusals: AtomicU64,
    started_us: AtomicU64,
    arrivals: Mutex<Arrivals>,
}

#[derive(Default)]
struct Arrivals {
    seen: Vec<bool>,
    latencies_us: Vec<u32>,
    doubled: u64,
    last_us: u64,
}

fn number_after(body: &[u8], label: &[u8]) -> Option<u64> {
    let digits =
        body[memchr::memmem::find(&body[..body.len().min(512)], label)? + label.len()..].iter();
    Some(
        digits
            .take_while(|byte| byte.is_ascii_digit())
            .fold(0, |number, digit| number * 10 + u64::from(digit - b'0')),
    )
}

impl Tally {
    /// The path is `/PLACE/MILLISECONDS`: the subscription's place in the fan-out, and how long to take.
    fn receive(&self, request: &Message, shape: &Shape) -> Reaction {
        if self.is_hanging.load(Relaxed) {
            return Reaction::Hang;
        }
        if number_after(request.body, b"\"number\":").is_none() {
            return Reaction::Refuse;
        }
        if shape.failures > 0
            && request.header("x-attempt-number") != Some(&shape.failures.to_string())
        {
            return Reaction::Refuse;
        }
        let (place, answer_ms) = request.subject()[1..].split_once('/').unwrap();
        self.count(request.body, place.parse().unwrap(), shape);
        match shape.failures {
            0 => Reaction::Accept { after: Duration::from_millis(answer_ms.parse().unwrap()) },
            _ => Reaction::Refuse,
        }
    }

    /// An event has arrived for the subscription at this place in the fan-out.
    pub fn count(&self, body: &[u8], place: u64, shape: &Shape) {
        let number = number_after(body, b"\"number\":").unwrap();
        let sent_us = number_after(body, b"\"sent\":").unwrap();
        let index = (number * shape.fan_out + place) as usize;
        let (arrivals, now_us) = (&mut *self.arrivals.lock(), now_us());
        if arrivals.seen.len() <= index {
            arrivals.seen.resize(index + 4096, false);
        }
        if std::mem::replace(&mut arrivals.seen[index], true) {
            arrivals.doubled += 1;
        } else {
            arrivals.latencies_us.push((now_us - sent_us).try_into().unwrap_or(u32::MAX));
            arrivals.last_us = now_us;
            self.arrived.fetch_add(1, Relaxed);
        }
    }

    pub fn outstanding(&self) -> u64 {
        self.expected.load(Relaxed).saturating_sub(self.arrived.load(Relaxed))
    }

    /// Throughput is measured from now.
    pub fn start_clock(&self) {
        self.started_us.store(now_us(), Relaxed);
    }
}

/// Several at a time, so that the calls share their syncs.
fn in_parallel(count: u64, make: impl Fn(u64) + Sync) {
    let next = AtomicU64::new(0);
    let work = || {
        std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|index| *index < count)
            .for_each(&make)
    };
    thread::scope(|scope| (0..count.min(3)).for_each(|_| drop(scope.spawn(work))));
}

impl Flow {
    pub fn new(server: &Process, shape: Shape) -> Self {
        let flow = FLOWS.fetch_add(1, Relaxed);
        let organisations: Vec<String> = (0..scaled(shape.organisations).min(shape.organisations))
            .map(|index| format!("flow{flow}-{index}"))
            .collect();
        in_parallel(organisations.len() as u64, |index| {
            server.organisation(&organisations[index as usize]);
        });
        Self::within(server, shape, organisations)
    }

    pub fn within(server: &Process, shape: Shape, organisations: Vec<String>) -> Self {
        let tally = Arc::<Tally>::default();
        let counting = tally.clone();
        let sink = Sink::start(move |request| counting.receive(request, &shape));
        let each = shape.fan_out + scaled(shape.bystanders);
        let subscriptions = Mutex::new(vec![String::new(); organisations.len() * each as usize]);
        in_parallel(organisations.len() as u64 * each, |index| {
            let place = index % each;
            let mut settings: Value = serde_json::from_str(shape.settings).unwrap();
            let pattern =
                if place < shape.fan_out { data::TYPE.into() } else { format!("other{place}.*") };
            settings["eventTypes"] = json!([pattern]);
            let owner = server.within(&organisations[(index / each) as usize]);
            let path = owner.subscription(&target(&sink, &shape, index, place), settings);
            subscriptions.lock()[index as usize] = path;
        });
        let key = if shape.client_key {
            let owner = server.within(&organisations[0]);
            let keys = owner.register(&["events:publish"]) + "/keys";
            owner.post(&keys, "").created()["key"].as_str().unwrap().into()
        } else {
            server.key.clone()
        };
        Self { shape, organisations, subscriptions: subscriptions.into_inner(), key, tally, sink }
    }

    /// Changes the traffic and the targets. The organisations, the subscriptions and what the sink refuses stay.
    pub fn reshape(&mut self, server: &Process, shape: Shape) {
        let each = (self.subscriptions.len() / self.organisations.len()) as u64;
        in_parallel(self.subscriptions.len() as u64, |index| {
            let change = json!({"targetUrl": target(&self.sink, &shape, index, index % each)});
            let owner = server.within(&self.organisations[(index / each) as usize]);
            owner.patch(&self.subscriptions[index as usize], change).ok();
        });
        self.shape = shape;
    }

    /// Forgets a finished run, so that another can be counted.
    pub fn begin_again(&self) {
        let Tally { expected, arrived, refusals, arrivals, .. } = &*self.tally;
        [expected, arrived, refusals].iter().for_each(|count| count.store(0, Relaxed));
        *arrivals.lock() = Arrivals::default();
    }

    /// In the first organisation.
    pub fn api(&self, server: &Process) -> Caller {
        server.within(&self.organisations[0])
    }

    /// Of the first subscription.
    pub fn set_status(&self, server: &Process, status: &str) {
        self.api(server).patch(&self.subscriptions[0], json!({"status": status})).ok();
    }

    pub fn run(&self, server: &Process) -> Figures {
        self.publish(server);
        self.finish(server)
    }

    /// Publishes for as long as the work takes.
    pub fn publish_during<T>(&self, server: &Process, work: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            scope.spawn(|| self.publish(server));
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            self.tally.is_stopped.store(true, Relaxed);
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    pub fn publish(&self, server: &Process) {
        self.publish_as(server, self.shape);
    }

    pub fn publish_as(&self, server: &Process, shape: Shape) {
        let head = |organisation: &String| {
            let path = match shape.batch {
                _ if shape.as_messages => format!("/app/{organisation}/msg?with_content=false"),
                1 => "/events".into(),
                _ => "/events/batch".into(),
            };
            head_of_post(&self.key, organisation, &path)
        };
        let heads: Vec<String> = self.organisations.iter().map(head).collect();
        let organisations = self.organisations.clone();
        let (tally, events, body) =
            (self.tally.clone(), scaled(shape.events), std::cell::RefCell::new(Vec::new()));
        let write = move |call: u64, request: &mut Vec<u8>| {
            let numbers = call * shape.batch..events.min((call + 1) * shape.batch);
            if numbers.is_empty() || tally.is_stopped.load(Relaxed) {
                return Turn::Finish;
            }
            if tally.outstanding() > shape.most_outstanding {
                return Turn::Wait;
            }
            tally.expected.fetch_add(
                if shape.blocked { 0 } else { (numbers.end - numbers.start) * shape.fan_out },
                Relaxed,
            );
            let body = &mut *body.borrow_mut();
            data::write_body(body, &shape, numbers, &organisations);
            write!(request, "{}{}\r\n\r\n", heads[call as usize % heads.len()], body.len())
                .unwrap();
            request.extend_from_slice(body);
            Turn::Send
        };
        let interval = shape.rate.map(|rate| Duration::from_secs(shape.batch) / rate);
        self.tally.start_clock();
        self.tally.refusals.fetch_add(
            publisher::publish(server.address().port(), shape.connections, interval, write),
            Relaxed,
        );
    }

    /// Waits for what was published to arrive.
    pub fn finish(&self, server: &Process) -> Figures {
        let (tally, called_us) = (&self.tally, now_us());
        let silence = || {
            Duration::from_micros(
                now_us().saturating_sub(called_us.max(tally.arrivals.lock().last_us)),
            )
        };
        while tally.outstanding() > 0 && silence() < SILENCE {
            thread::sleep(Duration::from_millis(20));
        }
        // A double would come close behind.
        thread::sleep(Duration::from_millis(100));
        let mut arrivals = tally.arrivals.lock();
        arrivals.latencies_us.sort_unstable();
        let count = arrivals.latencies_us.len();
        let percentile = |percent: usize| {
            arrivals
                .latencies_us
                .get(count * percent / 100)
                .map_or(f64::NAN, |us| f64::from(*us) / 1e3)
        };
        Figures {
            per_second: count as f64 * 1e6
                / arrivals.last_us.saturating_sub(tally.started_us.load(Relaxed)) as f64,
            p50_ms: percentile(50),
            p99_ms: percentile(99),
            peak_rss_mib: usage(server).peak_rss_mib,
            missing: tally.outstanding(),
            doubled: arrivals.doubled,
            refusals: tally.refusals.load(Relaxed),
        }
    }
}

fn target(sink: &Sink, shape: &Shape, index: u64, place: u64) -> String {
    let (Shape { https, answer_ms, .. }, turn) = (shape, index as usize);
    format!(
        "{}/{place}/{}",
        if shape.client_certificates {
            sink.mutual_origin()
        } else {
            sink.origin(https[turn % https.len()])
        },
        answer_ms[turn % answer_ms.len()]
    )
}
