//! Any bytes read as a list give messages that are one line each, and rows that a server takes unchanged.
#![no_main]

use shunt::lists::{Item, List, Options};
use shunt_primary::ImportRow;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(list) = List::open(data, &Options::default()) else { return };
    for item in list {
        match item.expect("memory can be read").1 {
            Item::Row(row) => {
                let sent = serde_json::to_string(&row).expect("a row is plain data");
                assert_eq!(serde_json::from_str::<ImportRow>(&sent).expect("a valid row"), row);
            }
            Item::Warning(message) | Item::Unusable(_, message) => assert!(!message.contains(char::is_control)),
            Item::Repeat => {}
        }
    }
});
