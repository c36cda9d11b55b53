//! CSV and its kin. A line without a quote is only cut at its separators, and any other goes to `csv_core`.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use memchr::{memchr, memchr_iter};

use super::text::{count_lines, whole_lines};
use crate::error::Result;
use crate::layout::is_time_name;
use crate::number;
use crate::rows::{Cell, Chunk, Place, Row};
use crate::time::Stamp;

/// The rarer a mark is inside cells, the earlier it comes.
const SEPARATORS: [u8; 5] = *b"\t;|, ";
const TRIED_ROWS: usize = 300;

/// The separator that sets the most times free, or failing that, the most numbers, or the names of a lone header.
pub fn find_separator(start: &str) -> Result<u8> {
    let (mut scores, mut last_header) = ([[0; 2]; SEPARATORS.len()], None);
    for (separator, score) in SEPARATORS.into_iter().zip(&mut scores) {
        let mut rows = Vec::new();
        Chunk::Delimited { text: start.into(), lines: 1..1, separator }.keep_rows(&mut rows, TRIED_ROWS)?;
        for cells in rows.iter().map(|row| row.cells()).filter(|cells| cells.len() > 1) {
            let is_date = |&cell: &Cell<&str>| Stamp::of(cell).is_some_and(|stamp| stamp.date.is_some());
            score[0] += usize::from(cells.iter().any(is_date));
            score[1] += usize::from(cells.iter().any(|&cell| number::approximate(cell).is_some()));
        }
        let last = rows.last().map(|row| row.cells()).filter(|cells| cells.len() > 1 && separator != b' ');
        if last.is_some_and(|cells| cells.iter().any(|cell| is_time_name(&cell.text()))) {
            last_header = last_header.or(Some(separator));
        }
    }
    let best = |scores: &[[usize; 2]], kind: usize| {
        let most = scores.iter().map(|score| score[kind]).max().filter(|&most| most > 0)?;
        scores.iter().position(|score| 2 * score[kind] > most)
    };
    // A space also parts a date from its clock, and the words of a title.
    let (marks, lines) =
        (&scores[..SEPARATORS.len() - 1], scores.as_flattened().iter().max().copied().unwrap_or(0));
    let is_marked = marks.as_flattened().iter().any(|&rows| 4 * rows > lines);
    let scores = if is_marked { marks } else { &scores };
    let has_dates = scores.iter().any(|score| 4 * score[0] > lines);
    // Where a header ends the file, spaces set only the numbers in it and its title free.
    if let Some(separator) = last_header.filter(|_| lines <= 2 && !is_marked && !has_dates) {
        return Ok(separator);
    }
    Ok(best(scores, usize::from(!has_dates)).map_or(b',', |index| SEPARATORS[index]))
}

/// The length of the rows that have ended. It goes from quote to quote, and reads them as [`split`] does.
pub fn whole_rows(text: &str, separator: u8) -> usize {
    let (bytes, mut whole, mut outside) = (text.as_bytes(), 0, 0);
    let mut quotes = memchr_iter(b'"', bytes);
    while let Some(open) = quotes.next() {
        let before = bytes[..open].iter().rfind(|&&byte| byte != b' ' || separator == b' ');
        let is_doubled = open == outside && open > 0;
        if is_doubled || before.is_none_or(|byte| [separator, b'\n', b'\r'].contains(byte)) {
            let ended = whole_lines(&text[outside..=open]);
            whole = if ended > 0 { outside + ended } else { whole };
            let Some(close) = quotes.next() else { return whole };
            outside = close + 1;
        }
    }
    match whole_lines(&text[outside..]) {
        0 => whole,
        ended => outside + ended,
    }
}

pub fn split(
    mut text: &str,
    mut line: u64,
    separator: u8,
    mut visit: impl FnMut(Place, &Row) -> Result<()>,
) -> Result<()> {
    let mut quoted = None;
    while !text.is_empty() {
        let quote = memchr(b'"', text.as_bytes());
        let plain = quote.map_or(text.len(), |quote| whole_lines(&text[..=quote]));
        line = cut(&text[..plain], line, separator, &mut visit)?;
        text = &text[plain..];
        if quote.is_some() {
            let quoted = quoted.get_or_insert_with(|| Quoted::new(separator));
            let (end, is_unclosed) = quoted.read(text.as_bytes());
            visit(Place { line, is_unended: end == text.len(), is_unclosed }, &quoted.cells())?;
            let ending = if text[end..].starts_with("\r\n") { 2 } else { 1 };
            (line, text) =
                (line + 1 + count_lines(&text[..end]), text.get(end + ending..).unwrap_or_default());
        }
    }
    Ok(())
}

