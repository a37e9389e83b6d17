//! What kerf does on AWS.

pub mod calls;
