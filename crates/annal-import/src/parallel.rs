//! Works on a table's chunks on all cores, with one step that sees them in order.

use std::ops::ControlFlow;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, OnceLock};
use std::thread;

use parking_lot::{Condvar, Mutex};

use crate::error::Result;
use crate::rows::Chunk;
use crate::source::Emit;

struct Order<State> {
    /// The index of the chunk whose turn it is.
    next: Mutex<(usize, State)>,
    passed: Condvar,
}

/// A chunk's place in line. One that is dropped unused is still waited for and passed on.
pub struct Turn<'a, State> {
    order: &'a Order<State>,
    index: usize,
    is_taken: bool,
}

impl<State> Turn<'_, State> {
    /// Runs `step` after those of all earlier chunks.
    pub fn take<T>(&mut self, step: impl FnOnce(&mut State) -> T) -> T {
        assert!(!std::mem::replace(&mut self.is_taken, true), "a chunk has one turn");
        let mut next = self.order.next.lock();
        self.order.passed.wait_while(&mut next, |next| next.0 != self.index);
        next.0 += 1;
        self.order.passed.notify_all();
        step(&mut next.1)
    }
}

impl<State> Drop for Turn<'_, State> {
    fn drop(&mut self) {
        if !self.is_taken {
            self.take(|_| ());
        }
    }
}

/// Gives `work` each chunk that `read` emits. Of several failures, that of the earliest chunk is returned.
pub fn for_each_chunk<State: Send>(
    read: impl FnOnce(Emit<Chunk>) -> Result<()>,
    threads: usize,
    state: State,
    work: impl Fn(&Chunk, &mut Turn<State>) -> Result<()> + Sync,
) -> Result<State> {
    let order = Order { next: Mutex::new((0, state)), passed: Condvar::new() };
    let failure = OnceLock::new();
    let read = thread::scope(|scope| {
        let (sender, receiver) = sync_channel(2);
        // It goes with the last worker, so that the reader does not wait for ever if all of them panic.
        let receiver = Arc::new(Mutex::new(receiver));
        for receiver in std::iter::repeat_n(receiver, threads) {
            let (order, failure, work) = (&order, &failure, &work);
            scope.spawn(move || {
                let next = || receiver.lock().recv();
                while let Ok((index, chunk)) = next() {
                    let mut turn = Turn { order, index, is_taken: false };
                    let result = if failure.get().is_none() { work(&chunk, &mut turn) } else { Ok(()) };
                    let fail = |error| drop(failure.set(error));
                    match result {
                        Err(error) if turn.is_taken => fail(error),
                        Err(error) => turn.take(|_| fail(error)),
                        Ok(()) => {}
                    }
                }
            });
        }
        let mut indexes = 0..;
        read(&mut |chunk| match sender.send((indexes.next().unwrap_or_default(), chunk)) {
            Ok(()) if failure.get().is_none() => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        })
    });
    failure.into_inner().map_or(read, Err).map(|()| order.next.into_inner().1)
}
