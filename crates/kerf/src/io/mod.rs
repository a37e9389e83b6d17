//! The files and streams that commands read and write.

pub mod destination;
pub mod file;
pub mod input;
pub mod output;
