//! Browsing and narrow patterns among a million series, against the same answers among ten thousand.
//!
//! A site has ten thousand series. The small store has one site, and the large one a hundred.

use std::fmt::Write;

use annal_model::TreePath;
use annal_sql::DataType;
use anyhow::{Result, ensure};

use super::client::{Session, Tablet};
use super::tablets::START_MILLIS;
use super::{rest_query, take_turns};
use crate::server::Server;
use crate::table::{Better, Figure, Table};
use crate::{Options, meter};

/// The large store may take three times as long.
const TIME: Figure = Figure { name: "ms", decimals: 3, better: Better::Lower, target: 0.34 };
const TURNS: usize = 101;
const STORAGE_GROUPS: u32 = 5;

type Fill = fn(&Server, &str, usize) -> Result<()>;

/// Ten lines of ten devices of a hundred points.
fn points(_: &Server, address: &str, site: usize) -> Result<()> {
    let mut session = Session::open(address)?;
    let columns: Vec<_> = (0..100).map(|index| (format!("s{index}"), DataType::Int32)).collect();
    (0..100).try_for_each(|index| {
        let device = format!("root.plant.site{site}.line{}.dev{}", index / 10, index % 10);
        let (times, values) = (START_MILLIS.to_be_bytes().into(), vec![0; 4 * columns.len()]);
        session.insert(Tablet { device: &device, columns: &columns, times, values })
    })
}

/// A hundred hosts of a hundred metrics.
fn labelled(server: &Server, _: &str, site: usize) -> Result<()> {
    let mut lines = String::new();
    for index in 0..10_000 {
        writeln!(lines, "m{},dc=site{site},host=host{site}_{} v=1 {START_MILLIS}", index % 100, index / 100)?;
    }
    server.post("/write?precision=ms", &[], lines.as_bytes()).expect_success();
    Ok(())
}

pub fn run(options: &Options) -> Result<Table> {
    let metric = TreePath::of_metric("m7_v", STORAGE_GROUPS);
    let group = metric.parent().expect("a metric is in a group");
    let of_points = vec![
        "show child paths root.plant.site0".to_owned(),
        "show child paths root.plant.site0.line3".to_owned(),
        "show timeseries root.plant.site0.*.dev3.s1*".to_owned(),
        "select s7 from root.plant.site0.**".to_owned(),
    ];
    let of_labelled = vec![
        format!("show child paths {group}"),
        format!("show child paths {metric}.site0"),
        "show timeseries root.*.*.site0.host0_5".to_owned(),
        format!("select host0_5 from {metric}.*"),
    ];
    let mut table = Table::new("Among a million series", "Among 10,000");
    for (fill, statements) in [(points as Fill, of_points), (labelled, of_labelled)] {
        let store = |sites: usize| -> Result<Server> {
            eprintln!("a tree of {sites} sites");
            let (server, address) = super::start(options)?;
            (0..sites).try_for_each(|site| fill(&server, &address, site))?;
            server.compact();
            ensure!(
                rest_query(&server, "count timeseries")?.json()["values"][0][0] == 10_000 * sites,
                "series are missing"
            );
            Ok(server)
        };
        let (large, small) = (store(100)?, store(1)?);
        let _profiler = options
            .attach
            .as_deref()
            .map(|command| meter::Profiler::start(command, large.id()))
            .transpose()?;
        for sql in statements {
            let answer = rest_query(&large, &sql)?.json();
            let is_same = answer == rest_query(&small, &sql)?.json() && answer["values"][0].is_array();
            ensure!(is_same, "the stores disagree on {sql}, or have no answer");
            let millis = take_turns(
                TURNS,
                [&mut || rest_query(&large, &sql).map(drop), &mut || rest_query(&small, &sql).map(drop)],
            )?;
            table.add(&sql, &TIME, &millis, |&millis| millis);
        }
    }
    Ok(table)
}
