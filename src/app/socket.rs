//! The listening socket: the server's own, or one that a service manager keeps open across restarts.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result, ensure};
use listenfd::ListenFd;

use crate::http::listener;

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8470);

/// It changes the environment, so it must be called before any thread starts.
pub fn passed_socket() -> Result<Option<TcpListener>> {
    let mut passed = ListenFd::from_env();
    ensure!(
        passed.len() <= 1,
        "{} sockets were passed, and Hookwell serves on one: in a drop-in for hookwell.socket, put an empty ListenStream= before yours",
        passed.len()
    );
    passed.take_tcp_listener(0).context("cannot use the passed socket: it must be for TCP")
}

/// Serving somewhere other than where the operator asked could expose the server, or hide it.
pub(super) fn check_address(passed: &TcpListener, wanted: SocketAddr) -> Result<()> {
    let address = passed.local_addr()?;
    ensure!(
        wanted.ip() == address.ip() && [0, address.port()].contains(&wanted.port()),
        "the passed socket is on {address}, but --listen or HOOKWELL_LISTEN says {wanted}: make them agree. \
         Under systemd, set ListenStream with `systemctl edit hookwell.socket`, and restart that unit"
    );
    Ok(())
}

/// It must be called in the runtime.
pub(super) fn open(
    passed: Option<TcpListener>,
    wanted: Option<SocketAddr>,
) -> Result<tokio::net::TcpListener> {
    let Some(passed) = passed else {
        let wanted = wanted.unwrap_or(DEFAULT_ADDRESS);
        return listener::bind(wanted).with_context(|| {
            format!("cannot listen on {wanted}: stop what uses it, or choose another --listen")
        });
    };
    passed.set_nonblocking(true)?;
    Ok(passed.try_into()?)
}
