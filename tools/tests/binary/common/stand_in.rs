//! A local server in the place of an outside one.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Debug, Clone)]
pub struct Request {
    pub target: String,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

pub enum Reply {
    With(u16, Vec<u8>),
    /// Holds the connection until the client leaves.
    Never,
    HangUp,
}

type Behaviour = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Clone)]
pub struct StandIn {
    pub url: String,
    behaviour: Arc<Mutex<Behaviour>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl StandIn {
    pub fn new(behaviour: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let stand_in = Self { url, behaviour: Arc::new(Mutex::new(Arc::new(behaviour))), requests: Arc::default() };
        let own = stand_in.clone();
        thread::spawn(move || {
            for (stream, own) in listener.incoming().flatten().zip(std::iter::repeat(own)) {
                thread::spawn(move || own.answer(stream));
            }
        });
        stand_in
    }

    pub fn behave(&self, behaviour: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.behaviour.lock().unwrap() = Arc::new(behaviour);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    fn answer(&self, mut stream: TcpStream) -> Option<()> {
        let mut input = BufReader::new(stream.try_clone().ok()?);
        let head: Vec<String> =
            input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        input.read_exact(&mut body).ok()?;
        let request =
            Request { target: head.first()?.split(' ').nth(1)?.into(), headers, body: String::from_utf8(body).ok()? };
        let behaviour = Arc::clone(&self.behaviour.lock().unwrap());
        let reply = behaviour(&request);
        self.requests.lock().unwrap().push(request);
        match reply {
            Reply::With(status, body) => {
                let head =
                    format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
                stream.write_all(&[head.as_bytes(), &body].concat()).ok()
            }
            Reply::Never => input.read(&mut [0]).ok().map(drop),
            Reply::HangUp => None,
        }
    }
}
