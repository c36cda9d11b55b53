//! Arithmetic and comparisons between two vectors.
//!
//! The side that may have only one series a match group is kept in a hash table. The other side streams
//! past it. Labels are compared once a series, never once a step.

use crate::column::{Steps, overlap};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::eval::Scope;
use crate::groups::{Claims, Groups, Members};
use crate::labels;
use crate::operators::Operation;
use crate::stream::{Row, Scratch, Stream};
use crate::syntax::ast::{Binary, Cardinality};

struct Join<'q> {
    context: &'q Context<'q>,
    binary: &'q Binary,
    operation: Operation,
    table: Groups<Members>,
    /// The steps at which some match group has two series.
    ambiguous: Option<Steps>,
    claims: Claims,
}

impl<'q> Scope<'q> {
    pub fn join(self, binary: &'q Binary) -> Result<Stream<'q>> {
        let (left, right) = (self.side(binary, &binary.left)?, self.side(binary, &binary.right)?);
        self.join_streams(binary, left, right)
    }

    #[inline(never)]
    fn join_streams(self, binary: &'q Binary, left: Stream<'q>, right: Stream<'q>) -> Result<Stream<'q>> {
        let swapped = matches!(binary.cardinality, Cardinality::OneToMany(_));
        let (mut many, one) = if swapped { (right, left) } else { (left, right) };
        let one = match &binary.cardinality {
            Cardinality::OneToOne => one,
            Cardinality::ManyToOne(copied) | Cardinality::OneToMany(copied) => self.settle_names(one, copied),
        };
        let table = Groups::of(self.context, one, 0, &(), &|labels, key| binary.matching.key(labels, key))?;
        let (operation, claims) = (Operation::new(binary, swapped), Claims::new(self.context));
        let join = Join {
            context: self.context,
            binary,
            operation,
            ambiguous: ambiguous_steps(&table),
            table,
            claims,
        };
        many.fragmented = true;
        many.work_each += self.grid.len;
        Ok(many.then(binary.left.offset, move |row, scratch| join.apply(row, scratch)))
    }
}

fn ambiguous_steps(table: &Groups<Members>) -> Option<Steps> {
    let mut ambiguous: Option<Steps> = None;
    for slot in table.slots.values().filter(|slot| slot.group.rows.len() > 1) {
        let mut seen = Steps::default();
        for steps in slot.group.rows.iter().map(|row| Steps::of(&row.column)) {
            if steps.first_shared(&seen).is_some() {
                ambiguous.get_or_insert_default().add(&steps.shared(&seen));
            }
            seen.add(&steps);
        }
    }
    ambiguous
}

impl Join<'_> {
    fn apply(&self, row: &mut Row, scratch: &mut Scratch) -> Result<()> {
        if let Some(step) = self.ambiguous.as_ref().and_then(|it| it.first_shared(&Steps::of(&row.column))) {
            return Err(self.ambiguity(step));
        }
        self.binary.matching.key(&row.labels, &mut scratch.text);
        let Some((group, _, slot)) = self.table.slots.get_full(&scratch.text) else {
            row.column.clear();
            return Ok(());
        };
        let (last, others) = slot.group.rows.split_last().expect("a group has a row");
        let span = row.column.span();
        for other in others.iter().filter(|other| !overlap(span.clone(), other.column.span()).is_empty()) {
            let mut copy = row.clone();
            self.combine(&mut copy, other, group, scratch)?;
            if copy.column.trim() {
                scratch.offshoots.push(copy.take());
            }
        }
        self.combine(row, last, group, scratch)
    }

    fn combine(&self, row: &mut Row, other: &Row, group: usize, scratch: &mut Scratch) -> Result<()> {
        // A match counts even where a comparison then fails.
        let matched = Steps::of(&row.column).shared(&Steps::of(&other.column));
        self.operation.columns(&mut row.column, &other.column, self.context, &mut scratch.notes)?;
        let Binary { returns_bool, matching, cardinality, .. } = self.binary;
        let one_to_one = matches!(cardinality, Cardinality::OneToOne);
        let loses_name = !self.operation.is_filter() || row.drops_name;
        labels::filter(&row.labels, &mut scratch.text, |name| {
            !(loses_name && labels::is_identity(name))
                && (!one_to_one || matching.lists(name) == matching.keeps)
        });
        std::mem::swap(&mut row.labels, &mut scratch.text);
        row.drops_name = *returns_bool;
        let (key, clash) = match cardinality {
            Cardinality::OneToOne => {
                (group as u128, "many-to-one matching must be explicit (group_left/group_right)")
            }
            Cardinality::ManyToOne(copied) | Cardinality::OneToMany(copied) => {
                for name in copied {
                    labels::with(&row.labels, name, labels::get(&other.labels, name), &mut scratch.text);
                    std::mem::swap(&mut row.labels, &mut scratch.text);
                }
                (Claims::key(row) ^ (group as u128) << 1, "grouping labels must ensure unique matches")
            }
        };
        self.claims.claim(key, matched, || Error::Execution(format!("multiple matches for labels: {clash}")))
    }

    fn ambiguity(&self, step: usize) -> Error {
        let side =
            if matches!(self.binary.cardinality, Cardinality::OneToMany(_)) { "left" } else { "right" };
        let clash = self.table.slots.iter().find_map(|(key, slot)| {
            let mut present = slot.group.rows.iter().filter(|row| row.column.get(step).is_some());
            Some([key, &present.next()?.labels, &present.next()?.labels].map(|labels| labels::show(labels)))
        });
        let [group, first, second] = clash.expect("the step is ambiguous");
        Error::Execution(format!(
            "found duplicate series for the match group {group} on the {side} hand-side of the operation: \
             [{second}, {first}];many-to-many matching not allowed: matching labels must be unique on one side"
        ))
    }
}
