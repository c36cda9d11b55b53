//! The importer: tables as text, and as a sheet of a workbook.

use std::io::{Cursor, Write};

use annal_import::{DryRun, Import, Options, zone_named};
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::{Target, Verdict};

pub const TARGETS: &[Target] = &[
    Target { name: "import_text", seeds: texts, run: import },
    Target { name: "import_sheet", seeds: || vec![ROWS.into()], run: |rows| import(&workbook(rows)?) },
];

const SCRIPTS: [&str; 4] = [
    include_str!("../../annal-import/tests/import/scripts/layouts.txt"),
    include_str!("../../annal-import/tests/import/scripts/producers.txt"),
    include_str!("../../annal-import/tests/import/scripts/times.txt"),
    include_str!("../../annal-import/tests/import/scripts/values.txt"),
];

const ROWS: &str = r#"<row r="1"><c r="A1" t="str"><v>Time</v></c><c r="C1" t="str"><v>Flow [l/s]</v></c></row>
<row r="2"><c r="A2" s="1"><v>45322.25</v></c><c r="C2"><v>1.5</v></c></row>
<row r="4"><c r="A4" t="d"><v>2024-01-31T08:00:00</v></c><c r="C4" t="e"><v>#N/A</v></c><c r="D4" t="b"><v>1</v></c></row>"#;

fn import(bytes: &[u8]) -> Verdict {
    let mut file = tempfile::NamedTempFile::new().expect("there is a temporary folder");
    file.write_all(bytes).expect("it has room");
    let (prefix, timezone) = ("root.p".parse().ok(), zone_named("Europe/Berlin").ok());
    Import::plan(file.path(), &Options { prefix, timezone, ..Options::default() }, &|_| ())?
        .run(&DryRun, &|_| ())?;
    Ok(())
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
