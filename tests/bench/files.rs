//! More healthy receivers than the server may open files. All must get each event at the first attempt, while the API answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::report::note;
use crate::server::usage;
use crate::shape::scaled;
use crate::sink::{Reaction, Sink};
use crate::support::{Process, json};
use crate::wire::Message;

const PATIENCE: Duration = Duration::from_secs(60);

pub fn run() {
    let mut server = Process::on_disk(&[]).with_open_files(1024);
    server.start();
    let arrivals: Arc<[AtomicU32]> = (0..scaled(5000)).map(|_| AtomicU32::new(0)).collect();
    let counting = arrivals.clone();
    let receive = move |request: &Message| {
        counting[request.subject()[1..].parse::<usize>().unwrap()].fetch_add(1, Relaxed);
        Reaction::Accept { after: Duration::from_millis(50) }
    };
    let (_sink, origins) = Sink::many(arrivals.len(), Arc::new(receive));
    for (number, origin) in origins.iter().enumerate() {
        server.subscription(&format!("{origin}/{number}"), json!({}));
    }

    // The second event finds the first one's connections still open.
    for event in 1..=2 {
        let reached = || arrivals.iter().filter(|count| count.load(Relaxed) == event).count();
        let (started, mut slowest, mut unanswered, mut most_files) =
            (Instant::now(), Duration::ZERO, 0, 0);
        server.ping();
        while reached() < arrivals.len() && started.elapsed() < PATIENCE {
            for path in ["/healthz", "/api/v1/webhooks?limit=10"] {
                let asked = Instant::now();
                unanswered += usize::from(
                    !server.try_send("GET", path, b"").is_ok_and(|reply| reply.status == 200),
                );
                slowest = slowest.max(asked.elapsed());
            }
            most_files = most_files.max(usage(&server).open_files);
            thread::sleep(Duration::from_millis(10));
        }
        let (took, failed) = (started.elapsed(), server.gauge("hookwell_attempts_failed_total"));
        note(
            reached() == arrivals.len() && failed == 0.0,
            &format!(
                "event {event} reached {} of {} receivers in {took:.1?}, with {failed} failed attempts",
                reached(),
                arrivals.len()
            ),
        );
        note(
            unanswered == 0,
            &format!(
                "at most {most_files} files were open; {unanswered} calls failed, and the slowest took {slowest:.0?}"
            ),
        );
    }
}
