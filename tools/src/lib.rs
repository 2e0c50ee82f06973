//! The readers of redirect lists and of access logs. They are a library so that tests and the fuzzer reach them without a process.

pub mod lists;
pub mod logs;
