//! Sorts rows into groups by their labels.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;
use parking_lot::Mutex;

use crate::column::Steps;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::labels;
use crate::memory::Charge;
use crate::notes::Notes;
use crate::stream::{Row, Rows, Sink, Stream};

/// What is kept of a group's rows.
pub trait Group: Default + Send {
    /// See [`Sink::COMMUTES`].
    const COMMUTES: bool = false;
    /// What all groups of one aggregate need to know.
    type Plan: Sync;

    fn add(&mut self, plan: &Self::Plan, row: &mut Row, place: usize, notes: &mut Notes) -> Result<()>;
    fn merge(&mut self, plan: &Self::Plan, later: Self, notes: &mut Notes) -> Result<()>;
    fn bytes(&self) -> usize;
}

pub struct Slot<G> {
    pub group: G,
    /// Whether some row drops its name.
    pub drops_name: bool,
    /// The place of its first row.
    pub place: usize,
}

/// Groups by their encoded labels.
pub struct Groups<G> {
    pub slots: IndexMap<String, Slot<G>, RandomState>,
    pub charge: Charge,
}

struct Sorter<'a, G: Group> {
    context: &'a Context<'a>,
    offset: usize,
    key_of: &'a (dyn Fn(&str, &mut String) + Sync),
    plan: &'a G::Plan,
    groups: Groups<G>,
    key: String,
    notes: Notes,
}

impl<G: Group> Groups<G> {
    /// `key_of` replaces its second argument with the key for a row's labels. Notes point at `offset`.
    pub fn of<'q>(
        context: &'q Context<'q>,
        stream: Stream<'q>,
        offset: usize,
        plan: &G::Plan,
        key_of: &(dyn Fn(&str, &mut String) + Sync),
    ) -> Result<Self> {
        let sorter = stream.drain(|| {
            let groups = Self { slots: IndexMap::default(), charge: context.account.charge() };
            Sorter { context, offset, key_of, plan, groups, key: String::new(), notes: Notes::default() }
        });
        let mut groups = sorter?.groups;
        if G::COMMUTES {
            groups.slots.sort_by(|a_key, a, b_key, b| (a.place, a_key).cmp(&(b.place, b_key)));
        }
        Ok(groups)
    }

    pub fn get(&self, key: &str) -> Option<&G> {
        self.slots.get(key).map(|slot| &slot.group)
    }

    /// Turns each group into rows, on all cores.
    pub fn finish(
        self,
        context: &Context,
        offset: usize,
        finish: impl Fn(String, Slot<G>, &mut Notes, &mut Rows) -> Result<()> + Sync,
    ) -> Result<Rows> {
        let bytes: usize = self.slots.values().map(|slot| slot.group.bytes()).sum();
        let work_each = bytes / size_of::<f64>() / self.slots.len().max(1);
        let mut jobs: Vec<_> =
            self.slots.into_iter().map(|entry| (Some(entry), Rows::new(context))).collect();
        context.workers.each(&mut jobs, work_each, |(entry, rows)| {
            let ((key, slot), mut notes) = (entry.take().expect("a job is done once"), Notes::default());
            context.check()?;
            finish(key, slot, &mut notes, rows)?;
            notes.file(&context.notebook, "", offset);
            Ok(())
        })?;
        let mut all = Rows::new(context);
        jobs.into_iter().try_for_each(|(_, rows)| all.merge(rows))?;
        Ok(all)
    }
}

fn entry_bytes<G>(key: &str) -> usize {
    2 * size_of::<(u64, String, Slot<G>)>() + key.len()
}

