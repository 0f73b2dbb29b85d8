//! `hookwell restore`

use std::path::{Path, PathBuf};

use anstream::println;
use anyhow::{Result, bail};
use clap::Args;

use super::backup::progress;
use super::check::{describe, list};
use crate::app::{DEFAULT_DATA_DIR, Environment};
use crate::store::backup;
use crate::store::check::Verdict;
use crate::store::clients::WorkingKey;

/// Make a new data directory from a backup, or from a database file that Litestream restored
#[derive(Args)]
#[command(after_help = "Examples:
  hookwell restore /var/backups/hookwell/monday --data-dir restored
  HOOKWELL_MASTER_KEY=hwm_... hookwell restore replica.db --data-dir restored")]
pub struct Options {
    /// A backup's directory, or a database file; its key is HOOKWELL_MASTER_KEY, or the master.key beside the file
    backup: PathBuf,

    /// The new data directory; nothing there is overwritten
    #[arg(long, env = "HOOKWELL_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIR")]
    data_dir: PathBuf,
}

pub fn run(options: Options) -> Result<()> {
    let master_key = Environment::from_environment()?.master_key;
    let Options { backup: from, data_dir } = options;
    match backup::restore(&from, &data_dir, master_key.as_deref(), progress()?)? {
        Verdict::Sound(census) => {
            println!("Restored to {}: {}", data_dir.display(), describe(&census))
        }
        Verdict::Damaged(faults) => bail!(
            "the backup is damaged, so nothing was restored:\n{}\nChoose another backup, or save what is sound in this one with `hookwell check --repair`.",
            list(&faults)
        ),
    }
    print_next_steps(&data_dir);
    Ok(())
}

pub(super) fn print_next_steps(data_dir: &Path) {
    print_keys(data_dir);
    println!("To look at it before it sends anything, serve it with --hold-deliveries.");
}

fn print_keys(data_dir: &Path) {
    match backup::working_keys(data_dir) {
        Ok(keys) if keys.is_empty() => println!("No client has an API key that works in the copy."),
        Ok(keys) => {
            println!(
                "These API keys work in the copy. Revoke again any that you revoked after it was made:"
            );
            for WorkingKey { id, hint, organisation, client } in keys {
                println!("  - {id}, ending in {hint}, of the client {client:?} in {organisation}");
            }
        }
        Err(error) => println!("Its API keys cannot be listed, so review them all: {error:#}"),
    }
}
