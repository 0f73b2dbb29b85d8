//! Types and rules, with no I/O.

pub mod access;
#[cfg(test)]
pub mod arbitrary;
pub mod branding;
pub mod clock;
pub mod delivery;
pub mod durations;
pub mod error;
pub mod event;
pub mod excerpt;
pub mod id;
pub mod input;
pub mod json;
pub mod limits;
pub mod mail;
pub mod page;
pub mod search;
pub mod share;
pub mod subscription;
pub mod svix;
pub mod time;
