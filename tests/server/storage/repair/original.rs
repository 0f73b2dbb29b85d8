//! A database to damage, and what must hold for any repair of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::{PAGE_BYTES, ids, repair};
use crate::support::*;

/// A stopped server with some of everything. Its subscriptions are paused, so that a copy sends only where a test then points it.
pub struct Original {
    pub app: TestApp,
    pub file: Vec<u8>,
    /// By table or index, and by kind: the numbers of its pages, in order.
    pub pages: BTreeMap<(String, String), Vec<usize>>,
    /// Those of `acme`: one plain, one ordered and one with dead letters.
    pub hooks: [Hook; 3],
    /// By id, the data and the sequence of each event of `acme`.
    pub events: BTreeMap<String, (Value, f64)>,
    /// For each hook, the events that wait for it.
    pub waiting: [BTreeSet<String>; 3],
    pub key: String,
    revoked_key: String,
}

impl Original {
    pub fn new() -> Self {
        let mut app = TestApp::new();
        let acme = app.organisation("acme");
        let hooks = [
            acme.hook(json!({})),
            acme.hook(json!({"ordered": true, "eventTypes": ["order.*"]})),
            acme.failing_hook(json!({"retrySchedule": [], "eventTypes": ["order.odd"]})),
        ];
        let client = acme.register(&["events:publish"]);
        let [key, revoked] = [(); 2].map(|()| acme.post(&format!("{client}/keys"), "").created());
        acme.delete(&format!("{client}/keys/{}", revoked.id())).no_content();
        let (mut random, mut events) = (fastrand::Rng::with_seed(1), BTreeMap::new());
        let mut publish = |numbers: std::ops::Range<usize>| {
            let batch = Vec::from_iter(numbers.map(|n| {
                let length = if n % 25 == 3 { 14_000 } else { 300 };
                let text: String = std::iter::repeat_with(|| random.alphanumeric()).take(length).collect();
                let event_type = if n % 20 == 1 { "order.odd" } else { ["order.paid", "other"][n % 2] };
                json!({"type": event_type, "data": {"n": n, "text": text}, "orderingKey": (n % 3).to_string(), "idempotencyKey": n.to_string()})
            }));
            for (receipt, event) in acme.publish_all(batch.clone()).iter().zip(batch) {
                events.insert(
                    receipt.id().to_owned(),
                    (event["data"].clone(), receipt.number("sequence")),
                );
            }
        };
        publish(0..60);
        app.settle();
        hooks.iter().for_each(|hook| drop(hook.change(json!({"status": "paused"}))));
        publish(60..90);
        // The index is written out for the events so far, and lacks the rest.
        app.pass(2 * HOUR);
        publish(90..91);
        app.settle();
        publish(91..130);
        app.settle();
        let waiting = hooks
            .each_ref()
            .map(|hook| ids(&acme.list(&hook.at("/deliveries?state=PENDING")), "eventId"));
        assert_eq!(waiting.each_ref().map(BTreeSet::len), [70, 39, 4]);
        app.stop();

        let database = app.database();
        database.execute_batch("CREATE TABLE _litestream_seq (id INTEGER PRIMARY KEY, seq INTEGER); INSERT INTO _litestream_seq VALUES (1, 7)").unwrap();
        let mut pages = BTreeMap::<_, Vec<_>>::new();
        let mut statement = database
            .prepare("SELECT name, pagetype, pageno FROM dbstat ORDER BY name, path")
            .unwrap();
        for row in statement.query_map([], |row| <(String, String, u32)>::try_from(row)).unwrap() {
            let (name, kind, number) = row.unwrap();
            pages.entry((name, kind)).or_default().push(number as usize);
        }
        pages.insert(("pointer map".into(), "leaf".into()), vec![2]);
        drop(statement);
        drop(database);
        let file = fs::read(app.file("hookwell.db")).unwrap();
        let [key, revoked_key] = [key, revoked].map(|key| key.text("key").to_owned());
        Self { app, file, pages, hooks, events, waiting, key, revoked_key }
    }

