//! Accepts connections, bounds how many there are, and hands over to the next server.
//!
//! Closing an idle connection loses a request that its caller sends at that instant, and HTTP/1.1 has no way to warn of it but in an answer.
//! So a server that hands over first answers with `Connection: close` for a while, and closes only what stayed idle all that time.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

pub use super::connection::Connections;

/// Accepting fails while the machine is short of files or memory.
const PAUSE_AFTER_A_FAILURE: Duration = Duration::from_millis(50);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

pub struct Listener {
    door: Arc<Door>,
    accepting: JoinHandle<()>,
    /// Each connection that was accepted before the stop began has a receiver.
    open: watch::Sender<()>,
}

struct Door {
    socket: TcpListener,
    connections: Arc<Connections>,
    places: Arc<Semaphore>,
}

impl Listener {
    /// It must be called in the runtime.
    pub fn start(socket: TcpListener, connections: Arc<Connections>, most: usize) -> Self {
        let door = Arc::new(Door { socket, connections, places: Semaphore::new(most).into() });
        let open = watch::Sender::new(());
        let (own_door, own_open) = (door.clone(), open.clone());
        let accepting = tokio::spawn(async move { own_door.admit(&own_open).await });
        Self { door, accepting, open }
    }

    pub fn is_accepting(&self) -> bool {
        !self.accepting.is_finished()
    }

    /// Goes on accepting until the connections that are open now have ended, or for `patience`. Then it lets go of the socket,
    /// calls `end_waits`, and returns when every connection has ended.
    pub async fn close(self, patience: Duration, end_waits: impl FnOnce()) {
        let Self { door, accepting, open } = self;
        door.connections.stop_keeping_alive();
        accepting.abort();
        accepting.await.ok();
        let latest = watch::Sender::new(());
        tokio::select! {
            biased;
            () = door.admit(&latest) => {}
            _ = timeout(patience, open.closed()) => {}
        }
        drop(door);
        end_waits();
        open.send_replace(());
        latest.send_replace(());
        tokio::join!(open.closed(), latest.closed());
    }
}

impl Door {
    /// Never returns. Dropping it loses no connection.
    async fn admit(&self, open: &watch::Sender<()>) {
        loop {
            let Ok((stream, peer)) = self.socket.accept().await else {
                sleep(PAUSE_AFTER_A_FAILURE).await;
                continue;
            };
            let Ok(place) = self.places.clone().try_acquire_owned() else { continue };
            // The first drops a client that stops reading its answer. A kernel without these options can still serve.
            #[cfg(target_os = "linux")]
            rustix::net::sockopt::set_tcp_user_timeout(&stream, 30_000).ok();
            stream.set_nodelay(true).ok();
            let (connections, closing) = (self.connections.clone(), open.subscribe());
            tokio::spawn(async move {
                connections.serve(stream, peer, closing).await;
                drop(place);
            });
        }
    }
}
