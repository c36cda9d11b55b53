//! `topk` and `bottomk`. Of equal values, the one whose series came first wins.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::Input;
use crate::column::{ABSENT, Strip, any, is_present};
use crate::error::{Error, Result};
use crate::eval::Scalars;
use crate::groups::Group;
use crate::notes::Notes;
use crate::statistics::Ranked;
use crate::stream::{Row, Stream};
use crate::syntax::literal::format_general;

struct Plan {
    /// How many series win at each step.
    seats: Scalars,
    /// Times a value, this gives its merit.
    sign: f64,
}

/// The greater of two is the worse, and so the top of a heap is the next to leave.
#[derive(Clone, Copy)]
struct Entry {
    rank: (Reverse<Ranked>, usize),
    value: f64,
    /// An index into the group's rows.
    row: usize,
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl Eq for Entry {}

#[derive(Default)]
struct Leaders {
    heaps: Strip<BinaryHeap<Entry>>,
    /// The merit that a later row must beat at each step, or NaN if any might do.
    bars: Strip<f64>,
    /// The rows that have led at some time, without their points.
    rows: Vec<Row>,
    bytes: usize,
}

impl Leaders {
    fn offer(&mut self, plan: &Plan, step: usize, entry: Entry) {
        let (heap, seats) = (&mut self.heaps.cells[step - self.heaps.first], plan.seats[step] as usize);
        if heap.len() < seats {
            heap.reserve_exact(if heap.is_empty() { seats.min(16) } else { 0 });
            heap.push(entry);
            self.bytes += 2 * size_of::<Entry>();
        } else if let Some(mut worst) = heap.peek_mut().filter(|worst| entry < **worst) {
            *worst = entry;
        }
        if heap.len() == seats {
            self.bars.cells[step - self.bars.first] =
                heap.peek().map_or(f64::INFINITY, |it| plan.sign * it.value);
        }
    }
}

impl Group for Leaders {
    const COMMUTES: bool = true;
    type Plan = Plan;

    fn add(&mut self, plan: &Plan, row: &mut Row, place: usize, _: &mut Notes) -> Result<()> {
        let floats = &row.column.floats;
        let may_lead = |value: f64, bar: f64| is_present(value) & (bar.is_nan() | (plan.sign * value > bar));
        let bars = self.bars.cover(floats.steps(), f64::NAN);
        if !any(floats.cells.iter().zip(bars), |(&value, bar)| may_lead(value, *bar)) {
            return Ok(());
        }
        self.heaps.cover(floats.steps(), BinaryHeap::new());
        for (step, &value) in floats.iter() {
            if may_lead(value, self.bars.cells[step - self.bars.first]) {
                let rank = (Reverse(Ranked::new(plan.sign * value)), place);
                self.offer(plan, step, Entry { rank, value, row: self.rows.len() });
            }
        }
        self.bytes += size_of::<Row>() + row.labels.len();
        self.rows.push(Row::new(row.labels.clone(), row.drops_name, Strip::default()));
        Ok(())
    }

    fn merge(&mut self, plan: &Plan, mut later: Self, _: &mut Notes) -> Result<()> {
        self.heaps.cover(later.heaps.steps(), BinaryHeap::new());
        self.bars.cover(later.heaps.steps(), f64::NAN);
        for (step, heap) in later.heaps.iter() {
            for &entry in heap {
                self.offer(plan, step, Entry { row: entry.row + self.rows.len(), ..entry });
            }
        }
        self.bytes += later.rows.iter().map(Row::bytes).sum::<usize>();
        self.rows.append(&mut later.rows);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.bytes + self.heaps.bytes() + self.bars.bytes()
    }
}

impl<'q> Input<'q> {
    pub(super) fn top(self, seats: Scalars, greatest: bool) -> Result<Stream<'q>> {
        if seats.iter().any(|seats| seats.is_nan()) {
            return Err(Error::Execution("Parameter value is NaN".into()));
        }
        if let Some(&huge) = seats.iter().find(|&&seats| seats >= i64::MAX as f64) {
            return Err(Error::Execution(format!("Scalar value {} overflows int64", format_general(huge))));
        }
        let (context, fragmented) = (self.scope.context, self.stream.fragmented);
        let groups = self.groups::<Leaders>(&Plan { seats, sign: if greatest { 1.0 } else { -1.0 } })?;
        let rows = groups.finish(context, 0, |_, slot, _, out| {
            let Leaders { heaps, mut rows, .. } = slot.group;
            let (mut winners, mut charge) = (Vec::new(), context.account.charge());
            for (step, heap) in (heaps.first..).zip(heaps.cells) {
                for entry in heap.into_sorted_vec() {
                    let floats = &mut rows[entry.row].column.floats;
                    let before = floats.bytes();
                    winners.extend(floats.cells.is_empty().then_some(entry.row));
                    floats.cover(step..step + 1, ABSENT)[0] = entry.value;
                    charge.add(floats.bytes() - before)?;
                }
            }
            drop(charge);
            winners.into_iter().try_for_each(|row| out.push(rows[row].take()))
        })?;
        let mut stream = Stream::of(context, rows);
        stream.fragmented = fragmented;
        Ok(stream)
    }
}
