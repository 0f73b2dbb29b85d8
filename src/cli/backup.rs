//! `hookwell backup`

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::check::{describe, list};
use crate::app::{DEFAULT_DATA_DIR, Environment};
use crate::model::clock::Clock;
use crate::store::backup::{self, Report, Stage};
use crate::store::check::Verdict;
use crate::store::last_backup;

/// Write a verified copy of the data, even while the server runs
#[derive(Args)]
#[command(after_help = "Example:
  hookwell backup /var/backups/hookwell/monday --data-dir /var/lib/hookwell")]
pub struct Options {
    /// Where to write the copy; nothing there is overwritten
    dir: PathBuf,

    /// The data directory to copy
    #[arg(long, env = "HOOKWELL_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIR")]
    data_dir: PathBuf,

    /// Leave out master.key, to keep it elsewhere; the copy cannot be restored without it
    #[arg(long)]
    without_key: bool,
}

pub fn run(options: Options) -> Result<()> {
    let master_key = Environment::from_environment()?.master_key;
    let clock = Clock::default();
    let taken_at = clock.wall();
    let verdict = backup::backup(
        &options.data_dir,
        &options.dir,
        master_key.as_deref(),
        !options.without_key,
        progress()?,
    )?;
    let dir = options.dir.display();
    match verdict {
        Verdict::Sound(census) => {
            println!("Wrote a verified backup to {dir}: {}", describe(&census));
            if let Err(error) = last_backup::note(&options.data_dir, taken_at, clock.wall()) {
                eprintln!("warning: the server will not know of this backup: {error:#}");
            }
        }
        Verdict::Damaged(faults) => bail!(
            "the copy is damaged:\n{}\nIt is kept in {dir}, and marked with {}. Keep your older backups.",
            list(&faults),
            backup::DAMAGE_MARK
        ),
    }
    Ok(())
}

/// Shows only on a terminal.
pub(super) fn progress() -> Result<Report> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}")?;
    let bar = ProgressBar::no_length()
        .with_style(style)
        .with_message("Copying")
        .with_finish(ProgressFinish::AndClear);
    Ok(Arc::new(move |progress| {
        match progress {
            Stage::Copying { bytes, of } => {
                bar.set_length(of);
                bar.set_position(bytes);
            }
            Stage::Verifying if bar.message() != "Verifying" => bar.set_message("Verifying"),
            Stage::Verifying => {}
        }
        ControlFlow::Continue(())
    }))
}
