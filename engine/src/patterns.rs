//! Codes with `:name` segments or a final `*`, and the trie that matches them.

use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;
use rpds::HashTrieMapSync;

use crate::domains::DomainId;
use crate::key::{Code, Host, Key};
use crate::path::{fold_case, without_slash};
use crate::record::Record;
use crate::wire::Malformed;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece<'a> {
    Literal(&'a [u8]),
    Named(&'a [u8]),
    Splat,
}

pub(crate) fn is_name_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    without_slash(path).split(|&byte| byte == b'/')
}

fn pieces(pattern: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    segments(pattern).map(|segment| match segment {
        b"*" => Piece::Splat,
        [b':', name @ ..] if name.first().is_some_and(u8::is_ascii_alphabetic) && name.iter().all(is_name_byte) => {
            Piece::Named(name)
        }
        _ => Piece::Literal(segment),
    })
}

/// The part of `raw_path` that `name` stands for in `pattern`, which matched that path.
pub(crate) fn capture<'a>(pattern: &[u8], raw_path: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let mut rest = raw_path;
    for piece in pieces(pattern) {
        let (segment, after) = first_segment(rest);
        match piece {
            Piece::Named(named) if named == name => return Some(segment),
            Piece::Splat if name == b"splat" => return Some(rest),
            _ => rest = after.unwrap_or_default(),
        }
    }
    None
}

fn first_segment(path: &[u8]) -> (&[u8], Option<&[u8]>) {
    match path.iter().position(|&byte| byte == b'/') {
        Some(slash) => (&path[..slash], Some(&path[slash + 1..])),
        None => (path, None),
    }
}

/// The syntax of patterns.
pub struct Pattern;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("has a `*` that is not a whole, final segment, which is unsupported")]
    MisplacedWildcard,
    #[error("has a placeholder that is not a whole segment, which is unsupported")]
    PartialPlaceholder,
    #[error("uses the placeholder `:{0}` twice")]
    RepeatedName(String),
}

impl Pattern {
    /// Whether `code`, in a place where patterns are allowed, is one.
    pub fn detect(code: &Code) -> Result<bool, PatternError> {
        let pieces: Vec<Piece<'_>> = pieces(code.as_str().as_bytes()).collect();
        for (at, &piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Splat if at + 1 < pieces.len() => return Err(PatternError::MisplacedWildcard),
                Piece::Literal(text) if text.contains(&b'*') => return Err(PatternError::MisplacedWildcard),
                Piece::Literal([b':', first, ..]) if first.is_ascii_alphabetic() => {
                    return Err(PatternError::PartialPlaceholder);
                }
                Piece::Named(name)
                    if pieces[..at].contains(&piece) || name == b"splat" && pieces.contains(&Piece::Splat) =>
                {
                    return Err(PatternError::RepeatedName(String::from_utf8_lossy(name).into_owned()));
                }
                _ => {}
            }
        }
        Ok(pieces.iter().any(|piece| !matches!(piece, Piece::Literal(_))))
    }
}

/// A trie of patterns, by their case-folded segments. Views share its nodes, so a change copies only its own path.
#[derive(Clone)]
struct Node<T> {
    literals: HashTrieMapSync<Box<[u8]>, Node<T>>,
    named: Option<Arc<Node<T>>>,
    /// Patterns that end here, and those whose `*` starts here.
    ends: Vec<T>,
    splats: Vec<T>,
}

impl<T> Default for Node<T> {
    fn default() -> Self {
        Self { literals: HashTrieMapSync::new_sync(), named: None, ends: Vec::new(), splats: Vec::new() }
    }
}

impl<T: Clone> Node<T> {
    fn list_for(&mut self, pattern: &[u8]) -> &mut Vec<T> {
        let mut node = self;
        for piece in pieces(pattern) {
            node = match piece {
                Piece::Literal(text) => or_default(&mut node.literals, fold_case(text, &mut Vec::new()).into()),
                Piece::Named(_) => Arc::make_mut(node.named.get_or_insert_default()),
                Piece::Splat => return &mut node.splats,
            };
        }
        &mut node.ends
    }

    fn list(&self, pattern: &[u8]) -> Option<&[T]> {
        let mut node = self;
        for piece in pieces(pattern) {
            node = match piece {
                Piece::Literal(text) => node.literals.get(fold_case(text, &mut Vec::new()))?,
                Piece::Named(_) => node.named.as_ref()?,
                Piece::Splat => return Some(&node.splats),
            };
        }
        Some(&node.ends)
    }

    /// Visits every pattern whose shape fits `rest`, a folded path with no trailing slash.
    fn walk<'a>(&'a self, rest: Option<&[u8]>, visit: &mut impl FnMut(&'a T)) {
        self.splats.iter().for_each(&mut *visit);
        let Some(rest) = rest else { return self.ends.iter().for_each(visit) };
        let (segment, rest) = first_segment(rest);
        if let Some(next) = self.literals.get(segment) {
            next.walk(rest, visit);
        }
        if let Some(next) = self.named.as_ref().filter(|_| !segment.is_empty()) {
            next.walk(rest, visit);
        }
    }
}

