//! A catalog table: an immutable, sorted map of [keys and values](super::keys), all under parity.
//!
//! In the [block container](crate::file) lies a tree of nodes, each one zstd frame that holds:
//!
//! | field   | encoding                                             |
//! |---------|------------------------------------------------------|
//! | level   | 1 byte: 0 for a leaf                                 |
//! | count   | varint                                               |
//! | lengths | a varint for each key, then one for each value       |
//! | bytes   | the keys, then the values                            |
//!
//! In a node above the leaves, a key is the last one under a child, and its value is that child's
//! offset and length (varints). The header is varints too: the [`TableMeta`], the store's
//! [`Identity`], the number of levels, and the root's offset and length. The [`Roster`] follows.

use std::ops::Range;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_varint};
use parking_lot::Mutex;

use super::filter::Filter;
use super::node::{Node, prefix};
use super::roster::Roster;
use super::{Identity, keys};
use crate::error::Result;
use crate::file::{Access, BlockWriter, Extent, Files, Part, ReadBuffer, StoredFile};

const NODE_BYTES: usize = 16 << 10;
/// Hashes are read one at a time, and hardly compress.
const HASH_LEAF_BYTES: usize = 2 << 10;
const BYTES_A_SERIES: u64 = 32;
const MAX_LEVELS: u64 = 32;

/// Which part of the catalog's history a table holds.
#[derive(Clone, Debug)]
pub(crate) struct TableMeta {
    /// The ids of the series that were created in it.
    pub series: Range<u64>,
    /// The numbers of its changes.
    pub changes: Range<u64>,
}

impl TableMeta {
    pub fn encode(&self, out: &mut Vec<u8>) {
        for field in [self.series.start, self.series.end, self.changes.start, self.changes.end] {
            put_varint(out, field);
        }
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { series: reader.varint()?..reader.varint()?, changes: reader.varint()?..reader.varint()? })
    }
}

pub(crate) struct Table {
    pub file: StoredFile,
    pub bytes: u64,
    pub meta: TableMeta,
    pub(super) filter: Mutex<Option<Arc<Filter>>>,
}

pub(super) struct Header {
    levels: usize,
    root: Extent,
    pub roster: Roster,
}

impl Header {
    fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        TableMeta::decode(&mut reader)?;
        Identity::decode(&mut reader)?;
        let levels = reader.varint()?.clamp(1, MAX_LEVELS) as usize;
        Ok(Self { levels, root: Extent::decode(&mut reader)?, roster: Roster::decode(&mut reader)? })
    }
}

#[derive(Default)]
struct NodeBuilder {
    count: u64,
    key_lengths: Vec<u8>,
    value_lengths: Vec<u8>,
    keys: Vec<u8>,
    values: Vec<u8>,
    last_key_start: usize,
}

pub(super) struct TableWriter {
    blocks: BlockWriter,
    /// The unfinished node of each level, leaves first.
    levels: Vec<NodeBuilder>,
    compressor: zstd::bulk::Compressor<'static>,
    plain: Vec<u8>,
}

impl TableWriter {
    pub fn create(files: &Arc<Files>, compression_level: i32) -> Result<Self> {
        let mut blocks = BlockWriter::create(files.new_table())?;
        blocks.protect();
        let compressor = zstd::bulk::Compressor::new(compression_level).expect("the level is valid");
        Ok(Self { blocks, levels: vec![NodeBuilder::default()], compressor, plain: Vec::new() })
    }

