//! The query suite's table.

use comfy_table::{CellAlignment, Table, presets};

use crate::server::Product;
use crate::table::median;

/// Of the geometric mean. No single query may be slower than a peer's.
const TARGET: f64 = 3.0;

/// One server's times for one query.
pub struct Timings {
    product: Product,
    pub millis: Vec<f64>,
    /// For each answer that was checked, whether it was Prometheus's.
    pub agreements: Vec<bool>,
}

impl Timings {
    pub fn new(product: Product) -> Self {
        Self { product, millis: Vec::new(), agreements: Vec::new() }
    }
}

pub fn table(title: &str, rows: &[(&str, Vec<Timings>)]) -> String {
    let (mut table, mut ratios) = (Table::new(), Vec::new());
    table.load_style(presets::ASCII_MARKDOWN);
    let headers =
        ["annal, ms", "VictoriaMetrics, ms", "Prometheus, ms", "Times faster", "annal agrees", "VM agrees"];
    table.set_header([title].into_iter().chain(headers));
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    for (name, timings) in rows {
        let of = |product| timings.iter().find(|it| it.product == product);
        let products = [Product::Annal, Product::VictoriaMetrics, Product::Prometheus];
        let [annal, victoria, prometheus] = products.map(|product| median(of(product)?.millis.clone()));
        let ratio = annal.zip(victoria.zip(prometheus)).map(|(annal, (one, other))| one.min(other) / annal);
        ratios.extend(ratio);
        let figures =
            [annal, victoria, prometheus, ratio].map(|it| it.map_or("-".into(), |it| format!("{it:.2}")));
        let agreements =
            products[..2].iter().map(|&product| match of(product).map(|it| &it.agreements[..]) {
                None | Some([]) => "-".into(),
                Some(all) => format!("{}/{}", all.iter().filter(|&&agrees| agrees).count(), all.len()),
            });
        table.add_row([name.to_string()].into_iter().chain(figures).chain(agreements));
    }
    let Some(least) = ratios.iter().copied().reduce(f64::min) else { return format!("{table}\n") };
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let verdict = if mean >= TARGET && least >= 1.0 { "met" } else { "NOT met" };
    format!(
        "{table}\n\nAgainst the faster peer: geometric mean {mean:.2}, least {least:.2}. \
         The target of {TARGET} and 1 is {verdict}.\n"
    )
}
