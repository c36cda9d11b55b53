//! What a writer tells a mount: its manifest when that has changed, and the next part of its log.
//!
//! | field    | encoding                                                                               |
//! |----------|----------------------------------------------------------------------------------------|
//! | version  | one byte, 1                                                                            |
//! | flags    | one byte: 1 if more log follows, plus 2 if the head starts over with this part         |
//! | next     | the [`Place`] after this part: run, manifest, log and offset, as varints               |
//! | manifest | length and [fields](crate::manifest), or a length of 0 if it has not changed           |
//! | log      | the log file's number and the part's offset in it, as varints, and then its [bytes](crate::log) |

use std::fmt::{self, Display};
use std::io::ErrorKind;
use std::str::FromStr;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_varint};
use bytes::Bytes;

use crate::contents::Member;
use crate::error::{Error, IoContext, Result};
use crate::file::{PREAMBLE_BYTES, StoredFile};
use crate::ids::FileId;
use crate::log;
use crate::manifest::Manifest;
use crate::store::Store;

const VERSION: u8 = 1;

/// How far a mount has followed its writer. As text, it is numbers with dots between them.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// Differs after each start of the writer.
    pub(super) run: u64,
    /// Counts the manifests of that run, from 1.
    pub(super) manifest: u64,
    pub(super) log: u64,
    pub(super) offset: u64,
    /// The files of earlier manifests that reads still hold.
    pub(super) held: Vec<u64>,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.run, self.manifest, self.log, self.offset)?;
        self.held.iter().try_for_each(|id| write!(f, ".{id}"))
    }
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('.').map(str::parse).collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[run, manifest, log, offset, ref held @ ..]) => {
                Ok(Self { run, manifest, log, offset, held: held.to_vec() })
            }
            _ => Err("it is not a place in the log"),
        }
    }
}

pub(super) struct Tail<'a> {
    pub has_more: bool,
    pub starts_over: bool,
    pub next: Place,
    pub manifest: &'a [u8],
    pub log: u64,
    pub offset: u64,
    pub bytes: &'a [u8],
}

impl<'a> Tail<'a> {
    fn encode(&self) -> Vec<u8> {
        let mut out = vec![VERSION, u8::from(self.has_more) | u8::from(self.starts_over) << 1];
        let Place { run, manifest, log, offset, .. } = self.next;
        [run, manifest, log, offset].into_iter().for_each(|field| put_varint(&mut out, field));
        put_bytes(&mut out, self.manifest);
        [self.log, self.offset].into_iter().for_each(|field| put_varint(&mut out, field));
        out.extend_from_slice(self.bytes);
        out
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let [VERSION, flags] = reader.array()? else {
            return Err(Malformed("it comes from another release"));
        };
        let (run, manifest, log, offset) =
            (reader.varint()?, reader.varint()?, reader.varint()?, reader.varint()?);
        Ok(Self {
            has_more: flags & 1 != 0,
            starts_over: flags & 2 != 0,
            next: Place { run, manifest, log, offset, held: Vec::new() },
            manifest: reader.bytes()?,
            log: reader.varint()?,
            offset: reader.varint()?,
            bytes: reader.rest(),
        })
    }
}

/// Keeps the files that one mount may read from being removed, until it is dropped.
#[derive(Default)]
pub struct Lease {
    /// The last manifest given: its number, and a hold on its files.
    given: Option<(u64, Manifest)>,
    /// The files that have left it, each with the number of the first manifest without it.
    replaced: foldhash::HashMap<FileId, (u64, Member)>,
}

impl Lease {
    fn file(&self, path: &str) -> Option<&StoredFile> {
        let id = FileId(std::path::Path::new(path).file_stem()?.to_str()?.parse().ok()?);
        let listed = self.given.iter().flat_map(|(_, manifest)| manifest.files()).find(|file| file.id == id);
        listed.or_else(|| self.replaced.get(&id).map(|(_, file)| file.file()))
    }

