//! nginx's configuration: whole servers, a snippet for one, a `map`, or only a map's entries.
//!
//! `syntax` reads the directives. A map's literal entries become links, in `maps`. `servers`, `locations` and `script`
//! translate the rest into rules, in the order in which nginx applies it.

mod locations;
mod maps;
mod script;
mod servers;
mod syntax;
mod variables;

use self::syntax::Reader;
use crate::lines::Line;
use crate::read::format::Format;
use crate::read::output::Output;
use crate::read::parser::Parser;
use crate::read::sample::Sample;
use crate::read::text::words;

#[derive(Default)]
pub struct NginxParser(Reader);

impl Parser for NginxParser {
    fn format(&self) -> Format {
        Format::Nginx
    }

    fn feed(&mut self, line: &Line, output: &mut Output) {
        if let Some(text) = output.text_of(line) {
            self.0.read_line(text, line.number, output);
        }
    }

    fn finish(&mut self, output: &mut Output) {
        let directives = self.0.finish(output);
        servers::translate(directives, output);
    }

    fn has_header(&self) -> bool {
        self.0.has_directives()
    }
}

fn is_server_directive(text: &str) -> bool {
    let text = text.split(" #").next().unwrap_or_default().trim_ascii();
    match words(text).next().map(|first| first.trim_end_matches('{')) {
        Some("server" | "http") => {
            text.split('{').next().is_some_and(|name| !name.trim().contains(' ')) && text.contains('{')
        }
        Some("location") => text.contains('{'),
        Some("rewrite" | "server_name") => text.ends_with(';'),
        _ => false,
    }
}

pub fn has_marks(sample: &Sample) -> bool {
    sample.texts().any(|text| opens_map(text) || is_server_directive(text)) || sample.one_text_in(3, is_statement)
}

fn opens_map(text: &str) -> bool {
    let mut words = words(text);
    words.next() == Some("map") && words.next().is_some_and(|key| key.contains('$'))
}

/// Whether the line is several words and a final `;`. A table's row has a `;` between its cells too.
fn is_statement(text: &str) -> bool {
    let words: Vec<&str> = words(text).collect();
    let [first, .., last] = words[..] else { return false };
    let is_one_word = |word: &str| word.starts_with(['"', '\'']) || !word.contains(';');
    !first.contains(';') && last.strip_suffix(';').is_some_and(is_one_word)
}
