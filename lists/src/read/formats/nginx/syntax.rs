//! Reads nginx's syntax a line at a time. Entries that stand in no block are imported at once, so that a list of them may
//! be of any length. All else is held until the end.

use super::maps;
use crate::read::formats::directive::Directive;
use crate::read::item::Problem;
use crate::read::output::Output;
use crate::read::rules::Origin;
use crate::read::text::quoted;

/// Blocks are translated by recursion, so their depth is bounded.
const MAX_DEPTH: usize = 16;
/// Past this many statements in memory, a map's further entries are imported at once, with the default status.
const MAX_HELD_STATEMENTS: usize = 500_000;
const MAX_STATEMENT_BYTES: usize = 1 << 20;
/// Outside all blocks, a statement that starts with none of these is an entry of a map.
const DIRECTIVES: &str = "add_header break daemon default_type deny allow env error_log error_page access_log events geo gzip \
    http if include index listen load_module location log_format map pid resolver return rewrite root sendfile server set \
    stream try_files types upstream user charset expires";

/// What a file holds.
#[derive(Default)]
pub(super) struct Statements {
    pub directives: Vec<Directive>,
    /// The entries outside all blocks that cannot be links.
    pub bare_entries: Vec<Directive>,
}

#[derive(Default)]
pub(super) struct Reader {
    top: Statements,
    open_blocks: Vec<Directive>,
    /// The statement that is being read.
    words: Vec<String>,
    origin: Origin,
    /// The text from a quote that has not been closed yet.
    open_quote: String,
    file: Option<std::sync::Arc<str>>,
    include_depth: usize,
    held_statements: usize,
    /// How many blocks beyond the greatest depth are open. Their content is dropped.
    excess_depth: usize,
}

fn is_directive(name: &str) -> bool {
    let is_compound = name.contains('_')
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    is_compound || DIRECTIVES.split_ascii_whitespace().any(|known| known == name)
}

impl Reader {
    pub fn has_directives(&self) -> bool {
        !self.top.directives.is_empty() || !self.top.bare_entries.is_empty() || !self.open_blocks.is_empty()
    }

    /// Whether the statement that is being read is an entry of a map, which never spans lines by design.
    fn is_in_entry(&self) -> bool {
        match self.open_blocks.last() {
            Some(block) => block.name() == "map",
            None => self.words.first().is_none_or(|first| !is_directive(first)),
        }
    }

    pub fn read_line(&mut self, text: &str, line: u64, output: &mut Output) {
        let continued =
            (!self.open_quote.is_empty()).then(|| format!("{} {text}", std::mem::take(&mut self.open_quote)));
        let mut rest = continued.as_deref().unwrap_or(text).trim_ascii_start();
        if self.words.len() >= 2 && self.is_in_entry() && !rest.starts_with([';', '{']) {
            self.drop_statement(output);
        }
        while let Some(first) = rest.chars().next().filter(|&first| first != '#') {
            if self.words.is_empty() {
                self.origin = Origin { file: self.file.clone(), line };
            }
            let mut after = &rest[first.len_utf8()..];
            match first {
                ';' => self.end_statement(output),
                '{' => self.open_block(output),
                '}' => self.close_block(output),
                _ => match read_word(rest) {
                    Some((word, after_word)) => {
                        self.words.extend((self.words.len() < MAX_STATEMENT_BYTES / 100).then_some(word));
                        after = after_word;
                    }
                    None if !self.is_in_entry() && rest.len() < MAX_STATEMENT_BYTES / 16 => {
                        return self.open_quote = rest.into();
                    }
                    None => {
                        self.words.clear();
                        return output.report_mistake(&self.origin, "a quote is not closed");
                    }
                },
            }
            rest = after.trim_ascii_start();
        }
    }

    pub fn finish(&mut self, output: &mut Output) -> Statements {
        self.drop_statement(output);
        while let Some(block) = self.open_blocks.last() {
            if block.name() != "map" {
                output.report_mistake(&block.origin, "the block is not closed, so the file may have been cut short");
            }
            self.close_block(output);
        }
        std::mem::take(&mut self.top)
    }

