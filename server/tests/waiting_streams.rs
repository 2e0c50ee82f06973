//! A stream of HTTP/2 that waits for another thread, on real sockets and on each driver.

mod common;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc;
use std::time::Duration;

use common::http2::{Client, DATA, END_STREAM, RST_STREAM, frame, greeting};
use common::tls;
use rustls::{ClientConnection, StreamOwned};
use shunt_engine::SmartFields;
use shunt_server::meter::Meters;
use shunt_server::{Admission, AdmissionQueue, AdmissionRequest, Config, Driver, Server, Setup};

const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

fn await_answer(client: &mut Client, stream: &mut impl Read, id: u32) -> String {
    while !client.has_answer(id) {
        let mut buffer = [0; 4096];
        let length = stream.read(&mut buffer).unwrap();
        assert!(length > 0, "the connection has ended");
        client.receive(&buffer[..length]);
    }
    client.responses[&id].field(":status").to_owned()
}

fn converse(mut stream: impl Read + Write, requests: &mpsc::Receiver<AdmissionRequest>, finish_input: impl FnOnce()) {
    let mut client = Client::default();
    stream.write_all(&greeting()).unwrap();
    let [first, second, cancelled] = ["first", "second", "cancelled"].map(|password| {
        let (id, head) = client.request("POST", "/smart", &[], 0);
        stream
            .write_all(&[head, frame(DATA, END_STREAM, id, format!("password={password}").as_bytes())].concat())
            .unwrap();
        let request = requests.recv_timeout(GIVE_UP_AFTER).unwrap();
        assert_eq!(request.guess.as_ref().unwrap().password, password);
        (id, request)
    });
    let (plain, frames) = client.get("/a");
    stream.write_all(&[frame(RST_STREAM, 0, cancelled.0, &[0; 4]), frames].concat()).unwrap();
    assert_eq!(await_answer(&mut client, &mut stream, plain), "302");
    assert!(cancelled.1.is_abandoned() && !first.1.is_abandoned());

    second.1.decide(Admission::WrongPassword);
    assert_eq!(await_answer(&mut client, &mut stream, second.0), "403");
    assert!(!client.has_answer(first.0));
    finish_input();
    first.1.decide(Admission::Granted);
    assert_eq!(await_answer(&mut client, &mut stream, first.0), "303");
}

#[test]
fn a_waiting_stream_holds_up_no_other_and_is_answered_in_the_end() {
    let smart = SmartFields { password_hash: Some("hash"), ..SmartFields::default() }.encode();
    let mut table = common::smart::table_with_smart_link(&smart).unwrap();
    for (driver, is_tls) in
        [(Driver::Uring, false), (Driver::Uring, true), (Driver::Epoll, false), (Driver::Epoll, true)]
    {
        let (sender, requests) = mpsc::channel();
        let queue = AdmissionQueue::new(move |request| sender.send(request).err().map(|unsent| unsent.0));
        let reader = table.reader();
        let stack = move || {
            common::stack(&reader, &Meters::default(), Setup { admissions: Some(queue.clone()), ..Setup::default() })
        };
        let port = common::port(is_tls, 1);
        let config = Config { workers: 1, driver: Some(driver), ..Config::default() };
        let _server = Server::start(config, std::slice::from_ref(&port), stack).unwrap();

        let socket = TcpStream::connect(port.address).unwrap();
        socket.set_read_timeout(Some(GIVE_UP_AFTER)).unwrap();
        let finish_input = || socket.shutdown(Shutdown::Write).unwrap();
        if is_tls {
            let session = ClientConnection::new(tls::client(&rustls::version::TLS13), tls::NAME.try_into().unwrap());
            converse(StreamOwned::new(session.unwrap(), &socket), &requests, finish_input);
        } else {
            converse(&socket, &requests, finish_input);
        }
    }
}
