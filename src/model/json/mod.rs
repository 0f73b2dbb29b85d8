//! JSON that is read in place, so that it is passed on exactly as it was written.

pub mod data;
pub mod decimal;
pub mod index;
pub mod literal;
pub mod path;
pub mod pointer;
pub mod text;
