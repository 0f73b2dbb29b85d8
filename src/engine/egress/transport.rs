//! ureq's view of one connection. Output is held back until ureq waits for the reply, so that head and body leave in one write,
//! and a large buffer is then freed: a connection that is waiting or idle holds almost no memory.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};

use super::stream::Stream;

pub const MAX_HEAD_BYTES: usize = 64 * 1024;
const USUAL_INPUT_BYTES: usize = 2048;
const USUAL_OUTPUT_BYTES: usize = 4096;

/// What a connection and its transport share.
pub struct SharedStream {
    pub stream: Stream,
    /// ureq is done with it, or it broke.
    pub is_spent: bool,
    pub exchange: Exchange,
}

#[derive(Default)]
pub struct Exchange {
    pub output_bytes: usize,
    /// The whole request has been written.
    pub is_sent: bool,
    pub has_input: bool,
    pub was_reset: bool,
    /// The final status, for when ureq cannot make sense of the headers after it.
    pub status: Option<u16>,
}

/// The status in the first line of a reply.
pub fn status_of(head: &[u8]) -> Option<u16> {
    match head.strip_prefix(b"HTTP/1.")? {
        [_, b' ', code @ ..] => str::from_utf8(code.get(..3)?).ok()?.parse().ok(),
        _ => None,
    }
}

/// Stands in for ureq's resolver and connector, since the stream is already dialled.
#[derive(Clone)]
pub struct Dialled(pub Arc<Mutex<SharedStream>>);

impl fmt::Debug for Dialled {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Dialled")
    }
}

impl Resolver for Dialled {
    fn resolve(
        &self,
        _: &Uri,
        _: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

impl Connector for Dialled {
    type Out = Wire;

    fn connect(
        &self,
        details: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<Wire>, ureq::Error> {
        let is_tls = details.needs_tls() && matches!(self.0.lock().stream, Stream::Tls(_));
        Ok(Some(Wire {
            shared: self.clone(),
            is_tls,
            output: Vec::new(),
            held: 0,
            input: Vec::new(),
            unread: 0..0,
            made_progress: false,
        }))
    }
}

#[derive(Debug)]
pub struct Wire {
    shared: Dialled,
    is_tls: bool,
    output: Vec<u8>,
    held: usize,
    input: Vec<u8>,
    unread: std::ops::Range<usize>,
    made_progress: bool,
}

fn is_reset(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::ConnectionReset | ErrorKind::BrokenPipe | ErrorKind::ConnectionAborted
    )
}

impl Wire {
    fn send_held(&mut self) -> io::Result<()> {
        let held = &self.output[..std::mem::take(&mut self.held)];
        let shared = &mut *self.shared.0.lock();
        if shared.exchange.was_reset {
            return Ok(());
        }
        match shared.stream.write_all(held) {
            // A receiver may answer, with a 413 say, and close without reading the body. That answer is still wanted.
            Err(error) if is_reset(&error) => {
                (shared.exchange.was_reset, shared.is_spent) = (true, true);
                Ok(())
            }
            result => result,
        }
    }

    fn note_status(&self, exchange: &mut Exchange) {
        exchange.status =
            exchange.status.or_else(|| status_of(self.input()).filter(|status| *status >= 200));
    }
}

impl Transport for Wire {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        self.held += amount;
        if self.held == self.output.len() {
            self.send_held()?;
        }
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        if self.held > 0 {
            self.send_held()?;
        }
        self.output.clear();
        if self.output.capacity() > USUAL_OUTPUT_BYTES {
            self.output = Vec::new();
        }
        if self.unread.len() > MAX_HEAD_BYTES {
            return Err(ureq::Error::LargeResponseHeader(self.unread.len(), MAX_HEAD_BYTES));
        }
        self.input_append_buf();
        let shared = &mut *self.shared.0.lock();
        shared.exchange.is_sent = true;
        let count = shared
            .stream
            .read(&mut self.input[self.unread.end..])
            .inspect_err(|error| shared.exchange.was_reset |= is_reset(error))?;
        self.unread.end += count;
        shared.exchange.has_input |= count > 0;
        self.note_status(&mut shared.exchange);
        Ok(count > 0)
    }

    /// ureq asks before and after every request. Probing is left to the connection, which knows when it is worth a system call.
    fn is_open(&mut self) -> bool {
        if self.input.len() > USUAL_INPUT_BYTES && self.unread.is_empty() {
            (self.input, self.unread) = (Vec::new(), 0..0);
        }
        true
    }

    fn is_tls(&self) -> bool {
        self.is_tls
    }
}

impl Buffers for Wire {
    fn output(&mut self) -> &mut [u8] {
        self.tmp_and_output().1
    }

    /// The scratch space is for chunked bodies, which are never sent.
    fn tmp_and_output(&mut self) -> (&mut [u8], &mut [u8]) {
        if self.output.is_empty() {
            self.output.resize(self.shared.0.lock().exchange.output_bytes, 0);
        }
        (&mut [], &mut self.output[self.held..])
    }

    fn input(&self) -> &[u8] {
        &self.input[self.unread.clone()]
    }

    fn input_append_buf(&mut self) -> &mut [u8] {
        let was_filled = self.unread.end == self.input.len();
        self.input.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        if was_filled && self.input.len() <= MAX_HEAD_BYTES {
            self.input.resize(USUAL_INPUT_BYTES.max(self.input.len() * 2), 0);
        }
        &mut self.input[self.unread.end..]
    }

    fn input_appended(&mut self, amount: usize) {
        self.unread.end += amount;
    }

    fn input_consume(&mut self, amount: usize) {
        self.unread.start += amount;
        self.made_progress = amount > 0;
    }

    fn can_use_input(&self) -> bool {
        self.made_progress && !self.unread.is_empty()
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.shared.0.lock().is_spent = true;
    }
}
