//! Any bytes get well-formed answers, and the same ones however the reads fall. A port for TLS survives them.
#![no_main]

#[path = "../../server/tests/common/mod.rs"]
mod common;

use std::cell::RefCell;

use common::{Answer, InMemory};

thread_local!(static SERVER: RefCell<InMemory> = RefCell::new(InMemory::new()));

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&step, input)) = data.split_first() else { return };
    SERVER.with_borrow_mut(|server| {
        server.connect(true);
        input.chunks(usize::from(step) + 1).for_each(|piece| _ = server.send(piece));

        if input.starts_with(common::http2::PREFACE) {
            return;
        }
        let (whole, _) = server.exchange([input]);
        let (split, _) = server.exchange(input.chunks(usize::from(step) + 1));
        // A bad head that arrives in pieces is refused only once it ends.
        let unsent = whole.strip_prefix(&split[..]).expect("the same answers");
        assert!(unsent.is_empty() || unsent.starts_with(b"HTTP/1.1 4") || unsent.starts_with(b"HTTP/1.1 505"));

        let mut rest = &whole[..];
        while let Some(head_bytes) = rest.windows(4).position(|bytes| bytes == b"\r\n\r\n") {
            let has_body = rest[head_bytes + 4..].starts_with(b"<");
            let answer = Answer::read(&mut rest, has_body).expect("an answer");
            let location = answer.location();
            assert!(location.bytes().all(|byte| byte.is_ascii_graphic()));
            assert!(!location.starts_with("//") && !location.starts_with("/\\"));
        }
        assert!(rest.is_empty());
    });
});
