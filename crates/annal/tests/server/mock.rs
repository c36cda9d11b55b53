//! A minimal HTTP server for a peer to call.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

/// Answers each request's body with 200 and what `answer` makes of it, until the tests end.
pub fn serve(
    content_type: &'static str,
    mut answer: impl FnMut(&[u8]) -> Vec<u8> + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let mut exchange = move |mut stream: TcpStream| -> io::Result<()> {
        let (mut request, mut length) = (BufReader::new(&stream), 0);
        for line in request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
            if let Some(value) = line.strip_prefix("Content-Length: ") {
                length = value.parse().unwrap();
            }
        }
        let mut body = vec![0; length];
        request.read_exact(&mut body)?;
        let reply = answer(&body);
        let headers = format!("Content-Type: {content_type}\r\nContent-Length: {}", reply.len());
        write!(stream, "HTTP/1.1 200 OK\r\n{headers}\r\nConnection: close\r\n\r\n")?;
        stream.write_all(&reply)
    };
    // A peer that is being stopped may break off.
    thread::spawn(move || listener.incoming().for_each(|stream| drop(stream.and_then(&mut exchange))));
    address
}
