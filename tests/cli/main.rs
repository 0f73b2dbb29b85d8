//! The commands, as a user runs them: the built binary against a real server on loopback.

#[path = "../support/mod.rs"]
mod support;

mod client;
mod help;
mod import;
mod listen;
mod manual;
mod publish;
mod serve;
mod stopping;

use std::collections::VecDeque;

use parking_lot::Mutex;
use support::*;

/// Answers with each of these in turn, and then with 200.
fn stand_in<const N: usize>(answers: [Answer; N]) -> Receiver {
    let (receiver, answers) = (Receiver::new(), Mutex::new(VecDeque::from(answers)));
    receiver.script(move |_| {
        answers.lock().pop_front().unwrap_or(200.into()).header("Connection", "close").body("{}")
    });
    receiver
}

/// The `n` of each event's data, in sequence order.
fn numbers(server: &Process) -> Vec<u64> {
    let mut numbers = Vec::new();
    loop {
        let page =
            server.get(&format!("/events?after={}&limit=250&includeData=true", numbers.len()));
        match page.ok().items("data") {
            [] => return numbers,
            events => {
                numbers.extend(events.iter().map(|event| event["data"]["n"].as_u64().unwrap()))
            }
        }
    }
}
