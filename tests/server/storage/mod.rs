//! The database file: failed writes, retention, budgets, backups, damage and older files.

mod backup;
mod bad_rows;
mod budget;
mod damage;
mod fixture;
mod invariants;
mod master_key;
mod model;
mod own_retention;
mod put_back;
mod repair;
mod retention;
mod scheduled_backups;
mod usage;
mod writes;