/// Visits lines that have no quote, and returns the number of the next.
#[inline(never)]
fn cut(
    text: &str,
    mut line: u64,
    separator: u8,
    visit: &mut impl FnMut(Place, &Row) -> Result<()>,
) -> Result<u64> {
    let (bytes, mut cells, mut start) = (text.as_bytes(), Vec::new(), 0);
    let mut end_row = |cells: &mut Vec<Cell<&str>>, line, is_unended| {
        if separator == b' ' {
            cells.retain(|cell| *cell != Cell::Text(""));
        }
        visit(Place { line, is_unended, is_unclosed: false }, cells).map(|()| cells.clear())
    };
    for (index, block) in bytes.chunks(64).enumerate() {
        let mut marks = marks_in(block, separator);
        while marks != 0 {
            let at = 64 * index + marks.trailing_zeros() as usize;
            marks &= marks - 1;
            let byte = bytes[at];
            if byte == separator || at >= start && matches!(byte, b'\n' | b'\r') {
                cells.push(Cell::Text(&text[start..at]));
                start = at + 1;
                if byte != separator {
                    start += usize::from(byte == b'\r' && bytes.get(start) == Some(&b'\n'));
                    end_row(&mut cells, line, false)?;
                    line += 1;
                }
            }
        }
    }
    if start < text.len() || !cells.is_empty() {
        cells.push(Cell::Text(&text[start..]));
        end_row(&mut cells, line, true)?;
    }
    Ok(line)
}

/// A bit for each of up to 64 bytes that is the separator, or a control character such as a line's end.
/// Cells are too short for a search each.
#[inline(always)]
fn marks_in(block: &[u8], separator: u8) -> u64 {
    let mut flags = [0u8; 64];
    flags
        .iter_mut()
        .zip(block)
        .for_each(|(flag, &byte)| *flag = u8::from((byte == separator) | (byte <= b'\r')));
    let gathered =
        |flags: &[u8; 8]| (u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    u64::from_le_bytes(std::array::from_fn(|index| gathered(&flags.as_chunks().0[index])))
}

/// A row that has quotes.
struct Quoted {
    /// Without an escape, and with a backslash for one.
    readers: [Reader; 2],
    separator: u8,
    unquoted: Vec<u8>,
    ends: Vec<usize>,
}

impl Quoted {
    fn new(separator: u8) -> Self {
        let readers =
            [None, Some(b'\\')].map(|it| ReaderBuilder::new().delimiter(separator).escape(it).build());
        Self { readers, separator, unquoted: vec![0; 1 << 10], ends: Vec::new() }
    }

    /// Reads the first row. Returns where its line ends, and whether the text ends inside a quote.
    fn read(&mut self, text: &[u8]) -> (usize, bool) {
        let (end, is_unclosed) = self.read_with(false, text);
        // Spark, MySQL and IoTDB write a quote as `\"`. It is one where it could neither end a cell nor be doubled.
        let is_escape = |at: usize| {
            let next = text[at + 1..end].iter().find(|&&byte| byte != b' ' || self.separator == b' ');
            text[..at].ends_with(b"\\") && next.is_some_and(|&next| next != b'"' && next != self.separator)
        };
        if memchr_iter(b'"', &text[..end]).any(is_escape) {
            self.read_with(true, text)
        } else {
            (end, is_unclosed)
        }
    }

    fn read_with(&mut self, has_escapes: bool, text: &[u8]) -> (usize, bool) {
        let reader = &mut self.readers[usize::from(has_escapes)];
        reader.reset();
        self.ends.clear();
        let (mut at, mut filled, mut is_at_start) = (0, 0, true);
        loop {
            // Some programs put a space after each separator, which would hide the quote that follows.
            let spaces =
                if is_at_start { text[at..].iter().take_while(|&&byte| byte == b' ').count() } else { 0 };
            if self.separator == b' ' || text.get(at + spaces) == Some(&b'"') {
                at += spaces;
            }
            // A line end in place of the file's shows whether the last quote is closed.
            let input = if at < text.len() { &text[at..] } else { b"\n" };
            let (result, read, written) = reader.read_field(input, &mut self.unquoted[filled..]);
            (at, filled, is_at_start) = (at + read, filled + written, false);
            match result {
                ReadFieldResult::OutputFull => self.unquoted.resize(2 * self.unquoted.len(), 0),
                ReadFieldResult::InputEmpty if at <= text.len() => {}
                ReadFieldResult::Field { record_end: false } => {
                    self.ends.push(filled);
                    is_at_start = true;
                }
                ended => {
                    self.ends.push(filled);
                    return (at - 1, ended == ReadFieldResult::InputEmpty);
                }
            }
        }
    }

    fn cells(&self) -> Vec<Cell<&str>> {
        let text = str::from_utf8(&self.unquoted[..self.ends.last().copied().unwrap_or(0)]);
        let (text, mut start) = (text.expect("only ASCII was taken out"), 0);
        self.ends.iter().map(|&end| Cell::Text(&text[std::mem::replace(&mut start, end)..end])).collect()
    }
}
