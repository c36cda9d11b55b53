//! The few stored samples from which a trend looks as it would from all of them.

use annal_model::Samples;

use crate::error::Result;
use crate::intervals::Page;
use crate::reader::Reader;
use crate::series::Series;
use crate::statistics::Detail;
use crate::tally::{Rules, first, last};

impl Reader<'_> {
    /// Appends, for each interval and in order of time, its first, last, least and greatest sample, the
    /// first that is Bad or no finite number, and the first change of text. The extremes are among those that
    /// are not Bad.
    pub fn plot(&mut self, series: Series, pixels: &Page, out: &mut Samples) -> Result<()> {
        let rules = Rules { needs_numbers: true, ..Rules::plain(Detail::Values) };
        for pixel in &self.tallies(series, &rules, pixels)? {
            let (min, max) = (pixel.statistics.min(), pixel.statistics.max());
            let (bad, text) = (pixel.first_bad.as_ref(), pixel.new_text.as_deref());
            let mut picks = [first(&pixel.any), min, max, bad, text, last(&pixel.any)];
            picks.sort_by_key(|pick| pick.map(|sample| sample.time));
            for sample in picks.into_iter().flatten() {
                if out.times().last() != Some(&sample.time) {
                    out.push(sample.time, sample.value.clone(), sample.quality);
                }
            }
        }
        Ok(())
    }
}
