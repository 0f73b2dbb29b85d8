//! What replication costs. Litestream and the S3 server share the machine with the server and its load.

use std::env;
use std::fs::File;
use std::process::Command;
use std::thread;

use crate::flow::Flow;
use crate::report::{Figures, note};
use crate::shape::{REAL, STEADY, Shape};
use crate::support::{Duration, Process, Running, eventually};
use crate::throughput::{on_a_fresh_server, server_for};

const S3_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/litestream/s3.py");

pub fn run() {
    if Command::new("litestream").arg("version").output().is_err() {
        return note(
            false,
            "This needs Litestream and SeaweedFS: tests/litestream/run cargo bench -- replicated",
        );
    }
    // Long enough for the log to start over several times.
    let steady = Shape { events: 10_000, ..STEADY };
    for (name, shape) in [("steady", steady), ("real", REAL)] {
        let alone = on_a_fresh_server(shape).print(name, "without Litestream");
        for (state, is_down) in [("replicated", false), ("S3 down", true)] {
            let (figures, log_mib) = beside_litestream(shape, is_down);
            match shape.rate {
                Some(_) => figures.print_latency_beside(&format!("{name}, {state}"), alone),
                None => figures.print_speed_beside(&format!("{name}, {state}"), alone),
            }
            note(true, &format!("the write-ahead log reached {log_mib:.0} MiB"));
        }
    }
}

/// Also gives the largest size of the log.
fn beside_litestream(shape: Shape, s3_is_down: bool) -> (Figures, f64) {
    let server = server_for(shape);
    let (flow, s3) = (Flow::new(&server, shape), s3_server(&server));
    let _litestream = litestream(&server);
    let _s3 = (!s3_is_down).then_some(s3);
    thread::scope(|scope| {
        let (run, mut log_mib) = (scope.spawn(|| flow.run(&server)), 0.0_f64);
        while !run.is_finished() {
            log_mib = log_mib.max(server.file_mib("hookwell.db-wal"));
            thread::sleep(Duration::from_millis(100));
        }
        (run.join().unwrap(), log_mib)
    })
}

fn s3_server(server: &Process) -> Running {
    let mut command = Command::new("python3");
    let s3 = Running::start(command.arg(S3_SERVER).arg(server.path("")).arg(server.data_dir()));
    s3.after("ready");
    s3
}

fn litestream(server: &Process) -> Running {
    let mut command = Command::new("litestream");
    command.args(["replicate", "-config"]).arg(server.path("litestream.yml"));
    // So that it finds no proxy and no credentials but its own.
    command.env_clear().env("PATH", env::var_os("PATH").unwrap());
    let log = File::create(server.path("litestream.log")).unwrap();
    let running = Running::logging_to(log, command.env("AWS_EC2_METADATA_DISABLED", "true"));
    let files = server.data_dir().join(".hookwell.db-litestream/ltx/0");
    eventually("Litestream has begun", || files.exists());
    // In its first seconds it lists the bucket, and reads no log until that is answered.
    thread::sleep(Duration::from_secs(3));
    running
}
