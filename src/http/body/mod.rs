//! Reads request bodies, within limits of size, time and total memory. A body that has filled less
//! than half of its reserved memory must keep arriving steadily, so a slow client cannot hoard memory.

#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::model::error::{Error, Result};
use crate::model::id::OrganisationKey;
use crate::model::limits;
use crate::model::share::{Portion, Share};
use crate::service::catalog_import;

const HEAD_START: Duration = Duration::from_secs(4);
const MEMORY_TIMEOUT: Duration = Duration::from_secs(5);
/// Bodies up to this size reserve no memory, so small calls never wait for large ones.
const UNRESERVED_BYTES: usize = 32 << 10;

// Batches are large and forms need no key, so each has its own pool and cannot keep events waiting.
static MEMORY: LazyLock<MemoryPool> = LazyLock::new(|| MemoryPool::new(32 << 20));
static FORM_MEMORY: LazyLock<MemoryPool> = LazyLock::new(|| MemoryPool::new(8 << 20));
static BATCH_MEMORY: LazyLock<MemoryPool> = LazyLock::new(|| MemoryPool::new(48 << 20));

struct MemoryPool {
    bytes: Arc<Share>,
    /// Room for one more whole body. Without it, growing bodies could all wait for each other.
    spare: Semaphore,
}

impl MemoryPool {
    /// One organisation leaves room for another's largest batch.
    fn new(bytes: usize) -> Self {
        Self { bytes: Share::new(bytes, bytes / 3 * 2), spare: Semaphore::new(1) }
    }
}

#[derive(Clone, Copy)]
pub struct Limit {
    bytes: usize,
    time: Duration,
    refusal: &'static str,
    memory: &'static LazyLock<MemoryPool>,
}

impl Limit {
    pub const ORDINARY: Self = Self {
        bytes: limits::BODY_BYTES,
        time: limits::BODY_TIME,
        refusal: "The body can be at most 256 KiB.",
        memory: &MEMORY,
    };
    pub const FORM: Self = Self { memory: &FORM_MEMORY, ..Self::ORDINARY };
    /// The data, and room for the event's other fields.
    pub const EVENT: Self = Self {
        bytes: limits::DATA_BYTES + (16 << 10),
        refusal: "An event's data can be at most 1 MiB.",
        ..Self::ORDINARY
    };
    pub const BATCH: Self = Self {
        bytes: limits::BATCH_BYTES,
        refusal: "A batch can be at most 16 MiB.",
        memory: &BATCH_MEMORY,
        ..Self::ORDINARY
    };
    /// The file, and room for a form around it.
    pub const IMPORT: Self = Self {
        bytes: limits::IMPORT_BYTES + (16 << 10),
        refusal: catalog_import::TOO_LARGE,
        ..Self::BATCH
    };
}

pub struct Received {
    pub bytes: Vec<u8>,
    /// Keep it for as long as the bytes, or what was made of them, are in memory.
    pub memory: Reservation,
}

/// The memory that one body holds.
#[derive(Default)]
pub struct Reservation {
    bytes: usize,
    portions: Vec<Portion>,
    spare: Option<SemaphorePermit<'static>>,
}

impl Reservation {
    async fn grow_to(&mut self, bytes: usize, sender: OrganisationKey, limit: Limit) -> Result<()> {
        tokio::select! {
            biased;
            portion = limit.memory.bytes.take(sender, bytes - self.bytes) => {
                self.portions.push(portion);
                self.bytes = bytes;
            }
            spare = limit.memory.spare.acquire(), if self.bytes > 0 => {
                (self.spare, self.bytes) = (Some(spare.map_err(Error::internal)?), limit.bytes);
            }
            () = tokio::time::sleep(MEMORY_TIMEOUT) => {
                return Err(Error::unavailable("Too many large requests are under way."));
            }
        }
        Ok(())
    }

    /// The deadline for the next piece of the body, counted from its start.
    fn time_allowed(&self, arrived: usize, limit: Limit) -> Duration {
        if self.bytes <= 2 * arrived {
            return limit.time;
        }
        HEAD_START + limit.time.mul_f64(arrived as f64 / self.bytes as f64)
    }
}

pub async fn read(mut request: Request, sender: OrganisationKey, limit: Limit) -> Result<Received> {
    collect(request.body_mut(), sender, limit).await
}

async fn collect(body: &mut Body, sender: OrganisationKey, limit: Limit) -> Result<Received> {
    let declared = body.size_hint().exact().map(|bytes| bytes as usize);
    let (mut bytes, mut memory, mut started) = (Vec::new(), Reservation::default(), Instant::now());
    let mut piece = Bytes::new();
    loop {
        let size = declared.unwrap_or(bytes.len() + piece.len());
        if size > limit.bytes {
            return Err(Error::too_large(limit.refusal));
        }
        if size > UNRESERVED_BYTES.max(memory.bytes) {
            let asked = Instant::now();
            memory.grow_to(declared.unwrap_or(limit.bytes.min(2 * size)), sender, limit).await?;
            started += asked.elapsed();
        }
        bytes.reserve_exact(size.max(memory.bytes) - bytes.len());
        bytes.extend_from_slice(&piece);
        let late =
            |_| Error::timeout("The body arrived too slowly: it has 30 seconds, at an even pace.");
        let deadline = started + memory.time_allowed(bytes.len(), limit);
        let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(late)? else {
            return Ok(Received { bytes, memory });
        };
        let frame = frame.map_err(|cause| match cause.into_inner().downcast::<Error>() {
            Ok(refusal) => *refusal,
            Err(cause) => Error::timeout(format!("The body was cut short: {cause}.")),
        })?;
        // Any other frame holds trailers.
        piece = frame.into_data().unwrap_or_default();
    }
}
