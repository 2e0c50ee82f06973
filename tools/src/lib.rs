//! The readers of access logs. They are a library so that tests and the fuzzer reach them without a process.

pub mod logs;
