//! A small picture in a few colours, which becomes a PNG.

use std::io::Write;
use std::ops::Range;

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};

pub const WIDTH: i64 = 480;
pub const HEIGHT: i64 = 270;
/// Each row of a PNG starts with the number of its filter, which here is 0.
const ROW_BYTES: usize = WIDTH as usize + 1;

/// Three pixels by five, row by row from the highest bit.
const DIGITS: [u16; 10] =
    [0o75557, 0o26227, 0o71747, 0o71717, 0o55711, 0o74717, 0o74757, 0o71111, 0o75757, 0o75717];

#[derive(Clone, Copy)]
pub enum Colour {
    Wall,
    Shadow,
    Steel,
    Glass,
    Beer,
    Foam,
    Pass,
    Fail,
}

/// Indexed by [`Colour`].
const PALETTE: [[u8; 3]; 8] = [
    [38, 46, 56],
    [20, 25, 31],
    [128, 140, 152],
    [92, 122, 112],
    [214, 140, 32],
    [246, 238, 214],
    [70, 200, 120],
    [240, 70, 60],
];

pub struct Canvas(Vec<u8>);

impl Canvas {
    pub fn blank() -> Self {
        Self(vec![Colour::Wall as u8; ROW_BYTES * HEIGHT as usize])
    }

    /// Paints the part of a rectangle that is inside the picture.
    pub fn fill(&mut self, x: Range<i64>, y: Range<i64>, colour: Colour) {
        let [left, right] = [x.start, x.end].map(|x| 1 + x.clamp(0, WIDTH) as usize);
        for row in y.start.max(0)..y.end.min(HEIGHT) {
            self.0[row as usize * ROW_BYTES..][left..right].fill(colour as u8);
        }
    }

    pub fn outline(&mut self, x: Range<i64>, y: Range<i64>, colour: Colour) {
        for (left, top) in [(x.start, y.start), (x.end - 2, y.end - 2)] {
            self.fill(left..left + 2, y.clone(), colour);
            self.fill(x.clone(), top..top + 2, colour);
        }
    }

    /// Writes the digits, dashes and colons of a time.
    pub fn print(&mut self, text: &str, left: i64, top: i64, colour: Colour) {
        for (letter, left) in text.bytes().zip((left..).step_by(8)) {
            let glyph = match letter {
                b'0'..=b'9' => DIGITS[usize::from(letter - b'0')],
                b'-' => 0o00700,
                b':' => 0o02020,
                b'Z' => 0o71247,
                _ => 0,
            };
            for pixel in (0..15).filter(|pixel| glyph >> (14 - pixel) & 1 == 1) {
                let (x, y) = (left + 2 * (pixel % 3), top + 2 * (pixel / 3));
                self.fill(x..x + 2, y..y + 2, colour);
            }
        }
    }

    pub fn into_png(self) -> Vec<u8> {
        const EIGHT_BITS_FROM_A_PALETTE: [u8; 5] = [8, 3, 0, 0, 0];
        let [width, height] = [WIDTH, HEIGHT].map(|size| (size as u32).to_be_bytes());
        let header = [&width[..], &height, &EIGHT_BITS_FROM_A_PALETTE].concat();
        let mut deflater = ZlibEncoder::new(Vec::new(), Compression::fast());
        let pixels = deflater.write_all(&self.0).and_then(|()| deflater.finish()).expect("it is in memory");
        let mut png = b"\x89PNG\r\n\x1a\n".to_vec();
        for (name, data) in
            [(b"IHDR", &header[..]), (b"PLTE", PALETTE.as_flattened()), (b"IDAT", &pixels), (b"IEND", &[])]
        {
            let (chunk, mut checksum) = ([name, data].concat(), Crc::new());
            checksum.update(&chunk);
            png.extend(
                [&(data.len() as u32).to_be_bytes()[..], &chunk, &checksum.sum().to_be_bytes()].concat(),
            );
        }
        png
    }
}
