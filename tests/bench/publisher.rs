//! Sends requests over many kept-alive connections from one thread.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep, sleep_until};

use crate::wire::{Wire, runtime};

pub enum Turn {
    Send,
    Wait,
    Finish,
}

/// `write` is given each request's number and an empty buffer. A 503 is sent again; the result is how many there were.
pub fn publish(
    port: u16,
    connections: usize,
    interval: Option<Duration>,
    write: impl Fn(u64, &mut Vec<u8>) -> Turn + 'static,
) -> u64 {
    let (write, next, started) = (Rc::new(write), Rc::new(Cell::new(0)), Instant::now());
    let connection = || {
        let (write, next) = (write.clone(), next.clone());
        async move {
            let mut wire = Wire::connect((Ipv4Addr::LOCALHOST, port)).await;
            let (mut request, mut refusals) = (Vec::new(), 0);
            loop {
                let number = next.replace(next.get() + 1);
                if let Some(interval) = interval {
                    sleep_until(started + interval.mul_f64(number as f64)).await;
                }
                request.clear();
                loop {
                    match write(number, &mut request) {
                        Turn::Send => break,
                        Turn::Wait => sleep(Duration::from_millis(5)).await,
                        Turn::Finish => return refusals,
                    }
                }
                while !is_accepted(&mut wire, &request).await {
                    refusals += 1;
                    assert!(refusals < 2000, "the server keeps answering 503");
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
    };
    LocalSet::new().block_on(&runtime(), async {
        let mut tasks = JoinSet::new();
        for _ in 0..connections {
            tasks.spawn_local(connection());
        }
        tasks.join_all().await.into_iter().sum::<u64>()
    })
}

async fn is_accepted(wire: &mut Wire<TcpStream>, request: &[u8]) -> bool {
    wire.write(request).await.expect("the server takes the request");
    let reply = wire.read().await.expect("the server answers");
    match reply.subject() {
        "202" => true,
        "503" => false,
        status => panic!("publishing got {status}: {}", String::from_utf8_lossy(reply.body)),
    }
}
