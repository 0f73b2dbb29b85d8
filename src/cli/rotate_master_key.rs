//! `hookwell rotate-master-key`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::app::{DEFAULT_DATA_DIR, Environment, key_variable};
use crate::store::data_dir::MASTER_KEY;
use crate::store::master_key::{self, Rotated};
use crate::store::subscriptions::Resealed;

/// Change the key that encrypts secrets, while the server is stopped
///
/// A key in master.key is replaced by a new one. If the key is in HOOKWELL_MASTER_KEY, give the
/// new one in HOOKWELL_NEW_MASTER_KEY. If this is interrupted, run it again.
#[derive(Args)]
#[command(after_help = "Example:
  hookwell rotate-master-key --data-dir /var/lib/hookwell")]
pub struct Options {
    /// The data directory
    #[arg(long, env = "HOOKWELL_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIR")]
    data_dir: PathBuf,
}

pub fn run(Options { data_dir }: Options) -> Result<()> {
    let (old, new) =
        (Environment::from_environment()?.master_key, key_variable("HOOKWELL_NEW_MASTER_KEY")?);
    let Rotated { resealed, is_in_a_file, replica_files } =
        master_key::rotate(&data_dir, old.as_deref(), new.as_deref())?;
    match resealed {
        None => println!("The database already has the new master key."),
        Some(Resealed { subscriptions, unreadable }) => {
            println!("Changed the master key: subscriptions {subscriptions}");
            if unreadable > 0 {
                println!(
                    "Subscriptions whose secrets were damaged, and stay disabled: {unreadable}"
                );
            }
        }
    }
    if is_in_a_file {
        let file = data_dir.join(MASTER_KEY);
        println!("The new key is in {}. Keep a copy away from this machine.", file.display());
    }
    if old.is_some() {
        println!("Set HOOKWELL_MASTER_KEY to the new key before you start the server.");
    }
    println!(
        "Older backups, and what a replica holds so far, open only with the old key. Take a new backup now.\n\
         If the old key has leaked, delete them, and rotate the secrets that they hold."
    );
    if let Some(files) = replica_files {
        println!(
            "Litestream's files in {} also hold secrets under the old key. Delete that directory, and replicate to a new path.",
            data_dir.join(files).display()
        );
    }
    Ok(())
}
