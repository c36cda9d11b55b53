//! Finds the tables in a file, by its content and never by its name, and reads them as often as is needed.

pub mod delimited;
mod parquet;
pub mod text;
mod workbook;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use flate2::read::MultiGzDecoder;
use tempfile::{NamedTempFile, TempPath};

use crate::error::{Result, unreadable};
use crate::rows::{Chunk, OwnedRow};
use crate::{Options, influx};

/// The layout is taken from so many rows, or from so many chunks if those hold fewer.
const HEAD_ROWS: usize = 2000;
const HEAD_CHUNKS: usize = 4;
const PIECE_BYTES: usize = 1 << 20;
const GZIP: &[u8] = b"\x1f\x8b";
const ZIP: &[u8] = b"PK\x03\x04";
const PARQUET: &[u8] = b"PAR1";
const UNREAD: [(&[u8], &str); 4] = [
    (b"\xd0\xcf\x11\xe0", "an old or encrypted Excel file; save it as xlsx or CSV"),
    (b"\x28\xb5\x2f\xfd", "packed with zstd; unpack it, or pipe it in"),
    (b"\xfd7zX", "packed with xz; unpack it, or pipe it in"),
    (b"BZh9", "packed with bzip2; unpack it, or pipe it in"),
];

/// Takes the next piece, and says whether it wants more.
pub type Emit<'a, Piece> = &'a mut dyn FnMut(Piece) -> ControlFlow<()>;
/// Learns which share of a table has been read.
pub type Progress<'a> = &'a dyn Fn(f64);

#[derive(Clone)]
pub enum Format {
    Delimited(u8),
    LineProtocol,
    Sheet(String),
    Parquet,
}

#[derive(Clone)]
pub struct Table {
    pub format: Format,
    /// How much of a text makes a chunk.
    pub piece_bytes: usize,
    file: Arc<Input>,
}

pub struct Input {
    path: PathBuf,
    /// What it had when it was opened. A logger may go on appending, and every pass must see the same rows.
    bytes: u64,
    is_gzip: bool,
    encoding: &'static Encoding,
    _copy: Option<TempPath>,
}

impl Input {
    /// What cannot be read twice, or must be unpacked to be searched, is copied to a temporary file.
    fn open(path: &Path, options: &Options) -> Result<Self> {
        let encoding = options.encoding.unwrap_or(UTF_8);
        let copy_of = |reader: &mut dyn Read| {
            let mut copy = NamedTempFile::new()?;
            let bytes = io::copy(reader, &mut copy)?;
            io::Result::Ok(Self {
                path: copy.path().into(),
                bytes,
                is_gzip: false,
                encoding,
                _copy: Some(copy.into_temp_path()),
            })
        };
        let mut input = match (path != "-").then(|| path.metadata()).transpose()? {
            None => copy_of(&mut io::stdin().lock())?,
            Some(found) if found.is_dir() => return Err(unreadable!("it is a folder; name the files in it")),
            Some(found) if !found.is_file() => copy_of(&mut File::open(path)?)?,
            Some(found) => {
                Self { path: path.into(), bytes: found.len(), is_gzip: false, encoding, _copy: None }
            }
        };
        input.is_gzip = input.magic()?.starts_with(GZIP);
        if input.is_gzip && [ZIP, PARQUET].contains(&&*input.magic()?) {
            return Ok(copy_of(&mut input.unpacked(&File::open(&input.path)?))?);
        }
        Ok(input)
    }

    fn unpacked<'a>(&self, file: &'a File) -> Box<dyn Read + 'a> {
        let bytes = file.take(self.bytes);
        if self.is_gzip { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) }
    }

    fn magic(&self) -> io::Result<Vec<u8>> {
        let mut magic = Vec::new();
        self.unpacked(&File::open(&self.path)?).take(4).read_to_end(&mut magic).map(|_| magic)
    }
}

