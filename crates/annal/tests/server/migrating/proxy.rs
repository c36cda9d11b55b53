//! Stands before a real source, to look at requests and to spoil replies.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use annal_testkit::{ANY_PORT, Client};

pub struct Request {
    /// In lower case.
    pub head: String,
    pub body: Vec<u8>,
}

pub enum Action {
    Pass,
    Refuse(u16),
    /// Sends the client to this path.
    Redirect(&'static str),
    /// Sends half of the reply.
    Cut,
    /// Waits for the client to go away.
    Hang,
}

/// Gives its address.
pub fn start(source: &Client, mut decide: impl FnMut(&mut Request) -> Action + Send + 'static) -> String {
    let (listener, source) = (TcpListener::bind(ANY_PORT).unwrap(), source.clone());
    let address = listener.local_addr().unwrap().to_string();
    let mut exchange = move |mut stream: TcpStream| -> io::Result<()> {
        let mut reader = BufReader::new(&stream);
        let lines: Vec<_> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| lines.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let mut request = Request { head: lines.join("\n").to_lowercase(), body };
        let share = match decide(&mut request) {
            Action::Pass => 1,
            Action::Cut => 2,
            Action::Refuse(status) => {
                return write!(stream, "HTTP/1.1 {status} No\r\nConnection: close\r\n\r\n");
            }
            Action::Redirect(path) => {
                return write!(stream, "HTTP/1.1 302 Found\r\nLocation: {path}\r\nConnection: close\r\n\r\n");
            }
            Action::Hang => return reader.read_to_end(&mut Vec::new()).map(drop),
        };
        let (words, kind): (Vec<_>, _) =
            (lines[0].split(' ').collect(), header("content-type").unwrap_or("text/plain"));
        let reply = source
            .try_send(words[0], words[1], &[("Content-Type", kind)], &request.body)
            .map_err(io::Error::other)?;
        let (status, kind, length) =
            (reply.status, reply.header("Content-Type").unwrap_or_default(), reply.body.len());
        write!(
            stream,
            "HTTP/1.1 {status} X\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
        )?;
        stream.write_all(&reply.body[..length / share])
    };
    thread::spawn(move || listener.incoming().for_each(|stream| drop(stream.and_then(&mut exchange))));
    address
}
