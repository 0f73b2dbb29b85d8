//! The file and its connections: opening, writing, checkpoints, space, migrations, backup and checks.

pub mod backup;
pub mod backup_dir;
mod backup_room;
mod beside;
pub(super) mod bookmark;
pub mod check;
pub(super) mod columns;
pub(super) mod commit;
pub(super) mod damage;
pub mod data_dir;
pub(super) mod db;
mod durable;
pub(super) mod install;
pub mod last_backup;
mod litestream;
pub mod master_key;
pub(super) mod migrations;
mod pages;
pub mod raw;
pub mod scrub;
pub mod space;
pub(super) mod stray_log;
pub(super) mod takeover;
pub(super) mod tx;
pub mod vault;
pub(super) mod wal;
pub(super) mod writer;