impl Table {
    /// The tables of the file at `path`, or of standard input for `-`.
    pub fn all_in(path: &Path, options: &Options) -> Result<Vec<Self>> {
        let mut table = Self {
            format: Format::Parquet,
            piece_bytes: PIECE_BYTES,
            file: Arc::new(Input::open(path, options)?),
        };
        let magic = table.file.magic()?;
        if let Some((_, what)) = UNREAD.iter().find(|known| known.0 == magic) {
            return Err(unreadable!("it is {what}"));
        } else if let ([1..=255, 0, _, _] | [0, 1..=255, _, _], None) = (&magic[..], options.encoding) {
            let order = if magic[0] == 0 { "be" } else { "le" };
            return Err(unreadable!(
                "it is no text, or UTF-16 with no byte-order mark; if so, give --encoding utf-16{order}"
            ));
        } else if let [b'{', b'"' | b'\n' | b'\r' | b' ', ..] | [b'[', b'{' | b'\n' | b'\r', ..] = magic[..] {
            return Err(unreadable!(
                "it is JSON, which is not imported; annal's own can be posted to /api/v1/points"
            ));
        } else if magic == ZIP {
            let names = workbook::sheet_names(&table.file.path, &options.sheets)?.into_iter();
            return Ok(names.map(|name| Self { format: Format::Sheet(name), ..table.clone() }).collect());
        } else if magic != PARQUET {
            let mut start = String::new();
            table.read_text(text::whole_lines, &|_| (), &mut |(text, _)| {
                start = text;
                ControlFlow::Break(())
            })?;
            table.format = match options.separator {
                None if influx::is_line_protocol(&start) => Format::LineProtocol,
                None => Format::Delimited(delimited::find_separator(&start)?),
                Some(separator) => Format::Delimited(separator),
            };
        }
        Ok(vec![table])
    }

    /// Emits text, as far as `cut` says that it is whole, with the numbers of its lines.
    pub fn read_text(
        &self,
        cut: impl Fn(&str) -> usize,
        progress: Progress,
        emit: Emit<(String, Range<u64>)>,
    ) -> Result<()> {
        let file = File::open(&self.file.path)?;
        text::read(&mut self.file.unpacked(&file), self.file.encoding, self.piece_bytes, cut, &mut |piece| {
            progress((&file).stream_position().unwrap_or_default() as f64 / self.file.bytes as f64);
            emit(piece)
        })
    }

    /// Emits its rows.
    pub fn read(&self, progress: Progress, emit: Emit<Chunk>) -> Result<()> {
        match self.format {
            Format::Delimited(separator) => {
                let emit = &mut |(text, lines)| emit(Chunk::Delimited { text, lines, separator });
                self.read_text(|text| delimited::whole_rows(text, separator), progress, emit)
            }
            Format::Sheet(ref name) => workbook::read(&self.file.path, name, progress, emit),
            Format::Parquet => parquet::read(&self.file.path, progress, emit),
            Format::LineProtocol => unreachable!("line protocol has no rows"),
        }
    }

    /// Its first rows that are not blank.
    pub fn head(&self) -> Result<Vec<OwnedRow>> {
        let (mut rows, mut chunks, mut kept) = (Vec::new(), 0, Ok(()));
        self.read(&|_| (), &mut |chunk| {
            (kept, chunks) = (chunk.keep_rows(&mut rows, HEAD_ROWS), chunks + 1);
            let wants_more = kept.is_ok() && rows.len() < HEAD_ROWS && chunks < HEAD_CHUNKS;
            if wants_more { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        kept.map(|()| rows)
    }

    pub fn sheet(&self) -> Option<&str> {
        if let Format::Sheet(name) = &self.format { Some(name) } else { None }
    }

    pub fn separator(&self) -> Option<u8> {
        if let Format::Delimited(separator) = self.format { Some(separator) } else { None }
    }

    pub fn describe(&self) -> String {
        let format = match self.format {
            Format::Delimited(b'\t') => "text separated by tabs".into(),
            Format::Delimited(b' ') => "text separated by spaces".into(),
            Format::Delimited(separator) => format!("text separated by {:?}", char::from(separator)),
            Format::LineProtocol => "line protocol".into(),
            Format::Sheet(_) => "xlsx".into(),
            Format::Parquet => "Parquet".to_owned(),
        };
        if self.file.is_gzip { format + ", gzipped" } else { format }
    }
}
