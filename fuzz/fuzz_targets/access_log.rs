//! Any bytes are read to their end, and the same bytes give the same clicks.
#![no_main]

use shunt::logs::Log;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [first, second] =
        [(); 2].map(|()| Log::new(data).collect::<Result<Vec<_>, _>>().expect("memory does not fail"));
    assert_eq!(first, second);
});
