//! Splits a Caddyfile into directives and blocks, and expands its imports.

use std::collections::HashMap;

use crate::read::formats::directive::Directive;
use crate::read::output::Output;
use crate::read::rules::Origin;

/// Blocks and imports are read by recursion, so their depth is bounded.
const MAX_DEPTH: usize = 16;
/// Snippets that import each other twice would otherwise grow without bound.
const MAX_DIRECTIVES: usize = 1_000_000;

/// Returns the sites, without the global options and the snippets.
pub(super) fn parse(text: &str, output: &mut Output) -> Vec<Directive> {
    let directives = read(text, None, output);
    let mut expander = Expander { snippets: HashMap::new(), directives_left: MAX_DIRECTIVES, output };
    let mut sites = expander.expand(&directives, &[], 0);
    sites.retain(|site| !site.words.is_empty());
    sites
}

fn read(text: &str, file: Option<&str>, output: &mut Output) -> Vec<Directive> {
    let mut top = Vec::new();
    let mut open: Vec<Directive> = Vec::new();
    for (line, mut words) in lines_of_words(text) {
        let origin = Origin { file: file.map(Into::into), line };
        let finished = if words == ["}"] {
            open.pop()
        } else if words.pop_if(|last| last == "{").is_none() {
            Some(Directive { words, origin, block: None })
        } else if open.len() < MAX_DEPTH {
            open.push(Directive { words, origin, block: Some(Vec::new()) });
            None
        } else {
            output.report_mistake(&origin, format!("blocks are nested over {MAX_DEPTH} deep"));
            return Vec::new();
        };
        open.last_mut().and_then(|outer| outer.block.as_mut()).unwrap_or(&mut top).extend(finished);
    }
    if let Some(block) = open.last() {
        output.report_mistake(&block.origin, "the block is not closed, so the file may have been cut short");
    }
    top
}

/// A quoted word may span lines, and so may a list of addresses after a comma.
fn lines_of_words(text: &str) -> Vec<(u64, Vec<String>)> {
    let mut lines: Vec<(u64, Vec<String>)> = Vec::new();
    let mut line = 1;
    let mut starts_line = true;
    let mut characters = text.chars().peekable();
    while let Some(first) = characters.next() {
        let first_line = line;
        let mut word = String::new();
        match first {
            '\n' => {
                line += 1;
                let last_word = lines.last().and_then(|(_, words)| words.last());
                starts_line |= !last_word.is_some_and(|last| last.ends_with(','));
                continue;
            }
            '#' => {
                while characters.next_if(|&next| next != '\n').is_some() {}
                continue;
            }
            '\\' if characters.next_if_eq(&'\n').is_some() => {
                line += 1;
                continue;
            }
            _ if first.is_whitespace() => continue,
            '"' | '`' => {
                while let Some(next) = characters.next().filter(|&next| next != first) {
                    line += u64::from(next == '\n');
                    word.push(
                        characters.next_if(|&after| first == '"' && next == '\\' && after == '"').unwrap_or(next),
                    );
                }
            }
            _ => {
                word.push(first);
                word.extend(std::iter::from_fn(|| characters.next_if(|next| !next.is_whitespace())));
            }
        }
        match lines.last_mut().filter(|_| !std::mem::take(&mut starts_line)) {
            Some((_, words)) => words.push(with_defaults(&word)),
            None => {
                starts_line = false;
                lines.push((first_line, vec![with_defaults(&word)]));
            }
        }
    }
    lines
}

/// Replaces each `{$NAME:default}` by its default. The environment of the import is not the server's, so it is not read.
fn with_defaults(word: &str) -> String {
    let mut result = String::new();
    let mut rest = word;
    while let Some((before, after)) = rest.split_once("{$")
        && let Some((variable, after)) = after.split_once('}')
    {
        result += before;
        result +=
            &variable.split_once(':').map_or_else(|| format!("{{${variable}}}"), |(_, default)| default.to_owned());
        rest = after;
    }
    result + rest
}

struct Expander<'a> {
    snippets: HashMap<String, Vec<Directive>>,
    directives_left: usize,
    output: &'a mut Output,
}

impl Expander<'_> {
    fn expand(&mut self, directives: &[Directive], arguments: &[String], depth: usize) -> Vec<Directive> {
        let mut expanded = Vec::new();
        for directive in directives {
            if self.directives_left == 1 || depth > 2 * MAX_DEPTH && self.directives_left > 0 {
                self.output.report_mistake(&directive.origin, "the imports are too many, or import themselves");
                self.directives_left = 0;
            }
            let Some(left) = self.directives_left.checked_sub(1) else { break };
            self.directives_left = left;
            let words: Vec<String> = directive.words.iter().map(|word| with_arguments(word, arguments)).collect();
            match &words[..] {
                [name] if name.starts_with('(') => {
                    self.snippets.insert(name.trim_matches(['(', ')']).to_owned(), directive.children().to_vec());
                }
                [import, name, arguments @ ..] if import == "import" => {
                    let imported = self.snippets.get(name).cloned().unwrap_or_else(|| {
                        let files = self.output.included(&directive.origin, name, depth / 2);
                        files.into_iter().flat_map(|(file, text)| read(&text, Some(&file), self.output)).collect()
                    });
                    expanded.extend(self.expand(&imported, arguments, depth + 1));
                }
                _ => {
                    let block = directive.block.as_ref().map(|block| self.expand(block, arguments, depth + 1));
                    expanded.push(Directive { words, origin: directive.origin.clone(), block });
                }
            }
        }
        expanded
    }
}

fn with_arguments(word: &str, arguments: &[String]) -> String {
    let mut word = word.to_owned();
    for (number, argument) in arguments.iter().enumerate().take(16) {
        if word.contains("{args") && word.len() + argument.len() < 4096 {
            word = word.replacen(&format!("{{args[{number}]}}"), argument, 4).replacen(
                &format!("{{args.{number}}}"),
                argument,
                4,
            );
        }
    }
    word
}