    fn open_block(&mut self, output: &mut Output) {
        let mut words = std::mem::take(&mut self.words);
        // A title with no `;` may stand before a map.
        if let Some(at) = words.len().checked_sub(3).filter(|&at| words[at] == "map") {
            words.drain(..at);
        }
        if self.open_blocks.len() < MAX_DEPTH {
            return self.open_blocks.push(Directive { words, origin: self.origin.clone(), block: Some(Vec::new()) });
        }
        if self.excess_depth == 0 {
            output.report_mistake(&self.origin, format!("blocks are nested over {MAX_DEPTH} deep"));
        }
        self.excess_depth += 1;
    }

    fn close_block(&mut self, output: &mut Output) {
        self.drop_statement(output);
        if self.excess_depth > 0 {
            self.excess_depth -= 1;
        } else if let Some(block) = self.open_blocks.pop() {
            self.hold(block, output);
        }
    }

    /// Reports the statement that is being read, if there is one, as unfinished.
    fn drop_statement(&mut self, output: &mut Output) {
        let is_script = self.open_blocks.iter().any(|block| block.name().ends_with("_block"));
        if let Some(first) = self.words.first().filter(|_| !is_script) {
            output.report_mistake(&self.origin, format!("the entry for {} does not end in `;`", quoted(first)));
        }
        self.words.clear();
        self.open_quote.clear();
    }

    fn end_statement(&mut self, output: &mut Output) {
        let is_bare_entry = self.open_blocks.is_empty() && self.is_in_entry();
        let statement = Directive { words: std::mem::take(&mut self.words), origin: self.origin.clone(), block: None };
        let overflows_map =
            self.held_statements >= MAX_HELD_STATEMENTS && self.open_blocks.last().is_some_and(maps::is_keyed_by_path);
        match &statement.words[..] {
            [] => {}
            [include, pattern] if include == "include" => self.include(&statement.origin, pattern, output),
            _ if is_bare_entry || overflows_map => {
                if !maps::import_as_link(&statement, None, output) {
                    if is_bare_entry { self.top.bare_entries.push(statement) } else { self.hold(statement, output) }
                }
            }
            _ => self.hold(statement, output),
        }
    }

    fn hold(&mut self, directive: Directive, output: &mut Output) {
        self.held_statements += 1;
        if self.held_statements == 4 * MAX_HELD_STATEMENTS {
            output.skip(
                directive.origin.line,
                Problem::syntax("the file has too many directives, so the rest is left out"),
            );
        }
        if self.excess_depth == 0 && self.held_statements < 4 * MAX_HELD_STATEMENTS {
            let outer = self.open_blocks.last_mut().and_then(|block| block.block.as_mut());
            outer.unwrap_or(&mut self.top.directives).push(directive);
        }
    }

    fn include(&mut self, origin: &Origin, pattern: &str, output: &mut Output) {
        // These stock files say nothing about redirects, and are seldom copied with a site's own.
        if ["mime.types", "_params", "fastcgi.conf", "options-ssl-nginx.conf"]
            .iter()
            .any(|name| pattern.ends_with(name))
        {
            return;
        }
        for (file, text) in output.included(origin, pattern, self.include_depth) {
            let outer_file = self.file.replace(file.into());
            self.include_depth += 1;
            for (line, number) in text.lines().zip(1..) {
                self.read_line(line, number, output);
            }
            self.drop_statement(output);
            self.include_depth -= 1;
            self.file = outer_file;
        }
    }
}

/// Returns the first word, unescaped as nginx does it, and the text after it. Returns `None` if its quote is not closed.
fn read_word(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''));
    let mut characters = text[usize::from(quote.is_some())..].chars();
    let mut word = String::new();
    loop {
        let before = characters.as_str();
        match characters.next() {
            None => return quote.is_none().then_some((word, "")),
            Some('\\') => match characters.next() {
                Some(literal @ ('"' | '\'' | '\\')) => word.push(literal),
                Some('t') => word.push('\t'),
                Some('r') => word.push('\r'),
                Some('n') => word.push('\n'),
                other => word.extend(['\\'].into_iter().chain(other)),
            },
            closing @ Some(_) if closing == quote => return Some((word, characters.as_str())),
            Some('{') if word.ends_with('$') => word.push('{'),
            Some(end) if quote.is_none() && (end.is_ascii_whitespace() || matches!(end, ';' | '{')) => {
                return Some((word, before));
            }
            Some(other) => word.push(other),
        }
    }
}
