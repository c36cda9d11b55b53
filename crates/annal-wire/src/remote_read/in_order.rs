//! Produces the parts of one byte stream on several threads, and hands them on in order.
//!
//! Thread `t` of `n` makes the parts `t`, `t + n` and so on, and can run only a bounded way ahead.

use std::io::{self, BufWriter, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use super::Error;

const PIECE_BYTES: usize = 128 << 10;
const PIECES_AHEAD: usize = 16;

/// Some bytes of a part, or `None` for its end.
type Piece = Result<Option<Vec<u8>>, Error>;

/// Gives `consume` what the producers write for each of `parts`. Each thread makes its own producer.
pub fn produce<Part: Sync, Producer: FnMut(&Part, &mut dyn Write) -> Result<(), Error>>(
    parts: &[Part],
    threads: usize,
    new_producer: impl Fn() -> Producer + Sync,
    mut consume: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let threads = threads.max(1).min(parts.len());
    let run = |first: usize, pieces: &SyncSender<Piece>| {
        let mut producer = new_producer();
        let mut out = BufWriter::with_capacity(PIECE_BYTES, Pipe(pieces));
        for part in parts[first..].iter().step_by(threads) {
            producer(part, &mut out)?;
            out.flush()?;
            pieces.send(Ok(None)).map_err(|_| consumer_gone())?;
        }
        Ok(())
    };
    // Returning drops the receivers, which stops the threads.
    thread::scope(|scope| {
        let spawn = |first| {
            let (sender, receiver) = sync_channel(PIECES_AHEAD);
            let run = &run;
            scope.spawn(move || run(first, &sender).or_else(|error| sender.send(Err(error))).ok());
            receiver
        };
        let receivers: Vec<_> = (0..threads).map(spawn).collect();
        for receiver in receivers.iter().cycle().take(parts.len()) {
            while let Some(bytes) = receiver.recv().expect("a producer ends its part unless it panics")? {
                consume(&bytes)?;
            }
        }
        Ok(())
    })
}

struct Pipe<'a>(&'a SyncSender<Piece>);

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.0.send(Ok(Some(piece.to_vec()))).map_err(|_| consumer_gone())?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn consumer_gone() -> io::Error {
    io::ErrorKind::BrokenPipe.into()
}