    /// Keys must ascend.
    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.add_at(0, key, value)
    }

    /// Adds a whole leaf of another table without compressing it again.
    pub fn add_leaf(&mut self, frame: &[u8], last_key: &[u8]) -> Result<()> {
        if self.levels[0].count > 0 {
            self.end_node(0)?;
        }
        let mut child = Vec::new();
        self.blocks.write(frame)?.encode(&mut child);
        self.add_at(1, last_key, &child)
    }

    fn add_at(&mut self, level: usize, key: &[u8], value: &[u8]) -> Result<()> {
        if level == self.levels.len() {
            self.levels.push(NodeBuilder::default());
        }
        let node = &self.levels[level];
        assert!(node.count == 0 || &node.keys[node.last_key_start..] < key, "table keys are out of order");
        let limit_bytes =
            if level == 0 && key.first() == Some(&keys::HASH) { HASH_LEAF_BYTES } else { NODE_BYTES };
        // Two entries a node keep the tree finite however long keys are.
        if node.count >= 2 && node.keys.len() + node.values.len() + value.len() > limit_bytes {
            self.end_node(level)?;
        }
        let node = &mut self.levels[level];
        node.count += 1;
        put_varint(&mut node.key_lengths, key.len() as u64);
        put_varint(&mut node.value_lengths, value.len() as u64);
        node.last_key_start = node.keys.len();
        node.keys.extend_from_slice(key);
        node.values.extend_from_slice(value);
        Ok(())
    }

    fn write_node(&mut self, level: usize) -> Result<Extent> {
        let node = &mut self.levels[level];
        self.plain.clear();
        self.plain.push(level as u8);
        put_varint(&mut self.plain, std::mem::take(&mut node.count));
        for part in [&mut node.key_lengths, &mut node.value_lengths, &mut node.keys, &mut node.values] {
            self.plain.append(part);
        }
        self.blocks.write(&self.compressor.compress(&self.plain).expect("compressing in memory succeeds"))
    }

    fn end_node(&mut self, level: usize) -> Result<()> {
        let node = &self.levels[level];
        let (last_key, mut child) = (node.keys[node.last_key_start..].to_vec(), Vec::new());
        self.write_node(level)?.encode(&mut child);
        self.add_at(level + 1, &last_key, &child)
    }

    pub fn finish(mut self, meta: TableMeta, identity: Identity, roster: &Roster) -> Result<Table> {
        let mut level = 0;
        while level + 1 < self.levels.len() {
            if self.levels[level].count > 0 {
                self.end_node(level)?;
            }
            level += 1;
        }
        let mut header = Vec::new();
        meta.encode(&mut header);
        identity.encode(&mut header);
        put_varint(&mut header, self.levels.len() as u64);
        self.write_node(level)?.encode(&mut header);
        roster.encode(&mut header);
        let (file, bytes) = self.blocks.finish(&header)?;
        Ok(Table::new(file, bytes, meta))
    }
}

/// A position among a table's keys.
pub(super) struct Cursor<'a> {
    table: &'a Table,
    access: Access,
    header: Arc<Header>,
    /// The node and index at each level, root first. Shorter than the tree once past the last key.
    path: Vec<(Arc<Node>, usize)>,
    buffer: ReadBuffer,
}

impl Table {
    pub fn new(file: StoredFile, bytes: u64, meta: TableMeta) -> Self {
        Self { file, bytes, meta, filter: Mutex::default() }
    }

    pub(super) fn header(&self) -> Result<Arc<Header>> {
        self.file.cached(Part::Header, || {
            let (bytes, offset) = self.file.read_header()?;
            Ok((Header::decode(&bytes).map_err(|cause| self.file.damage(offset, cause))?, bytes.len()))
        })
    }

    /// Its size, and about what merging it would remove from older tables.
    pub fn weight_bytes(&self) -> u64 {
        self.bytes + self.header().map_or(0, |header| header.roster.voided.len() * BYTES_A_SERIES)
    }

    /// A cursor that stands nowhere until it seeks.
    pub(super) fn cursor(&self, access: Access) -> Result<Cursor<'_>> {
        Ok(Cursor {
            table: self,
            access,
            header: self.header()?,
            path: Vec::new(),
            buffer: ReadBuffer::default(),
        })
    }
}

