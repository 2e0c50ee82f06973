//! Any frames get well-formed ones in answer, however the reads fall.
#![no_main]

#[path = "../../server/tests/common/mod.rs"]
mod common;

use std::cell::RefCell;

use common::InMemory;

thread_local!(static SERVER: RefCell<InMemory> = RefCell::new(InMemory::new()));

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&step, frames)) = data.split_first() else { return };
    SERVER.with_borrow_mut(|server| common::http2::check_any_frames(server, frames, usize::from(step) + 1));
});
