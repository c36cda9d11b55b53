//! Produces the parts of one stream on several threads, and hands them on in order.
//!
//! Thread `t` of `n` makes the parts `t`, `t + n` and so on, and can run only a bounded way ahead.

use std::io::{self, BufWriter, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

const PIECE_BYTES: usize = 128 << 10;
const PIECES_AHEAD: usize = 16;

/// Takes the pieces of a part. It fails once the consumer has.
pub type Emit<'a, Piece> = &'a mut dyn FnMut(Piece) -> io::Result<()>;

/// Gives `consume` the pieces that the producers emit for each of `parts`. Each thread makes its own producer.
pub fn pieces<Part: Sync, Piece: Send, Error: From<io::Error> + Send, Producer>(
    parts: &[Part],
    threads: usize,
    new_producer: impl Fn() -> Producer + Sync,
    mut consume: impl FnMut(Piece) -> Result<(), Error>,
) -> Result<(), Error>
where
    Producer: FnMut(&Part, Emit<Piece>) -> Result<(), Error>,
{
    let threads = threads.max(1).min(parts.len());
    // `None` ends a part.
    let run = |first: usize, pieces: &SyncSender<Result<Option<Piece>, Error>>| {
        let send = |piece| pieces.send(Ok(piece)).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe));
        let mut producer = new_producer();
        for part in parts[first..].iter().step_by(threads) {
            producer(part, &mut |piece| send(Some(piece)))?;
            send(None)?;
        }
        Ok(())
    };
    // Returning drops the receivers, which stops the threads.
    thread::scope(|scope| {
        let spawn = |first| {
            let (sender, receiver) = sync_channel(PIECES_AHEAD);
            let run = &run;
            scope.spawn(move || run(first, &sender).or_else(|error| sender.send(Err(error))).is_ok());
            receiver
        };
        let receivers: Vec<_> = (0..threads).map(spawn).collect();
        for receiver in receivers.iter().cycle().take(parts.len()) {
            while let Some(piece) = receiver.recv().expect("a producer ends its part unless it panics")? {
                consume(piece)?;
            }
        }
        Ok(())
    })
}

/// Like [`pieces`], for producers that write bytes.
pub(crate) fn bytes<Part: Sync, Error: From<io::Error> + Send, Producer>(
    parts: &[Part],
    threads: usize,
    new_producer: impl Fn() -> Producer + Sync,
    mut consume: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error>
where
    Producer: FnMut(&Part, &mut dyn Write) -> Result<(), Error>,
{
    let new_producer = || {
        let mut producer = new_producer();
        move |part: &Part, emit: Emit<Vec<u8>>| {
            let mut out = BufWriter::with_capacity(PIECE_BYTES, Pipe(emit));
            producer(part, &mut out)?;
            Ok(out.flush()?)
        }
    };
    pieces(parts, threads, new_producer, |piece| consume(&piece))
}

struct Pipe<'a>(Emit<'a, Vec<u8>>);

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.0(piece.to_vec()).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
