//! `ALIGN BY DEVICE`: runs the query for each device by itself, and puts their rows under common columns.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use annal_model::Value;
use annal_store::Direction;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::expand::{Matches, Term, TermOp};
use super::{Query, fill};
use crate::block::Block;
use crate::context::Context;
use crate::error::Result;
use crate::rows::{Heading, Plan, Source};
use crate::syntax::Field;
use crate::types::DataType;

const MERGED_CELLS: usize = 1 << 16;

struct Device {
    name: Value,
    source: Box<dyn Source>,
}

impl Device {
    fn next(&mut self, cx: &mut Context<'_>) -> Result<Option<Block>> {
        Ok(self.source.next(cx)?.map(|mut block| {
            block.columns.insert(0, std::iter::repeat_n(self.name.clone(), block.len()).collect());
            block
        }))
    }
}

pub(super) fn plan(cx: &mut Context<'_>, query: &Query<'_>, matches: Matches) -> Result<Plan> {
    let select = query.select;
    let (mut devices, mut columns) = (Vec::new(), IndexSet::new());
    for (path, matches) in matches.by_device() {
        let outputs = query.outputs(cx, &matches)?;
        let terms: HashMap<_, _> = outputs.into_iter().map(|it| ((it.item, it.name), it.term)).collect();
        columns.extend(terms.keys().cloned());
        devices.push((path, matches, terms));
    }
    columns.sort();
    let columns: Vec<_> = select.columns.of(columns).collect();
    devices.retain(|(_, _, terms)| columns.iter().any(|column| terms.contains_key(column)));
    if select.order.iter().any(|key| key.field == Field::Device && key.is_descending) {
        devices.reverse();
    }

    let is_merged = select.order.first().is_some_and(|key| key.field == Field::Time);
    let rivals = if is_merged { devices.len() } else { 1 };
    let (mut projections, mut types) = (Vec::new(), vec![None; columns.len()]);
    let (is_cut, mut lacking_rows) = (select.rows.limit.is_some() && !is_merged, select.rows.end());
    for (path, matches, terms) in &devices {
        let terms: Vec<_> = columns.iter().map(|column| terms.get(column).map(|term| &**term)).collect();
        // A device past the limit matters only to a column that no earlier one has given a type.
        if lacking_rows == 0
            && terms.iter().zip(&types).all(|(term, common)| term.is_none() || Option::is_some(common))
        {
            continue;
        }
        if is_cut && lacking_rows > 0 && surely_has_a_row(cx, query, &terms)? {
            lacking_rows -= 1;
        }
        let (projection, own_types) = query.projection(cx, matches, &terms, rivals)?;
        for (common, own) in types.iter_mut().zip(own_types) {
            *common = common.iter().copied().chain(own).reduce(DataType::joined);
        }
        projections.push((Value::Text(path.as_str().into()), projection));
    }
    let each_bytes = projections.iter().map(|(_, projection)| projection.memory_bytes());
    cx.hold(if is_merged { each_bytes.sum() } else { each_bytes.max().unwrap_or_default() })?;

    let types: Vec<_> = types.into_iter().map(Option::unwrap_or_default).collect();
    let devices =
        projections.into_iter().map(|(name, it)| Device { name, source: fill::apply(it, query, &types) });
    let source: Box<dyn Source> = match is_merged {
        true => Box::new(Merged::new(devices.collect(), 1 + types.len(), query.is_descending)),
        false => Box::new(VecDeque::from_iter(devices)),
    };
    let named = [("Device".to_owned(), DataType::Text)]
        .into_iter()
        .chain(columns.into_iter().map(|it| it.1).zip(types));
    let headings = named.map(|(name, data_type)| Heading { name, data_type }).collect();
    Ok(Plan { headings, shape: query.shape(), source, slice: select.rows })
}

fn surely_has_a_row(cx: &mut Context<'_>, query: &Query<'_>, terms: &[Option<&Term>]) -> Result<bool> {
    match terms.iter().flatten().next().map(|term| &term.op) {
        _ if !query.keeps_every_row() => Ok(false),
        // If there are no windows, no device has a row.
        _ if query.windows.is_some() => Ok(true),
        Some(TermOp::Series(series)) => {
            Ok(cx.find(series, query.time.range(), Direction::Forward)?.is_some())
        }
        _ => Ok(false),
    }
}

/// One device after another.
impl Source for VecDeque<Device> {
    fn next(&mut self, cx: &mut Context<'_>) -> Result<Option<Block>> {
        while let Some(device) = self.front_mut() {
            if let Some(block) = device.next(cx)? {
                return Ok(Some(block));
            }
            self.pop_front();
        }
        Ok(None)
    }
}

/// All devices, in order of time.
struct Merged {
    /// Each with its current block, and its next row there.
    devices: Vec<(Device, Block, usize)>,
    /// The next time of each device that has a row at hand, inverted if the order descends.
    due: BinaryHeap<Reverse<(i64, usize)>>,
    /// The devices that need a block before any row can be given.
    spent: Vec<usize>,
    width: usize,
    flip: i64,
}

impl Merged {
    fn new(devices: Vec<Device>, width: usize, is_descending: bool) -> Self {
        let spent = (0..devices.len()).collect();
        let devices = devices.into_iter().map(|device| (device, Block::default(), 0)).collect();
        Self { devices, due: BinaryHeap::new(), spent, width, flip: -i64::from(is_descending) }
    }
}

impl Source for Merged {
    fn next(&mut self, cx: &mut Context<'_>) -> Result<Option<Block>> {
        let mut out = Block::with_columns(self.width);
        while out.len() * self.width < MERGED_CELLS {
            let index = match self.spent.pop() {
                Some(index) => {
                    cx.call.check()?;
                    let (device, block, row) = &mut self.devices[index];
                    let Some(next) = device.next(cx)? else { continue };
                    (*block, *row) = (next, 0);
                    index
                }
                None => {
                    let Some(Reverse((_, index))) = self.due.pop() else { break };
                    let (_, block, row) = &mut self.devices[index];
                    out.push(block.times[*row], block.row(*row));
                    *row += 1;
                    index
                }
            };
            let (_, block, row) = &self.devices[index];
            match block.times.get(*row) {
                Some(time) => self.due.push(Reverse((time ^ self.flip, index))),
                None => self.spent.push(index),
            }
        }
        Ok((!out.is_empty()).then_some(out))
    }
}
