//! The manual's links lead somewhere, the README lists every page, and the longer examples work.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use annal_testkit::{Annal, run_python};
use serde_json::json;
use tempfile::TempDir;

use crate::{BINARY, files_under, start};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages() -> Vec<PathBuf> {
    let top = fs::read_dir(root()).unwrap().map(|entry| entry.unwrap().path());
    top.chain(files_under(&root().join("docs")))
        .filter(|path| path.extension() == Some("md".as_ref()))
        .collect()
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// All of a page's code in one language.
fn code(page: &str, language: &str) -> String {
    let text = fs::read_to_string(root().join(page)).unwrap();
    text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).collect()
}

/// Of its headings, as GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |line: &str| {
        let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        Some(heading.chars().filter(|&it| it.is_alphanumeric() || "-_".contains(it)).collect())
    };
    prose(page).lines().filter_map(anchor).collect()
}

#[test]
fn every_relative_link_has_its_file_and_heading() {
    let (mut broken, mut count) = (Vec::new(), 0);
    for page in pages() {
        let text = prose(&page);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)) {
                broken.push(format!("{}: {link}", page.file_name().unwrap().display()));
            }
            count += 1;
        }
    }
    assert!(count > 0 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = prose(&root().join("README.md"));
    let names = pages().into_iter().map(|page| page.strip_prefix(root()).unwrap().display().to_string());
    let missing: Vec<_> =
        names.filter(|name| name.starts_with("docs/") && !readme.contains(&format!("]({name})"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_page_on_plant_data_ends_in_its_shift_report() {
    let (annal, folder) = (start(&[]), TempDir::new().unwrap());
    let script = code("docs/plant-data.md", "sh").replace("localhost:9201", annal.address());
    let script = script.replace("annal import", &format!("'{BINARY}' import --url {}", annal.url()));
    let mut shell = Command::new("sh");
    let output = shell.args(["-ec", &script]).current_dir(&folder).env("no_proxy", "*").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        printed.contains("05:00:00Z,130.0,Good") && printed.contains("13:00:00Z,40.0,Good"),
        "{output:?}"
    );
}

#[test]
fn the_script_for_iotdb_copies_every_type() {
    let [source, annal] = [(); 2].map(|()| start(&["--iotdb-listen", "127.0.0.1:0"]));
    let ask = |server: &Annal, route: &str, sql: &str| {
        server.post(&format!("/rest/v2/{route}"), &[], json!({"sql": sql}).to_string().as_bytes()).json()
    };
    for sql in [
        "create aligned timeseries root.p.a(f FLOAT, i INT32, b BOOLEAN, t TEXT, o BLOB, d DATE, s TIMESTAMP)",
        "insert into root.p.a(time, f, i, b, t, o, d, s) values (1, 0.1, 7, true, '炉', X'ff00', '2026-03-01', 1772352000123)",
        "insert into root.p.a(time, i) values (2, 8)",
        "insert into root.p.`1`(time, long, `x.y`) values (1, 9007199254740993, 0.30000000000000004)",
    ] {
        assert_eq!(ask(&source, "nonQuery", sql)["code"], 200);
    }
    let port = |server: &Annal| server.iotdb_address().replace("127.0.0.1:", "");
    let script = code("docs/from-iotdb.md", "python");
    let script = script
        .replace(" 6667,", &format!(" {},", port(&source)))
        .replace(" 6668,", &format!(" {},", port(&annal)));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script).unwrap();
    run_python(&file, &[]);
    assert_eq!(ask(&annal, "query", "select ** from root.p"), ask(&source, "query", "select ** from root.p"));
}