fn or_default<K: Eq + std::hash::Hash + Clone, V: Default + Clone>(map: &mut HashTrieMapSync<K, V>, key: K) -> &mut V {
    if !map.contains_key(&key) {
        map.insert_mut(key.clone(), V::default());
    }
    map.get_mut(&key).expect("inserted above")
}

/// Whether the literal segments of a pattern that fits `path` also have its letter case.
fn same_case(pattern: &[u8], path: &[u8]) -> bool {
    pieces(pattern)
        .zip(segments(path))
        .all(|(piece, segment)| !matches!(piece, Piece::Literal(text) if text != segment))
}

/// Copies of the table's pattern records, arranged for matching.
#[derive(Clone, Default)]
pub(crate) struct Patterns {
    tries: HashMap<DomainId, Node<Bytes>>,
    by_key: HashTrieMapSync<(DomainId, Box<[u8]>), Bytes>,
}

fn parsed(body: &[u8]) -> Record<'_> {
    Record::parse(body, None).expect("a pattern is parsed before it is inserted")
}

impl Patterns {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tries.is_empty()
    }

    pub fn len(&self) -> usize {
        self.by_key.size()
    }

    pub fn holds(&self, domain: DomainId, path: &[u8]) -> bool {
        !self.is_empty() && self.by_key.contains_key(&(domain, path.into()))
    }

    /// The paths of the patterns that differ from `pattern` at most in the names of their placeholders.
    pub fn like(&self, domain: DomainId, pattern: &[u8]) -> Vec<&[u8]> {
        let bodies = self.tries.get(&domain).and_then(|trie| trie.list(pattern)).unwrap_or_default();
        bodies.iter().map(|body| parsed(body).path).filter(|path| same_case(path, pattern)).collect()
    }

    pub fn insert(&mut self, body: &[u8]) -> Result<(), Malformed> {
        let record = Record::parse(body, None).ok_or(Malformed("pattern"))?;
        // A copy: a slice would keep the whole log record alive.
        let body = Bytes::copy_from_slice(body);
        self.tries.entry(record.domain).or_default().list_for(record.path).push(body.clone());
        self.by_key.insert_mut((record.domain, record.path.into()), body);
        Ok(())
    }

    pub fn remove(&mut self, domain: DomainId, path: &[u8]) {
        self.by_key.remove_mut(&(domain, path.into()));
        self.tries.entry(domain).or_default().list_for(path).retain(|body| parsed(body).path != path);
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        self.by_key.values().map(|body| parsed(body))
    }

    /// In a fixed order, so that equal views give equal catalogues.
    pub fn records(&self) -> Vec<Bytes> {
        let mut records: Vec<Bytes> = self.by_key.values().cloned().collect();
        records.sort_unstable();
        records
    }

    /// Visits the patterns that match `path`, whose folded spelling without a trailing slash is `folded`.
    pub fn for_each_match<'a>(
        &'a self,
        domain: DomainId,
        path: &[u8],
        folded: &[u8],
        mut visit: impl FnMut(Record<'a>),
    ) {
        let Some(trie) = self.tries.get(&domain) else { return };
        trie.walk(Some(folded), &mut |body| {
            let record = parsed(body);
            if record.ignores_case() || same_case(record.path, path) {
                visit(record);
            }
        });
    }
}

/// The patterns met so far in a list where the first match wins, to tell which later rules they hide.
#[derive(Default)]
pub struct Shadows(HashMap<Option<Host>, Node<(Code, u64)>>);

impl Shadows {
    pub fn add(&mut self, pattern: &Key, line: u64) {
        let trie = self.0.entry(pattern.host.clone()).or_default();
        trie.list_for(pattern.code.as_str().as_bytes()).push((pattern.code.clone(), line));
    }

    /// The line of the first pattern that matches every visit which `key` matches.
    pub fn hiding(&self, key: &Key, is_pattern: bool, ignore_case: bool) -> Option<u64> {
        let path = key.code.as_str().as_bytes();
        let open_ended = is_pattern && pieces(path).last() == Some(Piece::Splat);
        let depth = segments(path).count();
        let mut space = Vec::new();
        let mut first: Option<u64> = None;
        // A placeholder in `key` is walked as text, which only another placeholder or a `*` fits.
        for trie in [&key.host, &None].into_iter().filter_map(|host| self.0.get(host)) {
            trie.walk(Some(fold_case(without_slash(path), &mut space)), &mut |(earlier, line)| {
                let earlier = earlier.as_str().as_bytes();
                let as_wide =
                    !open_ended || pieces(earlier).last() == Some(Piece::Splat) && segments(earlier).count() <= depth;
                if as_wide && (ignore_case || same_case(earlier, path)) {
                    first = Some(first.map_or(*line, |first| first.min(*line)));
                }
            });
        }
        first
    }
}
