//! What one part of the catalog, a table or the recent changes, says of which series there are.
//!
//! A series is *defined* by exactly one part: that which last gave it labels. A rename or a drop *voids* it in
//! all older parts, whose entries for it then count for nothing until a merge removes them.
//!
//! Stored as each [set](crate::ids) after its length, in the order of the fields.

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes};

use crate::ids::{IdSet, put_id_set, stored_ids};

#[derive(Clone, Default)]
pub(crate) struct Roster {
    pub defined: IdSet,
    /// Those of the defined that are named by path.
    pub points: IdSet,
    pub voided: IdSet,
    /// The series that were last told to hold, and not to.
    pub holding: IdSet,
    pub released: IdSet,
}

impl Roster {
    /// Makes it say what it and the next newer part say together.
    pub fn absorb(&mut self, newer: &Self) {
        if !newer.voided.is_empty() {
            self.defined -= &newer.voided;
            self.points -= &newer.voided;
            self.voided |= &newer.voided;
        }
        self.defined |= &newer.defined;
        self.points |= &newer.points;
        self.holding -= &newer.released;
        self.holding |= &newer.holding;
        self.released -= &newer.holding;
        self.released |= &newer.released;
    }

    /// The same, of some series only.
    pub fn within(&self, series: &IdSet) -> Self {
        let [defined, points, voided, holding, released] = self.sets().map(|set| set & series);
        Self { defined, points, voided, holding, released }
    }

    /// Points hold unless they are told otherwise.
    pub fn holds(self) -> IdSet {
        (self.points - self.released) | self.holding
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        for set in self.sets() {
            let mut bytes = Vec::new();
            put_id_set(&mut bytes, set.clone());
            put_bytes(out, &bytes);
        }
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let mut set = || stored_ids(reader.bytes()?);
        Ok(Self { defined: set()?, points: set()?, voided: set()?, holding: set()?, released: set()? })
    }

    fn sets(&self) -> [&IdSet; 5] {
        [&self.defined, &self.points, &self.voided, &self.holding, &self.released]
    }
}
