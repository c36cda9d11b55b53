//! The importer: tables as text, as a sheet of a workbook and as Parquet, and InfluxDB's exports.

use std::io::{Cursor, Write};
use std::sync::Arc;

use annal_import::{DryRun, Import, Options, zone_named};
use annal_model::{Samples, TimeRange};
use annal_store::{Direction, Scope};
use annal_wire::history::parquet::{File, Rows};
use parquet::column::writer::ColumnWriter;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::{Target, Verdict, site};

pub const TARGETS: &[Target] = &[
    Target { name: "import_text", seeds: texts, run: import },
    Target { name: "import_sheet", seeds: || vec![ROWS.into()], run: |rows| import(&workbook(rows)?) },
    Target { name: "import_lines", seeds: || vec![LINES.into()], run: import_as_named },
    Target { name: "parquet", seeds: || vec![typed_parquet().expect("it is valid")], run: import },
    Target {
        name: "parquet_export",
        seeds: || vec![exported_parquet().expect("it is valid")],
        run: import_as_named,
    },
];

const SCRIPTS: [&str; 4] = [
    include_str!("../import-scripts/layouts.txt"),
    include_str!("../import-scripts/producers.txt"),
    include_str!("../import-scripts/times.txt"),
    include_str!("../import-scripts/values.txt"),
];

const ROWS: &str = r#"<row r="1"><c r="A1" t="str"><v>Time</v></c><c r="C1" t="str"><v>Flow [l/s]</v></c></row>
<row r="2"><c r="A2" s="1"><v>45322.25</v></c><c r="C2"><v>1.5</v></c></row>
<row r="4"><c r="A4" t="d"><v>2024-01-31T08:00:00</v></c><c r="C4" t="e"><v>#N/A</v></c><c r="D4" t="b"><v>1</v></c></row>"#;

const LINES: &str = r#"# DML
# CONTEXT-DATABASE:one
# CONTEXT-RETENTION-POLICY:weekly
boiler,site=a\ b temp=81.5,n=-7i,on=t 1706688000000000000
log text="say \"hi\",
and more" 1706688001000000000
"#;

const SCHEMA: &str = "message rows {
    required int64 time (TIMESTAMP(MILLIS, true)); optional double flow; required int32 price (DECIMAL(9, 2));
    required int32 count (INTEGER(32, false)); required binary note (STRING); required binary total (DECIMAL(30, 3));
    required boolean open;
}";

fn import(bytes: &[u8]) -> Verdict {
    let (prefix, timezone) = ("root.p".parse().ok(), zone_named("Europe/Berlin").ok());
    import_with(bytes, &Options { prefix, timezone, ..Options::default() })
}

fn import_as_named(bytes: &[u8]) -> Verdict {
    import_with(bytes, &Options::default())
}

fn import_with(bytes: &[u8], options: &Options) -> Verdict {
    let mut file = tempfile::NamedTempFile::new().expect("there is a temporary folder");
    file.write_all(bytes).expect("it has room");
    Import::plan(file.path(), options, &|_| ())?.run(&DryRun, &|_| ())?;
    Ok(())
}

/// Two rows of [`SCHEMA`], uncompressed.
fn typed_parquet() -> Verdict<Vec<u8>> {
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(parse_message_type(SCHEMA)?), Arc::default())?;
    let mut group = file.next_row_group()?;
    while let Some(mut column) = group.next_column()? {
        match column.untyped() {
            ColumnWriter::Int64ColumnWriter(it) => {
                it.write_batch(&[1_706_688_000_000, 1_706_688_060_000], None, None)
            }
            ColumnWriter::DoubleColumnWriter(it) => it.write_batch(&[1.5], Some(&[1, 0]), None),
            ColumnWriter::Int32ColumnWriter(it) => it.write_batch(&[150, -7], None, None),
            ColumnWriter::ByteArrayColumnWriter(it) => {
                it.write_batch(&["open".into(), "shut".into()], None, None)
            }
            ColumnWriter::BoolColumnWriter(it) => it.write_batch(&[true, false], None, None),
            _ => unreachable!("the schema has no other type"),
        }?;
        column.close()?;
    }
    group.close()?;
    Ok(file.into_inner()?)
}

/// What `annal export` makes of all but the objects of a store.
fn exported_parquet() -> Verdict<Vec<u8>> {
    let (store, mut rows, mut bytes) = (site::filled(), Rows::new(Direction::Forward, false), Vec::new());
    let selection = store.select(&[Default::default()], TimeRange::ALL)?;
    for point in store.points(&Scope::all())?.iter().filter(|it| !it.path.as_str().starts_with("root.road")) {
        let mut samples = Samples::default();
        selection.reader().samples(point.id, &mut samples)?;
        samples.truncate(samples.len().min(3));
        rows.add(point, &samples);
    }
    let mut file = File::new(&mut bytes)?;
    file.add(rows.take()?.ok_or("no rows")?)?;
    file.finish()?;
    Ok(bytes)
}

/// Those files of the importer's own tests that need no option.
fn texts() -> Vec<Vec<u8>> {
    let cases = SCRIPTS.iter().flat_map(|script| script.split("== "));
    let files =
        cases.filter_map(|case| Some(case.split_once('\n')?.1.split_once("---\n")?.0.replace('→', "\t")));
    files.map(Vec::from).filter(|file| import(file).is_ok()).collect()
}

fn workbook(rows: &[u8]) -> Verdict<Vec<u8>> {
    let relation = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationships><Relationship Id="a" Type="{kind}" Target="{target}"/></Relationships>"#)
            .into()
    };
    let parts: [(&str, Vec<u8>); 5] = [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/a.xml")),
        ("xl/workbook.xml", br#"<workbook><sheets><sheet name="A" r:id="a"/></sheets></workbook>"#.into()),
        (
            "xl/styles.xml",
            br#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#.into(),
        ),
        ("xl/worksheets/a.xml", [b"<worksheet><sheetData>", rows, b"</sheetData></worksheet>"].concat()),
    ];
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        zip.start_file(
            name,
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
        )?;
        zip.write_all(&content)?;
    }
    Ok(zip.finish()?.into_inner())
}
