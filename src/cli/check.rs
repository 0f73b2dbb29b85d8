//! `hookwell check`

use std::path::{Path, PathBuf};

use anstream::println;
use anyhow::{Result, bail};
use clap::Args;

use super::restore::print_next_steps;
use crate::app::{DEFAULT_DATA_DIR, Environment};
use crate::store::check::{self, Census, Verdict};
use crate::store::repair::{self, Repaired};

/// Verify the database, its key and the queue, or save what is left of a damaged one
#[derive(Args)]
#[command(after_help = "Examples:
  hookwell check --data-dir /var/lib/hookwell
  hookwell check --data-dir /var/lib/hookwell --repair /mnt/sound/hookwell")]
pub struct Options {
    /// A data directory, a backup or a database file
    #[arg(long, env = "HOOKWELL_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIR")]
    data_dir: PathBuf,

    /// Write what can be saved to this new data directory, and list what was lost; the original is not changed
    #[arg(long, value_name = "NEW_DIR")]
    repair: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let (master_key, dir) =
        (Environment::from_environment()?.master_key, options.data_dir.display());
    if let Some(to) = &options.repair {
        return repair(&options.data_dir, to, master_key.as_deref());
    }
    match check::check(&options.data_dir, master_key.as_deref())? {
        Verdict::Sound(census) => println!("{dir} is sound: {}", describe(&census)),
        Verdict::Damaged(faults) => bail!(
            "the database in {dir} is damaged:\n{}\nKeep your older backups. A server goes on with what is sound, and --repair saves that to a new directory.",
            list(&faults)
        ),
    }
    Ok(())
}

fn repair(from: &Path, to: &Path, master_key: Option<&str>) -> Result<()> {
    let Repaired { census, losses } = repair::repair(from, to, master_key)?;
    println!("Saved to {}: {}", to.display(), describe(&census));
    match losses.is_empty() {
        true => println!("Nothing was found to be lost."),
        false => println!("This could not be saved as it was:\n{}", list(&losses)),
    }
    print_next_steps(to);
    Ok(())
}

pub(super) fn describe(census: &Census) -> String {
    let Census { subscriptions, events, deliveries_waiting, is_older_format } = census;
    let note = match is_older_format {
        true => {
            "\nIt is in an older format, so only its file and key were verified. `restore` verifies the rest."
        }
        false => "",
    };
    format!(
        "subscriptions {subscriptions}, events {events}, deliveries waiting {deliveries_waiting}{note}"
    )
}

pub(super) fn list(faults: &[String]) -> String {
    Vec::from_iter(faults.iter().map(|fault| format!("  - {fault}"))).join("\n")
}
