//! `and`, `unless` and `or`.

use crate::column::Steps;
use crate::error::Result;
use crate::eval::Scope;
use crate::stream::{Sink, Stream};
use crate::syntax::ast::{Binary, Operator};

impl<'q> Scope<'q> {
    /// `and` or `unless`.
    pub fn intersect(self, binary: &'q Binary) -> Result<Stream<'q>> {
        let (left, right) = (self.side(binary, &binary.left)?, self.side(binary, &binary.right)?);
        let table = self.presence(right, &binary.matching)?;
        let wanted = binary.op == Operator::And;
        Ok(left.then(0, move |row, scratch| {
            binary.matching.key(&row.labels, &mut scratch.text);
            match table.get(&scratch.text) {
                Some(steps) => row.column.retain(|step| steps.contains(step) == wanted),
                None if wanted => row.column.clear(),
                None => {}
            }
            Ok(())
        }))
    }

    pub fn unite(self, binary: &'q Binary) -> Result<Stream<'q>> {
        let (left, right) = (self.side(binary, &binary.left)?, self.side(binary, &binary.right)?);
        self.unite_streams(binary, left, right)
    }

    #[inline(never)]
    fn unite_streams(self, binary: &'q Binary, left: Stream<'q>, right: Stream<'q>) -> Result<Stream<'q>> {
        let (mut rows, mut taken) = (left.collect()?, foldhash::HashMap::<String, Steps>::default());
        for row in &rows.rows {
            let mut key = String::new();
            binary.matching.key(&row.labels, &mut key);
            taken.entry(key).or_default().add(&Steps::of(&row.column));
        }
        let rest = right.then(0, move |row, scratch| {
            binary.matching.key(&row.labels, &mut scratch.text);
            if let Some(steps) = taken.get(&scratch.text) {
                row.column.retain(|step| !steps.contains(step));
            }
            Ok(())
        });
        rows.merge(rest.collect()?)?;
        let mut united = Stream::of(self.context, rows);
        united.fragmented = true;
        Ok(united)
    }
}
