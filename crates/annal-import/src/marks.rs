//! Settles the decimal mark of each point, or says that it must be given.

use crate::error::{Result, unreadable};
use crate::layout::Layout;
use crate::number::Mark;
use crate::survey::Evidence;

/// So many numbers that all have three digits after their mark, and none fewer, are a logger's fixed decimals.
const FIXED_DECIMALS_SHOWN_BY: u64 = 20;

/// What a whole table says of each decimal mark.
pub struct Marks {
    are_needed: [bool; 2],
    unclear_commas: u64,
    separator: Option<u8>,
    has_dotted_dates: bool,
    given: Option<Mark>,
    /// Whether its writer is known to group no thousands.
    is_ungrouped: bool,
}

impl Marks {
    pub fn new<'a>(
        points: impl Iterator<Item = &'a Evidence> + Clone,
        layout: &Layout,
        separator: Option<u8>,
        given: Option<Mark>,
    ) -> Self {
        Self {
            are_needed: [0, 1].map(|mark| points.clone().any(|point| point.marks[mark].is_needed)),
            unclear_commas: points.map(|point| point.marks[Mark::Comma as usize].unclear).sum(),
            separator,
            has_dotted_dates: layout.has_dotted_dates,
            given,
            // That is how HOBOware names its columns.
            is_ungrouped: layout.names.iter().any(|name| name.contains("LGR S/N")),
        }
    }

    /// A point's own numbers come first, then the table's, then the custom of its separator. A column that
    /// `has_small_whole` numbers, of any point, has no fixed decimals.
    pub fn settle(&self, point: &Evidence, has_small_whole: bool) -> Result<Mark> {
        let only = |are_needed: [bool; 2]| match are_needed {
            [true, false] => Some(Mark::Point),
            [false, true] => Some(Mark::Comma),
            _ => None,
        };
        let own = point.marks.each_ref().map(|mark| mark.is_needed);
        let is_mixed = own == [true; 2];
        if let Some(mark) = self.given.or(only(own)).or(only(self.are_needed).filter(|_| !is_mixed)) {
            return Ok(mark);
        }
        // Semicolons go with decimal commas, so beside them a point is as likely to group thousands.
        let points_are_usual = match self.separator {
            None | Some(b',') => true,
            Some(b';') => self.is_ungrouped,
            Some(_) => self.is_ungrouped || !has_small_whole && !self.has_dotted_dates,
        };
        let are_fixed = self.unclear_commas >= FIXED_DECIMALS_SHOWN_BY && !point.has_small_whole;
        let commas_are_usual = self.is_ungrouped || self.separator == Some(b';') && are_fixed;
        let (line, text) = match point.marks.each_ref().map(|mark| mark.example.as_ref()) {
            [None, None] => return Ok(Mark::Point),
            [Some(_), None] if !is_mixed && points_are_usual => return Ok(Mark::Point),
            [None, Some(_)] if !is_mixed && commas_are_usual => return Ok(Mark::Comma),
            [Some(example), _] | [_, Some(example)] => example,
        };
        Err(unreadable!(
            "{text} on line {line} may have decimals or thousands, and no other number settles it; give --decimal point or --decimal comma"
        ))
    }
}