    /// Opens a file that it keeps, given its path as a [`Source`](super::Source) gets it.
    pub fn open(&self, path: &str) -> Result<Option<Box<dyn crate::disk::File>>> {
        let Some(file) = self.file(path) else { return Ok(None) };
        let path = file.path();
        file.files.disk.open(&path).doing("open", &path).map(Some)
    }
}

impl Store {
    fn run(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(b"run", self.shared.options.seed) | 1
    }

    /// Whether [`Self::tail`] would have nothing to tell or to do. It does not block.
    pub fn is_quiet(&self, place: &Place, lease: &Lease) -> bool {
        (place.log, place.offset) >= *self.shared.committer.durable_end.lock()
            && (place.run, place.manifest) == (self.run(), self.shared.view().manifest_number)
            && lease.given.as_ref().is_some_and(|(given, _)| *given == place.manifest)
            && lease.replaced.is_empty()
    }

    /// What a [`Mount`](super::Mount) at `place` needs to show every write that was acknowledged before the call,
    /// or the start of that.
    pub fn tail(&self, place: &Place, lease: &mut Lease) -> Result<Bytes> {
        let shared = &self.shared;
        shared.check_open()?;
        let run = self.run();
        loop {
            // Taken before the manifest, which then names every pack that these records do.
            let end = *shared.committer.durable_end.lock();
            let (number, first_log) = {
                let view = shared.view();
                (view.manifest_number, view.first_log)
            };
            let known =
                lease.given.as_ref().filter(|(given, _)| place.run == run && *given == place.manifest);
            let known_first_log = known.map(|(_, manifest)| manifest.first_log);
            let mut manifest = Vec::new();
            if known.is_none_or(|(given, _)| *given != number) {
                let manifests = shared.manifests.lock();
                if shared.view().manifest_number != number {
                    continue;
                }
                let current = manifests.current.clone();
                drop(manifests);
                manifest = current.encode(shared.files.next_id());
                let left = lease.given.iter().flat_map(|(_, before)| before.files_left_by(&current));
                lease.replaced.extend(left.map(|file| (file.file().id, (number, file))));
                lease.given = Some((number, current));
            }
            // A mount says which files it holds only once it knows that they have been replaced.
            let is_known = |since: u64| known_first_log.is_some() && since <= place.manifest;
            lease.replaced.retain(|id, (since, _)| !is_known(*since) || place.held.contains(&id.0));

            let starts_over = known_first_log != Some(first_log);
            let start = (first_log, PREAMBLE_BYTES as u64);
            let (log, offset) = if starts_over { start } else { start.max((place.log, place.offset)) };
            let bytes = match self.read_log(log, offset, end) {
                Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
                    if shared.view().first_log != first_log {
                        continue;
                    }
                    Vec::new()
                }
                bytes => bytes?,
            };
            let (next_log, next_offset) = if log < end.0 {
                (log + 1, PREAMBLE_BYTES as u64)
            } else {
                (log, offset.saturating_add(bytes.len() as u64))
            };
            let next = Place { run, manifest: number, log: next_log, offset: next_offset, held: Vec::new() };
            let has_more = (next_log, next_offset) < end;
            return Ok(Tail { has_more, starts_over, next, manifest: &manifest, log, offset, bytes: &bytes }
                .encode()
                .into());
        }
    }

    /// The synced part of a log file, from `offset` on.
    fn read_log(&self, number: u64, offset: u64, end: (u64, u64)) -> Result<Vec<u8>> {
        if (number, offset) >= end {
            return Ok(Vec::new());
        }
        let path = log::path(&self.shared.files, number);
        let read = self.shared.files.disk.open_uncached(&path).and_then(|file| {
            let size = if number == end.0 { end.1 } else { file.size()? };
            let mut bytes = vec![0; size.saturating_sub(offset) as usize];
            file.read_at(offset, &mut bytes).map(|()| bytes)
        });
        read.doing("read", &path)
    }
}
