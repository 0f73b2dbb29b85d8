//! Decides which delivery goes when, and gives each attempt a thread.

mod bulk;
mod crowding;
mod dispatcher;
mod finished;
mod refill;
pub mod scheduler;
mod totals;
mod verdict;
mod wakeup;
mod workers;

pub use bulk::BulkChanges;
pub use dispatcher::Dispatcher;
pub use finished::{Finished, RESULTS_A_COMMIT, Skipped};
pub use verdict::{Case, Fate, Reply, Verdict};
pub use wakeup::Wakeup;
