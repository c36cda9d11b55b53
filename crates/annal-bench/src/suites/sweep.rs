//! Every kind of write, route and command, at one size and at ten times that, to find what grows faster than its job.

mod reads;
mod writes;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use comfy_table::{CellAlignment, presets};

use crate::Options;

const GROWTH: usize = 10;

#[derive(Parser)]
pub struct Args {
    /// Run only the cases whose name has this in it
    #[arg(default_value = "")]
    filter: String,
}

impl Default for Args {
    fn default() -> Self {
        Self::parse_from(["sweep"])
    }
}

/// What one server took for each case that it has, at one size.
type Times = Vec<(String, Duration)>;

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["Case", "Small, ms", "Large, ms", "Growth", "VictoriaMetrics, large", "Times faster"]);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    for measure in [writes::measure, reads::measure] {
        use crate::server::Product::{Annal, VictoriaMetrics};
        let (small, large) = (measure(Annal, 1, args, options)?, measure(Annal, GROWTH, args, options)?);
        let peer = match options.only {
            Some(Annal) => Times::new(),
            _ => measure(VictoriaMetrics, GROWTH, args, options)?,
        };
        for ((name, small), (_, large)) in small.iter().zip(&large) {
            let peer = peer.iter().find(|it| it.0 == *name).map(|it| it.1);
            let millis = |time: Duration| format!("{:.1}", time.as_secs_f64() * 1e3);
            let ratio = |a: Duration, b: Duration| format!("{:.1}", a.div_duration_f64(b));
            table.add_row([
                name.clone(),
                millis(*small),
                millis(*large),
                ratio(*large, *small),
                peer.map_or("-".into(), millis),
                peer.map_or("-".into(), |peer| ratio(peer, *large)),
            ]);
        }
    }
    Ok(table.to_string())
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

/// The start of today in Unix seconds. VictoriaMetrics takes nothing that is far from now.
fn today() -> i64 {
    annal_model::Timestamp::now().millis() / 86_400_000 * 86_400
}
