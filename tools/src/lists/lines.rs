//! Cuts a stream into lines of bounded length.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

const LINE_BYTES: usize = 64 * 1024;

#[derive(Clone, Default)]
pub(crate) struct Line {
    pub number: u64,
    /// Cut one byte past the limit.
    bytes: Vec<u8>,
}

impl Line {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// `None` for a blank line or a comment.
    pub fn content(&self) -> Result<Option<&str>, &'static str> {
        match self.bytes.trim_ascii_start() {
            [b'#', ..] => Ok(None),
            _ if self.bytes.len() > LINE_BYTES => Err("the line is longer than 64 KiB"),
            [] => Ok(None),
            _ => match str::from_utf8(&self.bytes) {
                Ok(text) if memchr::memchr(0, &self.bytes).is_none() => Ok(Some(text)),
                _ => Err("the line is not UTF-8 text; name the file's encoding, as in --encoding windows-1252"),
            },
        }
    }
}

pub(crate) struct Lines<R> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    count: u64,
    after_return: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R, encoding: Option<&'static Encoding>) -> Self {
        // UTF-8 passes through unchanged, so that a bad byte is reported and not replaced.
        let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(input);
        Self { input: BufReader::with_capacity(LINE_BYTES, decoded), count: 0, after_return: false }
    }

    /// Returns false at the end. A line ends at LF, CR or both.
    pub fn read(&mut self, line: &mut Line) -> io::Result<bool> {
        if std::mem::take(&mut self.after_return) && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }
        self.count += 1;
        line.number = self.count;
        line.bytes.clear();
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                return Ok(!line.bytes.is_empty());
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            line.bytes.extend_from_slice(&buffer[..length.min(LINE_BYTES + 1 - line.bytes.len())]);
            self.after_return = end.is_some_and(|at| buffer[at] == b'\r');
            self.input.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}
