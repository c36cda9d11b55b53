//! Figures of annal and a peer, with their ratio and its target, as a Markdown table.

use std::fmt;

use comfy_table::{CellAlignment, presets};

/// Something that is measured.
pub struct Figure {
    pub name: &'static str,
    pub decimals: usize,
    pub better: Better,
    /// How many times better than the peer annal should be.
    pub target: f64,
}

pub enum Better {
    Lower,
    Higher,
}

pub struct Table {
    rows: comfy_table::Table,
}

impl Table {
    pub fn new(subject: &str, peer: &str) -> Self {
        let mut rows = comfy_table::Table::new();
        rows.load_style(presets::ASCII_MARKDOWN);
        rows.set_header([subject, "Figure", "annal", peer, "Times better", "Target", "Met"]);
        rows.column_iter_mut().skip(2).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        Self { rows }
    }

    /// Adds a row with the medians of `value` over annal's trials and the peer's. Either may have none.
    pub fn add<T>(&mut self, case: &str, figure: &Figure, trials: &[Vec<T>; 2], value: impl Fn(&T) -> f64) {
        let [annal, peer] = trials.each_ref().map(|trials| median(trials.iter().map(&value).collect()));
        let ratio = annal.zip(peer).map(|(annal, peer)| match figure.better {
            Better::Lower => peer / annal,
            Better::Higher => annal / peer,
        });
        let show =
            |value: Option<f64>, decimals| value.map_or("-".into(), |value| format!("{value:.decimals$}"));
        self.rows.add_row([
            case,
            figure.name,
            &show(annal, figure.decimals),
            &show(peer, figure.decimals),
            &show(ratio, 2),
            &figure.target.to_string(),
            ratio.map_or("-", |ratio| if ratio >= figure.target { "yes" } else { "NO" }),
        ]);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}", self.rows)
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_compare_medians_in_the_better_direction() {
        let mut table = Table::new("Case", "peer");
        let figure = |better| Figure { name: "n", decimals: 0, better, target: 3.0 };
        let trials = [vec![90.0, 2.0, 1.0], vec![7.0, 9.0]];
        table.add("a", &figure(Better::Lower), &trials, |&value| value);
        table.add("b", &figure(Better::Higher), &trials, |&value| value);
        table.add("c", &figure(Better::Higher), &[vec![5.0], vec![]], |&value| value);
        let text = table.to_string().replace(' ', "");
        let rows: Vec<_> = text.lines().skip(2).collect();
        assert_eq!(rows, ["|a|n|2|8|4.00|3|yes|", "|b|n|2|8|0.25|3|NO|", "|c|n|5|-|-|3|-|"]);
    }
}
