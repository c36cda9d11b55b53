//! Gives each live thread a slot of its own, without a lock.
//!
//! Invariants:
//! - A slot number has at most one holder, and is the same in every [`Slots`].
//! - A holder sees all that earlier holders of its number wrote.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{array, iter};

use once_cell::race::OnceBox;

const CHUNK_LEN: usize = 64;
const NO_NUMBER: usize = usize::MAX;

static TAKEN: OnceBox<Slots<AtomicBool>> = OnceBox::new();

thread_local! {
    // Apart from `LEASE` because a thread-local without a destructor is read by one instruction.
    static NUMBER: Cell<usize> = const { Cell::new(NO_NUMBER) };
    static LEASE: Lease = Lease::claim();
}

/// One `T` for each slot number, in chunks that appear on demand.
pub struct Slots<T> {
    chunk: [T; CHUNK_LEN],
    next: OnceBox<Self>,
}

impl<T: Default> Default for Slots<T> {
    fn default() -> Self {
        Self { chunk: array::from_fn(|_| T::default()), next: OnceBox::new() }
    }
}

impl<T: Default> Slots<T> {
    /// This thread's slot, if it has claimed one and that is in the first chunk.
    #[inline]
    pub fn own_if_at_hand(&self) -> Option<&T> {
        self.chunk.get(NUMBER.get())
    }

    /// Runs `action` on a slot that no other thread holds.
    pub fn with_own(&self, action: impl Fn(&T)) {
        let run = |lease: &Lease| action(self.get(lease.number));
        // A thread that is ending has given up its lease, and takes one for this call alone.
        LEASE.try_with(run).unwrap_or_else(|_| run(&Lease::claim()));
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        iter::successors(Some(self), |slots| slots.next.get()).flat_map(|slots| &slots.chunk)
    }

    fn get(&self, number: usize) -> &T {
        let slots = (0..number / CHUNK_LEN).fold(self, |slots, _| slots.next.get_or_init(Box::default));
        &slots.chunk[number % CHUNK_LEN]
    }
}

struct Lease {
    number: usize,
    taken: &'static AtomicBool,
}

impl Lease {
    fn claim() -> Self {
        let flags = TAKEN.get_or_init(Box::default);
        let (number, taken) = (0..)
            .map(|number| (number, flags.get(number)))
            .find(|(_, taken)| !taken.swap(true, Ordering::Acquire))
            .expect("the slots never end");
        NUMBER.set(number);
        Self { number, taken }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        NUMBER.set(NO_NUMBER);
        self.taken.store(false, Ordering::Release);
    }
}
