//! Finds a track's open chunk.
//!
//! Series get their ids in the order in which a sender first names them, and senders keep their
//! order. So tracks are mapped in pages of neighbours, and slots are laid out in order of arrival:
//! a batch then walks memory forward instead of jumping about a hash table.

use super::chunk::Chunk;
use crate::ids::Track;

const PAGE_TRACKS: usize = 32;
/// Slots grow a shelf at a time, so that they are never copied.
const SHELF_SLOTS: usize = 16 << 10;
const NO_SLOT: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Slots {
    page_numbers: foldhash::HashMap<u64, u32>,
    pages: Vec<[u32; PAGE_TRACKS]>,
    shelves: Vec<Vec<Chunk>>,
    len: usize,
}

fn page_and_place(track: Track) -> (u64, usize) {
    (track.0 / PAGE_TRACKS as u64, track.0 as usize % PAGE_TRACKS)
}

impl Slots {
    pub fn bytes(&self) -> usize {
        self.len * size_of::<Chunk>() + self.pages.len() * (PAGE_TRACKS * 4 + 24)
    }

    pub fn find(&self, track: Track) -> Option<u32> {
        let (page, place) = page_and_place(track);
        Some(self.pages[*self.page_numbers.get(&page)? as usize][place]).filter(|&slot| slot != NO_SLOT)
    }

    /// Replaces `slots` with the slot of each track.
    pub fn find_or_add_all(&mut self, tracks: &[Track], slots: &mut Vec<u32>) {
        slots.clear();
        let (mut current_page, mut page_number) = (u64::MAX, 0);
        for &track in tracks {
            let (page, place) = page_and_place(track);
            if page != current_page {
                current_page = page;
                page_number = *self.page_numbers.entry(page).or_insert_with(|| {
                    self.pages.push([NO_SLOT; PAGE_TRACKS]);
                    self.pages.len() as u32 - 1
                }) as usize;
            }
            if self.pages[page_number][place] == NO_SLOT {
                self.pages[page_number][place] = self.add();
            }
            slots.push(self.pages[page_number][place]);
        }
    }

    fn add(&mut self) -> u32 {
        if self.len.is_multiple_of(SHELF_SLOTS) {
            self.shelves.push(Vec::with_capacity(SHELF_SLOTS));
        }
        self.shelves[self.len / SHELF_SLOTS].push(Chunk::default());
        self.len += 1;
        self.len as u32 - 1
    }

    #[inline]
    pub fn chunk(&self, slot: u32) -> &Chunk {
        &self.shelves[slot as usize / SHELF_SLOTS][slot as usize % SHELF_SLOTS]
    }

    #[inline]
    pub fn chunk_mut(&mut self, slot: u32) -> &mut Chunk {
        &mut self.shelves[slot as usize / SHELF_SLOTS][slot as usize % SHELF_SLOTS]
    }
}