    pub fn page(&self, name: &str, kind: &str) -> usize {
        let pages = &self.pages[&(name.to_owned(), kind.to_owned())];
        pages[pages.len() * 2 / 3]
    }

    pub fn zeroed(&self, pages: &[usize]) -> Vec<u8> {
        let mut file = self.file.clone();
        pages.iter().for_each(|page| file[(page - 1) * PAGE_BYTES..][..PAGE_BYTES].fill(0));
        file
    }

    /// Repairs these bytes in place of the file, and serves the result.
    pub fn repaired(&self, file: &[u8]) -> Repaired<'_> {
        let mut app = TestApp::unstarted(&LOOPBACK);
        let damaged = app.scratch.path().join("damaged");
        fs::create_dir(&damaged).unwrap();
        fs::write(damaged.join("hookwell.db"), file).unwrap();
        fs::copy(self.app.file("master.key"), damaged.join("master.key")).unwrap();
        let said = repair(&damaged, &app).unwrap();
        app.clock = self.app.clock.clone();
        app.flags.push("--hold-deliveries".into());
        app.start().unwrap();
        Repaired { original: self, app, said }
    }
}

pub struct Repaired<'a> {
    original: &'a Original,
    pub app: TestApp,
    pub said: String,
}

impl Repaired<'_> {
    /// Has each subscription that is left send what waits, to a new receiver, and gives the events that came.
    /// Whatever the damage, all must be as it was published, and in order.
    pub fn resume(&mut self) -> [BTreeSet<String>; 3] {
        let (original, acme) = (self.original, self.app.within("acme"));
        let receivers = [(); 3].map(|()| Receiver::new());
        // A flipped bit can be in a URL, so none is used again.
        let is_moved = |(hook, receiver): (&Hook, &Receiver)| {
            acme.patch(&hook.path, json!({"targetUrl": receiver.url()})).status == 200
        };
        let moved = Vec::from_iter(original.hooks.iter().zip(&receivers).map(is_moved));
        if moved.contains(&false) {
            return Default::default();
        }
        original
            .hooks
            .iter()
            .for_each(|hook| drop(acme.patch(&hook.path, json!({"status": "active"}))));
        self.app.flags.pop();
        self.app.restart();
        self.app.settle();
        for (hook, receiver) in original.hooks.iter().zip(&receivers) {
            for request in receiver.requests() {
                let (body, (data, sequence)) =
                    (request.json(), &original.events[request.header("x-event-id")]);
                assert_eq!((&body["data"], body.number("sequence")), (data, *sequence));
                request.assert_signed_by(hook.secret());
            }
        }
        for group in 0..3 {
            let numbers =
                receivers[1].bodies().into_iter().map(|body| body["data"]["n"].as_u64().unwrap());
            assert!(numbers.filter(|n| n % 3 == group).is_sorted(), "{}", self.said);
        }
        receivers.map(|receiver| {
            receiver.requests().iter().map(|it| it.header("x-event-id").to_owned()).collect()
        })
    }

    pub fn events(&self) -> BTreeSet<String> {
        ids(&self.app.within("acme").list("/events?type=*&limit=200"), "id")
    }

    pub fn assert_goes_on(mut self) {
        let ping = json!({"type": "ping", "data": {}});
        assert_eq!(self.app.bearer(&self.original.revoked_key).post("/events", &ping).status, 401);
        // What waits is not sent for this.
        self.app.flags = [LOOPBACK[0], LOOPBACK[1], "--hold-deliveries"].map(String::from).into();
        self.app.restart();
        assert!(self.app.within("acme").ping().number("sequence") > 1000.0);
        assert_eq!(self.app.gauge("hookwell_damaged_reads_total"), 0.0);
        self.app.check().unwrap();
    }
}
