//! When the last sound backup was taken. It is a file beside the database, since `hookwell backup` changes nothing inside it.

use std::fs;
use std::path::Path;

use super::{data_dir, durable};
use crate::model::time::{MINUTE, Timestamp};

const FILE: &str = "last-backup";

/// A time that is still to come was written by a wrong clock, and counts as none.
pub fn read(data_dir: &Path, now: Timestamp) -> Option<Timestamp> {
    let text = fs::read_to_string(data_dir.join(FILE)).ok()?;
    Timestamp::parse_exact(text.trim()).ok().filter(|taken_at| *taken_at <= now + MINUTE)
}

/// Keeps the later of this time and the one that is known.
pub fn note(data_dir: &Path, taken_at: Timestamp, now: Timestamp) -> anyhow::Result<()> {
    // A backup that is itself backed up stays as it is.
    if data_dir::has_been_served(data_dir) && read(data_dir, now) < Some(taken_at) {
        durable::replace(data_dir, FILE, &taken_at.to_string())?;
    }
    Ok(())
}
