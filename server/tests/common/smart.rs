//! A link whose smart fields are given as bytes.

use shunt_engine::{Code, Draft, Key, RecordParts, Rules, Table};
use shunt_server::meter::Meters;
use shunt_server::{Context, Setup, Timeouts};

use super::{Answer, InMemory};

/// Has the sample links and `/smart`. Returns `None` if the table refuses the bytes.
pub fn table_with_smart_link(smart: &[u8]) -> Option<Table> {
    let mut table = super::table();
    let mut draft = Draft::new(table.view());
    let target = "/own".to_owned().try_into().unwrap();
    let parts = RecordParts { target: &target, rules: Rules::default(), serial: draft.next_serial(), smart };
    draft.put_parts(&Key { host: None, code: Code::from_text("smart").unwrap() }, &parts, &[]).ok()?;
    let payload = draft.finish()?;
    table.apply(&payload).ok().map(|()| table)
}

pub fn serve_smart_link(smart: &[u8]) -> Option<InMemory> {
    let mut table = table_with_smart_link(smart)?;
    let stack = super::stack(&table.reader(), &Meters::default(), Setup::default());
    let mut memory = InMemory { context: Context::new(stack, Timeouts::default()), ..InMemory::new() };
    memory.set_time(0);
    memory.connect(false);
    Some(memory)
}

pub fn browser_request(path: &str) -> String {
    format!(
        "GET /{path} HTTP/1.1\r\nHost: s.example\r\nUser-Agent: Mozilla/5.0 (X11; Linux x86_64) Firefox/133.0\r\n\
         Accept-Language: en-GB,en;q=0.5\r\nCookie: a=b\r\nReferer: https://news.example/\r\n\r\n"
    )
}

/// Returns whether the table took the bytes. If so, a visit must get exactly one well-formed answer.
pub fn check_any_smart_fields(smart: &[u8]) -> bool {
    let Some(mut memory) = serve_smart_link(smart) else { return false };
    let bytes = memory.send(browser_request("smart?v=1").as_bytes());
    let mut rest = &bytes[..];
    let answer = Answer::read(&mut rest, true).unwrap();
    assert!(rest.is_empty() && answer.location().bytes().all(|byte| byte.is_ascii_graphic()), "{answer:?}");
    true
}
