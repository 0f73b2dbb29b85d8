//! Work in the background. Each task has a thread of its own, so one that fails or is slow stops no other.

mod api_log;
mod audit_log;
mod backups;
mod delayed;
mod erasure;
mod mail;
mod queues;
mod recovery;
mod retention;
mod routine;
mod runner;
mod turns;

pub use api_log::ApiLog;
pub use audit_log::prune_audit_log;
pub use backups::BackupSchedule;
pub use delayed::release_delayed;
pub use erasure::{empty_log, erase_deliveries, finish_erasures, scrub_old_pages};
pub use mail::send_mail;
pub use queues::{review_health, watch_queues};
pub use recovery::Recoveries;
pub use retention::{Periods, measure_usage, pruning, shrink_file};
pub use routine::{
    check_writing, close_idle_connections, continue_bulk_changes, count_new_rows, report_damage,
};
pub use runner::Upkeep;
