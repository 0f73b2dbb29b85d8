//! One greedy organisation beside an ordinary one, with no limit set but the disk budget. Each kind of greed gets a new server,
//! and the last has them all at once.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::flow::Flow;
use crate::report::note;
use crate::server::{serve, time_to_ready, usage};
use crate::shape::{ENDLESS, STEADY, Shape, scaled};
use crate::support::{Caller, ClosedPort, Duration, Process, Value, json, merged, noise, setting};
use crate::wire::{Wire, head_of_post, runtime};

const GREEDY: &str = "greedy";
const ORDINARY: Shape =
    Shape { events: ENDLESS, rate: Some(200), idempotency_keys: true, ..STEADY };
const BUDGET_MIB: f64 = 160.0;
const MOST_MEMORY_MIB: f64 = 400.0;
/// For what goes on by itself, or for as long as it is let.
const WATCH: Duration = Duration::from_secs(5);

type Greed = fn(&Greedy);

const KINDS: [(&str, Greed); 9] = [
    ("alerts", alerts),
    ("templates", templates),
    ("hung", hung),
    ("filters", filters),
    ("routing", routing),
    ("edits", edits),
    ("dead", dead_letters),
    ("jobs", jobs),
    ("dry-runs", dry_runs),
];

/// It ignores refusals, as a careless program would.
struct Greedy {
    api: Caller,
    key: String,
    closed: ClosedPort,
    /// Takes connections, and never reads.
    silent: TcpListener,
    /// All kinds together must fit in one organisation's 10,000 subscriptions.
    subscriptions_divisor: usize,
}

fn many(count: usize, threads: usize, call: impl Fn(usize) + Sync) {
    let (next, count) = (AtomicUsize::new(0), scaled(count as u64) as usize);
    let work = || {
        std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|number| *number < count)
            .for_each(&call)
    };
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
}

/// A call that is refused as malformed would put no load on the server, and so prove nothing.
fn assert_understood(request: &str, status: u16) {
    let is_past_a_limit = [409, 422, 429, 503].contains(&status);
    assert!(status < 300 || is_past_a_limit, "{request:.80} got {status}");
}

fn call(api: &Caller, method: &str, path: &str, body: &str) {
    if let Ok(reply) = api.try_send(method, &format!("/api/v1{path}"), body.as_bytes()) {
        assert_understood(path, reply.status);
    }
}

/// Gives the number of answers. It connects again when the server hangs up, or takes longer than a watch.
async fn keep_calling(address: SocketAddr, request: Arc<str>, until: Instant) -> u64 {
    let mut answers = 0;
    while Instant::now() < until {
        let mut wire = Wire::connect(address).await;
        while Instant::now() < until && wire.write(request.as_bytes()).await.is_some() {
            let Ok(Some(reply)) = timeout(WATCH, wire.read()).await else { break };
            assert_understood(&request, reply.subject().parse().unwrap());
            answers += 1;
        }
    }
    answers
}

impl Greedy {
    fn post(&self, path: &str, body: &str) {
        call(&self.api, "POST", path, body);
    }

    fn subscribe_many(&self, count: usize, url: &str, settings: Value) {
        let body = merged(json!({"name": "Greedy", "targetUrl": url}), settings).to_string();
        many(count / self.subscriptions_divisor, 8, |_| self.post("/webhooks", &body));
    }

    fn silent_url(&self) -> String {
        format!("http://{}", self.silent.local_addr().unwrap())
    }

    /// Calls on many connections at once, until the watch is over. A thread for each would stall this program,
    /// and that would count as the ordinary organisation's latency.
    fn hammer(&self, connections: usize, path: &str, body: &str) {
        let head = head_of_post(&self.key, GREEDY, path);
        let request = Arc::<str>::from(format!("{head}{}\r\n\r\n{body}", body.len()));
        let (address, until) = (self.api.address(), Instant::now() + WATCH);
        let answers = runtime().block_on(async {
            let callers = (0..connections).map(|_| keep_calling(address, request.clone(), until));
            JoinSet::from_iter(callers).join_all().await
        });
        assert!(answers.iter().sum::<u64>() > 0, "{path} was never answered");
    }

