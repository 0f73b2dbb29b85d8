//! A small file system fills up under load: first all at once, by another program's doing, and then with events.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use parking_lot::Mutex;

use crate::support::*;

const LARGEST_DISK_BYTES: u64 = 256 << 20;

/// How often each event has arrived, by id.
type Arrivals = Arc<Mutex<HashMap<String, u32>>>;

#[test]
#[ignore = "run it with tests/torture/full-disk.sh"]
fn a_full_disk_refuses_events_and_service_resumes_by_itself() {
    let disk: PathBuf = setting("HOOKWELL_SMALL_DISK")
        .expect("HOOKWELL_SMALL_DISK names an empty, small file system");
    let size = rustix::fs::statvfs(&disk).map(|disk| disk.f_blocks * disk.f_frsize).unwrap();
    assert!(size <= LARGEST_DISK_BYTES, "{} is too large to fill", disk.display());
    let ballast = disk.join("ballast");
    let mut server = Process::on_disk(&[]);
    server.variables.insert("HOOKWELL_DATA_DIR".into(), disk.join("data").into());
    server.start();

    let arrivals = Arrivals::default();
    let counted = arrivals.clone();
    let receiver = Receiver::forgetful(move |request| {
        *counted.lock().entry(request.header("x-event-id").to_owned()).or_default() += 1;
        Answer::new(200).after(Duration::from_millis(50))
    });
    let api = Caller::clone(&server);
    let subscription = api.subscription(&receiver.url(), json!({"maxConcurrency": 16}));
    let browser = api.signed_in_with(&server.key);
    let health = || api.send("GET", "/healthz", "").status;
    let publishers =
        Publishers { api: &api, acknowledged: Mutex::default(), refusals: AtomicU64::new(0) };

    let endure = || {
        // Long enough for a storm of repeats to show.
        thread::sleep(Duration::from_secs(3));
        for path in [
            "/events",
            &subscription,
            &format!("{subscription}/deliveries"),
            &format!("{subscription}/metrics"),
        ] {
            api.get(path).ok();
        }
        for page in ["/webhooks", "/events", &subscription] {
            browser
                .send("GET", &format!("/settings/integrations/orgs/default{page}"), "")
                .expect(200);
        }
        println!(
            "full: /healthz answers {}, {} deliveries wait",
            health(),
            api.deliveries_waiting()
        );
    };
    let resume = || {
        fs::remove_file(&ballast).unwrap();
        eventually("service resumes", || publishers.publish() && health() == 200);
        eventually("deliveries resume", || api.deliveries_waiting() == 0);
    };

    fill(&ballast, size * 11 / 20);
    let backup = || server.command(&["backup", disk.join("backup").to_str().unwrap()]);
    assert_has(&fails(&mut backup()).err, "too little room");
    assert!(publishers.publish());
    fs::remove_file(&ballast).unwrap();
    succeeds(&mut backup());

    thread::scope(|scope| {
        scope.spawn(|| publishers.publish_until_refused());
        comes_to_hold(|| publishers.acknowledged.lock().len() > 500);
        fill(&ballast, size);
    });
    // What the server gave back meanwhile goes too.
    fill(&ballast, size);
    endure();
    assert!(!publishers.publish(), "an event was taken with no room for it");
    resume();

    // These events make room again as they are delivered and pruned early.
    fill(&ballast, size / 4);
    publishers.publish_until_refused();
    endure();
    resume();

    let (acknowledged, arrivals) = (publishers.acknowledged.lock(), arrivals.lock());
    let lost = acknowledged.iter().filter(|id| !arrivals.contains_key(*id)).count();
    let repeated = arrivals.values().filter(|count| **count > 1).count();
    println!(
        "{} acknowledged, {:?} refused, {lost} lost, {repeated} repeated",
        acknowledged.len(),
        publishers.refusals
    );
    assert_eq!((lost, repeated, arrivals.len()), (0, 0, acknowledged.len()));
    server.stop();
    server.assert_check_passes();
}

/// Appends this many bytes, or as many as fit.
fn fill(path: &Path, bytes: u64) {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    if let Err(error) = io::copy(&mut io::repeat(1).take(bytes), &mut file) {
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }
}

struct Publishers<'a> {
    api: &'a Caller,
    acknowledged: Mutex<Vec<String>>,
    refusals: AtomicU64,
}

impl Publishers<'_> {
    /// Says whether the event was taken. The only other answer allowed is 503.
    fn publish(&self) -> bool {
        match self.api.try_call(
            "POST",
            "/events",
            &json!({"type": "order.placed", "data": {"padding": noise(8000)}}),
        ) {
            Some((202, Value::Object(receipt))) => {
                self.acknowledged.lock().push(receipt["id"].as_str().unwrap().to_owned());
                true
            }
            Some((503, _)) => {
                self.refusals.fetch_add(1, Ordering::Relaxed);
                false
            }
            other => panic!("publishing got {other:?}"),
        }
    }

    fn publish_until_refused(&self) {
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    assert!(
                        (0..20_000).filter(|_| !self.publish()).nth(20).is_some(),
                        "publishing was never refused"
                    )
                });
            }
        });
    }
}
