//! What the views of `explain`, `top` and `plan` are made of.

pub mod line;
pub mod words;