    fn fill(&self, events: usize) {
        let batch =
            json!({"events": vec![json!({"type": "filler", "data": {}}); 1000]}).to_string();
        many(events / 1000, 2, |_| self.post("/events/batch", &batch));
    }
}

fn event(event_type: &str, text: &str) -> Value {
    json!({"type": event_type, "data": {"note": text}})
}

fn alerts(greedy: &Greedy) {
    greedy.subscribe_many(
        10_000,
        &greedy.closed.url(),
        json!({"eventTypes": ["alerts", "hookwell.*"], "retrySchedule": []}),
    );
    greedy.post("/events", &event("alerts", "").to_string());
    thread::sleep(WATCH);
}

fn templates(greedy: &Greedy) {
    let template =
        format!(r#"{{"x":"{{% for i in range(1000) %}}{}{{% endfor %}}"}}"#, "y".repeat(2000));
    let settings = json!({"eventTypes": ["templates"], "payloadFormat": "template", "payloadTemplate": template, "timeoutSeconds": 3});
    greedy.subscribe_many(5000, &greedy.silent_url(), settings);
    greedy.post("/events", &event("templates", "").to_string());
    thread::sleep(WATCH);
}

fn hung(greedy: &Greedy) {
    greedy.subscribe_many(
        5000,
        &greedy.silent_url(),
        json!({"eventTypes": ["hung"], "timeoutSeconds": 3}),
    );
    greedy.post("/events", &event("hung", &noise(780_000)).to_string());
    thread::sleep(WATCH);
}

fn filters(greedy: &Greedy) {
    let filter = json!({"field": "a", "op": "in", "value": Vec::from_iter(0..40_000)});
    greedy.subscribe_many(
        3000,
        &greedy.closed.url(),
        json!({"eventTypes": ["filters"], "filterRules": filter}),
    );
}

fn routing(greedy: &Greedy) {
    let rules = (0..100)
        .map(|number| json!({"field": "note", "op": "contains", "value": format!("zq{number}")}));
    greedy.subscribe_many(
        10_000,
        &greedy.closed.url(),
        json!({"eventTypes": ["routing"], "filterRules": {"or": Vec::from_iter(rules)}}),
    );
    greedy.hammer(
        40,
        "/events",
        &event("routing", &"the quick brown fox ".repeat(10_000)).to_string(),
    );
}

fn edits(greedy: &Greedy) {
    let path = greedy.api.subscription(&greedy.closed.url(), json!({"eventTypes": ["edits"]}));
    let [first, second] = [(); 2].map(|()| {
        let values = Vec::from_iter((0..900).map(|_| noise(180)));
        json!({"filterRules": {"field": "a", "op": "in", "value": values}}).to_string()
    });
    many(1600, 1, |number| call(&greedy.api, "PATCH", &path, [&first, &second][number % 2]));
    let test = json!({"dataOverrides": {"x": noise(187_500)}}).to_string();
    many(1000, 8, |_| greedy.post(&format!("{path}/test"), &test));
}

fn dead_letters(greedy: &Greedy) {
    greedy
        .api
        .subscription(&greedy.closed.url(), json!({"eventTypes": ["dead"], "retrySchedule": []}));
    let batch = json!({"events": Vec::from_iter((0..20).map(|_| event("dead", &noise(20_000))))})
        .to_string();
    many(1000, 4, |_| greedy.post("/events/batch", &batch));
}

fn recovery(greedy: &Greedy, events: usize) -> (String, Value) {
    let path = greedy.api.subscription(&greedy.closed.url(), json!({"eventTypes": ["recovery"]}));
    greedy.fill(events);
    (
        format!("{path}/recover"),
        json!({"from": "2020-01-01", "include": ["dead_letters", "missed"]}),
    )
}

fn jobs(greedy: &Greedy) {
    let (path, body) = recovery(greedy, 200_000);
    many(5000, 8, |_| greedy.post(&path, &body.to_string()));
    thread::sleep(WATCH);
}

fn dry_runs(greedy: &Greedy) {
    let (path, body) = recovery(greedy, 600_000);
    greedy.hammer(1500, &path, &merged(body, json!({"dryRun": true})).to_string());
}

/// `HOOKWELL_BENCH_GREED` names the kinds to run, with `all` for the last.
pub fn run() {
    let wanted = |name| {
        setting::<String>("HOOKWELL_BENCH_GREED")
            .is_none_or(|names| names.split(',').any(|one| one == name))
    };
    for (name, greed) in KINDS.into_iter().filter(|(name, _)| wanted(*name)) {
        measure(name, 1, greed);
    }
    if wanted("all") {
        measure("all", 5, |greedy| {
            thread::scope(|scope| {
                KINDS.into_iter().for_each(|(_, greed)| drop(scope.spawn(move || greed(greedy))))
            });
        });
    }
}

fn measure(name: &str, subscriptions_divisor: usize, greed: Greed) {
    let mut server = serve(&["--max-database-size", &format!("{BUDGET_MIB}MiB")]);
    let (api, silent) = (server.organisation(GREEDY), TcpListener::bind("127.0.0.1:0").unwrap());
    rustix::net::listen(&silent, 4096).unwrap();
    let (key, closed) = (server.key.clone(), ClosedPort::new());
    let greedy = Greedy { api, key, closed, silent, subscriptions_divisor };
    let first = beside_ordinary(&server, name, || greed(&greedy));
    server.kill();
    time_to_ready(&mut server);
    beside_ordinary(&server, "  after a restart", || thread::sleep(Duration::from_secs(3)));
    if has_lost_history(&server, &first) {
        note(false, "it lost history from before the restart");
    }
}

fn has_lost_history(server: &Process, ordinary: &Flow) -> bool {
    let (api, arrived) = (ordinary.api(server), ordinary.tally.arrived.load(Relaxed));
    let lists = ["/events".into(), format!("{}/deliveries", ordinary.subscriptions[0])];
    lists.iter().any(|list| api.list(&format!("{list}?limit=250")).len() as u64 != arrived)
}

fn beside_ordinary(server: &Process, name: &str, work: impl FnOnce()) -> Flow {
    let (ordinary, is_over, started) =
        (Flow::new(server, ORDINARY), AtomicBool::new(false), Instant::now());
    let (api, deliveries) =
        (ordinary.api(server), format!("{}/deliveries", ordinary.subscriptions[0]));
    let (mut lists, mut refusals, mut database_mib) = (Vec::new(), 0, 0.0_f64);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                let asked = Instant::now();
                refusals += u64::from(api.get(&deliveries).status != 200);
                lists.push(asked.elapsed());
                database_mib = database_mib.max(server.file_mib("hookwell.db"));
                thread::sleep(Duration::from_millis(20));
            }
        });
        let _over = Raise(&is_over);
        ordinary.publish_during(server, work);
    });
    let figures = ordinary.finish(server);
    lists.sort();
    let list_ms = lists[lists.len() * 99 / 100].as_secs_f64() * 1e3;
    let remark = format!(
        "lists p99 {list_ms:.1} ms, database {database_mib:.0} of {BUDGET_MIB} MiB, {} threads, {} s",
        usage(server).threads,
        started.elapsed().as_secs()
    );
    figures.print(name, &remark);
    let faults = [
        (refusals + figures.refusals > 0, "it was refused"),
        (has_lost_history(server, &ordinary), "it lost history"),
        (figures.peak_rss_mib > MOST_MEMORY_MIB, "memory passed its bound"),
        (database_mib > 1.1 * BUDGET_MIB, "the database passed its budget"),
    ];
    faults.iter().filter(|(holds, _)| *holds).for_each(|(_, fault)| note(false, fault));
    ordinary
}

/// Raises the flag after a panic too.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
