//! The threads on which templates, projections and very large bodies are built. The scheduler lets only a few be built at once.
//!
//! Any worker could do the job itself. But a thread keeps the stack that it has touched, and glibc's allocator keeps freed
//! memory apart for each group of threads, so what one template needs for a moment would stay taken many times over.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Sender};

use parking_lot::Mutex;

use crate::fatal;

type Job = Box<dyn FnOnce() + Send>;

/// The threads end when this is dropped.
#[derive(Default)]
pub struct Builders {
    /// The most recently idle is last, and goes first.
    idle: Mutex<Vec<Sender<Job>>>,
}

impl Builders {
    /// Waits for the job. It is an error if the job panics, or no thread can be started.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let idle = self.idle.lock().pop();
        let builder = idle.map_or_else(hire, Ok)?;
        let (reply, replied) = mpsc::sync_channel(1);
        builder.send(Box::new(move || drop(reply.send(job())))).ok();
        let output = replied.recv().map_err(io::Error::other);
        self.idle.lock().push(builder);
        output
    }
}

fn hire() -> io::Result<Sender<Job>> {
    let (builder, jobs) = mpsc::channel::<Job>();
    fatal::spawn("builder", move || {
        jobs.iter().for_each(|job| drop(catch_unwind(AssertUnwindSafe(job))))
    })?;
    Ok(builder)
}
