//! Restarts a server again and again, under publishers that never retry and beside a slow receiver.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use super::{Answer, Caller, Duration, Hook, Json, MINUTE, Process, eventually, json};

const SLOW_ANSWER: Duration = Duration::from_millis(300);

pub struct Restarts {
    pub count: usize,
    pub restart: fn(&mut Process),
    /// Every fourth makes a new connection for each event.
    pub publishers: usize,
    /// Of each publisher, between two events.
    pub pause: Duration,
    pub events_between: usize,
}

#[derive(Default)]
pub struct Aftermath {
    pub acknowledged: Vec<String>,
    /// Calls that got anything but 202.
    pub failures: Vec<String>,
    pub longest_wait: Duration,
    pub missing: usize,
    pub doubled: usize,
}

impl Restarts {
    pub fn run(&self, server: &mut Process) -> Aftermath {
        let hooks = [(); 2].map(|()| server.hook(json!({})));
        let slow = &hooks[0];
        slow.answer(Answer::new(200).after(SLOW_ANSWER));
        let (is_over, calls) = (&AtomicBool::new(false), &AtomicUsize::new(0));
        let mut all = Aftermath::default();
        thread::scope(|scope| {
            let publishers = Vec::from_iter((1..=self.publishers).map(|number| {
                let mut caller = server.giving_up_after(MINUTE);
                if number % 4 == 0 {
                    caller = caller.header("Connection", "close");
                }
                scope.spawn(move || self.publish(&caller, is_over, calls))
            }));
            let restarting = scope.spawn(move || {
                for _ in 0..self.count {
                    let (published, attempted) = (calls.load(Relaxed), slow.count());
                    eventually("events come, and the slow receiver is busy", || {
                        calls.load(Relaxed) > published + self.events_between
                            && slow.count() > attempted
                    });
                    (self.restart)(server);
                }
                server
            });
            let restarted = restarting.join();
            is_over.store(true, Relaxed);
            for one in publishers.into_iter().map(|publisher| publisher.join().unwrap()) {
                all.acknowledged.extend(one.acknowledged);
                all.failures.extend(one.failures);
                all.longest_wait = all.longest_wait.max(one.longest_wait);
            }
            slow.answer(200);
            let server = restarted.unwrap();
            eventually("all is delivered", || server.deliveries_waiting() == 0);
        });
        hooks.iter().for_each(|hook| all.compare_with(hook));
        all
    }

    fn publish(&self, caller: &Caller, is_over: &AtomicBool, calls: &AtomicUsize) -> Aftermath {
        let mut own = Aftermath::default();
        while !is_over.load(Relaxed) {
            let started = Instant::now();
            match caller.try_send("POST", "/api/v1/events", br#"{"type": "ping", "data": {}}"#) {
                Ok(reply) if reply.status == 202 => own.acknowledged.push(reply.json().id().into()),
                Ok(reply) => own.failures.push(reply.text),
                Err(error) => own.failures.push(error.to_string()),
            }
            own.longest_wait = own.longest_wait.max(started.elapsed());
            calls.fetch_add(1, Relaxed);
            thread::sleep(self.pause);
        }
        own
    }
}

impl Aftermath {
    fn compare_with(&mut self, hook: &Hook) {
        let requests = hook.requests();
        let ids: HashSet<_> = requests.iter().map(|request| request.header("webhook-id")).collect();
        self.missing += self.acknowledged.iter().filter(|id| !ids.contains(id.as_str())).count();
        self.doubled += requests.len() - ids.len();
    }
}
