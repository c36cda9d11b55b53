//! Verifies every [block](super::blocks) of a file, and rebuilds those that parity can.

use std::ops::Range;

use super::blocks::{PAYLOAD_BYTES, STRIPE_BLOCKS, UNPROTECTED, block_checksum, xor_into};
use super::{BLOCK_BYTES, PREAMBLE_BYTES, StoredFile};
use crate::disk::File;
use crate::error::{IoContext, Result};

/// How much a scan reads at a time.
pub(crate) const SCAN_BYTES: u64 = 1 << 20;
const BLOCK: u64 = BLOCK_BYTES as u64;

/// Is told of each number of bytes read. It may wait, or end the scan with an error.
pub(crate) type Pace<'a> = &'a dyn Fn(u64) -> Result<()>;

/// One damaged place in a file.
#[derive(Clone, Copy)]
pub(crate) struct Flaw {
    pub offset: u64,
    pub cause: &'static str,
    /// Whether the file itself has what is needed to put it right.
    pub is_mendable: bool,
}

impl Flaw {
    pub const MISSING: Self = Self { offset: 0, cause: "the file is missing", is_mendable: false };
}

/// Gives zeros, which pass no checksum, for the blocks that cannot be read.
pub(crate) fn read_or_zeros(file: &dyn File, offset: u64, buffer: &mut [u8]) {
    if file.read_at(offset, buffer).is_err() {
        for (block, offset) in buffer.chunks_mut(BLOCK_BYTES).zip((offset..).step_by(BLOCK_BYTES)) {
            file.read_at(offset, block).unwrap_or_else(|_| block.fill(0));
        }
    }
}

/// What a pass over a file's blocks found.
struct Blocks {
    count: u64,
    bad: Vec<u64>,
    first_protected: u64,
}

impl Blocks {
    /// The blocks of its stripe, if it is the only bad one among them.
    fn mending_stripe(&self, number: u64) -> Option<Range<u64>> {
        let first = number - number.checked_sub(self.first_protected)? % (STRIPE_BLOCKS + 1);
        let stripe = first..self.count.min(first + STRIPE_BLOCKS + 1);
        let bad_before = |end: u64| self.bad.partition_point(|&bad| bad < end);
        (bad_before(stripe.end) - bad_before(stripe.start) == 1).then_some(stripe)
    }

    fn rebuild(&self, stored: &StoredFile, file: &dyn File, number: u64, block: &mut [u8]) {
        let Some(stripe) = self.mending_stripe(number) else { return };
        let mut others = vec![0; ((stripe.end - stripe.start) * BLOCK) as usize];
        read_or_zeros(file, stripe.start * BLOCK, &mut others);
        let others = Vec::from_iter(others.chunks(BLOCK_BYTES).zip(stripe).filter(|it| it.1 != number));
        // A failing disk may read otherwise the second time.
        if others.iter().all(|&(other, number)| stored.is_sound(number, other)) {
            block.fill(0);
            others.iter().for_each(|(other, _)| xor_into(&mut block[..PAYLOAD_BYTES], other));
            block[PAYLOAD_BYTES..][..4].copy_from_slice(&(self.first_protected as u32).to_le_bytes());
            let checksum = block_checksum(stored.id, number, block);
            block[BLOCK_BYTES - 4..].copy_from_slice(&checksum);
        }
    }
}

/// Visits the first `bytes` of a file in whole blocks, with the number of the first of them.
fn scan(file: &dyn File, bytes: u64, mut visit: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
    let (bytes, mut buffer) = (bytes.next_multiple_of(BLOCK), Vec::new());
    (0..bytes).step_by(SCAN_BYTES as usize).try_for_each(|offset| {
        buffer.resize(SCAN_BYTES.min(bytes - offset) as usize, 0);
        read_or_zeros(file, offset, &mut buffer);
        visit(offset / BLOCK, &mut buffer)
    })
}

impl StoredFile {
    fn survey_blocks(&self, file: &dyn File, bytes: u64, pace: Pace<'_>) -> Result<Blocks> {
        let mut blocks =
            Blocks { count: bytes.div_ceil(BLOCK), bad: Vec::new(), first_protected: UNPROTECTED };
        scan(file, bytes, |first, read| {
            for (block, number) in read.chunks(BLOCK_BYTES).zip(first..) {
                if self.is_sound(number, block) {
                    let field = u32::from_le_bytes(block[PAYLOAD_BYTES..].as_chunks().0[0]);
                    blocks.first_protected = blocks.first_protected.min(field.into());
                } else {
                    blocks.bad.push(number);
                }
            }
            pace(read.len() as u64)
        })?;
        Ok(blocks)
    }

