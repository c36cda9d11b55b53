//! What it takes to keep a store's files in a bucket: a manifest whose files no longer change, eviction of those
//! files from the disk, and a new store from such a manifest.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use annal_codec::raw::Reader;

use crate::contents::Member;
use crate::disk::{File, evicted_bytes, mark_evicted};
use crate::error::{Error, IoContext, Result};
use crate::file::{CATALOG, Format, MANIFEST, PACKS, SEGMENTS, SNAPSHOTS, name_of};
use crate::folder::{Folder, on_all_cores};
use crate::ids::{FileId, IdSet};
use crate::log::LogWriter;
use crate::manifest::Manifest;
use crate::snapshot::{Assembly, UNFINISHED};
use crate::store::Store;

const POLL: Duration = Duration::from_millis(5);
/// A restored store leaves this many ids to the files that the one before may still be shipping.
const SKIPPED_IDS: u64 = 1 << 24;

/// A catalog table, a segment or a pack, which the store does not remove while this lives.
pub struct HeldFile(Member);

/// A manifest file whose files no longer change, and those files.
pub struct Shipment {
    /// The manifest file's bytes.
    pub manifest: Vec<u8>,
    /// What it names.
    pub files: Vec<HeldFile>,
}

/// What a table, segment or pack at `path` is called in a data folder that has its own packs.
pub fn shipped_name(path: &Path) -> Option<String> {
    let (folder, name) = (name_of(path.parent()?), name_of(path));
    let is = |format: Format| format.number_of(path).is_some();
    if is(Format::Table) {
        Some(format!("{CATALOG}/{name}"))
    } else {
        let kind = is(Format::Segment).then_some(SEGMENTS).or(is(Format::Pack).then_some(PACKS))?;
        Some(format!("{kind}/{folder}/{name}"))
    }
}

/// The [id](HeldFile::id) of a table, segment or pack at `path`.
pub fn shipped_id(path: &Path) -> Option<u64> {
    [Format::Table, Format::Segment, Format::Pack].into_iter().find_map(|format| format.number_of(path))
}

impl HeldFile {
    /// Later files have greater ones.
    pub fn id(&self) -> u64 {
        self.0.file().id.0
    }

    /// Where it is.
    pub fn path(&self) -> PathBuf {
        self.0.file().path()
    }

    /// Its [`shipped_name`].
    pub fn name(&self) -> String {
        shipped_name(&self.path()).expect("the store names its files")
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    /// Whether it may still grow.
    pub fn is_open(&self) -> bool {
        matches!(&self.0, Member::Pack(pack) if pack.is_open())
    }

    /// Whether a start or a write of samples reads it, neither of which may wait for a bucket.
    pub fn must_stay(&self) -> bool {
        match &self.0 {
            Member::Table(_) => true,
            Member::Segment(segment) => segment.meta.deletes > 0,
            Member::Pack(_) => false,
        }
    }

    /// Its bytes.
    pub fn read(&self) -> Result<impl Read + use<>> {
        let path = self.path();
        Ok(Whole { file: self.0.file().files.disk.open(&path).doing("open", &path)?, rest: 0..self.bytes() })
    }

    /// Gives its space back. The store's disk must be able to open it all the same.
    pub fn evict(&self) -> Result<()> {
        let (file, draft) = (self.0.file(), self.0.file().draft_beside());
        mark_evicted(&draft.path(), self.bytes()).doing("create", &draft.path())?;
        file.replace_with(&draft).inspect(|()| file.forgive())
    }

    /// Undoes [`Self::evict`].
    pub fn fetch(&self) -> Result<()> {
        let (file, draft) = (self.0.file(), self.0.file().draft_beside());
        file.files.write_from(&draft.path(), &mut self.read()?)?;
        file.replace_with(&draft)
    }
}

struct Whole {
    file: Box<dyn File>,
    rest: std::ops::Range<u64>,
}

impl Read for Whole {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.rest.end - self.rest.start).min(buffer.len() as u64) as usize;
        self.file.read_at(self.rest.start, &mut buffer[..len])?;
        self.rest.start += len as u64;
        Ok(len)
    }
}

fn held(manifest: &Manifest) -> Vec<HeldFile> {
    manifest.members().into_iter().map(HeldFile).collect()
}

impl Store {
    /// The files in use.
    pub fn files(&self) -> Vec<HeldFile> {
        held(&self.shared.manifest())
    }

    /// No file has this id or a greater one.
    pub fn next_file_id(&self) -> u64 {
        self.shared.files.next_id().0
    }

