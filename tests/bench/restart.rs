//! How long a publisher waits when the server restarts on a passed socket.

use crate::report::note;
use crate::shape::scaled;
use crate::support::{Aftermath, Duration, Process, Restarts};

pub fn run() {
    measure("stop, then start", Process::restart);
    measure("--wait-for-lock", Process::replace);
}

fn measure(name: &str, restart: fn(&mut Process)) {
    let mut server = Process::on_disk(&["--wait-for-lock"]).with_socket();
    server.start();
    let (pause, events_between) = (Duration::from_millis(5), scaled(2000) as usize);
    let restarts = Restarts { count: 20, restart, publishers: 16, pause, events_between };
    let Aftermath { acknowledged, failures, longest_wait, missing, doubled } =
        restarts.run(&mut server);
    let (events, failed) = (acknowledged.len(), failures.len());
    note(
        failed + missing + doubled == 0,
        &format!(
            "{name}: the longest of {events} publishes took {longest_wait:.0?}; {failed} failed, {missing} missing, {doubled} doubled"
        ),
    );
}
