//! A line between two servers that can be cut, or led elsewhere.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use annal_testkit::{ANY_PORT, Client};

pub struct Relay {
    pub url: String,
    line: Arc<Mutex<Line>>,
}

#[derive(Default)]
struct Line {
    target: Option<String>,
    open: Vec<TcpStream>,
    /// For each of the next connections: after how many bytes out, and back, it breaks.
    faults: Vec<[u64; 2]>,
}

impl Relay {
    pub fn to(server: Option<&Client>) -> Self {
        let (listener, line) = (TcpListener::bind(ANY_PORT).unwrap(), Arc::new(Mutex::new(Line::default())));
        let relay = Self { url: format!("http://{}", listener.local_addr().unwrap()), line: line.clone() };
        relay.lead_to(server);
        let connect = move |near: TcpStream| -> io::Result<()> {
            let mut line = line.lock().unwrap();
            let far = TcpStream::connect(line.target.as_ref().ok_or(io::ErrorKind::NotConnected)?)?;
            let [out, back] = line.faults.pop().unwrap_or([u64::MAX; 2]);
            for (from, mut to, bytes) in
                [(near.try_clone()?, far.try_clone()?, out), (far, near.try_clone()?, back)]
            {
                to.set_nodelay(true)?;
                thread::spawn(move || {
                    io::copy(&mut (&from).take(bytes), &mut to).ok();
                    [from, to].iter().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
                });
            }
            line.open.push(near);
            Ok(())
        };
        thread::spawn(move || listener.incoming().for_each(|near| drop(near.and_then(&connect))));
        relay
    }

    /// Breaks the open connections too. Call it with `None` before its server ends, whose port another may take.
    pub fn lead_to(&self, server: Option<&Client>) {
        let mut line = self.line.lock().unwrap();
        line.target = server.map(|server| server.address().into());
        line.open.drain(..).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }

    pub fn spoil(&self, faults: Vec<[u64; 2]>) {
        self.line.lock().unwrap().faults = faults;
    }
}
