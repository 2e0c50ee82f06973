//! Splits a target into its parts. Targets were validated when they were written, so nothing is checked here.

/// An absolute or relative URL, cut at its delimiters.
pub(crate) struct UrlParts<'a> {
    /// This is `scheme://authority`, or empty in a relative URL.
    pub origin: &'a [u8],
    pub path: &'a [u8],
    /// The query, without its `?`.
    pub query: Option<&'a [u8]>,
    /// The fragment, without its `#`.
    pub fragment: Option<&'a [u8]>,
}

impl<'a> UrlParts<'a> {
    #[inline]
    pub fn of(url: &'a [u8]) -> Self {
        let (rest, fragment) = split_once(url, b'#');
        let (rest, query) = split_once(rest, b'?');
        let path_at = if rest.starts_with(b"/") { Some(0) } else { memchr::memchr_iter(b'/', rest).nth(2) };
        let (origin, path) = rest.split_at(path_at.unwrap_or(rest.len()));
        Self { origin, path, query, fragment }
    }

    /// Returns the host and port, unless the URL is relative.
    #[inline]
    pub fn authority(&self) -> Option<&'a [u8]> {
        self.origin.rsplit(|byte| matches!(byte, b'/' | b'@')).next().filter(|_| !self.origin.is_empty())
    }

    /// Returns the port, unless it is that of HTTP or HTTPS.
    pub fn unusual_port(&self) -> Option<u16> {
        let authority = self.authority()?;
        let digits = &authority[memchr::memrchr(b':', authority)? + 1..];
        str::from_utf8(digits).ok()?.parse().ok().filter(|port| ![80, 443].contains(port))
    }
}

/// Returns the text before the first `delimiter`, and the text after it if there is one.
#[inline]
pub(crate) fn split_once(text: &[u8], delimiter: u8) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(delimiter, text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}