impl Cursor<'_> {
    fn load(&mut self, extent: Extent) -> Result<Arc<Node>> {
        let file = &self.table.file;
        let mut read = |access| {
            let frame = file.read(extent, access, &mut self.buffer)?;
            let node = Node::decode(extent, frame).map_err(|cause| file.damage(extent.offset, cause))?;
            let bytes = node.bytes.len() + 16 * node.len();
            Ok((node, bytes))
        };
        let is_leaf = self.path.len() + 1 == self.header.levels;
        if self.access == Access::Cached || (self.access == Access::Once && !is_leaf) {
            file.cached(Part::Node(extent.offset), || read(Access::Once))
        } else {
            read(self.access).map(|(node, _)| Arc::new(node))
        }
    }

    /// Goes down from the end of the path to the first key that is not less than `key`.
    fn descend(&mut self, key: &[u8], key_prefix: u64) -> Result<()> {
        while self.path.len() < self.header.levels {
            let extent = match self.path.last() {
                None => self.header.root,
                Some((node, index)) if *index == node.len() => return Ok(()),
                Some((node, index)) => Extent::decode(&mut Reader::new(node.value(*index)))
                    .map_err(|cause| self.table.file.damage(node.extent.offset, cause))?,
            };
            let node = self.load(extent)?;
            let index = node.lower_bound(key, key_prefix);
            self.path.push((node, index));
        }
        Ok(())
    }

    /// Moves to the first key that is not less than `key`. Quickest if that is near.
    pub fn seek(&mut self, key: &[u8]) -> Result<()> {
        let key_prefix = prefix(key);
        while let Some(depth) = self.path.len().checked_sub(1) {
            let (node, index) = &mut self.path[depth];
            if node.prefixes.get(*index + 1) == Some(&key_prefix) && node.key(*index + 1) == key {
                *index += 1;
                break;
            }
            *index = node.lower_bound(key, key_prefix);
            if depth == 0 || (*index < node.len() && (*index > 0 || node.key(0) == key)) {
                break;
            }
            self.path.pop();
        }
        self.descend(key, key_prefix)
    }

    /// Moves to the next key.
    pub fn advance(&mut self) -> Result<()> {
        while let Some(depth) = self.path.len().checked_sub(1) {
            let (node, index) = &mut self.path[depth];
            *index = node.len().min(*index + 1);
            if *index < node.len() || depth == 0 {
                break;
            }
            self.path.pop();
        }
        self.descend(&[], 0)
    }

    /// The key and value here, unless the cursor is past the last.
    #[inline]
    pub fn entry(&self) -> Option<(&[u8], &[u8])> {
        let (leaf, index) = self.path.get(self.header.levels - 1)?;
        (*index < leaf.len()).then(|| (leaf.key(*index), leaf.value(*index)))
    }

    /// If the cursor is at the start of a well-filled leaf: that leaf's last key.
    pub fn whole_leaf(&self) -> Option<&[u8]> {
        let (leaf, index) = self.path.get(self.header.levels - 1)?;
        (*index == 0 && leaf.bytes.len() >= NODE_BYTES / 2).then(|| leaf.key(leaf.len() - 1))
    }

    /// Copies the leaf that the cursor is in, and moves to its last key.
    pub fn copy_leaf(&mut self, writer: &mut TableWriter) -> Result<()> {
        let (leaf, index) = &mut self.path[self.header.levels - 1];
        *index = leaf.len() - 1;
        writer.add_leaf(self.table.file.read(leaf.extent, self.access, &mut self.buffer)?, leaf.key(*index))
    }

    /// Decodes the value of `key`, if the table has it.
    #[inline]
    pub fn get<T>(
        &mut self,
        key: &[u8],
        decode: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Result<Option<T>> {
        self.seek(key)?;
        let value = self.entry().filter(|entry| entry.0 == key).map(|entry| decode(entry.1));
        value.transpose().map_err(|cause| self.damage(cause))
    }

    /// Visits every key that starts with `prefix`, with its value.
    pub fn scan(
        &mut self,
        prefix: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), Malformed>,
    ) -> Result<()> {
        self.seek(prefix)?;
        while self.entry().is_some_and(|entry| entry.0.starts_with(prefix)) {
            let (leaf, index) = &mut self.path[self.header.levels - 1];
            let mut inside = (*index..leaf.len()).take_while(|&at| leaf.key(at).starts_with(prefix));
            let visited = inside.try_for_each(|at| {
                *index = at;
                visit(leaf.key(at), leaf.value(at))
            });
            visited.map_err(|cause| self.damage(cause))?;
            self.advance()?;
        }
        Ok(())
    }

    pub fn damage(&self, cause: Malformed) -> crate::Error {
        self.table.file.damage(self.path.last().map_or(0, |(node, _)| node.extent.offset), cause)
    }
}
