//! Divides the limit on open files. Each use keeps to its part, so none can leave another without.

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::engine::dispatch::scheduler::MOST_THREADS;
use crate::engine::egress::SpareFiles;

const MOST_FILES: u64 = 65_536;
const MOST_CALLERS: usize = 10_000;

#[derive(Debug, PartialEq)]
pub struct OpenFiles {
    pub callers: usize,
    pub attempts: u32,
    pub spare: SpareFiles,
}

impl OpenFiles {
    /// Raises the process's limit as far as is allowed and useful. Call it before any thread starts: see `grow_table`.
    pub fn claim() -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let (current, wanted) =
            (current.unwrap_or(u64::MAX), maximum.unwrap_or(u64::MAX).min(MOST_FILES));
        // If the system refuses, the current limit is used.
        let raised = current < wanted
            && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
        let limit = if raised { wanted } else { current.min(MOST_FILES) };
        grow_table(limit);
        Self::divide(limit as usize)
    }

    /// What is left is for the database, and for tests and replays.
    fn divide(limit: usize) -> Self {
        let most = SpareFiles::default();
        Self {
            callers: MOST_CALLERS.min(limit / 2),
            attempts: MOST_THREADS.min(limit as u32 / 4),
            spare: SpareFiles {
                idle_connections: most.idle_connections.min((limit / 8).saturating_sub(64).max(1)),
                lookups: most.lookups.min(limit / 32),
            },
        }
    }
}

/// Once a process has threads, Linux holds up each new connection for tens of milliseconds whenever it grows the table of open files.
/// So one organisation's burst would delay the others. Opening the highest allowed descriptor now gives the table its full size for good.
fn grow_table(limit: u64) {
    fcntl_dupfd_cloexec(std::io::stderr(), limit as i32 - 1).ok();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_limit_leaves_160_files_over_and_a_high_one_limits_nothing() {
        let spare = SpareFiles { idle_connections: 64, lookups: 32 };
        assert_eq!(OpenFiles::divide(1024), OpenFiles { callers: 512, attempts: 256, spare });
        let all = OpenFiles {
            callers: MOST_CALLERS,
            attempts: MOST_THREADS,
            spare: SpareFiles::default(),
        };
        assert_eq!(OpenFiles::divide(32_768), all);
    }
}
