//! Merges consecutive catalog tables into one, without the entries of series that they void.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use annal_codec::Malformed;

use super::roster::Roster;
use super::table::{Table, TableMeta, TableWriter};
use super::{Identity, keys};
use crate::error::{Error, Result};
use crate::file::Access;
use crate::ids::{IdSet, put_id_set, stored_ids};

/// `tables` are oldest first.
pub(crate) fn merge_tables(
    tables: &[Arc<Table>],
    identity: Identity,
    cancelled: &AtomicBool,
) -> Result<Table> {
    let (oldest, newest) = (&tables[0], &tables[tables.len() - 1]);
    let bytes: u64 = tables.iter().map(|table| table.bytes).sum();
    let mut writer = TableWriter::create(&oldest.file.files, super::compression_level(bytes * 4))?;
    let mut cursors =
        tables.iter().map(|table| table.cursor(Access::Sequential)).collect::<Result<Vec<_>>>()?;
    cursors.iter_mut().try_for_each(|cursor| cursor.seek(&[]))?;
    // For each table: those of its series that a newer one voids.
    let (mut roster, mut dead) = (Roster::default(), vec![IdSet::new(); tables.len()]);
    for (table, dead) in tables.iter().zip(&mut dead).rev() {
        let newer = std::mem::replace(&mut roster, table.header()?.roster.clone());
        *dead = &roster.defined & &newer.voided;
        roster.absorb(&newer);
    }
    let dropped = &roster.voided - &roster.defined;
    roster.holding -= &dropped;
    roster.released -= &dropped;
    // No older table knows of a series that was created in these.
    roster.voided.remove_range(oldest.meta.series.start..);
    // The cursors that have keys left, by key and then by age.
    let mut order: Vec<usize> = (0..cursors.len()).filter(|&at| cursors[at].entry().is_some()).collect();
    order.sort_by_key(|&at| cursors[at].entry().map(|entry| entry.0));
    let (mut united, mut previous) = (Vec::new(), Vec::new());
    while let Some((key, _)) = order.first().and_then(|&first| cursors[first].entry()) {
        if cancelled.load(Relaxed) {
            return Err(Error::Closed);
        }
        let same_key =
            order.iter().map_while(|&at| Some((at, cursors[at].entry().filter(|entry| entry.0 == key)?.1)));
        let (sharing, (newest_at, newest_value)) =
            same_key.clone().fold((0, (0, &[][..])), |(count, _), it| (count + 1, it));
        let is_clean = dead[order[0]].is_empty();
        // New series follow old ones, so most leaves of labels overlap nothing.
        let next_key = order.get(1).and_then(|&next| cursors[next].entry()).map(|entry| entry.0);
        let leaf_end = cursors[order[0]]
            .whole_leaf()
            .filter(|&last| is_clean && next_key.is_none_or(|next| last < next));
        if key <= &previous[..] || leaf_end.is_some_and(|last| last < key) {
            return Err(cursors[order[0]].damage(Malformed("its keys are out of order")));
        }
        leaf_end.unwrap_or(key).clone_into(&mut previous);
        if leaf_end.is_some() {
            cursors[order[0]].copy_leaf(&mut writer)?;
        } else if (sharing > 1 || !is_clean) && keys::holds_ids(key) {
            let mut ids = IdSet::new();
            for (at, stored) in same_key {
                ids |= stored_ids(stored).map_err(|cause| cursors[at].damage(cause))? - &dead[at];
            }
            if !ids.is_empty() {
                united.clear();
                put_id_set(&mut united, ids);
                writer.add(key, &united)?;
            }
        } else {
            let is_dead = match keys::read_series(key) {
                Some((keys::LABELS, id)) => dead[newest_at].contains(id.0),
                Some((_, id)) => dropped.contains(id.0),
                None => false,
            };
            if !is_dead {
                writer.add(key, newest_value)?;
            }
        }
        for place in (0..sharing).rev() {
            let at = order.remove(place);
            cursors[at].advance()?;
            if let Some((key, _)) = cursors[at].entry() {
                let is_before =
                    |&&other: &&usize| (cursors[other].entry().map(|entry| entry.0), other) < (Some(key), at);
                order.insert(place + order[place..].iter().take_while(is_before).count(), at);
            }
        }
    }
    let meta = TableMeta {
        series: oldest.meta.series.start..newest.meta.series.end,
        changes: oldest.meta.changes.start..newest.meta.changes.end,
    };
    writer.finish(meta, identity, &roster)
}
