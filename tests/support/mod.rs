//! What the tests share. Nothing here looks a name up or connects beyond loopback.

// Each test program and the benchmark uses a part.
#![allow(dead_code, unused_imports)]

mod app;
mod caller;
mod command;
mod consumer;
mod hook;
mod issuer;
mod json;
mod listener;
mod process;
mod proxy;
mod receiver;
mod remains;
mod reply;
mod restarts;
mod tls;

use std::str::FromStr;
pub use std::time::Duration;
use std::time::Instant;

pub use app::{LOOPBACK, TestApp};
pub use caller::{CLIENTS, Caller, ORDINARY_SCOPES, SYSTEM_SCOPES};
pub use command::{Running, assert_has, binary, exits_with, fails, hookwell, succeeds};
pub use consumer::Consumer;
pub use hook::Hook;
pub use hookwell::model::time::Timestamp;
pub use issuer::{Issuer, TokenKey};
pub use json::{Json, column, merged};
pub use listener::{ClosedPort, Listener};
pub use process::Process;
pub use proxy::Proxy;
pub use receiver::{Answer, Receiver, Request, hmac_hex};
pub use reply::Reply;
pub use restarts::{Aftermath, Restarts};
pub use serde_json::{Value, json};
pub use tls::{Authority, SelfSigned};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Waits for something that another thread or process is about to do.
#[track_caller]
pub fn eventually(what: &str, happened: impl FnMut() -> bool) {
    assert!(comes_to_hold(happened), "gave up waiting until {what}");
}

/// `eventually`, for a caller that has more to say if it does not.
pub fn comes_to_hold(mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > MINUTE {
            return false;
        }
        std::thread::sleep((started.elapsed() / 20).clamp(SECOND / 1000, SECOND / 10));
    }
    true
}

/// An environment variable, if it is set.
pub fn setting<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
}

/// Text that takes about this much of the disk, since it does not compress further.
pub fn noise(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes * 4 / 3).collect()
}