    /// The flaws of a file that should have this size.
    pub fn verify_blocks(&self, file: &dyn File, bytes: u64, pace: Pace<'_>) -> Result<Vec<Flaw>> {
        let (blocks, size) =
            (self.survey_blocks(file, bytes, pace)?, file.size().doing("read", &self.path())?);
        if blocks.bad.len() as u64 == blocks.count {
            let mut preamble = [0; PREAMBLE_BYTES];
            read_or_zeros(file, 0, &mut preamble);
            self.format().refuse_unknown_version(&preamble, &self.path())?;
        }
        let flaws = blocks.bad.iter().map(|&number| Flaw {
            offset: size.min(number * BLOCK),
            cause: if (number + 1) * BLOCK > size {
                "the file has lost its end"
            } else {
                "a block fails its checksum"
            },
            is_mendable: blocks.mending_stripe(number).is_some(),
        });
        let excess = Flaw { offset: bytes, cause: "the file goes on past its end", is_mendable: true };
        Ok(flaws.chain((size > bytes).then_some(excess)).collect())
    }

    /// Puts a copy in its place, in which every block that parity can rebuild is sound.
    pub fn mend_blocks(&self, bytes: u64, pace: Pace<'_>) -> Result<()> {
        let (files, path) = (&self.files, self.path());
        let file = files.disk.open_uncached(&path).doing("open", &path)?;
        let blocks = self.survey_blocks(&*file, bytes, pace)?;
        let draft = self.draft_beside();
        let mut copy = files.disk.create_uncached(&draft.path()).doing("create", &draft.path())?;
        scan(&*file, bytes, |first, read| {
            for (block, number) in read.chunks_mut(BLOCK_BYTES).zip(first..) {
                if blocks.bad.binary_search(&number).is_ok() {
                    blocks.rebuild(self, &*file, number, block);
                }
            }
            copy.append(read).doing("write", &draft.path()).and_then(|()| pace(read.len() as u64))
        })?;
        copy.sync().doing("write", &draft.path())?;
        self.replace_with(&draft)
    }

    /// A name for a copy, which a start removes if a crash leaves it.
    pub fn draft_beside(&self) -> Self {
        *self.files.folder_sizes.lock().entry(self.place).or_default() += 1;
        self.files.draft(self.place)
    }

    /// Gives its name to a draft that has the bytes that it should have.
    pub fn replace_with(&self, draft: &Self) -> Result<()> {
        self.files.move_into_place(&draft.path(), &self.path())?;
        self.files.open.remove(&self.id);
        self.files.open_packs.remove(&self.id);
        Ok(())
    }

    /// The stream of a file that is all under parity, cut wherever a block is lost.
    pub fn sound_stretches(&self) -> Result<Vec<Vec<u8>>> {
        let Some(file) = super::if_there(self.files.disk.open(&self.path())).doing("open", &self.path())?
        else {
            return Ok(Vec::new());
        };
        let bytes = file.size().doing("read", &self.path())?;
        let mut stretches = vec![Vec::new()];
        let blocks = self.survey_blocks(&*file, bytes, &|_| Ok(()))?;
        // In a file that has lost its end, the last stripe has no parity.
        let has_end = self.read_header().is_ok();
        scan(&*file, bytes, |first, read| {
            let is_parity = |number| {
                number % (STRIPE_BLOCKS + 1) == STRIPE_BLOCKS || (has_end && number + 1 == blocks.count)
            };
            for (block, number) in read.chunks_mut(BLOCK_BYTES).zip(first..).filter(|it| !is_parity(it.1)) {
                let has_parity = has_end || number / (STRIPE_BLOCKS + 1) < blocks.count / (STRIPE_BLOCKS + 1);
                if has_parity && !self.is_sound(number, block) {
                    blocks.rebuild(self, &*file, number, block);
                }
                match stretches.last_mut().filter(|_| self.is_sound(number, block)) {
                    Some(stretch) => stretch.extend_from_slice(&block[..PAYLOAD_BYTES]),
                    None => stretches.push(Vec::new()),
                }
            }
            Ok(())
        })?;
        Ok(stretches)
    }
}
