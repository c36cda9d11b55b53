//! Knows when no read holds a file that has left a writer's manifest.

use std::sync::Arc;

use crate::contents::Member;
use crate::file::StoredFile;
use crate::manifest::Manifest;

impl Manifest {
    /// Its files that `later` does not name.
    pub(super) fn files_left_by(&self, later: &Self) -> Vec<Member> {
        let kept: foldhash::HashSet<_> = later.files().map(|file| file.id).collect();
        self.members().into_iter().filter(|it| !kept.contains(&it.file().id)).collect()
    }

    /// Lets one object stand for each file that both name, so that its holders can be counted.
    pub(super) fn share_files_of(&mut self, earlier: &Self) {
        let fills = Vec::from_iter(self.packs.iter().map(|pack| pack.fill()));
        share(&mut self.tables, &earlier.tables, |it| &it.file);
        share(&mut self.segments, &earlier.segments, |it| &it.file);
        share(&mut self.packs, &earlier.packs, |it| &it.file);
        self.packs.iter().zip(fills).for_each(|(pack, fill)| pack.grow_to(fill));
    }
}

fn share<T>(now: &mut [Arc<T>], earlier: &[Arc<T>], file: fn(&T) -> &StoredFile) {
    let earlier: foldhash::HashMap<_, _> = earlier.iter().map(|it| (file(it).id, it)).collect();
    for own in now {
        if let Some(known) = earlier.get(&file(own).id) {
            *own = Arc::clone(known);
        }
    }
}

impl Member {
    pub(super) fn is_held_elsewhere(&self) -> bool {
        1 < match self {
            Self::Table(table) => Arc::strong_count(table),
            Self::Segment(segment) => Arc::strong_count(segment),
            Self::Pack(pack) => Arc::strong_count(pack),
        }
    }
}