    /// All that has been flushed. It waits for the uploads that are adding to packs with flushed objects,
    /// for as long as `may_wait` says. The store may be closed.
    pub fn shipment(&self, may_wait: impl Fn() -> bool) -> Result<Shipment> {
        let mut manifest = self.shared.manifest();
        let needed: IdSet =
            manifest.segments.iter().flat_map(|it| it.holdings.packs.keys()).copied().collect();
        manifest.packs.retain(|pack| !pack.is_open() || needed.contains(pack.file.id.0));
        while manifest.packs.iter().any(|pack| pack.is_open()) {
            if !may_wait() {
                return Err(Error::Closed);
            }
            self.shared.pool.close_all();
            std::thread::sleep(POLL);
        }
        let fields = manifest.encode(self.shared.files.next_id());
        Ok(Shipment { manifest: Format::Manifest.twice(&fields), files: held(&manifest) })
    }
}

/// A folder that is becoming the store of a shipped manifest. If that is interrupted, it can be repeated.
pub struct Unshipping(Assembly);

impl Folder {
    /// Whether it has a store or what is left of one, other than one that was being made anew.
    pub fn has_store(&self) -> Result<bool> {
        let files = self.files()?;
        let is_unfinished = files.exists(&files.root.join(UNFINISHED))?;
        Ok(files.exists(&files.root.join(SNAPSHOTS))? || (!is_unfinished && self.files_of_store().is_ok()))
    }

    /// The id and [`shipped_name`] of each file that a shipped manifest names.
    pub fn files_named_by(&self, manifest: &[u8]) -> Result<Vec<(u64, String)>> {
        Ok(held(&self.decode(manifest)?.0).iter().map(|file| (file.id(), file.name())).collect())
    }

    /// The same manifest, for a store whose new files can have no name that the old one's have.
    pub fn skip_ids(&self, manifest: &[u8]) -> Result<Vec<u8>> {
        let (manifest, next_id) = self.decode(manifest)?;
        Ok(Format::Manifest.twice(&manifest.encode(FileId(next_id.0 + SKIPPED_IDS))))
    }

    fn decode(&self, manifest: &[u8]) -> Result<(Manifest, FileId)> {
        let (files, path) = (self.files()?, Path::new("the bucket's").join(MANIFEST));
        let decode = |reader: &mut Reader<'_>| Manifest::decode(reader, &files);
        Ok((Format::Manifest.read_twice(manifest, &path, decode)?.0, files.next_id()))
    }

    /// Finds whether the store, or else one of its snapshots, still needs the bucket's copy of a file, by its
    /// [`shipped_name`]. In that order, since a snapshot that is being taken holds the store's files.
    pub fn needs_shipped(&self, name: &str) -> Result<bool> {
        let files = self.files()?;
        let at = |data: &Path, packs: &Path| {
            name.strip_prefix("packs/").map_or(data.join(name), |it| packs.join(it))
        };
        if files.exists(&at(&files.root, &files.packs_root))? {
            return Ok(true);
        }
        Ok(files.list(&files.root.join(SNAPSHOTS))?.iter().any(|home| {
            let apart = files.packs_root.join(SNAPSHOTS).join(name_of(home));
            [home.join(name), at(home, &apart)].iter().any(|path| evicted_bytes(path).is_some())
        }))
    }

    /// Whether `path` is the place of one of its own files, or of a snapshot's.
    pub fn is_home_of(&self, path: &Path) -> Result<bool> {
        let files = self.files()?;
        let homes = [SNAPSHOTS, SEGMENTS, CATALOG].map(|name| files.root.join(name));
        Ok(homes.iter().chain([&files.packs_root.join(SNAPSHOTS)]).any(|home| path.starts_with(home))
            || path.ancestors().nth(2) == Some(&files.packs_root))
    }

    /// Fails unless it is new, empty or left unfinished.
    pub fn begin_unshipping(&self) -> Result<Unshipping> {
        Assembly::begin(self).map(Unshipping)
    }
}

impl Unshipping {
    /// Every file that need not [stay](HeldFile::must_stay) starts out evicted.
    pub fn finish(mut self, folder: &Folder, manifest: &[u8]) -> Result<()> {
        let (manifest, next_id) = folder.decode(manifest)?;
        let manifest = self.0.adopt(&manifest.encode(next_id))?;
        on_all_cores(&held(&manifest), |file| {
            mark_evicted(&file.path(), file.bytes()).doing("create", &file.path())?;
            if file.must_stay() { file.fetch() } else { Ok(()) }
        })?;
        LogWriter::new(self.0.files.clone(), 0, manifest.first_log).rotate()?;
        self.0.finish(manifest)
    }
}
