//! Memory for many byte strings that grow at once, each a chain of ever larger cells.
//!
//! A vector for each would be copied again and again, and leave the allocator with holes that
//! no later size fits. Here nothing moves, and all is freed together.

/// Cells start at multiples of this, so that 32 bits can address them.
const UNIT_BYTES: usize = 32;
/// The allocator gives blocks this large back whole, whichever thread frees them.
const BLOCK_UNITS: usize = 32 << 10;
/// A cell of size `n` has `UNIT_BYTES << n` bytes. Its last four link to the next.
const LARGEST_SIZE: u8 = 4;
const LINK_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct Arena {
    blocks: Vec<Box<[u8]>>,
    used_units: usize,
}

/// One byte string.
#[derive(Clone, Copy, Default)]
pub(super) struct Chain {
    first: u32,
    last: u32,
    /// Free bytes in the last cell.
    free: u16,
    /// Up to 255, which is enough to tell the last cell's size and that the chain is long.
    cells: u8,
}

fn cell_bytes(index: u8) -> usize {
    UNIT_BYTES << index.min(LARGEST_SIZE)
}

impl Chain {
    /// Roughly how many bytes it holds, up to about 128 KiB.
    #[inline]
    pub fn approximate_bytes(&self) -> usize {
        usize::from(self.cells) * cell_bytes(LARGEST_SIZE)
    }
}

impl Arena {
    pub fn bytes(&self) -> usize {
        self.used_units * UNIT_BYTES
    }

    #[inline]
    fn place(cell: u32) -> (usize, usize) {
        (cell as usize / BLOCK_UNITS, cell as usize % BLOCK_UNITS * UNIT_BYTES)
    }

    /// The free bytes of a chain's last cell, and then its link.
    #[inline]
    fn tail(&mut self, chain: &Chain) -> &mut [u8] {
        let (block, start) = Self::place(chain.last);
        let end = start + cell_bytes(chain.cells - 1);
        &mut self.blocks[block][end - LINK_BYTES - usize::from(chain.free)..end]
    }

    /// Appends the lowest `len` bytes of `word`.
    #[inline]
    pub fn push_word(&mut self, chain: &mut Chain, word: u128, len: usize) {
        if usize::from(chain.free) + LINK_BYTES < size_of::<u128>() || len > chain.free.into() {
            return self.push(chain, &word.to_le_bytes()[..len]);
        }
        self.tail(chain)[..size_of::<u128>()].copy_from_slice(&word.to_le_bytes());
        chain.free -= len as u16;
    }

    pub fn push(&mut self, chain: &mut Chain, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if chain.free == 0 {
                self.add_cell(chain);
            }
            let (fitting, rest) = bytes.split_at(bytes.len().min(chain.free.into()));
            self.tail(chain)[..fitting.len()].copy_from_slice(fitting);
            chain.free -= fitting.len() as u16;
            bytes = rest;
        }
    }

    fn add_cell(&mut self, chain: &mut Chain) {
        let bytes = cell_bytes(chain.cells);
        if self.used_units + bytes / UNIT_BYTES > self.blocks.len() * BLOCK_UNITS {
            self.used_units = self.blocks.len() * BLOCK_UNITS;
            self.blocks.push(vec![0; BLOCK_UNITS * UNIT_BYTES].into());
        }
        let cell = u32::try_from(self.used_units).expect("a head is flushed long before it has 128 GiB");
        self.used_units += bytes / UNIT_BYTES;
        if chain.cells == 0 {
            chain.first = cell;
        } else {
            self.tail(chain).copy_from_slice(&cell.to_le_bytes());
        }
        *chain = Chain {
            last: cell,
            free: (bytes - LINK_BYTES) as u16,
            cells: chain.cells.saturating_add(1),
            ..*chain
        };
    }

    /// The first cell of a chain that is not empty. What follows the chain's bytes in it is unspecified.
    pub fn first_cell(&self, chain: &Chain) -> &[u8] {
        let (block, start) = Self::place(chain.first);
        &self.blocks[block][start..start + cell_bytes(0) - LINK_BYTES]
    }

    /// Replaces `out` with a chain's bytes.
    pub fn read(&self, chain: &Chain, out: &mut Vec<u8>) {
        out.clear();
        let (mut cell, mut index) = (chain.first, 0);
        while index < chain.cells {
            let (block, start) = Self::place(cell);
            let whole = &self.blocks[block][start..start + cell_bytes(index)];
            let (content, link) = whole.split_last_chunk().expect("a cell is larger than its link");
            if cell == chain.last {
                return out.extend_from_slice(&content[..content.len() - usize::from(chain.free)]);
            }
            out.extend_from_slice(content);
            (cell, index) = (u32::from_le_bytes(*link), (index + 1).min(LARGEST_SIZE));
        }
    }
}
