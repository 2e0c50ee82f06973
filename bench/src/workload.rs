//! The kinds of traffic that a server is measured under.

pub const BROWSER: &str =
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Workload {
    KeepAlive,
    /// Keep-alive, from oha in place of wrk
    Oha,
    Pipelined,
    /// HTTP/2 without TLS, from h2load
    Http2,
    /// Keep-alive to a HAProxy, which speaks HTTP/2 to the server
    BehindProxy,
    NewConnection,
    TlsFull,
    /// A full handshake with X25519MLKEM768; needs --openssl
    TlsHybrid,
    TlsResumed,
    Misses,
    OneLink,
    /// This is used only to measure the cost of a click.
    #[value(skip)]
    Visitors,
}

impl Workload {
    pub const ALL: [Self; 11] = [
        Self::KeepAlive,
        Self::Oha,
        Self::Pipelined,
        Self::Http2,
        Self::BehindProxy,
        Self::NewConnection,
        Self::TlsFull,
        Self::TlsHybrid,
        Self::TlsResumed,
        Self::Misses,
        Self::OneLink,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::KeepAlive => "keep-alive",
            Self::Oha => "keep-alive, from oha",
            Self::Pipelined => "pipelined 16",
            Self::Http2 => "HTTP/2 with 16 streams",
            Self::BehindProxy => "HTTP/2 from HAProxy",
            Self::TlsHybrid => "a full handshake with X25519MLKEM768",
            Self::NewConnection => "a new connection per request",
            Self::TlsFull => "a full TLS 1.3 handshake per request",
            Self::TlsResumed => "a resumed TLS 1.3 session per request",
            Self::Misses => "misses only, pipelined 16",
            Self::OneLink => "one link only, pipelined 16",
            Self::Visitors => "keep-alive, each from another visitor",
        }
    }

    /// Returns whether other servers get this workload too. The rest compare shunt with itself.
    pub fn is_for_peers(self) -> bool {
        !matches!(self, Self::Misses | Self::OneLink)
    }

    pub fn is_tls(self) -> bool {
        matches!(self, Self::TlsFull | Self::TlsHybrid | Self::TlsResumed)
    }

    pub fn is_http2(self) -> bool {
        matches!(self, Self::Http2 | Self::BehindProxy)
    }

    pub fn request(self, code: &str) -> String {
        if self == Self::Visitors {
            let mut rng = fastrand::Rng::with_seed(code.bytes().fold(0, |seed, byte| seed << 8 | u64::from(byte)));
            let [agent, referrer, b, c, d] = [1000, 1000, 200, 200, 200].map(|end| rng.u32(100..end));
            return format!(
                "GET /{code} HTTP/1.1\r\nHost: s.example\r\nUser-Agent: {BROWSER}.{agent}\r\nAccept: */*\r\n\
                 Referer: https://news{referrer}.example/item\r\nX-Forwarded-For: 10.{b}.{c}.{d}\r\n\r\n"
            );
        }
        let connection = if self == Self::NewConnection || self.is_tls() { "close" } else { "keep-alive" };
        format!(
            "GET /{code} HTTP/1.1\r\nHost: s.example\r\nUser-Agent: {BROWSER}\r\nAccept: */*\r\n\
             Referer: https://news.example/item\r\nConnection: {connection}\r\n\r\n"
        )
    }

    /// Every request of a workload has the same length.
    pub fn request_bytes(self) -> usize {
        self.request("1234567").len()
    }

    /// Returns how many requests are pipelined.
    pub fn depth(self) -> usize {
        if matches!(self, Self::Pipelined | Self::Misses | Self::OneLink) { 16 } else { 1 }
    }
}
