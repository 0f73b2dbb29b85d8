//! Runs the real binary and does it harm. What was promised is kept in a ledger outside it.
//!
//! ```sh
//! cargo test --test torture
//! HOOKWELL_TORTURE_KILLS=500 HOOKWELL_TORTURE_SEED=2 cargo test --release --test torture kills -- --nocapture
//! HOOKWELL_TORTURE_FAULTS=200 cargo test --release --test torture random_disk_faults -- --nocapture
//! cargo test --test torture sync_order -- --ignored --nocapture    # needs strace
//! tests/torture/full-disk.sh                                       # needs unshare
//! ```

#[path = "../support/mod.rs"]
mod support;

mod consumer;
#[cfg(target_os = "linux")]
mod disk_faults;
#[cfg(target_os = "linux")]
mod faulty_disk;
mod full_disk;
mod kills;
#[cfg(target_os = "linux")]
mod kills_at_each_step;
mod ledger;
mod stopping;
mod sync_order;
mod traffic;
mod trial;