impl<G: Group> Sink for Sorter<'_, G> {
    const COMMUTES: bool = G::COMMUTES;

    fn accept(&mut self, row: &mut Row, place: usize) -> Result<()> {
        let Groups { slots, charge } = &mut self.groups;
        (self.key_of)(&row.labels, &mut self.key);
        let slot = if let Some(slot) = slots.get_mut(&self.key) {
            slot
        } else {
            charge.add(entry_bytes::<G>(&self.key))?;
            slots.entry(self.key.clone()).or_insert(Slot { group: G::default(), drops_name: false, place })
        };
        slot.drops_name |= row.drops_name;
        let before = slot.group.bytes();
        slot.group.add(self.plan, row, place, &mut self.notes)?;
        self.notes.file(&self.context.notebook, &row.labels, self.offset);
        charge.add(slot.group.bytes().saturating_sub(before))
    }

    fn merge(&mut self, later: Self) -> Result<()> {
        let (Groups { slots, charge }, mut bytes) = (&mut self.groups, 0);
        for (key, later) in later.groups.slots {
            match slots.entry(key) {
                Entry::Vacant(entry) => {
                    bytes += entry_bytes::<G>(entry.key()) + later.group.bytes();
                    entry.insert(later);
                }
                Entry::Occupied(entry) => {
                    let slot = entry.into_mut();
                    let before = slot.group.bytes();
                    slot.group.merge(self.plan, later.group, &mut self.notes)?;
                    slot.drops_name |= later.drops_name;
                    slot.place = slot.place.min(later.place);
                    bytes += slot.group.bytes().saturating_sub(before);
                }
            }
        }
        self.notes.file(&self.context.notebook, "", self.offset);
        drop(later.groups.charge);
        charge.add(bytes)
    }
}

/// The steps at which a group has any point.
impl Group for Steps {
    type Plan = ();

    fn add(&mut self, (): &(), row: &mut Row, _: usize, _: &mut Notes) -> Result<()> {
        self.add(&Self::of(&row.column));
        Ok(())
    }

    fn merge(&mut self, (): &(), later: Self, _: &mut Notes) -> Result<()> {
        self.add(&later);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.bytes()
    }
}

/// All of a group's rows.
#[derive(Default)]
pub struct Members {
    pub rows: Vec<Row>,
    bytes: usize,
}

impl Group for Members {
    type Plan = ();

    fn add(&mut self, (): &(), row: &mut Row, _: usize, _: &mut Notes) -> Result<()> {
        let row = row.take();
        self.bytes += row.bytes();
        // Most groups of a join have one row.
        self.rows.reserve_exact(usize::from(self.rows.is_empty()));
        self.rows.push(row);
        Ok(())
    }

    fn merge(&mut self, (): &(), mut later: Self, _: &mut Notes) -> Result<()> {
        self.rows.append(&mut later.rows);
        self.bytes += later.bytes;
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

/// Finds rows that have the same key at the same step, without keeping the rows.
pub struct Claims(Mutex<(foldhash::HashMap<u128, Steps>, Charge)>);

impl Claims {
    pub fn new(context: &Context) -> Self {
        Self(Mutex::new((foldhash::HashMap::default(), context.account.charge())))
    }

    pub fn key(row: &Row) -> u128 {
        twox_hash::XxHash3_128::oneshot(row.labels.as_bytes()) ^ u128::from(row.drops_name)
    }

    /// Fails with `clash` if another row has claimed one of these steps for `key`.
    pub fn claim(&self, key: u128, steps: Steps, clash: impl FnOnce() -> Error) -> Result<()> {
        let mut guard = self.0.lock();
        let (claims, charge) = &mut *guard;
        charge.add(steps.bytes() + 2 * size_of::<(u128, Steps)>())?;
        match claims.get_mut(&key) {
            Some(claimed) if claimed.first_shared(&steps).is_some() => return Err(clash()),
            Some(claimed) => claimed.add(&steps),
            None => drop(claims.insert(key, steps)),
        }
        Ok(())
    }
}

/// Joins the rows that the answer would show with the same labels, where they have no step in common.
/// Returns the labels of one that could not be joined. The order of first appearance stays.
pub fn join_fragments(rows: &mut Vec<Row>) -> Option<String> {
    let mut first_with = foldhash::HashMap::with_capacity_and_hasher(rows.len(), RandomState::default());
    let (mut clash, mut shown) = (None, String::new());
    for index in 0..rows.len() {
        let (earlier, [row, ..]) = rows.split_at_mut(index) else { break };
        labels::filter(&row.labels, &mut shown, |name| !(row.drops_name && labels::is_identity(name)));
        let first = *first_with.entry(twox_hash::XxHash3_128::oneshot(shown.as_bytes())).or_insert(index);
        if let Some(first) = earlier.get_mut(first) {
            if first.column.absorb(&row.column) {
                row.column.clear();
            } else {
                clash.get_or_insert_with(|| shown.clone());
            }
        }
    }
    rows.retain_mut(|row| row.column.trim());
    clash
}
