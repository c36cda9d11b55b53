//! Tells damage that has cost an acknowledged commit from a torn last group, or the loss of one of two copies.

/// A log file's number, and an offset in it.
type Place = (u64, usize);

#[derive(Default)]
pub(super) struct Holes {
    /// The first damage since the last intact commit.
    open: Option<Place>,
    /// The first after which a commit's number was missing.
    proven: Option<Place>,
}

impl Holes {
    pub fn note_damage(&mut self, place: Place) {
        self.open.get_or_insert(place);
    }

    pub fn note_commit(&mut self, follows_the_last: bool) {
        self.proven = self.proven.or(self.open.take().filter(|_| !follows_the_last));
    }

    pub fn has_one_before(&self, place: Place) -> bool {
        self.proven.or(self.open).is_some_and(|hole| hole < place)
    }
}
