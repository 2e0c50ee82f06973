//! From the acknowledgement of a write until a replica has answered a read with it, at a fixed rate of writes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::peer::api_request;

const WRITES_PER_SECOND: u32 = 3500;
/// Enough that a slow sync does not make them miss their times.
const CLIENTS: u32 = 70;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Store {
    Redis,
    Shunt,
}

struct Connection(BufReader<TcpStream>);

impl Connection {
    fn to(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true).and_then(|()| stream.set_read_timeout(Some(PATIENCE)))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Returns the answer's first line.
    fn ask(&mut self, store: Store, request: &str) -> Result<String> {
        self.0.get_mut().write_all(request.as_bytes())?;
        let mut lines = self.0.by_ref().lines();
        let first = lines.next().transpose()?.unwrap_or_default();
        let length = match store {
            Store::Redis => {
                first.strip_prefix('$').and_then(|length| length.parse::<u64>().ok()).map(|length| length + 2)
            }
            Store::Shunt => {
                let head = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
                head.filter_map(|line| line.to_ascii_lowercase().strip_prefix("content-length: ")?.parse().ok()).last()
            }
        };
        std::io::copy(&mut self.0.by_ref().take(length.unwrap_or(0)), &mut std::io::sink())?;
        Ok(first)
    }
}

impl Store {
    /// The write, and how its answer starts.
    fn write(self, key: &str, target: &str) -> (String, &'static str) {
        let body = format!(r#"{{"alias":"{key}","long_url":"{target}"}}"#);
        match self {
            Self::Redis => (format!("SET {key} {target} NX\r\n"), "+OK"),
            Self::Shunt => (api_request("POST /v1/links", &body), "HTTP/1.1 201"),
        }
    }

    /// The read, and how its answer starts while the key is missing.
    fn read(self, key: &str) -> (String, &'static str) {
        match self {
            Self::Redis => (format!("GET {key}\r\n"), "$-1"),
            Self::Shunt => (format!("GET /{key} HTTP/1.1\r\nHost: h\r\n\r\n"), "HTTP/1.1 404"),
        }
    }
}

/// The median and the 99th percentile in milliseconds, and the rate that was reached.
pub fn measure(store: Store, addresses: [SocketAddr; 2], target: &str, round: u32, seconds: u32) -> Result<[f64; 3]> {
    let start = Instant::now() + Duration::from_millis(200);
    let client = |own: u32| -> Result<Vec<Duration>> {
        let (mut primary, mut replica, mut lags) =
            (Connection::to(addresses[0])?, Connection::to(addresses[1])?, Vec::new());
        for number in (own..WRITES_PER_SECOND * seconds).step_by(CLIENTS as usize) {
            let key = format!("lag-{round}-{number}");
            let ((write, taken), (read, missing)) = (store.write(&key, target), store.read(&key));
            sleep(
                (start + Duration::from_secs(number.into()) / WRITES_PER_SECOND)
                    .saturating_duration_since(Instant::now()),
            );
            let answer = primary.ask(store, &write)?;
            let acknowledged = Instant::now();
            ensure!(answer.starts_with(taken), "a write was answered with `{answer}`");
            while replica.ask(store, &read)?.starts_with(missing) {
                ensure!(acknowledged.elapsed() < PATIENCE, "the replica never served {key}");
                sleep(Duration::from_micros(50));
            }
            lags.push(acknowledged.elapsed());
        }
        Ok(lags)
    };
    let mut lags = scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|own| scope.spawn(move || client(own))).collect();
        clients.into_iter().map(|client| client.join().expect("a client does not panic")).collect::<Result<Vec<_>>>()
    })?
    .concat();
    let rate = lags.len() as f64 / start.elapsed().as_secs_f64();
    lags.sort_unstable();
    let [median, worst_hundredth] = [50, 99].map(|percent| lags[lags.len() * percent / 100].as_secs_f64() * 1e3);
    Ok([median, worst_hundredth, rate])
}
